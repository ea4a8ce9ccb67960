"""How an attempt ends, read from its workload.

A controller's condition is not enough: a batch Job reads as BackoffLimitExceeded when it is deleted in the foreground
or its namespace is, and never gets Complete once it is being deleted.
"""

from reconciler.model.objects import POD
from reconciler.model.phases import FINAL, Cause, Phase
from reconciler.model.snapshot import Workload
from reconciler.model.stamps import Mark


def ending(workload: Workload) -> Mark | None:
    """How the attempt ends, or None while that is open."""
    if workload.mark and not (workload.mark.by and _is_spared(workload)):
        return workload.mark
    # A drain deletes a bare Pod itself.
    if (workload.deleted is None or workload.ref.kind == POD) and not workload.broken and _is_disrupted(workload):
        where = next((f" on {pod.node}" for pod in workload.pods if pod.disrupted and pod.node), "")
        return Mark(Phase.QUEUED, Cause.DISRUPTED, f"it lost a pod{where} to a drain, a lost node or a preemption")
    if _status_holds(workload):
        return _own_ending(workload, workload.progress.phase)
    if workload.deleted is None and not workload.broken:
        if not (workload.stamp.admitted and workload.suspended):
            return None
        by_hand = Mark(Phase.TERMINATED, Cause.STOPPED, "it was suspended by hand")
        return Mark(Phase.SUCCEEDED, "") if is_finishing(workload) else by_hand
    if phase := _outcome_of_pods(workload):
        return _own_ending(workload, phase)
    return Mark(Phase.TERMINATED, Cause.DELETED, "it was deleted in the cluster, not through Git")


def is_over(workload: Workload) -> bool:
    """Whether it has no pod that holds resources, and will get none."""
    if any(pod.live for pod in workload.pods) or (workload.unfinished and workload.deleted is None):
        return False
    if workload.stamp.admitted and workload.suspended:
        return True
    return workload.progress.phase in FINAL or (workload.deleted is not None and not workload.collecting)


def ended_at(workload: Workload, now: int) -> int:
    if workload.mark is None and _status_holds(workload) and workload.progress.ended is not None:
        return workload.progress.ended
    return now


def is_finishing(workload: Workload) -> bool:
    """Whether its pods have done their work and only its controller has yet to say so. It must not be stopped now."""
    return _outcome_of_pods(workload) is Phase.SUCCEEDED


def _is_spared(victim: Workload) -> bool:
    """One that finished before it was deleted was never stopped. To requeue it would repeat finished work."""
    succeeded, ended = victim.progress.phase is Phase.SUCCEEDED, victim.progress.ended
    if victim.deleted is None:
        return succeeded or is_finishing(victim)
    return succeeded and ended is not None and ended < victim.deleted


def _is_disrupted(workload: Workload) -> bool:
    if workload.stamp.admitted:
        # Only its own controller can start a workload from outside Git again.
        return False
    disrupted, phase = [pod for pod in workload.pods if pod.disrupted], workload.progress.phase
    if phase is Phase.SUCCEEDED:
        # A pod that checkpoints and exits with 0 when it is drained may be counted as a success.
        return any(pod.phase == "Succeeded" for pod in disrupted) and not is_finishing(workload)
    if disrupted and workload.fragile:
        return True
    own_failure = any(pod.phase == "Failed" and not pod.interrupted for pod in workload.pods)
    # A drain may have come and gone unseen, and left only its node as a sign.
    unseen = workload.lost_node and workload.progress.word == "BackoffLimitExceeded"
    return phase is Phase.FAILED and not own_failure and (bool(disrupted) or unseen)


def _status_holds(workload: Workload) -> bool:
    progress, deleted = workload.progress, workload.deleted
    if progress.phase not in FINAL or deleted is None:
        return progress.phase in FINAL
    if progress.ended is not None and progress.ended != deleted:
        return progress.ended < deleted
    # Timestamps have whole seconds. In a tie, a deletion explains a failure, unless it is the kind's own clean-up.
    return progress.phase is Phase.SUCCEEDED or workload.expires


def _outcome_of_pods(workload: Workload) -> Phase | None:
    pods = workload.pods
    if not pods or any(pod.live for pod in pods):
        return None
    own = [pod.phase for pod in pods if not pod.interrupted]
    if workload.pods_to_succeed is not None and own.count("Succeeded") >= workload.pods_to_succeed:
        return Phase.SUCCEEDED
    return Phase.FAILED if "Failed" in own else None


def _own_ending(workload: Workload, phase: Phase) -> Mark:
    if phase is not Phase.FAILED:
        return Mark(phase, "")
    for pod in workload.pods:
        if pod.phase == "Failed" and not pod.interrupted:
            code = "" if pod.exit_code is None else f" with exit code {pod.exit_code}"
            return Mark(phase, pod.reason or workload.progress.word, f"pod {pod.name} failed{code}")
    return Mark(phase, workload.progress.word)
