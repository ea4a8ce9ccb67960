"""Where the reservations let a job start: off the nodes and the resources of others, and in its own ones first."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from reconciler.model.quantities import Resources
from reconciler.model.reservations import FOREVER, Window
from reconciler.model.times import DAY, MINUTE
from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.placement.nodes import Caps, NodeIndex, Nodes, pods_that_fit
from reconciler.scheduling.reservations.insiders import has_accelerators, is_within
from reconciler.scheduling.reservations.pools import Pools
from reconciler.scheduling.types import UNKNOWN, Allocation, Gang, NodeAssignment, Option

LOOK_AHEAD = 7 * DAY
"""A job with no time limit overlaps the windows that begin within this time of its start.

Nor does a blocked job count on the end of a window that is further off. It would keep nodes idle until then.
"""
SHORTEST_TURN = MINUTE
"""A job that resumes starts before a window if it can work for at least this long. Its limit is then cut short."""


def overlap_ends(option: Option, start: int) -> int:
    """The first time at which a window may begin without a job that starts at `start` overlapping it."""
    if option.time_limit is None:
        return start + max(LOOK_AHEAD, option.grace) + 1
    return start + (min(option.time_limit, SHORTEST_TURN) if option.resumes else option.time_limit) + option.grace


def overlapped(windows: Iterable[Window], option: Option, since: int, start: int) -> list[Window]:
    """The windows that a job could overlap if it started at any time from `since` to `start`."""
    end = overlap_ends(option, start)
    return [window for window in windows if since < window.end and window.start < end]


def reachable_nodes(window: Window, gang: Gang, index: NodeIndex) -> Nodes:
    """The window's nodes on which kube-scheduler could put one of the gang's pods. None of them is cordoned."""
    return window.nodes & frozenset[str]().union(*(index.could_hold(each.cost, each.rules) for each in gang.demands))


class Timetable:
    """The windows that have yet to end, and what jobs will hold of the nodes during them."""

    def __init__(self, windows: Sequence[Window], node_index: NodeIndex, now: int) -> None:
        self.windows = [window for window in windows if now < window.end]
        self.node_index, self._now = node_index, now
        self.has_pools = any(window.resources for window in self.windows)
        self._open_to = frozenset[str]().union(*(window.queues for window in self.windows if window.is_open(now)))
        self._entries: dict[str, tuple[Allocation, int, int]] = {}
        """Each job with the start and the end of its use, by its id."""
        self._with_room: dict[Option, list[Window]] = {}
        self._pools: dict[tuple[Window, ...], Pools] = {}
        """The pools of each set of windows that are open together. They are made when they are first asked for."""

    def enter(self, job: Allocation, start: int, end: int) -> None:
        """Note what a job holds from `start` until just before `end`, in place of what was noted for it."""
        if self.windows and job.assignments:
            self.count(job.id, -1)
            # Pods that should be gone by now, and are not, still hold what they hold.
            self._entries[job.id] = job, start, max(end, self._now + 1)
            self.count(job.id, 1)
            self._with_room.clear()

    def count(self, job_id: str, sign: int) -> None:
        """Leave a job out of the pools with a sign of -1, or put it back with 1."""
        if entry := self._entries.get(job_id):
            for pools in self._pools.values():
                _count(pools, *entry, sign)

    def after_terminations(self) -> "Timetable":
        """A copy without the terminating jobs."""
        return self.without(lambda job: job.terminating)

    def without(self, is_gone: Callable[[Allocation], bool]) -> "Timetable":
        """A copy without the jobs that pass the test."""
        copy = Timetable(self.windows, self.node_index, self._now)
        copy._entries = {job_id: entry for job_id, entry in self._entries.items() if not is_gone(entry[0])}
        return copy

    def is_open_to(self, queue: str) -> bool:
        """Whether a window is open now that the queue may use."""
        return queue in self._open_to

    def near_edges(self) -> set[int]:
        """The times within `LOOK_AHEAD` at which a window opens or closes."""
        return {time for time in self._edges() if self._now < time <= self._now + LOOK_AHEAD}

    def change_times(self) -> list[int]:
        """The times at which a window opens or closes, and those at which that comes near."""
        return [time for edge in self._edges() for time in (edge, edge - LOOK_AHEAD)]

    def too_late_times(self, option: Option) -> list[int]:
        """For each window, the first time at which a job can no longer start before it."""
        return [window.start - overlap_ends(option, 0) + 1 for window in self.windows]

    def access(self, option: Option, since: int, start: int, later_starts: Iterable[int] = ()) -> "Access":
        """The access of a job that starts at any time from `since` to `start`.

        `later_starts` are the times at which jobs that were entered, and that it must not delay, are to start.
        """
        if not self.windows:
            return FULL_ACCESS
        if since < UNKNOWN:
            windows = overlapped(self.windows, option, since, start)
        else:
            windows = [window for window in self.windows if self._is_open(window, since)]
        shunned = self._shunned(option, start)
        if not windows:
            return Access(shunned=shunned) if shunned else FULL_ACCESS
        own = [window for window in windows if option.queue in window.queues]
        barring = [window for window in windows if not window.resources and option.queue not in window.queues]
        if option.roams:
            barring = [self._for_roaming(window, option.gang) for window in barring]
        amounts = [window for window in windows if window.resources]
        # From one of these times to the next, jobs only end, and that leaves no pool shorter.
        times = sorted({max(since, window.start) for window in windows}.union(later_starts)) if amounts else []
        pools = [(time, self.pools_at(time)) for time in times if any(self._is_open(w, time) for w in amounts)]
        return Access(
            queue=option.queue,
            barring=barring,
            pools=pools,
            own=[window for window in own if self._is_open(window, since) and self._is_open(window, start)],
            closed=frozenset[str]().union(*(window.nodes for window in barring)),
            preferred=frozenset[str]().union(*(window.nodes for window in own)),
            shunned=frozenset() if own else shunned,
        )

    def _for_roaming(self, window: Window, gang: Gang) -> Window:
        """The window for a gang that cannot be kept off its nodes: a drain that it could land on bars every node."""
        if window.is_drain and reachable_nodes(window, gang, self.node_index):
            return window._replace(nodes=window.nodes | self.node_index.usable_by(gang))
        return window

    def _shunned(self, option: Option, start: int) -> Nodes:
        """The nodes on which a job may start, and a later window would evict it or, if it resumes, cut its turn short.

        A job that prefers a topology has none, since leaving them out could cost it its rack.
        """
        may_outlast_one = option.time_limit is None or option.resumes
        if not may_outlast_one or any(rule.preferred for rule in option.gang.domain_rules):
            return frozenset()
        end = FOREVER if option.time_limit is None else start + option.time_limit + option.grace
        later = (w for w in self.windows if overlap_ends(option, start) <= w.start < end and not w.resources)
        return frozenset[str]().union(*(each.nodes for each in later if option.queue not in each.queues))

    def cut_short(self, option: Option, assignments: Sequence[NodeAssignment]) -> Option:
        """The option of a job that starts here now. One that resumes ends before any window that is against it."""
        if not option.resumes or option.time_limit is None:
            return option
        for limit in sorted({window.start - self._now - option.grace for window in self.windows}):
            if 0 < limit < option.time_limit:
                access = self.access(option._replace(time_limit=limit + 1, resumes=False), self._now, self._now)
                if not access.allows(assignments) or access.obstacle_to_total(option.gang, self.node_index):
                    return option._replace(time_limit=limit)
        return option

    def with_room(self, option: Option, free: FreeResources) -> list[Window]:
        """The open windows of a job's queue that have room for it now, going by their sums alone.

        `free` must change only with the jobs that are entered here, since the answer is kept until the next one.
        """
        if not self.is_open_to(option.queue):
            return []
        if option not in self._with_room:
            self._with_room[option] = self._find_room(option, free)
        return self._with_room[option]

    def _find_room(self, option: Option, free: FreeResources) -> list[Window]:
        access, requests = self.access(option, self._now, self._now), option.gang.requests
        usable = self.node_index.usable_by(option.gang) - access.closed

        def has_room(window: Window) -> bool:
            nodes = window.nodes & usable
            if window.resources:
                return bool(nodes) and access.has_unused(window, requests)
            sums = tuple(map(sum, zip(*(free.by_node[node] for node in nodes), strict=True)))
            return bool(nodes) and is_within(self.node_index.named(sums), requests)

        return list(filter(has_room, access.own))

    def pools_at(self, time: int) -> Pools:
        """The pools of the windows that are open at this time."""
        open_windows = tuple(window for window in self.windows if self._is_open(window, time))
        if open_windows not in self._pools:
            pools = self._pools[open_windows] = Pools(open_windows, self._sizes)
            for entry in self._entries.values():
                _count(pools, *entry, 1)
        return self._pools[open_windows]

    def _is_open(self, window: Window, time: int) -> bool:
        """Whether the window is open at a time. One that is not known is taken to lie at the end of `LOOK_AHEAD`."""
        return window.is_open(time if time < UNKNOWN else self._now + LOOK_AHEAD)

    def _edges(self) -> list[int]:
        return [time for window in self.windows for time in (window.start, window.end) if time < FOREVER]

    @cached_property
    def _sizes(self) -> dict[str, Resources]:
        return available_resources(self.node_index)


def _count(pools: Pools, job: Allocation, start: int, end: int, sign: int) -> None:
    pools.count(pools.use_of(job.queue, job.assignments), start, end, sign)


def available_resources(index: NodeIndex) -> dict[str, Resources]:
    """What each node that takes jobs now would offer if every managed job ended."""
    named = {vector: index.named(vector) for vector in set(index.available.values())}
    return {node: named[vector] for node, vector in index.available.items() if node not in index.quarantined}


class Access(NamedTuple):
    """What the windows let one job use, if it starts at a given time."""

    queue: str = ""
    barring: Sequence[Window] = ()
    """The windows that take whole nodes from it."""
    pools: Sequence[tuple[int, Pools]] = ()
    """Each time at which it has to leave reserved resources free, with the pools of that time. Its start is first."""
    own: Sequence[Window] = ()
    """The windows of its queue that are open at its start."""
    closed: Nodes = frozenset()
    preferred: Nodes = frozenset()
    """The nodes of the windows of its queue that it overlaps."""
    shunned: Nodes = frozenset()
    """The nodes that it takes only if it fits nowhere else, since a window would end its attempt there later."""

    def has_unused(self, window: Window, requests: Resources) -> bool:
        """Whether the jobs that are in one of its own windows leave enough of the reserved resources for it.

        That includes the blocked jobs that it must not delay. Otherwise it would evict others to make up for them.
        """
        during = ((time, pools) for time, pools in self.pools if window.name in pools.nodes)
        return all(is_within(pools.unused(pools.use_at(time))[window.name], requests) for time, pools in during)

    def inside(self, gang: Gang, index: NodeIndex) -> Iterator[tuple[Window, "Access"]]:
        """Each of its own windows that the job could be guaranteed in, with an access that keeps it to that window."""
        if not self.own:
            return
        on_accelerators = any(has_accelerators(demand.cost) for demand in gang.demands)
        for window in sorted(self.own, key=lambda each: (bool(each.resources), len(each.nodes), each.name)):
            if window.resources and not self.has_unused(window, gang.requests):
                continue
            nodes = self.pools[0][1].nodes[window.name] if window.resources else window.nodes
            others = index.usable_by(gang) - nodes
            if others == index.usable_by(gang):
                continue
            # Its pods with no accelerator may be on any node that has none.
            closed = self.closed | (others & index.with_gpus if on_accelerators else others)
            yield window, self._replace(closed=closed, preferred=frozenset())

    def allows(self, assignments: Sequence[NodeAssignment]) -> bool:
        return self.closed.isdisjoint(each.node for each in assignments) and not self.obstacle(assignments)

    def obstacle(self, assignments: Sequence[NodeAssignment]) -> Window | None:
        """A window that keeps the job from these places."""
        nodes = {each.node for each in assignments}
        for window in self.barring:
            if not window.nodes.isdisjoint(nodes):
                return window
        for time, pools in self.pools:
            if overdrawn := pools.overdrawn(pools.use_of(self.queue, assignments), time):
                return overdrawn
        return None

    def obstacle_to_total(self, gang: Gang, index: NodeIndex) -> Window | None:
        """A window that leaves too little for the pods of which only the total is known, as a Workflow's steps are.

        Those hold no place, so no placement shows that they would end up on what is reserved.
        """
        for demand in (each for each in gang.demands if each.pooled):
            sizes = {node: index.named(index.sizes[node]) for node in index.admitted(demand.rules)}
            for resource, amount in demand.pooled:
                has = {node: size[resource] for node, size in sizes.items() if size.get(resource)}
                left = sorted(has.keys() - self.closed)
                if sum(has[node] for node in left) < min(amount, sum(has.values())):
                    return next((each for each in self.barring if not each.nodes.isdisjoint(has)), None)
                anywhere = [NodeAssignment(node, ((resource, amount),), 1) for node in left[:1]]
                if window := self.obstacle(anywhere):
                    return window
        return None

    def place(
        self, free: FreeResources, gang: Gang, caps: Caps, last: Nodes = frozenset(), *, apart: bool = False
    ) -> tuple[NodeAssignment, ...] | None:
        """A placement that no window is against, or None. The rest is as in `FreeResources.place`."""
        if self is FULL_ACCESS:
            return free.place(gang, caps, last, apart=apart)
        if self.shunned and not last:
            elsewhere = {**caps, **dict.fromkeys(self.shunned & free.by_node.keys(), free.node_index.nothing)}
            if found := self._replace(shunned=frozenset()).place(free, gang, elsewhere, apart=apart):
                return found
        index, closed = free.node_index, self.closed
        if self.obstacle_to_total(gang, index):
            return None
        usable = index.usable_by(gang)
        if not self.preferred.isdisjoint(usable):
            last |= usable - self.preferred
        # Closing most nodes one by one costs far more than seeing that the few others are full.
        if 2 * len(closed) > len(usable) and not _has_room_for_each_role(free, gang, usable - closed):
            return None
        while True:
            left = {**caps, **dict.fromkeys(closed & usable, index.nothing)}
            found = free.place(gang, left, last, apart=apart)
            window = self.obstacle(found) if found else None
            if window is None:
                return found
            # It takes as little of the pool as it can, and failing that none of it.
            pool = window.nodes & usable
            if pool <= closed or usable <= pool | closed:
                return None
            if pool <= last:
                closed |= pool
            last |= pool


def _has_room_for_each_role(free: FreeResources, gang: Gang, nodes: Nodes) -> bool:
    amounts = Counter(free.by_node[node] for node in nodes)
    for demand in gang.demands:
        pod = free.node_index.pod(demand.cost)
        if sum(pods_that_fit(left, pod) * count for left, count in amounts.items()) < demand.count:
            return False
    return True


FULL_ACCESS = Access()
"""The access of a job that overlaps no window."""
