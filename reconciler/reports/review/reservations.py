"""The reservations in a review: the sentences on each, and its JSON. The jobs in their way are listed with the jobs."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from reconciler.model.plan import InTheWay
from reconciler.model.quantities import format_resources
from reconciler.model.views import ReservationChange, SpecChange
from reconciler.reports.parts import Time, hours_json, time_json
from reconciler.reports.reservations import (
    ReservationJson,
    State,
    reservation_cells,
    reservation_json,
    state_of,
)
from reconciler.reports.text import amounts, count


class InTheWayJson(TypedDict):
    """A running job that would overlap a reservation which is not for its queue."""

    id: str
    requests: dict[str, str]
    timeLimitEndsAt: Time | None
    evictedAt: Time | None
    """When it is evicted, unless it has ended by then. Null if it is left running."""
    lostHours: dict[str, Annotated[float, Field(ge=0)]]
    """The resource-hours that its attempt will have used by then. Bytes count in GiB."""
    leftRunningBecause: str | None


class ReservationRowJson(ReservationJson):
    """A reservation, with the jobs that are in its way and those that use it."""

    change: SpecChange
    """What the change does to its spec. An affected one has the same spec, and other jobs in its way."""
    state: State
    file: str
    inTheWay: list[InTheWayJson]
    jobs: list[str]
    """The ids of the jobs that it guarantees now."""
    used: dict[str, str]


def reservation_row_json(change: ReservationChange, now: int) -> ReservationRowJson:
    row = change.row
    return {
        **reservation_json(row.reservation),
        "change": change.change,
        "state": state_of(row.reservation, now),
        "file": row.reservation.file,
        "inTheWay": [_in_the_way_json(job) for job in row.in_the_way],
        "jobs": list(row.jobs),
        "used": format_resources(row.used),
    }


def _in_the_way_json(job: InTheWay) -> InTheWayJson:
    return {
        "id": job.id,
        "requests": format_resources(job.requests),
        "timeLimitEndsAt": time_json(job.ends),
        "evictedAt": time_json(job.evicted_at),
        "lostHours": hours_json(job.lost),
        "leftRunningBecause": job.why_left or None,
    }


def change_word(change: ReservationChange) -> str:
    """What the change does to the reservation's spec, or nothing."""
    return "" if change.change in ("none", "affected") else change.change


def reservation_sentences(change: ReservationChange, now: int) -> Iterator[str]:
    """What the reservation takes and when, what it was before, and how it bears on the jobs that run."""
    row = change.row
    _, start, end, what, who = reservation_cells(row.reservation)
    if row.window and row.reservation.node_selector:
        what = f"{what} ({len(row.window.nodes):,} now)"
    yield f"From {start} UTC until {end}: {what}, for {who}."
    if change.before:
        _, start, end, what, who = reservation_cells(change.before)
        yield f"It was from {start} until {end}: {what}, for {who}."
    if change.change == "removed":
        return
    if row.window is None:
        yield "It is over, and has no effect."
        return
    if row.window.is_open(now):
        yield "It has begun."
    if row.window.doubt:
        yield f"It evicts nobody, since {row.window.doubt}."
    elif not row.reservation.evict:
        yield "It evicts nobody."
    if row.in_the_way:
        yield f"In its way: {count(len(row.in_the_way), 'running job')}."
    elif row.window.evict or not row.window.resources:
        yield "No running job is in its way."
    if row.jobs:
        yield f"In it: {count(len(row.jobs), 'job')}, with {amounts(row.used)}."
