"""How long recent attempts took, and from that how long another is likely to take. No decision reads any of it.

A job is taken to last as long as the median of the latest attempts that were most like it. This rests on what studies
of batch logs agree on: a user's latest jobs say more than a long history, and a job that has run for a while is no
longer like those that ended sooner. docs/estimates.md has the rule in full.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median_high
from typing import NamedTuple

from reconciler.model.quantities import Resources, is_accelerator
from reconciler.model.schedules import parse_time_name
from reconciler.model.times import DAY

FEWEST = 3
"""With fewer attempts to go by, nothing is predicted. It is the least for which one odd attempt moves no median."""
LATEST = 5
"""The median is taken of at most this many."""
MAX_KEPT, MAX_KEPT_ALIKE = 1000, 10
"""How many attempts are kept in all, and with equal traits, so that one large matrix does not push out all others."""
LONGEST_RUN = 3650 * DAY
"""An attempt that seems to have lasted longer has a damaged time."""
_MAX_SEARCHED = 100


class Traits(NamedTuple):
    """What attempts are compared by. It is stored as a row with the fields in this order."""

    queue: str
    user: str
    """The `user_key` of its user, if that is known."""
    series: str
    """The id of its schedule or else of its matrix, if it has one."""
    time_limit: int | None
    size: int
    """Its accelerators, or else its cores as a negative number, in thousandths."""

    @classmethod
    def of(cls, job_id: str, parent: str, queue: str, user: str, limit: int | None, requests: Resources) -> "Traits":
        time = parse_time_name(job_id)
        size = sum(amount for name, amount in requests.items() if is_accelerator(name)) or -requests.get("cpu", 0)
        return cls(queue, user, time[0] if time else parent, limit, size)

    def groups(self) -> Iterator[Hashable]:
        """The keys of the groups that it is in, the narrowest first. Jobs with no known user are their queue's."""
        owner = self.user, "" if self.user else self.queue
        if self.series:
            yield "series", self.series, self.time_limit, self.size
        yield "user", owner, self.time_limit, self.size
        yield "user", owner, self.time_limit
        yield "user", owner
        yield "queue", self.queue, self.time_limit


class RunTime(NamedTuple):
    """How long one attempt held its resources. It is stored as a row with the fields in this order."""

    seconds: int
    traits: Traits

    @property
    def is_plausible(self) -> bool:
        """False if it comes from a damaged file, or from clocks that disagree."""
        return 0 <= self.seconds <= LONGEST_RUN and (self.traits.time_limit or 0) >= 0


@dataclass(frozen=True, slots=True)
class RunTimes:
    """All that has been learnt. It is stored as one file on the status branch, so that no history has to be read."""

    attempts: tuple[RunTime, ...] = ()
    """Oldest first."""

    def after(self, ended: Iterable[RunTime]) -> "RunTimes":
        """What is known once these attempts have ended too, in this order."""
        kept, seen = [], Counter[Traits]()
        for each in reversed((*self.attempts, *ended)):
            if each.is_plausible and seen[each.traits] < MAX_KEPT_ALIKE:
                seen[each.traits] += 1
                kept.append(each)
        return RunTimes(tuple(reversed(kept[:MAX_KEPT])))


class Predictor:
    """Says how long attempts are likely to take."""

    def __init__(self, known: RunTimes) -> None:
        self._groups: dict[Hashable, list[RunTime]] = {}
        """The attempts of each group, the latest first."""
        for each in reversed(known.attempts):
            for key in each.traits.groups():
                self._groups.setdefault(key, []).append(each)
        self._samples: dict[tuple[Hashable, int | None], Sequence[int]] = {}

    def seconds(self, traits: Traits, age: int = 0) -> int | None:
        """The whole length of an attempt that has run for `age` seconds, or None if too little is known.

        It may be above the time limit.
        """
        for key in traits.groups():
            # One that has yet to run may be over within a second, as others were.
            longer = (seconds for seconds in self._sample(key, traits.time_limit) if seconds > age or not age)
            latest = list(islice(longer, LATEST))
            if len(latest) >= FEWEST:
                return max(1, median_high(latest))
        return None

    def _sample(self, key: Hashable, limit: int | None) -> Sequence[int]:
        """A group's run times, the latest first. One under another limit counts as the same share of this limit."""
        if (key, limit) not in self._samples:
            self._samples[key, limit] = [
                seconds * limit // other.time_limit if limit and other.time_limit else seconds
                for seconds, other in self._groups.get(key, [])[:_MAX_SEARCHED]
            ]
        return self._samples[key, limit]
