"""What each workload needs whatever Git says: to be seen to its end, to be charged, and to be cleaned up."""

from dataclasses import replace

from reconciler.model.jobs import Job
from reconciler.model.objects import POD
from reconciler.model.phases import Action, Cause, Phase
from reconciler.model.plan import Adopt, CleanUp, ForceDelete, Halt, Hold, Stop, Update
from reconciler.model.quantities import is_accelerator, total
from reconciler.model.records import Record
from reconciler.model.snapshot import Workload
from reconciler.model.stamps import Halted, Mark, Stamp
from reconciler.model.times import MINUTE, format_instant
from reconciler.model.users import user_of
from reconciler.planning.accounts.charges import Charge, charge_of
from reconciler.planning.lifecycle.attempts.end_times import while_stopping
from reconciler.planning.lifecycle.attempts.observe import (
    attempt_of,
    is_duplicate,
    is_recorded,
    is_unstarted,
    with_last_attempt,
    with_unstarted,
)
from reconciler.planning.lifecycle.attempts.outcomes import (
    ending,
    has_own_outcome,
    is_finishing,
    is_suspended_submission,
)
from reconciler.planning.lifecycle.lost_nodes import written_off_at
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.policy import Policy
from reconciler.scheduling.types import Allocation

TIME_TO_FINISH = 10 * MINUTE
"""How long the other roles may work on after a job has succeeded: workers may still be writing their shards."""
LINGER = MINUTE
"""How long pods may run on after they should have been told to stop, before their workload is deleted."""
_DUPLICATE = Mark(Phase.TERMINATED, Cause.DUPLICATE, "it repeats an attempt that has ended")


def reconcile_workload(decision: JobDecision, policy: Policy, now: int) -> JobDecision:
    """Take the next step that the workload's own state calls for. A job whose end is decided gets its row here."""
    observed, record = decision.job.observed, decision.record
    workload = observed.workload
    if workload is None or observed.unreachable:
        return decision
    if observed.charge is None:
        return _cleaned_up(decision, workload, policy, now)
    if not workload.ref.uid:
        shown = record or Record(workload.stamp.id, Phase.QUEUED, workload.stamp.run, workload.stamp.queue, 0)
        return decision.showing(shown, message="its create was sent and not answered, and is sent again")
    if is_duplicate(record, workload):
        return _ended_by_force(decision, workload, workload.mark or _DUPLICATE)
    if mark := ending(workload):
        decision = decision.showing(record) if record else decision
        if mark.phase is not Phase.QUEUED and has_own_outcome(workload):
            return _wound_down(decision._replace(mark=mark), workload, mark, now)
        decision = _noting_the_stop(decision, workload, now)
        return _ended_by_force(decision, workload, with_unstarted(mark, record, workload))
    if _is_resumed(record, workload):
        return decision if workload.held else decision.with_step(CleanUp(workload))
    return decision.with_step(Hold(workload)) if workload.lacks_finalizer else decision


def stopped(decision: JobDecision, record: Record, workload: Workload, mark: Mark) -> JobDecision:
    """Stop the workload in place of any other step. One whose pods have done their work is left to succeed."""
    if is_finishing(workload):
        return decision
    stop = Stop(workload, replace(mark, unstarted=is_unstarted(record, workload)))
    return decision._replace(steps=(stop,), mark=mark).showing(record, Action.STOP, mark.reason, mark.message)


def is_stoppable(decision: JobDecision, workload: Workload) -> bool:
    """True if a deadline or a preemption may stop the workload: it exists, was admitted, and its end is still open."""
    if not workload.ref.uid or decision.mark or is_finishing(workload):
        return False
    return not workload.stamp.skipped_line and not _is_resumed(decision.record, workload)


def present_stamp(decision: JobDecision, workload: Workload) -> Stamp:
    """The workload's stamp, with any update that has been decided."""
    return next((step.stamp for step in decision.steps if isinstance(step, Update | Adopt)), workload.stamp)


