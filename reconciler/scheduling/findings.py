"""What one cycle has found out about which jobs have a chance, so that it tries none of them twice in vain.

A backlog has many jobs and few kinds of job. Some findings last for the cycle, and others until a job starts.
"""

from collections.abc import Hashable, Mapping

from reconciler.scheduling.backfill import BackfillReservation, terms_of
from reconciler.scheduling.cycle_state import CycleState
from reconciler.scheduling.gates import gate_key
from reconciler.scheduling.ordering.within_queue import PendingQueue
from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.preemption import is_entitled
from reconciler.scheduling.quota import Quota
from reconciler.scheduling.reservations.waits import WindowWaits
from reconciler.scheduling.types import (
    Gang,
    Line,
    NodeAssignment,
    Option,
    PendingJob,
    SchedulerInput,
)
from reconciler.scheduling.user_reservations import UserReservations

Shape = tuple[str, str, Gang, bool]
"""All that decides whether quota and nodes can take a job: its queue, flavor and gang, and if it is preemptible.

Gates have no part in it. They are asked about each job, and a gate's refusal is never stored under a shape.
"""


class Findings:
    """Answers whether a job is worth trying in an option, and remembers what trying has shown."""

    def __init__(self, inputs: SchedulerInput, state: CycleState, lines: Mapping[Line, PendingQueue]) -> None:
        self._state, self._capacity, self._lines = state, inputs.capacity, lines
        self.user_reservations = UserReservations(state)
        self.unfit: set[Shape] = set()
        """The shapes that did not fit. Free resources and quota only shrink in a cycle, so they are not tried again."""
        self.no_victims: set[tuple[Option, int, bool]] = set()
        """The options, with priority and preemptibility, for which no victims were found since the state changed."""
        self.would_delay: dict[Option, BackfillReservation] = {}
        """The options that were found to delay a reservation since the state last changed."""
        self._held_back: dict[tuple[str, Line], BackfillReservation] = {}
        """The reservation that kept a job with no flavor from starting, by the job's id and the line."""
        self._flavor_held_back: dict[tuple[Option, bool], BackfillReservation] = {}
        """The same for jobs with a flavor, by option and preemptibility, since only one of those alike is tried."""
        self.barred: set[tuple[Option, bool]] = set()
        """The options, with preemptibility, that fit and that windows have kept out since the state last changed."""
        self.not_inside: set[Option] = set()
        """The options for which no window of their queue has had room since then."""
        self.window_waits = WindowWaits(inputs.windows, inputs.capacity.node_index, inputs.tree, state.now)
        self.awaiting_windows: set[Line] = set()
        """The lines in which a job that windows shut out has had its turn."""
        self._ruled_out: set[Hashable] = set()
        """The kinds of job with several flavors that were found to have no prospect in any since then."""
        self._entitled: dict[Hashable, bool] = {}
        """Whether each option that was asked about since then gives a ground to preempt."""
        self._places: dict[Gang, tuple[NodeAssignment, ...] | None] = {}
        """Where each gang that was tried since then would go."""
        self.but_for_opportunistic: dict[tuple[Option, bool], bool] = {}
        """Whether each option, with preemptibility, could start if the opportunistic attempts were gone."""
        self._without_opportunistic: tuple[FreeResources, Quota] | None = None
        """What would be free then."""
        self._fits_then: dict[Gang, bool] = {}
        self._shut_out: set[Hashable] = set()
        """The kinds of job that are eligible in none of their options."""
        self._key_at_gates = gate_key()

    def forget(self) -> None:
        """Drop what was concluded from the state before a job was admitted or nominated."""
        self.no_victims.clear()
        self._ruled_out.clear()
        self._entitled.clear()
        self._places.clear()
        self.would_delay.clear()
        self.user_reservations.forget()
        self.barred.clear()
        self.not_inside.clear()
        self.but_for_opportunistic.clear()
        self._without_opportunistic = None
        self._fits_then.clear()

    def held_back_by(self, job: PendingJob, option: Option) -> BackfillReservation | None:
        """The reservation that kept the job from starting in this option, although it fitted."""
        return self._held_back.get((job.id, option.line)) or self._flavor_held_back.get((option, job.preemptible))

    def held_back_ids(self) -> set[str]:
        """The ids of the jobs that have a finding of their own, which the jobs that are like them may lack."""
        return {job_id for job_id, _ in self._held_back}

    def is_futile(self, pending: PendingQueue, job: PendingJob) -> bool:
        """Whether trying the job could change nothing, so that the order may skip it."""
        if pending.flavor:
            return self.is_ruled_out(job) or self._is_shut_out(job)
        # A job that free resources would not help must not decide when the next job of its queue is tried.
        return self.is_ruled_out(job) if pending.blocker else self._is_shut_out(job)

    def is_ruled_out(self, job: PendingJob) -> bool:
        """Whether the cycle has found that such a job can neither start, preempt nor reserve in any of its options.

        The job may stand for others that differ at a gate, so no gate that tells jobs apart may be asked.
        """
        first = job.options[0]
        if len(job.options) == 1:
            return self._is_ruled_out_in(job, first)
        key = id(job.options), job.priority, job.preemptible, job.may_preempt
        if first.flavor and key not in self._ruled_out and all(self._is_ruled_out_in(job, o) for o in job.options):
            self._ruled_out.add(key)
        return key in self._ruled_out

    def fits(self, job: PendingJob, option: Option) -> bool:
        """Whether quota and free resources could take the job now, and no reservation is known to keep it out."""
        shape = (option.queue, option.flavor, option.gang, job.preemptible)
        if shape in self.unfit or (job.preemptible and option in self.would_delay):
            return False
        return self.is_eligible(job, option) and self.room_for(job, option) is not None

    def is_eligible(self, job: PendingJob, option: Option) -> bool:
        """Whether only free resources and quota could keep the job out. No other job starts, preempts or reserves."""
        pending = self._lines[option.queue, option.flavor]
        if pending.blocker and pending.queue.backfill == "none":
            return False
        awaiting_lines = self.awaiting_windows
        if awaiting_lines and option.line in awaiting_lines and self.window_waits.is_awaiting(job, option):
            return False
        if self._state.gates.refusal(job, option) or self._capacity.never_fits(option.gang):
            return False
        return not (job.user and self.user_reservations.wait(job, option))

    def room_for(self, job: PendingJob, option: Option) -> tuple[NodeAssignment, ...] | None:
        """Where the job would go if nothing were reserved. A shape for which there is no room is noted as unfit."""
        state, gang = self._state, option.gang
        at_best = job._replace(preemptible=True) if state.timetable.is_open_to(option.queue) else job
        if not state.quota.refusal(at_best, option):
            if gang not in self._places:
                self._places[gang] = state.free.place(gang)
            if self._places[gang]:
                return self._places[gang]
        self.unfit.add((option.queue, option.flavor, gang, job.preemptible))
        return None

    def may_find_victims(self, job: PendingJob, option: Option) -> bool:
        """Whether the job may preempt in this queue, and no search for an equal job has just failed."""
        has_failed = (option, job.priority, job.preemptible) in self.no_victims
        if has_failed or not job.may_preempt:
            return False
        # Only a window's guarantee depends on the time limit.
        key = option if self._state.timetable.windows else (option.queue, option.flavor, option.gang)
        if key not in self._entitled:
            self._entitled[key] = is_entitled(self._state, option)
        return self._entitled[key]

    def may_evict_opportunistic(self, job: PendingJob, option: Option) -> bool:
        """Whether only opportunistic attempts keep such a job from starting in this option now."""
        state, key = self._state, (option, job.preemptible)
        if not state.calendar.has_opportunistic:
            return False
        if key not in self.but_for_opportunistic:
            self.but_for_opportunistic[key] = self._starts_without_opportunistic(job, option)
        return self.but_for_opportunistic[key]

    def _starts_without_opportunistic(self, job: PendingJob, option: Option) -> bool:
        state, gang = self._state, option.gang
        if self._without_opportunistic is None:
            self._without_opportunistic = state.calendar.without(lambda each: each.opportunistic)
        free, quota = self._without_opportunistic
        if gang not in self._fits_then:
            self._fits_then[gang] = free.place(gang) is not None
        if not self._fits_then[gang]:
            return False
        timetable = state.timetable.without(lambda each: each.opportunistic)
        terms = terms_of(job, option, state.calendar.in_the_way(option, state.now), timetable, state.now, state.now)
        return terms.place_anyhow(free, quota) is not None

    def hold_back(self, job: PendingJob, option: Option, reservation: BackfillReservation) -> None:
        """Note that the job fits in this option, but would delay the reservation."""
        self.would_delay[option] = reservation
        if option.flavor:
            self._flavor_held_back.setdefault((option, job.preemptible), reservation)
        else:
            self._held_back[job.id, option.line] = reservation

    def _is_shut_out(self, job: PendingJob) -> bool:
        """Whether the job is eligible in none of its options. That lasts for the cycle, and holds for equal jobs."""
        key = id(job.options), job.preemptible, self._key_at_gates(job)
        if key not in self._shut_out and not any(self.is_eligible(job, each) for each in job.options):
            self._shut_out.add(key)
        return key in self._shut_out

    def _is_ruled_out_in(self, job: PendingJob, option: Option) -> bool:
        pending = self._lines[option.queue, option.flavor]
        if not pending.blocker:
            return self._is_closed(job, option)
        if pending.queue.backfill == "none":
            return True
        cannot_start = (option.queue, option.flavor, option.gang, job.preemptible) in self.unfit
        cannot_start = cannot_start or (option, job.preemptible) in self.barred
        if option.flavor and not cannot_start:
            if self._is_closed(job, option):
                return True
            cannot_start = option in self.would_delay and (option, job.preemptible) in self._flavor_held_back
        return cannot_start and not (self.may_find_victims(job, option) or self.may_evict_opportunistic(job, option))

    def _is_closed(self, job: PendingJob, option: Option) -> bool:
        """Whether no job at all is eligible in this option."""
        return bool(self._capacity.never_fits(option.gang)) or self._state.gates.refuse_everybody(job, option)
