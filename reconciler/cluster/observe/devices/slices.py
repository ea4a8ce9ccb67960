"""Reads ResourceSlices and DeviceClasses, and joins them into the devices that each node has."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import orjson

from reconciler.model.device_selectors import BadSelector, selects
from reconciler.model.devices import CAPACITY, DeviceClass, DeviceProfile, Property, full_name
from reconciler.model.objects import Manifest
from reconciler.model.quantities import parse_quantity
from reconciler.workloads.claims import expressions
from reconciler.workloads.live import instant, mapping, maps

DeviceKey = tuple[str, str, str]
"""A device's driver, pool and name, by which an allocation names it."""
Counters = Mapping[tuple[str, ...], int]
"""Amounts of the counters that partitions share, each by its driver, pool, set and name."""


class Device(NamedTuple):
    """One published device."""

    key: DeviceKey
    node: str
    """The node that it belongs to. It is empty if several nodes can reach it."""
    profile: DeviceProfile
    usable: bool
    """It has no taint that keeps claims off, and its pool is whole."""
    consumes: Counters


class SliceView(NamedTuple):
    """What the cache keeps of one ResourceSlice."""

    pool: tuple[str, str]
    """Its driver and the name of its pool."""
    generation: int
    slices: int
    """How many slices its pool has in that generation."""
    devices: tuple[Device, ...]
    counters: Counters


class ClassView(NamedTuple):
    """What the cache keeps of one DeviceClass."""

    name: str
    created: int
    resource: str
    selectors: tuple[str, ...]


class Inventory(NamedTuple):
    """The devices that some DeviceClass selects, with the classes in their profiles."""

    devices: Mapping[DeviceKey, Device]
    counters: Counters
    classes: Mapping[str, DeviceClass]


def slice_view(manifest: Manifest) -> SliceView:
    spec = manifest["spec"]
    pool = spec["driver"], spec["pool"]["name"]
    devices = tuple(_device(pool, spec, each) for each in maps(spec.get("devices")))
    generation, slices = spec["pool"].get("generation") or 0, spec["pool"].get("resourceSliceCount") or 1
    return SliceView(pool, generation, slices, devices, _counters(pool, spec.get("sharedCounters"), "name"))


def class_view(manifest: Manifest) -> ClassView:
    metadata, spec = manifest["metadata"], mapping(manifest.get("spec"))
    created = instant(metadata.get("creationTimestamp")) or 0
    return ClassView(metadata["name"], created, spec.get("extendedResourceName") or "", expressions(spec))


def _device(pool: tuple[str, str], spec: Manifest, device: Manifest) -> Device:
    driver, node = pool[0], spec.get("nodeName") or device.get("nodeName") or ""
    values = [
        (name, kind, value)
        for name, stated in mapping(device.get("attributes")).items()
        for kind, value in mapping(stated).items()
    ]
    values += [(name, CAPACITY, str(each["value"])) for name, each in mapping(device.get("capacity")).items()]
    properties: list[Property] = [(full_name(n, driver), kind, orjson.dumps(v).decode()) for n, kind, v in values]
    shareable = bool(device.get("allowMultipleAllocations"))
    profile = DeviceProfile(driver, tuple(sorted(properties)), shareable, local=bool(node))
    is_tainted = any(each.get("effect") in ("NoSchedule", "NoExecute") for each in maps(device.get("taints")))
    consumes = _counters(pool, device.get("consumesCounters"), "counterSet")
    return Device((*pool, device["name"]), node, profile, not is_tainted, consumes)


def _counters(pool: tuple[str, str], sets: object, name_field: str) -> Counters:
    return {
        (*pool, each[name_field], name): parse_quantity(str(counter["value"]))
        for each in maps(sets)
        for name, counter in mapping(each.get("counters")).items()
    }


class InventoryBuilder:
    """Makes the inventory, and remembers each slice's classes, since slices change one at a time."""

    def __init__(self) -> None:
        self._classes: list[ClassView] = []
        self._classified: dict[int, tuple[SliceView, list[Device], dict[str, str]]] = {}
        """By the identity of a slice's view: that view, its selected devices, and the trouble of each class."""

    def build(self, slices: Iterable[SliceView], classes: Iterable[ClassView]) -> Inventory:
        """Returns the devices of each pool's highest generation. They are usable only if all its slices are there."""
        known, by_name = self._classified, sorted(classes)
        if by_name != self._classes:
            known, self._classes = {}, by_name
        pools: dict[tuple[str, str], list[SliceView]] = {}
        for each in slices:
            pools.setdefault(each.pool, []).append(each)
        self._classified = {}
        devices, counters, troubles = dict[DeviceKey, Device](), dict[tuple[str, ...], int](), dict[str, str]()
        for _, pool in sorted(pools.items()):
            highest = max(each.generation for each in pool)
            current = [each for each in pool if each.generation == highest]
            for each in current:
                _, selected, trouble = self._classified[id(each)] = known.get(id(each)) or self._classify(each)
                is_whole = len(current) == each.slices
                devices |= {one.key: one if is_whole else one._replace(usable=False) for one in selected}
                counters |= each.counters
                troubles |= trouble
        return Inventory(devices, counters, self._named(troubles))

    def _classify(self, view: SliceView) -> tuple[SliceView, list[Device], dict[str, str]]:
        devices, troubles = [], {}
        for device in view.devices:
            names = []
            for each in self._classes:
                try:
                    if all(selects(expression, device.profile) for expression in each.selectors):
                        names.append(each.name)
                except BadSelector as error:
                    troubles[each.name] = str(error)
            if names:
                devices.append(device._replace(profile=replace(device.profile, classes=tuple(names))))
        return view, devices, troubles

    def _named(self, troubles: Mapping[str, str]) -> dict[str, DeviceClass]:
        """Returns the classes. As in Kubernetes, a name that several claim is the newest's, and then the first's."""
        owners: dict[str, str] = {}
        for each in sorted(self._classes, key=lambda each: (-each.created, each.name)):
            owners.setdefault(each.resource, each.name)
        return {
            name: DeviceClass(resource if owners[resource] == name else "", troubles.get(name, ""))
            for name, _, resource, _ in self._classes
        }
