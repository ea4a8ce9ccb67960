"""The jobs on each node and when it is free, as `nodes --jobs` and `drain` print them in text and JSON."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from reconciler.model.absence import Absence
from reconciler.model.clusters import cluster_key, unqualified
from reconciler.model.diagnostics import first_few
from reconciler.model.occupancy import NodeJob, NodeJobs
from reconciler.model.pods import DEFAULT_GRACE
from reconciler.model.quantities import UNIT, Resources, format_resources, is_accelerator, total
from reconciler.model.times import Instant, format_instant
from reconciler.reports.absence import absence_json, absence_lines
from reconciler.reports.parts import VERSION, Age, age_json, age_text, hours_json, time_json
from reconciler.reports.review.effects import hours
from reconciler.reports.text import amounts, count, footer, paragraphs, plain, table

_NAMED = 4
_COLUMNS = ("NODE", "JOB", "FROM", "USER", "PODS", "HOLDS", "AT STAKE", "UNTIL")


class Occupancy(NamedTuple):
    """Some nodes with their jobs, and what that answer rests on."""

    nodes: Sequence[NodeJobs]
    now: Instant
    age: Age | None
    """None if the cluster itself was asked."""
    simulated: bool
    absence: Absence | None = None
    """What Git shows of nothing reconciling."""


def occupancy_json(occupancy: Occupancy) -> dict[str, Any]:
    return {
        "version": VERSION,
        "simulated": occupancy.simulated,
        "snapshot": age_json(occupancy.age),
        **absence_json(occupancy.absence),
        "nodes": [_node_json(each) for each in occupancy.nodes],
        "atStakeHours": hours_json(total(job.at_stake for job in _distinct_jobs(occupancy))),
    }


def occupancy_text(occupancy: Occupancy) -> str:
    """What `nodes --jobs` prints: every node's jobs, and a verdict on each node that has a maintenance window."""
    in_maintenance = [each for each in occupancy.nodes if each.maintenance]
    return paragraphs(
        _table(occupancy),
        [plain(line) for each in in_maintenance for line in verdict(each, occupancy.now)],
        absence_lines(occupancy.absence),
        [footer(f"{count(len(occupancy.nodes), 'node')}.", age_text(occupancy.age), simulated=occupancy.simulated)],
    )


def drain_text(occupancy: Occupancy) -> str:
    """What `drain` prints of its nodes: their jobs, the work at stake, when each is free, and what to do then."""
    return paragraphs(
        _table(occupancy),
        [plain(line) for line in _stakes(_distinct_jobs(occupancy))],
        [plain(line) for each in occupancy.nodes for line in verdict(each, occupancy.now)],
        [plain(line) for line in _next_steps(occupancy)],
        [footer(age_text(occupancy.age), simulated=occupancy.simulated)],
    )


def _node_json(use: NodeJobs) -> dict[str, Any]:
    return {
        "name": unqualified(use.node.name),
        "cluster": cluster_key(use.node.name) or None,
        "usable": use.node.usable,
        "drain": use.state,
        "reservation": use.maintenance and use.maintenance.name,
        "reservedFrom": time_json(use.maintenance.start if use.maintenance else None),
        "freeAt": time_json(use.free_at),
        "freeAtUnknown": use.unknown or None,
        "jobs": [_job_json(job) for job in use.jobs],
        "mayCome": [_job_json(job) for job in use.may_come],
        "otherPods": format_resources(use.other_pods),
    }


def _job_json(job: NodeJob) -> dict[str, Any]:
    return {
        "id": job.id,
        "queue": job.queue,
        "user": job.user or None,
        "origin": job.origin,
        "pods": job.pods,
        "holds": format_resources(job.held),
        "requests": format_resources(job.requests),
        "preemptible": job.preemptible,
        "resumes": job.resumes,
        "stopping": job.is_stopping,
        "timeLimitEndsAt": time_json(job.limit_ends),
        "evictedAt": time_json(job.evicted_at),
        "goneBy": time_json(job.gone_by),
        "leftRunningBecause": job.why_left or None,
        "atStakeHours": hours_json(job.at_stake),
    }


def _distinct_jobs(occupancy: Occupancy) -> list[NodeJob]:
    """Each job once, however many of the nodes it holds."""
    return list({job.id: job for each in occupancy.nodes for job in each.jobs}.values())


def _table(occupancy: Occupancy) -> list[str]:
    return table(_COLUMNS, (row for each in occupancy.nodes for row in _rows(each, occupancy.now)))


def _rows(use: NodeJobs, now: int) -> Iterator[tuple[str, ...]]:
    name = use.node.name
    for job in use.jobs:
        held, stake = holds_text(job.held), stake_text(job)
        yield name, job.id, job.origin, job.user or "-", f"{job.pods:,}", held, stake, until_text(job, now)
    if not use.jobs:
        yield name, "(not known)" if use.unknown else "(no job)", "", "", "", "", "", use.unknown
    if pods := use.other_pods.get("pods", 0) // UNIT:
        yield name, "(other pods)", "", "", f"{pods:,}", holds_text(use.other_pods), "", ""


