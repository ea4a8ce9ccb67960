"""Which pod is to blame for an attempt's trouble or its failure, and what its record says of that."""

import math
from collections.abc import Iterable

from reconciler.model.diagnostics import with_detail
from reconciler.model.node_health import Blame
from reconciler.model.objects import BATCH_JOB
from reconciler.model.phases import ASKS_TO_RESUME, EXIT_CODES_OF_A_KILL, Cause, NodeFault, Phase, PodReason
from reconciler.model.snapshot import Pod, Workload
from reconciler.model.stamps import Mark
from reconciler.model.times import format_duration
from reconciler.planning.lifecycle.attempts.suspensions import suspension_trouble

_NOT_A_NODES_DOING = (PodReason.STORAGE_LIMIT, "DeadlineExceeded")
"""The reasons of a pod that has gone over a limit of its own."""
_MOST_BLAMED = 16
_BY_HAND = "was deleted in the cluster, not through Git"
_USE_A_SIDECAR = "A helper that never ends belongs in initContainers, with restartPolicy: Always"


def trouble(workload: Workload) -> str:
    """What keeps the workload's pods from running, or from ending. It is empty if all is well."""
    if message := suspension_trouble(workload):
        return message
    troubled = [pod for pod in workload.pods if (pod.reason or pod.detail) and pod.live and not pod.interrupted]
    if stuck := next((pod for pod in troubled if pod.phase == "Pending" and pod.reason), None):
        return with_detail(f"pod {stuck.name} waits", stuck.reason, stuck.detail)
    if pod := next((pod for pod in troubled if pod.main_exit_code is not None), None):
        return f"pod {pod.name} cannot end: {pod.detail}. {_USE_A_SIDECAR}"
    if pod := next((pod for pod in troubled if pod.detail), None):
        return f"pod {pod.name}: {pod.detail}"
    return ""


def why_not_started(workload: Workload) -> str:
    """What a workload that is still starting waits for, as far as the cluster tells."""
    busy = next((pod for pod in workload.pods if pod.initializing), None)
    if workload.trouble and not any(pod.phase == "Pending" and pod.reason for pod in workload.pods):
        # A pod that cannot be created matters more than a note on one that runs.
        return suspension_trouble(workload) or workload.trouble
    return trouble(workload) or workload.trouble or (f"pod {busy.name} runs an init container" if busy else "")


def first_failure(pods: Iterable[Pod]) -> Pod | None:
    """The first pod that failed by its own doing. The others of a gang often fail only because it did."""
    return min((pod for pod in pods if pod.phase == "Failed" and not pod.interrupted), key=failure_order, default=None)


def failure_order(pod: Pod) -> tuple[float, bool]:
    """The sort key for the order of failures. Times have whole seconds, so in a tie one that was killed comes last."""
    return pod.ended or math.inf, pod.exit_code in EXIT_CODES_OF_A_KILL and pod.reason in ("", "Error")


def failure(workload: Workload) -> Mark:
    """The mark for a workload that has failed, with the pod that is to blame and its cause."""
    word = workload.progress.word
    if pod := first_failure((*workload.pods, *_gone(workload))):
        code = "" if pod.exit_code is None else f" with exit code {pod.exit_code}"
        message = with_detail(f"pod {pod.name} failed{code}", pod.detail)
        blame = None if pod.reason in _NOT_A_NODES_DOING else blame_for(NodeFault.CRASH, [pod])
        return Mark(Phase.FAILED, pod.reason or word, message, blame=blame)
    if word == "DeadlineExceeded":
        return Mark(Phase.FAILED, word, "it reached the activeDeadlineSeconds of its manifest")
    deleted = [pod for pod in (*workload.past_pods, *workload.pods) if pod.interrupted and not pod.disrupted]
    is_over_backoff = word == "BackoffLimitExceeded" and workload.ref.kind == BATCH_JOB
    if is_over_backoff and not workload.restarts_in_place:
        return _failure_by_deletion(workload, deleted)
    # A controller counts restarts in place against its backoffLimit, and then deletes the pods that would tell.
    running = (pod for pod in workload.pods if pod.live)
    if troubled := next((pod for pod in (*deleted, *running) if pod.detail), None):
        return Mark(Phase.FAILED, word, f"pod {troubled.name}: {troubled.detail}")
    if is_over_backoff:
        return Mark(Phase.FAILED, word, "its pods were restarted in place, or deleted, more than backoffLimit allows")
    failed_at = workload.progress.ended or 0
    first = next((pod for pod in deleted if pod.ended and pod.ended <= failed_at), None)
    return Mark(Phase.FAILED, word, f"pod {first.name} was deleted before it had ended" if first else "")


