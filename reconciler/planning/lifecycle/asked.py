"""What a job asks for, in the form that its record keeps: read from its spec, or else from its workload."""

from collections.abc import Iterable
from dataclasses import replace

from reconciler.model.jobs import Job, RenderedJob
from reconciler.model.pods import Demand, NodeRules, Requirement, Toleration
from reconciler.model.quantities import SELECTION
from reconciler.model.recorded_runs import Asked, RecordedPods, concealed, reworded, reworded_topology
from reconciler.model.snapshot import Workload
from reconciler.planning.policy import Policy


def asked_by(spec: Job, queue: str, policy: Policy) -> Asked:
    """What a spec asks for. Its pods are those that it has in this queue, or else in its first."""
    rendered = next((each for each in spec.renderings if each.queue == queue), spec.renderings[0])
    return Asked(
        queues=tuple(each.queue for each in spec.renderings),
        pods=_pods_of(spec, rendered, policy),
        topology=reworded_topology(spec.topology, concealed) if spec.trial else spec.topology,
        flavors=spec.flavors,
        priority=spec.priority,
        preemptible=spec.preemptible,
        time_limit=spec.time_limit,
        deadline=spec.deadline,
        total_time=spec.total_time,
        max_parallel=spec.max_parallel,
        grace=rendered.grace,
    )


def asked_by_workload(workload: Workload, policy: Policy) -> Asked:
    """What a workload tells of its job, where no spec does. Its affinity is left out, as that holds it to its nodes."""
    stamp = workload.stamp
    added = {*policy.queue_of(workload).node_selector.items(), *(stamp.flavor_rules or NodeRules()).selector}
    added.update(pair for rules in stamp.added_rules.values() for pair in rules.selector)
    demands = policy.costs.demands_in(workload.cluster, workload.ref.namespace, workload.pod_sets)
    if stamp.placement:
        demands = tuple(replace(each, rules=replace(each.rules, affinity=())) for each in demands)
    return Asked(
        queues=(stamp.queue,),
        pods=tuple(_recorded(each, added, (), is_trial=bool(stamp.trial)) for each in demands),
        flavors=(stamp.flavor,) if stamp.flavor else (),
        priority=stamp.priority,
        preemptible=stamp.preemptible,
        time_limit=stamp.own_time_limit,
        deadline=stamp.deadline,
        total_time=stamp.total_time,
        grace=stamp.grace,
    )


def _pods_of(spec: Job, rendered: RenderedJob, policy: Policy) -> tuple[RecordedPods, ...]:
    """A job's pods in one of its queues, with the tolerations that they have in any, so that all stay open to it."""
    pod_sets = policy.pod_sets(spec, rendered)
    others = tuple(each.pod_sets for each in spec.renderings if each is not rendered)
    key = rendered.queue, pod_sets, others, bool(spec.trial)
    known = policy.recorded_pods.get(key)
    if known is None:
        queue, pods = policy.queues[rendered.queue], []
        for demand in policy.costs.demands_in(queue.cluster, spec.namespace, pod_sets):
            elsewhere = (each.shape.rules for sets in others for each in sets if each.role == demand.role)
            tolerations = [each for rules in elsewhere for each in rules.tolerations]
            pods.append(_recorded(demand, queue.node_selector.items(), tolerations, is_trial=bool(spec.trial)))
        known = policy.recorded_pods[key] = tuple(pods)
    return known


def _recorded(
    demand: Demand, not_own: Iterable[tuple[str, str]], tolerations: Iterable[Toleration], *, is_trial: bool
) -> RecordedPods:
    """A role's pods without the node labels that are `not_own`, and with further tolerations."""
    left_out, topology = set(not_own), demand.topology
    rules = replace(
        demand.rules,
        selector=tuple(pair for pair in demand.rules.selector if pair not in left_out),
        tolerations=tuple(dict.fromkeys((*demand.rules.tolerations, *tolerations))),
    )
    if is_trial:
        rules = replace(rules, affinity=tuple(tuple(map(_without_bound, term)) for term in rules.affinity))
        rules, topology = reworded(rules, concealed), reworded_topology(topology, concealed)
    # What a device selector matches is a resource only while a job that has the selector is declared.
    requests = tuple((name, amount) for name, amount in demand.cost or demand.pooled if SELECTION not in name)
    return RecordedPods(requests, demand.count, rules, demand.role, bool(demand.pooled), topology)


def _without_bound(requirement: Requirement) -> Requirement:
    """A requirement that can be concealed. No node's label would give back the number in a `Gt` or an `Lt`."""
    return replace(requirement, operator="Exists", values=()) if requirement.operator in ("Gt", "Lt") else requirement
