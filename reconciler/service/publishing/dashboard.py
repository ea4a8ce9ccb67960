"""The dashboard's files for one status commit, and the state that one commit hands on to the next.

This runs beside admission and shares the interpreter with it. So a commit costs one walk over the live records: recent
outcomes and use over time are carried forward, and no finished record is read for them. The scheduler is asked for new
estimates only for a small repository, or after a pause that grows with its size.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import orjson

from reconciler.analysis.forecast import likely_starts, next_starts
from reconciler.git.status.branch import StatusBranch, Stored
from reconciler.git.status.layout import DASHBOARD_STATE_FILE, finished_path, live_path
from reconciler.model.containment import Causes, Suspect, contain, isolated
from reconciler.model.diagnostics import first_few
from reconciler.model.errors import ReconcilerError
from reconciler.model.phases import Action, Phase
from reconciler.model.quantities import is_accelerator
from reconciler.model.records import Attempt, Changes, Record, Records
from reconciler.model.snapshot import Snapshot
from reconciler.model.specs import Specs
from reconciler.model.stored import dump, load
from reconciler.model.times import DAY, MINUTE
from reconciler.model.transitions import Change, transitions
from reconciler.model.views import DashboardState, Ending, Sample, WaitEstimate
from reconciler.planning.decide import Decision, decide
from reconciler.reports.dashboard.markdown import MAX_LINES
from reconciler.reports.dashboard.pages import FRONT_PAGE, NOT_DRAWN, Dashboard
from reconciler.reports.dashboard.queues import queue_page
from reconciler.reports.escaping import markdown_text
from reconciler.reports.reservations import lines_on_jobs
from reconciler.reports.status.records import open_attempts

log = logging.getLogger(__name__)

SMALL_REPOSITORY = 200
"""With up to this many declared jobs, every commit has fresh estimates."""
JOBS_PER_SECOND_OF_PAUSE = 100
MAX_WORK = 10_000
"""How many jobs the forecast may consider, summed over the passes with which it looks ahead."""
MAX_ESTIMATES, MAX_AWAITED = 500, 10
MAX_ENDINGS, MAX_ENDINGS_PER_QUEUE = 200, 20
MAX_SAMPLES, MAX_QUEUES_PER_SAMPLE, SPAN = 120, 24, 7 * DAY
_MAX_AMOUNT = 2**53
"""What JSON holds exactly. A workload that was started outside Git can ask for more."""


class PassInputs(NamedTuple):
    """What a pass decided from. It is redacted and serialised only when it is pushed, which no admission waits for."""

    specs: Specs
    snapshot: Snapshot
    now: int


class Commit(NamedTuple):
    """A status commit that is about to be made on top of `base`."""

    base: Stored
    changes: Changes
    records: Records
    """The records as the commit leaves them."""
    inputs: PassInputs | None
    """Those of the last pass, if there has been one on these records."""
    now: int
    continuous: bool
    """Whether more commits may follow at any moment."""


def dashboard_files(branch: StatusBranch, commit: Commit) -> dict[str, bytes | None]:
    """The dashboard's files by path, with None for one to delete. It never raises, so the records are always pushed."""
    removed = dict.fromkeys(queue_page(name) for name, queue in commit.changes.queues.items() if queue is None)
    # Damage may show only in the drawing, so any failure is worth a try from an empty state.
    with suppress(Exception):
        if commit.base.commit and (content := branch.file(commit.base.commit, DASHBOARD_STATE_FILE)):
            return {**removed, **_files(load(DashboardState, orjson.loads(content)), commit)}
    try:
        return {**removed, **isolated(partial(_files_without, commit), partial(_suspects, commit))}
    except Exception as error:
        if not isinstance(error, ReconcilerError):
            contain(error, "the dashboard")
        log.warning("The dashboard could not be drawn (%s). The records are not affected.", type(error).__name__)
        return {**removed, FRONT_PAGE: NOT_DRAWN.encode()}


