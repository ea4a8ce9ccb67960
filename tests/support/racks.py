"""Nodes in racks and blocks, and jobs that ask for those."""

from tests.support import site
from tests.support.places import labelled

KUEUE = "kueue.x-k8s.io/podset-"
REQUIRED, PREFERRED = KUEUE + "required-topology", KUEUE + "preferred-topology"


def racks(*paths, gpus=8):
    """A node for each path, such as `b1/r2` or `r2`, named n0, n1 and so on. An empty path gives no labels."""
    return [labelled(f"n{index}", gpus, **labels_of(path)) for index, path in enumerate(paths)]


def labels_of(path):
    return {"gpu": "h100"} | dict(zip(("rack", "block"), filter(None, reversed(path.split("/"))), strict=False))


def gang(name, pods, gpus=8, runtime="1h", **spec):
    return site.job(name, gpus, task={"replicas": pods}, metadata=site.scripted(runtime), **spec)


def asking(template, annotations):
    """The pod template with these annotations."""
    return template | {"metadata": {"annotations": annotations}}
