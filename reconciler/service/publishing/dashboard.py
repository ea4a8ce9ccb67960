"""The dashboard's files for one status commit.

This runs beside admission and shares the interpreter with it. So a commit costs one walk over the live records, and
the scheduler is asked again only for a small repository or after a pause that grows with its size.
"""

import logging
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import orjson

from reconciler.analysis.forecast import next_starts
from reconciler.git.status.branch import StatusBranch, Stored
from reconciler.git.status.layout import DASHBOARD_MEMORY, finished_path, live_path
from reconciler.model.phases import Action, Phase
from reconciler.model.records import Changes, Record, Records
from reconciler.model.snapshot import Snapshot
from reconciler.model.specs import Specs
from reconciler.model.stored import dump, load
from reconciler.model.times import MINUTE
from reconciler.model.views.dashboard import DashboardState, Prospect
from reconciler.planning.decide import Decision, decide
from reconciler.reports.dashboard.pages import FRONT_PAGE, MAX_LINES, NOT_DRAWN, Dashboard, queue_page
from reconciler.reports.status.records import open_attempts
from reconciler.service.publishing.dashboard_state import with_endings, with_sample

log = logging.getLogger(__name__)

SMALL = 200
"""With up to this many declared jobs, every commit has fresh estimates."""
JOBS_PER_SECOND_OF_PAUSE = 100
MAX_WORK = 10_000
"""Jobs considered, summed over the passes that look ahead."""
MAX_PROSPECTS = 500
MAX_AWAITED = 10


class Commit(NamedTuple):
    base: Stored
    changes: Changes
    records: Records
    """As the commit leaves them."""
    observed: tuple[Specs, Snapshot, int] | None
    """What the last pass saw, and when."""
    now: int
    continuous: bool
    """Whether more commits may follow at any moment."""


def dashboard_files(branch: StatusBranch, commit: Commit) -> dict[str, bytes | None]:
    """Never raises: the records must be pushed whatever becomes of their picture."""
    removed = dict.fromkeys(queue_page(name) for name, queue in commit.changes.queues.items() if queue is None)
    # Damage may show only in the drawing, so any failure is worth a try with nothing remembered.
    with suppress(Exception):
        if commit.base.commit and (content := branch.file(commit.base.commit, DASHBOARD_MEMORY)):
            return {**removed, **_files(load(DashboardState, orjson.loads(content)), commit)}
    try:
        return {**removed, **_files(DashboardState(), commit)}
    except Exception as error:
        # The error's text could quote a spec.
        log.warning("The dashboard could not be drawn (%s). The records are not affected.", type(error).__name__)
        return {**removed, FRONT_PAGE: NOT_DRAWN.encode()}


def _files(memory: DashboardState, commit: Commit) -> dict[str, bytes]:
    records, now = commit.records, commit.now
    memory = replace(
        _estimated(memory, commit),
        endings=with_endings(memory.endings, commit.base.records, commit.changes, now),
        samples=with_sample(memory.samples, open_attempts(records), now),
    )
    dashboard = Dashboard(records, memory, now, lambda job: (live_path if job in records.live else finished_path)(job))
    pages = {path: text.encode(errors="replace") for path, text in dashboard.files().items()}
    return pages | {DASHBOARD_MEMORY: orjson.dumps(dump(memory))}


def _estimated(memory: DashboardState, commit: Commit) -> DashboardState:
    if not any(job.phase is Phase.QUEUED for job in commit.records.live.values()):
        return replace(memory, prospects={})
    if commit.observed is None:
        return memory
    specs, snapshot, at = commit.observed
    pause = max(MINUTE, len(specs.jobs) // JOBS_PER_SECOND_OF_PAUSE) * (commit.continuous and len(specs.jobs) > SMALL)
    if memory.estimated_at is not None and 0 <= at - memory.estimated_at < pause:
        return memory
    return replace(memory, prospects=_prospects(decide(specs, snapshot, commit.records, at)), estimated_at=at)


def _prospects(decision: Decision) -> dict[str, Prospect]:
    """Of the jobs that a page can list, with one trial to a matrix.

    First come those whose reservations have no known time, then the next to start, then the oldest.
    """
    rows, live = decision.plan.jobs, decision.context.records.live
    waiting = [job for job in live.values() if job.phase is Phase.QUEUED and job.id in rows]
    starts = next_starts(decision, {job.id for job in waiting}, MAX_WORK)
    awaited = decision.schedule.awaited_jobs()
    prospects: dict[str, Prospect] = {}
    lines: dict[str, set[str]] = {}

    def order(job: Record) -> tuple[bool, bool, int, int, str]:
        return job.id not in awaited, job.id not in starts, starts.get(job.id, 0), job.first_seen, job.id

    for job in sorted(waiting, key=order):
        listed, row = lines.setdefault(job.queue, set()), rows[job.id]
        if len(listed) < MAX_LINES and (job.parent or job.id) not in listed:
            listed.add(job.parent or job.id)
            message, others = row.message if row.action is Action.WAIT else "", awaited.get(job.id, ())
            prospects[job.id] = Prospect(job.reason, message, starts.get(job.id), others[:MAX_AWAITED], len(others))
            if len(prospects) == MAX_PROSPECTS:
                break
    return prospects
