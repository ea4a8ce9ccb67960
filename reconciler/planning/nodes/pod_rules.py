"""Adds to the jobs' node rules what other pods and volumes make of them: host ports, anti-affinity and a volume's zone.

It comes after the jobs' own rules, since it depends on the pods of all jobs. A job that none of this concerns keeps the
very decision that it had.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from reconciler.model.clusters import cluster_key, qualified, unqualified
from reconciler.model.jobs import RenderedJob, namespace_of
from reconciler.model.objects import ATTEMPT_LABEL, OWNER_LABEL, ROLE_LABEL, RUN_LABEL
from reconciler.model.pod_traits import Labels, PodTraits
from reconciler.model.pods import Conflict, NodeLimit, NodeRules
from reconciler.model.snapshot import Node
from reconciler.model.volume_nodes import VolumeNodes
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.attempts.runs import next_attempt_number
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.nodes.pod_conflicts import Pods, Reach, find_conflicts
from reconciler.planning.observations import Observed
from reconciler.scheduling.types import NodeAssignment, Option, PendingJob
from reconciler.workloads.pod_metadata import identifying_labels
from reconciler.workloads.traits import volume_nodes

_RUNNING = ""
"""Stands in for the queue where pods are those of a job's workload, and not of its next attempt."""


class _Subject(NamedTuple):
    """The pods of a job's workload, or those that its next attempt would have in one queue."""

    job: str
    queue: str
    cluster: str
    traits: tuple[PodTraits, ...]


class _Added(NamedTuple):
    """What the node rules of one role gain."""

    role: str
    limits: tuple[NodeLimit, ...]
    conflicts: tuple[Conflict, ...]

    def to(self, rules: NodeRules) -> NodeRules:
        return replace(rules, limits=self.limits, conflicts=self.conflicts)


_ByQueue = Mapping[str, Sequence[_Added]]


def with_pod_rules(
    jobs: Mapping[str, JobDecision], observed: Observed, context: Context
) -> tuple[Mapping[str, JobDecision], Observed]:
    """The decisions and the charges, with `NodeRules.limits` and `NodeRules.conflicts` filled in."""
    volumes = _Volumes(context)
    if not _is_any_in_use(jobs, volumes.claims, context):
        return jobs, observed
    subjects: dict[str, list[_Subject]] = {}
    for job_id, decision in jobs.items():
        for subject in _subjects(job_id, decision, context):
            subjects.setdefault(subject.cluster, []).append(subject)
    added: dict[str, dict[str, list[_Added]]] = {}
    for cluster in subjects.keys() - context.policy.costs.autoscaled:
        for subject, pods in _Cluster(cluster, jobs, context).pods_of(subjects[cluster], volumes):
            if pods.limits or pods.conflicts:
                role = _Added(pods.traits.role, tuple(dict.fromkeys(pods.limits)), tuple(sorted(set(pods.conflicts))))
                added.setdefault(subject.job, {}).setdefault(subject.queue, []).append(role)
    changed = {job_id: _decision_with(jobs[job_id], each, context) for job_id, each in added.items()}
    return {**jobs, **changed}, _observed_with(observed, added)


def is_left_to_kubernetes(rendered: RenderedJob, cluster: str, namespace: str, context: Context) -> bool:
    """Whether kube-scheduler may refuse the nodes that placement chooses for a job, by a rule that only it follows."""
    claims = (qualified(cluster, f"{namespace}/{name}") for each in rendered.traits for name in each.claims)
    is_unbound = any(not context.snapshot.volume_nodes.get(claim, VolumeNodes()).is_bound for claim in claims)
    return is_unbound or any(each.has_unseen_rules for each in rendered.traits)


def _is_any_in_use(jobs: Mapping[str, JobDecision], claims: set[str], context: Context) -> bool:
    """False if no job has a host port or one of these claims, and no anti-affinity may concern a job."""
    snapshot = context.snapshot
    own = [each.traits for job in jobs.values() if job.job.spec for each in job.job.spec.renderings]
    own += [each.traits for each in snapshot.workloads.values()]
    if any(each.ports or each.anti_affinity for traits in own for each in traits):
        return True
    if claims and any(not claims.isdisjoint(each.claims) for traits in own for each in traits):
        return True
    others = {each for pods in snapshot.foreign_pods.values() for each in pods if each.anti_affinity}
    ours = {queue.namespace for queue in context.policy.queues.values()}
    return any(
        term.namespace_selector is not None or not ours.isdisjoint(term.namespaces_from(each.namespace))
        for each in others
        for term in each.anti_affinity
    )


