"""Specs, snapshot and records to a plan. Pure, so that `plan`, `apply` and `run` cannot disagree."""

from dataclasses import replace
from typing import NamedTuple

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.ids import name_of
from reconciler.model.jobs import Job
from reconciler.model.phases import FINAL, Phase, Reason
from reconciler.model.plan import Plan
from reconciler.model.records import Changes, Record, Records, Summary
from reconciler.model.snapshot import Snapshot, Workload
from reconciler.model.specs import Specs
from reconciler.planning import objections
from reconciler.planning.accounts import keep_attribution, with_earlier_sizes
from reconciler.planning.admission import carry_out
from reconciler.planning.draft import Draft
from reconciler.planning.lifecycle import follow, refuse
from reconciler.planning.memo import Memo
from reconciler.planning.outages import (
    charge_unrecorded_starts,
    is_out_of_sight,
    keep_as_recorded,
    warn_of_outages,
    without_stale,
)
from reconciler.planning.outcomes import is_over
from reconciler.planning.queue_plans import queue_changes, queue_plans, under_present_names, use_by_name
from reconciler.planning.recording import observe, with_lost_nodes
from reconciler.planning.removal import follow_absent
from reconciler.planning.shortcuts import remember, unsettled
from reconciler.planning.submissions import follow_submissions, follow_submitted, gives_way
from reconciler.planning.supervision import charge, supervise
from reconciler.planning.unqueued import with_unqueued
from reconciler.planning.upkeep import keep_up
from reconciler.scheduling.scheduler import schedule
from reconciler.scheduling.types import SchedulerInput

MAX_RECORDED_DIAGNOSTICS = 200


class Decision(NamedTuple):
    """A plan, with what the forecast needs to carry on from it."""

    plan: Plan
    draft: Draft
    state: SchedulerInput


def decide(
    specs: Specs, snapshot: Snapshot, records: Records, now: int, *, observing: bool = False, memo: Memo | None = None
) -> Decision:
    snapshot = with_lost_nodes(without_stale(snapshot, records), records)
    snapshot = with_unqueued(snapshot, specs, records, now)
    draft = Draft(specs, snapshot, records, now, memo)
    _observe(draft)
    charge_unrecorded_starts(draft)
    _lift_restraints(draft)
    _follow_git(draft)
    for _, workload in sorted(snapshot.workloads.items()):
        if not is_over(workload):
            charge(draft, workload)
    nodes = draft.costs.nodes(snapshot.nodes, draft.queues.values())
    capacity = draft.memo.capacity(nodes, dict(snapshot.foreign), draft.costs.resources())
    past = use_by_name(draft)
    spent = with_earlier_sizes(draft, under_present_names(draft, past), draft.running)
    state = SchedulerInput(draft.tree, capacity, draft.running, draft.waiting, spent)
    result = schedule(state, now, draft.memo.orders)
    carry_out(draft, result)
    keep_attribution(draft)
    keep_up(draft)
    warn_of_outages(draft)
    diagnostics = sorted(draft.diagnostics)
    plan = Plan(
        revision=specs.revision,
        jobs=draft.rows,
        queues=queue_plans(draft, result),
        diagnostics=diagnostics,
        steps=draft.steps,
        changes=Changes(draft.changed, queue_changes(draft, past), _summary(draft, diagnostics, observing)),
        wake_at=draft.wake_at,
    )
    return Decision(plan, draft, state)


def diagnose(specs: Specs, records: Records) -> list[Diagnostic]:
    """The diagnostics of a plan, as far as they need no cluster."""
    draft = Draft(specs, Snapshot(), records, 0)
    _follow_git(draft)
    return sorted(draft.diagnostics)


def _observe(draft: Draft) -> None:
    workloads, memo, observed = draft.snapshot.workloads, draft.memo, {}
    memo.charges = {job_id: memo.charges[job_id] for job_id in memo.charges.keys() & workloads.keys()}
    opened = [job_id for job_id, record in draft.records.live.items() if record.attempts]
    for job_id in sorted({*workloads, *opened}):
        workload, record = workloads.get(job_id), draft.records.find(job_id)
        if record and is_out_of_sight(draft, record) and (workload is None or is_over(workload)):
            keep_as_recorded(draft, record)
            continue
        known = memo.observed.get(job_id)
        if not (known and known[0] is record and known[1] is workload):
            draft.write(job_id, record := _observed(draft, record, workload))
        if workload:
            supervise(draft, workload, record)
            if record and job_id not in draft.changed:
                observed[job_id] = draft.records.find(job_id) or record, workload
    memo.observed = observed


