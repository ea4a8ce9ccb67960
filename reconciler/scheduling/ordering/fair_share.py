"""Fair share: how far each queue is above its guarantee, now and of late.

Past use is an exponentially decayed average, so one number per resource stands for all of a queue's history.
"""

from collections import defaultdict

from reconciler.model.quantities import Resources
from reconciler.model.queues import Queue
from reconciler.model.records import PastUse
from reconciler.model.times import DAY
from reconciler.scheduling.gates.budget import combined, with_spending
from reconciler.scheduling.quota import QuotaUsage
from reconciler.scheduling.types import SchedulerInput

HALF_LIFE = 7 * DAY


def _decay(seconds: int) -> float:
    return float(0.5 ** (max(0, seconds) / HALF_LIFE))


def with_attempt(past: PastUse, requests: Resources, start: int, end: int) -> PastUse:
    at = max(past.at, end)
    amounts = {resource: amount * _decay(at - past.at) for resource, amount in past.amounts.items()}
    weight = _decay(at - end) - _decay(at - start)
    for resource, amount in requests.items():
        amounts[resource] = amounts.get(resource, 0) + amount * weight
    return PastUse(amounts, at, with_spending(past.spent, requests, start, end))


def together(first: PastUse, second: PastUse) -> PastUse:
    at, amounts = max(first.at, second.at), defaultdict[str, float](float)
    for past in (first, second):
        for resource, amount in past.amounts.items():
            amounts[resource] += amount * _decay(at - past.at)
    return PastUse(dict(amounts), at, combined(first.spent, second.spent))


class Shares:
    def __init__(self, state: SchedulerInput, use: QuotaUsage, now: int) -> None:
        self._state, self._use = state, use
        self._depth = max((len(state.tree.chain(name)) for name in state.tree.queues), default=1)
        self._recent: dict[str, dict[str, float]] = {}
        parts = [(name, past.amounts, _decay(now - past.at)) for name, past in sorted(state.past.items())]
        parts += [(job.queue, job.requests, 1 - _decay(now - job.start)) for job in state.allocations]
        for name, amounts, weight in parts:
            for queue in state.tree.chain(name):
                recent = self._recent.setdefault(queue.name, {})
                for resource, amount in amounts.items():
                    recent[resource] = recent.get(resource, 0) + amount * weight

    def path(self, leaf: str) -> tuple[float, ...]:
        """The shares from the top of the tree down to the leaf, which also stands for the levels below it."""
        shares = [self._share(queue) for queue in reversed(self._state.tree.chain(leaf))]
        return (*shares, *shares[-1:] * (self._depth - len(shares)))

    def _share(self, queue: Queue) -> float:
        used, recent, dominant = self._use.of(queue.name), self._recent.get(queue.name, {}), 0.0
        for resource, total in self._state.capacity.totals.items():
            if total:
                above = used.get(resource, 0) + recent.get(resource, 0) - queue.min.get(resource, 0)
                dominant = max(dominant, above / total)
        # Equal shares must tie whatever the order in which they were summed.
        return round(dominant / queue.weight, 10)
