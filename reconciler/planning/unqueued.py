"""Labelled workloads that run without having waited in their queue: never suspended, or resumed by hand.

Each is made an attempt like any other, so that quota, budgets, records and reports all count it in the same way.
"""

import hashlib
from dataclasses import replace

from reconciler.model.phases import FINAL, Phase
from reconciler.model.records import Attempt, Record, Records
from reconciler.model.snapshot import Snapshot, Submission, Workload, by_job_id
from reconciler.model.specs import Specs
from reconciler.model.stamps import Stamp
from reconciler.planning.lifecycle.attempts.runs import next_attempt_number
from reconciler.planning.namesakes import freezing_file
from reconciler.planning.policy import Policy
from reconciler.planning.prices import prices_in_force
from reconciler.specs.names import MAX_NAME, shortened

_HASH_LENGTH = 8


def with_unqueued(snapshot: Snapshot, specs: Specs, records: Records, policy: Policy, now: int) -> Snapshot:
    """The snapshot with each such submission as a workload. Its submissions are then only our own that wait."""
    if not snapshot.submissions:
        return snapshot
    workloads, waiting = dict(snapshot.workloads), []
    for submission in own_submissions(snapshot, records, policy):
        record, last = _history(submission, records)
        if submission.suspended and not (last and last.end is None):
            waiting.append(submission)
        elif submission.cluster not in snapshot.outages:
            job_id = record.id if record else _free_id(submission, specs, records, workloads)
            stamp = _stamp(job_id, submission, records.find(job_id), last, now)
            gang = policy.costs.gang(submission.cluster, submission.ref.namespace, submission.pod_sets)
            prices = prices_in_force(policy, submission.cluster, "", gang.requests)
            workloads[job_id] = _workload(submission, replace(stamp, requests=gang.requests, prices=prices))
    return replace(snapshot, workloads=workloads, submissions=by_job_id(waiting))


def own_submissions(snapshot: Snapshot, records: Records, policy: Policy) -> list[Submission]:
    """The submissions in their queue's own namespace and cluster, but for those whose outcome is recorded.

    The others are a stranger's: another installation may have a queue of the same name. They come oldest first, each
    under its queue's present name, since no commit can change its label.
    """
    own = []
    for each in sorted(snapshot.submissions.values(), key=lambda each: (each.created, each.ref.uid)):
        queue = policy.queues.get(policy.renames.get(each.queue, each.queue))
        is_ours = queue and (queue.namespace, queue.cluster) == (each.ref.namespace, each.cluster)
        if queue and is_ours and not _is_recorded(each, records):
            own.append(replace(each, queue=queue.name))
    return own


def other_id(submission: Submission) -> str:
    """The id of a submission whose own name is another job's, or is too long for a job."""
    ref = submission.ref
    name = shortened(ref.name, MAX_NAME - _HASH_LENGTH - 1)
    return f"{ref.namespace}/{name}-{hashlib.sha256(ref.uid.encode()).hexdigest()[:_HASH_LENGTH]}"


def _free_id(submission: Submission, specs: Specs, records: Records, workloads: dict[str, Workload]) -> str:
    """The id to record a submission under: its own, unless that would mix its record up with another job's."""
    job_id = submission.job_id
    record = records.find(job_id)
    in_git = job_id in specs.jobs or freezing_file(job_id, record, specs) or specs.halted
    in_use = job_id in workloads or (record and not (record.submitted and record.phase in FINAL))
    if in_git or in_use or submission.copied or len(submission.ref.name) > MAX_NAME:
        return other_id(submission)
    return job_id


def _history(submission: Submission, records: Records) -> tuple[Record | None, Attempt | None]:
    """The record that knows this very object, and the object's latest attempt there."""
    uid = submission.ref.uid
    for record in filter(None, map(records.find, (other_id(submission), submission.job_id))):
        last = next((attempt for attempt in reversed(record.attempts) if attempt.uid == uid), None)
        ended = submission.progress.phase in FINAL
        if record.submitted == uid or (last and ended):
            return record, last
    return None, None


def _is_recorded(submission: Submission, records: Records) -> bool:
    """True if a submission has ended, and has not run since the end of an attempt that is recorded."""
    if submission.progress.phase not in FINAL:
        return False
    record, last = _history(submission, records)
    if record is None or last is None or last.end is None:
        return False
    return record.submitted != submission.ref.uid or (submission.progress.ended or 0) <= last.end


def _stamp(job_id: str, submission: Submission, record: Record | None, last: Attempt | None, now: int) -> Stamp:
    """The stamp that the workload would have had if it had been admitted: its open attempt's, or a further one's."""
    known = record is not None and record.submitted == submission.ref.uid
    if last and last.end is None:
        run, number, start = last.run, last.number, last.start
    else:
        start = _start(submission, last, now, has_waited=known)
        if record is None:
            run, number = 1, 1
        elif known and record.phase is Phase.QUEUED:
            run, number = record.run, next_attempt_number(record)
        else:
            run, number = record.run + 1, 1
    return Stamp(
        id=job_id,
        run=run,
        attempt=number,
        queue=submission.queue,
        first_seen=submission.created,
        priority=submission.priority,
        name=submission.ref.name,
        admitted=start,
        skipped_line=True,
        grace=submission.grace,
        preemptible=False,
        labels=submission.labels,
        user=submission.user,
        notify=submission.notify,
    )


def _start(submission: Submission, last: Attempt | None, now: int, *, has_waited: bool) -> int:
    """When a submission began to run. If it was resumed by hand and does not tell, only now is certain."""
    started, earliest = submission.started, (last and last.end) or submission.created
    if started is None or started < earliest:
        started = now if has_waited else earliest
    return max(earliest, min(started, now, submission.progress.ended or now))


def _workload(submission: Submission, stamp: Stamp) -> Workload:
    """A submission as a workload. One that is recorded under another name is only observed, and gets no finalizer."""
    return Workload(
        stamp=stamp,
        ref=submission.ref,
        created=stamp.admitted or submission.created,
        pod_sets=submission.pod_sets,
        traits=submission.traits,
        cluster=submission.cluster,
        progress=submission.progress,
        pods=submission.pods,
        suspended=submission.suspended,
        held=False,
        lacks_finalizer=stamp.id == submission.job_id,
    )
