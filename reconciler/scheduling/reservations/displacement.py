"""The running jobs that are in the way of a reservation, and when each has to be evicted.

The loop and the forecast both ask here, in every pass. A job is evicted only when its time has come, so one that ends
sooner, or that another's end makes unnecessary, loses nothing.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from reconciler.model.quantities import Resources, is_accelerator, larger
from reconciler.model.reservations import FOREVER, Window
from reconciler.model.snapshot import Node
from reconciler.model.times import MINUTE, Instant
from reconciler.scheduling.quota import Quota, QuotaTree, QuotaUsage
from reconciler.scheduling.reservations.access import available_resources
from reconciler.scheduling.reservations.insiders import with_insiders
from reconciler.scheduling.reservations.pools import Pools, Use
from reconciler.scheduling.types import Allocation, SchedulerInput

_OPENING = MINUTE
"""For how long after a window opens its resources are made free on the nodes as they are. A pass may come late."""


class Displacement(NamedTuple):
    """A job that is in the way of a window."""

    job: Allocation
    window: Window
    at: Instant | None
    """When it is told to stop, so that its pods are gone in time. None if it is left running."""


def displacements(state: SchedulerInput, now: int) -> list[Displacement]:
    """The jobs that are in the way of a window. A job is evicted for the first that needs it, and for no other."""
    windows = sorted((each for each in state.windows if now < each.end), key=lambda each: (each.start, each.name))
    if not windows:
        return []
    index, tree = state.capacity.node_index, state.tree
    running = [job for job in state.allocations if not job.terminating]
    by_node: dict[str, list[Allocation]] = {}
    for job in running:
        for assignment in job.assignments:
            by_node.setdefault(assignment.node, []).append(job)
    found: list[Displacement] = []
    evicted: set[str] = set()
    for time in sorted({max(now, window.start) for window in windows}):
        for window in windows:
            if not window.resources and max(now, window.start) == time:
                there = {job.id: job for node in window.nodes for job in by_node.get(node, ()) if job.id not in evicted}
                outsiders = [there[key] for key in sorted(there) if there[key].queue not in window.queues]
                found += _displaced(outsiders, window, time, now, evicted)
        # Whole nodes that are taken at this time leave less for the resources that were reserved earlier.
        open_windows = [each for each in windows if each.is_open(time) and (each.evict or not each.resources)]
        # What the pools lack later is due to nodes or devices that have gone, often only while a driver restarts.
        if all(each.is_cleared for each in open_windows):
            continue
        for window in (each for each in open_windows if each.resources):
            staying = [job for job in running if job.id not in evicted and _outlasts(job, time)]
            # An outsider that was admitted beside the window is not in its way. Evicting one could go on for ever.
            staying = [job for job in staying if job.start < window.heeded_from or job.queue in window.queues]
            is_opening = any(time < each.start + _OPENING for each in open_windows)
            pools = Pools(open_windows, available_resources(index) if is_opening else whole_resources(index.all_nodes))
            shortage = _Shortage(window, pools, with_insiders(staying, open_windows, time), tree, time, now)
            found += _displaced(shortage.jobs_in_the_way(), window, time, now, evicted)
    return list({(each.job.id, each.window.name): each for each in found}.values())


def with_evictions(state: SchedulerInput, found: Iterable[Displacement], now: int) -> SchedulerInput:
    """The scheduler's input, in which the jobs that are evicted now are terminating, and later evictions are noted."""
    times = {each.job.id: each.at for each in found if each.at is not None}
    allocations = [job.stopped(now) if times.get(job.id) == now else job for job in state.allocations]
    return replace(state, allocations=allocations, evictions=times)


def next_review(windows: Iterable[Window], found: Sequence[Displacement], now: int) -> Instant | None:
    """The next time at which the clock alone evicts a job, or changes which jobs are in the way."""
    if not found:
        return None
    times = [each.at for each in found if each.at is not None]
    times += (time for window in windows for time in (window.start, window.end))
    return min((time for time in times if now < time < FOREVER), default=None)


def whole_resources(nodes: Iterable[Node]) -> dict[str, Resources]:
    """What each node has when it is well. While a window is open, a node that is out for a moment evicts nobody."""
    return {node.name: larger(node.allocatable, node.devices) for node in nodes}


def _outlasts(job: Allocation, time: int) -> bool:
    """Whether the job's time limit lets it work beyond this time.

    Its grace period does not count. Evicting a job whose limit ends in time would throw away a nearly whole run.
    """
    return job.end is None or time < job.end


