"""The jobs that wait in one queue, in its order."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from reconciler.model.queues import Queue
from reconciler.scheduling.policies import Candidate, SortPolicy, build
from reconciler.scheduling.types import Option, PendingJob


class Entry(NamedTuple):
    job: PendingJob
    option: Option
    candidate: Candidate


class _Order(NamedTuple):
    queue: Queue
    jobs: Sequence[PendingJob]
    policies: list[SortPolicy]
    entries: list[Entry]
    """Last first, so that taking the next job is cheap."""
    sorts: list[Entry]
    """One entry for all that are alike in everything but their names and ages."""
    first_seen: list[int]
    """When each job was first seen, sorted."""
    since: int
    until: int | None
    """When the clock alone changes the order."""


class OrderCache:
    """The last order of each queue. Most passes change one or two of them."""

    def __init__(self) -> None:
        self._last: dict[str, _Order] = {}

    def of(self, queue: Queue, jobs: Sequence[PendingJob], now: int) -> _Order:
        last = self._last.get(queue.name)
        in_time = last and last.since <= now and (last.until is None or now < last.until)
        if not (last and in_time and last.queue == queue and last.jobs == jobs):
            last = self._last[queue.name] = _order(queue, jobs, now)
        return last


class PendingQueue:
    def __init__(self, order: _Order, now: int) -> None:
        self.queue, self._policies, self._now = order.queue, order.policies, now
        self.entries, self.sorts, self.changes_at = list(order.entries), order.sorts, order.until
        self.first_seen = order.first_seen
        self.blocker: str | None = None
        """The first job that could not start."""

    def block(self, job: PendingJob) -> None:
        self.blocker = job.id
        if any(type(policy).backfill_key is not SortPolicy.backfill_key for policy in self._policies):
            _sort(self.entries, self._policies, "backfill_key", self._now)


def lines_of(
    queues: Mapping[str, Queue], waiting: Iterable[PendingJob], now: int, orders: OrderCache
) -> dict[str, PendingQueue]:
    """A job with several queues stands in each of their lines."""
    jobs: dict[str, list[PendingJob]] = {name: [] for name in queues}
    for job in waiting:
        for option in job.options:
            jobs[option.queue].append(job)
    return {name: PendingQueue(orders.of(queues[name], jobs[name], now), now) for name in sorted(jobs) if jobs[name]}


def _order(queue: Queue, jobs: Sequence[PendingJob], now: int) -> _Order:
    policies = [build(choice) for choice in queue.sort_policies]
    entries = [
        Entry(job, option, Candidate(job.id, job.priority, job.first_seen, option.time_limit, option.gang.requests))
        for job in jobs
        for option in job.options
        if option.queue == queue.name
    ]
    _sort(entries, policies, "key", now)
    sorts = {(e.job.options, e.job.priority, e.job.preemptible, e.job.may_preempt): e for e in entries}
    timed = [policy for policy in policies if type(policy).changes_at is not SortPolicy.changes_at]
    times = (policy.changes_at(entry.candidate) for policy in timed for entry in entries)
    until = min((time for time in times if time is not None and time > now), default=None)
    return _Order(
        queue, jobs, policies, entries, list(sorts.values()), sorted(job.first_seen for job in jobs), now, until
    )


def _sort(entries: list[Entry], policies: Sequence[SortPolicy], method: str, now: int) -> None:
    # Sorting is stable, so going from the last criterion to the first gives the order of all of them together.
    entries.sort(key=lambda entry: (entry.job.first_seen, entry.job.id), reverse=True)
    for policy in reversed(policies):
        key = getattr(policy, method)
        entries.sort(key=lambda entry: key(entry.candidate, now), reverse=True)
