"""The reservations that a review shows: those that a change concerns, or with no base all that still matter."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from reconciler.model.plan import Plan, ReservationPlan
from reconciler.model.reservations import Reservation
from reconciler.model.views import ReservationChange


def against_records(plan: Plan, recorded: Mapping[str, Reservation]) -> list[ReservationChange]:
    """Each reservation that differs from its recorded spec, or that is not over."""
    return [each for each in _changes(plan, recorded) if each.change != "none" or each.row.window]


def against_base(head: Plan, base: Plan) -> list[ReservationChange]:
    """Each reservation that the change edits, or in whose way it puts other jobs."""
    before = {row.reservation.name: row for row in base.reservations}
    changes = []
    for each in _changes(head, {name: row.reservation for name, row in before.items()}):
        if each.change != "none":
            changes.append(each)
        elif _fates(each.row) != _fates(before[each.row.reservation.name]):
            changes.append(replace(each, change="affected"))
    return changes


def differently_displaced(head: Plan, base: Plan) -> set[str]:
    """The ids of the jobs that the change puts in a reservation's way, takes out of it, or evicts at another time."""
    after, before = ({fate for row in plan.reservations for fate in _fates(row)} for plan in (head, base))
    return {job_id for job_id, _, _ in after ^ before}


def _changes(plan: Plan, before: Mapping[str, Reservation]) -> Iterator[ReservationChange]:
    gone = dict(before)
    for row in plan.reservations:
        old = gone.pop(row.reservation.name, None)
        if old is None:
            yield ReservationChange(row, "added")
        elif replace(old, file=row.reservation.file) == row.reservation:
            yield ReservationChange(row, "none")
        else:
            yield ReservationChange(row, "changed", old)
    yield from (ReservationChange(ReservationPlan(old, None), "removed") for old in gone.values())


def _fates(row: ReservationPlan) -> set[tuple[str, str, int | None]]:
    return {(job.id, row.reservation.name, job.evicted_at) for job in row.in_the_way}
