"""A task as a pod template or a batch Job, and the way back from a place in those to the document."""

from typing import Any

from reconciler.model.objects import BATCH_JOB, Manifest, dig
from reconciler.model.quantities import UNIT, is_card, parse_resources
from reconciler.specs.documents.env import as_manifest, env_list
from reconciler.specs.documents.job import JobDocument, Task
from reconciler.specs.problems import Path
from reconciler.workloads.merging import MAIN, merge

_SHARED_MEMORY = "shared-memory"


def batch_job(metadata: Manifest, pod: Manifest, replicas: int, *, indexed: bool) -> Manifest:
    spec: Manifest = {"backoffLimit": 0}
    if indexed:
        spec |= {"completionMode": "Indexed", "completions": replicas, "parallelism": replicas}
    head = {"apiVersion": BATCH_JOB.api_version, "kind": BATCH_JOB.kind, "metadata": metadata}
    return head | {"spec": spec | {"template": pod}}


def main_of(pod: object) -> Manifest:
    """The task's container, or nothing if a patch has removed it."""
    return next((each for each in dig(pod, "spec", "containers") or () if dig(each, "name") == MAIN), {})


def processes_in(pod: Manifest) -> int:
    """One for each GPU of the task's container, of any vendor, and one where it has none."""
    limits = dig(main_of(pod), "resources", "limits") or {}
    gpus = parse_resources({name: amount for name, amount in limits.items() if is_card(name)})
    return max(sum(gpus.values()) // UNIT, 1)


def place_in_task(job: JobDocument, role: str, pod: Manifest, path: Path) -> Path:
    """Where a place in a role's pod came from."""
    index, task = next((index, task) for index, task in enumerate(job.spec.tasks) if task.role == role)
    within = ("podTemplate", *in_patch(pod, task.pod_template, path)) if task.pod_template else ()
    return ("spec", "tasks", index, *within)


def pod_of(task: Task) -> Manifest:
    limits = {resource: amount for resource, amount in task.resources.items() if resource != "cpu"}
    container = {
        "name": MAIN,
        "image": task.image,
        "command": task.command,
        "args": task.args,
        "workingDir": task.working_dir,
        "env": env_list(task.env),
        "envFrom": [as_manifest(source) for source in task.env_from],
        "resources": _filled({"requests": task.resources, "limits": limits}),
    }
    volumes = []
    if task.shared_memory:
        container["volumeMounts"] = [{"name": _SHARED_MEMORY, "mountPath": "/dev/shm"}]
        volumes.append({"name": _SHARED_MEMORY, "emptyDir": {"medium": "Memory", "sizeLimit": task.shared_memory}})
    spec = _filled({"restartPolicy": "Never", "containers": [_filled(container)], "volumes": volumes})
    return merge({"spec": spec}, task.pod_template)


def _filled(fields: Manifest) -> Manifest:
    return {name: value for name, value in fields.items() if value}


def in_patch(merged: Any, patch: Any, path: Path) -> Path:
    """As much of a path in a merged object as the patch holds. Merging moves list items, so they are found by name."""
    if not path:
        return ()
    step = path[0]
    if isinstance(step, str) and isinstance(patch, dict) and step in patch:
        return (step, *in_patch(dig(merged, step), patch[step], path[1:]))
    if isinstance(step, int) and isinstance(patch, list) and isinstance(merged, list) and step < len(merged):
        for index, item in enumerate(patch):
            if dig(item, "name") == dig(merged[step], "name"):
                return (index, *in_patch(merged[step], item, path[1:]))
    return ()
