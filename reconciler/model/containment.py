"""Containment: an exception that nobody foresaw costs only the file, job, pod or node that was being handled.

Where a stage handles one thing at a time, it catches the exception, calls `contain`, and sets that thing aside. Where
it handles all at once, as the scheduler does, `isolated` finds out which to set aside by running it with some left out.
"""

import logging
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from reconciler.model.errors import ReconcilerError

log = logging.getLogger(__name__)

T = TypeVar("T")

Causes = Mapping[str, str]
"""Why each of some things is set aside, by its key."""
Suspect = tuple[str, ...]
"""A thing's key, after the groups that it is in, the widest first: a queue, a file and the id of a job."""

_RUNS_PER_LEVEL = 100
"""After this many runs, a search stops telling apart the members of the narrowest groups that it still looks into."""
_MOST_REMEMBERED = 1000
_logged: set[str] = set()


@dataclass(frozen=True, slots=True, order=True)
class SetAside:
    """Something of a cluster that could not be read or acted on. It is stored in the snapshot."""

    kind: str
    """The kind of the object, or empty for a job as a whole."""
    cause: str
    """What `contain` gave."""
    namespace: str = ""
    name: str = ""
    """These two are empty for a pod or a workload that has no label of ours."""
    job: str = ""
    """The id of the job that it belongs to."""
    uid: str = ""
    """The UID of a workload that names a queue, by which the record of a job from outside Git knows it."""
    node: str = ""
    """The node of which it takes an unknown amount."""
    cluster: str = ""
    """The key of its cluster."""


class Culprits(Exception):
    """Tells `isolated` which things to set aside, where a stage knows that already."""

    def __init__(self, causes: Causes) -> None:
        super().__init__("some things have to be set aside")
        self.causes = causes


class Contained(ReconcilerError):
    """Stands for an unforeseen exception where a failure is passed on, as that of a step is."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"it has failed with {cause}. The log has its traceback")


def contain(error: Exception, subject: str) -> str:
    """Logs an unforeseen exception, and returns the cause to report. A ReconcilerError is foreseen, and is raised.

    Neither holds the exception's text, which may quote a secret. `subject` is what was being handled.
    """
    if isinstance(error, ReconcilerError):
        raise error
    witness(error, subject)
    return _cause_of(error)


def witness(error: Exception, subject: str) -> None:
    """Logs the traceback, once for each way in which it comes about. The tests replace this, so that no bug hides."""
    trace = f"{type(error).__name__} at {' < '.join(_frames(error))}"
    if trace not in _logged:
        if len(_logged) >= _MOST_REMEMBERED:
            _logged.clear()
        _logged.add(trace)
        log.error("Contained an internal error in %s: %s", subject, trace)


def isolated(work: Callable[[Causes], T], suspects: Callable[[], Sequence[Suspect]], likely: Collection[str] = ()) -> T:
    """Returns `work(causes)`, with as few of the suspects set aside as keep it from raising.

    The work must be safe to repeat. Of two suspects that fail only together, the later one is set aside. `likely` has
    the keys that were set aside the last time, which shortens the search. If the work raises even with every suspect
    set aside, the exception is not theirs, and is raised.
    """
    search = _Search(work)
    try:
        return search.run({})
    except ReconcilerError:
        raise
    except Exception as error:
        cause = contain(error, "the handling of several things at once")
    return search.run(search.culprits([each for each in suspects() if each[-1] not in search.known], likely, cause))


class _Search(Generic[T]):
    """Finds the suspects that make some work raise, by adding ever smaller parts of them to those that do not."""

    def __init__(self, work: Callable[[Causes], T]) -> None:
        self._work = work
        self.known: dict[str, str] = {}
        """The culprits that the work has named itself."""
        self._untried: dict[str, str] = {}
        self._found: dict[str, str] = {}
        self._runs = 0

    def run(self, causes: Causes) -> T:
        """The result of the work with these set aside, and with any that it names itself."""
        while True:
            try:
                return self._work({**causes, **self.known})
            except Culprits as culprits:
                if culprits.causes.keys() <= self.known.keys():
                    raise
                self.known |= culprits.causes

    def culprits(self, suspects: Sequence[Suspect], likely: Collection[str], cause: str) -> Causes:
        """The suspects to set aside, given that the work raises with none set aside."""
        repeated = [each for each in suspects if each[-1] in likely]
        if repeated and not self._failure({each[-1]: cause for each in repeated}):
            return self._among(repeated, cause)
        self.run({each[-1]: cause for each in suspects})
        found = self._among(suspects, cause)
        # One thing that fails with each of many later ones is more likely at fault than they all are.
        return min(found, self._among(suspects[::-1], cause), key=len) if len(found) > 1 else found

    def _among(self, suspects: Sequence[Suspect], cause: str) -> Causes:
        self._untried, self._found, self._runs = {each[-1]: cause for each in suspects}, {}, 0
        self._add(suspects)
        return self._found

    def _add(self, part: Sequence[Suspect]) -> None:
        """Let these suspects take part from now on, but for those that make the work raise."""
        keys = {each[-1] for each in part}
        others = {key: cause for key, cause in self._untried.items() if key not in keys}
        error = self._failure(others | self._found)
        middle = _middle(part, self._runs // _RUNS_PER_LEVEL) if error else 0
        if middle:
            self._add(part[:middle])
            self._add(part[middle:])
            return
        self._untried = others
        if error:
            self._found |= dict.fromkeys(keys, contain(error, part[0][-1]))

    def _failure(self, causes: Causes) -> Exception | None:
        self._runs += 1
        try:
            self.run(causes)
        except ReconcilerError:
            raise
        except Exception as error:
            return error
        return None


def _middle(part: Sequence[Suspect], levels_ignored: int) -> int:
    """Where to halve the suspects: between two of their widest groups. 0 if they are not to be told apart."""
    for level in range(max(1, len(part[0]) - levels_ignored) if part else 0):
        if borders := [index for index in range(1, len(part)) if part[index][level] != part[index - 1][level]]:
            return min(borders, key=lambda index: abs(2 * index - len(part)))
    return 0


def _cause_of(error: Exception) -> str:
    where = next((frame for frame in _frames(error) if frame.startswith("reconciler.")), "").partition(" ")[0]
    return f"an internal error ({type(error).__name__} at {where})"


def _frames(error: Exception) -> list[str]:
    """The module, line and function of each call that the exception has left, the innermost first."""
    frames = [
        f"{frame.f_globals.get('__name__')}:{line} {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    # A RecursionError has the same few frames a thousand times.
    return list(dict.fromkeys(reversed(frames)))
