"""Contention: which nodes other jobs depend on, so that a pod that could go elsewhere leaves those for last.

Each known pod spreads its GPUs over the free GPUs of the nodes that could take it, and a node's contention is the sum
of what falls on one of its GPUs. That one measure protects a scarce type, and whole nodes for the pods that need them.
Running pods count, as the best guess at what comes next. Going by what is free, nodes grow more contended as they fill,
so no type is used up while another has plenty.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from math import fsum
from typing import NamedTuple

from reconciler.model.objects import HOSTNAME_LABEL
from reconciler.model.pods import Amounts, NodeRules, Requirement
from reconciler.model.stamps import FEW_NODES
from reconciler.scheduling.placement.nodes import GPUS, NodeIndex, Nodes, Vector, by_value
from reconciler.scheduling.types import Gang, NodeAssignment


class Need(NamedTuple):
    """What a pod needs: so many GPUs on one of these nodes."""

    gpus: int
    nodes: Nodes


_Parts = dict[tuple[Need, ...], set[str]]
"""Groups of nodes, by the needs that name them."""


class Contention:
    """Ranks nodes by how much the pods of the running jobs and the pending gangs depend on them."""

    def __init__(
        self,
        node_index: NodeIndex,
        assignments: Iterable[NodeAssignment],
        pending: Iterable[Gang],
        counted: Callable[[], Mapping[Need, int]] = dict,
    ) -> None:
        """`counted` gives what further pods want. All three are read once, and only if a pod with a GPU is placed."""
        self._counted = counted
        self._node_index, self._assignments, self._pending = node_index, assignments, pending
        self._told_apart: dict[Nodes, bool] = {}

    def tells_apart(self, nodes: Nodes) -> bool:
        """Whether some pods may use only a part of these nodes. If not, contention orders them as tightness does."""
        if nodes not in self._told_apart:
            self._told_apart[nodes] = sum(not nodes.isdisjoint(part) for part in self._parts.values()) > 1
        return self._told_apart[nodes]

    def tiers(self, free: Mapping[str, Vector]) -> list[set[str]]:
        """The nodes with free GPUs, in sets of equal contention, the least first.

        It is empty where every pod may use every node, since contention then gives the same order as tightness.
        """
        if len(self._parts) < 2:
            return []
        alike = list(self._alike(free))
        spare: Counter[Need] = Counter()
        for nodes, gpus, needs in alike:
            for need in needs:
                spare[need] += gpus * len(nodes)
        rates = {need: self._wanted[need] / gpus for need, gpus in spare.items()}
        tiers: dict[float, set[str]] = {}
        for nodes, _, needs in alike:
            # Unlike `sum`, `fsum` gives the same result whatever the order of the jobs.
            tiers.setdefault(fsum([rates[need] for need in needs]), set()).update(nodes)
        return [tiers[contention] for contention in sorted(tiers)]

    def _alike(self, free: Mapping[str, Vector]) -> Iterator[tuple[list[str], int, list[Need]]]:
        """Nodes that differ in nothing that counts here, the free GPUs of each, and the needs that they can meet."""
        for needs, nodes in self._parts.items():
            by_gpus: defaultdict[int, list[str]] = defaultdict(list)
            for node in nodes:
                by_gpus[free[node][GPUS]].append(node)
            for gpus, names in by_gpus.items():
                if gpus > 0:
                    yield names, gpus, [need for need in needs if need.gpus <= gpus]

    @cached_property
    def _wanted(self) -> Mapping[Need, int]:
        """The GPUs of the known pods, by what each pod needs."""
        pods: Counter[tuple[Amounts, NodeRules]] = Counter()
        for assignment in self._assignments:
            if assignment.rules:
                pods[assignment.cost, assignment.rules] += assignment.pods
        for gang, jobs in Counter(self._pending).items():
            for demand in gang.demands:
                pods[demand.cost, demand.rules] += jobs * demand.count
        wanted = {need: gpus for need, gpus in self._counted().items() if gpus}
        for (cost, rules), count in pods.items():
            add_pods(wanted, self._node_index, cost, rules, count)
        return wanted

    @cached_property
    def _parts(self) -> _Parts:
        return _split(self._node_index.with_gpus, frozenset(self._wanted))


def add_pods(wanted: dict[Need, int], index: NodeIndex, cost: Amounts, rules: NodeRules, count: int) -> None:
    """Add the GPUs of so many pods to those that are wanted. A negative count takes them off."""
    if gpus := index.pod(cost)[GPUS]:
        need = Need(gpus, index.could_hold(cost, _without_names(rules)))
        wanted[need] = wanted.get(need, 0) + count * gpus


def with_rules(assignments: Iterable[NodeAssignment], gang: Gang) -> tuple[NodeAssignment, ...]:
    """The assignments of a workload, each with the rules of its role."""
    rules = {demand.role: _without_names(demand.rules) for demand in gang.demands}
    return tuple(NodeAssignment(node, cost, pods, role, rules.get(role)) for node, cost, pods, role, _ in assignments)


def _without_names(rules: NodeRules) -> NodeRules:
    """The rules without the affinity that pins a workload to named nodes, or keeps it off them.

    That affinity says where the workload was put, and not what it needs.
    """
    if not any(_names_nodes(each) for term in rules.affinity for each in term):
        return rules
    terms = dict.fromkeys(tuple(each for each in term if not _names_nodes(each)) for term in rules.affinity if term)
    return replace(rules, affinity=() if () in terms else tuple(terms))


def _names_nodes(requirement: Requirement) -> bool:
    if requirement.key == HOSTNAME_LABEL:
        return requirement.operator == "NotIn" or len(requirement.values) > FEW_NODES
    return requirement.on_field


@lru_cache(maxsize=4)
def _split(nodes: Nodes, needs: frozenset[Need]) -> _Parts:
    """The nodes, grouped by the needs that name them. It is cached because few cycles change the answer."""
    return by_value({node: tuple(need for need in needs if node in need.nodes) for node in nodes})
