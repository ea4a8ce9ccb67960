"""The cluster as one round sees it, now and ahead: what is taken, what is about to be freed, and what is reserved."""

from collections import Counter
from itertools import filterfalse, groupby

from reconciler.scheduling.budgets import Budgets
from reconciler.scheduling.contention import Contention
from reconciler.scheduling.gangs import Seat
from reconciler.scheduling.quota import Use
from reconciler.scheduling.reservations import UNKNOWN, Booking, Reservation, outlasted, place_around
from reconciler.scheduling.room import Room
from reconciler.scheduling.state import Admission, Option, Running, State, Waiting


class Board:
    def __init__(self, state: State, now: int) -> None:
        self.now, self.tree = now, state.tree
        layout = state.capacity.layout
        taken = (seat for job in state.running for seat in job.seats)
        self.room = Room(layout, layout.unmanaged, taken, _contention(state))
        self.charged = Use(state.tree)
        """What counts against each max: every job that still has pods."""
        self.kept = Use(state.tree)
        """What counts for guarantees and shares: jobs that are leaving give way to those that take their place."""
        self.budgets = Budgets(state.tree, state.running, state.past, now)
        self.trials = Counter(job.parent for job in state.running if job.parent)
        self.bookings: dict[str, Booking] = {}
        self._unknown = UNKNOWN
        self._reservations: list[Reservation] = []
        self._promised: list[tuple[Waiting, list[Option]]] = []
        for job in sorted(state.running, key=lambda job: (job.start, job.id)):
            end = now if job.leaving else self._next_unknown() if job.end is None else max(job.end, now)
            self.bookings[job.id] = Booking(job.queue, job.requests, job.seats, now, end)
            self.charged.add(job.queue, job.requests)
            if end > now:
                self.kept.add(job.queue, job.requests)

    def has_quota(self, job: Waiting, option: Option) -> bool:
        requests = option.gang.requests
        if self.charged.over_max(option.queue, requests):
            return False
        return job.preemptible or self.kept.guaranteed(option.queue, requests) is not None

    def in_the_way(self, option: Option) -> list[Reservation]:
        """The reservations that a job would outlast if it started now."""
        return outlasted(self.reservations(), option.queue, self.now, self._end(option, self.now))

    def admit(self, job: Waiting, option: Option, seats: tuple[Seat, ...]) -> Admission:
        self.bookings[job.id] = self._count(self._booking(option, seats, self.now))
        self.room.take(seats)
        self.charged.add(option.queue, option.gang.requests)
        self._keep(job, option)
        return Admission(job, option, seats, self.room.fills(seats))

    def hold(self, job: Waiting, option: Option, seats: tuple[Seat, ...], victims: tuple[Running, ...]) -> None:
        """Let the victims leave, and keep every other job out of the seats."""
        for victim in victims:
            self.bookings[victim.id] = self._count(self.bookings[victim.id], -1)._replace(end=self.now)
            self.kept.add(victim.queue, victim.requests, -1)
        room, use = self.soon()
        for other in self._reservations:
            if other.time == self.now:
                room.take(other.booking.seats)
                use.add(other.booking.queue, other.booking.requests)
        self._reserve(job, self._booking(option, seats, self.now), room, use)
        self._keep(job, option)

    def soon(self) -> tuple[Room, Use]:
        """Copies of the room and the use, as they will be when the jobs that are leaving have left."""
        room, use = self.room.copy(), self.charged.copy()
        for booking in self.bookings.values():
            if booking.end == self.now:
                room.take(booking.seats, -1)
                use.add(booking.queue, booking.requests, -1)
        return room, use

    def promise(self, job: Waiting, options: list[Option]) -> None:
        """Reserve the earliest start that any of the options has."""
        self._promised.append((job, options))

    def reservations(self) -> list[Reservation]:
        # Nothing changes the board without asking for these first, so the search can wait until someone needs it.
        promised, self._promised = self._promised, []
        for job, options in promised:
            if found := [(each, option) for option in options if (each := self._earliest(job, option))]:
                (time, seats, room, use), option = min(found, key=lambda pair: pair[0][0])
                self._reserve(job, self._booking(option, seats, time), room, use)
        return self._reservations

    def _earliest(self, job: Waiting, option: Option) -> tuple[int, tuple[Seat, ...], Room, Use] | None:
        room, use, gang = self.room.copy(), self.charged.copy(), option.gang
        binding = [each for each in self._reservations if each.binds(option.queue)]
        events = [
            (booking.end, -1, booking) for booking in (*self.bookings.values(), *(each.booking for each in binding))
        ]
        events += [(each.time, 1, each.booking) for each in binding]
        events.sort(key=lambda event: event[0])
        worth_a_try = True
        for time, together in groupby(events, key=lambda event: event[0]):
            for _, sign, booking in together:
                room.take(booking.seats, sign)
                use.add(booking.queue, booking.requests, sign)
                worth_a_try = worth_a_try or bool(binding) or room.holds_a_pod(gang, booking.seats)
            if not worth_a_try or use.over_max(option.queue, gang.requests):
                continue
            if job.preemptible or use.guaranteed(option.queue, gang.requests):
                later = outlasted(binding, option.queue, time, self._end(option, time))
                if seats := place_around(room, option, later):
                    return time, seats, room, use
                worth_a_try = False
        return None

    def _reserve(self, job: Waiting, booking: Booking, room: Room, use: Use) -> None:
        guaranteed = not job.preemptible or self.kept.guaranteed(booking.queue, booking.requests) is not None
        self._reservations.append(Reservation(job, self._count(booking), room, use, guaranteed=guaranteed))

    def _keep(self, job: Waiting, option: Option) -> None:
        self.kept.add(option.queue, option.gang.requests)
        self.trials[job.parent] += 1
        self.budgets.reserve(option)

    def _count(self, booking: Booking, sign: int = 1) -> Booking:
        for reservation in self._reservations:
            reservation.count(booking, sign)
        return booking

    def _booking(self, option: Option, seats: tuple[Seat, ...], start: int) -> Booking:
        end = self._end(option, start)
        return Booking(option.queue, option.gang.requests, seats, start, end if end < UNKNOWN else self._next_unknown())

    def _end(self, option: Option, start: int) -> int:
        return self._unknown + 1 if option.time_limit is None or start >= UNKNOWN else start + option.time_limit

    def _next_unknown(self) -> int:
        self._unknown += 1
        return self._unknown


def _contention(state: State) -> Contention:
    """A job with several queues counts as it would run in the first."""
    seats = (seat for job in state.running if not job.leaving for seat in job.seats)
    gangs = (job.options[0].gang for job in state.waiting)
    return Contention(state.capacity.layout, seats, filterfalse(state.capacity.hopeless, gangs))