def blame_for(fault: NodeFault, pods: Iterable[Pod]) -> Blame | None:
    """The blame on the nodes of these pods, or None if they have none."""
    nodes = sorted({pod.node for pod in pods if pod.node})[:_MOST_BLAMED]
    return Blame(fault, tuple(nodes)) if nodes else None


def _gone(workload: Workload) -> list[Pod]:
    """The remembered pods that the workload no longer has."""
    names = {pod.name for pod in workload.pods}
    return [pod for pod in workload.past_pods if pod.name not in names]


def _failure_by_deletion(workload: Workload, deleted: list[Pod]) -> Mark:
    """The mark for a batch Job that counts a failed pod and has none. Only a deletion leaves a Job so."""
    if workload.deleted is not None:
        return Mark(Phase.FAILED, workload.progress.word, "its pods went with it before their failure was seen")
    return Mark(Phase.FAILED, Cause.POD_DELETED, f"{f'pod {deleted[0].name}' if deleted else 'a pod'} {_BY_HAND}")


def false_success(workload: Workload) -> Mark | None:
    """The mark for a workload that reads as succeeded only because a pod answered SIGTERM by exiting with 0."""
    deciding = [pod for pod in (*workload.pods, *workload.past_pods) if workload.deciding_role in ("", pod.role)]
    exited = [pod for pod in deciding if pod.phase == "Succeeded"]
    if pod := next((pod for pod in exited if pod.reason == PodReason.STORAGE_LIMIT), None):
        return Mark(Phase.FAILED, pod.reason, f"pod {pod.name} was stopped, and exited with 0: {pod.detail}")
    # Other controllers delete pods in the course of their work, and so does a Job that is suspended or deleted.
    is_plain = workload.ref.kind == BATCH_JOB and workload.fragile and not workload.progress.by_policy
    if not is_plain or workload.stamp.admitted or workload.deleted is not None or workload.suspended:
        return None
    cut_short = (pod for pod in exited if pod.interrupted and not pod.disrupted and pod.main_exit_code != 0)
    if not workload.pods_have_succeeded and (pod := next(cut_short, None)):
        return Mark(Phase.FAILED, Cause.POD_DELETED, f"pod {pod.name} {_BY_HAND}, and exited with 0 when told to stop")
    return None


def time_limit_mark(limit: int) -> Mark:
    """How an attempt ends that has reached its time limit."""
    return Mark(Phase.FAILED, Cause.TIME_LIMIT, f"it reached its time limit of {format_duration(limit)}")


def ending_at_time_limit(workload: Workload, limit: int) -> Mark:
    """How the attempt ends if it reaches its time limit as it is now.

    Main containers that have exited give the outcome, if only other containers have kept their pods from ending.
    """
    mark = time_limit_mark(limit)
    held_up = [pod for pod in workload.pods if pod.main_exit_code is not None and pod.live and not pod.interrupted]
    if not held_up:
        return mark
    no_failures = (0, ASKS_TO_RESUME) if workload.stamp.total_time else (0,)
    failed = next((pod for pod in held_up if pod.main_exit_code not in no_failures), None)
    if failed and workload.fragile and workload.deciding_role in ("", failed.role):
        return Mark(Phase.FAILED, "Error", f"pod {failed.name} had failed before its time limit: {failed.detail}")
    if _main_containers_have_succeeded(workload):
        note = f"another container of pod {held_up[0].name} still ran at the time limit, and was cut off"
        return Mark(Phase.SUCCEEDED, Cause.CUT_OFF, f"the job succeeded, but {note}. {_USE_A_SIDECAR}")
    return Mark(mark.phase, mark.reason, with_detail(mark.message, trouble(workload)))


def _main_containers_have_succeeded(workload: Workload) -> bool:
    """True if the workload would have succeeded, had each pod ended with its main container."""
    deciding = [pod for pod in workload.pods if workload.deciding_role in ("", pod.role) and not pod.interrupted]
    done = sum(pod.phase == "Succeeded" or pod.main_exit_code == 0 for pod in deciding)
    is_at_work = any(pod.live and pod.main_exit_code != 0 for pod in deciding)
    return workload.pods_to_succeed is not None and done >= workload.pods_to_succeed and not is_at_work
