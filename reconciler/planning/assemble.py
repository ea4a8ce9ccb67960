"""The last stage of a pass: the decisions about all jobs and objects are put together as one plan."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from reconciler.model.clusters import called
from reconciler.model.diagnostics import Diagnostic, warning
from reconciler.model.node_health import describe_quarantine, quarantines
from reconciler.model.plan import Plan, Step
from reconciler.model.records import Changes, Record, Summary, author_of, labels_of
from reconciler.model.snapshot import OFFLINE, Snapshot
from reconciler.model.specs import Specs
from reconciler.planning.accounts.devices.warnings import device_warnings
from reconciler.planning.context import Context
from reconciler.planning.flavor_rows import flavor_plans, flavor_warnings, nodes_by_flavor
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.managed.sync import Synced
from reconciler.planning.namespaces import namespace_warnings
from reconciler.planning.nodes.quarantine import NodeHealth
from reconciler.planning.nodes.unknown_levels import unknown_levels
from reconciler.planning.observations import Observed
from reconciler.planning.queues import queue_changes, queue_plans, removed_queues, use_of_hidden_queues
from reconciler.planning.reservations.evictions import Cleared
from reconciler.planning.set_aside import set_aside_warnings
from reconciler.scheduling.types import Schedule, SchedulerInput

MAX_RECORDED_DIAGNOSTICS = 200


def assemble(
    jobs: Mapping[str, JobDecision],
    scheduler: SchedulerInput,
    result: Schedule,
    synced: Synced,
    observed: Observed,
    health: NodeHealth,
    cleared: Cleared,
    context: Context,
    *,
    observing: bool,
) -> Plan:
    """The plan: rows for people, steps for the clusters, and changes for the records."""
    rows, changed = {}, {}
    steps: list[Step] = []
    found = {*context.specs.diagnostics, *synced.diagnostics, *_outage_warnings(context.snapshot)}
    found.update(warning(".", 1, str(feature)) for feature in context.snapshot.disabled)
    found.update(warning(".", 1, describe_quarantine(*each)) for each in quarantines(health.nodes).items())
    found.update(device_warnings(context.policy.costs.devices.values()))
    found.update(set_aside_warnings(context), cleared.diagnostics)
    flavor_nodes = nodes_by_flavor(context)
    found.update(flavor_warnings(flavor_nodes, context))
    wake_times = [result.wake_at, synced.wake_at, health.wake_at, cleared.wake_at]
    for job_id, decision in jobs.items():
        if decision.row:
            rows[job_id] = decision.row
        if decision.wake_at:
            wake_times.append(decision.wake_at)
        if decision.reusable:
            continue
        steps += decision.steps
        found.update(decision.diagnostics)
        record, recorded = decision.record, decision.job.observed.recorded
        if record and record.session and decision.row:
            rows[job_id] = decision.row._replace(session=True)
        if record is not recorded and record != recorded:
            changed[job_id] = record and _with_attribution(record, recorded or record)
    found.update(namespace_warnings(rows, context), unknown_levels(jobs, context))
    diagnostics, removed = sorted(found), removed_queues(rows, context)
    return Plan(
        revision=context.specs.revision,
        jobs=rows,
        queues=queue_plans(scheduler.allocations, result, removed, context),
        flavors=flavor_plans(flavor_nodes, scheduler.allocations, context),
        diagnostics=diagnostics,
        steps=[*steps, *synced.steps],
        changes=Changes(
            changed,
            queue_changes(observed.past, removed, context),
            _summary(diagnostics, observed, health, cleared, context, observing),
        ),
        wake_at=min((time for time in wake_times if time is not None and time > context.now), default=None),
        reservations=cleared.rows,
    )


def _outage_warnings(snapshot: Snapshot) -> Iterator[Diagnostic]:
    """A warning for each unreachable cluster. The cause can change with every try, so only the jobs' rows give it."""
    for key, outage in snapshot.outages.items():
        if not outage.busy and outage.why != OFFLINE:
            yield warning(".", 1, f"{called(key)} is out of reach. Its jobs are as last seen, and none starts there")


def _with_attribution(record: Record, before: Record) -> Record:
    """The record, with each attempt that has no author and labels of its own given those that its record had.

    Until then the record's own stand in for them, and a further run would take the earlier runs' hours with it.
    """
    if all(attempt.author is not None for attempt in record.attempts):
        return record
    attempts = (
        replace(each, author=author_of(before, each), labels=labels_of(before, each)) for each in record.attempts
    )
    return replace(record, attempts=tuple(attempts))


def _worth_recording(diagnostics: list[Diagnostic]) -> tuple[Diagnostic, ...]:
    """As many as are recorded, errors first. Folders take turns, so that one team's do not crowd out another's."""
    seen, turns = Counter[tuple[str, str]](), {}
    for each in diagnostics:
        group = each.severity, each.file.rpartition("/")[0]
        seen[group] += 1
        turns[each] = each.severity, seen[group]
    kept = sorted(diagnostics, key=turns.__getitem__)[:MAX_RECORDED_DIAGNOSTICS]
    return tuple(sorted(kept, key=lambda each: (each.severity, each)))


def _strays_by_file(specs: Specs) -> dict[str, tuple[str, ...]]:
    names: dict[str, set[str]] = {}
    for stray in (stray for each in specs.strays.values() for stray in each):
        names.setdefault(stray.file, set()).add(stray.name)
    return {file: tuple(sorted(names[file])) for file in sorted(names)}


def _summary(
    diagnostics: list[Diagnostic],
    observed: Observed,
    health: NodeHealth,
    cleared: Cleared,
    context: Context,
    observing: bool,
) -> Summary | None:
    """What is to be remembered of the repository as a whole, or None if that is as recorded."""
    specs, before, seen = context.specs, context.records.summary, context.snapshot.identities
    # A key that is no longer declared is forgotten once its cluster is seen under another.
    unseen = {key: identity for key, identity in before.clusters.items() if identity not in seen.values()}
    reservations = {name: each for name, each in specs.shared.reservations.items() if each}
    summary = replace(
        before,
        clusters=unseen | dict(seen),
        gone=tuple(identity for identity in before.gone if identity not in seen.values()),
        revision=specs.revision,
        observing=observing,
        shutdown=None,
        unreadable=specs.unreadable,
        last_readable=specs.last_readable,
        strays=_strays_by_file(specs),
        team_sizes=before.team_sizes if specs.halted else specs.shared.team_sizes,
        flavors=before.flavors if specs.halted else context.policy.flavors,
        reservations=before.reservations if specs.halted else reservations,
        cleared_reservations=before.cleared_reservations if specs.halted else cleared.finished,
        nodes=health.nodes,
        cluster_prices=context.policy.cluster_prices,
        quarantine_rules=health.rules,
        use_of_hidden_queues=use_of_hidden_queues(observed.past, context),
        diagnostics=_worth_recording(diagnostics),
    )
    return None if summary == before else summary
