"""The taints that tell a node's condition. The cluster sets and lifts them, so a job waits them out.

To tolerate one would send pods to a node that is about to refuse or evict them.
"""

from reconciler.model.snapshot import Taint

_SETTING_UP = "still being set up"
_CONDITIONS = {
    "node.kubernetes.io/out-of-service": "out of service",
    "node.kubernetes.io/memory-pressure": "under memory pressure",
    "node.kubernetes.io/disk-pressure": "under disk pressure",
    "node.kubernetes.io/pid-pressure": "short of process ids",
    "node.kubernetes.io/network-unavailable": "without a network",
    "node.kubernetes.io/not-ready": "not ready",
    "node.kubernetes.io/unreachable": "unreachable",
    "node.kubernetes.io/unschedulable": "cordoned",
    "node.cloudprovider.kubernetes.io/shutdown": "shut down",
    "node.cloudprovider.kubernetes.io/uninitialized": _SETTING_UP,
    "karpenter.sh/unregistered": _SETTING_UP,
    "karpenter.sh/disrupted": "being removed",
    "ToBeDeletedByClusterAutoscaler": "being removed",
}


def condition_of(taint: Taint) -> str:
    """The condition that a taint tells, in words that follow "the node is". Empty for a taint that is there to stay."""
    # Network and storage drivers, such as Cilium's and that of EBS, keep pods off a new node until their agent runs.
    if taint.key.endswith("/agent-not-ready") or taint.key.startswith("startup-taint.cluster-autoscaler."):
        return _SETTING_UP
    return _CONDITIONS.get(taint.key, "")
