"""The simulated Job controller, which also stands in for the operator of every other kind."""

import math
from contextlib import suppress

from reconciler.cluster.api import Rejected
from reconciler.cluster.simulated import kubelet
from reconciler.cluster.simulated.admission import admitted_spec
from reconciler.cluster.simulated.store import Store, is_a, is_deleting, uid_of
from reconciler.model.objects import (
    BATCH_JOB,
    EVENT,
    KUBE_QUEUE_SUSPEND,
    POD,
    PREFIX,
    Manifest,
    dig,
    object_reference,
    ref_of,
)
from reconciler.model.phases import Phase
from reconciler.model.pod_traits import VARIES
from reconciler.model.runtimes import TRAINER_GROUP
from reconciler.model.times import format_instant, parse_instant
from reconciler.workloads.adapter import Adapter, Template

SLOT = PREFIX + "simulate-slot"
"""The annotation that gives a pod's role and index, so that a lost pod is replaced and no other."""
_DEFAULT_BACKOFF_LIMIT = 6
_REPLACE_DELETED_PODS = ("batch.volcano.sh", "jobset.x-k8s.io", "kubeflow.org", "ray.io", TRAINER_GROUP)
"""The API groups whose operators make a pod again that was deleted, as by a drain, unless the manifest forbids it."""


