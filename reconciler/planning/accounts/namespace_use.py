"""What a job counts for in the ResourceQuotas of its namespace."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import orjson

from reconciler.model.claims import RESOURCE_CLAIM
from reconciler.model.jobs import RenderedJob
from reconciler.model.objects import POD, Kind
from reconciler.model.pods import Amounts, Demand, PodSet, PodShape, RuntimeClass
from reconciler.model.quantities import add_into, larger
from reconciler.model.resource_quotas import POD_COUNT, ResourceQuota
from reconciler.model.snapshot import Workload
from reconciler.scheduling.types import NamespaceUse
from reconciler.workloads.registry import kind_of, workloads_in

Objects = tuple[tuple[Kind, int], ...]
"""How many objects of each kind a job has, apart from its pods."""

Pods = Iterable[tuple[PodShape, Amounts, Amounts, int]]
"""For each role: the shape of a pod, its requests, the overhead of its RuntimeClass, and the number of pods."""


def objects_of(rendered: RenderedJob) -> Objects:
    """The objects that a start creates, and those that its operator is known to make of them."""
    manifests = orjson.loads(rendered.objects)
    kinds = Counter(map(kind_of, manifests))
    for adapter, manifest in workloads_in(manifests):
        kinds.update(adapter.made_objects(manifest))
    if claims := sum(each.count for each in rendered.pod_sets for claim in each.shape.claims if not claim.shared):
        kinds[RESOURCE_CLAIM] += claims
    return tuple(sorted((kind, number) for kind, number in kinds.items() if kind != POD))


def pods_of(pod_sets: Sequence[PodSet], demands: Sequence[Demand], classes: Mapping[str, RuntimeClass]) -> Pods:
    """The pods of the pod sets, with the numbers and the costs that the demands of the same roles have."""
    runtimes = [classes.get(each.shape.runtime_class or "", RuntimeClass()) for each in pod_sets]
    return [
        (pod_set.shape, demand.cost or demand.pooled, runtime.overhead, demand.count)
        for pod_set, demand, runtime in zip(pod_sets, demands, runtimes, strict=True)
    ]


def use_of_start(quotas: Iterable[ResourceQuota], pods: Pods, objects: Objects) -> NamespaceUse:
    """What a job counts for when it starts, with all of its pods and objects."""
    running: dict[str, int] = {}
    created: dict[str, int] = {}
    for quota in quotas:
        use = _pod_use(quota, pods)
        if POD_COUNT in use:
            created[quota.key(POD_COUNT)] = use.pop(POD_COUNT)
        running |= {quota.key(name): amount for name, amount in use.items()}
        created |= {quota.key(name): amount for name, amount in quota.object_use(objects).items()}
    return NamespaceUse(running, created)


def use_of_workload(quotas: Iterable[ResourceQuota], pods: Pods, workload: Workload) -> NamespaceUse:
    """What a workload counts for: the `pods` that it is still to have, or those that it has if they take more."""
    running: dict[str, int] = {}
    to_create: dict[str, int] = {}
    for quota in quotas:
        present = workload.quota_use.get(quota.name, {})
        use = larger(_pod_use(quota, pods), present)
        if POD_COUNT in use:
            to_create[quota.key(POD_COUNT)] = use.pop(POD_COUNT) - present.get(POD_COUNT, 0)
        running |= {quota.key(name): amount for name, amount in use.items() if name in quota.hard}
        if not workload.ref.uid:
            to_create |= {quota.key(name): n for name, n in quota.object_use([(workload.ref.kind, 1)]).items()}
    return NamespaceUse(running, {key: amount for key, amount in to_create.items() if amount})


def _pod_use(quota: ResourceQuota, pods: Pods) -> dict[str, int]:
    use: dict[str, int] = {}
    for shape, cost, overhead, count in pods:
        if count:
            add_into(use, quota.pod_use(shape, cost, overhead), count)
    return use
