"""The scheduler, in rounds: each waiting job, in its turn, starts, evicts, reserves or waits."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from reconciler.model.phases import Reason
from reconciler.model.queues import Queue
from reconciler.model.times import format_instant
from reconciler.model.words import first_few
from reconciler.scheduling.backfill import UNKNOWN, Reservation, place_around
from reconciler.scheduling.cycle_state import CycleState
from reconciler.scheduling.ordering.across_queues import QueueOrder
from reconciler.scheduling.ordering.aging import is_overdue, outranks_shares_at, overdue_at
from reconciler.scheduling.ordering.within_queue import Entry, OrderCache, PendingQueue
from reconciler.scheduling.placement.shortfalls import does_not_fit
from reconciler.scheduling.preemption import evictable, find_victims, is_entitled, may_ask
from reconciler.scheduling.types import (
    Admission,
    Allocation,
    Gang,
    Option,
    PendingJob,
    Preemption,
    Schedule,
    SchedulerInput,
    Wait,
)

_Shape = tuple[str, Gang, bool]
"""All that decides whether a job fits as things are: its queue, its gang and whether it may borrow."""


def schedule(state: SchedulerInput, now: int, orders: OrderCache | None = None) -> Schedule:
    """Rounds until one admits nobody, so that a plan tells all that this instant brings.

    Admissions change the order, and so the reservations: a further round may find room that the last one kept free.
    """
    if not state.pending:
        return Schedule()
    last = SchedulingCycle(state, now, orders)
    first = last.run()
    admissions = list(first.admissions)
    while last.result.admissions and not last.result.preemptions:
        started = {admission.job.id: admission.allocation(now) for admission in admissions}
        if not (waiting := [job for job in state.pending if job.id not in started]):
            break
        further = SchedulingCycle(
            replace(state, allocations=[*state.allocations, *started.values()], pending=waiting), now, orders
        )
        # A job that has yet to be created cannot be evicted.
        if any(victim.id in started for preemption in further.run().preemptions for victim in preemption.victims):
            break
        last = further
        admissions += last.result.admissions
    last.explain()
    return replace(last.result, admissions=admissions, awaited_jobs=first.awaited_jobs)


def awaited_jobs(state: SchedulerInput, now: int) -> dict[str, tuple[str, ...]]:
    """For each job whose reservation has no known time, the jobs with no time limit that it waits for."""
    return SchedulingCycle(state, now).run().awaited_jobs() if state.pending else {}


class SchedulingCycle:
    def __init__(self, state: SchedulerInput, now: int, orders: OrderCache | None = None) -> None:
        self._state, self.board = state, CycleState(state, now)
        self.result = Schedule(awaited_jobs=self.board.awaited_jobs)
        self._orders = orders or OrderCache()
        self._turns = QueueOrder(state, self.board, self._orders, self._dismiss)
        self._unfit: set[_Shape] = set()
        """Room and quota only shrink within a round, so what did not fit once is not tried again."""
        self._in_vain: set[tuple[Option, int, bool]] = set()
        self._held_back: dict[Option, Reservation] = {}
        """What would delay a reservation. It is not tried again until some job starts or evicts."""
        self._delays: dict[tuple[str, str], Reservation] = {}
        self._decided: dict[str, Wait | None] = {}
        self._aging: list[int | None] = []
        """The times at which a blocked job gains by having waited."""

    def run(self) -> Schedule:
        """The result says nothing of the jobs that wait until `explain` is called."""
        turns, now = self._turns, self.board.now
        queues = self._state.tree.queues
        times = [line.changes_at for line in turns.lines.values()]
        times += [job.start + queues[job.queue].min_runtime for job in self._state.allocations if job.queue in queues]
        for job in self._evictors():
            self._take_freed_room(job)
        for job, option in turns:
            if not self._start(job, option) and option is job.options[-1] and not self._evict(job, job.options):
                self._block(job)
        times += [now + queues[admission.option.queue].min_runtime for admission in self.result.admissions]
        if len(self.result.admissions) < len(self._state.pending):
            times += [*self.board.gates.opening_times(), *self._aging]
            self.result.wake_at = min((time for time in times if time is not None and time > now), default=None)
        return self.result

    def explain(self) -> None:
        """After the last round, so that the numbers are those that the plan leaves."""
        shortfalls: dict[_Shape, Wait | None] = {}
        alike: dict[tuple[int, bool, str], Wait] = {}
        own, waits = self._decided.keys() | {job_id for job_id, _ in self._delays}, self.result.waits
        for job in self._state.pending:
            if job.id not in own:
                key = (id(job.options), job.preemptible, job.parent)
                waits[job.id] = alike.get(key) or alike.setdefault(key, self._why(job, shortfalls))
            elif wait := self._decided[job.id] if job.id in self._decided else self._why(job, shortfalls):
                waits[job.id] = wait

    def _evictors(self) -> list[PendingJob]:
        """Nodes are chosen afresh in each round. In another order than they evicted in, one may take another's room."""
        evictors = (job for job in self._state.pending if job.has_preempted)
        order = sorted(evictors, key=lambda job: (-job.priority, job.first_seen, job.id))
        if len(order) < 2 or not (left_out := self._left_out(order)):
            return order
        other = [*left_out, *(job for job in order if job not in left_out)]
        return order if self._left_out(other) else other

    def _left_out(self, order: list[PendingJob]) -> list[PendingJob]:
        """Those that would find no room without further victims."""
        trial = SchedulingCycle(self._state, self.board.now, self._orders)
        return [job for job in order if not trial._take_freed_room(job._replace(may_preempt=False))]

    def _take_freed_room(self, job: PendingJob) -> bool:
        """The room goes to the queue that had the right to free it, not to an earlier one in which the job borrows."""
        entitled = [option for option in job.options if is_entitled(self.board, option)]
        for options in (entitled, [option for option in job.options if option not in entitled]):
            if any(self._start(job, option) for option in options):
                return True
            # It waits for the victims that it has, in whichever queue, before it looks for more in an earlier one.
            if self._evict(job._replace(may_preempt=False), options) or (job.may_preempt and self._evict(job, options)):
                return True
        return False

    def _dismiss(self, line: PendingQueue, entry: Entry) -> bool:
        job, option, _ = entry
        if not line.blocker:
            # A job that no free room would help must not decide when the next job of its queue has its turn.
            closed = not any(self._is_open(job, each) for each in job.options)
            if closed:
                self._turns.settled.add(job.id)
            return closed
        if len(job.options) > 1:
            return False
        if line.queue.backfill == "none":
            return True
        if (option.queue, option.gang, job.preemptible) not in self._unfit:
            return False
        return (option, job.priority, job.preemptible) in self._in_vain or not may_ask(self.board, job, option)

    def _is_open(self, job: PendingJob, option: Option) -> bool:
        line = self._turns.lines[option.queue]
        if line.blocker and line.queue.backfill == "none":
            return False
        return not self.board.gates.check(job, option) and not self._state.capacity.never_fits(option.gang)

    def _start(self, job: PendingJob, option: Option) -> bool:
        board, shape = self.board, (option.queue, option.gang, job.preemptible)
        if shape in self._unfit or not self._is_open(job, option):
            return False
        if job.preemptible and (reservation := self._held_back.get(option)):
            self._delays[job.id, option.queue] = reservation
            return False
        if not (assignments := board.has_quota(job, option) and board.room.place(option.gang)):
            self._unfit.add(shape)
            return False
        reservations = board.in_the_way(option, board.now)
        if reservations and not (assignments := place_around(board.room, option, reservations)):
            alone = (each for each in reservations if not place_around(board.room, option, [each]))
            reservation = next(alone, reservations[0]) if reservations[1:] else reservations[0]
            self._delays[job.id, option.queue] = self._held_back[option] = reservation
            return False
        self.result.admissions.append(board.admit(job, option, assignments))
        self._settle(job, None, option.queue)
        return True

    def _evict(self, job: PendingJob, options: Iterable[Option]) -> bool:
        for option in options:
            key = (option, job.priority, job.preemptible)
            asks = job.has_preempted or (key not in self._in_vain and may_ask(self.board, job, option))
            if not asks or not self._is_open(job, option):
                continue
            found = find_victims(self.board, job, option, self._evictable if job.may_preempt else ())
            if not found or not (found[1] or job.has_preempted):
                self._in_vain.add(key)
                continue
            assignments, victims = found
            self.board.hold(job, option, assignments, victims)
            if victims:
                self.result.preemptions.append(Preemption(Admission(job, option, assignments), victims))
            # Its victims' leaving may bring a queue back within its guarantee.
            self._unfit = {shape for shape in self._unfit if shape[2]}
            wait = Wait(Reason.AWAITING_EVICTION, _awaiting(victims))
            self._settle(job, wait, option.queue, *(victim.queue for victim in victims))
            return True
        return False

    def _block(self, job: PendingJob) -> None:
        """The first job that a queue cannot start reserves, unless no end of a managed job could help it."""
        self._turns.settled.add(job.id)
        lines = self._turns.lines
        first = [option for option in job.options if not lines[option.queue].blocker and self._is_open(job, option)]
        for option in first:
            lines[option.queue].block(job)
            self._note_aging(job, lines[option.queue])
        if reserving := [option for option in first if self._reserves(job, lines[option.queue].queue)]:
            self.board.promise(job, reserving)
            self._aging += self.board.review_times(job, reserving)

    def _reserves(self, job: PendingJob, queue: Queue) -> bool:
        """Under `none`, nothing in its own queue passes a job. So it needs a reservation only against other queues."""
        return queue.backfill == "safe" or (queue.backfill == "none" and is_overdue(job, queue, self.board.now))

    def _note_aging(self, job: PendingJob, line: PendingQueue) -> None:
        if len(self._state.tree.queues) > 1:
            self._aging.append(overdue_at(job, line.queue))
        if len(self._turns.lines) > 1:
            self._aging.append(outranks_shares_at(job, line.first_seen))

    def _settle(self, job: PendingJob, wait: Wait | None, *queues: str) -> None:
        self._decided[job.id] = wait
        self._in_vain.clear()
        self._held_back.clear()
        self._turns.settled.add(job.id)
        self._turns.use_changed(*queues)

    @cached_property
    def _evictable(self) -> list[Allocation]:
        return evictable(self.board, self._state.allocations)

    def _why(self, job: PendingJob, shortfalls: dict[_Shape, Wait | None]) -> Wait:
        hopeless = self._state.capacity.never_fits
        option = next((option for option in job.options if not hopeless(option.gang)), job.options[0])
        if wait := hopeless(option.gang) or self.board.gates.check(job, option):
            return wait
        if reservation := self._delays.get((job.id, option.queue)):
            return _reserved(reservation, option, self.board.now)
        if (shape := (option.queue, option.gang, job.preemptible)) not in shortfalls:
            shortfalls[shape] = self._shortfall(job, option)
        blocker = self._turns.lines[option.queue].blocker or ""
        return shortfalls[shape] or Wait(Reason.RESERVED, f"it is behind {blocker} in queue {option.queue}", blocker)

    def _shortfall(self, job: PendingJob, option: Option) -> Wait | None:
        board, requests = self.board, option.gang.requests
        if queue := board.charged.over_max(option.queue, requests):
            return board.charged.explain_max(queue, requests)
        if not board.has_quota(job, option):
            return board.kept.explain_min(option.queue, requests)
        return None if board.room.place(option.gang) else does_not_fit(option.gang, board.room)


def _awaiting(victims: tuple[Allocation, ...]) -> str:
    if not victims:
        return "it starts when the pods of the jobs that it evicted are gone"
    return f"it evicts {first_few([victim.id for victim in victims], 3)}, and starts when their pods are gone"


def _reserved(reservation: Reservation, option: Option, now: int) -> Wait:
    other = reservation.job.id
    if reservation.time == now:
        message = f"the room is held for {other}, which starts as soon as other pods are gone"
    elif reservation.time >= UNKNOWN:
        awaited = f" ({first_few(reservation.awaited, 3)})" if reservation.awaited else ""
        message = f"it fits, but could delay {other}, which waits for jobs that have no time limit{awaited}"
    else:
        message = f"it fits, but would delay {other}, which has room reserved for {format_instant(reservation.time)}"
    advice = ". With a timeLimit it might start before" if option.time_limit is None and reservation.time > now else ""
    return Wait(Reason.RESERVED, message + advice, other)
