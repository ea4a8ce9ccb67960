"""The operator engine: one object of a Kubeflow kind, whose operator makes the pods and their environment.

`workloadTemplate` is merged here, before anything is checked or costed, so it gets round nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from reconciler.model.objects import Manifest, dig
from reconciler.specs.documents.job import JobDocument, Task
from reconciler.specs.problems import Path, Problem
from reconciler.workloads.engines.framework import (
    Framework,
    in_patch,
    place_in_task,
    pod_of,
    processes_in,
    task_problems,
)
from reconciler.workloads.host_names import last_pod, name_problems
from reconciler.workloads.merging import MAIN, merge

_Replicas = dict[str, tuple[Task, int]]
"""For each of the operator's replica types, its task and its number of pods."""


@dataclass(frozen=True)
class Operator(Framework):
    """A framework on the operator engine: the Kubeflow kind that runs it, and that kind's names for things."""

    kind: str
    specs_field: str
    """The field of the kind's spec that maps replica types to their pods."""
    container: str
    """The name by which the operator knows the task's container."""
    replica_types: Mapping[str, str]
    """The operator's replica type for each role."""

    def problems(self, job: JobDocument) -> list[Problem]:
        return task_problems(job) or name_problems(
            job.metadata.name,
            (last_pod(name.lower(), count) for name, (_, count) in self._replicas(job).items()),
            has_service=True,
        )

    def render(self, job: JobDocument) -> list[Manifest]:
        manifest = self._merged(job)
        return [manifest | {"spec": _renamed(manifest.get("spec"), self.container)}]

    def source(self, job: JobDocument, manifest: Manifest, path: Path) -> Path:
        if path[:1] == ("metadata",):
            return path
        merged, patch, replicas = self._merged(job), _patch(job), self._replicas(job)
        patched = in_patch(merged, patch, path)
        if len(path) > 2 and path[1] == self.specs_field and (name := str(path[2])) in replicas:
            task, pod = replicas[name][0], dig(merged, "spec", self.specs_field, name, "template")
            # It came from the patch that holds more of the path.
            if len(patched) < 4 or len(patched) - 4 < len(in_patch(pod, task.pod_template, path[4:])):
                return place_in_task(job, task.role, pod, path[4:])
        return ("spec", "workloadTemplate", *patched) if patch else ("spec", "tasks")

    def _replicas(self, job: JobDocument) -> _Replicas:
        return {self.replica_types[task.role]: (task, task.replicas) for task in job.spec.tasks}

    def _settings(self, job: JobDocument) -> Manifest:
        """The fields of the spec beside the replica types."""
        return {}

    def _merged(self, job: JobDocument) -> Manifest:
        """The workload with `workloadTemplate` applied. The task's container is still named `main` in it."""
        specs = {
            name: {"replicas": count, "restartPolicy": "Never", "template": pod_of(task)}
            for name, (task, count) in self._replicas(job).items()
        }
        head = {"apiVersion": "kubeflow.org/v1", "kind": self.kind, "metadata": {"name": job.metadata.name}}
        return merge(head | {"spec": {self.specs_field: specs, **self._settings(job)}}, _patch(job))


class _PyTorchOperator(Operator):
    def _replicas(self, job: JobDocument) -> _Replicas:
        """The replica types, with one worker made the Master where that is needed.

        The operator tells pods where to meet only if there is a Master or an elastic policy.
        """
        replicas = super()._replicas(job)
        if "Master" in replicas or dig(_patch(job), "spec", "elasticPolicy") is not None:
            return replicas
        task, count = replicas["Worker"]
        return {"Master": (task, 1)} | ({"Worker": (task, count - 1)} if count > 1 else {})

    def _settings(self, job: JobDocument) -> Manifest:
        counts = {processes_in(pod_of(task)) for task in job.spec.tasks}
        # The operator refuses nprocPerNode beside the elastic policy's own field for it.
        if len(counts) > 1 or dig(_patch(job), "spec", "elasticPolicy", "nProcPerNode") is not None:
            return {}
        return {"nprocPerNode": str(counts.pop())}


class _TensorFlowOperator(Operator):
    def _settings(self, job: JobDocument) -> Manifest:
        """With no chief, the policy that waits for all workers.

        By default worker 0 decides, and the workers that are still finishing are killed.
        """
        return {} if "Chief" in self._replicas(job) else {"successPolicy": "AllWorkers"}


PYTORCH_JOB = _PyTorchOperator("PyTorchJob", "pytorchReplicaSpecs", "pytorch", {"master": "Master", "worker": "Worker"})
TF_JOB = _TensorFlowOperator(
    "TFJob",
    "tfReplicaSpecs",
    "tensorflow",
    {"chief": "Chief", "worker": "Worker", "ps": "PS", "evaluator": "Evaluator"},
)
PADDLE_JOB = Operator("PaddleJob", "paddleReplicaSpecs", "paddle", {"pserver": "Master", "worker": "Worker"})


def _patch(job: JobDocument) -> Manifest:
    """The job's `workloadTemplate`, as a patch for the workload."""
    template = job.spec.workload_template
    return template.model_dump(exclude_defaults=True) if template else {}


def _renamed(value: Any, container: str, field: str = "") -> Any:
    """A copy of a value with the task's container, and the references to it, renamed.

    A patch may have left any shape.
    """
    if isinstance(value, list):
        return [_renamed(item, container, field) for item in value]
    if not isinstance(value, dict):
        return value
    naming = {"containers": "name", "resourceFieldRef": "containerName"}.get(field)
    return {k: container if (k, v) == (naming, MAIN) else _renamed(v, container, k) for k, v in value.items()}
