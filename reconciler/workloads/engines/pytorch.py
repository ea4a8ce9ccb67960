"""PyTorch on the builtin engine: torchrun's static rendezvous, at the master or else at worker 0."""

from collections.abc import Iterator

from reconciler.model.objects import Manifest
from reconciler.specs.documents.job import JobDocument, Task
from reconciler.specs.problems import Problem
from reconciler.workloads.engines.builtin import INDEX, Builtin, Group, address, member
from reconciler.workloads.engines.tasks import main_of, pod_of, processes_in

_PORT = "23456"
_RANKS = ("RANK", "PET_NODE_RANK")
# Kubernetes cannot add one to an index, so a shell does. It reads "$$" as "$".
_RANK_AFTER_MASTER = ["/bin/sh", "-c", f'RANK=$$(({INDEX} + 1)); export RANK PET_NODE_RANK=$$RANK; exec "$$@"', "sh"]


class PyTorch(Builtin):
    def problems(self, job: JobDocument) -> list[Problem]:
        return super().problems(job) or list(_shell_problems(job))

    def groups(self, job: JobDocument) -> list[Group]:
        tasks = sorted(job.spec.tasks, key=lambda task: task.role != "master")
        return [Group(task.role, task.replicas, _pod(job, task, tasks[0])) for task in tasks]


def _needs_shell(job: JobDocument, task: Task) -> bool:
    return len(job.spec.tasks) > 1 and task.replicas > 1


def _pod(job: JobDocument, task: Task, first: Task) -> Manifest:
    host, pods = address(job, first.role), str(sum(each.replicas for each in job.spec.tasks))
    variables = {
        "MASTER_ADDR": host,
        "MASTER_PORT": _PORT,
        "WORLD_SIZE": pods,
        "PET_MASTER_ADDR": host,
        "PET_MASTER_PORT": _PORT,
        "PET_NNODES": pods,
        "PET_NPROC_PER_NODE": str(processes_in(pod_of(task))),
    }
    if not _needs_shell(job, task):
        return member(job, task, variables | dict.fromkeys(_RANKS, f"$({INDEX})" if task is first else "1"))
    pod = member(job, task, variables)
    main = main_of(pod)
    main["command"] = [*_RANK_AFTER_MASTER, *main.get("command", ())]
    return pod


def _shell_problems(job: JobDocument) -> Iterator[Problem]:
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
