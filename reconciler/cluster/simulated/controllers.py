"""The simulated controller manager and operators: garbage collection, namespace deletion, and running workloads.

Only objects that a write or a timer has woken are reconciled, so idle ones cost nothing.
"""

import heapq
from contextlib import suppress

from reconciler.cluster.api import Rejected
from reconciler.cluster.simulated import kubelet
from reconciler.cluster.simulated.admission import admitted_spec
from reconciler.cluster.simulated.store import (
    FOREGROUND,
    Store,
    grace_ends,
    is_a,
    is_deleting,
    owners_of,
    uid_of,
    was_created,
    with_metadata,
)
from reconciler.model.objects import (
    BATCH_JOB,
    EVENT,
    KUBE_QUEUE_SUSPEND,
    NAMESPACE,
    NODE,
    POD,
    PREFIX,
    RUNTIME_CLASS,
    Manifest,
    dig,
    object_reference,
    ref_of,
)
from reconciler.model.phases import Phase
from reconciler.model.times import format_instant, parse_instant
from reconciler.workloads.adapter import Adapter, Template
from reconciler.workloads.registry import adapters

_SLOT = PREFIX + "simulate-slot"
"""The annotation that gives a pod's role and index, so that a lost pod is replaced and no other."""
_DEFAULT_BACKOFF_LIMIT = 6


class Controllers:
    """Reconciles the objects of a store, each when it changes or its timer is due."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._woken: set[str] = set()
        self._due: dict[str, int] = {}
        """The time of each object's timer, by UID."""
        self._timers: list[tuple[int, str]] = []
        """A heap of times and UIDs. An entry that disagrees with `_due` was cancelled, and is skipped."""
        store.listeners.append(self._notice)

    def next_event(self) -> int | None:
        """Returns when `run` next has something to do, or None if it never will by itself."""
        if self._woken:
            return self._store.clock()
        while self._timers and self._due.get(self._timers[0][1]) != self._timers[0][0]:
            heapq.heappop(self._timers)
        return self._timers[0][0] if self._timers else None

    def run(self) -> None:
        """Reconciles every object that is due, and those that this wakes in turn."""
        now = self._store.clock()
        while self._timers and self._timers[0][0] <= now:
            due, uid = heapq.heappop(self._timers)
            if self._due.get(uid) == due:
                del self._due[uid]
                self._woken.add(uid)
        while self._woken:
            for uid in sorted(self._woken):
                self._woken.discard(uid)
                if manifest := self._store.by_uid.get(uid):
                    self._reconcile(manifest)

    def _reconcile(self, manifest: Manifest) -> None:
        uid = uid_of(manifest)
        deadline = grace_ends(manifest)
        if deadline is not None:
            self._let_stop(manifest, deadline)
        elif FOREGROUND in (manifest["metadata"].get("finalizers") or ()) and is_deleting(manifest):
            self._due.pop(uid, None)
            self._collect_dependents(manifest)
        elif is_a(NAMESPACE, manifest) and is_deleting(manifest):
            for content in self._store.content(manifest["metadata"]["name"]):
                if not is_deleting(content):
                    self._store.delete(content, "Background")
            self._store.put(manifest)
        elif not is_deleting(manifest) and self._is_abandoned(manifest):
            self._store.delete(manifest, "Background")
        elif was_created(uid) and (adapter := kubelet.workload_adapter(manifest)):
            if kubelet.is_bare_pod(manifest):
                self._set_timer(uid, kubelet.run_bare_pod(self._store, manifest))
            else:
                self._set_timer(uid, WorkloadController(self._store, adapter, manifest).run())

    def _set_timer(self, uid: str, due: int | None) -> None:
        if due is None:
            self._due.pop(uid, None)
        elif self._due.get(uid) != due:
            self._due[uid] = due
            heapq.heappush(self._timers, (due, uid))

    def _let_stop(self, pod: Manifest, deadline: int) -> None:
        """Removes a deleted pod once its grace period is over.

        A real kubelet then deletes the pod again with no grace period, which dates the timestamp back to the request.
        """
        if self._store.clock() < deadline:
            self._set_timer(uid_of(pod), deadline)
            return
        asked = deadline - pod["metadata"]["deletionGracePeriodSeconds"]
        self._store.put(with_metadata(pod, deletionTimestamp=format_instant(asked), deletionGracePeriodSeconds=0))

    def _collect_dependents(self, owner: Manifest) -> None:
        """Deletes what an object owns, and lets the object go once no dependent blocks it."""
        uid = uid_of(owner)
        for dependent in self._store.dependents(uid):
            if not is_deleting(dependent):
                self._store.delete(
                    dependent, "Foreground" if self._store.dependents(uid_of(dependent)) else "Background"
                )
        references = (ref for left in self._store.dependents(uid) for ref in left["metadata"]["ownerReferences"])
        if not any(ref.get("uid") == uid and ref.get("blockOwnerDeletion") for ref in references):
            finalizers = [name for name in owner["metadata"]["finalizers"] if name != FOREGROUND]
            self._store.put(with_metadata(owner, finalizers=finalizers or None))

    def _is_abandoned(self, manifest: Manifest) -> bool:
        """True if an object's owners or its node are gone.

        A starting state leaves out its pods' owners, which live on, so only owners made in the simulation count.
        """
        owners = owners_of(manifest)
        if owners and all(was_created(owner) and owner not in self._store.by_uid for owner in owners):
            return True
        node = dig(manifest, "spec", "nodeName") if is_a(POD, manifest) and was_created(uid_of(manifest)) else None
        return bool(node) and self._store.get(NODE, "", str(node)) is None

    def _notice(self, _: Manifest | None, new: Manifest, gone: bool) -> None:
        """Wakes the objects that a write affects."""
        uid, owners = uid_of(new), owners_of(new)
        self._woken.update(owner for owner in owners if owner in self._store.by_uid)
        if gone:
            self._due.pop(uid, None)
            self._woken.discard(uid)
            self._woken.update(map(uid_of, self._affected_by_removal(new)))
        elif is_deleting(new) or kubelet.workload_adapter(new) or self._is_abandoned(new):
            self._woken.add(uid)
        elif is_a(RUNTIME_CLASS, new):
            self._woken.update(uid_of(waiting) for a in adapters() for waiting in self._store.of_kind(a.kind))

    def _affected_by_removal(self, manifest: Manifest) -> list[Manifest]:
        affected = self._store.dependents(uid_of(manifest))
        namespace = self._store.get(NAMESPACE, "", manifest["metadata"].get("namespace", ""))
        if namespace and is_deleting(namespace):
            affected.append(namespace)
        if is_a(NODE, manifest):
            name = manifest["metadata"]["name"]
            affected += (pod for pod in self._store.of_kind(POD) if dig(pod, "spec", "nodeName") == name)
        return affected


