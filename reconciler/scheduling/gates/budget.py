"""The gate for budgets: what each account has spent and reserved of its resource-hours, and whether a job fits.

Amounts here are thousandths of a resource times seconds, which keeps them exact.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple, get_args

from reconciler.model.phases import Reason
from reconciler.model.quantities import Resources, add_into, describe_hours, times, total
from reconciler.model.records import PastUse, Spent
from reconciler.model.times import HOUR, Period, bounds, format_instant, overlap
from reconciler.scheduling.quota import Account, QuotaTree
from reconciler.scheduling.types import Allocation, Option, PendingJob, Refusal, Wait

Window = tuple[int, int]
"""The start of one calendar period, and the start of the next."""

_PERIODS_CHECKED = 10
"""Among this many periods is a whole one of the greatest length, and no later one has more reserved in it."""


def spending(requests: Resources, start: int, end: int) -> dict[Period, Spent]:
    """What one run spent in the period in which it ended.

    Every kind of period is counted, so a budget that is added later knows what went before.
    """
    windows = {period: bounds(period, end) for period in get_args(Period)}
    return {period: Spent(each[0], times(requests, overlap(start, end, each))) for period, each in windows.items()}


def combined(first: Mapping[Period, Spent], second: Mapping[Period, Spent]) -> dict[Period, Spent]:
    """The sum of two totals. Where they are of different periods, only the later one counts."""
    result = dict(first)
    for period, spent in second.items():
        if period not in first or first[period].since < spent.since:
            result[period] = spent
        elif first[period].since == spent.since:
            result[period] = Spent(spent.since, total((first[period].amounts, spent.amounts)))
    return result


class _Overrun(NamedTuple):
    """How far a job would go over one account's budget of one resource in one period."""

    account: Account
    resource: str
    window: Window
    budget: int
    needed: int
    left: int
    """It is negative if the queue is over its budget already."""
    opens_at: int | None
    """When the clock alone may let the job in."""

    def wait(self) -> Wait:
        amounts = (self.needed, max(0, self.left), self.budget, self.needed - self.left)
        needed, left, budget, short = (describe_hours(self.resource, amount) for amount in amounts)
        return Wait(
            Reason.BUDGET_EXCEEDED,
            f"it needs {needed} {self.resource} hours before {format_instant(self.window[1])}, "
            f"and {self.account} has {left} of its {budget} left: {short} short",
        )


class Budgets:
    """Lets a job start only if its whole time limit fits every budget above it, in each period that it would touch."""

    job_fields: ClassVar[tuple[str, ...]] = ()

    def __init__(self, tree: QuotaTree, allocations: Sequence[Allocation], past: Mapping[str, PastUse], now: int):
        self._tree, self._allocations, self._past, self._now = tree, list(allocations), past, now
        self._committed: dict[tuple[Account, Window], dict[str, int]] = {}
        """What each account has spent or reserved in each window that has been asked about."""
        self._overruns: dict[Option, _Overrun | None] = {}
        """The answer for each option that has been asked about since a job was last added."""

    def refusal(self, job: PendingJob, option: Option) -> Refusal | None:
        overrun = self._first_overrun(option) if self._tree.has_budgets else None
        return overrun.wait if overrun else None

    def explain(self, option: Option) -> Wait | None:
        """Why a run from now to the option's time limit does not fit a budget, or None if it fits them all."""
        overrun = self._first_overrun(option)
        return overrun.wait() if overrun else None

    def add(self, allocation: Allocation) -> None:
        self._allocations.append(allocation)
        accounts = self._tree.accounts(allocation.queue, allocation.flavor)
        for (account, window), amounts in self._committed.items():
            if account in accounts:
                add_into(amounts, allocation.requests, self._seconds(allocation, window))
        self._overruns.clear()

    def opens_at(self) -> int | None:
        return min((each.opens_at for each in self._overruns.values() if each and each.opens_at), default=None)

    def holders(self, job: PendingJob, reason: str) -> list[Allocation] | None:
        """The jobs that have reserved some of a budget that this job draws on in any of its queues."""
        if reason != Reason.BUDGET_EXCEEDED:
            return None
        accounts = self._tree.accounts
        budgeted = {account for option in job.options for account in accounts(*option.line) if account.budget}
        return [each for each in self._allocations if not budgeted.isdisjoint(accounts(each.queue, each.flavor))]

    def _first_overrun(self, option: Option) -> _Overrun | None:
        if option not in self._overruns:
            self._overruns[option] = next(self._all_overruns(option), None)
        return self._overruns[option]

    def _all_overruns(self, option: Option) -> Iterator[_Overrun]:
        """Each budget, period and resource that the option would go over, the nearest queue first."""
        end = self._now + (option.time_limit or 0)
        for account in self._tree.accounts(option.queue, option.flavor):
            time = self._now
            for _ in range(_PERIODS_CHECKED):
                if account.budget is None or time >= end:
                    break
                window = bounds(account.budget.period, time)
                committed = self._committed_in(account, account.budget.period, window)
                for resource, hours in account.budget.hours.items():
                    rate, budget = option.gang.requests.get(resource, 0), hours * HOUR
                    needed, left = rate * overlap(self._now, end, window), budget - committed.get(resource, 0)
                    if needed > max(0, left):
                        opens_at = self._retry_at(option, account.budget.period, window, budget // rate, left // rate)
                        yield _Overrun(account, resource, window, budget, needed, left, opens_at)
                time = window[1]

    def _retry_at(self, option: Option, period: Period, window: Window, affordable: int, left: int) -> int | None:
        """When enough of a refused job's run falls in the next period for it to be worth another try.

        A whole budget pays for `affordable` seconds of the job, and what is left in the window for `left`. No waiting
        helps a job that spends faster than the budget comes, and for longer than two periods pay for.
        """
        if window[1] - window[0] > affordable and (option.time_limit or 0) > 2 * affordable:
            return None
        end = bounds(period, self._now)[1]
        return end - max(0, left) if window[1] == end else end

    def _committed_in(self, account: Account, period: Period, window: Window) -> Resources:
        """What the account's jobs have spent in the window, or have reserved while they run."""
        if (account, window) not in self._committed:
            amounts = self._committed[account, window] = {}
            subtree = {name for name in self._tree.queues if account in self._tree.accounts(name, account.flavor)}
            for name in subtree & self._past.keys():
                spent = self._past[name].of(account.flavor).spent.get(period)
                if spent and spent.since == window[0]:
                    add_into(amounts, spent.amounts)
            for job in self._allocations:
                if job.queue in subtree and account.flavor in ("", job.flavor):
                    add_into(amounts, job.requests, self._seconds(job, window))
        return self._committed[account, window]

    def _seconds(self, job: Allocation, window: Window) -> int:
        """For how long a job counts in the window. That is up to its time limit, unless it is terminating."""
        return overlap(job.start, self._now if job.terminating else max(self._now, job.end or self._now), window)
