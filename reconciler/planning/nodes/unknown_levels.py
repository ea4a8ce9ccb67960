"""Errors for the topology levels that no node has, in the specs of waiting jobs and of flavors.

They change no decision. A job that requires such a level waits until a node has it, and one that prefers it starts
without. Nodes that are down count, and a cluster that shows no nodes or adds them on demand is not judged.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from reconciler.model.clusters import called, cluster_key
from reconciler.model.diagnostics import Diagnostic, error, warning
from reconciler.model.flavors import Flavor
from reconciler.model.jobs import Job
from reconciler.model.phases import Phase
from reconciler.model.snapshot import Node
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.specs.problems import closest
from reconciler.workloads.topology import may_state_rules


def unknown_levels(jobs: Mapping[str, JobDecision], context: Context) -> Iterator[Diagnostic]:
    """The errors and warnings about levels, for all flavors and for the jobs that have yet to start."""
    policy, nodes = context.policy, context.snapshot.nodes

    @cache
    def labels_in(cluster: str) -> frozenset[str]:
        return _labels(node for node in nodes if cluster_key(node.name) == cluster)

    @cache
    def lacks(clusters: frozenset[str], label: str) -> str:
        """The sentences on a label that none of these clusters has, or nothing."""
        known = [labels_in(cluster) for cluster in clusters]
        if not all(known) or any(label in labels for labels in known):
            return ""
        return f"no node has the label {label}, which its topology names. {_advice(label, frozenset().union(*known))}"

    with_defaults = {name for name, queue in policy.queues.items() if may_state_rules(queue.pod_defaults)}
    for flavor in policy.flavors.values():
        yield from _of_flavor(flavor, context)
    for decision in jobs.values():
        spec, record = decision.job.spec, decision.record
        if spec is None or record is None or record.phase is not Phase.QUEUED:
            continue
        lines, first = spec.topology_lines, spec.renderings[0]
        if decision.submission or first.runtime or first.queue in with_defaults:
            lines = {**_named_elsewhere(spec), **lines}
        if not lines:
            continue
        clusters = frozenset([policy.queues[each.queue].cluster for each in spec.renderings])
        if on_demand := clusters & policy.costs.autoscaled:
            message = (
                f"its topology is not kept in {called(min(on_demand))}, which has placement: quota. Use a nodeSelector"
            )
            yield warning(spec.file, min(lines.values()), _about(spec, message))
        for label, line in lines.items():
            if not on_demand and (message := lacks(clusters, label)):
                report = error if _is_a_mistake(label, spec) else warning
                yield report(spec.file, line, _about(spec, message))


def _named_elsewhere(spec: Job) -> dict[str, int]:
    """All its levels, at the job's first line. A queue's defaults, a runtime or a live object may name them."""
    asked = (spec.topology, *(each.topology for each in spec.renderings[0].pod_sets))
    return {label: spec.line for each in asked if each for label in each.labels}


def _is_a_mistake(label: str, spec: Job) -> bool:
    """Whether the job's own file has to be fixed.

    A level that Kueue's annotation only prefers is no mistake, since such a manifest may be written for several sites.
    """
    if label not in spec.topology_lines:
        return False
    roles = (each.topology for rendered in spec.renderings for each in rendered.pod_sets)
    return bool(spec.topology and label in spec.topology.labels) or any(
        each and each.required == label for each in roles
    )


def _about(spec: Job, message: str) -> str:
    return f"{spec.parent or spec.id}: {message}"


def _of_flavor(flavor: Flavor, context: Context) -> Iterator[Diagnostic]:
    if not flavor.topology_levels or context.snapshot.outages:
        return
    wanted, autoscaled = flavor.node_selector.items(), context.policy.costs.autoscaled
    own = [node for node in context.snapshot.nodes if wanted <= node.labels.items()]
    labels = _labels(node for node in own if cluster_key(node.name) not in autoscaled)
    for label in flavor.topology_levels:
        if labels and label not in labels and not any(label in node.labels for node in own):
            message = f'no node of Flavor "{flavor.name}" has the label {label}, which its topologyLevels name'
            yield error(flavor.file, flavor.levels_line, f"{message}. {_advice(label, labels)}")


def _labels(nodes: Iterable[Node]) -> frozenset[str]:
    """The keys of the nodes' labels. It is empty only if there are no nodes."""
    keys = [node.labels.keys() for node in nodes]
    return frozenset(["", *set[str]().union(*keys)]) if keys else frozenset()


def _advice(label: str, known: frozenset[str]) -> str:
    same_name = (key for key in sorted(known) if key.rpartition("/")[2] == label.rpartition("/")[2])
    match = next(same_name, None) or closest(label, sorted(known))
    return f'Did you mean "{match}"?' if match else "Label the nodes, or remove the level"
