"""Reads a file's bytes into documents: the data that kubectl would see, with the line and typed text of every value.

Lines and typed text are seldom asked for and would triple a document's size, so they are kept packed until then.
"""

import marshal
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.specs import MAX_FILE_BYTES
from reconciler.specs.problems import Path, Problem
from reconciler.specs.yaml.composing import Composer, LimitError, Source, copied
from reconciler.specs.yaml.syntax import TextError, decode, has_alias, json_values, sections

MAX_DOCUMENTS = 200_000

_unpack: Callable[[bytes], Source] = lru_cache(maxsize=4)(marshal.loads)


@dataclass(frozen=True, slots=True)
class Document:
    """One mapping of a file, which can tell where each of its values was written."""

    file: str
    value: dict[str, Any]
    _packed: bytes = field(repr=False)

    def line(self, path: Path = ()) -> int:
        """The line, from 1, of the key or list item at the path, or of its nearest ancestor that exists."""
        (line, _), _ = self._nearest(path)
        return line

    def diagnostics(
        self, problems: Iterable[Problem], severity: Literal["error", "warning"] = "error"
    ) -> list[Diagnostic]:
        """The problems as diagnostics, each at the line of its path."""
        return [Diagnostic(self.file, self.line(path), severity, message) for path, message in problems]

    def as_typed(self, path: Path) -> Any:
        """What is at the path, with every scalar as the text that was typed. None if nothing is there."""
        source, found = self._nearest(path)
        return _typed(source) if found else None

    def extent(self, path: Path, length: Callable[[str], int] = len) -> tuple[int, int]:
        """How many values lie at the path, and the `length` of their typed text, with every alias written out."""
        source, found = self._nearest(path)
        return _extent(source[1], length, {}) if found else (0, 0)

    def _nearest(self, path: Path) -> tuple[Source, bool]:
        """The source at a path and True, or that of its nearest ancestor and False."""
        source = _unpack(self._packed)
        for step in path:
            inner = source[1]
            in_list = isinstance(inner, list) and isinstance(step, int) and 0 <= step < len(inner)
            if not (in_list or (isinstance(inner, dict) and step in inner)):
                return source, False
            source = inner[step]
        return source, True


class Reading(NamedTuple):
    """What was read of one file."""

    documents: list[Document]
    errors: list[Diagnostic]
    complete: bool
    """False if some of the text could not be made into documents."""
    stray_line: int | None = None
    """Where the first document starts that is valid YAML and holds no map, as plain text does."""
    ends_at_separator: bool = False
    """True if no document follows the last `---`."""
    values: int = 0
    """How many keys, scalars, lists and maps the file holds, with every alias written out."""
    characters: int = 0
    """The length of those keys and scalars."""
    shares_values: bool = False
    """True if some values are the very objects that their anchors mark."""

    def unshared(self) -> "Reading":
        """The reading with a copy for each alias, so that a change in one place shows in no other."""
        if not self.shares_values:
            return self
        documents = [replace(each, value=copied(each.value)) for each in self.documents]
        return self._replace(documents=documents, shares_values=False)


def read(file: str, data: bytes) -> Reading:
    """The mappings that a YAML or JSON file holds, lists of objects flattened, and every error in its text."""
    return scan(file, data).unshared()


def scan(file: str, data: bytes) -> Reading:
    """As `read`, but aliases are not copied, so the cost goes by the length of the text."""
    if len(data) > MAX_FILE_BYTES:
        message = f"the file is larger than {MAX_FILE_BYTES // 2**20} MiB. Split it, or list it under `ignore`"
        return Reading([], [error(file, 1, message)], False)
    try:
        text = decode(data)
    except TextError as problem:
        return Reading([], [error(file, 1 + problem.line, str(problem))], False)
    composer = Composer(file)
    documents: list[Document] = []
    failures: list[Diagnostic] = []
    stray_line, ends_at_separator = None, False
    for count, (first_line, section) in enumerate(sections(text), 1):
        try:
            _check_count(count)
            # A section counts only once it is read to its end: one cut short by a mistake could pass for whole.
            roots = [root for root in composer.compose(first_line, section) if root[0] is not None]
            found = [pair for root in roots for pair in _objects(*root, set())]
            if roots and not found and stray_line is None:
                stray_line = roots[0][1][0]
            ends_at_separator = not roots
            _check_count(len(documents) + len(found))
            documents += (Document(file, value, marshal.dumps(source)) for value, source in found)
        except TextError as problem:
            failures.append(error(file, first_line + problem.line, str(problem)))
            if isinstance(problem, LimitError):
                break
    return Reading(
        documents,
        errors=sorted({*composer.errors, *failures}),
        complete=not failures,
        stray_line=stray_line,
        ends_at_separator=ends_at_separator,
        values=composer.values,
        characters=composer.characters,
        shares_values=composer.alias_values > 0,
    )


