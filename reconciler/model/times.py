"""Instants, durations and calendar periods, in whole seconds: the resolution of Kubernetes' own timestamps."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import BeforeValidator, PlainSerializer

MINUTE, HOUR, DAY = 60, 3600, 86400

LONGEST = 999_999_999 * DAY
LAST_INSTANT = 253_402_300_799
"""The longest duration and the last second of the year 9999. Whatever lies beyond is read and written as these."""

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": 1}
_DURATION = re.compile("".join(rf"(?:([0-9]{{1,9}}){unit} *)?" for unit in _UNITS))


def parse_duration(text: str) -> int:
    """The seconds in a duration such as `1h30m`. Raises ValueError for anything else."""
    match = _DURATION.fullmatch(text.strip().lower()) if isinstance(text, str) else None
    if not match or not any(match.groups()):
        raise ValueError(f'"{text}" is not a duration. Write it like 90s, 30m, 1h30m or 2d')
    seconds = sum(int(count or 0) * size for count, size in zip(match.groups(), _UNITS.values(), strict=True))
    return min(seconds, LONGEST)


def format_duration(seconds: int) -> str:
    """Seconds as a duration such as `1h30m`, which parses back to the same number."""
    text, seconds = "", max(0, min(seconds, LONGEST))
    for unit, size in _UNITS.items():
        count, seconds = divmod(seconds, size)
        text += f"{count}{unit}" if count else ""
    return text or "0s"


def parse_instant(text: str) -> int:
    """The seconds since 1970 of an ISO 8601 date or time, which is in UTC unless it says otherwise."""
    moment = datetime.fromisoformat(str(text))
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def format_instant(instant: int) -> str:
    """An instant as Kubernetes writes it: `2027-01-05T06:00:00Z`."""
    return datetime.fromtimestamp(max(0, min(instant, LAST_INSTANT)), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


Instant = Annotated[int, BeforeValidator(parse_instant), PlainSerializer(format_instant)]
"""Seconds since 1970. It is stored as an ISO 8601 time."""
Duration = Annotated[int, BeforeValidator(parse_duration), PlainSerializer(format_duration)]
"""A number of seconds. It is stored as text such as `1h30m`."""

Period = Literal["day", "week", "month", "quarter", "year"]
"""A calendar period that a budget counts in. Periods are in UTC, and weeks start on Monday."""
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_FIRST_MONDAY = 4 * DAY


def bounds(period: Period, instant: int) -> tuple[int, int]:
    """The start of the period that holds the instant, and the start of the next."""
    return _bounds(period, instant - instant % DAY)


def overlap(start: int, end: int, window: tuple[int, int]) -> int:
    """How many seconds of the time from `start` to `end` lie within the window."""
    return max(0, min(end, window[1]) - max(start, window[0]))


@lru_cache(maxsize=1024)
def _bounds(period: Period, midnight: int) -> tuple[int, int]:
    if period == "day":
        return midnight, midnight + DAY
    if period == "week":
        monday = midnight - (midnight - _FIRST_MONDAY) % (7 * DAY)
        return monday, monday + 7 * DAY
    date, length = datetime.fromtimestamp(midnight, UTC), _MONTHS[period]
    first = (date.year * 12 + date.month - 1) // length * length
    start, end = (datetime(month // 12, month % 12 + 1, 1, tzinfo=UTC) for month in (first, first + length))
    return int(start.timestamp()), int(end.timestamp())
