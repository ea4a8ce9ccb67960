"""CRDs for the real API server: the operators' own where UPSTREAM_KUBERNETES names their folder, else minimal ones.

That folder holds `crds/GROUP_PLURAL.yaml.gz` and `manifests/*.yaml`.
"""

import gzip
import os
from functools import cache
from pathlib import Path

import yaml

from reconciler.model.objects import (
    ELASTIC_QUOTA,
    PLUGINS_POD_GROUP,
    VOLCANO_COMMAND,
    VOLCANO_POD_GROUP,
    VOLCANO_QUEUE,
    Kind,
)
from tests.support import eventually
from tests.support.client import ApiError
from tests.support.control_plane import CRD

MPI_V1 = Kind("kubeflow.org/v1", "MPIJob", "mpijobs")
MPI_V2 = Kind("kubeflow.org/v2beta1", "MPIJob", "mpijobs")
QUEUE_UNIT = Kind("scheduling.x-k8s.io/v1alpha1", "QueueUnit", "queueunits")
_WORKFLOW = Kind("argoproj.io/v1alpha1", "Workflow", "workflows")
_WITHOUT_STATUS = (_WORKFLOW, VOLCANO_POD_GROUP, VOLCANO_COMMAND, QUEUE_UNIT)
KINDS = (
    *(Kind("kubeflow.org/v1", n, f"{n.lower()}s") for n in ("PyTorchJob", "TFJob", "PaddleJob", "XGBoostJob")),
    MPI_V1,
    Kind("batch.paddlepaddle.org/v1", "PaddleJob", "paddlejobs"),
    Kind("batch.volcano.sh/v1alpha1", "Job", "jobs"),
    Kind("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets"),
    Kind("ray.io/v1", "RayJob", "rayjobs"),
    Kind("sparkoperator.k8s.io/v1beta2", "SparkApplication", "sparkapplications"),
    VOLCANO_QUEUE,
    PLUGINS_POD_GROUP,
    ELASTIC_QUOTA,
    *_WITHOUT_STATUS,
)


def upstream_manifests():
    """The operators' example manifests by file name without its extension, or nothing."""
    folder = os.environ.get("UPSTREAM_KUBERNETES")
    paths = sorted(Path(folder, "manifests").glob("*.yaml")) if folder else ()
    return {path.stem: next(filter(None, yaml.safe_load_all(path.read_text()))) for path in paths}


def install_crds(kube, *kinds):
    """Make the API server serve these kinds, or all of KINDS. Either version of MPIJob replaces the other."""
    missing = [kind for kind in kinds or KINDS if not _is_served(kube, kind)]
    for kind in missing:
        remove_crd(kube, kind)
        kube.create(CRD, _definition(kind))
    eventually(lambda: all(_is_served(kube, kind) for kind in missing))


def remove_crd(kube, kind):
    """Delete a kind's CRD, and wait until it is no longer served. Its objects must hold no finalizer."""
    if kube.delete(CRD, "", _name(kind)):
        eventually(lambda: not kube.get(CRD, "", _name(kind)) and not _is_served(kube, kind))


def write_status(kube, kind, namespace, name, status):
    """Replace the status, as an operator does."""
    old = kube.get(kind, namespace, name).get("status") or {}
    subresource = "" if kind in _WITHOUT_STATUS else "status"
    return kube.patch(kind, namespace, name, {"status": dict.fromkeys(old) | status}, subresource)


def _is_served(kube, kind):
    try:
        kube.list(kind)
    except ApiError:
        return False
    return True


def _name(kind):
    return f"{kind.plural}.{kind.api_version.partition('/')[0]}"


@cache
def _definition(kind):
    """The CRD of a kind: the operator's own if it is at hand, or else one that accepts any fields."""
    group, _, version = kind.api_version.partition("/")
    folder = os.environ.get("UPSTREAM_KUBERNETES")
    if folder and kind in KINDS:
        text = gzip.decompress(Path(folder, "crds", f"{group}_{kind.plural}.yaml.gz").read_bytes())
        crd = next(filter(None, yaml.load_all(text, yaml.CSafeLoader)))
        annotations = crd["metadata"].get("annotations") or {}
        return {"metadata": {"name": _name(kind), "annotations": annotations}, "spec": crd["spec"]}
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema}
    spec = {
        "group": group,
        "names": {"kind": kind.kind, "plural": kind.plural},
        "scope": "Namespaced" if kind.namespaced else "Cluster",
        "versions": [served | ({} if kind in _WITHOUT_STATUS else {"subresources": {"status": {}}})],
    }
    unapproved = {"api-approved.kubernetes.io": "unapproved, for tests"}
    return {"metadata": {"name": _name(kind), "annotations": unapproved}, "spec": spec}
