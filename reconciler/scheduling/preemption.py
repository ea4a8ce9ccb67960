"""Preemption: choosing the running jobs to stop so that a pending job fits.

Nobody is preempted unless the job then fits, and nobody who could be spared.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter

from reconciler.model.quantities import Resources, is_accelerator, times, total
from reconciler.model.reservations import Window
from reconciler.model.times import HOUR
from reconciler.scheduling.backfill import terms_of
from reconciler.scheduling.cycle_state import CycleState
from reconciler.scheduling.placement.conflicts import is_in_the_way
from reconciler.scheduling.placement.domain_victims import orders_by_domain
from reconciler.scheduling.quota import QuotaUsage
from reconciler.scheduling.types import Admission, Allocation, NodeAssignment, Option, PendingJob, Preemption

_NODES_TRIED = 16
"""From how many different nodes the search for victims may begin."""
_OUTSIZED = 2
"""A victim that is more than this many times the preemptor's size is spared if smaller ones will do."""
_WORTH_AN_EVICTION = HOUR
"""A job that resumes evicts nobody for a turn that a reservation would cut to less than this."""


def is_entitled(state: CycleState, option: Option) -> bool:
    """Whether the queue gives a job any ground to preempt. It is a quick test that rules out most jobs."""
    own, usage = state.tree.queues[option.queue].preempt_lower_priority, state.quota.usage_after_preemption
    return own or usage.guaranteed(option) is not None or bool(_guaranteeing(state, option))


def _guaranteeing(state: CycleState, option: Option) -> list[Window]:
    """The windows on whose guarantee a job may preempt."""
    return [window for window in state.timetable.with_room(option, state.free) if window.evict]


class Victims:
    """Running jobs in the order in which they are given up, and in groups that the rules of preemption treat alike.

    Most searches end because nobody borrows, and asking of each group in place of each job finds that out quickly.
    """

    def __init__(self, jobs: Sequence[Allocation] = ()) -> None:
        self._jobs = jobs
        self._groups: dict[Hashable, list[int]] = {}
        for index, job in enumerate(jobs):
            asked = tuple(name for name, amount in job.requests.items() if amount)
            key = job.queue, job.flavor, job.priority, job.reservation, job.opportunistic, asked
            self._groups.setdefault(key, []).append(index)

    def where(self, may_preempt: Callable[[Allocation], bool]) -> list[Allocation]:
        """The jobs, in order, of the groups whose first job passes the test."""
        groups = (group for group in self._groups.values() if may_preempt(self._jobs[group[0]]))
        return [self._jobs[index] for index in sorted(chain.from_iterable(groups))]


NOBODY = Victims()


def possible_victims(state: CycleState, allocations: Iterable[Allocation]) -> Victims:
    """The preemptible jobs that have had their `minRuntime`, or that are opportunistic.

    The lowest priority is first, then those that resume, and then the latest started.
    """
    queues = state.tree.queues
    jobs = [job for job in allocations if job.preemptible and not job.terminating]
    if state.timetable.windows:
        # Only the cycle's own allocations say which jobs a reservation guarantees.
        jobs = [state.calendar.bookings[job.id].allocation for job in jobs]
    jobs = [
        job
        for job in jobs
        if job.opportunistic or job.queue not in queues or job.start + queues[job.queue].min_runtime <= state.now
    ]
    return Victims(sorted(jobs, key=lambda job: (-job.priority, job.resumes, job.start, job.id), reverse=True))


def find_preemption(state: CycleState, job: PendingJob, option: Option, among: Victims) -> Preemption | None:
    """Where the job can start and which of these jobs must stop for that, or None. The state is left as it was.

    The result has no victims if it is enough to wait for the jobs that are terminating already.
    """
    grounds = (*_guaranteeing(state, option), None)
    return next(filter(None, (_preemption(state, job, option, among, window) for window in grounds)), None)


def find_opportunistic_victims(state: CycleState, job: PendingJob, option: Option, among: Victims) -> Preemption | None:
    """Where the job could start now but for opportunistic attempts, and which of those must stop for that, or None.

    The result has no victims if those that are terminating already free enough. The job starts only once they are
    gone, so it does without the slowest to stop if waiting for them would make it delay a reservation.
    """
    now, bookings = state.now, state.calendar.bookings
    candidates = _candidates(state, job, option, among.where(attrgetter("opportunistic")), None)
    gone_at = {victim.id: now + victim.grace for victim in candidates}
    leaving = {each.id: end for each, _, end in bookings.values() if each.opportunistic and each.terminating}
    for latest_start in sorted({*gone_at.values(), *leaving.values()}, reverse=True):
        awaited = frozenset(name for name, end in leaving.items() if end <= latest_start)
        trial = _Trial(state, job, option, latest_start, None, awaited)
        in_time = [victim for victim in candidates if gone_at[victim.id] <= latest_start]
        # A search that fails is slow, and so is making sure first. The caller has seen that the job could start now.
        is_as_now = state.calendar.in_the_way(option, latest_start) == state.calendar.in_the_way(option, now)
        is_likely = is_as_now and len(in_time) == len(candidates) and not state.timetable.windows
        if (is_likely or trial.fits_without(in_time)) and (found := trial.search(in_time)):
            return _with_smaller_victims(found, in_time, trial, now) or found
    return None


