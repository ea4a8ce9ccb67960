"""Jobs submitted outside Git. Each waits in its queue as a job that Git declares would."""

from dataclasses import replace

from reconciler.model.diagnostics import warning
from reconciler.model.jobs import Job, RenderedJob
from reconciler.model.objects import Ref
from reconciler.model.phases import FINAL, Cause, Phase, Reason
from reconciler.model.records import Record
from reconciler.model.snapshot import Submission
from reconciler.planning.admission import enqueue
from reconciler.planning.draft import Draft
from reconciler.planning.options import options_of
from reconciler.planning.outcomes import is_over

_WITHDRAWN = "it was deleted, or taken out of its queue while it waited"
_SKIPPED_THE_LINE = "was not suspended, so it skipped the line. It is charged and recorded, and never stopped"


def follow_submissions(draft: Draft) -> None:
    for key, submission in sorted(draft.snapshot.submissions.items()):
        job_id = f"{submission.ref.namespace}/{submission.ref.name}"
        if submission.queue not in draft.specs.queues:
            continue
        record, last = draft.record(job_id), draft.snapshot.workloads.get(job_id)
        if job_id in draft.specs.jobs or draft.is_frozen(job_id) or (record and _is_gits(record)):
            _report(draft, submission.queue, submission.ref, "is left suspended: a job from Git has its name")
        elif key != job_id or (last and (last.held or not is_over(last) or (record and record.phase not in FINAL))):
            why = "is left suspended until another job of its name has ended"
            _report(draft, submission.queue, submission.ref, why)
        elif submission.cluster not in draft.snapshot.outages and job_id not in draft.rows and not draft.specs.halted:
            _queue(draft, job_id, submission, record)
    for workload in draft.snapshot.workloads.values():
        if workload.stamp.skipped_line and not is_over(workload):
            queue = draft.charged_queue(workload.stamp.id, workload.stamp.queue)
            if queue in draft.queues:
                _report(draft, queue, workload.ref, _SKIPPED_THE_LINE)


def follow_submitted(draft: Draft, record: Record) -> None:
    """For the record of such a job that has no row yet. Git cannot remove it."""
    queue = draft.queues.get(record.queue)
    out_of_sight = not draft.snapshot.identities or (queue and queue.cluster in draft.snapshot.outages)
    in_doubt = draft.specs.halted or draft.specs.stale or record.queue in draft.specs.frozen_queues
    if record.phase is not Phase.QUEUED:
        draft.show(record)
    elif record.id in draft.snapshot.workloads or out_of_sight or in_doubt:
        draft.show_waiting(record.id, record.queue, record.reason or Reason.BACKOFF, "it is suspended", {})
    else:
        record = replace(record, phase=Phase.TERMINATED, reason=Cause.DELETED, message=_WITHDRAWN)
        draft.write(record.id, record)
        draft.show(record)


def gives_way(draft: Draft, job: Job, record: Record) -> bool:
    """Whether a job from Git may take over the name. If not, that is an error: the record is not its own to show."""
    last = draft.snapshot.workloads.get(job.id)
    if last and (last.held or not is_over(last)):
        draft.error(job, "a job from outside Git has this name and has not ended. Rename this one, or wait")
    elif record.run == 1 and not record.attempts:
        draft.write(job.id, None)
        return True
    elif job.run <= record.run:
        draft.error(job, f"a job from outside Git has used this name. Rename this one, or set run to {record.run + 1}")
    else:
        return record.phase in FINAL
    return False


def _is_gits(record: Record) -> bool:
    return not record.submitted and record.phase not in FINAL


def _queue(draft: Draft, job_id: str, submission: Submission, record: Record | None) -> None:
    ref, queue = submission.ref, draft.queues[submission.queue]
    if record is None or record.submitted != ref.uid or record.phase in FINAL:
        # A name that is used again is a further run.
        run, attempts = (record.run + 1, record.attempts) if record else (1, ())
        fresh = Record(job_id, Phase.QUEUED, run, queue.name, submission.created, submitted=ref.uid, attempts=attempts)
    else:
        fresh = replace(record, queue=queue.name)
    most = queue.permissions.max_priority
    job = draft.submitted[job_id] = Job(
        id=job_id,
        file=queue.file,
        line=queue.line,
        renderings=(RenderedJob(queue.name, ref.kind, ref.name, submission.pod_sets, grace=submission.grace),),
        priority=submission.priority if most is None else min(submission.priority, most),
        run=fresh.run,
        time_limit=submission.time_limit,
        deadline=submission.deadline,
        preemptible=submission.preemptible,
        labels=submission.labels,
    )
    options, problems = options_of(draft, job, record)
    if why := submission.trouble or (not options and problems[0]):
        _report(draft, queue.name, ref, f"is left suspended: {why}")
        draft.show_waiting(job_id, queue.name, Reason.INVALID_SPEC, why, {})
    else:
        enqueue(draft, job, fresh, options, frozenset())


def _report(draft: Draft, queue_name: str, ref: Ref, what: str) -> None:
    queue = draft.queues[queue_name]
    message = f"queue {queue.name}: {ref.kind.kind} {ref.namespace}/{ref.name}, from outside Git, {what}"
    draft.diagnostics.add(warning(queue.file, queue.line, message))
