"""The places that are held for the pods which a running job has yet to get, where those may land off the plan.

Such a job is charged for all its pods, so it must also find room for them: for its next wave, or to replace one. Its
planned places are held while they are there. But a node may be lost, or be given away while the pods ran elsewhere.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from reconciler.model.objects import HOSTNAME_LABEL
from reconciler.model.pods import Amounts, Demand, NodeRules
from reconciler.model.snapshot import Workload
from reconciler.planning.lifecycle.later_pods import is_pinned
from reconciler.planning.lifecycle.types import Observation
from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.placement.nodes import NodeIndex, Nodes, Vector, pods_that_fit
from reconciler.scheduling.types import Allocation, Gang, NodeAssignment, PendingJob


def with_held_places(
    allocations: list[Allocation],
    jobs: Mapping[str, Observation],
    pending: Sequence[PendingJob],
    index: NodeIndex,
    autoscaled: Collection[str],
) -> list[Allocation]:
    """The allocations, with a place for each pod that is due and whose planned place is not there for it."""
    movable = {}
    for allocation in allocations:
        job = jobs.get(allocation.id)
        if job and job.charge and job.charge.due and job.workload and not allocation.terminating:
            is_counted = allocation.assignments == job.charge.assignments and job.workload.cluster not in autoscaled
            if is_counted and _may_move(job.workload):
                movable[allocation.id] = job.workload, job.charge
    if not movable:
        return allocations
    fixed = (movable[each.id][1].bound if each.id in movable else each.assignments for each in allocations)
    free = FreeResources(index, index.available, (assignment for each in fixed for assignment in each))
    held, homeless = {}, {}
    for job_id, (_, charge) in movable.items():
        held[job_id], homeless[job_id] = _as_planned(charge.due, free)
    # A job that has evicted others would evict again if it lost what they free.
    places = (places for job in pending if job.nomination for places in job.nomination.placement.values())
    nominated = frozenset(node for nodes in places for node in nodes)
    for job_id, (workload, charge) in movable.items():
        for demand in homeless[job_id]:
            allowed = _open_nodes(workload, demand, index) - nominated
            held[job_id] += _elsewhere(demand, allowed, workload, charge.bound, free)
    return [
        each._replace(assignments=(*movable[each.id][1].bound, *held[each.id])) if each.id in movable else each
        for each in allocations
    ]


def _may_move(workload: Workload) -> bool:
    """True if the workload was admitted, says of each pod which role it has, and has pods that may land elsewhere."""
    roles = {pod_set.role for pod_set in workload.pod_sets}
    is_known = len(roles) == 1 or all(pod.role in roles for pod in workload.pods)
    is_free = not is_pinned(workload) or bool(workload.stamp.interchangeable)
    return is_known and is_free and not workload.stamp.skipped_line


def _as_planned(due: Sequence[NodeAssignment], free: FreeResources) -> tuple[list[NodeAssignment], list[Demand]]:
    """Take the planned places that are still there. Returns those, and the pods that are left without one."""
    held, left = [], Counter[tuple[str, Amounts, NodeRules]]()
    for each in due:
        rules, count = each.rules or NodeRules(), 0
        if each.node in free.node_index.admitted(rules):
            count = min(each.pods, pods_that_fit(free.by_node[each.node], free.node_index.pod(each.cost)))
        if count and rules.conflicts:
            # Its own pods are counted as any job's, so a rule that spares them cannot be checked here.
            checked = replace(rules, conflicts=tuple(one for one in rules.conflicts if one.among != "others"))
            count = free.occupancy.at_most(checked, {each.node: count}).get(each.node, 0)
        if count:
            held.append(each._replace(pods=count))
            free.take(held[-1:])
        left[each.role, each.cost, rules] += each.pods - count
    return held, [Demand(role, count, cost, rules) for (role, cost, rules), count in left.items() if count]


def _open_nodes(workload: Workload, demand: Demand, index: NodeIndex) -> Nodes:
    """The nodes that a role's own rules and the workload's stamp allow."""
    nodes, off = index.admitted(demand.rules), set(workload.stamp.kept_off)
    if is_pinned(workload):
        return nodes.intersection(workload.stamp.nodes_for(demand.role))
    return (
        frozenset(name for name in nodes if index.nodes[name].labels.get(HOSTNAME_LABEL) not in off) if off else nodes
    )


def _elsewhere(
    demand: Demand, allowed: Nodes, workload: Workload, bound: Sequence[NodeAssignment], free: FreeResources
) -> list[NodeAssignment]:
    """Take other places for these pods. For each that already waits and fits nowhere, take a node that is still full.

    No job then starts on that node until the pod has room, which smaller jobs could otherwise put off for ever.
    """
    index, pod = free.node_index, free.node_index.pod(demand.cost)
    held: list[NodeAssignment] = []
    room: Iterable[tuple[str, None, int]] = ((node, None, pods_that_fit(free.by_node[node], pod)) for node in allowed)
    if demand.rules.conflicts:
        room = free.occupancy.permitted(demand.rules, sorted(each for each in room if each[2]))
    if count := min(demand.count, sum(pods for _, _, pods in room)):
        closed = dict.fromkeys(free.by_node.keys() - allowed, (0,) * len(pod))
        fitting = Demand(demand.role, count, demand.cost, replace(demand.rules, exclusive=None))
        held += free.place(Gang((fitting,)), closed) or ()
        free.take(held)
    unbound = (each for each in workload.pods if each.live and not each.node and not each.interrupted)
    waiting = sum(each.role in (demand.role, "") and each.unschedulable is not None for each in unbound)
    if lacking := min(waiting, demand.count - count):
        alone = FreeResources(index, index.available, (*bound, *held))
        possible = sorted(node for node in allowed if pods_that_fit(alone.by_node[node], pod))
        if demand.rules.conflicts:
            possible = list(alone.occupancy.at_most(demand.rules, dict.fromkeys(possible, 1)))
        possible.sort(key=lambda node: -_share_free(free.by_node[node], pod))
        rules = demand.rules if demand.rules.conflicts else None
        full = [NodeAssignment(node, demand.cost, 1, demand.role, rules) for node in possible[:lacking]]
        free.take(full)
        held += full
    return held


def _share_free(free: Vector, pod: Vector) -> float:
    """How much of a pod is free on a node, going by the resource of which it lacks most."""
    return min(amount / need for amount, need in zip(free[2:], pod[2:], strict=True) if need)
