"""Jobs whose arrivals and true run times are known, from the records or from a trace, to be played again.

Nothing here depends on a queue's settings, so the same jobs can be played under other queues.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.model.jobs import PRIORITIES
from reconciler.model.phases import Phase
from reconciler.model.pods import PodSet
from reconciler.model.records import PastUse
from reconciler.model.stamps import Placement
from reconciler.model.times import Instant
from reconciler.model.topology import Topology


class Request(NamedTuple):
    """What a job asks for. Fields that a `Job` has too mean the same. Equal jobs should share one, to save work."""

    queues: tuple[str, ...]
    """The queues that it accepts, in order of preference."""
    pod_sets: tuple[PodSet, ...]
    """Its pods, without the node selector of a queue or a flavor. The replay adds those."""
    flavors: tuple[str, ...] = ()
    topology: Topology | None = None
    priority: int = PRIORITIES["normal"]
    preemptible: bool = True
    time_limit: int | None = None
    """The limit that it states itself. With None, its queue's default applies."""
    deadline: int | None = None
    total_time: int | None = None
    grace: int = 0
    """The longest grace period that one of its pods states, in seconds."""


class RealAttempt(NamedTuple):
    """One attempt as it really went, in the words of a recorded `Attempt`.

    An eviction, and a time limit after which the job resumed, were the scheduler's doing, and a replay decides those
    anew. The time of such an attempt counts as work only if the job resumes. Any other attempt is played as it went.
    """

    seconds: int
    """For how long it held its resources."""
    outcome: Phase | None = Phase.SUCCEEDED
    """None if it has yet to end."""
    reason: str = ""


class Underway(NamedTuple):
    """A first attempt that a replay does not decide about: it ran at the start, was adopted, or skipped the line."""

    since: Instant
    queue: str
    flavor: str = ""
    placement: Placement | None = None
    """Its nodes, if they are known. Otherwise the replay finds some."""
    opportunistic: bool = False


@dataclass(frozen=True, slots=True)
class ReplayJob:
    """One run of a job."""

    id: str
    """No other job of the replay has it. The scheduler breaks ties by it."""
    submit: Instant
    request: Request
    attempts: tuple[RealAttempt, ...] = ()
    """Oldest first. If they leave its length open, it runs until its time limit, `withdrawn` or the replay's end."""
    shown_as: str = ""
    """Its id in the result, if that is another."""
    user: str = ""
    not_before: Instant = 0
    after: tuple[frozenset[str], ...] = ()
    """For each name in its `after`, the ids of the jobs that have to end first. Ids that no job has are ignored."""
    parent: str = ""
    max_parallel: int | None = None
    withdrawn: Instant | None = None
    """When it was stopped, removed or skipped while it waited. It ends then at the latest, whether it runs or waits."""
    underway: Underway | None = None
    holds: tuple[tuple[Instant, Instant | None], ...] = ()
    """From when and until when it was held or paused. It then starts no attempt, and keeps its place in line."""
    safe_only: bool = False
    """It never starts opportunistically: it is a session, or it gave way before the replay's start."""


@dataclass(frozen=True, slots=True)
class Scenario:
    """The jobs of a replay, and the time that it covers."""

    jobs: Sequence[ReplayJob]
    start: Instant
    """The instant that the result's times count from. A job that was submitted earlier is in line from then on."""
    until: Instant | None = None
    """The first instant that is left out. With None, the replay goes on until nothing more can happen."""
    past: Mapping[str, PastUse] = field(default_factory=dict)
    """What each queue had used by the start, for fair share and budgets."""
    renames: Mapping[str, str] = field(default_factory=dict)
    """The later name of each queue that was renamed. It applies where the earlier one is not declared."""
