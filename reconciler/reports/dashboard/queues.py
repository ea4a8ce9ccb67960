"""The dashboard's sections on queues: their use against their quota, by flavor and by user."""

from collections.abc import Collection, Iterable
from itertools import groupby

from reconciler.model.quantities import (
    Resources,
    describe,
    describe_hours,
    format_quantity,
)
from reconciler.model.queues import Budget, FlavorQuota, Queue
from reconciler.model.records import Records
from reconciler.model.times import HOUR
from reconciler.reports.dashboard.jobs import JobSections
from reconciler.reports.dashboard.markdown import MAX_LINES, cell, link, section, series
from reconciler.reports.parts import resources_to_show
from reconciler.reports.status.budgets import spent_by
from reconciler.reports.status.flavors import use_by_flavor
from reconciler.reports.status.lineage import lineage
from reconciler.reports.status.records import open_attempts, used_by_queue
from reconciler.reports.status.users import load_cells, user_loads
from reconciler.reports.text import bar, count

MAX_QUEUES = 100
_BAR = 10


def queue_page(name: str) -> str:
    """The path of a queue's page on the status branch."""
    return f"dashboard/queues/{name}.md"


class QueueSections:
    """Draws the sections on queues. A queue's subtree is itself and the queues below it."""

    def __init__(self, records: Records, jobs: JobSections, now: int) -> None:
        self._records, self._jobs, self._now = records, jobs, now
        self._used, self._attempts = used_by_queue(records), open_attempts(records)
        self.subtree: dict[str, list[str]] = {name: [] for name in records.queues}
        for name in records.queues:
            for above in lineage(records, name):
                self.subtree[above].append(name)
        self._by_flavor = use_by_flavor(records, self._attempts)
        self._loads = user_loads(records)

    def busy(self) -> set[str]:
        """The queues in whose subtree a job runs or waits, or anything is in use."""
        return {
            name
            for name, subtree in self.subtree.items()
            if any(self._jobs.numbers(subtree)) or any(self._used[name].values())
        }

    def with_idle_folded(self, busy: set[str]) -> str:
        """The front page's section: a table of the busy queues, and one line for all the others."""
        if not self._records.queues:
            return "## Queues\n\nNone. Declare a Queue on the default branch: `reconciler init` writes one."
        idle = sorted(self._records.queues.keys() - busy)
        names = [self._name(name, name, "") for name in idle[:MAX_QUEUES]]
        line = f"**{count(len(idle), 'idle queue')}:** {series(names, len(idle))}." if idle else ""
        return "\n\n".join(filter(None, (self.table(busy, "") if busy else "## Queues", line)))

    def table(self, queues: Iterable[str], folder: str) -> str:
        """The table of these queues, each below its parent."""
        names = sorted(queues, key=lambda name: lineage(self._records, name)[::-1])
        rows = [self._queue_cells(self._records.queues[name].spec, folder) for name in names[:MAX_QUEUES]]
        header = ("Queue", "In use", "Min", "Max", "Budget spent", "Running", "Waiting")
        return section("Queues", header, rows, len(names))

    def flavors(self, queues: Iterable[str]) -> str:
        """The table of what these queues use of each flavor. It is empty where there are no flavors."""
        names = sorted(queues, key=lambda name: lineage(self._records, name)[::-1])
        uses = [(name, use) for name in names for use in self._by_flavor[name]]
        rows = [
            (cell(name), cell(quota.name), *_quota_cells(quota, used), self._budget(name, quota.budget, quota.name))
            for name, (quota, used, _) in uses[:MAX_QUEUES]
        ]
        header = ("Queue", "Flavor", "In use", "Min", "Max", "Budget spent")
        return section("Flavors", header, rows, len(uses)) if rows else ""

    def users(self, queues: Collection[str]) -> str:
        """The table of users, for those of these queues that limit or order them. Each queue's largest are listed."""
        loads = [load for load in self._loads if load.queue.name in queues]
        by_queue = [list(group) for _, group in groupby(loads, key=lambda load: load.queue.name)]
        share = max(1, MAX_LINES // max(1, len(by_queue)))
        rows = [[cell(text) for text in load_cells(load)] for group in by_queue[:MAX_LINES] for load in group[:share]]
        return section("Users", ("User", "Queue", "In use", "Running", "Waiting"), rows, len(loads)) if rows else ""

    def _queue_cells(self, queue: Queue, folder: str) -> tuple[str, ...]:
        return (
            self._name(queue.name, " / ".join(lineage(self._records, queue.name)[::-1]), folder),
            *_quota_cells(queue, self._used[queue.name]),
            self._budget(queue.name, queue.budget),
            *(f"{number:,}" for number in self._jobs.numbers(self.subtree[queue.name])),
        )

    def _name(self, queue: str, text: str, folder: str) -> str:
        """A link to a queue's page, with its state unless it is open."""
        name, state = link(text, queue_page(queue), folder), self._records.queues[queue].state
        return name if state == "open" else f"{name} ({state})"

    def _budget(self, queue: str, budget: Budget | None, flavor: str = "") -> str:
        """How much a queue's subtree has spent in the budget's period, in one flavor or in all, as of now."""
        if budget is None:
            return ""
        spent = spent_by(self.subtree[queue], flavor, budget.period, self._records, self._attempts, self._now)
        parts = (
            f"{describe_hours(name, spent.get(name, 0))} of {describe_hours(name, hours * HOUR)} {name} hours"
            for name, hours in sorted(budget.hours.items())
        )
        return f"{'<br>'.join(map(cell, parts))} this {budget.period}"


def _quota_cells(quota: Queue | FlavorQuota, used: Resources) -> tuple[str, ...]:
    """What is in use, the min and the max, each with a line for each resource."""
    shown = resources_to_show(quota, used)
    uses = (_bar(used.get(r, 0), quota.max.get(r)) + cell(describe(r, used.get(r, 0))) for r in shown)
    limits = ([format_quantity(r, each[r]) if r in each else "-" for r in shown] for each in (quota.min, quota.max))
    return tuple("<br>".join(lines) for lines in (uses, *limits))


def _bar(used: int, limit: int | None) -> str:
    return f"`{bar(used, used, limit, _BAR)}` " if limit else ""
