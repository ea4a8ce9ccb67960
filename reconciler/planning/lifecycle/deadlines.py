"""Attempts that are ended by the clock: at a time limit, when pods do not start, and when pods find no node."""

from collections.abc import Iterator
from dataclasses import replace

from reconciler.model.diagnostics import with_detail
from reconciler.model.phases import Cause, NodeFault, Phase
from reconciler.model.records import Record
from reconciler.model.snapshot import Pod, Workload
from reconciler.model.stamps import Mark, Stamp
from reconciler.model.times import MINUTE, Instant, format_duration
from reconciler.planning.lifecycle.attempts.causes import blame_for, ending_at_time_limit, why_not_started
from reconciler.planning.lifecycle.attempts.outcomes import disruption
from reconciler.planning.lifecycle.attempts.requeue import after_start_timeout
from reconciler.planning.lifecycle.attempts.resuming import at_time_limit
from reconciler.planning.lifecycle.attempts.runs import attempts_of_run
from reconciler.planning.lifecycle.attempts.session_ends import as_session
from reconciler.planning.lifecycle.later_pods import cannot_start_a_pod, has_done_work, way_out_of
from reconciler.planning.lifecycle.types import DeadEnd, JobDecision
from reconciler.planning.lifecycle.workload import is_stoppable, present_stamp, stopped
from reconciler.planning.policy import Policy

UNSCHEDULABLE_FOR = MINUTE
"""How long a pod may find no place on the nodes that were chosen for it."""
_UNSCHEDULABLE = Mark(Phase.QUEUED, Cause.UNSCHEDULABLE, "a pod found no place on the nodes chosen for it")
_SAME_ON_EVERY_NODE = ("CreateContainerConfigError", "InvalidImageName")


def enforce_deadlines(decision: JobDecision, policy: Policy, now: int) -> JobDecision:
    """Stop the attempt at the first of its deadlines that has passed, or else ask to be woken at the next."""
    record, workload = decision.record, decision.job.observed.workload
    if not (record and workload and decision.job.observed.charge and is_stoppable(decision, workload)):
        return decision
    for time, mark in _deadlines(
        record, workload, present_stamp(decision, workload), decision.job.dead_end, policy, now
    ):
        if now < time:
            decision = decision.waking_at(time)
        elif mark:
            is_over_time = workload.stamp.session and mark.reason == Cause.TIME_LIMIT
            mark = as_session(mark, workload) if is_over_time else _unless_a_node_is_down(mark, workload)
            return stopped(decision, record, workload, mark)
    return decision


def _unless_a_node_is_down(mark: Mark, workload: Workload) -> Mark:
    """A disruption in place of the mark, if the attempt may have missed its deadline because it waited for a node."""
    lost = [pod for pod in workload.pods if pod.node_loss]
    if workload.replaces_at_once or any(pod.live and not pod.node_loss for pod in workload.pods):
        # It has gone on without the pods that were told to stop, unless it cannot.
        lost = [pod for pod in lost if not pod.terminating or pod.role in workload.vital_roles]
    if not lost or mark.phase is not Phase.FAILED:
        return mark
    return disruption([replace(pod, node_fault=NodeFault.LOST) for pod in lost])


def _deadlines(
    record: Record, workload: Workload, stamp: Stamp, dead_end: DeadEnd | None, policy: Policy, now: int
) -> Iterator[tuple[Instant, Mark | None]]:
    """Each time that matters to the attempt, with how it then ends. With no mark, it is only looked at again."""
    if stamp.time_limit is not None:
        limit = stamp.time_limit - stamp.limit_offset
        mark = ending_at_time_limit(workload, limit)
        if stamp.total_time:
            mark = at_time_limit(mark, limit, attempts_of_run(record), stamp.total_time)
        yield workload.created + stamp.time_limit, mark
    if stamp.adopted:
        # It may have worked for days, and neither its nodes nor the time of its start were our choice.
        return
    timeout = policy.queue_of(workload, stamp.queue).start_timeout
    is_starting = record.phase is Phase.STARTING
    is_at_work = True
    if is_starting:
        # After an init container has succeeded, its pod has the whole timeout again for what comes next.
        pods = (pod for pod in workload.pods if pod.phase != "Failed" and not pod.initializing)
        yield from ((pod.initialized + timeout, None) for pod in pods if pod.initialized)
        is_at_work = _is_initializing(workload, now - timeout)
    # Where nodes are made on demand, a pod with no node is what asks for one.
    is_placed = workload.cluster not in policy.costs.autoscaled
    if has_done_work(record, workload):
        if dead_end and is_placed:
            yield dead_end.since + (UNSCHEDULABLE_FOR if dead_end.is_final else timeout), way_out_of(dead_end)
        if not is_starting or not cannot_start_a_pod(workload):
            return
    elif is_placed and (workload.lost_node or not is_at_work):
        since = min((pod.unschedulable for pod in workload.pods if pod.unschedulable is not None), default=None)
        if since is not None:
            detail = next(pod.detail for pod in workload.pods if pod.unschedulable == since)
            message = with_detail(_UNSCHEDULABLE.message, detail)
            yield since + UNSCHEDULABLE_FOR, replace(_UNSCHEDULABLE, message=message)
    if not is_at_work:
        message = with_detail(f"its pods did not all start in {format_duration(timeout)}", why_not_started(workload))
        # A job that waits for Kueue gives its quota back for a while, but has done nothing to fail for.
        phase = Phase.QUEUED if workload.suspended_by_kueue else after_start_timeout(attempts_of_run(record))
        blame = blame_for(NodeFault.NO_START, _stuck(workload))
        yield workload.created + timeout, Mark(phase, Cause.START_TIMEOUT, message, blame=blame)


def _stuck(workload: Workload) -> list[Pod]:
    """The pods that have a node and do not start on it. Those that give a reason may be what the others wait for."""
    pods = [pod for pod in workload.pods if pod.node and pod.phase == "Pending" and not pod.initializing]
    if any(pod.reason in _SAME_ON_EVERY_NODE for pod in pods):
        return []
    return [pod for pod in pods if pod.reason] or pods


def _is_initializing(workload: Workload, since: int) -> bool:
    """True if nothing but the work of init containers keeps the job from running. One that ended after `since` counts.

    Workers that wait in an init container for a master that cannot start do no work, so as many pods as the job needs
    have to be under way, with one of each role.
    """
    pods = [pod for pod in workload.pods if pod.phase != "Failed"]
    busy = {pod.name for pod in pods if pod.initializing or (pod.initialized and pod.initialized > since)}
    if not busy or workload.lacking:
        return False
    under_way = [pod for pod in pods if pod.name in busy or (pod.phase != "Pending" and not pod.reason)]
    needed = workload.stamp.min_available or workload.pods_to_start
    if not needed:
        # Its pods come in stages, so only those that exist can be judged.
        return len(under_way) == len(pods) and not workload.trouble
    roles = {workload.deciding_role, *(pod.role for pod in pods)} - {""}
    return len(under_way) >= needed and roles <= {pod.role for pod in under_way}
