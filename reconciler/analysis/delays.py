"""Warns where a running job's longer time limit makes waiting jobs start later than they were expected to.

Backfill let the job in because it would end in time for a blocked one. An extension may break that, and is still
granted: the queue's `maxTimeLimit` bounds the delay, while a refusal would throw work away.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from reconciler.model.diagnostics import Diagnostic, warning
from reconciler.model.plan import Estimate
from reconciler.model.times import format_instant
from reconciler.planning.decide import Decision
from reconciler.planning.lifecycle.extensions import extensions_in, source_of

Estimates = Mapping[str, Estimate]


def delay_warnings(
    decision: Decision, estimates: Estimates, estimate: Callable[[Decision], Estimates]
) -> Iterator[Diagnostic]:
    """A warning for each extension in the decision, if `estimate` gives some job an earlier start without them."""
    extensions = extensions_in(decision.jobs)
    if not extensions:
        return
    state = decision.scheduler
    old = [
        each._replace(end=extensions[each.id].old_end) if each.id in extensions else each for each in state.allocations
    ]
    before = estimate(decision._replace(scheduler=replace(state, allocations=old)))
    delayed = sorted(
        (was.start, job_id)
        for job_id, was in before.items()
        if was.start is not None and job_id in estimates and (estimates[job_id].start or was.start + 1) > was.start
    )
    if not delayed:
        return
    (was, first), others = delayed[0], len(delayed) - 1
    start = estimates[first].start
    what = f"delays {first} from {format_instant(was)} to {format_instant(start) if start else 'an unknown time'}"
    what += f", and {others:,} more" if others else ""
    sources = {source_of(decision.jobs[job_id], decision.context.policy) for job_id in extensions}
    subject = "its longer time limit" if len(sources) == 1 else "its longer time limit, with those of other jobs,"
    yield from (warning(file, line, f"{name}: {subject} {what}") for file, line, name in sources)