def _observed(draft: Draft, record: Record | None, workload: Workload | None) -> Record | None:
    record = observe(
        record, workload, draft.now, draft.snapshot.identities.get(workload.cluster, "") if workload else ""
    )
    if record and workload and (url := _log_url(draft, workload)) not in ("", record.log_url):
        return replace(record, log_url=url)
    return record


def _log_url(draft: Draft, workload: Workload) -> str:
    cluster, stamp = draft.clusters.get(workload.cluster), workload.stamp
    if cluster is None or cluster.log_url is None:
        return ""
    namespace, _, name = stamp.id.partition("/")
    return cluster.log_url.format(namespace=namespace, name=name, run=stamp.run, attempt=stamp.attempt)


def _lift_restraints(draft: Draft) -> None:
    """A victim evicts nobody until a job has finished or a queue has changed. That bounds the evictions."""
    recorded = draft.records.queues
    changed = any(name not in recorded or recorded[name].spec != draft.queues[name] for name in draft.specs.queues)
    if changed or any(record and record.phase in FINAL for record in draft.changed.values()):
        for record in {**draft.records.live, **draft.changed}.values():
            if record and record.restrained:
                draft.write(record.id, replace(record, restrained=False))


def _follow_git(draft: Draft) -> None:
    declared = draft.specs.jobs
    absent: dict[str, list[Record]] = {}
    for job_id in sorted((draft.records.live.keys() | draft.changed.keys()) - declared.keys()):
        if record := draft.record(job_id):
            absent.setdefault(name_of(job_id), []).append(record)
    suspected: dict[str, str] = {}
    for job in unsettled(draft):
        record = draft.record(job.id)
        if record and record.submitted:
            if not gives_way(draft, job, record):
                absent.setdefault(job.name, []).append(record)
                continue
            record = draft.record(job.id)
        # A job that waits was let in with its recorded run. With a lower one it has to pass again.
        is_new = record is None or (record.phase is Phase.QUEUED and not record.attempts and job.run < record.run)
        if is_new and (old := objections.predecessor(job, _namesakes(draft, job, absent))):
            draft.error(job, objections.would_repeat(job, old))
            suspected[old.id] = job.file
            refuse(draft, job, record)
            continue
        if record and record.frozen_by and record.phase not in FINAL:
            draft.write(job.id, record := replace(record, frozen_by=()))
        said = draft.said, len(draft.steps)
        follow(draft, job, record)
        if said == (draft.said, len(draft.steps)):
            remember(draft, job)
    follow_submissions(draft)
    for record in (record for records in absent.values() for record in records):
        if not record.submitted:
            follow_absent(draft, record, suspected.get(record.id))
        elif record.id not in draft.rows and record.id not in draft.submitted:
            follow_submitted(draft, record)
    _show_frozen(draft)


def _namesakes(draft: Draft, job: Job, absent: dict[str, list[Record]]) -> list[Record]:
    """The records that the job may have had under another id. A frozen one counts only if it had the job's file."""
    specs = draft.specs
    records = [*absent.get(job.name, ()), *draft.records.finished.named(job.name).values()]
    return [r for r in records if r.id not in specs.jobs and (r.id not in specs.frozen or r.file == job.file)]


def _show_frozen(draft: Draft) -> None:
    """Give a row to each declared job that has none because nothing may be done about it."""
    specs = draft.specs
    if not specs.frozen:
        return
    matrices = {*specs.frozen_trials.values(), *(record.parent for record in draft.records.live.values())}
    for job_id in {key for key in specs.frozen if "/" in key} - matrices - draft.rows.keys():
        if record := draft.record(job_id):
            draft.show(record)
        else:
            draft.show_waiting(job_id, "", Reason.INVALID_SPEC, specs.halted or draft.mistake(specs.frozen[job_id]), {})


def _identities(draft: Draft) -> dict[str, str]:
    """A key that is no longer declared is forgotten once its cluster is seen under another."""
    seen = draft.snapshot.identities
    kept = draft.records.summary.clusters.items()
    return {key: identity for key, identity in kept if identity not in seen.values()} | dict(seen)


def _summary(draft: Draft, diagnostics: list[Diagnostic], observing: bool) -> Summary | None:
    before = draft.records.summary
    errors_first = sorted(diagnostics, key=lambda diagnostic: diagnostic.severity)
    summary = replace(
        before,
        clusters=_identities(draft),
        gone=tuple(each for each in before.gone if each not in draft.snapshot.identities.values()),
        revision=draft.specs.revision,
        observing=observing,
        unreadable=draft.specs.unreadable,
        last_readable=draft.specs.last_readable,
        diagnostics=tuple(errors_first[:MAX_RECORDED_DIAGNOSTICS]),
    )
    return None if summary == before else summary