def _preemption(
    state: CycleState, job: PendingJob, option: Option, among: Victims, window: Window | None
) -> Preemption | None:
    """A preemption on the guarantee of this window, or with none on the rules of the queues."""
    avoidance = option.gang.avoidance
    if avoidance and avoidance.barred and not state.quota.refusal(job, option) and state.free.place(avoidance.gang):
        # It could start on a node that it avoids, and a suspicion is no ground for stopping another job.
        among = NOBODY
    usage = state.quota.usage_after_preemption
    allowed = among.where(lambda each: _may_preempt(job, option, each, usage, window))
    candidates = _candidates(state, job, option, allowed, window)
    # Opportunistic attempts alone are evicted only at the moment when the job could start but for them.
    if not job.has_preempted and all(victim.opportunistic for victim in candidates):
        return None
    candidates.sort(key=lambda victim: _rank(victim, option)[:2])
    latest_start = max([state.calendar.terminations_end(), *(state.now + victim.grace for victim in candidates)])
    trial = _Trial(state, job, option, latest_start, window)
    # A window may keep the job out whoever goes, and a search would find that out once for each of its orders.
    if state.timetable.windows and not trial.fits_without(candidates):
        return None
    found = trial.search(candidates)
    return found and (_with_smaller_victims(found, candidates, trial, state.now) or found)


def _rank(victim: Allocation, option: Option) -> tuple[bool, bool, int]:
    """How hard a victim is to give up: opportunistic ones go first, then those of other queues, then by priority."""
    return not victim.opportunistic, victim.queue == option.queue, victim.priority


def _candidates(
    state: CycleState, job: PendingJob, option: Option, allowed: list[Allocation], window: Window | None
) -> list[Allocation]:
    """Those of the allowed victims that still run, and that hold nodes or quota which the job could use."""
    nodes = state.free.node_index.usable_by(option.gang)
    limiting = {each for each in state.tree.accounts(*option.line) if each.max or not job.preemptible}
    if window:
        nodes &= window.nodes
        limiting = limiting if state.quota.usage.over_max(option) else set()

    def frees_something(victim: Allocation) -> bool:
        frees_nodes = any(assignment.node in nodes for assignment in victim.assignments)
        frees_nodes = frees_nodes or is_in_the_way(victim.assignments, option.gang)
        frees_limit = not option.gang.namespace_use.pods.keys().isdisjoint(victim.namespace_use.pods)
        return frees_nodes or frees_limit or not limiting.isdisjoint(state.tree.accounts(victim.queue, victim.flavor))

    bookings = state.calendar.bookings
    return [victim for victim in allowed if not bookings[victim.id].allocation.terminating and frees_something(victim)]


def _may_preempt(
    job: PendingJob, option: Option, victim: Allocation, usage_after_preemption: QuotaUsage, window: Window | None
) -> bool:
    """Whether the rules let the job preempt this victim.

    In its own queue that takes a higher priority. Elsewhere the job must be guaranteed and the victim must borrow,
    going only by the queues that the two do not have in common. Each is judged in its own flavor. A window's guarantee
    holds against its outsiders alone. Nothing protects an opportunistic attempt.
    """
    usage, tree, queue = usage_after_preemption, usage_after_preemption.tree, option.queue
    if victim.queue in tree.queues and tree.queues[victim.queue].cluster != tree.queues[queue].cluster:
        return False
    if victim.opportunistic:
        return True
    if window and victim.queue in window.queues:
        return False
    if victim.queue == queue:
        return tree.queues[queue].preempt_lower_priority and victim.priority < job.priority
    if victim.reservation or not (window or usage.guarantor(tree.below_common_ancestor(queue, victim.queue), option)):
        return False
    return not usage.guarantor(tree.below_common_ancestor(victim.queue, queue), victim, counted=True)


