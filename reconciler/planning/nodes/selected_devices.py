"""Keeps pods to the devices that their claims select, by giving placement each selection as a further resource.

A node has as much of it as it has matching devices. On a node that also has others, every pod that may hold a matching
device takes some of it, whatever that pod asked for.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from reconciler.model.clusters import cluster_key, unqualified
from reconciler.model.devices import Held
from reconciler.model.pods import amounts
from reconciler.model.quantities import UNIT, Resources, times, total
from reconciler.model.snapshot import Node, Snapshot
from reconciler.planning.accounts.devices.names import DeviceNames
from reconciler.planning.accounts.devices.selections import Selection
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.scheduling.types import Allocation, NodeAssignment

_Selections = Mapping[str, Selection]


def with_selections(
    allocations: list[Allocation], jobs: Mapping[str, JobDecision], context: Context
) -> tuple[Snapshot, list[Allocation]]:
    """The snapshot and the allocations, with the selections of the jobs that have yet to start."""
    snapshot, costs = context.snapshot, context.policy.costs.devices
    if not any(each.selections for each in costs.values()):
        return snapshot, allocations
    wanted = _resources_asked_for(jobs.values())
    selections = {key: {n: one for n, one in each.selections.items() if n in wanted} for key, each in costs.items()}
    nodes, foreign, mixed = [], dict(snapshot.foreign), {}
    for node in snapshot.nodes:
        cluster = cluster_key(node.name)
        own = selections.get(cluster, {})
        nodes.append(_offering(node, own) if own else node)
        has = nodes[-1].allocatable
        if partial := {name: each for name, each in own.items() if 0 < has[name] < has[each.resource]}:
            mixed[node.name] = partial, costs[cluster].names
            held = snapshot.devices[cluster].foreign.get(unqualified(node.name), ())
            taken = foreign.get(node.name, {})
            foreign[node.name] = {**taken, **_use(taken, held, *mixed[node.name])}
    if mixed:
        allocations = [each._replace(assignments=tuple(_assignments(each, mixed, snapshot))) for each in allocations]
    return replace(snapshot, nodes=tuple(nodes), foreign=foreign), allocations


def _resources_asked_for(jobs: Iterable[JobDecision]) -> set[str]:
    waiting = (each.pending or (each.upcoming and each.upcoming.job) for each in jobs)
    gangs = {option.gang for job in waiting if job for option in job.options}
    return {name for gang in gangs for demand in gang.demands for name, _ in demand.cost}


def _offering(node: Node, selections: _Selections) -> Node:
    """The node with what it has of each selection, and with what it will have once its withheld devices are back."""
    has = {name: each.on(node) for name, each in selections.items()}
    whole = total((node.published, node.withheld)) if node.devices else {}
    later = {
        name: node.devices[each.resource] if each.plain else each.among(whole)
        for name, each in selections.items()
        if each.resource in node.devices
    }
    return replace(node, allocatable={**node.allocatable, **has}, devices={**node.devices, **later})


def _use(taken: Resources, held: Sequence[Held], selections: _Selections, names: DeviceNames) -> dict[str, int]:
    """What pods take of each selection: all that they take of its resource, less the devices known to be others."""
    use = {}
    for name, selection in selections.items():
        others = (
            each.count * UNIT
            for each in held
            if names.of_profiles.get(each.profile) == selection.resource
            and not any(each.profile in group for group in selection.groups)
        )
        use[name] = max(0, taken.get(selection.resource, 0) - sum(others))
    return use


def _assignments(
    allocation: Allocation, mixed: Mapping[str, tuple[_Selections, DeviceNames]], snapshot: Snapshot
) -> Iterator[NodeAssignment]:
    """A job's places. On each mixed node, one of its pods takes what all of them use of the selections."""
    workload, done = snapshot.workloads.get(allocation.id), set()
    for each in allocation.assignments:
        if each.node not in mixed or each.node in done or not each.pods:
            yield each
            continue
        done.add(each.node)
        taken = total(times(dict(one.cost), one.pods) for one in allocation.assignments if one.node == each.node)
        pods = workload.pods if workload else ()
        held = [one for pod in pods if pod.live and pod.node == each.node for one in pod.devices]
        yield each._replace(cost=amounts({**dict(each.cost), **_use(taken, held, *mixed[each.node])}), pods=1)
        if each.pods > 1:
            yield each._replace(pods=each.pods - 1)
