"""Choosing whom to evict so that a job fits: nobody unless it then does, and nobody who could be spared."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from reconciler.model.quantities import Resources, is_accelerator, times, total
from reconciler.scheduling.backfill import place_around
from reconciler.scheduling.cycle_state import CycleState
from reconciler.scheduling.types import Allocation, NodeAssignment, Option, PendingJob

Found = tuple[tuple[NodeAssignment, ...], tuple[Allocation, ...]]

_NODES_TRIED = 16
_OUTSIZED = 2


def may_ask(board: CycleState, job: PendingJob, option: Option) -> bool:
    """A quick test that rules out most jobs."""
    return job.may_preempt and is_entitled(board, option)


def is_entitled(board: CycleState, option: Option) -> bool:
    """Whether the queue gives a job any ground to evict."""
    own = board.tree.queues[option.queue].preempt_lower_priority
    return own or board.kept.guaranteed(option.queue, option.gang.requests) is not None


def evictable(board: CycleState, running: Iterable[Allocation]) -> list[Allocation]:
    """Lowest priority first, then the latest started."""
    queues = board.tree.queues
    jobs = [job for job in running if job.preemptible and not job.terminating]
    jobs = [job for job in jobs if job.queue not in queues or job.start + queues[job.queue].min_runtime <= board.now]
    return sorted(jobs, key=lambda job: (-job.priority, job.start, job.id), reverse=True)


def find_victims(board: CycleState, job: PendingJob, option: Option, running: Sequence[Allocation]) -> Found | None:
    """Seats, and who must leave them. Nobody, if it is enough that the jobs that are leaving have left."""
    nodes = board.room.layout.usable_by(option.gang)
    capped = {queue.name for queue in board.tree.chain(option.queue) if queue.max or not job.preemptible}

    def helps(victim: Allocation) -> bool:
        return any(s.node in nodes for s in victim.assignments) or any(
            q.name in capped for q in board.tree.chain(victim.queue)
        )

    rules = _Rules(board, job, option)
    candidates = [v for v in running if not board.bookings[v.id].terminating and rules.allow(v) and helps(v)]
    if not candidates and not job.has_preempted:
        return None
    candidates.sort(key=lambda victim: victim.queue == option.queue)
    latest_start = max([board.all_left_by(), *(board.now + victim.grace for victim in candidates)])
    trial = _Trial(board, job, option, latest_start)

    def search(among: list[Allocation]) -> Found | None:
        return next(filter(None, map(trial.search, _orders(among, nodes))), None)

    try:
        found = search(candidates)
        return found and _gentler(found, candidates, option, board.now, search)
    finally:
        trial.reset()


def _gentler(
    found: Found,
    candidates: list[Allocation],
    option: Option,
    now: int,
    search: Callable[[list[Allocation]], Found | None],
) -> Found:
    """Smaller victims in place of one that is far larger than the job, if they do and lose no more work.

    The latest to start is taken first because it loses least, which holds only among jobs of about one size.
    """
    asked, victims = option.gang.requests, found[1]
    scarce = [name for name in asked if is_accelerator(name)] or ["cpu"]

    def size(requests: Resources) -> int:
        return sum(requests.get(name, 0) for name in scarce)

    most = _OUTSIZED * size(asked)
    if all(size(victim.requests) <= most for victim in victims):
        return found
    highest = max((victim.queue == option.queue, victim.priority) for victim in victims)
    other = search(
        [v for v in candidates if size(v.requests) <= most and (v.queue == option.queue, v.priority) <= highest]
    )
    if other is None:
        return found
    lost = _work(victims, now)
    return other if all(amount <= lost.get(name, 0) for name, amount in _work(other[1], now).items()) else found


def _work(jobs: Iterable[Allocation], now: int) -> Resources:
    """In CPU and in each accelerator, which have no rate of exchange."""
    used = total(times(job.requests, now - job.start) for job in jobs)
    return {name: amount for name, amount in used.items() if name == "cpu" or is_accelerator(name)}


def _orders(candidates: list[Allocation], nodes: frozenset[str]) -> Iterator[list[Allocation]]:
    """The order of the rules, and then the same one node at a time.

    A queue can give up only what it borrows. Taken strictly in order, that may be spent on scraps of many nodes.
    """
    yield candidates
    by_node: dict[str, list[Allocation]] = {}
    for victim in candidates:
        for node in sorted({assignment.node for assignment in victim.assignments} & nodes):
            by_node.setdefault(node, []).append(victim)
    groups = list(by_node.values())
    for first in range(min(len(groups), _NODES_TRIED)) if len(groups) > 1 else ():
        rotated = (victim for group in (*groups[first:], *groups[:first], candidates) for victim in group)
        yield list({victim.id: victim for victim in rotated}.values())


class _Rules:
    def __init__(self, board: CycleState, job: PendingJob, option: Option) -> None:
        self._board, self._job, self._option = board, job, option

    def allow(self, victim: Allocation) -> bool:
        tree, kept, queue = self._board.tree, self._board.kept, self._option.queue
        if (other := tree.queues.get(victim.queue)) and other.cluster != tree.queues[queue].cluster:
            return False
        if victim.queue == queue:
            return tree.queues[queue].preempt_lower_priority and victim.priority < self._job.priority
        if not kept.guarantor(tree.below_common_ancestor(queue, victim.queue), self._option.gang.requests):
            return False
        return not kept.guarantor(tree.below_common_ancestor(victim.queue, queue), victim.requests, counted=True)


class _Trial:
    """Takes victims off the board for a while, to see what that would give."""

    def __init__(self, board: CycleState, job: PendingJob, option: Option, latest_start: int) -> None:
        self._board, self._job, self._option = board, job, option
        self._rules = _Rules(board, job, option)
        self._reservations = board.in_the_way(option, latest_start)
        self._room, self._use = board.soon()
        self._chosen: list[Allocation] = []

    def search(self, candidates: Iterable[Allocation]) -> Found | None:
        self.reset()
        assignments = self._seats()
        for victim in candidates:
            if assignments:
                break
            if self._rules.allow(victim):
                self._move(victim, -1)
                self._chosen.append(victim)
                assignments = self._seats()
        if not assignments:
            return None
        for victim in reversed(list(self._chosen)):
            self._move(victim, 1)
            if without := self._seats():
                assignments = without
                self._chosen.remove(victim)
            else:
                self._move(victim, -1)
        return assignments, tuple(self._chosen)

    def reset(self) -> None:
        while self._chosen:
            self._move(self._chosen.pop(), 1)

    def _seats(self) -> tuple[NodeAssignment, ...] | None:
        queue, requests = self._option.queue, self._option.gang.requests
        if self._use.over_max(queue, requests):
            return None
        if not (self._job.preemptible or self._board.kept.guaranteed(queue, requests)):
            return None
        return place_around(self._room, self._option, self._reservations)

    def _move(self, victim: Allocation, sign: int) -> None:
        self._room.take(victim.assignments, sign)
        self._use.add(victim.queue, victim.requests, sign)
        self._board.kept.add(victim.queue, victim.requests, sign)
        for reservation in self._reservations:
            reservation.count(self._board.bookings[victim.id], sign)