class _Trial:
    """Removes victims from a copy of the cycle's free resources and quota, to see whether a job would then fit."""

    def __init__(
        self,
        state: CycleState,
        job: PendingJob,
        option: Option,
        latest_start: int,
        window: Window | None,
        awaited: frozenset[str] | None = None,
    ) -> None:
        """`awaited` has the ids of the terminating jobs that count as gone. By default all of them do."""

        def is_gone(each: Allocation) -> bool:
            return each.terminating if awaited is None else each.id in awaited

        self._bookings, self._job, self._option = state.calendar.bookings, job, option
        self._reservations = state.calendar.in_the_way(option, latest_start)
        """These are the cycle's own and not copies, so each change to them has to be undone."""
        self._free, self._quota = state.calendar.without(is_gone)
        self._window, self._timetable = window, state.timetable.without(is_gone)
        if option.resumes and option.time_limit:
            option = option._replace(time_limit=min(option.time_limit, _WORTH_AN_EVICTION), resumes=False)
        self._terms = terms_of(job, option, self._reservations, self._timetable, state.now, latest_start)

    def search(self, candidates: list[Allocation]) -> Preemption | None:
        """The first preemption that any order of the candidates gives."""
        gang = self._option.gang
        by_node = _orders(candidates, self._free.node_index.usable_by(gang))
        orders = chain(by_node, orders_by_domain(candidates, gang, self._free))
        return next(filter(None, map(self._try, orders)), None)

    def fits_without(self, candidates: list[Allocation]) -> bool:
        """Whether the job would fit if all of these went."""
        for victim in candidates:
            self._count(victim, -1)
        fits = self._place() is not None
        for victim in candidates:
            self._count(victim, 1)
        return fits

    def _try(self, candidates: list[Allocation]) -> Preemption | None:
        """Remove candidates in this order until the job fits, and spare those that it does not need. Then undo it."""
        victims, assignments = [], self._place()
        for victim in candidates:
            if assignments:
                break
            # Each victim lowers its queue's usage, which may bring the next one within a guarantee.
            if _may_preempt(self._job, self._option, victim, self._quota.usage_after_preemption, self._window):
                self._count(victim, -1)
                victims.append(victim)
                assignments = self._place()
        if assignments:
            for victim in victims[::-1]:
                self._count(victim, 1)
                if beside_victim := self._place():
                    assignments = beside_victim
                    victims.remove(victim)
                else:
                    self._count(victim, -1)
        if victims and not self._fits_beside_unexplained():
            assignments = None
        for victim in victims:
            self._count(victim, 1)
        return Preemption(Admission(self._job, self._option, assignments), tuple(victims)) if assignments else None

    def _fits_beside_unexplained(self) -> bool:
        """Whether the job fits its ResourceQuotas even if what they count without a known cause should stay.

        That is expected to go, so nobody is preempted to make up for it. But nobody is preempted on that hope either.
        """
        usage, use = self._quota.usage, self._option.gang.namespace_use.pods
        unexplained = usage.tree.unexplained
        return not usage.namespaces.exceeded({key: amount + unexplained.get(key, 0) for key, amount in use.items()})

    def _place(self) -> tuple[NodeAssignment, ...] | None:
        for terms in self._terms.choices(self._free.node_index):
            if self._window in (None, terms.window) and (assignments := terms.place(self._free, self._quota)):
                return assignments
        return None

    def _count(self, victim: Allocation, sign: int) -> None:
        """Remove a victim with a sign of -1, or put it back with 1."""
        self._free.take(victim.assignments, sign)
        self._quota.add(victim, sign)
        self._timetable.count(victim.id, sign)
        for reservation in self._reservations:
            reservation.count(self._bookings[victim.id], sign)


def _orders(candidates: list[Allocation], nodes: frozenset[str]) -> Iterator[list[Allocation]]:
    """The orders in which to try the candidates: first as given, and then one node at a time.

    A queue can give up only what it borrows. Taken strictly in order, that may be spent on small parts of many nodes.
    """
    yield candidates
    by_node: dict[str, list[Allocation]] = {}
    for victim in candidates:
        for node in sorted({assignment.node for assignment in victim.assignments} & nodes):
            by_node.setdefault(node, []).append(victim)
    groups = list(by_node.values())
    if len(groups) > 1:
        for first in range(min(len(groups), _NODES_TRIED)):
            rotated = (victim for group in (*groups[first:], *groups[:first], candidates) for victim in group)
            yield list({victim.id: victim for victim in rotated}.values())


def _with_smaller_victims(
    found: Preemption, candidates: list[Allocation], trial: _Trial, now: int
) -> Preemption | None:
    """A preemption that spares a victim far larger than the job, if smaller ones will do and lose no more work.

    The latest job to start is taken first because it loses least, but that holds only among jobs of about one size.
    """
    option = found.admission.option
    scarce = [name for name in option.gang.requests if is_accelerator(name)] or ["cpu"]

    def size(requests: Resources) -> int:
        return sum(requests.get(name, 0) for name in scarce)

    largest = _OUTSIZED * size(option.gang.requests)
    if all(size(victim.requests) <= largest for victim in found.victims):
        return None
    highest = max(_rank(victim, option) for victim in found.victims)
    smaller = [victim for victim in candidates if size(victim.requests) <= largest]
    other = trial.search([victim for victim in smaller if _rank(victim, option) <= highest])
    lost = _work_lost(found, now)
    loses_no_more = other and all(amount <= lost.get(name, 0) for name, amount in _work_lost(other, now).items())
    return other if loses_no_more else None


def _work_lost(preemption: Preemption, now: int) -> Resources:
    """What the victims have used so far, of CPU and of each accelerator. These have no rate of exchange."""
    used = total(times(job.requests, now - job.start) for job in preemption.victims if not job.resumes)
    return {name: amount for name, amount in used.items() if name == "cpu" or is_accelerator(name)}
