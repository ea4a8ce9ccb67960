"""Objects whose view has raised an exception: what stands in for each, and whose it is.

An object that simply dropped out of the cache would pass for one that is gone. A job would then be taken for lost, and
what a pod holds would be given away. The stand-ins use only fields that every object of their kind has.
"""

from collections.abc import Callable, Mapping
from typing import Any

from reconciler.cluster.api import Query
from reconciler.cluster.observe.informer import Unread
from reconciler.cluster.observe.pods.pod_views import OWNED_BY, PodView, Tag, attempt_key, role_of
from reconciler.cluster.observe.views import NamespaceView, WorkloadView, read_annotation
from reconciler.model.containment import SetAside
from reconciler.model.jobs import namespace_of
from reconciler.model.objects import (
    EVENT,
    FINALIZER,
    NAMESPACE,
    NODE,
    OWNER_LABEL,
    POD,
    QUEUE_LABEL,
    STAMP_ANNOTATION,
    Kind,
    Manifest,
    dig,
    ref_of,
)
from reconciler.model.pods import pod_cost
from reconciler.model.snapshot import Node, Pod, Workload
from reconciler.model.stamps import Stamp
from reconciler.model.times import parse_instant
from reconciler.workloads.registry import adapters
from reconciler.workloads.shapes import shape_of


def stand_in_for(query: Query, owner: str) -> Callable[[Manifest], Any]:
    """Returns the function that makes the stand-in for an object of a query. It gives None where none is needed."""
    kind = query.kind
    if any(query == Query(adapter.kind, labels=adapter.selector) for adapter in adapters()):
        return lambda manifest: _workload(owner, kind, manifest)
    others: dict[Kind, Callable[[Manifest], Any]] = {
        POD: lambda manifest: _pod(owner, manifest),
        # It offers nothing, but is neither down nor gone.
        NODE: lambda manifest: Node(manifest["metadata"]["name"], {}),
        NAMESPACE: lambda manifest: NamespaceView(manifest["metadata"]["uid"], None),
    }
    return others.get(kind, lambda _: None)


def _workload(owner: str, kind: Kind, manifest: Manifest) -> WorkloadView:
    """Returns our own workload with nothing but its stamp, which says what to charge. Any other only takes its name."""
    metadata = manifest["metadata"]
    stamp = read_annotation(Stamp, manifest, STAMP_ANNOTATION) if _is_ours(owner, metadata) else None
    if stamp is None or (namespace_of(stamp.id), stamp.name) != (metadata["namespace"], metadata["name"]):
        return WorkloadView(None)
    created = stamp.adopted or stamp.admitted or parse_instant(metadata["creationTimestamp"])
    finalizers = tuple(metadata.get("finalizers") or ())
    return WorkloadView(Workload(stamp, ref_of(kind, manifest), created, held=FINALIZER in finalizers), finalizers)


def _pod(owner: str, manifest: Manifest) -> PodView | None:
    """Returns a pod with nothing but its node and its cost, unless it has ended."""
    if dig(manifest, "status", "phase") in ("Succeeded", "Failed"):
        return None
    metadata, shape = manifest["metadata"], shape_of(manifest["spec"])
    node, cost = manifest["spec"].get("nodeName") or "", pod_cost(shape)
    if not _is_ours(owner, metadata):
        return PodView(None, "", Pod("", node=node, cost=cost), shape=shape)
    pod = Pod(metadata["name"], role_of(metadata["labels"]), node, "Unknown", cost=cost)
    return PodView(attempt_key(manifest), "", pod, shape=shape)


def set_aside_of(kind: Kind, unread: Unread, owner: str, tagged: Mapping[Tag, str]) -> SetAside:
    """Returns what the snapshot says of such an object. `tagged` has the jobs whose pods lack our labels."""
    metadata, cause = unread.metadata, unread.cause
    namespace, name = metadata.get("namespace", ""), metadata["name"]
    if kind == NODE:
        return SetAside(kind.kind, cause, node=name)
    if kind in (EVENT, NAMESPACE):
        return SetAside(kind.kind, cause)
    if all(adapter.kind != kind for adapter in adapters()):
        return SetAside(kind.kind, cause, namespace, name)
    job = _job_of(kind, metadata, owner, tagged)
    node = unread.node if kind == POD and not unread.has_stand_in else ""
    if job or dig(metadata, "labels", QUEUE_LABEL):
        return SetAside(kind.kind, cause, namespace, name, job, metadata["uid"], node)
    return SetAside(kind.kind, cause, node=node)


def _job_of(kind: Kind, metadata: Manifest, owner: str, tagged: Mapping[Tag, str]) -> str:
    """Returns the id of the job that a workload or a pod is a part of. A copy under another name is no job's."""
    if _is_ours(owner, metadata):
        stamp = read_annotation(Stamp, {"metadata": metadata}, STAMP_ANNOTATION)
        return "" if stamp and stamp.name != metadata["name"] else attempt_key({"metadata": metadata})[0]
    owners = metadata.get("ownerReferences") or ()
    labels = (*(metadata.get("labels") or {}).items(), *((OWNED_BY, each.get("uid")) for each in owners))
    tags = ((metadata["namespace"], key, value) for key, value in labels if kind == POD)
    return next((tagged[tag] for tag in tags if tag in tagged), "")


def _is_ours(owner: str, metadata: Manifest) -> bool:
    return bool(dig(metadata, "labels", OWNER_LABEL) == owner)
