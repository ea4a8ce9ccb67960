"""What a pass decides: one row per job and queue for people, steps for the cluster, and changes for the records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from types import MappingProxyType
from typing import Literal, NamedTuple

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.flavors import Flavor
from reconciler.model.jobs import Job, RenderedJob
from reconciler.model.objects import Manifest, Ref
from reconciler.model.phases import Action, Phase
from reconciler.model.quantities import Resources, larger
from reconciler.model.queues import FlavorQuota, Queue
from reconciler.model.records import Changes, Record
from reconciler.model.reservations import Reservation, Window
from reconciler.model.schedules import Schedule, ScheduleRecord
from reconciler.model.snapshot import Workload
from reconciler.model.stamps import Halted, Mark, Stamp
from reconciler.model.times import Instant
from reconciler.model.topology import Domain
from reconciler.model.users import user_of


@dataclass(frozen=True, slots=True)
class Start:
    """The step that starts an attempt, by creating its objects or by releasing a suspended workload."""

    rendered: RenderedJob
    stamp: Stamp
    replaces: Ref | None = None
    """The finished workload of an earlier attempt, which has to go first."""
    cluster: str = ""
    """The key of the cluster to start it in."""
    submission: Ref | None = None
    """The suspended workload to release, in place of creating one."""


@dataclass(frozen=True, slots=True)
class Adopt:
    """The step that makes a live object an attempt of a job. It writes nothing but that object's metadata."""

    workload: Workload
    stamp: Stamp
    job: Job


@dataclass(frozen=True, slots=True)
class Stop:
    """The step that ends an attempt.

    The workload is marked, unless it is already, and then deleted in the foreground.
    """

    workload: Workload
    mark: Mark


@dataclass(frozen=True, slots=True)
class Evict:
    """The step that preempts other jobs for one. The victims are stopped only if a dry run of that job passes."""

    start: Start
    """The start to try in the dry run. The real one comes in a later pass."""
    stops: tuple[Stop, ...]
    """One for each victim."""


@dataclass(frozen=True, slots=True)
class Update:
    """The step that gives a running workload a new stamp, and those fields of its job that change in place."""

    workload: Workload
    stamp: Stamp
    job: Job


@dataclass(frozen=True, slots=True)
class CleanUp:
    """The step that deletes a finished workload once it has been kept long enough.

    A workload from outside Git is handed back instead.
    """

    workload: Workload


@dataclass(frozen=True, slots=True)
class Complete:
    """The step that creates the objects that a workload still lacks, after a crash between two creates."""

    workload: Workload
    rendered: RenderedJob


@dataclass(frozen=True, slots=True)
class Halt:
    """The step that ends the pods that go on after a job's outcome is decided. The other pods keep their logs."""

    workload: Workload
    refs: tuple[Ref, ...]
    """The workloads whose pods are to end."""
    note: Halted | None = None
    """What to write on the job's workload first. None if only servers end now, and other roles still have time."""


@dataclass(frozen=True, slots=True)
class Hold:
    """The step that puts the finalizer on a running workload that lacks it, so that its outcome is seen.

    Workloads lack it after `uninstall`.
    """

    workload: Workload


@dataclass(frozen=True, slots=True)
class ForceDelete:
    """The step that removes pods without waiting for their node, which is known to be off or is given up."""

    workload: Workload
    pods: tuple[Ref, ...]


@dataclass(frozen=True, slots=True)
class SyncStep:
    """The step that changes a `ManagedObject`, which outlives jobs, or that deletes what is left of a session."""

    verb: Literal["create", "update", "delete", "open", "close", "release"]
    ref: Ref
    why: str
    """The reason, for people."""
    body: Manifest = field(default_factory=dict)
    """The manifest to create, or the fields to change."""
    cluster: str = ""
    """The key of the object's cluster."""

    @property
    def subject(self) -> str:
        """The object's kind and name, for messages."""
        return str(self.ref)


Step = Start | Adopt | Complete | Stop | Halt | Hold | ForceDelete | Evict | Update | CleanUp | SyncStep
"""One thing for a cluster to do."""


def job_of(step: Step) -> str:
    """The id of the job that a step is for. For a `SyncStep`, the name of its object."""
    if isinstance(step, SyncStep):
        return step.subject
    if isinstance(step, Evict):
        return step.start.stamp.id
    return step.stamp.id if isinstance(step, Start) else step.workload.stamp.id


class JobPlan(NamedTuple):
    """A job's row in a plan: what the pass does with the job, and why."""

    id: str
    queue: str
    phase: Phase
    """The job's phase before the action."""
    action: Action
    reason: str
    """A `Reason` or a `Cause`, or empty."""
    message: str
    """The reason in words, with its numbers."""
    requests: Resources
    """What the whole job asks for."""
    other: str = ""
    """The id of the job that it waits behind, or is evicted for."""
    ends: Instant | None = None
    """For a job that is adopted, when its time limit will end it."""
    flavor: str = ""
    """The flavor that it starts or runs in, or the first that it waits for."""
    user: str = ""
    """Whose job it is, if that is known."""
    domains: tuple[Domain, ...] = ()
    """For a job with a topology, the domains that it starts in."""
    session: bool = False
    """It is an interactive session."""
    opportunistic: bool = False
    """The attempt that it starts or runs is opportunistic, so nothing protects it from eviction."""


