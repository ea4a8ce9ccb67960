"""What each workload needs whatever Git says: to be recorded, charged, seen to its end and cleaned up."""

from dataclasses import replace

from reconciler.model.objects import POD
from reconciler.model.phases import Action, Cause, Phase
from reconciler.model.plan import CleanUp, Hold, Stop, job_of
from reconciler.model.records import Record
from reconciler.model.snapshot import Workload
from reconciler.model.stamps import Mark
from reconciler.model.times import format_instant
from reconciler.planning.accounts import held_by, with_present_stage
from reconciler.planning.draft import Draft
from reconciler.planning.limits import overdue
from reconciler.planning.outcomes import ending, has_own_outcome, is_finishing, is_over
from reconciler.planning.recording import attempt_of, is_duplicate, is_recorded, is_unstarted
from reconciler.planning.winding_down import finishing_deadline, wind_down
from reconciler.scheduling.types import Allocation

_DUPLICATE = Mark(Phase.TERMINATED, Cause.DUPLICATE, "it repeats an attempt that has ended")


def supervise(draft: Draft, workload: Workload, record: Record | None) -> None:
    if is_over(workload):
        _clean_up(draft, workload, record)
        return
    if workload.mark and workload.mark.by:
        draft.evictors.add(workload.mark.by)
    if not workload.ref.uid:
        unanswered = record or Record(workload.stamp.id, Phase.QUEUED, workload.stamp.run, workload.stamp.queue, 0)
        draft.show(unanswered, message="its create was sent and not answered, and is sent again")
        return
    duplicate = is_duplicate(record, workload)
    if record and not duplicate and not is_recorded(record, workload):
        record = with_present_stage(draft, record, workload)
        draft.write(record.id, record)
    mark = (workload.mark or _DUPLICATE) if duplicate else ending(workload)
    has_time = False
    if mark and not duplicate and mark.phase is not Phase.QUEUED and has_own_outcome(workload):
        has_time = not _is_left_alone(workload) and wind_down(draft, workload, mark)
    elif mark and _runs_on(workload):
        draft.steps.append(Stop(workload, mark))
    elif not mark and not workload.held and _is_resumed(record, workload):
        draft.steps.append(CleanUp(workload))
    elif not mark and workload.lacks_finalizer and not _is_resumed(record, workload):
        draft.steps.append(Hold(workload))
    if mark:
        draft.stopping.add(workload.stamp.id)
    if mark and record and not duplicate:
        draft.show(record, message=_time_to_finish(workload) if has_time else "")


def _time_to_finish(workload: Workload) -> str:
    until = format_instant(finishing_deadline(workload) or 0)
    return f"it has succeeded, and its other roles have until {until} to finish: {', '.join(workload.working_roles)}"


def charge(draft: Draft, workload: Workload) -> None:
    """Once Git has had its say, since that may have moved the job's time limit or stopped it."""
    stamp, record = draft.stamp(workload), draft.record(workload.stamp.id)
    settled = bool(workload.ref.uid) and stamp.id not in draft.stopping and not is_finishing(workload)
    settled = settled and not stamp.skipped_line and not _is_resumed(record, workload)
    if settled and record and (mark := overdue(draft, record, workload)):
        stop(draft, record, workload, mark)
    requests, assignments = held_by(draft, workload)
    terminating = (stamp.id in draft.stopping or is_finishing(workload)) and not _is_left_alone(workload)
    end = None if stamp.time_limit is None else workload.created + stamp.time_limit
    running = Allocation(
        id=stamp.id,
        queue=draft.charged_queue(stamp.id, stamp.queue),
        requests=requests,
        assignments=assignments,
        priority=stamp.priority,
        start=workload.created,
        end=_told_to_stop(draft, workload) if terminating else end,
        grace=0 if terminating and not any(pod.live for pod in workload.pods) else stamp.grace,
        preemptible=stamp.preemptible and settled,
        terminating=terminating,
        parent=stamp.parent,
    )
    draft.running.append(running)
    mark = ending(workload)
    if running.terminating and not (mark and mark.phase is Phase.QUEUED):
        draft.requeues.pop(stamp.id, None)


def stop(draft: Draft, record: Record, workload: Workload, mark: Mark) -> None:
    if not is_finishing(workload):
        if draft.stamps.pop(record.id, None) or workload.incomplete or workload.lacks_finalizer:
            draft.steps = [step for step in draft.steps if job_of(step) != record.id]
        draft.steps.append(Stop(workload, replace(mark, unstarted=is_unstarted(record, workload))))
        draft.stopping.add(record.id)
        draft.show(record, Action.STOP, mark.reason, mark.message)


def _told_to_stop(draft: Draft, workload: Workload) -> int:
    """When the pods of a job that is leaving were told to stop, or will be. Their grace period counts from then."""
    if has_own_outcome(workload) and (deadline := finishing_deadline(workload)):
        return max(deadline, draft.now)
    if workload.ref.kind == POD and workload.deleted is not None and workload.deleted > draft.now:
        # The time of a pod's deletion is the end of its grace period.
        return workload.deleted - workload.stamp.grace
    return min(draft.now, workload.halted.at if workload.halted else workload.deleted or draft.now)


def _is_left_alone(workload: Workload) -> bool:
    """Whether it never waited in its queue, and its owner has not asked for its end. Nothing here stops it then."""
    return workload.stamp.skipped_line and workload.deleted is None and not workload.suspended


def _is_resumed(record: Record | None, workload: Workload) -> bool:
    """Whether one from outside Git, which is not over, was resumed by hand after its attempt was recorded."""
    return bool(workload.stamp.admitted) and is_recorded(record, workload)


def _runs_on(workload: Workload) -> bool:
    """Whether it takes a foreground delete to end it. A plain delete stops nothing while the finalizer is on."""
    if workload.deleted is None:
        return not (workload.stamp.admitted and workload.suspended)
    return not workload.collecting and any(p.live and not p.interrupted and not p.orphaned for p in workload.pods)


def _clean_up(draft: Draft, workload: Workload, record: Record | None) -> None:
    if workload.held or workload.deleted is not None or draft.specs.halted:
        return
    if workload.stamp.admitted:
        waits = record and record.phase is Phase.QUEUED and record.submitted == workload.ref.uid
        if is_recorded(record, workload) and (waits or _ran_again(record, workload)):
            draft.steps.append(CleanUp(workload))
        return
    attempt = attempt_of(record, workload)
    queue = draft.queue_of(workload)
    keep = queue.keep_succeeded if attempt and attempt.outcome is Phase.SUCCEEDED else queue.keep_failed
    if draft.is_due(((attempt and attempt.end) or workload.created) + keep):
        draft.steps.append(CleanUp(workload))


def _ran_again(record: Record | None, workload: Workload) -> bool:
    """Whether one from outside Git was resumed by hand after it was stopped, and has ended by itself since."""
    attempt, ended = attempt_of(record, workload), workload.progress.ended
    if attempt is None or attempt.reason not in (Cause.STOPPED, Cause.TIME_LIMIT) or workload.suspended:
        return False
    return ended is not None and attempt.end is not None and ended > attempt.end
