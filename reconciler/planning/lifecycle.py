"""What a change in Git means for a job that is waiting, running or finished."""

from dataclasses import replace

from reconciler.model.jobs import Job
from reconciler.model.phases import FINAL, Action, Cause, Phase, Reason
from reconciler.model.plan import Complete, Update
from reconciler.model.records import Outcome, Record
from reconciler.model.snapshot import Workload
from reconciler.model.specs import Origin
from reconciler.model.stamps import Mark
from reconciler.planning.admission import barred, enqueue, restamp, waiting_of
from reconciler.planning.dependencies import standing, unknown_dependency
from reconciler.planning.draft import Draft, Standing
from reconciler.planning.extensions import objection_to
from reconciler.planning.options import options_of, time_limit
from reconciler.planning.outages import unaccounted_cluster
from reconciler.planning.recording import is_unstarted
from reconciler.planning.removal import withdrawn
from reconciler.planning.started_specs import has_run, is_edited
from reconciler.planning.supervision import stop
from reconciler.planning.trial_runs import how_to_run_again, matrix_run_for, objection_to_run
from reconciler.scheduling.types import Option

_ACTIVE = (Phase.STARTING, Phase.RUNNING)
_THROUGH_GIT = (Cause.STOPPED, Cause.REMOVED, Cause.REPLACED)
_IN_PLACE = {
    "queue": "queue",
    "priority": "priority",
    "own_time_limit": "timeLimit",
    "preemptible": "preemptible",
    "retries": "retries",
    "parent": "matrix",
    "labels": "labels",
    "annotations": "annotations",
}
_STOPPED = Mark(Phase.TERMINATED, Cause.STOPPED, "its spec says state: stopped")
_HELD = "state: held only keeps it from starting again. To end it, set state: stopped"


def follow(draft: Draft, job: Job, record: Record | None) -> None:
    """Act on a job that is declared without errors."""
    if record and record.phase is Phase.SKIPPED and _is_revived(draft, record):
        record = replace(record, phase=Phase.QUEUED, reason="", message="", skipped_for="")
    if record and (earlier := withdrawn(record)) and job.run <= earlier.run and job.id not in draft.rows:
        # To go on would run again the very spec that has run, because of a revert.
        draft.show(record, Action.STOP, Cause.REMOVED, f"run {record.run} is no longer asked for, and is dropped")
        draft.write(job.id, record := earlier)
    if record and (objection := objection_to_run(draft, job, record)):
        draft.error(job, objection)
        _leave_as_it_is(draft, job, record)
        return
    if record and job.run < record.run:
        advice = how_to_run_again(draft, job, record)
        draft.warn(job, f"run {job.run} is ignored, as run {record.run} is recorded. To run again, {advice}")
    if record is None or record.phase is Phase.QUEUED or (record.phase in FINAL and job.run > record.run):
        _follow_waiting(draft, job, record)
    else:
        _follow_started(draft, job, record)


def _follow_started(draft: Draft, job: Job, record: Record) -> None:
    """Act on a job that runs, or that has ended and is not asked to run again."""
    if job.run == record.run:
        _warn_of_what_has_no_effect(draft, job, record)
    matrix_run = record.matrix_run or (matrix_run_for(job, record.run) if job.run == record.run else 0)
    if (record.file, record.matrix_run) != (job.file, matrix_run):
        record = replace(record, file=job.file, matrix_run=matrix_run)
        draft.write(job.id, record)
    if record.phase not in FINAL and job.state == "active":
        options = tuple(each for each in options_of(draft, job, record)[0] if not barred(draft, each.queue))
        if options:
            draft.requeues[job.id] = waiting_of(draft, job, record, options)
    if job.id not in draft.rows:
        draft.show(record, message=_HELD * (job.state == "held" and record.phase in _ACTIVE))
        if record.phase in _ACTIVE and not draft.specs.stale and (workload := draft.snapshot.workloads.get(job.id)):
            _follow_running(draft, job, record, workload)


def _leave_as_it_is(draft: Draft, job: Job, record: Record) -> None:
    """For a trial whose matrix has an error in its `run`. It is not queued, replaced or updated, but can be stopped."""
    workload = draft.snapshot.workloads.get(job.id)
    if record.phase is Phase.QUEUED:
        refuse(draft, job, record)
    elif job.id not in draft.rows:
        draft.show(record)
        if job.state == "stopped" and record.phase in _ACTIVE and workload and not draft.specs.stale:
            stop(draft, record, workload, _STOPPED)


