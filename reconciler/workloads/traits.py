"""Reads the traits of pods, and the nodes of a volume, from manifests. A field that makes no sense is left out."""

from collections.abc import Iterator, Mapping

from reconciler.model.objects import ATTEMPT_LABELS, Manifest, dig
from reconciler.model.pod_traits import VARIES, AntiAffinityTerm, HostPort, Labels, PodTraits, hashed
from reconciler.model.pods import Requirement
from reconciler.model.volume_nodes import ZONE_LABELS, VolumeNodes
from reconciler.workloads.adapter import Adapter, Template
from reconciler.workloads.live import mapping, maps, number, text

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_ALL_ADDRESSES = "0.0.0.0"
_ZONE_SEPARATOR = "__"


def traits_of(adapter: Adapter, manifest: Manifest, to_come: Mapping[str, str] | None = None) -> tuple[PodTraits, ...]:
    """The traits of each role of a workload. Of a role with several templates, as a Workflow has, the first counts.

    `to_come` are the job's labels that its pods are given as it starts.
    """
    claims, found = adapter.added_claims(manifest), {}
    for template in adapter.templates(manifest):
        if template.count and template.role not in found:
            found[template.role] = _of_role(adapter, manifest, template, claims, to_come or {})
    return tuple(found.values())


def traits_of_pod(pod: Manifest) -> PodTraits:
    """What one live pod means for the pods that are placed beside it."""
    metadata, spec = pod["metadata"], mapping(pod.get("spec"))
    return PodTraits(
        labels=hashed_labels(mapping(metadata.get("labels"))),
        ports=host_ports(spec),
        anti_affinity=anti_affinity(spec),
        namespace=metadata.get("namespace", ""),
        of_daemon_set=any(each.get("kind") == "DaemonSet" for each in metadata.get("ownerReferences") or ()),
    )


def hashed_labels(labels: Mapping[str, object]) -> Labels:
    return tuple(sorted([(str(key), hashed(str(value))) for key, value in labels.items()]))


def host_ports(spec: Manifest, added: int = 0) -> tuple[HostPort, ...]:
    """The ports of its node that a pod takes. `added` is a container's port that its controller adds, or 0.

    On the node's own network, every port of a container is one. An init container's count only if it is a sidecar.
    """
    sidecars = [each for each in maps(spec.get("initContainers")) if each.get("restartPolicy") == "Always"]
    stated = [port for each in (*sidecars, *maps(spec.get("containers"))) for port in maps(each.get("ports"))]
    is_on_host = spec.get("hostNetwork") is True
    ports = {HostPort(added)} if added and is_on_host else set()
    for each in stated:
        if port := number(each.get("hostPort"), 0) or (number(each.get("containerPort"), 0) if is_on_host else 0):
            ip = text(each.get("hostIP"))
            ports.add(HostPort(port, text(each.get("protocol")) or "TCP", "" if ip == _ALL_ADDRESSES else ip))
    return tuple(sorted(ports))


def anti_affinity(spec: Manifest) -> tuple[AntiAffinityTerm, ...]:
    """The terms of a pod's required anti-affinity. One with no `labelSelector` selects no pod, and is left out."""
    if "affinity" not in spec:
        return ()
    return tuple(
        AntiAffinityTerm(
            topology=term["topologyKey"],
            selector=selector,
            namespaces=tuple(sorted(_words(term.get("namespaces")))),
            namespace_selector=_selector(term.get("namespaceSelector")),
            match_keys=_words(term.get("matchLabelKeys")),
            mismatch_keys=_words(term.get("mismatchLabelKeys")),
        )
        for term in maps(dig(spec, "affinity", "podAntiAffinity", _REQUIRED))
        if text(term.get("topologyKey")) and (selector := _selector(term.get("labelSelector"))) is not None
    )


def claims_of(spec: Manifest) -> list[str]:
    """The names of the PersistentVolumeClaims in a pod's volumes."""
    names = (text(dig(each, "persistentVolumeClaim", "claimName")) for each in maps(spec.get("volumes")))
    return list(filter(None, names))


def volume_nodes(volume: Manifest) -> VolumeNodes | None:
    """The nodes that can reach a PersistentVolume, or None if all can."""
    stated = maps(dig(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms"))
    # kube-scheduler matches a volume against a node's labels alone, so a term with only `matchFields` suits every node.
    if any(term.get("matchFields") and not term.get("matchExpressions") for term in stated):
        stated = []
    affinity = tuple(terms for term in stated if (terms := tuple(_expressions(term))))
    labels, zones = mapping(dig(volume, "metadata", "labels")), []
    for key in ZONE_LABELS:
        values = text(labels.get(key)).split(_ZONE_SEPARATOR)
        if all(values):
            zones.append(Requirement(key, "In", tuple(values)))
    return VolumeNodes(affinity, tuple(zones)) if affinity or zones else None


def _of_role(
    adapter: Adapter, manifest: Manifest, template: Template, claims: list[str], to_come: Mapping[str, str]
) -> PodTraits:
    spec = mapping(dig(template.pod, "spec"))
    labels = adapter.added_labels(manifest, template)
    labels = {**to_come, **mapping(dig(template.pod, "metadata", "labels")), **labels}
    stated = anti_affinity(spec)
    terms = tuple(term for term in stated if not _tells_its_pods_apart(term, labels))
    return PodTraits(
        role=template.role,
        labels=hashed_labels({key: value for key, value in labels.items() if key not in ATTEMPT_LABELS}),
        ports=host_ports(spec, adapter.added_port(template)),
        anti_affinity=terms,
        claims=tuple(sorted({*claims, *claims_of(spec)})),
        has_unseen_rules=len(terms) < len(stated) or _has_other_rules(spec),
    )


def _tells_its_pods_apart(term: AntiAffinityTerm, labels: Mapping[str, object]) -> bool:
    """Whether a term goes by the value of a label that differs among the pods of one role."""
    compared = (*(each.key for each in term.selector if each.values), *term.match_keys, *term.mismatch_keys)
    return any(labels.get(key) == VARIES for key in compared)


def _has_other_rules(spec: Manifest) -> bool:
    """Whether a pod has a required pod affinity, or a spread constraint that kube-scheduler must keep."""
    spread = maps(spec.get("topologySpreadConstraints"))
    is_spread = any(each.get("whenUnsatisfiable") != "ScheduleAnyway" for each in spread)
    return is_spread or bool(dig(spec, "affinity", "podAffinity", _REQUIRED))


def _selector(selector: object) -> tuple[Requirement, ...] | None:
    """The requirements of a label selector, with hashed values. None if there is no selector."""
    if not isinstance(selector, dict):
        return None
    equal = [Requirement(key, "In", (value,)) for key, value in hashed_labels(mapping(selector.get("matchLabels")))]
    others = (Requirement(each.key, each.operator, tuple(map(hashed, each.values))) for each in _expressions(selector))
    return (*equal, *others)


def _expressions(holder: Manifest) -> Iterator[Requirement]:
    for each in maps(holder.get("matchExpressions")):
        yield Requirement(text(each.get("key")), text(each.get("operator")), _words(each.get("values")))


def _words(value: object) -> tuple[str, ...]:
    return tuple(map(str, value)) if isinstance(value, list) else ()
