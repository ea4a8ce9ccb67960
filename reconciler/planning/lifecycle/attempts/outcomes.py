"""How an attempt ends, read from its workload.

A controller's condition is not enough: a batch Job reads as BackoffLimitExceeded when it is deleted in the foreground
or its namespace is, and never gets Complete once it is being deleted.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from reconciler.model.objects import BATCH_JOB, POD
from reconciler.model.phases import ASKS_TO_RESUME, FINAL, Cause, NodeFault, Phase
from reconciler.model.snapshot import Pod, Workload
from reconciler.model.stamps import Mark
from reconciler.model.times import MINUTE, Instant
from reconciler.planning.lifecycle.attempts.causes import (
    blame_for,
    failure,
    failure_order,
    false_success,
    first_failure,
)
from reconciler.planning.lifecycle.attempts.session_ends import as_session
from reconciler.planning.lifecycle.attempts.suspensions import suspension_mark

_VERDICT_TAKES = 10 * MINUTE
"""How long past a grace period a controller may take to fail a workload for a pod that it has lost."""
_NODE_FAULTS = {
    NodeFault.REFUSED: "node {node} refused a pod ({reason})",
    NodeFault.UNSUPPORTED: "node {node} refused a pod, whose spec asks for something that it does not allow ({reason})",
    NodeFault.PRESSURE: "node {node} was short of memory, disk or process ids, and its kubelet ended a pod",
    NodeFault.RESTARTED: "node {node} restarted under a pod",
    NodeFault.LOST: "node {node} stopped answering",
}


def ending(workload: Workload) -> Mark | None:
    """How the attempt ends, or None while that is open."""
    mark = _ending(workload)
    if not (mark and workload.stamp.session):
        return mark
    # A session's pod exits with 0 when it is drained, which its controller may take for a success.
    lost = [pod for pod in workload.pods if pod.disrupted] if workload.mark is None else []
    return as_session(disruption(lost) if lost else mark, workload)


def _ending(workload: Workload) -> Mark | None:
    if workload.mark and not _is_spared(workload, workload.mark):
        is_too_late = workload.mark.reason == Cause.PAUSED and _was_done_when_deleted(workload)
        return _success(workload) if is_too_late else workload.mark
    if not _was_deleted_by_hand(workload) and not workload.broken and _is_disrupted(workload):
        return disruption([pod for pod in workload.pods if pod.disrupted])
    if _status_holds(workload):
        return _own_ending(workload, workload.progress.phase)
    if workload.deleted is None and not workload.broken:
        if not is_suspended_submission(workload):
            return None
        return Mark(Phase.SUCCEEDED, "") if is_finishing(workload) else suspension_mark(workload)
    if is_finishing(workload) and workload.deleted is None:
        # Only one of its other roles was deleted, and its controller is about to say that it has succeeded.
        return None
    if phase := _outcome_of_pods(workload):
        return _own_ending(workload, phase)
    return Mark(Phase.TERMINATED, Cause.DELETED, "it was deleted in the cluster, not through Git")


def disruption(pods: Sequence[Pod]) -> Mark:
    """How an attempt ends that the cluster has taken these pods from. The first that a node failed is named."""
    pod = min(pods, key=lambda pod: (pod.node_fault is None, failure_order(pod)), default=None)
    if pod is None or pod.node_fault is None:
        where = f" on {pod.node}" if pod and pod.node else ""
        return Mark(Phase.QUEUED, Cause.DISRUPTED, f"it lost a pod{where} to a drain, a lost node or a preemption")
    message = _NODE_FAULTS[pod.node_fault].format(node=pod.node, reason=pod.reason)
    return Mark(Phase.QUEUED, Cause.DISRUPTED, message, blame=blame_for(pod.node_fault, [pod]))


def is_over(workload: Workload) -> bool:
    """True if the workload has no pod that holds resources, and will get none."""
    if any(pod.live for pod in workload.pods) or (workload.unfinished and workload.deleted is None):
        return False
    if workload.progress.stopping_pods and not workload.pods and workload.deleted is None:
        # Pods are watched apart from their workload, and that watch has yet to show them.
        return False
    if is_suspended_submission(workload):
        return True
    return workload.progress.phase in FINAL or (workload.deleted is not None and not workload.collecting)


def is_finishing(workload: Workload) -> bool:
    """True if its pods have done their work, and only its controller has yet to say so. It must not be stopped now."""
    return workload.progress.succeeding or workload.pods_have_succeeded


def is_suspended_submission(workload: Workload) -> bool:
    """True if the workload came from outside Git and is suspended. Its own controller then ends its pods."""
    return bool(workload.stamp.admitted) and workload.suspended


def has_own_outcome(workload: Workload) -> bool:
    """True if its controller has given an outcome that no stop and no deletion has caused or overruled."""
    return _status_holds(workload) and (workload.mark is None or _is_spared(workload, workload.mark))


def _is_spared(workload: Workload, mark: Mark) -> bool:
    """True if it succeeded after it was marked and before it was stopped. To requeue it would repeat finished work."""
    if mark.phase is Phase.SUCCEEDED or mark.reason in (Cause.DISRUPTED, Cause.DUPLICATE, Cause.DELETED):
        return False
    if workload.suspended and not mark.by:
        # Pods that are told to stop may save their state and exit with 0.
        return False
    succeeded, ended = workload.progress.phase is Phase.SUCCEEDED, workload.progress.ended
    if workload.deleted is None:
        return succeeded or is_finishing(workload)
    return succeeded and ended is not None and ended < workload.deleted


def _was_done_when_deleted(workload: Workload) -> bool:
    """True if a deleted workload had done its work, although its status has no success from an earlier second.

    A batch Job never completes once it is being deleted, and its controller hears of a pod's end a moment late.
    """
    if workload.deleted is None or workload.suspended:
        return False
    progress = workload.progress
    if workload.ref.kind == BATCH_JOB and progress.phase is Phase.SUCCEEDED and progress.ended == workload.deleted:
        return false_success(replace(workload, deleted=None)) is None
    pods = tuple({pod.name: pod for pod in (*workload.past_pods, *workload.pods)}.values())
    # To count successes is not enough: a work queue needs only one, and a restart leaves some that no longer count.
    if any(_was_at_work(pod, workload.deleted) for pod in pods if workload.deciding_role in ("", pod.role)):
        return False
    return replace(workload, pods=pods).pods_have_succeeded


def _was_at_work(pod: Pod, time: Instant) -> bool:
    """True unless the pod is known to have ended by this time. Its `interrupted` may have been lost in a restart."""
    if pod.ended is None or pod.ended == time:
        return pod.live or pod.interrupted
    return pod.ended > time


def _was_deleted_by_hand(workload: Workload) -> bool:
    """True if the workload is deleted, and not as a consequence of a disruption.

    A drain deletes a bare Pod itself, and a TTL deletes a workload that has failed, whatever it failed through.
    """
    if workload.deleted is None or workload.ref.kind == POD:
        return False
    return not (workload.expires and _status_holds(workload) and any(pod.disrupted for pod in workload.pods))


def _is_disrupted(workload: Workload) -> bool:
    """True if the attempt ends because the cluster took a pod away. That is no failure, and uses no retry."""
    if _ended_before_adoption(workload):
        return False
    if _is_stalled(workload):
        return True
    if workload.stamp.admitted:
        # Only its own controller can start a workload from outside Git again.
        return False
    # An adopted workload has got over the pods that it lost before.
    adopted = workload.stamp.adopted or 0
    disrupted = [pod for pod in workload.pods if pod.disrupted and (pod.ended or adopted) >= adopted]
    phase = workload.progress.phase
    if phase is Phase.SUCCEEDED:
        # A pod that checkpoints and exits with 0 when it is drained may be counted as a success.
        deciding = (pod for pod in disrupted if workload.deciding_role in ("", pod.role))
        return any(pod.phase == "Succeeded" for pod in deciding) and not is_finishing(workload)
    if is_finishing(workload):
        return False
    if disrupted and workload.fragile:
        return True
    return phase is Phase.FAILED and _failed_through_the_cluster(workload, disrupted)


def _ended_before_adoption(workload: Workload) -> bool:
    """True if it had ended before it was handed over. Nobody has asked for it to run again."""
    adopted = workload.stamp.adopted or 0
    return bool(adopted) and workload.progress.phase in FINAL and (workload.progress.ended or 0) <= adopted


def _failed_through_the_cluster(workload: Workload, disrupted: list[Pod]) -> bool:
    """True if a workload that replaces its pods has failed, and the last straw was not a pod's own failure."""
    pods = (*workload.pods, *workload.past_pods)
    own = [pod.ended or math.inf for pod in pods if pod.phase == "Failed" and not pod.interrupted]
    if not own and workload.progress.word != "DeadlineExceeded":
        if workload.restarts_in_place:
            # Restarts leave no failed pod, so a pod that it lost long ago would be the only one to blame.
            since = (workload.progress.ended or 0) - workload.stamp.grace - _VERDICT_TAKES
            disrupted = [pod for pod in disrupted if pod.ended is None or pod.ended >= since]
        # A drain may have come and gone unseen, and left only its node as a sign.
        return bool(disrupted) or (workload.lost_node and workload.progress.word == "BackoffLimitExceeded")
    faults = [pod.ended for pod in disrupted if pod.node_fault and pod.ended and not pod.stranded]
    if faults and workload.progress.word != "DeadlineExceeded" and max(faults) > max(own):
        return True
    # Its peers fail as they lose touch with a stranded pod. One that has been replaced since is not the cause.
    return any(pod.stranded and not _was_replaced(pod, workload) for pod in disrupted)


