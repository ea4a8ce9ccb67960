"""The calendar periods that budgets count in. They are in UTC, and weeks start on Monday."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal

from reconciler.model.times import DAY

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