def row_of(record: Record) -> JobPlan:
    """The row of a job that is left as its record has it. An attempt that has ended shows its largest size."""
    last = record.attempts[-1] if record.attempts else None
    requests = last.requests if last else {}
    if last and last.earlier and last.end is not None:
        requests = reduce(larger, (stage.requests for stage in last.earlier), requests)
    return JobPlan(
        record.id,
        record.queue,
        record.phase,
        Action.NONE,
        record.reason,
        record.message,
        requests,
        flavor=last.flavor if last and record.phase is not Phase.QUEUED else "",
        user=user_of(record),
        session=record.session,
        opportunistic=record.is_opportunistic,
    )


class Estimate(NamedTuple):
    """When a waiting job is expected to start."""

    position: int
    """Its place, from 1, among the waiting jobs of its queue, in the order in which they are expected to start."""
    start: Instant | None
    """None if the time is unknown."""
    unknown: str = ""
    """Why the time is unknown."""
    likely: Instant | None = None
    """Its start if jobs take as long as such jobs have taken before. None with too little history."""


class ForeseenAttempt(NamedTuple):
    """An attempt as the forecast plays it: the one that a job runs now, or one that is still to start."""

    queue: str
    start: Instant
    end: Instant | None
    """None if it has no time limit, and was not evicted."""
    evicted: bool = False
    evicted_by: str = ""
    """The id of the job that it is evicted for. It is empty if that is a reservation."""


QueueAction = Literal["create", "rename", "update", "remove", "none"]


class FlavorUse(NamedTuple):
    """A queue's limits in one flavor, and its use of that flavor before and after a plan."""

    quota: FlavorQuota
    used: Resources
    used_after: Resources


@dataclass(frozen=True, slots=True)
class FlavorPlan:
    """A Flavor's row in a plan."""

    flavor: Flavor
    nodes: int = 0
    """How many usable nodes it selects."""
    total: Resources = field(default_factory=dict)
    """What those offer."""
    used: Resources = field(default_factory=dict)
    """What the jobs that are charged to it hold before the plan is applied."""


@dataclass(frozen=True, slots=True)
class QueuePlan:
    """A queue's row in a plan: what happens to the queue, and how its use changes."""

    queue: Queue
    action: QueueAction
    used: Resources
    """What its jobs and those of the queues below it hold before the plan is applied."""
    used_after: Resources
    """What they hold afterwards."""
    flavors: Sequence[FlavorUse] = ()


class InTheWay(NamedTuple):
    """A running job that would overlap a reservation which is not for its queue."""

    id: str
    requests: Resources
    ends: Instant | None
    """When it reaches its time limit."""
    evicted_at: Instant | None = None
    """When it is evicted, unless it has ended by then. None if it is left running."""
    lost: Resources = MappingProxyType({})
    """What its attempt will have used by then, in thousandths times seconds."""
    why_left: str = ""


@dataclass(frozen=True, slots=True)
class ReservationPlan:
    """A reservation's row in a plan: the jobs that are in its way, and those that use it."""

    reservation: Reservation
    window: Window | None
    """None once it is over."""
    in_the_way: Sequence[InTheWay] = ()
    jobs: Sequence[str] = ()
    """The ids of the jobs that it guarantees now."""
    used: Resources = field(default_factory=dict)
    """What those hold."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SchedulePlan:
    """A schedule's row in a plan. The jobs of its times have rows of their own."""

    id: str
    schedule: Schedule
    record: ScheduleRecord
    """Its record, with the plan's changes made."""
    next: Instant | None
    """Its next time. None while it is held or stopped, or has an error."""
    requests: Resources
    """What its job asks for, or the largest of its trials."""
    cost: Resources | None
    """The most that one time can use, in thousandths times seconds. None with no time limit."""
    trials: int
    """How many trials each time has, or 0 if it has no matrix."""
    file: str
    line: int


@dataclass(frozen=True, slots=True)
class Plan:
    """All that one pass decides."""

    revision: str | None = None
    """The commit of the specs."""
    jobs: Mapping[str, JobPlan] = field(default_factory=dict)
    """The row of each job, by id."""
    queues: Sequence[QueuePlan] = ()
    diagnostics: Sequence[Diagnostic] = ()
    steps: Sequence[Step] = ()
    """What the clusters are to do."""
    changes: Changes = field(default_factory=Changes)
    """What is to be written to the records."""
    estimates: Mapping[str, Estimate] = field(default_factory=dict)
    """The estimates of waiting jobs and of victims, by id. It is empty until the forecast has run."""
    wake_at: Instant | None = None
    """The next time at which the clock alone changes the decision."""
    reservations: Sequence[ReservationPlan] = ()
    """A row for each Reservation that is in force, the earliest first."""
    flavors: Sequence[FlavorPlan] = ()
    schedules: Sequence[SchedulePlan] = ()
    """A row for each schedule that is in force, sorted by id."""
    attempts: Mapping[str, Sequence[ForeseenAttempt]] = field(default_factory=dict)
    """The attempts that the `estimates` rest on, by job id, as far as the last expected start."""

    @property
    def sync_steps(self) -> list[SyncStep]:
        return [step for step in self.steps if isinstance(step, SyncStep)]
