"""Errors in a spec that count only if the job has yet to run.

They depend on the records: lowering a quota or closing a queue must not turn the specs of finished jobs into errors.
"""

from collections.abc import Container, Iterable, Sequence

from reconciler.model.jobs import Job, RenderedJob
from reconciler.model.phases import FINAL
from reconciler.model.quantities import Resources, describe, format_quantity
from reconciler.model.queues import Queue
from reconciler.model.records import Record
from reconciler.model.times import format_duration
from reconciler.scheduling.quota import QuotaTree, QuotaUsage, excess


def not_a_leaf(queue: Queue, parents: Container[str]) -> str | None:
    return (
        f"queue {queue.name} has queues below it, and takes no jobs. Use one of those"
        if queue.name in parents
        else None
    )


def too_large(chain: Sequence[Queue], requests: Resources) -> str | None:
    for queue in chain:
        if resource := excess(queue.max, {}, requests):
            return (
                f"the job needs {describe(resource, requests[resource])}, and the max of queue {queue.name} is "
                f"{format_quantity(resource, queue.max[resource])}. Make the job smaller, or use another queue"
            )
    return None


def too_long(queue: Queue, job: Job) -> str | None:
    if job.time_limit and queue.max_time_limit and job.time_limit > queue.max_time_limit:
        limit, most = format_duration(job.time_limit), format_duration(queue.max_time_limit)
        return f"timeLimit {limit} is above the {most} that queue {queue.name} allows. Lower it"
    return None


def too_slow_to_stop(queue: Queue, job: Job, rendered: RenderedJob) -> str | None:
    """A job that is never evicted keeps nobody waiting for its pods to stop, so it may take as long as it likes."""
    if job.preemptible and rendered.grace > queue.max_grace_period:
        grace, most = format_duration(rendered.grace), format_duration(queue.max_grace_period)
        return (
            f"terminationGracePeriodSeconds is {rendered.grace} ({grace}), and the maxGracePeriod "
            f"of queue {queue.name} is {most}. Lower it, or have maxGracePeriod raised"
        )
    return None


def unbounded(chain: Sequence[Queue], time_limit: int | None) -> str | None:
    budgeted = next((queue for queue in chain if queue.budget), None) if time_limit is None else None
    return f"queue {budgeted.name} has a budget, so its jobs need a time limit. Add timeLimit" if budgeted else None


def never_guaranteed(tree: QuotaTree, chain: Sequence[Queue], job: Job, requests: Resources) -> str | None:
    if job.preemptible or QuotaUsage(tree).guarantor(chain, requests):
        return None
    return (
        f"a job with preemptible: false starts only within a guarantee, and it fits no min of queue {chain[0].name} "
        "or above. Make it preemptible or smaller"
    )


def closed_to(chain: Sequence[Queue], job: Job, record: Record | None) -> str | None:
    closed = next((queue for queue in chain if queue.state == "closed"), None)
    if closed is None:
        return None
    is_new = record is None or record.phase in FINAL or job.run > record.run or record.queue != chain[0].name
    return f"queue {closed.name} is closed and takes no new jobs. Use another queue" if is_new else None


def predecessor(job: Job, namesakes: Iterable[Record]) -> Record | None:
    """The undeclared record that a job with a new id would repeat: the same job, in the namespace it had before."""
    for record in namesakes:
        has_run = record.attempts or record.phase in FINAL
        if has_run and job.run <= record.run and (record.file == job.file or record.digest == job.digest):
            return record
    return None


def would_repeat(job: Job, record: Record) -> str:
    return (
        f"this job is recorded as {record.id}, and its queue now makes it {job.id}, which would run it again. "
        f"Set run to {record.run + 1} if that is meant, or give the queue the namespace it had"
    )
