"""Joins devices, claims and pods: what each node has, what the pods of jobs hold, and what others do."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from reconciler.cluster.api import Query
from reconciler.cluster.observe.devices.claims import ClaimView, claim_view, template_view
from reconciler.cluster.observe.devices.profiles import Profiles, Stock, profile_id
from reconciler.cluster.observe.devices.slices import DeviceKey, InventoryBuilder, class_view, slice_view
from reconciler.cluster.observe.informer import Informer, Key
from reconciler.cluster.observe.pods.pod_views import PodView
from reconciler.model.claims import CLAIM_TEMPLATE, RESOURCE_API, RESOURCE_CLAIM, ClaimSpec, quota_use
from reconciler.model.devices import DEVICE_CLASS, RESOURCE_SLICE, ClusterDevices, Held
from reconciler.model.features import DisabledFeature
from reconciler.model.jobs import namespace_of
from reconciler.model.objects import Manifest
from reconciler.model.quantities import Resources, total
from reconciler.model.snapshot import Node, Pod

_NOT_COUNTED = "DRA devices are not counted, and jobs with resourceClaims wait"
_Pods = dict[str, list[Pod]]
"""The pods of each workload, by job id."""


class SeenDevices(NamedTuple):
    """The observer's part of a snapshot."""

    nodes: tuple[Node, ...]
    pods: _Pods
    """These two are what it was given, with the devices that each has."""
    devices: Mapping[str, ClusterDevices]
    """As in `Snapshot`."""
    quota_use: Mapping[Key, Resources]
    """What the claims that were made for each pod count for in ResourceQuotas."""


class DeviceObserver:
    """Holds the informers of Dynamic Resource Allocation. Without all four of them, it reports no devices at all."""

    def __init__(self, add_informer: Callable[[Query, Callable[[Manifest], Any], str], Informer[Any]], owner: str):
        self._classes = add_informer(Query(DEVICE_CLASS), class_view, _NOT_COUNTED)
        self._slices = add_informer(Query(RESOURCE_SLICE), slice_view, _NOT_COUNTED)
        self._templates = add_informer(Query(CLAIM_TEMPLATE), partial(template_view, owner), _NOT_COUNTED)
        self._claims = add_informer(Query(RESOURCE_CLAIM), partial(claim_view, owner), _NOT_COUNTED)
        self._informers = self._classes, self._slices, self._templates, self._claims
        self._builder = InventoryBuilder()
        self._profiles: tuple[tuple[int, int], Profiles] | None = None
        """The profiles, after the generations of the classes and the slices that they were made from."""
        self._nodes: dict[str, tuple[Node, Stock, Node]] = {}
        """Each node with its devices, after what it was made from."""
        self._of_jobs: set[str] = set()
        """The UIDs of the claims that only the pods of jobs were last seen to use."""

    def joined(self, features: Iterable[DisabledFeature | None]) -> tuple[DisabledFeature, ...]:
        """Returns the features that are off, with one entry for all the reads of devices that are refused."""
        others = tuple(each for each in features if each and each.effect != _NOT_COUNTED)
        return (*others, DisabledFeature(_NOT_COUNTED, self._refusal())) if self._refusal() else others

    def resources(self) -> frozenset[str]:
        """Returns the extended resources that DeviceClasses stand for."""
        return frozenset(each.resource for each in self._classes.values().values() if each.resource)

    def observe(self, nodes: tuple[Node, ...], pods: _Pods, all_pods: Mapping[Key, PodView]) -> SeenDevices:
        if unreadable := self._unreadable():
            return SeenDevices(nodes, pods, {"": ClusterDevices(unreadable=unreadable)}, {})
        claims: dict[Key, ClaimView] = dict(sorted(self._claims.values().items()))
        templates: dict[Key, ClaimSpec] = self._templates.values()
        profiles = self._current_profiles()
        if not (profiles.inventory.classes or templates or claims):
            return SeenDevices(nodes, pods, {}, {})
        own, others = self._by_holder(claims, pods)
        in_use = {key for claim in (*others, *(c for each in own.values() for c, _ in each)) for key in claim.devices}
        stocks = profiles.stocks(in_use)
        foreign = _foreign(others, profiles)
        ours = {(namespace_of(job_id), pod.name) for job_id, each in pods.items() for pod in each}
        for node, held in _presumed(all_pods, ours, claims, templates, profiles):
            foreign.setdefault(node, []).append(held)
        devices = ClusterDevices(
            profiles={key: each for stock in stocks.values() for key, each in stock.profiles.items()},
            left_out=profiles.left_out,
            classes=profiles.inventory.classes,
            templates={"/".join(key): spec for key, spec in templates.items()},
            claims={
                "/".join(key): replace(each.spec, node=_node_of(each, profiles))
                for key, each in claims.items()
                if not (each.for_one_pod or each.is_companion)
            },
            foreign={node: _merged(held) for node, held in foreign.items()},
        )
        pods = {job_id: [_holding(job_id, pod, own, profiles) for pod in each] for job_id, each in pods.items()}
        return SeenDevices(self._with_stocks(nodes, stocks), pods, {"": devices}, _quota_use(claims))

    def _refusal(self) -> str:
        refused = [each for each in self._informers if each.disabled]
        if not refused or not refused[0].disabled:
            return ""
        plurals = ", ".join(each.query.kind.plural for each in refused)
        return refused[0].disabled.cause.replace(refused[0].query.kind.plural, plurals)

    def _unreadable(self) -> str:
        if refusal := self._refusal():
            return refusal
        is_served = all(each.served for each in self._informers)
        return "" if is_served else f"the cluster does not serve {RESOURCE_API}, which came with Kubernetes 1.34"

    def _current_profiles(self) -> Profiles:
        generations = self._classes.generation, self._slices.generation
        if self._profiles is None or self._profiles[0] != generations:
            inventory = self._builder.build(self._slices.values().values(), self._classes.values().values())
            self._profiles = generations, Profiles(inventory)
        return self._profiles[1]

    def _by_holder(
        self, claims: Mapping[Key, ClaimView], pods: _Pods
    ) -> tuple[dict[Key, list[tuple[ClaimView, bool]]], list[ClaimView]]:
        """Returns the allocated claims of each live pod of a job, and the claims that no job has.

        With each of the first comes whether that pod is the one of its job that is charged for it. A claim outlives its
        pods by a moment. One of a job then counts as free, or a preemptor would look for further victims.
        """
        ours = {(namespace_of(job_id), pod.name): (job_id, pod) for job_id, each in pods.items() for pod in each}
        own: dict[Key, list[tuple[ClaimView, bool]]] = {}
        others, of_jobs = [], set()
        for (namespace, _), claim in claims.items():
            users = [ours[namespace, name] for name in claim.pods if (namespace, name) in ours]
            if users or (claim.uid in self._of_jobs and (claim.for_one_pod or claim.is_companion or not claim.pods)):
                of_jobs.add(claim.uid)
            elif claim.devices:
                others.append(claim)
            charged = set()
            for job_id, pod in users:
                if pod.live and claim.devices:
                    own.setdefault((namespace, pod.name), []).append((claim, job_id not in charged))
                    charged.add(job_id)
        self._of_jobs = of_jobs
        return own, others

    def _with_stocks(self, nodes: tuple[Node, ...], stocks: Mapping[str, Stock]) -> tuple[Node, ...]:
        last, self._nodes = self._nodes, {}
        for node in nodes:
            if stock := stocks.get(node.name):
                known = last.get(node.name)
                if not (known and known[0] is node and known[1] is stock):
                    known = node, stock, replace(node, published=stock.published, withheld=stock.withheld)
                self._nodes[node.name] = known
        return tuple(self._nodes[node.name][2] if node.name in self._nodes else node for node in nodes)


