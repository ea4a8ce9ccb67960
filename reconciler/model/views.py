"""The values that `reports` turns into text, and that packages which it may not import have to build.

- `Review` is a plan as a reviewer reads it: what one change does, apart from what would happen anyway.
- `History` is the result of `simulate`. Its times are seconds from the start of the simulation.
- `DashboardState` is what the dashboard remembers from one status commit to the next. Every part of it is bounded,
  and nothing acts on it.
- `Line` is what a job's container has printed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.money import Cost
from reconciler.model.phases import Action, Phase
from reconciler.model.plan import (
    Estimate,
    FlavorPlan,
    JobPlan,
    Plan,
    QueueAction,
    QueuePlan,
    ReservationPlan,
    SchedulePlan,
    SyncStep,
)
from reconciler.model.quantities import Resources
from reconciler.model.reservations import Reservation
from reconciler.model.scores import EstimateScore
from reconciler.model.times import Instant

if TYPE_CHECKING:
    # It holds the jobs of a simulation, which are defined here.
    from reconciler.model.backtests import Backtest

SpecChange = Literal["added", "changed", "removed", "affected", "none"]
SHORTEST_RUN = 10
"""In a slowdown, shorter runs count as this long, so that jobs which end at once do not swamp the mean."""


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
    user_matters: bool = False
    """Its spec states a user, or its queue limits or orders its users."""
    evicted_at: Instant | None = None
    """When a reservation is to evict it. `lost` then counts up to that time."""
    price: Cost | None = None
    """`cost` in money, in the dearest queue and flavor that it may start in. None if there are no prices at all."""
    lost_price: Cost | None = None
    """`lost` in money, at the prices that its attempt started with."""


@dataclass(frozen=True, slots=True)
class FieldChange:
    """One field of a queue or a Flavor that changes, with both values as text. None stands for an unset field."""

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
class FlavorChange:
    """One Flavor in a review: its row in the plan, and the fields that change."""

    row: FlavorPlan
    action: QueueAction
    fields: Sequence[FieldChange] = ()


@dataclass(frozen=True, slots=True)
class ReservationChange:
    """One reservation in a review: its row in the plan, and what the change does to its spec."""

    row: ReservationPlan
    change: SpecChange
    before: Reservation | None = None
    """Its spec without the change, if that was another."""


@dataclass(frozen=True, slots=True)
class ScheduleChange:
    """One schedule in a review: its row in the plan, and what the change does to its spec."""

    row: SchedulePlan
    change: SpecChange
    before: SchedulePlan | None = None
    """Its row without the change."""
    raises_run: bool = False
    price: Cost | None = None
    """The most that one time can cost in money. None if there are no prices at all, or it has no time limit."""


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
    reservations: Sequence[ReservationChange] = ()
    flavors: Sequence[FlavorChange] = ()
    schedules: Sequence[ScheduleChange] = ()
    has_prices: bool = False
    """Some Flavor or Cluster states a price."""
    backtest: "Backtest | None" = None

    @property
    def pending(self) -> bool:
        """Whether the plan starts, stops or changes anything that users declare."""
        acts = any(job.row.action not in (Action.WAIT, Action.NONE) for job in self.jobs)
        acts = acts or any(each.change not in ("none", "affected") for each in self.reservations)
        acts = acts or any(each.action != "none" for each in self.flavors)
        acts = acts or any(each.change != "none" for each in self.schedules)
        return acts or bool(self.sync_steps) or any(queue.row.action != "none" for queue in self.queues)


@dataclass(frozen=True, slots=True)
class Span:
    """One attempt of a simulated job, and what it held."""

    queue: str
    start: int
    end: int
    requests: Resources
    evicted: bool = False
    flavor: str = ""
    nodes: tuple[str, ...] = ()
    """The names of the nodes that its pods were on, sorted."""


@dataclass(frozen=True, slots=True)
class SimulatedJob:
    """What became of one job in a simulation."""

    id: str
    queue: str
    phase: Phase
    """Its phase when the simulation ended."""
    submit: int
    """When it was submitted."""
    attempts: Sequence[Span] = ()
    reason: str = ""
    user: str = ""
    resumes: bool = False
    """It carries on from what it has saved, so an eviction loses none of its work."""

    @property
    def waits(self) -> list[tuple[int, int]]:
        """The start and end of its wait before each of its attempts."""
        ready = (self.submit, *(span.end for span in self.attempts))
        return [(since, span.start) for since, span in zip(ready, self.attempts, strict=False)]

    @property
    def wait(self) -> int:
        """How long it waited in all."""
        return sum(end - start for start, end in self.waits)

    @property
    def bounded_slowdown(self) -> float:
        """The time from submission to end, over the run time, for a job that started.

        Its last attempt is its run, and earlier ones count as time lost.
        """
        last = self.attempts[-1]
        return max(1.0, (last.end - self.submit) / max(last.end - last.start, SHORTEST_RUN))


@dataclass(frozen=True, slots=True)
class History:
    """A whole simulation."""

    jobs: Sequence[SimulatedJob]
    capacity: Resources
    """What the usable nodes offer together."""
    diagnostics: Sequence[Diagnostic] = ()
    skipped: int = 0
    """How many rows of a trace could not be used."""
    start: int | None = None
    """The instant that its times count from. A trace has none."""
    until: int | None = None
    """The time at which it was cut off, if one was given."""
    reservations: Sequence[Reservation] = ()
    """Those that were in force, the earliest first. Their times are instants."""
    earlier: Sequence[Span] = ()
    """The attempts of jobs that came before the start. They are not among `jobs`, but they held resources."""
    score: EstimateScore | None = None
    """How good the estimates of starts were, if that was asked for."""
    is_replay: bool = False
    """Its jobs came when they really did, so its start cannot be moved."""

    @property
    def period(self) -> tuple[int, int]:
        """The times of the first submission and of the last event."""
        submits = [job.submit for job in self.jobs if self.until is None or job.submit < self.until]
        ends = [span.end for job in self.jobs for span in job.attempts]
        return min(submits, default=0), max(submits + ends, default=0)


@dataclass(frozen=True, slots=True)
class Ending:
    """A job's outcome, or that of several trials of a matrix. It is stored in the dashboard's state."""

    id: str
    """The id of the job, or of the latest of the trials."""
    queue: str
    phase: Phase
    at: Instant
    reason: str = ""
    log_url: str = ""
    parent: str = ""
    """The id of the matrix, for trials."""
    count: int = 1
    """How many trials it stands for."""
    message: str = ""


@dataclass(frozen=True, slots=True)
class Sample:
    """What was in use from `at` until the next sample, in thousandths by queue.

    It is stored in the dashboard's state.
    """

    at: Instant
    accelerators: Mapping[str, int] = field(default_factory=dict)
    cpu: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class WaitEstimate:
    """Why a job waits, and when it is expected to start. It is stored in the dashboard's state."""

    reason: str = ""
    message: str = ""
    start: Instant | None = None
    """None if the time is unknown."""
    awaited: tuple[str, ...] = ()
    """The first few of the jobs with no time limit that its reservation waits for."""
    awaited_count: int = 0
    """How many such jobs there are in all."""
    likely: Instant | None = None
    """Its start by learnt run times, if there is one."""