def _was_replaced(pod: Pod, workload: Workload) -> bool:
    """True if a stranded pod had been written off by the time that the workload failed, which went on without it."""
    failed_at = workload.progress.ended
    return pod.written_off and pod.ended is not None and failed_at is not None and pod.ended < failed_at


def _is_stalled(workload: Workload) -> bool:
    """True if the workload can do no work without a pod that is written off, and its controller waits for that pod.

    It would hold its other nodes until the lost one answers. One whose other pods may be at work is left to them.
    """
    lost = [pod for pod in workload.pods if pod.written_off]
    if not lost or workload.replaces_at_once or workload.stamp.skipped_line or workload.suspended:
        return False
    if workload.progress.phase in FINAL or is_finishing(workload):
        return False
    if any(pod.role in workload.vital_roles for pod in lost):
        return True
    is_one_wave = workload.pods_to_succeed is not None and workload.pods_to_succeed <= workload.pods_to_start
    return is_one_wave and not any(pod.live or pod.phase == "Succeeded" for pod in workload.pods)


def _status_holds(workload: Workload) -> bool:
    """True if the controller has given an outcome, and a deletion cannot be what caused it."""
    progress, deleted = workload.progress, workload.deleted
    if progress.phase not in FINAL or deleted is None:
        return progress.phase in FINAL
    if progress.ended is not None and progress.ended != deleted:
        return progress.ended < deleted
    # Timestamps have whole seconds. In a tie, a deletion explains a failure, unless it is the kind's own clean-up.
    return progress.phase is Phase.SUCCEEDED or workload.expires


