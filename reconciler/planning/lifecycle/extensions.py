"""The running jobs that a pass gives a longer time limit. Budgets, reservations and the forecast each look at those."""

from collections.abc import Mapping
from typing import NamedTuple

from reconciler.model.plan import Update
from reconciler.model.snapshot import Workload
from reconciler.model.times import Instant
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.policy import Policy


class Extension(NamedTuple):
    """A running job's longer time limit."""

    workload: Workload
    old_end: Instant
    new_end: Instant | None
    """None if it is to have no limit any more."""


def extensions_in(decisions: Mapping[str, JobDecision]) -> dict[str, Extension]:
    """The extensions that these decisions make, by job id."""
    found = {}
    for job_id, decision in decisions.items():
        for step in decision.steps:
            if isinstance(step, Update):
                workload, old, new = step.workload, step.workload.stamp.time_limit, step.stamp.time_limit
                if old is not None and (new is None or new > old):
                    found[job_id] = Extension(workload, workload.created + old, new and workload.created + new)
    return found


def source_of(decision: JobDecision, policy: Policy) -> tuple[str, int, str]:
    """The file, the line and the name for a warning about a running job. One from outside Git has its queue's file."""
    spec, workload = decision.job.spec, decision.job.observed.workload
    if spec:
        return spec.file, spec.line, spec.parent or spec.id
    assert workload is not None
    queue = policy.queue_of(workload)
    return queue.file, queue.line, decision.job.id