def read_values(file: str, data: bytes) -> tuple[list[Any], list[Diagnostic]]:
    """The value of each document of a YAML or JSON file of any size, and the errors in its text.

    The values mean what they do in `read`, but no lines are kept. So JSON need not be composed event by event, which
    takes a quarter of a minute for the nodes of a large cluster. Of a key that JSON gives twice, the last counts.
    """
    composer = Composer(file, max_values=math.inf)
    values: list[Any] = []
    first_line = 1
    try:
        for first_line, section in sections(decode(data)):
            values += json_values(section) or [value for value, _ in composer.compose(first_line, section)]
    except TextError as problem:
        return [], [*composer.errors, error(file, first_line + problem.line, str(problem))]
    return copied(values) if composer.alias_values else values, composer.errors


def embedded_map(text: str) -> dict[str, Any] | None:
    """The one map in a field's text, or None. With no aliases, its cost is bounded by the text's length."""
    composer = Composer("")
    try:
        values = [] if has_alias(text) else [value for value, _ in composer.compose(1, text)]
    except TextError:
        return None
    return values[0] if len(values) == 1 and isinstance(values[0], dict) and not composer.errors else None


def may_hold_specs(data: bytes) -> bool:
    """False only for a file that is surely about something else, whose errors therefore harm no job."""
    try:
        return "reconciler.gitops" in decode(data)
    except TextError:
        return True


def _check_count(documents: int) -> None:
    if documents > MAX_DOCUMENTS:
        raise LimitError(0, f"the file holds more than {MAX_DOCUMENTS:,} documents. Split it")


def _objects(value: Any, source: Source, seen: set[int]) -> Iterator[tuple[dict[str, Any], Source]]:
    """The mappings that a document stands for: itself, or the items of a list of Kubernetes objects.

    `seen` has the ids of the lists so far. One that aliases repeat could multiply its objects at each level.
    """
    if isinstance(value, dict):
        kind = value.get("kind")
        if not (isinstance(kind, str) and kind.endswith("List") and isinstance(value.get("items"), list)):
            yield value, source
            return
        items, sources = value["items"], source[1]["items"][1]
    elif isinstance(value, list):
        items, sources = value, source[1]
    else:
        return
    if items and id(items) in seen:
        raise TextError(0, "an alias repeats a list of objects in this document. Remove it")
    seen.add(id(items))
    for item, item_source in zip(items, sources, strict=True):
        if items is not value or (isinstance(item, dict) and "apiVersion" in item):
            yield from _objects(item, item_source, seen)


def _extent(typed: Any, length: Callable[[str], int], known: dict[int, tuple[int, int]]) -> tuple[int, int]:
    """The values and characters in the second part of a source. `known` has them by id, so an alias costs nothing."""
    if id(typed) not in known:
        if isinstance(typed, str):
            known[id(typed)] = 1, length(typed)
        else:
            keys, items = (typed, typed.values()) if isinstance(typed, dict) else ((), typed)
            parts = [_extent(inner, length, known) for _, inner in items]
            values, characters = sum(each[0] for each in parts), sum(each[1] for each in parts)
            known[id(typed)] = 1 + len(keys) + values, sum(map(len, keys)) + characters
    return known[id(typed)]


def _typed(source: Source) -> Any:
    """The typed text of a value, without its lines."""
    inner = source[1]
    if isinstance(inner, dict):
        return {key: _typed(item) for key, item in inner.items()}
    return [_typed(item) for item in inner] if isinstance(inner, list) else inner
