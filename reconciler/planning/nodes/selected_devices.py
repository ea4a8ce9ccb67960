"""Keeps pods to the devices that their claims select, by giving placement each selection as a further resource.

A node has as much of it as it has matching devices. Every running pod that may hold a matching device takes some of it,
whatever that pod asked for.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from reconciler.model.clusters import cluster_key, unqualified
from reconciler.model.devices import Held
from reconciler.model.phases import Reason
from reconciler.model.pods import amounts
from reconciler.model.quantities import SELECTION, UNIT, Resources, times, total
from reconciler.model.snapshot import Node, Snapshot
from reconciler.planning.accounts.devices.names import DeviceNames
from reconciler.planning.accounts.devices.selections import Selection
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.pending import waiting
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.scheduling.types import Allocation, NodeAssignment, PendingJob, Wait

MOST_SELECTIONS = 32
"""How many different selections the waiting jobs of one queue may bring to the scheduler at once."""

_Selections = Mapping[str, Selection]


def within_limit(jobs: Mapping[str, JobDecision], context: Context) -> Mapping[str, JobDecision]:
    """The decisions, in which the latest jobs of a queue that has too many different selections wait for the earlier.

    Each selection slows the placement of all jobs, and a team can write any number of them.
    """
    if sum(len(each.selections) for each in context.policy.costs.devices.values()) <= MOST_SELECTIONS:
        return jobs
    result, by_queue = dict(jobs), dict[str, set[str]]()
    for job in sorted(_waiting(jobs.values()), key=lambda job: (-job.priority, job.first_seen, job.id)):
        known, own = by_queue.setdefault(job.options[0].queue, set()), _selections_of([job])
        if not known or len(known | own) <= MOST_SELECTIONS or own <= known:
            known |= own
            continue
        decision = jobs[job.id]._replace(pending=None, upcoming=None)
        message = f"the jobs before it in its queue select devices in {MOST_SELECTIONS} other ways, which is the most"
        wait = Wait(Reason.BACKOFF, message)
        result[job.id] = waiting(decision, job.options[0], wait, context.policy) if jobs[job.id].pending else decision
    return result


def with_selections(
    allocations: list[Allocation], jobs: Mapping[str, JobDecision], context: Context
) -> tuple[Snapshot, list[Allocation]]:
    """The snapshot and the allocations, with the selections of the jobs that have yet to start."""
    snapshot, costs = context.snapshot, context.policy.costs.devices
    if not any(each.selections for each in costs.values()):
        return snapshot, allocations
    wanted = _selections_of(_waiting(jobs.values()))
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


def _waiting(jobs: Iterable[JobDecision]) -> Iterator[PendingJob]:
    return filter(None, (each.pending or (each.upcoming and each.upcoming.job) for each in jobs))


def _selections_of(jobs: Iterable[PendingJob]) -> set[str]:
    gangs = {option.gang for job in jobs for option in job.options}
    return {name for gang in gangs for demand in gang.demands for name, _ in demand.cost if SELECTION in name}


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
