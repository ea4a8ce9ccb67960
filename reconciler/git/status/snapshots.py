"""The snapshot on the status branch: lines of JSON, spread over small files so that one change rewrites little.

The writer compares blob ids and never parses what is stored, so no damage can stop it. It replaces what is damaged.
"""

import hashlib
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import orjson

from reconciler.git.plumbing.clone import Clone
from reconciler.git.plumbing.objects import Entry
from reconciler.git.specs.files import blob_id
from reconciler.model.errors import ReconcilerError
from reconciler.model.quantities import Resources
from reconciler.model.snapshot import Node, Snapshot, Workload
from reconciler.model.stored import dump, load
from reconciler.model.times import Instant

T = TypeVar("T")

_FOLDER = "snapshot"
_HEADER, _CLUSTER = f"{_FOLDER}/header.json", f"{_FOLDER}/cluster.json"
_NODES, _FOREIGN, _WORKLOADS = (f"{_FOLDER}/{name}/" for name in ("nodes", "foreign", "workloads"))
_FILE_MODE = "100644"


class Dated(NamedTuple):
    snapshot: Snapshot
    taken_at: Instant


class BadSnapshot(ReconcilerError):
    """The stored snapshot is damaged. The records are not affected."""


class Difference(NamedTuple):
    files: Mapping[str, bytes | None]
    """What to commit, the header included."""
    changed: bool
    """Whether more than the time differs."""
    nodes_changed: bool
    listing: Mapping[str, Entry]


@dataclass(frozen=True, slots=True)
class _Header:
    taken_at: Instant
    digest: str
    """Of the listing of the other files. A file that is lost must not read as nodes or workloads that are gone."""


@dataclass(frozen=True, slots=True)
class _Foreign:
    node: str
    requests: Resources


class _File(NamedTuple):
    values: list[object]
    content: bytes
    entry: Entry


class Snapshots:
    def __init__(self, clone: Clone, branch: str) -> None:
        self._clone, self._objects, self._branch = clone, clone.objects, branch
        self._files: dict[str, _File] = {}
        self._known: tuple[str | None, Mapping[str, Entry] | None] = (None, None)

    def read(self, commit: str) -> Dated | None:
        listing = self._listing(commit)
        if not listing:
            return None
        header = self._header(commit, listing)
        contents = dict(zip(listing, self._objects.read([entry.id for entry in listing.values()]), strict=True))

        def values(cls: type[T], prefix: str) -> list[T]:
            paths = (path for path in contents if path.startswith(prefix))
            return [self._load(cls, path, line) for path in paths for line in contents[path].splitlines()]

        snapshot = replace(
            self._load(Snapshot, _CLUSTER, contents.get(_CLUSTER, b"")),
            nodes=tuple(sorted(values(Node, _NODES), key=lambda node: node.name)),
            foreign={each.node: each.requests for each in values(_Foreign, _FOREIGN)},
            workloads={workload.stamp.id: workload for workload in values(Workload, _WORKLOADS)},
        )
        return Dated(snapshot, header.taken_at)

    def difference(self, commit: str | None, dated: Dated) -> Difference:
        before, wanted = self._intact(commit), self._serialised(dated.snapshot)
        listing = {path: file.entry for path, file in wanted.items()}
        files: dict[str, bytes | None] = dict.fromkeys([_FOLDER] if before is None else before.keys() - wanted.keys())
        files |= {path: file.content for path, file in wanted.items() if (before or {}).get(path) != file.entry}
        changed, nodes_changed = bool(files), any(path.startswith(_NODES) for path in files)
        files[_HEADER] = _line(_Header(dated.taken_at, _digest(listing)))
        return Difference(files, changed, nodes_changed, listing)

    def wrote(self, commit: str | None, difference: Difference) -> None:
        self._known = commit, difference.listing

    def _intact(self, commit: str | None) -> Mapping[str, Entry] | None:
        """The listing, if the commit has a snapshot that is as it was written."""
        if commit != self._known[0]:
            listing = self._listing(commit) if commit else {}
            try:
                self._known = commit, listing if commit and self._header(commit, listing) else None
            except BadSnapshot:
                self._known = commit, None
        return self._known[1]

    def _listing(self, commit: str) -> dict[str, Entry]:
        found = self._objects.find(commit, _FOLDER)
        listing, ahead = {}, [(_FOLDER, found)] if found else []
        while ahead:
            path, entry = ahead.pop()
            if entry.is_folder:
                ahead += [(f"{path}/{name}", child) for name, child in self._objects.entries(entry.id).items()]
            elif path != _HEADER:
                listing[path] = entry
        return listing

    def _header(self, commit: str, listing: Mapping[str, Entry]) -> _Header:
        header = self._load(_Header, _HEADER, self._objects.file(commit, _HEADER) or b"")
        if header.digest != _digest(listing):
            raise self._damaged(_FOLDER, f"its files are not those that {_HEADER} was written with")
        return header

    def _serialised(self, snapshot: Snapshot) -> dict[str, _File]:
        groups: dict[str, list[object]] = {_CLUSTER: [replace(snapshot, nodes=(), foreign={}, workloads={})]}
        sections: dict[str, Mapping[str, object]] = {
            _NODES: {node.name: node for node in snapshot.nodes},
            _FOREIGN: {node: _Foreign(node, requests) for node, requests in snapshot.foreign.items()},
            _WORKLOADS: snapshot.workloads,
        }
        for prefix, values in sections.items():
            for key in sorted(values):
                groups.setdefault(f"{prefix}{zlib.crc32(key.encode()) & 0xFF:02x}.jsonl", []).append(values[key])
        self._files = {path: self._file(path, values) for path, values in groups.items()}
        return self._files

    def _file(self, path: str, values: list[object]) -> _File:
        if (known := self._files.get(path)) and known.values == values:
            return known
        content = b"".join(map(_line, values))
        return _File(values, content, Entry(_FILE_MODE, blob_id(content, self._object_format)))

    @cached_property
    def _object_format(self) -> str:
        return self._clone.object_format()

    def _load(self, cls: type[T], path: str, text: bytes) -> T:
        try:
            return load(cls, orjson.loads(text))
        except ValueError as error:
            cause = "it is missing, or is not JSON" if isinstance(error, orjson.JSONDecodeError) else str(error)
            raise self._damaged(path, cause) from None

    def _damaged(self, path: str, cause: str) -> BadSnapshot:
        return BadSnapshot(f"{self._branch}:{path} is damaged: {cause}. `reconciler apply` or `run` writes it anew.")


def _line(value: object) -> bytes:
    data = dump(value)
    if not isinstance(value, Snapshot):
        return orjson.dumps(data, option=orjson.OPT_APPEND_NEWLINE)
    # Its sets and its maps come in an order that differs from one process to the next.
    data |= {"taken": sorted(value.taken), "unserved": sorted(value.unserved)}
    return orjson.dumps(data, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_SORT_KEYS)


def _digest(listing: Mapping[str, Entry]) -> str:
    rows = (f"{entry.mode} {entry.id} {path}\0" for path, entry in sorted(listing.items()))
    return hashlib.sha256(os.fsencode("".join(rows))).hexdigest()
