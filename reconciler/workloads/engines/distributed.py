"""PyTorch, TensorFlow and Paddle on the builtin engine: how each groups its pods, and how they find each other."""

import json
from collections.abc import Iterator

from reconciler.model.objects import Manifest
from reconciler.specs.documents.job import JobDocument, Task
from reconciler.specs.problems import Problem
from reconciler.workloads.engines.builtin import INDEX, Builtin, Group, Variables, address, field_ref, peer_pod
from reconciler.workloads.engines.framework import main_of, pod_of, processes_in

_PYTORCH_PORT = "23456"
_RANKS = ("RANK", "PET_NODE_RANK")
# Kubernetes cannot add one to an index, so a shell does. It reads "$$" as "$".
_RANK_AFTER_MASTER = ["/bin/sh", "-c", f'RANK=$$(({INDEX} + 1)); export RANK PET_NODE_RANK=$$RANK; exec "$$@"', "sh"]

_TENSORFLOW_PORT = 2222
_DECIDING_FIRST = ("chief", "worker", "ps", "evaluator")
_MAX_CONFIG = 127 * 2**10
"""The longest list of hosts in TF_CONFIG. Linux starts no program that has a variable of more than 128 KiB."""
_PADDLE_PORT = 36543
_PROCESSES_PER_POD = {"pserver": "PADDLE_SERVER_NUM", "worker": "PADDLE_TRAINER_NUM"}


class PyTorch(Builtin):
    """PyTorch with torchrun's static rendezvous, at the master or else at worker 0."""

    def problems(self, job: JobDocument) -> list[Problem]:
        return super().problems(job) or list(_shell_problems(job))

    def groups(self, job: JobDocument) -> list[Group]:
        tasks = sorted(job.spec.tasks, key=lambda task: task.role != "master")
        return [Group(task.role, task.replicas, _pytorch_pod(job, task, tasks[0])) for task in tasks]


def _needs_shell(job: JobDocument, task: Task) -> bool:
    """Whether a task's pods get their rank from a shell, as several workers beside a master do."""
    return len(job.spec.tasks) > 1 and task.replicas > 1


def _pytorch_pod(job: JobDocument, task: Task, first: Task) -> Manifest:
    """A task's pod template with torchrun's variables. `first` is the task that has rank 0."""
    host, pods = address(job, first.role), str(sum(each.replicas for each in job.spec.tasks))
    variables = {
        "MASTER_ADDR": host,
        "MASTER_PORT": _PYTORCH_PORT,
        "WORLD_SIZE": pods,
        "PET_MASTER_ADDR": host,
        "PET_MASTER_PORT": _PYTORCH_PORT,
        "PET_NNODES": pods,
        "PET_NPROC_PER_NODE": str(processes_in(pod_of(task))),
    }
    if not _needs_shell(job, task):
        return peer_pod(job, task, variables | dict.fromkeys(_RANKS, f"$({INDEX})" if task is first else "1"))
    pod = peer_pod(job, task, variables)
    main = main_of(pod)
    main["command"] = [*_RANK_AFTER_MASTER, *main.get("command", ())]
    return pod


def _shell_problems(job: JobDocument) -> Iterator[Problem]:
    """What cannot work in a task whose pods get their rank from a shell."""
    for index, task in enumerate(job.spec.tasks):
        if not _needs_shell(job, task):
            continue
        main, path = main_of(pod_of(task)), ("spec", "tasks", index)
        cause, other_way = "beside a master, workers get their rank from a shell", "or make the master a worker"
        if not main.get("command"):
            yield Problem(path, f"{cause}, which cannot know the image's entrypoint. Add command, {other_way}")
        texts = [*main.get("command", ()), *main.get("args", ()), *(e.get("value", "") for e in main.get("env", ()))]
        for name in _RANKS:
            if any(f"$({name})" in text for text in texts):
                yield Problem(path, f"{cause}, too late for $({name}). Read it from the environment, {other_way}")


class TensorFlow(Builtin):
    """TensorFlow, whose pods find each other through TF_CONFIG.

    With no chief, all workers must succeed. Kubeflow's default, that worker 0 decides, would kill those still
    finishing.
    """

    def problems(self, job: JobDocument) -> list[Problem]:
        if len(_tf_cluster(job)) > _MAX_CONFIG:
            message = "TF_CONFIG would be too long for a variable. Use fewer replicas, or a shorter name"
            return [Problem(("spec", "tasks"), message)]
        return super().problems(job)

    def groups(self, job: JobDocument) -> list[Group]:
        tasks = sorted(job.spec.tasks, key=lambda task: _DECIDING_FIRST.index(task.role))
        alone, cluster = sum(task.replicas for task in tasks) == 1, _tf_cluster(job)
        return [
            Group(task.role, task.replicas, peer_pod(job, task, {} if alone else _tf_config(cluster, task.role)))
            for task in tasks
        ]


def _tf_cluster(job: JobDocument) -> str:
    """The `cluster` of TF_CONFIG: the addresses of each role's pods, as JSON."""
    hosts = {
        t.role: [f"{address(job, t.role, i)}:{_TENSORFLOW_PORT}" for i in range(t.replicas)] for t in job.spec.tasks
    }
    return json.dumps(hosts, sort_keys=True, separators=(",", ":"))


def _tf_config(cluster: str, role: str) -> dict[str, str]:
    """The variable TF_CONFIG for one role. Its value is JSON only once Kubernetes has put the index in."""
    task = f'{{"type":"{role}","index":$({INDEX})}}'
    return {"TF_CONFIG": f'{{"cluster":{cluster},"task":{task},"environment":"cloud"}}'}


class Paddle(Builtin):
    """Paddle, collective or with parameter servers.

    Paddle's launcher hosts the rendezvous only where PADDLE_MASTER holds its own IP address, and the other pods need a
    name. So that one pod, the head, is a Job of its own.
    """

    def groups(self, job: JobDocument) -> list[Group]:
        tasks = sorted(job.spec.tasks, key=lambda task: task.role != "worker")
        head = f"{tasks[-1].role}-head"
        groups = []
        for task in tasks:
            common = {"PADDLE_JOB_ID": job.metadata.name, "PADDLE_NNODES": str(sum(each.replicas for each in tasks))}
            if len(tasks) > 1:
                common[_PROCESSES_PER_POD[task.role]] = "1"
            others = task.replicas
            if task is tasks[-1]:
                others -= 1
                # Not POD_IP, which the launcher reads itself.
                own: Variables = {
                    "POD_IP_DUMMY": field_ref("status.podIP"),
                    "PADDLE_MASTER": f"$(POD_IP_DUMMY):{_PADDLE_PORT}",
                }
                groups.append(Group(head, 1, peer_pod(job, task, {**common, **own})))
            if others:
                master = {"PADDLE_MASTER": f"{address(job, head)}:{_PADDLE_PORT}"}
                groups.append(Group(task.role, others, peer_pod(job, task, common | master)))
        return groups
