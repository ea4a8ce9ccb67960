"""Reduces a pod to its cost, its state and the attempt that it belongs to.

Of a pod that belongs to no job, only the node, the shape and the traits are kept, so its name cannot reach the status
branch.
"""

from dataclasses import replace
from typing import NamedTuple

from reconciler.cluster.observe.pods.pod_causes import cause_of
from reconciler.cluster.observe.pods.results import reported_by
from reconciler.cluster.observe.submissions import bare_pod_submission
from reconciler.model.objects import (
    ATTEMPT_LABEL,
    BARE_POD_LABEL,
    JOB_LABEL,
    JOB_TRACKING_FINALIZER,
    OWNER_LABEL,
    ROLE_LABEL,
    RUN_LABEL,
    Manifest,
    dig,
)
from reconciler.model.pod_traits import PodTraits
from reconciler.model.pods import Amounts, PodShape, pod_cost
from reconciler.model.quantities import larger, parse_resources
from reconciler.model.snapshot import Pod, Submission, Termination
from reconciler.workloads.live import instant, is_disrupted, node_fault, pod_ended
from reconciler.workloads.registry import adapter_for
from reconciler.workloads.shapes import shape_of
from reconciler.workloads.traits import traits_of_pod

AttemptKey = tuple[str, str, str]
"""A job's id, run and attempt, as labels spell them."""

Tag = tuple[str, str, str]
"""A namespace, a label and its value, which tie a pod to a workload from outside Git."""

OWNED_BY = "(owner)"
"""Stands in for the label in the tag of a pod that has none of its operator's. The value is its workload's UID."""

_JOB_UID = "batch.kubernetes.io/controller-uid"

_ROLE_LABELS = (
    ROLE_LABEL,
    "training.kubeflow.org/replica-type",
    "training.kubeflow.org/job-role",
    "jobset.sigs.k8s.io/replicatedjob-name",
    "spark-role",
    "volcano.sh/task-spec",
    "paddle-res-type",
)
"""The labels that give a pod's role. A pod from outside Git lacks ours, and may have its operator's."""


class PodView(NamedTuple):
    """What the cache keeps of one pod."""

    attempt: AttemptKey | None
    """The attempt that its labels name, or None if it does not carry this installation's label."""
    controller: str
    """The UID of its first owner, if it has one."""
    pod: Pod
    tags: tuple[Tag, ...] = ()
    """The labels that may tie it to a workload from outside Git."""
    submission: Submission | None = None
    """The job that it is by itself, if it is a bare Pod from outside Git."""
    shape: PodShape = PodShape()
    deleted: bool = False
    """These two are for ResourceQuotas."""
    uid: str = ""
    traits: PodTraits | None = None
    """They count if it turns out to belong to no workload. A pod that has ended has none."""


def pod_view(owner: str, tag_keys: frozenset[str], manifest: Manifest) -> PodView | None:
    """Returns a pod's view, or None if it belongs to no job and has ended.

    `tag_keys` are the labels by which operators tie pods to their workloads.
    """
    metadata, status = manifest["metadata"], manifest.get("status") or {}
    labels, node = metadata.get("labels") or {}, manifest["spec"].get("nodeName") or ""
    phase = _phase(manifest)
    ours = labels.get(OWNER_LABEL) == owner
    tags = tuple((metadata["namespace"], key, labels[key]) for key in sorted(tag_keys & labels.keys()))
    if tags and not ours and not metadata.get("ownerReferences") and _JOB_UID in labels:
        # A Job may be deleted without its pods, and a later Job of its name is not theirs.
        tags = ((metadata["namespace"], OWNED_BY, labels[_JOB_UID]),)
    if not ours and not tags:
        workloads = filter(adapter_for, metadata.get("ownerReferences") or ())
        tags = tuple((metadata["namespace"], OWNED_BY, each.get("uid", "")) for each in workloads)
    submission = None if tags else bare_pod_submission(manifest)
    shape, deleted = shape_of(manifest["spec"]), "deletionTimestamp" in metadata
    if not ours and not tags and not submission:
        if phase in ("Succeeded", "Failed"):
            return None
        pod = Pod("", node=node, cost=_live_cost(manifest, shape))
        return PodView(None, "", pod, shape=shape, deleted=deleted, traits=traits_of_pod(manifest))
    interrupted = _is_interrupted(manifest)
    cause = cause_of(manifest, interrupted=interrupted)
    owners = metadata.get("ownerReferences") or ()
    has_ended, termination = phase in ("Succeeded", "Failed"), _termination(metadata)
    pod = Pod(
        name=metadata["name"],
        role=role_of(labels),
        node=node,
        phase=phase,
        reason=cause.reason,
        exit_code=cause.exit_code,
        detail=cause.detail,
        main_exit_code=cause.main_exit_code,
        cost=_live_cost(manifest, shape),
        interrupted=interrupted,
        disrupted=is_disrupted(manifest),
        node_fault=node_fault(manifest),
        unschedulable=_unschedulable_since(manifest),
        orphaned=not owners and BARE_POD_LABEL not in labels,
        ended=pod_ended(manifest) or _refused_at(manifest),
        terminating=None if has_ended else termination,
        awaits_removal=termination.uid if has_ended and termination and not termination.forced else "",
    )
    if any(reported := reported_by(manifest)):
        pod = replace(pod, result=reported.numbers, result_note=reported.note)
    if phase in ("Pending", "Running") and status.get("initContainerStatuses"):
        pod = _with_init_containers(pod, manifest)
    attempt, controller = attempt_key(manifest) if ours else None, owners[0]["uid"] if owners else ""
    traits = None if has_ended else traits_of_pod(manifest)
    return PodView(attempt, controller, pod, tags, submission, shape, deleted, metadata["uid"], traits)


