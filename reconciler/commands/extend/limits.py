"""What holds for an extension wherever the job comes from: the queue's limit, its budget, and being in time."""

from collections.abc import Iterator

from reconciler.model.errors import ReconcilerError
from reconciler.model.queues import Queue
from reconciler.model.times import MINUTE, format_duration, format_instant
from reconciler.planning.decide import Decision
from reconciler.scheduling.gates.budget import Budgets

_CLOSE = 2 * MINUTE
"""With less time left than this, the reconciler may not learn of an extension before it ends the job."""


def too_late(job_id: str, why: str) -> ReconcilerError:
    return ReconcilerError(f"It is too late to extend {job_id}: {why.rstrip('.')}.")


def no_limit(job_id: str) -> ReconcilerError:
    return ReconcilerError(f"{job_id} has no time limit, so there is nothing to extend.")


def require_time_left(job_id: str, limit: int, ends: int, now: int) -> None:
    """Raise ReconcilerError if a running job's limit has passed."""
    if ends <= now:
        raise too_late(job_id, f"its time limit of {format_duration(limit)} ended at {format_instant(ends)}")


def require_within_queue(job_id: str, limit: int, more: int, queue: Queue) -> None:
    """Raise ReconcilerError, with what could still be added, if the longer limit is above the queue's."""
    most = queue.max_time_limit
    if most and limit + more > most:
        room = f"At most {format_duration(most - limit)} can be added" if limit < most else "Nothing can be added"
        raise ReconcilerError(
            f"{job_id} has a time limit of {format_duration(limit)}. With {format_duration(more)} more that is "
            f"{format_duration(limit + more)}, and the maxTimeLimit of queue {queue.name} is {format_duration(most)}. "
            f"{room}."
        )


def require_budget_to_start(job_id: str, limit: int, decision: Decision) -> None:
    """Raise ReconcilerError if no budget of a waiting job would let it start with this limit."""
    job, state = decision.jobs.get(job_id), decision.scheduler
    pending = job and (job.pending or (job.upcoming and job.upcoming.job))
    if not (pending and state.tree.has_budgets):
        return
    budgets = Budgets(state.tree, state.allocations, state.past, decision.context.now)
    waits = [budgets.explain(option._replace(time_limit=limit)) for option in pending.options]
    if waits[0] and all(waits):
        raise ReconcilerError(
            f"A time limit of {format_duration(limit)} for {job_id} is over the budget: {waits[0].message}."
        )


def notes_on(job_id: str, limit: int, longer: int, ends: int | None, now: int) -> Iterator[str]:
    """What the user is told of an extension. `ends` is when the present limit does, if the job runs."""
    change = f"The time limit of {job_id} goes from {format_duration(limit)} to {format_duration(longer)}"
    yield f"{change}, and ends at {format_instant(ends + longer - limit)}." if ends else f"{change}."
    if ends and ends - now < _CLOSE:
        yield f"warning: only {format_duration(ends - now)} is left, so the reconciler may see this too late."
