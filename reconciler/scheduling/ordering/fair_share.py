"""Fair share: how far each queue is above its guarantee, now and of late.

Past use is an exponentially decayed average, so one number per resource stands for all of a queue's history.
A job with a flavor competes with the queue's share of that flavor.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from heapq import nlargest

from reconciler.model.quantities import Resources, is_accelerator
from reconciler.model.queues import Queue, whole_guarantee
from reconciler.model.records import PastUse
from reconciler.model.times import DAY
from reconciler.model.users import user_key
from reconciler.scheduling.gates.budget import combined, spending
from reconciler.scheduling.quota import Account, QuotaUsage
from reconciler.scheduling.types import Allocation, Line, SchedulerInput

HALF_LIFE = 7 * DAY
MAX_USERS = 200
"""For how many users a queue keeps the past use. Those who were active longest ago are dropped first."""
_FORGOTTEN_AFTER = 10 * HALF_LIFE


def decay(seconds: int) -> float:
    """The weight that usage from so many seconds ago still has."""
    return math.pow(0.5, seconds / HALF_LIFE) if seconds > 0 else 1.0


def with_attempt(past: PastUse, requests: Resources, start: int, end: int, flavor: str = "", user: str = "") -> PastUse:
    """A queue's past use with one more attempt added, which held these requests from `start` to `end`."""
    at = max(past.at, end)
    weight = decay(at - end) - decay(at - start)
    amounts = {resource: amount * weight for resource, amount in requests.items()}
    use = PastUse(amounts, at, spending(requests, start, end))
    users = {user_key(user): PastUse(amounts, at)}
    return together(past, replace(use, flavors={flavor: use} if flavor else {}, users=users))


def together(first: PastUse, second: PastUse) -> PastUse:
    """The sum of two past uses, as of the later of their times."""
    at, amounts = max(first.at, second.at), defaultdict[str, float](float)
    for past in (first, second):
        for resource, amount in past.amounts.items():
            amounts[resource] += amount * decay(at - past.at)
    flavors = {**first.flavors, **{name: together(first.of(name), use) for name, use in second.flavors.items()}}
    return PastUse(dict(amounts), at, combined(first.spent, second.spent), flavors, _users(first, second, at))


def _users(first: PastUse, second: PastUse, at: int) -> Mapping[str, PastUse]:
    """The sum of each user's two past uses, for the users who have been active of late."""
    if not second.users:
        return first.users
    users = {
        **first.users,
        **{key: together(first.users.get(key, PastUse()), use) for key, use in second.users.items()},
    }
    recent = [key for key, use in users.items() if at - use.at < _FORGOTTEN_AFTER]
    if len(recent) > MAX_USERS:
        recent = nlargest(MAX_USERS, recent, key=lambda key: (users[key].at, key))
    return {key: users[key] for key in sorted(recent)}


def with_spending_of(past: PastUse, other: PastUse) -> PastUse:
    """The past use with what another has spent added to its totals for budgets. Its fair share stays as it is."""
    flavors = {name: with_spending_of(past.of(name), use) for name, use in other.flavors.items()}
    return replace(past, spent=combined(past.spent, other.spent), flavors={**past.flavors, **flavors})


