"""Observes where the volume of each PersistentVolumeClaim is.

Of a claim only its volume's name is kept. Of a volume that every node can reach, nothing is.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from reconciler.cluster.api import Query
from reconciler.cluster.observe.informer import Informer, Key
from reconciler.model.objects import CLAIM, PERSISTENT_VOLUME, Manifest, dig
from reconciler.model.volume_nodes import VolumeNodes
from reconciler.workloads.live import text
from reconciler.workloads.traits import volume_nodes

_IF_REFUSED = "placement does not see where volumes are"
_UNBOUND = VolumeNodes(is_bound=False)


class _Volume(NamedTuple):
    nodes: VolumeNodes
    claim: Key
    """The claim that it is bound to or kept for. Both parts are empty if there is none."""


class VolumeObserver:
    """Holds the informers of all claims and all volumes."""

    def __init__(self, add_informer: Callable[[Query, Callable[[Manifest], Any], str], Informer[Any]]) -> None:
        self._claims: Informer[str] = add_informer(Query(CLAIM), _volume_name, _IF_REFUSED)
        self._volumes: Informer[_Volume] = add_informer(Query(PERSISTENT_VOLUME), _volume_view, _IF_REFUSED)
        self._last: tuple[object, dict[str, VolumeNodes]] = None, {}

    def observe(self) -> dict[str, VolumeNodes]:
        """Returns `Snapshot.volume_nodes`."""
        generations = self._claims.generation, self._volumes.generation
        if self._last[0] != generations:
            volumes = self._volumes.values()
            found = {each.claim: each.nodes for each in volumes.values() if all(each.claim)}
            for claim, name in self._claims.values().items():
                if not name:
                    found.setdefault(claim, _UNBOUND)
                elif volume := volumes.get(("", name)):
                    found[claim] = volume.nodes
                else:
                    found.pop(claim, None)
            self._last = generations, {"/".join(claim): nodes for claim, nodes in found.items()}
        return self._last[1]


def _volume_name(claim: Manifest) -> str:
    return text(dig(claim, "spec", "volumeName"))


def _volume_view(volume: Manifest) -> _Volume | None:
    nodes = volume_nodes(volume)
    # A released volume still names its last claim, and a new claim of that name gets another volume.
    claim = None if dig(volume, "status", "phase") in ("Released", "Failed") else dig(volume, "spec", "claimRef")
    return _Volume(nodes, (text(dig(claim, "namespace")), text(dig(claim, "name")))) if nodes else None
