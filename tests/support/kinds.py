"""A small manifest of every kind, each with two GPUs in all, and the statuses that its operator writes."""

import json

from reconciler.model.objects import QUEUE_LABEL, RESOURCES_ANNOTATION
from reconciler.workloads.registry import adapter_for
from tests.support.site import GPU

TIME = "2030-01-01T00:00:00Z"


def pod(container="main", gpus=1, **spec):
    """A pod template of one container."""
    main = {"name": container, "image": "train:1", "resources": {"limits": {GPU: gpus}} if gpus else {}}
    return {"spec": {"restartPolicy": "Never", "containers": [main], **spec}}


def _roles(container, *names):
    return {name: {"template": pod(container)} for name in names}


_MPI = {"mpiReplicaSpecs": {"Launcher": {"template": pod(gpus=0)}, "Worker": {"replicas": 2, "template": pod()}}}
_SPARK_POD = {"cores": 1, "memory": "1g", "gpu": {"name": GPU, "quantity": 1}}
_KUBEFLOW = "kubeflow.org/v1"
SPECS = {
    "pod": ("v1", "Pod", pod(gpus=2)["spec"]),
    "batch": ("batch/v1", "Job", {"parallelism": 2, "completions": 2, "backoffLimit": 0, "template": pod()}),
    "jobset": (
        "jobset.x-k8s.io/v1alpha2",
        "JobSet",
        {"replicatedJobs": [{"name": "w", "replicas": 2, "template": {"spec": {"template": pod()}}}]},
    ),
    "pytorch": (_KUBEFLOW, "PyTorchJob", {"pytorchReplicaSpecs": _roles("pytorch", "Master", "Worker")}),
    "tf": (_KUBEFLOW, "TFJob", {"tfReplicaSpecs": _roles("tensorflow", "PS", "Worker")}),
    "paddle": (_KUBEFLOW, "PaddleJob", {"paddleReplicaSpecs": _roles("paddle", "Master", "Worker")}),
    "xgboost": (_KUBEFLOW, "XGBoostJob", {"xgbReplicaSpecs": _roles("xgboost", "Master", "Worker")}),
    "mpi": (_KUBEFLOW, "MPIJob", _MPI),
    "mpi2": ("kubeflow.org/v2beta1", "MPIJob", _MPI),
    "paddle2": ("batch.paddlepaddle.org/v1", "PaddleJob", {"worker": {"replicas": 2, "template": pod()}}),
    "volcano": ("batch.volcano.sh/v1alpha1", "Job", {"tasks": [{"name": "w", "replicas": 2, "template": pod()}]}),
    "ray": (
        "ray.io/v1",
        "RayJob",
        {
            "entrypoint": "python train.py",
            "rayClusterSpec": {
                "headGroupSpec": {"template": pod()},
                "workerGroupSpecs": [
                    {"groupName": "w", "replicas": 1, "minReplicas": 1, "maxReplicas": 1, "template": pod()}
                ],
            },
        },
    ),
    "spark": (
        "sparkoperator.k8s.io/v1beta2",
        "SparkApplication",
        {
            "type": "Scala",
            "sparkVersion": "4.0.0",
            "image": "train:1",
            "mainApplicationFile": "local:///train.jar",
            "driver": _SPARK_POD,
            "executor": _SPARK_POD,
        },
    ),
    "argo": (
        "argoproj.io/v1alpha1",
        "Workflow",
        {"entrypoint": "main", "templates": [{"name": "main", "container": pod()["spec"]["containers"][0]}]},
    ),
}


def manifest(name, annotations=None, **spec):
    """A new copy of the manifest that SPECS has under this name, in queue `a`. Keywords replace spec fields."""
    api_version, kind, own = SPECS[name]
    budget = {RESOURCES_ANNOTATION: json.dumps({GPU: 2})} if name == "argo" else {}
    metadata = {"name": name, "labels": {QUEUE_LABEL: "a"}, "annotations": budget | (annotations or {})}
    return json.loads(json.dumps({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": own | spec}))


def kind_named(name):
    """The Kind of the manifest that SPECS has under this name."""
    return adapter_for(manifest(name)).kind


def _conditions(*true, false=()):
    states = {**dict.fromkeys(false, "False"), **dict.fromkeys(true, "True")}
    fixed = {"message": "", "lastTransitionTime": TIME}
    return {"conditions": [{"type": name, "status": state, "reason": name, **fixed} for name, state in states.items()]}


def _jobset(ready, *true):
    counts = {"name": "w", "active": 2, "ready": ready, "succeeded": 0, "failed": 0, "suspended": 0}
    return {"replicatedJobsStatus": [counts], **_conditions(*true)}


def _ray(deployment, job=None):
    return {"jobDeploymentStatus": deployment, **({"jobStatus": job} if job else {})}


_TRAINING = (
    _conditions("Created"),
    _conditions("Created", "Running"),
    _conditions("Created", "Succeeded", false=["Running"]),
    _conditions("Created", "Failed", false=["Running"]),
)
STATUSES = {
    **dict.fromkeys(("pytorch", "tf", "paddle", "xgboost", "mpi", "mpi2"), _TRAINING),
    "jobset": (_jobset(0), _jobset(2), _jobset(0, "Completed"), _jobset(0, "Failed")),
    "paddle2": [{"phase": word} for word in ("Starting", "Running", "Completed", "Failed")],
    "volcano": [{"state": {"phase": word}} for word in ("Pending", "Running", "Completed", "Failed")],
    "ray": (_ray("Initializing"), _ray("Running", "RUNNING"), _ray("Complete", "SUCCEEDED"), _ray("Failed", "FAILED")),
    "spark": [
        {"applicationState": {"state": word}, "driverInfo": {}}
        for word in ("SUBMITTED", "RUNNING", "COMPLETED", "FAILED")
    ],
    "argo": [{"phase": word} for word in ("Pending", "Running", "Succeeded", "Failed")],
}
"""For Starting, Running, Succeeded and Failed. Kubernetes itself writes those of a Pod and a batch Job."""
