"""Packs a job's `files` into a ConfigMap, and mounts that in its pods."""

import base64
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import orjson

from reconciler.model.files import FileItem, FilesConfigMap, JobFiles
from reconciler.model.objects import Manifest, dig
from reconciler.specs.problems import Invalid, Path, Problem
from reconciler.workloads.adapter import Adapter
from reconciler.workloads.live import maps
from reconciler.workloads.merging import MAIN

WORKSPACE = "/workspace"
_VOLUME = "reconciler-files"
_NOT_IN_A_KEY = re.compile(r"[^-._a-zA-Z0-9]")
_MAX_KEY = 253
_WITHOUT_POD_TEMPLATES = ("SparkApplication", "TrainJob", "Workflow")

Workloads = Sequence[tuple[Adapter, Manifest]]


class File(NamedTuple):
    """What one file holds."""

    content: bytes
    is_executable: bool


def packed(files: Mapping[str, File]) -> JobFiles:
    """These files, given by their paths in /workspace, as a ConfigMap holds them."""
    items, digest = [], hashlib.sha256()
    fields: dict[str, dict[str, str]] = {}
    for path, (content, is_executable) in sorted(files.items()):
        items.append(FileItem(path, _key(path), is_executable))
        digest.update(b"%b\0%d\0%d\0%b" % (path.encode(), is_executable, len(content), content))
        text = _as_text(content)
        if text is None:
            fields.setdefault("binaryData", {})[items[-1].key] = base64.b64encode(content).decode()
        else:
            fields.setdefault("data", {})[items[-1].key] = text
    # orjson's result keeps the spare capacity of its buffer.
    as_json = bytes(memoryview(orjson.dumps(fields)))
    return JobFiles(digest.hexdigest()[:32], tuple(items), tuple(each.path for each in items), as_json)


def _key(path: str) -> str:
    """The path itself if a ConfigMap takes that as a key, and otherwise a likeness of it that ends in its hash."""
    plain = _NOT_IN_A_KEY.sub("_", path)
    if plain == path and len(path) <= _MAX_KEY:
        return path
    return f"{plain[-200:].lstrip('.')}-{hashlib.sha256(path.encode()).hexdigest()[:16]}"


def _as_text(content: bytes) -> str | None:
    """The content if it is text. JSON takes six bytes for a control character, and a request may have only 3 MiB."""
    try:
        text = content.decode()
    except UnicodeDecodeError:
        return None
    return text if "\0" not in text and len(orjson.dumps(text)) <= 2 * len(content) + 16 else None


def config_map_for(job_name: str, files: JobFiles) -> FilesConfigMap:
    """The ConfigMap of a job's files.

    Its name changes with them, so a pod of a further run cannot mount what is left of the last, or a kubelet's copy.
    """
    return FilesConfigMap(f"{job_name}-files-{files.digest[:10]}", files)


def mount_problems(workloads: Workloads, path: Path) -> Iterator[Problem]:
    """What keeps a job's own pods from taking its files. `path` is where the job lists them."""
    for adapter, manifest in workloads:
        if adapter.kind.kind in _WITHOUT_POD_TEMPLATES:
            message = f"a {adapter.kind.kind} has no pod templates to mount files in. Mount a companion ConfigMap"
            yield Problem(path, message)
            return
        for template in adapter.templates(manifest):
            if _has_workspace(_main(template.pod)):
                yield Problem(path, f"files are mounted at {WORKSPACE}, and so is a volume. Mount that elsewhere")
                return
            if any(volume.get("name") == _VOLUME for volume in maps(dig(template.pod, "spec", "volumes"))):
                yield Problem(path, f'files are mounted from a volume named "{_VOLUME}". Rename the one of that name')
                return


def mount(workloads: Workloads, config_map: FilesConfigMap, pod_defaults: bytes) -> Manifest:
    """Mount the files in every container of the job's own, and return their ConfigMap. Raises Invalid.

    The ConfigMap is empty until `fill`, so that the trials of a matrix do not each hold a copy.
    """
    defaults = maps(dig(orjson.loads(pod_defaults), "spec", "containers")) if pod_defaults else []
    if any(each.get("name") == MAIN and _has_workspace(each) for each in defaults):
        message = f"a volume is mounted at {WORKSPACE}, where files go. Have it moved in the queue's podDefaults"
        raise Invalid([Problem(("spec",), message)])
    items = [
        {"key": each.key, "path": each.path} | ({"mode": 0o755} if each.is_executable else {})
        for each in config_map.files.items
    ]
    for adapter, manifest in workloads:
        with adapter.editing(manifest) as templates:
            for template in templates:
                _mount_in(template.pod, {"name": _VOLUME, "configMap": {"name": config_map.name, "items": items}})
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": config_map.name}, "immutable": True}


def _mount_in(pod: Manifest, volume: Manifest) -> None:
    spec, main = pod["spec"], _main(pod)
    spec["volumes"] = [*(spec.get("volumes") or ()), volume]
    main["workingDir"] = main.get("workingDir") or WORKSPACE
    for container in (*maps(spec.get("initContainers")), *spec["containers"]):
        if not _has_workspace(container):
            own = container.get("volumeMounts") or ()
            container["volumeMounts"] = [{"name": _VOLUME, "mountPath": WORKSPACE, "readOnly": True}, *own]


def fill(manifests: Sequence[Manifest], config_map: FilesConfigMap) -> None:
    """Put the files into their ConfigMap, which is among a job's objects."""
    for manifest in manifests:
        if (manifest["kind"], manifest["metadata"]["name"]) == ("ConfigMap", config_map.name):
            manifest.update(orjson.loads(config_map.files.content))


def _main(pod: Manifest) -> Manifest:
    """The task's container, or else the pod's first."""
    containers = maps(dig(pod, "spec", "containers"))
    return next((each for each in containers if each.get("name") == MAIN), containers[0] if containers else {})


def _has_workspace(container: Manifest) -> bool:
    return any(str(each.get("mountPath")).rstrip("/") == WORKSPACE for each in maps(container.get("volumeMounts")))
