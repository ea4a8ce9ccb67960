"""Reduces manifests other than pods to model values.

Env values and arguments are dropped here, as they may be secret.
"""

from dataclasses import replace
from typing import NamedTuple, TypeVar

import orjson

from reconciler.cluster.messages import safe_event_message
from reconciler.cluster.observe.disruption_budgets import pod_selectors
from reconciler.cluster.observe.kueue import is_suspended_by_kueue
from reconciler.cluster.observe.pods.pod_views import OWNED_BY, Tag, attempt_key
from reconciler.cluster.observe.submissions import edited_options, submission_view
from reconciler.model import stored
from reconciler.model.jobs import PRIORITIES, name_of, namespace_of
from reconciler.model.objects import (
    FINALIZER,
    HALTED_ANNOTATION,
    INCOMPLETE_ANNOTATION,
    MARK_ANNOTATION,
    ON_REMOVE_ANNOTATION,
    OWNER_LABEL,
    QUEUE_LABEL,
    QUEUE_UNIT,
    STAMP_ANNOTATION,
    SYSTEM_NAMESPACE,
    VOLCANO_COMMAND,
    VOLUME_LABEL,
    Kind,
    Manifest,
    Ref,
    dig,
    ref_of,
)
from reconciler.model.phases import Phase
from reconciler.model.pod_traits import NAMESPACE_NAME_LABEL, Labels
from reconciler.model.pods import RuntimeClass, amounts
from reconciler.model.quantities import is_extended, parse_resources
from reconciler.model.sessions import last_heartbeat
from reconciler.model.snapshot import ManagedObject, Node, Submission, Taint, Workload
from reconciler.model.stamps import Halted, Mark, Stamp
from reconciler.model.times import parse_instant
from reconciler.workloads.adapter import Adapter
from reconciler.workloads.backends import SETTINGS
from reconciler.workloads.live import instant, maps, text, true_conditions
from reconciler.workloads.shapes import rules_of
from reconciler.workloads.topology import pod_sets_of
from reconciler.workloads.traits import hashed_labels, traits_of

T = TypeVar("T")

PVC_PROTECTION = "kubernetes.io/pvc-protection"
"""Kubernetes' own finalizer, which keeps a deleted claim while a pod uses it."""


class NamespaceView(NamedTuple):
    """A namespace's UID, and when it was deleted if it is terminating."""

    uid: str
    deleted: int | None
    marks: int = 0
    """A hash of its labels and annotations, which decide how its pods are admitted."""
    labels: Labels = ()
    """Its labels, but for the one that repeats its name."""


class WorkloadView(NamedTuple):
    """What the cache keeps of one object of a workload kind, whoever made it."""

    workload: Workload | None
    """The attempt that it is, or None if it is not this installation's."""
    finalizers: tuple[str, ...] = ()
    submission: Submission | None = None
    """The job that it asks to be, if it comes from outside Git and names a queue."""
    tags: tuple[Tag, ...] = ()
    """The labels by which its pods are found, if it comes from outside Git."""
    part: bool = False
    """Whether another of our workloads owns it."""
    copy: str = ""
    """Its UID, if its pods belong to no job from Git. They may have such a job's labels, if it was copied from one."""
    train_job: bytes = b""
    """A submitted TrainJob as JSON, which is read again once its runtime is known. It never enters a snapshot."""
    made_for: tuple[str, str] | None = None
    """For a TrainJob's JobSet, the UID of that TrainJob and the outline of this JobSet."""


def node_view(manifest: Manifest) -> Node:
    ready = next((each for each in maps(dig(manifest, "status", "conditions")) if each.get("type") == "Ready"), {})
    is_ready = ready.get("status") == "True"
    capacity = parse_resources(dig(manifest, "status", "capacity"))
    allocatable = parse_resources(dig(manifest, "status", "allocatable")) or capacity
    return Node(
        name=manifest["metadata"]["name"],
        allocatable=allocatable,
        labels=manifest["metadata"].get("labels") or {},
        taints=tuple(Taint(t["key"], t["effect"], t.get("value") or "") for t in dig(manifest, "spec", "taints") or ()),
        usable=is_ready and not dig(manifest, "spec", "unschedulable"),
        down_since=None if is_ready else instant(ready.get("lastTransitionTime")) or 0,
        devices={name: n for name, n in capacity.items() if is_extended(name) and n > allocatable.get(name, 0)},
    )


