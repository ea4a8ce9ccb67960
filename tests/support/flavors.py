"""Flavor documents, and a World whose nodes are of two GPU types."""

from tests.support.site import GPU
from tests.support.world import World, node


def flavor(name, **spec):
    """A Flavor for the nodes whose label `gpu` has its name."""
    spec = {"nodeSelector": {"gpu": name}} | spec
    return {"apiVersion": "reconciler.gitops/v1", "kind": "Flavor", "metadata": {"name": name}, "spec": spec}


def quota(name, **bounds):
    """An entry of a queue's `flavors`. A number for `min` or `max` counts GPUs."""
    return {"name": name} | {key: {GPU: value} if isinstance(value, int) else value for key, value in bounds.items()}


def typed_node(name, gpu_type, gpus=8, taints=(), **labels):
    manifest = node(name, gpus)
    manifest["metadata"]["labels"] = {"kubernetes.io/hostname": name, "gpu": gpu_type, **labels}
    manifest["spec"]["taints"] = list(taints)
    return manifest


def mixed_world(nodes=None):
    """A World with the Flavors h100 and a100, and by default with a node of 8 GPUs for each, named `h` and `a`."""
    world = World(nodes or [typed_node("h", "h100"), typed_node("a", "a100")])
    return world.write("h100", flavor("h100")).write("a100", flavor("a100"))