def _warn_of_what_has_no_effect(draft: Draft, job: Job, record: Record) -> None:
    if (job.edited_digest or record.digest not in ("", job.digest)) and record.attempts:
        problem = f"the spec has changed, and {_effect_of_an_edit(draft, record)}"
    elif record.digest != job.digest and record.phase is Phase.SKIPPED:
        problem = "the spec has changed, and the job was skipped. To run it"
    elif record.reason in _THROUGH_GIT and job.state != "stopped":
        problem = "it was stopped, and does not start again. To run it again"
    else:
        return
    draft.warn(job, f"{problem}, {how_to_run_again(draft, job, record)}")


def _effect_of_an_edit(draft: Draft, record: Record) -> str:
    if record.phase in FINAL:
        return "the job has ended. To run it again"
    workload = draft.snapshot.workloads.get(record.id)
    if workload and is_unstarted(record, workload) and not has_run(replace(record, attempts=record.attempts[:-1])):
        return "unless a pod of the job runs first, its next attempt takes up the edit. To start the new spec now"
    return "the job keeps the spec that its run started with, also for a retry. To run the new one"


def _follow_running(draft: Draft, job: Job, record: Record, workload: Workload) -> None:
    if job.state == "stopped":
        stop(draft, record, workload, _STOPPED)
    elif job.run > record.run:
        if _options(draft, job, record):
            stop(draft, record, workload, Mark(Phase.TERMINATED, Cause.REPLACED, f"run {job.run} replaces it"))
    elif workload.incomplete:
        _complete(draft, job, record, workload)
    else:
        _update(draft, job, record, workload)


def _complete(draft: Draft, job: Job, record: Record, workload: Workload) -> None:
    """Objects of another spec would not go with those that exist, so then the job starts afresh.

    But not one that has run for long: the crash may have come after its last object, with only the note left to clear.
    """
    if is_edited(job, record) and not is_edited(job, draft.records.live.get(job.id)):
        # This pass is the first to record the attempt, so only the next one has the spec that it started with.
        draft.is_due(draft.now + 1)
        return
    stamp, refusal = workload.stamp, draft.snapshot.refusals.get(job.id)
    rendered = next((each for each in job.renderings if each.queue == stamp.queue and each.name == stamp.name), None)
    if rendered is None or job.digest != stamp.digest or rendered.parts != stamp.parts:
        why = "its spec changed before all of its objects were created"
    elif refusal and refusal.objects == rendered.fingerprint() and not draft.is_due(refusal.until):
        why = refusal.message
    else:
        draft.steps.append(Complete(workload, rendered))
        return
    if record.phase is Phase.RUNNING and workload.created + draft.queue_of(workload).start_timeout <= draft.now:
        draft.warn(job, f"it keeps running, and may lack an object: {why}")
        _update(draft, job, record, workload)
    else:
        stop(draft, record, workload, Mark(Phase.QUEUED, Cause.INCOMPLETE, why))


def _update(draft: Draft, job: Job, record: Record, workload: Workload) -> None:
    # The spec is compared with the stamp, never with the live object, so another controller's edits cause no write.
    stamp = restamp(workload.stamp, job, workload.stamp.time_limit)
    if not stamp.digest:
        # Someone removed the stamp, and the labels that stand in for it do not say these.
        stamp = replace(stamp, preemptible=job.preemptible, retries=job.retries, parent=job.parent)
    if stamp.own_time_limit != workload.stamp.own_time_limit:
        limit = _new_time_limit(draft, job, workload)
        if problem := objection_to(draft, job, workload, limit):
            draft.error(job, problem)
            return
        stamp = replace(stamp, time_limit=limit)
    queues = [rendered.queue for rendered in job.renderings]
    if (queue := draft.charged_queue(job.id, stamp.queue)) != stamp.queue:
        stamp = replace(stamp, queue=queue, first_queue=stamp.first_queue or stamp.queue)
    elif stamp.queue not in queues:
        draft.warn(job, f"it keeps running in queue {stamp.queue}. To move it, {how_to_run_again(draft, job, record)}")
    if stamp != workload.stamp:
        fields = [word for name, word in _IN_PLACE.items() if getattr(stamp, name) != getattr(workload.stamp, name)]
        draft.stamps[job.id] = stamp
        draft.steps.append(Update(workload, stamp, job))
        draft.show(record, Action.UPDATE, message=f"updated in place: {', '.join(fields)}")


