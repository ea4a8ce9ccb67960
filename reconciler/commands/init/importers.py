"""Queues for a new repository, from the quotas that a cluster has now in Kueue, Volcano or ElasticQuotas.

Only one system is taken, because two would hand out the same nodes twice. No queue gets a `backend`: that writes to
Volcano's Queues or to ElasticQuotas, which the system being left still owns.
"""

from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path

from reconciler.cluster.api import Api, Query, Rejected, list_or_empty
from reconciler.cluster.kubernetes import connect
from reconciler.commands.init.imported import Imported
from reconciler.commands.init.kueue.objects import CLUSTER_QUEUES
from reconciler.commands.init.kueue.queues import import_kueue
from reconciler.commands.init.volcano_hierarchy import import_hierarchy
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.objects import ELASTIC_QUOTA, VOLCANO_QUEUE, Kind, Manifest, dig
from reconciler.model.quantities import larger

_MAX_PRIORITY = 1_000_000


def import_queues(kubeconfig: Path | None, context: str | None) -> Imported:
    """The queues that stand for the cluster's quotas. Raises ReconcilerError if it has none."""
    api = connect(kubeconfig, context)
    if api is None:
        raise UsageError("--from-cluster needs a cluster. Give --kubeconfig, or set KUBECONFIG.")
    with closing(api):
        return _import_from(api)


def _import_from(api: Api) -> Imported:
    @cache
    def read(kind: Kind) -> list[Manifest]:
        try:
            return list_or_empty(api, Query(kind), 404)
        except Rejected as error:
            raise ReconcilerError(f"Cannot list {kind}: {error}. Use a context that may.") from None

    imported = Imported()
    for versions, importer in _SYSTEMS:
        kind = next(filter(read, versions), None)
        if kind and imported.specs:
            imported.leave(str(kind), f"{len(read(kind))} left out, because only one system's quotas are taken")
        elif kind:
            try:
                importer(kind, read, imported)
            except (KeyError, TypeError, AttributeError, ValueError):
                raise ReconcilerError(f"A {kind} has an unknown shape. Leave out --from-cluster.") from None
    if not imported.specs:
        raise ReconcilerError(
            "The cluster has no quota in Kueue ClusterQueues, Volcano Queues or ElasticQuotas. "
            "Check the context, or leave out --from-cluster."
        )
    imported.fit_guarantees()
    return imported


def _import_volcano(kind: Kind, read: Callable[[Kind], list[Manifest]], into: Imported) -> None:
    """Add a queue for each Volcano Queue but the root, in the same tree."""
    found = {each["metadata"]["name"]: each for each in read(kind) if each["metadata"]["name"] != "root"}
    names = {name: into.add(name, _volcano_spec(f"Volcano Queue {name}", each, into)) for name, each in found.items()}
    for name, each in found.items():
        parent, spec = dig(each, "spec", "parent") or "root", into.specs[names[name]]
        if parent in names and not any(above is spec for above in into.lineage(names[parent])):
            spec["parent"] = names[parent]
        elif parent != "root":
            into.leave(f"Volcano Queue {name}", f'its parent "{parent}" is missing or below it')
    import_hierarchy(found, names, into)
    for root in (each for each in read(kind) if each["metadata"]["name"] == "root"):
        into.leave_others("Volcano Queue root", root.get("spec") or {}, ("weight", "reclaimable", "dequeueStrategy"))
    if found:
        into.leave("Volcano", "its queues name no namespace, so each takes its own name. Set them before jobs run")
        into.leave("Volcano", "jobs use the default scheduler until a queue has `backend: volcano`")


def _volcano_spec(origin: str, queue: Manifest, into: Imported) -> Manifest:
    spec = queue.get("spec") or {}
    into.leave_others(
        origin, spec, ("deserved", "guarantee", "capability", "weight", "priority", "parent", "reclaimable")
    )
    guarantee = into.amounts(origin, dig(spec, "guarantee", "resource"))
    if guarantee:
        into.leave(origin, "guarantee keeps resources idle, but here an unused min is lent out")
    if spec.get("reclaimable") is False:
        into.leave(origin, "reclaimable is false, but here a job that borrows may be evicted")
    priority = spec.get("priority") or 0
    if abs(priority) > _MAX_PRIORITY:
        into.leave(origin, f"a Queue cannot have the priority {priority}")
        priority = 0
    return {
        "min": larger(guarantee, into.amounts(origin, spec.get("deserved"))),
        "max": into.amounts(origin, spec.get("capability")),
        **into.weight(origin, spec.get("weight", 1)),
        "priority": priority or None,
        "state": "closed" if dig(queue, "status", "state") in ("Closed", "Closing") else None,
    }


def _import_elastic_quotas(kind: Kind, read: Callable[[Kind], list[Manifest]], into: Imported) -> None:
    """Add a queue for each ElasticQuota, named after its namespace."""
    for each in read(kind):
        namespace, spec = each["metadata"]["namespace"], each.get("spec") or {}
        origin = f"ElasticQuota {namespace}/{each['metadata']['name']}"
        into.leave_others(origin, spec, ("min", "max"))
        into.add(namespace, {"namespace": namespace, **{k: into.amounts(origin, spec.get(k)) for k in ("min", "max")}})
        into.leave("ElasticQuota", "a resource that max does not name is unbounded here, and so is the sum of all use")


_SYSTEMS = (
    (CLUSTER_QUEUES, import_kueue),
    ((VOLCANO_QUEUE,), _import_volcano),
    ((ELASTIC_QUOTA,), _import_elastic_quotas),
)
"""The versions of each system's kind of quota and its importer, in order of preference."""
