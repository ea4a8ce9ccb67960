"""The nodes, in the form that placement works on: amounts as vectors, and the nodes that each set of rules admits."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from reconciler.model.matching import admits
from reconciler.model.pods import Amounts, NodeRules
from reconciler.model.quantities import UNIT, Resources, is_accelerator
from reconciler.model.snapshot import Node
from reconciler.scheduling.types import Gang

Vector = tuple[int, ...]
"""Whether the node has accelerators, the sum of all accelerators, each resource in turn, and pod slots.

In that order, so that sorting the vectors of free room puts the tightest node first and nodes with no GPU before all.
"""
GPUS = 1
"""Where a vector has the sum of all accelerators."""

Nodes = frozenset[str]


def pods_that_fit(free: Vector, pod: Vector) -> int:
    # The sum of accelerators only orders nodes; each kind of accelerator is checked by itself.
    return max(0, min([room // need for room, need in zip(free[2:], pod[2:], strict=True) if need]))


def by_room(rooms: Mapping[str, Vector]) -> dict[Vector, set[str]]:
    buckets: dict[Vector, set[str]] = {}
    for node, vector in rooms.items():
        buckets.setdefault(vector, set()).add(node)
    return buckets


class NodeIndex:
    def __init__(self, nodes: Sequence[Node], foreign: Mapping[str, Resources], resources: Iterable[str]) -> None:
        """`resources` are those that the pods to be placed ask for, whether or not a node has them."""
        self.all_nodes = nodes
        self.nodes = {node.name: node for node in nodes if node.usable}
        offered = {name for node in self.nodes.values() for name, amount in node.allocatable.items() if amount}
        self.resources = sorted({*resources, *offered} - {"pods"}, key=_packing_order)
        self.sizes = {name: self._room(node.allocatable, {}) for name, node in self.nodes.items()}
        self.unmanaged = {
            name: self._room(node.allocatable, foreign[name]) if name in foreign else self.sizes[name]
            for name, node in self.nodes.items()
        }
        """What each node would have free if every managed job ended."""
        self._domains: dict[str, list[Nodes]] = {}
        self._pods: dict[Amounts, Vector] = {}
        self._admitted: dict[NodeRules, Nodes] = {}
        self._holders: dict[tuple[Amounts, NodeRules], Nodes] = {}
        self._groups: dict[Nodes, Nodes] = {}

    @cached_property
    def with_gpus(self) -> Nodes:
        return frozenset(name for name, size in self.sizes.items() if size[GPUS])

    def pod(self, cost: Amounts) -> Vector:
        if (vector := self._pods.get(cost)) is None:
            vector = self._pods[cost] = (0, *self._amounts({**dict(cost), "pods": UNIT}))
        return vector

    def admitted(self, rules: NodeRules) -> Nodes:
        if (names := self._admitted.get(rules)) is None:
            names = self._admitted[rules] = frozenset(name for name, node in self.nodes.items() if admits(node, rules))
        return names

    def could_hold(self, cost: Amounts, rules: NodeRules) -> Nodes:
        """The nodes that admit such a pod and are large enough for it. Equal answers are one object."""
        if (names := self._holders.get((cost, rules))) is None:
            pod = self.pod(cost)
            too_small = (nodes for size, nodes in self._by_size.items() if not pods_that_fit(size, pod))
            names = self.admitted(rules).difference(*too_small)
            names = self._holders[cost, rules] = self._groups.setdefault(names, names)
        return names

    def domains(self, label: str) -> list[Nodes]:
        """The nodes that share each value of a label, in the order of the values."""
        if label not in self._domains:
            by_value: dict[str, set[str]] = {}
            for name, node in self.nodes.items():
                if label in node.labels:
                    by_value.setdefault(node.labels[label], set()).add(name)
            self._domains[label] = [frozenset(by_value[value]) for value in sorted(by_value)]
        return self._domains[label]

    def usable_by(self, gang: Gang) -> Nodes:
        first, *others = (self.admitted(demand.rules) for demand in gang.demands)
        return first.union(*others) if others else first

    def named(self, vector: Vector) -> dict[str, int]:
        return dict(zip((*self.resources, "pods"), vector[2:], strict=True))

    @cached_property
    def _by_size(self) -> dict[Vector, set[str]]:
        return by_room(self.sizes)

    def _room(self, allocatable: Resources, used: Resources) -> Vector:
        size = self._amounts(allocatable)
        return (int(size[0] > 0), *(a - b for a, b in zip(size, self._amounts(used), strict=True)))

    def _amounts(self, resources: Resources) -> Vector:
        accelerators = sum(amount for name, amount in resources.items() if is_accelerator(name))
        return (accelerators, *(resources.get(name, 0) for name in self.resources), resources.get("pods", 0))


def _packing_order(resource: str) -> tuple[int, str]:
    return (0 if is_accelerator(resource) else {"cpu": 1, "memory": 2}.get(resource, 3)), resource
