"""Finds out from Git alone whether nothing is reconciling, and takes the promise of a start out of a plan.

A clean stop and `uninstall` leave a mark. A crash leaves none, and a reconciler with nothing to do writes nothing
either. So without a mark, the only sign is something that fell due after the last status commit and got no answer.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import orjson

from reconciler.git.plumbing.clone import Clone
from reconciler.git.repository import Repository
from reconciler.git.specs.dates import commit_time, first_commit_after
from reconciler.git.specs.revisions import COMMIT_ID
from reconciler.git.status.branch import StatusBranch
from reconciler.git.status.layout import DASHBOARD_STATE_FILE
from reconciler.git.status.snapshots import BadSnapshot
from reconciler.model.absence import OBSERVING, Absence, after_shutdown, overdue, why_no_start
from reconciler.model.phases import Action, Phase, Reason
from reconciler.model.plan import Estimate, Plan
from reconciler.model.records import Records, Summary
from reconciler.model.stored import load
from reconciler.model.times import MINUTE, Instant, format_instant
from reconciler.model.views import DashboardState
from reconciler.service.records.store import RecordStore
from reconciler.service.specs.source import Source
from reconciler.service.wiring import wall_clock

OVERDUE_AFTER = 15 * MINUTE
"""How long something may go unanswered before that is a sign. A failover or a slow CI job takes less."""
_LEFT_AS_IT_IS = (Reason.CLUSTER_UNAVAILABLE, Reason.NODE_UNREACHABLE, Reason.KIND_NOT_SERVED, Reason.INTERNAL_ERROR)


class _Due(NamedTuple):
    """Something that a reconciler would have answered with a status commit."""

    at: Instant
    what: str
    """A clause that lacks only the time."""
    queue: str


def absence_of(source: Source, store: RecordStore, *, simulated: bool = False) -> Absence | None:
    """What the pushed records show now of nothing reconciling, or None if there is no sign of that."""
    tip = source.tree().revision if source.reads_default_branch else None
    # A clone that could not be brought up to date has missed the very commits that would show a reconciler at work.
    repository = None if simulated or source.outage else source.home
    return find_absence(store, repository, tip, wall_clock())


def find_absence(store: RecordStore, repository: Repository | None, tip: str | None, now: Instant) -> Absence | None:
    """The same at any time. `tip` is that of the default branch, if that was read.

    Nothing is inferred without the `repository`. Leave it out for a simulation, whose time passes only on demand.
    """
    branch, commit, records = store.branch, store.pushed().commit, store.pushed().records
    if records.summary.shutdown:
        return after_shutdown(records.summary.shutdown, now)
    if repository and branch and commit:
        written = commit_time(repository.clone, commit)
        if written <= now - OVERDUE_AFTER:
            found = _unread_commit(repository.clone, records.summary, tip, written, now)
            if found := found or _unanswered_time(branch, commit, records, written, now):
                return found
    return OBSERVING if records.summary.observing else None


def _unread_commit(clone: Clone, summary: Summary, tip: str | None, written: Instant, now: Instant) -> Absence | None:
    """The sign that a commit on the default branch gives. A reconciler records each one that it reads."""
    # A reconciler that was given `--ref` has recorded no default branch, and is not meant to read it.
    if not (tip and summary.default_branch and summary.revision and COMMIT_ID.fullmatch(summary.revision)):
        return None
    unread = first_commit_after(clone, summary.revision, tip)
    if unread is None or unread[1] > now - OVERDUE_AFTER:
        return None
    commit, made = unread
    return overdue(max(made, written), f"commit {commit[:12]}, dated {format_instant(made)}, has not been applied")


def _unanswered_time(
    branch: StatusBranch, commit: str, records: Records, written: Instant, now: Instant
) -> Absence | None:
    """The sign that the clock gives. What was due before the last commit was seen by a reconciler, and is none."""
    if records.summary.observing:
        return None
    times = (*_time_limits(records), *_scheduled_times(records), *_expected_starts(branch, commit, records))
    passed = [each for each in times if written < each.at <= now - OVERDUE_AFTER]
    excused = _queues_out_of_reach(branch, commit, records) if passed else ()
    first = min((each for each in passed if each.queue not in excused), default=None)
    if first is None:
        return None
    return overdue(first.at, f"{first.what} {format_instant(first.at)}, and nothing has been recorded since")


def _time_limits(records: Records) -> Iterator[_Due]:
    for job in records.live.values():
        if job.phase in (Phase.STARTING, Phase.RUNNING) and job.attempts and job.reason not in _LEFT_AS_IT_IS:
            attempt = job.attempts[-1]
            if attempt.time_limit is not None:
                yield _Due(attempt.start + attempt.time_limit, f"{job.id} reached its time limit at", job.queue)


def _scheduled_times(records: Records) -> Iterator[_Due]:
    for key, schedule in records.summary.schedules.items():
        if time := schedule.next_time(schedule.settled):
            yield _Due(time, f"the schedule {key} was due at", schedule.queue)


def _expected_starts(branch: StatusBranch, commit: str, records: Records) -> Iterator[_Due]:
    """The starts that the dashboard promised. Its state may be missing or damaged, and then promises none."""
    with suppress(ValueError):
        state = load(DashboardState, orjson.loads(branch.file(commit, DASHBOARD_STATE_FILE) or b"{}"))
        for job_id, estimate in state.prospects.items():
            job = records.live.get(job_id)
            if job and job.phase is Phase.QUEUED and job.reason == estimate.reason and estimate.start is not None:
                yield _Due(estimate.start, f"{job_id} was expected to start at", job.queue)


def _queues_out_of_reach(branch: StatusBranch, commit: str, records: Records) -> Collection[str]:
    """The queues whose cluster was offline or did not answer. A reconciler at work lets their times pass."""
    with suppress(BadSnapshot):
        if dated := branch.snapshots.read(commit):
            return {name for name, queue in records.queues.items() if queue.spec.cluster in dated.snapshot.outages}
    return ()


def without_starts(plan: Plan, absence: Absence | None) -> Plan:
    """The plan with no start and no expected start, if the reconciler is known to have ended.

    The jobs that it would start wait instead, at the front of their queues.
    """
    why = why_no_start(absence)
    if not why:
        return plan
    rows, estimates, ahead = dict(plan.jobs), {}, Counter[str]()
    for row in plan.jobs.values():
        if row.action is Action.START:
            ahead[row.queue] += 1
            rows[row.id] = row._replace(action=Action.WAIT, reason="", message="it needs only a reconciler", domains=())
            estimates[row.id] = Estimate(ahead[row.queue], None, why)
    for job_id, estimate in plan.estimates.items():
        estimates[job_id] = Estimate(ahead[rows[job_id].queue] + estimate.position, None, why)
    return replace(plan, jobs=rows, estimates=estimates, attempts={})
