"""Nodes that several roles of one job share, and how each role is kept from taking another's places there.

A pod template can name the nodes of a role, but not how many of its pods go on each. So two workers may both take the
node that one of them was to share with the chief, and leave the chief none.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

from reconciler.model.pods import Demand
from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.placement.conflicts import between, has_conflicts
from reconciler.scheduling.placement.nodes import NodeIndex, Nodes, Vector, plus_pods, pods_that_fit
from reconciler.scheduling.placement.topology import stays_in_domains
from reconciler.scheduling.types import Gang, NodeAssignment

_Assignments = tuple[NodeAssignment, ...]


class Arrangement(NamedTuple):
    """A gang's places, and what its pods must be told so that each finds one in whatever order they are bound."""

    assignments: _Assignments
    interchangeable: tuple[str, ...] = ()
    """The roles that may use each other's nodes."""
    first: tuple[str, ...] = ()
    """The nodes to fill before the others, where nothing else keeps the roles out of each other's way."""


class _Role(NamedTuple):
    """A role's pods, and the nodes that they may go to."""

    pods: int
    pod: Vector
    nodes: Nodes
    is_spread: bool = False
    """A host port or an anti-affinity allows only one of them on each of those nodes."""

    def fitting(self, free: Vector) -> int:
        """How many of the pods one node can take."""
        return min(pods_that_fit(free, self.pod), 1 if self.is_spread else self.pods)


def arrange(
    free: FreeResources, gang: Gang, assignments: _Assignments, place_apart: Callable[[], _Assignments | None]
) -> Arrangement:
    """The first of these that is safe: the places as they are, places that the roles have in common, separate nodes.

    If none is, each role fills the nodes that it has to itself first, so that only its last pods go to a shared one.
    The assignments must not have been taken from `free` yet.
    """
    if len(gang.demands) == 1:
        return Arrangement(assignments)
    roles_on = Counter(assignment.node for assignment in assignments)
    if len(roles_on) == len(assignments):
        return Arrangement(assignments)
    index = free.node_index
    roles = {demand.role: _role(demand, assignments, index) for demand in gang.demands}
    at_risk = _at_risk(roles, free)
    if not at_risk:
        return Arrangement(assignments)
    contested = frozenset().union(*(roles[name].nodes for name in at_risk))
    group = {
        name for name, role in roles.items() if name in at_risk or (len(role.nodes) > 1 and role.nodes & contested)
    }
    common = contested.union(*(roles[name].nodes for name in group))
    for demand in gang.demands:
        if demand.role in group:
            roles[demand.role] = roles[demand.role]._replace(nodes=common & index.admitted(demand.rules))
    # Another role's node may be closed to a pod that has conflicts.
    may_share = not has_conflicts(gang) and stays_in_domains(gang, assignments, group, common, index)
    if may_share and not _at_risk(roles, free):
        return Arrangement(assignments, interchangeable=tuple(sorted(group)))
    if apart := place_apart():
        return Arrangement(apart)
    return Arrangement(assignments, first=tuple(sorted(node for node, count in roles_on.items() if count == 1)))


def _role(demand: Demand, assignments: _Assignments, index: NodeIndex) -> _Role:
    nodes = frozenset(assignment.node for assignment in assignments if assignment.role == demand.role)
    is_spread = any(
        not nodes.isdisjoint(index.domain_of(each.topology)) for each in between(demand.rules, demand.rules)
    )
    return _Role(demand.count, index.pod(demand.cost), nodes, is_spread)


def _at_risk(roles: Mapping[str, _Role], free: FreeResources) -> set[str]:
    """The roles of which it cannot be shown that every pod finds a place, wherever the other roles' pods have gone."""
    at_risk = set()
    for name, role in roles.items():
        rivals = [rival for other, rival in roles.items() if other != name and rival.nodes & role.nodes]
        if not _fits_beside_the_most(role, rivals, free) and not _has_a_slot_for_all(role, rivals, free):
            at_risk.add(name)
    return at_risk


def _fits_beside_the_most(role: _Role, rivals: list[_Role], free: FreeResources) -> bool:
    """Whether the role fits even if each rival has as many pods on each node as it could."""
    return sum(role.fitting(_left_by(rivals, node, free)) for node in role.nodes) >= role.pods


def _has_a_slot_for_all(role: _Role, rivals: list[_Role], free: FreeResources) -> bool:
    """Whether the role's nodes would hold its pods and all its rivals', even if each were as large as the largest.

    A rival that has one node can go nowhere else, and counts at its own size.
    """
    if role.is_spread:
        return False
    fixed = [rival for rival in rivals if len(rival.nodes) == 1]
    moving = [role, *(rival for rival in rivals if len(rival.nodes) > 1)]
    largest = tuple(map(max, zip(*(each.pod for each in moving), strict=True)))
    slots = sum(pods_that_fit(_left_by(fixed, node, free), largest) for node in role.nodes)
    return slots >= sum(each.pods for each in moving)


def _left_by(rivals: list[_Role], node: str, free: FreeResources) -> Vector:
    """What is left of a node if each of these roles has as many pods there as would fit without the others."""
    left = before = free.by_node[node]
    for rival in rivals:
        if node in rival.nodes:
            left = plus_pods(left, rival.pod, -rival.fitting(before))
    return left
