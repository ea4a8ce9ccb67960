"""The Flavors that a review shows, each with the fields that differ from its recorded spec or from the base's."""

from collections.abc import Iterator, Mapping

from reconciler.model.flavors import Flavor
from reconciler.model.plan import FlavorPlan, Plan, QueueAction
from reconciler.model.pods import Toleration
from reconciler.model.views import FieldChange, FlavorChange


def flavor_changes(plan: Plan, before: Mapping[str, Flavor]) -> list[FlavorChange]:
    """Each Flavor of the plan, and each of `before` that it no longer has."""
    changes, gone = [], dict(before)
    for row in plan.flavors:
        earlier = gone.pop(row.flavor.name, None)
        old, new = dict(_spelt(earlier)) if earlier else {}, dict(_spelt(row.flavor))
        fields = [FieldChange(key, old.get(key), new.get(key)) for key in new | old if old.get(key) != new.get(key)]
        action: QueueAction = "create" if earlier is None else "update" if fields else "none"
        changes.append(FlavorChange(row, action, fields))
    return [*changes, *(FlavorChange(FlavorPlan(flavor), "remove") for flavor in gone.values())]


def _spelt(flavor: Flavor) -> Iterator[tuple[str, str]]:
    """The path and the text of each field that a Flavor states."""
    yield from ((f"nodeSelector.{key}", value) for key, value in flavor.node_selector.items())
    if flavor.tolerations:
        yield "tolerations", f"[{', '.join(map(_toleration_text, flavor.tolerations))}]"
    if flavor.topology_levels:
        yield "topologyLevels", f"[{', '.join(flavor.topology_levels)}]"
    yield from ((f"prices.{resource}", f"{price:.15g}") for resource, price in flavor.prices.items())


def _toleration_text(toleration: Toleration) -> str:
    """A toleration as the taint that it tolerates, with `*` for any key."""
    value = "" if toleration.operator == "Exists" else f"={toleration.value}"
    return f"{toleration.key or '*'}{value}" + (f":{toleration.effect}" if toleration.effect else "")
