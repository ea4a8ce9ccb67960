"""What `status` prints, as text and as JSON, and the sums over the records that the dashboard shows too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from reconciler.model import stored
from reconciler.model.absence import Absence, why_no_start
from reconciler.model.attention import Concern, concerns
from reconciler.model.diagnostics import Diagnostic
from reconciler.model.errors import ReconcilerError
from reconciler.model.phases import FINAL, Action, Phase
from reconciler.model.plan import Plan
from reconciler.model.quantities import add_into
from reconciler.model.reasons import reason_text
from reconciler.model.records import Attempt, QueueRecord, Record, Records, Status
from reconciler.model.times import Instant, format_instant
from reconciler.model.users import user_key, user_of
from reconciler.reports.absence import absence_json, absence_lines
from reconciler.reports.parts import (
    VERSION,
    Age,
    age_json,
    age_text,
    diagnostics_json,
    estimate_json,
    flavor_quota_json,
    next_pass,
    quota_json,
    resources_to_show,
)
from reconciler.reports.schedules import COLUMNS as SCHEDULE_COLUMNS
from reconciler.reports.schedules import schedule_cells, schedule_json
from reconciler.reports.status.flavors import flavor_of, use_by_flavor
from reconciler.reports.status.lineage import lineage
from reconciler.reports.status.trials import MOST_RESULTS, result_text, table_of_columns, trial_json, values_text
from reconciler.reports.status.users import UserLoad, are_users_shown, load_cells, load_json, user_loads
from reconciler.reports.text import amounts, count, diagnostic_lines, footer, paragraphs, plain, table


@dataclass(frozen=True, slots=True)
class Forecast:
    """The plan from the stored snapshot, which has the numbers that a waiting job's record leaves out."""

    plan: Plan = field(default_factory=Plan)
    age: Age | None = None
    failure: ReconcilerError | None = None
    """Why there is no plan where there should be one, or why the records may be out of date."""
    absence: Absence | None = None
    """The sign that nothing is reconciling, if there is one."""


_NO_FORECAST = Forecast()
MOST_TRIALS = 10
"""Up to this many trials that fare alike each keep a line of their own."""
_LATEST_TIMES = 3
"""How many of a schedule's jobs that ended alike keep a line of their own, where the earlier ones share one."""


def status_json(status: Status, forecast: Forecast = _NO_FORECAST) -> dict[str, Any]:
    records, used = status.records, used_by_queue(status.records)
    by_flavor, why_not = use_by_flavor(records, open_attempts(records)), why_no_start(forecast.absence)
    jobs = [
        {
            "attempts": [],
            **stored.dump(job),
            "session": job.session,
            "opportunistic": job.is_opportunistic,
            "user": user_of(job) or None,
            "flavor": flavor_of(job) or None,
            "reason": job.reason or None,
            "message": job.message,
            **trial_json(status.values.get(job.id), job),
            **estimate_json(forecast.plan.estimates.get(job.id) if job.phase is Phase.QUEUED else None),
        }
        for job in (with_planned_reason(record, forecast) for record in status.jobs)
    ]
    return {
        "version": VERSION,
        "revision": records.summary.revision,
        "simulated": status.simulated,
        "snapshot": age_json(forecast.age),
        **absence_json(forecast.absence),
        "attention": [
            {"kind": each.kind, "subject": each.subject, "message": each.message} for each in _concerns(status)
        ],
        "jobs": jobs,
        "queues": [
            {**quota_json(q.spec, used[n]), "state": q.state, "flavors": list(map(flavor_quota_json, by_flavor[n]))}
            for n, q in _queues(status)
        ],
        "schedules": [schedule_json(key, each, status.now, why_not) for key, each in status.schedules.items()],
        "users": [load_json(load) for load in _user_loads(status)],
        "diagnostics": diagnostics_json(_diagnostics(status)),
    }


