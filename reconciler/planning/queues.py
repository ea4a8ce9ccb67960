"""What a pass means for each queue: its row in the plan, and its record."""

from collections.abc import Collection, Iterable, Mapping

from reconciler.model.phases import FINAL
from reconciler.model.plan import FlavorUse, JobPlan, QueueAction, QueuePlan
from reconciler.model.queues import flavors_to_show
from reconciler.model.records import PastUse, QueueRecord
from reconciler.planning.context import Context
from reconciler.planning.observations import under_present_names
from reconciler.scheduling.ordering.fair_share import with_spending_of
from reconciler.scheduling.quota import QuotaUsage
from reconciler.scheduling.types import Allocation, Schedule


def removed_queues(rows: Mapping[str, JobPlan], context: Context) -> set[str]:
    """The queues that go with this pass. An undeclared queue stays until its last job has ended and been cleaned up."""
    specs = context.specs
    undeclared = context.records.queues.keys() - specs.queues.keys()
    if not undeclared or specs.halted:
        return set()
    in_use = {row.queue for row in rows.values() if row.phase not in FINAL}
    in_use |= {workload.stamp.queue for workload in context.snapshot.workloads.values()}
    in_use |= specs.frozen_queues
    # Those above it stay too, or its jobs would no longer count against the queues above those.
    return undeclared - in_use - {queue.name for name in in_use for queue in context.policy.tree.chain(name)}


def queue_plans(
    allocations: Iterable[Allocation], result: Schedule, removed: Collection[str], context: Context
) -> list[QueuePlan]:
    """A row for each queue, with its use now, and its use once the plan is applied and terminating jobs are gone."""
    policy = context.policy
    used, after = QuotaUsage(policy.tree), QuotaUsage(policy.tree)
    victims = {victim.id for preemption in result.preemptions for victim in preemption.victims}
    for allocation in allocations:
        used.add(allocation)
        if not allocation.terminating and allocation.id not in victims:
            after.add(allocation)
    for admission in (*result.admissions, *(preemption.admission for preemption in result.preemptions)):
        after.add(admission.option)
    rows = []
    for name, queue in sorted(policy.queues.items()):
        in_use = (flavor for flavor in policy.flavors if used.of(name, flavor) or after.of(name, flavor))
        quotas = flavors_to_show(policy.tree.chain(name), in_use)
        flavors = [FlavorUse(each, used.of(name, each.name), after.of(name, each.name)) for each in quotas]
        action = "remove" if name in removed else _action(name, context)
        rows.append(QueuePlan(queue, action, used.of(name), after.of(name), flavors))
    return rows


def queue_changes(
    past_by_name: Mapping[str, PastUse], removed: Collection[str], context: Context
) -> dict[str, QueueRecord | None]:
    """The records of the queues that have changed, and None for each queue that is removed."""
    policy, recorded = context.policy, context.records.queues
    changes: dict[str, QueueRecord | None] = dict.fromkeys(removed)
    past, whole = dict(past_by_name), under_present_names(past_by_name, policy.renames)
    for name in sorted(changes.keys() & whole.keys()):
        # What a removed queue spent still counts against the budgets above it.
        if heir := next((queue.name for queue in policy.tree.chain(name) if queue.name not in removed), None):
            past[heir] = with_spending_of(past.get(heir, PastUse()), whole[name])
    used = {workload.stamp.queue for workload in context.snapshot.workloads.values()}
    used |= {name for name, record in recorded.items() if record.has_run}
    for name in policy.queues.keys() - removed:
        former = {old: past.get(old, PastUse()) for old, new in sorted(policy.renames.items()) if new == name}
        record = QueueRecord(
            spec=policy.queues[name],
            has_run=not used.isdisjoint((name, *former)),
            past=PastUse() if name in policy.renames else past.get(name, PastUse()),
            removed=_is_undeclared(name, context),
            former=former,
        )
        if record != recorded.get(name):
            changes[name] = record
    return changes


def use_of_hidden_queues(past: Mapping[str, PastUse], context: Context) -> dict[str, PastUse]:
    """The use that no queue's record can take while the specs have a mistake. The queue gets it once that is fixed."""
    specs, policy = context.specs, context.policy
    if not (specs.halted or specs.bad_files):
        return {}
    return {name: use for name, use in past.items() if name not in policy.queues and name not in policy.renames}


def _is_undeclared(name: str, context: Context) -> bool:
    """True if Git no longer declares the queue. While a mistake in the specs hides that, its record stands."""
    specs, recorded = context.specs, context.records.queues
    if name in context.policy.renames:
        return True
    if specs.halted or name in specs.vanished or name in specs.frozen_queues:
        return name in recorded and recorded[name].removed
    return name not in specs.queues


def _action(name: str, context: Context) -> QueueAction:
    if name in context.policy.new_renames.values():
        return "rename"
    before = context.records.queues.get(name)
    if context.specs.halted or (before and before.spec == context.policy.queues[name]):
        return "none"
    return "update" if before else "create"
