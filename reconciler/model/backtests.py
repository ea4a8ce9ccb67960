"""A backtest: the recorded jobs of a period, replayed without a change and with it. Times are in seconds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import sqrt
from typing import Literal, NamedTuple

from reconciler.model.money import Cost
from reconciler.model.quantities import Resources
from reconciler.model.recorded_jobs import CLOSE, Fidelity, RecordedJobs
from reconciler.model.times import Instant

_NOTICEABLE = 0.1
"""A figure has to move by this part of its larger value to count as a gain or a loss."""
_JOBS_PER_EVICTION = 50
"""Evictions also have to move by one for every so many jobs, since a few come and go by chance."""

Outcome = Literal["compared", "unaffected", "noRecords", "skipped", "failed"]
QueueFate = Literal["added", "removed", "renamed", "changed", "none"]
Trust = Literal["good", "poor", "unchecked"]


@dataclass(frozen=True, slots=True)
class Figures:
    """What a queue had in one replay. Waits and evictions are of the jobs that name it first, wherever they ran."""

    mean_wait: float = 0
    p95_wait: int = 0
    max_wait: int = 0
    """These are of the same jobs in both replays. One that still waits at the end has waited until then."""
    not_started: int = 0
    """How many jobs had no attempt by the end."""
    refused: int = 0
    """How many of those could never start."""
    evictions: int = 0
    lost: Resources = field(default_factory=dict)
    """What the evicted attempts of jobs without `resume` had used, in thousandths times seconds."""
    used: Mapping[str, Resources] = field(default_factory=dict)
    """What ran in the queue within the period, in thousandths times seconds, by flavor. The key for none is empty."""
    cost: Cost | None = None
    """That use at this side's prices. None if it states no prices, or nothing ran."""


@dataclass(frozen=True, slots=True)
class QueueComparison:
    """One queue, or all together, under the base and under the change."""

    name: str
    jobs: int
    """How many runs came within the period."""
    base: Figures
    change: Figures
    compared: int = 0
    """How many of them the waits are of: those that start in either replay, and that neither refuses."""
    sooner: int = 0
    later: int = 0
    """How many of those wait over a minute less with the change, and how many over a minute more."""
    real_wait: float | None = None
    """The mean wait that the records show, if they show any."""
    fate: QueueFate = "none"
    """What the change does to its spec."""
    former: str = ""
    """Its name in the base, if that is another."""

    @property
    def wait_shift(self) -> float:
        """How much longer the mean wait is with the change. It is 0 if the difference is too small to matter."""
        return _shift(self.base.mean_wait, self.change.mean_wait, CLOSE)

    @property
    def may_be_chance(self) -> bool:
        """Whether the change leaves its spec alone, and its jobs' waits move either way as evenly as a coin falls."""
        is_even = abs(self.later - self.sooner) < 2 * sqrt(self.later + self.sooner)
        return self.fate == "none" and bool(self.sooner and self.later) and is_even

    @property
    def eviction_shift(self) -> float:
        return _shift(self.base.evictions, self.change.evictions, self.jobs / _JOBS_PER_EVICTION)

    @property
    def refusal_shift(self) -> int:
        return self.change.refused - self.base.refused

    @property
    def gains(self) -> bool:
        return min(self.wait_shift, self.eviction_shift, self.refusal_shift) < 0

    @property
    def pays(self) -> bool:
        """A queue may both gain and pay, as when it starts sooner and is evicted more often."""
        return max(self.wait_shift, self.eviction_shift, self.refusal_shift) > 0


def _shift(before: float, after: float, least: float) -> float:
    return after - before if abs(after - before) >= max(least, _NOTICEABLE * max(before, after)) else 0


class Comparison(NamedTuple):
    """The two replays side by side."""

    queues: Sequence[QueueComparison]
    """Those that the change bears on most come first."""
    total: QueueComparison
    first: Instant
    last: Instant
    """When the first and the last of the jobs came."""
    recorded: RecordedJobs
    fidelity: Fidelity
    """How close the base's replay is to what happened."""
    trust: Trust


@dataclass(frozen=True, slots=True)
class Backtest:
    """All that `plan --backtest` adds to a plan."""

    outcome: Outcome
    since: Instant
    until: Instant
    """The period that was asked for."""
    why: str = ""
    """Whole sentences on why there is no comparison."""
    comparison: Comparison | None = None
    notes: Sequence[str] = ()
    """A sentence for each part of the change that is replayed in a way of its own, or not at all."""
    is_running: bool = False
    """Whether the replays are still under way. Only the comment that is posted before them has such a backtest."""
