"""Manifests other than pods, reduced to model values. This is where env values and arguments are dropped."""

from dataclasses import replace
from typing import NamedTuple, TypeVar

import orjson

from reconciler.cluster.execute.messages import safe_event_message
from reconciler.cluster.observe.pod_views import Tag, attempt_key
from reconciler.cluster.observe.submissions import submission_view
from reconciler.model import stored
from reconciler.model.ids import name_of, namespace_of
from reconciler.model.jobs import PRIORITIES
from reconciler.model.objects import (
    FINALIZER,
    HALTED_ANNOTATION,
    INCOMPLETE_ANNOTATION,
    MARK_ANNOTATION,
    OWNER_LABEL,
    QUEUE_LABEL,
    STAMP_ANNOTATION,
    Manifest,
    dig,
    ref_of,
)
from reconciler.model.pods import Amounts, RuntimeClass, amounts
from reconciler.model.quantities import parse_resources
from reconciler.model.snapshot import Node, Submission, Taint, Workload
from reconciler.model.stamps import Halted, Mark, Stamp
from reconciler.model.times import optional_instant, parse_instant
from reconciler.workloads.adapter import Adapter
from reconciler.workloads.shapes import rules_of

T = TypeVar("T")


class NamespaceView(NamedTuple):
    uid: str
    deleted: int | None


class WorkloadView(NamedTuple):
    workload: Workload | None
    """None for one that is not ours."""
    finalizers: tuple[str, ...] = ()
    submission: Submission | None = None
    tags: tuple[Tag, ...] = ()
    part: bool = False
    """Another of our workloads owns it."""
    copy: str = ""
    """The UID of a workload whose pods are no job's from Git, even if it was copied from one, labels and all."""


def node_view(manifest: Manifest) -> Node:
    conditions = dig(manifest, "status", "conditions") or ()
    ready = any(c.get("type") == "Ready" and c.get("status") == "True" for c in conditions)
    return Node(
        name=manifest["metadata"]["name"],
        allocatable=parse_resources(dig(manifest, "status", "allocatable") or dig(manifest, "status", "capacity")),
        labels=manifest["metadata"].get("labels") or {},
        taints=tuple(Taint(t["key"], t["effect"], t.get("value") or "") for t in dig(manifest, "spec", "taints") or ()),
        usable=ready and not dig(manifest, "spec", "unschedulable"),
    )


def namespace_view(manifest: Manifest) -> NamespaceView:
    return NamespaceView(manifest["metadata"]["uid"], optional_instant(manifest["metadata"].get("deletionTimestamp")))


def limit_range_view(manifest: Manifest) -> Amounts:
    """The request that a container gets for each resource it does not name."""
    defaults: dict[str, int] = {}
    for limit in dig(manifest, "spec", "limits") or ():
        if limit.get("type") == "Container":
            for source in ("min", "max", "default", "defaultRequest"):
                defaults |= parse_resources(limit.get(source))
    return amounts(defaults)


def runtime_class_view(manifest: Manifest) -> RuntimeClass:
    overhead = amounts(parse_resources(dig(manifest, "overhead", "podFixed")))
    return RuntimeClass(overhead, rules_of(manifest.get("scheduling") or {}))


def event_view(manifest: Manifest) -> tuple[str, str, str]:
    """The UID of the object that it is about, its time and its message."""
    time = manifest.get("lastTimestamp") or manifest["metadata"].get("creationTimestamp") or ""
    return dig(manifest, "involvedObject", "uid") or "", time, safe_event_message(manifest.get("message") or "")


