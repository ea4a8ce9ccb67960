"""Reservations in the words and the JSON that the plan, `nodes`, `simulate` and the dashboard share."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import TypedDict

from reconciler.model.diagnostics import first_few
from reconciler.model.plan import InTheWay
from reconciler.model.quantities import format_resources
from reconciler.model.reservations import Reservation
from reconciler.model.times import format_instant
from reconciler.reports.parts import Time, time_json
from reconciler.reports.text import amounts, minute

_NAMED = 4
COLUMNS = ("Reservation", "From (UTC)", "Until (UTC)", "Takes", "For")

State = Literal["upcoming", "open", "over"]

ReservationJson = TypedDict(
    "ReservationJson",
    {
        "name": str,
        "from": Time,
        "until": Annotated[Time | None, Field(description="Null if it lasts until it is removed.")],
        "nodeSelector": dict[str, str],
        "nodes": Annotated[list[str], Field(description="The nodes that its spec names.")],
        "resources": dict[str, str],
        "flavor": str | None,
        "queues": list[str],
        "evict": bool,
        "cluster": str | None,
    },
)


def reservation_json(reservation: Reservation) -> ReservationJson:
    return {
        "name": reservation.name,
        "from": format_instant(reservation.start),
        "until": time_json(reservation.end),
        "nodeSelector": dict(reservation.node_selector),
        "nodes": list(reservation.nodes),
        "resources": format_resources(reservation.resources),
        "flavor": reservation.flavor or None,
        "queues": list(reservation.queues),
        "evict": reservation.evict,
        "cluster": reservation.cluster or None,
    }


def state_of(reservation: Reservation, now: int) -> State:
    if reservation.is_over(now):
        return "over"
    return "upcoming" if now < reservation.start else "open"


def reservation_cells(reservation: Reservation) -> tuple[str, ...]:
    """A row under `COLUMNS`. Its text is not escaped."""
    until = "it is removed" if reservation.end is None else minute(reservation.end)
    return reservation.name, minute(reservation.start), until, what_it_takes(reservation), who_may_use(reservation)


def lines_on_jobs(jobs: Sequence[InTheWay], most: int) -> tuple[str, ...]:
    """A line on each of the first jobs that are in a reservation's way, and one that counts the rest."""
    lines = [
        f"{job.id} is left running" if job.evicted_at is None else f"{job.id} is evicted at {minute(job.evicted_at)}"
        for job in jobs[:most]
    ]
    return (*lines, f"and {len(jobs) - most:,} more") if len(jobs) > most else tuple(lines)


def what_it_takes(reservation: Reservation) -> str:
    """Its nodes or its resources, as its spec gives them."""
    if reservation.resources:
        what = amounts(reservation.resources) + (f" of flavor {reservation.flavor}" if reservation.flavor else "")
    elif reservation.nodes:
        what = first_few(reservation.nodes, _NAMED)
    else:
        what = "nodes with " + ", ".join(f"{key}={value}" for key, value in reservation.node_selector.items())
    return f"{what} in cluster {reservation.cluster}" if reservation.cluster else what


def who_may_use(reservation: Reservation) -> str:
    if not reservation.queues:
        return "maintenance"
    return f"{'queue' if len(reservation.queues) == 1 else 'queues'} {first_few(reservation.queues, _NAMED)}"
