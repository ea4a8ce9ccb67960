"""Samples of the pods that a job's controllers will make, and the key that jobs share if their samples are alike."""

import hashlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import orjson

from reconciler.model.objects import BATCH_JOB, POD, ROLE_LABEL, Manifest, Ref, dig, object_reference
from reconciler.workloads.adapter import Adapter
from reconciler.workloads.live import mapping, maps

_NO_UID = "00000000-0000-0000-0000-000000000000"
_PER_JOB = {"hostname": None, "subdomain": None}
_FREE_TEXT = {"command": None, "args": None, "workingDir": None}
_SWITCH_VALUES = ("true", "false", "enabled", "disabled")
_SET_BY_KUBERNETES = dict.fromkeys(
    f"{prefix}{name}" for prefix in ("", "batch.kubernetes.io/") for name in ("job-name", "controller-uid")
)
"""The labels that the API server adds to the template of a live batch Job."""


class Sample(NamedTuple):
    """A pod like those of one role."""

    role: str
    pod: Manifest
    owner: Manifest | None
    """The reference to its workload that a real pod would have. None for a bare Pod."""


def pod_key(queue: str, workloads: Iterable[tuple[Adapter, Manifest]], labels: Mapping[str, str] | None = None) -> str:
    """A hash of all in a job's pod templates that admission is taken to depend on.

    It leaves out what tells the jobs of a sweep apart: names, commands, paths, env values and the names of ConfigMaps.
    Of the job's `labels`, which its pods are given, only those count that look like a switch for a webhook, as
    `sidecar.istio.io/inject: "true"` does.
    """
    parts: list[object] = [queue]
    if labels:
        parts += sorted(each for each in labels.items() if "/" in each[0] and each[1] in _SWITCH_VALUES)
    for adapter, manifest in workloads:
        for template in adapter.templates(manifest):
            spec = mapping(template.pod.get("spec")) | _PER_JOB
            for field in ("initContainers", "containers"):
                if field in spec:
                    spec[field] = [_without_free_text(each) for each in maps(spec[field])]
            if "volumes" in spec:
                spec["volumes"] = [each.get("name") if "configMap" in each else each for each in maps(spec["volumes"])]
            if metadata := template.pod.get("metadata"):
                parts += mapping(dig(metadata, "labels")) | _SET_BY_KUBERNETES, dig(metadata, "annotations")
            parts += adapter.kind.kind, template.role, template.count > 0, spec
    text = orjson.dumps(parts, default=str, option=orjson.OPT_NON_STR_KEYS)
    return sys.intern(hashlib.blake2s(text, digest_size=8).hexdigest())


def samples(workloads: Iterable[tuple[Adapter, Manifest]]) -> Iterator[Sample]:
    """A pod of each role, with the labels by which its controller would tie it to its workload."""
    for adapter, manifest in workloads:
        name, namespace = manifest["metadata"]["name"], manifest["metadata"]["namespace"]
        tags = dict(adapter.sample_tags(manifest)) | ({"job-name": name} if adapter.kind == BATCH_JOB else {})
        owner = object_reference(Ref(adapter.kind, namespace, name, _NO_UID))
        for template in adapter.templates(manifest):
            if not template.count:
                continue
            metadata = {
                "namespace": namespace,
                "generateName": f"{name}-",
                "labels": {ROLE_LABEL: template.role} | mapping(dig(template.pod, "metadata", "labels")) | tags,
                "annotations": mapping(dig(template.pod, "metadata", "annotations")),
            }
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template.pod["spec"]}
            yield Sample(template.role, pod, None if adapter.kind == POD else owner | {"controller": True})


def _without_free_text(container: Manifest) -> Manifest:
    names = {field: [each.get("name") for each in maps(container.get(field))] for field in ("env", "volumeMounts")}
    return container | _FREE_TEXT | names
