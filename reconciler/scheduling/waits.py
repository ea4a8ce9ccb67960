"""The words for why a job waits, where other jobs or several flavors are the cause."""

from collections.abc import Mapping

from reconciler.model.diagnostics import first_few
from reconciler.model.phases import Reason
from reconciler.model.times import format_instant
from reconciler.scheduling.backfill import BackfillReservation
from reconciler.scheduling.types import UNKNOWN, Allocation, Option, Wait

_LIMITS = (Reason.QUOTA_EXCEEDED, Reason.BUDGET_EXCEEDED)
_FLAVORS_NAMED = 4


def awaiting(victims: tuple[Allocation, ...]) -> Wait:
    """The wait of a nominated job. It has no victims if it preempted them in an earlier pass."""
    if not victims:
        return Wait(Reason.AWAITING_EVICTION, "it starts when the pods of the jobs that it evicted are gone")
    names = first_few([victim.id for victim in victims], 3)
    return Wait(Reason.AWAITING_EVICTION, f"it evicts {names}, and starts when their pods are gone")


def awaiting_opportunistic(names: list[str]) -> Wait:
    """The wait of a job that is nominated for the room of these opportunistic attempts, which are ending already."""
    return Wait(Reason.AWAITING_EVICTION, f"it starts when the pods of {first_few(names, 3)} are gone")


def held_back_by(reservation: BackfillReservation, option: Option, now: int) -> Wait:
    """The wait of a job that fits, but would delay the reservation."""
    other = reservation.job.id
    if reservation.time == now:
        message = f"the capacity is reserved for {other}, which starts as soon as other pods are gone"
    elif reservation.time >= UNKNOWN:
        awaited = f" ({first_few(reservation.slot.awaited, 3)})" if reservation.slot.awaited else ""
        message = f"it fits, but could delay {other}, which waits for jobs that have no time limit{awaited}"
    else:
        message = (
            f"it fits, but would delay {other}, which has capacity reserved for {format_instant(reservation.time)}"
        )
    advice = ". With a timeLimit it might start before" if option.time_limit is None and reservation.time > now else ""
    return Wait(Reason.RESERVED, message + advice, other)


def in_flavors(waits: Mapping[str, Wait]) -> Wait:
    """One wait that says what is in the way in each flavor. Its reason is that of the first.

    A limit that stops the job in all its flavors is said once. Its message names the flavor if the limit is a flavor's.
    """
    first = next(iter(waits.values()))
    flavors: dict[str, list[str]] = {}
    for flavor, wait in waits.items():
        flavors.setdefault(wait.message, []).append(flavor)
    if len(flavors) == 1 and first.reason in _LIMITS:
        return first
    parts = [_in(names, message) for message, names in flavors.items()]
    if rest := [name for names in list(flavors.values())[_FLAVORS_NAMED:] for name in names]:
        parts[_FLAVORS_NAMED:] = [f"nor can it start in {first_few(rest, _FLAVORS_NAMED)}"]
    return first._replace(message="; ".join(parts))


def _in(flavors: list[str], message: str) -> str:
    if len(flavors) > 1:
        return f"in flavors {first_few(flavors, _FLAVORS_NAMED)}, {message}"
    return message if f"flavor {flavors[0]} " in message else f"in flavor {flavors[0]}, {message}"
