"""`simulate --trace`: the scheduler alone, on one queue and one node that stands for the machine's processors.

True run times reach only the timeline, which ends the jobs. The scheduler sees sizes and time limits.
"""

from collections.abc import Callable

from reconciler.analysis.timeline import Timeline
from reconciler.commands.simulate.swf import Row, Trace
from reconciler.model.errors import UsageError
from reconciler.model.jobs import PRIORITIES
from reconciler.model.phases import Phase, Reason
from reconciler.model.pods import Demand, amounts
from reconciler.model.quantities import UNIT
from reconciler.model.queues import USER_SHARE, Backfill, PolicyChoice, Queue
from reconciler.model.snapshot import Node
from reconciler.model.views import History, SimulatedJob, Span
from reconciler.scheduling.placement.capacity import Capacity
from reconciler.scheduling.placement.nodes import NodeIndex
from reconciler.scheduling.policies import build
from reconciler.scheduling.quota import QuotaTree
from reconciler.scheduling.types import Allocation, Gang, Option, PendingJob, SchedulerInput, Upcoming

_QUEUE = "trace"


def replay(trace: Trace, sort_policy: str, backfill: Backfill, progress: Callable[[int, int], None]) -> History:
    """`progress` is told how many jobs have started, of how many."""
    # The scheduler breaks ties by id, so the ids that it sees must sort as the rows do.
    rows = {f"{index:012}": row for index, row in enumerate(trace.rows)}
    gangs = {size: Gang((Demand("", 1, amounts({"cpu": size * UNIT})),)) for size in {r.processors for r in trace.rows}}
    upcoming = []
    for key, row in rows.items():
        option = Option(_QUEUE, gangs[row.processors], row.time_limit)
        user = row.user if sort_policy == USER_SHARE else ""
        upcoming.append(Upcoming(PendingJob(key, (option,), PRIORITIES["normal"], row.submit, user=user), row.submit))

    def end(job: Allocation) -> int:
        return job.start + min(rows[job.id].run_time, rows[job.id].time_limit)

    spans: dict[str, Span] = {}
    for started in Timeline(_machine(trace.processors, sort_policy, backfill), 0, upcoming, end):
        for job in started:
            spans[job.id] = Span(_QUEUE, job.start, end(job), job.requests)
            progress(len(spans), len(rows))
    jobs = [_played(row, spans.get(key)) for key, row in rows.items()]
    return History(jobs, {"cpu": trace.processors * UNIT}, skipped=trace.skipped)


def _machine(processors: int, sort_policy: str, backfill: Backfill) -> SchedulerInput:
    try:
        build(choice := PolicyChoice(sort_policy))
    except ValueError as error:
        raise UsageError(f"--sort-policy: {error}.") from None
    queue = Queue(_QUEUE, _QUEUE, sort_policies=(choice,), backfill=backfill)
    pool = Node("pool", {"cpu": processors * UNIT, "pods": processors * UNIT})
    return SchedulerInput(QuotaTree({_QUEUE: queue}), Capacity(NodeIndex([pool], {}, ["cpu"])), [], [])


def _played(row: Row, span: Span | None) -> SimulatedJob:
    job_id = f"{_QUEUE}/{row.number}"
    if span is None:
        return SimulatedJob(job_id, _QUEUE, Phase.QUEUED, row.submit, reason=Reason.UNSCHEDULABLE)
    return SimulatedJob(
        job_id, _QUEUE, Phase.FAILED if row.run_time > row.time_limit else Phase.SUCCEEDED, row.submit, [span]
    )
