"""The nodes that recorded jobs are replayed on. A snapshot shows one instant, and the jobs ran over weeks."""

from collections.abc import Collection
from dataclasses import replace

from reconciler.analysis.history.assumptions import Assumed
from reconciler.model.clusters import unqualified
from reconciler.model.recorded_jobs import RecordedJobs
from reconciler.model.snapshot import Node, Snapshot

_CONDITION = "node.kubernetes.io/"
"""How the taints begin that Kubernetes gives a node for its condition or its cordon."""


def on_other_nodes(recorded: RecordedJobs, snapshot: Snapshot) -> RecordedJobs:
    """The same jobs for a cluster that is taken as it is, so that nothing is assumed about the recorded nodes."""
    codes = Assumed.NODES_GONE.code, Assumed.NODES_DOWN.code
    assumptions = [each for each in recorded.assumptions if each.code not in codes]
    return replace(recorded, snapshot=snapshot, assumptions=assumptions)


def is_out_of_use(node: Node) -> bool:
    """True if the node is down, cordoned, under pressure or short of devices for now."""
    return not node.usable or bool(node.devices) or any(each.key.startswith(_CONDITION) for each in node.taints)


def with_nodes_restored(snapshot: Snapshot, names: Collection[str]) -> Snapshot:
    """The snapshot with these nodes in working order."""

    def restored(node: Node) -> Node:
        taints = tuple(each for each in node.taints if not each.key.startswith(_CONDITION))
        allocatable = {**node.allocatable, **node.devices}
        return replace(node, allocatable=allocatable, taints=taints, usable=True, down_since=None, devices={})

    return replace(
        snapshot, nodes=tuple(restored(each) if unqualified(each.name) in names else each for each in snapshot.nodes)
    )
