"""`apply`: passes and pushes in turn, until there is nothing more to do without waiting."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from reconciler.analysis.diff import Side, whole
from reconciler.cluster.api import Outdated
from reconciler.cluster.execute.replacing import NameInUse
from reconciler.commands.apply.accept_loss import accept_loss as go_on_after_loss
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.plan import Evict, Plan, Start, SyncStep, job_of
from reconciler.model.snapshot import OFFLINE
from reconciler.model.views import Review
from reconciler.planning.context import context_without_clusters
from reconciler.service.notifications.couriers import couriers_for
from reconciler.service.reconciler import Pass, Reconciler
from reconciler.service.specs.source import Source
from reconciler.service.target import Target
from reconciler.service.wiring import ClusterFlags, choose_target, open_reconciler

_MAX_FRUITLESS_PASSES = 3
_MAX_PASSES = 1000
_MAX_WAITS_FOR_A_NAME = 20
"""How many of the shortest pauses a deleted workload gets to go, so that one command starts its next attempt."""
_NOTIFYING = 30.0
"""The most seconds that notifications get once all is applied. The next command sends the rest."""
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
        plan, failures = apply(reconciler, time.sleep, partial(_let_controllers_work, target))
        if couriers := couriers_for(reconciler, source):
            couriers.finish(_NOTIFYING)
        specs = reconciler.source.specs(before, reconciler.store.generation)
        if source.differs_from_folder():
            say(f"note: the folder differs from commit {(plan.revision or '')[:12]} as applied. Commit and push.")
    # Files, costs and lost work come from the specs and the records, so the cluster is not asked again.
    context = context_without_clusters(specs, before, now)
    review = whole(Side(plan, context, changed={}))
    return replace(review, simulated=target.simulated), failures


def _let_controllers_work(target: Target) -> None:
    time.sleep(_SHORTEST_PAUSE)
    target.advance()


def apply(
    reconciler: Reconciler, sleep: Callable[[float], None] = lambda _: None, wait: Callable[[], None] | None = None
) -> Result:
    """One pass would not do: a refused job frees its resources, and a released one lets a further run start.

    `wait` gives the cluster a moment to remove a workload whose name a further attempt needs.
    """
    waits = 0
    passes = [reconciler.reconcile()]
    failures: list[ReconcilerError] = []
    try:
        for _ in range(_MAX_PASSES):
            if not _calls_for_another(passes) and not reconciler.publish() and not reconciler.await_dry_runs():
                if wait is None or waits == _MAX_WAITS_FOR_A_NAME or not _awaits_a_name(passes):
                    break
                waits += 1
                wait()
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


def _awaits_a_name(passes: list[Pass]) -> bool:
    """True if a workload that these passes deleted, to start its job again, is still there."""
    deleted = {key for each in passes for key, error in each.applied.failures.items() if isinstance(error, NameInUse)}
    workloads = passes[-1].snapshot.workloads
    return any(key in workloads and workloads[key].deleted is not None for key in deleted)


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
