"""Holds a running job's longer time limit to its queue's budget, as a start is held to it.

This is not a rule of one job, because the budget counts what all running jobs have reserved, and that includes the
longer limits that were granted earlier in the same pass.
"""

from collections.abc import Iterator, Mapping

from reconciler.model.pods import Demand, amounts
from reconciler.model.quantities import total
from reconciler.model.snapshot import Workload
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.decide_job import decide_job
from reconciler.planning.lifecycle.extensions import extensions_in
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.observations import Observed
from reconciler.scheduling.gates.budget import Budgets
from reconciler.scheduling.types import Gang, Option


def with_budgeted_extensions(
    decisions: dict[str, JobDecision], observed: Observed, context: Context
) -> dict[str, JobDecision]:
    """The decisions, with each job whose longer limit is over the budget decided again in that knowledge."""
    policy, now = context.policy, context.now
    extensions = list(_extensions(decisions)) if policy.tree.has_budgets else []
    if not extensions:
        return decisions
    # Until its longer limit is granted, a job reserves only up to its old one.
    reserved = {job_id: decision.allocations for job_id, decision in decisions.items() if decision.allocations}
    for job_id, _, old_end, _ in extensions:
        reserved[job_id] = tuple(each._replace(end=old_end) for each in decisions[job_id].allocations)
    result = dict(decisions)
    for job_id, workload, _, new_end in extensions:
        # The job that asks counts only up to now, and asks for the rest as if it started now.
        held = [each._replace(end=None) if each.id == job_id else each for own in reserved.values() for each in own]
        requests = total(each.requests for each in decisions[job_id].allocations)
        gang = Gang((Demand("", 1, amounts(requests)),))
        flavor = next((each.flavor for each in decisions[job_id].allocations), "")
        rest = Option(workload.stamp.queue, gang, new_end - now, flavor=flavor)
        wait = Budgets(policy.tree, held, observed.spent, now).explain(rest)
        if wait:
            why = f"is over the budget: {wait.message}"
            result[job_id] = decide_job(decisions[job_id].job._replace(extension_refused=why), policy, now)
        reserved[job_id] = result[job_id].allocations
    return result


def _extensions(decisions: Mapping[str, JobDecision]) -> Iterator[tuple[str, Workload, int, int]]:
    """Each job that is to get a longer time limit, with its workload, its old end and its new one.

    Under a budget no job may give its limit up, so those that do are of no concern here.
    """
    for job_id, (workload, old_end, new_end) in extensions_in(decisions).items():
        if new_end is not None:
            yield job_id, workload, old_end, new_end
