"""Evicts the jobs that are in the way of a reservation, each when its time has come, and names those that will be.

It comes before the scheduler, which then sees the evicted jobs as terminating.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from reconciler.model.clusters import cluster_key
from reconciler.model.diagnostics import Diagnostic, first_few, warning
from reconciler.model.phases import Action, Cause, Phase
from reconciler.model.plan import InTheWay, ReservationPlan
from reconciler.model.quantities import total
from reconciler.model.records import used
from reconciler.model.reservations import Window
from reconciler.model.stamps import Mark
from reconciler.model.times import Instant, format_instant
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.attempts.runs import attempts_of_run
from reconciler.planning.lifecycle.later_pods import is_pinned
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.lifecycle.workload import stopped
from reconciler.planning.reservations.windows import windows_of
from reconciler.scheduling.reservations.displacement import Displacement, displacements, next_review, with_evictions
from reconciler.scheduling.reservations.insiders import with_insiders
from reconciler.scheduling.types import Allocation, Schedule, SchedulerInput

_NAMED = 5
_NOT_PREEMPTIBLE = "it is not preemptible"
_CAME_BACK = "its pods came back to those nodes after an eviction"
_NO_POD_THERE = "none of its pods is there now"


class Cleared(NamedTuple):
    """The decisions and the scheduler's input once the way is cleared, and what the plan says of the reservations."""

    jobs: Mapping[str, JobDecision]
    scheduler: SchedulerInput
    rows: Sequence[ReservationPlan] = ()
    diagnostics: Sequence[Diagnostic] = ()
    wake_at: Instant | None = None
    finished: tuple[str, ...] = ()
    """The names of the open windows for which no later pass has anybody to evict. See `Window.is_cleared`."""


def clear_the_way(jobs: Mapping[str, JobDecision], scheduler: SchedulerInput, context: Context) -> Cleared:
    """Give the scheduler the windows, and stop each job whose pods would otherwise not be gone when one opens."""
    if not context.specs.shared.reservations:
        return Cleared(jobs, scheduler)
    now, (windows, diagnostics) = context.now, windows_of(context, scheduler.allocations)
    movable = [each for each in scheduler.allocations if each.preemptible and _is_unpinned(jobs[each.id])]
    windows = [window._replace(spared=_spared(window, movable, jobs)) for window in windows]
    scheduler = replace(scheduler, windows=windows)
    found = displacements(scheduler, now)
    # A job may be in the way of several windows. The one that evicts it has the last word.
    in_order = sorted(found, key=lambda each: (each.at is not None, -each.window.start))
    told = {each.job.id: _told(jobs[each.job.id], each, context) for each in in_order}
    scheduler = with_evictions(scheduler, found, now)
    rows = list(_rows(scheduler, found, jobs, context))
    wake_at = next_review(windows, found, now)
    finished = _finished(windows, found, context)
    return Cleared({**jobs, **told}, scheduler, rows, [*diagnostics, *_warnings(rows)], wake_at, finished)


def with_notes_on_starts(
    jobs: dict[str, JobDecision], scheduler: SchedulerInput, result: Schedule, now: int
) -> dict[str, JobDecision]:
    """The decisions, in which each start names the reservation that it uses, and one that would evict it later.

    A job with no time limit may start on nodes that are reserved more than a week ahead. Its owner should know that.
    """
    if not (scheduler.windows and result.admissions):
        return jobs
    started = {each.job.id: each.allocation(now) for each in result.admissions}
    allocations = with_insiders([*scheduler.allocations, *started.values()], scheduler.windows, now)
    notes = [(job.id, f"It is in reservation {job.reservation}") for job in allocations if job.reservation]
    if any(job.end is None for job in started.values()):
        for job, window, at in displacements(replace(scheduler, allocations=allocations), now):
            if at is not None:
                notes.append((job.id, f"Reservation {window.name} evicts it at {format_instant(at)} if it still runs"))
    noted = dict(jobs)
    for job_id, note in notes:
        if job_id in started and (row := noted[job_id].row) and row.action is Action.START:
            noted[job_id] = noted[job_id]._replace(row=row._replace(message=f"{row.message}. {note}"))
    return noted


def _finished(windows: Sequence[Window], found: Sequence[Displacement], context: Context) -> tuple[str, ...]:
    """The names of all open windows if this pass can tell that nobody has to go. Otherwise, of those that were so."""
    open_windows = [each for each in windows if each.is_open(context.now)]
    pools = [each for each in open_windows if each.resources]
    if not pools:
        return ()
    outages = context.policy.outages
    is_unsure = any(each.doubt or (outages and outages.keys() & set(map(cluster_key, each.nodes))) for each in pools)
    is_done = not is_unsure and not any(each.window.resources and each.at == context.now for each in found)
    return tuple(each.name for each in open_windows if is_done or each.is_cleared)


def _is_unpinned(decision: JobDecision) -> bool:
    workload = decision.job.observed.workload
    return workload is not None and not is_pinned(workload)


