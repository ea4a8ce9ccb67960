"""A declared job whose run has started: what a change in Git does to it while it runs, and after it has ended."""

import hashlib
from dataclasses import replace

from reconciler.model.jobs import ENDS_THE_ATTEMPT, Job
from reconciler.model.phases import FINAL, Action, Cause, Phase
from reconciler.model.plan import Complete, Update
from reconciler.model.records import Record
from reconciler.model.snapshot import Workload
from reconciler.model.stamps import Mark, Stamp
from reconciler.planning.lifecycle.attempts.runs import is_edited
from reconciler.planning.lifecycle.checks import limit_problem, options_of, queue_block, time_limit
from reconciler.planning.lifecycle.matrix_runs import how_to_run_again, matrix_run_for
from reconciler.planning.lifecycle.pausing import paused
from reconciler.planning.lifecycle.pending import pending_job, stop_mark
from reconciler.planning.lifecycle.runtimes import lacks_its_runtime, with_problems, with_runtime_warnings
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.lifecycle.workload import charged_flavor, stopped
from reconciler.planning.policy import Policy

_ACTIVE = (Phase.STARTING, Phase.RUNNING)
_UPDATED_IN_PLACE = {
    "queue": "queue",
    "priority": "priority",
    "user": "user",
    "own_time_limit": "timeLimit",
    "total_time": "resume",
    "preemptible": "preemptible",
    "retries": "retries",
    "parent": "matrix",
    "labels": "labels",
    "annotations": "annotations",
}
"""The fields of a stamp that can change while its job runs, each with the word that users know it by."""
_HELD = "state: held only keeps it from starting again. To end it, use `reconciler stop`"


def reconcile_started(decision: JobDecision, spec: Job, record: Record, policy: Policy, now: int) -> JobDecision:
    """Act on a job that runs, or that has ended and is not asked to run again."""
    matrix_run = record.matrix_run or (matrix_run_for(spec, record.run) if spec.run == record.run else 0)
    if (record.file, record.matrix_run) != (spec.file, matrix_run):
        record = replace(record, file=spec.file, matrix_run=matrix_run)
        decision = decision.with_record(record)
    if record.phase not in FINAL and spec.state == "active":
        options = tuple(each for each in options_of(spec, record, policy).usable if not queue_block(each.queue, policy))
        if options:
            decision = decision._replace(if_requeued=pending_job(decision.job, spec, record, options))
    if decision.row:
        return decision
    is_active, workload = record.phase in _ACTIVE, decision.job.observed.workload
    decision = decision.showing(record, message=_HELD if is_active and spec.state == "held" else "")
    if not is_active or workload is None or policy.stale or spec.state in ENDS_THE_ATTEMPT:
        return stopped_if_asked(decision, spec, record, policy)
    if spec.run > record.run:
        return _replaced(decision, spec, record, workload, policy)
    if workload.incomplete:
        return _completed(decision, spec, record, workload, policy, now)
    return _updated(decision, spec, record, workload, policy)


def stopped_if_asked(decision: JobDecision, spec: Job, record: Record, policy: Policy) -> JobDecision:
    """Stop or pause a running job whose spec says so. Stale specs do neither, as a newer commit may say otherwise."""
    workload = decision.job.observed.workload
    if record.phase not in _ACTIVE or workload is None or policy.stale:
        return decision
    if spec.state == "stopped":
        return stopped(decision, record, workload, stop_mark(spec))
    return paused(decision, spec, record, workload, policy) if spec.state == "paused" else decision


def restamp(stamp: Stamp, spec: Job, limit: int | None) -> Stamp:
    """The stamp with the given time limit, and with the spec's present values of the fields that update in place."""
    hashes = {key: hashlib.sha256(value.encode()).hexdigest()[:12] for key, value in spec.annotations.items()}
    return replace(
        stamp,
        priority=spec.priority,
        user=spec.user or stamp.user,
        time_limit=limit,
        own_time_limit=spec.time_limit,
        total_time=spec.total_time,
        labels=spec.labels,
        annotations=hashes,
    )


def _replaced(decision: JobDecision, spec: Job, record: Record, workload: Workload, policy: Policy) -> JobDecision:
    """Stop the attempt for a higher `run`, but not for one that could never start."""
    options = options_of(spec, record, policy)
    if not options.usable:
        return with_problems(decision, spec, options.problems)
    if all(map(lacks_its_runtime, spec.renderings)):
        return with_runtime_warnings(decision, spec)
    return stopped(decision, record, workload, Mark(Phase.TERMINATED, Cause.REPLACED, f"run {spec.run} replaces it"))


