"""A running job's time limit, changed in Git. More time has to fit the budget, as a start does."""

from reconciler.model.jobs import Job
from reconciler.model.snapshot import Workload
from reconciler.planning import objections
from reconciler.planning.accounts import held_by, with_earlier_sizes
from reconciler.planning.draft import Draft
from reconciler.planning.outcomes import is_over
from reconciler.planning.queue_plans import under_present_names, use_by_name
from reconciler.scheduling.gates.budget import Budgets
from reconciler.scheduling.types import Allocation, Option


def objection_to(draft: Draft, job: Job, workload: Workload, limit: int | None) -> str | None:
    queue, before = draft.queue_of(workload), workload.stamp.time_limit
    if problem := objections.too_long(queue, job) or objections.unbounded(draft.tree.chain(queue.name), limit):
        return problem
    if not draft.tree.has_budgets or limit is None or before is None or limit <= before:
        return None
    seen = [_reserving(draft, each, job.id) for each in draft.snapshot.workloads.values() if not is_over(each)]
    # So far the draft has charged only the jobs in clusters that do not answer.
    running = [*draft.running, *seen]
    past = with_earlier_sizes(draft, under_present_names(draft, use_by_name(draft)), running)
    budgets = Budgets(draft.tree, running, past, draft.now)
    gang = draft.costs.gang(workload.cluster, job.namespace, workload.pod_sets)
    wait = budgets.explain(Option(queue.name, gang, workload.created + limit - draft.now))
    return f"it keeps its old timeLimit, as the new one is over the budget: {wait.message}" if wait else None


def _reserving(draft: Draft, workload: Workload, extended: str) -> Allocation:
    """The job that asks for more time counts only up to now."""
    stamp = draft.stamp(workload)
    end = None if stamp.time_limit is None or stamp.id == extended else workload.created + stamp.time_limit
    return Allocation(
        id=stamp.id,
        queue=draft.charged_queue(stamp.id, stamp.queue),
        requests=held_by(draft, workload)[0],
        assignments=(),
        priority=stamp.priority,
        start=workload.created,
        end=end,
        grace=stamp.grace,
        preemptible=False,
        terminating=False,
        parent=stamp.parent,
    )
