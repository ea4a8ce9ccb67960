"""Names the host port, the anti-affinity or the volume that keeps a gang from fitting, with the numbers."""

from collections.abc import Callable
from dataclasses import replace

from reconciler.model.pods import Demand, NodeRules
from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.placement.conflicts import between, has_conflicts
from reconciler.scheduling.placement.nodes import NodeIndex, pods_that_fit
from reconciler.scheduling.types import Gang

_RULES_NAMED = 3


def without_conflicts(gang: Gang) -> Gang:
    """The gang as if no job's pods had host ports or anti-affinity."""
    return _with_rules(gang, lambda rules: replace(rules, conflicts=())) if has_conflicts(gang) else gang


def without_limits(gang: Gang) -> Gang:
    """The gang as if, beyond that, neither volumes nor pods from outside Git kept it off any node."""
    if any(demand.rules.limits or demand.rules.conflicts for demand in gang.demands):
        return _with_rules(gang, lambda rules: replace(rules, limits=(), conflicts=()))
    return gang


def without_passing_limits(gang: Gang) -> Gang:
    """The gang as it would be once all pods from outside Git had ended, but for those of DaemonSets."""
    if not any(limit.may_lift for demand in gang.demands for limit in demand.rules.limits):
        return gang
    return _with_rules(
        gang, lambda rules: replace(rules, limits=tuple(one for one in rules.limits if not one.may_lift))
    )


def why_in_conflict(gang: Gang, free: FreeResources) -> str:
    """Which conflicts keep the gang from fitting in what is free. Empty if it would not fit without them either."""
    if not has_conflicts(gang) or not free.place(without_conflicts(gang)):
        return ""
    for demand in gang.demands:
        fit = free.count_fitting(demand)
        if fit < demand.count:
            rules = _joined([*_with_other_jobs(demand, free), *_within_the_job(demand, demand)])
            whose = (
                f"its {demand.count} pods" if len(gang.demands) == 1 else f"the {demand.count} pods of {demand.role}"
            )
            return f"{rules}, so the nodes hold {fit} of {whose}" if demand.count > 1 else rules
    taken = [clause for demand in gang.demands for clause in _with_other_jobs(demand, free)]
    own = [clause for one in gang.demands for other in gang.demands for clause in _within_the_job(one, other)]
    labels = sorted({rule.required[0] for rule in gang.domain_rules if rule.required})
    where = f"in one {' and '.join(labels)}" if labels else "at once"
    pods = sum(demand.count for demand in gang.demands)
    return f"{_joined([*taken, *own])}, so the nodes do not hold its {pods} pods {where}"


def why_limited(gang: Gang, index: NodeIndex) -> str:
    """Which volumes and which pods from outside Git keep the gang off nodes that would suit it. Empty if none do."""
    clauses = []
    for demand in (each for each in gang.demands if each.rules.limits):
        plain = replace(demand.rules, limits=(), conflicts=())
        suitable = index.could_hold(demand.cost, plain)
        for limit in demand.rules.limits:
            if closed := suitable - index.admitted(replace(plain, limits=(limit,))):
                clauses.append(
                    f"{limit.why}, which rules out {_share(len(closed), len(suitable))} that could hold a pod"
                )
    return _joined(clauses)


def _with_other_jobs(demand: Demand, free: FreeResources) -> list[str]:
    index = free.node_index
    pod = index.pod(demand.cost)
    with_room = {node for node in index.admitted(demand.rules) if pods_that_fit(free.by_node[node], pod)}
    closed: dict[str, set[str]] = {}
    for conflict in demand.rules.conflicts:
        closed.setdefault(conflict.rule, set()).update(free.occupancy.closed_by(conflict) & with_room)
    return [
        f"{rule} conflicts with other jobs on {_share(len(nodes), len(with_room))} with room for a pod"
        for rule, nodes in closed.items()
        if nodes
    ]


def _within_the_job(demand: Demand, other: Demand) -> list[str]:
    if demand is other and demand.count == 1:
        return []
    return [
        f"{each.rule} allows one of its pods on each node"
        if not each.topology
        else f"{each.rule} keeps its pods on different values of that label"
        for each in between(demand.rules, other.rules)
    ]


def _share(part: int, whole: int) -> str:
    return "the 1 node" if whole == 1 else f"{part} of the {whole} nodes"


def _joined(clauses: list[str]) -> str:
    return ", and ".join(list(dict.fromkeys(clauses))[:_RULES_NAMED])


def _with_rules(gang: Gang, changed: Callable[[NodeRules], NodeRules]) -> Gang:
    return gang.with_demands(tuple(replace(demand, rules=changed(demand.rules)) for demand in gang.demands))
