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
    name: str
    claim: str
    """The name of its PersistentVolumeClaim, in each namespace that mounts it."""
    source: Manifest | None = field(default=None, repr=False)
    """The fields of the PersistentVolume to make. None: the claim exists already."""
    capacity: str = ""
    queues: tuple[str, ...] | None = None
    read_only: bool = False
    on_remove: Literal["keep", "delete"] = "keep"


@dataclass(frozen=True, slots=True)
class SharedSpecs:
    """What jobs and queues refer to by name. None stands for one that is declared with errors."""

    sizes: Mapping[str, Mapping[str, str] | None] = field(default_factory=dict)
    volumes: Mapping[str, Volume | None] = field(default_factory=dict)
    in_doubt: bool = False
    """A Volume cannot be made out, so it is not known which claims are restricted."""
    clusters: Mapping[str, DeclaredCluster | None] = field(default_factory=dict)
