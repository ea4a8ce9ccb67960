"""Lists and reads the files that jobs name under `files`, in a commit or in a folder on disk.

Nothing is looked at until a job names it, so a repository in which none does pays nothing. Each listing stops at the
limits of one job, since a path may name a whole data set by mistake.
"""

import hashlib
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

from reconciler.git.plumbing.clone import Clone
from reconciler.git.plumbing.objects import Entry
from reconciler.git.plumbing.process import GitFailed, at
from reconciler.model.files import MAX_BYTES, MAX_FILES, ListedFile, Listing, Refused

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"

_LINK = "is a symbolic link, which is not followed. Put the file itself there"
_SUBMODULE = "is a submodule, which is not read. Commit the files themselves"
_SPECIAL = "is a pipe, a socket or a device. Remove it"
_BAD_NAME = "has a name that is not UTF-8. Rename it"
_IN_LFS = "is kept in Git LFS, which is not read. Commit the file itself, or put it in a volume"
_CHANGED = "was changed while it was being read. Try again"
_TOO_LARGE = "is larger than the 1 MiB that a job's files may have in all. Put data in an image or a volume"
_TOO_MANY = f"holds more than the {MAX_FILES:,} files that a job may have. Put them in an image"
_MAX_FOLDERS = 10 * MAX_FILES


def _within_limits(path: str, found: Iterable[ListedFile | Refused]) -> Listing:
    """The files that were found at a path, or the first reason against them. It takes no more than the limits allow."""
    files, size = [], 0
    for each in found:
        if isinstance(each, Refused):
            return each
        if not _is_utf8(each.path):
            return Refused(os.fsencode(each.path).decode(errors="backslashreplace"), _BAD_NAME)
        files.append(each)
        size += each.size
        if size > MAX_BYTES:
            return Refused(each.path if each.size > MAX_BYTES else path, _TOO_LARGE)
        if len(files) > MAX_FILES:
            return Refused(path, _TOO_MANY)
    return tuple(sorted(files))


def _is_utf8(path: str) -> bool:
    return os.fsencode(path).decode(errors="replace") == path


def _steps_to(path: str) -> Iterator[str]:
    """Each folder above a path from the top down, and then the path."""
    yield from (path[:index] for index, char in enumerate(path) if char == "/")
    yield path


def _unless_in_lfs(file: ListedFile, content: bytes) -> bytes | Refused:
    return Refused(file.path, _IN_LFS) if content.startswith(LFS_POINTER) else content


class CommitListings:
    """The `Listings` of the folder `prefix` in a commit."""

    def __init__(self, clone: Clone, prefix: str, commit: str) -> None:
        self._objects, self._prefix, self._commit = clone.objects, prefix, commit
        self.asked: dict[str, Listing] = {}
        self._inherited: dict[str, Listing] = {}
        # Thousands of jobs may each have a folder in one parent, which is then read once.
        self._entries = lru_cache(maxsize=32)(self._objects.entries)

    def inherit(self, previous: "CommitListings", changed: Iterable[str]) -> None:
        """Take over what is known of another commit, but for the paths in which these files lie."""
        known = dict(previous.asked or previous._inherited)
        if known:
            touched = {step for path in changed for step in _steps_to(path.removeprefix(self._prefix))}
            sound = (path for path, found in known.items() if found and not isinstance(found, Refused))
            self._inherited = {path: known[path] for path in sound if path not in touched}

    def of(self, path: str) -> Listing:
        if path not in self.asked:
            self.asked[path] = self._inherited.get(path) or _within_limits(path, self._find(path))
        return self.asked[path]

    def read(self, files: Sequence[ListedFile]) -> list[bytes | Refused]:
        return list(map(_unless_in_lfs, files, self._objects.read([file.id for file in files])))

    @cached_property
    def _root(self) -> Entry | None:
        if self._prefix:
            return self._objects.find(self._commit, self._prefix.removesuffix("/"))
        return Entry("40000", self._objects.root(self._commit))

    def _find(self, path: str) -> Iterator[ListedFile | Refused]:
        entry = self._root
        for step in _steps_to(path):
            entry = self._entries(entry.id).get(step.rpartition("/")[2]) if entry and entry.is_folder else None
            if entry and (entry.is_link or entry.is_submodule):
                return self._below(step, entry)
        return self._below(path, entry) if entry else iter(())

    def _below(self, path: str, top: Entry) -> Iterator[ListedFile | Refused]:
        """The files at and below an entry. Git lets one folder stand in countless places, so folders are counted."""
        pending, folders = [(path, top)], 0
        while pending:
            name, entry = pending.pop()
            if entry.is_file:
                yield ListedFile(name, entry.id, next(self._objects.sizes([entry.id])), entry.mode == "100755")
            elif not entry.is_folder:
                yield Refused(name, _LINK if entry.is_link else _SUBMODULE)
            elif folders == _MAX_FOLDERS:
                yield Refused(path, _TOO_MANY)
            else:
                folders += 1
                pending += sorted(((f"{name}/{n}", each) for n, each in self._entries(entry.id).items()), reverse=True)


