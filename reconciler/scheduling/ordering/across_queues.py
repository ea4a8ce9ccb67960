"""Whose turn it is: each queue competes with its next job, and the winner is chosen again after every admission."""

from collections.abc import Callable, Iterator
from functools import cached_property
from math import inf
from typing import NamedTuple

from reconciler.scheduling.cycle_state import CycleState
from reconciler.scheduling.ordering.aging import is_overdue, outranks_shares_at
from reconciler.scheduling.ordering.fair_share import Shares
from reconciler.scheduling.ordering.within_queue import Entry, OrderCache, PendingQueue, lines_of
from reconciler.scheduling.types import Option, PendingJob, SchedulerInput


class _Rank(NamedTuple):
    """How a queue's next job competes with those of other queues, guarantees aside. The lowest goes first."""

    minus_priority: int
    is_not_resuming: bool
    passed_over_since: float
    """When it was first seen, if it has waited long enough to go before lower shares. Otherwise infinite."""
    shares: tuple[float, ...]
    first_seen: int
    id: str
    queue: str


_Key = tuple[bool, _Rank] | tuple[()]
"""Whether the job borrows, and its rank. Empty for a queue that has no competition."""


class QueueOrder:
    """A job with several queues has a turn in each, in the order of its list.

    A line waits at such a job until it has been tried in the queues that it prefers, so it jumps no line.
    """

    def __init__(
        self,
        state: SchedulerInput,
        board: CycleState,
        orders: OrderCache,
        dismiss: Callable[[PendingQueue, Entry], bool],
    ) -> None:
        """`dismiss` may settle a job out of turn, if its turn could change nothing."""
        self._state, self._board, self._dismiss = state, board, dismiss
        self.lines = lines_of(state.tree.queues, state.pending, board.now, orders)
        self.settled: set[str] = set()
        self._tried: dict[str, int] = {}
        self._keys: dict[str, _Key] = {}
        self._paths: dict[str, tuple[float, ...]] = {}
        self._parked: set[str] = set()

    def __iter__(self) -> Iterator[tuple[PendingJob, Option]]:
        """The caller adds each job that it has decided on to `settled`."""
        for name in self.lines:
            self._refresh(name)
        while self._keys:
            # If every line waits for another, the best of them goes anyway.
            ready = self._keys.keys() - self._parked if self._parked else self._keys
            best = min(ready or self._keys, key=self._keys.__getitem__)
            job = self.lines[self._overdue_rival(best) or best].entries[-1].job
            tried = self._tried.get(job.id, 0)
            self._tried[job.id] = tried + 1
            yield job, job.options[tried]
            for option in job.options:
                self._refresh(option.queue)

    def use_changed(self, *queues: str) -> None:
        tree = self._state.tree
        roots = {tree.chain(name)[-1].name for name in queues if tree.chain(name)}
        for name in list(self._keys):
            if tree.chain(name)[-1].name in roots:
                self._paths.pop(name, None)
                self._refresh(name)

    def _overdue_rival(self, name: str) -> str | None:
        """A queue whose overdue first job is behind this queue's next one only for a guarantee that the two share.

        Small jobs keep fitting in a parent's `min` while a large one does not, so they would pass it for ever.
        """
        tree, key, now = self._state.tree, self._keys[name], self._board.now
        if not key or key[0]:
            return None
        guarantor = self._board.kept.guaranteed(name, self.lines[name].entries[-1].option.gang.requests)
        if guarantor is None or guarantor.name == name:
            return None
        rivals = []
        for other, other_key in self._keys.items():
            line = self.lines[other]
            is_ahead = other_key and other_key[1] < key[1] and not line.blocker and other not in self._parked
            if is_ahead and guarantor in tree.chain(other) and is_overdue(line.entries[-1].job, line.queue, now):
                rivals.append(other)
        return min(rivals, key=self._keys.__getitem__, default=None)

    @cached_property
    def _resuming(self) -> dict[str, list[PendingJob]]:
        """Such a job may stand behind a blocked one, so its whole line goes ahead until it has had its turn."""
        resuming: dict[str, list[PendingJob]] = {}
        for job in (job for job in self._state.pending if self._board.now < job.resumes_until):
            for option in job.options:
                resuming.setdefault(option.queue, []).append(job)
        return resuming

    @cached_property
    def _shares(self) -> Shares:
        return Shares(self._state, self._board.kept, self._board.now)

    def _refresh(self, name: str) -> None:
        line = self.lines[name]
        entries = line.entries
        if line.blocker and all(self._dismiss(line, entry) for entry in line.sorts):
            entries.clear()
        while entries and (entries[-1].job.id in self.settled or self._dismiss(line, entries[-1])):
            entries.pop()
        self._parked.discard(name)
        if not entries:
            self._keys.pop(name, None)
            return
        job, option, _ = entries[-1]
        if job.options[self._tried.get(job.id, 0) % len(job.options)].queue != name:
            self._parked.add(name)
        self._keys[name] = self._key(line, job, option) if len(self.lines) > 1 else ()

    def _key(self, line: PendingQueue, job: PendingJob, option: Option) -> _Key:
        if (path := self._paths.get(option.queue)) is None:
            path = self._paths[option.queue] = self._shares.path(option.queue)
        borrows = self._board.kept.guaranteed(option.queue, option.gang.requests) is None
        resumes = any(each.id not in self.settled for each in self._resuming.get(option.queue, ()))
        passed_over = not line.blocker and outranks_shares_at(job, line.first_seen) <= self._board.now
        since = job.first_seen if passed_over else inf
        return borrows, _Rank(-line.queue.priority, not resumes, since, path, job.first_seen, job.id, option.queue)