def _subjects(job_id: str, decision: JobDecision, context: Context) -> Iterator[_Subject]:
    spec, workload = decision.job.spec, decision.job.observed.workload
    if workload and decision.allocations:
        # An earlier release stored no traits, but the labels of the attempt are known all the same.
        traits = workload.traits or tuple(PodTraits(each.role) for each in workload.pod_sets)
        yield _Subject(job_id, _RUNNING, workload.cluster, traits)
    if spec and (decision.pending or decision.upcoming or decision.if_requeued):
        for each in spec.renderings:
            yield _Subject(job_id, each.queue, context.policy.queues[each.queue].cluster, each.traits)


class _Volumes:
    """The limits that claims set. A Volume's own claim may not exist until its first job starts."""

    def __init__(self, context: Context) -> None:
        self._observed = context.snapshot.volume_nodes
        sources = ((each.claim, each.source) for each in context.specs.shared.volumes.values() if each and each.source)
        self._declared = {claim: nodes for claim, source in sources if (nodes := volume_nodes({"spec": source}))}
        self.claims = {*self._declared, *(unqualified(key) for key, each in self._observed.items() if each.is_bound)}
        """The names of the claims that set a limit in some namespace."""
        self._limits: dict[tuple[str, str, str], tuple[NodeLimit, ...]] = {}

    def limits(self, cluster: str, namespace: str, claim: str) -> tuple[NodeLimit, ...]:
        if (cluster, namespace, claim) not in self._limits:
            nodes = self._observed.get(qualified(cluster, f"{namespace}/{claim}")) or self._declared.get(claim)
            self._limits[cluster, namespace, claim] = nodes.limits(claim) if nodes else ()
        return self._limits[cluster, namespace, claim]


class _Cluster:
    """The pods of one cluster that some rule may concern."""

    def __init__(self, key: str, jobs: Mapping[str, JobDecision], context: Context) -> None:
        self._key, self._jobs, self._snapshot = key, jobs, context.snapshot

    def pods_of(self, subjects: list[_Subject], volumes: _Volumes) -> list[tuple[_Subject, Pods]]:
        """The roles of those subjects that may have limits or conflicts, with these filled in."""
        own, others = [], []
        for subject in subjects:
            namespace = namespace_of(subject.job)
            for traits in subject.traits:
                limits = [each for claim in traits.claims for each in volumes.limits(self._key, namespace, claim)]
                if limits or traits.ports or traits.anti_affinity:
                    own.append((subject, self._pods(subject, traits, limits)))
                else:
                    others.append((subject, traits, namespace))
        foreign = self._foreign_pods(Reach((pods for _, pods in own), self._namespace_labels))
        reach = Reach([*foreign, *(pods for _, pods in own)], self._namespace_labels)
        for subject, traits, namespace in others:
            if reach.may_select(traits, namespace, subject.job):
                own.append((subject, self._pods(subject, traits, [])))
        find_conflicts([*foreign, *(pods for _, pods in own)], self._key, self._namespace_labels)
        return own

    def _pods(self, subject: _Subject, traits: PodTraits, limits: list[NodeLimit]) -> Pods:
        labels = partial(self._attempt_labels, subject, traits.role)
        return Pods(traits, namespace_of(subject.job), subject.job, labels, subject.queue == _RUNNING, limits=limits)

    def _foreign_pods(self, of_jobs: Reach) -> list[Pods]:
        """The pods that belong to no job, and that have a rule of their own or may be selected by a job's."""
        nodes: dict[PodTraits, list[Node]] = {}
        for node in (each for each in self._snapshot.nodes if cluster_key(each.name) == self._key):
            for traits in self._snapshot.foreign_pods.get(node.name, ()):
                if traits.ports or traits.anti_affinity or of_jobs.may_select(traits, traits.namespace):
                    nodes.setdefault(traits, []).append(node)
        return [Pods(traits, traits.namespace, is_running=True, nodes=where) for traits, where in nodes.items()]

    def _namespace_labels(self, namespace: str) -> Labels:
        return self._snapshot.namespace_labels.get(qualified(self._key, namespace), ())

    def _attempt_labels(self, subject: _Subject, role: str) -> dict[str, str]:
        """The labels that the reconciler gives to the pods. It gives none to those of a workload that another made."""
        decision = self._jobs[subject.job]
        record, workload = decision.record, decision.job.observed.workload
        if subject.queue == _RUNNING and workload:
            stamp = workload.stamp
            if stamp.admitted or stamp.adopted is not None:
                return {}
            queue, run, attempt = stamp.first_queue or stamp.queue, stamp.run, stamp.attempt
            user = stamp.user
        elif record is None or record.submitted or decision.job.adoption:
            return {}
        else:
            queue, run, attempt = subject.queue, record.run, next_attempt_number(record)
            user = decision.pending.user if decision.pending else record.user
        return {
            **identifying_labels(subject.job, queue, user),
            OWNER_LABEL: self._snapshot.owner,
            RUN_LABEL: str(run),
            ATTEMPT_LABEL: str(attempt),
            ROLE_LABEL: role,
        }