def namespace_view(manifest: Manifest) -> NamespaceView:
    metadata = manifest["metadata"]
    marks = hash(orjson.dumps([metadata.get("labels"), metadata.get("annotations")]))
    labels = {key: value for key, value in (metadata.get("labels") or {}).items() if key != NAMESPACE_NAME_LABEL}
    return NamespaceView(metadata["uid"], instant(metadata.get("deletionTimestamp")), marks, hashed_labels(labels))


def runtime_class_view(manifest: Manifest) -> RuntimeClass:
    overhead = amounts(parse_resources(dig(manifest, "overhead", "podFixed")))
    return RuntimeClass(overhead, rules_of(manifest.get("scheduling") or {}))


def event_view(manifest: Manifest) -> tuple[str, str, str]:
    """Returns the UID of the object that an Event is about, its time, and what is safe to show of its message."""
    time = manifest.get("lastTimestamp") or manifest["metadata"].get("creationTimestamp") or ""
    return dig(manifest, "involvedObject", "uid") or "", time, safe_event_message(manifest.get("message") or "")


def workload_view(owner: str, adapter: Adapter, manifest: Manifest) -> WorkloadView:
    """Returns the view of a workload: an attempt of ours, a part of one, a submission, a copy, or another's."""
    metadata = manifest["metadata"]
    if dig(metadata, "labels", OWNER_LABEL) != owner:
        submission = None if dig(metadata, "labels", OWNER_LABEL) else submission_view(adapter, manifest)
        return _foreign_view(adapter, manifest, submission, "" if metadata.get("ownerReferences") else metadata["uid"])
    stamp = read_annotation(Stamp, manifest, STAMP_ANNOTATION) or _stamp_from_labels(adapter, manifest)
    # What an operator makes of our workloads may inherit their labels. It is neither a part of ours nor a copy.
    owners = metadata.get("ownerReferences") or ()
    owned = bool(owners) and dig(metadata, "annotations", STAMP_ANNOTATION) is None
    if owned and any(each.get("controller") for each in owners):
        return WorkloadView(None)
    # A stamp with another object's UID was copied from an admitted submission.
    if stamp and stamp.uid not in ("", metadata["uid"]):
        return _foreign_view(adapter, manifest, submission_view(adapter, manifest), metadata["uid"])
    # An object under another name than its stamp gives is a copy of a job from Git.
    if stamp is None or not (
        owned or (namespace_of(stamp.id), stamp.name) == (metadata["namespace"], metadata["name"])
    ):
        running = None if adapter.is_suspended(manifest) else submission_view(adapter, manifest)
        return _foreign_view(adapter, manifest, running and replace(running, copied=True), metadata["uid"])
    finalizers = tuple(metadata.get("finalizers") or ())
    progress = adapter.progress(manifest)
    workload = Workload(
        stamp=stamp,
        ref=ref_of(adapter.kind, manifest),
        created=stamp.adopted or stamp.admitted or parse_instant(metadata["creationTimestamp"]),
        pod_sets=pod_sets_of(adapter, manifest),
        progress=progress,
        restarts_in_place=progress.phase is Phase.FAILED and _restarts_in_place(adapter, manifest),
        pods_to_start=adapter.pods_to_start(manifest),
        pods_to_succeed=adapter.pods_to_succeed(manifest),
        deciding_role=adapter.deciding_role(manifest),
        server_roles=adapter.server_roles,
        leaves_pods=adapter.leaves_pods(manifest),
        fragile=adapter.is_fragile(manifest),
        vital_roles=adapter.vital_roles(manifest),
        replaces_at_once=adapter.replaces_terminating_pods(manifest),
        pods_left=adapter.pods_left(manifest),
        run_once_roles=adapter.run_once_roles(manifest),
        suspended=adapter.is_suspended(manifest),
        suspended_at=_suspended_at(manifest) if adapter.is_suspended(manifest) else None,
        suspended_by_kueue=is_suspended_by_kueue(adapter, manifest, from_git=not (stamp.admitted or stamp.uid)),
        incomplete=dig(metadata, "annotations", INCOMPLETE_ANNOTATION) is not None,
        mark=read_annotation(Mark, manifest, MARK_ANNOTATION),
        halted=read_annotation(Halted, manifest, HALTED_ANNOTATION),
        held=FINALIZER in finalizers,
        lacks_finalizer=FINALIZER not in finalizers,
        deleted=instant(metadata.get("deletionTimestamp")),
        collecting="foregroundDeletion" in finalizers or "orphan" in finalizers,
        # A session is deleted by its client, long before its TTL would do that.
        expires=adapter.expires(manifest) and not stamp.session,
        edited=edited_options(manifest, stamp),
        heartbeat=last_heartbeat(manifest) if stamp.session else None,
        traits=traits_of(adapter, manifest),
        pod_selectors=() if stamp.preemptible else pod_selectors(owner, adapter, manifest, stamp),
    )
    lacks_our_labels = stamp.admitted or stamp.adopted is not None or not adapter.labels_its_pods(manifest)
    tags = _tags(adapter, manifest) if lacks_our_labels else ()
    return WorkloadView(workload, finalizers, tags=tags, part=owned, copy=metadata["uid"] if stamp.uid else "")


