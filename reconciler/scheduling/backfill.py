"""Backfill: nodes and quota that are reserved for a blocked job at a later time, and what other jobs may use till then.

Between two reservations, free resources only grow. So a job delays no reservation if it fits now, and also fits at the
time of each reservation that it would outlast, on that reservation's nodes and in its queues.

A "reservation" here is always such a backfill reservation. What a Reservation document sets aside is a "window".
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

from reconciler.model.reservations import Window
from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.placement.nodes import Caps, NodeIndex, Nodes, plus_pods
from reconciler.scheduling.quota import Account, Quota, QuotaUsage
from reconciler.scheduling.reservations.access import FULL_ACCESS, Access, Timetable
from reconciler.scheduling.types import (
    UNKNOWN,
    Allocation,
    NamespaceUse,
    NodeAssignment,
    Option,
    PendingJob,
)


class Booking(NamedTuple):
    """The span of time for which an allocation takes its nodes and its quota."""

    allocation: Allocation
    start: int
    end: int
    """When its pods are gone at the latest, which is a grace period after they are told to stop."""


class Slot(NamedTuple):
    """A time and a place at which a job fits."""

    time: int
    assignments: tuple[NodeAssignment, ...]
    free: FreeResources
    """What will be free at that time, without the job."""
    usage: QuotaUsage
    """What the queues will use at that time, without the job."""
    full_account: Account | None = None
    """The account whose `max` keeps the job out until jobs with no time limit end, if there is one."""
    awaited: tuple[str, ...] = ()
    """The ids of the jobs with no time limit that must end first."""
    full_limits: frozenset[str] = frozenset()
    """The keys of the ResourceQuotas' limits that keep the job out until jobs with no time limit end."""

    def shares_what_is_full(self, accounts: Collection[Account], use: NamespaceUse) -> bool:
        """Whether a job in these accounts, and with this use, draws on the full account or on a full limit."""
        return self.full_account in accounts or not self.full_limits.isdisjoint(use.pods)


Entitlement = Literal["borrower", "overdue borrower", "guaranteed", "preemptor"]
"""The ground on which a job has its reservation. It decides whom a reservation with no known time binds."""


class BackfillReservation:
    """A slot that is kept for a pending job, with what is left for other jobs at that time."""

    def __init__(self, booking: Booking, slot: Slot, entitlement: Entitlement) -> None:
        """The reservation takes over the slot's usage, and changes it."""
        self.booking, self.slot, self.entitlement = booking, slot, entitlement
        self.job, self.time = booking.allocation, booking.start
        self.free = {assignment.node: slot.free.by_node[assignment.node] for assignment in slot.assignments}
        """What is left on each of the reserved nodes."""
        # A job that cannot be preempted needs its guarantee at that time as much as its nodes.
        self._guarantor = None if self.job.preemptible else slot.usage.guaranteed(self.job)
        self.count(booking)

    def binds(self, option: Option, usage_after_preemption: QuotaUsage) -> bool:
        """Whether a job that is behind this one in the order has to keep out of its way."""
        tree, own = usage_after_preemption.tree, self.job.queue
        if self.time < UNKNOWN or option.line == (own, self.job.flavor):
            return True
        # Idle nodes would not bring the start of a job that waits for quota any closer.
        waits_for_quota = self.slot.full_account or self.slot.full_limits
        accounts = tree.accounts(*option.line)
        if waits_for_quota and not self.slot.shares_what_is_full(accounts, option.gang.namespace_use):
            return False
        if self.entitlement == "guaranteed" or option.queue == own:
            return True
        # As in preemption, a guarantee that both queues share favours neither.
        if usage_after_preemption.guarantor(tree.below_common_ancestor(option.queue, own), option):
            return False
        is_lower = tree.queues[option.queue].priority < tree.queues[own].priority
        return is_lower or self.entitlement == "overdue borrower"

    def count(self, booking: Booking, sign: int = 1) -> None:
        """Take a booking from what is left, if it spans the reserved time. A sign of -1 undoes that.

        An opportunistic attempt will be evicted if need be, so it counts only for a job that has chosen its victims.
        """
        if not booking.allocation.opportunistic or self.entitlement == "preemptor":
            self.take(booking, sign)

    def take(self, booking: Booking, sign: int = 1) -> None:
        """The same as `count`, whether or not the booking is opportunistic."""
        if booking.start <= self.time < booking.end:
            for node, cost, pods, _, _ in booking.allocation.assignments:
                if node in self.free:
                    self.free[node] = plus_pods(self.free[node], self.slot.free.node_index.pod(cost), -sign * pods)
            self.slot.usage.hold(booking.allocation, sign)

    def leaves_quota_for(self, option: Option) -> bool:
        """Whether another job can run at the reserved time without taking quota that the reserved job needs."""
        usage, guarantor, requests = self.slot.usage, self._guarantor, option.gang.requests
        own = usage.tree.accounts(self.job.queue, self.job.flavor)
        common = [account for account in usage.tree.accounts(*option.line) if account in own]
        if usage.over_max(option, common):
            return False
        needed = self.job.namespace_use.pods
        if needed and any(key in needed for key in usage.namespaces.exceeded(option.gang.namespace_use.pods)):
            return False
        if guarantor is None:
            return True
        least = usage.tree.deciding_min(guarantor.name, self.job)
        shared = (each for each in least if each.account in common and requests.get(each.resource))
        return not usage.over_min(shared, requests)


