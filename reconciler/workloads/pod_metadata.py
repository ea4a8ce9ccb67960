"""The labels and annotations that tell other tools about a job's pods: whose they are, and that their nodes must stay.

They are added as an attempt starts, and are no part of a job's spec or its digest.
"""

import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache

from reconciler.model.jobs import name_of
from reconciler.model.objects import JOB_LABEL, QUEUE_LABEL, USER_LABEL, Manifest, dig
from reconciler.model.stamps import Stamp
from reconciler.model.users import user_key
from reconciler.specs.documents.native import USER_ANNOTATION
from reconciler.specs.names import MAX_NAME
from reconciler.workloads.adapter import Adapter, Template
from reconciler.workloads.live import mapping
from reconciler.workloads.merging import within
from reconciler.workloads.permissions.privileges import metadata_privileges
from reconciler.workloads.registry import adapters

KEEP_THE_NODE = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
"""The annotations that keep Karpenter and the cluster autoscaler off a pod's node. Both ignore a pod that has ended."""

_CONTROLLERS_DOMAINS = (
    "reconciler.gitops",
    "kubernetes.io",
    "k8s.io",
    "x-k8s.io",
    "kubeflow.org",
    "ray.io",
    "volcano.sh",
    "argoproj.io",
    "paddlepaddle.org",
)
"""Labels under these domains and their subdomains steer a controller or a scheduler, Kueue among them."""
_FOR_USERS = "app.kubernetes.io"
_CONTROLLERS_KEYS = re.compile(
    r"controller-(uid|name)|job-(name|role)|group-name|replica-(type|index)|paddle-res-(name|type)"
    r"|spark-(role|version|app-(name|selector)|exec-.*)"
)
"""The labels with no domain that controllers give to their pods."""
_NOT_IN_A_LABEL = re.compile(r"[^A-Za-z0-9_.-]")


def describe_pods(adapter: Adapter, manifest: Manifest, templates: list[Template], stamp: Stamp) -> None:
    """Add `pod_metadata` to a workload's templates, which come from `Adapter.editing`.

    An autoscaler's annotation on the workload itself stands for all its pods.
    """
    if not adapter.labels_its_pods(manifest):
        return
    stated = mapping(dig(manifest, "metadata", "annotations"))
    for template in templates:
        taken = adapter.keys_set_elsewhere(manifest, template)
        for part, entries in pod_metadata(stamp, template.pod, stated).items():
            within(template.pod, "metadata", part).update({key: entries[key] for key in entries if key not in taken})


def pod_metadata(stamp: Stamp, pod: Manifest, of_workload: Mapping[str, str] | None = None) -> Manifest:
    """The labels and annotations to add to a pod or a template: its job's, and those that keep its node.

    What the pod has already wins, except under this product's own keys. `of_workload` are its workload's annotations.
    """
    labels, annotations = (mapping(dig(pod, "metadata", part)) for part in ("labels", "annotations"))
    of_job = {key: value for key, value in labels_for_pods(stamp.labels).items() if key not in labels}
    stated = of_workload or {}
    keeping = {key: stated.get(key, value) for key, value in KEEP_THE_NODE.items() if key not in annotations}
    return {
        "labels": of_job | identifying_labels(stamp.id, stamp.queue, stamp.user),
        "annotations": keeping | ({USER_ANNOTATION: stamp.user} if stamp.user else {}),
    }


def identifying_labels(job_id: str, queue: str, user: str) -> dict[str, str]:
    """The labels that name a pod's job, its queue and, if that is known, its user."""
    labels = {JOB_LABEL: name_of(job_id), QUEUE_LABEL: queue}
    return labels | {USER_LABEL: user_label(user)} if user else labels


def labels_for_pods(labels: Mapping[str, str]) -> dict[str, str]:
    """Those of a job's own labels that go on to its pods: all but the ones that would change how a pod is treated."""
    return {key: value for key, value in labels.items() if not _is_withheld(key)}


def user_label(user: str) -> str:
    """A user's name as the value of a label, with `-` for each character that a label cannot hold.

    A value must start and end with a letter or a digit. A name of which nothing is left, as one in Chinese, becomes a
    hash, so that such users are still told apart.
    """
    value = _NOT_IN_A_LABEL.sub("-", user).lstrip("-_.")[:MAX_NAME].rstrip("-_.")
    return value or f"user-{hashlib.sha256(user_key(user).encode()).hexdigest()[:8]}"


@lru_cache(maxsize=4096)
def _is_withheld(key: str) -> bool:
    """True if a controller reads the label on a pod, or if a pod may have it only with its queue's permission."""
    domain = key.rpartition("/")[0]
    if domain != _FOR_USERS and any(domain == each or domain.endswith(f".{each}") for each in _CONTROLLERS_DOMAINS):
        return True
    if _CONTROLLERS_KEYS.fullmatch(key) or any(key in adapter.pod_labels for adapter in adapters()):
        return True
    return any(metadata_privileges({"labels": {key: ""}}))
