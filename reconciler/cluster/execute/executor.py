"""The executor, which reads one cluster and applies a plan's steps to it, through the real or the simulated API."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from reconciler.cluster.api import Api, Outdated, Propagation, Rejected, ignoring, read_object
from reconciler.cluster.execute.creates import RETRY_REFUSED_AFTER, Creates
from reconciler.cluster.execute.live_pods import LivePods
from reconciler.cluster.execute.pod_probe import PodProbe
from reconciler.cluster.execute.replacing import delete_workload, propagation_for
from reconciler.cluster.execute.retries import Retries
from reconciler.cluster.execute.set_aside_jobs import SetAsideJobs
from reconciler.cluster.leader.status_anchor import StatusAnchor, read_anchor, write_anchor
from reconciler.cluster.observe.adoptables import adoption_patch, why_not_adoptable
from reconciler.cluster.observe.cache import ClusterCache
from reconciler.cluster.observe.submissions import admission_patch, hand_back_metadata, suspend
from reconciler.cluster.observe.views import PVC_PROTECTION, command_ref
from reconciler.model.containment import Contained, contain
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.features import missing_rule
from reconciler.model.objects import (
    CLAIM,
    DISRUPTION_BUDGET,
    FINALIZER,
    HALTED_ANNOTATION,
    JOB_TRACKING_FINALIZER,
    MARK_ANNOTATION,
    OWNER_LABEL,
    POD,
    QUEUE_LABEL,
    STAMP_ANNOTATION,
    Manifest,
    Ref,
    dig,
    object_reference,
    ref_of,
)
from reconciler.model.plan import (
    Adopt,
    CleanUp,
    Complete,
    Evict,
    ForceDelete,
    Halt,
    Hold,
    Start,
    Step,
    Stop,
    SyncStep,
    Update,
    job_of,
)
from reconciler.model.snapshot import Snapshot, Workload
from reconciler.model.stamps import Mark
from reconciler.workloads.backends import holds
from reconciler.workloads.launch import annotation
from reconciler.workloads.registry import adapter_of

T = TypeVar("T")


class Applied(NamedTuple):
    """The result of applying steps: those that were done, and why the others were not."""

    done: list[Step]
    failures: dict[str, ReconcilerError]
    """The error of each step that failed, by job id or by the name of the managed object."""


class ClusterExecutor:
    """Reads one cluster and applies a plan's steps to it, for one installation.

    Every reply to a write goes into the cache, so the next snapshot shows what this pass did.
    """

    def __init__(
        self, api: Api, owner: str, clock: Callable[[], int], on_change: Callable[[], None] | None, writers: int
    ) -> None:
        """With `on_change`, the cluster is watched. `writers` is the most steps that are sent at once."""
        self.api, self._owner, self._writers = api, owner, writers
        self.cache = ClusterCache(api, owner, clock, on_change)
        self.creates = Creates(api, self.cache, owner, clock)
        self.pods = PodProbe(api, self.cache, owner, clock, on_change)
        self.retries = Retries()
        self._live_pods = LivePods(api, self.cache, clock)
        self._set_aside = SetAsideJobs(clock)
        self._backs_off = on_change is not None and writers > 1
        """Whether a step that got no answer waits before its next try, which it does only under `run`.

        A single command tries a few times at once and reports, and a simulation has no real time to wait in.
        """

    def snapshot(self) -> Snapshot:
        """Returns the cluster's state, in which each create that has no answer yet counts as a workload."""
        snapshot = self.cache.snapshot(self.creates.placeholders())
        disabled = (*snapshot.disabled, *self.creates.submitted.disabled())
        return self._set_aside.added_to(replace(snapshot, refusals=self.creates.refusals(), disabled=disabled))

    def apply(self, steps: Sequence[Step]) -> Applied:
        """Applies the steps, and sends each unanswered create again. A step that fails stops no other.

        Managed objects go first and in order, since jobs need their back-end queues, and those need their parents.
        Pods that lack their job's labels get them last.
        """
        sync_steps = [step for step in steps if isinstance(step, SyncStep)]
        job_steps = [*self.creates.unanswered(), *(step for step in steps if not isinstance(step, SyncStep))]
        errors = [_error_of(self._apply_with_backoff, step) for step in sync_steps]
        self.creates.volcano_queues.note(zip(sync_steps, errors, strict=True))
        errors += self._in_parallel(self._apply_with_backoff, job_steps)
        self._in_parallel(self._live_pods.label, self._live_pods.unlabelled())
        results = list(zip([*sync_steps, *job_steps], errors, strict=True))
        failures = {job_of(step): error for step, error in results if error}
        # A Volcano Queue may be written twice in a pass, and its last write sets all that the first was to.
        last_writes = {job_of(step): error for step, error in results[: len(sync_steps)]}
        failures = {key: error for key, error in failures.items() if last_writes.get(key, error)}
        self.retries.keep_only(set(failures))
        return Applied([step for step, error in results if error is None], failures)

    def release(self, workloads: Sequence[Workload]) -> dict[str, ReconcilerError]:
        """Takes the finalizer off workloads whose outcome has been pushed. Returns the failures, by job id."""
        errors = self._in_parallel(self._contained_release, workloads)
        return {workload.stamp.id: error for workload, error in zip(workloads, errors, strict=True) if error}

    def anchor(self) -> StatusAnchor:
        """Returns the status anchor, read from the API server and never from the cache."""
        return read_anchor(self.api, self._owner)

    def move_anchor(self, before: StatusAnchor, commit: str | None) -> None:
        """Points the status anchor at a commit. Raises Rejected if it has changed since `before` was read."""
        write_anchor(self.api, self._owner, before, commit)

    def close(self) -> None:
        self.cache.close()
        self.pods.close()
        self.api.close()

    def _in_parallel(self, write: Callable[[T], None], items: Sequence[T]) -> list[ReconcilerError | None]:
        """Calls `write` for each item, and returns each one's error or None, in order."""
        if min(self._writers, len(items)) <= 1:
            return [_error_of(write, item) for item in items]
        with ThreadPoolExecutor(self._writers) as pool:
            return list(pool.map(partial(_error_of, write), items))

    def _apply_with_backoff(self, step: Step) -> None:
        self.retries.check(job_of(step))
        try:
            self._apply_step(step)
        except Unreachable as error:
            if self._backs_off:
                self.retries.failed(job_of(step), error)
            raise
        except Exception as error:
            cause = contain(error, job_of(step))
            if not isinstance(step, SyncStep):
                # Or a start that cannot be made would be given its quota and its nodes in every pass.
                self._set_aside.add(job_of(step), cause, RETRY_REFUSED_AFTER)
            raise Contained(cause) from None

    def _apply_step(self, step: Step) -> None:
        match step:
            case SyncStep():
                self._sync(step)
            case Start():
                self.creates.start(step)
            case Adopt():
                self._write(step.workload.ref, partial(self._adopt, step))
            case Complete(workload, rendered):
                self.creates.complete(Start(rendered, workload.stamp), workload.ref)
            case Update(workload, stamp, job):
                labels = _swap(workload.stamp.labels, job.labels) | {QUEUE_LABEL: stamp.queue}
                annotations = _swap(workload.stamp.annotations, job.annotations) | {STAMP_ANNOTATION: annotation(stamp)}
                self._patch(replace(workload.ref, version=""), {"labels": labels, "annotations": annotations})
            case Hold(workload):
                self._hold(workload)
            case Evict():
                self._evict(step)
            case Stop(workload, mark):
                self._stop(workload, mark)
            case Halt():
                self._halt(step)
            case ForceDelete(_, pods):
                self._force_delete(pods)
            case CleanUp(workload):
                self._clean_up(workload)

    def _sync(self, step: SyncStep) -> None:
        """Changes a managed object. A Volcano queue is opened or closed through a Command, which is another object."""
        ref = command_ref(step.ref) if step.verb in ("open", "close") else step.ref
        try:
            self._write(ref, lambda: _sync_object(self.api, self._owner, step, self.creates.make_namespace))
        except Rejected as rejection:
            if ref.kind == DISRUPTION_BUDGET and rejection.status == 403 and str(rejection).startswith('User "'):
                raise Rejected(403, missing_rule(ref.kind, step.verb, "get")) from None
            raise
        if ref != step.ref:
            self.cache.note_command(step.ref)

    def _adopt(self, step: Adopt) -> Manifest:
        """Stamps a live object, if it is still the one that was decided on and may still be adopted.

        The patch goes with the version that is read here, as the snapshot's is outdated by any change of status.
        """
        ref, adapter = step.workload.ref, adapter_of(step.workload.ref.kind)
        found = read_object(self.api, ref)
        if found is None or found["metadata"]["uid"] != ref.uid or found["metadata"].get("deletionTimestamp"):
            raise Rejected(404, f"{ref} went before it was adopted")
        found = self.cache.runtimes.attached(found)
        is_ours = dig(found, "metadata", "labels", OWNER_LABEL) == self._owner
        if not is_ours and (why := why_not_adoptable(self._owner, adapter, found)):
            raise Rejected(409, f"{ref} is not adopted: {why}")
        return self.api.patch(
            ref_of(ref.kind, found), adoption_patch(adapter, found, step.stamp, step.job, self._owner)
        )

    def _hold(self, workload: Workload) -> None:
        """Puts our finalizer on a workload.

        One that bypassed its queue gets its stamp in the same patch, and from then on is seen as any other workload.
        """
        ref = workload.ref
        if not workload.stamp.skipped_line:
            self._patch(ref, self._finalizer_metadata(workload))
        elif found := self.api.get(ref):
            found = self.cache.runtimes.attached(found)
            self._patch(ref, admission_patch(adapter_of(ref.kind), found, workload.stamp, self._owner)["metadata"])
        else:
            self.cache.note(ref, None)

    def _evict(self, step: Evict) -> None:
        """Stops a job's victims, but only once a dry run has shown that the job itself would be accepted."""
        self.creates.dry_run(step.start, [stop.workload for stop in step.stops])
        for stop in step.stops:
            self._stop(stop.workload, stop.mark)

    def _stop(self, workload: Workload, mark: Mark) -> None:
        """Writes on a workload why it is stopped, and then deletes it. One from outside Git is suspended instead.

        The version in the ref makes this fail if the job has ended by itself since the snapshot.
        """
        ref, annotations = workload.ref, {MARK_ANNOTATION: annotation(mark)}
        if workload.stamp.admitted and workload.deleted is None:
            self._write(ref, partial(suspend, self.api, workload, annotations))
            return
        # Without the finalizer, the workload would take its mark with it before any pass had read that.
        finalizer = self._finalizer_metadata(workload) if workload.lacks_finalizer and workload.deleted is None else {}
        if workload.mark is None or finalizer:
            self._patch(ref, {"annotations": annotations} | finalizer)
        self._delete(ref, "Foreground")

    def _halt(self, step: Halt) -> None:
        """Ends the pods that go on after a job's outcome is decided."""
        if step.note:
            self._patch(
                replace(step.workload.ref, version=""), {"annotations": {HALTED_ANNOTATION: annotation(step.note)}}
            )
        for ref in step.refs:
            self._write(ref, partial(self.api.patch, replace(ref, version=""), adapter_of(ref.kind).halting()))

    def _force_delete(self, pods: Iterable[Ref]) -> None:
        """Removes pods whose node cannot. One whose name now has another UID is gone already."""
        for pod in pods:
            left = None
            with ignoring(409):
                left = self.api.delete(pod, "Background", force=True)
            self.cache.note_pod(pod, left and self._untrack(left))

    def _untrack(self, pod: Manifest) -> Manifest | None:
        """Takes the Job controller's finalizer off a pod that was deleted by force, and returns what is left of it.

        A Job that replaces only failed pods would otherwise keep this one until its node reports, and never replace it.
        """
        finalizers = pod["metadata"].get("finalizers") or ()
        others = [each for each in finalizers if each != JOB_TRACKING_FINALIZER]
        if len(others) == len(finalizers):
            return pod
        ref = ref_of(POD, pod)
        with ignoring(404, 409):
            patched = self.api.patch(ref, {"metadata": {"finalizers": others}})
            return patched if others else None
        return self.api.get(ref)

    def _clean_up(self, workload: Workload) -> None:
        """Deletes a finished workload. One from outside Git is never deleted, and is handed back instead."""
        if workload.stamp.admitted:
            patch = {"metadata": hand_back_metadata(workload.stamp)}
            self._write(workload.ref, lambda: self.api.patch(self.creates.submitted.unbind(workload), patch))
        else:
            self._delete(workload.ref, propagation_for(workload.ref))

    def _contained_release(self, workload: Workload) -> None:
        try:
            self._release(workload)
        except Exception as error:
            raise Contained(contain(error, workload.stamp.id)) from None

    def _release(self, workload: Workload) -> None:
        """Takes our finalizer off a workload, with a second try if the workload has changed meanwhile."""
        # A merge patch replaces the whole list, so it goes with the version that the list was read from.
        for last_try in (False, True):
            view = self.cache.workloads[workload.ref.kind].get(workload.ref.namespace, workload.ref.name)
            if not view or not view.workload or view.workload.ref.uid != workload.ref.uid or not view.workload.held:
                return
            try:
                self._patch(view.workload.ref, {"finalizers": [each for each in view.finalizers if each != FINALIZER]})
                return
            except Outdated:
                if last_try:
                    raise

    def _finalizer_metadata(self, workload: Workload) -> Manifest:
        """Returns the metadata that adds our finalizer. It replaces the list, so it must go with the ref's version."""
        view = self.cache.workloads[workload.ref.kind].get(workload.ref.namespace, workload.ref.name)
        others = [each for each in view.finalizers if each != FINALIZER] if view else []
        return {"finalizers": [*others, FINALIZER]}

    def _patch(self, ref: Ref, metadata: Manifest) -> None:
        self._write(ref, lambda: self.api.patch(ref, {"metadata": metadata}))

    def _delete(self, ref: Ref, propagation: Propagation) -> None:
        self._write(ref, lambda: delete_workload(self.api, ref, propagation))

    def _write(self, ref: Ref, request: Callable[[], Manifest | None]) -> None:
        """Sends one write and caches its reply. If the object has changed or gone, caches that and raises Outdated."""
        try:
            self.cache.note(ref, request())
        except Rejected as rejection:
            if rejection.status not in (404, 409):
                raise
            self.cache.note(ref, self.api.get(ref))
            raise Outdated(rejection.status, str(rejection)) from None


