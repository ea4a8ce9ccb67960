"""Declared jobs that the memo already has the answer for."""

from collections.abc import Iterator

from reconciler.model.jobs import Job
from reconciler.model.phases import FINAL, Action, Phase
from reconciler.planning.draft import Draft
from reconciler.planning.memo import AtRest


def unsettled(draft: Draft) -> Iterator[Job]:
    """Enters the jobs that are as the last pass left them, and yields the others."""
    memo, snapshot, live = draft.memo, draft.snapshot, draft.records.live
    in_line, at_rest, memo.at_rest = memo.in_line, memo.at_rest, {}
    blocked = {name.rpartition(" ")[2] for name in snapshot.taken}
    special = {*draft.changed, *draft.rows, *draft.evictors, *snapshot.refusals}
    for job_id, job in draft.specs.jobs.items():
        if job_id in special:
            yield job
        elif (waits := in_line.get(job_id)) and waits.job is job and waits.record is live.get(job_id):
            if job_id in snapshot.workloads or (blocked and f"{job.namespace}/{job.renderings[0].name}" in blocked):
                yield job
            else:
                draft.waiting.append(waits.waiting)
        elif (rests := at_rest.get(job_id)) and rests.job is job and _still_rests(draft, rests):
            memo.at_rest[job_id], draft.rows[job_id] = rests, rests.row
            if rests.requeue:
                draft.requeues[job_id] = rests.requeue
        else:
            yield job


def remember(draft: Draft, job: Job) -> None:
    """For a job that was followed without a step or a word."""
    row = draft.rows.get(job.id)
    if row is None or row.action is not Action.NONE or row.phase in (Phase.QUEUED, Phase.SKIPPED, Phase.STOPPING):
        return
    record, workload = draft.records.find(job.id), draft.snapshot.workloads.get(job.id)
    if record and record.run == job.run and job.id not in draft.changed and (workload or record.phase in FINAL):
        draft.memo.at_rest[job.id] = AtRest(job, record, workload, row, draft.requeues.get(job.id))


def _still_rests(draft: Draft, rests: AtRest) -> bool:
    # A finished record changes only with its job or its workload, which saves looking it up.
    record = None if rests.record.phase in FINAL else rests.record
    return (
        draft.records.live.get(rests.job.id) is record and draft.snapshot.workloads.get(rests.job.id) is rests.workload
    )
