"""What `simulate` prints, as text and as JSON."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from reconciler.model.diagnostics import first_few
from reconciler.model.phases import FINAL
from reconciler.model.quantities import add_into, is_accelerator
from reconciler.model.reservations import Reservation
from reconciler.model.times import LAST_INSTANT, format_duration, format_instant, overlap
from reconciler.model.users import user_key
from reconciler.model.views import History, SimulatedJob
from reconciler.reports.parts import validation_json
from reconciler.reports.reservations import reservation_json, what_it_takes, who_may_use
from reconciler.reports.scores import score_json, score_lines
from reconciler.reports.status.users import UNKNOWN_USER
from reconciler.reports.text import by_interest, count, diagnostic_lines, paragraphs, plain, table

_LISTED = 50
_LONGEST = 10


class Figures(NamedTuple):
    """The statistics of some simulated jobs. Waits and slowdowns are those of the jobs that started."""

    jobs: int
    never_started: int
    mean_wait: float
    max_wait: int
    mean_bounded_slowdown: float
    evictions: int


def figures(jobs: Sequence[SimulatedJob]) -> Figures:
    started = [job for job in jobs if job.attempts]
    waits = [job.wait for job in started] or [0]
    slowdown = fmean([job.bounded_slowdown for job in started] or [1])
    evictions = sum(span.evicted for job in started for span in job.attempts)
    return Figures(len(jobs), len(jobs) - len(started), fmean(waits), max(waits), slowdown, evictions)


def utilization(history: History) -> dict[str, float]:
    """The part of the capacity that jobs held over the period, for each resource that they asked for."""
    held: dict[str, int] = {}
    for job in history.jobs:
        for span in job.attempts:
            add_into(held, span.requests, span.end - span.start)
    first, last = history.period
    for span in history.earlier:
        add_into(held, span.requests, overlap(span.start, span.end, (first, last)))
    names = [name for name in by_interest(held) if held[name] and history.capacity.get(name) and name != "pods"]
    return {name: held[name] / (history.capacity[name] * (last - first)) for name in names}


def lost_work(jobs: Sequence[SimulatedJob]) -> float | None:
    """The resource-time that evictions have lost, over that of the other attempts of the jobs that finished.

    It counts accelerators, or CPUs if no job has held one. It is None if work was lost and none was finished.
    """
    lost: dict[str, int] = {}
    finished: dict[str, int] = {}
    for job in jobs:
        for span in job.attempts:
            if span.evicted and not job.resumes:
                add_into(lost, span.requests, span.end - span.start)
            elif job.phase in FINAL:
                add_into(finished, span.requests, span.end - span.start)
    counted = list(filter(is_accelerator, lost.keys() | finished.keys())) or ["cpu"]
    part, whole = (sum(amounts.get(name, 0) for name in counted) for amounts in (lost, finished))
    if not part:
        return 0.0
    return part / whole if whole else None


def history_json(history: History) -> dict[str, Any]:
    jobs = [
        {
            "id": job.id,
            "queue": job.queue,
            "user": job.user or None,
            "phase": job.phase,
            "reason": job.reason or None,
            "submit": job.submit,
            "attempts": [
                {"start": span.start, "end": span.end, "flavor": span.flavor or None, "nodes": list(span.nodes)}
                for span in job.attempts
            ],
        }
        for job in history.jobs
    ]
    whole, lost = figures(history.jobs), lost_work(history.jobs)
    summary = {
        "jobs": whole.jobs,
        "neverStarted": whole.never_started,
        "skippedRows": history.skipped,
        "meanWait": round(whole.mean_wait, 3),
        "maxWait": whole.max_wait,
        "meanBoundedSlowdown": round(whole.mean_bounded_slowdown, 3),
        "utilization": {name: round(part, 4) for name, part in utilization(history).items()},
        "evictions": whole.evictions,
        "lostWork": lost and round(lost, 6),
    }
    start = None if history.start is None else format_instant(history.start)
    return {
        **validation_json(history.diagnostics),
        "start": start,
        "jobs": jobs,
        "reservations": [reservation_json(each) for each in history.reservations],
        "summary": summary | (score_json(history.score) if history.score else {}),
    }


def history_text(history: History) -> str:
    return paragraphs(
        diagnostic_lines(history.diagnostics),
        _jobs(history.jobs),
        _queues(history.jobs),
        _users(history.jobs),
        _reservations(history),
        _summary(history),
        score_lines(history.score) if history.score else [],
    )


def headline(history: History) -> str:
    """How many jobs there were, how long they took together, and how they ended."""
    first, last = history.period
    phases = ", ".join(f"{n:,} {phase}" for phase, n in Counter(job.phase for job in history.jobs).most_common())
    return f"{count(len(history.jobs), 'job')} in {format_duration(last - first)}" + (f": {phases}" if phases else "")


def by_start(jobs: Sequence[SimulatedJob]) -> list[SimulatedJob]:
    """The jobs in the order in which they started. Those that never did come last."""
    return sorted(jobs, key=lambda job: (not job.attempts, [span.start for span in job.attempts]))


def longest_waits(jobs: Sequence[SimulatedJob]) -> list[SimulatedJob]:
    """The few jobs that waited longest. Those that never started come first."""
    return sorted(jobs, key=lambda job: (bool(job.attempts), -job.wait))[:_LONGEST]


def _jobs(jobs: Sequence[SimulatedJob]) -> list[str]:
    """The table of jobs, or of the longest waits if there are too many jobs to list."""
    if len(jobs) <= _LISTED:
        return _table(by_start(jobs)) if jobs else []
    return [f"The {_LONGEST} longest waits. --format json lists every job.", *_table(longest_waits(jobs))]


def _table(jobs: Sequence[SimulatedJob]) -> list[str]:
    """A table of jobs. It has a column for flavors only if some job has run in one."""
    has_flavors = any(span.flavor for job in jobs for span in job.attempts)
    header = ["JOB", "QUEUE", *(["FLAVOR"] if has_flavors else []), "PHASE", "SUBMIT", "START", "END", "WAIT"]
    return table((*header, "ATTEMPTS", "REASON"), (_row(job, with_flavor=has_flavors) for job in jobs))


def _row(job: SimulatedJob, *, with_flavor: bool) -> list[str]:
    spans = job.attempts
    times = [format_duration(time) for time in (spans[0].start, spans[-1].end, job.wait)] if spans else ["-"] * 3
    flavors = [", ".join(dict.fromkeys(span.flavor for span in spans if span.flavor)) or "-"] if with_flavor else []
    return [job.id, job.queue, *flavors, job.phase, format_duration(job.submit), *times, str(len(spans)), job.reason]


def _queues(jobs: Sequence[SimulatedJob]) -> list[str]:
    """The table of waits and evictions by queue. It is empty if there is only one queue."""
    queues = sorted({job.queue for job in jobs})
    return _groups("QUEUE", [(queue, [job for job in jobs if job.queue == queue]) for queue in queues])


def _users(jobs: Sequence[SimulatedJob]) -> list[str]:
    """The same table by user, for the users with the most jobs. It is empty if there is only one user."""
    by_user: dict[str, list[SimulatedJob]] = {}
    for job in jobs:
        by_user.setdefault(user_key(job.user), []).append(job)
    groups = sorted(by_user.values(), key=lambda own: (-len(own), own[0].user))
    more = [f"and {count(len(groups) - _LONGEST, 'user')} more"] if len(groups) > _LONGEST else []
    return _groups("USER", [(own[0].user or UNKNOWN_USER, own) for own in groups[:_LONGEST]]) + more


def _groups(title: str, groups: Sequence[tuple[str, Sequence[SimulatedJob]]]) -> list[str]:
    """A table with the figures of each named group of jobs, if there are several."""
    rows = []
    for name, jobs in groups:
        one = figures(jobs)
        waits = [format_duration(round(one.mean_wait)), format_duration(one.max_wait)]
        rows.append(
            [name, f"{one.jobs:,}", *(waits if one.never_started < one.jobs else ["-", "-"]), f"{one.evictions:,}"]
        )
    return table((title, "JOBS", "MEAN WAIT", "MAX WAIT", "EVICTIONS"), rows) if len(rows) > 1 else []


def reserved_spans(history: History) -> list[tuple[Reservation, int, int | None]]:
    """Each reservation that reaches into the simulated time, with its start and its end in seconds from the start."""
    zero, (_, last) = history.start or 0, history.period
    if any(job.phase not in FINAL for job in history.jobs):
        # A job may have waited to the end for one that begins after the last event.
        last = LAST_INSTANT
    within = (each for each in history.reservations if not each.is_over(zero) and each.start - zero <= last)
    return [(each, max(0, each.start - zero), each.end and each.end - zero) for each in within]


def _reservations(history: History) -> list[str]:
    """The table of the reservations in the simulated time, and a line on the others, which may be a surprise."""
    rows = [
        (
            each.name,
            format_duration(start),
            format_duration(end) if end else "-",
            what_it_takes(each),
            who_may_use(each),
        )
        for each, start, end in reserved_spans(history)
    ]
    lines = table(("RESERVATION", "FROM", "UNTIL", "TAKES", "FOR"), rows) if rows else []
    shown = {name for name, *_ in rows}
    if others := [each.name for each in history.reservations if each.name not in shown]:
        advice = "" if history.is_replay else f" It starts at {format_instant(history.start or 0)}: see --start."
        lines.append(f"Reservations outside the simulated time: {first_few(others, 4)}.{advice}")
    return lines


def _summary(history: History) -> list[str]:
    whole, lines = figures(history.jobs), [f"{headline(history)}."]
    if whole.never_started < whole.jobs:
        lines.append(
            f"Mean wait {format_duration(round(whole.mean_wait))}, longest {format_duration(whole.max_wait)}. "
            f"Mean bounded slowdown {whole.mean_bounded_slowdown:.2f}. {count(whole.evictions, 'eviction')}."
        )
    if lost := lost_work(history.jobs):
        lines.append(f"Work lost to evictions: {lost:.1%} of what was finished.")
    if parts := utilization(history):
        lines.append(plain(f"Utilization: {', '.join(f'{part:.1%} of {name}' for name, part in parts.items())}."))
    if whole.never_started:
        lines.append(f"Not in these figures: {count(whole.never_started, 'job')} that never started.")
    if history.until is not None and any(job.phase not in FINAL for job in history.jobs):
        lines.append(
            f"It was cut off after {format_duration(history.until)}. Attempts that still ran count up to then."
        )
    if history.skipped:
        lines.append(f"Left out: {count(history.skipped, 'row')} with no run time, size or limit.")
    return lines
