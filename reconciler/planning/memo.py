"""What one pass leaves for the next, so that a job about which nothing has changed costs almost nothing.

A decision is the same with a memo as without one. Entries are keyed by the identity of frozen inputs, and all are
dropped when anything that they share changes.
"""

from typing import NamedTuple

from reconciler.model.jobs import Job
from reconciler.model.plan import JobPlan
from reconciler.model.quantities import Resources
from reconciler.model.records import Record
from reconciler.model.snapshot import Node, Workload
from reconciler.planning.charges import Costs
from reconciler.scheduling.gangs import NodeAssignment, Wait
from reconciler.scheduling.ordering.within_queue import OrderCache
from reconciler.scheduling.placement.capacity import Capacity
from reconciler.scheduling.placement.nodes import NodeIndex
from reconciler.scheduling.types import Option, PendingJob

_SPARE_SHAPES = 128
"""How many shapes of jobs may be kept beyond twice the number that a pass needs."""


class InLine(NamedTuple):
    """A job that only waited for room, and whose record said so."""

    job: Job
    record: Record
    waiting: PendingJob
    wait: Wait
    row: JobPlan


class AtRest(NamedTuple):
    """A job that runs or has ended, and needed nothing."""

    job: Job
    record: Record
    workload: Workload | None
    row: JobPlan
    requeue: PendingJob | None


class Memo:
    """It must be dropped when the records are replaced by someone else's."""

    def __init__(self) -> None:
        self._terms: object = None
        self._costs: Costs | None = None
        self._shapes_needed: int | None = None
        """How many the first pass left, after the entries were last dropped."""
        self._capacity: tuple[object, Capacity] | None = None
        self.orders = OrderCache()
        self.in_line: dict[str, InLine] = {}
        self.at_rest: dict[str, AtRest] = {}
        self.options: dict[object, tuple[Option, ...]] = {}
        self.observed: dict[str, tuple[Record, Workload]] = {}
        """Records that were up to date with their workloads."""
        self.charges: dict[str, tuple[Workload, tuple[Resources, tuple[NodeAssignment, ...]]]] = {}

    def costs(self, terms: object, fresh: Costs) -> Costs:
        """`terms` is all that the entries depend on beside their own job."""
        shapes = len(self.options) + (self._costs.shapes_kept() if self._costs else 0)
        if self._shapes_needed is None:
            self._shapes_needed = shapes
        # The shapes of jobs that are long gone are not told from the others. All are dropped once there are too many.
        if self._costs is None or terms != self._terms or shapes > 2 * self._shapes_needed + _SPARE_SHAPES:
            self._terms, self._costs, self.orders, self._shapes_needed = terms, fresh, OrderCache(), None
            self.in_line, self.at_rest, self.options, self.observed, self.charges = {}, {}, {}, {}, {}
        return self._costs

    def capacity(self, nodes: tuple[Node, ...], foreign: dict[str, Resources], resources: set[str]) -> Capacity:
        key = self._costs, nodes, foreign, resources
        if self._capacity is None or self._capacity[0] != key:
            self._capacity = key, Capacity(NodeIndex(nodes, foreign, resources))
        return self._capacity[1]
