"""The status branch's pages, in Markdown that any Git host shows: which sections each has, and in what order."""

import posixpath
from collections.abc import Callable, Collection, Sequence
from heapq import nsmallest
from operator import attrgetter

from reconciler.model.absence import after_shutdown, why_no_start
from reconciler.model.attention import Concern, concerns
from reconciler.model.records import Records
from reconciler.model.times import LAST_INSTANT
from reconciler.model.views import DashboardState
from reconciler.reports.charts.usage import use_chart
from reconciler.reports.dashboard.jobs import JobSections
from reconciler.reports.dashboard.markdown import MAX_LINES, cell, link, page, section
from reconciler.reports.dashboard.queues import QueueSections, queue_page
from reconciler.reports.escaping import markdown_text
from reconciler.reports.reservations import COLUMNS, reservation_cells
from reconciler.reports.schedules import COLUMNS as SCHEDULE_COLUMNS
from reconciler.reports.schedules import schedule_cells
from reconciler.reports.status.lineage import lineage
from reconciler.reports.text import count, minute

FRONT_PAGE, CHART = "README.md", "dashboard/use.svg"
NOT_DRAWN = "# Status\n\nThe dashboard could not be drawn for this commit. `reconciler status` shows the records.\n"
_OBSERVING = (
    "> **Observing only.** The reconciler runs with `--observe`: it starts and stops nothing. "
    "Expected starts say what it would do."
)
_NO_JOBS = "No job runs or waits."
_OBSERVED = " **Observing only** is what it did before: it started and stopped nothing."


class Dashboard:
    """Draws the pages for one status commit. `record_path` gives the path of a job's record, to link to."""

    def __init__(self, records: Records, state: DashboardState, now: int, record_path: Callable[[str], str]) -> None:
        self._records, self._state, self._now = records, state, now
        shutdown = records.summary.shutdown
        absence = after_shutdown(shutdown) if shutdown else None
        self._why_no_start = why_no_start(absence)
        self._banner = _OBSERVING if records.summary.observing else ""
        if absence:
            before = _OBSERVED if records.summary.observing else ""
            self._banner = f"> **Nothing is reconciling.** {absence.message}{before}"
        self._concerns = concerns(records)
        self._jobs = JobSections(records, state, record_path, self._why_no_start)
        self._queues = QueueSections(records, self._jobs, now)

    def files(self) -> dict[str, str]:
        """The text of every page and of the chart, by path."""
        pages = {queue_page(name): self._queue_page(name) for name in self._records.queues}
        return pages | {FRONT_PAGE: self._front_page(), CHART: use_chart(self._state.samples, self._now)}

    def _front_page(self) -> str:
        """The front page, which leads with what needs attention and what runs."""
        summary, with_jobs, busy = self._records.summary, self._jobs.queues(), self._queues.busy()
        errors = [each for each in summary.diagnostics if each.severity == "error"]
        rows = [(cell(f"{each.file}:{each.line}"), cell(each.message)) for each in errors[:MAX_LINES]]
        return page(
            "# Status",
            self._banner,
            f"{self._headline(len(errors))} As of {minute(self._now)} UTC.",
            self._jobs.failures(self._now),
            self._attention(self._concerns),
            section("Spec errors", ("Where", "Error"), rows, len(errors), "validate") if errors else "",
            *(self._jobs.live(with_jobs, "") if self._records.live else ()),
            self._queues.with_idle_folded(busy),
            self._queues.flavors(busy),
            self._queues.users(self._records.queues.keys()),
            f"![Use over time]({CHART})",
            self._reservations(),
            self._schedules(None),
            self._jobs.outcomes(with_jobs, ""),
            f"The reconciler rewrites this page whenever a record changes. It shows commit "
            f"{cell((summary.revision or 'none')[:12])}, and its times are in UTC. "
            "For a timeline, the nodes and a search of all jobs, run `reconciler ui` in a clone.",
        )

    def _headline(self, errors: int) -> str:
        """How many things need attention, and how many jobs run and wait."""
        running, waiting = self._jobs.numbers(self._jobs.queues())
        jobs = f"{count(running, 'job')} running, {waiting:,} waiting." if running or waiting else _NO_JOBS
        problems = [f"{count(len(self._concerns), 'problem')} in the cluster"] if self._concerns else []
        if errors:
            problems.append(count(errors, "spec error"))
        return f"**Needs attention: {' and '.join(problems)}.** {jobs}" if problems else f"**{jobs}**"

    def _queue_page(self, name: str) -> str:
        """The page of one queue.

        It has no time of its own, so that Git stores nothing for a queue in which nothing happened.
        """
        queue, folder = self._records.queues[name].spec, posixpath.dirname(queue_page(name))
        subtree = self._queues.subtree[name]
        return page(
            f"# Queue {cell(name)}",
            self._banner,
            f"Namespace {cell(queue.namespace)}, declared in {cell(queue.file)}. "
            f"{link('All queues', FRONT_PAGE, folder)}.",
            self._attention([each for each in self._concerns if each.queue in subtree]),
            self._queues.table(subtree, folder),
            self._queues.flavors(subtree),
            self._schedules(subtree),
            self._reservations(),
            self._queues.users({*subtree, *lineage(self._records, name)}),
            *self._jobs.live(set(subtree), folder),
            self._jobs.outcomes(set(subtree), folder),
        )

    def _attention(self, found: Sequence[Concern]) -> str:
        """The section on what needs a person. Its messages are not cut short, since they may end with a command."""
        rows = [(each.kind, markdown_text(each.message)) for each in found[:MAX_LINES]]
        return section("Needs attention", ("What", "Details"), rows, len(found)) if rows else ""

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
        rows = [list(map(cell, row)) for row in cells]
        return section("Schedules", SCHEDULE_COLUMNS, rows, len(found)) if rows else ""

    def _reservations(self) -> str:
        """The table of the reservations that are not over. Any of them may bear on any queue."""
        coming = [each for each in self._records.summary.reservations.values() if not each.is_over(self._now)]
        rows = [
            (*map(cell, reservation_cells(each)), "<br>".join(map(cell, self._state.in_the_way.get(each.name, ()))))
            for each in nsmallest(MAX_LINES, coming, key=attrgetter("start", "name"))
        ]
        return section("Reservations", (*COLUMNS, "In its way"), rows, len(coming), "plan") if rows else ""
