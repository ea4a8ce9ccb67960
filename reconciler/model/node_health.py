"""What is held against nodes: the blame for one attempt, the failures that count, and quarantine."""

from collections.abc import Mapping
from dataclasses import dataclass

from reconciler.model.phases import NodeFault
from reconciler.model.times import DAY, HOUR, MINUTE, Duration, Instant, format_instant

LONGEST_QUARANTINE = DAY


@dataclass(frozen=True, slots=True)
class Blame:
    """The nodes on which an attempt went wrong, which may or may not be their fault.

    It is stored with the attempt, and in the mark of a workload that is being stopped.
    """

    fault: NodeFault
    nodes: tuple[str, ...]
    """The node of the first pod to fail, or the nodes of all the pods that did not start."""
    digest: str = ""
    """The digest of the attempt's spec. A later attempt with another spec shows nothing about the nodes."""


@dataclass(frozen=True, slots=True)
class QuarantineRules:
    """A Cluster's `quarantine`. It is stored in the summary, so that it stays in force while the spec has an error."""

    enabled: bool = True
    failures: int = 3
    within: Duration = HOUR
    period: Duration = 30 * MINUTE
    """How long a node's first quarantine lasts."""


@dataclass(frozen=True, slots=True, order=True)
class NodeFailure:
    """An attempt that failed on a node, with evidence that the node was at fault. It is stored with the node."""

    at: Instant
    """When the attempt ended."""
    job: str
    run: int
    attempt: int
    queue: str
    fault: NodeFault
    parent: str = ""
    """The id of the schedule that the job is a time of, or else of the matrix that it is a trial of."""

    @property
    def owner(self) -> str:
        """The job that it counts as. All the trials of a matrix are one, and so are all the times of a schedule."""
        return self.parent or self.job


@dataclass(frozen=True, slots=True)
class Quarantine:
    """A time during which a node gets no new jobs. It is stored with the node."""

    since: Instant
    until: Instant
    why: str
    suspended: bool = False
    """The node is in use all the same, because the cluster cannot spare it at present."""


@dataclass(frozen=True, slots=True)
class NodeRecord:
    """All that is remembered of a node that has failed jobs. It is stored in the summary."""

    failures: tuple[NodeFailure, ...] = ()
    """The recent failures since its last quarantine, oldest first."""
    quarantine: Quarantine | None = None
    offences: int = 0
    """How many quarantines it has had with no clean week in between."""
    released: Instant = 0
    """When its last quarantine ended."""


def quarantines(nodes: Mapping[str, NodeRecord]) -> dict[str, Quarantine]:
    """The quarantine of each node that gets no new jobs, in the order of the names."""
    found = {name: nodes[name].quarantine for name in sorted(nodes)}
    return {name: each for name, each in found.items() if each and not each.suspended}


def describe_quarantine(node: str, quarantine: Quarantine) -> str:
    return f"node {node} is in quarantine until {format_instant(quarantine.until)}: {quarantine.why}"