def _holding(job_id: str, pod: Pod, own: Mapping[Key, list[tuple[ClaimView, bool]]], profiles: Profiles) -> Pod:
    """Returns a job's pod with the devices that its claims hold."""
    held = [
        Held(profile_id(profiles.devices[key].profile), int(is_charged), claim.as_resource)
        for claim, is_charged in own.get((namespace_of(job_id), pod.name), ())
        for key in claim.devices
        if key in profiles.devices
    ]
    return replace(pod, devices=_merged(held)) if held else pod


def _foreign(claims: Iterable[ClaimView], profiles: Profiles) -> dict[str, list[Held]]:
    """Returns what these claims hold of each node. A device that several of them share counts once."""
    devices: dict[DeviceKey, bool] = {key: claim.as_resource for claim in claims for key in claim.devices}
    held: dict[str, list[Held]] = {}
    for key, as_resource in devices.items():
        if (device := profiles.devices.get(key)) and device.node:
            held.setdefault(device.node, []).append(Held(profile_id(device.profile), 1, as_resource))
    return held


def _presumed(
    all_pods: Mapping[Key, PodView],
    ours: set[Key],
    claims: Mapping[Key, ClaimView],
    templates: Mapping[Key, ClaimSpec],
    profiles: Profiles,
) -> Iterator[tuple[str, Held]]:
    """Yields what others' pods have asked for on their nodes, where no allocation shows what they were given.

    Pods and claims are watched apart, and a state file may lack the claims.
    """
    allocated = [(namespace, each) for (namespace, _), each in claims.items() if each.devices]
    known = ours | {(namespace, name) for namespace, each in allocated for name in each.pods}
    unexplained = {(namespace, _node_of(each, profiles)) for namespace, each in allocated if not each.pods}
    shared = set()
    for (namespace, name), view in all_pods.items():
        node = view.pod.node
        if not (view.shape.claims and node and view.pod.live):
            continue
        if (namespace, name) in known or (namespace, node) in unexplained:
            continue
        for claim in view.shape.claims:
            key = namespace, claim.name
            spec = None if claim.shared else templates.get(key)
            if claim.shared and key in claims and not claims[key].devices and key not in shared:
                spec = claims[key].spec
                shared.add(key)
            for first, *_ in spec.requests if spec else ():
                if not first.admin_access:
                    count = first.count or profiles.count(node, first.device_class)
                    yield node, Held("", count, device_class=first.device_class)


def _node_of(claim: ClaimView, profiles: Profiles) -> str:
    return max((profiles.devices[key].node for key in claim.devices if key in profiles.devices), default="")


def _merged(held: Iterable[Held]) -> tuple[Held, ...]:
    counts: Counter[tuple[str, bool, str]] = Counter()
    for each in held:
        counts[each.profile, each.as_resource, each.device_class] += each.count
    return tuple(Held(profile, n, as_resource, name) for (profile, as_resource, name), n in sorted(counts.items()))


def _quota_use(claims: Mapping[Key, ClaimView]) -> dict[Key, Resources]:
    use: dict[Key, Resources] = {}
    for (namespace, _), claim in claims.items():
        if claim.for_one_pod:
            key = namespace, claim.pods[0]
            use[key] = total((use.get(key, {}), dict(quota_use(claim.spec))))
    return use
