"""Which resource each DeviceClass and each device counts as. A device has one name, so it is never counted twice."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from reconciler.model.devices import OTHER_CLASSES, UNCOUNTED, ClusterDevices, DeviceProfile, Held
from reconciler.model.quantities import UNIT

_NO_ACCELERATORS = ("compute-domain-*.nvidia.com",)
"""The classes that are uncounted unless the Cluster says otherwise. NVIDIA's channels only connect GPUs."""


class DeviceNames:
    """The names in one cluster, given its Cluster's `deviceClasses`."""

    def __init__(self, devices: ClusterDevices, declared: Mapping[str, str]) -> None:
        self._declared, self._classes = declared, devices.classes
        self.lets_others_pass = declared.get(OTHER_CLASSES) == UNCOUNTED
        """Whether a claim is free if its class has no name, or it cannot be read."""
        breadth = Counter(name for each in devices.profiles.values() for name in each.classes)
        named = (name for name in devices.classes if self.of_class(name) not in ("", UNCOUNTED))
        self._ranked = sorted(named, key=lambda name: (-breadth[name], name not in declared, name))
        """The classes that have a name. The first that selects a device names it, so the broadest comes first."""
        names = ((key, self._of_profile(each)) for key, each in devices.profiles.items())
        self.of_profiles = {key: name for key, name in names if name}
        """The resource of each profile that counts as one, by its id."""
        self._profiles = devices.profiles

    def of_class(self, name: str) -> str:
        """The resource that a class itself is given, or UNCOUNTED, or nothing."""
        stated = self._declared.get(name) or (self._classes[name].resource if name in self._classes else "")
        return stated or (UNCOUNTED if any(fnmatchcase(name, each) for each in _NO_ACCELERATORS) else "")

    def amounts(self, counts: Mapping[str, int]) -> dict[str, int]:
        """What these numbers of devices, by profile, come to."""
        result: dict[str, int] = {}
        for key, count in counts.items():
            if name := self.of_profiles.get(key):
                result[name] = result.get(name, 0) + count * UNIT
        return result

    def held(self, held: Iterable[Held]) -> dict[str, int]:
        """What the devices that claims hold come to."""
        counts: Counter[str] = Counter()
        for each in held:
            counts[each.profile or next(self._profiles_of(each.device_class), "")] += each.count
        return {name: amount for name, amount in self.amounts(counts).items() if amount}

    def clashes(self) -> Iterator[tuple[str, str]]:
        """Each class whose devices count under the name of another, with that name."""
        for name in self._ranked:
            others = {self.of_profiles[key] for key in self._profiles_of(name)} - {self.of_class(name)}
            if others:
                yield name, min(others)

    def _profiles_of(self, name: str) -> Iterator[str]:
        return (key for key in sorted(self.of_profiles) if name in self._profiles[key].classes)

    def _of_profile(self, profile: DeviceProfile) -> str:
        classes = (name for each in (profile, *profile.parts) for name in self._ranked if name in each.classes)
        return next(map(self.of_class, classes), "")
