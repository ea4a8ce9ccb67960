"""What the dashboard remembers from one status commit to the next. Every part is bounded, and nothing acts on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from reconciler.model.phases import Phase
from reconciler.model.times import Instant


@dataclass(frozen=True, slots=True)
class Ending:
    """A job's outcome, or that of several trials of a matrix, of which `id` is the latest."""

    id: str
    queue: str
    phase: Phase
    at: Instant
    reason: str = ""
    log_url: str = ""
    parent: str = ""
    count: int = 1


@dataclass(frozen=True, slots=True)
class Sample:
    """Thousandths in use by queue, from `at` until the next sample."""

    at: Instant
    accelerators: Mapping[str, int] = field(default_factory=dict)
    cpu: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Prospect:
    """What the scheduler said of a waiting job."""

    reason: str = ""
    message: str = ""
    start: Instant | None = None
    awaited: tuple[str, ...] = ()
    """The first few of the jobs with no time limit that its reservation waits for."""
    awaited_count: int = 0


@dataclass(frozen=True, slots=True)
class DashboardState:
    endings: tuple[Ending, ...] = ()
    """Newest first."""
    samples: tuple[Sample, ...] = ()
    prospects: Mapping[str, Prospect] = field(default_factory=dict)
    """By job id, in the order in which the pages list them."""
    estimated_at: Instant | None = None
