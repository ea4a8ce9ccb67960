"""What every importer fills: valid specs under valid names, and a line for all that was left behind."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count

from pydantic import TypeAdapter, ValidationError

from reconciler.model.objects import Manifest
from reconciler.model.quantities import format_resources, parse_resources, total
from reconciler.specs.amounts import Amounts
from reconciler.specs.documents.queue import QueueSpec
from reconciler.specs.names import MAX_NAME

_AMOUNTS: TypeAdapter[dict[str, str]] = TypeAdapter(Amounts)


@dataclass
class Imported:
    """The queues made so far. An `origin` names the object that a setting came from, for the lines in `left`."""

    specs: dict[str, Manifest] = field(default_factory=dict)
    """The spec of each queue, by name. `min` and `max` are in thousandths, also under `flavors`."""
    flavors: dict[str, Manifest] = field(default_factory=dict)
    """The spec of each Flavor, by name."""
    left: list[str] = field(default_factory=list)
    """A sentence for each setting that was not carried over."""

    def add(self, wanted: str, spec: Manifest) -> str:
        """Add a queue under the wanted name, or the nearest that is valid and free. Returns the name that it got."""
        name = self._free_name(wanted, "Queue", self.specs)
        self.specs[name] = spec
        return name

    def add_flavor(self, wanted: str, spec: Manifest) -> str:
        """Add a Flavor, as `add` does a queue."""
        name = self._free_name(wanted, "Flavor", self.flavors)
        self.flavors[name] = {key: value for key, value in spec.items() if value != []}
        return name

    def _free_name(self, wanted: str, kind: str, taken: Collection[str]) -> str:
        stem = re.sub(r"[^a-z0-9]+", "-", wanted.lower())
        endings = ("" if n == 1 else f"-{n}" for n in count(1))
        names = (stem[: MAX_NAME - len(ending)].strip("-") + ending for ending in endings)
        name = next(name for name in names if name not in taken)
        if name != wanted:
            self.leave(wanted, f'the name is taken or not valid for a {kind}, so it is "{name}"')
        return name

    def leave(self, origin: str, what: str) -> None:
        """Note, once, that something was not carried over."""
        line = f"{origin}: {what}."
        if line not in self.left:
            self.left.append(line)

    def leave_others(self, origin: str, fields: Manifest, carried: Collection[str]) -> None:
        """Note each field that is set and is not among those carried over.

        Naming what is carried, and not what is lost, also catches the fields of later releases.
        """
        for name, value in fields.items():
            if name not in carried and value not in (None, "", {}, []):
                self.leave(origin, f"{name} has no counterpart")

    def amounts(self, origin: str, quantities: Mapping[str, object] | None) -> dict[str, int]:
        """The quantities that a Queue can count, in thousandths. The others are noted as left."""
        result: dict[str, int] = {}
        for resource, quantity in (quantities or {}).items():
            try:
                result |= parse_resources(_AMOUNTS.validate_python({resource: quantity}))
            except ValidationError:
                self.leave(origin, f"a Queue cannot count {quantity} {resource}")
        return result

    def weight(self, origin: str, weight: float) -> Manifest:
        """The `weight` field of a spec. It is empty, and noted as left, if a Queue cannot have that weight."""
        try:
            QueueSpec.model_validate({"weight": weight})
        except ValidationError:
            self.leave(origin, f"a Queue cannot have the weight {weight:g}")
            return {}
        return {"weight": weight}

    def lineage(self, name: str | None) -> Iterator[Manifest]:
        """The spec of a queue, and those of the queues above it."""
        while name:
            yield self.specs[name]
            name = self.specs[name].get("parent")

    def fit_guarantees(self) -> None:
        """Drop the guarantees that exceed a queue's `max`, or that together exceed their parent's bounds.

        Other systems accept guarantees that cannot all be kept. Choosing among them is the owner's job.
        """
        for name in sorted(self.specs, key=lambda name: len([*self.lineage(name)])):
            spec = self.specs[name]
            self._drop_above(spec.get("max", {}), [name], "its max")
            children = [child for child, each in self.specs.items() if each.get("parent") == name]
            self._drop_above(spec.get("max", {}) | spec.get("min", {}), children, f'"{name}" beside its siblings')

    def _drop_above(self, limits: Mapping[str, int], names: list[str], bound: str) -> None:
        promised = total(self.specs[name].get("min", {}) for name in names)
        for resource in (resource for resource, limit in limits.items() if promised.get(resource, 0) > limit):
            for name in names:
                if self.specs[name].get("min", {}).pop(resource, None):
                    self.leave(name, f"its guarantee of {resource} does not fit in {bound}. Set min by hand")

    def written(self, name: str) -> Manifest:
        """A queue's spec as it goes into its file."""
        spec = _written(self.specs[name])
        return spec | {"flavors": list(map(_written, spec["flavors"]))} if "flavors" in spec else spec


def _written(fields: Manifest) -> Manifest:
    """The fields that are set, with `min` and `max` as quantities."""
    result = {key: value for key, value in fields.items() if value not in (None, {})}
    return result | {key: format_resources(result[key]) for key in ("min", "max") if key in result}
