"""What the nodes could hold at best, and why a gang does not fit on them, in one sentence with the numbers."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property

from reconciler.model.diagnostics import first_few
from reconciler.model.matching import admits, untolerated
from reconciler.model.phases import Reason
from reconciler.model.pods import Demand
from reconciler.model.quantities import UNIT, describe, format_quantity, is_card, is_extended, times, total
from reconciler.model.reasons import AWAITS_NODES
from reconciler.model.times import format_instant
from reconciler.scheduling.placement.absent_nodes import absence_of, when_back
from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.placement.node_conditions import condition_of
from reconciler.scheduling.placement.nodes import NodeIndex
from reconciler.scheduling.placement.rule_waits import (
    why_in_conflict,
    why_limited,
    without_conflicts,
    without_limits,
    without_passing_limits,
)
from reconciler.scheduling.placement.topology_waits import why_no_domain, why_no_label
from reconciler.scheduling.types import Gang, Wait

_NODES_NAMED = 4


class Capacity:
    """What the nodes could hold if no managed job ran. It does not change as jobs come and go, so it is cached."""

    def __init__(self, node_index: NodeIndex) -> None:
        self.node_index = node_index
        self.totals = {
            name: sum(size[index] for size in node_index.sizes.values())
            for index, name in enumerate(node_index.resources, 2)
        }
        """The sum of each resource over all usable nodes."""
        self._available = FreeResources(node_index, node_index.available)
        self._empty = FreeResources(node_index, node_index.sizes)
        self.never_fits: Callable[[Gang], Wait | None] = cache(self._never_fits)

    def _never_fits(self, gang: Gang) -> Wait | None:
        """Why the gang would not fit even if every managed job ended, or None if it would."""
        if self._available.place(gang):
            return None
        if not self._empty.place(gang):
            if self._when_back.place(gang):
                return Wait(Reason.UNSCHEDULABLE, self._awaited_nodes(gang))
            lasting = without_passing_limits(gang)
            reason = (
                Reason.NO_CAPACITY if lasting is not gang and self._when_back.place(lasting) else Reason.UNSCHEDULABLE
            )
            return Wait(reason, _why_never(gang, self._when_back))
        if wait := self._until_quarantine_ends(gang):
            return wait
        reason, message, _ = _too_little_free(gang, self._available)
        return Wait(reason, f"{message}, even if every job ended: pods from outside Git take the rest")

    def _awaited_nodes(self, gang: Gang) -> str:
        """Names the nodes that are out for now, and that could hold one of the gang's pods."""
        index = self._when_back.node_index
        wanted = frozenset().union(*(index.could_hold(demand.cost, demand.rules) for demand in gang.demands))
        absent = {
            node.name: why for node in self.node_index.all_nodes if node.name in wanted and (why := absence_of(node))
        }
        states, names = " or ".join(sorted(set(absent.values()))), first_few(sorted(absent), _NODES_NAMED)
        return f"{AWAITS_NODES} that are {states}: {names}. It can start once that is over"

    @cached_property
    def _when_back(self) -> FreeResources:
        """The empty nodes, with those that are out for now."""
        nodes = self.node_index.all_nodes
        if not any(map(absence_of, nodes)):
            return self._empty
        index = NodeIndex(list(map(when_back, nodes)), {}, self.node_index.resources)
        return FreeResources(index, index.sizes)

    def _until_quarantine_ends(self, gang: Gang) -> Wait | None:
        """The wait of a gang that needs nodes which are in quarantine, or None if those would not help it."""
        ends = self.node_index.quarantined
        names = sorted(ends.keys() & self.node_index.usable_by(gang))
        if not names or not self._after_quarantine.place(gang):
            return None
        nodes = first_few([f"{name} until {format_instant(ends[name])}" for name in names], _NODES_NAMED)
        return Wait(Reason.NO_CAPACITY, f"it does not fit without the nodes that are in quarantine: {nodes}")

    @cached_property
    def _after_quarantine(self) -> FreeResources:
        index = self.node_index.at(max(self.node_index.quarantined.values()))
        return FreeResources(index, index.available)


def does_not_fit(gang: Gang, free: FreeResources) -> Wait:
    """Why a gang that would fit on empty nodes does not fit in what is free: too little in all, or too scattered."""
    avoidance = gang.avoidance
    if avoidance and avoidance.barred and (places := free.place(avoidance.gang)):
        nodes = first_few(sorted({each.node for each in places} & avoidance.barred), _NODES_NAMED)
        until = format_instant(avoidance.until)
        return Wait(
            Reason.NO_CAPACITY, f"it avoids {nodes}, where attempts have failed, and waits for others until {until}"
        )
    wait = _too_little_free(gang, free)
    names = sorted(free.node_index.quarantined.keys() & free.node_index.usable_by(gang))
    return wait._replace(message=f"{wait.message}. In quarantine: {first_few(names, _NODES_NAMED)}") if names else wait


def _too_little_free(gang: Gang, free: FreeResources) -> Wait:
    """What the gang lacks, and what keeps it off other nodes."""
    conflict = why_in_conflict(gang, free)
    wait = Wait(Reason.NO_CAPACITY, conflict) if conflict else _short_of_resources(without_conflicts(gang), free)
    limited = why_limited(gang, free.node_index)
    return wait._replace(message=f"{wait.message}; {limited}") if limited else wait


