"""The cluster's snapshot on the status branch, as lines of JSON in small files, so that one change rewrites little.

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
from reconciler.git.specs.trees import blob_id
from reconciler.model.errors import ReconcilerError
from reconciler.model.pod_traits import PodTraits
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
    """A snapshot, and when it was taken."""

    snapshot: Snapshot
    taken_at: Instant


class BadSnapshot(ReconcilerError):
    """The stored snapshot is damaged. The records are not affected."""


class Difference(NamedTuple):
    """How a new snapshot differs from the one in a status commit."""

    files: Mapping[str, bytes | None]
    """What to commit, the header included."""
    changed: bool
    """Whether more than the time differs."""
    nodes_changed: bool
    listing: Mapping[str, Entry]
    """The new snapshot's files but the header, by path."""


NO_SNAPSHOT = Difference({_FOLDER: None}, changed=False, nodes_changed=False, listing={})
"""Takes the snapshot out of a commit that is made anyway."""


@dataclass(frozen=True, slots=True)
class _Header:
    """The content of the snapshot's header file."""

    taken_at: Instant
    digest: str
    """A hash of the listing of the other files, so that a lost file does not read as nodes or workloads that are gone.
    """


@dataclass(frozen=True, slots=True)
class _Foreign:
    """One stored line: the sum that others' pods request on a node, and the traits of those that matter."""

    node: str
    requests: Resources
    pods: tuple[PodTraits, ...] = ()


class _File(NamedTuple):
    """One file of a snapshot. It is cached with its values, so that values that stay the same are serialised once."""

    values: list[object]
    content: bytes
    entry: Entry


class Snapshots:
    """Reads the snapshot of a status commit, and works out the files that would store a new one."""

    def __init__(self, clone: Clone, branch: str) -> None:
        self._clone, self._objects, self._branch = clone, clone.objects, branch
        self._files: dict[str, _File] = {}
        self._last_listing: tuple[str | None, Mapping[str, Entry] | None] = (None, None)

    def read(self, commit: str) -> Dated | None:
        """The snapshot in a commit, or None if it has none. Raises BadSnapshot if it is damaged."""
        listing = self._listing(commit)
        if not listing:
            return None
        header = self._header(commit, listing)
        contents = dict(zip(listing, self._objects.read([entry.id for entry in listing.values()]), strict=True))

        def values(cls: type[T], prefix: str) -> list[T]:
            paths = (path for path in contents if path.startswith(prefix))
            return [self._load(cls, path, line) for path in paths for line in contents[path].splitlines()]

        foreign = values(_Foreign, _FOREIGN)
        snapshot = replace(
            self._load(Snapshot, _CLUSTER, contents.get(_CLUSTER, b"")),
            nodes=tuple(sorted(values(Node, _NODES), key=lambda node: node.name)),
            foreign={each.node: each.requests for each in foreign},
            foreign_pods={each.node: each.pods for each in foreign if each.pods},
            workloads={workload.stamp.id: workload for workload in values(Workload, _WORKLOADS)},
        )
        return Dated(snapshot, header.taken_at)

    def read_summary(self, commit: str) -> Snapshot:
        """A commit's snapshot without its nodes and workloads, which is quick. Raises BadSnapshot if it has none."""
        return self._load(Snapshot, _CLUSTER, self._objects.file(commit, _CLUSTER) or b"")

    def difference(self, commit: str | None, dated: Dated) -> Difference:
        """What must be committed on top of `commit` to store a snapshot."""
        before, wanted = self._intact_listing(commit), self._serialised(dated.snapshot)
        listing = {path: file.entry for path, file in wanted.items()}
        files: dict[str, bytes | None] = dict.fromkeys([_FOLDER] if before is None else before.keys() - wanted.keys())
        files |= {path: file.content for path, file in wanted.items() if (before or {}).get(path) != file.entry}
        changed, nodes_changed = bool(files), any(path.startswith(_NODES) for path in files)
        files[_HEADER] = _line(_Header(dated.taken_at, _digest(listing)))
        return Difference(files, changed, nodes_changed, listing)

    def wrote(self, commit: str | None, difference: Difference) -> None:
        """Note that a difference was committed, so that the next one need not list that commit's files."""
        self._last_listing = commit, difference.listing

    def _intact_listing(self, commit: str | None) -> Mapping[str, Entry] | None:
        """The files of a commit's snapshot, or None if it has none or they are not as they were written."""
        if commit != self._last_listing[0]:
            listing = self._listing(commit) if commit else {}
            try:
                self._last_listing = commit, listing if commit and self._header(commit, listing) else None
            except BadSnapshot:
                self._last_listing = commit, None
        return self._last_listing[1]

    def _listing(self, commit: str) -> dict[str, Entry]:
        """The entry of each file of a commit's snapshot but the header, by path."""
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
        """The header of a commit's snapshot. Raises BadSnapshot unless it matches the listing."""
        header = self._load(_Header, _HEADER, self._objects.file(commit, _HEADER) or b"")
        if header.digest != _digest(listing):
            raise self._damaged(_FOLDER, f"its files are not those that {_HEADER} was written with")
        return header

    def _serialised(self, snapshot: Snapshot) -> dict[str, _File]:
        """The files that store a snapshot, by path. A hash of its key puts each value in one of 256 files."""
        rest, pods = replace(snapshot, nodes=(), foreign={}, foreign_pods={}, workloads={}), snapshot.foreign_pods
        groups: dict[str, list[object]] = {_CLUSTER: [rest]}
        sections: dict[str, Mapping[str, object]] = {
            _NODES: {node.name: node for node in snapshot.nodes},
            _FOREIGN: {node: _Foreign(node, used, pods.get(node, ())) for node, used in snapshot.foreign.items()},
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
    """A value as one line of JSON. Equal values give equal bytes, so that they make no commit."""
    data = dump(value)
    if not isinstance(value, Snapshot):
        return orjson.dumps(data, option=orjson.OPT_APPEND_NEWLINE)
    # Its sets and its maps come in an order that differs from one process to the next.
    data |= {"taken": sorted(value.taken), "unserved": sorted(value.unserved)}
    return orjson.dumps(data, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_SORT_KEYS)


def _digest(listing: Mapping[str, Entry]) -> str:
    rows = (f"{entry.mode} {entry.id} {path}\0" for path, entry in sorted(listing.items()))
    return hashlib.sha256(os.fsencode("".join(rows))).hexdigest()
