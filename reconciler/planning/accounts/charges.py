"""What each workload holds of its queue, of its nodes and of its namespace's ResourceQuotas."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from reconciler.model.mutations import mutated
from reconciler.model.phases import FINAL
from reconciler.model.pods import Demand, PodSet, whole_cost
from reconciler.model.quantities import Resources, larger, total
from reconciler.model.snapshot import Workload
from reconciler.planning.accounts.costs import Costs
from reconciler.planning.accounts.ended_pods import released
from reconciler.planning.accounts.namespace_use import pods_of, use_of_workload
from reconciler.scheduling.placement.scoring import with_rules
from reconciler.scheduling.types import NO_USE, Gang, NamespaceUse, NodeAssignment


class Charge(NamedTuple):
    """What a workload holds. Quota and the accounts both go by this, so they always agree."""

    requests: Resources
    bound: tuple[NodeAssignment, ...]
    """Where its pods are."""
    due: tuple[NodeAssignment, ...]
    """The pods that have no node or do not exist yet, each on its planned node. That is empty where there is none."""
    namespace_use: NamespaceUse
    written_off: Resources
    """What is left out of `requests` until its controller can replace the pods that are stranded on lost nodes."""

    @property
    def assignments(self) -> tuple[NodeAssignment, ...]:
        """Where its pods are, and where the others are planned to go."""
        return (*self.bound, *(each for each in self.due if each.node)) if self.due else self.bound


def charge_of(workload: Workload, costs: Costs, recorded: Resources | None = None) -> Charge:
    """The larger of what is reserved for a workload and what its pods have become, and where they are or are due.

    `recorded` is its last charge.
    """
    # Its pods are pinned to their nodes by name, so hardly any other job has its shape. That is not worth keeping.
    cluster, namespace = workload.cluster, workload.ref.namespace
    workload = costs.running(workload)
    pod_sets = _as_admitted(workload, costs)
    needed, reserved = _still_reserved(workload, costs.demands_in(cluster, namespace, pod_sets), recorded)
    whole, needed = needed, _without_written_off(needed, workload)
    written_off = _without(whole_cost(whole), whole_cost(needed)) if needed is not whole else {}
    reserved = _without(reserved, written_off) if written_off else reserved
    gang, live = costs.as_gang(needed, None, cluster, NO_USE), [pod for pod in workload.pods if pod.live]
    bound = Counter((pod.node, pod.cost, pod.role) for pod in live if pod.node)
    assignments = [NodeAssignment(node, cost, count, role) for (node, cost, role), count in bound.items()]
    has_ended = workload.progress.phase in FINAL
    due = () if has_ended else with_rules(_not_yet_bound(workload, gang, tuple(assignments)), gang)
    use = NO_USE
    # Until a workload that skipped the line is stamped, its pods count in the quotas as another's.
    is_counted = workload.stamp.skipped_line and not workload.stamp.uid
    if not is_counted and (quotas := costs.quotas_of(cluster, namespace)):
        use = use_of_workload(quotas, pods_of(pod_sets, needed, costs.classes_of(cluster)), workload)
    requests = larger(reserved, total(dict(pod.cost) for pod in live))
    return Charge(requests, with_rules(assignments, gang), due, use, written_off)


def shrinking(workload: Workload, costs: Costs) -> list[tuple[int, Resources]]:
    """Each time at which pods of a workload ended for good, with the size that this left it, if any."""
    given_up = released(workload) if len(workload.pods) > 1 or workload.pods_to_start > 1 else {}
    if not given_up:
        return []
    workload = costs.running(workload)
    whole = costs.demands_in(workload.cluster, workload.ref.namespace, _as_admitted(workload, costs))
    ends = sorted((time, each.cost) for each in whole if each.role in given_up for time in given_up[each.role].times)
    if len(ends) == sum(demand.count for demand in whole):
        ends = [end for end in ends if end[0] < ends[-1][0]]
    size, sizes = larger(workload.stamp.requests, whole_cost(whole)), dict[int, Resources]()
    for time, cost in ends:
        size = sizes[time] = _without(size, dict(cost))
    return list(sizes.items())


def _as_admitted(workload: Workload, costs: Costs) -> tuple[PodSet, ...]:
    """A workload's pod sets, with what webhooks and policies were expected to add to its pods."""
    pod_sets, stamp = workload.pod_sets, workload.stamp
    if not stamp.mutations:
        return pod_sets
    # A policy may mutate the workload's own templates too, as Kyverno's do. They then hold the additions already.
    is_included = whole_cost(costs.demands_in(workload.cluster, workload.ref.namespace, pod_sets)) == stamp.requests
    if is_included and any(each.requests for each in stamp.mutations):
        return pod_sets
    return mutated(pod_sets, stamp.mutations)


