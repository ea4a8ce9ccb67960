"""Keeps a running job's longer time limit out of the Reservations, as a start is kept out of them.

A job may be extended into a window that will evict it, since that costs only itself, and it is warned. It may not be
extended to where it would stay in a window's way, or push another job out: the window was promised to somebody.
"""

from dataclasses import replace

from reconciler.model.diagnostics import warning
from reconciler.model.times import format_instant
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.decide_job import decide_job
from reconciler.planning.lifecycle.extensions import Extension, extensions_in, source_of
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.reservations.windows import windows_of
from reconciler.scheduling.reservations.displacement import Displacement, displacements
from reconciler.scheduling.types import Allocation, SchedulerInput


def with_extensions_outside_windows(decisions: dict[str, JobDecision], context: Context) -> dict[str, JobDecision]:
    """The decisions, with each job whose longer limit would break a Reservation decided again in that knowledge."""
    policy, now = context.policy, context.now
    extensions = extensions_in(decisions) if policy.reservations else {}
    if not extensions:
        return decisions
    asked = [each for decision in decisions.values() for each in decision.allocations]
    # Until its longer limit is granted, a job counts with its old one.
    granted = [each._replace(end=extensions[each.id].old_end) if each.id in extensions else each for each in asked]
    capacity = policy.costs.capacity(context.snapshot, policy.queues.values())
    state = SchedulerInput(policy.tree, capacity, granted, [], {}, windows_of(context, asked).windows)
    result, before = dict(decisions), displacements(state, now)
    for job_id, extension in extensions.items():
        extended = replace(state, allocations=[_extended(each, job_id, extension) for each in state.allocations])
        after = displacements(extended, now)
        if why := _harm(job_id, extension, before, after):
            result[job_id] = decide_job(decisions[job_id].job._replace(extension_refused=why), policy, now)
        else:
            result[job_id] = _with_warning(decisions[job_id], after, context)
            state, before = extended, after
    return result


def _extended(job: Allocation, job_id: str, extension: Extension) -> Allocation:
    return job._replace(end=extension.new_end) if job.id == job_id else job


def _harm(job_id: str, extension: Extension, before: list[Displacement], after: list[Displacement]) -> str:
    """What the extension would do to a window or to another job, or nothing."""
    known = {(each.job.id, each.window.name) for each in before}
    for job, window, at in after:
        where = f"reservation {window.name}, {window.period}"
        if job.id != job_id and (job.id, window.name) not in known:
            return f"would put {job.id} in the way of {where}"
        if job.id == job_id and at is None and extension.old_end < window.end:
            latest = format_instant(max(extension.old_end, window.start))
            return f"would keep it in the way of {where}. It has to end by {latest}"
    return ""


def _with_warning(decision: JobDecision, found: list[Displacement], context: Context) -> JobDecision:
    """The decision with a warning if the job would be evicted before its new limit."""
    for job, window, at in found:
        if job.id == decision.job.id and at is not None:
            file, line, name = source_of(decision, context.policy)
            message = f"{name}: its longer time limit runs into reservation {window.name}, which evicts it at"
            return decision.with_diagnostic(warning(file, line, f"{message} {format_instant(at)}"))
    return decision
