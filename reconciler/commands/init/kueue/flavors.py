"""Turns Kueue's ResourceFlavors, with their Topologies, into the specs of Flavors."""

from collections.abc import Mapping

from pydantic import ValidationError

from reconciler.commands.init.imported import Imported
from reconciler.model.matching import untolerated
from reconciler.model.objects import Manifest
from reconciler.model.pods import NodeRules, Toleration
from reconciler.model.snapshot import Node, Taint
from reconciler.specs.documents.flavor import FlavorToleration

_TOLERATION_FIELDS = ("key", "operator", "value", "effect")


class ResourceFlavors:
    """A cluster's ResourceFlavors. One becomes a Flavor when a queue first lists it."""

    def __init__(self, specs: Mapping[str, Manifest], topologies: Mapping[str, Manifest], into: Imported) -> None:
        self._specs, self._topologies, self._into = specs, topologies, into
        self._names: dict[str, str] = {}
        """The name of the Flavor that each has become."""

    def missing(self, name: str) -> str | None:
        """The object that Kueue needs for this flavor, and that is not there."""
        if name not in self._specs:
            return f"ResourceFlavor {name}"
        topology = self._specs[name].get("topologyName")
        return f"Topology {topology}" if topology and topology not in self._topologies else None

    def is_bare(self, name: str) -> bool:
        """Whether it only names quota, and says nothing of nodes."""
        return not any(self._specs.get(name, {}).values())

    def has_topology(self, name: str) -> bool:
        return bool(self._specs.get(name, {}).get("topologyName"))

    def listed(self, name: str) -> str:
        """The name of the Flavor that stands for it, which is added if it is new."""
        if name not in self._names:
            spec = self.node_rules(name)
            topology = self._topologies.get(self._specs.get(name, {}).get("topologyName", ""), {})
            self._into.leave_others(f"the Topology of ResourceFlavor {name}", topology, ("levels",))
            # Kueue lists the coarsest level first.
            levels = [level["nodeLabel"] for level in reversed(topology.get("levels") or [])]
            if not spec["nodeSelector"]:
                message = "it has no nodeLabels, so its Flavor stands for every node. Give it a nodeSelector"
                self._into.leave(f"ResourceFlavor {name}", message)
            self._names[name] = self._into.add_flavor(name, spec | {"topologyLevels": levels})
        return self._names[name]

    def node_rules(self, name: str) -> Manifest:
        """Its `nodeSelector` and `tolerations`, which Kueue adds to the pods that it admits."""
        origin, spec = f"ResourceFlavor {name}", self._specs.get(name, {})
        self._into.leave_others(origin, spec, ("nodeLabels", "nodeTaints", "tolerations", "topologyName"))
        stated = (self._toleration(origin, each) for each in spec.get("tolerations") or [])
        tolerations = [each for each in stated if each]
        taints = (Taint(each["key"], each["effect"], each.get("value", "")) for each in spec.get("nodeTaints") or [])
        rules = NodeRules(tolerations=tuple(Toleration(**each) for each in tolerations))
        for taint in untolerated(Node(name, {}, taints=tuple(taints)), rules):
            text = f"{taint.key}={taint.value}".removesuffix("=") + f":{taint.effect}"
            message = f"of its nodeTaints, {text} keeps jobs away only where the nodes themselves have that taint"
            self._into.leave(origin, message)
        return {"nodeSelector": dict(spec.get("nodeLabels") or {}), "tolerations": tolerations}

    def _toleration(self, origin: str, stated: Manifest) -> Manifest | None:
        """A toleration as a Flavor can have it, or None."""
        self._into.leave_others(origin, stated, _TOLERATION_FIELDS)
        toleration = {key: stated[key] for key in _TOLERATION_FIELDS if stated.get(key)}
        try:
            FlavorToleration.model_validate(toleration)
        except ValidationError:
            self._into.leave(origin, f"a Flavor cannot have its toleration of {stated.get('key') or 'every taint'}")
            return None
        return toleration