@dataclass(frozen=True, slots=True)
class DashboardState:
    """What the dashboard shows beyond the records. It is stored on the status branch, beside the pages."""

    endings: tuple[Ending, ...] = ()
    """The recent outcomes, newest first."""
    samples: tuple[Sample, ...] = ()
    """The use over time, oldest first."""
    prospects: Mapping[str, WaitEstimate] = field(default_factory=dict)
    """The forecast for each listed waiting job by id, in the order in which the pages list them."""
    estimated_at: Instant | None = None
    """When those forecasts were made."""
    in_the_way: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each reservation by name, a line on each of the first few running jobs that are in its way."""


class Writer(NamedTuple):
    """The container that printed a line. The names of the fields are keys of the JSON that `logs` prints."""

    job: str
    role: str
    pod: str
    container: str
    run: int = 0
    attempt: int = 0


class KeptCopy(NamedTuple):
    """What a container's kept log lacks."""

    is_cut: bool
    """Its earlier lines."""
    may_end_early: bool
    """Perhaps its last lines."""


class Line(NamedTuple):
    """One line of a container's log."""

    writer: Writer
    time: str
    """When its node received it, to the nanosecond."""
    text: str
    is_unfinished: bool = False
    """The container is still writing it, as it does a progress bar. It will come again."""
