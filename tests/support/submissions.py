"""Workloads as people submit them outside Git."""

from reconciler.model.objects import KUBE_QUEUE_SUSPEND, PREFIX, QUEUE_LABEL
from tests.support import kinds

PYTORCH = kinds.kind_named("pytorch")


def batch(name, gpus=8, queue="a", namespace="ml", suspend=True, **settings):
    """A batch Job labelled for a queue. A further keyword, such as `time_limit`, becomes one of our annotations."""
    annotations = {
        PREFIX + key.replace("_", "-"): value for key, value in ({"simulate_runtime": "1h"} | settings).items()
    }
    metadata = {"name": name, "namespace": namespace, "labels": {QUEUE_LABEL: queue}, "annotations": annotations}
    spec = {"suspend": suspend, "template": kinds.pod(gpus=gpus)}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def annotated(name):
    """A PyTorchJob of two GPUs that kube-queue's annotation holds back."""
    manifest = kinds.manifest("pytorch", {KUBE_QUEUE_SUSPEND: "true", PREFIX + "simulate-runtime": "1h"})
    manifest["metadata"] |= {"name": name, "namespace": "ml"}
    return manifest
