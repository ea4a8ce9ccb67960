"""The future as one cycle expects it, and the search in it for the backfill reservation of each blocked job."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from operator import attrgetter

from reconciler.model.reservations import Window
from reconciler.scheduling.aging import is_overdue, next_review_at, overdue_at, seems_endless
from reconciler.scheduling.backfill import BackfillReservation, Booking, Entitlement, Slot, terms_of
from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.placement.nodes import Nodes
from reconciler.scheduling.quota import Quota
from reconciler.scheduling.reservations.access import Timetable
from reconciler.scheduling.types import (
    UNKNOWN,
    Allocation,
    Option,
    PendingJob,
    Preemption,
)

_AGE = attrgetter("start", "id")


class Calendar:
    """The future as one cycle expects it: when each allocation ends, and what is reserved for pending jobs."""

    def __init__(
        self,
        allocations: Sequence[Allocation],
        free: FreeResources,
        quota: Quota,
        now: int,
        windows: Sequence[Window],
        evictions: Mapping[str, int],
    ) -> None:
        """`free` and `quota` are the cycle's own, and show the present. The calendar only reads them."""
        self.timetable, self._evictions = Timetable(windows, free.node_index, now), evictions
        self._free, self._quota, self._tree, self._now = free, quota, quota.usage.tree, now
        self._last_unknown = UNKNOWN
        self.work = 0
        """How much its searches have gone through, in the unit of `SchedulingCycle.work`."""
        self._reservations: list[BackfillReservation] = []
        self._deferred: list[tuple[PendingJob, list[Option]]] = []
        """The jobs that reserve, and whose slots have not been searched for yet."""
        self._earlier = allocations
        self._bookings: dict[str, Booking] | None = None
        self._started: list[Allocation] = []
        """The jobs that were admitted before anybody had asked for the bookings."""
        self.has_opportunistic = any(map(attrgetter("opportunistic"), allocations))
        """Whether there was an opportunistic attempt before this cycle. Slots are found as if there were none."""
        if self.timetable.windows:
            self._bookings = self._enter_all()

    @property
    def bookings(self) -> dict[str, Booking]:
        """The booking of each job that has pods, or that this cycle has admitted.

        They are made when they are first needed. Unless there are windows, a cycle with no job to reserve for has none.
        """
        if self._bookings is None:
            self._bookings = self._enter_all()
        return self._bookings

    def _enter_all(self) -> dict[str, Booking]:
        jobs = (*sorted(self._earlier, key=_AGE), *self._started)
        return {job.id: self._enter(job, self._now) for job in jobs}

    @cached_property
    def _unlimited(self) -> dict[str, Allocation]:
        """The jobs with no time limit that ran before this cycle, and that are not terminating or to be evicted."""
        jobs = [job for job in self._earlier if job.end is None and not (job.terminating or job.opportunistic)]
        return {job.id: job for job in sorted(jobs, key=_AGE) if job.id not in self._evictions}

    def book(self, allocation: Allocation) -> None:
        """Enter a job that starts now."""
        if self._bookings is None:
            self._started.append(allocation)
        else:
            self._bookings[allocation.id] = self._enter(allocation, self._now)

    def reserve(self, job: PendingJob, options: list[Option]) -> None:
        """Reserve the earliest slot that the job has in any of these options.

        The search waits until `reservations` is called, which often never happens. That gives the same slot, because
        the cycle asks for the reservations before it changes anything.
        """
        self._deferred.append((job, options))

    def nominate(self, preemption: Preemption) -> None:
        """End the victims' bookings after their grace periods, and reserve the preemptor's nodes for it."""
        for victim in preemption.victims:
            before = self.bookings[victim.id]
            after = Booking(victim.stopped(self._now), before.start, min(before.end, self._now + victim.grace))
            self.bookings[victim.id] = after
            self.timetable.enter(*after)
            self._unlimited.pop(victim.id, None)
            for reservation in self._reservations:
                reservation.count(before, -1)
                # A preemptor's slot is as it will be once all victims are gone, however long they take.
                if reservation.entitlement != "preemptor":
                    reservation.count(after)
        free, quota = self.after_terminations()
        for reservation in self._reservations:
            if reservation.time == self._now:
                free.take(reservation.job.assignments)
                quota.add(reservation.job)
        # Victims may stop sooner than they must, so the slot is kept from now on.
        allocation = preemption.admission.allocation(self.terminations_end())
        slot = Slot(self._now, allocation.assignments, free, quota.usage)
        self._reservations.append(BackfillReservation(self._enter(allocation, self._now), slot, "preemptor"))

    def reservations(self) -> list[BackfillReservation]:
        """All reservations, in the order in which they were asked for."""
        while self._deferred:
            job, options = self._deferred.pop(0)
            slots = [(self._best_slot(job, option), option) for option in options]
            if found := [(slot, option) for slot, option in slots if slot]:
                slot, option = min(found, key=lambda pair: (self._is_hopeless(job, *pair), pair[0].time))
                booking = self._enter(Allocation.of_pending(job, option, slot.assignments, slot.time), slot.time)
                self._reservations.append(BackfillReservation(booking, slot, self._entitlement(job, option)))
        return self._reservations

    def in_the_way(self, option: Option, start: int) -> list[BackfillReservation]:
        """The reservations that bind a job, and that it would outlast if it started at any time up to `start`."""
        outlasted = self._outlasted(self.reservations(), option, self._now, start)
        self.work += 2 * len(outlasted)
        return [each for each in outlasted if each.binds(option, self._quota.usage_after_preemption)]

    def terminations_end(self) -> int:
        """When the pods of the terminating jobs are gone at the latest."""
        return max((end for job, _, end in self.bookings.values() if job.terminating), default=self._now)

    def after_terminations(self) -> tuple[FreeResources, Quota]:
        """Copies of the free resources and the quota, as they will be when the terminating jobs are gone."""
        return self.without(lambda job: job.terminating)

    def without(self, is_gone: Callable[[Allocation], bool]) -> tuple[FreeResources, Quota]:
        """Copies of the free resources and the quota, as they would be without the jobs that pass the test."""
        free, quota = self._free.copy(), self._quota.copy()
        self._count_a_search()
        for job, _, _ in self.bookings.values():
            if is_gone(job):
                free.take(job.assignments, -1)
                quota.add(job, -1)
        return free, quota

    def review_times(self, job: PendingJob, options: list[Option]) -> list[int | None]:
        """The times at which the clock alone may move the job's reservation to other nodes."""
        if not self._unlimited:
            return []
        times = [overdue_at(job, self._tree.queues[option.queue]) for option in options]
        if not seems_endless(max(each.start for each in self._unlimited.values()), job, self._now):
            times.append(next_review_at(job, self._now))
        return times

    def awaited_jobs(self) -> dict[str, tuple[str, ...]]:
        """For each job whose reservation has no known time, the jobs with no time limit that it waits for."""
        return {each.job.id: each.slot.awaited for each in self.reservations() if each.slot.awaited}

    def _entitlement(self, job: PendingJob, option: Option) -> Entitlement:
        has_guarantee = self._quota.usage_after_preemption.guaranteed(option) or self.timetable.is_open_to(option.queue)
        if not job.preemptible or has_guarantee:
            return "guaranteed"
        overdue = is_overdue(job, self._tree.queues[option.queue], self._now)
        return "overdue borrower" if overdue else "borrower"

    def _is_hopeless(self, job: PendingJob, slot: Slot, option: Option) -> bool:
        """Whether a slot in a flavor waits for a job that seems endless, so that any other flavor is a better hope."""
        awaited = (self._unlimited[name] for name in slot.awaited if name in self._unlimited)
        return bool(option.flavor) and any(seems_endless(each.start, job, self._now) for each in awaited)

    def _best_slot(self, job: PendingJob, option: Option) -> Slot | None:
        """The job's earliest slot. If its time is not known, a slot that does not wait for unlikely ends is preferred.

        Unlikely to end are the jobs that seem endless and, once this job is overdue, the jobs on nodes that have not
        begun to empty.
        """
        earliest = self._earliest_slot(job, option, ())
        if earliest is None or earliest.time < UNKNOWN:
            return earliest
        endless = {each.id for each in self._unlimited.values() if seems_endless(each.start, job, self._now)}
        overdue = is_overdue(job, self._tree.queues[option.queue], self._now)
        on_full_nodes = self._on_full_nodes(option) if overdue else set()
        choices = [endless] if on_full_nodes <= endless else [endless | on_full_nodes, endless]
        for avoided in choices:
            if avoided.isdisjoint(earliest.awaited):
                break
            if slot := self._earliest_slot(job, option, avoided):
                return slot
        return earliest

    def _on_full_nodes(self, option: Option) -> set[str]:
        """The jobs with no time limit on nodes where such jobs leave nothing of a resource that the option needs."""
        index, jobs = self._free.node_index, self._unlimited.values()
        free = FreeResources(index, index.available, (assignment for job in jobs for assignment in job.assignments))
        full = free.nodes_out_of(option.gang.requests)
        return {job.id for job in jobs if _nodes([job]) <= full}

    def _earliest_slot(self, job: PendingJob, option: Option, endless: Collection[str]) -> Slot | None:
        """The first slot in which the job fits, if the jobs in `endless` never end.

        It goes through the ends of bookings, the starts of reservations and the edges of windows in order, and tries
        the job after each.
        """
        free, usage, gang = self._free.copy(), self._quota.usage.copy(), option.gang
        self._count_a_search()
        # At a later time a terminating job is either gone or still counts, so one usage serves for both.
        quota = Quota(usage, usage)
        binding = [each for each in self._reservations if each.binds(option, self._quota.usage_after_preemption)]
        ending = [booking for name, booking in self.bookings.items() if name not in endless]
        timetable, edges = self.timetable, self.timetable.near_edges()
        is_listed = any(option.queue in window.queues for window in timetable.windows)
        events: dict[int, list[tuple[int, Allocation]]] = {time: [] for time in edges}
        if self.has_opportunistic:
            ending = [each._replace(end=self._now) if each.allocation.opportunistic else each for each in ending]
            timetable = timetable.without(lambda job: job.opportunistic)
        for allocation, _, end in (*ending, *(each.booking for each in binding)):
            events.setdefault(end, []).append((-1, allocation))
        for each in binding:
            events.setdefault(each.time, []).append((1, each.job))
        worth_a_try, full_account, had_quota = True, None, not self._quota.refusal(job, option)
        full_limits: frozenset[str] = frozenset()
        for time in sorted(events):
            if time >= UNKNOWN and full_account is None:
                full_account = usage.over_max(option)
            if time >= UNKNOWN and not full_limits:
                full_limits = frozenset(usage.namespaces.exceeded(gang.namespace_use.pods))
            # An end on any node may leave the job room on another, beside reserved resources or within its guarantee.
            together, worth_a_try = events[time], worth_a_try or time in edges or timetable.has_pools or is_listed
            for sign, allocation in together:
                free.take(allocation.assignments, sign)
                usage.hold(allocation, sign)
                worth_a_try = worth_a_try or sign > 0 or free.holds_a_pod(gang, allocation.assignments)
            if not worth_a_try:
                continue
            has_quota = not quota.refusal(job._replace(preemptible=True) if is_listed else job, option)
            if has_quota:
                # With no time to keep to, the nodes that are ready sooner must be reserved, or they would fill again.
                last = _nodes(each for _, each in together) if had_quota and time >= UNKNOWN else frozenset()
                # The timetable counts the jobs that are overdue to be gone until the next second.
                start = max(time, self._now + 1)
                terms = terms_of(job, option, self._outlasted(binding, option, time, time), timetable, start, start)
                if assignments := terms.place_anyhow(free, quota, last):
                    slot = Slot(time, assignments, free, usage, full_account, full_limits=full_limits)
                    return slot if time < UNKNOWN else slot._replace(awaited=self._awaited(option, slot, ending))
                # Once the time of another reservation has passed, that one no longer limits where the job may go.
                worth_a_try = any(sign > 0 for sign, _ in together)
            had_quota = has_quota
        return None

    def _count_a_search(self) -> None:
        """Note the work of copying every node and going through every booking."""
        self.work += (len(self._free.by_node) + len(self.bookings)) // 3

    def _awaited(self, option: Option, slot: Slot, ending: list[Booking]) -> tuple[str, ...]:
        """The ids of the jobs with no time limit that hold nodes or quota which the slot needs."""
        nodes = {assignment.node for assignment in slot.assignments}
        return tuple(
            job.id
            for job, _, end in ending
            if UNKNOWN <= end <= slot.time and job.requests.keys() & option.gang.requests.keys()
            if end == slot.time
            or nodes & _nodes([job])
            or slot.shares_what_is_full(self._tree.accounts(job.queue, job.flavor), job.namespace_use)
        )

    def _outlasted(
        self, among: list[BackfillReservation], option: Option, since: int, start: int
    ) -> list[BackfillReservation]:
        """The reservations whose times lie between `since` and the end of a job that starts at `start`."""
        if option.time_limit is None or start >= UNKNOWN:
            return [each for each in among if since <= each.time]
        end = start + option.time_limit + option.grace
        return [each for each in among if since <= each.time < end]

    def _enter(self, allocation: Allocation, start: int) -> Booking:
        """Make a booking from `start` on, and count it in the reservations that have been made so far."""
        end = allocation.gone_by(self._now)
        if end is None or end >= UNKNOWN:
            end = self._last_unknown = self._last_unknown + 1
        # No reserved resources are handed on for an eviction to come, since an early end could still have spared it.
        self.timetable.enter(allocation, start, end)
        if allocation.id in self._evictions:
            end = min(end, self._evictions[allocation.id] + allocation.grace)
        booking = Booking(allocation, start, end)
        for reservation in self._reservations:
            reservation.count(booking)
        return booking


def _nodes(allocations: Iterable[Allocation]) -> Nodes:
    return frozenset(assignment.node for allocation in allocations for assignment in allocation.assignments)
