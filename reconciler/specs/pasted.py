"""Finds what a word processor or a chat has done to text that was pasted into a spec."""

import re
from collections.abc import Iterator

from reconciler.model.objects import Manifest
from reconciler.specs.problems import Problem, texts_in

OPENING_QUOTES = ("\u201c", "\u2018", "\u201e")
CLOSING_QUOTES = ("\u201d", "\u2019", "\u201c", "\u2018")
_DASHED_OPTION = re.compile("-?[\u2013\u2014\u2212]-?[A-Za-z0-9]")


def checked_image(image: str) -> str:
    """The image, if it has no character that a registry would refuse for not being ASCII. Raises ValueError."""
    if image.isascii():
        return image
    if any(quote in image for quote in (*OPENING_QUOTES, *CLOSING_QUOTES)):
        raise ValueError("has curly quotes, which YAML takes for part of it. Remove them")
    raise ValueError("has a character that is not ASCII, such as a long dash. Type it again")


def pasted_values(spec: Manifest) -> Iterator[Problem]:
    """The values that are valid, and most likely not what was typed at first. Prose and data are let be."""
    for path, text in texts_in(spec):
        if text.isascii() or path[-1] == "image" or path[0] == "data" or "annotations" in path:
            continue
        is_word = path[-2:-1] in (("command",), ("args",))
        # `suspicious_commands` has the quotes in a task's own words.
        is_reported = is_word and path[:2] == ("spec", "tasks") and len(path) == 5
        if text.startswith(OPENING_QUOTES) and text.endswith(CLOSING_QUOTES) and not is_reported:
            yield Problem(path, "this value is in curly quotes, which YAML takes for part of it. Type plain ones")
        elif is_word and _DASHED_OPTION.match(text):
            yield Problem(path, "this argument starts with a long dash, which no program reads as -- or -. Type those")
