"""The nodes that an attempt's pods must stay off where they are not pinned, and so could go anywhere."""

from collections.abc import Iterator, Mapping

from reconciler.model.clusters import cluster_key
from reconciler.model.matching import admits
from reconciler.model.objects import HOSTNAME_LABEL
from reconciler.model.pods import Demand
from reconciler.model.snapshot import Node
from reconciler.model.stamps import MAX_NAME_BYTES
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.scheduling.types import Admission


def unwanted_nodes(decision: JobDecision, admission: Admission, context: Context) -> Iterator[str]:
    """The names of the nodes that the attempt should stay off, the most important first."""
    yield from sorted(admission.steering.closed)
    # The template of a job from outside Git is its owner's, and is changed for nothing less than a Reservation.
    if decision.submission:
        return
    yield from (node.name for node in context.snapshot.nodes if node.quarantined_until)
    if avoidance := admission.option.gang.avoidance:
        yield from sorted(avoidance.avoided)
    yield from sorted(admission.reserved)


def kept_off(
    decision: JobDecision, admission: Admission, context: Context, nodes: Mapping[str, Node]
) -> tuple[str, ...]:
    """The values of the hostname label of the unwanted nodes, less those that the job cannot do without.

    `nodes` are the snapshot's, by name. A node that lacks the label cannot be named, and one that shares its value with
    a node that the job needs is left open.
    """
    gang, cluster = admission.option.gang, context.policy.queues[admission.option.queue].cluster
    unwanted = [nodes[name] for name in unwanted_nodes(decision, admission, context) if name in nodes]
    unwanted = [node for node in unwanted if cluster_key(node.name) == cluster]
    if cluster not in context.policy.costs.autoscaled:
        unwanted = [node for node in unwanted if any(admits(node, demand.rules) for demand in gang.demands)]
    hostnames = dict.fromkeys(node.labels[HOSTNAME_LABEL] for node in unwanted if HOSTNAME_LABEL in node.labels)
    if not hostnames:
        return ()
    placed = {demand.role for demand in gang.demands if not demand.pooled}
    needed = [nodes[each.node] for each in admission.assignments if each.node in nodes and each.role in placed]
    for demand in gang.demands:
        if demand.pooled:
            needed += _needed_for_total(demand, set(hostnames), nodes)
    for node in needed:
        hostnames.pop(node.labels.get(HOSTNAME_LABEL, ""), None)
    return tuple(sorted(_within_size(list(hostnames))))


def _needed_for_total(demand: Demand, hostnames: set[str], nodes: Mapping[str, Node]) -> list[Node]:
    """The unwanted nodes that have to stay open for pods of which only the total is known.

    One such pod may ask for all of the total, so for each resource the open nodes must add up to it, and one of them
    must hold as large a part of it as any node does.
    """
    allowed = [node for node in nodes.values() if node.usable and admits(node, demand.rules)]
    closed = [node for node in allowed if node.labels.get(HOSTNAME_LABEL) in hostnames]
    others = [node for node in allowed if node.labels.get(HOSTNAME_LABEL) not in hostnames]
    needed: list[Node] = []
    for resource, total in demand.pooled:
        sizes = [node.allocatable.get(resource, 0) for node in (*others, *needed)]
        for node in sorted(closed, key=lambda node: -node.allocatable.get(resource, 0)):
            size = node.allocatable.get(resource, 0)
            if not size or (sum(sizes) >= total and max(sizes, default=0) >= min(size, total)):
                break
            needed.append(node)
            closed.remove(node)
            sizes.append(size)
    return needed if others or needed else closed


def _within_size(hostnames: list[str]) -> Iterator[str]:
    """The first of the names, as many as take up `MAX_NAME_BYTES` in JSON."""
    size = 0
    for name in hostnames:
        size += len(name) + len('"",')
        if size > MAX_NAME_BYTES:
            return
        yield name
