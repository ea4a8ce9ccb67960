"""What a pod asks of a node: its cost, as Kubernetes counts it, and the rules for where it may go.

Shapes are hashable and hold no env value or argument, so they can be grouped, cached and stored.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, PlainSerializer

from reconciler.model.claims import PodClaim
from reconciler.model.quantities import (
    SELECTION,
    UNIT,
    Resources,
    add_into,
    format_resources,
    is_extended,
    larger,
    parse_resources,
    total,
)
from reconciler.model.topology import Topology

DEFAULT_GRACE = 30
"""The seconds that Kubernetes gives a pod to stop, if the pod states no grace period."""

Amounts = Annotated[
    tuple[tuple[str, int], ...],
    BeforeValidator(lambda quantities: amounts(parse_resources(quantities))),
    PlainSerializer(lambda pairs: format_resources(dict(pairs))),
]
"""`Resources` in a form that can be hashed."""


def amounts(resources: Resources) -> Amounts:
    """Resources as sorted pairs, which can be hashed."""
    return tuple(sorted(resources.items()))


@dataclass(frozen=True, slots=True)
class Container:
    """What one container asks for. It is stored in the snapshot."""

    requests: Amounts = ()
    """Its request for each resource, or its limit where it states no request."""
    init: bool = False
    """It is an init container."""
    sidecar: bool = False
    """It is an init container that goes on running beside the others."""
    limits: Amounts = ()
    """The limits that it states. Only a ResourceQuota counts them."""


@dataclass(frozen=True, slots=True)
class Requirement:
    """One expression of a node affinity term. It is stored in the snapshot."""

    key: str
    operator: str
    values: tuple[str, ...] = ()
    on_field: bool = False
    """The key names a field of the node, as in `matchFields`, and not a label."""


@dataclass(frozen=True, slots=True)
class Toleration:
    """A pod's toleration, with Kubernetes' own fields. It is stored in the snapshot."""

    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


def toleration_for(resource: str) -> Toleration:
    """The toleration that some API servers add to a pod which asks for this extended resource."""
    return Toleration(resource, "Exists", "", "NoSchedule")


@dataclass(frozen=True, slots=True)
class ExclusiveDomains:
    """The rule that each group of a role's pods has a topology domain to itself. It is stored in the snapshot."""

    label: str
    """The node label whose values tell the domains apart."""
    pods: int
    """How many pods make a group."""


class NodeLimit(NamedTuple):
    """A further node affinity that a pod has to meet, because of a volume or of pods that belong to no job."""

    why: str
    """The cause, as a clause for a message."""
    affinity: tuple[tuple[Requirement, ...], ...]
    may_lift: bool = False
    """It ends with some pods, and those are not a DaemonSet's."""


Among = Literal["all", "own", "others"]
"""Whose pods a conflict is with: those of any job, only of the pod's own, or only of the others."""


class Conflict(NamedTuple):
    """A pod is on one side of a conflict, and may share no domain with a pod that is on the side it avoids."""

    rule: str
    """The host port or the anti-affinity, in words."""
    topology: str
    """The node label whose values tell the domains apart. If it is empty, each node is a domain."""
    side: str
    avoids: str
    among: Among = "all"


@dataclass(frozen=True, slots=True)
class NodeRules:
    """The rules that say which nodes a pod may go to. They are stored in the snapshot."""

    selector: tuple[tuple[str, str], ...] = ()
    """The labels that a node must have, as pairs of key and value."""
    affinity: tuple[tuple[Requirement, ...], ...] = ()
    """Required node affinity: a node must meet every requirement of some term."""
    tolerations: tuple[Toleration, ...] = ()
    exclusive: ExclusiveDomains | None = None
    step_selector: tuple[tuple[str, str], ...] | None = None
    """For a Workflow, whose `selector` is its first step's: the labels of all the steps that a flavor would bind."""
    limits: tuple[NodeLimit, ...] = ()
    conflicts: tuple[Conflict, ...] = ()
    """Only planning sets these two, from the pod's `PodTraits`."""


