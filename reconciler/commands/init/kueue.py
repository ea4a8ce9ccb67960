"""The importer of Kueue's ClusterQueues, v1beta1 or v1beta2.

A Queue has one set of nodes and one namespace. So a ClusterQueue becomes a queue for each flavor, with a child for each
namespace if it has several. Kueue lends within a flavor only, so a cohort becomes a parent for each flavor.
"""

from collections.abc import Callable

from reconciler.commands.init.imported import Imported
from reconciler.model.errors import ReconcilerError
from reconciler.model.jobs import PRIORITIES
from reconciler.model.objects import Kind, Manifest, dig
from reconciler.model.quantities import add_into, is_accelerator, parse_quantity
from reconciler.specs.documents.native import PRIORITY_ANNOTATION

CLUSTER_QUEUES = tuple(
    Kind(f"kueue.x-k8s.io/{version}", "ClusterQueue", "clusterqueues", False) for version in ("v1beta2", "v1beta1")
)
_CARRIED = (
    *("resourceGroups", "cohort", "cohortName", "queueingStrategy", "namespaceSelector"),
    *("preemption", "stopPolicy", "fairSharing", "flavorFungibility"),
)


def import_kueue(kind: Kind, read: Callable[[Kind], list[Manifest]], into: Imported) -> None:
    """Add the queues for every ClusterQueue and cohort. `kind` is the version of ClusterQueue that the cluster has."""
    flavors = _specs(read(Kind(kind.api_version, "ResourceFlavor", "resourceflavors", False)))
    local_queues = read(Kind(kind.api_version, "LocalQueue", "localqueues"))
    cohorts: dict[str, dict[str, list[str]]] = {}
    for name, spec in _specs(read(kind)).items():
        origin, cohort = f"ClusterQueue {name}", spec.get("cohortName") or spec.get("cohort")
        into.leave_others(origin, spec, _CARRIED)
        rules, choices = _rules(origin, spec, bool(cohort), into), _choices(origin, spec, into)
        namespaces = _namespaces(name, local_queues, into)
        for choice in choices:
            quota = _quota(origin, choice, bool(cohort), into)
            flavor = choice[0]["name"]
            queue = into.add(f"{name}-{flavor}" if choices[1:] else name, quota | _nodes(choice, flavors, into) | rules)
            _place(queue, namespaces, into)
            if cohort:
                cohorts.setdefault(cohort, {}).setdefault(flavor, []).append(queue)
    _add_cohorts(cohorts, into)
    for name, spec in _specs(read(Kind(kind.api_version, "Cohort", "cohorts", False))).items():
        into.leave_others(f"Cohort {name}", spec, ())
    if into.specs:
        _leave_priorities(Kind(kind.api_version, "WorkloadPriorityClass", "workloadpriorityclasses", False), read, into)
        into.leave("Kueue", "it refuses a resource that has no quota, where a Queue leaves it unbounded")


def _leave_priorities(kind: Kind, read: Callable[[Kind], list[Manifest]], into: Imported) -> None:
    """Note the priority that stands for each class. Here each job states the number itself."""
    try:
        classes = sorted(read(kind), key=lambda each: -each["value"])
    except ReconcilerError as error:
        into.leave(kind.kind, f"none is listed here. {str(error).rstrip('.')}")
        return
    for each in classes:
        advice = f"Give its jobs `priority: {each['value']}`, or that number in the annotation {PRIORITY_ANNOTATION}"
        into.leave(f"{kind.kind} {each['metadata']['name']}", f"priorities have no classes here. {advice}")
    if classes:
        into.leave(kind.kind, f"a job that states no priority has {PRIORITIES['normal']} here, where Kueue gives it 0")


def _specs(objects: list[Manifest]) -> dict[str, Manifest]:
    return {each["metadata"]["name"]: each.get("spec") or {} for each in objects}


def _choices(origin: str, spec: Manifest, into: Imported) -> list[list[Manifest]]:
    """For each queue to make, the flavors whose quota it gets. The resource group with the GPUs leads."""
    groups = [group for group in spec.get("resourceGroups") or [] if group.get("flavors")]
    if not groups:
        into.leave(origin, "it has no quota and admits nothing, so it has no queue")
        return []
    lead, *others = sorted(groups, key=lambda group: not any(map(is_accelerator, group["coveredResources"])))
    if lead["flavors"][1:]:
        into.leave(origin, "the choice of flavor is the job's. Give it a list of queues, in order of preference")
    joined = []
    for group in others:
        if lead["flavors"][1:] or group["flavors"][1:]:
            into.leave(origin, f"its quota of {', '.join(group['coveredResources'])} spans flavors, and is left out")
        else:
            joined += group["flavors"]
    return [[flavor, *joined] for flavor in lead["flavors"]]


