"""Reads Kueue's objects from a cluster, in whichever version each kind is served."""

from collections.abc import Callable
from typing import NamedTuple

from reconciler.model.objects import Kind, Manifest

_VERSIONS = ("v1beta2", "v1beta1", "v1alpha1")
"""Cohorts and Topologies were still v1alpha1 in some releases whose ClusterQueues were v1beta1."""


def _versions_of(kind: str, plural: str, *, namespaced: bool = False) -> tuple[Kind, ...]:
    return tuple(Kind(f"kueue.x-k8s.io/{version}", kind, plural, namespaced) for version in _VERSIONS)


CLUSTER_QUEUES = _versions_of("ClusterQueue", "clusterqueues")[:2]
COHORTS = _versions_of("Cohort", "cohorts")
RESOURCE_FLAVORS = _versions_of("ResourceFlavor", "resourceflavors")[:2]
TOPOLOGIES = _versions_of("Topology", "topologies")
LOCAL_QUEUES = _versions_of("LocalQueue", "localqueues", namespaced=True)[:2]
PRIORITY_CLASSES = _versions_of("WorkloadPriorityClass", "workloadpriorityclasses")[:2]


class Objects(NamedTuple):
    """Kueue's objects in one cluster. `read` lists a kind, and gives nothing for one that is not served."""

    read: Callable[[Kind], list[Manifest]]

    def all(self, versions: tuple[Kind, ...]) -> list[Manifest]:
        """The objects of a kind, in the newest version that has any."""
        return next(filter(None, map(self.read, versions)), [])

    def specs(self, versions: tuple[Kind, ...]) -> dict[str, Manifest]:
        """The spec of each object of a kind that has no namespace, by name."""
        return {each["metadata"]["name"]: each.get("spec") or {} for each in self.all(versions)}
