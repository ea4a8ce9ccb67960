"""Adds what claims ask for to the cost of pods: as it is now for a job that waits, and as it was for one that runs."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from reconciler.model.claims import ClaimSpec, PodClaim, quota_use
from reconciler.model.clusters import Clusters, cluster_key, qualified
from reconciler.model.devices import OTHER_CLASSES, UNCOUNTED, ClusterDevices
from reconciler.model.mutations import both_affinities
from reconciler.model.objects import JOB_LABEL, RESOURCES_ANNOTATION
from reconciler.model.pods import Amounts, Demand, PodSet, Requirement, amounts, has_claims, pod_cost
from reconciler.model.quantities import SELECTION, Resources, add_into, describe, is_extended, larger, total
from reconciler.model.queues import Queue
from reconciler.model.snapshot import Node, Pod, Snapshot, Workload
from reconciler.planning.accounts.devices.names import DeviceNames
from reconciler.planning.accounts.devices.nodes import DeviceNodes, with_devices
from reconciler.planning.accounts.devices.selections import Selection, Selector, Uncountable

_NodeKind = tuple[tuple[tuple[str, int], ...], ...]
"""What a node has of extended resources, of published devices and of withheld ones."""


class Claimed(NamedTuple):
    """A job's pods with their devices."""

    pod_sets: tuple[PodSet, ...]
    on_one_node: bool = False
    """Several of its pods share a claim, whose devices are on one node."""
    problem: str = ""
    """Why one of its claims cannot be counted. The job must then not start."""
    is_error: bool = False
    warning: str = ""
    unallocated: tuple[str, ...] = ()
    """The names of the cluster's ResourceClaims that it shares, and that have no devices yet."""

    @property
    def by_role(self) -> dict[str, Resources]:
        """What each pod of the roles that have claims is charged for them."""
        return {each.role: _charged(each) for each in self.pod_sets if each.shape.claims and not each.pooled}


class _Priced(NamedTuple):
    """One claim of a job."""

    spec: ClaimSpec
    cost: Resources
    users: int
    """How many pods share that cost."""


