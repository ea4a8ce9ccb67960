"""Checks the spec of a ResourceClaim, or of a template for one, that a job brings along."""

from collections.abc import Iterator

from reconciler.model.claims import CLAIM_TEMPLATE, MOST_DEVICES
from reconciler.model.device_selectors import BadSelector, check
from reconciler.model.objects import Manifest, dig
from reconciler.model.quantities import parse_resources
from reconciler.specs.pod_schema import claim_schema_problems
from reconciler.specs.problems import Path, Problem

_EXAMPLE = "exactly: {deviceClassName: gpu.nvidia.com}"


def claim_problems(manifest: Manifest) -> list[Problem]:
    """What is wrong with such an object, whose envelope has been checked."""
    if problems := claim_schema_problems(manifest["kind"], manifest["spec"]):
        return [Problem(("spec", *each.path), each.message) for each in problems]
    spec: Path = ("spec", "spec") if manifest["kind"] == CLAIM_TEMPLATE.kind else ("spec",)
    requests = dig(manifest, *map(str, spec), "devices", "requests")
    if not requests:
        return [Problem(("spec",), f"it asks for no device. Add {'.'.join(map(str, spec))}.devices.requests")]
    if len(requests) > MOST_DEVICES:
        return [Problem((*spec, "devices", "requests"), f"a claim can have {MOST_DEVICES} requests. Use fewer")]
    paths = (((*spec, "devices", "requests", index), each or {}) for index, each in enumerate(requests))
    return [problem for path, request in paths for problem in _request_problems(path, request)]


def _request_problems(path: Path, request: Manifest) -> Iterator[Problem]:
    if not request.get("name"):
        yield Problem(path, "the request has no name. Add one")
    if bool(request.get("exactly")) == bool(request.get("firstAvailable")):
        yield Problem(path, f"a request needs either exactly or firstAvailable. Write it like {_EXAMPLE}")
    elif request.get("exactly"):
        yield from _devices_problems((*path, "exactly"), request["exactly"])
    else:
        for index, each in enumerate(request["firstAvailable"]):
            yield from _devices_problems((*path, "firstAvailable", index), each or {})


def _devices_problems(path: Path, request: Manifest) -> Iterator[Problem]:
    if not request.get("deviceClassName"):
        yield Problem(path, "the request has no deviceClassName. Add one")
    mode, count = request.get("allocationMode") or "ExactCount", request.get("count")
    if mode not in ("ExactCount", "All"):
        yield Problem((*path, "allocationMode"), "allocationMode must be ExactCount or All")
    elif count is not None and mode == "All":
        yield Problem((*path, "count"), "count does not go with allocationMode: All. Remove one of them")
    elif count is not None and not 1 <= count <= MOST_DEVICES:
        yield Problem((*path, "count"), f"count must be from 1 to {MOST_DEVICES}, the most that a claim can have")
    try:
        parse_resources(dig(request, "capacity", "requests"))
    except ValueError as error:
        yield Problem((*path, "capacity", "requests"), str(error))
    for index, selector in enumerate(request.get("selectors") or ()):
        try:
            check(dig(selector, "cel", "expression") or "")
        except BadSelector as error:
            yield Problem((*path, "selectors", index, "cel", "expression"), f"the selector cannot be used: {error}")
