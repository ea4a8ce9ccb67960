"""The values of the gauges for the reservations that are not over."""

from collections.abc import Iterator, Mapping
from typing import Any

from reconciler.model.plan import Plan
from reconciler.model.quantities import UNIT


def reservation_gauges(plan: Plan, now: float) -> Iterator[tuple[str, str, list[str], Mapping[Any, float]]]:
    """The name, the meaning, the labels and the values of each gauge."""
    rows = {row.reservation.name: row for row in plan.reservations if not row.reservation.is_over(now)}
    specs = {name: row.reservation for name, row in rows.items()}
    starts = {(name,): each.start for name, each in specs.items()}
    yield "reservation_start_timestamp_seconds", "Its from.", ["reservation"], starts
    ends = {(name,): each.end for name, each in specs.items() if each.end}
    yield "reservation_end_timestamp_seconds", "Its until, if it has one.", ["reservation"], ends
    is_open = {(name,): each.start <= now for name, each in specs.items()}
    yield "reservation_open", "1 once it has begun.", ["reservation"], is_open
    nodes = {(name,): len(row.window.nodes) for name, row in rows.items() if row.window and not row.window.resources}
    yield "reservation_nodes", "How many nodes it takes whole.", ["reservation"], nodes
    asked = {(name, key): amount / UNIT for name, each in specs.items() for key, amount in each.resources.items()}
    yield "reservation_resources", "In cores, bytes or devices.", ["reservation", "resource"], asked
    used = {(name, key): amount / UNIT for name, row in rows.items() for key, amount in row.used.items()}
    yield "reservation_used", "What the jobs that it guarantees hold.", ["reservation", "resource"], used
    jobs: dict[tuple[str, str], int] = {}
    for name, row in rows.items():
        left = sum(job.evicted_at is None for job in row.in_the_way)
        jobs |= {(name, "evicted"): len(row.in_the_way) - left, (name, "left"): left}
    yield "reservation_jobs_in_the_way", "Running jobs of other queues.", ["reservation", "fate"], jobs
