"""What a pass decides: one row per job and queue for people, steps for the cluster, and changes for the records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.jobs import Job, RenderedJob
from reconciler.model.objects import Manifest, Ref
from reconciler.model.phases import Action, Phase
from reconciler.model.quantities import Resources
from reconciler.model.queues import Queue
from reconciler.model.records import Changes, Record
from reconciler.model.snapshot import Workload
from reconciler.model.stamps import Halted, Mark, Stamp
from reconciler.model.times import Instant


@dataclass(frozen=True, slots=True)
class Start:
    rendered: RenderedJob
    stamp: Stamp
    replaces: Ref | None = None
    """The finished workload of an earlier attempt, which has to go first."""
    cluster: str = ""
    submission: Ref | None = None
    """The suspended workload to release, in place of creating one."""


@dataclass(frozen=True, slots=True)
class Stop:
    """Mark a workload, unless it is marked already, then delete it in the foreground."""

    workload: Workload
    mark: Mark


@dataclass(frozen=True, slots=True)
class Evict:
    """Stop the victims, if a dry run of the job that asks passes."""

    start: Start
    stops: tuple[Stop, ...]


@dataclass(frozen=True, slots=True)
class Update:
    workload: Workload
    stamp: Stamp
    job: Job


@dataclass(frozen=True, slots=True)
class CleanUp:
    """Delete a finished workload that has been kept long enough. One from outside Git is handed back instead."""

    workload: Workload


@dataclass(frozen=True, slots=True)
class Complete:
    """Create the objects that a workload still lacks, after a crash between two of them."""

    workload: Workload
    rendered: RenderedJob


@dataclass(frozen=True, slots=True)
class Halt:
    """End the pods that go on after a job's outcome is decided, and keep the logs of the others."""

    workload: Workload
    refs: tuple[Ref, ...]
    """The workloads whose pods are to end."""
    note: Halted | None = None
    """What to write on the job's workload first. None if only servers end now, and other roles still have time."""


@dataclass(frozen=True, slots=True)
class Hold:
    """Put the finalizer on a running workload that lacks it, as after `uninstall`, so that its outcome is seen."""

    workload: Workload


@dataclass(frozen=True, slots=True)
class SyncStep:
    """A change to an object that outlives jobs."""

    verb: Literal["create", "update", "delete", "open", "close", "release"]
    ref: Ref
    why: str
    body: Manifest = field(default_factory=dict)
    cluster: str = ""

    @property
    def subject(self) -> str:
        return str(self.ref)


Step = Start | Complete | Stop | Halt | Hold | Evict | Update | CleanUp | SyncStep


def job_of(step: Step) -> str:
    """The id of its job, or the name of its object."""
    if isinstance(step, SyncStep):
        return step.subject
    if isinstance(step, Evict):
        return step.start.stamp.id
    return step.stamp.id if isinstance(step, Start) else step.workload.stamp.id


class JobPlan(NamedTuple):
    id: str
    queue: str
    phase: Phase
    """Before the action."""
    action: Action
    reason: str
    message: str
    requests: Resources
    other: str = ""
    """The job that it waits behind, or is evicted for."""


def row_of(record: Record) -> JobPlan:
    """For a job that is left as its record has it."""
    requests = record.attempts[-1].requests if record.attempts else {}
    return JobPlan(record.id, record.queue, record.phase, Action.NONE, record.reason, record.message, requests)


class Estimate(NamedTuple):
    position: int
    """Among the waiting jobs of its queue, in the order in which they are expected to start."""
    start: Instant | None
    unknown: str = ""
    """Why there is no time."""


QueueAction = Literal["create", "rename", "update", "remove", "none"]


@dataclass(frozen=True, slots=True)
class QueuePlan:
    queue: Queue
    action: QueueAction
    used: Resources
    used_after: Resources


@dataclass(frozen=True, slots=True)
class Plan:
    revision: str | None = None
    jobs: Mapping[str, JobPlan] = field(default_factory=dict)
    queues: Sequence[QueuePlan] = ()
    diagnostics: Sequence[Diagnostic] = ()
    steps: Sequence[Step] = ()
    changes: Changes = field(default_factory=Changes)
    estimates: Mapping[str, Estimate] = field(default_factory=dict)
    """For waiting jobs and for victims, once the forecast has run."""
    wake_at: Instant | None = None
    """The next time at which the clock alone changes the decision."""

    @property
    def sync_steps(self) -> list[SyncStep]:
        return [step for step in self.steps if isinstance(step, SyncStep)]
