"""The records, for people and as JSON."""

from dataclasses import dataclass, field, replace
from typing import Any

from reconciler.model import stored
from reconciler.model.errors import ReconcilerError
from reconciler.model.phases import FINAL, Action, Phase
from reconciler.model.plan import Plan
from reconciler.model.quantities import add_into
from reconciler.model.records import Attempt, Record, Records, Status
from reconciler.model.times import format_instant
from reconciler.model.words import with_detail
from reconciler.reports.ages import Age, age_json, age_text
from reconciler.reports.plans import VERSION, diagnostics_json, estimate_json, estimate_text, next_pass, quota_json
from reconciler.reports.text import SIMULATED, amounts, count, diagnostic_lines, table


@dataclass(frozen=True, slots=True)
class Outlook:
    """The plan from the stored snapshot. It has the numbers that a waiting job's record leaves out."""

    plan: Plan = field(default_factory=Plan)
    age: Age | None = None
    failure: ReconcilerError | None = None
    """Why there is no plan, where there should be one."""


_NO_OUTLOOK = Outlook()


def status_json(status: Status, outlook: Outlook = _NO_OUTLOOK) -> dict[str, Any]:
    records, used = status.records, used_by_queue(status.records)
    jobs = [
        {"attempts": [], **stored.dump(job), "reason": job.reason or None, "message": job.message}
        | estimate_json(outlook.plan.estimates.get(job.id) if job.phase is Phase.QUEUED else None)
        for job in _explained(status, outlook)
    ]
    return {
        "version": VERSION,
        "revision": records.summary.revision,
        "simulated": status.simulated,
        **age_json(outlook.age),
        "jobs": jobs,
        "queues": [quota_json(q.spec, used[n]) | {"state": q.spec.state} for n, q in sorted(records.queues.items())],
        **diagnostics_json(records.summary.diagnostics),
    }


def status_text(status: Status, outlook: Outlook = _NO_OUTLOOK) -> str:
    records, used = status.records, used_by_queue(status.records)
    if records.summary.revision is None:
        return "There are no records yet. `reconciler apply` or `run` writes them."
    rows = [_cells(job, outlook) for job in sorted(_explained(status, outlook), key=lambda job: job.phase not in FINAL)]
    jobs = table(("JOB", "PHASE", "RUN", "QUEUE", "SINCE", "WHY"), rows) if rows else []
    specs = (record.spec for _, record in sorted(records.queues.items()))
    queues = table(
        ("QUEUE", "PARENT", "STATE", "USED", "MIN", "MAX"),
        ((q.name, q.parent or "", q.state, amounts(used[q.name]), amounts(q.min), amounts(q.max)) for q in specs),
    )
    footer = f"{count(len(rows), 'job')}, as of commit {records.summary.revision[:12]}."
    footer += (f" {age_text(outlook.age)}" if outlook.age else "") + f" {SIMULATED}" * status.simulated
    parts = (jobs, queues, diagnostic_lines(records.summary.diagnostics), [footer])
    return "\n\n".join("\n".join(part) for part in parts if part)


def open_attempts(records: Records) -> list[Attempt]:
    return [job.attempts[-1] for job in records.live.values() if job.attempts and job.attempts[-1].end is None]


def lineage(records: Records, name: str) -> list[str]:
    """The queue and those above it, as far as they are recorded."""
    names: list[str] = []
    while name in records.queues and name not in names:
        names.append(name)
        name = records.queues[name].spec.parent or ""
    return names


def used_by_queue(records: Records) -> dict[str, dict[str, int]]:
    """A queue's use includes that of the queues below it."""
    used: dict[str, dict[str, int]] = {name: {} for name in records.queues}
    renames = records.renames()
    for attempt in open_attempts(records):
        for name in lineage(records, renames.get(attempt.queue, attempt.queue)):
            add_into(used[name], attempt.requests)
    return used


def _explained(status: Status, outlook: Outlook) -> list[Record]:
    jobs = []
    for job in status.jobs:
        row = outlook.plan.jobs.get(job.id)
        if row and job.phase is row.phase is Phase.QUEUED:
            jobs.append(
                replace(job, reason=row.reason if row.action is Action.WAIT else job.reason, message=next_pass(row))
            )
        else:
            jobs.append(job)
    return jobs


def _cells(job: Record, outlook: Outlook) -> tuple[str, ...]:
    last = job.attempts[-1] if job.attempts and job.attempts[-1].run == job.run else None
    since = job.first_seen if last is None else last.end or last.start
    why = with_detail(job.reason, job.message)
    why += estimate_text(outlook.plan.estimates.get(job.id)) * (job.phase is Phase.QUEUED)
    return job.id, job.phase, str(job.run), job.queue, format_instant(since), why
