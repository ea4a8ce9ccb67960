"""A Volume as objects: a mount in a pod, and a PersistentVolume with its claim for each namespace."""

import hashlib

from reconciler.model.objects import ON_REMOVE_ANNOTATION, VOLUME_LABEL, Manifest
from reconciler.model.shared_specs import Volume
from reconciler.specs.documents.job import Mount
from reconciler.specs.names import MAX_NAME, shortened
from reconciler.workloads.merging import MAIN


def mounts_patch(mounts: list[tuple[Mount, Volume]]) -> Manifest:
    volumes, entries = {}, []
    for mount, volume in mounts:
        name = shortened(f"volume-{volume.name}", MAX_NAME)
        volumes[name] = {"name": name, "persistentVolumeClaim": {"claimName": volume.claim}}
        extras = {"subPath": mount.sub_path, "readOnly": mount.read_only or volume.read_only}
        entries.append({"name": name, "mountPath": mount.path} | {key: value for key, value in extras.items() if value})
    return {"spec": {"containers": [{"name": MAIN, "volumeMounts": entries}], "volumes": list(volumes.values())}}


def storage_objects(volume: Volume, namespace: str) -> list[Manifest]:
    """The two name each other, so nothing else binds to either. Deleting them never deletes the data."""
    if volume.source is None:
        return []
    # Both names may hold dashes, so the hash is what keeps `a-b` in `c` apart from `a` in `b-c`.
    name = f"{volume.name}-{namespace}-{hashlib.sha256(f'{namespace}/{volume.name}'.encode()).hexdigest()[:8]}"
    marks = {"labels": {VOLUME_LABEL: volume.name}, "annotations": {ON_REMOVE_ANNOTATION: volume.on_remove}}
    both = {"storageClassName": "", "accessModes": ["ReadWriteMany"]}
    both |= {key: volume.source[key] for key in ("accessModes", "volumeMode") if key in volume.source}
    size = {"storage": volume.capacity}
    reserved = {"persistentVolumeReclaimPolicy": "Retain", "claimRef": {"namespace": namespace, "name": volume.claim}}
    return [
        {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": name, **marks},
            "spec": {**volume.source, **both, **reserved, "capacity": size},
        },
        {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": volume.claim, "namespace": namespace, **marks},
            "spec": {**both, "volumeName": name, "resources": {"requests": size}},
        },
    ]
