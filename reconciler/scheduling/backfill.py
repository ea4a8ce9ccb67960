"""Room and quota promised to a blocked job for a later time, and what that leaves for others until then.

Between two reservations, room only grows. So a job delays none of them if it fits now, and at the time of each one that
it outlasts, on that one's nodes and in that one's queues.
"""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from reconciler.model.quantities import Resources, add_into
from reconciler.model.queues import Queue
from reconciler.scheduling.placement.bin_packing import FreeResources, moved
from reconciler.scheduling.placement.nodes import Nodes, Vector
from reconciler.scheduling.quota import QuotaUsage, deciding_min, excess
from reconciler.scheduling.types import NodeAssignment, Option, PendingJob

UNKNOWN = 2**50
"""Times from here on stand for the ends of jobs with no limit: after all others, and one by one, oldest first."""


class Booking(NamedTuple):
    """Room and quota that are taken for a span of time."""

    queue: str
    requests: Resources
    assignments: tuple[NodeAssignment, ...]
    start: int
    end: int
    """When its pods are gone at the latest, which is a grace period after they are told to stop."""
    terminating: bool = False


class Opening(NamedTuple):
    """A time and a place at which a job fits."""

    time: int
    assignments: tuple[NodeAssignment, ...]
    room: FreeResources
    use: QuotaUsage
    """`room` and `use` are as they will be at that time, without the job."""
    full_queue: Queue | None = None
    """The queue whose `max` has no room for the job until jobs with no time limit end."""
    awaited: tuple[str, ...] = ()
    """The jobs with no time limit that must end first."""


class Standing(Enum):
    """What entitles a job to its reservation. That decides whom one with no known time binds."""

    BORROWER = auto()
    OVERDUE_BORROWER = auto()
    GUARANTEED = auto()
    EVICTOR = auto()


class Reservation:
    def __init__(self, job: PendingJob, booking: Booking, opening: Opening, standing: Standing) -> None:
        room, use = opening.room, opening.use
        self.job, self.booking, self.time = job, booking, booking.start
        self.standing, self.awaited, self._full_queue = standing, opening.awaited, opening.full_queue
        self._layout, self._tree = room.layout, use.tree
        self.free = {assignment.node: room.free[assignment.node] for assignment in booking.assignments}
        self._used = {queue.name: dict(use.of(queue.name)) for queue in use.tree.chain(booking.queue)}
        # A job that cannot be evicted needs its guarantee then, as much as its nodes.
        self._guarantor = None if job.preemptible else use.guaranteed(booking.queue, booking.requests)
        self.count(booking)

    def binds(self, option: Option, use: QuotaUsage) -> bool:
        """Whether a job that is behind it in the order must leave it its room. `use` is what counts for guarantees."""
        tree, own = self._tree, self.booking.queue
        if self.time < UNKNOWN or option.queue == own:
            return True
        # Idle nodes would not bring the start of a job that waits for quota any closer.
        if self._full_queue and self._full_queue not in tree.chain(option.queue):
            return False
        if self.standing is Standing.GUARANTEED:
            return True
        # As in eviction, a guarantee that both queues share favours neither.
        if use.guarantor(tree.below_common_ancestor(option.queue, own), option.gang.requests):
            return False
        is_lower = tree.queues[option.queue].priority < tree.queues[own].priority
        return is_lower or self.standing is Standing.OVERDUE_BORROWER

    def count(self, booking: Booking, sign: int = 1) -> None:
        if not booking.start <= self.time < booking.end:
            return
        for assignment in booking.assignments:
            if assignment.node in self.free:
                self.free[assignment.node] = moved(
                    self.free[assignment.node], self._layout.pod(assignment.cost), -sign * assignment.pods
                )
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


def outlasted(reservations: Iterable[Reservation], start: int, end: int) -> list[Reservation]:
    return [each for each in reservations if start <= each.time < end]


def place_around(
    room: FreeResources, option: Option, reservations: Sequence[Reservation], last: Nodes = frozenset()
) -> tuple[NodeAssignment, ...] | None:
    """Seats that leave each of the reservations its nodes and its quota. The nodes in `last` are used last."""
    caps: dict[str, Vector] = {}
    for reservation in reservations:
        if not reservation.leaves_quota_for(option):
            return None
        for node, free in reservation.free.items():
            caps[node] = tuple(map(min, free, caps.get(node) or room.free[node]))
    return room.place(option.gang, caps, last)