def workload_view(owner: str, adapter: Adapter, manifest: Manifest) -> WorkloadView:
    metadata = manifest["metadata"]
    if dig(metadata, "labels", OWNER_LABEL) != owner:
        submission = None if dig(metadata, "labels", OWNER_LABEL) else submission_view(adapter, manifest)
        return _submitted(adapter, manifest, submission, "" if metadata.get("ownerReferences") else metadata["uid"])
    stamp = read_annotation(Stamp, manifest, STAMP_ANNOTATION) or _stamp_from_labels(adapter, manifest)
    # What an operator makes of our workloads may inherit their labels. It is neither a part of ours nor a copy.
    owned = bool(owners := metadata.get("ownerReferences")) and dig(metadata, "annotations", STAMP_ANNOTATION) is None
    if owned and any(each.get("controller") for each in owners):
        return WorkloadView(None)
    if stamp and stamp.uid not in ("", metadata["uid"]):
        return _submitted(adapter, manifest, submission_view(adapter, manifest), metadata["uid"])
    if stamp is None or not (
        owned or (namespace_of(stamp.id), stamp.name) == (metadata["namespace"], metadata["name"])
    ):
        running = None if adapter.is_suspended(manifest) else submission_view(adapter, manifest)
        return _submitted(adapter, manifest, running and replace(running, copied=True), metadata["uid"])
    finalizers = tuple(metadata.get("finalizers") or ())
    workload = Workload(
        stamp=stamp,
        ref=ref_of(adapter.kind, manifest),
        created=stamp.admitted or parse_instant(metadata["creationTimestamp"]),
        pod_sets=adapter.pod_sets(manifest),
        progress=adapter.progress(manifest),
        pods_to_start=adapter.pods_to_start(manifest),
        pods_to_succeed=adapter.pods_to_succeed(manifest),
        deciding_role=adapter.deciding_role(manifest),
        server_roles=adapter.server_roles,
        leaves_pods=adapter.leaves_pods(manifest),
        fragile=adapter.is_fragile(manifest),
        suspended=adapter.is_suspended(manifest),
        incomplete=dig(metadata, "annotations", INCOMPLETE_ANNOTATION) is not None,
        mark=read_annotation(Mark, manifest, MARK_ANNOTATION),
        halted=read_annotation(Halted, manifest, HALTED_ANNOTATION),
        held=FINALIZER in finalizers,
        lacks_finalizer=FINALIZER not in finalizers,
        deleted=optional_instant(metadata.get("deletionTimestamp")),
        collecting="foregroundDeletion" in finalizers or "orphan" in finalizers,
        expires=adapter.expires(manifest),
    )
    tags = _tags(adapter, manifest) if stamp.admitted else ()
    return WorkloadView(workload, finalizers, tags=tags, part=owned, copy=metadata["uid"] if stamp.uid else "")


def _submitted(adapter: Adapter, manifest: Manifest, submission: Submission | None, copy: str) -> WorkloadView:
    return WorkloadView(None, submission=submission, tags=_tags(adapter, manifest) if submission else (), copy=copy)


def _tags(adapter: Adapter, manifest: Manifest) -> tuple[Tag, ...]:
    return tuple((manifest["metadata"]["namespace"], *tag) for tag in adapter.pod_tags(manifest))


def read_annotation(cls: type[T], manifest: Manifest, key: str) -> T | None:
    text = dig(manifest, "metadata", "annotations", key)
    try:
        return stored.load(cls, orjson.loads(text)) if text else None
    except ValueError:
        return None


def _stamp_from_labels(adapter: Adapter, manifest: Manifest) -> Stamp | None:
    """For a workload whose annotations someone has replaced: it is still ours, and still runs."""
    (job_id, run, attempt), metadata = attempt_key(manifest), manifest["metadata"]
    if not (run.isdecimal() and attempt.isdecimal()):
        return None
    queue, created = metadata["labels"].get(QUEUE_LABEL, ""), parse_instant(metadata["creationTimestamp"])
    stamp = Stamp(job_id, int(run), int(attempt), queue, created, PRIORITIES["normal"], name_of(job_id))
    # The pods of a workload from outside Git lack our labels. It must not pass for a job that Git has removed.
    from_git = any(dig(each.pod, "metadata", "labels", OWNER_LABEL) for each in adapter.templates(manifest))
    return stamp if from_git else replace(stamp, admitted=created)