class FolderListings:
    """The `Listings` of a folder on disk. Within a listed folder it leaves out what Git ignores, as a commit would."""

    def __init__(self, root: Path, submodules: Collection[Path]) -> None:
        self._root, self._submodules = root, submodules
        self.asked: dict[str, Listing] = {}

    def of(self, path: str) -> Listing:
        if path not in self.asked:
            self.asked[path] = _within_limits(path, self._find(path))
        return self.asked[path]

    def read(self, files: Sequence[ListedFile]) -> list[bytes | Refused]:
        return [self._read_again(file) for file in files]

    def _find(self, path: str) -> Iterator[ListedFile | Refused]:
        for folder in list(_steps_to(path))[:-1]:
            if refused := self._unless_plain(folder):
                yield refused
                return
        pending, folders = [path], 0
        while pending:
            name = pending.pop()
            try:
                if refused := self._unless_plain(name):
                    yield refused
                elif not (self._root / name).is_dir():
                    yield self._file(name)
                elif folders == _MAX_FOLDERS:
                    yield Refused(path, _TOO_MANY)
                else:
                    folders += 1
                    inside = (f"{name}/{each.name}" for each in (self._root / name).iterdir())
                    pending += sorted((each for each in inside if each not in self._ignored), reverse=True)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                yield Refused(name, f"cannot be read: {error.strerror}. Make it readable, or remove it")

    def _unless_plain(self, name: str) -> Refused | None:
        """Why a path is not entered, if it is a link or another repository."""
        path = self._root / name
        if os.path.islink(path):  # noqa: PTH114 - This form raises no error for a name that is too long.
            return Refused(name, _LINK)
        is_repository = os.path.lexists(path / ".git") or (self._submodules and path.resolve() in self._submodules)
        return Refused(name, _SUBMODULE) if is_repository else None

    def _file(self, name: str) -> ListedFile | Refused:
        facts = (self._root / name).lstat()
        if not stat.S_ISREG(facts.st_mode):
            return Refused(name, _SPECIAL)
        if facts.st_size > MAX_BYTES:
            return Refused(name, _TOO_LARGE)
        content = self._content(name)
        return ListedFile(name, content_id(content), len(content), bool(facts.st_mode & stat.S_IXUSR))

    def _content(self, name: str) -> bytes:
        """The file is opened so that a link or a pipe that has just replaced it is not followed or waited for."""
        with os.fdopen(os.open(self._root / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return file.read(MAX_BYTES + 1) or b""

    def _read_again(self, file: ListedFile) -> bytes | Refused:
        try:
            content = self._content(file.path)
        except OSError:
            return Refused(file.path, _CHANGED)
        return _unless_in_lfs(file, content) if content_id(content) == file.id else Refused(file.path, _CHANGED)

    @cached_property
    def _ignored(self) -> Collection[str]:
        """The files and folders that Git ignores, such as `__pycache__`. There are none outside a repository."""
        if not shutil.which("git"):
            return ()
        try:
            rows = at(self._root).run("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        except GitFailed:
            return ()
        return {os.fsdecode(row).removesuffix("/") for row in rows.split(b"\0")}


def content_id(content: bytes) -> str:
    """The id that Git gives this content in a repository that hashes with SHA-1."""
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
