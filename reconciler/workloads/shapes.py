"""Reduces a pod spec to what scheduling needs: its requests, and the rules for the nodes that it may run on."""

from functools import lru_cache

import orjson

from reconciler.model.objects import Manifest, dig
from reconciler.model.pods import Container, NodeRules, PodShape, Requirement, Toleration, amounts
from reconciler.model.quantities import parse_resources
from reconciler.workloads.claims import pod_claims
from reconciler.workloads.live import maps

REQUIRED_AFFINITY = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")


def shape_of(spec: Manifest) -> PodShape:
    """The shape of a pod spec. Equal shapes are one object."""
    inits = [_container(container, init=True) for container in spec.get("initContainers") or ()]
    shape = PodShape(
        containers=(*inits, *(_container(container, init=False) for container in spec.get("containers") or ())),
        pod_requests=amounts(parse_resources(dig(spec, "resources", "requests"))),
        pod_limits=amounts(parse_resources(dig(spec, "resources", "limits"))),
        overhead=amounts(parse_resources(spec.get("overhead"))),
        runtime_class=spec.get("runtimeClassName"),
        rules=rules_of(spec),
        claims=pod_claims(spec) if "resourceClaims" in spec else (),
        priority_class=str(spec.get("priorityClassName") or ""),
        has_deadline=spec.get("activeDeadlineSeconds") is not None,
        crosses_namespaces="affinity" in spec and _crosses_namespaces(spec["affinity"]),
    )
    return _interned(shape)


def rules_of(spec: Manifest) -> NodeRules:
    """A pod spec's node selector, required node affinity and tolerations."""
    return NodeRules(
        selector=tuple(sorted((spec.get("nodeSelector") or {}).items())),
        affinity=tuple(_term(term) for term in dig(spec, *REQUIRED_AFFINITY) or ()),
        tolerations=tuple(
            Toleration(t.get("key") or "", t.get("operator") or "Equal", t.get("value") or "", t.get("effect") or "")
            for t in spec.get("tolerations") or ()
        ),
    )


def _container(container: Manifest, *, init: bool) -> Container:
    sidecar = init and container.get("restartPolicy") == "Always"
    return _parsed(orjson.dumps(container.get("resources"), default=str, option=orjson.OPT_NON_STR_KEYS), init, sidecar)


@lru_cache(maxsize=8192)
def _parsed(text: bytes, init: bool, sidecar: bool) -> Container:
    """What a container asks for, from its `resources` as JSON. Many pods have the same, so each is parsed once.

    As in Kubernetes, a limit stands in for a request that is left out.
    """
    resources = orjson.loads(text)
    limits, requests = parse_resources(dig(resources, "limits")), parse_resources(dig(resources, "requests"))
    return Container(amounts(limits | requests), init, sidecar, amounts(limits))


def _crosses_namespaces(affinity: object) -> bool:
    """Whether a term of a pod's affinity or anti-affinity to other pods names or selects namespaces."""
    terms = []
    for kind in ("podAffinity", "podAntiAffinity"):
        terms += maps(dig(affinity, kind, "requiredDuringSchedulingIgnoredDuringExecution"))
        preferred = maps(dig(affinity, kind, "preferredDuringSchedulingIgnoredDuringExecution"))
        terms += (dig(each, "podAffinityTerm") for each in preferred)
    return any(dig(term, "namespaces") or dig(term, "namespaceSelector") is not None for term in terms)


def _term(term: Manifest) -> tuple[Requirement, ...]:
    """The requirements of one term of a node affinity."""
    return tuple(
        Requirement(rule["key"], rule["operator"], tuple(rule.get("values") or ()), on_field=part == "matchFields")
        for part in ("matchExpressions", "matchFields")
        for rule in term.get(part) or ()
    )


@lru_cache(maxsize=8192)
def _interned(shape: PodShape) -> PodShape:
    """The one copy of all shapes that are equal to this. A backlog has many jobs and few shapes."""
    return shape