def _error_of(write: Callable[[T], None], item: T) -> ReconcilerError | None:
    """Calls `write` for the item, and returns the cluster's refusal or failure in place of raising it."""
    try:
        write(item)
    except (Rejected, Unreachable, Contained) as error:
        return error
    return None


def _swap(old_keys: Iterable[str], new: Mapping[str, str]) -> dict[str, str | None]:
    """Returns the merge patch that removes the old keys and sets the new ones."""
    return {**dict.fromkeys(old_keys), **new}


def _sync_object(api: Api, owner: str, step: SyncStep, make_namespace: Callable[[str], None]) -> Manifest | None:
    """Changes a managed object, which outlives jobs: a back-end queue, storage or a QueueUnit.

    Returns the object as the step leaves it. To open or close a queue, returns the Command.
    """
    ref = step.ref
    match step.verb:
        case "create":
            return _create(api, owner, ref, step.body, make_namespace)
        case "update":
            return _update(api, ref, step.body)
        case "delete":
            # Only a session's ref has a version. Its client may have sent a heartbeat that the watch has yet to show.
            return api.delete(ref, "Background", if_unchanged=True)
        case "open" | "close":
            body = {"action": f"{step.verb.capitalize()}Queue", "target": object_reference(ref)}
            return _create(api, owner, command_ref(ref), body, make_namespace)
        case "release":
            claim = api.get(ref)
            if claim is None or claim["metadata"]["uid"] != ref.uid:
                raise Rejected(404, f"claim {ref.name} is gone")
            finalizers = [each for each in claim["metadata"].get("finalizers") or () if each != PVC_PROTECTION]
            return api.patch(ref_of(CLAIM, claim), {"metadata": {"finalizers": finalizers}})


