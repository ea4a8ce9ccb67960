"""What `explain` prints, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reconciler.model import stored
from reconciler.model.absence import Absence, why_no_start
from reconciler.model.diagnostics import Diagnostic, first_few, with_detail
from reconciler.model.node_health import Quarantine, describe_quarantine
from reconciler.model.phases import Action, Phase
from reconciler.model.plan import Estimate, JobPlan, QueuePlan, SchedulePlan
from reconciler.model.quantities import Resources, format_quantity, format_resources
from reconciler.model.queues import FlavorQuota, Queue
from reconciler.model.reasons import reason_text
from reconciler.model.records import Attempt, Record, failed_on
from reconciler.model.remedies import Remedies
from reconciler.model.times import Instant, format_instant
from reconciler.model.topology import describe_domains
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
    quarantine_json,
    quota_json,
    row_json,
    time_json,
)
from reconciler.reports.schedules import next_time_sentence, overlap_sentence, planned_json, terms
from reconciler.reports.status.kept_logs import LogKeeping, kept_logs_text
from reconciler.reports.status.remedies import remedies_json, remedy_lines
from reconciler.reports.status.trials import MOST_RESULTS, result_text, table_of_columns, trial_json, values_text
from reconciler.reports.text import amounts, by_interest, count, diagnostic_lines, footer, paragraphs, plain, table

_LISTED = 10
_BLOCKS_DRAINS = "It blocks drains of its nodes: it is not preemptible, and its queue has blockDrains."
_UNSUCCESSFUL = (Phase.FAILED, Phase.LOST)
"""The phases in which every trial is listed, since those trials are the ones to run again."""


class Blocker(NamedTuple):
    """A job that is in the way of the one that is explained."""

    id: str
    queue: str
    requests: Resources
    started: bool
    end: Instant | None = None
    """When it reaches its time limit."""


class Guarantee(NamedTuple):
    """Whether a job is within a queue's guarantee, or borrows."""

    queue: str | None
    """The queue whose `min` covers the job. None if the job borrows."""
    why_not: str = ""
    reservation: str = ""
    """The name of the reservation that covers the job, in place of a queue."""


@dataclass(frozen=True, slots=True)
class Explained:
    """All that `explain` says of one job."""

    row: JobPlan
    record: Record | None
    estimate: Estimate | None
    chain: Sequence[QueuePlan]
    """Its queue and that queue's ancestors, nearest first."""
    blockers: Sequence[Blocker]
    """The first of the jobs that are in its way."""
    blocker_count: int
    """How many jobs are in its way in all."""
    end: Instant | None
    """If it runs, when it reaches its time limit."""
    guarantee: Guarantee | None
    """None for a job that neither runs nor waits."""
    flavors: Sequence[str] = ()
    """If it waits, the flavors in which it could start, in order of preference."""
    logs: LogKeeping | None = None
    """None where there are no logs, as in a simulation."""
    blocks_drains: bool = False
    """It runs, and a PodDisruptionBudget keeps its pods from being evicted."""
    gave_way: bool = False
    """It waits, and may not start opportunistically, because its run has been evicted from such a start."""


