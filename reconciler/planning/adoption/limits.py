"""Warns of each adoption that takes a queue over its `max` or its budget.

The adoption is made all the same. The work runs whether or not it is counted, and only counting it holds back others.
"""

from collections.abc import Iterator, Mapping

from reconciler.model.plan import Adopt
from reconciler.model.records import PastUse
from reconciler.planning.lifecycle.types import Adoption, JobDecision
from reconciler.planning.policy import Policy
from reconciler.scheduling.gates.budget import Budgets
from reconciler.scheduling.quota import QuotaUsage
from reconciler.scheduling.types import Allocation, Option


def with_limit_warnings(
    decisions: dict[str, JobDecision],
    adoptions: Mapping[str, Adoption],
    spent: Mapping[str, PastUse],
    policy: Policy,
    now: int,
) -> dict[str, JobDecision]:
    """The decisions, with a warning for each job that is adopted now and goes over a limit."""
    adopted = [job_id for job_id in adoptions if any(isinstance(step, Adopt) for step in decisions[job_id].steps)]
    if not adopted:
        return decisions
    held = [each for job_id in decisions.keys() - adopted for each in decisions[job_id].allocations]
    usage, budgets = QuotaUsage(policy.tree), Budgets(policy.tree, held, spent, now)
    for each in held:
        usage.add(each)
    result = dict(decisions)
    for job_id in adopted:
        for allocation in decisions[job_id].allocations:
            for message in _overruns(decisions[job_id], allocation, usage, budgets, policy, now):
                result[job_id] = result[job_id].with_warning(message)
            usage.add(allocation)
            budgets.add(allocation)
    return result


def _overruns(
    decision: JobDecision, allocation: Allocation, usage: QuotaUsage, budgets: Budgets, policy: Policy, now: int
) -> Iterator[str]:
    accounts, workload = policy.tree.accounts(allocation.queue, allocation.flavor), decision.job.observed.workload
    assert workload is not None
    if over := usage.over_max(allocation):
        numbers = usage.why_over_max(over, allocation)
        yield f"it is adopted although it goes over a max, so other jobs wait: {numbers}"
    budgeted = next((account for account in accounts if account.budget), None)
    if budgeted and allocation.end is None:
        yield f"it is adopted with no time limit, so it may go over the budget of {budgeted}"
    elif budgeted and allocation.end is not None:
        gang = policy.costs.gang(workload.cluster, workload.ref.namespace, workload.pod_sets)
        if wait := budgets.explain(Option(allocation.queue, gang, allocation.end - now, flavor=allocation.flavor)):
            yield f"it is adopted although it may go over a budget: {wait.message}"
