"""The jobs of a status branch as a replay takes them, and how close a replay has come to what happened."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.model.records import QueueRecord, Record
from reconciler.model.replays import Scenario
from reconciler.model.snapshot import Snapshot
from reconciler.model.times import MINUTE
from reconciler.model.views import History, SimulatedJob

CLOSE = MINUTE
"""A replayed wait that is within this many seconds of the real one counts as the same."""


class Readable(NamedTuple):
    """All the records of a status commit that can be read."""

    jobs: Sequence[Record]
    queues: Mapping[str, QueueRecord]
    damaged: Sequence[str] = ()
    """The paths of the others."""


class Assumption(NamedTuple):
    """Something that the records do not tell, and what a replay does about it."""

    code: str
    jobs: int
    """How many runs it concerns."""
    text: str
    """What follows that number in a sentence."""
    examples: tuple[str, ...] = ()
    """The ids of the first few, or the paths of damaged records."""


@dataclass(frozen=True, slots=True)
class RecordedJobs:
    """The runs of some period, each as one job of a scenario."""

    scenario: Scenario
    real: Sequence[SimulatedJob]
    """What really became of each, in the scenario's order. Those from before the period have a negative `submit`."""
    snapshot: Snapshot | None = None
    """The recorded nodes. None if the snapshot is missing or damaged."""
    assumptions: Sequence[Assumption] = ()
    simulated: bool = False
    """The records are those of a simulated cluster."""
    queues: Mapping[str, QueueRecord] = field(default_factory=dict)
    """The recorded queues, by which a renamed one is recognised."""
    unmeasured: frozenset[str] = frozenset()
    """The scenario's ids of the jobs whose real wait is not known, or was not the scheduler's doing."""


class Miss(NamedTuple):
    """A job's real wait and its replayed one, in seconds. None says that it did not start."""

    id: str
    real: int | None
    replayed: int | None


class Fidelity(NamedTuple):
    """How far the waits of a replay are from the real ones, in seconds."""

    jobs: int
    """How many were compared: those that came within the period, and started really or in the replay."""
    close: int
    """How many of them started in both, with waits that differ by at most `CLOSE`."""
    median_error: float = 0
    max_error: int = 0
    real_mean_wait: float = 0
    replayed_mean_wait: float = 0
    furthest: tuple[Miss, ...] = ()
    """The few that differ most, of those that are not close."""


class Replayed(NamedTuple):
    """All that `simulate --history` shows."""

    history: History
    """The jobs that came within the period."""
    recorded: RecordedJobs
    fidelity: Fidelity
    earlier_jobs: int = 0
    """How many more took part, because they ran or waited at its start."""
    on_other_nodes: bool = False
    """The nodes are those of a state, and not the recorded ones."""
