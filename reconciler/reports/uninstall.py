"""What `uninstall` and its dry run have found, and how they print that."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from reconciler.model.clusters import called
from reconciler.model.objects import Ref
from reconciler.model.times import Duration, Instant, format_duration, format_instant
from reconciler.reports.parts import VERSION, time_json
from reconciler.reports.text import paragraphs, plain, table

_LISTED = 25


class Held(NamedTuple):
    """A workload that has the installation's finalizer."""

    ref: Ref
    cluster: str
    has_ended: bool
    """Its outcome is recorded before it is released."""


class Unlimited(NamedTuple):
    """A job that runs, and that nothing will stop at its time limit."""

    id: str
    limit_ends: Instant
    own_deadline: Duration | None
    """The longer `activeDeadlineSeconds` of its manifest, which the cluster goes on enforcing."""


class Waiting(NamedTuple):
    """A job from Git that waits, or a schedule."""

    id: str
    queue: str
    next_time: Instant | None = None
    """For a schedule, the first time that will not come."""


class Suspended(NamedTuple):
    """A job or a session that was submitted outside Git, and waits to be released."""

    id: str
    queue: str
    is_session: bool
    start: str
    """The command that lets it run. It is empty if none does, and for a session, which needs its client."""
    remove: str


class DeletedBudget(NamedTuple):
    """A PodDisruptionBudget that is deleted, so that its job no longer blocks drains."""

    ref: Ref
    cluster: str


class Consequences(NamedTuple):
    """What an uninstall means for the jobs, in the clusters that have answered. Every list is sorted."""

    held: Sequence[Held] = ()
    unlimited: Sequence[Unlimited] = ()
    waiting: Sequence[Waiting] = ()
    schedules: Sequence[Waiting] = ()
    suspended: Sequence[Suspended] = ()
    budgets: Sequence[DeletedBudget] = ()
    kept_logs: int = 0
    """How many kept logs are deleted."""


class Uninstalled(NamedTuple):
    """What `uninstall` did, or would do."""

    consequences: Consequences | None
    """None if `--force` went on without knowing them."""
    released: int
    """How many finalizers are taken off after the outcomes are recorded."""
    left: list[str]
    """What stays on purpose, and why."""
    failures: list[str]
    dry_run: bool = False
    leader: str = ""
    """For a dry run, the process that holds the lease."""


def uninstall_json(done: Uninstalled) -> dict[str, Any]:
    lists = _consequences_json(done.consequences or Consequences())
    return {
        "version": VERSION,
        "dryRun": done.dry_run,
        "leader": done.leader or None,
        "released": done.released,
        **(dict.fromkeys(lists) if done.consequences is None else lists),
        "left": done.left,
        "failures": done.failures,
    }


def _consequences_json(found: Consequences) -> dict[str, Any]:
    return {
        "workloads": [{**_object_json(each.ref, each.cluster), "ended": each.has_ended} for each in found.held],
        "losesTimeLimit": [
            {"id": each.id, "limitEnds": time_json(each.limit_ends), "activeDeadlineSeconds": each.own_deadline}
            for each in found.unlimited
        ],
        "neverStarts": [{"id": each.id, "queue": each.queue} for each in found.waiting],
        "schedules": [
            {"id": each.id, "queue": each.queue, "next": time_json(each.next_time)} for each in found.schedules
        ],
        "suspended": [
            {
                "id": each.id,
                "queue": each.queue,
                "session": each.is_session,
                "start": each.start or None,
                "remove": each.remove,
            }
            for each in found.suspended
        ],
        "disruptionBudgets": [_object_json(each.ref, each.cluster) for each in found.budgets],
        "keptLogs": found.kept_logs,
    }


def _object_json(ref: Ref, cluster: str) -> dict[str, str | None]:
    return {"kind": ref.kind.kind, "namespace": ref.namespace, "name": ref.name, "cluster": cluster or None}


def uninstall_text(done: Uninstalled) -> str:
    if done.dry_run:
        opening = [f"Dry run: nothing was changed. Unfinished workloads that would be released: {done.released}."]
    else:
        verdict = "Not wholly uninstalled." if done.failures else "Uninstalled: no finalizer and no lease remains."
        opening = [f"{verdict} Unfinished workloads released: {done.released}."]
    if done.leader:
        opening.append(plain(f"{done.leader} holds the lease. Stop every `reconciler run` before you uninstall."))
    if done.consequences is None:
        return paragraphs(opening, ["What this means for each job could not be found out."], done.left)
    return paragraphs(opening, *_sections(done.consequences, dry_run=done.dry_run), done.left)


def _sections(found: Consequences, *, dry_run: bool) -> Iterator[list[str]]:
    """A paragraph for each list. The first three are there even when they are empty."""
    held = [(_named(each.ref, each.cluster), "has ended" if each.has_ended else "goes on") for each in found.held]
    yield _section("Released from the finalizer", ("WORKLOAD", "STATE"), held)
    unlimited = [(each.id, format_instant(each.limit_ends), _runs_until(each)) for each in found.unlimited]
    yield _section("Running jobs that lose their time limit", ("JOB", "WAS TO END", "NOW RUNS"), unlimited)
    waiting = [(each.id, each.queue) for each in found.waiting]
    yield _section("Waiting jobs from Git that never start", ("JOB", "QUEUE"), waiting)
    if schedules := [(each.id, each.queue, time_json(each.next_time) or "") for each in found.schedules]:
        yield _section("Schedules whose times no longer come", ("SCHEDULE", "QUEUE", "NEXT WAS"), schedules)
    if found.suspended:
        lines = [line for each in found.suspended[:_LISTED] for line in _suspended_lines(each)]
        yield [
            f"Submitted jobs and sessions that stay suspended: {len(found.suspended):,}",
            *lines,
            *_more(found.suspended),
        ]
    if budgets := [(_named(each.ref, each.cluster),) for each in found.budgets]:
        yield _section("Deleted, so that their jobs no longer block drains", ("OBJECT",), budgets)
    if found.kept_logs:
        advice = " Save those that you need with `reconciler logs` first." if dry_run else ""
        yield [f"Kept logs that are deleted: {found.kept_logs:,}.{advice}"]


def _section(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    if not rows:
        return [f"{title}: none"]
    return [f"{title}: {len(rows):,}", *(f"  {line}" for line in table(header, rows[:_LISTED])), *_more(rows)]


def _more(items: Sequence[object]) -> list[str]:
    return [f"  and {len(items) - _LISTED:,} more: `--format json` has them all"] if len(items) > _LISTED else []


def _named(ref: Ref, cluster: str) -> str:
    return f"{ref} in {called(cluster)}" if cluster else str(ref)


def _runs_until(job: Unlimited) -> str:
    if job.own_deadline is None:
        return "until it ends by itself"
    return f"for at most its activeDeadlineSeconds, {format_duration(job.own_deadline)}"


def _suspended_lines(job: Suspended) -> Iterator[str]:
    yield plain(f"  {job.id}, a {'session' if job.is_session else 'job'} in queue {job.queue}")
    if job.start:
        yield plain(f"    to start it:  {job.start}")
    yield plain(f"    to remove it: {job.remove}")
