"""Errors and warnings about specs, each with the file and line to fix."""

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
