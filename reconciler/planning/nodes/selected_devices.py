"""Keeps pods to the devices that their claims select, by giving placement each selection as a further resource.

A node has as much of it as it has matching devices. Every running pod that may hold a matching device takes some of it,
whatever that pod asked for.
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
    nodes, foreign, offered = [], dict(snapshot.foreign), {}
    for node in snapshot.nodes:
        cluster = cluster_key(node.name)
        own = selections.get(cluster, {})
        nodes.append(_offering(node, own) if own else node)
        if present := {name: each for name, each in own.items() if nodes[-1].allocatable[name]}:
            offered[node.name] = present, costs[cluster].names
            if taken := foreign.get(node.name):
                held = snapshot.devices[cluster].foreign.get(unqualified(node.name), ())
                foreign[node.name] = {**taken, **_use(taken, held, *offered[node.name])}
    if offered:
        allocations = [each._replace(assignments=tuple(_assignments(each, offered, snapshot))) for each in allocations]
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
    allocation: Allocation, offered: Mapping[str, tuple[_Selections, DeviceNames]], snapshot: Snapshot
) -> Iterator[NodeAssignment]:
    """A job's places, with what its pods take of the selections.

    Where some of its devices on a node are known not to match, one pod there takes what all of them use.
    """
    workload, held = snapshot.workloads.get(allocation.id), dict[str, list[Held]]()
    for pod in workload.pods if workload else ():
        if pod.live and pod.devices:
            held.setdefault(pod.node, []).extend(pod.devices)
    by_node: dict[str, list[NodeAssignment]] = {}
    for each in allocation.assignments:
        if each.node in offered and each.pods:
            by_node.setdefault(each.node, []).append(each)
        else:
            yield each
    for node, own in by_node.items():
        taken = total(times(dict(each.cost), each.pods) for each in own)
        use = _use(taken, held.get(node, ()), *offered[node])
        if use == _use(taken, (), *offered[node]):
            yield from (_taking(each, _use(dict(each.cost), (), *offered[node])) for each in own)
        else:
            first, *others = own
            yield _taking(first._replace(pods=1), use)
            yield from (each for each in (first._replace(pods=first.pods - 1), *others) if each.pods)


def _taking(pods: NodeAssignment, use: Resources) -> NodeAssignment:
    return pods._replace(cost=amounts({**dict(pods.cost), **{name: n for name, n in use.items() if n}}))
