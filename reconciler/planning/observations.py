"""The first stage of a pass: every record is brought up to date with its workload.

It comes before any decision because two things depend on all jobs at once: whether victims may preempt again, and
what each queue has used.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from reconciler.model.phases import FINAL
from reconciler.model.records import PastUse, Record, Records
from reconciler.planning.accounts import past_use, with_earlier_sizes
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.observe import observe_job
from reconciler.planning.lifecycle.types import Observation
from reconciler.planning.lifecycle.unreachable import is_unreachable


class Observed(NamedTuple):
    """What was observed of all jobs."""

    jobs: Mapping[str, Observation]
    """The jobs that have a workload, or a live record with an attempt. No other job can have changed."""
    changed: Mapping[str, Record]
    """The records that differ from the stored ones."""
    past: Mapping[str, PastUse]
    """What ended attempts have used, under the name that their queue had then."""
    spent: Mapping[str, PastUse]
    """The same as the scheduler needs it: under the queues' present names, and corrected for resized jobs."""

    def record(self, job_id: str, records: Records) -> Record | None:
        return self.changed.get(job_id) or records.find(job_id)


def observe_jobs(context: Context, last: Mapping[str, Observation]) -> Observed:
    """`last` has the last pass's observations. One that changed nothing holds while its record and workload do."""
    records, workloads = context.records, context.snapshot.workloads
    started = [job_id for job_id, record in records.live.items() if record.attempts]
    jobs = {}
    for job_id in sorted({*workloads, *started}):
        record, workload, known = records.find(job_id), workloads.get(job_id), last.get(job_id)
        if is_unreachable(record, workload, context.policy, records.summary):
            jobs[job_id] = Observation(record, record, workload, unreachable=True)
        elif (
            known and known.recorded is known.record is record and known.workload is workload and not known.unreachable
        ):
            jobs[job_id] = known
        else:
            jobs[job_id] = observe_job(record, workload, context.policy, context.now)
    if _lifts_restraints(jobs, context):
        jobs = {job_id: _unrestrained(job) for job_id, job in jobs.items()}
    changed = {job_id: job.record for job_id, job in jobs.items() if job.record and job.record is not job.recorded}
    past = past_use(changed, records)
    return Observed(jobs, changed, past, with_earlier_sizes(past, jobs, context))


def _lifts_restraints(jobs: Mapping[str, Observation], context: Context) -> bool:
    """True if a job has finished or a queue has changed.

    Until then a victim may preempt nobody, which keeps jobs from preempting one another in a circle.
    """
    recorded, queues = context.records.queues, context.policy.queues
    if any(name not in recorded or recorded[name].spec != queues[name] for name in context.specs.queues):
        return True
    return any(job.record is not job.recorded and job.record and job.record.phase in FINAL for job in jobs.values())


def _unrestrained(job: Observation) -> Observation:
    if job.record is None or not job.record.restrained:
        return job
    # A finished record that this pass has not changed is not rewritten for the sake of a flag that no longer counts.
    if job.record is job.recorded and job.record.phase in FINAL:
        return job
    return job._replace(record=replace(job.record, restrained=False))
