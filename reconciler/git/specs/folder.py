"""The spec files of a folder, with no need for Git. They are read at once, so that ids and contents agree."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from reconciler.git.specs.files import (
    BAD_NAME,
    BROKEN_LINK,
    LINKED_FOLDER,
    SUBMODULE,
    TOO_LARGE,
    blob_id,
    listed_as,
    printable,
    resolve_links,
    unless_lfs_pointer,
)
from reconciler.model.errors import UsageError
from reconciler.model.specs import MAX_FILE_BYTES, Tree, Unreadable, is_spec_path


@dataclass(frozen=True)
class _FolderTree:
    """A `Tree` whose contents are all in memory."""

    revision: str | None
    files: Mapping[str, str]
    contents: Mapping[str, bytes | Unreadable]

    def read(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes | Unreadable]]:
        return ((path, self.contents[path]) for path in paths)


def working_tree(path: Path, revision: str | None = None) -> Tree:
    """The spec files in a folder on disk, at any depth. `revision` is the commit that is checked out there, if any."""
    contents: dict[str, bytes | Unreadable] = {}
    folders, submodules = [""], _submodules(path)
    while folders:
        folder = folders.pop()
        try:
            entries = list(os.scandir(path / folder))
        except OSError as error:
            if not folder:
                raise UsageError(f"{path}: {error.strerror}. Give the folder that holds the specs.") from None
            contents[printable(folder[:-1])] = Unreadable(f"cannot read the folder: {error.strerror}. Make it readable")
            continue
        # A commit does not hold the files of a submodule either, nor those of a clone within the work tree.
        is_clone = any(entry.name == ".git" and (revision or entry.is_file()) for entry in entries)
        if folder and (is_clone or (not entries and (path / folder).resolve() in submodules)):
            if listed := listed_as(folder[:-1]):
                contents[listed] = SUBMODULE
            continue
        for entry in entries:
            name = folder + entry.name
            if entry.is_dir(follow_symlinks=False):
                if not entry.name.startswith("."):
                    folders.append(f"{name}/")
            elif is_spec_path(name):
                contents[printable(name)] = _content(path, name, entry)
            elif entry.is_symlink() and (listed := listed_as(name)):
                contents[listed] = LINKED_FOLDER
    return _FolderTree(revision, {name: blob_id(contents[name]) for name in sorted(contents)}, contents)


def _submodules(path: Path) -> set[Path]:
    """The folders that the enclosing repository names as submodules. One that is not checked out is just empty."""
    folder = path.resolve()
    top = next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), folder)
    try:
        listing = _read(str(top / ".gitmodules"), (top / ".gitmodules").stat())
    except OSError:
        return set()
    paths = re.findall(rb'(?m)^\s*path\s*=\s*"?(.*?)"?\s*$', listing) if isinstance(listing, bytes) else []
    return {top / os.fsdecode(each) for each in paths}


def _content(root: Path, name: str, entry: os.DirEntry[str]) -> bytes | Unreadable:
    """The content of one spec file or link, or the reason why it is not read."""
    if printable(name) != name:
        return BAD_NAME
    try:
        if not entry.is_symlink():
            return _read(entry.path, entry.stat())
        target = resolve_links(name, lambda step: str((root / step).readlink()) if (root / step).is_symlink() else None)
        if isinstance(target, Unreadable):
            return target
        file = root / target
        return _read(str(file), file.stat()) if file.is_file() else BROKEN_LINK
    except OSError as error:
        return Unreadable(f"cannot read the file: {error.strerror}. Make it readable, or remove it")


def _read(path: str, facts: os.stat_result) -> bytes | Unreadable:
    """The content of a regular file.

    It is opened so that a link or a pipe that has just replaced it is not followed or waited for.
    """
    if not stat.S_ISREG(facts.st_mode):
        return Unreadable("this is a pipe, a socket or a device, not a file. Remove it")
    if facts.st_size > MAX_FILE_BYTES:
        return TOO_LARGE
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
        return unless_lfs_pointer(file.readall())
