"""A Flavor in a review, in the words that the terminal and Markdown share, and as JSON."""

from typing_extensions import TypedDict

from reconciler.model.plan import QueueAction
from reconciler.model.quantities import format_resources, is_accelerator
from reconciler.model.views import FlavorChange, Review
from reconciler.reports.parts import FieldJson, fields_json
from reconciler.reports.text import amounts, count


class FlavorJson(TypedDict):
    """What the plan does with a Flavor. Amounts are Kubernetes quantities by resource."""

    name: str
    action: QueueAction
    fields: list[FieldJson]
    nodes: int
    """How many usable nodes it selects."""
    total: dict[str, str]
    """What those nodes offer."""
    used: dict[str, str]
    """What the jobs that are charged to it hold, before the plan is applied."""


def flavor_json(change: FlavorChange) -> FlavorJson:
    row = change.row
    return {
        "name": row.flavor.name,
        "action": change.action,
        "fields": fields_json(change.fields),
        "nodes": row.nodes,
        "total": format_resources(row.total),
        "used": format_resources(row.used),
    }


def changed_flavors(review: Review) -> list[FlavorChange]:
    return [change for change in review.flavors if change.action != "none"]


def flavor_sentence(change: FlavorChange) -> str:
    """What a changed Flavor selects, and what the change means for running jobs."""
    if change.action == "remove":
        return "Jobs that run in it go on."
    row = change.row
    accelerators = {name: amount for name, amount in row.total.items() if amount and is_accelerator(name)}
    selects = f"It has {count(row.nodes, 'usable node')}" + (
        f", with {amounts(accelerators)}." if accelerators else "."
    )
    moves_pods = any(each.field.startswith(("nodeSelector", "tolerations")) for each in change.fields)
    is_felt = change.action == "update" and moves_pods and any(row.used.values())
    return f"{selects} Running jobs keep their nodes." if is_felt else selects
