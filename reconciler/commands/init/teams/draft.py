"""A repository as it would be after `init --team`, so that the result is checked before any file is written."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path

from reconciler.git.specs.listings import FolderListings
from reconciler.git.specs.trees import blob_id, is_spec_path, working_tree
from reconciler.model.errors import UsageError
from reconciler.model.records import Records
from reconciler.model.specs import Listings, Specs, Unreadable
from reconciler.service.specs.cache import SpecCache


class Draft:
    """The files on disk, and those that are to be written. Paths are from the top of the repository."""

    def __init__(self, top: Path, folder: str) -> None:
        self.top = top
        self.folder = folder
        """The root of the specs, which is empty if that is the top."""
        self.pending: dict[str, bytes] = {}
        self.kept: set[str] = set()
        """The files that were wanted, and were there already."""
        self._cache = SpecCache()
        self.on_disk = working_tree(top / folder) if (top / folder).is_dir() else None

    def full_path(self, path: str) -> str:
        """The path from the top of the repository, for one from the root of the specs."""
        return posixpath.join(self.folder, path)

    def exists(self, path: str) -> bool:
        return path in self.pending or os.path.lexists(self.top / path)

    def has_files_in(self, folder: str) -> bool:
        """Whether Git would keep the folder."""
        is_pending = any(each.startswith(f"{folder}/") for each in self.pending)
        return is_pending or any(path.is_file() for path in (self.top / folder).rglob("*"))

    def read(self, path: str) -> bytes:
        """A file's content, which is empty if there is no such file."""
        if path in self.pending:
            return self.pending[path]
        return (self.top / path).read_bytes() if (self.top / path).is_file() else b""

    def add(self, path: str, text: str) -> None:
        """Add a file, unless it is there."""
        if not self.exists(path):
            self.put(path, text.encode())
        elif path not in self.pending:
            self.kept.add(path)

    def put(self, path: str, content: bytes) -> None:
        """Give a file this content. Raises UsageError if that would write through a link, or cannot be done."""
        for part in (Path(path), *Path(path).parents[:-1]):
            place = self.top / part
            if place.is_symlink():
                raise UsageError(f"{place} is a link, and nothing is written through one. Put the real thing there.")
            if place.exists() and place.is_dir() == (part == Path(path)):
                raise UsageError(f"{place} is in the way of {path}. Move it away.")
        self.pending[path] = content

    def specs(self) -> Specs:
        """The specs, with the pending files. It reads no records, so every job counts as new."""
        return self._cache.specs(_DraftTree(self), Records())

    def write(self) -> tuple[list[str], list[str]]:
        """Write the pending files. Returns the paths of the new ones, and of those that have gained lines."""
        changed = sorted(path for path in self.pending if (self.top / path).exists())
        for path, content in self.pending.items():
            (self.top / path).parent.mkdir(parents=True, exist_ok=True)
            (self.top / path).write_bytes(content)
        return sorted(self.pending.keys() - changed), changed


class _DraftTree:
    """The `Tree` of a draft's spec files."""

    revision = None

    def __init__(self, draft: Draft) -> None:
        prefix = draft.full_path("")
        own = {path.removeprefix(prefix): data for path, data in draft.pending.items() if path.startswith(prefix)}
        self._pending = {path: data for path, data in own.items() if is_spec_path(path)}
        self._on_disk = disk = draft.on_disk
        ids = {**(disk.files if disk else {}), **{path: blob_id(data) for path, data in self._pending.items()}}
        self.files = dict(sorted(ids.items()))
        self.listings: Listings = disk.listings if disk else FolderListings(draft.top / draft.folder, set())

    def read(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes | Unreadable]]:
        for path in paths:
            if path in self._pending:
                yield path, self._pending[path]
            elif self._on_disk:
                yield from self._on_disk.read([path])


def with_lines(content: bytes, position: int | None, lines: Iterable[str]) -> bytes:
    """A file with lines inserted after the first `position` of its own, or at its end. They get its line ends."""
    mark = b"\xef\xbb\xbf" if content.startswith(b"\xef\xbb\xbf") else b""
    old = content.removeprefix(mark).splitlines(keepends=True)
    end = b"\r\n" if old and old[0].endswith(b"\r\n") else b"\n"
    before = b"".join(old[:position])
    after = b"" if position is None else b"".join(old[position:])
    if before and not before.endswith(b"\n"):
        before += end
    return mark + before + b"".join(os.fsencode(line) + end for line in lines) + after