def _displaced(
    jobs: Iterable[Allocation], window: Window, time: int, now: int, evicted: set[str]
) -> Iterator[Displacement]:
    """What becomes of those of the jobs that would still work at this time. The ids of the evicted join `evicted`."""
    for job in jobs:
        if not _outlasts(job, time):
            continue
        if _is_evictable(job, window, now):
            evicted.add(job.id)
            yield Displacement(job, window, max(now, time - job.grace))
        else:
            yield Displacement(job, window, None)


def _is_evictable(job: Allocation, window: Window, now: int) -> bool:
    """Whether the job may be evicted for the window, and its pods would be gone before that is over."""
    return window.evict and job.preemptible and job.id not in window.spared and now + job.grace < window.end


class _Shortage:
    """Chooses the jobs that have to go, so that a window's resources are free at one time."""

    def __init__(
        self, window: Window, pools: Pools, jobs: Sequence[Allocation], tree: QuotaTree, time: int, now: int
    ) -> None:
        self._window, self._pools, self._jobs, self._tree, self._time, self._now = window, pools, jobs, tree, time, now
        self._uses = {job.id: pools.use_of(job.queue, job.assignments) for job in jobs}
        self._use = Use()
        for use in self._uses.values():
            self._use.update(use)
        unused = pools.unused(self._use)[window.name]
        self._wanted = [(window.name, resource) for resource, amount in unused.items() if amount]
        """What its own jobs do not have yet. If the pool lacks anything else, that is another window's."""

    def jobs_in_the_way(self) -> list[Allocation]:
        """The jobs to evict and, if they do not free enough, those that hold the rest and cannot be evicted."""
        if not self._lacking(self._use):
            return []
        outsiders = [job for job in self._jobs if job.queue not in self._window.queues and self._uses[job.id]]
        outsiders.sort(
            key=lambda job: (job.opportunistic, -job.priority, -self._work(job), job.start, job.id), reverse=True
        )
        evictable = [job for job in outsiders if _is_evictable(job, self._window, self._now)]
        borrowers = self._borrowers(evictable)
        victims = self._needed(sorted(evictable, key=lambda job: job.id not in borrowers), self._use)
        victims = self._one_instead(victims, evictable, borrowers)
        left = [job for job in outsiders if not _is_evictable(job, self._window, self._now)]
        return [*victims, *self._needed(left, self._without(victims, self._use))]

    def _borrowers(self, jobs: Iterable[Allocation]) -> set[str]:
        """The ids of the jobs that could go in this order, and each borrow at its turn."""
        quota, borrowers = Quota(QuotaUsage(self._tree), QuotaUsage(self._tree)), set()
        for job in self._jobs:
            quota.add(job)
        for job in jobs:
            quota.add(job, -1)
            if not job.opportunistic and (job.reservation or quota.usage_after_preemption.guaranteed(job)):
                quota.add(job)
            else:
                borrowers.add(job.id)
        return borrowers

    def _needed(self, jobs: Iterable[Allocation], use: Use) -> list[Allocation]:
        """Take jobs in this order until nothing is lacking, and then spare each that makes no difference."""
        chosen, lacking = [], self._lacking(use)
        for job in jobs:
            if not lacking:
                break
            chosen.append(job)
            use = use - self._uses[job.id]
            lacking = self._lacking(use)
        for job in chosen[::-1]:
            if self._lacking(use + self._uses[job.id]) == lacking:
                use = use + self._uses[job.id]
                chosen.remove(job)
        return chosen

    def _one_instead(
        self, victims: list[Allocation], jobs: Iterable[Allocation], borrowers: set[str]
    ) -> list[Allocation]:
        """One job that frees enough by itself, has no better claim and loses no more work. Or else the victims."""
        if len(victims) < 2:
            return victims
        highest = max((job.id not in borrowers, job.priority) for job in victims)
        lost = sum(map(self._work, victims))
        for job in jobs:
            is_cheaper = (job.id not in borrowers, job.priority) <= highest and self._work(job) <= lost
            if is_cheaper and not self._lacking(self._without([job], self._use)):
                return [job]
        return victims

    def _without(self, jobs: Iterable[Allocation], use: Use) -> Use:
        for job in jobs:
            use = use - self._uses[job.id]
        return use

    def _lacking(self, use: Use) -> Counter[tuple[str, str]]:
        lacking = self._pools.lacking(use)
        return Counter({key: lacking[key] for key in self._wanted if lacking[key]})

    def _work(self, job: Allocation) -> int:
        """The work that the job would lose, in accelerators or else in CPUs, times seconds."""
        accelerators = sum(amount for name, amount in job.requests.items() if is_accelerator(name))
        return 0 if job.resumes else (accelerators or job.requests.get("cpu", 0)) * (self._time - job.start)
