"""Documents for the volumes that a job mounts and the companion objects that come with it."""

from reconciler.model.objects import JOB_LABEL
from tests.support.trees import document

MOUNTS = {"mounts": [{"volume": "data", "path": "/data"}]}


def volume(**spec):
    """A Volume named `data`, which MOUNTS refers to."""
    source = {"nfs": {"server": "files", "path": "/data", "readOnly": False}}
    return document("Volume", "data", **{"source": source, "capacity": "1Ti", **spec})


def naming(claim):
    """The fields of a task whose pod template names a PersistentVolumeClaim directly."""
    return {"podTemplate": {"spec": {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": claim}}]}}}


def companion(lr="1"):
    """A ConfigMap that belongs to the job `train`."""
    metadata = {"name": "conf", "labels": {JOB_LABEL: "train"}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"lr": lr}}