def _spared(window: Window, unpinned: Sequence[Allocation], jobs: Mapping[str, JobDecision]) -> frozenset[str]:
    """The ids of the jobs whose pods could be anywhere, and that are not to be evicted from the window's nodes."""
    if window.resources:
        return frozenset()
    there = (job for job in unpinned if any(each.node in window.nodes for each in job.assignments))
    return frozenset(job.id for job in there if _why_spared(jobs[job.id], window))


def _why_spared(decision: JobDecision, window: Window) -> str:
    """Why evicting a job that is not pinned would be of no use, or nothing.

    A place that is only held for a later pod is no ground to stop a job. And a job that could not be kept off the nodes
    after one eviction would come back after each further one.
    """
    workload, record = decision.job.observed.workload, decision.record
    assert workload is not None
    if not any(pod.live and pod.node in window.nodes for pod in workload.pods):
        return _NO_POD_THERE
    was_sent_there = any(node in window.nodes for places in workload.stamp.placement.values() for node in places)
    since = window.start - workload.stamp.grace
    attempts = attempts_of_run(record) if record and not was_sent_there else ()
    was_evicted = any(a.reason == Cause.EVICTED and not a.evicted_by and (a.end or 0) >= since for a in attempts)
    return _CAME_BACK if was_evicted else ""


def _told(decision: JobDecision, displacement: Displacement, context: Context) -> JobDecision:
    """The decision with the job's eviction if that is due, and otherwise with a row that says what is to come."""
    _, window, at = displacement
    if at == context.now:
        return _evicted(decision, window)
    if at is None:
        why = _why_left(displacement, decision)
        message = f"it is in the way of reservation {window.name}, and is left running since {why}"
    else:
        message = f"reservation {window.name} evicts it at {format_instant(at)}, unless it has ended by then"
    row = decision.row
    return decision._replace(row=row and row._replace(message=f"{row.message}; {message}" if row.message else message))


def _evicted(decision: JobDecision, window: Window) -> JobDecision:
    record, workload = decision.record, decision.job.observed.workload
    assert record is not None and workload is not None
    mark = Mark(Phase.QUEUED, Cause.EVICTED, f"it is in the way of reservation {window.name}, {window.period}")
    decision = stopped(decision, record, workload, mark).showing(record, Action.EVICT, mark.reason, mark.message)
    return decision._replace(reusable=False)


def _rows(
    scheduler: SchedulerInput, found: Sequence[Displacement], jobs: Mapping[str, JobDecision], context: Context
) -> Iterator[ReservationPlan]:
    """A row for each Reservation that is in force, the earliest first."""
    windows = {window.name: window for window in scheduler.windows}
    inside = [job for job in with_insiders(scheduler.allocations, scheduler.windows, context.now) if job.reservation]
    declared = filter(None, context.specs.shared.reservations.values())
    for reservation in sorted(declared, key=lambda each: (each.start, each.name)):
        name = reservation.name
        own = [job for job in inside if job.reservation == name]
        outsiders = [each for each in found if each.window.name == name]
        yield ReservationPlan(
            reservation=reservation,
            window=windows.get(name),
            in_the_way=tuple(_in_the_way(each, jobs[each.job.id]) for each in outsiders),
            jobs=tuple(job.id for job in own),
            used=total(job.requests for job in own),
        )


def _in_the_way(displacement: Displacement, decision: JobDecision) -> InTheWay:
    job, _, at = displacement
    if at is None:
        return InTheWay(job.id, job.requests, job.end, why_left=_why_left(displacement, decision))
    attempt = decision.record.attempts[-1] if decision.record and decision.record.attempts else None
    lost = used(attempt, (attempt.start, at), at) if attempt and not job.resumes else {}
    return InTheWay(job.id, job.requests, job.end, evicted_at=at, lost=lost)


def _why_left(displacement: Displacement, decision: JobDecision) -> str:
    job, window, _ = displacement
    if not window.evict:
        return window.doubt or "the reservation says evict: false"
    if not job.preemptible:
        return _NOT_PREEMPTIBLE
    if job.id in window.spared:
        return _why_spared(decision, window)
    return "its grace period would outlast the reservation"


def _warnings(rows: Sequence[ReservationPlan]) -> Iterator[Diagnostic]:
    """A warning for the jobs that stay in the way of a reservation which would evict them."""
    for row in rows:
        reservation = row.reservation
        left: dict[str, list[str]] = {}
        for job in row.in_the_way:
            if reservation.evict and job.why_left not in ("", _NO_POD_THERE):
                left.setdefault(job.why_left, []).append(job.id)
        for why, ids in left.items():
            names, subject = first_few(ids, _NAMED), "is left running" if len(ids) == 1 else "are each left running"
            message = (
                f"reservation {reservation.name} begins at {format_instant(reservation.start)}, and {names} {subject} "
                f"in its way, since {why}. Stop what has to go, or move the reservation"
            )
            yield warning(reservation.file, reservation.line, message)