def _decision_with(decision: JobDecision, added: _ByQueue, context: Context) -> JobDecision:
    def job_with(job: PendingJob) -> PendingJob:
        return job._replace(options=_options_with(job.options, added, context.policy.known_options))

    running, upcoming = added.get(_RUNNING, ()), decision.upcoming
    return decision._replace(
        allocations=tuple(each._replace(assignments=_with(each.assignments, running)) for each in decision.allocations),
        pending=decision.pending and job_with(decision.pending),
        upcoming=upcoming and upcoming._replace(job=job_with(upcoming.job)),
        if_requeued=decision.if_requeued and job_with(decision.if_requeued),
        reusable=False,
    )


def _options_with(
    options: tuple[Option, ...], added: _ByQueue, known: dict[object, tuple[Option, ...]]
) -> tuple[Option, ...]:
    """The options with the added rules. Equal jobs get the very same ones, so the scheduler tries them once."""
    by_option = tuple(tuple(added.get(option.queue, ())) for option in options)
    if (options, by_option) not in known:
        known[options, by_option] = tuple(map(_option_with, options, by_option))
    return known[options, by_option]


def _option_with(option: Option, added: tuple[_Added, ...]) -> Option:
    if not added:
        return option
    by_role = {each.role: each for each in added}
    # The pods that a pooled role stands for are not known ahead, and are placed on no node.
    demands = tuple(
        replace(each, rules=by_role[each.role].to(each.rules)) if each.role in by_role and not each.pooled else each
        for each in option.gang.demands
    )
    return option._replace(gang=option.gang.with_demands(demands))


def _with(assignments: tuple[NodeAssignment, ...], added: Sequence[_Added]) -> tuple[NodeAssignment, ...]:
    """The assignments with the added rules. A pod that does not say which role is its own gets those of all."""
    if not added:
        return assignments
    by_role = {each.role: each for each in added}
    by_role[""] = _Added("", (), tuple(sorted({conflict for each in added for conflict in each.conflicts})))
    return tuple(
        each._replace(rules=by_role[each.role].to(each.rules or NodeRules())) if each.role in by_role else each
        for each in assignments
    )


def _observed_with(observed: Observed, added: Mapping[str, _ByQueue]) -> Observed:
    """The observations, with the added rules in the charges from which places are held for later pods."""
    changed = {}
    for job_id, by_queue in added.items():
        job, running = observed.jobs.get(job_id), by_queue.get(_RUNNING)
        if job and job.charge and job.charge.due and running:
            charge = job.charge._replace(bound=_with(job.charge.bound, running), due=_with(job.charge.due, running))
            changed[job_id] = job._replace(charge=charge)
    return observed._replace(jobs={**observed.jobs, **changed}) if changed else observed