def _outcome_of_pods(workload: Workload) -> Phase | None:
    """The outcome that the pods of a deleted workload had reached by themselves, if any."""
    if is_finishing(workload):
        return Phase.SUCCEEDED
    if any(pod.live for pod in workload.pods):
        return None
    return Phase.FAILED if any(pod.phase == "Failed" and not pod.interrupted for pod in workload.pods) else None


def _own_ending(workload: Workload, phase: Phase) -> Mark:
    """The mark for an outcome that is the workload's own doing. A failure names the pod that failed."""
    if phase is Phase.SUCCEEDED:
        return _unless_it_resumes(false_success(workload) or _success(workload), workload)
    if phase is not Phase.FAILED:
        return Mark(phase, "")
    disrupted = [pod for pod in workload.pods if pod.disrupted]
    if workload.stamp.admitted and disrupted and _failed_through_the_cluster(workload, disrupted):
        # Only its owner can create it again, so it stays failed.
        return replace(disruption(disrupted), phase=Phase.FAILED)
    return _unless_it_resumes(failure(workload), workload)


def _unless_it_resumes(mark: Mark, workload: Workload) -> Mark:
    """The mark, or one that queues a job with `resume` again: it has asked to, or a pod was told to stop."""
    if workload.stamp.total_time is None or mark.phase is not Phase.FAILED or _ended_before_adoption(workload):
        return mark
    if mark.reason == "DeadlineExceeded":
        return Mark(Phase.QUEUED, Cause.TIME_LIMIT, mark.message)
    if mark.reason == Cause.POD_DELETED:
        return Mark(Phase.QUEUED, mark.reason, mark.message)
    pods = (*workload.pods, *workload.past_pods)
    failed = [pod for pod in pods if pod.phase == "Failed" and not pod.interrupted]
    first = first_failure(failed)
    if workload.fragile and first and first.ended:
        # In a tie, the pod may have been deleted by its controller, because the other had failed.
        deleted = (pod for pod in pods if pod.interrupted and pod.ended and pod.ended < first.ended)
        if pod := next(deleted, None):
            return Mark(Phase.QUEUED, Cause.POD_DELETED, f"pod {pod.name} was deleted, and its peers failed without it")
    # Its peers may fail within the same second, because it has left.
    asking = (pod for pod in failed if pod.exit_code == ASKS_TO_RESUME and first and pod.ended == first.ended)
    if pod := next(asking, None):
        return Mark(Phase.QUEUED, Cause.YIELDED, f"pod {pod.name} exited with {ASKS_TO_RESUME}, to be queued again")
    return mark


def _success(workload: Workload) -> Mark:
    """A success, with a word on each role that did not get to the end of its own work."""
    cut_off = workload.halted.cut_off if workload.halted else ()
    notes = [f"role {role} failed{_exit_code(workload, role)}" for role in workload.failed_roles]
    notes += [f"role {role} was still at work when its time to finish was over, and was cut off" for role in cut_off]
    if not notes:
        return Mark(Phase.SUCCEEDED, "")
    reason = Cause.ROLE_FAILED if workload.failed_roles else Cause.CUT_OFF
    return Mark(Phase.SUCCEEDED, reason, f"the job succeeded, but {', and '.join(notes)}")


def _exit_code(workload: Workload, role: str) -> str:
    failed = (pod for pod in workload.pods if pod.role == role and pod.phase == "Failed" and not pod.interrupted)
    return next((f" with exit code {pod.exit_code}" for pod in failed if pod.exit_code is not None), "")
