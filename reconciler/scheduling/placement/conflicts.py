"""Pods that may not share a node or a domain, because of a host port or an anti-affinity.

Each side of such a conflict has a name, and a pod stays out of the domains that hold a pod of the other side. Sides are
counted apart from free resources, so nodes that differ only in their ports stay in one bucket.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import TypeVar

from reconciler.model.pods import Conflict, NodeRules
from reconciler.scheduling.placement.nodes import NodeIndex, Nodes
from reconciler.scheduling.types import Gang, NodeAssignment

_Free = TypeVar("_Free")


def has_conflicts(gang: Gang) -> bool:
    return any(demand.rules.conflicts for demand in gang.demands)


def is_in_the_way(assignments: Iterable[NodeAssignment], gang: Gang) -> bool:
    """Whether one of another job's pods conflicts with one of the gang's. It may do so from any node of a domain."""
    avoided = {each.avoids for demand in gang.demands for each in demand.rules.conflicts if each.among != "own"}
    return bool(avoided) and any(each.side in avoided for other in assignments for each in _of(other))


def between(rules: NodeRules, other: NodeRules) -> list[Conflict]:
    """The conflicts that keep a pod with the first rules from a pod of its own job with the second."""
    sides = {each.side for each in other.conflicts}
    return [each for each in rules.conflicts if each.among != "others" and each.avoids in sides]


class Occupancy:
    """Which nodes have pods of each side."""

    def __init__(self, node_index: NodeIndex) -> None:
        self._index = node_index
        self._pods: dict[str, Counter[str]] = {}
        """The number of pods on each node, by side."""
        self._closed: dict[Conflict, Nodes] = {}

    def update(self, other: "Occupancy") -> None:
        """Take over the counts of another, which stays as it is."""
        self._closed.clear()
        self._pods = {side: pods.copy() for side, pods in other._pods.items()}

    def with_pods(self, assignments: Iterable[NodeAssignment]) -> "Occupancy":
        """A copy in which these pods are counted too."""
        copy = Occupancy(self._index)
        copy.update(self)
        for each in assignments:
            if each.rules and each.rules.conflicts:
                copy.add(each.node, each.rules, each.pods)
        return copy

    def add(self, node: str, rules: NodeRules, pods: int) -> None:
        """Count pods on a node, or take them off with a negative number. A cordoned node counts for its domain too."""
        self._closed.clear()
        for side in {each.side for each in rules.conflicts if each.among != "own"}:
            on_nodes = self._pods.setdefault(side, Counter())
            on_nodes[node] += pods
            if not on_nodes[node]:
                del on_nodes[node]

    def closed_by(self, conflict: Conflict) -> Nodes:
        """The nodes that the pods which are counted here close to a pod with this conflict."""
        if conflict not in self._closed:
            self._closed[conflict] = self._around(self._pods.get(conflict.avoids, ()), conflict.topology)
        return self._closed[conflict]

    def permitted(
        self, rules: NodeRules, candidates: Iterable[tuple[str, _Free, int]], placed: Sequence[NodeAssignment] = ()
    ) -> Iterator[tuple[str, _Free, int]]:
        """Those of a role's candidate nodes that its conflicts allow, each with how many of its pods may go there.

        `placed` are the job's other roles. Each node that is yielded is taken to get a pod, which may close later ones.
        """
        closed = set[str]().union(*map(self.closed_by, rules.conflicts))
        for other, group in groupby(placed, key=lambda each: each.rules):
            nodes = [each.node for each in group]
            for conflict in between(rules, other or NodeRules()):
                closed |= self._around(nodes, conflict.topology)
        apart = self._apart(rules)
        for node, free, count in candidates:
            if node not in closed:
                domains = [each[node] for each in apart if node in each]
                closed.update(*domains)
                yield node, free, 1 if domains else count

    def at_most(self, rules: NodeRules, pods: Mapping[str, int]) -> dict[str, int]:
        """How many of so many pods of a role each node could take, if the role's other pods were not near."""
        closed, apart = set[str]().union(*map(self.closed_by, rules.conflicts)), self._apart(rules)
        usable = ((node, count) for node, count in pods.items() if count and node not in closed)
        return {node: 1 if any(node in each for each in apart) else count for node, count in usable}

    def allows(self, assignments: Iterable[NodeAssignment]) -> bool:
        """Whether one job's pods may go to exactly these places."""
        placed: list[NodeAssignment] = []
        for rules, group in groupby(assignments, key=lambda each: each.rules):
            places = list(group)
            wanted = [(each.node, None, each.pods) for each in places]
            if rules and rules.conflicts and list(self.permitted(rules, wanted, placed)) != wanted:
                return False
            placed += places
        return True

    def _apart(self, rules: NodeRules) -> list[Mapping[str, Nodes]]:
        """The domains of each label by which a role's pods keep apart from each other."""
        return [self._index.domain_of(label) for label in {each.topology for each in between(rules, rules)}]

    def _around(self, nodes: Iterable[str], label: str) -> Nodes:
        """The nodes of the domains that these nodes are in. A node that lacks the label is in none."""
        domain_of = self._index.domain_of(label)
        return frozenset[str]().union(*{domain_of[node] for node in nodes if node in domain_of})


def _of(assignment: NodeAssignment) -> tuple[Conflict, ...]:
    return assignment.rules.conflicts if assignment.rules else ()
