"""What each queue uses against its guarantee, from the same sums as `status`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reconciler.model.phases import Phase
from reconciler.model.plan import FlavorUse
from reconciler.model.quantities import Resources, is_accelerator
from reconciler.model.queues import Queue
from reconciler.reports.parts import resources_to_show
from reconciler.reports.status.flavors import use_by_flavor
from reconciler.reports.status.lineage import lineage
from reconciler.reports.status.records import open_attempts, used_by_queue
from reconciler.ui.reading import Reading


class Share(NamedTuple):
    """A queue's use of one resource, in one flavor or in all."""

    flavor: str
    resource: str
    used: int
    min: int
    max: int | None
    guarantor: str = ""
    """If it has no min of its own, the nearest queue above it that has one."""
    is_sum: bool = False
    """It has no min of its own, and only adds up the queues below it."""

    @property
    def borrowed(self) -> int:
        """What it uses beyond its min. Where the min is that of a queue above or below, that queue's row says it."""
        return 0 if self.guarantor or self.is_sum else max(0, self.used - self.min)

    @property
    def scale(self) -> int:
        """The amount that its whole meter stands for."""
        return max(self.used, self.min, self.max or 0)


class QueueRow(NamedTuple):
    """A queue, with the jobs of the queues below it."""

    name: str
    above: Sequence[str]
    """The queues above it, from the top."""
    state: str
    shares: Sequence[Share]
    running: int
    waiting: int

    @property
    def is_busy(self) -> bool:
        return bool(self.running or self.waiting)

    @property
    def borrows(self) -> bool:
        return any(share.borrowed for share in self.shares)


def queue_rows(reading: Reading) -> list[QueueRow]:
    """The index of the queues, each below its parent."""
    records = reading.records
    used, by_flavor = used_by_queue(records), use_by_flavor(records, open_attempts(records))
    chains = {name: lineage(records, name) for name in records.queues}
    jobs = Counter(
        (name, job.phase is Phase.QUEUED) for job in records.live.values() for name in chains.get(job.queue, ())
    )
    rows, parents = [], {each.spec.parent for each in records.queues.values()}
    for name, chain in sorted(chains.items(), key=lambda pair: pair[1][::-1]):
        record, above = records.queues[name], [records.queues[each].spec for each in chain[1:]]
        shares = [_under(above, share) for share in _shares(record.spec, used[name], by_flavor[name])]
        shares = [share._replace(is_sum=name in parents and not share.min) for share in shares]
        rows.append(QueueRow(name, chain[:0:-1], record.state, shares, jobs[name, False], jobs[name, True]))
    return rows


def _shares(queue: Queue, used: Resources, flavors: Sequence[FlavorUse]) -> Iterator[Share]:
    """A share for each accelerator and for whatever else has a min: by flavor where the mins are, and else in all."""
    guaranteed = {*queue.min, *(name for use in flavors for name in use.quota.min)}
    wanted = {name for name in (*queue.max, *used) if is_accelerator(name)} | guaranteed
    for resource in sorted(wanted, key=lambda name: (not is_accelerator(name), name)) or resources_to_show(queue, used):
        most = queue.max.get(resource)
        is_by_flavor = resource in guaranteed and resource not in queue.min
        if not is_by_flavor:
            yield Share("", resource, used.get(resource, 0), queue.min.get(resource, 0), most)
        for quota, held, _ in flavors:
            if resource in quota.min or (is_by_flavor and held.get(resource)):
                least = quota.min.get(resource, 0)
                yield Share(quota.name, resource, held.get(resource, 0), least, quota.max.get(resource, most))


def _under(above: Sequence[Queue], share: Share) -> Share:
    """The share with its guarantor, if it has no min and a queue above it has one."""
    if share.min:
        return share
    for queue in above:
        mins = [queue.min, *(quota.min for quota in queue.flavors if share.flavor in ("", quota.name))]
        if any(share.resource in each for each in mins):
            return share._replace(guarantor=queue.name)
    return share
