"""The scheduling cycle: take the pending jobs in order, and for each one admit it, preempt for it or reserve for it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial

from reconciler.model.stamps import Nomination
from reconciler.scheduling.aging import is_overdue, outranks_shares_at, overdue_at
from reconciler.scheduling.backfill import BackfillReservation, Terms, terms_of
from reconciler.scheduling.cycle_state import CycleState
from reconciler.scheduling.explanations import Explanations
from reconciler.scheduling.findings import Findings
from reconciler.scheduling.ledger import Ledger
from reconciler.scheduling.nominations import Nominations
from reconciler.scheduling.opportunistic import Opportunities
from reconciler.scheduling.ordering.across_queues import Prospects, QueueOrder
from reconciler.scheduling.ordering.within_queue import OrderCache
from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.placement.nodes import Caps
from reconciler.scheduling.placement.shared_nodes import arrange
from reconciler.scheduling.preemption import (
    NOBODY,
    Victims,
    find_opportunistic_victims,
    find_preemption,
    is_entitled,
    possible_victims,
)
from reconciler.scheduling.reservations.access import FULL_ACCESS
from reconciler.scheduling.types import (
    Admission,
    Allocation,
    NodeAssignment,
    Option,
    PendingJob,
    Preemption,
    Schedule,
    SchedulerInput,
    Steering,
    Wait,
)
from reconciler.scheduling.waits import awaiting, awaiting_opportunistic


def schedule(inputs: SchedulerInput, now: int, orders: OrderCache | None = None) -> Schedule:
    """Decide about every pending job. Cycles run until one admits nobody, so nothing is left for the same instant.

    Admissions change the order, and so the reservations. A further cycle may use what the last one kept free.
    """
    if not inputs.pending:
        return Schedule()
    last = SchedulingCycle(inputs, now, orders)
    first = last.run()
    admissions = list(first.admissions)
    while last.result.admissions and not last.result.preemptions and len(admissions) < len(inputs.pending):
        started = {admission.job.id: admission.allocation(now) for admission in admissions}
        pending = [job for job in inputs.pending if job.id not in started]
        allocations = [*inputs.allocations, *started.values()]
        further = SchedulingCycle(replace(inputs, allocations=allocations, pending=pending), now, orders)
        # A job that has yet to be created cannot be preempted.
        further.run(stop_after=partial(_has_a_victim_among, started))
        if further.was_stopped:
            break
        last = further
        admissions += last.result.admissions
    return replace(last.result, admissions=admissions, waits=last.explain(), awaited_jobs=first.awaited_jobs)


def _has_a_victim_among(ids: Collection[str], preemptions: Sequence[Preemption]) -> bool:
    return any(victim.id in ids for victim in preemptions[-1].victims)


class SchedulingCycle:
    """One walk through the pending jobs at one instant."""

    def __init__(
        self, inputs: SchedulerInput, now: int, orders: OrderCache | None = None, ledger: Ledger | None = None
    ) -> None:
        """`orders` and `ledger` carry work over from earlier cycles. They change no result."""
        self._inputs, self._orders, self.state = inputs, orders or OrderCache(), CycleState(inputs, now, ledger)
        self.result = Schedule(awaited_jobs=self.state.calendar.awaited_jobs)
        self._order = QueueOrder(inputs, self.state, self._orders)
        self._findings = Findings(inputs, self.state, self._order.lines)
        self._decided: dict[str, Wait | None] = {}
        """The ids of the nominated jobs with their waits, and of the admitted jobs with None."""
        self._aging_times: list[int | None] = []
        """The times at which a blocked job gains something by having waited."""
        self._stop_after: Callable[[Sequence[Preemption]], bool] | None = None
        self.was_stopped, self._turns = False, 0

    def run(self, stop_after: Callable[[Sequence[Preemption]], bool] | None = None) -> Schedule:
        """Admit, preempt and reserve. The result has no waits: the forecast needs none, and `explain` gives them.

        `stop_after` is given the preemptions after each new one, which are what a cycle spends most on. Once it says
        so, the jobs that have not had their turn get none.
        """
        self._stop_after = stop_after
        self._serve_earlier_preemptors()
        for job, option in self._order.jobs(
            Prospects(self._findings.is_futile, self._findings.is_ruled_out, self._findings.fits)
        ):
            if self.was_stopped:
                break
            self._turns += 1
            # A job preempts, or else reserves, only when it could not be admitted in the last of its options either.
            is_admitted = self._admit_in_window(job, option) or self._admit(job, option)
            if is_admitted or option is not job.options[-1]:
                continue
            if not (self._evict_opportunistic(job, job.options) or self._preempt(job, job.options)):
                self._reserve(job)
        if not (self.result.admissions or self.result.preemptions):
            self._start_opportunistically()
        if len(self.result.admissions) < len(self._inputs.pending):
            self.result.wake_at = self._next_change()
        return self.result

    def explain(self) -> dict[str, Wait]:
        """Why each job that was not admitted waits, by its id."""
        return Explanations(self._inputs, self.state, self._order.lines, self._findings).waits(self._decided)

    @property
    def work(self) -> int:
        """What its turns, starts and searches have cost. The unit is one job that a cycle only has in its input."""
        placed = len(self.result.admissions) + len(self.result.nominated)
        return 25 * self._turns + placed * len(self.state.free.by_node) // 4 + self.state.calendar.work

    # Order

    def _serve_earlier_preemptors(self) -> None:
        """Serve the jobs that preempted in an earlier pass and have not started. They go before all others.

        Those whose places still hold come first, so that one which has to choose again takes no other's.
        """
        preemptors = [job for job in self._inputs.pending if job.has_preempted]
        if not preemptors:
            return
        preemptors.sort(key=lambda job: (-job.priority, job.first_seen, job.id))
        nominations = Nominations(self.state, preemptors, self._findings.is_eligible)
        for stored in list(nominations.kept.values()):
            self._serve_nominated(stored, nominations)
        for job in preemptors:
            if job.id not in self._decided:
                self._serve_preemptor(job)

    def _serve_nominated(self, stored: Admission, nominations: Nominations) -> None:
        """Admit a job on its stored places, or on others that are free sooner. Failing that, keep those for it."""
        job, option, state = stored.job, stored.option, self.state
        caps = nominations.give_up(job.id)
        # A job that was served before it may have closed a gate.
        if not self._findings.is_eligible(job, option):
            return
        free = nominations.free_for(option.gang)
        for terms in terms_of(job, option, (), state.timetable, state.now, state.now).choices(state.free.node_index):
            is_free = terms.allows(stored.assignments, state.free, state.quota)
            if assignments := stored.assignments if is_free else terms.place(free, state.quota, caps):
                nominations.keep(self._start(job, terms, assignments, nominations.awaited_nodes(), caps, free))
                return
        nominations.keep(stored)
        self._nominate(Preemption(stored, ()))

    def _serve_preemptor(self, job: PendingJob) -> None:
        """Admit or nominate a job that has preempted before, and whose places are gone or were not stored.

        What it freed goes to the queue that was entitled to free it, not to an earlier one in which the job borrows.
        """
        entitled = [option for option in job.options if is_entitled(self.state, option)]
        for options in (entitled, [option for option in job.options if option not in entitled]):
            if any(self._admit(job, option) for option in options):
                return
            # It waits for the victims that it has, in whichever queue, before it looks for more in an earlier one.
            if self._preempt(job, options, may_preempt=False) or self._evict_opportunistic(job, options):
                return
            if job.may_preempt and self._preempt(job, options):
                return

    # Admit

    def _admit(self, job: PendingJob, option: Option) -> bool:
        """Admit the job in this queue if it fits and delays no reservation. Return whether it was admitted."""
        state, shape = self.state, (option.queue, option.flavor, option.gang, job.preemptible)
        if (
            shape in self._findings.unfit
            or (option, job.preemptible) in self._findings.barred
            or not self._findings.is_eligible(job, option)
        ):
            return False
        if job.preemptible and option in self._findings.would_delay:
            self._findings.hold_back(job, option, self._findings.would_delay[option])
            return False
        assignments = self._findings.room_for(job, option)
        if not assignments:
            return False
        terms = self._terms(job, option)
        if not terms.reservations and terms.access is FULL_ACCESS:
            self._start(job, terms, assignments, frozenset())
            return True
        if self._start_on_any(job, terms.choices(state.free.node_index)):
            return True

        def fits_beside(*reservations: BackfillReservation) -> bool:
            return terms._replace(reservations=reservations).place_anyhow(state.free, state.quota) is not None

        if terms.access is not FULL_ACCESS and not (terms.reservations and fits_beside()):
            self._findings.barred.add((option, job.preemptible))
            return False
        # The wait names a reservation that is enough by itself to keep the job out, if there is one.
        first, *others = suspects = self._touching(option, terms.reservations)
        enough = (each for each in suspects if not fits_beside(each))
        self._findings.hold_back(job, option, next(enough, first) if others else first)
        return False

    def _touching(self, option: Option, reservations: Sequence[BackfillReservation]) -> Sequence[BackfillReservation]:
        """The reservations without those that have only other flavors' nodes, and that leave the option its quota."""
        if not option.flavor:
            return reservations
        nodes = self.state.free.node_index.usable_by(option.gang)
        own = [each for each in reservations if not (nodes.isdisjoint(each.free) and each.leaves_quota_for(option))]
        return own or reservations

    def _admit_in_window(self, job: PendingJob, option: Option) -> bool:
        """Admit a job with flavors in a window of its queue. That comes before its preference among them."""
        if not option.flavor or not self.state.timetable.is_open_to(option.queue):
            return False
        for other in job.options:
            if (
                other.queue == option.queue
                and other not in self._findings.not_inside
                and self._findings.is_eligible(job, other)
            ):
                choices = self._terms(job, other).choices(self.state.free.node_index)
                if self._start_on_any(job, (terms for terms in choices if terms.window)):
                    return True
                self._findings.not_inside.add(other)
        return False

    def _terms(self, job: PendingJob, option: Option) -> Terms:
        state = self.state
        return terms_of(
            job, option, state.calendar.in_the_way(option, state.now), state.timetable, state.now, state.now
        )

    def _start_on_any(self, job: PendingJob, choices: Iterable[Terms]) -> bool:
        """Admit the job on the first of these terms on which it fits. Return whether there are any."""
        for terms in choices:
            if assignments := terms.place(self.state.free, self.state.quota):
                self._start(job, terms, assignments, frozenset[str]().union(*(r.free for r in terms.reservations)))
                return True
        return False

    def _start(
        self,
        job: PendingJob,
        terms: Terms,
        assignments: tuple[NodeAssignment, ...],
        reserved: frozenset[str],
        caps: Caps | None = None,
        free: FreeResources | None = None,
        could_delay: str = "",
    ) -> Admission:
        """Admit the job on these nodes, or on others within the terms if its roles would be in each other's way.

        `reserved` are the nodes that other jobs wait for. `caps` and `free` keep it out of their way.
        """
        option = terms.option
        place_apart = partial(terms.place, free or self.state.free, self.state.quota, caps, apart=True)
        assignments, interchangeable, first = arrange(self.state.free, option.gang, assignments, place_apart)
        timetable, now = self.state.timetable, self.state.now
        granted, access = timetable.cut_short(option, assignments), terms.access
        if option.resumes:
            access = timetable.access(granted._replace(resumes=False), now, now)
        admission = self.state.admit(Admission(job, granted, assignments, could_delay=could_delay), terms.window)
        closed = frozenset[str]().union(*(window.nodes for window in access.barring))
        if interchangeable or first or reserved or closed:
            admission = admission._replace(
                steering=Steering(first or admission.steering.fills, interchangeable, reserved, closed)
            )
        self.result.admissions.append(admission)
        self._decide(job, None, option)
        return admission

    # Start opportunistically

    def _start_opportunistically(self) -> None:
        """Give what is still free to the jobs that only the reservations of opportunistic queues hold back.

        Only a cycle that has changed nothing gets here, since a further one could start a job that evicts these.
        """
        if not any(line.queue.backfill == "opportunistic" for line in self._order.lines.values()):
            return
        waiting = [job for job in self._inputs.pending if job.id not in self._decided]
        opportunities = Opportunities(self._inputs, self.state, self._findings, self._is_evicted_at_once)
        for job, terms, assignments, could_delay in opportunities.starts(waiting):
            reserved = frozenset[str]().union(*(each.free for each in terms.reservations))
            self._start(job, terms, assignments, reserved, could_delay=could_delay)

    def _is_evicted_at_once(self, admission: Admission) -> bool:
        """Whether the next cycle would evict the job, if it started now."""
        allocations = [*self._inputs.allocations, admission.allocation(self.state.now)]
        # That cycle is to make no opportunistic starts of its own.
        pending = [job._replace(safe_only=True) for job in self._inputs.pending if job.id != admission.job.id]
        trial = SchedulingCycle(replace(self._inputs, allocations=allocations, pending=pending), self.state.now)
        trial.run(stop_after=partial(_has_a_victim_among, {admission.job.id}))
        return trial.was_stopped

    # Preempt

    def _evict_opportunistic(self, job: PendingJob, options: Iterable[Option]) -> bool:
        """Nominate the job in the first of these queues in which only opportunistic attempts keep it from starting."""
        for option in options:
            if self._findings.may_evict_opportunistic(job, option) and self._findings.is_eligible(job, option):
                if found := find_opportunistic_victims(self.state, job, option, self._possible_victims):
                    self._nominate(found)
                    return True
                self._findings.but_for_opportunistic[option, job.preemptible] = False
        return False

    def _preempt(self, job: PendingJob, options: Iterable[Option], *, may_preempt: bool = True) -> bool:
        """Nominate the job in the first of these queues in which preemption lets it fit. Return whether one does."""
        for option in options:
            if not (
                job.has_preempted or self._findings.may_find_victims(job, option)
            ) or not self._findings.is_eligible(job, option):
                continue
            among = self._possible_victims if may_preempt and job.may_preempt else NOBODY
            found = find_preemption(self.state, job, option, among)
            if not found or not (job.has_preempted or any(not victim.opportunistic for victim in found.victims)):
                self._findings.no_victims.add((option, job.priority, job.preemptible))
                continue
            self._nominate(found)
            return True
        return False

    def _nominate(self, preemption: Preemption) -> None:
        """Keep a place for a job until its victims are gone. It has none if it preempted them in an earlier pass."""
        admission, victims = preemption
        option = admission.option
        nomination = Nomination(option.queue, admission.placement, option.flavor)
        job = admission.job._replace(has_preempted=True, nomination=nomination)
        self.state.nominate(preemption)
        self.result.nominated.append(job)
        if victims:
            self.result.preemptions.append(Preemption(admission._replace(job=job), victims))
            self.was_stopped |= bool(self._stop_after and self._stop_after(self.result.preemptions))
        # Without the victims, a queue may be within its guarantee again, which a job that is not preemptible needs.
        self._findings.unfit = {shape for shape in self._findings.unfit if shape[-1]}
        self._decide(job, self._awaiting(preemption), option, *victims)

    def _awaiting(self, preemption: Preemption) -> Wait:
        """The wait of a nominated job. With no victims of its own, it may wait for those of another."""
        if not preemption.victims and self.state.calendar.has_opportunistic:
            nodes = {each.node for each in preemption.admission.assignments}
            held = (each.allocation for each in self.state.calendar.bookings.values())
            leaving = (job for job in held if job.opportunistic and job.terminating)
            if names := [job.id for job in leaving if any(each.node in nodes for each in job.assignments)]:
                return awaiting_opportunistic(names)
        return awaiting(preemption.victims)

    @cached_property
    def _possible_victims(self) -> Victims:
        return possible_victims(self.state, self._inputs.allocations)

    def _decide(self, job: PendingJob, wait: Wait | None, option: Option, *victims: Allocation) -> None:
        """Note that the job was admitted or nominated, and forget what was concluded from the state before that."""
        self._decided[job.id] = wait
        self._findings.forget()
        self._order.done.add(job.id)
        self._order.usage_changed(option, *victims)
        self._order.served(job, option)

    # Reserve

    def _reserve(self, job: PendingJob) -> None:
        """Block each line in which this is the first eligible job that cannot start, and reserve as those allow."""
        self._order.done.add(job.id)
        reserving, now = [], self.state.now
        leading = [option for option in job.options if len(job.options) == 1 or self._order.leads_in(option)]
        for option in job.options:
            pending = self._order.lines[option.queue, option.flavor]
            if pending.blocker or not self._findings.is_eligible(job, option):
                continue
            self._aging_times += self.state.timetable.too_late_times(option)
            if self._findings.window_waits.is_awaiting(job, option):
                # No job's end would let it start, so it blocks no line. It only keeps its place for after the window.
                self._findings.awaiting_windows.add(option.line)
                if pending.queue.backfill != "any":
                    reserving.append(option)
                continue
            pending.block(job, now)
            if len(self._inputs.tree.queues) > 1:
                self._aging_times.append(overdue_at(job, pending.queue))
            if self._order.has_rivals:
                self._aging_times.append(outranks_shares_at(job, pending.first_seen))
            # Under `none`, nothing in its own queue passes a job. It needs a reservation only against other queues.
            mode = pending.queue.backfill
            if mode in ("safe", "opportunistic") or (mode == "none" and is_overdue(job, pending.queue, now)):
                reserving.append(option)
        if reserving:
            reserving = [option for option in reserving if option in leading] or reserving
            self.state.calendar.reserve(job, reserving)
            self._findings.user_reservations.forget()
            self._aging_times += self.state.calendar.review_times(job, reserving)

    def _next_change(self) -> int | None:
        """When the clock alone may next change the order, open a gate or a window, or end a `minRuntime`."""
        queues, now = self._inputs.tree.queues, self.state.now
        times = [*self._aging_times, *self.state.gates.opening_times(), *self.state.timetable.change_times()]
        times += [pending.changes_at for pending in self._order.lines.values()]
        times += [job.start + queues[job.queue].min_runtime for job in self._inputs.allocations if job.queue in queues]
        times += [now + queues[admission.option.queue].min_runtime for admission in self.result.admissions]
        return min((time for time in times if time is not None and time > now), default=None)
