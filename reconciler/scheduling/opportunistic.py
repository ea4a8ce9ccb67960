"""Opportunistic starts: what `safe` backfill leaves idle goes to jobs that could delay a reservation.

They delay none, because reservations, guarantees and admissions are all worked out as if those attempts were not there,
and a job that could then start evicts the ones in its way. `preemption.py` chooses those.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from reconciler.scheduling.backfill import BackfillReservation, Booking, Terms, terms_of
from reconciler.scheduling.cycle_state import CycleState
from reconciler.scheduling.findings import Findings
from reconciler.scheduling.gates import Gates, gate_key
from reconciler.scheduling.ordering.across_queues import Prospects, QueueOrder
from reconciler.scheduling.ordering.within_queue import OrderCache
from reconciler.scheduling.types import Admission, NodeAssignment, Option, PendingJob, SchedulerInput


class Opportunity(NamedTuple):
    """Where a job can start opportunistically."""

    job: PendingJob
    terms: Terms
    """They hold only the reservations that it must still keep clear of."""
    assignments: tuple[NodeAssignment, ...]
    could_delay: str
    """The id of the job with the earliest of the other reservations."""


class Opportunities:
    """Finds the opportunistic starts at the end of one cycle, when all its reservations have been asked for."""

    def __init__(
        self,
        inputs: SchedulerInput,
        state: CycleState,
        findings: Findings,
        is_evicted_at_once: Callable[[Admission], bool],
    ) -> None:
        self._inputs, self._state, self._findings = inputs, state, findings
        self._is_evicted_at_once = is_evicted_at_once
        self._known: dict[Hashable, Opportunity | None] = {}
        """The answer for each kind of job in each option, since the last start."""
        self._key_at_gates = gate_key()

    def starts(self, waiting: Sequence[PendingJob]) -> Iterator[Opportunity]:
        """The starts to make, in the order for backfill. The caller must admit each before it asks for the next."""
        allowed = (job for job in waiting if job.preemptible and not job.safe_only)
        fitting = [job for job in allowed if any(self._fits(job, option) for option in job.options)]
        if not fitting:
            return
        for booking in self._running():
            self._count(booking)
        hopeful = [job for job in fitting if any(self._find(job, option) for option in job.options)]
        yield from self._in_order(hopeful)
        for booking in self._running():
            self._state.quota.usage_after_preemption.add(booking.allocation, -1)

    def _count(self, booking: Booking) -> None:
        """Count an opportunistic attempt against the next: in its queue's share, and in the firm reservations."""
        self._state.quota.usage_after_preemption.add(booking.allocation)
        for reservation in self._firm:
            # That of a job which has chosen its victims counts such an attempt by itself.
            if reservation.entitlement != "preemptor":
                reservation.take(booking)

    def _in_order(self, hopeful: list[PendingJob]) -> Iterator[Opportunity]:
        order = QueueOrder(replace(self._inputs, pending=hopeful), self._state, OrderCache())
        for line in order.lines.values():
            line.block(line.entries[-1].job, self._state.now)
        for job, option in order.jobs(Prospects(lambda _, __: False, lambda _: False, self._has_room)):
            found = self._find(job, option)
            if found and self._does_harm(Admission(job, option, found.assignments, could_delay=found.could_delay)):
                found = self._known[self._kind(job, option)] = None
            if found:
                yield found._replace(job=job)
                self._known.clear()
                self._count(self._state.calendar.bookings[job.id])
                # The next job of its line reserves in its place, which takes another cycle.
                if job.id in self._reserving:
                    return
                order.done.add(job.id)
                order.usage_changed(option)
                order.served(job, option)
            elif option is job.options[-1]:
                order.done.add(job.id)

    def _has_room(self, job: PendingJob, option: Option) -> bool:
        return self._find(job, option) is not None

    def _running(self) -> list[Booking]:
        """The bookings of the opportunistic attempts that have not been told to stop."""
        bookings = self._state.calendar.bookings.values()
        return [each for each in bookings if each.allocation.opportunistic and not each.allocation.terminating]

    def _find(self, job: PendingJob, option: Option) -> Opportunity | None:
        """Where such a job could start opportunistically in this option, or None."""
        kind = self._kind(job, option)
        if kind not in self._known:
            has_a_chance = self._fits(job, option) and self._findings.is_eligible(job, option)
            self._known[kind] = self._search(job, option) if has_a_chance else None
        return self._known[kind]

    def _kind(self, job: PendingJob, option: Option) -> Hashable:
        """A value that is equal for jobs which get the same answer. One with a reservation is like no other."""
        return option, self._key_at_gates(job), job.id if job.id in self._reserving else ""

    def _fits(self, job: PendingJob, option: Option) -> bool:
        """Whether the option's queue is opportunistic, and the job would start there if nothing were reserved."""
        if self._state.tree.queues[option.queue].backfill != "opportunistic":
            return False
        is_unfit = (option.queue, option.flavor, option.gang, job.preemptible) in self._findings.unfit
        return not is_unfit and self._findings.room_for(job, option) is not None

    def _search(self, job: PendingJob, option: Option) -> Opportunity | None:
        state = self._state
        in_the_way = [each for each in state.calendar.in_the_way(option, state.now) if each.job.id != job.id]
        firm = [each for each in in_the_way if each in self._firm]
        passed = [each for each in in_the_way if each not in self._firm]
        if not passed:
            return None
        for terms in terms_of(job, option, firm, state.timetable, state.now, state.now).choices(state.free.node_index):
            if assignments := terms.place(state.free, state.quota):
                nodes = {each.node for each in assignments}
                first = min(passed, key=lambda each: (nodes.isdisjoint(each.free), each.time))
                return Opportunity(job, terms, assignments, first.job.id)
        return None

    @cached_property
    def _reserving(self) -> dict[str, tuple[PendingJob, Option]]:
        """Each job that has a reservation and has yet to evict for it, with the option in which it has, by its id."""
        reservations = (each for each in self._state.calendar.reservations() if each.entitlement != "preemptor")
        lines = {each.job.id: (each.job.queue, each.job.flavor) for each in reservations}
        jobs = (job for job in self._inputs.pending if job.id in lines)
        return {job.id: (job, option) for job in jobs for option in job.options if option.line == lines[job.id]}

    @cached_property
    def _firm(self) -> set[BackfillReservation]:
        """The reservations that an opportunistic start must keep clear of.

        They are those of queues that are not opportunistic, and of jobs that wait only for pods to be gone.
        """
        queues, now = self._state.tree.queues, self._state.now
        return {
            each
            for each in self._state.calendar.reservations()
            if each.time == now or queues[each.job.queue].backfill != "opportunistic"
        }

    def _does_harm(self, admission: Admission) -> bool:
        """Whether a start would shut a gate to a job that reserves, or would be undone in the same instant.

        A job at a gate evicts nobody, so it would wait for the attempt. And a job that gives up a reservation of its
        own may let one that was behind it start, at its own cost.
        """
        state, job_id = self._state, admission.job.id
        held = [each.allocation for each in state.calendar.bookings.values()]
        held += [each.job for each in self._firm if each.entitlement == "preemptor"]
        gates = Gates(replace(self._inputs, allocations=[*held, admission.allocation(state.now)]), state.now)
        if any(gates.refusal(*each) for name, each in self._reserving.items() if name != job_id):
            return True
        return job_id in self._reserving and self._is_evicted_at_once(admission)
