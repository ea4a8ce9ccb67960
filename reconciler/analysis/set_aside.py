"""Makes a forecast also where one job makes it raise an exception. That job then has no part in it."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from reconciler.model.containment import Causes, contain, isolated
from reconciler.model.diagnostics import Diagnostic, warning
from reconciler.planning.decide import Decision
from reconciler.planning.set_aside import suspects_of

T = TypeVar("T")


def foreseen(look_ahead: Callable[[Decision], T], decision: Decision) -> tuple[T | None, list[Diagnostic]]:
    """The result, and a warning for each job that was left out. A plan is worth having even if the result is None."""
    context, no_nodes = decision.context, replace(decision.context.snapshot, nodes=())

    def without(causes: Causes) -> tuple[T, list[Diagnostic]]:
        result = look_ahead(_without(decision, causes) if causes else decision)
        return result, [_warning(decision, job_id, causes[job_id]) for job_id in causes]

    try:
        return isolated(without, lambda: suspects_of(context.specs, no_nodes, context.records))
    except Exception as error:
        return None, [warning(".", 1, f"no start is estimated, because of {contain(error, 'the forecast')}")]


def _without(decision: Decision, causes: Causes) -> Decision:
    """The decision in which these jobs never start, and never end if they run."""
    state = decision.scheduler
    idle = {
        job_id: decision.jobs[job_id]._replace(pending=None, upcoming=None, if_requeued=None)
        for job_id in causes.keys() & decision.jobs.keys()
    }
    allocations = [
        each._replace(end=None, terminating=False, preemptible=False) if each.id in causes else each
        for each in state.allocations
    ]
    pending = [job for job in state.pending if job.id not in causes]
    return decision._replace(
        jobs={**decision.jobs, **idle}, scheduler=replace(state, allocations=allocations, pending=pending)
    )


def _warning(decision: Decision, job_id: str, cause: str) -> Diagnostic:
    spec = decision.context.specs.jobs.get(job_id)
    message = f"{(spec and spec.parent) or job_id}: it is left out of the forecast, because of {cause}"
    return warning(spec.file, spec.line, message) if spec else warning(".", 1, message)
