"""Labelled workloads that run without having waited in their queue: never suspended, or resumed by hand.

Each is made an attempt like any other, so that quota, budgets, records and reports all count it in the same way.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import replace

from reconciler.model.clusters import by_key
from reconciler.model.ids import name_of
from reconciler.model.phases import FINAL, Phase
from reconciler.model.records import Attempt, Record, Records
from reconciler.model.snapshot import Snapshot, Submission, Workload
from reconciler.model.specs import Specs
from reconciler.model.stamps import Stamp
from reconciler.planning.charges import Costs
from reconciler.planning.renames import all_renames, new_renames
from reconciler.specs.names import MAX_NAME, shortened

_HASH_LENGTH = 8


def with_unqueued(snapshot: Snapshot, specs: Specs, records: Records, now: int) -> Snapshot:
    """The snapshot with those among its workloads. Its submissions are then only our own that wait."""
    if not snapshot.submissions:
        return snapshot
    workloads, waiting, costs = dict(snapshot.workloads), [], Costs(snapshot, by_key(specs.shared.clusters))
    for submission in own_submissions(snapshot, specs, records):
        record, last = _history(submission, records)
        if submission.suspended and not (last and last.end is None):
            waiting.append(submission)
        elif submission.cluster not in snapshot.outages:
            job_id = record.id if record else _free_id(submission, specs, records, workloads)
            stamp = _stamp(job_id, submission, records.find(job_id), last, now)
            gang = costs.gang(submission.cluster, submission.ref.namespace, submission.pod_sets)
            workloads[job_id] = _workload(submission, replace(stamp, requests=gang.requests))
    return replace(snapshot, workloads=workloads, submissions=by_job_id(waiting))


def own_submissions(snapshot: Snapshot, specs: Specs, records: Records) -> list[Submission]:
    """The submissions in their queue's own namespace and cluster, but for those whose outcome is recorded.

    The others are a stranger's: another installation may have a queue of the same name. They come oldest first, each
    under its queue's present name, since no commit can change its label.
    """
    if not snapshot.submissions:
        return []
    renames = all_renames(specs, records, new_renames(specs, records))
    queues = {name: record.spec for name, record in records.queues.items()} | dict(specs.queues)
    own = []
    for each in sorted(snapshot.submissions.values(), key=lambda each: (each.created, each.ref.uid)):
        queue = queues.get(renames.get(each.queue, each.queue))
        is_ours = queue and (queue.namespace, queue.cluster) == (each.ref.namespace, each.cluster)
        if queue and is_ours and not _is_recorded(each, records):
            own.append(replace(each, queue=queue.name))
    return own


def by_job_id(submissions: Iterable[Submission]) -> dict[str, Submission]:
    """Of several with one name, all but the first have their UID appended."""
    found: dict[str, Submission] = {}
    for each in submissions:
        job_id = _own_id(each)
        found[f"{job_id} {each.ref.uid}" if job_id in found else job_id] = each
    return found


def _own_id(submission: Submission) -> str:
    return f"{submission.ref.namespace}/{submission.ref.name}"


def _other_id(submission: Submission) -> str:
    """The id of one whose own name is another job's, or is too long for a job."""
    ref = submission.ref
    name = shortened(ref.name, MAX_NAME - _HASH_LENGTH - 1)
    return f"{ref.namespace}/{name}-{hashlib.sha256(ref.uid.encode()).hexdigest()[:_HASH_LENGTH]}"


def _free_id(submission: Submission, specs: Specs, records: Records, workloads: dict[str, Workload]) -> str:
    """Its own name, unless that would mix its record up with another job's. A name that is free again is reused."""
    job_id = _own_id(submission)
    record = records.find(job_id)
    in_git = job_id in specs.jobs or job_id in specs.frozen or name_of(job_id) in specs.frozen or specs.halted
    in_use = job_id in workloads or (record and not (record.submitted and record.phase in FINAL))
    if in_git or in_use or submission.copied or len(submission.ref.name) > MAX_NAME:
        return _other_id(submission)
    return job_id


def _history(submission: Submission, records: Records) -> tuple[Record | None, Attempt | None]:
    """The record that knows this very object, and the object's latest attempt there."""
    uid = submission.ref.uid
    for record in filter(None, map(records.find, (_other_id(submission), _own_id(submission)))):
        last = next((attempt for attempt in reversed(record.attempts) if attempt.uid == uid), None)
        ended = submission.progress.phase in FINAL
        if record.submitted == uid or (last and ended):
            return record, last
    return None, None


def _is_recorded(submission: Submission, records: Records) -> bool:
    """Whether it has ended, and has not run since the end of an attempt that is recorded."""
    if submission.progress.phase not in FINAL:
        return False
    record, last = _history(submission, records)
    if record is None or last is None or last.end is None:
        return False
    return record.submitted != submission.ref.uid or (submission.progress.ended or 0) <= last.end


def _stamp(job_id: str, submission: Submission, record: Record | None, last: Attempt | None, now: int) -> Stamp:
    known = record is not None and record.submitted == submission.ref.uid
    if last and last.end is None:
        run, number, start = last.run, last.number, last.start
    else:
        start = _start(submission, last, now, has_waited=known)
        if record is None:
            run, number = 1, 1
        elif known and record.phase is Phase.QUEUED:
            run, number = record.run, 1 + max((a.number for a in record.attempts if a.run == record.run), default=0)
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
    )


def _start(submission: Submission, last: Attempt | None, now: int, *, has_waited: bool) -> int:
    """When it began to run. Of one that was resumed by hand and does not tell, only the time from now is certain."""
    started, earliest = submission.started, (last and last.end) or submission.created
    if started is None or started < earliest:
        started = now if has_waited else earliest
    return max(earliest, min(started, now, submission.progress.ended or now))


def _workload(submission: Submission, stamp: Stamp) -> Workload:
    """One that is recorded under another name than its own is only observed, and gets no stamp and no finalizer."""
    return Workload(
        stamp=stamp,
        ref=submission.ref,
        created=stamp.admitted or submission.created,
        pod_sets=submission.pod_sets,
        cluster=submission.cluster,
        progress=submission.progress,
        pods=submission.pods,
        suspended=submission.suspended,
        held=False,
        lacks_finalizer=stamp.id == _own_id(submission),
    )
