"""A plan as a reviewer reads it: what one change does, apart from what would happen anyway."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.phases import Action
from reconciler.model.plan import Estimate, JobPlan, Plan, QueuePlan, SyncStep
from reconciler.model.quantities import Resources
from reconciler.model.times import Instant


@dataclass(frozen=True, slots=True)
class JobChange:
    row: JobPlan
    change: Literal["added", "changed", "removed", "affected", "none"]
    """What the change does to its spec. An affected job's spec is the same, and its fate is not."""
    estimate: Estimate | None = None
    before: JobPlan | None = None
    estimate_before: Estimate | None = None
    """Without the change."""
    never: bool = False
    """It can never run as things are: its spec has an error, or it fits no nodes."""
    repeats: bool = False
    """Its last run succeeded, and a higher `run` asks for another."""
    lost: Resources = field(default_factory=dict)
    """If it is evicted or stopped: what its attempt has used so far, in thousandths times seconds."""
    cost: Resources | None = None
    """If it is yet to run and has a time limit: the most that an attempt can use, in thousandths times seconds."""
    parent: str = ""
    file: str = ""
    line: int = 1


@dataclass(frozen=True, slots=True)
class FieldChange:
    field: str
    """As the spec spells it, like `max.nvidia.com/gpu`."""
    before: str | None
    after: str | None


@dataclass(frozen=True, slots=True)
class QueueChange:
    row: QueuePlan
    fields: Sequence[FieldChange] = ()


@dataclass(frozen=True, slots=True)
class Review:
    plan: Plan
    now: Instant
    jobs: Sequence[JobChange]
    """Destructive actions first. With a base, only the jobs that the change concerns."""
    queues: Sequence[QueueChange]
    sync_steps: Sequence[SyncStep]
    diagnostics: Sequence[Diagnostic]
    """Those that count against the change."""
    inherited: Sequence[Diagnostic] = ()
    """Those that the base has too, in files that the change does not touch."""
    base: str | None = None
    simulated: bool = False
    snapshot_at: Instant | None = None
    """For an offline plan, when its snapshot was taken."""

    @property
    def pending(self) -> bool:
        """Whether it starts, stops or changes anything that users declare."""
        acts = any(job.row.action not in (Action.WAIT, Action.NONE) for job in self.jobs)
        return acts or bool(self.sync_steps) or any(queue.row.action != "none" for queue in self.queues)
