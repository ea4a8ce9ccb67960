"""The Sizes, Volumes and Clusters that the platform declares, and that jobs and queues refer to by name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from reconciler.model.clusters import DeclaredCluster
from reconciler.model.objects import Manifest

SOURCES = ("nfs", "csi", "hostPath", "local", "iscsi", "fc", "cephfs", "azureFile")
"""The fields of a PersistentVolume that say where its data is."""


@dataclass(frozen=True, slots=True)
class Volume:
    """What a Volume document says: storage that jobs mount by name."""

    name: str
    claim: str
    """The name of its PersistentVolumeClaim, in each namespace that mounts it."""
    source: Manifest | None = field(default=None, repr=False)
    """The fields of the PersistentVolume to make. None means that the PersistentVolumeClaim exists already."""
    capacity: str = ""
    """The size of that PersistentVolume, as a Kubernetes quantity."""
    queues: tuple[str, ...] | None = None
    """The queues that may mount it, with those below them. None means all."""
    read_only: bool = False
    on_remove: Literal["keep", "delete"] = "keep"
    """What happens to its Kubernetes objects when it is no longer declared."""


@dataclass(frozen=True, slots=True)
class SharedSpecs:
    """The Sizes, Volumes and Clusters that jobs and queues refer to, each by name.

    None stands for one that is declared with errors.
    """

    sizes: Mapping[str, Mapping[str, str] | None] = field(default_factory=dict)
    """The Kubernetes quantities that each Size stands for."""
    volumes: Mapping[str, Volume | None] = field(default_factory=dict)
    has_unknown_volume: bool = False
    """Some Volume cannot be made out, so it is unknown which PersistentVolumeClaims are restricted."""
    clusters: Mapping[str, DeclaredCluster | None] = field(default_factory=dict)
