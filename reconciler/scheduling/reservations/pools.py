"""Reserved resources: how much of them the listed queues leave unused at any time, and whether that much is free.

Such a reservation names no node. It is an amount that has to stay free on its pool, which is the nodes that it could
be on, less those that another reservation takes whole at the time.
"""

from bisect import bisect_right, insort
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from reconciler.model.quantities import Resources, total
from reconciler.model.reservations import Window
from reconciler.scheduling.types import NodeAssignment

Use = Counter[tuple[tuple[str, ...], str, str]]
"""What jobs hold: by the names of the windows in whose pools it lies, then by queue, then by resource."""


class Pools:
    """The pools of a set of windows that are open together, and what jobs hold of them over time."""

    def __init__(self, open_windows: Sequence[Window], sizes: Mapping[str, Resources]) -> None:
        """`sizes` has what each node offers to jobs. A node that it lacks is in no pool."""
        taken = frozenset[str]().union(*(window.nodes for window in open_windows if not window.resources))
        # A queue with two reservations uses the one with fewer nodes first, since fewer jobs can.
        self.windows = sorted((each for each in open_windows if each.resources), key=lambda w: (len(w.nodes), w.name))
        self.nodes = {each.name: each.nodes.intersection(sizes) - taken for each in self.windows}
        self._capacity = {name: total(sizes[node] for node in nodes) for name, nodes in self.nodes.items()}
        self._within = {
            name: [other for other in self.nodes if self.nodes[other] and self.nodes[other] <= nodes]
            for name, nodes in self.nodes.items()
        }
        """For each pool, the windows whose resources can only be on it."""
        self._resources = {name for each in self.windows for name, _ in each.resources}
        self._times: list[int] = []
        self._changes: dict[int, Use] = {}
        """What the use changes by at each of the times."""
        self._time, self._use = -1, Use()
        """The time that was last asked for, and the use then. The next is seldom far from it."""

    def use_of(self, queue: str, assignments: Iterable[NodeAssignment]) -> Use:
        """What a job holds of the pools."""
        use = Use()
        for each in assignments:
            if pools := tuple(name for name, nodes in self.nodes.items() if each.node in nodes):
                for resource, amount in each.cost:
                    if resource in self._resources:
                        use[pools, queue, resource] += amount * each.pods
        return use

    def count(self, use: Use, start: int, end: int, sign: int = 1) -> None:
        """Enter a use that lasts from `start` until just before `end`. A sign of -1 undoes that."""
        if not use:
            return
        for time, change in ((start, sign), (end, -sign)):
            if time not in self._changes:
                insort(self._times, time)
                self._changes[time] = Use()
            _add(self._changes[time], use, change)
            if time <= self._time:
                _add(self._use, use, change)

    def use_at(self, time: int) -> Use:
        """What all the jobs that were entered hold at this time."""
        first, last = sorted((bisect_right(self._times, self._time), bisect_right(self._times, time)))
        for passed in self._times[first:last]:
            _add(self._use, self._changes[passed], 1 if time > self._time else -1)
        self._time = time
        return +self._use

    def unused(self, use: Use) -> dict[str, dict[str, int]]:
        """What the jobs of its own queues leave of each window's resources, by the window's name."""
        left, unused = dict(sorted(use.items())), {}
        for window in self.windows:
            amounts = unused[window.name] = dict(window.resources)
            for key, amount in left.items():
                pools, queue, resource = key
                if window.name in pools and queue in window.queues and resource in amounts:
                    part = min(amount, amounts[resource])
                    amounts[resource] -= part
                    left[key] -= part
        return unused

    def lacking(self, use: Use) -> Counter[tuple[str, str]]:
        """By how much the free resources of a pool fall short of the unused reservations, by window and resource."""
        unused, lacking = self.unused(use), Counter[tuple[str, str]]()
        for (pools, _, resource), amount in use.items():
            for name in pools:
                if resource in unused[name]:
                    lacking[name, resource] += amount
        for name, amounts in unused.items():
            for resource in amounts:
                kept_free = sum(unused[other].get(resource, 0) for other in self._within[name])
                lacking[name, resource] += kept_free - self._capacity[name].get(resource, 0)
        return +lacking

    def overdrawn(self, more: Use, time: int) -> Window | None:
        """A window whose resources a further use would take at this time.

        A pool that is short already still admits a use that makes it no shorter, so each queue can use its own part.
        """
        if not more:
            return None
        use = self.use_at(time)
        names = {name for name, _ in self.lacking(use + more) - self.lacking(use)}
        return next((window for window in self.windows if window.name in names), None)


def _add(target: Use, use: Use, sign: int) -> None:
    for key, amount in use.items():
        target[key] += sign * amount