def _new_time_limit(draft: Draft, job: Job, workload: Workload) -> int | None:
    """The limit of a running job whose own `timeLimit` has changed.

    Nobody removes that line to end a job sooner, so a shorter default does not take its place in this attempt.
    """
    limit, before = time_limit(job, draft.queue_of(workload)), workload.stamp.time_limit
    if job.time_limit is None and limit is not None and before is not None:
        return max(limit, before)
    return limit


def _follow_waiting(draft: Draft, job: Job, record: Record | None) -> None:
    if job.state == "stopped":
        queued = _queued(draft, job, record)
        draft.show(queued, Action.STOP, _STOPPED.reason, _STOPPED.message)
        draft.write(job.id, replace(queued, phase=Phase.TERMINATED, reason=_STOPPED.reason, message=_STOPPED.message))
        return
    if job.edited_digest and record:
        _warn_of_what_has_no_effect(draft, job, record)
    # A run that has started once is past its dependencies, whatever becomes of them.
    started = record and record.run >= job.run and any(attempt.run == record.run for attempt in record.attempts)
    pending, doomed_by, unknown = standing(draft, job) if job.after and not started else Standing()
    if unknown:
        draft.error(job, unknown_dependency(draft, job, unknown), unknown.line)
    if not (options := _options(draft, job, record)) or unknown:
        refuse(draft, job, record)
    elif doomed_by:
        _skip(draft, _queued(draft, job, record), doomed_by)
    else:
        enqueue(draft, job, _queued(draft, job, record), options, pending)


def _skip(draft: Draft, record: Record, cause: Record) -> None:
    message = f"it was to run after {cause.id}, which is {cause.phase}"
    record = replace(record, phase=Phase.SKIPPED, reason=Reason.DEPENDENCY, message=message, skipped_for=cause.id)
    draft.write(record.id, record)
    draft.show(record)


def _is_revived(draft: Draft, record: Record) -> bool:
    cause = draft.record(record.skipped_for)
    return cause is not None and (cause.phase not in FINAL or cause.phase is Phase.SUCCEEDED)


def refuse(draft: Draft, job: Job, record: Record | None) -> None:
    """Show a job that has an error. A new one gets no record, so it is still new when the error is mended."""
    if record and record.phase is Phase.QUEUED:
        draft.write(job.id, replace(record, reason=Reason.INVALID_SPEC, message=""))
    requests = draft.costs.gang(
        draft.queues[job.renderings[0].queue].cluster, job.namespace, job.renderings[0].pod_sets
    ).requests
    draft.show_waiting(job.id, job.renderings[0].queue, Reason.INVALID_SPEC, f"{job.file} has an error", requests)


def _options(draft: Draft, job: Job, record: Record | None) -> tuple[Option, ...]:
    """With no queue that could ever start the job, why not is an error."""
    options, problems = options_of(draft, job, record)
    for problem in () if options else problems:
        draft.error(job, problem)
    return options


def _queued(draft: Draft, job: Job, record: Record | None) -> Record:
    """The record of a job that waits. It changes only with the job's own spec, not with the rest of its file."""
    queues = [rendered.queue for rendered in job.renderings]
    queue = queues[0]
    if record and unaccounted_cluster(draft, job) is not None:
        # The recorded queue is the only sign of where the job may have been started.
        queue, queues = record.queue, [record.queue]
    if record is None:
        record = Record(job.id, Phase.QUEUED, job.run, queue, draft.now)
    elif record.phase in FINAL:
        previous = Outcome(record.run, record.phase, record.reason, record.digest, record.commit, record.author)
        record = Record(job.id, Phase.QUEUED, job.run, queue, draft.now, attempts=record.attempts, previous=previous)
    elif job.run <= record.run and has_run(record):
        # The record goes on naming the spec that the run started with, and who wrote that.
        queue = record.queue if record.queue in queues else queue
        return replace(record, queue=queue, file=job.file, labels=job.labels)
    elif (
        job.run <= record.run
        and record.queue in queues
        and record.matrix_run == matrix_run_for(job, record.run)
        and (record.digest, record.file, record.labels) == (job.digest, job.file, job.labels)
        and (record.companion_files, record.trial) == (job.companion_files, job.trial)
    ):
        return record
    origin = draft.specs.origins.get(job.file, Origin())
    return replace(
        record,
        run=max(job.run, record.run),
        queue=queue,
        file=job.file,
        commit=origin.commit,
        author=origin.author,
        digest=job.digest,
        parent=job.parent,
        trial=job.trial,
        matrix_run=matrix_run_for(job, max(job.run, record.run)),
        labels=job.labels,
        companion_files=job.companion_files,
    )