def _still_reserved(
    workload: Workload, whole: tuple[Demand, ...], recorded: Resources | None
) -> tuple[tuple[Demand, ...], Resources]:
    """The pods that a workload may yet have at once, and what stays reserved for it.

    That is what it was admitted with or has been changed to, less its pods that have ended for good. The last of them
    releases nothing, as the attempt ends with it.
    """
    # Nothing ends the pods that a job which skipped its queue has left. They may stay for days, so only they count.
    if workload.progress.phase in FINAL and workload.stamp.skipped_line:
        return _none_of(whole), {}
    needed, reserved = whole, larger(workload.stamp.requests, whole_cost(whole))
    if given_up := released(workload):
        needed = tuple(
            replace(each, count=each.count - given_up[each.role].pods) if each.role in given_up else each
            for each in whole
        )
        if any(demand.count for demand in needed):
            reserved = _without(reserved, _without(whole_cost(whole), whole_cost(needed)))
    # What was released stays so, although the pods that showed it may have been deleted since.
    if recorded and _without(workload.stamp.requests, recorded):
        reserved = _without(reserved, _without(reserved, recorded))
        if _without(whole_cost(needed), recorded):
            needed = _none_of(whole)
    return needed, reserved


def _without_written_off(needed: tuple[Demand, ...], workload: Workload) -> tuple[Demand, ...]:
    """The pods that a workload may have at once, less those that it cannot get while a lost node may still run them."""
    lost = [pod for pod in workload.pods if pod.written_off and not (pod.node_loss and pod.node_loss.is_off)]
    if not lost or workload.replaces_at_once:
        return needed

    def left(demand: Demand) -> int:
        roles = (demand.role, "") if len(needed) == 1 else (demand.role,)
        live = sum(pod.live and pod.role in roles for pod in workload.pods)
        return min(demand.count, max(live, demand.count - sum(pod.role in roles for pod in lost)))

    return tuple(demand if demand.pooled else replace(demand, count=left(demand)) for demand in needed)


def _none_of(demands: tuple[Demand, ...]) -> tuple[Demand, ...]:
    return tuple(replace(demand, count=0) for demand in demands)


def _without(resources: Resources, part: Resources) -> dict[str, int]:
    """What is left of the resources once a part is taken away. A resource of which nothing is left is left out."""
    return {name: amount - part.get(name, 0) for name, amount in resources.items() if amount > part.get(name, 0)}


def _not_yet_bound(workload: Workload, gang: Gang, bound: tuple[NodeAssignment, ...]) -> Iterator[NodeAssignment]:
    """The planned places of the pods that have no node yet. kube-scheduler may be many seconds behind the create."""
    for demand in gang.demands:
        if demand.pooled:
            # Its pods are known only once they exist.
            costs = Counter(pod.cost for pod in workload.pods if pod.live and not pod.node and pod.role == demand.role)
            yield from (NodeAssignment("", cost, count, demand.role) for cost, count in costs.items())
            continue
        there: Counter[str] = Counter()
        for assignment in bound:
            # The pods of a workload from outside Git may not say which role is theirs.
            if assignment.role in (demand.role, ""):
                there[assignment.node] += assignment.pods
        missing = demand.count - there.total()
        for node, planned in workload.stamp.placement.get(demand.role, {}).items():
            count = min(missing, planned - there[node])
            if count > 0:
                missing -= count
                yield NodeAssignment(node, demand.cost, count, demand.role)
        if missing > 0:
            yield NodeAssignment("", demand.cost, missing, demand.role)
