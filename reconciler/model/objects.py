"""Kubernetes objects as plain JSON, the names of their kinds, and the labels that this product puts on them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

Manifest = dict[str, Any]
"""A Kubernetes object, or a part of one, as parsed JSON."""

PREFIX = "reconciler.gitops/"
"""The prefix of this product's labels and annotations. Running workloads carry those below, so they cannot change."""
HOSTNAME_LABEL = "kubernetes.io/hostname"
"""The kubelet's label for its node. Its value need not be the node's name, and a node may lack it."""
OWNER_LABEL = PREFIX + "owner"
QUEUE_LABEL = PREFIX + "queue"
JOB_LABEL = PREFIX + "job"
RUN_LABEL = PREFIX + "run"
ATTEMPT_LABEL = PREFIX + "attempt"
ROLE_LABEL = PREFIX + "role"
USER_LABEL = PREFIX + "user"
ATTEMPT_LABELS = frozenset({OWNER_LABEL, QUEUE_LABEL, JOB_LABEL, RUN_LABEL, ATTEMPT_LABEL, ROLE_LABEL, USER_LABEL})
"""The labels that each pod of a job from Git is given. The last is left out where its user is not known."""
STAMP_ANNOTATION = PREFIX + "stamp"
HOLDER_ANNOTATION = PREFIX + "holder"
MARK_ANNOTATION = PREFIX + "mark"
HALTED_ANNOTATION = PREFIX + "halted"
BARE_POD_LABEL = PREFIX + "bare-pod"
VOLUME_LABEL = PREFIX + "volume"
INCOMPLETE_ANNOTATION = PREFIX + "incomplete"
ON_REMOVE_ANNOTATION = PREFIX + "on-remove"
RESOURCES_ANNOTATION = PREFIX + "resources"
KUEUE = "kueue"
"""The name under which the API server notes Kueue's writes."""
KUEUE_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
"""The label that hands a workload to Kueue."""
KUBE_QUEUE_SUSPEND = "scheduling.x-k8s.io/suspend"
FINALIZER = PREFIX + "outcome"
"""Keeps a workload in the cluster until its outcome has been pushed to the status branch."""
JOB_TRACKING_FINALIZER = "batch.kubernetes.io/job-tracking"
"""What the Job controller keeps on each of its pods until it has counted the pod as ended."""

SIMULATE_SUBMIT = PREFIX + "simulate-submit"
SIMULATE_RUNTIME = PREFIX + "simulate-runtime"
SIMULATE_RESULT = PREFIX + "simulate-result"


class Kind(NamedTuple):
    """A kind of Kubernetes object, with what is needed to build its URL.

    It is stored as a list, so the order of the fields is fixed.
    """

    api_version: str
    kind: str
    plural: str
    namespaced: bool = True

    def __str__(self) -> str:
        return f"{self.api_version} {self.kind}"


NODE = Kind("v1", "Node", "nodes", namespaced=False)
NAMESPACE = Kind("v1", "Namespace", "namespaces", namespaced=False)
POD = Kind("v1", "Pod", "pods")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
EVENT = Kind("v1", "Event", "events")
LIMIT_RANGE = Kind("v1", "LimitRange", "limitranges")
RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", namespaced=False)
BATCH_JOB = Kind("batch/v1", "Job", "jobs")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
SERVICE = Kind("v1", "Service", "services")
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
PERSISTENT_VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes", namespaced=False)
DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
VOLCANO_QUEUE = Kind("scheduling.volcano.sh/v1beta1", "Queue", "queues", namespaced=False)
VOLCANO_POD_GROUP = Kind("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups")
VOLCANO_COMMAND = Kind("bus.volcano.sh/v1alpha1", "Command", "commands")
ELASTIC_QUOTA = Kind("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "elasticquotas")
PLUGINS_POD_GROUP = Kind("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups")
QUEUE_UNIT = Kind("scheduling.x-k8s.io/v1alpha1", "QueueUnit", "queueunits")


SYSTEM_NAMESPACE = "reconciler-system"
"""The namespace of the reconciler's own objects, such as its lease and the status anchor."""
TEAM_ROLE = "reconciler-team"
"""The name of the Role that `init --team` writes, and of the team's RoleBinding and ResourceQuota."""
OUT_OF_SERVICE_TAINT = "node.kubernetes.io/out-of-service"
"""The taint by which an operator tells Kubernetes that a node is shut down, and runs nothing."""
ASK_AGAIN_AFTER = 15
"""Seconds until a cluster is asked again for a kind that it did not serve."""


@dataclass(frozen=True, slots=True)
class Ref:
    """A reference to one Kubernetes object. It is stored in the snapshot."""

    kind: Kind
    namespace: str
    """Empty for a kind that has no namespace."""
    name: str
    uid: str = ""
    """The object's UID, which keeps a write from reaching a later object of the same name."""
    version: str = ""
    """The object's resourceVersion when it was read."""

    def __str__(self) -> str:
        return f"{self.kind.kind} {'/'.join(filter(None, (self.namespace, self.name)))}"


def dig(value: Any, *path: str) -> Any:
    """The value at a path of keys, or None where the path breaks off."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def ref_of(kind: Kind, manifest: Manifest) -> Ref:
    """The reference to the object that a manifest describes."""
    meta = manifest["metadata"]
    return Ref(kind, meta.get("namespace", ""), meta["name"], meta.get("uid", ""), meta.get("resourceVersion", ""))


def object_reference(ref: Ref) -> Manifest:
    """The fields by which one object names another, such as its owner or the subject of an Event."""
    return {"apiVersion": ref.kind.api_version, "kind": ref.kind.kind, "name": ref.name, "uid": ref.uid}
