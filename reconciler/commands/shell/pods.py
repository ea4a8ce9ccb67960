"""Chooses the pod of a job that `exec` enters."""

from collections.abc import Sequence

from reconciler.cluster.logs.containers import has_ended
from reconciler.cluster.observe.pods.pod_causes import cause_of
from reconciler.cluster.observe.pods.pod_views import role_of
from reconciler.commands.shell.visit import is_running
from reconciler.model.diagnostics import first_few, with_detail
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.objects import Manifest, dig

_INDEX_LABELS = (
    "batch.kubernetes.io/job-completion-index",
    "training.kubeflow.org/replica-index",
    "volcano.sh/task-index",
)
_LEADING_ROLES = ("master", "chief", "launcher", "head", "driver")
_HEAD = "-head"
"""The suffix of the role of a task's first pod, where that has a group of its own."""


def chosen_pod(job_id: str, pods: Sequence[Manifest], task: str | None, index: int | None) -> Manifest:
    """The running pod of that task and index. What is not given is the first: a leader's pod before a worker's."""
    pods = sorted(pods, key=_order)
    if task is not None or index is not None:
        tasks = list(dict.fromkeys(map(_task, pods)))
        task = (task or tasks[0]).lower()
        pods = [pod for pod in pods if _task(pod) == task]
        if not pods:
            raise UsageError(f'{job_id} has no pod of a task "{task}". Give --task one of: {", ".join(tasks)}.')
    if index is not None:
        by_index = _by_index(pods)
        if index not in by_index:
            known = first_few([str(each) for each in sorted(by_index)], 8)
            raise UsageError(f"Task {task} of {job_id} has no pod with the index {index}. It has: {known}.")
        pods = [by_index[index]]
    if pod := next(filter(is_running, pods), None):
        return pod
    cause = cause_of(pods[0], interrupted=False)
    state = with_detail(dig(pods[0], "status", "phase") or "Pending", cause.reason, cause.detail).rstrip(".")
    raise ReconcilerError(f"Pod {pods[0]['metadata']['name']} of {job_id} is not running. It is {state}.")


def _by_index(pods: Sequence[Manifest]) -> dict[int, Manifest]:
    """A task's pods by the index that their controller gave them. With none, or in several groups, they are counted.

    Of a pod that has ended and the one that replaces it, the latter counts.
    """
    running = [pod for pod in pods if is_running(pod)]
    groups = {(_role(pod), dig(pod, "metadata", "labels", "batch.kubernetes.io/job-name")) for pod in pods}
    if len(groups) > 1 or any(_index(pod) < 0 for pod in pods):
        return dict(enumerate([pod for pod in pods if not has_ended(pod)] or pods))
    return {_index(pod): pod for pod in (*pods, *running)}


def _role(pod: Manifest) -> str:
    return role_of(pod["metadata"].get("labels") or {}).lower() or "worker"


def _task(pod: Manifest) -> str:
    return _role(pod).removesuffix(_HEAD)


def _index(pod: Manifest) -> int:
    """The index in a pod's labels, or -1."""
    values = (dig(pod, "metadata", "labels", key) or "" for key in _INDEX_LABELS)
    return next((int(value) for value in values if value.isdecimal()), -1)


def _order(pod: Manifest) -> tuple[object, ...]:
    """Leaders come first, and then workers. Shorter names go first, so that worker-2 comes before worker-10."""
    task, name = _task(pod), pod["metadata"]["name"]
    return task not in _LEADING_ROLES, task != "worker", task, _role(pod) == task, len(name), name
