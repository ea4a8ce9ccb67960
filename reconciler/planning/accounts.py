"""What each queue's attempts have used so far, which is what budgets and fair share go by."""

from collections.abc import Mapping

from reconciler.model.quantities import times, total
from reconciler.model.records import PastUse, Record, Records
from reconciler.model.usage import spans
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.types import Observation
from reconciler.scheduling.ordering.fair_share import together, with_attempt


def past_use(changed: Mapping[str, Record], records: Records) -> dict[str, PastUse]:
    """The recorded use under each name of a queue, with the attempts that this pass has seen end.

    One commit holds both a job's record and its queue's, so no attempt counts twice.
    """
    past = {name: record.past for name, record in records.queues.items()}
    past |= {name: use for record in records.queues.values() for name, use in record.former.items()}
    for job_id, record in changed.items():
        last, before = record.attempts[-1] if record.attempts else None, records.find(job_id)
        ended = {(each.run, each.number) for each in before.attempts if each.end is not None} if before else set()
        if last and last.end is not None and (last.run, last.number) not in ended:
            for span in spans(last, last.end):
                past[last.queue] = with_attempt(past.get(last.queue, PastUse()), span.requests, span.start, span.end)
    return past


def under_present_names(past: Mapping[str, PastUse], renames: Mapping[str, str]) -> dict[str, PastUse]:
    """The use under each former name of a queue, added to the use under its present name."""
    result = dict(past)
    for former in sorted(renames.keys() & past.keys()):
        name = renames[former]
        result[name] = together(result.get(name, PastUse()), result.pop(former))
    return result


def with_earlier_sizes(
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
        for span in spans(attempt, context.now):
            if span.requests != attempt.requests:
                difference = total((span.requests, times(attempt.requests, -1)))
                corrected[queue] = with_attempt(corrected.get(queue, PastUse()), difference, span.start, span.end)
    return corrected
