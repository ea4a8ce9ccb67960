"""When a simulation starts and ends, from `--start`, `--until` and the state."""

from contextlib import suppress
from typing import NamedTuple

from reconciler.commands.shared.time_flags import instant_of
from reconciler.model.errors import UsageError
from reconciler.model.objects import Manifest, dig
from reconciler.model.times import DAY, format_instant, parse_duration, parse_instant
from reconciler.service.wiring import wall_clock

HORIZON = 36_500 * DAY
"""How long after its start a simulation ends at the latest, whatever still runs or waits."""

_EARLIEST_START, _LATEST_START = parse_instant("2001-01-01"), parse_instant("9000-01-01")


class Period(NamedTuple):
    """The time that a simulation covers."""

    start: int
    length: int
    """How many seconds after the start the first instant is that is left out."""


def period_of(start: str | None, until: str | None, objects: list[Manifest]) -> Period:
    """The period that the flags stand for. `objects` are those of the simulated cluster."""
    first = _last_time_in(objects) if start is None else _start(start)
    if until is None:
        return Period(first, HORIZON)
    try:
        length = parse_duration(until)
    except ValueError:
        length = instant_of("--until", until) - first
    if length <= 0:
        raise UsageError(f'--until "{until}" is not after the start, which is {format_instant(first)}. Make it later.')
    return Period(first, min(length, HORIZON))


def _start(text: str) -> int:
    start = wall_clock() if text == "now" else instant_of("--start", text)
    if not _EARLIEST_START <= start < _LATEST_START:
        raise UsageError(f'--start "{text}" is not in the years 2001 to 8999. Name a time within those.')
    return start


def _last_time_in(objects: list[Manifest]) -> int:
    """The last time that the state tells of. The wall clock would make one run differ from the next."""
    times = [_EARLIEST_START]
    for manifest in objects:
        for field in ("creationTimestamp", "deletionTimestamp"):
            with suppress(ValueError):
                times.append(parse_instant(dig(manifest, "metadata", field) or ""))
    return max(times)