def _suspects(commit: Commit) -> list[Suspect]:
    records = {**commit.changes.jobs, **commit.records.live}
    return sorted((job.queue, job.file, job.id) for job in records.values() if job)


def _files_without(commit: Commit, causes: Causes) -> dict[str, bytes]:
    """The pages from an empty state, with a note in place of each of these jobs."""
    live = {job_id: job for job_id, job in commit.records.live.items() if job_id not in causes}
    changed = {job_id: job for job_id, job in commit.changes.jobs.items() if job_id not in causes}
    records, changes = replace(commit.records, live=live), replace(commit.changes, jobs=changed)
    files = _files(DashboardState(), commit._replace(records=records, changes=changes))
    if causes:
        note = f"Not shown, because of {min(causes.values())}: {first_few(sorted(causes), MAX_LINES)}."
        files[FRONT_PAGE] += f"\n{markdown_text(note)}\n".encode()
    return files


def _files(state: DashboardState, commit: Commit) -> dict[str, bytes]:
    """The pages, and the file with the state that they were drawn from."""
    records, now = commit.records, commit.now
    state = replace(
        _with_estimates(state, commit),
        endings=_with_endings(state.endings, commit),
        samples=with_sample(state.samples, open_attempts(records), now),
    )
    dashboard = Dashboard(records, state, now, lambda job: (live_path if job in records.live else finished_path)(job))
    pages = {path: text.encode(errors="replace") for path, text in dashboard.files().items()}
    return pages | {DASHBOARD_STATE_FILE: orjson.dumps(dump(state))}