def _update(api: Api, ref: Ref, patch: Manifest) -> Manifest:
    """Patches an object, and raises Rejected if the cluster did not keep the change.

    A webhook or an older CRD may undo it. If that counted as a success, the change would be made again without end.
    """
    updated = api.patch(ref, patch)
    for key, value in patch.get("spec", {}).items():
        wanted = {name: amount for name, amount in value.items() if amount} if isinstance(value, dict) else value
        if not holds(dig(updated, "spec", key), wanted):
            raise Rejected(422, f"the cluster does not keep spec.{key} as it was set. Check its CRD and its webhooks")
    if "status" in patch and not dig(updated, "status"):
        raise Rejected(422, "the cluster does not keep its status as it was set. Check its CRD and its webhooks")
    return updated


def _create(api: Api, owner: str, ref: Ref, body: Manifest, make_namespace: Callable[[str], None]) -> Manifest:
    metadata: Manifest = {"name": ref.name, "labels": {OWNER_LABEL: owner}, **body.get("metadata", {})}
    if ref.namespace:
        make_namespace(ref.namespace)
        metadata["namespace"] = ref.namespace
    return api.create(
        ref.kind, {"apiVersion": ref.kind.api_version, "kind": ref.kind.kind, **body, "metadata": metadata}
    )
