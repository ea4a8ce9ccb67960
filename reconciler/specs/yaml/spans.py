"""Finds where each value of a YAML or JSON text starts and ends, so that an edit can replace just those characters.

The positions come from ruamel.yaml's parser. Its own writer is not used, since that indents the whole text anew.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from reconciler.specs.yaml.syntax import TextError

_INNER_SPACE = re.compile(r"(?<=\S)[ \t]*\t")
_PROPERTIES = re.compile(r"(?:[&!]\S*(?:\s|#.*)*)*")
_JSON_START = re.compile(r"[{\[]")


@dataclass(slots=True)
class Span:
    """One value as it is written. `start` and `end` are offsets in the text."""

    kind: Literal["scalar", "alias", "mapping", "list"]
    start: int
    """Where its anchor or tag starts, if it has one."""
    end: int
    text: str = ""
    """What a scalar says."""
    style: str = ""
    """A scalar's opening quote, or `|` or `>`. For a mapping or list, its opening bracket. Else empty."""
    anchor: str = ""
    children: list["Span"] = field(default_factory=list)
    """A list's items, or a mapping's keys and values in turn."""

    @property
    def entries(self) -> list[tuple["Span", "Span"]]:
        """A mapping's keys, each with its value."""
        return list(zip(self.children[::2], self.children[1::2], strict=True))

    @property
    def is_merge_key(self) -> bool:
        return self.kind == "scalar" and self.text == "<<" and not self.style

    @property
    def is_block(self) -> bool:
        """True for a mapping or list that is written by indentation."""
        return bool(self.children) and not self.style

    def content_start(self, text: str) -> int:
        """Where the value itself starts, after its anchor and its tag."""
        properties = _PROPERTIES.match(text, self.start, self.end)
        return properties.end() if properties else self.start


def spans(section: str, is_json: bool) -> list[Span]:
    """The span of each document in one section of a file, which is known to be valid. Raises TextError."""
    # kubectl takes a tab for a space between words, and this parser does not.
    text = _INNER_SPACE.sub(lambda space: " " * len(space[0]), section)
    pieces = _json_pieces(text) if is_json else [(0, text)]
    return [root for offset, piece in pieces for root in _roots(piece, offset, text)]


def _json_pieces(text: str) -> Iterator[tuple[int, str]]:
    """Each JSON value with its offset. JSON lets several follow each other, and YAML does not."""
    end = 0
    while start := _JSON_START.search(text, end):
        _, end = json.JSONDecoder().raw_decode(text, start.start())
        # On one line, a key may also have its colon on the next.
        yield start.start(), re.sub(r"[\t\n]", " ", text[start.start() : end])


def _roots(piece: str, offset: int, text: str) -> list[Span]:
    """The documents of a piece of the text that starts at that offset."""
    open_spans = [Span("list", 0, 0)]
    for event in _events(piece, offset, text):
        start, end = offset + event.start_mark.index, offset + event.end_mark.index
        if isinstance(event, events.CollectionEndEvent):
            closed = open_spans.pop()
            closed.end = closed.children[-1].end if closed.is_block else end
        elif isinstance(event, events.NodeEvent):
            span = _span(event, start, end, text)
            siblings = open_spans[-1].children
            if start == end and siblings and open_spans[-1].kind == "mapping":
                # A value that is left out has no place of its own, so it is put just after its key's colon.
                span.start = span.end = text.find(":", siblings[-1].end, end) + 1 or siblings[-1].end
            siblings.append(span)
            if isinstance(event, events.CollectionStartEvent):
                open_spans.append(span)
    return open_spans[0].children


def _events(piece: str, offset: int, text: str) -> Iterator[Any]:
    try:
        yield from YAML(typ="safe", pure=True).parse(piece)
    except YAMLError as problem:
        index = getattr(getattr(problem, "problem_mark", None), "index", 0)
        raise TextError(text.count("\n", 0, offset + index), "this line is written in too rare a form") from None


def _span(event: Any, start: int, end: int, text: str) -> Span:
    """The span that an event opens. That of a mapping or list has yet to get its children and its end."""
    if isinstance(event, events.AliasEvent):
        return Span("alias", start, end)
    anchor = event.anchor or ""
    if isinstance(event, events.ScalarEvent):
        # The parser counts the blank lines after a `|` or `>` scalar as part of it.
        return Span("scalar", start, start + len(text[start:end].rstrip()), event.value, event.style or "", anchor)
    if isinstance(event, events.MappingStartEvent):
        return Span("mapping", start, end, style="{" if event.flow_style else "", anchor=anchor)
    return Span("list", start, end, style="[" if event.flow_style else "", anchor=anchor)
