"""The order of the pending jobs within each queue, as its sort policies give it.

A queue has a line for each flavor, and one for the jobs that have none. All its lines keep to the queue's one order.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import takewhile
from typing import Any, NamedTuple

from reconciler.model.queues import Queue
from reconciler.scheduling.ordering.user_share import Turns, UserShares, passed_over
from reconciler.scheduling.policies import Candidate, SortPolicy, UserShare, build
from reconciler.scheduling.types import Line, Option, PendingJob


class Entry(NamedTuple):
    """A pending job in one queue, with its first option there and the view of it that sort policies get."""

    job: PendingJob
    option: Option
    candidate: Candidate


def _entry(job: PendingJob, queue: str) -> Entry:
    option = job.options[0]
    if option.queue != queue:
        option = next(each for each in job.options if each.queue == queue)
    return Entry(job, option, Candidate(job.id, job.priority, job.first_seen, option.time_limit, option.gang.requests))


class PendingQueue:
    """The pending jobs of one queue, sorted. A cycle works on `lines`, which are copies with the jobs of one flavor."""

    def __init__(self, queue: Queue, jobs: Sequence[PendingJob], now: int, last: "PendingQueue | None" = None) -> None:
        """`last` is an earlier order of this queue. Most of a backlog is still in it, and is taken over."""
        self.queue, self._jobs, self._sorted_at = queue, jobs, now
        self._policies = [build(choice) for choice in queue.sort_policies]
        self.flavor = ""
        self._places: Mapping[str, int] = {}
        new = dict(zip(map(id, jobs), jobs, strict=True))
        kept = [entry for entry in last.entries if new.pop(id(entry.job), None)] if last else []
        self.entries: list[Entry] = kept + [_entry(job, queue.name) for job in new.values()]
        """The jobs that the cycle has yet to try. The next one is last, so that taking it is cheap."""
        if new or not (last and last._keeps_order(queue, now)):
            self._sort("key", now)
        alike = {(e.job.options, e.job.priority, e.job.preemptible, e.job.may_preempt): e for e in self.entries}
        self.representatives = list(alike.values())
        """One entry for each set of jobs that are alike to quota, placement and preemption.

        A line is given up once none of these can start or preempt. A gate can only refuse more, so it has no part in
        the key, where it would multiply the entries by the number of matrices.
        """
        self._hopeful = 0
        self.first_seen = sorted(job.first_seen for job in jobs)
        """When each job was first seen, in ascending order."""
        timed = [policy for policy in self._policies if type(policy).changes_at is not SortPolicy.changes_at]
        times = (policy.changes_at(entry.candidate) for policy in timed for entry in self.entries)
        self.changes_at = min((time for time in times if time is not None and time > now), default=None)
        """When the clock alone next changes the order."""
        self.blocker: str | None = None
        """The id of the first job that the cycle could not start."""
        self.shares_by_user = any(isinstance(policy, UserShare) for policy in self._policies)
        self.turns: Turns[Entry] | None = None
        """Under `user-share`, a cycle's line holds only its next entry. This has the others."""
        if self.shares_by_user:
            self._overdue, due_at = passed_over(jobs, now)
            self.changes_at = min(filter(None, (self.changes_at, due_at)), default=None)

    @cached_property
    def lines(self) -> list["PendingQueue"]:
        """The line of each flavor that some of the jobs accept."""
        name = self.queue.name
        accepted = {
            options: frozenset(option.flavor for option in options if option.queue == name)
            for options in {entry.job.options for entry in self.representatives}
        }
        flavors = sorted(frozenset[str]().union(*accepted.values()))
        places = {entry.job.id: -index for index, entry in enumerate(self.entries)} if len(flavors) > 1 else {}
        is_uniform = len(set(accepted.values())) == 1
        of_entries = [] if is_uniform else [accepted[entry.job.options] for entry in self.entries]
        lines = []
        for flavor in flavors:
            line = self.copy()
            line.flavor, line._places = flavor, places
            if not is_uniform:
                line.entries = [entry for entry, own in zip(self.entries, of_entries, strict=True) if flavor in own]
                line.representatives = [each for each in self.representatives if flavor in accepted[each.job.options]]
            lines.append(line)
        return lines

    def copy(self) -> "PendingQueue":
        """A copy with a list of entries of its own. Every cycle makes these, and `copy.copy` takes far longer."""
        twin = object.__new__(PendingQueue)
        twin.__dict__.update(self.__dict__, entries=list(self.entries))
        return twin

    def take_turns(self, shares: UserShares, method: str = "key") -> None:
        """Let the users take turns in this line, whose entries are sorted by the named method of each policy."""
        self._shares, share_of = shares, partial(shares.of, self.queue.name)
        self.turns = Turns(self.entries, self._key_before_users(method), share_of, self._overdue)

    def is_hopeless(self, is_ruled_out: Callable[[PendingJob], bool]) -> bool:
        """Whether every job of the line is ruled out. The search begins where the last found one that was not."""
        count = len(self.representatives)
        for index in range(self._hopeful, self._hopeful + count):
            if not is_ruled_out(self.representatives[index % count].job):
                self._hopeful = index % count
                return False
        return True

    def skip_alike(self, job: PendingJob) -> None:
        """Give up the next jobs for as long as they are alike to this one, as the trials of a matrix are."""
        entries, options, terms = self.entries, job.options, (job.priority, job.preemptible, job.may_preempt)
        while entries:
            other = entries[-1].job
            if other.options is not options or (other.priority, other.preemptible, other.may_preempt) != terms:
                break
            entries.pop()

    def clear(self) -> None:
        """Give up the jobs that are left."""
        self.entries.clear()
        self.turns = None

    def place_of_next(self) -> Any:
        """A value by which the next jobs of a queue's lines compare. The lowest is first in the queue's order."""
        entry = self.entries[-1]
        place = self._places.get(entry.job.id, 0)
        return (self._key_before_users("key")(entry), self.turns.share(entry), place) if self.turns else place

    def is_valid_for(self, queue: Queue, jobs: Sequence[PendingJob], now: int) -> bool:
        """Whether sorting these jobs at this time would give the same order."""
        return self._keeps_order(queue, now) and self._jobs == jobs

    def _keeps_order(self, queue: Queue, now: int) -> bool:
        """Whether any two jobs would still be sorted as they were."""
        in_time = self._sorted_at <= now and (self.changes_at is None or now < self.changes_at)
        return in_time and (self.queue is queue or self.queue == queue)

    def block(self, job: PendingJob, now: int) -> None:
        """Note the first job that cannot start, and put the jobs behind it in the order for backfill."""
        self.blocker = job.id
        if any(type(policy).backfill_key is not SortPolicy.backfill_key for policy in self._policies):
            if self.turns:
                self.entries[:] = self.turns.remaining()
            self._sort("backfill_key", now)
            if self.turns:
                self.take_turns(self._shares, "backfill_key")

    def _key_before_users(self, method: str) -> Callable[[Entry], list[Any]]:
        """A function that gives an entry's keys by the policies that outrank `user-share`."""
        before = takewhile(lambda policy: not isinstance(policy, UserShare), self._policies)
        keys, now = [getattr(policy, method) for policy in before], self._sorted_at
        return lambda entry: [key(entry.candidate, now) for key in keys]

    def _sort(self, method: str, now: int) -> None:
        """Sort the entries by the named method of each policy, then by age, then by id."""
        # Sorting is stable, so going from the last criterion to the first gives the order of all of them together.
        self.entries.sort(key=lambda entry: (entry.job.first_seen, entry.job.id), reverse=True)
        for policy in reversed(self._policies):
            key = getattr(policy, method)
            self.entries.sort(key=lambda entry: key(entry.candidate, now), reverse=True)


class OrderCache:
    """The last order of each queue. Most passes change only one or two queues, so the others are not sorted again."""

    def __init__(self) -> None:
        self._last: dict[str, PendingQueue] = {}

    def lines(self, queues: Mapping[str, Queue], pending: Iterable[PendingJob], now: int) -> dict[Line, PendingQueue]:
        """Each line that has pending jobs, as a copy that a cycle may use up. A job is in that of each option."""
        jobs: dict[str, list[PendingJob]] = {name: [] for name in queues}
        for job in pending:
            last = None
            for option in job.options:
                if option.queue != last:
                    last = option.queue
                    jobs[last].append(job)
        lines = {}
        for name in sorted(name for name in jobs if jobs[name]):
            for line in self._sorted(queues[name], jobs[name], now).lines:
                lines[name, line.flavor] = line.copy()
        return lines

    def _sorted(self, queue: Queue, jobs: Sequence[PendingJob], now: int) -> PendingQueue:
        last = self._last.get(queue.name)
        if last is None or not last.is_valid_for(queue, jobs, now):
            last = self._last[queue.name] = PendingQueue(queue, jobs, now, last)
        return last
