"""The builtin engine: an Indexed Job for each group of pods, and a headless Service that gives the pods names.

A framework says only how its pods are grouped and what each group must be told.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from reconciler.model.objects import JOB_LABEL, ROLE_LABEL, SERVICE, Manifest
from reconciler.specs.documents.job import JobDocument, Task
from reconciler.specs.problems import Path, Problem
from reconciler.workloads.engines.framework import Framework
from reconciler.workloads.engines.roles import task_problems
from reconciler.workloads.engines.tasks import batch_job, main_of, place_in_task, pod_of
from reconciler.workloads.host_names import last_pod, name_problems

INDEX = "RECONCILER_INDEX"
"""Kubernetes' own JOB_COMPLETION_INDEX comes last in `env`, where no other variable can refer to it."""

Variables = Mapping[str, str | Manifest]
"""Values, or where to take them from. `$(NAME)` expands to an earlier one."""


@dataclass(frozen=True, slots=True)
class Group:
    """The pods of one Indexed Job."""

    role: str
    """The task's role, with a suffix where a task has a second group."""
    replicas: int
    pod: Manifest


class Builtin(Framework):
    @abstractmethod
    def groups(self, job: JobDocument) -> list[Group]:
        """The first one's success is the job's."""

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
    return f"{job.metadata.name}-{role}-{index}.{_subdomain(job)}"


def field(path: str) -> Manifest:
    return {"fieldRef": {"fieldPath": path}}


def member(job: JobDocument, task: Task, variables: Variables) -> Manifest:
    """A task's pod, with a name that the others can resolve. The task's own variables win, and can refer to these."""
    pod = pod_of(task)
    pod["spec"]["subdomain"] = _subdomain(job)
    main = main_of(pod)
    own = main.get("env") or []
    taken = {entry.get("name") for entry in own}
    index = field("metadata.annotations['batch.kubernetes.io/job-completion-index']")
    given = [
        {"name": name, "value" if isinstance(value, str) else "valueFrom": value}
        for name, value in {INDEX: index, "PYTHONUNBUFFERED": "1", **variables}.items()
        if name not in taken
    ]
    main["env"] = given + own
    return pod


def _subdomain(job: JobDocument) -> str:
    return f"{job.metadata.name}-hosts"