def _with_estimates(state: DashboardState, commit: Commit) -> DashboardState:
    """The state with new estimates for the waiting jobs and the reservations, unless its own are recent enough."""
    is_reserved = not all(each.is_over(commit.now) for each in commit.records.summary.reservations.values())
    if not is_reserved and not any(job.phase is Phase.QUEUED for job in commit.records.live.values()):
        return replace(state, prospects={}, in_the_way={})
    if commit.inputs is None or commit.records.summary.shutdown:
        return state
    specs, snapshot, at = commit.inputs
    pause = max(MINUTE, len(specs.jobs) // JOBS_PER_SECOND_OF_PAUSE)
    is_recent = state.estimated_at is not None and 0 <= at - state.estimated_at < pause
    is_recent = is_recent and commit.base.records.summary.reservations == commit.records.summary.reservations
    if is_recent and commit.continuous and len(specs.jobs) > SMALL_REPOSITORY:
        return state
    decision = decide(specs, snapshot, commit.records, at)
    rows = [row for row in decision.plan.reservations if row.in_the_way][:MAX_LINES]
    in_the_way = {row.reservation.name: lines_on_jobs(row.in_the_way, MAX_AWAITED) for row in rows}
    return replace(state, prospects=_estimates(decision), estimated_at=at, in_the_way=in_the_way)


def _estimates(decision: Decision) -> dict[str, WaitEstimate]:
    """What the scheduler says of each waiting job that a page can list, with one trial to a matrix.

    First come those whose reservations have no known time, then the next to start, then the oldest.
    """
    rows, live = decision.plan.jobs, decision.context.records.live
    waiting = [job for job in live.values() if job.phase is Phase.QUEUED and job.id in rows]
    wanted = {job.id for job in waiting}
    starts = next_starts(decision, wanted, MAX_WORK)
    likely = likely_starts(decision, wanted, starts, MAX_WORK) if wanted else {}
    awaited = decision.schedule.awaited_jobs()
    estimates: dict[str, WaitEstimate] = {}
    listed_by_queue: dict[str, set[str]] = {}

    def order(job: Record) -> tuple[bool, bool, int, int, str]:
        return job.id not in awaited, job.id not in starts, starts.get(job.id, 0), job.first_seen, job.id

    for job in sorted(waiting, key=order):
        listed, row = listed_by_queue.setdefault(job.queue, set()), rows[job.id]
        if len(listed) < MAX_LINES and (job.parent or job.id) not in listed:
            listed.add(job.parent or job.id)
            message, others = row.message if row.action is Action.WAIT else "", awaited.get(job.id, ())
            estimates[job.id] = WaitEstimate(
                job.reason, message, starts.get(job.id), others[:MAX_AWAITED], len(others), likely.get(job.id)
            )
            if len(estimates) == MAX_ESTIMATES:
                break
    return estimates


def _with_endings(endings: Iterable[Ending], commit: Commit) -> tuple[Ending, ...]:
    """The recent outcomes with those of this commit in front. A matrix's trials that ended alike count as one."""
    new = [
        _ending(transition.record, commit.now)
        for job_id, record in commit.changes.jobs.items()
        for transition in transitions(commit.base.records.find(job_id), record)
        if transition.change is Change.FINISHED
    ]
    folded: dict[object, Ending] = {}
    for each in (*sorted(new, key=lambda ending: (-ending.at, ending.id)), *endings):
        key = (each.parent, each.queue, each.phase) if each.parent else each
        folded[key] = replace(folded[key], count=folded[key].count + each.count) if key in folded else each
    kept, seen = [], Counter[str]()
    for each in folded.values():
        seen[each.queue] += 1
        if seen[each.queue] <= MAX_ENDINGS_PER_QUEUE:
            kept.append(each)
    return tuple(kept[:MAX_ENDINGS])


def with_sample(samples: Sequence[Sample], running: Iterable[Attempt], now: int) -> tuple[Sample, ...]:
    """The series of use over time, with a sample for now. Samples that lie close are merged to keep it short."""
    accelerators, cpu = Counter[str](), Counter[str]()
    for attempt in running:
        accelerators[attempt.queue] += sum(n for name, n in attempt.requests.items() if is_accelerator(name))
        cpu[attempt.queue] += attempt.requests.get("cpu", 0)
    new, kept = Sample(now, _largest(accelerators), _largest(cpu)), [each for each in samples if each.at < now]
    if not kept or replace(kept[-1], at=now) != new:
        kept.append(new)
    while len(kept) > 1 and kept[1].at <= now - SPAN:
        del kept[0]
    kept[0] = replace(kept[0], at=max(kept[0].at, now - SPAN))
    while len(kept) > MAX_SAMPLES:
        index = min(range(len(kept) - 2), key=lambda i: kept[i + 2].at - kept[i].at)
        kept[index : index + 2] = [_mean(kept[index], kept[index + 1], kept[index + 2].at)]
    return tuple(kept)


def _ending(job: Record, now: int) -> Ending:
    end = job.attempts[-1].end if job.attempts and job.attempts[-1].run == job.run else None
    return Ending(job.id, job.queue, job.phase, end or now, job.reason, job.log_url, job.parent, message=job.message)


def _mean(first: Sample, second: Sample, end: int) -> Sample:
    """One sample for the time from `first` until `end`, with the same area as the two."""
    share = (second.at - first.at) / (end - first.at)

    def mix(a: Mapping[str, int], b: Mapping[str, int]) -> dict[str, int]:
        return _largest({name: round(a.get(name, 0) * share + b.get(name, 0) * (1 - share)) for name in {*a, *b}})

    return Sample(first.at, mix(first.accelerators, second.accelerators), mix(first.cpu, second.cpu))


def _largest(amounts: Mapping[str, int]) -> dict[str, int]:
    """The amounts of the largest queues, with the others summed under the empty name."""
    names = sorted((name for name in amounts if name and amounts[name]), key=lambda name: (-amounts[name], name))
    kept = {name: amounts[name] for name in sorted(names[:MAX_QUEUES_PER_SAMPLE])}
    rest = sum(amounts.values()) - sum(kept.values())
    return {name: min(amount, _MAX_AMOUNT) for name, amount in (kept | {"": rest}).items() if amount}
