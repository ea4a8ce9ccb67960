"""The builtin engine, which needs no operator.

A `single` job is one batch Job. A distributed job is an Indexed Job for each group of pods, and a headless Service that
gives the pods names.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from reconciler.model.objects import JOB_LABEL, ROLE_LABEL, SERVICE, Manifest
from reconciler.specs.documents.job import JobDocument, Task
from reconciler.specs.problems import Path, Problem
from reconciler.workloads.engines.framework import (
    Framework,
    batch_job,
    main_of,
    place_in_task,
    pod_of,
    role_problems,
    task_problems,
)
from reconciler.workloads.host_names import last_pod, name_problems

INDEX = "RECONCILER_INDEX"
"""The variable with a pod's index.

Kubernetes' own JOB_COMPLETION_INDEX comes last in `env`, where no other variable can refer to it.
"""
Variables = Mapping[str, str | Manifest]
"""Env variables, each with its value or its `valueFrom`. `$(NAME)` expands to an earlier one."""


class Single(Framework):
    """The `single` framework: one task, as one batch Job."""

    def problems(self, job: JobDocument) -> list[Problem]:
        if len(job.spec.tasks) > 1:
            message = "a single job has one task. Use replicas, a job for each task, or another framework"
            return [Problem(("spec", "tasks", 1), message)]
        return role_problems(job.spec)

    def render(self, job: JobDocument) -> list[Manifest]:
        task = job.spec.tasks[0]
        return [batch_job({"name": job.metadata.name}, pod_of(task), task.replicas, indexed=task.replicas > 1)]

    def source(self, job: JobDocument, manifest: Manifest, path: Path) -> Path:
        if path[:2] != ("spec", "template"):
            return path if path[:1] == ("metadata",) else ("spec", "tasks", 0)
        return place_in_task(job, "worker", manifest["spec"]["template"], path[2:])


@dataclass(frozen=True, slots=True)
class Group:
    """The pods of one Indexed Job."""

    role: str
    """The task's role, with a suffix where a task has a second group."""
    replicas: int
    pod: Manifest


class Builtin(Framework):
    """A distributed framework on this engine.

    A subclass says only how pods are grouped, and what each group is told.
    """

    @abstractmethod
    def groups(self, job: JobDocument) -> list[Group]:
        """The job's groups of pods. The job succeeds when the first group does."""

    def problems(self, job: JobDocument) -> list[Problem]:
        return task_problems(job) or name_problems(
            job.metadata.name, (last_pod(g.role, g.replicas) for g in self.groups(job)), has_service=True
        )

    def render(self, job: JobDocument) -> list[Manifest]:
        name = job.metadata.name
        workloads = [
            batch_job({"name": f"{name}-{g.role}", "labels": {ROLE_LABEL: g.role}}, g.pod, g.replicas, indexed=True)
            for g in self.groups(job)
        ]
        # A pod with a readiness probe may not be ready until it has met the others.
        spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {JOB_LABEL: name}}
        head = {"apiVersion": SERVICE.api_version, "kind": SERVICE.kind, "metadata": {"name": _subdomain(job)}}
        return [*workloads, head | {"spec": spec}]

    def source(self, job: JobDocument, manifest: Manifest, path: Path) -> Path:
        if path[:1] == ("metadata",):
            return path
        role = manifest["metadata"]["labels"][ROLE_LABEL].partition("-")[0]
        return place_in_task(job, role, manifest["spec"]["template"], path[2:])


def address(job: JobDocument, role: str, index: int = 0) -> str:
    """The host name by which a job's pods reach one of them."""
    return f"{job.metadata.name}-{role}-{index}.{_subdomain(job)}"


def field_ref(path: str) -> Manifest:
    """The `valueFrom` of a variable that holds a field of its own pod."""
    return {"fieldRef": {"fieldPath": path}}


def peer_pod(job: JobDocument, task: Task, variables: Variables) -> Manifest:
    """A task's pod template, with these variables and a name that the job's other pods can resolve.

    The task's own variables win, and can refer to these.
    """
    pod = pod_of(task)
    pod["spec"]["subdomain"] = _subdomain(job)
    main = main_of(pod)
    own = main.get("env") or []
    taken = {entry.get("name") for entry in own}
    index = field_ref("metadata.annotations['batch.kubernetes.io/job-completion-index']")
    given = [
        {"name": name, "value" if isinstance(value, str) else "valueFrom": value}
        for name, value in {INDEX: index, "PYTHONUNBUFFERED": "1", **variables}.items()
        if name not in taken
    ]
    main["env"] = given + own
    return pod


def _subdomain(job: JobDocument) -> str:
    """The name of the job's headless Service."""
    return f"{job.metadata.name}-hosts"
