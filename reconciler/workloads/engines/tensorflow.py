"""TensorFlow on the builtin engine: TF_CONFIG.

With no chief, all workers must succeed. Kubeflow's default, that worker 0 decides, would kill those still finishing.
"""

import json

from reconciler.specs.documents.job import JobDocument
from reconciler.specs.problems import Problem
from reconciler.workloads.engines.builtin import INDEX, Builtin, Group, address, member

_PORT = 2222
_DECIDING_FIRST = ("chief", "worker", "ps", "evaluator")
_MAX_CONFIG = 127 * 2**10
"""Linux starts no program that has a variable of more than 128 KiB."""


class TensorFlow(Builtin):
    def problems(self, job: JobDocument) -> list[Problem]:
        if len(_cluster(job)) > _MAX_CONFIG:
            message = "TF_CONFIG would be too long for a variable. Use fewer replicas, or a shorter name"
            return [Problem(("spec", "tasks"), message)]
        return super().problems(job)

    def groups(self, job: JobDocument) -> list[Group]:
        tasks = sorted(job.spec.tasks, key=lambda task: _DECIDING_FIRST.index(task.role))
        alone, cluster = sum(task.replicas for task in tasks) == 1, _cluster(job)
        return [
            Group(task.role, task.replicas, member(job, task, {} if alone else _config(cluster, task.role)))
            for task in tasks
        ]


def _cluster(job: JobDocument) -> str:
    hosts = {t.role: [f"{address(job, t.role, i)}:{_PORT}" for i in range(t.replicas)] for t in job.spec.tasks}
    return json.dumps(hosts, sort_keys=True, separators=(",", ":"))


def _config(cluster: str, role: str) -> dict[str, str]:
    """It is JSON only once Kubernetes has put the index in."""
    task = f'{{"type":"{role}","index":$({INDEX})}}'
    return {"TF_CONFIG": f'{{"cluster":{cluster},"task":{task},"environment":"cloud"}}'}