class Terms(NamedTuple):
    """One way in which a job may start: the reservations that it must not delay, and what the windows let it use."""

    job: PendingJob
    """The job as quota is to judge it."""
    option: Option
    reservations: Sequence[BackfillReservation] = ()
    access: Access = FULL_ACCESS
    window: Window | None = None
    """The window that it is kept to, and that guarantees it."""

    def choices(self, index: NodeIndex) -> Iterator["Terms"]:
        """The terms to try in turn: those within each window of the job's own queue, and then these."""
        for window, access in self.access.inside(self.option.gang, index):
            # A job that is not preemptible needs no other guarantee there.
            inside = Terms(self.job._replace(preemptible=True), self.option, self.reservations, access, window)
            yield inside
            # An outsider that waits for the window to end must not keep the window's own jobs out of it.
            own = [r for r in self.reservations if r.job.queue in window.queues or r.entitlement == "preemptor"]
            if len(own) < len(self.reservations):
                yield inside._replace(reservations=own)
        yield self

    def place(
        self,
        free: FreeResources,
        quota: Quota,
        caps: Caps | None = None,
        last: Nodes = frozenset(),
        *,
        apart: bool = False,
    ) -> tuple[NodeAssignment, ...] | None:
        """A placement that leaves each reservation its nodes and its quota, or None. The rest is as in `place`."""
        if quota.refusal(self.job, self.option):
            return None
        # Searches for a slot or for victims ask this after every step, and nearly always too little is free.
        if not caps and free.is_too_full_for(self.option.gang):
            return None
        caps = dict(caps or {})
        for reservation in self.reservations:
            if not reservation.leaves_quota_for(self.option):
                return None
            for node, left in reservation.free.items():
                caps[node] = tuple(map(min, left, caps.get(node) or free.by_node[node]))
        if self.reservations:
            free = free.beside(
                self.option.gang, (place for each in self.reservations for place in each.job.assignments)
            )
        return self.access.place(free, self.option.gang, caps, last, apart=apart)

    def place_anyhow(
        self, free: FreeResources, quota: Quota, last: Nodes = frozenset()
    ) -> tuple[NodeAssignment, ...] | None:
        """The placement under the first of the `choices` that has one."""
        return next(filter(None, (each.place(free, quota, last=last) for each in self.choices(free.node_index))), None)

    def allows(self, assignments: Sequence[NodeAssignment], free: FreeResources, quota: Quota) -> bool:
        """Whether the job can start on these places, which were chosen for it earlier. Reservations do not count."""
        fits = free.holds(self.option.gang, assignments) and not quota.refusal(self.job, self.option)
        return fits and self.access.allows(assignments)


def terms_of(
    job: PendingJob,
    option: Option,
    reservations: Sequence[BackfillReservation],
    timetable: Timetable,
    since: int,
    start: int,
) -> Terms:
    """The terms of a job that would outlast these reservations, and that starts at any time from `since` to `start`."""
    return Terms(job, option, reservations, timetable.access(option, since, start, (r.time for r in reservations)))