def role_of(labels: Manifest) -> str:
    """Returns the role that a pod's labels give, or an empty string."""
    return next((labels[key] for key in _ROLE_LABELS if key in labels), "")


def attempt_key(manifest: Manifest) -> AttemptKey:
    """Returns the attempt that the labels of a pod or a workload name."""
    labels = manifest["metadata"].get("labels") or {}
    job_id = f"{manifest['metadata'].get('namespace')}/{labels.get(JOB_LABEL)}"
    return job_id, labels.get(RUN_LABEL, ""), labels.get(ATTEMPT_LABEL, "")


def _phase(pod: Manifest) -> str:
    """Returns a pod's phase, which is Failed for a bare Pod that was deleted by force before it succeeded.

    Such a Pod would be gone but for our finalizer, and its node may never report again.
    """
    metadata, phase = pod["metadata"], dig(pod, "status", "phase") or "Pending"
    is_forced = dig(metadata, "labels", BARE_POD_LABEL) and metadata.get("deletionGracePeriodSeconds") == 0
    return "Failed" if is_forced and phase != "Succeeded" else phase


def _refused_at(pod: Manifest) -> int | None:
    """Returns when a pod failed that never had a container, which is when its kubelet took it up."""
    status = pod.get("status") or {}
    if status.get("phase") != "Failed" or container_statuses(status):
        return None
    return instant(status.get("startTime") or pod["metadata"].get("creationTimestamp"))


def _termination(metadata: Manifest) -> Termination | None:
    grace_ends = instant(metadata.get("deletionTimestamp"))
    if grace_ends is None:
        return None
    # A deletion by force is not complete until the Job controller's finalizer is off too.
    is_tracked = JOB_TRACKING_FINALIZER in (metadata.get("finalizers") or ())
    is_forced = metadata.get("deletionGracePeriodSeconds") == 0 and not is_tracked
    return Termination(grace_ends, metadata["uid"], forced=is_forced)


def container_statuses(status: Manifest) -> list[Manifest]:
    """Returns the statuses of a pod's init containers, and then those of the others."""
    return [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]


def _with_init_containers(pod: Pod, manifest: Manifest) -> Pod:
    """Returns the pod with the progress of its init containers.

    Sidecars are left out: they are listed among the init containers, but run whether or not the pod gets anywhere.
    """
    declared = manifest["spec"].get("initContainers") or ()
    sidecars = {each.get("name") for each in declared if each.get("restartPolicy") == "Always"}
    statuses = [each for each in manifest["status"]["initContainerStatuses"] if each.get("name") not in sidecars]
    states = [each.get("state") or {} for each in statuses]
    successes = (state["terminated"] for state in states if dig(state, "terminated", "exitCode") == 0)
    times = (instant(each.get("finishedAt")) for each in successes)
    restarted = any(each.get("restartCount") for each in statuses)
    has_run = restarted or any("running" in state or "terminated" in state for state in states)
    return replace(
        pod,
        initializing=any("running" in state for state in states),
        initialized=max(filter(None, times), default=None),
        has_run=has_run and pod.phase == "Pending",
    )


def _live_cost(pod: Manifest, shape: PodShape) -> Amounts:
    """Returns what a pod takes of its node.

    While a pod is being resized, each container holds the larger of what it asks for and what it has.
    """
    spec, status = pod["spec"], pod.get("status") or {}
    has = {s.get("name"): s for s in container_statuses(status) if s.get("resources") or s.get("allocatedResources")}
    if not has:
        return pod_cost(shape)
    conditions = status.get("conditions") or ()
    infeasible = any(c.get("type") == "PodResizePending" and c.get("reason") == "Infeasible" for c in conditions)

    def resized(container: Manifest) -> Manifest:
        actual = has.get(container.get("name"))
        if actual is None:
            return container
        held = larger(
            parse_resources(dig(actual, "resources", "requests")), parse_resources(actual.get("allocatedResources"))
        )
        asked = parse_resources(dig(container, "resources", "requests"))
        requests = {**asked, **held} if infeasible else larger(asked, held)
        return {**container, "resources": {"requests": {name: f"{amount}m" for name, amount in requests.items()}}}

    lists = {key: [resized(container) for container in spec.get(key) or ()] for key in ("initContainers", "containers")}
    return pod_cost(shape_of({**spec, **lists}))


def _condition(status: Manifest, name: str, value: str) -> Manifest | None:
    return next((c for c in status.get("conditions") or () if (c.get("type"), c.get("status")) == (name, value)), None)


def _unschedulable_since(pod: Manifest) -> int | None:
    condition = _condition(pod.get("status") or {}, "PodScheduled", "False")
    if condition is None or condition.get("reason") != "Unschedulable" or pod["spec"].get("nodeName"):
        return None
    return instant(condition.get("lastTransitionTime") or pod["metadata"].get("creationTimestamp"))


def _is_interrupted(pod: Manifest) -> bool:
    """True if the cluster disrupted the pod, or it was deleted before all of its containers had ended."""
    metadata, status = pod["metadata"], pod.get("status") or {}
    if is_disrupted(pod):
        return True
    deadline = instant(metadata.get("deletionTimestamp"))
    if deadline is None:
        return False
    # The timestamp is the end of the grace period, and not the time of the request.
    asked = deadline - (metadata.get("deletionGracePeriodSeconds") or 0)
    ends = [instant(dig(s, "state", "terminated", "finishedAt")) for s in status.get("containerStatuses") or ()]
    return not ends or any(end is None or end >= asked for end in ends)
