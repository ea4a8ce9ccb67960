"""Room and quota promised to a blocked job for a later time, and what that leaves for others until then.

Between two reservations, room only grows. So a job delays none of them if it fits now, and at the time of each one that
it outlasts, on that one's nodes and in that one's queues.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from reconciler.model.quantities import Resources, add_into
from reconciler.scheduling.gangs import Seat
from reconciler.scheduling.layout import Vector
from reconciler.scheduling.quota import Use, deciding_min, excess
from reconciler.scheduling.room import Room, moved
from reconciler.scheduling.state import Option, Waiting

UNKNOWN = 2**50
"""Times from here on stand for the ends of jobs with no limit: after all others, and one by one, oldest first."""


class Booking(NamedTuple):
    """Room and quota that are taken for a span of time."""

    queue: str
    requests: Resources
    seats: tuple[Seat, ...]
    start: int
    end: int


class Reservation:
    def __init__(self, job: Waiting, booking: Booking, room: Room, use: Use, *, guaranteed: bool) -> None:
        """`room` and `use` are as they will be at the booking's start, without it."""
        self.job, self.booking, self.time = job, booking, booking.start
        self._binds_all = guaranteed or booking.start < UNKNOWN
        self._layout, self._tree = room.layout, use.tree
        self.free = {seat.node: room.free[seat.node] for seat in booking.seats}
        self._used = {queue.name: dict(use.of(queue.name)) for queue in use.tree.chain(booking.queue)}
        # A job that cannot be evicted needs its guarantee then, as much as its nodes.
        self._guarantor = None if job.preemptible else use.guaranteed(booking.queue, booking.requests)
        self.count(booking)

    def binds(self, queue: str) -> bool:
        return self._binds_all or queue == self.booking.queue

    def count(self, booking: Booking, sign: int = 1) -> None:
        if not booking.start <= self.time < booking.end:
            return
        for seat in booking.seats:
            if seat.node in self.free:
                self.free[seat.node] = moved(self.free[seat.node], self._layout.pod(seat.cost), -sign * seat.pods)
        for queue in self._tree.chain(booking.queue):
            if queue.name in self._used:
                add_into(self._used[queue.name], booking.requests, sign)

    def leaves_quota_for(self, option: Option) -> bool:
        for queue in self._tree.chain(option.queue):
            if (used := self._used.get(queue.name)) is not None:
                limits = [queue.max]
                if queue is self._guarantor:
                    limits.append(deciding_min(queue, self.booking.requests))
                if any(excess(limit, used, option.gang.requests) for limit in limits):
                    return False
        return True


def outlasted(reservations: Iterable[Reservation], queue: str, start: int, end: int) -> list[Reservation]:
    return [each for each in reservations if start <= each.time < end and each.binds(queue)]


def place_around(room: Room, option: Option, reservations: Sequence[Reservation]) -> tuple[Seat, ...] | None:
    """Seats that leave each of the reservations its nodes and its quota."""
    caps: dict[str, Vector] = {}
    for reservation in reservations:
        if not reservation.leaves_quota_for(option):
            return None
        for node, free in reservation.free.items():
            caps[node] = tuple(map(min, free, caps.get(node) or room.free[node]))
    return room.place(option.gang, caps)
