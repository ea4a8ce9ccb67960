"""Adds devices to what nodes offer, and to what others' pods take of them."""

from collections.abc import Mapping
from dataclasses import replace

from reconciler.model.clusters import cluster_key, qualified
from reconciler.model.quantities import larger, total
from reconciler.model.snapshot import Node, Snapshot
from reconciler.planning.accounts.devices.names import DeviceNames


class DeviceNodes:
    """Does that for all clusters. A node that has not changed comes out as the same object as the last time."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[Node, Node]] = {}

    def added_to(self, snapshot: Snapshot, by_cluster: Mapping[str, DeviceNames]) -> Snapshot:
        """The snapshot in which devices are resources like any other. The names must be the same in each call."""
        if not any(each.of_profiles for each in by_cluster.values()):
            return snapshot
        self._last = {node.name: self._joined(node, by_cluster) for node in snapshot.nodes}
        foreign = dict(snapshot.foreign)
        for cluster, devices in snapshot.devices.items():
            names = by_cluster[cluster]
            for node, held in devices.foreign.items():
                # A pod that asks for the extended resource has it both in its requests and in a claim.
                asked = larger(foreign.get(qualified(cluster, node), {}), names.held(h for h in held if h.as_resource))
                foreign[qualified(cluster, node)] = total((asked, names.held(h for h in held if not h.as_resource)))
        return replace(snapshot, nodes=tuple(node for _, node in self._last.values()), foreign=foreign)

    def _joined(self, node: Node, by_cluster: Mapping[str, DeviceNames]) -> tuple[Node, Node]:
        known = self._last.get(node.name)
        if known and (known[0] is node or known[0] == node):
            return known
        return node, with_devices(node, by_cluster[cluster_key(node.name)]) if node.published or node.withheld else node


def with_devices(node: Node, names: DeviceNames) -> Node:
    """The node with its devices. Where a device plug-in offers the resource too, those are the same devices."""
    published = names.amounts(node.published)
    whole = total((published, names.amounts(node.withheld)))
    own = sorted(name for name in whole if not node.allocatable.get(name))
    return replace(
        node,
        allocatable={**node.allocatable, **{name: published.get(name, 0) for name in own}},
        devices={
            **{name: amount for name, amount in node.devices.items() if name not in own},
            **{name: whole[name] for name in own if whole[name] > published.get(name, 0)},
        },
        through_dra=tuple(own),
    )
