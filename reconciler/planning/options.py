"""The queues that could ever start a job, and its time limit in each."""

from reconciler.model.jobs import Job
from reconciler.model.queues import Queue
from reconciler.model.records import Record
from reconciler.planning import objections
from reconciler.planning.draft import Draft
from reconciler.scheduling.types import Option


def time_limit(job: Job, queue: Queue) -> int | None:
    deadline = job.deadline and min(job.deadline, queue.max_time_limit or job.deadline)
    return job.time_limit or deadline or queue.default_time_limit or queue.max_time_limit


def options_of(draft: Draft, job: Job, record: Record | None) -> tuple[tuple[Option, ...], list[str]]:
    """With the reason for each queue that could not."""
    shapes = tuple([(rendered.queue, rendered.pod_sets, rendered.grace) for rendered in job.renderings])
    key = shapes, job.time_limit, job.deadline, job.topology, job.preemptible
    if known := draft.memo.options.get(key):
        return known, []
    options, problems = [], []
    for rendered in job.renderings:
        chain = draft.tree.chain(rendered.queue)
        gang = draft.costs.gang(chain[0].cluster, job.namespace, rendered.pod_sets, job.topology)
        problem = (
            objections.not_a_leaf(chain[0], draft.parents)
            or objections.too_large(chain, gang.requests)
            or objections.too_long(chain[0], job)
            or objections.too_slow_to_stop(chain[0], job, rendered)
            or objections.unbounded(chain, time_limit(job, chain[0]))
            or objections.never_guaranteed(draft.tree, chain, job, gang.requests)
            or objections.closed_to(chain, job, record)
        )
        if problem:
            problems.append(problem)
        else:
            options.append(Option(rendered.queue, gang, time_limit(job, chain[0]), rendered.grace))
    # Whether a closed queue takes a job depends on the job's record.
    if problems or any(queue.state == "closed" for option in options for queue in draft.tree.chain(option.queue)):
        return tuple(options), problems
    return draft.memo.options.setdefault(key, tuple(options)), problems
