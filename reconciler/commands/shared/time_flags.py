"""The times that users give as flags."""

import re

from reconciler.model.errors import UsageError
from reconciler.model.times import parse_instant

MONTH = re.compile(r"\d{4}-\d\d")


def instant_of(flag: str, text: str) -> int:
    """The instant of a flag's month, date or time, which is in UTC unless it says otherwise."""
    try:
        instant = parse_instant(f"{text}-01" if MONTH.fullmatch(text) else text)
        if 0 <= instant < parse_instant("9999-01-01"):
            return instant
    except (ValueError, OverflowError):
        pass
    raise UsageError(
        f'{flag} "{text}" is not a time from 1970 on. Write it like 2026-11, 2026-11-15 or 2026-11-15T08:00Z.'
    )