def status_text(status: Status, forecast: Forecast = _NO_FORECAST) -> str:
    records, used = status.records, used_by_queue(status.records)
    if records.summary.revision is None:
        return "There are no records yet. `reconciler apply` or `run` writes them."
    jobs = _job_table(status, forecast) if status.jobs else []
    loads = _user_loads(status)
    users = table(("USER", "QUEUE", "USED", "RUNNING", "WAITING"), map(load_cells, loads)) if loads else []
    specs = ((record.spec, record.state) for _, record in _queues(status))
    queues = table(
        ("QUEUE", "PARENT", "STATE", "USED", "MIN", "MAX"),
        ((q.name, q.parent or "", state, amounts(used[q.name]), amounts(q.min), amounts(q.max)) for q, state in specs),
    )
    flavor_rows = list(_flavor_cells(status))
    flavors = table(("QUEUE", "FLAVOR", "USED", "MIN", "MAX"), flavor_rows) if flavor_rows else []
    as_of = f"{count(len(status.jobs), 'job')}, as of commit {records.summary.revision[:12]}."
    last = footer(as_of, age_text(forecast.age), simulated=status.simulated)
    messages = [each.message for each in _concerns(status)]
    attention = ["NEEDS ATTENTION", *map(plain, messages)] if messages else []
    others = [each for each in _diagnostics(status) if each.message not in messages]
    why_not = why_no_start(forecast.absence)
    scheduled = [schedule_cells(key, each, status.now, why_not) for key, each in status.schedules.items()]
    schedules = table([heading.upper() for heading in SCHEDULE_COLUMNS], scheduled) if scheduled else []
    absence = absence_lines(forecast.absence)
    return paragraphs(absence, attention, jobs, schedules, queues, flavors, users, diagnostic_lines(others), [last])


def _job_table(status: Status, forecast: Forecast) -> list[str]:
    explained = [with_planned_reason(record, forecast) for record in status.jobs]
    if status.is_sorted:
        lines = [[job] for job in explained]
    else:
        lines = _folded(sorted(explained, key=lambda job: job.phase not in FINAL), forecast)
    rows = [_cells(jobs, status, forecast) for jobs in lines]
    columns = {heading: [row[heading] for row in rows] for heading in rows[0]}
    if not any(map(flavor_of, status.jobs)):
        del columns["FLAVOR"]
    if not are_users_shown(status.records, status.jobs):
        del columns["USER"]
    return table_of_columns(columns)


def _queues(status: Status) -> list[tuple[str, QueueRecord]]:
    """The names and records of the queues that were asked for."""
    return [(name, each) for name, each in sorted(status.records.queues.items()) if name not in status.hidden_queues]


def _flavor_cells(status: Status) -> Iterator[tuple[str, ...]]:
    by_flavor = use_by_flavor(status.records, open_attempts(status.records))
    for name, _ in _queues(status):
        for quota, used, _ in by_flavor[name]:
            shown = {resource: used[resource] for resource in resources_to_show(quota, used) if resource in used}
            yield name, quota.name, amounts(shown), amounts(quota.min), amounts(quota.max)


def _user_loads(status: Status) -> list[UserLoad]:
    """The loads of the users in the queues that were asked for, and in those above them."""
    shown = {above for name, _ in _queues(status) for above in lineage(status.records, name)}
    return [load for load in user_loads(status.records) if load.queue.name in shown]


def _diagnostics(status: Status) -> list[Diagnostic]:
    """The errors and warnings, but for those that are known to concern only other queues."""
    return [each for each in status.records.summary.diagnostics if each.file not in status.hidden_files]


def _concerns(status: Status) -> list[Concern]:
    """What needs attention, of the jobs that were asked for and of all nodes."""
    asked_for = {job.id for job in status.jobs}
    return [each for each in concerns(status.records) if not each.queue or each.subject in asked_for]


def open_attempts(records: Records) -> list[Attempt]:
    """The attempts that have not ended, and so hold resources."""
    return [job.attempts[-1] for job in records.live.values() if job.attempts and job.attempts[-1].end is None]


