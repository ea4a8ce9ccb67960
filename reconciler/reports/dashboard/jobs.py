"""The dashboard's sections on jobs. Every list is capped, and a matrix is one line."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from heapq import nsmallest
from operator import attrgetter
from typing import NamedTuple

from reconciler.model.diagnostics import with_detail
from reconciler.model.phases import Phase
from reconciler.model.quantities import (
    Resources,
    is_accelerator,
    total,
)
from reconciler.model.reasons import reason_text
from reconciler.model.records import Record, Records
from reconciler.model.times import DAY
from reconciler.model.users import user_of
from reconciler.model.views import DashboardState, Ending
from reconciler.reports.dashboard.markdown import MAX_LINES, cell, link, logs_link, section, series
from reconciler.reports.status.flavors import flavor_of
from reconciler.reports.status.users import are_users_shown
from reconciler.reports.text import amounts, count, minute

_LIKELY = "A likely start goes by how long similar jobs have run. "
_FAILURES_NAMED = 5


class _Listing(NamedTuple):
    """The jobs that wait, or that run, in one queue."""

    first: list[list[Record]]
    """The lines that a page can show. Each is a job, or trials of one matrix."""
    lines: int
    """How many lines there are in all."""
    jobs: int


class JobSections:
    """Draws the sections on jobs, for any set of queues.

    `record_path` gives the path of a job's record, to link to. `why_no_start` is empty while something reconciles. The
    `folder` that methods take is that of the page being drawn, since links are relative.
    """

    def __init__(
        self, records: Records, state: DashboardState, record_path: Callable[[str], str], why_no_start: str
    ) -> None:
        self._records, self._state, self._record_path, self._why_no_start = records, state, record_path, why_no_start
        self._ranks = {job_id: rank for rank, job_id in enumerate(state.prospects)}
        running, waiting = defaultdict[str, list[Record]](list), defaultdict[str, list[Record]](list)
        queued = Phase.QUEUED
        for job in records.live.values():
            (waiting if job.phase is queued else running)[job.queue].append(job)
        self._running = {queue: self._listing(jobs) for queue, jobs in running.items()}
        self._waiting = {queue: self._listing(jobs) for queue, jobs in waiting.items()}

    def queues(self) -> set[str]:
        """The queues that have a job to list. Some may no longer be declared."""
        return {*self._running, *self._waiting, *(each.queue for each in self._state.endings)}

    def numbers(self, queues: Collection[str]) -> tuple[int, int]:
        """How many jobs of these queues run, and how many wait."""
        running = sum(self._running[name].jobs for name in queues if name in self._running)
        return running, sum(self._waiting[name].jobs for name in queues if name in self._waiting)

    def failures(self, now: int) -> str:
        """The front page's line on the jobs that failed in the last day, and have not been run again since."""
        latest = {each.id: each for each in reversed(self._state.endings)}
        failed = [
            each
            for each in self._state.endings
            if each.phase in (Phase.FAILED, Phase.LOST) and each.at > now - DAY
            # One trial that is run again leaves the others of its line as they are.
            if each.count > 1 or (latest[each.id] is each and each.id not in self._records.live)
        ]
        what = "Failed or lost" if any(each.phase is Phase.LOST for each in failed) else "Failed"
        names = [self._name(each, each.count, "") for each in failed[:_FAILURES_NAMED]]
        return f"**{what} in the last 24 hours:** {series(names, len(failed))}." if failed else ""

    def live(self, queues: set[str], folder: str) -> Iterable[str]:
        """The sections on the jobs of these queues: those that run, and those that wait."""

        def listed(title: str, header: Sequence[str], listings: dict[str, _Listing]) -> str:
            own = [listings[queue] for queue in queues & listings.keys()]
            cells = self._waiting_cells if listings is self._waiting else _running_cells
            lines = nsmallest(MAX_LINES, (line for each in own for line in each.first), key=self._order)
            rows = [(self._name(jobs[0], len(jobs), folder), cell(jobs[0].queue), *cells(jobs)) for jobs in lines]
            likely = [self._likely(jobs) for jobs in lines] if listings is self._waiting else []
            if any(likely):
                header = (*header, "Likely start")
                rows = [(*row, start) for row, start in zip(rows, likely, strict=True)]
            if are_users_shown(self._records, (jobs[0] for jobs in lines)):
                header = (*header, "User")
                rows = [(*row, cell(user_of(jobs[0]))) for row, jobs in zip(rows, lines, strict=True)]
            return section(title, ("Job", "Queue", *header), rows, sum(each.lines for each in own))

        yield listed("Running", ("Phase", "Holds", "Since", "Logs"), self._running)
        yield listed("Waiting", ("Why", "Expected start"), self._waiting)
        if self._state.estimated_at is not None and queues & self._waiting.keys() and not self._why_no_start:
            yield (
                f"Estimated at {minute(self._state.estimated_at)} UTC, with every job taking its whole time limit. "
                f"{_LIKELY if any(each.likely for each in self._state.prospects.values()) else ''}"
                "`reconciler explain JOB` looks further ahead, and says why a start is unknown."
            )
        yield self._open_ended(queues, folder)

    def outcomes(self, queues: set[str], folder: str) -> str:
        """The section on the jobs of these queues that ended last."""
        endings = [each for each in self._state.endings if each.queue in queues][:MAX_LINES]
        rows = [(self._name(each, each.count, folder), *_ending_cells(each)) for each in endings]
        return section("Recent outcomes", ("Job", "Queue", "Outcome", "Ended", "Logs"), rows, len(rows))

    def _listing(self, jobs: list[Record]) -> _Listing:
        matrices = defaultdict[str, list[Record]](list)
        for job in jobs:
            if job.parent:
                matrices[job.parent].append(job)
        alone = [job for job in jobs if not job.parent]
        lines = [[job] for job in self._foremost(alone)]
        for trials in matrices.values():
            leader = self._foremost(trials)[0]
            lines.append([leader, *(trial for trial in trials if trial is not leader)])
        return _Listing(nsmallest(MAX_LINES, lines, key=self._order), len(alone) + len(matrices), len(jobs))

    def _foremost(self, jobs: list[Record]) -> list[Record]:
        """The jobs that could be listed first, in order: those with an estimate, and the oldest.

        Choosing them first spares a backlog a call of `_order` for each job.
        """
        oldest = nsmallest(MAX_LINES, jobs, key=attrgetter("first_seen", "id"))
        chosen = {job.id: job for job in (*oldest, *(job for job in jobs if job.id in self._ranks))}
        return sorted(chosen.values(), key=lambda job: self._order([job]))

    def _order(self, line: Sequence[Record]) -> tuple[int, int, str]:
        """The sort key of a line: waiting jobs in the order of their forecasts, and then all others by age."""
        job, last = line[0], len(self._ranks)
        return self._ranks.get(job.id, last) if job.phase is Phase.QUEUED else last, job.first_seen, job.id

    def _open_ended(self, queues: set[str], folder: str) -> str:
        """The section that names the jobs with no time limit that blocked jobs wait for. Empty if there is none."""
        live, rows = self._records.live, []
        for job_id, forecast in self._state.prospects.items():
            job = live.get(job_id)
            names = [self._name(live[each], 1, folder) for each in forecast.awaited if each in live]
            if job and job.phase is Phase.QUEUED and job.queue in queues and names:
                unnamed = forecast.awaited_count - len(forecast.awaited)
                rows.append((self._name(job, 1, folder), cell(job.queue), series(names, len(names) + unnamed)))
        if not rows:
            return ""
        header = ("Job", "Queue", "Waits for these jobs with no time limit")
        return section("Backfill reservations with no known time", header, rows[:MAX_LINES], len(rows))

    def _waiting_cells(self, jobs: Sequence[Record]) -> tuple[str, ...]:
        job, forecast = jobs[0], self._state.prospects.get(jobs[0].id)
        message = forecast.message if forecast and forecast.reason == job.reason else job.message
        start = minute(forecast.start) if forecast and forecast.start is not None else "unknown"
        why = reason_text(job.reason, message) or "nothing is in its way"
        if self._why_no_start:
            return cell(why), f"none: {self._why_no_start}"
        return cell(why), f"first: {start}" if len(jobs) > 1 else start

    def _likely(self, jobs: Sequence[Record]) -> str:
        forecast = self._state.prospects.get(jobs[0].id)
        if self._why_no_start or forecast is None or forecast.likely is None:
            return ""
        return f"first: {minute(forecast.likely)}" if len(jobs) > 1 else minute(forecast.likely)

    def _name(self, job: Record | Ending, number: int, folder: str) -> str:
        """A link to a job's record, which names the matrix if the line stands for several trials."""
        name = link(job.parent if number > 1 else job.id, self._record_path(job.id), folder)
        if isinstance(job, Record) and job.session:
            return f"{name} (session)"
        if isinstance(job, Record) and job.is_opportunistic and number == 1:
            return f"{name} (opportunistic)"
        return f"{name} ({count(number, 'trial')})" if number > 1 else name


def _running_cells(jobs: Sequence[Record]) -> tuple[str, ...]:
    first, phases = jobs[0], sorted(Counter(job.phase for job in jobs).items())
    alone = with_detail(first.phase, first.reason, first.message)
    phase = alone if len(jobs) == 1 else ", ".join(f"{number:,} {phase}" for phase, number in phases)
    holds = _accelerators_or_all(total(job.attempts[-1].requests for job in jobs if job.attempts))
    flavors = ", ".join(sorted({flavor_of(job) for job in jobs} - {""}))
    held = f"{amounts(holds)} ({flavors})" if flavors else amounts(holds)
    return cell(phase), cell(held), minute(min(map(_started, jobs))), logs_link(first.log_url)


def _ending_cells(ending: Ending) -> tuple[str, ...]:
    outcome = with_detail(ending.phase, ending.reason, ending.message if ending.count == 1 else "")
    return cell(ending.queue), cell(outcome), minute(ending.at), logs_link(ending.log_url)


def _started(job: Record) -> int:
    return job.attempts[-1].start if job.attempts else job.first_seen


def _accelerators_or_all(resources: Resources) -> Resources:
    return {name: amount for name, amount in resources.items() if is_accelerator(name)} or resources
