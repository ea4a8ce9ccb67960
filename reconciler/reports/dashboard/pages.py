"""The status branch's pages, in Markdown that any Git host shows. Every list is capped, and a matrix is one line."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from heapq import nsmallest
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple
from urllib.parse import quote

from reconciler.model.absence import after_shutdown, why_no_start
from reconciler.model.attention import Concern, concerns
from reconciler.model.diagnostics import with_detail
from reconciler.model.phases import Phase
from reconciler.model.quantities import (
    Resources,
    add_into,
    describe,
    describe_hours,
    format_quantity,
    is_accelerator,
    total,
)
from reconciler.model.queues import Budget, FlavorQuota, Queue
from reconciler.model.reasons import reason_text
from reconciler.model.records import Record, Records, used
from reconciler.model.times import HOUR, LAST_INSTANT, bounds
from reconciler.model.users import user_of
from reconciler.model.views import DashboardState, Ending
from reconciler.reports.charts.usage import use_chart
from reconciler.reports.escaping import markdown_text
from reconciler.reports.parts import resources_to_show
from reconciler.reports.reservations import COLUMNS, reservation_cells
from reconciler.reports.schedules import COLUMNS as SCHEDULE_COLUMNS
from reconciler.reports.schedules import schedule_cells
from reconciler.reports.status.flavors import flavor_of, use_by_flavor
from reconciler.reports.status.lineage import lineage
from reconciler.reports.status.records import open_attempts, used_by_queue
from reconciler.reports.status.users import are_users_shown, load_cells, user_loads
from reconciler.reports.text import amounts, bar, count, markdown_table, minute

FRONT_PAGE, CHART = "README.md", "dashboard/use.svg"
NOT_DRAWN = "# Status\n\nThe dashboard could not be drawn for this commit. `reconciler status` shows the records.\n"
MAX_LINES, MAX_QUEUES = 25, 100
_MAX_LETTERS, _MAX_URL, _BAR = 300, 1000, 10
_OBSERVING = (
    "> **Observing only.** The reconciler runs with `--observe`: it starts and stops nothing. "
    "Expected starts say what it would do."
)
_LIKELY = "A likely start goes by how long similar jobs have run. "
_OBSERVED = " **Observing only** is what it did before: it started and stopped nothing."


def queue_page(name: str) -> str:
    """The path of a queue's page on the status branch."""
    return f"dashboard/queues/{name}.md"


class _Listing(NamedTuple):
    """The jobs that wait, or that run, in one queue."""

    first: list[list[Record]]
    """The lines that a page can show. Each is a job, or trials of one matrix."""
    lines: int
    """How many lines there are in all."""
    jobs: int


