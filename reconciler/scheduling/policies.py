"""Sort policies: the order of the jobs in one queue, and the registry that packages add their own to."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from reconciler.model.quantities import Resources
from reconciler.model.queues import USER_SHARE, PolicyChoice
from reconciler.model.times import parse_duration


class Candidate(NamedTuple):
    """A pending job, as a policy sees it. Times are seconds, and amounts are thousandths."""

    id: str
    priority: int
    first_seen: int
    time_limit: int | None
    requests: Resources


class SortPolicy(ABC):
    """A rule for the order of the pending jobs in a queue.

    The keyword arguments of the constructor are the policy's `arguments`. It raises ValueError for a bad one.
    """

    @abstractmethod
    def key(self, job: Candidate, now: int) -> Any:
        """The job's sort key, of which the lower goes first.

        It must depend on nothing but its arguments, and change with `now` only at `changes_at`.
        """

    def backfill_key(self, job: Candidate, now: int) -> Any:
        """The sort key of a job that is behind the first blocked one."""
        return self.key(job, now)

    def changes_at(self, job: Candidate) -> int | None:
        """When the clock alone changes the job's key."""
        return None


class Priority(SortPolicy):
    """Highest priority first."""

    def key(self, job: Candidate, now: int) -> int:
        return -job.priority


class Fifo(SortPolicy):
    """The job that was seen first goes first."""

    def key(self, job: Candidate, now: int) -> int:
        return job.first_seen


class Shortest(SortPolicy):
    """Shortest time limit first. Jobs that have waited for `aging` go before all others, oldest first."""

    def __init__(self, aging: str = "2d") -> None:
        self._aging = parse_duration(aging)

    def key(self, job: Candidate, now: int) -> tuple[int, float]:
        return (0, job.first_seen) if now >= self.changes_at(job) else (1, self.backfill_key(job, now))

    def backfill_key(self, job: Candidate, now: int) -> float:
        return job.time_limit or float("inf")

    def changes_at(self, job: Candidate) -> int:
        return job.first_seen + self._aging


class UserShare(SortPolicy):
    """The user with less recent use goes first.

    That changes with each admission, so no key can say it. `ordering/user_share.py` does, at this policy's place.
    """

    def key(self, job: Candidate, now: int) -> int:
        return 0


Factory = Callable[..., SortPolicy]

_factories: dict[str, Factory] = {"priority": Priority, "fifo": Fifo, "shortest": Shortest, USER_SHARE: UserShare}


def register(name: str, factory: Factory) -> None:
    """Make a policy available to queues under this name. Raises ValueError if the name is in use."""
    if name in _factories:
        raise ValueError(f'the sort policy "{name}" is registered already')
    _factories[name] = factory


def unregister(name: str) -> None:
    """Remove a policy from the registry. Raises ValueError for an unknown name."""
    _factory(name)
    del _factories[name]


def build(choice: PolicyChoice) -> SortPolicy:
    """The policy that a queue has chosen. Raises ValueError for an unknown name or bad arguments."""
    factory = _factory(choice.name)
    if choice.arguments:
        signature = inspect.signature(factory)
        try:
            signature.bind(**choice.arguments)
        except TypeError:
            known = ", ".join(signature.parameters) or "no arguments"
            raise ValueError(f'the sort policy "{choice.name}" takes {known}') from None
    try:
        return factory(**choice.arguments)
    except TypeError as error:
        raise ValueError(f'the sort policy "{choice.name}" cannot take these arguments: {error}') from None


def _factory(name: str) -> Factory:
    if name not in _factories:
        raise ValueError(f'unknown sort policy "{name}". Use one of: {", ".join(sorted(_factories))}')
    return _factories[name]
