"""Instants and durations, both in whole seconds: the resolution of Kubernetes' own timestamps."""

import re
from datetime import UTC, datetime
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer

MINUTE, HOUR, DAY = 60, 3600, 86400

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": 1}
_DURATION = re.compile("".join(rf"(?:([0-9]{{1,9}}){unit} *)?" for unit in _UNITS))


def parse_duration(text: str) -> int:
    """The seconds in a duration such as `1h30m`. Raises ValueError for anything else."""
    match = _DURATION.fullmatch(text.strip().lower()) if isinstance(text, str) else None
    if not match or not any(match.groups()):
        raise ValueError(f'"{text}" is not a duration. Write it like 90s, 30m, 1h30m or 2d')
    return sum(int(count or 0) * size for count, size in zip(match.groups(), _UNITS.values(), strict=True))


def format_duration(seconds: int) -> str:
    """Seconds as a duration such as `1h30m`, which parses back to the same number."""
    text = ""
    for unit, size in _UNITS.items():
        count, seconds = divmod(seconds, size)
        text += f"{count}{unit}" if count else ""
    return text or "0s"


def parse_instant(text: str) -> int:
    """The seconds since 1970 of an ISO 8601 date or time, which is in UTC unless it says otherwise."""
    moment = datetime.fromisoformat(str(text))
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def optional_instant(text: str | None) -> int | None:
    """The instant of a timestamp that a manifest may lack."""
    return parse_instant(text) if text else None


def format_instant(instant: int) -> str:
    """An instant as Kubernetes writes it: `2027-01-05T06:00:00Z`."""
    return datetime.fromtimestamp(instant, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


Instant = Annotated[int, BeforeValidator(parse_instant), PlainSerializer(format_instant)]
"""Seconds since 1970. It is stored as an ISO 8601 time."""
Duration = Annotated[int, BeforeValidator(parse_duration), PlainSerializer(format_duration)]
"""A number of seconds. It is stored as text such as `1h30m`."""
