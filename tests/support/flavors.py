"""Flavor documents, and a World whose nodes are of two GPU types."""

from dataclasses import replace

from reconciler.model.pods import NodeRules, Toleration
from reconciler.model.stamps import Stamp
from reconciler.workloads.registry import adapter_for
from tests.support.site import GPU
from tests.support.world import World, node

RULES = NodeRules(selector=(("gpu", "h100"),), tolerations=(Toleration(GPU, "Exists"),))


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


def stamp_for(name, roles, **fields):
    """The stamp of a first attempt whose flavor gives RULES to these roles."""
    return Stamp(
        f"default/{name}", 1, 1, "a", 0, 0, name, flavor="h100", flavor_rules=RULES, flavor_roles=roles, **fields
    )


def rules_in(manifest):
    """The selector and the tolerations of each role."""
    pod_sets = adapter_for(manifest).pod_sets(manifest)
    return {each.role: replace(each.shape.rules, affinity=()) for each in pod_sets}
