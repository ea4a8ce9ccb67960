"""Errors and warnings about specs, each with its file and line, and the phrases that messages share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

_MAX_MESSAGE = 1500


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
    return Diagnostic(file, line, "error", abridged(message))


def warning(file: str, line: int, message: str) -> Diagnostic:
    return Diagnostic(file, line, "warning", abridged(message))


def abridged(message: str) -> str:
    """The message without its middle, if a name that it quotes makes it very long. Its end says what to do."""
    half = _MAX_MESSAGE // 2
    return message if len(message) <= _MAX_MESSAGE else f"{message[:half]}…{message[-half:]}"


def first_few(names: Sequence[str], most: int) -> str:
    """The first `most` names and the number of the others: `a, b and 3 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def with_detail(*parts: str) -> str:
    """The parts that are not empty, joined by colons: `Reason: its message`."""
    return ": ".join(filter(None, parts))
