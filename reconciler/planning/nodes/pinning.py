"""How firmly an attempt is held to the places that the scheduler chose for it, as its stamp records that."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from reconciler.model.clusters import unqualified
from reconciler.model.jobs import RenderedJob, namespace_of
from reconciler.model.objects import HOSTNAME_LABEL
from reconciler.model.snapshot import Node
from reconciler.model.stamps import MAX_NAME_BYTES, Placement, Stamp
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.attempts.requeue import was_misplaced
from reconciler.planning.lifecycle.attempts.runs import attempts_of_run
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.nodes.domains import with_domains, with_exclusive_domains
from reconciler.planning.nodes.kept_off import kept_off
from reconciler.planning.nodes.pod_rules import is_left_to_kubernetes
from reconciler.scheduling.types import Admission

_QUOTES_AND_COMMA = 3
_TERM_BY_NAME = 75
"""How many bytes an affinity term adds to the name of a node that has no hostname label."""


def with_places(
    stamp: Stamp,
    rendered: RenderedJob,
    decision: JobDecision,
    admission: Admission,
    context: Context,
    nodes: Mapping[str, Node],
) -> Stamp:
    """The stamp with the attempt's places, and the rules that take its pods there. `nodes` are the snapshot's, by name.

    Required affinity binds every pod that a template ever makes. So it is only for a job that makes all its pods at
    once, since a later pod could find its node gone, and the work done by then would be lost to move it.
    """
    assert decision.record is not None
    if context.policy.queues[stamp.queue].cluster in context.policy.costs.autoscaled:
        return replace(stamp, pinned=False, kept_off=kept_off(decision, admission, context, nodes))
    chosen = admission.placement
    placement = _within_size(chosen, nodes)
    gang = admission.option.gang
    if decision.submission:
        off = kept_off(decision, admission, context, nodes)
        return with_domains(replace(stamp, placement=placement, pinned=False, kept_off=off), gang, chosen, nodes)
    named = {name for places in placement.values() for name in places}
    stamp = replace(
        stamp,
        placement=placement,
        fills=tuple(name for name in admission.steering.fills if name in named),
        interchangeable=admission.steering.interchangeable,
        hostnames=_other_hostnames(nodes[name] for name in sorted(named)),
    )
    is_pooled = any(pod_set.pooled for pod_set in rendered.pod_sets)
    makes_pods_later = rendered.makes_pods_later or is_pooled
    # Only the extender knows which nodes have room for a resource that placement ignores.
    cluster = context.policy.queues[stamp.queue].cluster
    is_ignored = bool(context.policy.costs.ignored_in(cluster, stamp.requests))
    is_a_guess = is_ignored or is_left_to_kubernetes(rendered, cluster, namespace_of(stamp.id), context)
    if placement == chosen and not (makes_pods_later or is_a_guess or was_misplaced(attempts_of_run(decision.record))):
        return stamp
    off = kept_off(decision, admission, context, nodes)
    stamp = with_domains(replace(stamp, pinned=False, kept_off=off), gang, chosen, nodes)
    return with_exclusive_domains(stamp, gang, chosen, nodes)


def _within_size(placement: Placement, nodes: Mapping[str, Node]) -> Placement:
    """The placement without the nodes of its largest roles, if naming them all would take up too much room.

    Each pod would carry the names, so their total size grows with the square of the job's.
    """
    sizes = {role: sum(_bytes_to_name(nodes[name]) for name in places) for role, places in placement.items()}
    kept, left = dict(placement), MAX_NAME_BYTES
    for role in sorted(sizes, key=sizes.__getitem__):
        left -= sizes[role]
        if left < 0:
            kept[role] = {}
    return kept


def _bytes_to_name(node: Node) -> int:
    hostname = node.labels.get(HOSTNAME_LABEL)
    if not hostname:
        return len(node.name) + _TERM_BY_NAME
    return max(len(node.name), len(hostname)) + _QUOTES_AND_COMMA


def _other_hostnames(nodes: Iterable[Node]) -> dict[str, str]:
    """The hostname label of each node on which it is not the node's name, by the name that its own cluster uses."""
    labels = {unqualified(node.name): node.labels.get(HOSTNAME_LABEL, "") for node in nodes}
    return {name: value for name, value in labels.items() if value != name}
