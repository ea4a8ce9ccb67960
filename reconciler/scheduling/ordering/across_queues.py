"""The order across queues: each competes with its next job, and the winner is chosen again after every admission."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from math import inf
from typing import NamedTuple

from reconciler.scheduling.aging import is_overdue, outranks_shares_at
from reconciler.scheduling.cycle_state import CycleState
from reconciler.scheduling.ordering.fair_share import Shares
from reconciler.scheduling.ordering.user_share import UserShares
from reconciler.scheduling.ordering.within_queue import OrderCache, PendingQueue
from reconciler.scheduling.quota import Charged
from reconciler.scheduling.types import Line, Option, PendingJob, SchedulerInput


class _Rank(NamedTuple):
    """How a line's next job competes with those of other queues, guarantees aside. The lowest goes first."""

    minus_priority: int
    is_not_recovering: bool
    passed_over_since: float
    """When the job was first seen, if it has waited long enough to go before lower shares. Otherwise infinite."""
    shares: tuple[float, ...]
    first_seen: int
    id: str
    line: Line


_Key = tuple[bool, _Rank] | tuple[()]
"""Whether a line's next job borrows, and its rank. It is empty if no other queue has pending jobs."""


class Prospects(NamedTuple):
    """What the order asks the cycle about jobs, so that it offers none in vain."""

    is_futile: Callable[[PendingQueue, PendingJob], bool]
    """Whether a job can be skipped in a line, because trying it could change nothing."""
    is_ruled_out: Callable[[PendingJob], bool]
    """Whether that holds for every job with its options, priority and right to preempt, whatever the gates."""
    fits: Callable[[PendingJob, Option], bool]
    """Whether a job could start in an option now, for all that the cycle knows."""


