"""A cluster in memory and in virtual time. One test suite holds it and a real control plane to the same behaviour.

`api` and `store` stand in for the API server, `controllers` for the controller manager and the
operators, and `scheduler` and `kubelet` for their namesakes.
"""

from reconciler.model.objects import Manifest

_GPU = "nvidia.com/gpu"
_GPU_NODE = {_GPU: "8", "cpu": "96", "memory": "768Gi", "ephemeral-storage": "2Ti"}
_CPU_NODE = {"cpu": "32", "memory": "128Gi", "ephemeral-storage": "512Gi"}
_H100_NODES, _A100_NODES = 20, 8
_NODES_IN_A_RACK, _RACKS_IN_A_BLOCK = 4, 4


def default_objects() -> list[Manifest]:
    """Returns the cluster to simulate when the user describes none: two types of GPU node in racks, and two others.

    The A100 nodes have a second taint, so only the pods that are meant for them go there.
    """
    for_gpus = {"key": _GPU, "effect": "NoSchedule"}
    for_a100 = {"key": "gpu", "value": "a100", "effect": "NoSchedule"}
    h100 = (_node(f"gpu-{i}", _GPU_NODE, _labels("h100", i), [for_gpus]) for i in range(_H100_NODES))
    a100 = (
        _node(f"gpu-a100-{i}", _GPU_NODE, _labels("a100", _H100_NODES + i), [for_gpus, for_a100])
        for i in range(_A100_NODES)
    )
    return [*h100, *a100, *(_node(f"cpu-{i}", _CPU_NODE, {}, []) for i in range(2))]


def _labels(gpu: str, position: int) -> dict[str, str]:
    """The labels of a GPU node, by its position among all of them."""
    rack = position // _NODES_IN_A_RACK
    return {"gpu": gpu, "example.com/rack": f"r{rack + 1}", "example.com/block": f"b{rack // _RACKS_IN_A_BLOCK + 1}"}


def _node(name: str, allocatable: dict[str, str], labels: dict[str, str], taints: list[Manifest]) -> Manifest:
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **labels}},
        "spec": {"taints": taints},
        "status": {"allocatable": {**allocatable, "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]},
    }
