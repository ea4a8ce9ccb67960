"""Sets or removes fields of the documents in a file, and changes only the lines concerned.

Comments, quotes, indentation, line ends and the encoding stay. The result is read again, and is refused unless it means
what it did before but for the patch. So an edit never reaches another job through an anchor.
"""

import codecs
import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from reconciler.specs.problems import Path
from reconciler.specs.yaml.composing import Composer
from reconciler.specs.yaml.reading import Document, scan
from reconciler.specs.yaml.spans import spans
from reconciler.specs.yaml.splices import Patch, Splice, Splicer, merged
from reconciler.specs.yaml.syntax import TextError, decode, json_values, sections

_RAW_LINE = re.compile(r"(\ufeff*)[^\r\n]*(\r\n|\r|\n|)")
_BY_HAND = "Make this change by hand"


class EditError(Exception):
    """A change that cannot be made safely. Its text has the file, the line and the cause."""

    def __init__(self, file: str, line: int, message: str) -> None:
        super().__init__(f"{file}:{line}: {message}")
        self.file, self.line, self.message = file, line, message


def with_field(file: str, data: bytes, document: int, path: Path, value: Any) -> bytes:
    """The file with one field of one document set, or removed if the value is None. See `patched`."""
    return patched(file, data, {document: nested(path, value)})


def patched(file: str, data: bytes, patches: Mapping[int, Patch]) -> bytes:
    """The file with a patch applied to some of its documents, by their index in what `read` gives. Raises EditError.

    Missing parents are added, and a map that loses its last key is removed. A list is replaced as a whole.
    """
    reading = scan(file, data)
    if reading.errors:
        raise EditError(file, reading.errors[0].line, reading.errors[0].message)
    documents = reading.documents
    changes = {index: each for index, patch in patches.items() if (each := _effective(documents[index].value, patch))}
    if not changes:
        return data
    splices, anchors = _splices(file, decode(data), documents, changes)
    result = _spliced(data, splices)
    wrong = _first_wrong(documents, changes, file, result)
    if wrong is None:
        return result
    if anchors:
        line, name = anchors[-1]
        cause = f"the anchor &{name} shares this value, so a change here would also be one elsewhere"
        raise EditError(file, line, f"{cause}. Write the value out where *{name} stands, or make the change by hand")
    cause = "this document cannot be edited safely as it is written, as where a merge key (<<) supplies the field"
    raise EditError(file, wrong.line(), f"{cause}. {_BY_HAND}")


def nested(path: Path, value: Any) -> Any:
    """The patch that puts a value at a path."""
    for step in reversed(path):
        value = {step: value}
    return value


def _effective(value: Any, patch: Patch) -> dict[Any, Any]:
    """The part of a patch that changes the value, with the removal of each map that it would leave empty."""
    old = dict(enumerate(value)) if isinstance(value, list) else value if isinstance(value, dict) else {}
    result: dict[Any, Any] = {}
    for key, change in patch.items():
        if isinstance(change, Mapping):
            if inner := _effective(old.get(key), change):
                result[key] = inner if merged(old.get(key), inner) else None
        elif change is None:
            if key in old:
                result[key] = None
        elif json.dumps(change) != json.dumps(old.get(key)):
            result[key] = change
    return result


def _splices(
    file: str, text: str, documents: list[Document], changes: Mapping[int, Patch]
) -> tuple[list[tuple[int, str, list[Splice]]], list[tuple[int, str]]]:
    """Each changed section with its first line and splices, and the line and name of each anchor that those touch."""
    parts = list(sections(text))
    first_lines = [line for line, _ in parts]
    members: dict[int, list[int]] = {}
    for index, document in enumerate(documents):
        members.setdefault(bisect_right(first_lines, document.line()) - 1, []).append(index)
    found, anchors = [], []
    for number, indices in members.items():
        if any(index in changes for index in indices):
            line, section = parts[number]
            try:
                splicer, splices = _in_section(section, [changes.get(index, {}) for index in indices])
            except TextError as problem:
                raise EditError(file, line + problem.line, f"{problem}. {_BY_HAND}") from None
            found.append((line, section, splices))
            shared = (span for span in splicer.anchored if f"*{span.anchor}" in section)
            anchors += [(line + section.count("\n", 0, span.start), span.anchor) for span in shared]
    return found, anchors


