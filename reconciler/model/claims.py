"""What pods ask for through Dynamic Resource Allocation: ResourceClaims, and the templates that they are made from."""

from dataclasses import dataclass
from functools import lru_cache

from reconciler.model.objects import Kind
from reconciler.model.quantities import UNIT, larger, total

RESOURCE_API = "resource.k8s.io/v1"
RESOURCE_CLAIM = Kind(RESOURCE_API, "ResourceClaim", "resourceclaims")
CLAIM_TEMPLATE = Kind(RESOURCE_API, "ResourceClaimTemplate", "resourceclaimtemplates")
DEVICES_OF_CLASS = ".deviceclass.resource.k8s.io/devices"
"""What follows the name of a DeviceClass in the limit by which a ResourceQuota counts its devices."""
MOST_DEVICES = 32
"""How many devices Kubernetes lets one claim have."""


@dataclass(frozen=True, slots=True)
class DeviceRequest:
    """A request for devices of one DeviceClass. It is stored in the snapshot."""

    device_class: str
    count: int | None = 1
    """None stands for `allocationMode: All`, which takes every device of a node that matches."""
    selectors: tuple[str, ...] = ()
    """The CEL expressions that a device must meet, beside those of its class."""
    capacity: tuple[tuple[str, int], ...] = ()
    """The least that a device must have of each of these capacities, in thousandths."""
    admin_access: bool = False


@dataclass(frozen=True, slots=True)
class DeviceConstraint:
    """A rule for the devices of one claim together. It is stored in the snapshot."""

    attribute: str
    requests: tuple[int, ...]
    """The positions in the claim of the requests that it binds."""
    distinct: bool = False
    """The devices must all differ in the attribute. Otherwise they must all agree in it."""


@dataclass(frozen=True, slots=True)
class ClaimSpec:
    """What one ResourceClaim asks for. It is stored in the snapshot."""

    requests: tuple[tuple[DeviceRequest, ...], ...] = ()
    """Each request as its alternatives. Only one with `firstAvailable` has several."""
    constraints: tuple[DeviceConstraint, ...] = ()
    node: str = ""
    """For a ResourceClaim that is allocated already, the node that has its devices."""


@dataclass(frozen=True, slots=True)
class PodClaim:
    """One entry of a pod's `resourceClaims`. It is stored in the snapshot."""

    name: str
    """The name of the ResourceClaimTemplate, or of the ResourceClaim."""
    shared: bool = False
    """It names a ResourceClaim, whose devices all its pods share. From a template, each pod gets a claim of its own."""
    spec: ClaimSpec | None = None
    """What it asks for, if the job brings the object from Git."""

    @property
    def kind(self) -> Kind:
        return RESOURCE_CLAIM if self.shared else CLAIM_TEMPLATE

    def __str__(self) -> str:
        return f'{self.kind.kind} "{self.name}"'


@lru_cache(maxsize=1024)
def quota_use(spec: ClaimSpec) -> tuple[tuple[str, int], ...]:
    """What a claim counts for in a ResourceQuota. Kubernetes counts the most that each request could get of a class."""
    uses = []
    for alternatives in spec.requests:
        most: dict[str, int] = {}
        for each in alternatives:
            most = larger(most, {each.device_class + DEVICES_OF_CLASS: (each.count or MOST_DEVICES) * UNIT})
        uses.append(most)
    return tuple(sorted(total(uses).items()))