def with_allocation(decision: JobDecision, policy: Policy, now: int) -> JobDecision:
    """Charge the job for its workload, for as long as that has or may get a pod."""
    job = decision.job
    workload, charge = job.observed.workload, job.observed.charge
    if workload is None or charge is None:
        return decision
    if workload.lacking and job.spec:
        charge = _with_missing_parts(charge, workload, job.spec, policy)
    if charge.written_off and not decision.mark:
        charge = _with_replacements(charge, workload, decision, policy)
    stamp = present_stamp(decision, workload)
    allocation = Allocation.of_workload(
        stamp,
        queue=policy.charged_queue(stamp.queue, job.spec),
        requests=charge.requests,
        assignments=charge.assignments,
        start=workload.created,
        namespace_use=charge.namespace_use,
    )
    if not stamp.user and decision.record:
        # An earlier release started it.
        allocation = allocation._replace(user=user_of(decision.record))
    if policy.flavors or policy.tree.flavors:
        allocation = _in_charged_flavor(allocation, decision, workload, policy)
    if not is_stoppable(decision, workload):
        allocation = allocation._replace(preemptible=False)
    if (decision.mark or is_finishing(workload)) and not _is_left_alone(workload):
        allocation = allocation.stopped(_told_to_stop(workload, now))
        if not any(pod.live for pod in workload.pods):
            allocation = allocation._replace(grace=0)
        elif stranded := [written_off_at(pod) for pod in workload.pods if pod.stranded and pod.live]:
            allocation = allocation.stopped(max(allocation.gone_by(now) or now, *stranded))._replace(grace=0)
    return decision._replace(allocations=(allocation,))


def charged_flavor(decision: JobDecision, workload: Workload) -> str:
    """The flavor that a workload is charged to. Its record has that, also where it was not started in one."""
    attempt = attempt_of(decision.job.observed.record, workload)
    return attempt.flavor if attempt else workload.stamp.flavor


def _in_charged_flavor(allocation: Allocation, decision: JobDecision, workload: Workload, policy: Policy) -> Allocation:
    """The allocation with its flavor. It is not evicted while a broken Flavor may be the one that guarantees it."""
    flavor = charged_flavor(decision, workload)
    is_unknown = not flavor and _may_have_lost_its_guarantee(allocation, policy)
    return allocation._replace(
        flavor=flavor, elsewhere=decision.job.observed.elsewhere, preemptible=allocation.preemptible and not is_unknown
    )


def _may_have_lost_its_guarantee(allocation: Allocation, policy: Policy) -> bool:
    """Whether a job with no flavor might be in one that has no good spec, or whose selector has a slip."""
    if any(name not in policy.flavors for name in policy.tree.flavors_of(allocation.queue)):
        return True
    quotas = (each for queue in policy.tree.chain(allocation.queue) for each in queue.flavors)
    guaranteed = (name for each in quotas if each.name in policy.flavors_with_no_node for name in each.min)
    return any(is_accelerator(name) and name in allocation.requests for name in guaranteed)


def _with_missing_parts(charge: Charge, workload: Workload, spec: Job, policy: Policy) -> Charge:
    """The charge with the nodes and the ResourceQuotas of the roles whose objects a crash has left uncreated."""
    rendered = (each for each in spec.renderings if each.queue == workload.stamp.queue)
    present = {pod_set.role for pod_set in workload.pod_sets}
    missing = [pod_set for each in rendered for pod_set in each.pod_sets if pod_set.role not in present]
    whole = charge_of(replace(workload, pod_sets=(*workload.pod_sets, *missing)), policy.costs)
    return whole._replace(requests=charge.requests)


def _with_replacements(charge: Charge, workload: Workload, decision: JobDecision, policy: Policy) -> Charge:
    """The charge with the pods that its controller makes at once for those that this pass deletes by force."""
    removed = {pod.name for step in decision.steps if isinstance(step, ForceDelete) for pod in step.pods}
    if not removed:
        return charge
    left = tuple(pod for pod in workload.pods if pod.name not in removed)
    return charge_of(replace(workload, pods=left), policy.costs, total((charge.requests, charge.written_off)))


def _noting_the_stop(decision: JobDecision, workload: Workload, now: int) -> JobDecision:
    """Keep in the record what will tell when the attempt ended, once its pods are gone."""
    record = decision.record
    if record is None or is_recorded(record, workload):
        return decision
    attempt, wake_at = while_stopping(record.attempts[-1], workload, now)
    decision = decision.with_record(with_last_attempt(record, attempt))
    return decision.waking_at(wake_at) if wake_at else decision


def _ended_by_force(decision: JobDecision, workload: Workload, mark: Mark) -> JobDecision:
    """For an attempt whose end is decided by something other than its own work."""
    decision = decision._replace(mark=mark)
    return decision.with_step(Stop(workload, mark)) if _needs_deleting(workload) else decision


