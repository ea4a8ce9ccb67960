"""The values of the gauges for flavors. They are gauges of their own, so that sums over queues stay right."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from reconciler.model.phases import Action
from reconciler.model.plan import Plan
from reconciler.model.quantities import UNIT

_UNITS = "In cores, bytes or devices."


def flavor_gauges(plan: Plan) -> Iterator[tuple[str, str, list[str], Mapping[Any, float]]]:
    """The name, the meaning, the labels and the values of each gauge."""
    uses = {(row.queue.name, use.quota.name): use for row in plan.queues for use in row.flavors}
    for field, amounts in (
        ("used", {key: use.used for key, use in uses.items()}),
        ("min", {key: use.quota.min for key, use in uses.items()}),
        ("max", {key: use.quota.max for key, use in uses.items()}),
    ):
        values = {(*key, name): amount / UNIT for key, each in amounts.items() for name, amount in each.items()}
        yield f"queue_flavor_{field}", _UNITS, ["queue", "flavor", "resource"], values
    offered = {(row.flavor.name, name): amount / UNIT for row in plan.flavors for name, amount in row.total.items()}
    used = {(row.flavor.name, name): amount / UNIT for row in plan.flavors for name, amount in row.used.items()}
    yield "flavor_total", f"What its usable nodes offer. {_UNITS}", ["flavor", "resource"], offered
    yield "flavor_used", f"What the jobs of all queues hold. {_UNITS}", ["flavor", "resource"], used
    waiting = Counter(row.flavor for row in plan.jobs.values() if row.action is Action.WAIT)
    by_flavor = {(row.flavor.name,): waiting[row.flavor.name] for row in plan.flavors}
    yield "flavor_waiting_jobs", "Jobs that wait, by the flavor that they prefer.", ["flavor"], by_flavor
