"""Reads submissions, and makes the patches that admit, suspend and hand them back.

A submission is a workload that someone created outside Git with a queue's label. It is started by clearing the field
that suspends it, and stopped by setting that again. It is never deleted or pinned to nodes.
"""

from dataclasses import replace

from reconciler.cluster.api import Api, Rejected
from reconciler.cluster.observe.kueue import why_kueue_holds
from reconciler.model.jobs import PRIORITIES
from reconciler.model.objects import (
    BARE_POD_LABEL,
    FINALIZER,
    HALTED_ANNOTATION,
    KUBE_QUEUE_SUSPEND,
    MARK_ANNOTATION,
    OWNER_LABEL,
    POD,
    PREFIX,
    QUEUE_LABEL,
    STAMP_ANNOTATION,
    Manifest,
    dig,
    ref_of,
)
from reconciler.model.phases import FINAL, Phase
from reconciler.model.pods import PodSet
from reconciler.model.runtimes import RUNTIME_ANNOTATION, TRAIN_JOB
from reconciler.model.sessions import is_session, last_heartbeat
from reconciler.model.snapshot import EditedOptions, Submission, Workload
from reconciler.model.stamps import Stamp
from reconciler.model.times import parse_instant
from reconciler.workloads.adapter import Adapter
from reconciler.workloads.launch import annotation, attempt_labels
from reconciler.workloads.live import instant, maps
from reconciler.workloads.merging import within
from reconciler.workloads.registry import adapter_for, adapter_of
from reconciler.workloads.run_options import (
    own_deadline,
    stated_flavors,
    stated_notify,
    stated_run_options,
    stated_topology,
    stated_user,
)
from reconciler.workloads.samples import pod_key
from reconciler.workloads.topology import broken_rules_of_submission, pod_sets_of
from reconciler.workloads.traits import traits_of

_MAX_LABEL = 63
"""The longest value that a label may have. A submission's name becomes one when it is admitted."""
_RESUMED = ("Suspended", "False")


def submission_view(adapter: Adapter, manifest: Manifest) -> Submission | None:
    """Returns the submission that a workload is, or None if it is not one.

    One that cannot be admitted is returned too, with the reason in its `trouble`.
    """
    metadata = manifest["metadata"]
    labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
    if QUEUE_LABEL not in labels or metadata.get("deletionTimestamp"):
        return None
    # What an operator makes of a workload may inherit its labels. A CronJob's Jobs are workloads of their own.
    if any(map(adapter_for, metadata.get("ownerReferences") or ())):
        return None
    progress = adapter.progress(manifest)
    if progress.phase in FINAL and adapter.is_suspended(manifest):
        return None
    trouble = user = ""
    flavors: tuple[str, ...] = ()
    topology = notify = None
    try:
        user = stated_user(annotations)
        flavors, topology = stated_flavors(annotations), stated_topology(annotations)
        notify = stated_notify(annotations)
        priority, time_limit, preemptible = stated_run_options(annotations)
    except ValueError as error:
        trouble, priority, time_limit, preemptible = str(error), PRIORITIES["normal"], None, True
    if not (pod_sets := readable_pod_sets(pod_sets_of(adapter, manifest))):
        trouble = "it has no pods, or their templates cannot be read"
    trouble = adapter.why_refused(manifest) or why_kueue_holds(adapter, manifest) or trouble
    if len(metadata["name"]) > _MAX_LABEL:
        trouble = f"its name has more than {_MAX_LABEL} characters"
    is_held, session = is_held_back(adapter, manifest), is_session(adapter.kind, manifest)
    return Submission(
        ref=ref_of(adapter.kind, manifest),
        queue=labels[QUEUE_LABEL],
        created=parse_instant(metadata["creationTimestamp"]),
        pod_sets=pod_sets,
        suspended=is_held,
        annotated=KUBE_QUEUE_SUSPEND in annotations,
        priority=priority,
        time_limit=time_limit,
        deadline=own_deadline(manifest),
        preemptible=preemptible,
        trouble=adapter.why_not_suspendable(manifest) or trouble or adapter.why_gpus_are_uncounted(manifest),
        blank=adapter.kind.api_version.startswith("kubeflow.org/") and not dig(manifest, "status", "conditions"),
        grace=adapter.grace_period(manifest),
        labels=_own_labels(manifest),
        user=user,
        flavors=flavors,
        notify=notify,
        topology=topology,
        broken_rules=broken_rules_of_submission(adapter, manifest) if pod_sets and is_held else (),
        session=session,
        heartbeat=last_heartbeat(manifest) if session else None,
        progress=progress,
        started=_started(manifest),
        pod_key=pod_key(labels[QUEUE_LABEL], [(adapter, manifest)]) if pod_sets and is_held else "",
        traits=traits_of(adapter, manifest) if pod_sets else (),
    )


def edited_options(manifest: Manifest, stamp: Stamp) -> EditedOptions | None:
    """Returns the options that a released submission states, if they are not those of its stamp.

    It is None for any other workload: Git has the options of its own jobs, and none apply to one that skipped the line.
    """
    if not (stamp.admitted and stamp.uid) or stamp.adopted is not None or stamp.skipped_line:
        return None
    annotations = manifest["metadata"].get("annotations") or {}
    try:
        priority, time_limit, preemptible = stated_run_options(annotations)
        user = stated_user(annotations) or stamp.user
    except ValueError as error:
        return EditedOptions(stamp.priority, trouble=str(error))
    stated = priority, time_limit, own_deadline(manifest), preemptible
    if stated == (stamp.priority, stamp.own_time_limit, stamp.deadline, stamp.preemptible) and user == stamp.user:
        return None
    return EditedOptions(*stated, _own_labels(manifest), user=user)


