"""Finds the objects of its namespace that a job's pods name, and cannot start without."""

from collections.abc import Iterable, Iterator

from reconciler.model.objects import Manifest, dig
from reconciler.workloads.adapter import Adapter
from reconciler.workloads.live import mapping, maps

NAMED_KINDS = ("ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim")

_MAY_NAME_ONE = (b"onfigMap", b"ecret", b"erviceAccount", b"claimName")
_BY_NAME = {
    "configMap": "ConfigMap",
    "configMapRef": "ConfigMap",
    "configMapKeyRef": "ConfigMap",
    "secret": "Secret",
    "secretRef": "Secret",
    "secretKeyRef": "Secret",
    "persistentVolumeClaim": "PersistentVolumeClaim",
}


def references_of(objects: bytes, workloads: Iterable[tuple[Adapter, Manifest]]) -> tuple[tuple[str, str], ...]:
    """The kind and the name of each such object. `objects` are the same manifests as JSON, which is quick to search."""
    if not any(word in objects for word in _MAY_NAME_ONE):
        return ()
    specs = (mapping(each.pod.get("spec")) for adapter, manifest in workloads for each in adapter.templates(manifest))
    return tuple(sorted({(kind, name) for spec in specs for kind, name in _in_pod(spec) if isinstance(name, str)}))


def _in_pod(spec: Manifest) -> Iterator[tuple[str, object]]:
    yield "ServiceAccount", spec.get("serviceAccountName") or spec.get("serviceAccount")
    yield from (("Secret", each.get("name")) for each in maps(spec.get("imagePullSecrets")))
    sources = maps(spec.get("volumes"))
    sources += [each for volume in sources for each in maps(dig(volume, "projected", "sources"))]
    for container in maps(spec.get("initContainers")) + maps(spec.get("containers")):
        sources += maps(container.get("envFrom"))
        sources += (mapping(each.get("valueFrom")) for each in maps(container.get("env")))
    for source in sources:
        for field in source.keys() & _BY_NAME.keys():
            named = mapping(source[field])
            yield _BY_NAME[field], named.get("name") or named.get("secretName") or named.get("claimName")
