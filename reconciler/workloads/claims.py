"""Reads what pods, ResourceClaims and their templates ask for. Each function takes any value, checked or not."""

from collections.abc import Sequence
from dataclasses import replace

from reconciler.model.claims import CLAIM_TEMPLATE, RESOURCE_CLAIM, ClaimSpec, DeviceConstraint, DeviceRequest, PodClaim
from reconciler.model.objects import Manifest, dig
from reconciler.model.pods import PodSet, amounts
from reconciler.model.quantities import parse_resources
from reconciler.workloads.live import mapping, maps, text


def pod_claims(spec: Manifest) -> tuple[PodClaim, ...]:
    """The claims of a pod spec. A ResourceClaim that it names twice is one claim."""
    entries = maps(spec.get("resourceClaims"))
    shared = dict.fromkeys(text(each["resourceClaimName"]) for each in entries if each.get("resourceClaimName"))
    own = [text(each.get("resourceClaimTemplateName")) for each in entries if not each.get("resourceClaimName")]
    return (*(PodClaim(name) for name in own if name), *(PodClaim(name, shared=True) for name in shared))


def claim_spec(spec: object) -> ClaimSpec:
    """What the `spec` of a ResourceClaim asks for, or the `spec.spec` of a template."""
    requests = maps(dig(spec, "devices", "requests"))
    names = [text(each.get("name")) for each in requests]
    return ClaimSpec(
        requests=tuple(
            tuple(map(_request, maps(each.get("firstAvailable")) or [mapping(each.get("exactly")) or each]))
            for each in requests
        ),
        constraints=tuple(_constraint(each, names) for each in maps(dig(spec, "devices", "constraints"))),
    )


def expressions(holder: object) -> tuple[str, ...]:
    """The CEL expressions in the `selectors` of a request, or of a DeviceClass's spec."""
    return tuple(text(dig(each, "cel", "expression")) for each in maps(dig(holder, "selectors")))


def with_own_claims(pod_sets: tuple[PodSet, ...], manifests: Sequence[Manifest]) -> tuple[PodSet, ...]:
    """The pod sets, in which each claim that is among a job's own objects has that object's spec."""
    specs = {
        PodClaim(each["metadata"]["name"], shared=each["kind"] == RESOURCE_CLAIM.kind): claim_spec(
            each["spec"] if each["kind"] == RESOURCE_CLAIM.kind else each["spec"]["spec"]
        )
        for each in manifests
        if each["kind"] in (RESOURCE_CLAIM.kind, CLAIM_TEMPLATE.kind)
    }
    if not specs:
        return pod_sets
    claims = (tuple(replace(claim, spec=specs.get(claim)) for claim in each.shape.claims) for each in pod_sets)
    return tuple(
        replace(each, shape=replace(each.shape, claims=own)) for each, own in zip(pod_sets, claims, strict=True)
    )


def _request(request: Manifest) -> DeviceRequest:
    return DeviceRequest(
        device_class=text(request.get("deviceClassName")),
        count=None if request.get("allocationMode") == "All" else max(1, int(request.get("count") or 1)),
        selectors=expressions(request),
        capacity=amounts(parse_resources(dig(request, "capacity", "requests"))),
        admin_access=bool(request.get("adminAccess")),
    )


def _constraint(constraint: Manifest, names: Sequence[str]) -> DeviceConstraint:
    """A constraint. One that names a single alternative, as `REQUEST/ALTERNATIVE`, is taken to bind them all."""
    named = {text(each).partition("/")[0] for each in constraint.get("requests") or ()}
    bound = tuple(index for index, name in enumerate(names) if name in named or not named)
    attribute = constraint.get("matchAttribute")
    return DeviceConstraint(text(attribute or constraint.get("distinctAttribute")), bound, distinct=not attribute)
