"""The order across queues: each competes with its next job, and the winner is chosen again after every admission."""

from collections.abc import Callable, Iterator
from functools import cached_property
from math import inf
from typing import NamedTuple

from reconciler.scheduling.aging import is_overdue, outranks_shares_at
from reconciler.scheduling.cycle_state import CycleState
from reconciler.scheduling.ordering.fair_share import Shares
from reconciler.scheduling.ordering.within_queue import Entry, OrderCache, PendingQueue
from reconciler.scheduling.types import Option, PendingJob, SchedulerInput


class _Rank(NamedTuple):
    """How a queue's next job competes with those of other queues, guarantees aside. The lowest goes first."""

    minus_priority: int
    is_not_resuming: bool
    passed_over_since: float
    """When the job was first seen, if it has waited long enough to go before lower shares. Otherwise infinite."""
    shares: tuple[float, ...]
    first_seen: int
    id: str
    queue: str


_Key = tuple[bool, _Rank] | tuple[()]
"""Whether a queue's next job borrows, and its rank. It is empty if no other queue has pending jobs."""

_IsFutile = Callable[[PendingQueue, Entry], bool]
"""Says whether a job can be skipped, because trying it could change nothing."""


class QueueOrder:
    """The order in which one cycle tries the pending jobs of all queues.

    A job with several queues comes once for each, in the order of its list. A queue whose next job has yet to be tried
    in a queue that it prefers is paused until then, so that the job passes nobody in either.
    """

    def __init__(self, inputs: SchedulerInput, state: CycleState, orders: OrderCache) -> None:
        self._inputs, self._now = inputs, state.now
        self._usage = state.quota.usage_after_preemption
        self.queues = orders.pending_queues(inputs.tree.queues, inputs.pending, state.now)
        self.done: set[str] = set()
        """The ids of the jobs that are not to come again. The caller adds each job that it has finished with."""
        self._tries: dict[str, int] = {}
        """How many of its options each job has been tried in."""
        self._keys: dict[str, _Key] = {}
        """The key of each queue that has jobs left."""
        self._share_paths: dict[str, tuple[float, ...]] = {}
        self._paused: set[str] = set()
        self._stale: list[str] = []
        """The queues whose keys are out of date since the last job was admitted or nominated."""

    def jobs(self, is_futile: _IsFutile) -> Iterator[tuple[PendingJob, Option]]:
        """Each job with the option in which to try it next, leaving out the jobs that `is_futile` is true of.

        That function is not stored. It would tie the cycle into a reference loop, and collecting those is slow.
        """
        for name in self.queues:
            self._advance(name, is_futile)
        while self._keys:
            # If every queue is paused for another, the best of them goes anyway.
            ready = self._keys.keys() - self._paused if self._paused else self._keys
            best = min(ready or self._keys, key=self._keys.__getitem__)
            job = self.queues[self._overdue_rival(best) or best].entries[-1].job
            tries = self._tries.get(job.id, 0)
            self._tries[job.id] = tries + 1
            yield job, job.options[tries]
            while self._stale:
                name = self._stale.pop(0)
                self._share_paths.pop(name, None)
                self._advance(name, is_futile)
            for option in job.options:
                self._advance(option.queue, is_futile)

    def usage_changed(self, *queues: str) -> None:
        """Have every queue in one tree with any of these ranked again, since its share or guarantee may differ."""
        tree = self._inputs.tree
        roots = {tree.chain(name)[-1].name for name in queues if tree.chain(name)}
        self._stale = [name for name in self._keys if tree.chain(name)[-1].name in roots]

    def _overdue_rival(self, name: str) -> str | None:
        """A queue whose overdue first job is behind this queue's next one only for a guarantee that the two share.

        Small jobs keep fitting in a parent's `min` while a large one does not, so they would pass it for ever.
        """
        tree, key = self._inputs.tree, self._keys[name]
        if not key or key[0]:
            return None
        guarantor = self._usage.guaranteed(name, self.queues[name].entries[-1].option.gang.requests)
        if guarantor is None or guarantor.name == name:
            return None
        rivals = []
        for other, other_key in self._keys.items():
            rival = self.queues[other]
            is_ahead = other_key and other_key[1] < key[1] and not rival.blocker and other not in self._paused
            if (
                is_ahead
                and guarantor in tree.chain(other)
                and is_overdue(rival.entries[-1].job, rival.queue, self._now)
            ):
                rivals.append(other)
        return min(rivals, key=self._keys.__getitem__, default=None)

    @cached_property
    def _resuming(self) -> dict[str, list[PendingJob]]:
        """The jobs of each queue that have just been disrupted.

        Such a job may be behind a blocked one, so its whole queue goes ahead until it has been tried.
        """
        resuming: dict[str, list[PendingJob]] = {}
        for job in (job for job in self._inputs.pending if self._now < job.resumes_until):
            for option in job.options:
                resuming.setdefault(option.queue, []).append(job)
        return resuming

    @cached_property
    def _shares(self) -> Shares:
        return Shares(self._inputs, self._usage, self._now)

    def _advance(self, name: str, is_futile: _IsFutile) -> None:
        """Move on to the queue's next job that is worth trying, and rank the queue by that job."""
        pending = self.queues[name]
        entries = pending.entries
        if pending.blocker and all(is_futile(pending, entry) for entry in pending.representatives):
            entries.clear()
        while entries and (entries[-1].job.id in self.done or is_futile(pending, entries[-1])):
            skipped = entries.pop()
            # In a queue that is not blocked, a job is skipped only if none of its queues can take it.
            if not pending.blocker:
                self.done.add(skipped.job.id)
        self._paused.discard(name)
        if not entries:
            self._keys.pop(name, None)
            return
        job, option, _ = entries[-1]
        if job.options[self._tries.get(job.id, 0) % len(job.options)].queue != name:
            self._paused.add(name)
        self._keys[name] = self._key(name, job, option) if len(self.queues) > 1 else ()

    def _key(self, name: str, job: PendingJob, option: Option) -> _Key:
        """The key with which a queue competes, given its next job."""
        pending = self.queues[name]
        if name not in self._share_paths:
            self._share_paths[name] = self._shares.path(name)
        borrows = self._usage.guaranteed(name, option.gang.requests) is None
        resumes = any(each.id not in self.done for each in self._resuming.get(name, ()))
        passed_over = not pending.blocker and outranks_shares_at(job, pending.first_seen) <= self._now
        since, shares = job.first_seen if passed_over else inf, self._share_paths[name]
        return borrows, _Rank(-pending.queue.priority, not resumes, since, shares, job.first_seen, job.id, name)
