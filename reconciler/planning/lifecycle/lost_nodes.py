"""Pods on nodes that have stopped answering.

Such a pod may still run and write its checkpoints, and nobody can stop it. So it is stranded once it has been told to
stop. Soon after that it is written off, which frees its quota. But its job starts again only once the pod is gone, and
the pod is removed only on proof that its node is off, or where the job's owner has accepted the risk.
"""

from dataclasses import replace

from reconciler.model.clusters import called, cluster_key, unqualified
from reconciler.model.diagnostics import first_few
from reconciler.model.objects import OUT_OF_SERVICE_TAINT, POD, Ref
from reconciler.model.phases import Phase, Reason
from reconciler.model.plan import ForceDelete, Stop
from reconciler.model.records import Record
from reconciler.model.snapshot import Pod, Workload
from reconciler.model.times import MINUTE, Instant, format_instant
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.policy import Policy
from reconciler.scheduling.types import Wait

WRITTEN_OFF_AFTER = 2 * MINUTE
"""How long past its grace period a stranded pod goes on holding its quota."""
_NODES_NAMED = 8
_OUT_OF_SIGHT = Wait(
    Reason.NODE_UNREACHABLE,
    "a node that does not answer may still run the job, and its cluster is now out of reach too. If that cluster is "
    "gone for good, remove its Cluster and run `reconciler apply --accept-loss`",
)


def with_pods_written_off(workload: Workload, now: int) -> Workload:
    """The workload with each pod that has been stranded for long enough counted as ended at that time."""
    due = {pod.name: time for pod in workload.pods if pod.stranded and (time := written_off_at(pod)) <= now}
    if not due:
        return workload
    pods = tuple(
        replace(pod, phase="Unknown", reason=Reason.NODE_UNREACHABLE, written_off=True, ended=due[pod.name])
        if pod.name in due
        else pod
        for pod in workload.pods
    )
    # The garbage collector goes on waiting for those pods.
    return replace(workload, pods=pods, collecting=workload.collecting and any(pod.live for pod in pods))


def written_off_at(pod: Pod) -> Instant:
    """When a stranded pod stops holding its quota and using its queue's hours."""
    assert pod.terminating is not None and pod.node_loss is not None
    return max(pod.terminating.grace_ends + WRITTEN_OFF_AFTER, pod.node_loss.since)


def reconcile_lost_nodes(decision: JobDecision, policy: Policy, now: int) -> JobDecision:
    """Remove the stranded pods that may be removed, and say what the others mean for the job."""
    workload = decision.job.observed.workload
    if workload is None or decision.job.observed.unreachable:
        return decision
    if not any(pod.node_loss or pod.awaits_removal for pod in workload.pods):
        return decision
    stranded = [pod for pod in workload.pods if pod.stranded]
    removals = [(pod, _removed_at(pod, workload, policy)) for pod in stranded]
    for time in (*map(written_off_at, stranded), *(time for _, time in removals)):
        if time is not None and now < time:
            decision = decision.waking_at(time)
    due = tuple(
        Ref(POD, workload.ref.namespace, pod.name, pod.terminating.uid)
        for pod, time in removals
        if time is not None and time <= now and pod.terminating and not pod.terminating.forced
    )
    due += tuple(
        Ref(POD, workload.ref.namespace, pod.name, pod.awaits_removal) for pod in workload.pods if pod.awaits_removal
    )
    # The pods are the evidence of a disruption, so they stay until that is written on the workload.
    is_being_marked = workload.mark is None and any(isinstance(step, Stop) for step in decision.steps)
    if due and not is_being_marked:
        decision = decision.with_step(ForceDelete(workload, due))
    if awaits_proof(workload, policy):
        # The forecast must not count on a further attempt.
        decision = decision._replace(if_requeued=None)
    return _with_wait_of_a_submission(decision, workload, policy)


def awaits_proof(workload: Workload, policy: Policy) -> bool:
    """True if the workload has a stranded pod that no amount of waiting will remove."""
    return any(pod.stranded and _removed_at(pod, workload, policy) is None for pod in workload.pods)