class QueueOrder:
    """The order in which one cycle tries the pending jobs of all queues.

    A job comes once for each of its options, in their order. A line whose next job is due to be tried in another line
    is paused until then, so that the job passes nobody in either.
    """

    def __init__(self, inputs: SchedulerInput, state: CycleState, orders: OrderCache) -> None:
        self._inputs, self._now = inputs, state.now
        self._usage, self._timetable, self._free = state.quota.usage_after_preemption, state.timetable, state.free
        self.lines = orders.lines(inputs.tree.queues, inputs.pending, state.now)
        self._lines_of: dict[str, list[Line]] = {}
        for line in self.lines:
            self._lines_of.setdefault(line[0], []).append(line)
        self.has_rivals = len(self._lines_of) > 1
        """Whether more than one queue has pending jobs."""
        self.done: set[str] = set()
        """The ids of the jobs that are not to come again. The caller adds each job that it has finished with."""
        self._tries: dict[str, int] = {}
        """How many of its options each job has been tried in."""
        self._keys: dict[Line, _Key] = {}
        """The key of each line that has jobs left."""
        self._share_paths: dict[Line, tuple[float, ...]] = {}
        self._paused: set[Line] = set()
        """The lines whose next job is due in another queue."""
        self._stale: list[Line] = []
        """The lines whose keys are out of date since the last job was admitted or nominated."""
        for pending in self.lines.values():
            if pending.shares_by_user:
                pending.take_turns(self._user_shares)

    def jobs(self, prospects: Prospects) -> Iterator[tuple[PendingJob, Option]]:
        """Each job with the option in which to try it next, leaving out the jobs that have no prospects.

        The functions are not stored. They would tie the cycle into a reference loop, and collecting those is slow.
        """
        for line in self.lines:
            self._advance(line, prospects)
        has_several_lines = len(self.lines) > len(self._lines_of)
        while self._keys:
            # If every line is paused for another queue, the best of them goes anyway.
            ready = self._keys.keys() - self._paused if self._paused else self._keys
            best = self._best(ready or self._keys)
            job = self._next_job(self._in_turn(best, prospects) if has_several_lines and ready else best)
            tries = self._tries.get(job.id, 0)
            self._tries[job.id] = tries + 1
            option = job.options[tries]
            yield job, option
            changed = [each.line for each in job.options]
            if self._stale:
                for line in self._stale:
                    self._share_paths.pop(line, None)
                changed, self._stale = list(dict.fromkeys((*self._stale, *changed))), []
            elif job.id not in self.done and self._due(job).queue == option.queue:
                # It goes on to another flavor, and every line keeps its next job and its key.
                continue
            for line in changed:
                self._advance(line, prospects)

    def usage_changed(self, *jobs: Charged) -> None:
        """Have every line in one tree with any of these jobs ranked again, since its share or guarantee may differ."""
        tree = self._inputs.tree
        roots = {tree.chain(job.queue)[-1].name for job in jobs if tree.chain(job.queue)}
        flavors = {"", *(job.flavor for job in jobs)}
        self._stale = [
            (name, flavor)
            for name, flavor in self._keys
            if (flavor in flavors or self._has_plain_min) and tree.chain(name)[-1].name in roots
        ]

    def served(self, job: PendingJob, option: Option) -> None:
        """Count an admitted or nominated job for its user, whose other jobs may now have to let others go first."""
        if self.lines[option.line].shares_by_user:
            self._user_shares.add(option.queue, job.user, option.requests.items())
            self._stale += [line for line in self._lines_of[option.queue] if line in self._keys]

    def _next_job(self, line: Line) -> PendingJob:
        return self.lines[line].entries[-1].job

    def _due(self, job: PendingJob) -> Option:
        """The option in which the job is to be tried next."""
        return job.options[self._tries.get(job.id, 0) % len(job.options)]

    def _best(self, among: Iterable[Line]) -> Line:
        best = min(among, key=self._keys.__getitem__)
        return self._overdue_rival(best) or best

    def _in_turn(self, best: Line, prospects: Prospects) -> Line:
        """The line to serve so that the best one gets its turn.

        A queue's jobs are tried in the queue's order whatever their flavors, since they share its limits. So the best
        line may have to wait for another of its queue, and that one for other queues that are ahead in its flavor.
        """
        leaders, fronts = [best], []
        while (front := self._front(leaders[-1])) not in fronts:
            ahead = self._ahead_of(front, prospects) if self.has_rivals else None
            if ahead is None:
                return front
            fronts.append(front)
            leaders.append(ahead)
        return self._out_of_turn(leaders, fronts, prospects)

    def _ahead_of(self, line: Line, prospects: Prospects) -> Line | None:
        """A line of another queue that is to be served before this line's next job, in a flavor that the job needs.

        A job that may start needs the flavor in which it would. One that can start in none may reserve in any.
        """
        job = self._next_job(line)
        self._skip_unfit_flavors(job, prospects)
        if self._fits_nowhere(job, prospects):
            return next(filter(None, (self._unblocked_leader(each.line) for each in job.options)), None)
        due = self._due(job).line
        own = due if due in self._keys else line
        leader = self._best([own, *self._rivals(own)])
        return leader if leader != own else None

    def _skip_unfit_flavors(self, job: PendingJob, prospects: Prospects) -> None:
        """Move the job on past the flavors in which it does not fit, as far as the last of its present queue.

        A try that fails takes nothing from anybody, so it need not wait for its turn.
        """
        options, tries = job.options, self._tries.get(job.id, 0)
        while tries + 1 < len(options) and options[tries + 1].queue == options[tries].queue:
            if prospects.fits(job, options[tries]):
                break
            tries = self._tries[job.id] = tries + 1

    def _fits_nowhere(self, job: PendingJob, prospects: Prospects) -> bool:
        """Whether a job with several flavors has come to its last option, and does not fit there either."""
        due = self._due(job)
        return len(job.options) > 1 and bool(due.flavor) and due is job.options[-1] and not prospects.fits(job, due)

    def _unblocked_leader(self, line: Line) -> Line | None:
        """The best line of another queue that is ahead of this one, if neither has had its first job reserve yet."""
        if line not in self._keys or self.lines[line].blocker:
            return None
        leader = self._best([line, *(each for each in self._rivals(line) if not self.lines[each].blocker)])
        return leader if leader != line else None

    def leads_in(self, option: Option) -> bool:
        """Whether a job may reserve in this option without passing another queue that is ahead in its flavor."""
        return not (option.flavor and self.has_rivals and self._unblocked_leader(option.line))

    def _out_of_turn(self, leaders: list[Line], fronts: list[Line], prospects: Prospects) -> Line:
        """The line that goes first where each waits for another in a circle.

        The order within a flavor outranks that within a queue. Next comes a job that fits nowhere, since it reserves
        only where it leads. What is left are jobs that each fit in a flavor which they prefer to the one they lead in.
        """
        free = [line for line in leaders if self._is_next_in_all(self._next_job(line))]
        for line in free:
            if self._ahead_of(line, prospects) is None:
                return line
        for line in free:
            if self._fits_nowhere(self._next_job(line), prospects):
                return line
        return min(fronts, key=self._keys.__getitem__)

    def _is_next_in_all(self, job: PendingJob) -> bool:
        """Whether the job would pass nobody in its own lines, if it went now."""
        lines = (option.line for option in job.options if option.queue == self._due(job).queue)
        return all(self._next_job(line) is job for line in lines if line in self._keys)

    def _front(self, line: Line) -> Line:
        """A line of the same queue that has the queue's first job next."""
        active = (each for each in self._lines_of[line[0]] if each in self._keys and each not in self._paused)
        return min(active, key=lambda each: self.lines[each].place_of_next())

    def _rivals(self, line: Line) -> Iterator[Line]:
        """The lines of other queues that compete with this one, and are not paused."""
        for name, flavor in self._competing[line]:
            if name != line[0] and (name, flavor) in self._keys and (name, flavor) not in self._paused:
                yield name, flavor

    @cached_property
    def _competing(self) -> dict[Line, list[Line]]:
        """The lines that each line competes with. The jobs of a queue with no flavors may use the nodes of any."""
        anywhere = {line for line in self.lines if not line[1] and not self._inputs.tree.flavors_of(line[0])}
        flavors = {flavor for _, flavor in self.lines}
        rivals = {flavor: [line for line in self.lines if line[1] == flavor or line in anywhere] for flavor in flavors}
        every = list(self.lines)
        return {line: every if line in anywhere else rivals[line[1]] for line in every}

    @cached_property
    def _has_plain_min(self) -> bool:
        """Whether a job of one flavor can use up a guarantee for those of another."""
        return any(queue.min for queue in self._inputs.tree.queues.values())

    def _overdue_rival(self, line: Line) -> Line | None:
        """A line whose overdue first job is behind this line's next one only for a guarantee that the two share.

        Small jobs keep fitting in a parent's `min` while a large one does not, so they would pass it for ever.
        """
        tree, key = self._inputs.tree, self._keys[line]
        if not key or key[0]:
            return None
        guarantor = self._usage.guaranteed(self._next_option(line))
        if guarantor is None or guarantor.name == line[0]:
            return None
        rivals = []
        for other in self._rivals(line):
            rival, other_key = self.lines[other], self._keys[other]
            is_ahead = other_key and other_key[1] < key[1] and not rival.blocker
            shares_it = is_ahead and guarantor in tree.chain(other[0])
            if shares_it and is_overdue(self._next_job(other), rival.queue, self._now):
                rivals.append(other)
        return min(rivals, key=self._keys.__getitem__, default=None)

    @cached_property
    def _recovering(self) -> dict[Line, list[PendingJob]]:
        """The jobs of each line that have just been disrupted.

        Such a job may be behind a blocked one, so its whole line goes ahead until it has been tried.
        """
        recovering: dict[Line, list[PendingJob]] = {}
        for job in (job for job in self._inputs.pending if self._now < job.recovers_until):
            for option in job.options:
                recovering.setdefault(option.line, []).append(job)
        return recovering

    @cached_property
    def _shares(self) -> Shares:
        return Shares(self._inputs, self._usage, self._now)

    @cached_property
    def _user_shares(self) -> UserShares:
        return UserShares(self._inputs, self._now)

    def _advance(self, line: Line, prospects: Prospects) -> None:
        """Move on to the line's next job that is worth trying, and rank the line by that job."""
        pending = self.lines[line]
        entries = pending.entries
        if entries and (pending.blocker or pending.flavor) and pending.is_hopeless(prospects.is_ruled_out):
            pending.clear()
        if pending.turns:
            pending.turns.update()
        while entries and (entries[-1].job.id in self.done or prospects.is_futile(pending, entries[-1].job)):
            skipped = entries.pop()
            if pending.turns:
                pending.turns.update()
            # In a line that is not blocked, a job is skipped only if none of its lines can take it.
            if not pending.blocker:
                self.done.add(skipped.job.id)
            elif not (pending.turns or pending.flavor or skipped.job.id in self.done):
                # It was ruled out, and that holds for every job like it.
                pending.skip_alike(skipped.job)
        self._paused.discard(line)
        if not entries:
            self._keys.pop(line, None)
            return
        job = entries[-1].job
        if len(job.options) > 1 and self._due(job).queue != line[0]:
            self._paused.add(line)
        self._keys[line] = self._key(line, job) if self.has_rivals else ()

    def _next_option(self, line: Line) -> Option:
        """The option that puts a line's next job in that line."""
        job, first, _ = self.lines[line].entries[-1]
        return first if first.flavor == line[1] else next(each for each in job.options if each.line == line)

    def _key(self, line: Line, job: PendingJob) -> _Key:
        """The key with which a line competes, given its next job."""
        pending = self.lines[line]
        if line not in self._share_paths:
            self._share_paths[line] = self._shares.path(*line)
        option = self._next_option(line)
        borrows = self._usage.guaranteed(option) is None and not self._timetable.with_room(option, self._free)
        recovers = any(each.id not in self.done for each in self._recovering.get(line, ()))
        passed_over = not pending.blocker and outranks_shares_at(job, pending.first_seen) <= self._now
        since, shares = job.first_seen if passed_over else inf, self._share_paths[line]
        return borrows, _Rank(-pending.queue.priority, not recovers, since, shares, job.first_seen, job.id, line)
