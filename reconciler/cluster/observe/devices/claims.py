"""Reads ResourceClaims and their templates."""

from typing import NamedTuple

from reconciler.cluster.observe.devices.slices import DeviceKey
from reconciler.model.claims import ClaimSpec
from reconciler.model.devices import FOR_EXTENDED_RESOURCES
from reconciler.model.objects import OWNER_LABEL, POD, Manifest, dig
from reconciler.workloads.claims import claim_spec
from reconciler.workloads.live import maps


class ClaimView(NamedTuple):
    """What the cache keeps of one ResourceClaim."""

    uid: str
    spec: ClaimSpec
    devices: tuple[DeviceKey, ...]
    """The devices that it holds. Administrative access holds none."""
    pods: tuple[str, ...]
    """The names of the pods that it is reserved for, or was made for."""
    for_one_pod: bool
    as_resource: bool
    """kube-scheduler has made it for the extended resources of a pod."""
    is_companion: bool


def claim_view(owner: str, manifest: Manifest) -> ClaimView:
    metadata = manifest["metadata"]
    results = maps(dig(manifest, "status", "allocation", "devices", "results"))
    owners = [each["name"] for each in maps(metadata.get("ownerReferences")) if each.get("kind") == POD.kind]
    users = [each["name"] for each in maps(dig(manifest, "status", "reservedFor")) if each.get("resource") == "pods"]
    is_companion = _is_companion(owner, manifest)
    return ClaimView(
        uid=metadata["uid"],
        spec=claim_spec(manifest.get("spec")),
        devices=tuple(
            (each["driver"], each["pool"], each["device"]) for each in results if not each.get("adminAccess")
        ),
        pods=tuple(sorted({*owners, *users})),
        for_one_pod=bool(owners) and not is_companion,
        as_resource=dig(metadata, "annotations", FOR_EXTENDED_RESOURCES) == "true",
        is_companion=is_companion,
    )


def template_view(owner: str, manifest: Manifest) -> ClaimSpec | None:
    """Returns what a template asks for, or None for a job's companion, which comes and goes with that job."""
    return None if _is_companion(owner, manifest) else claim_spec(dig(manifest, "spec", "spec"))


def _is_companion(owner: str, manifest: Manifest) -> bool:
    return bool(dig(manifest, "metadata", "labels", OWNER_LABEL) == owner)
