"""The order across queues: each competes with its next job, and the winner is chosen again after every admission."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from math import inf
from typing import NamedTuple

from reconciler.scheduling.aging import is_overdue, outranks_shares_at
from reconciler.scheduling.cycle_state import CycleState
from reconciler.scheduling.ordering.fair_share import Shares
from reconciler.scheduling.ordering.user_share import UserShares
from reconciler.scheduling.ordering.within_queue import Entry, OrderCache, PendingQueue
from reconciler.scheduling.quota import Charged
from reconciler.scheduling.types import Line, Option, PendingJob, SchedulerInput


class _Rank(NamedTuple):
    """How a line's next job competes with those of other queues, guarantees aside. The lowest goes first."""

    minus_priority: int
    is_not_resuming: bool
    passed_over_since: float
    """When the job was first seen, if it has waited long enough to go before lower shares. Otherwise infinite."""
    shares: tuple[float, ...]
    first_seen: int
    id: str
    line: Line


_Key = tuple[bool, _Rank] | tuple[()]
"""Whether a line's next job borrows, and its rank. It is empty if no other queue has pending jobs."""

_IsFutile = Callable[[PendingQueue, Entry], bool]
"""Says whether a job can be skipped, because trying it could change nothing."""

_Fits = Callable[[PendingJob, Option], bool]
"""Says whether quota and free resources could take a job now."""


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

    def jobs(self, is_futile: _IsFutile, fits: _Fits) -> Iterator[tuple[PendingJob, Option]]:
        """Each job with the option in which to try it next, leaving out the jobs that `is_futile` is true of.

        The functions are not stored. They would tie the cycle into a reference loop, and collecting those is slow.
        """
        for line in self.lines:
            self._advance(line, is_futile)
        has_several_lines = len(self.lines) > len(self._lines_of)
        while self._keys:
            # If every line is paused for another queue, the best of them goes anyway.
            ready = self._keys.keys() - self._paused if self._paused else self._keys
            best = self._best(ready or self._keys)
            job = self._next_job(self._in_turn(best, fits) if has_several_lines and ready else best)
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
                self._advance(line, is_futile)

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

    def _in_turn(self, best: Line, fits: _Fits) -> Line:
        """The line to serve so that the best one gets its turn.

        A queue's jobs are tried in the queue's order whatever their flavors, since they share its limits. So the best
        line may have to wait for another of its queue, and that one for other queues that are ahead in its flavor.
        Where this leads in a circle, a try that is bound to fail goes first, as it takes nothing from anybody. Failing
        that, the order within a flavor outranks that within a queue.
        """
        leaders, fronts = [best], []
        while (front := self._front(leaders[-1])) != leaders[-1]:
            if front in fronts:
                return self._out_of_turn(leaders, fronts, fits)
            fronts.append(front)
            leaders.append(self._best([front, *self._rivals(front)]) if self.has_rivals else front)
        return front

    def _out_of_turn(self, leaders: list[Line], fronts: list[Line], fits: _Fits) -> Line:
        """The line that goes first where the best line of each flavor waits for the first line of its queue."""
        for line in fronts:
            job = self._next_job(line)
            if self._due(job) is not job.options[-1] and not fits(job, self._due(job)):
                return line
        for line in leaders:
            if self._due(self._next_job(line)).line == line:
                return line
        # A job that has been tried somewhere is finished with, so that none passes it there before it has reserved.
        return min(fronts, key=lambda line: (self._next_job(line).id not in self._tries, self._keys[line]))

    def _front(self, line: Line) -> Line:
        """The line of the same queue that has the queue's first job next. Of several, the one where that is due."""

        def order(each: Line) -> tuple[int, bool]:
            return self.lines[each].place_of_next(), self._due(self._next_job(each)).flavor != each[1]

        active = (each for each in self._lines_of[line[0]] if each in self._keys and each not in self._paused)
        return min(active, key=order)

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
    def _resuming(self) -> dict[Line, list[PendingJob]]:
        """The jobs of each line that have just been disrupted.

        Such a job may be behind a blocked one, so its whole line goes ahead until it has been tried.
        """
        resuming: dict[Line, list[PendingJob]] = {}
        for job in (job for job in self._inputs.pending if self._now < job.resumes_until):
            for option in job.options:
                resuming.setdefault(option.line, []).append(job)
        return resuming

    @cached_property
    def _shares(self) -> Shares:
        return Shares(self._inputs, self._usage, self._now)

    @cached_property
    def _user_shares(self) -> UserShares:
        return UserShares(self._inputs, self._now)

    def _advance(self, line: Line, is_futile: _IsFutile) -> None:
        """Move on to the line's next job that is worth trying, and rank the line by that job."""
        pending = self.lines[line]
        entries = pending.entries
        if pending.blocker and all(is_futile(pending, entry) for entry in pending.representatives):
            pending.clear()
        if pending.turns:
            pending.turns.update()
        while entries and (entries[-1].job.id in self.done or is_futile(pending, entries[-1])):
            skipped = entries.pop()
            if pending.turns:
                pending.turns.update()
            # In a line that is not blocked, a job is skipped only if none of its lines can take it.
            if not pending.blocker:
                self.done.add(skipped.job.id)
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
        resumes = any(each.id not in self.done for each in self._resuming.get(line, ()))
        passed_over = not pending.blocker and outranks_shares_at(job, pending.first_seen) <= self._now
        since, shares = job.first_seen if passed_over else inf, self._share_paths[line]
        return borrows, _Rank(-pending.queue.priority, not resumes, since, shares, job.first_seen, job.id, line)