class WorkloadController:
    """Reconciles one workload of any kind once, as Kubernetes' Job controller would.

    All that it remembers is in the workload's `status.simulated`, so a cluster rebuilt from its objects carries on.
    """

    def __init__(self, store: Store, adapter: Adapter, workload: Manifest) -> None:
        self._store, self._adapter, self._workload = store, adapter, workload
        self._now = store.clock()
        self._state: Manifest = dict(dig(workload, "status", "simulated") or {})
        self._pods = [pod for pod in store.dependents(uid_of(workload)) if is_a(POD, pod) and _slot(pod)]
        self._is_batch = adapter.kind == BATCH_JOB

    def run(self) -> int | None:
        """Does what is due for the workload. Returns when it next needs attention, if time alone will bring that."""
        if "ended" in self._state:
            return self._expire()
        if "failing" in self._state:
            return self._fail(self._state["failing"])
        if is_deleting(self._workload):
            return self._run_pods([pod for pod in self._pods if pod["status"]["phase"] != "Failed"])
        if self._adapter.is_suspended(self._workload):
            self._stop_pods()
            self._report(Phase.STARTING, self._now, pods=0)
            return None
        # As an operator that kube-queue has patched does.
        if not self._is_batch and KUBE_QUEUE_SUSPEND in (self._workload["metadata"].get("annotations") or ()):
            return None
        return self._keep_pods()

    def _keep_pods(self) -> int | None:
        """Counts the pods that have failed, and then fails the workload, replaces them, or lets the others run."""
        sound = [pod for pod in self._pods if not self._has_failed(pod)]
        if not self._state.get("pods") and any(is_deleting(pod) and kubelet.is_live(pod) for pod in sound):
            # These were stopped by a suspension, so they are waited for but not counted.
            return None
        done = {*self._state.get("done", ()), *(_slot(pod) for pod in sound if not kubelet.is_live(pod))}
        taken = done | set(map(_slot, sound))
        lost = self._state.get("lost", 0) + max(0, self._state.get("pods", 0) - len(taken))
        if lost > self._backoff_limit():
            return self._fail(self._now)
        if done:
            self._state["done"] = sorted(done)
        templates = self._adapter.templates(self._workload)
        if len(taken) < sum(template.count for template in templates):
            self._report(Phase.STARTING, self._now, pods=len(taken) + self._create_pods(templates, taken), lost=lost)
            return None
        whole = not any(is_deleting(pod) and kubelet.is_live(pod) for pod in sound)
        return self._run_pods([pod for pod in sound if not is_deleting(pod)], whole=whole)

    def _has_failed(self, pod: Manifest) -> bool:
        """True if the pod has failed, or is terminating and the workload does not wait for such a pod to end."""
        phase = pod["status"]["phase"]
        if phase == "Failed":
            return True
        if phase == "Succeeded" or not is_deleting(pod):
            return False
        spec = self._workload["spec"]
        return spec.get("podReplacementPolicy") != "Failed" and not spec.get("podFailurePolicy")

    def _fail(self, since: int) -> int | None:
        """Stops the pods of a workload that has failed. A Job has only FailureTarget until they have all ended."""
        self._stop_pods()
        status = self._adapter.simulated_status(Phase.FAILED, format_instant(self._now))
        state = self._state | {"phase": Phase.FAILED.value, "ended": self._now}
        if self._is_batch:
            target = status["conditions"][0] | {"type": "FailureTarget", "lastTransitionTime": format_instant(since)}
            status = {"conditions": [target, *status["conditions"]]}
            if any(is_a(POD, pod) and kubelet.is_live(pod) for pod in self._store.dependents(uid_of(self._workload))):
                status, state = {"conditions": [target]}, self._state | {"failing": since}
        self._write(status, state)
        return None

    def _run_pods(self, pods: list[Manifest], *, whole: bool = True) -> int | None:
        """Reports the workload as running once all pods run, and ends them when its run time is up.

        It has no verdict while a pod on a silent node is unreported, or unless `pods` are the whole of it.
        """
        if not pods or any(pod["status"]["phase"] == "Pending" for pod in pods):
            self._remember_successes()
            return None
        script = kubelet.script_of(self._workload)
        start = parse_instant(max(pod["status"]["startTime"] for pod in pods))
        due = start + script.runtime
        live = list(filter(kubelet.is_live, pods))
        unattended = list(filter(self._store.is_unattended, live))
        if self._now < due:
            none_ready = self._is_batch and unattended and all(map(kubelet.is_unready, live))
            self._report(Phase.STARTING if none_ready else Phase.RUNNING, start)
            return due
        for pod in live:
            if not self._store.is_unattended(pod):
                self._store.put(kubelet.ended(pod, int(script.fails), format_instant(due)))
        # The Job controller gives no verdict on a Job that is being deleted.
        if whole and not unattended and not is_deleting(self._workload):
            self._report(Phase.FAILED if script.fails else Phase.SUCCEEDED, due, ended=due)
        return None

    def _remember_successes(self) -> None:
        """Writes down which pods have succeeded, so that one which is deleted later is not taken for lost."""
        status = self._workload.get("status") or {}
        if self._state.get("done") != dig(status, "simulated", "done"):
            self._write(status, self._state)

    def _expire(self) -> int | None:
        """Deletes a finished workload whose `ttlSecondsAfterFinished` is over, or returns when it will be."""
        # A RayJob has the field too, but KubeRay then deletes only its Ray cluster.
        ttl = dig(self._workload, *self._adapter.ttl_field) if self._adapter.ttl_field else None
        if ttl is None or is_deleting(self._workload):
            return None
        due: int = self._state["ended"] + ttl
        if self._now < due:
            return due
        self._store.delete(self._workload, "Foreground")
        return None

    def _backoff_limit(self) -> float:
        """Returns how many pods the workload may lose without failing."""
        if not self._is_batch:
            group = self._adapter.kind.api_version.partition("/")[0]
            replaces = group in _REPLACE_DELETED_PODS and not self._adapter.is_fragile(self._workload)
            failed = any(pod["status"]["phase"] == "Failed" and not is_deleting(pod) for pod in self._pods)
            return math.inf if replaces and not failed else 0
        limit: int | None = self._workload["spec"].get("backoffLimit")
        return _DEFAULT_BACKOFF_LIMIT if limit is None else limit

    def _stop_pods(self) -> None:
        for pod in filter(kubelet.is_live, self._pods):
            self._store.delete(pod, "Background")

    def _create_pods(self, templates: list[Template], taken: set[str]) -> int:
        """Creates a pod for each slot that is not taken, and returns how many it created."""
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
        added = self._adapter.added_labels(self._workload, template)
        labels = labels | {key: value for key, value in added.items() if value != VARIES}
        labels = labels | dict(self._adapter.pod_tags(self._workload))
        if self._is_batch:
            own = {"job-name": meta["name"], "controller-uid": meta["uid"]}
            labels = labels | own | {f"batch.kubernetes.io/{key}": value for key, value in own.items()}
        metadata = {
            "generateName": meta["name"] + "-",
            "namespace": meta["namespace"],
            "labels": labels,
            "annotations": (dig(template.pod, "metadata", "annotations") or {}) | {SLOT: slot},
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
        state = self._state | changes | {"phase": phase.value}
        if state != dig(self._workload, "status", "simulated"):
            status = self._adapter.simulated_status(phase, format_instant(time))
            self._write(status, state)

    def _write(self, status: Manifest, state: Manifest) -> None:
        """Writes the workload's status with the state to remember. A Job also counts its pods that have succeeded."""
        counts = {"succeeded": len(state["done"])} if self._is_batch and state.get("done") else {}
        self._store.put(self._workload | {"status": status | counts | {"simulated": state}})


def _slot(pod: Manifest) -> str:
    return dig(pod, "metadata", "annotations", SLOT) or ""
