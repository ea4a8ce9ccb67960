"""Sums the devices of each node up as counts of profiles, of which a cluster has few however large it is."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from reconciler.cluster.observe.devices.slices import Counters, Device, DeviceKey, Inventory
from reconciler.model.devices import DeviceProfile

MOST_PROFILES = 128
"""How many profiles a cluster may have before properties are left out. All of them are stored in the snapshot."""


class Stock(NamedTuple):
    """What one node has."""

    published: Mapping[str, int]
    withheld: Mapping[str, int]
    """These two are as in `Node`."""
    profiles: Mapping[str, DeviceProfile]
    """The profiles that they name."""


class Profiles:
    """The devices of one inventory, reduced to profiles."""

    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self.left_out, reduced = _reduced({each.profile for each in inventory.devices.values()})
        self.devices = {key: each._replace(profile=reduced[each.profile]) for key, each in inventory.devices.items()}
        self._by_node: dict[str, list[Device]] = {}
        for _, device in sorted(self.devices.items()):
            self._by_node.setdefault(device.node, []).append(device)
        self._uneven = {each.node for each in self.devices.values() if each.consumes or not each.usable}
        """The nodes on which it matters for the stock which devices are held."""
        self._stocks: dict[str, tuple[list[DeviceKey], Stock]] = {}

    def count(self, node: str, device_class: str) -> int:
        """Returns how many devices of a class a node has."""
        return sum(device_class in each.profile.classes for each in self._by_node.get(node, ()))

    def stocks(self, held: Collection[DeviceKey]) -> dict[str, Stock]:
        """Returns the stock of each node. The empty name has the devices that belong to no single node."""
        for node, devices in self._by_node.items():
            own = [each.key for each in devices if each.key in held] if node in self._uneven else []
            if node not in self._stocks or self._stocks[node][0] != own:
                self._stocks[node] = own, _stock(devices, set(own), self.inventory.counters)
        return {node: stock for node, (_, stock) in self._stocks.items()}


@lru_cache(maxsize=4096)
def profile_id(profile: DeviceProfile) -> str:
    return hashlib.blake2s(repr(profile).encode(), digest_size=5).hexdigest()


def _reduced(profiles: set[DeviceProfile]) -> tuple[tuple[str, ...], dict[DeviceProfile, DeviceProfile]]:
    """Returns the properties to leave out so that few profiles remain, and what each profile then becomes.

    Those with the most values go first, and those with as many go together, as a UUID and a serial number do.
    """
    values = Counter(name for name, _, _ in {each for profile in profiles for each in profile.properties})
    reduced, left_out = {profile: profile for profile in profiles}, set[str]()
    for most in sorted(set(values.values()) - {1}, reverse=True):
        distinct = set(reduced.values())
        if len(distinct) <= MOST_PROFILES:
            break
        left_out |= {name for name, count in values.items() if count == most}
        less = {
            each: replace(each, properties=tuple([one for one in each.properties if one[0] not in left_out]))
            for each in distinct
        }
        reduced = {profile: less[each] for profile, each in reduced.items()}
    return tuple(sorted(left_out)), reduced


def _stock(devices: list[Device], held: Collection[DeviceKey], counters: Counters) -> Stock:
    """A device that is held counts even if it is not usable, since it is also counted as taken."""
    taken = [each for each in devices if each.key in held]
    free = [each for each in devices if each.key not in held]
    published = [*(each.profile for each in taken), *_at_once([one for one in free if one.usable], taken, counters)]
    withheld = [each.profile for each in free if not (each.usable or each.consumes)]
    if any(each.consumes for each in taken):
        # The partitions that are held stand in the way of larger ones, which are back once they are freed.
        whole = _at_once([each for each in devices if each.usable and each.consumes], [], counters)
        withheld += (Counter(whole) - Counter(published)).elements()
    return Stock(_counted(published), _counted(withheld), {profile_id(each): each for each in (*published, *withheld)})


def _counted(profiles: Iterable[DeviceProfile]) -> dict[str, int]:
    return dict(sorted(Counter(map(profile_id, profiles)).items()))


def _at_once(free: list[Device], taken: Iterable[Device], counters: Counters) -> Iterator[DeviceProfile]:
    """Yields the free devices that claims can surely have at one time.

    Partitions overlap, and kube-scheduler may give a claim the largest. So the largest are counted, and each stands for
    one of the smaller ones within it. Once that one is held, the next count shows what is left beside it.
    """
    yield from (each.profile for each in free if not each.consumes)
    left: Counter[tuple[str, ...]] = Counter()
    for device in taken:
        left.subtract(device.consumes)
    left.update({name: counters.get(name, 0) for name in {name for each in free for name in each.consumes}})

    def share(device: Device) -> float:
        return sum(amount / max(counters.get(name, 0), 1) for name, amount in device.consumes.items())

    partitions = sorted((each for each in free if each.consumes and _is_within(each, left)), key=share, reverse=True)
    while partitions:
        largest, *others = partitions
        left.subtract(largest.consumes)
        displaced = [each for each in others if not _is_within(each, left)]
        partitions = [each for each in others if _is_within(each, left)]
        parts = {each.profile for each in displaced if _is_within(each, largest.consumes)} - {largest.profile}
        yield replace(largest.profile, parts=tuple(sorted(parts, key=repr)))


def _is_within(device: Device, counters: Counters) -> bool:
    return all(amount <= counters.get(name, 0) for name, amount in device.consumes.items())
