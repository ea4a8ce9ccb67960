"""A job that Git declares without errors: which run its spec asks for, and whether that run waits or has started."""

from dataclasses import replace

from reconciler.model.jobs import Job
from reconciler.model.phases import FINAL, Action, Cause, Phase
from reconciler.model.records import Record
from reconciler.planning.lifecycle.active import reconcile_started, stopped_if_asked
from reconciler.planning.lifecycle.adoption import as_declared_job, reconcile_handed_over
from reconciler.planning.lifecycle.attempts.observe import is_unstarted
from reconciler.planning.lifecycle.attempts.runs import has_run, withdrawn
from reconciler.planning.lifecycle.external import name_conflict, reconcile_external_record
from reconciler.planning.lifecycle.matrix_runs import how_to_run_again, is_passed_over
from reconciler.planning.lifecycle.pending import reconcile_pending, refused
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.policy import Policy

_STOPPED_THROUGH_GIT = (Cause.STOPPED, Cause.REMOVED, Cause.REPLACED)


def reconcile_declared(decision: JobDecision, spec: Job, policy: Policy, now: int) -> JobDecision:
    """Act on the job's spec, unless that would mix the job up with another, or would repeat one."""
    when_pending = reconcile_pending
    if spec.handover:
        decision, when_pending = as_declared_job(decision, spec), reconcile_handed_over
    job, record = decision.job, decision.record
    if record and record.submitted:
        conflict = name_conflict(spec, record, job.observed)
        if conflict:
            return reconcile_external_record(decision.with_error(conflict), record, policy, now)
        if record.run == 1 and not record.attempts:
            decision = decision.with_record(None)
        elif record.phase not in FINAL:
            return reconcile_external_record(decision, record, policy, now)
    if job.predecessor:
        return refused(decision.with_error(_would_repeat(spec, job.predecessor)), spec, policy)
    decision = _with_present_run(decision, spec)
    record = decision.record
    if record is None:
        return when_pending(decision, spec, policy, now)
    if job.matrix and (record.run < spec.matrix_run or is_passed_over(spec, record)) and job.matrix.error:
        return _left_as_it_is(decision.with_error(job.matrix.error), spec, record, policy)
    is_pending = record.phase is Phase.QUEUED or (record.phase in FINAL and spec.run > record.run)
    decision = _with_advice_to_run_again(decision, spec, record, is_pending)
    if is_pending:
        return when_pending(decision, spec, policy, now)
    return reconcile_started(decision, spec, record, policy, now)


def _with_advice_to_run_again(decision: JobDecision, spec: Job, record: Record, is_pending: bool) -> JobDecision:
    """With a warning for each thing that only a higher `run` would put right."""
    if spec.time_of:
        return decision
    job = decision.job
    if problem := _ignored_change(decision, spec, record, is_pending):
        decision = decision.with_warning(f"{problem}, {how_to_run_again(record, job.matrix)}")
    if spec.run < record.run:
        problem = f"run {spec.run} is ignored, as run {record.run} is recorded. To run again"
        decision = decision.with_warning(f"{problem}, {how_to_run_again(record, job.matrix)}")
    if job.dependency_change:
        decision = decision.with_warning(f"{job.dependency_change} {how_to_run_again(record, job.matrix)}")
    return decision


def _with_present_run(decision: JobDecision, spec: Job) -> JobDecision:
    """The record without what no longer holds: a freeze, a skip for a job that runs again, or a withdrawn run."""
    record = decision.record
    if record is None:
        return decision
    if (record.frozen_by or record.removed) and record.phase not in FINAL:
        record = replace(record, frozen_by=(), removed=False)
    if decision.job.dependencies.skip_is_undone:
        record = replace(record, phase=Phase.QUEUED, reason="", message="", skipped_for="")
    earlier = withdrawn(spec, record)
    if earlier and decision.row is None:
        # To go on would run again the very spec that has run, because of a revert.
        message = f"run {record.run} is no longer asked for, and is dropped"
        return decision.showing(record, Action.STOP, Cause.REMOVED, message).with_record(earlier)
    return decision.with_record(record)


def _left_as_it_is(decision: JobDecision, spec: Job, record: Record, policy: Policy) -> JobDecision:
    """For a trial whose matrix has an error in its `run`. It is not queued, replaced or updated, but can be stopped."""
    if record.phase is Phase.QUEUED:
        return refused(decision, spec, policy)
    return decision if decision.row else stopped_if_asked(decision.showing(record), spec, record, policy)


def _ignored_change(decision: JobDecision, spec: Job, record: Record, is_pending: bool) -> str | None:
    """The start of a warning, if the spec has changed in a way that only a higher `run` would take up."""
    applies = bool(spec.edited_digest) and spec.state != "stopped" if is_pending else spec.run == record.run
    if not applies:
        return None
    if (spec.edited_digest or record.digest not in ("", spec.digest)) and record.attempts:
        return f"the spec has changed, and {_effect_of_an_edit(decision, record)}"
    if record.digest != spec.digest and record.phase is Phase.SKIPPED:
        return "the spec has changed, and the job was skipped. To run it"
    if record.reason in _STOPPED_THROUGH_GIT and spec.state != "stopped":
        return "it was stopped, and does not start again. To run it again"
    return None


def _effect_of_an_edit(decision: JobDecision, record: Record) -> str:
    if record.phase in FINAL:
        return "the job has ended. To run it again"
    workload = decision.job.observed.workload
    if workload and is_unstarted(record, workload) and not has_run(replace(record, attempts=record.attempts[:-1])):
        return "unless a pod of the job runs first, its next attempt takes up the edit. To start the new spec now"
    return "the job keeps the spec that its run started with, also for a retry. To run the new one"


def _would_repeat(spec: Job, predecessor: Record) -> str:
    return (
        f"this job is recorded as {predecessor.id}, and its queue now makes it {spec.id}, which would run it again. "
        f"Set run to {predecessor.run + 1} if that is meant, or give the queue the namespace it had"
    )
