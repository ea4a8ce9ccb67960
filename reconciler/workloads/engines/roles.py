"""Which tasks each framework takes, on either engine."""

from collections.abc import Iterator

from reconciler.specs.documents.job import JobDocument, JobSpec
from reconciler.specs.problems import Problem
from reconciler.workloads.engines.tasks import main_of, pod_of

_ROLES = {
    "single": ("worker",),
    "pytorch": ("master", "worker"),
    "tensorflow": ("chief", "worker", "ps", "evaluator"),
    "paddle": ("worker", "pserver"),
}
_ONE_POD = ("master", "chief", "evaluator")
_TRAINING = ("master", "chief", "worker")


def role_problems(spec: JobSpec) -> list[Problem]:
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
    """For a framework whose pods find each other."""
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
