"""The flavor that each attempt is charged to: the one it was started in, or else that of the nodes that it holds.

An attempt has none of its own if it ran before there were flavors, was adopted or skipped the line, or if its Flavor
has since been renamed or removed. The result is kept in the record, from which quota and the accounts both read it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from reconciler.model.flavors import Flavor
from reconciler.model.money import PriceList
from reconciler.model.pods import Amounts, amounts
from reconciler.model.quantities import add_into, is_accelerator
from reconciler.model.records import Attempt
from reconciler.model.snapshot import Node, Workload
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.attempts.observe import attempt_of
from reconciler.planning.lifecycle.types import Observation


class AttemptFlavors:
    """Finds the flavors of one pass's attempts."""

    def __init__(self, context: Context) -> None:
        self._policy = context.policy
        self._nodes: Mapping[str, Node] = {}
        if context.policy.flavors:
            self._nodes = {node.name: node for node in context.snapshot.nodes}
        self._preferences: dict[str, list[Flavor]] = {}

    def charged(self, job: Observation) -> Observation:
        """The observation with the flavor of its workload's attempt. One whose end is recorded stays as it is."""
        record, workload = job.record, job.workload
        if not self._policy.flavors or record is None or workload is None or job.unreachable:
            return job
        attempt = attempt_of(record, workload)
        if attempt is None or (attempt.end is not None and _has_ended(attempt_of(job.recorded, workload))):
            return job
        flavor = self._flavor_of(attempt, workload)
        if (elsewhere := self._elsewhere(job, attempt.queue, flavor)) != job.elsewhere:
            job = job._replace(elsewhere=elsewhere)
        if flavor == attempt.flavor:
            return job
        moved = replace(attempt, flavor=flavor, prices=self._prices_in(flavor, attempt))
        attempts = tuple(moved if each is attempt else each for each in record.attempts)
        return job._replace(record=replace(record, attempts=attempts))

    def _prices_in(self, flavor: str, attempt: Attempt) -> PriceList | None:
        """The prices of an attempt that moves to another flavor. It keeps those of one that was renamed."""
        prices = attempt.prices
        if prices is None or attempt.flavor in self._policy.flavors or attempt.flavor not in prices.flavors:
            return prices
        return PriceList(prices.of(attempt.flavor))

    def _flavor_of(self, attempt: Attempt, workload: Workload) -> str:
        """The flavor in which the attempt has most of its accelerators. Where no node tells, the recorded one stays."""
        own = workload.stamp.flavor
        if own in self._policy.flavors or own in self._policy.tree.flavors:
            return own
        if not own and not any(map(is_accelerator, attempt.requests)):
            return ""
        preferred = self._preferred(attempt.queue)
        held: Counter[str] = Counter()
        for labels, amount in self._holdings(workload):
            if labels is None:
                held[attempt.flavor] += amount
            else:
                held[_first_matching(preferred, labels)] += amount
        return max((each.name for each in preferred if held[each.name]), key=held.__getitem__, default=attempt.flavor)

    def _elsewhere(self, job: Observation, queue: str, flavor: str) -> tuple[tuple[str, Amounts], ...]:
        """The accelerators that an attempt holds in flavors other than the one it is charged to, by flavor."""
        assert job.workload is not None
        if job.charge is None or flavor in ("", job.workload.stamp.flavor):
            return ()
        held: dict[str, dict[str, int]] = {}
        for each in (each for each in job.charge.assignments if each.node in self._nodes):
            cost = {name: amount for name, amount in each.cost if is_accelerator(name) and name in job.charge.requests}
            other = _first_matching(self._preferred(queue), self._nodes[each.node].labels)
            if cost and other not in ("", flavor):
                add_into(held.setdefault(other, {}), cost, each.pods)
        return tuple((name, amounts(held[name])) for name in sorted(held))

    def _holdings(self, workload: Workload) -> Iterator[tuple[Mapping[str, str] | None, int]]:
        """The labels of each node that the workload holds, or None if it is gone, with how much it holds there.

        Until a pod is bound, its planned node stands in, or else the labels that its selector asks for.
        """
        demands = self._policy.costs.demands_in(workload.cluster, workload.ref.namespace, workload.pod_sets)
        sizes = {each.role: _accelerators(each.cost or each.pooled) for each in demands}
        if not any(sizes.values()) and workload.stamp.flavor:
            sizes, places = dict.fromkeys(sizes, 1), [(pod.node, 1) for pod in workload.pods if pod.node]
        else:
            places = [(pod.node, size) for pod in workload.pods if pod.node and (size := _accelerators(pod.cost))]
        if not places:
            planned = workload.stamp.placement.items()
            places = [(node, pods * sizes.get(role, 0)) for role, nodes in planned for node, pods in nodes.items()]
        for name, amount in places:
            yield (self._nodes[name].labels if name in self._nodes else None), amount
        if not places:
            yield from ((dict(each.rules.selector), each.count * sizes[each.role]) for each in demands)

    def _preferred(self, queue: str) -> list[Flavor]:
        """All flavors, in the order that settles an overlap or a tie: the queue's own, and then the most specific."""
        if queue not in self._preferences:
            flavors, present = self._policy.flavors, self._policy.renames.get(queue, queue)
            own = [name for name in self._policy.tree.flavors_of(present) if name in flavors]
            others = sorted(flavors.keys() - own, key=lambda name: (-len(flavors[name].node_selector), name))
            self._preferences[queue] = [flavors[name] for name in (*own, *others)]
        return self._preferences[queue]


def _first_matching(flavors: Iterable[Flavor], labels: Mapping[str, str]) -> str:
    return next((each.name for each in flavors if each.selects(labels)), "")


def _has_ended(attempt: Attempt | None) -> bool:
    return attempt is not None and attempt.end is not None


def _accelerators(cost: Amounts) -> int:
    return sum(amount for name, amount in cost if is_accelerator(name))
