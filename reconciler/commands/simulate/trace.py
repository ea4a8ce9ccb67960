"""`simulate --trace` with no repository: one queue, and one node that stands for the whole machine."""

from collections.abc import Callable
from dataclasses import replace

from reconciler.analysis.replay import engine
from reconciler.analysis.timeline import Timeline
from reconciler.commands.simulate.swf import Trace
from reconciler.model.errors import UsageError
from reconciler.model.pods import PodSet, PodShape, amounts
from reconciler.model.quantities import UNIT, Resources
from reconciler.model.queues import USER_SHARE, Backfill, PolicyChoice, Queue
from reconciler.model.replays import RealAttempt, ReplayJob, Request, Scenario
from reconciler.model.snapshot import Node, Snapshot
from reconciler.model.specs import Specs
from reconciler.model.views import History
from reconciler.scheduling.policies import build

QUEUE = "trace"

Progress = Callable[[int, int], None]
OnPass = Callable[[Timeline], None] | None


def replay(trace: Trace, sort_policy: str, backfill: Backfill, progress: Progress, on_pass: OnPass = None) -> History:
    """Play a log in the Standard Workload Format. `progress` and `on_pass` are as for the engine."""
    pods = {size: one_pod({"cpu": size * UNIT}) for size in {row.processors for row in trace.rows}}
    # Users take time to count, so a replay has them only if something goes by them.
    has_users = sort_policy == USER_SHARE
    jobs = [
        ReplayJob(
            id=row_id(index),
            submit=row.submit,
            request=Request((QUEUE,), pods[row.processors], time_limit=row.time_limit),
            attempts=(RealAttempt(row.run_time),),
            shown_as=f"{QUEUE}/{row.number}",
            user=row.user if has_users or on_pass else "",
        )
        for index, row in enumerate(trace.rows)
    ]
    specs, size = one_queue(sort_policy, backfill), {"cpu": trace.processors * UNIT}
    history = engine.replay(Scenario(jobs, 0), specs, one_pool(size, len(jobs)), progress, on_pass)
    if on_pass and not has_users:
        history = replace(history, jobs=[replace(job, user="") for job in history.jobs])
    return replace(history, capacity=size, diagnostics=(), skipped=trace.skipped, start=None)


def row_id(index: int) -> str:
    """The id for a trace's row. The scheduler breaks ties by id, so these sort as the rows do."""
    return f"{index:012}"


def one_pod(requests: Resources) -> tuple[PodSet, ...]:
    """The pods of a job that takes all it needs from the pool in one piece."""
    return (PodSet("", 1, PodShape(pod_requests=amounts(requests))),)


def one_queue(sort_policy: str, backfill: Backfill) -> Specs:
    """The specs of the one queue, which has no limits."""
    try:
        build(choice := PolicyChoice(sort_policy))
    except ValueError as error:
        raise UsageError(f"--sort-policy: {error}.") from None
    return Specs(queues={QUEUE: Queue(QUEUE, QUEUE, sort_policies=(choice,), backfill=backfill)})


def one_pool(size: Resources, jobs: int) -> Snapshot:
    """A cluster of one node of this size, with a pod slot for each job."""
    return Snapshot(nodes=(Node("pool", {**size, "pods": jobs * UNIT}),))
