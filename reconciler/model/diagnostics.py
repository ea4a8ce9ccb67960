"""Errors and warnings about specs, each with its file and line, and the phrases that messages share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True, order=True)
class Diagnostic:
    """One error or warning. It is stored in the `Summary`, and sorts by its place."""

    file: str
    """The path from the folder of the specs."""
    line: int
    """The line in that file, counted from 1."""
    severity: Literal["error", "warning"]
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.severity}: {self.message}"


def error(file: str, line: int, message: str) -> Diagnostic:
    return Diagnostic(file, line, "error", message)


def warning(file: str, line: int, message: str) -> Diagnostic:
    return Diagnostic(file, line, "warning", message)


def first_few(names: Sequence[str], most: int) -> str:
    """The first `most` names and the number of the others: `a, b and 3 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def with_detail(*parts: str) -> str:
    """The parts that are not empty, joined by colons: `Reason: its message`."""
    return ": ".join(filter(None, parts))
