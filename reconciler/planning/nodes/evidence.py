"""The failures of a run that count against a node, because something shows that the node was at fault.

Either the kubelet refused the pod, or the same spec then got further on other nodes.
"""

from collections.abc import Iterator
from typing import NamedTuple

from reconciler.model.node_health import Blame, NodeFailure
from reconciler.model.phases import NodeFault, Phase
from reconciler.model.records import Attempt, Record
from reconciler.model.snapshot import Workload
from reconciler.model.times import MINUTE, Instant

_BEFORE_ANY_WORK = (NodeFault.UNSUPPORTED, NodeFault.NO_START)
"""The faults after which an attempt has got further as soon as it runs."""
_MARGIN = MINUTE


class Evidence(NamedTuple):
    """A failure that counts against a node from some time on."""

    node: str
    failure: NodeFailure
    counts_from: Instant
    """If this is still to come, it holds only as long as the run's present attempt goes on."""


def evidence_in(record: Record, workload: Workload | None) -> Iterator[Evidence]:
    """The evidence that the record's present run gives. `workload` is that of its last attempt, if any."""
    attempts = [each for each in record.attempts if each.run == record.run]
    for index, attempt in enumerate(attempts):
        blame = attempt.blame
        # Pods that fail to start on several nodes at once have something else in common.
        if blame is None or attempt.end is None or len(blame.nodes) != 1:
            continue
        if blame.fault is NodeFault.REFUSED:
            times = [attempt.end]
        elif blame.digest == record.digest:
            elsewhere = (each for each in attempts[index + 1 :] if blame.nodes[0] not in _nodes(each, workload))
            times = [time for later in elsewhere if (time := _gets_further_at(later, attempt, blame)) is not None]
        else:
            times = []
        if times:
            failure = NodeFailure(
                attempt.end,
                record.id,
                attempt.run,
                attempt.number,
                attempt.queue,
                blame.fault,
                record.time_of or record.parent,
            )
            yield Evidence(blame.nodes[0], failure, min(times))


def _gets_further_at(later: Attempt, failed: Attempt, blame: Blame) -> Instant | None:
    """When a later attempt has clearly got further than the failed one, or None if it has not and is not about to.

    It has to run twice as long and a minute more, since a program that always fails does not always take equally long.
    """
    if later.outcome is Phase.SUCCEEDED:
        return later.end
    if later.running_since is None or failed.end is None:
        return None
    if blame.fault in _BEFORE_ANY_WORK:
        return later.running_since
    time = later.running_since + 2 * (failed.end - failed.start) + _MARGIN
    return time if later.end is None or time <= later.end else None


def _nodes(attempt: Attempt, workload: Workload | None) -> set[str]:
    """The nodes that an attempt has had pods on. Its record lists only some pods of a large job."""
    nodes = {pod.node for pod in attempt.pods}
    if workload and workload.ref.uid == attempt.uid:
        nodes.update(pod.node for pod in workload.pods)
    return nodes
