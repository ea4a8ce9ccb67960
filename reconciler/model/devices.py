"""The devices that drivers publish through Dynamic Resource Allocation, and who holds them.

Devices that are alike are described once, as a profile. Nodes and pods only count profiles, by their ids. Which
resource a device counts as is left to planning, since a Cluster in Git has a say in that.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from reconciler.model.claims import RESOURCE_API, ClaimSpec
from reconciler.model.objects import Kind

DEVICE_CLASS = Kind(RESOURCE_API, "DeviceClass", "deviceclasses", namespaced=False)
RESOURCE_SLICE = Kind(RESOURCE_API, "ResourceSlice", "resourceslices", namespaced=False)
FOR_EXTENDED_RESOURCES = "resource.kubernetes.io/extended-resource-claim"
"""The annotation of a claim that kube-scheduler has made for the extended resources of a pod."""

UNCOUNTED = "uncounted"
"""What a Cluster's `deviceClasses` gives in place of a resource, for a class whose claims are to be free."""
OTHER_CLASSES = "*"
"""The key in `deviceClasses` for every class that has no name, and for the claims that cannot be read."""

Property = tuple[str, str, str]
"""An attribute or a capacity of a device: its name with the domain, its type, and its value as JSON."""
CAPACITY = "capacity"
"""The type of a property that is a capacity. Those of attributes are Kubernetes' own, such as `int` and `version`."""


@dataclass(frozen=True, slots=True)
class DeviceProfile:
    """All that a selector can see of a device. It is stored in the snapshot."""

    driver: str
    properties: tuple[Property, ...] = ()
    shareable: bool = False
    """Several claims can have the device at once."""
    classes: tuple[str, ...] = ()
    """The DeviceClasses that select it."""
    local: bool = True
    """It belongs to one node."""
    parts: tuple["DeviceProfile", ...] = ()
    """The smaller partitions that a claim could get in its place."""


@dataclass(frozen=True, slots=True)
class DeviceClass:
    """What is kept of a DeviceClass, once its selectors have been applied. It is stored in the snapshot."""

    resource: str = ""
    """Its `extendedResourceName`, unless another class has a better right to that name."""
    trouble: str = ""
    """Why its selectors could not be evaluated for some device, which then counts as not selected."""


@dataclass(frozen=True, slots=True, order=True)
class Held:
    """Devices that claims hold. It is stored in the snapshot."""

    profile: str
    count: int = 1
    as_resource: bool = False
    """The pod asked for them as an extended resource, so they are among its requests already."""
    device_class: str = ""
    """The class that was asked for, in place of the profile, where the claim's allocation has not been seen."""


@dataclass(frozen=True, slots=True)
class ClusterDevices:
    """One cluster's devices and claims. It is stored in the snapshot."""

    profiles: Mapping[str, DeviceProfile] = field(default_factory=dict)
    left_out: tuple[str, ...] = ()
    """The properties that the profiles lack, because they tell too many devices apart, as a UUID does."""
    classes: Mapping[str, DeviceClass] = field(default_factory=dict)
    templates: Mapping[str, ClaimSpec] = field(default_factory=dict)
    claims: Mapping[str, ClaimSpec] = field(default_factory=dict)
    """These two are by `NAMESPACE/NAME`. They lack what is made for a single pod, and what a job has brought along."""
    foreign: Mapping[str, tuple[Held, ...]] = field(default_factory=dict)
    """What is held by other claims than those of the workloads' pods, by the name of the node in its own cluster."""
    unreadable: str = ""
    """Why the cluster tells nothing of devices, if it does not."""


def full_name(name: str, driver: str) -> str:
    """The name of an attribute or a capacity with its domain, which is the driver's unless it states one."""
    return name if "/" in name else f"{driver}/{name}"