def _wound_down(decision: JobDecision, workload: Workload, mark: Mark, now: int) -> JobDecision:
    """Take the next step towards ending the pods that still run when the job's own outcome is decided.

    After a success, the other roles get time to finish. Servers, which never end by themselves, get none. Nor does any
    role of a job that has failed.
    """
    if _is_left_alone(workload):
        return decision
    deadline = _finishing_deadline(workload)
    if deadline is not None and now < deadline:
        if workload.unfinished_servers:
            decision = decision.with_step(Halt(workload, workload.unfinished_servers))
        roles = ", ".join(workload.working_roles)
        message = f"it has succeeded, and its other roles have until {format_instant(deadline)} to finish: {roles}"
        return (decision.showing(decision.record, message=message) if decision.record else decision).waking_at(deadline)
    if workload.unfinished and workload.halted is None:
        return decision.with_step(Halt(workload, workload.unfinished, Halted(now, cut_off=workload.working_roles)))
    # Pods and their workload are watched apart, so pods that seem to outlive it may only be late to report.
    patience_ends = (workload.halted.at if workload.halted else _decided_at(workload)) + LINGER
    if now < patience_ends:
        decision = decision.waking_at(patience_ends)
        return decision.with_step(Halt(workload, workload.unfinished)) if workload.unfinished else decision
    # Pods that were told to stop have their grace period.
    goes_on = workload.unfinished or any(pod.live and not pod.interrupted for pod in workload.pods)
    if goes_on and _needs_deleting(workload) and not is_suspended_submission(workload):
        return decision.with_step(Stop(workload, mark))
    return decision


def _finishing_deadline(workload: Workload) -> int | None:
    """Until when the other roles of a job that has succeeded may work on. None if there are none to wait for."""
    if workload.progress.phase is not Phase.SUCCEEDED or not workload.working_roles or workload.halted:
        return None
    deadline, limit = _decided_at(workload) + TIME_TO_FINISH, workload.stamp.time_limit
    return deadline if limit is None else min(deadline, workload.created + limit)


def _decided_at(workload: Workload) -> int:
    """When the outcome was decided. For a workload that had ended when it was adopted, its pods' time starts then."""
    return max(workload.progress.ended or workload.created, workload.stamp.adopted or 0)


def _told_to_stop(workload: Workload, now: int) -> int:
    """When the pods of a terminating job were told to stop, or will be. Their grace period counts from then."""
    deadline = _finishing_deadline(workload) if has_own_outcome(workload) else None
    if deadline:
        return max(deadline, now)
    if workload.ref.kind == POD and workload.deleted is not None and workload.deleted > now:
        # The time of a pod's deletion is the end of its grace period.
        return workload.deleted - workload.stamp.grace
    return min(now, workload.halted.at if workload.halted else workload.deleted or now)


def _needs_deleting(workload: Workload) -> bool:
    """True if only a foreground delete ends the workload. A plain delete stops nothing while the finalizer is on."""
    if workload.deleted is None:
        return not is_suspended_submission(workload)
    return not workload.collecting and any(p.live and not p.interrupted and not p.orphaned for p in workload.pods)


def _is_left_alone(workload: Workload) -> bool:
    """True if the workload never waited in its queue, and its owner has not asked for its end. Nothing stops it."""
    return workload.stamp.skipped_line and workload.deleted is None and not workload.suspended


def _is_resumed(record: Record | None, workload: Workload) -> bool:
    """True if a workload from outside Git, which is not over, was resumed by hand after its attempt was recorded."""
    return bool(workload.stamp.admitted) and is_recorded(record, workload)


def _cleaned_up(decision: JobDecision, workload: Workload, policy: Policy, now: int) -> JobDecision:
    """Delete a workload that is over, once its outcome is pushed and it has been kept as long as its queue says.

    One from outside Git is never deleted. It is handed back to its owner if it is to wait again, or has run again.
    """
    if workload.held or workload.deleted is not None or policy.halted:
        return decision
    record = decision.record
    if workload.stamp.admitted:
        waits = record and record.phase is Phase.QUEUED and record.submitted == workload.ref.uid
        is_done_with = is_recorded(record, workload) and (waits or _ran_again(record, workload))
        return decision.with_step(CleanUp(workload)) if is_done_with else decision
    attempt, queue = attempt_of(record, workload), policy.queue_of(workload)
    keep = queue.keep_succeeded if attempt and attempt.outcome is Phase.SUCCEEDED else queue.keep_failed
    due = ((attempt and attempt.end) or workload.created) + (0 if decision.job.is_old_time else keep)
    return decision.waking_at(due) if now < due else decision.with_step(CleanUp(workload))


def _ran_again(record: Record | None, workload: Workload) -> bool:
    """True if a workload from outside Git was resumed by hand after it was stopped, and has ended by itself since."""
    attempt, ended = attempt_of(record, workload), workload.progress.ended
    if attempt is None or attempt.reason not in (Cause.STOPPED, Cause.TIME_LIMIT) or workload.suspended:
        return False
    return ended is not None and attempt.end is not None and ended > attempt.end
