"""Works out which characters of a text to replace for a patch, and writes the new values in the style around them."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from reconciler.specs.yaml import scalars
from reconciler.specs.yaml.spans import Span

Patch = Mapping[Any, Any]
"""New values by key, or by index in a list. A map changes only the keys that it names, and None removes a key."""

_PLAIN = re.compile(r"[A-Za-z_/][A-Za-z0-9_./-]*")
_COMMA = re.compile(r"(?:\s|#.*)*+,")
_DEFAULT_INDENT = 2

Entry = tuple[Span, Span]


class Splice(NamedTuple):
    """Puts `text` in place of the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


def merged(value: Any, patch: Any) -> Any:
    """The value with the patch applied. What the patch does not touch is shared, and not copied."""
    if not isinstance(patch, Mapping):
        return patch
    if isinstance(value, list) and all(isinstance(step, int) for step in patch):
        return [merged(item, patch[index]) if index in patch else item for index, item in enumerate(value)]
    result = dict(value) if isinstance(value, dict) else {}
    for key, change in patch.items():
        if change is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), change)
    return result


class Splicer:
    """Makes the splices for one section of a file."""

    def __init__(self, text: str, is_json: bool) -> None:
        self.anchored: list[Span] = []
        """The values with an anchor that the splices change. Their aliases would change too."""
        self._text = text
        self._is_json = is_json

    def splices(self, span: Span, value: Any, patch: Patch, outer_column: int = 0) -> Iterator[Splice]:
        """The splices that apply a patch to the value in that span. `outer_column` is where its own key starts."""
        if span.anchor:
            self.anchored.append(span)
        if span.kind == "mapping":
            yield from self._in_mapping(span, value, patch, outer_column)
        elif span.kind == "list" and all(isinstance(step, int) for step in patch):
            for index, change in patch.items():
                item = span.children[index]
                if isinstance(change, Mapping):
                    yield from self.splices(item, value[index], change, self._column(item.start))
                else:
                    yield self._replaced(item, change)
        elif span.kind == "alias" and isinstance(value, dict) and None not in patch.values():
            # The anchor's value is merged in, and stays as it is for its other aliases.
            own = self._flow_entries({key: merged(value.get(key), change) for key, change in patch.items()})
            yield Splice(span.start, span.end, f"{{<<: {self._text[span.start : span.end]}, {', '.join(own)}}}")
        else:
            yield self._replaced(span, merged(value, patch))

    def _in_mapping(self, span: Span, value: dict[str, Any], patch: Patch, outer_column: int) -> Iterator[Splice]:
        entries = span.entries
        # As in kubectl, a merge key replaces the keys above it. So a new key goes below the last one.
        last_merge = max((index for index, (key, _) in enumerate(entries) if key.is_merge_key), default=0)
        written = {key.text: (key, item) for key, item in entries}
        added, removed = {}, []
        for name, change in patch.items():
            if name not in written:
                if change is not None:
                    added[name] = merged(value.get(name), change)
            elif change is None:
                removed.append(written[name])
            else:
                yield from self._changed(span, written[name], value[name], change, outer_column)
        if span.is_block:
            yield from (splice for entry in removed for splice in self._without_lines(entry))
            if added:
                yield self._with_lines(entries[last_merge:], added, outer_column)
        else:
            yield from self._in_braces(span, added, removed)

    def _changed(self, parent: Span, entry: Entry, value: Any, change: Any, outer_column: int) -> Iterator[Splice]:
        """The splices that change the value of a key that is written."""
        key, item = entry
        column = self._column(key.start)
        if isinstance(change, Mapping) and item.start == item.end and parent.is_block:
            step = column - outer_column or _DEFAULT_INDENT
            yield self._below(item.end, self._lines(merged(None, change), column + step, step))
        elif isinstance(change, Mapping):
            yield from self.splices(item, value, change, column)
        elif item.is_block:
            yield Splice(self._text.index(":", key.end) + 1, item.end, " " + self._flow(change))
        else:
            yield self._replaced(item, change)

    def _replaced(self, span: Span, value: Any) -> Splice:
        """The splice that puts a value in place of another, in the same quotes."""
        if span.anchor:
            self.anchored.append(span)
        start = span.content_start(self._text)
        space = " " if start == span.end else ""
        return Splice(start, span.end, space + self._flow(value, span.style))

    def _with_lines(self, entries: list[Entry], added: dict[str, Any], outer_column: int) -> Splice:
        """The splice that adds keys to a block mapping: after its last key of one line, and so above the long ones."""
        column = self._column(entries[0][0].start)
        lines = self._lines(added, column, column - outer_column or _DEFAULT_INDENT)
        short = [item for key, item in entries if "\n" not in self._text[key.start : item.end]]
        if short:
            return self._below(short[-1].end, lines)
        key = entries[0][0]
        if self._starts_line(key.start) and not key.is_merge_key:
            return Splice(key.start - column, key.start - column, "".join(f"{line}\n" for line in lines))
        return self._below(entries[-1][1].end, lines)

    def _below(self, offset: int, lines: list[str]) -> Splice:
        """The splice that adds lines below the one with that offset."""
        end = self._line_end(offset)
        return Splice(end, end, "".join(f"\n{line}" for line in lines))

    def _without_lines(self, entry: Entry) -> Iterator[Splice]:
        """The splices that remove a key of a block mapping, and keep the comments on its lines."""
        key, item = entry
        if item.anchor:
            self.anchored.append(item)
        if item.kind == "mapping" and item.is_block and not item.anchor:
            yield self._cut(key.start, self._text.index(":", key.end) + 1)
            yield from (splice for inner in item.entries for splice in self._without_lines(inner))
        else:
            yield self._cut(key.start, item.end)

    def _cut(self, start: int, end: int) -> Splice:
        """The splice that removes these characters with the spaces after them, or their lines if nothing is left."""
        rest = self._text[end : self._line_end(end)]
        if self._starts_line(start) and not rest.strip():
            return Splice(max(start - self._column(start) - 1, 0), end + len(rest), "")
        return Splice(start, end + len(rest) - len(rest.lstrip()), "")

    def _in_braces(self, span: Span, added: dict[str, Any], removed: list[Entry]) -> Iterator[Splice]:
        """The splices that add keys to a flow mapping or a JSON object, and remove others with their commas."""
        gone = {key.start for key, _ in removed}
        kept = [(key, item) for key, item in span.entries if key.start not in gone]
        for key, item in removed:
            comma = _COMMA.match(self._text, item.end)
            if comma and not comma[0][:-1].strip():
                yield self._cut(key.start, comma.end())
            elif comma:
                yield from (self._cut(key.start, item.end), Splice(comma.end() - 1, comma.end(), ""))
            else:
                yield self._cut_last(key, item)
                if kept and (last_comma := _COMMA.match(self._text, kept[-1][1].end)):
                    yield Splice(last_comma.end() - 1, last_comma.end(), "")
        if added:
            yield from self._after_last(span, kept, self._flow_entries(added))

    def _cut_last(self, key: Span, item: Span) -> Splice:
        """The splice that removes the last key between braces, with the spaces before it."""
        if self._starts_line(key.start):
            return self._cut(key.start, item.end)
        return Splice(len(self._text[: key.start].rstrip(" \t")), item.end, "")

    def _after_last(self, span: Span, kept: list[Entry], new: list[str]) -> Iterator[Splice]:
        """The splices that add entries between braces: each on a line of its own, if the last one has one."""
        if not kept:
            start = span.content_start(self._text) + 1
            yield Splice(start, start, ", ".join(new))
            return
        key, item = kept[-1]
        if self._starts_line(key.start):
            indent = self._text[key.start - self._column(key.start) : key.start]
            if not key.is_merge_key:
                # Above the last entry, no line that exists needs a comma.
                start = key.start - len(indent)
                yield Splice(start, start, "".join(f"{indent}{entry},\n" for entry in new))
                return
        yield Splice(item.end, item.end, "".join(f", {entry}" for entry in new))

    def _lines(self, values: dict[str, Any], column: int, step: int) -> list[str]:
        """The values as the lines of a block mapping."""
        lines = []
        for name, value in values.items():
            start = f"{' ' * column}{self._flow(name)}:"
            if isinstance(value, dict) and value:
                lines += [start, *self._lines(value, column + step, step)]
            else:
                lines.append(f"{start} {self._flow(value)}")
        return lines

    def _flow_entries(self, values: dict[str, Any]) -> list[str]:
        return [f"{self._flow(name)}: {self._flow(value)}" for name, value in values.items()]

    def _flow(self, value: Any, quote: str = "") -> str:
        """The value on one line. A text gets that quote if it can, and otherwise only the quotes that it needs."""
        if isinstance(value, dict):
            return f"{{{', '.join(self._flow_entries(value))}}}"
        if isinstance(value, list):
            return f"[{', '.join(self._flow(item) for item in value)}]"
        if not isinstance(value, str):
            return json.dumps(value)
        if quote == "'" and value.isprintable():
            return "'" + value.replace("'", "''") + "'"
        is_plain = _PLAIN.fullmatch(value) and scalars.resolve(value, None, plain=True) == value
        if is_plain and quote != '"' and not self._is_json:
            return value
        quoted = json.dumps(value, ensure_ascii=False)
        return "".join(each if each.isprintable() or each > "\uffff" else f"\\u{ord(each):04x}" for each in quoted)

    def _column(self, offset: int) -> int:
        return offset - self._text.rfind("\n", 0, offset) - 1

    def _starts_line(self, offset: int) -> bool:
        return not self._text[offset - self._column(offset) : offset].strip()

    def _line_end(self, offset: int) -> int:
        end = self._text.find("\n", offset)
        return len(self._text) if end < 0 else end
