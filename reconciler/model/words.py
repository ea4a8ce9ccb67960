"""Parts of sentences that planning and the reports share."""

from collections.abc import Sequence


def first_few(names: Sequence[str], most: int) -> str:
    """`a, b and 3 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def with_detail(*parts: str) -> str:
    """`Reason: its message`, without the parts that are empty."""
    return ": ".join(filter(None, parts))
