"""What jobs cost in this cluster, and what each workload holds of its queue and its nodes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from reconciler.model.clusters import CLUSTER_LABEL, Clusters, qualified
from reconciler.model.phases import FINAL
from reconciler.model.pods import Amounts, Demand, NodeRules, PodSet, amounts, demands, whole_cost
from reconciler.model.quantities import Resources, larger, total
from reconciler.model.queues import Queue
from reconciler.model.snapshot import Node, Snapshot, Workload
from reconciler.scheduling.gangs import Gang, NodeAssignment
from reconciler.scheduling.placement.scoring import with_rules

_POOL = "(autoscaled)"


_Shape = tuple[tuple[PodSet, ...], Amounts, str | None, str]
"""All that a gang depends on: its pods, their namespace's default requests, its topology and its cluster."""


class Costs:
    """Gives equal jobs one gang, so that each shape is priced and placed once."""

    def __init__(self, snapshot: Snapshot, clusters: Clusters) -> None:
        self._default_requests, self._runtime_classes = snapshot.default_requests, snapshot.runtime_classes
        self.autoscaled = {key for key, spec in clusters.items() if spec and spec.placement == "quota"}
        self._gangs: dict[_Shape, Gang] = {}
        self._resources: set[str] = set()

    def gang(self, cluster: str, namespace: str, pod_sets: tuple[PodSet, ...], topology: str | None = None) -> Gang:
        key = (pod_sets, self._defaults(cluster, namespace), topology, cluster)
        if (gang := self._gangs.get(key)) is None:
            gang = self._gangs[key] = self._gang(*key)
            self._resources.update(gang.requests)
        return gang

    def shapes_kept(self) -> int:
        return len(self._gangs)

    def _defaults(self, cluster: str, namespace: str) -> Amounts:
        return self._default_requests.get(qualified(cluster, namespace), ())

    def nodes(self, nodes: tuple[Node, ...], queues: Iterable[Queue]) -> tuple[Node, ...]:
        """A cluster that scales by itself is one node with room for any number of jobs, as large as its quotas."""
        if not self.autoscaled:
            return nodes
        ceilings = [(queue.cluster, queue.max) for queue in queues]
        pools = (
            Node(qualified(key, _POOL), total(m for c, m in ceilings if c == key) | {"pods": 2**60}, {_POOL: key})
            for key in sorted(self.autoscaled)
        )
        return (*(node for node in nodes if node.labels.get(CLUSTER_LABEL, "") not in self.autoscaled), *pools)

    def _gang(self, pod_sets: tuple[PodSet, ...], defaults: Amounts, topology: str | None, cluster: str) -> Gang:
        prefix, classes = qualified(cluster, ""), self._runtime_classes.items()
        own = demands(pod_sets, defaults, {n.removeprefix(prefix): c for n, c in classes if n.startswith(prefix)})
        if cluster in self.autoscaled:
            return Gang((Demand("", 1, (), NodeRules(((_POOL, cluster),)), amounts(whole_cost(own))),))
        if cluster:
            here = ((CLUSTER_LABEL, cluster),)
            own = tuple(replace(d, rules=replace(d.rules, selector=d.rules.selector + here)) for d in own)
        return Gang(own, topology)

    def resources(self) -> set[str]:
        """Every resource that a gang priced so far asks for."""
        return set(self._resources)

    def charge(self, workload: Workload) -> tuple[Resources, tuple[NodeAssignment, ...]]:
        """The larger of what it was admitted with and what it has become, and where its pods are or are due."""
        # Its pods are pinned to their nodes by name, so hardly any other job has its shape. That is not worth keeping.
        gang = self._gang(
            workload.pod_sets, self._defaults(workload.cluster, workload.ref.namespace), None, workload.cluster
        )
        self._resources.update(gang.requests)
        live = [pod for pod in workload.pods if pod.live]
        requests = larger(larger(workload.stamp.requests, gang.requests), total(dict(pod.cost) for pod in live))
        bound = Counter((pod.node, pod.cost, pod.role) for pod in live if pod.node)
        assignments = [NodeAssignment(node, cost, count, role) for (node, cost, role), count in bound.items()]
        if workload.progress.phase not in FINAL:
            assignments += _due(workload, gang, tuple(assignments))
        return requests, with_rules(assignments, gang)


def _due(workload: Workload, gang: Gang, bound: tuple[NodeAssignment, ...]) -> Iterator[NodeAssignment]:
    """The planned seats of pods that are not bound yet. kube-scheduler may be many seconds behind the create."""
    for demand in gang.demands:
        there: Counter[str] = Counter()
        for assignment in bound:
            there[assignment.node] += assignment.pods * (assignment.role == demand.role)
        missing = demand.count - there.total()
        for node, planned in workload.stamp.placement.get(demand.role, {}).items():
            if (count := min(missing, planned - there[node])) > 0:
                missing -= count
                yield NodeAssignment(node, demand.cost, count, demand.role)
