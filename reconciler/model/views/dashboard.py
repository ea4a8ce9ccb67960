"""What the dashboard remembers from one status commit to the next. Every part is bounded, and nothing acts on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from reconciler.model.phases import Phase
from reconciler.model.times import Instant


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
