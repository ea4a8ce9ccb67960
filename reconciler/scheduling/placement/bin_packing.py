"""Free room on the nodes, and the packing of a gang into it.

Nodes with equal room share a bucket, so the cost of a placement follows the number of different nodes, not of nodes.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from reconciler.model.pods import Demand
from reconciler.scheduling.placement.nodes import GPUS, NodeIndex, Nodes, Vector, by_room, pods_that_fit
from reconciler.scheduling.placement.scoring import Contention
from reconciler.scheduling.types import Gang, NodeAssignment

Caps = Mapping[str, Vector]
"""Less than is free on some nodes, because the rest is reserved."""


def moved(free: Vector, pod: Vector, count: int) -> Vector:
    return tuple([room + need * count for room, need in zip(free, pod, strict=True)])


class FreeResources:
    def __init__(
        self,
        layout: NodeIndex,
        free: Mapping[str, Vector],
        taken: Iterable[NodeAssignment] = (),
        contention: Contention | None = None,
    ) -> None:
        self.layout, self.contention = layout, contention
        self.free = dict(free)
        for node, cost, pods, _, _ in taken:
            if node in self.free:
                self.free[node] = moved(self.free[node], layout.pod(cost), -pods)
        self._buckets = by_room(self.free)

    def copy(self) -> "FreeResources":
        return FreeResources(self.layout, self.free, contention=self.contention)

    def take(self, assignments: Iterable[NodeAssignment], sign: int = 1) -> None:
        """Fill the seats; with a sign of -1, empty them."""
        for assignment in assignments:
            if (before := self.free.get(assignment.node)) is None:
                continue
            after = self.free[assignment.node] = moved(
                before, self.layout.pod(assignment.cost), -sign * assignment.pods
            )
            self._buckets[before].remove(assignment.node)
            if not self._buckets[before]:
                del self._buckets[before]
            self._buckets.setdefault(after, set()).add(assignment.node)

    def place(
        self, gang: Gang, caps: Caps | None = None, last: Nodes = frozenset()
    ) -> tuple[NodeAssignment, ...] | None:
        """Seats for every pod, or None: the least contended nodes first, and of those the tightest.

        The room is left as it is. Tightness alone decides whether a gang fits, so other jobs change only where.
        Given `last`, all other nodes go before those, whatever their contention.
        """
        domains: Iterable[Nodes | None] = self._domains(gang, gang.topology) if gang.topology else (None,)
        for domain in domains:
            for order in self._orders(gang):
                if tightest := self._place_in_turn(order, domain, caps or {}, ()):
                    tiers = [self.free.keys() - last, set(last)] if last else self._tiers(gang)
                    return (tiers and self._place_in_turn(order, domain, caps or {}, tiers)) or tightest
        return None

    def holds_a_pod(self, gang: Gang, assignments: Iterable[NodeAssignment]) -> bool:
        """Whether any of these nodes has room for one of the gang's pods."""
        layout = self.layout
        return any(
            assignment.node in layout.admitted(demand.rules)
            and pods_that_fit(self.free[assignment.node], layout.pod(demand.cost))
            for assignment in assignments
            for demand in gang.demands
        )

    def nodes_out_of(self, resources: Collection[str]) -> set[str]:
        """The nodes that have none of one of these resources free."""
        full: set[str] = set()
        for free, nodes in self._buckets.items():
            amounts = self.layout.named(free)
            if any(amounts.get(resource, 0) <= 0 for resource in resources):
                full |= nodes
        return full

    def fills(self, assignments: Iterable[NodeAssignment]) -> tuple[str, ...]:
        """The nodes, among seats already taken, that have no room for one more such pod."""
        full = {
            assignment.node
            for assignment in assignments
            if not pods_that_fit(self.free[assignment.node], self.layout.pod(assignment.cost))
        }
        return tuple(sorted(full))

    def _tiers(self, gang: Gang) -> Sequence[set[str]]:
        return self.contention.tiers(self.free) if self.contention and self._has_gpus(gang.demands) else ()

    def _has_gpus(self, demands: Iterable[Demand]) -> bool:
        return any(self.layout.pod(demand.cost)[GPUS] for demand in demands)

    def _orders(self, gang: Gang) -> Iterator[Sequence[Demand]]:
        """Packing several sizes is a search. Two orders cover real jobs: the largest first, and the choosiest first."""
        if len(gang.demands) == 1:
            yield gang.demands
            return
        yield (largest := sorted(gang.demands, key=lambda demand: self.layout.pod(demand.cost), reverse=True))
        yield sorted(largest, key=lambda demand: len(self.layout.admitted(demand.rules)))

    def _domains(self, gang: Gang, label: str) -> list[Nodes]:
        """Those with room enough for each role by itself, tightest first."""
        roomy = []
        for domain in self.layout.domains(label):
            spare = [
                sum(
                    pods_that_fit(self.free[n], self.layout.pod(d.cost)) for n in domain & self.layout.admitted(d.rules)
                )
                - d.count
                for d in gang.demands
            ]
            if min(spare) >= 0:
                roomy.append((min(spare), domain))
        return [domain for _, domain in sorted(roomy, key=lambda pair: pair[0])]

    def _place_in_turn(
        self, demands: Sequence[Demand], domain: Nodes | None, caps: Caps, tiers: Sequence[set[str]]
    ) -> tuple[NodeAssignment, ...] | None:
        changed, assignments = dict(caps), []
        has_gpus = bool(tiers) and self._has_gpus(demands)
        for demand in demands:
            pod, left, allowed = self.layout.pod(demand.cost), demand.count, self.layout.admitted(demand.rules)
            allowed, before = allowed & domain if domain else allowed, dict(changed)
            in_turn = (allowed & tier for tier in tiers) if tiers and (pod[GPUS] or not has_gpus) else (allowed,)
            for node, free, count in chain.from_iterable(self._candidates(pod, each, before) for each in in_turn):
                count = min(count, left)
                assignments.append(NodeAssignment(node, demand.cost, count, demand.role, demand.rules))
                changed[node] = moved(free, pod, -count)
                if not (left := left - count):
                    break
            if left:
                return None
        return tuple(assignments)

    def _candidates(self, pod: Vector, allowed: Nodes, changed: Caps) -> Iterator[tuple[str, Vector, int]]:
        extra = by_room(changed)
        rooms = {self.free[node] for node in allowed} if len(allowed) < len(self._buckets) else self._buckets.keys()
        # Most nodes of a busy cluster lack the first thing that a pod needs, and that is quick to see.
        first = next(index for index, need in enumerate(pod[2:], 2) if need)
        for free in sorted({room for room in chain(rooms, extra) if room[first] >= pod[first]}):
            if count := pods_that_fit(free, pod):
                nodes = self._buckets.get(free, set()) & allowed
                if changed:
                    nodes = nodes.difference(changed) | (extra.get(free, set()) & allowed)
                for node in sorted(nodes):
                    yield node, free, count
