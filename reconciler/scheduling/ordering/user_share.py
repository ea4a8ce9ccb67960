"""The order that the sort policy `user-share` gives: of a queue's users, the one with less recent use goes first.

A user's share grows with each job that the cycle admits, so no single sort gives this order. Each user's jobs stay as
the queue's other policies have sorted them, and the users take turns by their shares.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any, Generic, Protocol, TypeVar

from reconciler.model.users import user_key
from reconciler.scheduling.aging import outranks_shares_at
from reconciler.scheduling.ordering.fair_share import decay
from reconciler.scheduling.types import Allocation, PendingJob, SchedulerInput

_AHEAD_OF_ALL = -1.0
"""The share of the jobs that have waited for too long. No user's is below zero."""


class UserShares:
    """The share of each user in each queue: present and recent use, as a part of the cluster.

    The jobs with no known user count as one user's. They would otherwise always go first.
    """

    def __init__(self, inputs: SchedulerInput, now: int) -> None:
        self._inputs, self._now = inputs, now
        self._held: defaultdict[tuple[str, str], list[Allocation]] = defaultdict(list)
        for allocation in inputs.allocations:
            self._held[allocation.queue, user_key(allocation.user)].append(allocation)
        self._use: dict[tuple[str, str], dict[str, float]] = {}
        self._shares: dict[tuple[str, str], float] = {}

    def of(self, queue: str, key: str) -> float:
        """The share of the user with this key, in the resource where it is largest."""
        if (queue, key) not in self._shares:
            use, totals = self._use_of(queue, key), self._inputs.capacity.totals
            parts = (amount / totals[name] for name, amount in use.items() if totals.get(name))
            # Equal shares must tie whatever the order in which they were summed.
            self._shares[queue, key] = round(max([0.0, *parts]), 12)
        return self._shares[queue, key]

    def add(self, queue: str, user: str, requests: Iterable[tuple[str, int]]) -> None:
        """Count a job that the cycle has admitted or nominated."""
        _add(self._use_of(queue, user_key(user)), requests, 1)
        self._shares.pop((queue, user_key(user)), None)

    def _use_of(self, queue: str, key: str) -> dict[str, float]:
        if (queue, key) not in self._use:
            use = self._use[queue, key] = {}
            past = self._inputs.past.get(queue)
            if past and (own := past.users.get(key)):
                _add(use, own.amounts.items(), decay(self._now - own.at))
            for job in self._held.get((queue, key), ()):
                present = 0 if job.terminating else 1
                _add(use, job.requests.items(), present + 1 - decay(self._now - job.start))
        return self._use[queue, key]


def _add(use: dict[str, float], amounts: Iterable[tuple[str, float]], weight: float) -> None:
    for name, amount in amounts:
        use[name] = use.get(name, 0) + amount * weight


def passed_over(jobs: Iterable[PendingJob], now: int) -> tuple[frozenset[str], int | None]:
    """The ids of the jobs that have waited long enough to go before lower shares, and when the next one will have.

    A user who runs one job for ever keeps a high share, and other users' later jobs could otherwise always go first.
    """
    by_user: defaultdict[str, list[PendingJob]] = defaultdict(list)
    for job in jobs:
        by_user[user_key(job.user)].append(job)
    times: dict[str, int] = {}
    for own in by_user.values():
        first_seen = sorted(job.first_seen for job in own)
        times |= {job.id: outranks_shares_at(job, first_seen) for job in own}
    overdue = frozenset(job_id for job_id, time in times.items() if time <= now)
    return overdue, min((time for time in times.values() if time > now), default=None)


class _HasJob(Protocol):
    @property
    def job(self) -> PendingJob: ...


E = TypeVar("E", bound=_HasJob)


class Turns(Generic[E]):
    """The entries of one line by user, for one cycle. It keeps the one whose turn it is in the line's own list."""

    def __init__(
        self, line: list[E], key_before: Callable[[E], Any], share_of: Callable[[str], float], overdue: Collection[str]
    ) -> None:
        """`line` is sorted with the next entry last. `key_before` gives the keys of the policies that rank higher."""
        self._line, self._key_before, self._share_of, self._overdue = line, key_before, share_of, overdue
        self._stacks: defaultdict[str | None, list[tuple[int, E]]] = defaultdict(list)
        """Each user's entries with their places in the line, the next one last. None stands for the overdue jobs."""
        for index, entry in enumerate(line):
            self._stacks[self._owner(entry)].append((-index, entry))
        self._heap = [self._rank(owner) for owner in self._stacks]
        heapq.heapify(self._heap)
        self._shown: str | None = None
        """Whose entry was last put in the line."""
        line.clear()
        self._show_next()

    def update(self) -> None:
        """Put the right entry in the line, after its entry was taken out or a share has grown."""
        if self._heap and not self._line:
            stack = self._stacks[self._shown]
            stack.pop()
            if not stack:
                heapq.heappop(self._heap)
        self._show_next()

    def share(self, entry: E) -> float:
        """The share with which an entry competes."""
        return self._share(self._owner(entry))

    def remaining(self) -> list[E]:
        """The entries that are left, sorted as the line was."""
        left = (each for stack in self._stacks.values() for each in stack)
        return [entry for _, entry in sorted(left, key=lambda each: -each[0])]

    def _show_next(self) -> None:
        # Ranks only grow within a cycle, so only that of the first user has to be brought up to date.
        while self._heap and self._heap[0] != (rank := self._rank(self._heap[0][-1])):
            heapq.heapreplace(self._heap, rank)
        self._line.clear()
        if self._heap:
            self._shown = self._heap[0][-1]
            self._line.append(self._stacks[self._shown][-1][1])

    def _rank(self, owner: str | None) -> tuple[Any, float, int, str | None]:
        place, entry = self._stacks[owner][-1]
        return self._key_before(entry), self._share(owner), place, owner

    def _owner(self, entry: E) -> str | None:
        return None if entry.job.id in self._overdue else user_key(entry.job.user)

    def _share(self, owner: str | None) -> float:
        return _AHEAD_OF_ALL if owner is None else self._share_of(owner)
