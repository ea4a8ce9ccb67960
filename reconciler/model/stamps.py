"""What this product writes on a workload, so that the cluster alone can tell its story."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from reconciler.model.phases import Phase
from reconciler.model.quantities import Resources
from reconciler.model.times import Duration, Instant

Placement = Mapping[str, Mapping[str, int]]
"""How many pods of each role go on each node."""


@dataclass(frozen=True, slots=True)
class Stamp:
    """Which attempt of which job a workload is. A lost record is rebuilt from this."""

    id: str
    run: int
    attempt: int
    queue: str
    first_seen: Instant
    priority: int
    name: str = ""
    """The workload's own name. A copy that someone makes under another name is not ours."""
    file: str = ""
    commit: str = ""
    author: str = ""
    revision: str = ""
    """The commit of the specs that it was rendered from."""
    digest: str = ""
    admitted: Instant | None = None
    """When it was released, if it was submitted outside Git."""
    uid: str = ""
    """Of the object that was released. A copy of that object is another job."""
    skipped_line: bool = False
    """It came from outside Git and ran without being released. It is charged and recorded, and never stopped."""
    annotated: bool = False
    """It was held back by kube-queue's annotation."""
    parent: str = ""
    trial: str = ""
    grace: Duration = 0
    """The longest grace period that one of its pods states."""
    preemptible: bool = True
    retries: int = 0
    min_available: int | None = None
    first_queue: str = ""
    """The queue that admitted it, once that was renamed. Its PodGroup is still there."""
    parts: int = 0
    """How many further workloads it owns."""
    volumes: tuple[str, ...] = ()
    time_limit: Duration | None = None
    own_time_limit: Duration | None = None
    """What the job's spec says. Only a change of this moves the limit: a queue's new default ends no running job."""
    requests: Resources = field(default_factory=dict)
    placement: Placement = field(default_factory=dict)
    fills: tuple[str, ...] = ()
    """The nodes of the placement that have no room for another of its pods."""
    pinned: bool = True
    """False: its pods may go to any node, and the placement only holds room until they have."""
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    """A hash of each of the user's annotations: enough to see a change, and safe to store."""


@dataclass(frozen=True, slots=True)
class Mark:
    """How an attempt ends. It is written before the workload is stopped, and outranks any later status."""

    phase: Phase
    """Queued, if the job is to start again."""
    reason: str
    message: str = ""
    by: str = ""
    """The job that evicts it."""
    unstarted: bool = False
    """None of its pods had run when it was stopped."""


@dataclass(frozen=True, slots=True)
class Halted:
    """When the pods that outlived a job's outcome were told to stop. It is written before they are."""

    at: Instant
    cut_off: tuple[str, ...] = ()
    """The roles that were still at work then. Servers do not count."""