@dataclass(frozen=True, slots=True)
class Explanation:
    """All that `explain` says of a job or a matrix."""

    id: str
    revision: str | None
    jobs: Sequence[Explained]
    """One job, or the trials of a matrix."""
    diagnostics: Sequence[Diagnostic]
    """The errors and warnings in the files of those jobs."""
    age: Age
    simulated: bool
    quarantines: Mapping[str, Quarantine] = field(default_factory=dict)
    """The nodes of those jobs' clusters that are in quarantine."""
    values: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The matrix values of each trial, by id."""
    is_sorted: bool = False
    """The jobs are in an order that was asked for, and all are listed."""
    schedule: SchedulePlan | None = None
    """If a schedule is explained, its row. `jobs` then has its open times, and the latest that ran or was skipped."""
    now: Instant = 0
    absence: Absence | None = None
    """The sign that nothing is reconciling, if there is one."""
    remedies: Remedies | None = None
    """What would start one of the jobs sooner. None if none waits, or none was sought."""


def explanation_json(explanation: Explanation) -> dict[str, Any]:
    # The trials of a matrix have the same jobs in their way, so each of those is described once.
    in_the_way = {each.id: each for job in explanation.jobs for each in job.blockers}
    blockers = {job_id: _blocker_json(each) for job_id, each in in_the_way.items()}
    why_not = why_no_start(explanation.absence)
    return {
        "version": VERSION,
        "id": explanation.id,
        "revision": explanation.revision,
        "simulated": explanation.simulated,
        "snapshot": age_json(explanation.age),
        **absence_json(explanation.absence),
        "schedule": explanation.schedule and planned_json(explanation.schedule, explanation.now, why_not),
        "jobs": [
            _job_json(job, blockers)
            | trial_json(explanation.values.get(job.row.id), job.record)
            | remedies_json(job.row.id, explanation.remedies)
            for job in explanation.jobs
        ],
        "quarantine": [quarantine_json(node, each) for node, each in explanation.quarantines.items()],
        "diagnostics": diagnostics_json(explanation.diagnostics),
    }


def explanation_text(explanation: Explanation) -> str:
    jobs = explanation.jobs
    if explanation.schedule:
        parts = _schedule_parts(explanation.schedule, jobs, why_no_start(explanation.absence))
    elif jobs[0].row.id == explanation.id:
        parts = _job_parts(jobs[0], explanation)
    else:
        parts = _matrix_parts(explanation)
    last = footer(age_text(explanation.age), simulated=explanation.simulated)
    nodes = [plain(describe_quarantine(node, each)) for node, each in explanation.quarantines.items()]
    remedies = remedy_lines(explanation.remedies, explanation.id, explanation.now) if explanation.remedies else []
    return paragraphs(
        absence_lines(explanation.absence), *parts, remedies, nodes, diagnostic_lines(explanation.diagnostics), [last]
    )


def _blocker_json(blocker: Blocker) -> dict[str, Any]:
    return {
        "id": blocker.id,
        "queue": blocker.queue,
        "requests": format_resources(blocker.requests),
        "started": blocker.started,
        "end": time_json(blocker.end),
    }


def _job_json(job: Explained, blockers: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    attempts = job.record.attempts if job.record else ()
    return {
        **row_json(job.row),
        **estimate_json(job.estimate),
        "run": job.record and job.record.run,
        "end": time_json(job.end),
        "blocksDrains": job.blocks_drains,
        "gaveWay": job.gave_way,
        "queues": [
            {**quota_json(link.queue, link.used), "flavors": list(map(flavor_quota_json, link.flavors))}
            for link in job.chain
        ],
        "flavors": list(job.flavors),
        "guaranteedIn": job.guarantee.queue if job.guarantee else None,
        "guaranteedBy": (job.guarantee and job.guarantee.reservation) or None,
        "notGuaranteed": job.guarantee.why_not if job.guarantee else "",
        "inTheWay": [blockers[each.id] for each in job.blockers],
        "inTheWayCount": job.blocker_count,
        "attempts": [stored.dump(attempt) for attempt in attempts],
        "logsKeptUntil": [time_json(job.logs.until(each) if job.logs else None) for each in attempts],
    }


def schedule_facts(row: SchedulePlan, why_not: str) -> list[str]:
    """The sentences that open a schedule's explanation."""
    opening = f"{row.id} runs in queue {row.record.queue} on the schedule {terms(row.schedule)}."
    return [opening, next_time_sentence(row, why_not), overlap_sentence(row.schedule)]


def _schedule_parts(row: SchedulePlan, jobs: Sequence[Explained], why_not: str) -> Iterator[list[str]]:
    """The paragraphs for a schedule: its terms, its next time, and its latest jobs."""
    yield list(map(plain, schedule_facts(row, why_not)))
    if jobs:
        rows = [(job.row.id, job.row.phase, why_of(job.row)) for job in jobs[-3 * _LISTED :]]
        more = [f"and {len(jobs) - len(rows):,} more: `--format json` has them all"] if len(rows) < len(jobs) else []
        yield table(("JOB", "PHASE", "WHY"), rows) + more


def _matrix_parts(explanation: Explanation) -> Iterator[list[str]]:
    """The paragraphs for a matrix: its trials by phase, and then the trial that is next to start in full."""
    jobs = explanation.jobs
    phases = ", ".join(f"{number} {phase}" for phase, number in sorted(Counter(j.row.phase for j in jobs).items()))
    yield [plain(f"{explanation.id} is a matrix of {count(len(jobs), 'job')}: {phases}.")]
    listed = jobs if explanation.is_sorted else list(_first_of_each_phase(jobs))
    columns: dict[str, Sequence[str]] = {
        "JOB": [job.row.id for job in listed],
        "PHASE": [job.row.phase for job in listed],
        "VALUES": [values_text(explanation.values.get(job.row.id, {})) for job in listed],
        "RESULT": [result_text(job.record) for job in listed],
        "EXPECTED START": [_expected(job.estimate) if job.estimate else "" for job in listed],
        "LIKELY START": [_likely(job.estimate) for job in listed],
        "WHY": [why_of(job.row) for job in listed],
    }
    left = len(jobs) - len(listed)
    more = [f"and {left:,} more: `--format json` or `--sort result.KEY` has them all"] if left else []
    yield table_of_columns(columns) + more
    if waiting := [job for job in jobs if job.estimate]:
        yield from _job_parts(min(waiting, key=_position), explanation)


