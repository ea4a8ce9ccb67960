"""The simulated allocator of DRA devices. It picks real devices, so a plan that counts wrongly leaves pods pending."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from reconciler.cluster.observe.devices.claims import claim_view
from reconciler.cluster.observe.devices.slices import (
    Device,
    DeviceKey,
    Inventory,
    InventoryBuilder,
    class_view,
    slice_view,
)
from reconciler.cluster.simulated.store import Store, is_a, uid_of
from reconciler.model.claims import CLAIM_TEMPLATE, RESOURCE_API, RESOURCE_CLAIM, ClaimSpec, DeviceRequest
from reconciler.model.device_selectors import BadSelector, serves
from reconciler.model.devices import DEVICE_CLASS, FOR_EXTENDED_RESOURCES, RESOURCE_SLICE
from reconciler.model.objects import POD, Manifest, dig, object_reference, ref_of
from reconciler.model.pods import PodShape, pod_cost
from reconciler.model.quantities import UNIT
from reconciler.model.snapshot import Node
from reconciler.workloads.claims import claim_spec


class Grant(NamedTuple):
    """One claim of a pod, with the devices that it is to get."""

    claim: Manifest
    """The claim, which has no UID if it has yet to be made."""
    devices: Sequence[Device]


class Allocator:
    """Allocates the claims of pods as they are bound, and frees them as they end."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.names: Mapping[str, str] = {}
        """The Cluster's `deviceClasses`. A pod that asks for such a resource is taken to get the class's devices."""
        self._inventory: tuple[Inventory, dict[str, list[Device]]] | None = None
        self._held: Counter[DeviceKey] = Counter()
        self._claims: dict[tuple[str, str], set[str]] = {}
        """The UIDs of the claims of each pod, by its namespace and name."""

    def notice(self, old: Manifest | None, new: Manifest, gone: bool) -> bool:
        """Keeps the counts current after a write, and returns whether that was of something to do with devices."""
        if new["apiVersion"] != RESOURCE_API:
            return False
        if is_a(RESOURCE_CLAIM, new):
            self._held.subtract(claim_view("", old).devices if old else ())
            view = claim_view("", new)
            self._held.update(() if gone else view.devices)
            for name in view.pods:
                self._claims.setdefault((new["metadata"].get("namespace", ""), name), set()).add(view.uid)
        elif not is_a(CLAIM_TEMPLATE, new):
            self._inventory = None
        return True

    def serving(self, node: Node, shape: PodShape) -> dict[str, str]:
        """Returns the class for each extended resource that a pod asks for, and that the node can have only by DRA."""
        if not self._store.of_kind(DEVICE_CLASS):
            return {}
        classes = {resource: name for name, resource in self.names.items()}
        classes |= {each.resource: name for name, each in self._published()[0].classes.items()}
        return {
            name: classes[name] for name, _ in pod_cost(shape) if name in classes and not node.allocatable.get(name)
        }

    def grants(self, pod: Manifest, shape: PodShape, node: Node) -> list[Grant] | None:
        """Returns the devices that a pod would get on a node, or None if it cannot have all that it asks for."""
        grants: list[Grant] = []
        for claim in self._claims_of(pod, shape, node):
            devices: list[Device] | None
            if claim is None:
                return None
            if dig(claim, "status", "allocation"):
                nodes = (self._published()[0].devices.get(key) for key in claim_view("", claim).devices)
                devices = [] if all(each and each.node in ("", node.name) for each in nodes) else None
            else:
                taken = [each for grant in grants for each in grant.devices]
                devices = self._allocated(claim_spec(claim["spec"]), node.name, taken)
            if devices is None:
                return None
            grants.append(Grant(claim, devices))
        return grants

    def reserve(self, pod: Manifest, grants: Sequence[Grant]) -> None:
        """Writes a pod's claims, allocated and reserved for it."""
        user = {"resource": "pods", "name": pod["metadata"]["name"], "uid": uid_of(pod)}
        for claim, devices in grants:
            results = [dict(zip(("driver", "pool", "device"), each.key, strict=True)) for each in devices]
            status = {"allocation": {"devices": {"results": results}}} | (claim.get("status") or {})
            claim = claim | {"status": status | {"reservedFor": [*(status.get("reservedFor") or ()), user]}}
            if "uid" in claim["metadata"]:
                self._store.put(claim)
            else:
                self._store.create(RESOURCE_CLAIM, claim, unchecked=True)

    def release(self, pod: Manifest) -> None:
        """Deletes the claims that were made for a pod that has ended, and frees those that no other pod uses."""
        name = pod["metadata"]["name"]
        for uid in sorted(self._claims.pop((pod["metadata"].get("namespace", ""), name), ())):
            claim = self._store.by_uid.get(uid)
            if claim and claim_view("", claim).for_one_pod and "generateName" in claim["metadata"]:
                self._store.delete(claim, "Background")
            elif claim:
                left = [each for each in dig(claim, "status", "reservedFor") or () if each.get("name") != name]
                self._store.put(claim | {"status": claim["status"] | {"reservedFor": left} if left else {}})

    def _claims_of(self, pod: Manifest, shape: PodShape, node: Node) -> Iterator[Manifest | None]:
        """Yields each claim that a pod needs on a node, or None for one whose object is missing."""
        namespace = pod["metadata"]["namespace"]
        metadata = {
            "namespace": namespace,
            "generateName": f"{pod['metadata']['name']}-",
            "ownerReferences": [object_reference(ref_of(POD, pod))],
        }
        for claim in shape.claims:
            found = self._store.get(claim.kind, namespace, claim.name)
            yield found if claim.shared or not found else {"metadata": metadata, "spec": dig(found, "spec", "spec")}
        for resource, name in self.serving(node, shape).items():
            request = {
                "name": "r",
                "exactly": {"deviceClassName": name, "count": dict(pod_cost(shape))[resource] // UNIT},
            }
            marked = metadata | {"annotations": {FOR_EXTENDED_RESOURCES: "true"}}
            yield {"metadata": marked, "spec": {"devices": {"requests": [request]}}}

    def _allocated(self, spec: ClaimSpec, node: str, taken: Sequence[Device]) -> list[Device] | None:
        """Returns the first devices that meet a claim. It does not search further, as kube-scheduler would."""
        chosen: list[Device] = []
        for index, alternatives in enumerate(spec.requests):
            alike = [each.attribute for each in spec.constraints if index in each.requests and not each.distinct]
            tries = (self._first(each, alike, node, [*taken, *chosen]) for each in alternatives)
            found = next((each for each in tries if each is not None), None)
            if found is None:
                return None
            chosen += found
        return chosen

    def _first(self, request: DeviceRequest, alike: list[str], node: str, taken: list[Device]) -> list[Device] | None:
        inventory, by_node = self._published()
        if request.device_class not in inventory.classes:
            return None
        near = [*by_node.get(node, ()), *by_node.get("", ())]
        groups: dict[object, list[Device]] = {}
        try:
            for each in (each for each in near if serves(each.profile, request)):
                groups.setdefault(tuple(one for one in each.profile.properties if one[0] in alike), []).append(each)
        except BadSelector:
            return None
        for matching in groups.values():
            in_use, count = [*taken, *(each for each in near if self._held[each.key])], request.count or len(matching)
            chosen: list[Device] = []
            for each in matching:
                if len(chosen) < count and _is_free(each, [*in_use, *chosen], inventory):
                    chosen.append(each)
            if len(chosen) == count:
                return chosen
        return None

    def _published(self) -> tuple[Inventory, dict[str, list[Device]]]:
        if self._inventory is None:
            slices, classes = self._store.of_kind(RESOURCE_SLICE), self._store.of_kind(DEVICE_CLASS)
            inventory = InventoryBuilder().build(list(map(slice_view, slices)), map(class_view, classes))
            self._inventory = inventory, {}
            for device in inventory.devices.values():
                self._inventory[1].setdefault(device.node, []).append(device)
        return self._inventory


def _is_free(device: Device, in_use: Sequence[Device], inventory: Inventory) -> bool:
    """True if a device can be had beside those in use. The capacity of one that claims can share is not counted."""
    if any(each.key == device.key for each in in_use):
        return device.usable and device.profile.shareable
    return device.usable and all(
        amount + sum(each.consumes.get(name, 0) for each in in_use) <= inventory.counters.get(name, 0)
        for name, amount in device.consumes.items()
    )
