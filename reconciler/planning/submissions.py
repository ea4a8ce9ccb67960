"""Jobs submitted outside Git. Each waits in its queue as a job that Git declares would."""

from dataclasses import replace

from reconciler.model.diagnostics import warning
from reconciler.model.jobs import Job, Variant
from reconciler.model.phases import FINAL, Cause, Phase, Reason
from reconciler.model.records import Record, Records
from reconciler.model.snapshot import Snapshot, Submission
from reconciler.model.specs import Specs
from reconciler.planning.admission import enqueue
from reconciler.planning.draft import Draft
from reconciler.planning.options import options_of
from reconciler.planning.outcomes import is_over
from reconciler.planning.renames import all_renames, new_renames
from reconciler.scheduling.state import Running

_WITHDRAWN = "it was deleted, resumed by hand or taken out of its queue while it waited"


def own_submissions(snapshot: Snapshot, specs: Specs, records: Records) -> dict[str, Submission]:
    """The submissions that lie in their queue's own namespace and cluster, each under the queue's present name.

    The others are a stranger's: another installation may have a queue of the same name.
    """
    if not snapshot.submissions:
        return {}
    renames = all_renames(specs, records, new_renames(specs, records))
    queues = {name: record.spec for name, record in records.queues.items()} | dict(specs.queues)
    own: dict[str, Submission] = {}
    for each in sorted(snapshot.submissions.values(), key=lambda each: (each.created, each.ref.uid)):
        # No commit can change its label.
        queue = queues.get(renames.get(each.queue, each.queue))
        if queue and (queue.namespace, queue.cluster) == (each.ref.namespace, each.cluster):
            job_id = f"{each.ref.namespace}/{each.ref.name}"
            own[f"{job_id} {each.ref.uid}" if job_id in own else job_id] = replace(each, queue=queue.name)
    return own


def follow_submissions(draft: Draft) -> None:
    for key, submission in sorted(draft.snapshot.submissions.items()):
        job_id = f"{submission.ref.namespace}/{submission.ref.name}"
        # No commit can change its label.
        if submission.queue in draft.renames:
            submission = replace(submission, queue=draft.renames[submission.queue])
        queue = draft.specs.queues.get(submission.queue)
        # Another installation may have a queue of that name, for another namespace.
        if queue is None or (queue.namespace, queue.cluster) != (submission.ref.namespace, submission.cluster):
            continue
        record, last = draft.record(job_id), draft.snapshot.workloads.get(job_id)
        if not submission.suspended:
            _charge(draft, job_id, submission)
        elif job_id in draft.specs.jobs or draft.is_frozen(job_id) or (record and _is_gits(record)):
            _report(draft, job_id, submission, "is left suspended: a job from Git has its name")
        elif key != job_id or (last and (last.held or not is_over(last) or (record and record.phase not in FINAL))):
            _report(draft, job_id, submission, "is left suspended until another job of its name has ended")
        elif submission.cluster not in draft.snapshot.outages and job_id not in draft.rows and not draft.specs.halted:
            _queue(draft, job_id, submission, record)


def follow_submitted(draft: Draft, record: Record) -> None:
    """For the record of such a job that has no row yet. Git cannot remove it."""
    queue = draft.queues.get(record.queue)
    out_of_sight = not draft.snapshot.identities or (queue and queue.cluster in draft.snapshot.outages)
    if record.phase is not Phase.QUEUED:
        draft.show(record)
    elif record.id in draft.snapshot.workloads or out_of_sight or draft.specs.halted or draft.specs.stale:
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
        variants=(Variant(queue.name, ref.kind, ref.name, submission.pod_sets),),
        priority=submission.priority if most is None else min(submission.priority, most),
        run=fresh.run,
        time_limit=submission.time_limit,
        deadline=submission.deadline,
        preemptible=submission.preemptible,
    )
    options, problems = options_of(draft, job, record)
    if why := submission.trouble or (not options and problems[0]):
        _report(draft, job_id, submission, f"is left suspended: {why}")
        draft.show_waiting(job_id, queue.name, Reason.INVALID_SPEC, why, {})
    else:
        enqueue(draft, job, fresh, options, frozenset())


def _charge(draft: Draft, job_id: str, submission: Submission) -> None:
    """Its pods count on their nodes as anyone's do."""
    requests = draft.costs.gang(submission.cluster, submission.ref.namespace, submission.pod_sets).requests
    key = f"{job_id} ({submission.ref.kind.kind})"
    draft.running.append(Running(key, submission.queue, requests, (), 0, submission.created, None, 0, False, False, ""))
    _report(draft, job_id, submission, "was not suspended, so it skipped the line. It is charged, and left alone")


def _report(draft: Draft, job_id: str, submission: Submission, what: str) -> None:
    queue = draft.queues[submission.queue]
    message = f"queue {queue.name}: {submission.ref.kind.kind} {job_id}, from outside Git, {what}"
    draft.diagnostics.add(warning(queue.file, queue.line, message))