def noting_stranded_pods(record: Record, last: Workload | None) -> Record:
    """The record, with whether a pod of its last attempt may still run although that attempt has ended.

    While their cluster is out of reach, only this keeps the job from starting in another.
    """
    attempt = record.attempts[-1]
    stranded = attempt.end is not None and last is not None and bool(_may_be_running(last))
    if stranded == attempt.stranded:
        return record
    return replace(record, attempts=(*record.attempts[:-1], replace(attempt, stranded=stranded)))


def _may_be_running(workload: Workload) -> list[Pod]:
    """The stranded pods whose nodes are not known to be off."""
    return [pod for pod in workload.pods if pod.stranded and not _is_off(pod)]


def node_in_the_way(record: Record, last: Workload | None, policy: Policy) -> tuple[Wait, Instant | None] | None:
    """Why no further attempt may start while a pod of the last one may still run, and until when if that is known."""
    if last is None:
        return (_OUT_OF_SIGHT, None) if record.attempts and record.attempts[-1].stranded else None
    pods = _may_be_running(last)
    if not pods:
        return None
    times = [time for pod in pods if (time := _removed_at(pod, last, policy)) is not None]
    until = max(times) if len(times) == len(pods) else None
    return Wait(Reason.NODE_UNREACHABLE, _may_still_run(pods, until)), until


def _removed_at(pod: Pod, workload: Workload, policy: Policy) -> Instant | None:
    """When a stranded pod may be deleted by force, or None if that needs proof that its node is off."""
    assert pod.node_loss is not None
    if pod.node_loss.is_off:
        return 0
    if workload.stamp.skipped_line:
        # It was never handed over, so nothing is risked on its owner's behalf.
        return None
    if workload.replaces_at_once:
        return written_off_at(pod)
    # Specs that may be out of date accept no risk: a newer commit may have taken the timeout away.
    timeout = None if policy.stale else policy.queue_of(workload).node_loss_timeout
    if timeout is None:
        return None
    written_off = written_off_at(pod)
    return max(written_off, (pod.node_loss.since or written_off) + timeout)


def _with_wait_of_a_submission(decision: JobDecision, workload: Workload, policy: Policy) -> JobDecision:
    """Say why a job from outside Git is not queued again. It is handed back only once its pods are gone."""
    record = decision.record
    in_the_way = node_in_the_way(record, workload, policy) if record else None
    if not (in_the_way and record and record.submitted and record.phase is Phase.QUEUED):
        return decision
    wait, _ = in_the_way
    decision = decision.with_record(replace(record, reason=wait.reason, message=wait.message))
    return decision.showing_wait(record.queue, wait, workload.stamp.requests)


def node_trouble(workload: Workload) -> str:
    """What to say of an open attempt that has a pod on a node which is down. Empty if it has none."""
    lost = [pod for pod in workload.pods if pod.node_loss and not _is_off(pod)]
    if not lost or workload.replaces_at_once:
        return ""
    return _may_still_run(lost, None)


def _is_off(pod: Pod) -> bool:
    return pod.node_loss is not None and pod.node_loss.is_off


def _may_still_run(pods: list[Pod], until: Instant | None) -> str:
    """The message about pods whose nodes are down, with the command that gives proof."""
    nodes = sorted({pod.node for pod in pods})
    names = " ".join(map(unqualified, nodes[:_NODES_NAMED]))
    command = f"kubectl taint node {names} {OUT_OF_SERVICE_TAINT}=nodeshutdown:NoExecute"
    cluster = cluster_key(nodes[0])
    where = f" in {called(cluster)}" if cluster else ""
    what = f"nodes {first_few(nodes, _NODES_NAMED)} do" if nodes[1:] else f"node {nodes[0]} does"
    timeout = f" Otherwise the job goes on at {format_instant(until)}." if until else ""
    return (
        f"{what} not answer, and may still run the job.{timeout} "
        f"Once you are sure that {'they are' if nodes[1:] else 'it is'} off, run{where}: {command}"
    )
