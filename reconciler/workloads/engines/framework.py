"""What both engines share: the Framework interface, the rules for a job's tasks, and a task as a pod template.

Once a framework has made a Job document's objects, they are treated like native manifests.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from reconciler.model.objects import BATCH_JOB, Manifest, dig
from reconciler.model.quantities import UNIT, is_card, parse_resources
from reconciler.specs.documents.env import as_manifest, env_list
from reconciler.specs.documents.job import JobDocument, JobSpec, Task
from reconciler.specs.problems import Path, Problem
from reconciler.workloads.merging import MAIN, merge

_ROLES = {
    "single": ("worker",),
    "pytorch": ("master", "worker"),
    "tensorflow": ("chief", "worker", "ps", "evaluator"),
    "paddle": ("worker", "pserver"),
}
"""The roles that a task may have in each framework, on either engine."""
_ONE_POD = ("master", "chief", "evaluator")
_TRAINING = ("master", "chief", "worker")
_SHARED_MEMORY = "shared-memory"


class Framework(ABC):
    """One value of a Job's `framework` on one engine. It turns the job's tasks into objects."""

    @abstractmethod
    def problems(self, job: JobDocument) -> list[Problem]:
        """What the framework cannot run. The other methods take only jobs with no problems."""

    @abstractmethod
    def render(self, job: JobDocument) -> list[Manifest]:
        """The objects, with names and no namespace. The first is the workload whose success is the job's.

        A failure of any other workload fails the job. No two of their pod templates may have the same role.
        """

    @abstractmethod
    def source(self, job: JobDocument, manifest: Manifest, path: Path) -> Path:
        """The place in the document that a place in one of the workloads came from."""


def role_problems(spec: JobSpec) -> list[Problem]:
    """The tasks whose role or number of replicas the job's framework does not take."""
    roles, seen, problems = _ROLES[spec.framework], set(), []
    for index, task in enumerate(spec.tasks):
        path = ("spec", "tasks", index)
        if task.role not in roles:
            message = f'framework {spec.framework} has no role "{task.role}". Use one of: {", ".join(roles)}'
            problems.append(Problem((*path, "role"), message))
        elif task.role in seen:
            message = f'two tasks have the role "{task.role}". Give one another role, or use replicas'
            problems.append(Problem((*path, "role"), message))
        elif task.role in _ONE_POD and task.replicas > 1:
            problems.append(Problem((*path, "replicas"), f"a job has one {task.role}. Remove replicas"))
        seen.add(task.role)
    if not problems and seen.isdisjoint(_TRAINING):
        return [Problem(("spec", "tasks"), "no task trains, so the job would never end. Add one with role worker")]
    return problems


def task_problems(job: JobDocument) -> list[Problem]:
    """The problems of a distributed job's tasks: those of their roles, and what would hide a pod from the others."""
    return role_problems(job.spec) + list(_pod_problems(job.spec))


def _pod_problems(spec: JobSpec) -> Iterator[Problem]:
    for index, task in enumerate(spec.tasks):
        pod, path = pod_of(task), ("spec", "tasks", index, "podTemplate")
        if not main_of(pod):
            yield Problem(path, 'podTemplate removes the container "main", which runs the framework. Keep it')
            continue
        for field in ("hostname", "subdomain"):
            if field in pod["spec"]:
                yield Problem((*path, "spec", field), f"{field} would hide the pod from the others. Remove it")


def batch_job(metadata: Manifest, pod: Manifest, replicas: int, *, indexed: bool) -> Manifest:
    """A batch Job that runs a pod template, and fails with its first failed pod."""
    spec: Manifest = {"backoffLimit": 0}
    if indexed:
        spec |= {"completionMode": "Indexed", "completions": replicas, "parallelism": replicas}
    head = {"apiVersion": BATCH_JOB.api_version, "kind": BATCH_JOB.kind, "metadata": metadata}
    return head | {"spec": spec | {"template": pod}}


def main_of(pod: object) -> Manifest:
    """The task's container, or nothing if a patch has removed it."""
    return next((each for each in dig(pod, "spec", "containers") or () if dig(each, "name") == MAIN), {})


def processes_in(pod: Manifest) -> int:
    """How many training processes a pod runs: one for each GPU of the task's container, of any vendor, or else one."""
    limits = dig(main_of(pod), "resources", "limits") or {}
    gpus = parse_resources({name: amount for name, amount in limits.items() if is_card(name)})
    return max(sum(gpus.values()) // UNIT, 1)


def place_in_task(job: JobDocument, role: str, pod: Manifest, path: Path) -> Path:
    """The path in the document that a path in a role's pod template came from."""
    index, task = next((index, task) for index, task in enumerate(job.spec.tasks) if task.role == role)
    within = ("podTemplate", *in_patch(pod, task.pod_template, path)) if task.pod_template else ()
    return ("spec", "tasks", index, *within)


def pod_of(task: Task) -> Manifest:
    """A task's pod template, with its `podTemplate` merged in.

    CPU is requested, and every other resource is limited too.
    """
    limits = {resource: amount for resource, amount in task.resources.items() if resource != "cpu"}
    container = {
        "name": MAIN,
        "image": task.image,
        "command": task.command,
        "args": task.args,
        "workingDir": task.working_dir,
        "env": env_list(task.env),
        "envFrom": [as_manifest(source) for source in task.env_from],
        "resources": _without_empty({"requests": task.resources, "limits": limits}),
    }
    volumes = []
    if task.shared_memory:
        container["volumeMounts"] = [{"name": _SHARED_MEMORY, "mountPath": "/dev/shm"}]
        volumes.append({"name": _SHARED_MEMORY, "emptyDir": {"medium": "Memory", "sizeLimit": task.shared_memory}})
    spec = _without_empty({"restartPolicy": "Never", "containers": [_without_empty(container)], "volumes": volumes})
    return merge({"spec": spec}, task.pod_template)


def _without_empty(fields: Manifest) -> Manifest:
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
