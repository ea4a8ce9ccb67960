"""The search for the topology domains that a gang's pods go to.

Each rule offers sets of nodes, the best first, going by how many pods each domain has room for. Packing then shows
whether the pods really fit there. The required levels alone decide whether a gang fits, so no job waits or preempts for
a preference.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from reconciler.model.pods import Amounts, Demand, NodeRules
from reconciler.model.topology import Level
from reconciler.scheduling.levels import DomainRule
from reconciler.scheduling.placement.domain_room import NO_DOMAIN, DomainRoom, Room
from reconciler.scheduling.placement.nodes import Caps, NodeIndex, Nodes, plus_pods
from reconciler.scheduling.types import Gang, NodeAssignment

_MOST_DEAD_ENDS = 64
"""How many choices may fail for a gang with several rules. The choices multiply with each further role."""

Within = Mapping[str, Nodes]
"""The nodes that each role is confined to. A role that is missing may use all."""


class Fit(NamedTuple):
    """Places for some of a gang's roles, with what they were found under."""

    assignments: tuple[NodeAssignment, ...]
    order: Sequence[Demand]
    """The roles, in the order in which they were packed."""
    within: Within


Pack = Callable[[Sequence[Demand], Within, Caps], Fit | None]
"""Places roles on the tightest of their nodes, or returns None if they do not fit."""


def fit_in_domains(gang: Gang, room: DomainRoom, pack: Pack, caps: Caps, last: Nodes) -> Fit | None:
    """The best places that keep the gang's rules, or None. No preference is a reason to use a node of `last`."""
    rules = gang.domain_rules
    required = tuple(DomainRule(rule.demands, rule.required) for rule in rules if rule.required)
    if len(required) > 1 and not _has_domains_for_all(required, room, caps):
        return None
    fit = _Search(gang, required, room, pack, caps).run()
    if fit is None or required == rules:
        return fit
    if last:
        caps = {**caps, **dict.fromkeys(last, room.node_index.nothing)}
    return _Search(gang, rules, room, pack, caps).run() or fit


def keeps_required(gang: Gang, assignments: Sequence[NodeAssignment], node_index: NodeIndex) -> bool:
    """Whether these places still lie in one domain of each required level. A node's labels may have changed."""
    for rule in gang.domain_rules:
        if rule.required:
            roles, numbers = {demand.role for demand in rule.demands}, node_index.domain_numbers(*rule.required)
            domains = {numbers.get(each.node, NO_DOMAIN) for each in assignments if each.role in roles}
            if len(domains) > 1 or NO_DOMAIN in domains:
                return False
    return True


def stays_in_domains(
    gang: Gang, assignments: Sequence[NodeAssignment], roles: Collection[str], nodes: Nodes, node_index: NodeIndex
) -> bool:
    """Whether these roles could use all these nodes, and still be in the domains that their rules have been given."""
    for rule in gang.domain_rules:
        own = {demand.role for demand in rule.demands}
        if not own.isdisjoint(roles):
            numbers = node_index.domain_numbers(*rule.finest)
            given = {numbers.get(each.node) for each in assignments if each.role in own}
            if not given.issuperset(map(numbers.get, nodes)):
                return False
    return True


def shapes_of(demands: Sequence[Demand]) -> Sequence[Demand]:
    """The roles with those made one that differ only in name, since they count for the same room."""
    if len(demands) == 1:
        return demands
    counts: Counter[tuple[Amounts, NodeRules]] = Counter()
    for demand in demands:
        counts[demand.cost, demand.rules] += demand.count
    return [Demand("", count, cost, rules) for (cost, rules), count in counts.items()]


