"""Finds the pods that can get no node only because of the rules that their attempt was started with.

Those rules are a pin, a topology domain and the nodes to keep off. A pod template cannot be changed, so only a new
attempt gets others.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from reconciler.model.matching import admits
from reconciler.model.objects import HOSTNAME_LABEL, OUT_OF_SERVICE_TAINT
from reconciler.model.pods import NodeRules, Requirement
from reconciler.model.quantities import add_into
from reconciler.model.records import PodRecord
from reconciler.model.snapshot import Node, Pod, Workload
from reconciler.model.stamps import LabelValues
from reconciler.planning.accounts.charges import Charge
from reconciler.planning.lifecycle.attempts.observe import attempt_of
from reconciler.planning.lifecycle.later_pods import goes_on_without, is_pinned
from reconciler.planning.lifecycle.types import DeadEnd, Observation
from reconciler.scheduling.types import NodeAssignment


def dead_ends(jobs: Mapping[str, Observation], nodes: Sequence[Node]) -> dict[str, DeadEnd]:
    """The dead end of each job that is at one, by its id.

    A job with finished work waits for nodes that may come back, since a new attempt would do that work again.
    """
    found = {}
    for job_id, job in jobs.items():
        if job.charge and job.charge.due and job.workload and (dead_end := _dead_end(job.workload, job.charge, nodes)):
            found[job_id] = dead_end
    return {job_id: each for job_id, each in found.items() if each.is_final or not _has_finished_work(jobs[job_id])}


def _has_finished_work(job: Observation) -> bool:
    """True if a pod of the attempt has succeeded, whether or not it is still there."""
    assert job.workload is not None
    attempt = attempt_of(job.record, job.workload)
    # One that exits with 0 when it is drained has not done its work.
    interrupted = {pod.name for pod in job.workload.pods if pod.interrupted}
    pods: tuple[Pod | PodRecord, ...] = (*job.workload.pods, *(attempt.pods if attempt else ()))
    return any(pod.phase == "Succeeded" and pod.name not in interrupted for pod in pods)


def _dead_end(workload: Workload, charge: Charge, nodes: Sequence[Node]) -> DeadEnd | None:
    """The first pod that the job cannot do without, and that only another attempt could give a node."""
    stamp = workload.stamp
    if not (is_pinned(workload) or stamp.domains or stamp.exclusive_domains or stamp.kept_off):
        return None
    waiting = sorted((pod.unschedulable, pod.name, pod.role) for pod in workload.pods if pod.unschedulable is not None)
    due = {each.role: each for each in charge.due}
    for since, name, role in waiting:
        # Each role is judged once, by the pod that has waited longest.
        pods = due.pop(role, None)
        if pods is None or goes_on_without(workload, role):
            continue
        large_enough = _large_enough(pods, charge.bound, nodes)
        allowed = _allowed(workload, role, large_enough)
        rules = _own_rules(pods.rules or NodeRules(), stamp.domain_terms(role))
        matching = [node for node in large_enough if admits(replace(node, taints=()), rules)]
        ready = {node.name for node in matching if node.usable and admits(node, rules)}
        if all(node.quarantined_until for node in matching if node.name in ready and node.name not in allowed):
            # Another attempt would find no node either.
            continue
        present = {node.name for node in matching if not _is_out_of_service(node)}
        if is_pinned(workload):
            # Each of its nodes was needed, so one that is lost is enough.
            chosen = set(stamp.nodes_for(role))
            by_name = {node.name: node for node in nodes if node.name in chosen and not _is_out_of_service(node)}
            if len(by_name) < len(chosen) or not all(node.usable and admits(node, rules) for node in by_name.values()):
                return DeadEnd(name, since, is_final=len(by_name) < len(chosen))
        elif ready.isdisjoint(allowed):
            return DeadEnd(name, since, is_final=present.isdisjoint(allowed))
    return None


def _large_enough(pods: NodeAssignment, bound: Sequence[NodeAssignment], nodes: Sequence[Node]) -> list[Node]:
    """The nodes that would hold one of these pods beside the job's own, if all other jobs had ended."""
    used: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for each in bound:
        add_into(used[each.node], dict(each.cost), each.pods)
    return [
        node
        for node in nodes
        if all(node.allocatable.get(name, 0) - used[node.name].get(name, 0) >= need for name, need in pods.cost)
    ]


def _allowed(workload: Workload, role: str, nodes: Sequence[Node]) -> set[str]:
    """The names of the nodes that the attempt's stamp leaves open to a role."""
    stamp = workload.stamp
    if is_pinned(workload):
        return set(stamp.nodes_for(role))
    terms, off = stamp.domain_terms(role), set(stamp.kept_off)
    within = (node for node in nodes if any(_meets(node, term) for term in terms))
    return {node.name for node in within if node.labels.get(HOSTNAME_LABEL) not in off}


def _meets(node: Node, term: LabelValues) -> bool:
    return all(node.labels.get(label) in values for label, values in term.items())


def _own_rules(rules: NodeRules, domains: Sequence[LabelValues]) -> NodeRules:
    """A role's rules without the topology domains that were chosen for this attempt."""
    added = {Requirement(label, "In", values) for term in domains for label, values in term.items()}
    terms = tuple(tuple(each for each in term if each not in added) for term in rules.affinity)
    return replace(rules, affinity=() if () in terms else terms)


def _is_out_of_service(node: Node) -> bool:
    return any(taint.key == OUT_OF_SERVICE_TAINT for taint in node.taints)
