"""What jobs cost in these clusters, with all that their API servers add to pods."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from reconciler.model.clusters import CLUSTER_LABEL, Clusters, qualified
from reconciler.model.jobs import RenderedJob
from reconciler.model.objects import HOSTNAME_LABEL
from reconciler.model.pods import (
    Amounts,
    Demand,
    NodeRules,
    PodSet,
    RuntimeClass,
    amounts,
    has_claims,
    pod_cost,
    toleration_for,
    whole_cost,
)
from reconciler.model.quantities import SELECTION, Resources, total
from reconciler.model.queues import Queue
from reconciler.model.resource_quotas import ResourceQuota, counts_objects
from reconciler.model.snapshot import Node, Snapshot, Workload
from reconciler.model.topology import Level, Topology
from reconciler.planning.accounts.devices.claims import DeviceCosts, device_costs
from reconciler.planning.accounts.devices.nodes import DeviceNodes
from reconciler.planning.accounts.namespace_use import Objects, objects_of, pods_of, use_of_start
from reconciler.scheduling.placement.capacity import Capacity
from reconciler.scheduling.placement.nodes import NodeIndex
from reconciler.scheduling.types import NO_USE, Gang, NamespaceUse

_POOL = "(autoscaled)"
"""The name and the label of the one node that stands for a cluster which adds nodes on demand."""

_Shape = tuple[tuple[PodSet, ...], Amounts, Topology | None, Level, str, tuple[str, Objects] | None]
"""All that a gang depends on: its pods, their namespace's default requests, its topology and its cluster.

