"""The simulated kubelet: how long a workload's pods run, how they end, and their status at each point.

It also runs bare Pods, which are jobs by themselves and have no controller to end them.
"""

from typing import NamedTuple

import orjson

from reconciler.cluster.simulated.store import Store, is_a, is_deleting
from reconciler.model.objects import (
    BARE_POD_LABEL,
    POD,
    SIMULATE_RESULT,
    SIMULATE_RUNTIME,
    STAMP_ANNOTATION,
    Manifest,
    dig,
)
from reconciler.model.stamps import Placement
from reconciler.model.times import format_instant, parse_duration, parse_instant
from reconciler.workloads.adapter import Adapter
from reconciler.workloads.registry import adapter_for

_TERMINATED = 143
"""The exit code of a container that SIGTERM ended."""
_DEFAULT_RUNTIME = "10m"


class Script(NamedTuple):
    """How a workload's simulated run goes: for how many seconds, whether it fails, and on which nodes."""

    runtime: int
    fails: bool
    placement: Placement


def script_of(workload: Manifest) -> Script:
    """Returns the script in a workload's annotations. Raises ValueError if the run time is not a duration."""
    annotations = workload["metadata"].get("annotations") or {}
    try:
        stamp = orjson.loads(annotations.get(STAMP_ANNOTATION, "{}"))
    except orjson.JSONDecodeError:
        # A real cluster runs a workload whatever its stamp says.
        stamp = {}
    whole = annotations.get(SIMULATE_RUNTIME) or dig(stamp, "totalTime") or dig(stamp, "timeLimit") or _DEFAULT_RUNTIME
    # A job that resumes keeps what its earlier attempts have done.
    runtime = max(0, parse_duration(whole) - parse_duration(dig(stamp, "timeUsed") or "0s"))
    return Script(runtime, annotations.get(SIMULATE_RESULT) == "failed", dig(stamp, "placement") or {})


def is_bare_pod(manifest: Manifest) -> bool:
    return is_a(POD, manifest) and dig(manifest, "metadata", "labels", BARE_POD_LABEL) is not None


def workload_adapter(manifest: Manifest) -> Adapter | None:
    """Returns the adapter of a workload, or None for any other object. Of pods, only bare ones are workloads."""
    return None if is_a(POD, manifest) and not is_bare_pod(manifest) else adapter_for(manifest)


def run_bare_pod(store: Store, pod: Manifest) -> int | None:
    """Ends a bare Pod if its time is up or it was deleted. Returns when it next needs attention, if ever."""
    if not is_live(pod) or store.is_unattended(pod):
        return None
    if pod["status"]["phase"] == "Pending":
        if is_deleting(pod):
            store.put(pod | {"status": {"phase": "Failed"}})
        return None
    now, script = store.clock(), script_of(pod)
    due = parse_instant(pod["status"]["startTime"]) + script.runtime
    if due <= now:
        store.put(ended(pod, int(script.fails), format_instant(due)))
    elif is_deleting(pod):
        store.put(ended(pod, _TERMINATED, format_instant(now)))
    else:
        return due
    return None


def is_live(pod: Manifest) -> bool:
    return dig(pod, "status", "phase") not in ("Succeeded", "Failed")


def is_unready(pod: Manifest) -> bool:
    """True if the pod is marked as not ready, as all pods of a node are once it is found to be silent."""
    conditions = pod["status"].get("conditions") or ()
    return any(each.get("type") == "Ready" and each.get("status") == "False" for each in conditions)


def unschedulable(pod: Manifest, time: str) -> Manifest:
    """Returns the pod marked as fitting no node. A pod that is marked already keeps its first time."""
    if dig(pod, "status", "conditions"):
        return pod
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": time}
    return pod | {"status": {"phase": "Pending", "conditions": [condition]}}


def started(pod: Manifest, node: str, time: str) -> Manifest:
    """Returns the pod bound to the node and running."""
    status = {
        "phase": "Running",
        "startTime": time,
        "conditions": _conditions(time, ready=True),
        "containerStatuses": _containers(pod, {"running": {"startedAt": time}}),
    }
    return pod | {"spec": pod["spec"] | {"nodeName": node}, "status": status}


def ended(pod: Manifest, exit_code: int, time: str, reason: str = "") -> Manifest:
    """Returns the pod with all of its containers ended with that exit code. It stays marked if it was disrupted."""
    marks = [each for each in pod["status"].get("conditions") or () if each.get("type") == "DisruptionTarget"]
    state = {
        "exitCode": exit_code,
        "reason": reason or ("Error" if exit_code else "Completed"),
        "startedAt": pod["status"]["startTime"],
        "finishedAt": time,
    }
    status = {
        "phase": "Failed" if exit_code else "Succeeded",
        "conditions": _conditions(time, ready=False) + marks,
        "containerStatuses": _containers(pod, {"terminated": state}),
    }
    return pod | {"status": pod["status"] | status}


def _conditions(time: str, *, ready: bool) -> list[Manifest]:
    return [
        {"type": "PodScheduled", "status": "True"},
        {"type": "Ready", "status": str(ready), "lastTransitionTime": time},
    ]


def _containers(pod: Manifest, state: Manifest) -> list[Manifest]:
    return [{"name": c.get("name"), "ready": "running" in state, "state": state} for c in pod["spec"]["containers"]]
