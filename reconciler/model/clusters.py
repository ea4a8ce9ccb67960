"""A cluster as Git declares it, and how names are kept apart when there are several.

A cluster's key is its name. The only cluster has the empty key, declared or not, so that declaring it changes nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from reconciler.model.node_health import QuarantineRules
from reconciler.model.objects import PREFIX

CLUSTER_LABEL = PREFIX + "cluster"
"""The label that holds a cluster's key, where the nodes of several clusters are in one snapshot."""


@dataclass(frozen=True, slots=True)
class DeclaredCluster:
    """What a Cluster document says."""

    name: str = ""
    log_url: str | None = None
    """A template for the link to a job's logs, which is filled in for each record."""
    context: str | None = None
    """The kubeconfig context that leads to the cluster."""
    state: Literal["online", "offline"] = "online"
    """An offline cluster is left alone: its jobs stay as recorded, or wait."""
    placement: Literal["nodes", "quota"] = "nodes"
    """With `quota`, nodes are neither checked nor chosen, as suits a cluster that scales by itself."""
    ignored_resources: tuple[str, ...] = ()
    """The resources that placement does not look for on nodes, because only a scheduler extender knows them."""
    device_classes: Mapping[str, str] = field(default_factory=dict)
    """The resource that the devices of each DeviceClass count as, in place of its `extendedResourceName`."""
    prices: Mapping[str, float] | None = field(default_factory=dict)
    """What one unit of each resource costs for an hour, where no Flavor gives a price. None if it has an error."""
    pod_dry_runs: bool = True
    """Whether a job's pods are tried in a dry run before it is admitted."""
    quarantine: QuarantineRules | None = field(default_factory=QuarantineRules)
    """None if that field has an error. The last good one then stays in force, with the rest of the document."""


Clusters = Mapping[str, DeclaredCluster | None]
"""Declared clusters by name or by key. None stands for one that is declared with errors."""


def by_key(declared: Clusters) -> Clusters:
    """The declared clusters by key instead of by name. With none declared, there is one default cluster."""
    return declared if len(declared) > 1 else {"": next(iter(declared.values()), DeclaredCluster())}


def called(cluster: str) -> str:
    """The words for a cluster in a message, given its key."""
    return f"cluster {cluster}" if cluster else "the cluster"


def qualified(cluster: str, name: str) -> str:
    """The name of a node or another object with its cluster's key in front, so that it is unique across clusters."""
    return f"{cluster}/{name}" if cluster else name


def cluster_key(name: str) -> str:
    """The key of the cluster that a node's qualified name carries. It is empty while there is only one cluster."""
    return name.rpartition("/")[0]


def unqualified(name: str) -> str:
    """A node's name as its own cluster has it."""
    return name.rpartition("/")[2]
