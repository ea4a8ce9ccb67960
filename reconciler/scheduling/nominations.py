"""The places that were chosen for the jobs which have preempted others, and that are kept until those jobs start.

If each cycle chose afresh, one such job could take the nodes that another has freed, and that one would preempt again.
"""

from collections import Counter
from collections.abc import Callable, Iterable

from reconciler.scheduling.backfill import terms_of
from reconciler.scheduling.cycle_state import CycleState
from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.placement.nodes import Caps
from reconciler.scheduling.types import UNKNOWN, Admission, Gang, NodeAssignment, Option, PendingJob


class Nominations:
    """The stored places that will still be there, all at once, when the terminating jobs are gone."""

    def __init__(
        self, state: CycleState, jobs: Iterable[PendingJob], is_eligible: Callable[[PendingJob, Option], bool]
    ) -> None:
        """Where the places of two jobs no longer go together, as after a node has shrunk, the earlier job's hold."""
        self._now = state.free
        self._later, quota = state.calendar.after_terminations()
        timetable = state.timetable.after_terminations()
        self.kept: dict[str, Admission] = {}
        """Where each job that has yet to start will do so, by its id."""
        for stored in filter(None, map(_stored_admission, jobs)):
            job, option = stored.job, stored.option
            choices = terms_of(job, option, (), timetable, state.now, state.now).choices(state.free.node_index)
            has_room = any(terms.allows(stored.assignments, self._later, quota) for terms in choices)
            if has_room and is_eligible(job, option):
                self._later.take(stored.assignments)
                allocation = stored.allocation(state.now)
                quota.add(allocation)
                timetable.enter(allocation, state.now, allocation.gone_by(state.now) or UNKNOWN)
                self.kept[job.id] = stored
        self._waiting = [each for each in self.kept.values() if not self._now.holds(each.option.gang, each.assignments)]
        """The jobs whose places were not free when the cycle began."""

    def awaited_nodes(self) -> frozenset[str]:
        """The nodes of the jobs that keep their places while their victims end."""
        waiting = (each for each in self._waiting if self.kept.get(each.job.id) is each)
        return frozenset(assignment.node for each in waiting for assignment in each.assignments)

    def give_up(self, job_id: str) -> Caps:
        """Free a job's places, and return what it may use now of the nodes that the other jobs wait for."""
        self._later.take(self.kept.pop(job_id).assignments, -1)
        nodes = {assignment.node for other in self.kept.values() for assignment in other.assignments}
        return {node: tuple(map(min, self._now.by_node[node], self._later.by_node[node])) for node in nodes}

    def free_for(self, gang: Gang) -> FreeResources:
        """What is free now, for a gang that must not conflict with the jobs which keep their places."""
        return self._now.beside(gang, (assignment for other in self.kept.values() for assignment in other.assignments))

    def keep(self, admission: Admission) -> None:
        """Hold these places for a job that has given up its own, whether it starts there now or later."""
        self._later.take(admission.assignments)
        self.kept[admission.job.id] = admission


def _stored_admission(job: PendingJob) -> Admission | None:
    """The job on its stored places. None if it has none, or if its options or its pods have changed since."""
    stored = job.nomination
    option = next((each for each in job.options if stored and each.line == (stored.queue, stored.flavor)), None)
    if stored is None or option is None:
        return None
    planned = Counter({role: sum(places.values()) for role, places in stored.placement.items()})
    if planned != Counter({demand.role: demand.count for demand in option.gang.demands}):
        return None
    assignments = tuple(
        NodeAssignment(node, demand.cost, pods, demand.role, demand.rules)
        for demand in option.gang.demands
        for node, pods in stored.placement.get(demand.role, {}).items()
    )
    return Admission(job, option, assignments)