def _in_section(section: str, patches: list[Patch]) -> tuple[Splicer, list[Splice]]:
    """The splices for a section, given a patch for each of its documents."""
    is_json = bool(json_values(section))
    values = [value for value, _ in Composer("").compose(1, section)]
    paths = [(number, *path) for number, value in enumerate(values) for path in _object_paths(value)]
    by_root: dict[Any, Any] = {}
    for path, patch in zip(paths, patches, strict=True):
        if patch:
            place = by_root
            for step in path:
                place = place.setdefault(step, {})
            place.update(patch)
    splicer, roots = Splicer(section, is_json), spans(section, is_json)
    return splicer, [
        each for root, patch in by_root.items() for each in splicer.splices(roots[root], values[root], patch)
    ]


def _object_paths(value: Any) -> Iterator[Path]:
    """The path of each mapping that `read` makes a document of: the value itself, or the items of a list of objects."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            if isinstance(item, dict) and "apiVersion" in item:
                yield from ((index, *path) for path in _object_paths(item))
    elif isinstance(value, dict):
        if str(value.get("kind")).endswith("List") and isinstance(value.get("items"), list):
            for index, item in enumerate(value["items"]):
                yield from (("items", index, *path) for path in _object_paths(item))
        else:
            yield ()


def _spliced(data: bytes, changed_sections: list[tuple[int, str, list[Splice]]]) -> bytes:
    """The file with the splices made in its own encoding and with its own line ends.

    Sections have neither carriage returns nor byte order marks, so each offset is carried over by its line and column.
    """
    encoding = _encoding(data)
    raw = data.decode(encoding)
    lines = list(_RAW_LINE.finditer(raw))
    pieces, done = [], 0
    for first_line, section, splices in changed_sections:
        starts = [0, *accumulate(len(line) + 1 for line in section.split("\n"))]
        for splice in sorted(splices, key=lambda each: (each.start, each.end)):
            rows = [bisect_right(starts, offset) - 1 for offset in splice[:2]]
            start, end = (
                lines[first_line - 1 + row].end(1) + offset - starts[row]
                for row, offset in zip(rows, splice[:2], strict=True)
            )
            row = first_line - 1 + rows[0]
            line_end = lines[row][2] or lines[max(row - 1, 0)][2] or "\n"
            pieces += [raw[done:start], splice.text.replace("\n", line_end)]
            done = max(done, end)
    return "".join([*pieces, raw[done:]]).encode(encoding)


def _encoding(data: bytes) -> str:
    """The codec that reads the file with its byte order mark as a character, and so writes the same bytes back."""
    encoding = json.detect_encoding(data).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        return encoding + ("-le" if data.startswith(codecs.BOM_LE) else "-be")
    return encoding


def _first_wrong(old: list[Document], changes: Mapping[int, Patch], file: str, result: bytes) -> Document | None:
    """The first document that does not read as its patch asks, or None if all do."""
    reading = scan(file, result)
    if reading.errors or len(reading.documents) != len(old):
        return old[min(changes)]
    for index, (before, after) in enumerate(zip(old, reading.documents, strict=True)):
        patch = changes.get(index, {})
        if after.value != merged(before.value, patch) or after.as_typed(()) != merged(
            before.as_typed(()), _typed(patch)
        ):
            return before
    return None


def _typed(value: Any) -> Any:
    """A patch with each scalar as the text that is written for it, since `3.10` in a command must not become `3.1`."""
    if isinstance(value, Mapping):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    return value if value is None or isinstance(value, str) else json.dumps(value)
