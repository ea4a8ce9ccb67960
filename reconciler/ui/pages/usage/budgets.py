"""Each budget, with what has been spent of it in its present period."""

from typing import NamedTuple

from reconciler.model.quantities import describe_hours
from reconciler.model.times import HOUR, Period, bounds
from reconciler.reports.status.budgets import spent_by
from reconciler.reports.status.lineage import lineage
from reconciler.reports.status.records import open_attempts
from reconciler.ui.reading import Reading


class BudgetRow(NamedTuple):
    """One resource of one budget. Amounts are in thousandths times seconds."""

    queue: str
    flavor: str
    resource: str
    period: Period
    window: tuple[int, int]
    spent: int
    limit: int

    @property
    def text(self) -> str:
        return f"{describe_hours(self.resource, self.spent)} of {describe_hours(self.resource, self.limit)}"

    @property
    def share(self) -> float:
        return self.spent / self.limit if self.limit else 1


def budget_rows(reading: Reading) -> list[BudgetRow]:
    """The index of the budgets, the most spent first."""
    records, attempts, rows = reading.records, open_attempts(reading.records), []
    subtrees: dict[str, set[str]] = {name: set() for name in records.queues}
    for name in records.queues:
        for above in lineage(records, name):
            subtrees[above].add(name)
    for name, queue in records.queues.items():
        for flavor, budget in (("", queue.spec.budget), *((each.name, each.budget) for each in queue.spec.flavors)):
            if budget is None:
                continue
            spent = spent_by(subtrees[name], flavor, budget.period, records, attempts, reading.now)
            window = bounds(budget.period, reading.now)
            rows += [
                BudgetRow(name, flavor, resource, budget.period, window, spent.get(resource, 0), hours * HOUR)
                for resource, hours in budget.hours.items()
            ]
    return sorted(rows, key=lambda row: (-row.share, row))
