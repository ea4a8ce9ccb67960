"""The numbers that a job's pods report of their work, such as a loss."""

from collections.abc import Mapping

Result = Mapping[str, int | float]
"""Finite numbers by name."""

MAX_NUMBERS = 64
MAX_NAME_LENGTH = 64


def describe_result(result: Result) -> str:
    """The numbers in a line, such as `accuracy=0.913, steps=4000`. Fractions are rounded to six digits."""
    return ", ".join(f"{name}={number_text(number)}" for name, number in result.items())


def number_text(number: float) -> str:
    """One number of a result. A fraction is rounded to six digits."""
    return f"{number:.6g}" if isinstance(number, float) else str(number)
