"""The times of a cron line in a time zone.

cronsim finds the readings of a wall clock that match the line, and this module says which instant each stands for.
cronsim's own rule for that differs between lines with a star in the hour and lines without.
"""

import re
from bisect import bisect_left
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache

from reconciler.model.times import MINUTE, Instant

MAX_LINE = 500
_LONG_AGO = datetime(2001, 1, 1, tzinfo=UTC)
_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FORM = 'Write minute, hour, day of the month, month and day of the week, like "0 2 * * *"'
_ALLOWED = {
    "minute": "0 to 59",
    "hour": "0 to 23",
    "day-of-month": "1 to 31",
    "month": "1 to 12, or JAN to DEC",
    "day-of-week": "0 to 7, or SUN to SAT",
}
_NEVER = "never fires, as none of its months has such a day. Change the day or the month"


@dataclass(frozen=True, slots=True)
class Cron:
    """A cron line and its zone, as `checked_line` and `zone_names` accept them. It is stored with the schedule."""

    line: str
    time_zone: str = "UTC"

    def __str__(self) -> str:
        return f"{self.line} {self.time_zone}"

    def after(self, instant: Instant) -> Instant:
        """The first time that is later than the instant."""
        return _after(self, instant)

    def latest(self, after: Instant, until: Instant) -> Instant | None:
        """The last time that is later than `after` and no later than `until`, if there is one.

        It is found by bisection, so a year of missed minutes costs twenty steps.
        """
        if self.after(after) > until:
            return None
        minutes = range(after, until + MINUTE, MINUTE)
        beyond = bisect_left(minutes, True, key=lambda instant: self.after(instant) > until)
        return self.after(minutes[beyond - 1])


def checked_line(text: str) -> str:
    """The line as five plain fields. Raises ValueError with the rest of a sentence about it."""
    from cronsim import CronSim, CronSimError

    if len(text) > MAX_LINE:
        raise ValueError(f"is longer than {MAX_LINE} characters. Use ranges and steps, like 0-30/5")
    if re.match(r"\s*(CRON_)?TZ=", text):
        raise ValueError("names a zone. Put that in timeZone")
    fields = _MACROS.get(text.strip().lower(), text).replace("?", "*").split()
    if fields and fields[0].startswith("@"):
        raise ValueError(f"is not known. {_FORM}, or one of {', '.join(_MACROS)}")
    if len(fields) != len(_ALLOWED):
        raise ValueError(f"has {len(fields)} field{'' if len(fields) == 1 else 's'}, and needs 5. {_FORM}")
    for index, (name, allowed) in enumerate(_ALLOWED.items()):
        alone = (each if place == index else "*" for place, each in enumerate(fields))
        try:
            CronSim(" ".join(alone), _LONG_AGO)
        except (CronSimError, AssertionError, TypeError):
            advice = f"Use {allowed}, in a list, a rising range or with a step"
            raise ValueError(f"has a wrong {name.replace('-', ' ')}. {advice}") from None
    line = " ".join(fields).upper()
    try:
        next(CronSim(line, _LONG_AGO))
    except (CronSimError, StopIteration):
        raise ValueError(_NEVER) from None
    return line


@cache
def zone_names() -> tuple[str, ...]:
    """The zones of the tzdata package. The host's own list has names such as `localtime`, which differ by host."""
    from importlib.resources import files

    return tuple(files("tzdata").joinpath("zones").read_text().split())


@lru_cache(maxsize=16_384)
def _after(cron: Cron, instant: int) -> int:
    from zoneinfo import ZoneInfo

    from cronsim import CronSim

    zone = ZoneInfo(cron.time_zone)
    readings = CronSim(cron.line, datetime.fromtimestamp(instant, zone).replace(tzinfo=None))
    times = (_first_shown(reading.replace(tzinfo=zone, fold=0)) for reading in readings)
    return next(time for time in times if time > instant)


def _first_shown(reading: datetime) -> int:
    """When a wall clock first shows this reading. For one that a change of clocks skips, that is the end of the gap."""
    while datetime.fromtimestamp(reading.timestamp(), reading.tzinfo) != reading:
        reading += timedelta(minutes=1)
    return int(reading.timestamp())