@dataclass(frozen=True, slots=True)
class PodShape:
    """All of a pod's spec that decides its cost and its nodes. It is stored in the snapshot."""

    containers: tuple[Container, ...] = ()
    pod_requests: Amounts = ()
    """The requests that are stated for the pod as a whole."""
    pod_limits: Amounts = ()
    """The limits that are stated for the pod as a whole."""
    overhead: Amounts = ()
    """The overhead that the pod itself states. It outranks that of its RuntimeClass."""
    runtime_class: str | None = None
    """The name of its RuntimeClass."""
    rules: NodeRules = NodeRules()
    priority_class: str = ""
    """The name of its PriorityClass. This and the next two decide which ResourceQuotas count it."""
    has_deadline: bool = False
    """The pod itself has an `activeDeadlineSeconds`."""
    crosses_namespaces: bool = False
    """It has an affinity or an anti-affinity to pods of other namespaces."""
    claims: tuple[PodClaim, ...] = ()
    devices: Amounts | None = None
    shared_devices: Amounts = ()
    quota_devices: Amounts = ()
    """What its claims take of its node, have there already, and count for in a ResourceQuota. Planning sets these."""
    added_requests: Amounts = ()
    added_limits: Amounts = ()
    """These two are what webhooks and policies add to the whole pod. Only planning sets them."""


@dataclass(frozen=True, slots=True)
class PodSet:
    """Pods of one role and shape that run at the same time. It is stored in the snapshot."""

    role: str
    count: int
    shape: PodShape
    pooled: bool = False
    """The shape is the total of pods that are not known ahead. It is charged to the queue, and placed on no node."""
    topology: Topology | None = None
    """What its template asks for these pods, apart from the other roles'."""


@dataclass(frozen=True, slots=True)
class RuntimeClass:
    """What a Kubernetes RuntimeClass adds to each pod that names it. It is stored in the snapshot."""

    overhead: Amounts = ()
    rules: NodeRules = NodeRules()


@dataclass(frozen=True, slots=True)
class Demand:
    """A pod set with the cluster's defaults applied, which is what the scheduler places."""

    role: str
    count: int
    cost: Amounts
    """What each pod takes on its node."""
    rules: NodeRules = NodeRules()
    pooled: Amounts = ()
    """What each pod is charged to its queue without taking it on a node. See `PodSet.pooled`."""
    shared: Amounts = ()
    """What each pod is charged beside `cost`, for the devices that a claim of other pods has on its node already."""
    topology: Topology | None = None


@lru_cache(maxsize=8192)
def pod_cost(shape: PodShape, default_requests: Amounts = (), overhead: Amounts = ()) -> Amounts:
    """One pod's requests, given its namespace's LimitRange defaults and its RuntimeClass's overhead."""
    cost = _peak(shape.containers, dict(default_requests))
    stated = _peak(shape.containers, {})
    cost |= {resource: stated.get(resource, limit) for resource, limit in shape.pod_limits}
    cost |= dict(shape.pod_requests)
    add_into(cost, dict(shape.overhead or overhead))
    add_into(cost, dict(shape.added_requests))
    return amounts({resource: amount for resource, amount in cost.items() if amount > 0})


@lru_cache(maxsize=8192)
def pod_limits(shape: PodShape, default_limits: Amounts = (), overhead: Amounts = ()) -> Amounts:
    """One pod's limits, given its namespace's LimitRange defaults. Overhead adds only to a limit that the pod has."""
    limits = _peak((replace(each, requests=each.limits) for each in shape.containers), dict(default_limits))
    limits |= dict(shape.pod_limits)
    added = dict(shape.overhead or overhead)
    limits = {resource: amount + added.get(resource, 0) for resource, amount in limits.items() if amount}
    add_into(limits, dict(shape.added_limits))
    return amounts({resource: amount for resource, amount in limits.items() if amount > 0})


def _peak(containers: Iterable[Container], defaults: Resources) -> dict[str, int]:
    """The most that a pod's containers need at one time: during one init container, or once all the others run."""
    steady: dict[str, int] = {}
    sidecars: dict[str, int] = {}
    peak: dict[str, int] = {}
    for container in containers:
        requests = {**defaults, **dict(container.requests)}
        if container.init and not container.sidecar:
            peak = larger(peak, total((requests, sidecars)))
            continue
        add_into(steady, requests)
        if container.sidecar:
            add_into(sidecars, requests)
    return larger(steady, peak)


def has_claims(pod_sets: Iterable[PodSet]) -> bool:
    """Whether any of the pods asks for devices through a claim."""
    return any(each.shape.claims for each in pod_sets)


def whole_cost(pod_sets: Iterable[Demand]) -> dict[str, int]:
    """What all the pods of a job are charged together. The shares of a device that they all claim make a whole one."""
    cost: dict[str, int] = {}
    for demand in pod_sets:
        for name, amount in (*(demand.cost or demand.pooled), *demand.shared):
            cost[name] = cost.get(name, 0) + amount * demand.count
    return {
        name: amount + -amount % UNIT if amount % UNIT and is_extended(name) else amount
        for name, amount in cost.items()
        if SELECTION not in name
    }
