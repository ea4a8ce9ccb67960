"""The nodes, in the form that placement works on: amounts as vectors, and the nodes that each set of rules admits."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from operator import add, sub
from typing import TypeVar

from reconciler.model.matching import admits, is_within
from reconciler.model.pods import Amounts, NodeRules
from reconciler.model.quantities import UNIT, Resources, is_accelerator
from reconciler.model.snapshot import Node
from reconciler.scheduling.types import Gang

Vector = tuple[int, ...]
"""Amounts on a node: whether it has accelerators, the sum of all accelerators, each resource in turn, and pod slots.

With that order, sorting the vectors of what is free puts nodes with no GPU before all others, and the tightest first.
"""
GPUS = 1
"""The position in a vector of the sum of all accelerators."""

Nodes = frozenset[str]
"""A set of node names."""

Caps = Mapping[str, Vector]
"""What a job may use of some nodes. It is less than is free there, because the rest is reserved."""

_Value = TypeVar("_Value")


def plus_pods(free: Vector, pod: Vector, count: int) -> Vector:
    """What is free on a node after `count` such pods have left it. A negative count adds pods to the node."""
    if count in (1, -1):
        return tuple(map(add if count == 1 else sub, free, pod))
    return tuple([amount + need * count for amount, need in zip(free, pod, strict=True)])


def pods_that_fit(free: Vector, pod: Vector) -> int:
    """How many such pods fit in what is free on one node."""
    # The sum of accelerators only orders nodes. Each kind of accelerator is checked by itself.
    return max(0, min([amount // need for amount, need in zip(free[2:], pod[2:], strict=True) if need]))


@lru_cache(maxsize=1024)
def first_need(pod: Vector) -> int:
    """The position of the first resource that a pod asks for, which is as a rule its scarcest."""
    return next(index for index, need in enumerate(pod[2:], 2) if need)


def by_value(values: Mapping[str, _Value]) -> dict[_Value, set[str]]:
    """The names of the nodes, grouped by the value that each has."""
    groups: dict[_Value, set[str]] = {}
    for node, value in values.items():
        groups.setdefault(value, set()).add(node)
    return groups


class NodeIndex:
    """The usable nodes and their sizes. It does not change as jobs come and go, so it caches each of its answers."""

    def __init__(self, nodes: Sequence[Node], foreign: Mapping[str, Resources], resources: Iterable[str]) -> None:
        """`foreign` is what pods from outside Git take of each node.

        `resources` are those that the pods to be placed ask for, whether or not a node has them.
        """
        self.all_nodes, self._foreign = nodes, foreign
        self.nodes = {node.name: node for node in nodes if node.usable}
        offered = {name for node in self.nodes.values() for name, amount in node.allocatable.items() if amount}
        self.resources = sorted({*resources, *offered} - {"pods"}, key=_packing_order)
        """The resources that a vector has, in its order."""
        self.sizes = {name: self._free(node.allocatable, {}) for name, node in self.nodes.items()}
        self.available = {
            name: self._free(node.allocatable, foreign[name]) if name in foreign else self.sizes[name]
            for name, node in self.nodes.items()
        }
        """What each node would have free if every managed job ended. A node in quarantine has nothing."""
        self.nothing: Vector = (0,) * len(self._free({}, {}))
        self.quarantined = {name: node.quarantined_until for name, node in self.nodes.items() if node.quarantined_until}
        """When the quarantine ends, for each node that is in one."""
        self.available |= dict.fromkeys(self.quarantined, self.nothing)
        self.with_gpus = frozenset(name for name, size in self.sizes.items() if size[GPUS])
        self._by_size = by_value(self.sizes)
        self.pod: Callable[[Amounts], Vector] = cache(self._pod)
        self.admitted: Callable[[NodeRules], Nodes] = cache(self._admitted)
        self.could_hold: Callable[[Amounts, NodeRules], Nodes] = cache(self._could_hold)
        self.domains: Callable[..., list[Nodes]] = cache(self._domains)
        self.domain_numbers: Callable[..., dict[str, int]] = cache(self._domain_numbers)
        self.domain_of: Callable[[str], Mapping[str, Nodes]] = cache(self._domain_of)
        self._interned: dict[Nodes, Nodes] = {}

    def at(self, time: int) -> "NodeIndex":
        """The same nodes at a later time, without the quarantines that have ended by then."""
        nodes = [
            replace(node, quarantined_until=0) if 0 < node.quarantined_until <= time else node
            for node in self.all_nodes
        ]
        return NodeIndex(nodes, self._foreign, self.resources)

    def usable_by(self, gang: Gang) -> Nodes:
        """The nodes that admit at least one of the gang's pods."""
        first, *others = (self.admitted(demand.rules) for demand in gang.demands)
        return first.union(*others) if others else first

    def named(self, vector: Vector) -> dict[str, int]:
        """The amounts of a vector, by the names of their resources."""
        return dict(zip((*self.resources, "pods"), vector[2:], strict=True))

    def _pod(self, cost: Amounts) -> Vector:
        """The vector of one pod with these requests."""
        return (0, *self._amounts({**dict(cost), "pods": UNIT}))

    def _admitted(self, rules: NodeRules) -> Nodes:
        """The nodes that a pod's selector, affinity, tolerations and limits allow. Its conflicts play no part."""
        if rules.conflicts:
            return self.admitted(replace(rules, conflicts=()))
        if rules.limits:
            allowed = self.admitted(replace(rules, limits=()))
            return frozenset(name for name in allowed if is_within(self.nodes[name], rules.limits))
        return frozenset(name for name, node in self.nodes.items() if admits(node, rules))

    def _could_hold(self, cost: Amounts, rules: NodeRules) -> Nodes:
        """The nodes that admit such a pod and are large enough for it. Equal answers are one object."""
        too_small = (nodes for size, nodes in self._by_size.items() if not pods_that_fit(size, self.pod(cost)))
        names = self.admitted(rules).difference(*too_small)
        return self._interned.setdefault(names, names)

    def _domains(self, label: str, *coarser: str) -> list[Nodes]:
        """The nodes that have a label, in groups that agree in it and in the coarser ones, sorted by the values."""
        paths = {
            name: tuple([(key in node.labels, node.labels.get(key, "")) for key in (*coarser[::-1], label)])
            for name, node in self.nodes.items()
            if label in node.labels
        }
        groups = by_value(paths)
        return [frozenset(groups[path]) for path in sorted(groups)]

    def _domain_numbers(self, *level: str) -> dict[str, int]:
        """For each node that is in a domain of the level, the position of that in `domains`."""
        return {node: number for number, nodes in enumerate(self.domains(*level)) for node in nodes}

    def _domain_of(self, label: str) -> dict[str, Nodes]:
        """For each node that has a label, usable or not, those that share its value. With no label, it is alone."""
        if not label:
            return {node.name: frozenset([node.name]) for node in self.all_nodes}
        groups = by_value({node.name: node.labels[label] for node in self.all_nodes if label in node.labels})
        return {name: domain for domain in map(frozenset, groups.values()) for name in domain}

    def _free(self, allocatable: Resources, used: Resources) -> Vector:
        size = self._amounts(allocatable)
        return (int(size[0] > 0), *(a - b for a, b in zip(size, self._amounts(used), strict=True)))

    def _amounts(self, resources: Resources) -> Vector:
        """A vector without its first element."""
        accelerators = sum(amount for name, amount in resources.items() if is_accelerator(name))
        return (accelerators, *(resources.get(name, 0) for name in self.resources), resources.get("pods", 0))


def _packing_order(resource: str) -> tuple[int, str]:
    """The sort key that makes accelerators count most for tightness, then CPU, then memory."""
    return (0 if is_accelerator(resource) else {"cpu": 1, "memory": 2}.get(resource, 3)), resource
