"""Parts of sentences that planning and the reports share."""

from collections.abc import Sequence


def first_few(names: Sequence[str], most: int) -> str:
    """The first `most` names and the number of the others: `a, b and 3 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def with_detail(*parts: str) -> str:
    """The parts that are not empty, joined by colons: `Reason: its message`."""
    return ": ".join(filter(None, parts))
