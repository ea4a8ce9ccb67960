"""What jobs cost in these clusters, and what each workload holds of its queue and of its nodes."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from reconciler.model.clusters import CLUSTER_LABEL, qualified
from reconciler.model.phases import FINAL
from reconciler.model.pods import Amounts, Demand, NodeRules, PodSet, RuntimeClass, amounts, pod_cost, whole_cost
from reconciler.model.quantities import Resources, larger, total
from reconciler.model.queues import Queue
from reconciler.model.snapshot import Node, Snapshot, Workload
from reconciler.scheduling.placement.capacity import Capacity
from reconciler.scheduling.placement.nodes import NodeIndex
from reconciler.scheduling.placement.scoring import with_rules
from reconciler.scheduling.types import Gang, NodeAssignment

_POOL = "(autoscaled)"
"""The name and the label of the one node that stands for a cluster which adds nodes on demand."""

_Shape = tuple[tuple[PodSet, ...], Amounts, str | None, str]
"""All that a gang depends on: its pods, their namespace's default requests, its topology and its cluster."""


class Charge(NamedTuple):
    """What a workload holds. Quota and the accounts both go by this, so they always agree."""

    requests: Resources
    assignments: tuple[NodeAssignment, ...]


@dataclass(slots=True)
class Costs:
    """Applies the clusters' defaults to pods, and remembers the results.

    Equal jobs get the very same gang, so that each shape is priced and placed only once.
    """

    default_requests: Mapping[str, Amounts]
    runtime_classes: Mapping[str, RuntimeClass]
    """These two are as in `Snapshot`."""
    autoscaled: frozenset[str]
    """The keys of the clusters that add nodes on demand, where jobs are admitted by quota alone."""
    gangs: dict[_Shape, Gang] = field(compare=False, default_factory=dict)
    _resources: set[str] = field(compare=False, default_factory=set)
    """Every resource that a gang priced so far asks for."""
    _capacity: tuple[object, Capacity] | None = field(compare=False, default=None)

    def gang(self, cluster: str, namespace: str, pod_sets: tuple[PodSet, ...], topology: str | None = None) -> Gang:
        """The pods as the scheduler has to place them in that cluster and namespace."""
        shape = pod_sets, self._defaults(cluster, namespace), topology, cluster
        if shape not in self.gangs:
            self.gangs[shape] = self._price(*shape)
        return self.gangs[shape]

    def charge(self, workload: Workload) -> Charge:
        """The larger of what a workload was admitted with and what it has become, and where its pods are or are due."""
        # Its pods are pinned to their nodes by name, so hardly any other job has its shape. That is not worth keeping.
        defaults = self._defaults(workload.cluster, workload.ref.namespace)
        gang = self._price(workload.pod_sets, defaults, None, workload.cluster)
        live = [pod for pod in workload.pods if pod.live]
        requests = total(dict(pod.cost) for pod in live)
        has_ended = workload.progress.phase in FINAL
        # Nothing ends the pods that a job which skipped its queue has left. They may stay for days, so only they count.
        if not (has_ended and workload.stamp.skipped_line):
            requests = larger(larger(workload.stamp.requests, gang.requests), requests)
        bound = Counter((pod.node, pod.cost, pod.role) for pod in live if pod.node)
        assignments = [NodeAssignment(node, cost, count, role) for (node, cost, role), count in bound.items()]
        if not has_ended:
            assignments += _not_yet_bound(workload, gang, tuple(assignments))
        return Charge(requests, with_rules(assignments, gang))

    def capacity(self, snapshot: Snapshot, queues: Collection[Queue]) -> Capacity:
        """What the nodes offer to the gangs that have been priced. The last result is reused while that is the same."""
        inputs = self._nodes(snapshot.nodes, queues), dict(snapshot.foreign), set(self._resources)
        if self._capacity is None or self._capacity[0] != inputs:
            self._capacity = inputs, Capacity(NodeIndex(*inputs))
        return self._capacity[1]

    def _defaults(self, cluster: str, namespace: str) -> Amounts:
        return self.default_requests.get(qualified(cluster, namespace), ())

    def _nodes(self, nodes: tuple[Node, ...], queues: Collection[Queue]) -> tuple[Node, ...]:
        """The nodes, with each autoscaled cluster as one node that is as large as its queues' quotas together."""
        if not self.autoscaled:
            return nodes
        result = [node for node in nodes if node.labels.get(CLUSTER_LABEL, "") not in self.autoscaled]
        for key in sorted(self.autoscaled):
            size = total(queue.max for queue in queues if queue.cluster == key)
            result.append(Node(qualified(key, _POOL), size | {"pods": 2**60}, {_POOL: key}))
        return tuple(result)

    def _price(self, pod_sets: tuple[PodSet, ...], defaults: Amounts, topology: str | None, cluster: str) -> Gang:
        prefix = qualified(cluster, "")
        classes = {
            name.removeprefix(prefix): each for name, each in self.runtime_classes.items() if name.startswith(prefix)
        }
        own = demands(pod_sets, defaults, classes)
        if cluster in self.autoscaled:
            own, topology = (Demand("", 1, (), NodeRules(((_POOL, cluster),)), amounts(whole_cost(own))),), None
        elif cluster:
            here = ((CLUSTER_LABEL, cluster),)
            own = tuple(replace(each, rules=replace(each.rules, selector=each.rules.selector + here)) for each in own)
        gang = Gang(own, topology)
        self._resources.update(gang.requests)
        return gang


def _not_yet_bound(workload: Workload, gang: Gang, bound: tuple[NodeAssignment, ...]) -> Iterator[NodeAssignment]:
    """The planned places of the pods that have no node yet. kube-scheduler may be many seconds behind the create."""
    for demand in gang.demands:
        there: Counter[str] = Counter()
        for assignment in bound:
            if assignment.role == demand.role:
                there[assignment.node] += assignment.pods
        missing = demand.count - there.total()
        for node, planned in workload.stamp.placement.get(demand.role, {}).items():
            count = min(missing, planned - there[node])
            if count > 0:
                missing -= count
                yield NodeAssignment(node, demand.cost, count, demand.role)


def demands(
    pod_sets: Iterable[PodSet],
    default_requests: Amounts = (),
    runtime_classes: Mapping[str, RuntimeClass] | None = None,
) -> tuple[Demand, ...]:
    """The pod sets with their namespace's default requests and their RuntimeClasses applied."""
    result = []
    for pod_set in pod_sets:
        shape, rules = pod_set.shape, pod_set.shape.rules
        runtime = (runtime_classes or {}).get(shape.runtime_class or "")
        if runtime:
            added = runtime.rules
            rules = NodeRules(rules.selector + added.selector, rules.affinity, rules.tolerations + added.tolerations)
        if pod_set.pooled:
            result.append(Demand(pod_set.role, pod_set.count, (), rules, pod_cost(shape)))
            continue
        cost = pod_cost(shape, default_requests, runtime.overhead if runtime else ())
        result.append(Demand(pod_set.role, pod_set.count, cost, rules))
    return tuple(result)