class Shares:
    """The share of each queue: its present and recent usage above its `min`, as a part of the cluster."""

    def __init__(self, inputs: SchedulerInput, usage: QuotaUsage, now: int) -> None:
        """`usage` is the present usage. It is read for each answer, so the shares follow its changes."""
        self._inputs, self._usage, self._now = inputs, usage, now
        self._depth = max(map(len, map(inputs.tree.chain, inputs.tree.queues)), default=1)
        self._recent: dict[Account, dict[str, float]] = {}
        roots = {name: inputs.tree.chain(name)[-1].name for name in inputs.tree.queues}
        self._uncounted: dict[str, tuple[dict[str, PastUse], list[Allocation]]] = {
            root: ({}, []) for root in roots.values()
        }
        """The past use and the jobs of each tree of queues, by its root. A tree with no pending job is never summed."""
        for name, past in inputs.past.items():
            if name in roots:
                self._uncounted[roots[name]][0][name] = past
        for job in inputs.allocations:
            if job.queue in roots:
                self._uncounted[roots[job.queue]][1].append(job)
        self._rest: dict[Account, list[tuple[str, float, int, int]]] = {}
        """For each account and resource, what a cycle does not change: the recent use, the `min` and the total."""

    def path(self, leaf: str, flavor: str = "") -> tuple[float, ...]:
        """The shares from the root down to the leaf. The leaf's is repeated, so that all paths are equally long."""
        chain = self._inputs.tree.chain(leaf)
        if chain and chain[-1].name in self._uncounted:
            self._count(*self._uncounted.pop(chain[-1].name))
        shares = [self._share(queue, flavor) for queue in reversed(chain)]
        return (*shares, *shares[-1:] * (self._depth - len(shares)))

    def _count(self, pasts: Mapping[str, PastUse], jobs: Iterable[Allocation]) -> None:
        """Add up the recent use in one tree of queues."""
        tree, sums_of = self._inputs.tree, dict[Line, list[dict[str, float]]]()
        for line, amounts, weight in _recent_use(pasts, jobs, self._now):
            if line not in sums_of:
                accounts = (tree.account(queue.name, line[1]) for queue in tree.chain(line[0]))
                sums_of[line] = [self._recent.setdefault(account, defaultdict(float)) for account in accounts]
            for recent in sums_of[line]:
                for resource, amount in amounts.items():
                    recent[resource] += amount * weight

    def _share(self, queue: Queue, flavor: str) -> float:
        """The queue's share in the resource where that is largest, divided by its weight."""
        used, account = self._usage.of(queue.name, flavor), self._inputs.tree.account(queue.name, flavor)
        if account not in self._rest:
            recent, least = self._recent_of(account), _guaranteed(queue, account)
            totals = self._inputs.capacity.totals.items()
            self._rest[account] = [(name, recent.get(name, 0), least.get(name, 0), n) for name, n in totals if n]
        parts = [(used.get(name, 0) + recent - least) / whole for name, recent, least, whole in self._rest[account]]
        # Equal shares must tie whatever the order in which they were summed.
        return round(max([0.0, *parts]) / queue.weight, 10)

    def _recent_of(self, account: Account) -> Mapping[str, float]:
        """An account's recent use. Accelerators that were used in none of today's flavors count in each of them.

        Otherwise adding flavors to a site, or renaming one, would wipe out the history that fair share goes by.
        """
        tree, recent = self._inputs.tree, dict(self._recent.get(account, {}))
        if account.flavor:
            by_flavor = [self._recent.get(tree.account(account.queue, each), {}) for each in sorted(tree.flavors)]
            for name, amount in self._recent.get(tree.account(account.queue, ""), {}).items():
                if is_accelerator(name):
                    recent[name] = recent.get(name, 0) + amount - sum(each.get(name, 0) for each in by_flavor)
        return recent


def _recent_use(
    pasts: Mapping[str, PastUse], jobs: Iterable[Allocation], now: int
) -> Iterator[tuple[Line, Mapping[str, float], float]]:
    """Each part of the recent use: a queue with a flavor or "" for its total, the amounts, and their weight."""
    for name, past in sorted(pasts.items()):
        for flavor, use in (("", past), *past.flavors.items()):
            yield (name, flavor), use.amounts, decay(now - use.at)
    for job in jobs:
        weight = 1 - decay(now - job.start)
        yield (job.queue, ""), job.requests, weight
        if job.flavor:
            yield (job.queue, job.flavor), job.requests, weight


def _guaranteed(queue: Queue, account: Account) -> Resources:
    """How much an account may use before it has a share."""
    if account.flavor:
        return {**queue.min, **account.min}
    return whole_guarantee(queue)
