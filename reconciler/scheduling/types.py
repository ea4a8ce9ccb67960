"""What the scheduler is told, and what it answers. It knows nothing of kinds, files or true run times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.model.quantities import Resources
from reconciler.model.records import PastUse
from reconciler.model.stamps import Placement
from reconciler.model.times import Instant
from reconciler.scheduling.gangs import Gang, NodeAssignment, Wait
from reconciler.scheduling.placement.capacity import Capacity
from reconciler.scheduling.quota import QuotaTree


class Option(NamedTuple):
    """A job as it would run in one of its queues."""

    queue: str
    gang: Gang
    time_limit: int | None = None
    grace: int = 0
    """How long its pods may take to stop, if they state that."""


class PendingJob(NamedTuple):
    id: str
    options: tuple[Option, ...]
    priority: int
    first_seen: Instant
    preemptible: bool = True
    may_preempt: bool = True
    has_preempted: bool = False
    """It has evicted others and not started since, so the room that they leave is held for it."""
    parent: str = ""
    max_parallel: int | None = None
    resumes_until: Instant = 0
    """It has just lost a pod through no fault of its own. Until this time it outranks lower shares."""


class Upcoming(NamedTuple):
    """A job that the scheduler may not consider yet."""

    job: PendingJob
    not_before: int = 0
    after: frozenset[str] = frozenset()


class Allocation(NamedTuple):
    """What a job holds. No field has a default, since one that is left out lets a job past a limit."""

    id: str
    queue: str
    requests: Resources
    assignments: tuple[NodeAssignment, ...]
    priority: int
    start: Instant
    end: Instant | None
    """When it reaches its time limit. For one that is leaving, when its pods were told to stop, or will be."""
    grace: int
    """How long its pods may take to stop, if they state that."""
    preemptible: bool
    terminating: bool
    """It has been told to stop. It holds its room until its pods are gone."""
    parent: str

    def gone_by(self, now: int) -> Instant | None:
        """The latest time at which its pods still hold their room. None if that is not known."""
        if self.terminating and self.end is None:
            return now + self.grace
        return None if self.end is None else max(now, self.end + self.grace)

    def stopped(self, now: int) -> "Allocation":
        return self._replace(terminating=True, end=now)


@dataclass(frozen=True, slots=True)
class SchedulerInput:
    tree: QuotaTree
    capacity: Capacity
    allocations: Sequence[Allocation]
    pending: Sequence[PendingJob]
    past: Mapping[str, PastUse] = field(default_factory=dict)


class Admission(NamedTuple):
    job: PendingJob
    option: Option
    assignments: tuple[NodeAssignment, ...]
    fills: tuple[str, ...] = ()

    @property
    def placement(self) -> Placement:
        placement: dict[str, dict[str, int]] = {}
        for assignment in self.assignments:
            placement.setdefault(assignment.role, {})[assignment.node] = assignment.pods
        return placement

    def allocation(self, now: int) -> Allocation:
        job, option = self.job, self.option
        return Allocation(
            id=job.id,
            queue=option.queue,
            requests=option.gang.requests,
            assignments=self.assignments,
            priority=job.priority,
            start=now,
            end=None if option.time_limit is None else now + option.time_limit,
            grace=option.grace,
            preemptible=job.preemptible,
            terminating=False,
            parent=job.parent,
        )


class Preemption(NamedTuple):
    admission: Admission
    """Where the job that asks will start once its victims are gone."""
    victims: tuple[Allocation, ...]


@dataclass(slots=True)
class Schedule:
    admissions: list[Admission] = field(default_factory=list)
    preemptions: list[Preemption] = field(default_factory=list)
    waits: dict[str, Wait] = field(default_factory=dict)
    wake_at: Instant | None = None