def holds_text(held: Resources) -> str:
    """The accelerators, or failing those the CPUs."""
    shown = {name: amount for name, amount in held.items() if amount and is_accelerator(name)}
    return amounts(shown or {name: held[name] for name in ("cpu",) if held.get(name)}) or "-"


def stake_text(job: NodeJob) -> str:
    """The work that the job would lose if it were evicted."""
    return "since its last save" if job.resumes else hours(job.at_stake) or "-"


def until_text(job: NodeJob, now: int) -> str:
    """What ends the job at the latest."""
    if job.is_stopping:
        return "it is stopping"
    if job.evicted_at is not None:
        return "evicted at once" if job.evicted_at <= now else f"evicted at {format_instant(job.evicted_at)}"
    limit = "no time limit" if job.limit_ends is None else f"time limit at {format_instant(job.limit_ends)}"
    return limit if job.preemptible else f"{limit}, not preemptible"


def _stakes(jobs: Sequence[NodeJob]) -> Iterator[str]:
    """The work that the drain loses, and that which it spares. A job counts whole, with its pods on other nodes."""
    evicted = [job for job in jobs if job.evicted_at is not None]
    spared = [job for job in jobs if job.evicted_at is None and not job.is_stopping]
    if evicted:
        lost = hours(total(job.at_stake for job in evicted))
        loss = f"That loses {lost} of work, counting pods on all nodes." if lost else "That loses no saved work."
        yield f"Evicts {count(len(evicted), 'job')} that may not end in time. {loss}"
    if spared:
        stake = hours(total(job.at_stake for job in spared))
        loss = f" `kubectl drain` would now put {stake} of work at stake." if stake else ""
        yield f"Leaves {count(len(spared), 'job')} to end.{loss}"


def verdict(use: NodeJobs, now: int) -> Iterator[str]:
    """When a node with a maintenance window is free, and what could keep it from being so."""
    name, window = use.node.name, use.maintenance
    if window is None:
        return
    if use.state == "drained":
        yield f"{name} is drained: no job is on it, and none starts there. `kubectl drain` is safe."
    elif use.free_at is None:
        yield f"{name} will not be free at any known time: {use.unknown}."
    elif use.state == "scheduled":
        until = f"Until {format_instant(window.start)}, jobs that end in time may still start there."
        if not use.node.usable:
            until = "It is cordoned or not ready, so no short job uses it meanwhile."
        yield f"{name} {'is' if use.jobs else 'has no job now, and is'} free by {format_instant(use.free_at)}. {until}"
    elif use.jobs:
        yield f"{name} is free by {format_instant(use.free_at)}. No further job starts there."
    else:
        yield f"{name} has no job, and is free once the reconciler has read its Reservation."
    if window.doubt:
        yield f"  Reservation {window.name} evicts nobody for now: {window.doubt}."
    elif window.evict:
        yield from _late_jobs(use, max(now, window.start))
    if use.may_come:
        yield f"  {_later_pods(use)}"


def _late_jobs(use: NodeJobs, deadline: int) -> Iterator[str]:
    """A line for each job that keeps the node from being free when its window begins."""
    for job in use.jobs:
        if job.why_left:
            by_a_commit = f"`reconciler pause {job.id}`, or `stop` to end it for good"
            how = by_a_commit if job.origin == "git" else "have its owner delete it"
            yield (
                f"  It will NOT be free at {format_instant(deadline)}: {job.id} is left running, "
                f"since {job.why_left}. To free the node: {how}."
            )
        elif job.gone_by and job.gone_by > deadline + DEFAULT_GRACE:
            yield f"  The pods of {job.id} may take until {format_instant(job.gone_by)} to stop."


def _later_pods(use: NodeJobs) -> str:
    names = first_few([job.id for job in use.may_come], _NAMED)
    if all(job.evicted_at is not None for job in use.may_come):
        result = "which would have the whole job evicted"
    else:
        result = "which would keep it busy for longer"
    cordon = f"`kubectl cordon {unqualified(use.node.name)}`"
    return f"Later pods of {names} may land on it, {result}. Only {cordon} keeps them off, and short jobs with them."


def _evicts(use: NodeJobs) -> bool:
    return use.maintenance is not None and use.maintenance.evict


def _next_steps(occupancy: Occupancy) -> Iterator[str]:
    waiting = [each for each in occupancy.nodes if each.state != "drained"]
    if not waiting:
        return
    if any(job.gone_by is None and job.preemptible for each in waiting for job in each.jobs if not _evicts(each)):
        yield "To evict what has not ended by some time, add --by TIME."
    if usable := [each for each in waiting if each.node.usable]:
        yield _when_to_cordon(usable)
    yield "`kubectl drain` is safe once `reconciler nodes --jobs` says that the node is drained."


def _when_to_cordon(nodes: Sequence[NodeJobs]) -> str:
    starts = [each.maintenance.start for each in nodes if each.maintenance and each.state == "scheduled"]
    when = f"at {format_instant(min(starts))}" if starts else "now"
    names = " ".join(unqualified(each.node.name) for each in nodes) if len(nodes) <= _NAMED else "NODE..."
    return f"Run `kubectl cordon {names}` {when}. It stops no pod, and keeps off those that are not pinned."
