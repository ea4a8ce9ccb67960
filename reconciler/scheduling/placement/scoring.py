"""Which nodes other jobs depend on, so that a pod that could go elsewhere leaves those for last.

Each known pod spreads its GPUs over the free GPUs of the nodes that could take it, and a node's contention is the sum
of what falls on one of its GPUs. That one measure protects a scarce type, and whole nodes for the pods that need them.
Running pods count, as the best guess at what comes next. Going by what is free, nodes grow more contended as they fill,
so no type is used up while another has plenty.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from math import fsum
from typing import NamedTuple

from reconciler.model.pods import Amounts, NodeRules
from reconciler.scheduling.placement.nodes import GPUS, NodeIndex, Nodes, Vector
from reconciler.scheduling.types import Gang, NodeAssignment


class _Need(NamedTuple):
    """So many GPUs on one of these nodes."""

    gpus: int
    nodes: Nodes


_Parts = list[tuple[list[str], tuple[_Need, ...]]]


class Contention:
    def __init__(self, layout: NodeIndex, assignments: Iterable[NodeAssignment], waiting: Iterable[Gang]) -> None:
        """The seats and the gangs are read once, and only if a pod with a GPU is placed."""
        self._layout, self._seats, self._waiting = layout, assignments, waiting

    def tiers(self, free: Mapping[str, Vector]) -> list[set[str]]:
        """The nodes with free GPUs, in sets of equal contention, the least first.

        Empty where every pod may use every node: contention then only grows with the free GPUs, as tightness has it.
        """
        if len(self._parts) < 2:
            return []
        alike = list(self._alike(free))
        spare: Counter[_Need] = Counter()
        for nodes, gpus, needs in alike:
            for need in needs:
                spare[need] += gpus * len(nodes)
        rates = {need: self._wanted[need] / gpus for need, gpus in spare.items()}
        tiers: dict[float, set[str]] = {}
        for nodes, _, needs in alike:
            # Unlike `sum`, it gives the same whatever the order of the jobs.
            tiers.setdefault(fsum([rates[need] for need in needs]), set()).update(nodes)
        return [tiers[contention] for contention in sorted(tiers)]

    def _alike(self, free: Mapping[str, Vector]) -> Iterator[tuple[list[str], int, list[_Need]]]:
        """Nodes that differ in nothing that counts here, the free GPUs of each, and the needs that they can meet."""
        for nodes, needs in self._parts:
            by_gpus: defaultdict[int, list[str]] = defaultdict(list)
            for node in nodes:
                if (gpus := free[node][GPUS]) > 0:
                    by_gpus[gpus].append(node)
            for gpus, names in by_gpus.items():
                yield names, gpus, [need for need in needs if need.gpus <= gpus]

    @cached_property
    def _wanted(self) -> Mapping[_Need, int]:
        """The GPUs of the known pods, by what each pod needs."""
        pods: Counter[tuple[Amounts, NodeRules]] = Counter()
        for assignment in self._seats:
            if assignment.rules:
                pods[assignment.cost, assignment.rules] += assignment.pods
        for gang, jobs in Counter(self._waiting).items():
            for demand in gang.demands:
                pods[demand.cost, demand.rules] += jobs * demand.count
        wanted: Counter[_Need] = Counter()
        for (cost, rules), count in pods.items():
            if gpus := self._layout.pod(cost)[GPUS]:
                wanted[_Need(gpus, self._layout.could_hold(cost, _without_names(rules)))] += count * gpus
        return wanted

    @cached_property
    def _parts(self) -> _Parts:
        return _split(self._layout.with_gpus, frozenset(self._wanted))


def with_rules(assignments: Iterable[NodeAssignment], gang: Gang) -> tuple[NodeAssignment, ...]:
    """The seats of a workload, each with the rules of its role."""
    rules = {demand.role: _without_names(demand.rules) for demand in gang.demands}
    return tuple(NodeAssignment(node, cost, pods, role, rules.get(role)) for node, cost, pods, role, _ in assignments)


def _without_names(rules: NodeRules) -> NodeRules:
    """A workload is pinned to its nodes by name, which says where it was put and not what it needs."""
    if not any(each.on_field for term in rules.affinity for each in term):
        return rules
    terms = dict.fromkeys(tuple(each for each in term if not each.on_field) for term in rules.affinity if term)
    return replace(rules, affinity=() if () in terms else tuple(terms))


@lru_cache(maxsize=4)
def _split(nodes: Nodes, needs: frozenset[_Need]) -> _Parts:
    """The nodes that are named by the same needs, each time with those needs. Few rounds change the answer."""
    named_by: dict[str, list[_Need]] = {node: [] for node in nodes}
    for need in needs:
        for node in need.nodes:
            named_by[node].append(need)
    parts: dict[tuple[_Need, ...], list[str]] = {}
    for node, own in named_by.items():
        parts.setdefault(tuple(own), []).append(node)
    return [(names, own) for own, names in parts.items()]