def _first_of_each_phase(jobs: Sequence[Explained]) -> Iterator[Explained]:
    """The trials to list. Those with a result are what a sweep is run for, so more of them are."""
    shown = Counter[Phase]()
    for job in sorted(jobs, key=lambda job: (job.row.phase, _position(job))):
        shown[job.row.phase] += 1
        most = MOST_RESULTS if job.record and job.record.result else _LISTED
        if shown[job.row.phase] <= most or job.row.phase in _UNSUCCESSFUL:
            yield job


def _position(job: Explained) -> int:
    return job.estimate.position if job.estimate else 0


def facts_of(job: Explained, why_not: str) -> dict[str, list[str]]:
    """The sentences that open a job's explanation, by topic. With `why_not`, nothing is reconciling."""
    row, record, why = job.row, job.record, why_of(job.row)
    return {
        "phase": [f"{row.id} is {row.phase}" + (f" in queue {row.queue}." if row.queue else ".")],
        "why": [f"{why[0].upper()}{why[1:]}."] if why else [],
        "requests": [f"Requests: {amounts(row.requests)}."] if row.requests else [],
        "flavor": list(_in_which_flavor(job)),
        "terms": list(_terms(job)),
        "user": list(_whose(row, record)),
        "limits": list(_limits(job, why_not)),
        "start": list(_starts(job)),
        "record": _avoided(record) if record else ["It has no record yet."],
    }


def _terms(job: Explained) -> Iterator[str]:
    """The sentences on where the job's pods are, and on what protects or may end it."""
    if job.row.domains and job.row.action is not Action.START:
        yield f"Its pods are in {describe_domains(job.row.domains)}."
    if job.guarantee:
        yield _guarantee(job.guarantee)
    yield from _opportunism(job)
    if job.row.session:
        yield "It is an interactive session, which is never started a second time."


def _limits(job: Explained, why_not: str) -> Iterator[str]:
    attempt = job.record.attempts[-1] if job.record and job.record.attempts else None
    is_adopted = attempt is not None and attempt.adopted and attempt.end is None
    if is_adopted:
        yield "This attempt was adopted, so no default limit or start timeout ends it."
    if job.end is not None and why_not:
        yield f"Its time limit, at {format_instant(job.end)}, is not enforced: {why_not}."
    elif job.end is not None:
        yield f"Its time limit ends it at {format_instant(job.end)}."
    if job.blocks_drains and not why_not:
        yield _BLOCKS_DRAINS
    if job.row.phase is Phase.STARTING and attempt and job.chain and not (is_adopted or why_not):
        given_up = attempt.start + job.chain[0].queue.start_timeout
        yield f"Its pods have until {format_instant(given_up)} to start, or longer while init containers work."


def _in_which_flavor(job: Explained) -> Iterator[str]:
    if len(job.flavors) > 1:
        yield f"Flavors, in order of preference: {', '.join(job.flavors)}."
    elif job.row.flavor:
        yield f"Flavor: {job.row.flavor}."


def _guarantee(guarantee: Guarantee) -> str:
    if guarantee.reservation:
        return f"It is guaranteed by reservation {guarantee.reservation}."
    if guarantee.queue:
        return f"It is guaranteed in queue {guarantee.queue}."
    return f"It is not guaranteed: {guarantee.why_not}."


def _opportunism(job: Explained) -> Iterator[str]:
    """The sentence on a running attempt that is opportunistic, or on a run that may have no further such attempt."""
    if job.row.opportunistic and job.row.action not in (Action.START, Action.EVICT):
        yield "It started although it could delay a reserved start, so any job that needs its place evicts it at once."
    if job.gave_way:
        yield "It was evicted from an opportunistic start and has no resume, so it now waits until it delays nobody."


def _whose(row: JobPlan, record: Record | None) -> Iterator[str]:
    """The sentences on the job's user and on its labels."""
    if row.user:
        yield f"User: {row.user}."
    if record and record.labels:
        yield f"Labels: {', '.join(f'{key}={value}' for key, value in sorted(record.labels.items()))}."


def _avoided(record: Record) -> list[str]:
    """The sentence on the nodes that a waiting job's earlier attempts went wrong on, if there are any."""
    nodes = sorted(failed_on(each for each in record.attempts if each.run == record.run))
    if not nodes or record.phase is not Phase.QUEUED:
        return []
    return [f"Its next attempt avoids {first_few(nodes, _LISTED)}, if it fits elsewhere."]


