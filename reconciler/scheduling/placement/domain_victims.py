"""The orders in which to try victims for a gang that requires a topology level: one domain at a time.

A queue can give up only what it borrows. Taken strictly in order, that may be spent on small parts of many domains.
"""

from collections.abc import Iterator

from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.placement.domain_room import NO_DOMAIN
from reconciler.scheduling.placement.topology import shapes_of
from reconciler.scheduling.types import Allocation, Gang

_DOMAINS_TRIED = 8
"""From how many different domains the search for victims may begin."""


def orders_by_domain(candidates: list[Allocation], gang: Gang, free: FreeResources) -> Iterator[list[Allocation]]:
    """Orders that each begin with one domain that would hold the pods without the candidates, the freest first."""
    rule = next((each for each in gang.domain_rules if each.required), None)
    if rule is None or not candidates:
        return
    emptied, shapes = free.copy(), shapes_of(rule.demands)
    emptied.take((assignment for victim in candidates for assignment in victim.assignments), -1)
    by_domain = _by_domain(candidates, free.node_index.domain_numbers(*rule.required))
    rooms = [(emptied.room.at(rule.required, shape, {}), shape.count) for shape in shapes]
    enough = [number for number in by_domain if all(room.get(number, 0) >= count for room, count in rooms)]
    now = [(free.room.at(rule.required, shape, {}), shape.count) for shape in shapes]
    enough.sort(key=lambda number: sum(max(0, count - room.get(number, 0)) for room, count in now))
    for first in range(min(len(enough), _DOMAINS_TRIED)):
        groups = (by_domain[number] for number in (*enough[first:], *enough[:first]))
        yield list({victim.id: victim for group in (*groups, candidates) for victim in group}.values())


def _by_domain(candidates: list[Allocation], numbers: dict[str, int]) -> dict[int, list[Allocation]]:
    """The candidates in each domain, with those of one node next to each other."""
    by_node: dict[str, list[Allocation]] = {}
    for victim in candidates:
        for assignment in victim.assignments:
            by_node.setdefault(assignment.node, []).append(victim)
    by_domain: dict[int, list[Allocation]] = {}
    for node, victims in by_node.items():
        by_domain.setdefault(numbers.get(node, NO_DOMAIN), []).extend(victims)
    by_domain.pop(NO_DOMAIN, None)
    return by_domain
