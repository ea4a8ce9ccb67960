"""How many pods of each shape every topology domain has room for, kept current as pods come and go.

A shape is counted on all nodes once. After that, only the nodes that have changed are counted again.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import TypeVar

from reconciler.model.pods import Amounts, Demand, NodeRules
from reconciler.model.topology import Level
from reconciler.scheduling.placement.conflicts import Occupancy
from reconciler.scheduling.placement.nodes import Caps, NodeIndex, Nodes, Vector, pods_that_fit

NO_DOMAIN = -1
"""The number that stands for all nodes which lack a level's label."""

Room = Mapping[int, int]
"""How many pods fit in each domain that has room for any, by the domain's position in `NodeIndex.domains`."""

_Key = TypeVar("_Key")


@dataclass(slots=True)
class _Counts:
    """The room for one shape of pod."""

    pod: Vector
    admitted: Nodes
    by_node: dict[str, int]
    """It has only the nodes with room."""
    changes_seen: int
    by_level: dict[Level, dict[int, int]] = field(default_factory=dict)


class DomainRoom:
    """Counts the room in what one `FreeResources` has free. That notes in `changed` each node that it changes."""

    def __init__(
        self,
        node_index: NodeIndex,
        free: Mapping[str, Vector],
        buckets: Mapping[Vector, Set[str]],
        occupancy: Occupancy,
    ) -> None:
        """`buckets` are the nodes by what they have free. The owner keeps them, `free` and `occupancy` current."""
        self.node_index, self.free, self._buckets = node_index, free, buckets
        self._occupancy = occupancy
        self.changed: list[str] = []
        self._counts: dict[tuple[Amounts, NodeRules], _Counts] = {}

    def at(self, level: Level, demand: Demand, caps: Caps, within: Nodes | None = None) -> Room:
        """The room for a role's pods in each domain of a level. Given `within`, only those nodes count.

        `caps` override what is free on some nodes. The result holds until the next change.
        """
        counts, numbers = self._current(demand), self.node_index.domain_numbers(*level)
        if demand.rules.conflicts:
            nodes = counts.by_node.keys() if within is None else counts.by_node.keys() & within
            pods = {
                node: pods_that_fit(caps[node], counts.pod) if node in caps else counts.by_node[node] for node in nodes
            }
            return _summed(self._occupancy.at_most(demand.rules, pods), numbers)
        if within is not None:
            room = _summed({node: counts.by_node[node] for node in counts.by_node.keys() & within}, numbers)
        elif level in counts.by_level:
            room = counts.by_level[level]
        else:
            room = counts.by_level[level] = _summed(counts.by_node, numbers)
        if caps:
            room, capped = dict(room), counts.by_node.keys() & caps.keys()
            for node in capped if within is None else capped & within:
                _add(room, numbers.get(node, NO_DOMAIN), pods_that_fit(caps[node], counts.pod) - counts.by_node[node])
        return room

    def _current(self, demand: Demand) -> _Counts:
        """The counts for the shape of a role's pods, with every change taken in."""
        counts = self._counts.get((demand.cost, demand.rules))
        if counts is None:
            counts = self._counts[demand.cost, demand.rules] = self._counted(demand)
        for node in counts.admitted.intersection(self.changed[counts.changes_seen :]):
            if more := pods_that_fit(self.free[node], counts.pod) - counts.by_node.get(node, 0):
                _add(counts.by_node, node, more)
                for level, room in counts.by_level.items():
                    _add(room, self.node_index.domain_numbers(*level).get(node, NO_DOMAIN), more)
        counts.changes_seen = len(self.changed)
        return counts

    def _counted(self, demand: Demand) -> _Counts:
        pod, admitted = self.node_index.pod(demand.cost), self.node_index.admitted(demand.rules)
        by_node: dict[str, int] = {}
        for free, nodes in self._buckets.items():
            if pods := pods_that_fit(free, pod):
                by_node |= dict.fromkeys(admitted & nodes, pods)
        return _Counts(pod, admitted, by_node, len(self.changed))


def _summed(by_node: Mapping[str, int], numbers: Mapping[str, int]) -> dict[int, int]:
    room: dict[int, int] = {}
    for node, pods in by_node.items():
        number = numbers.get(node, NO_DOMAIN)
        room[number] = room.get(number, 0) + pods
    return room


def _add(counts: dict[_Key, int], key: _Key, more: int) -> None:
    """Change a count, and leave none of 0."""
    counts[key] = counts.get(key, 0) + more
    if not counts[key]:
        del counts[key]
