"""Why a gang does not fit on the nodes, in one sentence with the numbers."""

from collections import Counter
from dataclasses import replace

from reconciler.model.matching import admits, untolerated
from reconciler.model.phases import Reason
from reconciler.model.pods import Demand
from reconciler.model.quantities import UNIT, describe, format_quantity
from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.placement.nodes import NodeIndex, pods_that_fit
from reconciler.scheduling.types import Gang, Wait


def never_fits(gang: Gang, sizes: FreeResources) -> Wait:
    """For a gang that would not fit even on empty nodes."""
    for demand in gang.demands:
        if not sizes.layout.admitted(demand.rules):
            return Wait(Reason.UNSCHEDULABLE, _no_node(demand, sizes.layout))
        for resource, amount, free in _columns(demand, sizes):
            if amount > max(free):
                largest = format_quantity(resource, max(free))
                message = f"each pod needs {describe(resource, amount)}, and the largest node it may use has {largest}"
                return Wait(Reason.UNSCHEDULABLE, message)
        if (fit := _pods_that_fit(demand, sizes)) < demand.count:
            message = f"the nodes it may use would hold {fit} of its {demand.count} pods even if they were empty"
            return Wait(Reason.UNSCHEDULABLE, message)
    if gang.topology and not sizes.layout.domains(gang.topology):
        return Wait(Reason.UNSCHEDULABLE, f"no usable node has the label {gang.topology}, which its topology names")
    return Wait(Reason.UNSCHEDULABLE, f"{_together(gang)} even on empty nodes")


def does_not_fit(gang: Gang, room: FreeResources) -> Wait:
    """For a gang that would fit on empty nodes."""
    layout = room.layout
    usable = layout.usable_by(gang)
    needs = {**gang.requests, "pods": UNIT * sum(demand.count for demand in gang.demands)}
    for index, resource in enumerate((*layout.resources, "pods"), 2):
        free = sum(max(0, room.free[node][index]) for node in usable)
        if needs.get(resource, 0) > free:
            needed, has = describe(resource, needs[resource]), format_quantity(resource, free)
            return Wait(Reason.NO_CAPACITY, f"it needs {needed}, and the nodes it may use have {has} free")
    for demand in gang.demands:
        if (fit := _pods_that_fit(demand, room)) < demand.count:
            return Wait(Reason.FRAGMENTED, _fragments(demand, fit, room))
    return Wait(Reason.FRAGMENTED, f"{_together(gang)} in the room that is free")


def _fragments(demand: Demand, fit: int, room: FreeResources) -> str:
    columns = _columns(demand, room)
    resource, amount, free = min(columns, key=lambda column: sum(each // column[1] for each in column[2]))
    if sum(each // amount for each in free) >= demand.count:
        needs = " and ".join(describe(name, each) for name, each in demand.cost)
        return f"each pod needs {needs} on one node, and there is such room for {fit} of {demand.count}"
    in_all, most = format_quantity(resource, sum(free)), format_quantity(resource, max(free))
    rest = f"which holds {fit} of its {demand.count} pods" if fit else f"at most {most} on any node"
    return f"each pod needs {describe(resource, amount)} on one node. {in_all} are free, {rest}"


def _no_node(demand: Demand, layout: NodeIndex) -> str:
    if not layout.all_nodes:
        return "the cluster has no nodes"
    if matching := sum(admits(node, demand.rules) for node in layout.all_nodes):
        return f"every node that it may use ({matching}) is cordoned or not ready"
    chosen = [node for node in layout.all_nodes if admits(replace(node, taints=()), demand.rules)]
    if not chosen:
        return f"no node (of {len(layout.all_nodes)}) matches its selector and affinity"
    taints = Counter(taint.key for node in chosen for taint in untolerated(node, demand.rules))
    return (
        f"every node that it may use has a taint that it does not tolerate, most often {taints.most_common(1)[0][0]}. "
        "Add a toleration to its queue's podDefaults"
    )


def _together(gang: Gang) -> str:
    where = f"on nodes with one value of {gang.topology}" if gang.topology else "at once"
    return f"its {sum(demand.count for demand in gang.demands)} pods do not all fit {where}"


def _columns(demand: Demand, room: FreeResources) -> list[tuple[str, int, list[int]]]:
    """For each resource that a pod needs: its name, the amount, and what is free on each node that the pod may use."""
    nodes = room.layout.admitted(demand.rules)
    needs = enumerate(room.layout.named(room.layout.pod(demand.cost)).items(), 2)
    return [(name, amount, [max(0, room.free[node][i]) for node in nodes]) for i, (name, amount) in needs if amount]


def _pods_that_fit(demand: Demand, room: FreeResources) -> int:
    pod = room.layout.pod(demand.cost)
    return sum(pods_that_fit(room.free[node], pod) for node in room.layout.admitted(demand.rules))
