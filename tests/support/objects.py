"""Documents for what a job refers to or brings along."""

from reconciler.model.objects import JOB_LABEL
from tests.support.trees import document

MOUNTS = {"mounts": [{"volume": "data", "path": "/data"}]}


def volume(**spec):
    source = {"nfs": {"server": "files", "path": "/data", "readOnly": False}}
    return document("Volume", "data", **{"source": source, "capacity": "1Ti", **spec})


def naming(claim):
    """For a task whose pod names a claim itself."""
    return {"podTemplate": {"spec": {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": claim}}]}}}


def companion(lr="1"):
    metadata = {"name": "conf", "labels": {JOB_LABEL: "train"}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"lr": lr}}
