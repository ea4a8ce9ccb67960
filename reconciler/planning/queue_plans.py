"""What a pass means for each queue: its row in the plan, and its record."""

from collections.abc import Mapping
from dataclasses import replace

from reconciler.model.phases import FINAL
from reconciler.model.plan import QueueAction, QueuePlan
from reconciler.model.records import PastUse, QueueRecord
from reconciler.model.usage import spans
from reconciler.planning.draft import Draft
from reconciler.scheduling.gates.budget import combined
from reconciler.scheduling.ordering.fair_share import together, with_attempt
from reconciler.scheduling.quota import QuotaUsage
from reconciler.scheduling.types import Schedule


def queue_plans(draft: Draft, result: Schedule) -> list[QueuePlan]:
    """A queue's use includes that of the queues below it. Afterwards, the jobs that are leaving have left."""
    used, after = QuotaUsage(draft.tree), QuotaUsage(draft.tree)
    victims = {victim.id for preemption in result.preemptions for victim in preemption.victims}
    for running in draft.running:
        used.add(running.queue, running.requests)
        if not running.terminating and running.id not in victims:
            after.add(running.queue, running.requests)
    for admission in (*result.admissions, *(preemption.admission for preemption in result.preemptions)):
        after.add(admission.option.queue, admission.option.gang.requests)
    removed = _removed(draft)
    return [
        QueuePlan(queue, "remove" if name in removed else _action(draft, name), used.of(name), after.of(name))
        for name, queue in sorted(draft.queues.items())
    ]


def use_by_name(draft: Draft) -> dict[str, PastUse]:
    """As recorded, with the attempts that this pass has seen end. One commit holds both, so none counts twice."""
    past = {name: record.past for name, record in draft.records.queues.items()}
    past |= {name: use for record in draft.records.queues.values() for name, use in record.former.items()}
    for job_id, record in sorted(draft.changed.items()):
        if record and record.attempts and (last := record.attempts[-1]).end is not None:
            before = draft.records.find(job_id)
            if not (
                before
                and any((a.run, a.number) == (last.run, last.number) and a.end is not None for a in before.attempts)
            ):
                for span in spans(last, last.end):
                    so_far = past.get(last.queue, PastUse())
                    past[last.queue] = with_attempt(so_far, span.requests, span.start, span.end)
    return past


def under_present_names(draft: Draft, by_name: Mapping[str, PastUse]) -> dict[str, PastUse]:
    past = dict(by_name)
    for former in sorted(draft.renames.keys() & past.keys()):
        name = draft.renames[former]
        past[name] = together(past.get(name, PastUse()), past.pop(former))
    return past


def queue_changes(draft: Draft, by_name: Mapping[str, PastUse]) -> dict[str, QueueRecord | None]:
    changes: dict[str, QueueRecord | None] = dict.fromkeys(_removed(draft))
    past, whole = dict(by_name), under_present_names(draft, by_name)
    for name in sorted(changes.keys() & whole.keys()):
        # What a removed queue spent still counts against the budgets above it.
        if heir := next((queue.name for queue in draft.tree.chain(name) if queue.name not in changes), None):
            kept = past.get(heir, PastUse())
            past[heir] = replace(kept, spent=combined(kept.spent, whole[name].spent))
    used = {workload.stamp.queue for workload in draft.snapshot.workloads.values()}
    used |= {name for name, record in draft.records.queues.items() if record.has_run}
    for name in draft.queues.keys() - changes.keys():
        former = {old: past.get(old, PastUse()) for old, new in sorted(draft.renames.items()) if new == name}
        own = PastUse() if name in draft.renames else past.get(name, PastUse())
        has_run = not used.isdisjoint((name, *former))
        record = QueueRecord(draft.queues[name], has_run, own, _is_undeclared(draft, name), former)
        if record != draft.records.queues.get(name):
            changes[name] = record
    return changes


def _is_undeclared(draft: Draft, name: str) -> bool:
    """While that is in doubt, the record stands."""
    if name in draft.renames:
        return True
    if draft.specs.halted or name in draft.specs.vanished or name in draft.specs.frozen_queues:
        return name in draft.records.queues and draft.records.queues[name].removed
    return name not in draft.specs.queues


def _action(draft: Draft, name: str) -> QueueAction:
    if name in draft.new_renames.values():
        return "rename"
    before = draft.records.queues.get(name)
    if draft.specs.halted or (before and before.spec == draft.queues[name]):
        return "none"
    return "update" if before else "create"


def _removed(draft: Draft) -> set[str]:
    """A queue that is no longer declared stays in force until its last job has ended and been cleaned up."""
    undeclared = draft.records.queues.keys() - draft.specs.queues.keys()
    if not undeclared or draft.specs.halted:
        return set()
    in_use = {row.queue for row in draft.rows.values() if row.phase not in FINAL}
    in_use |= {workload.stamp.queue for workload in draft.snapshot.workloads.values()}
    in_use |= draft.specs.frozen_queues
    # Those above it stay too, or its jobs would no longer count against the queues above those.
    return undeclared - in_use - {queue.name for name in in_use for queue in draft.tree.chain(name)}
