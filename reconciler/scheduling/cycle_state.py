"""The cluster as one scheduling cycle sees it, and the two ways in which the cycle changes it."""

from functools import partial
from itertools import filterfalse
from operator import attrgetter

from reconciler.model.reservations import Window
from reconciler.scheduling.calendar import Calendar
from reconciler.scheduling.gates import Gates
from reconciler.scheduling.ledger import Ledger, added_up
from reconciler.scheduling.placement.scoring import Contention
from reconciler.scheduling.reservations.insiders import with_insiders
from reconciler.scheduling.types import Admission, Allocation, Preemption, SchedulerInput, Steering


class CycleState:
    """The free resources, quota, gates and calendar of one cycle. `admit` and `nominate` update them all."""

    def __init__(self, inputs: SchedulerInput, now: int, ledger: Ledger | None = None) -> None:
        self.now, self.tree = now, inputs.tree
        # A job that has reached its time limit is about to be stopped, whether or not it has been told so.
        allocations = [
            job._replace(terminating=True) if job.end is not None and job.end <= now else job
            for job in inputs.allocations
        ]
        if any(map(attrgetter("opportunistic"), allocations)):
            allocations = list(map(_as_evictable, allocations))
        if inputs.windows:
            allocations = with_insiders(allocations, inputs.windows, now)
        if inputs.tree.unexplained:
            allocations.append(Allocation.of_unexplained(inputs.tree.unexplained, now))
        index = inputs.capacity.node_index
        self.free, self.quota = ledger.sums(allocations) if ledger else added_up(index, inputs.tree, allocations)
        self.free.contention = _contention(inputs, ledger)
        self.gates = Gates(inputs, now)
        self.calendar = Calendar(allocations, self.free, self.quota, now, inputs.windows, inputs.evictions)
        self.timetable = self.calendar.timetable

    def admit(self, admission: Admission, window: Window | None) -> Admission:
        """Start a job now, and return its admission with the nodes to fill first. `window` guarantees it, if given."""
        allocation, assignments = admission.allocation(self.now), admission.assignments
        if window and not allocation.opportunistic:
            allocation = allocation._replace(reservation=window.name)
        self.calendar.book(allocation)
        self.free.take(assignments)
        self.quota.add(allocation)
        self.gates.add(allocation)
        return admission._replace(steering=Steering(self.free.fills(assignments)))

    def nominate(self, preemption: Preemption) -> None:
        """Let the victims terminate, and keep every other job out of the preemptor's place until they are gone."""
        allocation = preemption.admission.allocation(self.now)
        for victim in preemption.victims:
            if not (victim.reservation or victim.opportunistic):
                self.quota.usage_after_preemption.add(victim, -1)
        self.quota.usage_after_preemption.add(allocation)
        self.gates.add(allocation)
        self.calendar.nominate(preemption)


def _as_evictable(job: Allocation) -> Allocation:
    """The allocation, which counts as opportunistic only if it can be evicted or is on its way out already.

    Otherwise it still uses none of its queue's `min`, or it would turn that queue's guaranteed jobs into borrowers.
    """
    if job.preemptible or job.terminating or not job.opportunistic:
        return job
    return job._replace(opportunistic=False, uses_no_min=True)


def _contention(inputs: SchedulerInput, ledger: Ledger | None) -> Contention:
    """The contention for nodes among the running and pending jobs. A job with several queues counts in the first."""
    index = inputs.capacity.node_index
    gangs = filterfalse(inputs.capacity.never_fits, (job.options[0].gang for job in inputs.pending))
    if ledger:
        return Contention(index, (), gangs, partial(ledger.wanted, inputs.allocations))
    assignments = (assignment for job in inputs.allocations if not job.terminating for assignment in job.assignments)
    return Contention(index, assignments, gangs)
