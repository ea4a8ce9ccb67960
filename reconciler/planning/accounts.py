"""What each attempt held, for how long and for whom. Hours that are spent never move to another owner or size."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise

from reconciler.model.phases import FINAL
from reconciler.model.quantities import Resources, add_into, times, total
from reconciler.model.records import Attempt, PastUse, Record, Stage
from reconciler.model.snapshot import Workload
from reconciler.model.usage import author_of, labels_of, spans
from reconciler.planning.draft import Draft
from reconciler.scheduling.gangs import NodeAssignment
from reconciler.scheduling.ordering.fair_share import with_attempt
from reconciler.scheduling.types import Allocation

MAX_STAGES = 64


def held_by(draft: Draft, workload: Workload) -> tuple[Resources, tuple[NodeAssignment, ...]]:
    """What a workload holds of its queue and of the nodes. Quota and accounts both go by this."""
    known = draft.memo.charges.get(workload.stamp.id)
    if known is None or known[0] is not workload:
        requests, assignments = draft.costs.charge(workload)
        if workload.stamp.skipped_line and workload.progress.phase in FINAL:
            # Nothing ends the pods that it has left, and they may stay for days.
            requests = total(dict(pod.cost) for pod in workload.pods if pod.live)
        known = draft.memo.charges[workload.stamp.id] = workload, (requests, assignments)
    return known[1]


def with_present_stage(draft: Draft, record: Record, workload: Workload) -> Record:
    """The record of a workload that runs, with a new stage from now if its size, labels or queue have changed."""
    attempt, stamp = record.attempts[-1], workload.stamp
    requests = held_by(draft, workload)[0]
    if (attempt.queue, attempt.requests, attempt.labels) == (stamp.queue, requests, stamp.labels):
        return record
    earlier = attempt.earlier
    if draft.now > (earlier[-1].until if earlier else attempt.start):
        earlier += (Stage(draft.now, attempt.queue, attempt.requests, attempt.labels or {}),)
    attempt = replace(attempt, queue=stamp.queue, requests=requests, labels=stamp.labels, earlier=earlier)
    return replace(record, attempts=(*record.attempts[:-1], _bounded(attempt)))


def keep_attribution(draft: Draft) -> None:
    """Give each attempt that has no author and labels of its own those that its record had before this pass.

    Until then the record's own stand in for them, and a further run would take the earlier runs' hours with it.
    """
    for job_id, record in draft.changed.items():
        if record and any(attempt.author is None for attempt in record.attempts):
            before = draft.records.find(job_id) or record
            draft.changed[job_id] = replace(record, attempts=tuple(_attributed(before, a) for a in record.attempts))


def _attributed(record: Record, attempt: Attempt) -> Attempt:
    return replace(attempt, author=author_of(record, attempt), labels=labels_of(record, attempt))


def with_earlier_sizes(draft: Draft, past: Mapping[str, PastUse], running: Iterable[Allocation]) -> dict[str, PastUse]:
    """Each queue's past use, put right for the running jobs that have changed their size.

    Budgets and shares count a running job at its present size from its start, so this adds the difference.
    """
    corrected = dict(past)
    for job_id in sorted({job.id for job in running}):
        record = draft.changed.get(job_id) or draft.records.live.get(job_id)
        attempt = record.attempts[-1] if record and record.attempts else None
        if attempt is None or attempt.end is not None or not attempt.earlier:
            continue
        queue = draft.charged_queue(job_id, attempt.queue)
        for span in spans(attempt, draft.now):
            if span.requests != attempt.requests:
                difference = total((span.requests, times(attempt.requests, -1)))
                corrected[queue] = with_attempt(corrected.get(queue, PastUse()), difference, span.start, span.end)
    return corrected


def _bounded(attempt: Attempt) -> Attempt:
    """For a job whose size changes all the time, the two shortest neighbouring stages become one of their mean size."""
    if len(attempt.earlier) <= MAX_STAGES:
        return attempt
    stages, ended = list(attempt.earlier), list(spans(attempt, attempt.start))[:-1]
    pairs = [
        (second.end - first.start, index)
        for index, (first, second) in enumerate(pairwise(ended))
        if (first.queue, first.labels) == (second.queue, second.labels)
    ]
    if not pairs:
        return attempt
    seconds, index = min(pairs)
    amounts: dict[str, int] = {}
    for span in ended[index : index + 2]:
        add_into(amounts, span.requests, span.end - span.start)
    mean = {resource: round(amount / seconds) for resource, amount in amounts.items()}
    stages[index : index + 2] = [replace(stages[index + 1], requests=mean)]
    return replace(attempt, earlier=tuple(stages))
