"""The `single` framework: one task, as one batch Job."""

from reconciler.model.objects import Manifest
from reconciler.specs.documents.job import JobDocument
from reconciler.specs.problems import Path, Problem
from reconciler.workloads.engines.framework import Framework
from reconciler.workloads.engines.roles import role_problems
from reconciler.workloads.engines.tasks import batch_job, place_in_task, pod_of


class Single(Framework):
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
