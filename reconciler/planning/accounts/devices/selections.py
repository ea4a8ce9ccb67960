"""Which devices can serve a request, and what the request therefore costs."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from reconciler.model.claims import MOST_DEVICES, DeviceRequest
from reconciler.model.device_selectors import BadSelector, check, names_property, serves
from reconciler.model.devices import UNCOUNTED, ClusterDevices, DeviceProfile
from reconciler.model.quantities import SELECTION, UNIT
from reconciler.model.snapshot import Node
from reconciler.planning.accounts.devices.names import DeviceNames


class Uncountable(Exception):
    """A claim cannot be counted. The message says why, and what to do."""

    def __init__(self, message: str, *, is_error: bool = True) -> None:
        """`is_error` is false where the claim may be right, and the cluster has yet to get something."""
        super().__init__(message)
        self.is_error = is_error


class Selection(NamedTuple):
    """The devices that a pod can be given, among those that count as one resource.

    Where those are not all that nodes have, placement treats the selection as a further resource.
    """

    resource: str
    groups: tuple[tuple[str, ...], ...]
    """Sets of profiles. A pod's devices must all be of one set."""
    plain: bool = False
    """The pod asks for the extended resource, so a device plug-in serves it too."""

    @property
    def name(self) -> str:
        words = "that it can have without a claim" if self.plain else "that its claim selects"
        return f"{self.resource} {words}{SELECTION}{hashlib.blake2s(repr(self).encode(), digest_size=8).hexdigest()}"

    def on(self, node: Node) -> int:
        """How much of it a node has, whose devices have been added to it."""
        if self.plain and self.resource not in node.through_dra:
            return node.allocatable.get(self.resource, 0)
        return min(self.among(node.published), node.allocatable.get(self.resource, 0))

    def among(self, counts: Mapping[str, int]) -> int:
        """How much of it is among these numbers of devices, by profile."""
        return UNIT * max((sum(n for key, n in counts.items() if key in group) for group in self.groups), default=0)


class Selector:
    """Finds the selections of one cluster's requests."""

    def __init__(self, devices: ClusterDevices, names: DeviceNames, nodes: Iterable[Node]) -> None:
        """`nodes` has a node of each kind."""
        self._devices, self._names, self._nodes = devices, names, tuple(nodes)

    def priced(self, alternatives: Sequence[DeviceRequest], alike_in: Sequence[str]) -> tuple[Selection, int] | None:
        """A request's selection and its amount, or None if it is uncounted. Its devices must agree in `alike_in`.

        kube-scheduler chooses among the alternatives, so the amount is that of the largest.
        """
        found = [each for request in alternatives if (each := self._priced(request, alike_in))]
        if not found:
            return None
        resources = sorted({selection.resource for selection, _ in found})
        if len(resources) > 1:
            raise Uncountable(f"its firstAvailable may get {' or '.join(resources)}. Ask for one of them")
        groups = sorted({group for selection, _ in found for group in selection.groups})
        return Selection(resources[0], tuple(groups)), max(amount for _, amount in found)

    def plain(self, resource: str) -> Selection:
        """The selection of a pod that asks for an extended resource. Only the class that states that name serves it."""
        serving = {name for name, each in self._devices.classes.items() if each.resource == resource}
        keys = (key for key, each in self._devices.profiles.items() if serving.intersection(each.classes))
        return Selection(
            resource, (tuple(sorted(k for k in keys if self._names.of_profiles.get(k) == resource)),), True
        )

    def _priced(self, request: DeviceRequest, alike_in: Sequence[str]) -> tuple[Selection, int] | None:
        resource = self._resource(request.device_class)
        if resource == UNCOUNTED:
            return None
        if request.admin_access:
            raise Uncountable("its adminAccess reaches devices that other jobs hold. Remove it")
        if (request.count or 0) > MOST_DEVICES:
            raise Uncountable(f"its count is above the {MOST_DEVICES} devices that a claim can have. Lower it")
        matching = self._matching(request, alike_in)
        if matching and not any(each.local for each in matching.values()):
            raise Uncountable(
                f'the devices of DeviceClass "{request.device_class}" belong to no single node. To let such claims '
                f"pass, give the class as {UNCOUNTED} under the Cluster's deviceClasses"
            )
        names = {self._names.of_profiles.get(key, "") for key in matching} - {""}
        resource = resource if resource in names or not names else min(names)
        groups: dict[object, list[str]] = {}
        for key, profile in sorted(matching.items()):
            values = [each for each in profile.properties if each[0] in alike_in]
            if self._names.of_profiles.get(key) == resource and len(values) == len(set(alike_in)):
                groups.setdefault(tuple(values), []).append(key)
        selection = Selection(resource, tuple(sorted(map(tuple, groups.values()))))
        return selection, request.count * UNIT if request.count else self._all(selection)

    def _resource(self, name: str) -> str:
        """The resource of a class, or UNCOUNTED. One with no name takes that of its devices, if they all have one."""
        own, devices = self._names.of_class(name), self._devices
        if own == UNCOUNTED:
            return own
        found = {
            self._names.of_profiles.get(key, "")
            for key, profile in devices.profiles.items()
            if any(name in each.classes for each in (profile, *profile.parts))
        }
        if not own and not any(found) and self._names.lets_others_pass:
            return UNCOUNTED
        if devices.unreadable:
            raise Uncountable(devices.unreadable, is_error=False)
        if name not in devices.classes:
            raise Uncountable(f'the cluster has no DeviceClass "{name}". Install its driver', is_error=False)
        if devices.classes[name].trouble and not found:
            trouble = devices.classes[name].trouble
            raise Uncountable(f'a selector of DeviceClass "{name}" cannot be evaluated: {trouble}', is_error=False)
        if not own and (len(found) != 1 or "" in found):
            raise Uncountable(
                f'DeviceClass "{name}" counts as no resource. Give it one under the Cluster\'s deviceClasses, like '
                f"{{{name}: nvidia.com/gpu}}, or {{{name}: {UNCOUNTED}}} if no quota is to count it"
            )
        return own or min(found)

    def _matching(self, request: DeviceRequest, alike_in: Sequence[str]) -> dict[str, DeviceProfile]:
        """The profiles that can serve a request, by id. For one that serves through a partition, it is that one's."""
        for name in self._devices.left_out:
            if name in alike_in or any(names_property(each, name) for each in request.selectors):
                raise Uncountable(f"it depends on {name}, which has too many values to keep. Select by another")
        try:
            for expression in request.selectors:
                check(expression)
            serving = (
                (key, next((each for each in (profile, *profile.parts) if serves(each, request)), None))
                for key, profile in self._devices.profiles.items()
            )
            return {key: each for key, each in serving if each}
        except BadSelector as error:
            raise Uncountable(f"a selector cannot be evaluated: {error}") from None

    def _all(self, selection: Selection) -> int:
        """The amount of `allocationMode: All`: the most that any node has, which keeps the pod off smaller ones."""
        most = max((selection.among(node.published) for node in self._nodes), default=0)
        if not most:
            raise Uncountable("it asks for all devices of a node, and no node has any that match", is_error=False)
        return most