def used_by_queue(records: Records) -> dict[str, dict[str, int]]:
    """What the open attempts hold in each queue, with the queues below it."""
    used: dict[str, dict[str, int]] = {name: {} for name in records.queues}
    renames = records.renames()
    for attempt in open_attempts(records):
        for name in lineage(records, renames.get(attempt.queue, attempt.queue)):
            add_into(used[name], attempt.requests)
    return used


def with_planned_reason(job: Record, forecast: Forecast) -> Record:
    """The record, but for a waiting job with the plan's reason and message, which has the numbers."""
    row = forecast.plan.jobs.get(job.id)
    if row and job.phase is row.phase is Phase.QUEUED:
        return replace(job, reason=row.reason if row.action is Action.WAIT else job.reason, message=next_pass(row))
    return job


def since_of(job: Record) -> Instant:
    """When the job's latest attempt started or ended, or else when its run was first seen."""
    last = job.attempts[-1] if job.attempts and job.attempts[-1].run == job.run else None
    return job.first_seen if last is None else last.end or last.start


def _folded(jobs: Sequence[Record], forecast: Forecast) -> list[list[Record]]:
    """The jobs of each line of the table.

    Many trials in the same state share a line, and the one that is next to start stands for them.
    """
    alike: dict[object, list[Record]] = {}
    for job in jobs:
        key = (
            (job.time_of if job.phase in FINAL else "") or job.parent or job.id,
            job.phase,
            job.run,
            job.queue,
            flavor_of(job),
            job.reason,
            user_key(user_of(job)),
        )
        alike.setdefault(key, []).append(job)

    def position(job: Record) -> int:
        return estimate.position if (estimate := forecast.plan.estimates.get(job.id)) else 0

    lines = []
    for trials in alike.values():
        most = MOST_RESULTS if any(each.result for each in trials) else MOST_TRIALS
        if trials[0].time_of and trials[0].phase in FINAL and len(trials) > most:
            lines += [trials[:-_LATEST_TIMES], *([each] for each in trials[-_LATEST_TIMES:])]
        else:
            lines += [sorted(trials, key=position)] if len(trials) > most else [[each] for each in trials]
    return lines


def _cells(jobs: Sequence[Record], status: Status, forecast: Forecast) -> dict[str, str]:
    """The line of one job, or of many trials that fare alike, by heading."""
    job, name = jobs[0], jobs[0].id if len(jobs) == 1 else f"{jobs[0].parent} ({count(len(jobs), 'trial')})"
    if len(jobs) > 1 and job.time_of and job.phase in FINAL:
        name = f"{job.time_of} ({count(len(jobs), 'earlier job')})"
    row, waits = forecast.plan.jobs.get(job.id), job.phase is Phase.QUEUED
    # Its recorded reason is past if the next pass would act on it.
    reason = "" if waits and row and row.action is not Action.WAIT else job.reason
    why = reason_text(reason, job.message if waits or len(jobs) == 1 else "")
    if waits and (estimate := forecast.plan.estimates.get(job.id)):
        when = f"unknown: {estimate.unknown}" if estimate.start is None else format_instant(estimate.start)
        why += f". Position {estimate.position}, expected start {when}"
        if estimate.likely is not None:
            why += f". Likely start {format_instant(estimate.likely)}"
    if unprotected := sum(each.is_opportunistic for each in jobs):
        which = "opportunistic" if unprotected == len(jobs) else f"{unprotected:,} opportunistic"
        why = ". ".join(filter(None, (why, f"{which}: evicted as soon as another job needs the place")))
    return {
        "JOB": f"{name} (session)" if job.session else name,
        "PHASE": job.phase,
        "RUN": str(job.run),
        "QUEUE": job.queue,
        "FLAVOR": flavor_of(job) or "-",
        "USER": user_of(job) or "-",
        "VALUES": values_text(status.values.get(job.id, {})) if len(jobs) == 1 else "",
        "RESULT": result_text(job) if len(jobs) == 1 else "",
        "SINCE": format_instant(since_of(job)),
        "WHY": why,
    }