def _quota(origin: str, choice: list[Manifest], borrows: bool, into: Imported) -> Manifest:
    """A queue's `min` and `max`. Outside a cohort nothing is borrowed, so they are equal."""
    rows = [row for flavor in choice for row in flavor["resources"]]
    for row in rows:
        into.leave_others(origin, row, ("name", "nominalQuota", "borrowingLimit"))
    nominal = into.amounts(origin, {row["name"]: row.get("nominalQuota", 0) for row in rows})
    if not borrows:
        return {"min": nominal, "max": dict(nominal)}
    limits = into.amounts(origin, {row["name"]: row["borrowingLimit"] for row in rows if "borrowingLimit" in row})
    return {"min": nominal, "max": {name: nominal[name] + limits[name] for name in limits if name in nominal}}


def _nodes(choice: list[Manifest], flavors: dict[str, Manifest], into: Imported) -> Manifest:
    """A queue's node selector and tolerations, from its ResourceFlavors."""
    labels: Manifest = {}
    tolerations: list[Manifest] = []
    for name in (each["name"] for each in choice):
        if name not in flavors:
            into.leave(f"ResourceFlavor {name}", "it was not found, so its queues have no nodeSelector")
        spec = flavors.get(name, {})
        into.leave_others(f"ResourceFlavor {name}", spec, ("nodeLabels", "tolerations"))
        labels = (spec.get("nodeLabels") or {}) | labels
        tolerations += spec.get("tolerations") or []
    return {"nodeSelector": labels, "podDefaults": {"spec": {"tolerations": tolerations}} if tolerations else None}


def _rules(origin: str, spec: Manifest, borrows: bool, into: Imported) -> Manifest:
    """A queue's backfill, preemption, state and weight, from the ClusterQueue's policies."""
    rules: Manifest = {"backfill": "none" if spec.get("queueingStrategy") == "StrictFIFO" else "any"}
    within = dig(spec, "preemption", "withinClusterQueue") or "Never"
    if within != "Never":
        rules["preemptLowerPriority"] = True
    if within not in ("Never", "LowerPriority"):
        into.leave(origin, f"withinClusterQueue is {within}, but here only lower priorities are evicted")
    reclaim = dig(spec, "preemption", "reclaimWithinCohort") or "Never"
    if borrows and reclaim != "Any":
        into.leave(origin, f"reclaimWithinCohort is {reclaim}, but here a guaranteed job may evict any borrower")
    if dig(spec, "preemption", "borrowWithinCohort", "policy") not in (None, "Never"):
        into.leave(origin, "borrowWithinCohort has no counterpart")
    if spec.get("stopPolicy") in ("Hold", "HoldAndDrain"):
        rules["state"] = "held"
    if spec.get("stopPolicy") == "HoldAndDrain":
        into.leave(origin, "stopPolicy is HoldAndDrain, but a held queue lets running jobs finish")
    if spec.get("namespaceSelector"):
        into.leave(origin, "namespaceSelector has no counterpart. Limit who may submit with permissions.paths")
    weight = dig(spec, "fairSharing", "weight")
    if weight is not None:
        rules |= into.weight(origin, parse_quantity(weight) / parse_quantity(1))
    return rules


def _namespaces(cluster_queue: str, local_queues: list[Manifest], into: Imported) -> list[str]:
    """The namespaces that have a LocalQueue for the ClusterQueue."""
    found = set()
    for each in local_queues:
        meta, spec = each["metadata"], each.get("spec") or {}
        if spec.get("clusterQueue") == cluster_queue:
            found.add(meta["namespace"])
            carried = ("clusterQueue", "stopPolicy") if spec.get("stopPolicy") == "None" else ("clusterQueue",)
            into.leave_others(f"LocalQueue {meta['namespace']}/{meta['name']}", spec, carried)
    if not found:
        into.leave(f"ClusterQueue {cluster_queue}", "no LocalQueue gives it a namespace. Set one before jobs run")
    return sorted(found)


def _place(queue: str, namespaces: list[str], into: Imported) -> None:
    """Give a queue its one namespace, or else a child for each."""
    spec = into.specs[queue]
    if len(namespaces) == 1:
        spec["namespace"] = namespaces[0]
        return
    for namespace in namespaces:
        into.add(f"{queue}-{namespace}", {"parent": queue, "namespace": namespace, "state": spec.get("state")})


def _add_cohorts(cohorts: dict[str, dict[str, list[str]]], into: Imported) -> None:
    """Add a parent for each flavor of each cohort, which has the sum of its queues' guarantees."""
    for cohort, by_flavor in cohorts.items():
        for flavor, queues in by_flavor.items():
            pool: dict[str, int] = {}
            parent = into.add(f"{cohort}-{flavor}" if len(by_flavor) > 1 else cohort, {"max": pool})
            for queue in queues:
                add_into(pool, into.specs[queue]["min"])
                into.specs[queue]["parent"] = parent
            into.specs[parent]["min"] = dict(pool)
