"""The cluster as one round sees it, now and ahead: what is taken, what is about to be freed, and what is reserved."""

from collections.abc import Collection, Iterable
from itertools import chain, filterfalse, groupby

from reconciler.scheduling.backfill import UNKNOWN, Booking, Opening, Reservation, Standing, outlasted, place_around
from reconciler.scheduling.gates import Gates
from reconciler.scheduling.ordering.aging import is_overdue, next_review_at, overdue_at, seems_endless
from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.placement.scoring import Contention
from reconciler.scheduling.quota import QuotaUsage
from reconciler.scheduling.types import Admission, Allocation, NodeAssignment, Option, PendingJob, SchedulerInput


class CycleState:
    def __init__(self, state: SchedulerInput, now: int) -> None:
        self.now, self.tree = now, state.tree
        layout = state.capacity.node_index
        taken = (assignment for job in state.allocations for assignment in job.assignments)
        self.room = FreeResources(layout, layout.unmanaged, taken, _contention(state))
        self.charged = QuotaUsage(state.tree)
        """What counts against each max: every job that still has pods."""
        self.kept = QuotaUsage(state.tree)
        """What counts for guarantees and shares: jobs that are leaving give way to those that take their place."""
        self.gates = Gates(state, now)
        self.bookings: dict[str, Booking] = {}
        self._unknown = UNKNOWN
        self._reservations: list[Reservation] = []
        self._promised: list[tuple[PendingJob, list[Option]]] = []
        self._unlimited: dict[str, int] = {}
        """When each running job with no time limit started. Those that are leaving are left out."""
        for job in sorted(state.allocations, key=lambda job: (job.start, job.id)):
            if (end := job.gone_by(now)) is None:
                end, self._unlimited[job.id] = self._next_unknown(), job.start
            terminating = job.terminating or (job.end is not None and job.end <= now)
            self.bookings[job.id] = Booking(job.queue, job.requests, job.assignments, now, end, terminating)
            self.charged.add(job.queue, job.requests)
            if not terminating:
                self.kept.add(job.queue, job.requests)

    def has_quota(self, job: PendingJob, option: Option) -> bool:
        return _has_quota(job, option, self.charged, self.kept)

    def in_the_way(self, option: Option, start: int) -> list[Reservation]:
        """The reservations that bind a job, and that it would outlast if it started at any time up to `start`."""
        passed = outlasted(self.reservations(), self.now, self._end(option, start))
        return [each for each in passed if each.binds(option, self.kept)]

    def admit(self, job: PendingJob, option: Option, assignments: tuple[NodeAssignment, ...]) -> Admission:
        self.bookings[job.id] = self._count(self._booking(option, assignments, self.now))
        self.room.take(assignments)
        self.charged.add(option.queue, option.gang.requests)
        self._keep(Allocation.of_pending(job, option, assignments, self.now))
        return Admission(job, option, assignments, self.room.fills(assignments))

    def hold(
        self, job: PendingJob, option: Option, assignments: tuple[NodeAssignment, ...], victims: tuple[Allocation, ...]
    ) -> None:
        """Let the victims leave, and keep every other job out of the seats."""
        for victim in victims:
            booking = self._count(self.bookings[victim.id], -1)
            booking = self.bookings[victim.id] = booking._replace(
                end=min(booking.end, self.now + victim.grace), terminating=True
            )
            self._unlimited.pop(victim.id, None)
            self.kept.add(victim.queue, victim.requests, -1)
            # Room is held for an evictor as it will be once all victims have left, however long they take.
            for other in self._reservations:
                if other.standing is not Standing.EVICTOR:
                    other.count(booking)
        room, use = self.soon()
        for other in self._reservations:
            if other.time == self.now:
                room.take(other.booking.assignments)
                use.add(other.booking.queue, other.booking.requests)
        # Victims may stop sooner than they must, so the room is held from now on.
        booking = self._booking(option, assignments, self.all_left_by())._replace(start=self.now)
        self._reserve(job, booking, Opening(self.now, assignments, room, use), Standing.EVICTOR)
        self._keep(Allocation.of_pending(job, option, assignments, self.now))

    def all_left_by(self) -> int:
        """When the pods of the jobs that are leaving are gone at the latest."""
        return max((booking.end for booking in self.bookings.values() if booking.terminating), default=self.now)

    def soon(self) -> tuple[FreeResources, QuotaUsage]:
        """Copies of the room and the use, as they will be when the jobs that are leaving have left."""
        room, use = self.room.copy(), self.charged.copy()
        for booking in self.bookings.values():
            if booking.terminating:
                room.take(booking.assignments, -1)
                use.add(booking.queue, booking.requests, -1)
        return room, use

    def promise(self, job: PendingJob, options: list[Option]) -> None:
        """Reserve the earliest start that any of the options has."""
        self._promised.append((job, options))

    def review_times(self, job: PendingJob, options: list[Option]) -> list[int | None]:
        """When the clock alone may move the job's reservation to other nodes."""
        if not self._unlimited:
            return []
        times = [overdue_at(job, self.tree.queues[option.queue]) for option in options]
        if not seems_endless(max(self._unlimited.values()), job, self.now):
            times.append(next_review_at(job, self.now))
        return times

    def reservations(self) -> list[Reservation]:
        # Nothing changes the board without asking for these first, so the search can wait until someone needs it.
        promised, self._promised = self._promised, []
        for job, options in promised:
            if found := [(each, option) for option in options if (each := self._opening(job, option))]:
                opening, option = min(found, key=lambda pair: pair[0].time)
                booking = self._booking(option, opening.assignments, opening.time)
                self._reserve(job, booking, opening, self._standing(job, option))
        return self._reservations

    def awaited_jobs(self) -> dict[str, tuple[str, ...]]:
        return {each.job.id: each.awaited for each in self.reservations() if each.awaited}

    def _standing(self, job: PendingJob, option: Option) -> Standing:
        if not job.preemptible or self.kept.guaranteed(option.queue, option.gang.requests):
            return Standing.GUARANTEED
        overdue = is_overdue(job, self.tree.queues[option.queue], self.now)
        return Standing.OVERDUE_BORROWER if overdue else Standing.BORROWER

    def _opening(self, job: PendingJob, option: Option) -> Opening | None:
        """The earliest one. If its time is not known, one that waits for no job that is unlikely to help comes first.

        Those are the jobs that seem endless and, once the job is overdue, those on nodes that have not begun to empty.
        """
        earliest = self._earliest(job, option, ())
        if earliest is None or earliest.time < UNKNOWN:
            return earliest
        endless = {name for name, start in self._unlimited.items() if seems_endless(start, job, self.now)}
        overdue = is_overdue(job, self.tree.queues[option.queue], self.now)
        on_full_nodes = self._on_full_nodes(option) if overdue else set()
        choices = [endless] if on_full_nodes <= endless else [endless | on_full_nodes, endless]
        for avoided in choices:
            if avoided.isdisjoint(earliest.awaited):
                break
            if opening := self._earliest(job, option, avoided):
                return opening
        return earliest

    def _on_full_nodes(self, option: Option) -> set[str]:
        """The jobs with no time limit on nodes where such jobs leave nothing of a resource that the option needs."""
        layout = self.room.layout
        assignments = {name: self.bookings[name].assignments for name in self._unlimited}
        room = FreeResources(layout, layout.unmanaged, chain.from_iterable(assignments.values()))
        full = room.nodes_out_of(option.gang.requests)
        return {name for name, own in assignments.items() if all(assignment.node in full for assignment in own)}

    def _earliest(self, job: PendingJob, option: Option, endless: Collection[str]) -> Opening | None:
        """The first time at which the job fits, if the jobs in `endless` never end."""
        room, use, gang = self.room.copy(), self.charged.copy(), option.gang
        binding = [each for each in self._reservations if each.binds(option, self.kept)]
        ending = {name: booking for name, booking in self.bookings.items() if name not in endless}
        events = [(booking.end, -1, booking) for booking in (*ending.values(), *(each.booking for each in binding))]
        events += [(each.time, 1, each.booking) for each in binding]
        events.sort(key=lambda event: event[0])
        worth_a_try, full_queue, had_quota = True, None, self.has_quota(job, option)
        for time, group in groupby(events, key=lambda event: event[0]):
            if time >= UNKNOWN and full_queue is None:
                full_queue = use.over_max(option.queue, gang.requests)
            together = list(group)
            for _, sign, booking in together:
                room.take(booking.assignments, sign)
                use.add(booking.queue, booking.requests, sign)
                worth_a_try = worth_a_try or sign > 0 or room.holds_a_pod(gang, booking.assignments)
            if not worth_a_try:
                continue
            has_quota = _has_quota(job, option, use, use)
            if has_quota:
                # With no time to keep to, the nodes that are ready sooner must be held, or they would fill up again.
                last = _nodes(booking for _, _, booking in together) if had_quota and time >= UNKNOWN else frozenset()
                if assignments := place_around(room, option, outlasted(binding, time, self._end(option, time)), last):
                    opening = Opening(time, assignments, room, use, full_queue)
                    return opening._replace(awaited=self._awaited(option, opening, ending))
                # Once the time of another reservation has passed, that one no longer limits where the job may go.
                worth_a_try = any(sign > 0 for _, sign, _ in together)
            had_quota = has_quota
        return None

    def _awaited(self, option: Option, opening: Opening, ending: dict[str, Booking]) -> tuple[str, ...]:
        if opening.time < UNKNOWN:
            return ()
        nodes, found = {assignment.node for assignment in opening.assignments}, []
        for name, booking in ending.items():
            if UNKNOWN <= booking.end <= opening.time and booking.requests.keys() & option.gang.requests.keys():
                holds_quota = opening.full_queue in self.tree.chain(booking.queue)
                if (
                    holds_quota
                    or booking.end == opening.time
                    or any(assignment.node in nodes for assignment in booking.assignments)
                ):
                    found.append(name)
        return tuple(found)

    def _reserve(self, job: PendingJob, booking: Booking, opening: Opening, standing: Standing) -> None:
        self._reservations.append(Reservation(job, self._count(booking), opening, standing))

    def _keep(self, allocation: Allocation) -> None:
        self.kept.add(allocation.queue, allocation.requests)
        self.gates.add(allocation)

    def _count(self, booking: Booking, sign: int = 1) -> Booking:
        for reservation in self._reservations:
            reservation.count(booking, sign)
        return booking

    def _booking(self, option: Option, assignments: tuple[NodeAssignment, ...], start: int) -> Booking:
        end = self._end(option, start)
        return Booking(
            option.queue, option.gang.requests, assignments, start, end if end < UNKNOWN else self._next_unknown()
        )

    def _end(self, option: Option, start: int) -> int:
        if option.time_limit is None or start >= UNKNOWN:
            return self._unknown + 1
        return start + option.time_limit + option.grace

    def _next_unknown(self) -> int:
        self._unknown += 1
        return self._unknown


def _has_quota(job: PendingJob, option: Option, charged: QuotaUsage, kept: QuotaUsage) -> bool:
    requests = option.gang.requests
    if charged.over_max(option.queue, requests):
        return False
    return job.preemptible or kept.guaranteed(option.queue, requests) is not None


def _nodes(bookings: Iterable[Booking]) -> frozenset[str]:
    return frozenset(assignment.node for booking in bookings for assignment in booking.assignments)


def _contention(state: SchedulerInput) -> Contention:
    """A job with several queues counts as it would run in the first."""
    assignments = (assignment for job in state.allocations if not job.terminating for assignment in job.assignments)
    gangs = (job.options[0].gang for job in state.pending)
    return Contention(state.capacity.node_index, assignments, filterfalse(state.capacity.never_fits, gangs))
