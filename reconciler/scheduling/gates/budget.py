"""Budgets: what each queue has spent and reserved of its resource-hours, and whether a job fits in the rest.

Amounts here are thousandths of a resource times seconds, which keeps them exact.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple, get_args

from reconciler.model.periods import Period, bounds, overlap
from reconciler.model.phases import Reason
from reconciler.model.quantities import Resources, add_into, describe_hours, total
from reconciler.model.queues import Budget, Queue
from reconciler.model.records import PastUse, Spent
from reconciler.model.times import HOUR, format_instant
from reconciler.scheduling.quota import QuotaTree
from reconciler.scheduling.types import Allocation, Option, PendingJob, Wait

Window = tuple[int, int]


def with_spending(spent: Mapping[Period, Spent], requests: Resources, start: int, end: int) -> dict[Period, Spent]:
    """Every kind of period is counted, so a budget that is added later knows what went before."""
    result = dict(spent)
    for period in get_args(Period):
        window, before = bounds(period, end), spent.get(period)
        if before is None or before.since <= window[0]:
            amounts = dict(before.amounts) if before and before.since == window[0] else {}
            add_into(amounts, requests, overlap(start, end, window))
            result[period] = Spent(window[0], amounts)
    return result


def combined(first: Mapping[Period, Spent], second: Mapping[Period, Spent]) -> dict[Period, Spent]:
    result = dict(first)
    for period, spent in second.items():
        if (other := result.get(period)) is None or other.since < spent.since:
            result[period] = spent
        elif other.since == spent.since:
            result[period] = Spent(spent.since, total((other.amounts, spent.amounts)))
    return result


class _Overrun(NamedTuple):
    queue: Queue
    budget: Budget
    resource: str
    window: Window
    needed: int
    left: int


class Budgets:
    job_fields: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self, tree: QuotaTree, allocations: Sequence[Allocation], past: Mapping[str, PastUse], now: int
    ) -> None:
        self._tree, self._past, self._now = tree, past, now
        self._allocations = allocations
        self._runs = [
            (job.queue, job.requests, job.start, now if job.terminating else max(now, job.end or now))
            for job in (allocations if tree.has_budgets else ())
        ]
        self._committed: dict[tuple[str, Window], dict[str, int]] = {}
        self._verdicts: dict[Option, _Overrun | None] = {}

    def add(self, allocation: Allocation) -> None:
        if self._tree.has_budgets:
            end, names = allocation.end or self._now, {q.name for q in self._tree.chain(allocation.queue)}
            self._runs.append((allocation.queue, allocation.requests, self._now, end))
            for (name, window), amounts in self._committed.items():
                add_into(amounts, allocation.requests, overlap(self._now, end, window) * (name in names))
            self._verdicts.clear()

    def committed(self, queue: str, period: Period, window: Window) -> Resources:
        """Spent in the window, or reserved by running jobs up to their limits, by the queue and those below it."""
        if (amounts := self._committed.get((queue, window))) is None:
            amounts = self._committed[queue, window] = {}
            tree = self._tree
            family = {name for name in tree.queues if any(link.name == queue for link in tree.chain(name))}
            for past in (self._past[name] for name in family & self._past.keys()):
                if (spent := past.spent.get(period)) and spent.since == window[0]:
                    add_into(amounts, spent.amounts)
            for name, requests, start, end in self._runs:
                add_into(amounts, requests, overlap(start, end, window) * (name in family))
        return amounts

    def check(self, job: PendingJob, option: Option) -> Wait | None:
        return self.explain(option)

    def holders(self, job: PendingJob, reason: str) -> list[Allocation] | None:
        if reason != Reason.BUDGET_EXCEEDED:
            return None
        chain = self._tree.chain
        budgeted = {queue.name for option in job.options for queue in chain(option.queue) if queue.budget}
        return [each for each in self._allocations if any(queue.name in budgeted for queue in chain(each.queue))]

    def opens_at(self) -> int | None:
        """When the clock alone may let in a job that was refused: once enough of its run falls in the next period."""
        times = []
        for option, overrun in self._verdicts.items():
            if overrun and not _is_hopeless(option, overrun):
                end = bounds(overrun.budget.period, self._now)[1]
                early = max(0, overrun.left) // option.gang.requests[overrun.resource]
                times.append(end - early if overrun.window[1] == end else end)
        return min(times, default=None)

    def explain(self, option: Option) -> Wait | None:
        if not self._tree.has_budgets or (overrun := self._overrun(option)) is None:
            return None
        queue, budget, resource, window, needed, left = overrun
        has = (
            f"{describe_hours(resource, max(0, left))} of its {describe_hours(resource, budget.hours[resource] * HOUR)}"
        )
        message = (
            f"it needs {describe_hours(resource, needed)} {resource} hours before {format_instant(window[1])}, "
            f"and queue {queue.name} has {has} left: {describe_hours(resource, needed - left)} short"
        )
        return Wait(Reason.BUDGET_EXCEEDED, message)

    def _overrun(self, option: Option) -> _Overrun | None:
        if option not in self._verdicts:
            self._verdicts[option] = next(self._overruns(option), None)
        return self._verdicts[option]

    def _overruns(self, option: Option) -> Iterator[_Overrun]:
        end = self._now + (option.time_limit or 0)
        for queue in self._tree.chain(option.queue):
            time = self._now
            while queue.budget and time < end:
                window = bounds(queue.budget.period, time)
                committed = self.committed(queue.name, queue.budget.period, window)
                for resource, hours in queue.budget.hours.items():
                    needed = option.gang.requests.get(resource, 0) * overlap(self._now, end, window)
                    if needed > max(0, left := hours * HOUR - committed.get(resource, 0)):
                        yield _Overrun(queue, queue.budget, resource, window, needed, left)
                time = window[1]


def _is_hopeless(option: Option, overrun: _Overrun) -> bool:
    """Whether no waiting helps: it spends faster than the budget comes, and for longer than two periods' worth."""
    rate, whole = option.gang.requests[overrun.resource], overrun.budget.hours[overrun.resource] * HOUR
    affordable = whole // rate
    return overrun.window[1] - overrun.window[0] > affordable and (option.time_limit or 0) > 2 * affordable