def _completed(
    decision: JobDecision, spec: Job, record: Record, workload: Workload, policy: Policy, now: int
) -> JobDecision:
    """Create the objects that a workload lacks after a crash. If they cannot be had, the job starts afresh.

    Objects of another spec would not go with those that exist. But a job that has run for long is not stopped: the
    crash may have come after its last object, with only the note left to clear.
    """
    if is_edited(spec, record) and not is_edited(spec, decision.job.observed.recorded):
        # This pass is the first to record the attempt, so only the next one has the spec that it started with.
        return decision.waking_at(now + 1)
    stamp, refusal = workload.stamp, decision.job.refusal
    rendered = next((each for each in spec.renderings if (each.queue, each.name) == (stamp.queue, stamp.name)), None)
    if rendered is None or spec.digest != stamp.digest or rendered.parts != stamp.parts:
        why = "its spec changed before all of its objects were created"
    elif refusal and refusal.objects == rendered.fingerprint() and now < refusal.until:
        why, decision = refusal.message, decision.waking_at(refusal.until)
    else:
        return decision.with_step(Complete(workload, rendered))
    if record.phase is Phase.RUNNING and workload.created + policy.queue_of(workload).start_timeout <= now:
        decision = decision.with_warning(f"it keeps running, and may lack an object: {why}")
        return _updated(decision, spec, record, workload, policy)
    return stopped(decision, record, workload, Mark(Phase.QUEUED, Cause.INCOMPLETE, why))


def _updated(decision: JobDecision, spec: Job, record: Record, workload: Workload, policy: Policy) -> JobDecision:
    """Update the workload's stamp where the spec differs from it.

    The spec is never compared with the live object, so another controller's edits cause no write.
    """
    old = workload.stamp
    stamp = restamp(old, spec, old.time_limit)
    if not stamp.digest:
        # Someone removed the stamp, and the labels that stand in for it do not say these.
        stamp = replace(stamp, preemptible=spec.preemptible, retries=spec.retries, parent=spec.parent)
        stamp = replace(stamp, opportunistic=record.is_opportunistic)
    if stamp.own_time_limit != old.own_time_limit:
        limit = _new_time_limit(spec, record, workload, policy)
        if problem := limit_problem(spec, limit, policy.queue_of(workload), policy, charged_flavor(decision, workload)):
            return decision.with_error(problem)
        if why := decision.job.extension_refused:
            return decision.with_error(f"it keeps its old timeLimit, as the new one {why}")
        stamp = replace(stamp, time_limit=limit and limit + stamp.limit_offset)
    queue = policy.charged_queue(old.queue, spec)
    if queue != old.queue:
        stamp = replace(stamp, queue=queue, first_queue=old.first_queue or old.queue)
    elif all(rendered.queue != queue for rendered in spec.renderings):
        advice = how_to_run_again(record, decision.job.matrix)
        decision = decision.with_warning(f"it keeps running in queue {queue}. To move it, {advice}")
    if stamp == old:
        return decision
    fields = ", ".join(word for name, word in _UPDATED_IN_PLACE.items() if getattr(stamp, name) != getattr(old, name))
    decision = decision.with_step(Update(workload, stamp, spec))
    return decision.showing(record, Action.UPDATE, message=f"updated in place: {fields}")


def _new_time_limit(spec: Job, record: Record, workload: Workload, policy: Policy) -> int | None:
    """The limit of a running job whose own `timeLimit` has changed.

    Nobody removes that line to end a job sooner, so a shorter default does not take its place in this attempt. An
    attempt that was cut short for a reservation gets no more time, since the job resumes after it.
    """
    if workload.stamp.adopted:
        return spec.time_limit
    limit, before = time_limit(spec, policy.queue_of(workload), record), workload.stamp.time_limit
    if spec.time_limit is None and limit is not None and before is not None:
        limit = max(limit, before)
    if spec.total_time and limit is not None and before is not None and is_cut_short(workload.stamp):
        return min(limit, before)
    return limit


def is_cut_short(stamp: Stamp) -> bool:
    """True if an attempt of a job that resumes has less time than both its `timeLimit` and its total time allow."""
    if stamp.total_time is None or stamp.time_limit is None:
        return False
    left = stamp.total_time - stamp.time_used
    return stamp.time_limit < min(stamp.own_time_limit or left, left)
