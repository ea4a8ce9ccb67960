"""A plan as a reviewer reads it: what one change does, apart from what would happen anyway."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.phases import Action
from reconciler.model.plan import Estimate, JobPlan, Plan, QueuePlan, SyncStep
from reconciler.model.quantities import Resources
from reconciler.model.times import Instant

SpecChange = Literal["added", "changed", "removed", "affected", "none"]


@dataclass(frozen=True, slots=True)
class JobChange:
    """One job in a review: its row in the plan, and how that differs from the plan without the change."""

    row: JobPlan
    change: SpecChange
    """What the change does to its spec. An affected job has the same spec, but something else happens to it."""
    estimate: Estimate | None = None
    before: JobPlan | None = None
    """Its row without the change."""
    estimate_before: Estimate | None = None
    """Its estimate without the change."""
    never: bool = False
    """It can never run as things are: its spec has an error, or it fits no nodes."""
    repeats: bool = False
    """Its last run succeeded, and a higher `run` asks for another."""
    lost: Resources = field(default_factory=dict)
    """If it is evicted or stopped: what its attempt has used so far, in thousandths times seconds."""
    cost: Resources | None = None
    """If it is yet to run and has a time limit: the most that an attempt can use, in thousandths times seconds."""
    parent: str = ""
    """The id of the matrix that it is a trial of."""
    file: str = ""
    """The file that declares it, at `line`."""
    line: int = 1


@dataclass(frozen=True, slots=True)
class FieldChange:
    """One field of a queue that changes, with both values as text. None stands for a field that is not set."""

    field: str
    """The field's path as the spec spells it, like `max.nvidia.com/gpu`."""
    before: str | None
    after: str | None


@dataclass(frozen=True, slots=True)
class QueueChange:
    """One queue in a review: its row in the plan, and the fields that change."""

    row: QueuePlan
    fields: Sequence[FieldChange] = ()


@dataclass(frozen=True, slots=True)
class Review:
    """All that `plan` or `apply` shows."""

    plan: Plan
    now: Instant
    jobs: Sequence[JobChange]
    """The jobs, destructive actions first. With a base, only those that the change concerns."""
    queues: Sequence[QueueChange]
    sync_steps: Sequence[SyncStep]
    """The changes to objects that outlive jobs."""
    diagnostics: Sequence[Diagnostic]
    """The errors and warnings that count against the change."""
    inherited: Sequence[Diagnostic] = ()
    """The errors and warnings that the base has too, in files that the change does not touch."""
    base: str | None = None
    """The commit that the change is compared with."""
    simulated: bool = False
    """The cluster is simulated."""
    snapshot_at: Instant | None = None
    """For an offline plan, when its snapshot was taken."""

    @property
    def pending(self) -> bool:
        """Whether the plan starts, stops or changes anything that users declare."""
        acts = any(job.row.action not in (Action.WAIT, Action.NONE) for job in self.jobs)
        return acts or bool(self.sync_steps) or any(queue.row.action != "none" for queue in self.queues)