class WorkloadController:
    """Reconciles one workload of any kind once, as Kubernetes' Job controller would.

    All that it remembers is in the workload's `status.simulated`, so a cluster rebuilt from its objects carries on.
    """

    def __init__(self, store: Store, adapter: Adapter, workload: Manifest) -> None:
        self._store, self._adapter, self._workload = store, adapter, workload
        self._now = store.clock()
        self._state: Manifest = dict(dig(workload, "status", "simulated") or {})
        self._pods = [pod for pod in store.dependents(uid_of(workload)) if is_a(POD, pod)]
        self._is_batch = adapter.kind == BATCH_JOB

    def run(self) -> int | None:
        """Does what is due for the workload. Returns when it next needs attention, if time alone will bring that."""
        if "ended" in self._state:
            return self._expire()
        if is_deleting(self._workload):
            return self._run_pods()
        if self._adapter.is_suspended(self._workload):
            self._stop_pods()
            self._report(Phase.STARTING, self._now, pods=0)
            return None
        # As an operator that kube-queue has patched does.
        if not self._is_batch and KUBE_QUEUE_SUSPEND in (self._workload["metadata"].get("annotations") or ()):
            return None
        present = sum(not is_deleting(pod) for pod in self._pods)
        lost = self._state.get("lost", 0) + max(0, self._state.get("pods", 0) - present)
        if lost > self._backoff_limit():
            self._stop_pods()
            self._report(Phase.FAILED, self._now, ended=self._now)
            return None
        templates = self._adapter.templates(self._workload)
        if present < sum(template.count for template in templates):
            self._report(Phase.STARTING, self._now, pods=present + self._create_pods(templates), lost=lost)
            return None
        return self._run_pods()

    def _run_pods(self) -> int | None:
        """Reports the workload as running once all pods run, and ends them when its run time is up."""
        if not self._pods or any(pod["status"]["phase"] == "Pending" for pod in self._pods):
            return None
        script = kubelet.script_of(self._workload)
        start = parse_instant(max(pod["status"]["startTime"] for pod in self._pods))
        due = start + script.runtime
        if self._now < due:
            self._report(Phase.RUNNING, start)
            return due
        for pod in filter(kubelet.is_live, self._pods):
            self._store.put(kubelet.ended(pod, int(script.fails), format_instant(due)))
        # The Job controller gives no verdict on a Job that is being deleted.
        if not is_deleting(self._workload):
            self._report(Phase.FAILED if script.fails else Phase.SUCCEEDED, due, ended=due)
        return None

    def _expire(self) -> int | None:
        """Deletes a finished workload whose `ttlSecondsAfterFinished` is over, or returns when it will be."""
        spec = self._workload["spec"]
        ttl = (spec.get("runPolicy") or spec).get("ttlSecondsAfterFinished")
        if ttl is None or is_deleting(self._workload):
            return None
        due: int = self._state["ended"] + ttl
        if self._now < due:
            return due
        self._store.delete(self._workload, "Foreground")
        return None

    def _backoff_limit(self) -> int:
        """Returns how many pods the workload may lose without failing."""
        if not self._is_batch:
            return 0
        limit: int | None = self._workload["spec"].get("backoffLimit")
        return _DEFAULT_BACKOFF_LIMIT if limit is None else limit

    def _stop_pods(self) -> None:
        for pod in filter(kubelet.is_live, self._pods):
            self._store.delete(pod, "Background")

    def _create_pods(self, templates: list[Template]) -> int:
        """Creates the pods that are missing, and returns how many it created."""
        taken = {dig(pod, "metadata", "annotations", _SLOT) for pod in self._pods if not is_deleting(pod)}
        created = 0
        try:
            for template in templates:
                spec = admitted_spec(self._store, self._workload["metadata"]["namespace"], template.pod["spec"])
                for slot in (f"{template.role}-{index}" for index in range(template.count)):
                    if slot not in taken:
                        self._store.create(POD, self._pod(template, slot, spec))
                        created += 1
        except Rejected as refusal:
            self._report_refusal(refusal)
        return created

    def _pod(self, template: Template, slot: str, spec: Manifest) -> Manifest:
        meta = self._workload["metadata"]
        labels = dig(template.pod, "metadata", "labels") or {}
        labels = labels | dict(self._adapter.pod_tags(self._workload))
        if self._is_batch:
            own = {"job-name": meta["name"], "controller-uid": meta["uid"]}
            labels = labels | own | {f"batch.kubernetes.io/{key}": value for key, value in own.items()}
        metadata = {
            "generateName": meta["name"] + "-",
            "namespace": meta["namespace"],
            "labels": labels,
            "annotations": (dig(template.pod, "metadata", "annotations") or {}) | {_SLOT: slot},
            "ownerReferences": [self._reference() | {"controller": True, "blockOwnerDeletion": True}],
        }
        return {"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}}

    def _report_refusal(self, refusal: Rejected) -> None:
        """Creates the `FailedCreate` Event by which a real controller tells that its pods are refused."""
        meta = self._workload["metadata"]
        event = {
            "metadata": {"name": f"{meta['name']}.{meta['uid']}", "namespace": meta["namespace"]},
            "involvedObject": self._reference() | {"namespace": meta["namespace"]},
            "type": "Warning",
            "reason": "FailedCreate",
            "message": f"Error creating: {refusal}",
            "lastTimestamp": format_instant(self._now),
        }
        # The Event exists already, or the namespace takes nothing new.
        with suppress(Rejected):
            self._store.create(EVENT, event)

    def _reference(self) -> Manifest:
        return object_reference(ref_of(self._adapter.kind, self._workload))

    def _report(self, phase: Phase, time: int, **changes: int) -> None:
        """Writes the workload's status, if its phase or the remembered state has changed."""
        state = self._state | changes
        if state != self._state or state.get("phase") != phase.value:
            status = self._adapter.simulated_status(phase, format_instant(time))
            self._store.put(self._workload | {"status": status | {"simulated": state | {"phase": phase.value}}})