@dataclass
class DeviceCosts:
    """What devices cost in one cluster. Two of these are equal while every job would get the same from them."""

    cluster: str = ""
    devices: ClusterDevices = field(default_factory=ClusterDevices)
    """Without what is held, and without the namespaces of no queue."""
    declared: Mapping[str, str] = field(default_factory=dict)
    """The Cluster's `deviceClasses`."""
    node_kinds: frozenset[_NodeKind] = frozenset()
    selections: dict[str, Selection] = field(compare=False, default_factory=dict)
    """The selections that have become part of some pod's cost, by name."""
    _claimed: dict[tuple[str, tuple[PodSet, ...]], Claimed] = field(compare=False, default_factory=dict)

    @cached_property
    def names(self) -> DeviceNames:
        return DeviceNames(self.devices, self.declared)

    def claimed(self, namespace: str, pod_sets: tuple[PodSet, ...]) -> Claimed:
        """The pods of a job that has yet to start, with what its claims ask for now."""
        if not (self._narrow_resources or has_claims(pod_sets)):
            return Claimed(pod_sets)
        if (namespace, pod_sets) not in self._claimed:
            self._claimed[namespace, pod_sets] = self._resolve(namespace, pod_sets)
        return self._claimed[namespace, pod_sets]

    def added_to(self, demands: tuple[Demand, ...], namespace: str, pod_sets: tuple[PodSet, ...]) -> tuple[Demand, ...]:
        """The demands of these pod sets, with their devices. Those that have none yet get what their claims cost."""
        devices: list[tuple[Resources, Amounts]]
        if any(each.shape.claims and each.shape.devices is None and not each.pooled for each in pod_sets):
            devices = [(_charged(each), ()) for each in self.claimed(namespace, pod_sets).pod_sets]
        else:
            devices = [(dict(each.shape.devices or ()), each.shape.shared_devices) for each in pod_sets]
        return tuple(
            replace(demand, cost=amounts(total((dict(demand.cost), own))), shared=shared) if own or shared else demand
            for demand, (own, shared) in zip(demands, devices, strict=True)
        )

    def running(self, workload: Workload) -> Workload:
        """The workload with devices in its pod sets and in the cost of its pods.

        Its stamp outranks the templates, which may have been replaced since. An allocation outranks both.
        """
        if not has_claims(workload.pod_sets) and not any(pod.devices for pod in workload.pods):
            return workload
        claimed = self._resolve(workload.ref.namespace, workload.pod_sets)
        by_role = {**claimed.by_role, **workload.stamp.devices}
        pod_sets = tuple(
            replace(own, shape=replace(own.shape, devices=amounts(by_role.get(own.role, {})), quota_devices=use))
            for own, use in zip(workload.pod_sets, (each.shape.quota_devices for each in claimed.pod_sets), strict=True)
        )
        if len(pod_sets) == 1:
            # The pods of a workload from outside Git may not say which role is theirs.
            by_role[""] = by_role.get(pod_sets[0].role, {})
        pods = tuple(self._with_cost(pod, by_role.get(pod.role, {})) for pod in workload.pods)
        return replace(workload, pod_sets=pod_sets, pods=pods)

    def _with_cost(self, pod: Pod, expected: Resources) -> Pod:
        held = [each for each in pod.devices if not each.as_resource and each.profile in self.names.of_profiles]
        asked = larger(dict(pod.cost), self.names.held(each for each in pod.devices if each.as_resource))
        return replace(pod, cost=amounts(total((asked, self.names.held(held) if held else expected))))

    def _resolve(self, namespace: str, pod_sets: tuple[PodSet, ...]) -> Claimed:
        """The pods with all that can be counted of their claims, and the first reason why one cannot."""
        priced: dict[PodClaim, _Priced] = {}
        problems = []
        for claim in dict.fromkeys(claim for each in pod_sets for claim in each.shape.claims):
            try:
                spec = self._spec(namespace, claim)
                cost = self._price(spec)
                _check_totals(claim, cost, pod_sets)
            except Uncountable as error:
                problems.append((f"{claim} cannot be counted: {error}", error.is_error))
            else:
                users = sum(each.count for each in pod_sets if claim in each.shape.claims) if claim.shared else 1
                priced[claim] = _Priced(spec, cost, max(users, 1))
        problem, is_error = problems[0] if problems else ("", False)
        asked = {name for each in pod_sets for name, _ in pod_cost(each.shape) if not each.pooled}
        unserved = sorted(name for name, rest in self._narrow_resources.items() if name in asked and rest is None)
        return Claimed(
            tuple(each if each.pooled else self._with_devices(each, priced) for each in pod_sets),
            on_one_node=any(each.cost and each.users > 1 for each in priced.values()),
            problem=problem,
            unallocated=tuple(
                claim.name
                for claim, each in priced.items()
                if claim.shared and each.cost and not (claim.spec or each.spec.node)
            ),
            is_error=is_error,
            warning=_needs_a_claim(unserved[0]) if unserved else "",
        )

    def _with_devices(self, pod_set: PodSet, priced: Mapping[PodClaim, _Priced]) -> PodSet:
        shape, affinity = pod_set.shape, pod_set.shape.rules.affinity
        devices, shared, quota = dict[str, int](), dict[str, int](), dict[str, int]()
        for claim in filter(priced.__contains__, shape.claims):
            spec, cost, users = priced[claim]
            # Each pod takes an equal share of a claim that they all use, and `whole_cost` rounds their sum up.
            add_into(shared if spec.node else devices, {name: amount // users for name, amount in cost.items()})
            if not claim.shared:
                add_into(quota, dict(quota_use(spec)))
            if spec.node:
                there = Requirement("metadata.name", "In", (qualified(self.cluster, spec.node),), on_field=True)
                affinity = both_affinities(affinity, ((there,),))
        for resource, amount in pod_cost(shape):
            if selection := self._narrow_resources.get(resource):
                devices |= self._as_resource(selection, amount)
        shape = replace(shape, rules=replace(shape.rules, affinity=affinity))
        shape = replace(shape, devices=amounts(devices), shared_devices=amounts(shared), quota_devices=amounts(quota))
        return replace(pod_set, shape=shape)

    def _spec(self, namespace: str, claim: PodClaim) -> ClaimSpec:
        known = self.devices.claims if claim.shared else self.devices.templates
        if spec := claim.spec or known.get(f"{namespace}/{claim.name}"):
            return spec
        if not self.devices.unreadable:
            advice = f"Create it, or commit it with the label {JOB_LABEL} and the job's name"
            raise Uncountable(f"namespace {namespace} does not have it. {advice}", is_error=False)
        if not self.names.lets_others_pass:
            advice = f'Until then, the Cluster\'s deviceClasses: {{"{OTHER_CLASSES}": {UNCOUNTED}}} lets claims pass'
            raise Uncountable(f"{self.devices.unreadable}. {advice}", is_error=False)
        return ClaimSpec()

    def _price(self, spec: ClaimSpec) -> dict[str, int]:
        """What one claim takes of a node, with its selections."""
        cost: dict[str, int] = {}
        for index, alternatives in enumerate(spec.requests):
            constraints = [each for each in spec.constraints if index in each.requests]
            priced = self._selector.priced(alternatives, [each.attribute for each in constraints])
            if priced is None:
                continue
            if any(each.distinct or len(each.requests) > 1 for each in constraints):
                raise Uncountable(
                    "placement cannot keep a constraint across requests, or a distinctAttribute. Use selectors instead"
                )
            selection, amount = priced
            add_into(cost, {selection.resource: amount} | self._as_resource(selection, amount))
        return cost

    def _as_resource(self, selection: Selection, amount: int) -> dict[str, int]:
        """The further resource that keeps a pod to its selection, or nothing if any device would do."""
        if self._nodes and self._is_everything(selection):
            return {}
        self.selections[selection.name] = selection
        return {selection.name: amount}

    def _is_everything(self, selection: Selection) -> bool:
        return all(selection.on(node) == node.allocatable.get(selection.resource, 0) for node in self._nodes)

    @cached_property
    def _nodes(self) -> list[Node]:
        """A node of each kind."""
        nodes = (Node("", dict(a), published=dict(p), withheld=dict(w)) for a, p, w in self.node_kinds)
        return [with_devices(node, self.names) for node in nodes]

    @cached_property
    def _selector(self) -> Selector:
        return Selector(self.devices, self.names, self._nodes)

    @cached_property
    def _narrow_resources(self) -> dict[str, Selection | None]:
        """The resources of which only a claim gets some, each with the rest. That is None if there is no rest."""
        selections = map(self._selector.plain, set(self.names.of_profiles.values()))
        narrow = (each for each in selections if not self._is_everything(each))
        return {each.resource: each if any(map(each.on, self._nodes)) else None for each in narrow}


def device_costs(snapshot: Snapshot, clusters: Clusters, queues: Collection[Queue]) -> dict[str, DeviceCosts]:
    """The costs in each cluster that has anything to do with devices, by key."""
    declared = {key: spec.device_classes for key, spec in clusters.items() if spec and spec.device_classes}
    costs = {}
    for key in {*snapshot.devices, *declared}:
        devices = in_namespaces(snapshot.devices.get(key, ClusterDevices()), (q for q in queues if q.cluster == key))
        nodes = (node for node in snapshot.nodes if cluster_key(node.name) == key)
        kinds = frozenset(_kinds(nodes)) if devices.profiles else frozenset()
        costs[key] = DeviceCosts(key, replace(devices, foreign={}), declared.get(key, {}), kinds)
    return costs


def in_namespaces(devices: ClusterDevices, queues: Iterable[Queue]) -> ClusterDevices:
    """A cluster's devices with only the claims and templates that the jobs of these queues can name."""
    prefixes = tuple({f"{queue.namespace}/" for queue in queues})
    templates = {name: spec for name, spec in devices.templates.items() if name.startswith(prefixes)}
    claims = {name: spec for name, spec in devices.claims.items() if name.startswith(prefixes)}
    return replace(devices, templates=templates, claims=claims)


def _kinds(nodes: Iterable[Node]) -> Iterator[_NodeKind]:
    for node in nodes:
        extended = tuple([each for each in node.allocatable.items() if is_extended(each[0])])
        yield extended, tuple(node.published.items()), tuple(node.withheld.items())


def _charged(pod_set: PodSet) -> dict[str, int]:
    both = total((dict(pod_set.shape.devices or ()), dict(pod_set.shape.shared_devices)))
    return {name: amount for name, amount in both.items() if SELECTION not in name}


def _check_totals(claim: PodClaim, cost: Resources, pod_sets: Iterable[PodSet]) -> None:
    """Raises Uncountable unless each role that is charged a declared total, and not by its pods, covers the claim."""
    totals = [dict(pod_cost(each.shape)) for each in pod_sets if each.pooled and claim in each.shape.claims]
    for name, amount in cost.items():
        if SELECTION not in name and any(amount > each.get(name, 0) for each in totals):
            raise Uncountable(
                f"it takes {describe(name, amount)}, more than {RESOURCES_ANNOTATION} declares. Raise that"
            )


def _needs_a_claim(resource: str) -> str:
    return (
        f"it asks for {resource} under resources, which only the Cluster's deviceClasses gives to these nodes, so "
        "kube-scheduler will not bind its pods. Use a claim, or give the DeviceClass that extendedResourceName"
    )


def with_counted_devices(snapshot: Snapshot, clusters: Clusters) -> Snapshot:
    """The snapshot with devices among its nodes' resources, for a report that makes no decision."""
    costs = device_costs(snapshot, clusters, ())
    return DeviceNodes().added_to(snapshot, {key: each.names for key, each in costs.items()})
