"""A cluster in memory and in virtual time. One test suite holds it and a real control plane to the same behaviour.

`api` and `store` stand in for the API server, `controllers` for the controller manager and the
operators, and `scheduler` and `kubelet` for their namesakes.
"""

from reconciler.model.objects import Manifest

_GPU = "nvidia.com/gpu"


def default_objects() -> list[Manifest]:
    """Returns the cluster to simulate when the user describes none: twenty tainted nodes of eight GPUs, and two
    without.
    """
    gpu = {_GPU: "8", "cpu": "96", "memory": "768Gi", "ephemeral-storage": "2Ti"}
    cpu = {"cpu": "32", "memory": "128Gi", "ephemeral-storage": "512Gi"}
    return [
        *(_node(f"gpu-{i}", gpu, {"gpu": "h100"}, [{"key": _GPU, "effect": "NoSchedule"}]) for i in range(20)),
        *(_node(f"cpu-{i}", cpu, {}, []) for i in range(2)),
    ]


def _node(name: str, allocatable: dict[str, str], labels: dict[str, str], taints: list[Manifest]) -> Manifest:
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **labels}},
        "spec": {"taints": taints},
        "status": {"allocatable": {**allocatable, "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]},
    }
