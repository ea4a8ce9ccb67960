"""Composes parser events into plain data, with a second tree beside it that holds lines and typed text.

An explicit stack takes the place of recursion, and an alias is measured and not copied, so that a file beyond a limit
is refused before it costs anything. `copied` gives each alias a value of its own.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml

from reconciler.model.diagnostics import Diagnostic, error
from reconciler.specs.yaml import scalars
from reconciler.specs.yaml.syntax import TextError, check_pasted, events

MAX_DEPTH = 100
MAX_VALUES = 2_500_000
MAX_ALIAS_VALUES = 1_000_000
MAX_ALIAS_CHARACTERS = 64 * 2**20

Source = tuple[int, Any]
"""A value's line, and its typed text or the sources of what it holds, in a dict or list of the value's shape."""


class LimitError(TextError):
    """A limit on the whole file is passed, so the rest of it is not read."""


@dataclass(slots=True)
class _Node:
    """A value that was read, with its place and its size."""

    value: Any
    typed: Any
    """The second part of its `Source`."""
    line: int
    values: int = 1
    """How many values it holds, itself included. With the next two, this is what an alias of it would cost."""
    characters: int = 0
    depth: int = 0


class _Key(NamedTuple):
    """A key of a mapping, with its line."""

    name: str | None
    """None for a merge key."""
    line: int


@dataclass(slots=True)
class _Open:
    """A mapping or list whose end has not been read."""

    node: _Node
    anchor: str | None
    written: dict[str, int]
    """The line of each key so far, for finding duplicates."""
    key: _Key | None = None
    """The key whose value comes next."""


class Composer:
    """Composes the sections of one file, which share its limits."""

    def __init__(self, file: str, max_values: float = MAX_VALUES) -> None:
        self.errors: list[Diagnostic] = []
        self.values = 0
        """How many values the documents so far hold, with their aliases written out."""
        self.characters = 0
        self.alias_values = 0
        self._file = file
        self._room = max_values
        """How many more values may be written. An alias counts as one."""
        self._alias_characters = 0
        self._first_line = 1
        self._open: list[_Open] = []
        self._anchors: dict[str, _Node] = {}

    def compose(self, first_line: int, text: str) -> Iterator[tuple[Any, Source]]:
        """Each document of a section, with its source.

        A bad value goes to `errors`, and bad syntax raises TextError.
        """
        self._first_line, self._open, self._anchors = first_line, [], {}
        for event in events(text):
            node = self._step(event)
            if node is None:
                continue
            self._room -= 1
            if self._room < 0:
                raise LimitError(
                    node.line, f"the file holds more than {MAX_VALUES:,} values. Split it, or list it under `ignore`"
                )
            if self._open:
                self._add(self._open[-1], node)
            else:
                self.values += node.values
                self.characters += node.characters
                yield node.value, (first_line + node.line, node.typed)

    def _step(self, event: Any) -> _Node | None:
        """The value that this event completes, if any."""
        kind = type(event)
        if kind is yaml.ScalarEvent:
            return self._scalar(event)
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            self._check_depth(1, event.start_mark.line)
            shape = dict if kind is yaml.MappingStartEvent else list
            self._anchors.pop(event.anchor, None)
            self._open.append(_Open(_Node(shape(), shape(), event.start_mark.line, depth=1), event.anchor, {}))
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            closed = self._open.pop()
            if closed.anchor:
                self._anchors.setdefault(closed.anchor, closed.node)
            return closed.node
        return None

    def _scalar(self, event: Any) -> _Node | None:
        """The node for a scalar, or None for the merge key `<<`."""
        text, tag, line = event.value, event.tag, event.start_mark.line
        if text == "<<" and not event.style and self._open and _awaits_key(self._open[-1]):
            self._open[-1].key = _Key(None, line)
            return None
        if not (text.isascii() or event.style):
            check_pasted(text, line, is_key=bool(self._open) and _awaits_key(self._open[-1]))
        node = _Node(text, text, line, characters=len(text))
        try:
            node.value = scalars.resolve(text, tag, not event.style)
        except scalars.ScalarError as problem:
            self._report(line, str(problem))
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, event: Any) -> _Node:
        """The anchored value, once it is known to stay within the file's limits."""
        line = event.start_mark.line
        node = self._anchors.get(event.anchor)
        if node is None:
            if any(parent.anchor == event.anchor for parent in self._open):
                raise TextError(line, "this alias refers to a value that holds it. Write the value out")
            raise TextError(
                line, "this alias has no anchor above it in its document. Add one, or quote a value that starts with *"
            )
        self._check_depth(node.depth, line)
        self.alias_values += node.values
        self._alias_characters += node.characters
        if self.alias_values > MAX_ALIAS_VALUES or self._alias_characters > MAX_ALIAS_CHARACTERS:
            raise LimitError(
                line,
                f"aliases expand to more than {MAX_ALIAS_VALUES:,} values or {MAX_ALIAS_CHARACTERS:,} characters. "
                "Use fewer, or split the file",
            )
        return _Node(node.value, node.typed, line, node.values, node.characters, node.depth)

    def _add(self, parent: _Open, child: _Node) -> None:
        """Add a finished node to the list or mapping that holds it, as an item, a key or a key's value."""
        node = parent.node
        node.values += child.values
        node.characters += child.characters
        node.depth = max(node.depth, child.depth + 1)
        if type(node.value) is list:
            node.value.append(self._converted(child, scalars.as_value))
            node.typed.append((self._first_line + child.line, child.typed))
        elif parent.key is None:
            parent.key = self._key(parent, child)
        else:
            (name, line), parent.key = parent.key, None
            if name is None:
                _merge(node, child)
            else:
                node.value[name] = self._converted(child, scalars.as_value)
                node.typed[name] = (self._first_line + line, child.typed)

    def _converted(self, node: _Node, convert: Callable[[Any], Any]) -> Any:
        """The node as a value or a key. If kubectl would refuse it, that is reported and its typed text stands in."""
        if type(node.value) is str:
            return node.value
        try:
            return convert(node.value)
        except scalars.ScalarError as problem:
            self._report(node.line, str(problem))
            return node.typed

    def _key(self, parent: _Open, node: _Node) -> _Key:
        if node.depth:
            raise TextError(node.line, "a mapping or list is used as a key. Put a value that starts with {{ in quotes")
        name = self._converted(node, scalars.as_key)
        if name in parent.written:
            first = self._first_line + parent.written[name]
            self._report(node.line, f"duplicate key {name[:80]!r}, first given on line {first}. Remove one of them")
        parent.written.setdefault(name, node.line)
        return _Key(name, node.line)

    def _check_depth(self, more: int, line: int) -> None:
        if len(self._open) + more > MAX_DEPTH:
            raise LimitError(line, f"values are nested more than {MAX_DEPTH} deep. Flatten them")

    def _report(self, line: int, message: str) -> None:
        self.errors.append(error(self._file, self._first_line + line, message))


def _awaits_key(parent: _Open) -> bool:
    return parent.key is None and type(parent.node.value) is dict


def _merge(node: _Node, merged: _Node) -> None:
    """Apply a merge key. As in kubectl, it replaces the keys written above it, and the first of a list wins."""
    parts = [(merged.value, merged.typed)]
    if isinstance(merged.value, list):
        parts = [(value, typed) for value, (_, typed) in zip(merged.value, merged.typed, strict=True)]
    for value, typed in reversed(parts):
        if not isinstance(value, dict):
            raise TextError(merged.line, "<< merges only mappings. Give it an alias of one, or a list of such aliases")
        node.value.update(value)
        node.typed.update(typed)


def copied(value: Any) -> Any:
    """A deep copy of plain data."""
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}
    return [copied(item) for item in value] if isinstance(value, list) else value