def _has_domains_for_all(rules: Sequence[DomainRule], room: DomainRoom, caps: Caps) -> bool:
    """Whether there is room for all roles that are alike and require one level. It saves a search that must fail."""
    alike = Counter(
        (rule.required, replace(rule.demands[0], role="", topology=None)) for rule in rules if len(rule.demands) == 1
    )
    return all(
        sum(pods // demand.count for pods in room.at(level, demand, caps).values()) >= roles
        for (level, demand), roles in alike.items()
    )


class _Search:
    """Chooses nodes for one rule after another, and goes back on a choice that leaves the next rule none."""

    def __init__(self, gang: Gang, rules: Sequence[DomainRule], room: DomainRoom, pack: Pack, caps: Caps) -> None:
        self._gang, self._rules, self._room, self._pack, self._caps = gang, rules, room, pack, caps
        self._index, self._dead_ends = room.node_index, 0

    def run(self) -> Fit | None:
        if not self._rules:
            return self._pack(self._gang.demands, {}, self._caps)
        # For each rule so far: the choices that it has left, and where the rules before it confine the roles.
        stack: list[tuple[Iterator[Nodes | None], Within]] = [(self._choices(self._rules[0], None, self._caps), {})]
        while stack and (len(self._rules) == 1 or self._dead_ends <= _MOST_DEAD_ENDS):
            (choices, before), decided = stack[-1], self._rules[: len(stack)]
            for nodes in choices:
                roles = (demand.role for demand in decided[-1].demands)
                within = before if nodes is None else {**before, **dict.fromkeys(roles, nodes)}
                if len(decided) == len(self._rules):
                    if fit := self._pack(self._gang.demands, within, self._caps):
                        return fit
                elif (left := self._left_by(decided, within)) is not None:
                    rule = self._rules[len(decided)]
                    stack.append((self._choices(rule, within.get(rule.demands[0].role), left), within))
                    break
                self._dead_ends += 1
            else:
                stack.pop()
                self._dead_ends += 1
        return None

    def _left_by(self, decided: Sequence[DomainRule], within: Within) -> Caps | None:
        """What the roles whose own rules are decided leave of their nodes, or None if they do not fit."""
        own = (rule for rule in decided if len(rule.demands) < len(self._gang.demands) and not rule.is_implied)
        roles = [demand for rule in own for demand in rule.demands]
        if not roles:
            return self._caps
        fit = self._pack(roles, within, self._caps)
        if fit is None:
            return None
        left = dict(self._caps)
        for each in fit.assignments:
            free = left.get(each.node) or self._room.free[each.node]
            left[each.node] = plus_pods(free, self._index.pod(each.cost), -each.pods)
        return left

    def _choices(self, rule: DomainRule, within: Nodes | None, caps: Caps) -> Iterator[Nodes | None]:
        """The sets of nodes to try for a rule's pods, the best first. None stands for all nodes."""
        shapes = sorted(shapes_of(rule.demands), key=self._size, reverse=True)
        for position, level in enumerate(rule.preferred):
            for domain in self._holding(rule, shapes, level, within, caps):
                yield from self._narrowed(shapes, (*rule.finer, *rule.preferred[:position]), domain, caps)
        if rule.is_implied:
            yield within
            return
        domains: Iterable[Nodes | None] = (within,)
        if rule.required:
            domains = self._holding(rule, shapes, rule.required, within, caps)
        if rule.required and rule.preferred:
            domains = sorted(domains, key=lambda domain: self._spread(shapes, rule.preferred, domain, caps))
        for each in domains:
            yield from self._narrowed(shapes, (*rule.finer, *rule.preferred), each, caps)

    def _size(self, demand: Demand) -> tuple[int, ...]:
        """What all of a role's pods take, in a form that puts the role with the most accelerators above the others."""
        return tuple(amount * demand.count for amount in self._index.pod(demand.cost))

    def _holding(
        self, rule: DomainRule, shapes: Sequence[Demand], level: Level, within: Nodes | None, caps: Caps
    ) -> Iterator[Nodes]:
        """The domains of a level that have room for each of the shapes by itself, the tightest first."""
        numbers: set[int] | None = None
        for shape in shapes:
            room = self._room.at(level, shape, caps, within)
            enough = {number for number, pods in room.items() if pods >= shape.count}
            numbers = enough if numbers is None else numbers & enough
        if not numbers:
            return
        numbers.discard(NO_DOMAIN)
        rooms = [(self._room.at(level, demand, {}, within), demand.count) for demand in rule.demands]
        spare = {number: min([room[number] - count for room, count in rooms]) for number in sorted(numbers)}
        domains = self._index.domains(*level)
        labelled = self._index.domain_numbers(*rule.required) if rule.required else self._index.nodes
        for number in sorted(spare, key=spare.__getitem__):
            # All its nodes agree in the required label, or all lack it.
            if next(iter(domains[number])) in labelled:
                yield domains[number] if within is None else domains[number] & within

    def _narrowed(
        self, shapes: Sequence[Demand], levels: Sequence[Level], within: Nodes | None, caps: Caps
    ) -> Iterator[Nodes | None]:
        """The fewest domains of these levels that have room, and then more and more of them.

        Counting can promise too much, since roles take room from each other.
        """
        spare, tried = 0, None
        while levels:
            nodes, is_all = within, True
            for level in reversed(levels):
                numbers, has_more = self._fewest(shapes, level, nodes, caps, spare)
                nodes, is_all = self._nodes_of(level, numbers, nodes), is_all and not has_more
            if is_all:
                break
            if nodes != tried:
                yield nodes
            spare, tried = 2 * spare or 1, nodes
        yield within

    def _spread(self, shapes: Sequence[Demand], levels: Sequence[Level], nodes: Nodes | None, caps: Caps) -> list[int]:
        """How many domains of each level the pods would take of these nodes, the coarsest first."""
        counts = []
        for level in reversed(levels):
            numbers, _ = self._fewest(shapes, level, nodes, caps, 0)
            counts.append(len(self._index.nodes) if NO_DOMAIN in numbers else len(numbers))
            nodes = self._nodes_of(level, numbers, nodes)
        return counts

    def _fewest(
        self, shapes: Sequence[Demand], level: Level, within: Nodes | None, caps: Caps, spare: int
    ) -> tuple[set[int], bool]:
        """The fewest domains with room for each shape and `spare` more such pods, and whether others have room too."""
        chosen: set[int] = set()
        with_room: set[int] = set()
        for shape in shapes:
            room = self._room.at(level, shape, caps, within)
            with_room.update(room)
            lacking = shape.count + spare - sum(room.get(number, 0) for number in chosen)
            chosen.update(_best_fit(room, chosen, lacking))
        return chosen, len(chosen) < len(with_room)

    def _nodes_of(self, level: Level, numbers: set[int], within: Nodes | None) -> Nodes:
        domains = self._index.domains(*level)
        nodes = frozenset[str]().union(*(domains[number] for number in numbers if number != NO_DOMAIN))
        if NO_DOMAIN in numbers:
            nodes |= self._index.nodes.keys() - self._index.domain_numbers(*level).keys()
        return nodes if within is None else nodes & within


def _best_fit(room: Room, taken: set[int], lacking: int) -> list[int]:
    """Further domains for so many pods: the freest ones, and the tightest that holds the rest.

    Nothing is known of how close the nodes with no label are, so they come only after all others.
    """
    chosen: list[int] = []
    left = sorted((-pods, number) for number, pods in room.items() if number != NO_DOMAIN and number not in taken)
    for position, (_, freest) in enumerate(left):
        if lacking <= 0:
            break
        if room[freest] >= lacking:
            _, tightest = min((room[number], number) for _, number in left[position:] if room[number] >= lacking)
            return [*chosen, tightest]
        chosen.append(freest)
        lacking -= room[freest]
    return [*chosen, NO_DOMAIN] if lacking > 0 and NO_DOMAIN in room else chosen