def _restarts_in_place(adapter: Adapter, manifest: Manifest) -> bool:
    return any(dig(each.pod, "spec", "restartPolicy") == "OnFailure" for each in adapter.templates(manifest))


def _suspended_at(manifest: Manifest) -> int | None:
    return instant(dig(true_conditions(manifest), "Suspended", "lastTransitionTime"))


def _foreign_view(adapter: Adapter, manifest: Manifest, submission: Submission | None, copy: str) -> WorkloadView:
    """Returns the view of a workload that is not an attempt of ours."""
    return WorkloadView(None, submission=submission, tags=_tags(adapter, manifest) if submission else (), copy=copy)


def _tags(adapter: Adapter, manifest: Manifest) -> tuple[Tag, ...]:
    metadata = manifest["metadata"]
    return tuple((metadata["namespace"], *tag) for tag in (*adapter.pod_tags(manifest), (OWNED_BY, metadata["uid"])))


def managed_object_view(owner: str, kind: Kind, manifest: Manifest) -> ManagedObject:
    """Returns a back-end queue, a QueueUnit or a Volume's storage, with only the fields that this product sets."""
    metadata, spec = manifest["metadata"], manifest.get("spec") or {}
    ref, ours = replace(ref_of(kind, manifest), version=""), dig(metadata, "labels", OWNER_LABEL) == owner
    deleted = instant(metadata.get("deletionTimestamp"))
    if kind == QUEUE_UNIT:
        consumer = next((each.get("uid") for each in maps(metadata.get("ownerReferences"))), "")
        stated = {"consumer": consumer, "priority": dig(spec, "priority"), "resource": dig(spec, "resource")}
        return ManagedObject(ref, ours, stated if ours else {}, text(dig(manifest, "status", "phase")), deleted)
    if kind in SETTINGS:
        settings = {key: spec[key] for key in SETTINGS[kind] if key in spec and ours}
        return ManagedObject(ref, ours, settings, dig(manifest, "status", "state") or "", deleted)
    on_remove = dig(metadata, "annotations", ON_REMOVE_ANNOTATION)
    protected = "Protected" if deleted and PVC_PROTECTION in (metadata.get("finalizers") or ()) else ""
    return ManagedObject(
        ref, ours, {"volume": dig(metadata, "labels", VOLUME_LABEL), "onRemove": on_remove}, protected, deleted
    )


def command_ref(queue: Ref) -> Ref:
    """Returns the ref of the Command that opens or closes a Volcano queue.

    Each queue has one such name, so that a command that Volcano has yet to take is not given again.
    """
    return Ref(VOLCANO_COMMAND, SYSTEM_NAMESPACE, f"queue-{queue.name}")


def read_annotation(cls: type[T], manifest: Manifest, key: str) -> T | None:
    """Returns the value stored in an annotation, or None if it is missing or damaged."""
    value = dig(manifest, "metadata", "annotations", key)
    try:
        return stored.load(cls, orjson.loads(value)) if value else None
    except ValueError:
        return None


def _stamp_from_labels(adapter: Adapter, manifest: Manifest) -> Stamp | None:
    """Returns a stamp made from a workload's labels, or None if they name no attempt.

    This is for a workload whose annotations someone has replaced. It is still ours, and still runs.
    """
    (job_id, run, attempt), metadata = attempt_key(manifest), manifest["metadata"]
    if not (run.isdecimal() and attempt.isdecimal()):
        return None
    queue, created = metadata["labels"].get(QUEUE_LABEL, ""), parse_instant(metadata["creationTimestamp"])
    stamp = Stamp(job_id, int(run), int(attempt), queue, created, PRIORITIES["normal"], name_of(job_id))
    # The pods of a workload from outside Git lack our labels. It must not pass for a job that Git has removed.
    from_git = any(dig(each.pod, "metadata", "labels", OWNER_LABEL) for each in adapter.templates(manifest))
    return stamp if from_git else replace(stamp, admitted=created)


def newest(first: Workload | None, second: Workload) -> Workload:
    """The workload that counts, of two of one job: the later attempt, or the one whose create was answered."""
    return max((first or second, second), key=lambda each: (each.stamp.run, each.stamp.attempt, bool(each.ref.uid)))
