"""`apply`: passes and pushes in turn, until there is nothing more to do without waiting."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from reconciler.analysis.diff import Side, whole
from reconciler.cluster.execute.executor import Outdated
from reconciler.commands.apply.accept_loss import accept_loss as go_on_after_loss
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.plan import Evict, Plan, Start, SyncStep, job_of
from reconciler.model.snapshot import OFFLINE
from reconciler.model.views import Review
from reconciler.planning.context import context_without_clusters
from reconciler.service.reconciler import Pass, Reconciler
from reconciler.service.specs.source import Source
from reconciler.service.wiring import ClusterFlags, choose_target, open_reconciler

_MAX_FRUITLESS_PASSES = 3
_MAX_PASSES = 1000
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 10.0


class Result(NamedTuple):
    plan: Plan
    """What was done, and how that left the other jobs."""
    failures: list[ReconcilerError]


def apply_commit(
    repo: str,
    ref: str | None,
    cluster: ClusterFlags,
    lease_duration: int,
    say: Callable[[str], None],
    *,
    accept_loss: bool,
) -> tuple[Review, list[ReconcilerError]]:
    """Apply a repository's commit to a cluster. Returns a review of what was done, and what failed."""
    target = choose_target(*cluster)
    source = Source(repo, ref, commits_only=True)
    with open_reconciler(
        source, target, writes=True, lease_duration=lease_duration, accept_loss=accept_loss
    ) as reconciler:
        if accept_loss:
            go_on_after_loss(reconciler)
        before, now = reconciler.store.records(), reconciler.clock()
        plan, failures = apply(reconciler, time.sleep)
        specs = reconciler.source.specs(before, reconciler.store.generation)
        if source.differs_from_folder():
            say(f"note: the folder differs from commit {(plan.revision or '')[:12]} as applied. Commit and push.")
    # Files, costs and lost work come from the specs and the records, so the cluster is not asked again.
    context = context_without_clusters(specs, before, now)
    review = whole(Side(plan, context, changed={}))
    return replace(review, simulated=target.simulated), failures


def apply(reconciler: Reconciler, sleep: Callable[[float], None] = lambda _: None) -> Result:
    """One pass would not do: a refused job frees its resources, and a released one lets a further run start."""
    passes = [reconciler.reconcile()]
    failures: list[ReconcilerError] = []
    try:
        for _ in range(_MAX_PASSES):
            if not _calls_for_another(passes) and not reconciler.publish():
                break
            sleep(_pause_after(passes[-1]))
            passes.append(reconciler.reconcile())
        else:
            failures.append(Unreachable("The cluster or the status branch keeps changing. Apply again."))
    except ReconcilerError as error:
        failures.append(error)
    if reconciler.source.outage and not any(isinstance(failure, Unreachable) for failure in failures):
        # The newest commit may not have been applied, which must not pass for success.
        failures.append(reconciler.source.outage)
    outages = reconciler.fleet.snapshot().outages.items()
    failures += [Unreachable(f"cluster {key}: {each.why}") for key, each in outages if each.why != OFFLINE]
    latest: dict[str, ReconcilerError] = {}
    for each in passes:
        for step in each.applied.done:
            latest.pop(job_of(step), None)
        latest |= {job_id: error for job_id, error in each.applied.failures.items() if not isinstance(error, Outdated)}
    for job_id, failure in latest.items():
        failures.append((Unreachable if isinstance(failure, Unreachable) else ReconcilerError)(f"{job_id}: {failure}"))
    return Result(_summed(passes), failures)


def _calls_for_another(passes: list[Pass]) -> bool:
    if _got_on(passes[-1]):
        return True
    recent = passes[-_MAX_FRUITLESS_PASSES:]
    stuck = len(recent) == _MAX_FRUITLESS_PASSES and all(p.applied.failures and not _got_on(p) for p in recent)
    return bool(passes[-1].applied.failures) and not stuck


def _pause_after(last: Pass) -> float:
    """What fails for a moment, as the admission policy does just after the lease is taken, needs that moment."""
    asked = [error.retry_after for error in last.applied.failures.values() if isinstance(error, Unreachable)]
    return 0 if _got_on(last) or not asked else min(max(_SHORTEST_PAUSE, *asked), _LONGEST_PAUSE)


def _got_on(one: Pass) -> bool:
    starts = {job_of(step) for step in one.plan.steps if isinstance(step, Start | Evict)}
    refused = (key for key, error in one.applied.failures.items() if not isinstance(error, Unreachable))
    return bool(one.applied.done) or not starts.isdisjoint(refused)


def _summed(passes: list[Pass]) -> Plan:
    first, last = passes[0].plan, passes[-1].plan
    acted = {job_id: row for each in passes for job_id, row in each.plan.jobs.items() if each.acted_on(row)}
    after = {row.queue.name: row.used for row in last.queues}
    queues = [replace(row, used_after=after.get(row.queue.name, {})) for row in first.queues]
    done = (step for each in passes for step in each.applied.done if isinstance(step, SyncStep))
    sync_steps = {(step.verb, step.subject): step for step in done}
    return replace(last, jobs={**first.jobs, **last.jobs, **acted}, queues=queues, steps=list(sync_steps.values()))
