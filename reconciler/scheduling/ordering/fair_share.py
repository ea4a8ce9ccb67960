"""Fair share: how far each queue is above its guarantee, now and of late.

Past use is an exponentially decayed average, so one number per resource stands for all of a queue's history.
"""

from collections import defaultdict

from reconciler.model.quantities import Resources
from reconciler.model.queues import Queue
from reconciler.model.records import PastUse
from reconciler.model.times import DAY
from reconciler.scheduling.gates.budget import combined, spending
from reconciler.scheduling.quota import QuotaUsage
from reconciler.scheduling.types import SchedulerInput

HALF_LIFE = 7 * DAY


def _decay(seconds: int) -> float:
    """The weight that usage from so many seconds ago still has."""
    return float(0.5 ** (max(0, seconds) / HALF_LIFE))


def with_attempt(past: PastUse, requests: Resources, start: int, end: int) -> PastUse:
    """A queue's past use with one more attempt added, which held these requests from `start` to `end`."""
    at = max(past.at, end)
    weight = _decay(at - end) - _decay(at - start)
    amounts = {resource: amount * weight for resource, amount in requests.items()}
    return together(past, PastUse(amounts, at, spending(requests, start, end)))


def together(first: PastUse, second: PastUse) -> PastUse:
    """The sum of two past uses, as of the later of their times."""
    at, amounts = max(first.at, second.at), defaultdict[str, float](float)
    for past in (first, second):
        for resource, amount in past.amounts.items():
            amounts[resource] += amount * _decay(at - past.at)
    return PastUse(dict(amounts), at, combined(first.spent, second.spent))


class Shares:
    """The share of each queue: its present and recent usage above its `min`, as a part of the cluster."""

    def __init__(self, inputs: SchedulerInput, usage: QuotaUsage, now: int) -> None:
        """`usage` is the present usage. It is read for each answer, so the shares follow its changes."""
        self._inputs, self._usage = inputs, usage
        self._depth = max((len(inputs.tree.chain(name)) for name in inputs.tree.queues), default=1)
        self._recent: dict[str, dict[str, float]] = {}
        parts = [(name, past.amounts, _decay(now - past.at)) for name, past in sorted(inputs.past.items())]
        parts += [(job.queue, job.requests, 1 - _decay(now - job.start)) for job in inputs.allocations]
        for name, amounts, weight in parts:
            for queue in inputs.tree.chain(name):
                recent = self._recent.setdefault(queue.name, {})
                for resource, amount in amounts.items():
                    recent[resource] = recent.get(resource, 0) + amount * weight

    def path(self, leaf: str) -> tuple[float, ...]:
        """The shares from the root down to the leaf. The leaf's is repeated, so that all paths are equally long."""
        shares = [self._share(queue) for queue in reversed(self._inputs.tree.chain(leaf))]
        return (*shares, *shares[-1:] * (self._depth - len(shares)))

    def _share(self, queue: Queue) -> float:
        """The queue's share in the resource where that is largest, divided by its weight."""
        used, recent = self._usage.of(queue.name), self._recent.get(queue.name, {})
        parts = [
            (used.get(resource, 0) + recent.get(resource, 0) - queue.min.get(resource, 0)) / total
            for resource, total in self._inputs.capacity.totals.items()
            if total
        ]
        # Equal shares must tie whatever the order in which they were summed.
        return round(max([0.0, *parts]) / queue.weight, 10)
