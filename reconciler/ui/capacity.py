"""What each node and each flavor has free, counted as `nodes` counts it, but from the stored snapshot."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reconciler.analysis.occupancy import jobs_by_node
from reconciler.model.node_health import quarantines
from reconciler.model.occupancy import NodeJobs
from reconciler.model.quantities import is_accelerator, total
from reconciler.reports.status.nodes import NodeUse
from reconciler.ui.reading import Reading


class Pool(NamedTuple):
    """One resource of the nodes of one flavor. `used`, `free` and `out` add up to all that those have."""

    flavor: str
    """Empty for the nodes that no Flavor selects."""
    resource: str
    used: int
    free: int
    out: int
    """What is on nodes that take no jobs, being unusable, in quarantine or in maintenance."""
    reserved: int
    """The part of `free` that is on nodes which are reserved for some queues."""
    largest: int
    """The most that is free on one node."""
    nodes: int
    idle_nodes: int
    """How many nodes take jobs and have all of it free."""
    nodes_out: Counter[str]
    """How many nodes take no jobs, by their `NodeUse.state`."""

    @property
    def total(self) -> int:
        return self.used + self.free + self.out


def occupancy(reading: Reading) -> list[NodeJobs]:
    """The index of every node with its jobs, as `nodes --jobs` has them."""
    return jobs_by_node(reading.decision) if reading.decision else []


def node_uses(reading: Reading) -> list[NodeUse]:
    """The index of every node with what it has idle, in the order of `occupancy`. It leaves `domain` unset."""
    if reading.decision is None:
        return []
    flavors = [row.flavor for row in reading.plan.flavors]
    quarantined = {
        name: each for name, each in quarantines(reading.records.summary.nodes).items() if each.until > reading.now
    }
    windows = [(row.reservation, row.window) for row in reading.plan.reservations if row.window]
    uses = []
    for each in reading.cached(occupancy):
        node, held = each.node, total([each.other_pods, *(job.held for job in each.jobs)])
        idle = {name: max(0, has - held.get(name, 0)) for name, has in node.allocatable.items()}
        names = tuple(flavor.name for flavor in flavors if flavor.selects(node.labels))
        taken_by = [spec for spec, window in windows if not window.resources and node.name in window.nodes]
        begun = [spec for spec in taken_by if spec.start <= reading.now]
        uses.append(NodeUse(node, idle, quarantined.get(node.name), names, None, taken_by, begun))
    return uses


def pools(reading: Reading) -> list[Pool]:
    """The index of each flavor's accelerators, or of its CPUs if it has none."""
    by_flavor: dict[str, list[NodeUse]] = {row.flavor.name: [] for row in reading.plan.flavors}
    for use in reading.cached(node_uses):
        for name in use.flavors or ("",):
            by_flavor.setdefault(name, []).append(use)
    return [pool for name, uses in by_flavor.items() for pool in _pools_of(name, uses)]


def _pools_of(flavor: str, uses: Sequence[NodeUse]) -> Iterator[Pool]:
    offered = total(use.node.allocatable for use in uses)
    for resource in sorted(name for name in offered if offered[name] and is_accelerator(name)) or ["cpu"]:
        own = [use for use in uses if use.node.allocatable.get(resource)]
        usable, out = [use for use in own if use.takes_jobs], [use for use in own if not use.takes_jobs]
        yield Pool(
            flavor,
            resource,
            used=sum(use.node.allocatable[resource] - use.idle[resource] for use in usable),
            free=sum(use.idle[resource] for use in usable),
            out=sum(use.node.allocatable[resource] for use in out),
            reserved=sum(use.idle[resource] for use in usable if use.reserved_now),
            largest=max((use.idle[resource] for use in usable), default=0),
            nodes=len(own),
            idle_nodes=sum(use.idle[resource] == use.node.allocatable[resource] for use in usable),
            nodes_out=Counter(use.state for use in out),
        )
