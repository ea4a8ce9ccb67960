"""Holds a running job's longer time limit to its queue's budget, as a start is held to it.

This is not a rule of one job, because the budget counts what all running jobs have reserved, and that includes the
longer limits that were granted earlier in the same pass.
"""

from collections.abc import Iterator, Mapping

from reconciler.model.plan import Update
from reconciler.model.stamps import Stamp
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.decide_job import decide_job
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.observations import Observed
from reconciler.scheduling.gates.budget import Budgets
from reconciler.scheduling.types import Allocation, Option, Wait


def with_budgeted_extensions(
    decisions: dict[str, JobDecision], observed: Observed, context: Context
) -> dict[str, JobDecision]:
    """The decisions, with each job whose longer limit is over the budget decided again in that knowledge."""
    if not context.policy.tree.has_budgets:
        return decisions
    granted: dict[str, Stamp] = {}
    refused = {}
    for update in (step for each in decisions.values() for step in each.steps if isinstance(step, Update)):
        job_id = update.stamp.id
        if wait := _over_budget(update, granted, decisions, observed, context):
            job = decisions[job_id].job._replace(extension_refused=wait.message)
            refused[job_id] = decide_job(job, context.policy, context.now)
        else:
            granted[job_id] = update.stamp
    return decisions | refused if refused else decisions


def _over_budget(
    update: Update,
    granted: Mapping[str, Stamp],
    decisions: Mapping[str, JobDecision],
    observed: Observed,
    context: Context,
) -> Wait | None:
    workload, policy, now = update.workload, context.policy, context.now
    before, limit = workload.stamp.time_limit, update.stamp.time_limit
    if limit is None or before is None or limit <= before:
        return None
    # The job that asks counts only up to now, and asks for the rest as if it started now.
    others = _reservations(granted, decisions, context)
    reserved = [each._replace(end=None) if each.id == workload.stamp.id else each for each in others]
    gang = policy.costs.gang(workload.cluster, workload.ref.namespace, workload.pod_sets)
    option = Option(workload.stamp.queue, gang, workload.created + limit - now)
    return Budgets(policy.tree, reserved, observed.spent, now).explain(option)


def _reservations(
    granted: Mapping[str, Stamp], decisions: Mapping[str, JobDecision], context: Context
) -> Iterator[Allocation]:
    """What every job holds, each until its time limit. A limit that has yet to be granted does not count."""
    for job_id, decision in decisions.items():
        workload, charge = decision.job.observed.workload, decision.job.observed.charge
        if workload is None or charge is None:
            yield from decision.allocations
            continue
        stamp = granted.get(job_id, workload.stamp)
        queue = context.policy.charged_queue(stamp.queue, context.specs.jobs.get(job_id))
        yield Allocation.of_workload(
            stamp, queue=queue, requests=charge.requests, assignments=(), start=workload.created
        )
