"""Mistakes at a path in a document, and helpers for their messages.

A path becomes a line only at the end, so that rules need not know about text.
"""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple

Path = tuple[str | int, ...]
"""The keys and list indexes that lead to a value in a document."""


class Problem(NamedTuple):
    """A mistake at a path, with a message that says how to fix it."""

    path: Path
    message: str


class Invalid(ValueError):
    """An exception that carries several problems, at paths below the value that was being checked."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("invalid")
        self.problems = problems


def refuse(problems: Iterable[Problem]) -> None:
    """Raise Invalid if there are any problems."""
    if found := list(problems):
        raise Invalid(found)


def below(path: Path, problems: Iterable[Problem]) -> list[Problem]:
    """The problems of a part, with their paths as seen from the whole. `path` leads to the part."""
    return [Problem(path + problem.path, problem.message) for problem in problems]


def texts_in(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Every text in a document, with its path."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts_in(item, (*path, step))


def closest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that a word is probably a misspelling of, or None."""
    by_lower = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word[:100].lower(), by_lower, n=1, cutoff=0.7)
    return by_lower[matches[0]] if matches else None


def hint(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or else the first few."""
    names = list(choices)
    if match := closest(word, names):
        return f'Did you mean "{match}"?'
    if not names:
        return "Remove it"
    return f"Use one of: {', '.join(names[:12])}{', …' if len(names) > 12 else ''}"


def quoted(text: object) -> str:
    """A name for a message: short, and on one line whatever the file holds."""
    shown = "".join(char if char.isprintable() else "?" for char in str(text)[:81])
    return f'"{shown[:80]}…"' if len(shown) > 80 else f'"{shown}"'
