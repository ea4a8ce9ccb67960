"""One pass of planning: specs, a snapshot and records go in, and a plan comes out.

`plan`, `apply`, `run` and `simulate` all call `decide`, so they cannot disagree. Each stage returns a value, and none
changes what another has made.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from reconciler.model.containment import Causes, isolated
from reconciler.model.diagnostics import Diagnostic
from reconciler.model.plan import Plan
from reconciler.model.records import Records
from reconciler.model.snapshot import Snapshot
from reconciler.model.specs import Specs
from reconciler.planning.admit import admit, scheduler_input
from reconciler.planning.assemble import assemble
from reconciler.planning.context import Context, context_of, context_without_clusters
from reconciler.planning.jobs import decide_jobs
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.managed.sync import sync_managed_objects
from reconciler.planning.misdirected import with_misdirected
from reconciler.planning.nodes.pod_rules import with_pod_rules
from reconciler.planning.nodes.quarantine import assess_nodes, with_quarantine
from reconciler.planning.nodes.selected_devices import within_limit
from reconciler.planning.nodes.steering import steered
from reconciler.planning.observations import Observed, observe_jobs
from reconciler.planning.policy import policy_of
from reconciler.planning.reservations.evictions import clear_the_way, with_notes_on_starts
from reconciler.planning.reservations.roaming import with_roaming
from reconciler.planning.reuse import Reuse, still_valid
from reconciler.planning.runtimes import resolve, with_runtimes
from reconciler.planning.schedules.expansion import expand
from reconciler.planning.schedules.recording import with_schedules
from reconciler.planning.set_aside import jobs_to_set_aside, suspects_of, with_set_aside, without_set_aside
from reconciler.scheduling.scheduler import schedule
from reconciler.scheduling.types import Schedule, SchedulerInput


class Decision(NamedTuple):
    """A plan, with what it was decided from. `analysis` reads these parts to forecast and to explain."""

    context: Context
    jobs: Mapping[str, JobDecision]
    scheduler: SchedulerInput
    schedule: Schedule
    plan: Plan
    reuse: Reuse
    """What the next pass may be given, so that it need not decide again about jobs for which nothing has changed."""


def decide(
    specs: Specs, snapshot: Snapshot, records: Records, now: int, *, observing: bool = False, reuse: Reuse | None = None
) -> Decision:
    """Returns what to do now. The plan is the same with `reuse` as without it.

    `observing` is only noted in the records, for a reconciler that writes status and takes no step. A job or a node
    that makes a stage raise is set aside, and the stages start again without it.
    """
    specs = specs.declared or specs
    stages = partial(_stages, specs, snapshot, records, now, observing, reuse)
    likely = reuse.context.set_aside if reuse and reuse.context else ()
    return isolated(stages, partial(suspects_of, specs, snapshot, records), likely)


def _stages(
    specs: Specs, snapshot: Snapshot, records: Records, now: int, observing: bool, reuse: Reuse | None, causes: Causes
) -> Decision:
    set_aside = jobs_to_set_aside(causes, specs, snapshot, records)
    last = still_valid(reuse, policy_of(specs, snapshot, records, now), now)
    expansion = expand(specs, snapshot, records, last.policy, now, last.expansion, set_aside)
    resolved = resolve(expansion.specs, snapshot, reuse.resolved if reuse else None, set_aside)
    specs = with_runtimes(expansion.specs, resolved)
    context = context_of(specs, without_set_aside(snapshot, set_aside, causes), records, now, last.policy)
    context = with_set_aside(context, set_aside, snapshot)
    observed = observe_jobs(context, last.observed)
    health = assess_nodes(observed, context)
    context = with_quarantine(context, health)
    decided = decide_jobs(observed, context, last)
    with_rules, charged = with_pod_rules(within_limit(decided, context), observed, context)
    asking = with_roaming(steered(with_rules, observed, health, context), context)
    cleared = clear_the_way(asking, scheduler_input(asking, charged, context), context)
    scheduler = cleared.scheduler
    result = schedule(scheduler, now, last.orders)
    jobs = with_misdirected(admit(cleared.jobs, result, scheduler.capacity, context, last.admitted), context)
    jobs = with_notes_on_starts(jobs, scheduler, result, now)
    synced = sync_managed_objects(jobs, context)
    plan = assemble(jobs, scheduler, result, synced, observed, health, cleared, context, observing=observing)
    following = last.followed_by(context, observed.jobs, decided, jobs, resolved, expansion)
    return Decision(
        context, jobs, scheduler, result, with_schedules(plan, expansion, scheduler.capacity, context), following
    )


def diagnose(specs: Specs, records: Records) -> list[Diagnostic]:
    """The diagnostics of a plan, as far as they need no cluster."""

    def found(causes: Causes) -> set[Diagnostic]:
        context = context_without_clusters(specs, records, 0)
        expanded = expand(specs, Snapshot(), records, context.policy, 0, None, causes).specs
        resolved = with_runtimes(expanded, resolve(expanded, Snapshot(), None, causes))
        context = context._replace(specs=resolved, set_aside=causes)
        jobs = decide_jobs(Observed({}, {}, {}, {}), context, Reuse(context.policy))
        return {*expanded.diagnostics, *(diagnostic for job in jobs.values() for diagnostic in job.diagnostics)}

    return sorted(isolated(found, partial(suspects_of, specs, Snapshot(), records)))