class Dashboard:
    """Draws the pages for one status commit.

    `record_path` gives the path of a job's record, to link to. The `folder` that methods take is that of the page being
    drawn, since links are relative. A queue's subtree is itself and the queues below it.
    """

    def __init__(self, records: Records, state: DashboardState, now: int, record_path: Callable[[str], str]) -> None:
        self._records, self._state, self._now, self._record_path = records, state, now, record_path
        shutdown = records.summary.shutdown
        absence = after_shutdown(shutdown) if shutdown else None
        self._why_no_start = why_no_start(absence)
        self._banner = _OBSERVING if records.summary.observing else ""
        if absence:
            before = _OBSERVED if records.summary.observing else ""
            self._banner = f"> **Nothing is reconciling.** {absence.message}{before}"
        self._used, self._attempts = used_by_queue(records), open_attempts(records)
        self._renames, self._concerns = records.renames(), concerns(records)
        self._subtree: dict[str, list[str]] = {name: [] for name in records.queues}
        for name in records.queues:
            for above in lineage(records, name):
                self._subtree[above].append(name)
        self._by_flavor = use_by_flavor(records, self._attempts)
        self._loads = user_loads(records)
        self._ranks = {job_id: rank for rank, job_id in enumerate(state.prospects)}
        running, waiting = defaultdict[str, list[Record]](list), defaultdict[str, list[Record]](list)
        queued = Phase.QUEUED
        for job in records.live.values():
            (waiting if job.phase is queued else running)[job.queue].append(job)
        self._running = {queue: self._listing(jobs) for queue, jobs in running.items()}
        self._waiting = {queue: self._listing(jobs) for queue, jobs in waiting.items()}

    def files(self) -> dict[str, str]:
        """The text of every page and of the chart, by path."""
        pages = {queue_page(name): self._queue_page(name) for name in self._records.queues}
        return pages | {FRONT_PAGE: self._front_page(), CHART: use_chart(self._state.samples, self._now)}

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

    def _front_page(self) -> str:
        summary = self._records.summary
        errors = [each for each in summary.diagnostics if each.severity == "error"]
        rows = [(_text(f"{each.file}:{each.line}"), _text(each.message)) for each in errors[:MAX_LINES]]
        return _page(
            "# Status",
            self._banner,
            f"As of {minute(self._now)} UTC, for commit {_text((summary.revision or 'none')[:12])}. "
            "The reconciler rewrites this page whenever a record changes.",
            self._attention(self._concerns),
            _section("Spec errors", ("Where", "Error"), rows, len(errors), "validate") if errors else "",
            self._queues(self._records.queues, ""),
            self._flavors(self._records.queues),
            self._schedules(None),
            self._reservations(),
            self._users(self._records.queues.keys()),
            f"![Use over time]({CHART})",
            *self._jobs({*self._running, *self._waiting, *(each.queue for each in self._state.endings)}, ""),
        )

    def _queue_page(self, name: str) -> str:
        """The page of one queue.

        It has no time of its own, so that Git stores nothing for a queue in which nothing happened.
        """
        queue, folder = self._records.queues[name].spec, posixpath.dirname(queue_page(name))
        return _page(
            f"# Queue {_text(name)}",
            self._banner,
            f"Namespace {_text(queue.namespace)}, declared in {_text(queue.file)}. "
            f"{_link('All queues', FRONT_PAGE, folder)}.",
            self._attention([each for each in self._concerns if each.queue in self._subtree[name]]),
            self._queues(self._subtree[name], folder),
            self._flavors(self._subtree[name]),
            self._schedules(self._subtree[name]),
            self._reservations(),
            self._users({*self._subtree[name], *lineage(self._records, name)}),
            *self._jobs(set(self._subtree[name]), folder),
        )

    def _attention(self, found: Sequence[Concern]) -> str:
        """The section on what needs a person. Its messages are not cut short, since they may end with a command."""
        rows = [(each.kind, markdown_text(each.message)) for each in found[:MAX_LINES]]
        return _section("Needs attention", ("What", "Details"), rows, len(found)) if rows else ""

    def _queues(self, queues: Iterable[str], folder: str) -> str:
        """The table of these queues, each below its parent."""
        names = sorted(queues, key=lambda name: lineage(self._records, name)[::-1])
        rows = [self._queue_cells(self._records.queues[name].spec, folder) for name in names[:MAX_QUEUES]]
        header = ("Queue", "In use", "Min", "Max", "Budget spent", "Running", "Waiting")
        return _section("Queues", header, rows, len(names))

    def _flavors(self, queues: Iterable[str]) -> str:
        """The table of what these queues use of each flavor. It is empty where there are no flavors."""
        names = sorted(queues, key=lambda name: lineage(self._records, name)[::-1])
        uses = [(name, use) for name in names for use in self._by_flavor[name]]
        rows = [
            (_text(name), _text(quota.name), *_quota_cells(quota, used), self._budget(name, quota.budget, quota.name))
            for name, (quota, used, _) in uses[:MAX_QUEUES]
        ]
        header = ("Queue", "Flavor", "In use", "Min", "Max", "Budget spent")
        return _section("Flavors", header, rows, len(uses)) if rows else ""

    def _schedules(self, queues: Collection[str] | None) -> str:
        """The table of the schedules in these queues, or in all, with the next to come first."""
        found = [
            (each.next_time(self._now) or LAST_INSTANT, key, each)
            for key, each in self._records.summary.schedules.items()
            if each.state != "removed" and (queues is None or each.queue in queues)
        ]
        cells = (
            schedule_cells(key, each, self._now, self._why_no_start) for _, key, each in nsmallest(MAX_LINES, found)
        )
        rows = [list(map(_text, row)) for row in cells]
        return _section("Schedules", SCHEDULE_COLUMNS, rows, len(found)) if rows else ""

    def _reservations(self) -> str:
        """The table of the reservations that are not over. Any of them may bear on any queue."""
        coming = [each for each in self._records.summary.reservations.values() if not each.is_over(self._now)]
        rows = [
            (*map(_text, reservation_cells(each)), "<br>".join(map(_text, self._state.in_the_way.get(each.name, ()))))
            for each in nsmallest(MAX_LINES, coming, key=attrgetter("start", "name"))
        ]
        return _section("Reservations", (*COLUMNS, "In its way"), rows, len(coming), "plan") if rows else ""

    def _users(self, queues: Collection[str]) -> str:
        """The table of users, for those of these queues that limit or order them. Each queue's largest are listed."""
        loads = [load for load in self._loads if load.queue.name in queues]
        by_queue = [list(group) for _, group in groupby(loads, key=lambda load: load.queue.name)]
        share = max(1, MAX_LINES // max(1, len(by_queue)))
        rows = [[_text(cell) for cell in load_cells(load)] for group in by_queue[:MAX_LINES] for load in group[:share]]
        return _section("Users", ("User", "Queue", "In use", "Running", "Waiting"), rows, len(loads)) if rows else ""

    def _queue_cells(self, queue: Queue, folder: str) -> tuple[str, ...]:
        used, subtree = self._used[queue.name], self._subtree[queue.name]
        name = _link(" / ".join(lineage(self._records, queue.name)[::-1]), queue_page(queue.name), folder)
        numbers = (
            f"{sum(listings[each].jobs for each in subtree if each in listings):,}"
            for listings in (self._running, self._waiting)
        )
        state = self._records.queues[queue.name].state
        return (
            name if state == "open" else f"{name} ({state})",
            *_quota_cells(queue, used),
            self._budget(queue.name, queue.budget),
            *numbers,
        )

    def _budget(self, queue: str, budget: Budget | None, flavor: str = "") -> str:
        """How much a queue's subtree has spent in the budget's period, in one flavor or in all, as of now."""
        if budget is None:
            return ""
        window, subtree = bounds(budget.period, self._now), self._subtree[queue]
        records = (self._records.queues[name] for name in subtree)
        past = (
            use.of(flavor).spent.get(budget.period) for each in records for use in (each.past, *each.former.values())
        )
        spent = total(each.amounts for each in past if each and each.since == window[0])
        for attempt in self._attempts:
            if self._renames.get(attempt.queue, attempt.queue) in subtree and flavor in ("", attempt.flavor):
                add_into(spent, used(attempt, window, self._now))
        parts = (
            f"{describe_hours(name, spent.get(name, 0))} of {describe_hours(name, hours * HOUR)} {name} hours"
            for name, hours in sorted(budget.hours.items())
        )
        return f"{'<br>'.join(map(_text, parts))} this {budget.period}"

    def _jobs(self, queues: set[str], folder: str) -> Iterable[str]:
        """The sections on the jobs of these queues: running, waiting and recently ended."""

        def listed(title: str, header: Sequence[str], listings: dict[str, _Listing]) -> str:
            own = [listings[queue] for queue in queues & listings.keys()]
            cells = self._waiting_cells if listings is self._waiting else _running_cells
            lines = nsmallest(MAX_LINES, (line for each in own for line in each.first), key=self._order)
            rows = [(self._name(jobs[0], len(jobs), folder), _text(jobs[0].queue), *cells(jobs)) for jobs in lines]
            likely = [self._likely(jobs) for jobs in lines] if listings is self._waiting else []
            if any(likely):
                header = (*header, "Likely start")
                rows = [(*row, cell) for row, cell in zip(rows, likely, strict=True)]
            if are_users_shown(self._records, (jobs[0] for jobs in lines)):
                header = (*header, "User")
                rows = [(*row, _text(user_of(jobs[0]))) for row, jobs in zip(rows, lines, strict=True)]
            return _section(title, ("Job", "Queue", *header), rows, sum(each.lines for each in own))

        yield listed("Running", ("Phase", "Holds", "Since", "Logs"), self._running)
        yield listed("Waiting", ("Why", "Expected start"), self._waiting)
        if self._state.estimated_at is not None and queues & self._waiting.keys() and not self._why_no_start:
            yield (
                f"Estimated at {minute(self._state.estimated_at)} UTC, with every job taking its whole time limit. "
                f"{_LIKELY if any(each.likely for each in self._state.prospects.values()) else ''}"
                "`reconciler explain JOB` looks further ahead, and says why a start is unknown."
            )
        yield self._open_ended(queues, folder)
        endings = [each for each in self._state.endings if each.queue in queues][:MAX_LINES]
        rows = [(self._name(each, each.count, folder), *_ending_cells(each)) for each in endings]
        yield _section("Recent outcomes", ("Job", "Queue", "Outcome", "Ended", "Logs"), rows, len(rows))

    def _open_ended(self, queues: set[str], folder: str) -> str:
        """The section that names the jobs with no time limit that blocked jobs wait for. Empty if there is none."""
        live, rows = self._records.live, []
        for job_id, forecast in self._state.prospects.items():
            job = live.get(job_id)
            names = [self._name(live[each], 1, folder) for each in forecast.awaited if each in live]
            if job and job.phase is Phase.QUEUED and job.queue in queues and names:
                if more := forecast.awaited_count - len(forecast.awaited):
                    names.append(f"and {more:,} more")
                rows.append((self._name(job, 1, folder), _text(job.queue), ", ".join(names)))
        if not rows:
            return ""
        header = ("Job", "Queue", "Waits for these jobs with no time limit")
        return _section("Backfill reservations with no known time", header, rows[:MAX_LINES], len(rows))

    def _waiting_cells(self, jobs: Sequence[Record]) -> tuple[str, ...]:
        job, forecast = jobs[0], self._state.prospects.get(jobs[0].id)
        message = forecast.message if forecast and forecast.reason == job.reason else job.message
        start = minute(forecast.start) if forecast and forecast.start is not None else "unknown"
        why = reason_text(job.reason, message) or "nothing is in its way"
        if self._why_no_start:
            return _text(why), f"none: {self._why_no_start}"
        return _text(why), f"first: {start}" if len(jobs) > 1 else start

    def _likely(self, jobs: Sequence[Record]) -> str:
        forecast = self._state.prospects.get(jobs[0].id)
        if self._why_no_start or forecast is None or forecast.likely is None:
            return ""
        return f"first: {minute(forecast.likely)}" if len(jobs) > 1 else minute(forecast.likely)

    def _name(self, job: Record | Ending, number: int, folder: str) -> str:
        """A link to a job's record, which names the matrix if the line stands for several trials."""
        link = _link(job.parent if number > 1 else job.id, self._record_path(job.id), folder)
        if isinstance(job, Record) and job.session:
            return f"{link} (session)"
        if isinstance(job, Record) and job.is_opportunistic and number == 1:
            return f"{link} (opportunistic)"
        return f"{link} ({count(number, 'trial')})" if number > 1 else link


def _quota_cells(quota: Queue | FlavorQuota, used: Resources) -> tuple[str, ...]:
    """What is in use, the min and the max, each with a line for each resource."""
    shown = resources_to_show(quota, used)
    uses = (_bar(used.get(r, 0), quota.max.get(r)) + _text(describe(r, used.get(r, 0))) for r in shown)
    limits = ([format_quantity(r, each[r]) if r in each else "-" for r in shown] for each in (quota.min, quota.max))
    return tuple("<br>".join(lines) for lines in (uses, *limits))


def _running_cells(jobs: Sequence[Record]) -> tuple[str, ...]:
    first, phases = jobs[0], sorted(Counter(job.phase for job in jobs).items())
    alone = with_detail(first.phase, first.reason, first.message)
    phase = alone if len(jobs) == 1 else ", ".join(f"{number:,} {phase}" for phase, number in phases)
    holds = _accelerators_or_all(total(job.attempts[-1].requests for job in jobs if job.attempts))
    flavors = ", ".join(sorted({flavor_of(job) for job in jobs} - {""}))
    held = f"{amounts(holds)} ({flavors})" if flavors else amounts(holds)
    return _text(phase), _text(held), minute(min(map(_started, jobs))), _logs(first.log_url)


def _ending_cells(ending: Ending) -> tuple[str, ...]:
    outcome = with_detail(ending.phase, ending.reason, ending.message if ending.count == 1 else "")
    return _text(ending.queue), _text(outcome), minute(ending.at), _logs(ending.log_url)


def _started(job: Record) -> int:
    return job.attempts[-1].start if job.attempts else job.first_seen


def _accelerators_or_all(resources: Resources) -> Resources:
    return {name: amount for name, amount in resources.items() if is_accelerator(name)} or resources


def _bar(used: int, limit: int | None) -> str:
    return f"`{bar(used, used, limit, _BAR)}` " if limit else ""


def _section(title: str, header: Sequence[str], rows: Sequence[Sequence[str]], of: int, verb: str = "status") -> str:
    """A titled table. If the rows are only some of `of`, it names the command that shows the rest."""
    if not rows:
        return f"## {title}\n\nNone."
    more = f"\n\nAnd {of - len(rows):,} more: see `reconciler {verb}`." if of > len(rows) else ""
    return f"## {title}\n\n{markdown_table(header, rows)}{more}"


def _page(*parts: str) -> str:
    return "\n\n".join(filter(None, parts)) + "\n"


def _text(text: str) -> str:
    return markdown_text(text if len(text) <= _MAX_LETTERS else f"{text[:_MAX_LETTERS]}…")


@lru_cache(maxsize=8192)
def _link(text: str, path: str, folder: str) -> str:
    """A relative link from a page in `folder`.

    It is cached, since links are the dearest part of a page and the next commit has nearly the same ones.
    """
    return f"[{_text(text)}]({quote(posixpath.relpath(f'/{path}', f'/{folder}'))})"


def _logs(url: str) -> str:
    """The link to a job's logs. It is empty unless the URL is a web address of a sensible length."""
    if not url.startswith(("http://", "https://")) or len(url) > _MAX_URL:
        return ""
    # Markdown would read `&copy;` and the like in an address as a letter.
    return f"[logs]({quote(url, safe='%/:?#=&@+,;!$*~').replace('&', '&amp;')})"