def _own_labels(manifest: Manifest) -> dict[str, str]:
    """Returns the labels that a workload's submitter gave it."""
    return {key: value for key, value in manifest["metadata"]["labels"].items() if not key.startswith(PREFIX)}


def is_held_back(adapter: Adapter, manifest: Manifest) -> bool:
    """True if a workload runs no pods until it is released, by its kind's own flag or by kube-queue's annotation."""
    if adapter.is_suspended(manifest):
        return True
    # Only a patched operator heeds the annotation. Under any other the job runs, and has to be charged.
    is_annotated = KUBE_QUEUE_SUSPEND in (manifest["metadata"].get("annotations") or {})
    return is_annotated and adapter.progress(manifest).phase is Phase.STARTING


def _started(manifest: Manifest) -> int | None:
    """Returns when the workload last began to run, if its status tells."""
    conditions = maps(dig(manifest, "status", "conditions"))
    resumed = (c.get("lastTransitionTime") for c in conditions if (c.get("type"), c.get("status")) == _RESUMED)
    return instant(dig(manifest, "status", "startTime") or next(resumed, None))


def bare_pod_submission(manifest: Manifest) -> Submission | None:
    """Returns the submission that a labelled Pod with no controller is, or None for any other pod.

    A Pod that a scheduling gate holds back counts only once it is let go.
    """
    metadata, adapter = manifest["metadata"], adapter_of(POD)
    labels = metadata.get("labels") or {}
    if QUEUE_LABEL not in labels or OWNER_LABEL in labels or adapter.is_suspended(manifest):
        return None
    if any(owner.get("controller") for owner in metadata.get("ownerReferences") or ()):
        return None
    return submission_view(adapter, manifest)


def readable_pod_sets(pod_sets: tuple[PodSet, ...]) -> tuple[PodSet, ...]:
    """Returns the pod sets if all of them are well-formed, and otherwise none.

    No schema may have checked them, and they are stored with the records.
    """
    for shape in (each.shape for each in pod_sets):
        rules = [rule for term in shape.rules.affinity for rule in term]
        words = (
            shape.runtime_class or "",
            *(word for pair in shape.rules.selector for word in pair),
            *(word for t in shape.rules.tolerations for word in (t.key, t.operator, t.value, t.effect)),
            *(word for rule in rules for word in (rule.key, rule.operator, *rule.values)),
        )
        stated = (shape.pod_requests, shape.pod_limits, shape.overhead, *(each.requests for each in shape.containers))
        negative = any(amount < 0 for amounts in stated for _, amount in amounts)
        if negative or all(each.init for each in shape.containers) or not all(isinstance(word, str) for word in words):
            return ()
    return pod_sets


def admission_patch(adapter: Adapter, manifest: Manifest, stamp: Stamp, owner: str) -> Manifest:
    """Returns the patch that stamps a submission as ours and resumes it.

    One patch does both, so it never runs unrecorded.
    """
    finalizers = [each for each in manifest["metadata"].get("finalizers") or () if each != FINALIZER]
    stamp = replace(stamp, uid=manifest["metadata"]["uid"])
    outline = dig(manifest, "metadata", "annotations", RUNTIME_ANNOTATION)
    runtime = {RUNTIME_ANNOTATION: outline} if adapter.kind == TRAIN_JOB else {}
    bare = {BARE_POD_LABEL: "true"} if adapter.kind == POD else {}
    metadata = {
        "labels": attempt_labels(stamp) | {OWNER_LABEL: owner} | bare,
        "annotations": {
            STAMP_ANNOTATION: annotation(stamp),
            MARK_ANNOTATION: None,
            HALTED_ANNOTATION: None,
            KUBE_QUEUE_SUSPEND: None,
            **runtime,
        },
        "finalizers": [*finalizers, FINALIZER],
    }
    return {"metadata": metadata} | (adapter.resuming() if adapter.is_suspended(manifest) else {})


def suspend(api: Api, workload: Workload, annotations: Manifest) -> Manifest:
    """Suspends an admitted submission and adds the annotations. Raises Rejected if it does not stay suspended."""
    adapter = adapter_of(workload.ref.kind)
    if adapter.suspension:
        kube_queue = {KUBE_QUEUE_SUSPEND: "true"} if workload.stamp.annotated else {}
        patch = {"metadata": {"annotations": annotations | kube_queue}} | suspension_patch(adapter)
        patched = api.patch(workload.ref, patch)
        if adapter.is_suspended(patched):
            return patched
    raise Rejected(422, "the cluster does not keep it suspended, so it runs on. Upgrade its operator, or delete it")


def hand_back_metadata(stamp: Stamp) -> Manifest:
    """Returns the metadata patch that leaves a workload only its queue label, so that it is a submission again."""
    labels = dict.fromkeys((attempt_labels(stamp).keys() | {OWNER_LABEL}) - {QUEUE_LABEL})
    return {"labels": labels, "annotations": dict.fromkeys((STAMP_ANNOTATION, MARK_ANNOTATION, RUNTIME_ANNOTATION))}


def suspension_patch(adapter: Adapter) -> Manifest:
    """Returns the patch that sets the kind's own suspend field."""
    patch: Manifest = {}
    within(patch, *adapter.suspension[:-1])[adapter.suspension[-1]] = True
    return patch
