"""The free resources of the nodes, and the packing of a gang into them.

Nodes with equal free resources share a bucket, so the cost of a placement grows with the buckets, not with the nodes.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy as shallow_copy
from dataclasses import replace
from functools import partial
from itertools import chain

from reconciler.model.pods import Demand
from reconciler.scheduling.placement.conflicts import Occupancy, has_conflicts, is_in_the_way
from reconciler.scheduling.placement.domain_room import NO_DOMAIN, DomainRoom
from reconciler.scheduling.placement.nodes import (
    GPUS,
    Caps,
    NodeIndex,
    Nodes,
    Vector,
    by_value,
    first_need,
    plus_pods,
    pods_that_fit,
)
from reconciler.scheduling.placement.scoring import Contention
from reconciler.scheduling.placement.topology import Fit, Within, fit_in_domains, keeps_required
from reconciler.scheduling.types import Avoidance, Gang, NodeAssignment


class FreeResources:
    """What is free on each usable node."""

    def __init__(
        self,
        node_index: NodeIndex,
        free: Mapping[str, Vector],
        taken: Iterable[NodeAssignment] = (),
        contention: Contention | None = None,
    ) -> None:
        """Start from `free`, less `taken`. Without `contention`, tightness alone chooses among the nodes."""
        self.node_index, self.contention = node_index, contention
        self.by_node = dict(free)
        self._exclusive: Counter[tuple[str, str]] = Counter()
        """How many pods on each node have their domain of a label to themselves, by that label and the node."""
        self.occupancy = Occupancy(node_index)
        for node, cost, pods, _, rules in taken:
            if rules and rules.conflicts:
                self.occupancy.add(node, rules, pods)
            if node in self.by_node:
                self.by_node[node] = plus_pods(self.by_node[node], node_index.pod(cost), -pods)
                if rules and rules.exclusive:
                    self._exclusive[rules.exclusive.label, node] += pods
        self._buckets = by_value(self.by_node)
        self.room = DomainRoom(node_index, self.by_node, self._buckets, self.occupancy)

    def copy(self) -> "FreeResources":
        copy = FreeResources(self.node_index, self.by_node, contention=self.contention)
        copy._exclusive.update(self._exclusive)
        copy.occupancy.update(self.occupancy)
        return copy

    def beside(self, gang: Gang, planned: Iterable[NodeAssignment]) -> "FreeResources":
        """A view, not to be changed, in which the gang also keeps clear of the conflicts of pods yet to come."""
        if not has_conflicts(gang):
            return self
        view = shallow_copy(self)
        view.occupancy = self.occupancy.with_pods(planned)
        view.room = DomainRoom(self.node_index, self.by_node, self._buckets, view.occupancy)
        return view

    def take(self, assignments: Iterable[NodeAssignment], sign: int = 1) -> None:
        """Put the pods on their nodes. A sign of -1 takes them off. Of a node that is not usable, nothing is taken."""
        for node, cost, pods, _, rules in assignments:
            if rules and rules.conflicts:
                self.occupancy.add(node, rules, sign * pods)
            if before := self.by_node.get(node):
                after = self.by_node[node] = plus_pods(before, self.node_index.pod(cost), -sign * pods)
                self._buckets[before].remove(node)
                if not self._buckets[before]:
                    del self._buckets[before]
                self._buckets.setdefault(after, set()).add(node)
                self.room.changed.append(node)
                if rules and rules.exclusive:
                    self._exclusive[rules.exclusive.label, node] += sign * pods

    def place(
        self, gang: Gang, caps: Caps | None = None, last: Nodes = frozenset(), *, apart: bool = False
    ) -> tuple[NodeAssignment, ...] | None:
        """A node for every pod of the gang, or None: the least contended nodes first, and of those the tightest.

        Nothing is taken. Tightness alone decides whether a gang fits, so other jobs change only where.
        Given `last`, all other nodes go before those, whatever their contention. With `apart`, roles share no node.
        """
        if gang.avoidance:
            return self._place_avoiding(gang.avoidance, caps or {}, last, apart=apart)
        caps = caps or {}
        if gang.domain_rules:
            fit = fit_in_domains(gang, self.room, partial(self._tightest, gang, apart=apart), caps, last)
        else:
            fit = self._tightest(gang, gang.demands, {}, caps, apart=apart)
        if fit is None:
            return None
        tiers = [self.by_node.keys() - last, set(last)] if last else self._tiers(gang, caps)
        return (tiers and self._packer(gang)(fit.order, fit.within, caps, tiers, apart=apart)) or fit.assignments

    def holds(self, gang: Gang, assignments: Sequence[NodeAssignment]) -> bool:
        """Whether the gang's pods can go to exactly these places, which were chosen for it earlier."""
        left: dict[str, Vector] = {}
        for node, cost, pods, _, rules in assignments:
            if rules is None or node not in self.node_index.admitted(rules):
                return False
            free, pod = left.get(node, self.by_node[node]), self.node_index.pod(cost)
            if pods_that_fit(free, pod) < pods:
                return False
            left[node] = plus_pods(free, pod, -pods)
        if gang.is_exclusive and not self._in_exclusive_domains().isdisjoint(left):
            return False
        return self.occupancy.allows(assignments) and keeps_required(gang, assignments, self.node_index)

    def is_too_full_for(self, gang: Gang) -> bool:
        """Whether all nodes together lack room for some role, whatever its rules. That is quick to see."""
        return not gang.is_exclusive and not all(map(self._has_room_for, gang.demands))

    def _has_room_for(self, demand: Demand) -> bool:
        pod, left = self.node_index.pod(demand.cost), demand.count
        first = first_need(pod)
        for free, nodes in self._buckets.items():
            if free[first] >= pod[first]:
                left -= pods_that_fit(free, pod) * len(nodes)
                if left <= 0:
                    break
        return left <= 0

    def count_fitting(self, demand: Demand) -> int:
        """How many of a role's pods would fit on all the nodes that admit them."""
        pod, nodes = self.node_index.pod(demand.cost), self.node_index.admitted(demand.rules)
        if demand.rules.conflicts:
            permitted = self.occupancy.permitted(demand.rules, self._candidates(pod, nodes, {}))
            return sum(count for _, _, count in permitted)
        return sum(pods_that_fit(self.by_node[node], pod) for node in nodes)

    def holds_a_pod(self, gang: Gang, assignments: Sequence[NodeAssignment]) -> bool:
        """Whether any of these nodes can take one of the gang's pods, or the pods that left them had closed others."""
        return is_in_the_way(assignments, gang) or any(
            assignment.node in self.node_index.admitted(demand.rules)
            and pods_that_fit(self.by_node[assignment.node], self.node_index.pod(demand.cost))
            for assignment in assignments
            for demand in gang.demands
        )

    def nodes_out_of(self, resources: Collection[str]) -> set[str]:
        """The nodes that have none of one of these resources free."""
        buckets = [(self.node_index.named(free), nodes) for free, nodes in self._buckets.items()]
        return {node for free, nodes in buckets if any(free.get(name, 0) <= 0 for name in resources) for node in nodes}

    def fills(self, assignments: Iterable[NodeAssignment]) -> tuple[str, ...]:
        """The nodes of these assignments, which are taken already, that cannot take one more such pod."""
        pods = ((assignment.node, self.node_index.pod(assignment.cost)) for assignment in assignments)
        return tuple(sorted({node for node, pod in pods if not pods_that_fit(self.by_node[node], pod)}))

    def _place_avoiding(
        self, avoidance: Avoidance, caps: Caps, last: Nodes, *, apart: bool
    ) -> tuple[NodeAssignment, ...] | None:
        """A placement on none of the avoided nodes, or else on as few as it takes of those that are not barred."""

        def without(nodes: Nodes) -> Caps:
            return {**caps, **dict.fromkeys(nodes, self.node_index.nothing)}

        gang, avoided, worst, barred, _ = avoidance
        for closed in dict.fromkeys((avoided, barred | worst, barred)):
            if found := self.place(gang, without(closed), last | (avoided - closed), apart=apart):
                return found
        return None

    def _tiers(self, gang: Gang, caps: Caps) -> Sequence[set[str]]:
        """The nodes in sets of equal contention, the least first. It is empty where contention does not matter."""
        if self.contention is None or not self._has_gpus(gang.demands):
            return ()
        # Caps and earlier roles change how tight a node is, but not how contended.
        matters = caps or len(gang.demands) > 1 or self.contention.tells_apart(self.node_index.usable_by(gang))
        return self.contention.tiers(self.by_node) if matters else ()

    def _has_gpus(self, demands: Iterable[Demand]) -> bool:
        return any(self.node_index.pod(demand.cost)[GPUS] for demand in demands)

    def _tightest(
        self, gang: Gang, demands: Sequence[Demand], within: Within, caps: Caps, *, apart: bool
    ) -> Fit | None:
        """These roles of the gang on the tightest nodes, in the first order in which they fit."""
        for order in self._orders(demands, within):
            if assignments := self._packer(gang)(order, within, caps, (), apart=apart):
                return Fit(assignments, order, within)
        return None

    def _packer(self, gang: Gang) -> Callable[..., tuple[NodeAssignment, ...] | None]:
        return partial(self._pack_exclusive, gang) if gang.is_exclusive else self._pack

    def _orders(self, demands: Sequence[Demand], within: Within) -> list[Sequence[Demand]]:
        """The orders in which to try the roles: the largest pods first, and those with the fewest nodes first.

        Packing pods of several sizes is a search, and these two orders cover real jobs. A role that conflicts with
        another may close the only domain of that one, so the reverse is tried as well.
        """
        if len(demands) == 1:
            return [demands]

        def choice(demand: Demand) -> tuple[int, int]:
            return len(within.get(demand.role, self.by_node)), len(self.node_index.admitted(demand.rules))

        largest = sorted(demands, key=lambda demand: self.node_index.pod(demand.cost), reverse=True)
        orders: list[Sequence[Demand]] = [largest, sorted(largest, key=choice)]
        return [*orders, largest[::-1]] if any(demand.rules.conflicts for demand in demands) else orders

    def _pack(
        self,
        demands: Sequence[Demand],
        within: Within,
        caps: Caps,
        tiers: Sequence[set[str]],
        placed: Sequence[NodeAssignment] = (),
        *,
        apart: bool,
    ) -> tuple[NodeAssignment, ...] | None:
        """Place the roles one after another, each on the tightest nodes of the first tier that can take its pods.

        `placed` are the pods of the same gang that have places on other nodes already.
        """
        changed, assignments = dict(caps), list[NodeAssignment]()
        has_gpus = bool(tiers) and self._has_gpus(demands)
        for demand in demands:
            pod, left, allowed = self.node_index.pod(demand.cost), demand.count, self.node_index.admitted(demand.rules)
            allowed, before = allowed & within[demand.role] if demand.role in within else allowed, dict(changed)
            in_order = (allowed & tier for tier in tiers) if tiers and (pod[GPUS] or not has_gpus) else (allowed,)
            candidates: Iterable[tuple[str, Vector, int]]
            candidates = chain.from_iterable(self._candidates(pod, each, before) for each in in_order)
            if demand.rules.conflicts:
                candidates = self.occupancy.permitted(demand.rules, candidates, (*placed, *assignments))
            for node, free, count in candidates:
                count = min(count, left)
                assignments.append(NodeAssignment(node, demand.cost, count, demand.role, demand.rules))
                changed[node] = (0,) * len(free) if apart else plus_pods(free, pod, -count)
                left -= count
                if not left:
                    break
            if left:
                return None
        return tuple(assignments)

    def _pack_exclusive(
        self,
        gang: Gang,
        demands: Sequence[Demand],
        within: Within,
        caps: Caps,
        tiers: Sequence[set[str]],
        *,
        apart: bool,
    ) -> tuple[NodeAssignment, ...] | None:
        """Give each exclusive group of pods the tightest domain that no other has, and place other roles elsewhere.

        JobSet keeps groups apart by the value of one label, so a group also bars its namesakes in other blocks.
        """
        index, left = self.node_index, frozenset(self.by_node) - self._in_exclusive_domains()
        assignments: list[NodeAssignment] = []
        for demand in demands:
            if rule := demand.rules.exclusive:
                level, group = gang.level_of(rule.label), [replace(demand, count=rule.pods)]
                allowed, groups = left & within.get(demand.role, left), demand.count // rule.pods
                room = self.room.at(level, demand, caps, allowed)
                for _, number in sorted((pods, n) for n, pods in room.items() if pods >= rule.pods and n != NO_DOMAIN):
                    nodes = index.domains(*level)[number] & allowed & left
                    if (
                        groups
                        and nodes
                        and (found := self._pack(group, {demand.role: nodes}, caps, tiers, assignments, apart=apart))
                    ):
                        assignments += found
                        left -= index.domains(rule.label)[index.domain_numbers(rule.label)[found[0].node]]
                        groups -= 1
                if groups:
                    return None
        others = [demand for demand in demands if not demand.rules.exclusive]
        if not others:
            return tuple(assignments)
        elsewhere = {demand.role: left & within.get(demand.role, left) for demand in others}
        rest = self._pack(others, elsewhere, caps, tiers, assignments, apart=apart)
        return rest and (*assignments, *rest)

    def _in_exclusive_domains(self) -> set[str]:
        """The nodes of the domains that some job has to itself."""
        held: dict[str, set[str]] = {}
        for label, node in +self._exclusive:
            held.setdefault(label, set()).add(node)
        domains = (each for label in held for each in self.node_index.domains(label) if each & held[label])
        return set().union(*domains)

    def _candidates(self, pod: Vector, allowed: Nodes, changed: Caps) -> Iterator[tuple[str, Vector, int]]:
        """The allowed nodes that can take such a pod, the tightest first, each with what is free and how many fit.

        `changed` overrides what is free on some nodes.
        """
        extra = by_value(changed)
        vectors = (
            {self.by_node[node] for node in allowed} if len(allowed) < len(self._buckets) else self._buckets.keys()
        )
        # Most nodes of a busy cluster lack the first thing that a pod needs, and that is quick to see.
        first = first_need(pod)
        for free in sorted({each for each in chain(vectors, extra) if each[first] >= pod[first]}):
            if count := pods_that_fit(free, pod):
                nodes = self._buckets.get(free, set()) & allowed
                if changed:
                    nodes = nodes.difference(changed) | (extra.get(free, set()) & allowed)
                for node in sorted(nodes):
                    yield node, free, count
