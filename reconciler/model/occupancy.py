"""Which jobs hold a node and until when, as `drain` and `nodes --jobs` show it."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import Literal, NamedTuple

from reconciler.model.quantities import Resources
from reconciler.model.reservations import Window
from reconciler.model.snapshot import Node
from reconciler.model.times import Instant

Origin = Literal["git", "submitted", "session"]
DrainState = Literal["none", "scheduled", "draining", "drained"]
"""`scheduled`: a maintenance window is yet to begin. `drained`: one is open, and no job is left on the node."""


class NodeJob(NamedTuple):
    """A running job that has pods on a node, or may put some there."""

    id: str
    queue: str
    user: str
    origin: Origin
    requests: Resources
    """What the whole job holds, on all its nodes."""
    limit_ends: Instant | None
    is_stopping: bool
    evicted_at: Instant | None
    """When a Reservation evicts it, unless it has ended by then."""
    gone_by: Instant | None
    """When its pods are gone at the latest, with their grace period. None if nothing ends it."""
    preemptible: bool
    resumes: bool
    at_stake: Resources
    """The work of the whole job that its eviction loses, in thousandths times seconds: at `evicted_at`, or else now."""
    why_left: str = ""
    """Why the node's maintenance window does not evict it, although it is in the way."""
    pods: int = 0
    """How many pods it has on this node, with those that are on their way there."""
    held: Resources = MappingProxyType({})
    """What those request."""


class NodeJobs(NamedTuple):
    """A node with the jobs on it."""

    node: Node
    jobs: Sequence[NodeJob]
    may_come: Sequence[NodeJob]
    """For a node with a maintenance window, the jobs that have no pod on it, and may put a later one there."""
    other_pods: Resources
    """What the pods that belong to none of our jobs request, pod slots included."""
    maintenance: Window | None
    """Its drain, or else the first window that takes it for no queue and is not over."""
    state: DrainState
    free_at: Instant | None
    """When the last job has left at the latest. Short jobs that start before a window count. None if it is unknown."""
    unknown: str = ""
    """Why there is no `free_at`."""
