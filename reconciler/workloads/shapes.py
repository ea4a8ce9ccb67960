"""Reduces a pod spec to what scheduling needs: its requests, and the rules for the nodes that it may run on."""

from functools import lru_cache

from reconciler.model.objects import Manifest, dig
from reconciler.model.pods import Amounts, Container, NodeRules, PodShape, Requirement, Toleration, amounts
from reconciler.model.quantities import parse_resources

REQUIRED_AFFINITY = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")


def shape_of(spec: Manifest) -> PodShape:
    """The shape of a pod spec. Equal shapes are one object."""
    inits = [
        Container(_requests(container), init=True, sidecar=container.get("restartPolicy") == "Always")
        for container in spec.get("initContainers") or ()
    ]
    shape = PodShape(
        containers=(*inits, *(Container(_requests(container)) for container in spec.get("containers") or ())),
        pod_requests=amounts(parse_resources(dig(spec, "resources", "requests"))),
        pod_limits=amounts(parse_resources(dig(spec, "resources", "limits"))),
        overhead=amounts(parse_resources(spec.get("overhead"))),
        runtime_class=spec.get("runtimeClassName"),
        rules=rules_of(spec),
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


def _requests(container: Manifest) -> Amounts:
    """A container's requests. As in Kubernetes, a limit stands in for a request that is left out."""
    resources = container.get("resources")
    limits, requests = dig(resources, "limits"), dig(resources, "requests")
    return amounts(parse_resources(limits) | parse_resources(requests))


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
