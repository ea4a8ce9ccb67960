"""The PodDisruptionBudgets of the running jobs that block drains.

They follow the queue's present setting, so turning it on or off touches no workload. Each is owned by its workload, so
Kubernetes deletes it with that even if no reconciler is running.
"""

from collections.abc import Iterator, Mapping

from reconciler.model.diagnostics import warning
from reconciler.model.disruption_budgets import (
    DRAINS_NOT_BLOCKED,
    MISSING_RIGHTS,
    budget_for,
    job_named_in,
)
from reconciler.model.features import DisabledFeature
from reconciler.model.objects import DISRUPTION_BUDGET, OWNER_LABEL, Ref, object_reference
from reconciler.model.phases import Phase
from reconciler.model.plan import SyncStep
from reconciler.model.snapshot import ManagedObject, Workload
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.attempts.outcomes import is_over
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.managed.types import Finding


def sync_disruption_budgets(cluster: str, jobs: Mapping[str, JobDecision], context: Context) -> Iterator[Finding]:
    """Give each attempt that blocks drains its budgets, and delete those of ours that no attempt needs."""
    snapshot = context.snapshot
    asking = [queue for queue in context.policy.queues.values() if queue.block_drains and queue.cluster == cluster]
    if not context.policy.may_keep_budgets(cluster):
        if asking:
            off = DisabledFeature(DRAINS_NOT_BLOCKED, f"{MISSING_RIGHTS}. For `plan` alone, list is enough", cluster)
            yield warning(".", 1, str(off))
        return
    budgets = (each for each in snapshot.fixtures if each.ref.kind == DISRUPTION_BUDGET and each.cluster == cluster)
    unwanted = {(each.ref.namespace, each.ref.name): each for each in budgets}
    if asking:
        for workload in snapshot.workloads.values():
            if workload.cluster == cluster and _needs_budgets(workload, context):
                yield from _corrections(workload, unwanted, context)
    for budget in unwanted.values():
        if budget.ours and budget.deleted is None and (why := _why_it_goes(budget, jobs, context)):
            yield SyncStep("delete", budget.ref, why)


def job_blocks_drains(job_id: str, context: Context) -> bool:
    """Whether a job runs now, and keeps a drain from evicting its pods."""
    workload = context.snapshot.workloads.get(job_id)
    return workload is not None and _needs_budgets(workload, context)


def _needs_budgets(workload: Workload, context: Context) -> bool:
    return context.policy.blocks_drains(workload.stamp) and not _has_ended(workload)


def _has_ended(workload: Workload) -> bool:
    return workload.deleted is not None or is_over(workload)


def _corrections(
    workload: Workload, unwanted: dict[tuple[str, str], ManagedObject], context: Context
) -> Iterator[Finding]:
    """What makes a workload's budgets right. It takes them out of `unwanted`."""
    job_id = workload.stamp.id
    for index, selector in enumerate(workload.pod_selectors):
        body = budget_for(job_id, selector, index)
        ref = Ref(DISRUPTION_BUDGET, workload.ref.namespace, body["metadata"]["name"])
        found = unwanted.pop((ref.namespace, ref.name), None)
        if found is None:
            body["metadata"]["labels"][OWNER_LABEL] = context.snapshot.owner
            body["metadata"]["ownerReferences"] = [object_reference(workload.ref)]
            yield SyncStep("create", ref, f"{job_id} is not preemptible, and its queue has blockDrains", body)
        elif not found.ours:
            yield warning(".", 1, f"{job_id} may not block drains, as {ref} is not this repository's. Rename that")
        elif found.deleted is None and found.settings != {"workload": workload.ref.uid, "selector": dict(selector)}:
            yield SyncStep("delete", found.ref, f"it is not for the present pods of {job_id}")


def _why_it_goes(budget: ManagedObject, jobs: Mapping[str, JobDecision], context: Context) -> str:
    """Why a budget that no attempt has asked for is deleted. Empty where that may only be for want of knowledge."""
    job_id = f"{budget.ref.namespace}/{job_named_in(budget.ref.name)}"
    workload = context.snapshot.workloads.get(job_id)
    record = jobs[job_id].record if job_id in jobs else None
    is_unseen = workload is None and record is not None and record.phase in (Phase.STARTING, Phase.RUNNING)
    if is_unseen or job_id in context.set_aside:
        return ""
    if workload is None or workload.ref.uid != budget.settings["workload"] or _has_ended(workload):
        return f"the attempt of {job_id} has ended"
    if context.policy.stale or _needs_budgets(workload, context):
        return ""
    return f"the queue of {job_id} no longer has blockDrains"
