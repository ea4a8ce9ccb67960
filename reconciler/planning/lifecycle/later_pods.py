"""What becomes of an attempt that has done work when one more of its pods finds no node.

It waits, as it would on plain Kubernetes, since to start it over would throw that work away. The exception is a dead
end: the rules that it was started with leave the pod only nodes that are lost, and the job cannot go on without it.
"""

from reconciler.model.phases import Cause, Phase
from reconciler.model.records import Record
from reconciler.model.snapshot import Pod, Workload
from reconciler.model.stamps import Mark
from reconciler.planning.lifecycle.attempts.observe import attempt_of
from reconciler.planning.lifecycle.types import DeadEnd


def is_pinned(workload: Workload) -> bool:
    """True if its pods must go to the nodes in its stamp. Earlier releases also stamped some others as pinned."""
    stamp, is_pooled = workload.stamp, any(pod_set.pooled for pod_set in workload.pod_sets)
    return stamp.pinned and bool(stamp.placement) and not stamp.admitted and not is_pooled


def has_done_work(record: Record, workload: Workload) -> bool:
    """True if the attempt has run as a whole, or has a pod that has succeeded or that works without the others."""
    if record.phase is Phase.RUNNING:
        return True
    attempt = attempt_of(record, workload)
    phases = {pod.phase for pod in workload.pods if not pod.interrupted}
    if attempt:
        phases |= {pod.phase for pod in attempt.pods if pod.phase == "Succeeded"}
    return "Succeeded" in phases or ("Running" in phases and runs_in_waves(workload))


def cannot_start_a_pod(workload: Workload) -> bool:
    """True if a pod that should have started with the first ones has a node, and is stuck there."""
    if not workload.pods_to_start or runs_in_waves(workload):
        return False
    stuck = (pod for pod in workload.pods if pod.phase == "Pending" and pod.node and not pod.interrupted)
    return any(pod.reason for pod in stuck)


def goes_on_without(workload: Workload, role: str) -> bool:
    """True if the job gets on with its work while a pod of this role waits."""
    running = [pod for pod in workload.pods if _is_at_work(pod)]
    if all(pod.role != role for pod in running):
        return False
    succeeded = sum(pod.phase == "Succeeded" and not pod.interrupted for pod in workload.pods)
    needed = workload.stamp.min_available or workload.pods_to_start
    return runs_in_waves(workload) or len(running) + succeeded >= needed


def way_out_of(dead_end: DeadEnd) -> Mark:
    """How an attempt ends that is at a dead end. The cluster is at fault, so that uses no retry."""
    state = "gone" if dead_end.is_final else "cordoned or not ready"
    message = f"pod {dead_end.pod} can run only on nodes that are {state}, and the job cannot go on without it"
    return Mark(Phase.QUEUED, Cause.DISRUPTED, message)


def _is_at_work(pod: Pod) -> bool:
    return pod.phase == "Running" and not pod.interrupted and pod.node_loss is None


def runs_in_waves(workload: Workload) -> bool:
    """True if more pods must succeed than run at once. None of them can then depend on the others."""
    return (workload.pods_to_succeed or 0) > sum(pod_set.count for pod_set in workload.pod_sets)
