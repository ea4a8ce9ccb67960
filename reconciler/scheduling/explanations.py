"""Why each job waits that a cycle has not admitted. The numbers are those that the cycle has left."""

from collections.abc import Hashable, Mapping

from reconciler.model.phases import Reason
from reconciler.scheduling.cycle_state import CycleState
from reconciler.scheduling.findings import Findings, Shape
from reconciler.scheduling.gates import gate_key
from reconciler.scheduling.ordering.within_queue import PendingQueue
from reconciler.scheduling.placement.capacity import does_not_fit
from reconciler.scheduling.types import (
    Gang,
    Line,
    Option,
    PendingJob,
    SchedulerInput,
    Wait,
)
from reconciler.scheduling.waits import held_back_by, in_flavors


class Explanations:
    """Explains one cycle that has run."""

    def __init__(
        self, inputs: SchedulerInput, state: CycleState, lines: Mapping[Line, PendingQueue], findings: Findings
    ) -> None:
        self._inputs, self._state, self._lines, self._findings = inputs, state, lines, findings
        self._shortfalls: dict[Shape, Wait | None] = {}
        self._lacking: dict[Gang, Wait | None] = {}
        """What each gang lacks of the free resources that the cycle has left."""

    def waits(self, decided: Mapping[str, Wait | None]) -> dict[str, Wait]:
        """Why each job that was not admitted waits, by its id. `decided` has the nominated and the admitted."""
        alike: dict[Hashable, Wait] = {}
        waits, key_at_gates = {job_id: wait for job_id, wait in decided.items() if wait}, gate_key()
        # Jobs that are alike share one wait, except those about which the cycle found out something of their own.
        individual = decided.keys() | self._findings.held_back_ids()
        for job in self._inputs.pending:
            if job.id not in individual:
                key = (id(job.options), job.preemptible, key_at_gates(job))
                waits[job.id] = alike.get(key) or alike.setdefault(key, self._why(job))
            elif job.id not in decided:
                waits[job.id] = self._why(job)
        return waits

    def _why(self, job: PendingJob) -> Wait:
        """Why the job waits in the first of its queues whose nodes could ever hold it."""
        never_fits = self._inputs.capacity.never_fits
        option = next((option for option in job.options if not never_fits(option.gang)), job.options[0])
        if not option.flavor:
            return self._why_in(job, option)
        options = [each for each in job.options if each.queue == option.queue]
        possible = [each for each in options if not never_fits(each.gang)] or options
        return in_flavors({each.flavor: self._why_in(job, each) for each in possible})

    def _why_in(self, job: PendingJob, option: Option) -> Wait:
        """Why the job does not start in this option."""
        if wait := self._inputs.capacity.never_fits(option.gang):
            return wait
        if refusal := self._state.gates.refusal(job, option):
            return refusal()
        if window := self._findings.window_waits.shutting_out(option):
            return self._findings.window_waits.wait(window, option)
        if reservation := self._findings.held_back_by(job, option):
            return held_back_by(reservation, option, self._state.now)
        shape = (option.queue, option.flavor, option.gang, job.preemptible)
        if shape not in self._shortfalls:
            self._shortfalls[shape] = self._shortfall(job, option)
        blocker = self._lines[option.queue, option.flavor].blocker or ""
        if shortfall := self._shortfalls[shape]:
            return self._findings.window_waits.with_note(shortfall, option)
        if window := self._findings.window_waits.barring(option, self._state.timetable, self._state.free):
            return self._findings.window_waits.wait(window, option)
        behind = Wait(Reason.RESERVED, f"it is behind {blocker} in queue {option.queue}", blocker)
        return self._findings.user_reservations.wait(job, option) or behind

    def _shortfall(self, job: PendingJob, option: Option) -> Wait | None:
        """What the job lacks of quota or of free resources, or None if it fits."""
        if refusal := self._state.quota.refusal(job, option):
            return refusal()
        gang, free = option.gang, self._state.free
        if gang not in self._lacking:
            self._lacking[gang] = None if free.place(gang) else does_not_fit(gang, free)
        return self._lacking[gang]