def _why_never(gang: Gang, empty: FreeResources) -> str:
    """Why a gang would not fit even on empty nodes, with the port, the anti-affinity or the volume that is to blame."""
    plain = without_limits(gang)
    if plain is gang or not empty.place(plain):
        return _why_unschedulable(plain, empty)
    limited, conflict = why_limited(gang, empty.node_index), why_in_conflict(gang, empty)
    if conflict:
        return "; ".join(filter(None, (f"{conflict} even if every job ended", limited)))
    if all(empty.node_index.could_hold(demand.cost, demand.rules) for demand in gang.demands):
        return f"{_why_unschedulable(without_conflicts(gang), empty)}; {limited}"
    return limited


def _short_of_resources(gang: Gang, free: FreeResources) -> Wait:
    usable = free.node_index.usable_by(gang)
    on_nodes = total(times(dict(demand.cost), demand.count) for demand in gang.demands)
    needs = {**on_nodes, **gang.requests, "pods": UNIT * sum(demand.count for demand in gang.demands)}
    for index, resource in enumerate((*free.node_index.resources, "pods"), 2):
        in_all = sum(max(0, free.by_node[node][index]) for node in usable)
        if needs.get(resource, 0) > in_all:
            # The pods that share a claim take a share each, which may leave a sliver of a device.
            in_all -= in_all % UNIT if is_extended(resource) else 0
            needed, has = describe(resource, needs[resource]), format_quantity(resource, in_all)
            return Wait(Reason.NO_CAPACITY, f"it needs {needed}, and the nodes it may use have {has} free")
    for demand in gang.demands:
        fit = free.count_fitting(demand)
        if fit < demand.count:
            return Wait(Reason.FRAGMENTED, _why_fragmented(demand, fit, free))
    why = why_no_domain(gang, free, "holds {} now")
    return Wait(Reason.FRAGMENTED, why or f"{_not_together(gang)} in what is free")


def _why_unschedulable(gang: Gang, empty: FreeResources) -> str:
    """Why a gang would not fit even on empty nodes."""
    for demand in gang.demands:
        if not empty.node_index.admitted(demand.rules):
            return _why_no_node(demand, empty.node_index)
        for resource, amount, sizes in _needs(demand, empty):
            if amount > max(sizes):
                largest = format_quantity(resource, max(sizes))
                why = f"each pod needs {describe(resource, amount)}, and the largest node it may use has {largest}"
                return why + _if_of_an_extender(resource, empty.node_index)
        fit = empty.count_fitting(demand)
        if fit < demand.count:
            return f"the nodes it may use would hold {fit} of its {demand.count} pods even if they were empty"
    if why := why_no_label(gang, empty) or why_no_domain(gang, empty, "would hold {} even if it were empty"):
        return why
    return f"{_not_together(gang)} even on empty nodes"


def _if_of_an_extender(resource: str, node_index: NodeIndex) -> str:
    """A further sentence for a resource that no node lists, and that is no count of GPUs."""
    is_listed = any(resource in node.allocatable for node in node_index.all_nodes)
    if is_listed or not is_extended(resource) or is_card(resource):
        return ""
    return f". No node offers {resource}. If a scheduler extender does, list it under the Cluster's ignoredResources"


def _why_fragmented(demand: Demand, fit: int, free: FreeResources) -> str:
    """Why only `fit` of a role's pods fit, though enough is free in all. It names the resource that is scarcest."""
    resource, amount, on_nodes = min(_needs(demand, free), key=lambda need: sum(each // need[1] for each in need[2]))
    if sum(each // amount for each in on_nodes) >= demand.count:
        needs = " and ".join(describe(name, each) for name, each in demand.cost)
        return f"each pod needs {needs} on one node, and that is free for only {fit} of {demand.count}"
    in_all, most = format_quantity(resource, sum(on_nodes)), format_quantity(resource, max(on_nodes))
    rest = f"which holds {fit} of its {demand.count} pods" if fit else f"at most {most} on any node"
    return f"each pod needs {describe(resource, amount)} on one node. {in_all} are free, {rest}"


def _why_no_node(demand: Demand, node_index: NodeIndex) -> str:
    """Why no node admits the pods of a role."""
    if not node_index.all_nodes:
        return "the cluster has no nodes"
    chosen = [node for node in node_index.all_nodes if admits(replace(node, taints=()), demand.rules)]
    if not chosen:
        return f"no node (of {len(node_index.all_nodes)}) matches its selector and affinity"
    barring = (taint for node in chosen for taint in untolerated(node, demand.rules))
    taints = Counter(taint.key for taint in barring if not condition_of(taint))
    return (
        f"every node that it may use has a taint that it does not tolerate, most often {taints.most_common(1)[0][0]}. "
        "Add a toleration to its queue's podDefaults"
    )


def _not_together(gang: Gang) -> str:
    """The start of the message for a gang whose roles fit one by one, but not all together."""
    labels = sorted({rule.required[0] for rule in gang.domain_rules if rule.required})
    where = f"in the domains of {' and '.join(labels)} that they require" if labels else "at once"
    if rule := next((demand.rules.exclusive for demand in gang.demands if demand.rules.exclusive), None):
        return f"each group of {rule.pods} of its pods needs a domain of {rule.label} to itself, and they do not fit"
    return f"its {sum(demand.count for demand in gang.demands)} pods do not all fit {where}"


def _needs(demand: Demand, free: FreeResources) -> list[tuple[str, int, list[int]]]:
    """For each resource that a pod needs: its name, the amount, and what is free on each node that the pod may use."""
    nodes = free.node_index.admitted(demand.rules)
    needs = enumerate(free.node_index.named(free.node_index.pod(demand.cost)).items(), 2)
    return [(name, amount, [max(0, free.by_node[node][i]) for node in nodes]) for i, (name, amount) in needs if amount]