Under a ResourceQuota, it also depends on the namespace itself and on the job's other objects.
"""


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
    resource_quotas: Mapping[str, tuple[ResourceQuota, ...]] = field(default_factory=dict)
    """The terms of the ResourceQuotas, by namespace."""
    tolerated: frozenset[str] = frozenset()
    """The extended resources for which the API server adds a toleration."""
    ignored: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The resources that placement ignores in each cluster that names some, by key."""
    devices: Mapping[str, DeviceCosts] = field(default_factory=dict)
    """What DRA devices cost in each cluster that has anything to do with them, by key."""
    gangs: dict[_Shape, Gang] = field(compare=False, default_factory=dict)
    _resources: set[str] = field(compare=False, default_factory=set)
    """Every resource that a gang priced so far asks for."""
    _capacity: tuple[object, Capacity] | None = field(compare=False, default=None)

    _device_nodes: DeviceNodes = field(compare=False, default_factory=DeviceNodes)

    def gang(
        self,
        cluster: str,
        namespace: str,
        pod_sets: tuple[PodSet, ...],
        topology: Topology | None = None,
        objects: Objects = (),
        levels: Level = (),
    ) -> Gang:
        """The pods as the scheduler has to place them in that cluster and namespace. `objects` are the job's others."""
        if self.devices:
            claimed = self.devices_in(cluster).claimed(namespace, pod_sets)
            pod_sets, topology = claimed.pod_sets, Topology(HOSTNAME_LABEL) if claimed.on_one_node else topology
        quotas = self.quotas_of(cluster, namespace)
        shape = (
            pod_sets,
            self._defaults(cluster, namespace),
            topology,
            levels,
            cluster,
            (namespace, objects) if quotas else None,
        )
        if shape not in self.gangs:
            own = self.demands_in(cluster, namespace, pod_sets)
            use = use_of_start(quotas, pods_of(pod_sets, own, self.classes_of(cluster)), objects) if quotas else NO_USE
            self.gangs[shape] = self.as_gang(own, topology, cluster, use, levels)
        return self.gangs[shape]

    def devices_in(self, cluster: str) -> DeviceCosts:
        return self.devices.get(cluster) or DeviceCosts(cluster)

    def with_devices(self, snapshot: Snapshot) -> Snapshot:
        """A snapshot as it was observed, with DRA devices among the resources of its nodes."""
        return self._device_nodes.added_to(snapshot, {key: each.names for key, each in self.devices.items()})

    def running(self, workload: Workload) -> Workload:
        """A workload with what its claims take in the cost of its pods."""
        is_concerned = self.devices or workload.stamp.devices
        return self.devices_in(workload.cluster).running(workload) if is_concerned else workload

    def objects(self, cluster: str, namespace: str, rendered: RenderedJob) -> Objects:
        """The job's objects, if a ResourceQuota counts any. Finding them takes parsing its manifests."""
        limits = (name for quota in self.quotas_of(cluster, namespace) for name in quota.hard)
        return objects_of(rendered) if any(map(counts_objects, limits)) else ()

    def capacity(self, snapshot: Snapshot, queues: Collection[Queue]) -> Capacity:
        """What the nodes offer to the gangs that have been priced. The last result is reused while that is the same."""
        resources = set(self._resources)
        if any(each.selections for each in self.devices.values()):
            # A selection counts also where no node has any of it.
            resources.update(name for node in snapshot.nodes for name in node.allocatable if SELECTION in name)
        inputs = self._nodes(snapshot.nodes, queues), dict(snapshot.foreign), resources
        if self._capacity is None or self._capacity[0] != inputs:
            self._capacity = inputs, Capacity(NodeIndex(*inputs))
        return self._capacity[1]

    def _defaults(self, cluster: str, namespace: str) -> Amounts:
        return self.default_requests.get(qualified(cluster, namespace), ())

    def _nodes(self, nodes: tuple[Node, ...], queues: Collection[Queue]) -> tuple[Node, ...]:
        """The nodes, with each autoscaled cluster as one node that is as large as its queues' quotas together."""
        if self.ignored:
            nodes = tuple(map(self._with_ignored, nodes))
        if not self.autoscaled:
            return nodes
        result = [node for node in nodes if node.labels.get(CLUSTER_LABEL, "") not in self.autoscaled]
        for key in sorted(self.autoscaled):
            own = (queue for queue in queues if queue.cluster == key)
            size = total({**total(quota.max for quota in queue.flavors), **queue.max} for queue in own)
            result.append(Node(qualified(key, _POOL), size | {"pods": 2**60}, {_POOL: key}))
        return tuple(result)

    def _with_ignored(self, node: Node) -> Node:
        """The node with more of each ignored resource than its pods could ask for."""
        names = self.ignored.get(node.labels.get(CLUSTER_LABEL, ""), self.ignored.get("", ()))
        return replace(node, allocatable={**node.allocatable, **dict.fromkeys(names, 2**80)}) if names else node

    def ignored_in(self, cluster: str, requests: Resources) -> list[str]:
        """Those of a job's resources that placement ignores."""
        return [name for name in self.ignored.get(cluster, ()) if name in requests]

    def quotas_of(self, cluster: str, namespace: str) -> tuple[ResourceQuota, ...]:
        """The terms of a namespace's ResourceQuotas."""
        return self.resource_quotas.get(qualified(cluster, namespace), ())

    def classes_of(self, cluster: str) -> dict[str, RuntimeClass]:
        """A cluster's RuntimeClasses, by the names that its pods know them by."""
        prefix = qualified(cluster, "")
        return {
            name.removeprefix(prefix): each for name, each in self.runtime_classes.items() if name.startswith(prefix)
        }

    def demands_in(self, cluster: str, namespace: str, pod_sets: tuple[PodSet, ...]) -> tuple[Demand, ...]:
        """The pod sets with all that the cluster's API server adds to pods in that namespace, and their devices."""
        own = demands(pod_sets, self._defaults(cluster, namespace), self.classes_of(cluster))
        if self.tolerated:
            own = tuple(self._with_added_tolerations(cluster, each) for each in own)
        # The API server adds no toleration for what a claim asks for.
        if self.devices or has_claims(pod_sets):
            own = self.devices_in(cluster).added_to(own, namespace, pod_sets)
        return own

    def _with_added_tolerations(self, cluster: str, demand: Demand) -> Demand:
        names = (name for name, _ in demand.cost or demand.pooled if qualified(cluster, name) in self.tolerated)
        tolerations = (*demand.rules.tolerations, *map(toleration_for, names))
        return replace(demand, rules=replace(demand.rules, tolerations=tolerations))

    def as_gang(
        self, own: tuple[Demand, ...], topology: Topology | None, cluster: str, use: NamespaceUse, levels: Level = ()
    ) -> Gang:
        """The demands as a gang that only the nodes of that cluster can take."""
        if cluster in self.autoscaled:
            own, topology = (Demand("", 1, (), NodeRules(((_POOL, cluster),)), amounts(whole_cost(own))),), None
        elif cluster:
            here = ((CLUSTER_LABEL, cluster),)
            own = tuple(replace(each, rules=replace(each.rules, selector=each.rules.selector + here)) for each in own)
        gang = Gang(own, topology, use, levels)
        self._resources.update(gang.requests)
        return gang


def costs_of(snapshot: Snapshot, clusters: Clusters, queues: Collection[Queue] = ()) -> Costs:
    """The costs in the snapshot's clusters, given how each is declared."""
    autoscaled = frozenset(key for key, spec in clusters.items() if spec and spec.placement == "quota")
    ignored = {key: spec.ignored_resources for key, spec in clusters.items() if spec and spec.ignored_resources}
    quotas: dict[str, tuple[ResourceQuota, ...]] = {}
    for quota in snapshot.resource_quotas:
        namespace = qualified(quota.cluster, quota.namespace)
        quotas[namespace] = (*quotas.get(namespace, ()), quota.terms())
    tolerated = frozenset(name for name, is_added in snapshot.added_tolerations.items() if is_added)
    return Costs(
        snapshot.default_requests,
        snapshot.runtime_classes,
        autoscaled,
        quotas,
        tolerated,
        ignored,
        devices=device_costs(snapshot, clusters, queues),
    )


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
            selector, tolerations = rules.selector + added.selector, rules.tolerations + added.tolerations
            rules = replace(rules, selector=selector, tolerations=tolerations)
        if pod_set.pooled:
            result.append(Demand(pod_set.role, pod_set.count, (), rules, pod_cost(shape)))
            continue
        cost = pod_cost(shape, default_requests, runtime.overhead if runtime else ())
        result.append(Demand(pod_set.role, pod_set.count, cost, rules, topology=pod_set.topology))
    return tuple(result)
