"""Paddle on the builtin engine, collective or with parameter servers.

Paddle's launcher hosts the rendezvous only where PADDLE_MASTER holds its own IP address, and the other pods need a
name. So that one pod, the head, is a Job of its own.
"""

from reconciler.specs.documents.job import JobDocument
from reconciler.workloads.engines.builtin import Builtin, Group, Variables, address, field, member

_PORT = 36543
_PROCESSES_PER_POD = {"pserver": "PADDLE_SERVER_NUM", "worker": "PADDLE_TRAINER_NUM"}


class Paddle(Builtin):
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
                own: Variables = {"POD_IP_DUMMY": field("status.podIP"), "PADDLE_MASTER": f"$(POD_IP_DUMMY):{_PORT}"}
                groups.append(Group(head, 1, member(job, task, {**common, **own})))
            if others:
                master = {"PADDLE_MASTER": f"{address(job, head)}:{_PORT}"}
                groups.append(Group(task.role, others, member(job, task, common | master)))
        return groups
