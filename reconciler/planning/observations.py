"""The first stage of a pass: every record is brought up to date with its workload.

It comes before any decision because two things depend on all jobs at once: whether victims may preempt again, and
what each queue has used.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from reconciler.model.containment import Culprits, contain
from reconciler.model.phases import FINAL
from reconciler.model.quantities import times, total
from reconciler.model.records import PastUse, Record, Records, spans
from reconciler.model.snapshot import Workload
from reconciler.model.users import user_during, user_of
from reconciler.planning.attempt_flavors import AttemptFlavors
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.attempts.observe import observe_job
from reconciler.planning.lifecycle.lost_nodes import noting_stranded_pods
from reconciler.planning.lifecycle.types import Observation
from reconciler.planning.lifecycle.unreachable import is_unreachable
from reconciler.planning.lifecycle.unserved import awaiting_its_kind
from reconciler.scheduling.ordering.fair_share import together, with_attempt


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
    jobs, failed, flavors = {}, {}, AttemptFlavors(context)
    for job_id in sorted({*workloads, *started}.difference(context.set_aside)):
        try:
            job = _observed(records.find(job_id), workloads.get(job_id), last.get(job_id), context)
            jobs[job_id] = flavors.charged(job)
        except Exception as error:
            failed[job_id] = contain(error, job_id)
    if failed:
        raise Culprits(failed)
    if _lifts_restraints(jobs, context):
        jobs = {job_id: _unrestrained(job) for job_id, job in jobs.items()}
    changed = {job_id: job.record for job_id, job in jobs.items() if job.record and job.record is not job.recorded}
    past = _past_use(changed, records)
    return Observed(jobs, changed, past, _with_earlier_sizes(past, jobs, context))


def _observed(
    record: Record | None, workload: Workload | None, known: Observation | None, context: Context
) -> Observation:
    if is_unreachable(record, workload, context.policy, context.records.summary):
        return Observation(record, record, workload, unreachable=True)
    if workload is None and record and (kept := _awaiting_its_kind(record, context)):
        return Observation(record, kept, unreachable=True)
    if known and known.recorded is known.record is record and known.workload is workload and not known.unreachable:
        # The loss of its cluster may have been accepted since.
        return known if workload else _noting_stranded_pods(known, context)
    return _noting_stranded_pods(observe_job(record, workload, context.policy, context.now), context)


def _noting_stranded_pods(job: Observation, context: Context) -> Observation:
    """The observation with what it shows of stranded pods. An absent workload tells nothing of a silent cluster's."""
    record = job.record
    if record is None or not record.attempts or record.attempts[-1].end is None:
        return job
    if job.workload is None:
        if not record.attempts[-1].stranded:
            return job
        cluster = record.attempts[-1].cluster
        if cluster not in context.policy.identities.values() and cluster not in context.records.summary.gone:
            return job
    noted = noting_stranded_pods(record, job.workload)
    return job if noted is record else job._replace(record=noted)


def _awaiting_its_kind(record: Record, context: Context) -> Record | None:
    """The record to keep, if its attempt is open and a 404 that may be brief is all that hides the workload."""
    if record.attempts[-1].end is not None:
        return None
    return awaiting_its_kind(record, context.specs.jobs.get(record.id), context.policy, context.now)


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


def _past_use(changed: Mapping[str, Record], records: Records) -> dict[str, PastUse]:
    """The recorded use under each name of a queue, with the attempts that this pass has seen end.

    One commit holds both a job's record and its queue's, so no attempt counts twice.
    """
    past = dict(records.summary.use_of_hidden_queues)
    past |= {name: record.past for name, record in records.queues.items()}
    past |= {name: use for record in records.queues.values() for name, use in record.former.items()}
    for job_id, record in changed.items():
        last, before = record.attempts[-1] if record.attempts else None, records.find(job_id)
        ended = {(each.run, each.number) for each in before.attempts if each.end is not None} if before else set()
        if last and last.end is not None and (last.run, last.number) not in ended:
            for span in spans(last, last.end):
                use = past.get(last.queue, PastUse())
                user = user_during(record, last, span)
                past[last.queue] = with_attempt(use, span.requests, span.start, span.end, last.flavor, user)
    return past


def under_present_names(past: Mapping[str, PastUse], renames: Mapping[str, str]) -> dict[str, PastUse]:
    """The use under each former name of a queue, added to the use under its present name."""
    result = dict(past)
    for former in sorted(renames.keys() & past.keys()):
        name = renames[former]
        result[name] = together(result.get(name, PastUse()), result.pop(former))
    return result


def _with_earlier_sizes(
    past: Mapping[str, PastUse], jobs: Mapping[str, Observation], context: Context
) -> dict[str, PastUse]:
    """The use under each queue's present name, corrected for the running jobs that have changed their size.

    Budgets and shares count a running job at its present size from its start, so this adds the difference.
    """
    corrected = under_present_names(past, context.policy.renames)
    for job_id, job in jobs.items():
        attempt = job.record.attempts[-1] if job.record and job.record.attempts else None
        if attempt is None or attempt.end is not None or not attempt.earlier:
            continue
        queue = context.policy.charged_queue(attempt.queue, context.specs.jobs.get(job_id))
        user = user_of(job.record) if job.record else ""
        for span in spans(attempt, context.now):
            if span.requests != attempt.requests:
                difference = total((span.requests, times(attempt.requests, -1)))
                use = corrected.get(queue, PastUse())
                corrected[queue] = with_attempt(use, difference, span.start, span.end, attempt.flavor, user)
    return corrected