def _job_parts(job: Explained, explanation: Explanation) -> Iterator[list[str]]:
    """The paragraphs for one job: its facts, its quotas, the jobs in its way, its attempts and its pods."""
    row, record = job.row, job.record
    of_trial = {"Values": values_text(explanation.values.get(row.id, {})), "Result": result_text(record)}
    facts = [plain(fact) for some in facts_of(job, why_no_start(explanation.absence)).values() for fact in some]
    yield facts + [plain(f"{label}: {text}.") for label, text in of_trial.items() if text]
    if quota := [cells for link in job.chain for cells in quota_cells(link, row)]:
        yield table(("QUEUE", "RESOURCE", "USED", "MIN", "MAX"), quota)
    if job.blockers:
        listed = job.blockers[:_LISTED]
        cells = ((each.id, each.queue, amounts(each.requests), end_of(each)) for each in listed)
        more = job.blocker_count - len(listed)
        yield table(("IN THE WAY", "QUEUE", "REQUESTS", "ENDS BY"), cells) + ([f"and {more:,} more"] if more else [])
    if record and record.attempts:
        yield _attempt_table(record.attempts)
        if pods := record.attempts[-1].pods:
            codes = ("" if pod.exit_code is None else str(pod.exit_code) for pod in pods)
            lines = (
                (p.name, p.node, p.phase, code, with_detail(p.reason, p.detail))
                for p, code in zip(pods, codes, strict=True)
            )
            yield table(("POD", "NODE", "PHASE", "EXIT CODE", "WHY"), lines)
        if job.logs:
            yield [plain(sentence) for sentence in kept_logs_text(record, job.logs)]


def why_of(row: JobPlan) -> str:
    return reason_text(row.reason, next_pass(row))


def _expected(estimate: Estimate) -> str:
    return f"unknown, as {estimate.unknown}" if estimate.start is None else format_instant(estimate.start)


def _starts(job: Explained) -> Iterator[str]:
    if job.estimate:
        yield f"Position {job.estimate.position}. Expected start: {_expected(job.estimate)}."
    elif job.row.action is Action.WAIT:
        yield "Expected start: unknown, as it does not compete for resources until that changes."
    if likely := _likely(job.estimate):
        yield f"Likely start: {likely}, going by how long similar jobs have run."


def _likely(estimate: Estimate | None) -> str:
    return format_instant(estimate.likely) if estimate and estimate.likely is not None else ""


def end_of(blocker: Blocker) -> str:
    if not blocker.started:
        return "not started"
    return "no time limit" if blocker.end is None else format_instant(blocker.end)


def quota_cells(link: QueuePlan, row: JobPlan) -> Iterator[tuple[str, ...]]:
    """The lines of a queue's quota, and of each flavor that it bounds or that the job is in."""
    queue = link.queue
    accounts: list[tuple[str, Queue | FlavorQuota, Resources]] = [(queue.name, queue, link.used)]
    for quota, used, _ in link.flavors if row.flavor else ():
        if quota.name == row.flavor or (row.phase is Phase.QUEUED and (quota.min or quota.max)):
            accounts.append((f"{queue.name} ({quota.name})", quota, used))
    for label, limits, used in accounts:
        for name in by_interest({*limits.min, *limits.max}) or by_interest(row.requests)[:1]:
            bounds = (format_quantity(name, each[name]) if name in each else "-" for each in (limits.min, limits.max))
            yield label, name, format_quantity(name, used.get(name, 0)), *bounds


def _attempt_table(attempts: Sequence[Attempt]) -> list[str]:
    header, rows = ("RUN", "ATTEMPT", "START", "END", "OUTCOME", "WHY"), list(map(_attempt_cells, attempts))
    if not any(attempt.flavor for attempt in attempts):
        return table(header, rows)
    with_flavor = ((*row[:2], each.flavor or "-", *row[2:]) for row, each in zip(rows, attempts, strict=True))
    return table((*header[:2], "FLAVOR", *header[2:]), with_flavor)


def why_it_ended(attempt: Attempt) -> str:
    return with_detail(attempt.reason, attempt.message) or ("opportunistic" if attempt.opportunistic else "")


def _attempt_cells(attempt: Attempt) -> tuple[str, ...]:
    end = "" if attempt.end is None else format_instant(attempt.end)
    why = why_it_ended(attempt)
    return str(attempt.run), str(attempt.number), format_instant(attempt.start), end, attempt.outcome or "", why
