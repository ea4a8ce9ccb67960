"""Lists and reads the spec files of a commit, or of a folder on disk.

Both follow the same rules for links, submodules, Git LFS, large files and bad names, so that a folder and a commit of
it read alike.
"""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import islice
from pathlib import Path

from reconciler.git.plumbing.clone import Clone
from reconciler.git.plumbing.objects import Entry
from reconciler.git.plumbing.process import GitFailed
from reconciler.git.specs.listings import LFS_POINTER, CommitListings, FolderListings
from reconciler.model.errors import UsageError
from reconciler.model.specs import MAX_FILE_BYTES, Tree, Unreadable

TOO_LARGE = Unreadable(f"the file is larger than {MAX_FILE_BYTES // 2**20} MiB. Split it, or list it under `ignore`")
BAD_NAME = Unreadable("the file's name is not UTF-8. Rename it")
BROKEN_LINK = Unreadable(
    "the link does not lead to a file. Fix it or remove it",
    first_message="the link does not lead to a file. Mend it or remove it",
)
OUTWARD_LINK = Unreadable("the link leads out of the specs' folder, so it is not followed. Put the file itself here")
IN_LFS = Unreadable("the file is kept in Git LFS, which is not read. Commit the file itself, or list it under `ignore`")
LINKED_FOLDER = Unreadable("a link in the place of a folder is not followed. Put the files there, or delete the link")
LINKED_SPECS = Unreadable(
    "a link to a folder is not followed, so its specs are not read. Put the files here, or list it under `ignore`",
    first_message=LINKED_FOLDER.message,
    may_hide_specs=True,
)
SUBMODULE = Unreadable(
    "a submodule is not read. Commit the files themselves, or list it under `ignore`", may_hide_specs=True
)
CHANGED = Unreadable("the file was changed while it was being read. Try again")

_MAX_LINKS = 40
_MAX_HELD = 64 * 2**20
"""How many bytes of a folder's files are held in memory. The others are read again when they are wanted."""
_MAX_SEARCHED = 1000
"""How many folders on disk are searched for a spec file behind a link, which may lead to a large data set."""


def is_spec_path(path: str) -> bool:
    """Whether a file is read for specs, given its path from the root with forward slashes."""
    *folders, name = path.split("/")
    is_read = path.lower().endswith((".yaml", ".yml", ".json")) or name == "Kustomization"
    # Emacs' locks and macOS' resource forks are named after the file that they lie beside.
    return is_read and not name.startswith((".#", "._")) and not any(folder.startswith(".") for folder in folders)


def blob_id(content: bytes | Unreadable, object_format: str = "sha1") -> str:
    """The id that Git gives a file with this content. A file that cannot be read gets an id that no blob has."""
    if isinstance(content, Unreadable):
        data = (content.first_message or content.message).encode()
    else:
        data = b"blob %d\0%b" % (len(content), content)
    return hashlib.new(object_format, data, usedforsecurity=False).hexdigest()


def _unless_lfs_pointer(content: bytes) -> bytes | Unreadable:
    """The content, or an error if it is a Git LFS pointer.

    A pointer is valid YAML that declares nothing, so it would read as the removal of the file's jobs.
    """
    return IN_LFS if content.startswith(LFS_POINTER) else content


def _listed_as(path: str) -> str | None:
    """The path under which a tree lists a link or a submodule, or None if it is hidden.

    Unless it has the name of a spec file, it may have taken the place of a folder, and the path ends in a slash.
    """
    if is_spec_path(path):
        return printable(path)
    return None if any(name.startswith(".") for name in path.split("/")) else f"{printable(path)}/"


def printable(path: str) -> str:
    """The path, with escapes for any bytes that are not UTF-8."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def _resolve_links(path: str, target_of: Callable[[str], str | None]) -> str | Unreadable:
    """The path with every link resolved. `target_of` gives None for what is not a link."""
    reached: list[str] = []
    ahead = path.split("/")
    links = 0
    while ahead:
        name = ahead.pop(0)
        if name in ("", "."):
            continue
        if name == ".git" or (name == ".." and not reached):
            return OUTWARD_LINK
        if name == "..":
            reached.pop()
            continue
        target = target_of("/".join([*reached, name]))
        if target is None:
            reached.append(name)
        elif target.startswith("/"):
            return OUTWARD_LINK
        elif links == _MAX_LINKS:
            return BROKEN_LINK
        else:
            links += 1
            ahead[:0] = target.split("/")
    return "/".join(reached)


class CommitTree:
    """The `Tree` of the spec files that a commit has under `prefix`.

    Given a `previous` one, it lists only what differs, so a small commit is quick to read.
    """

    def __init__(self, clone: Clone, prefix: str, commit: str, previous: "CommitTree | None") -> None:
        self.revision = commit
        self._clone, self._prefix = clone, prefix
        self.files: dict[str, str] = dict(previous.files) if previous else {}
        self._links: set[str] = set(previous._links) if previous else set()
        self._refused: dict[str, Unreadable] = dict(previous._refused) if previous else {}
        self.listings: CommitListings = CommitListings(clone, prefix, commit)
        try:
            entries = list(clone.diff(previous.revision, commit, prefix) if previous else clone.files(commit, prefix))
            for full_path, entry in entries:
                path = full_path.removeprefix(prefix)
                if is_spec_path(path):
                    self._enter(path, entry)
                elif folder := _listed_as(path):
                    self._enter_folder(folder, entry)
        except GitFailed:
            clone.note_failed_read()
            raise
        if previous:
            self.listings.inherit(previous.listings, (path for path, _ in entries))
        self._follow_links()
        # With no prefix, the folders that a link can lead to are read already.
        if prefix:
            self._look_behind_links()

    def read(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes | Unreadable]]:
        """Each path with its content, or with the reason why it is not read."""
        wanted = list(paths)
        objects = self._clone.objects
        blobs = [self.files[path] for path in wanted if path not in self._refused]
        large = {blob for blob, size in zip(blobs, objects.sizes(blobs), strict=True) if size > MAX_FILE_BYTES}
        contents = map(_unless_lfs_pointer, objects.read([blob for blob in blobs if blob not in large]))
        for path in wanted:
            yield path, self._refused.get(path) or (TOO_LARGE if self.files[path] in large else next(contents))

    def _enter(self, path: str, entry: Entry) -> None:
        """Bring the listing up to date for a spec file that was added, changed or deleted."""
        name = printable(path)
        self._links.discard(name)
        self._refused.pop(name, None)
        if entry.is_submodule:
            self._refuse(name, SUBMODULE)
        elif not (entry.is_file or entry.is_link):
            self.files.pop(name, None)
        elif name != path:
            self._refuse(name, BAD_NAME)
        elif entry.is_link:
            self._links.add(name)
        else:
            self.files[name] = entry.id

    def _enter_folder(self, folder: str, entry: Entry) -> None:
        """Bring the listing up to date for a path that is no spec file.

        Only a link or a submodule is listed, since a folder of specs may have become one.
        """
        if entry.is_link or entry.is_submodule:
            self._refuse(folder, LINKED_FOLDER if entry.is_link else SUBMODULE)
        else:
            self.files.pop(folder, None)
            self._refused.pop(folder, None)

    def _refuse(self, path: str, reason: Unreadable) -> None:
        self.files[path], self._refused[path] = blob_id(reason), reason

    def _follow_links(self) -> None:
        """Give each link the id of the file that it leads to. That file may have changed while the link has not."""
        find = cache(lambda path: self._clone.objects.find(self.revision, self._prefix + path))
        for link in sorted(self._links):
            target = _resolve_links(link, lambda path: self._target_of(find(path)))
            if isinstance(target, Unreadable):
                self._refuse(link, target)
            elif (entry := find(target)) and entry.is_file:
                self.files[link] = entry.id
                self._refused.pop(link, None)
            else:
                self._refuse(link, BROKEN_LINK)

    def _look_behind_links(self) -> None:
        """Mark each link that leads to a folder with spec files, elsewhere in the repository."""
        find = cache(lambda path: self._clone.objects.find(self.revision, path))

        @cache
        def has_specs(folder: str) -> bool:
            entry = find(folder)
            files = self._clone.files(entry.id) if entry and entry.is_folder else ()
            return any(is_spec_path(path) for path, _ in files)

        for link, why in self._refused.items():
            if why in (LINKED_FOLDER, LINKED_SPECS):
                target = _resolve_links(self._prefix + link, lambda path: self._target_of(find(path)))
                hides = isinstance(target, str) and _are_apart(Path(target), Path(self._prefix)) and has_specs(target)
                self._refused[link] = LINKED_SPECS if hides else LINKED_FOLDER

    def _target_of(self, entry: Entry | None) -> str | None:
        """Where an entry leads, or None if it is not a link."""
        return os.fsdecode(next(self._clone.objects.read([entry.id]))) if entry and entry.is_link else None


_Reader = Callable[[], bytes | Unreadable]


class _FolderTree:
    """A `Tree` of files on disk. It is given a function that reads each, or the reason why it is not read."""

    def __init__(
        self, revision: str | None, sources: Mapping[str, _Reader | Unreadable], listings: FolderListings
    ) -> None:
        self.revision, self.listings = revision, listings
        self.files: dict[str, str] = {}
        self._contents: dict[str, bytes | Unreadable | _Reader] = {}
        room = _MAX_HELD
        for path in sorted(sources):
            source = sources[path]
            content = source() if callable(source) else source
            room -= len(content) if isinstance(content, bytes) else 0
            self.files[path], self._contents[path] = blob_id(content), content if room >= 0 else source

    def read(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes | Unreadable]]:
        for path in paths:
            content = self._contents[path]
            if callable(content):
                again = content()
                yield path, again if blob_id(again) == self.files[path] else CHANGED
            else:
                yield path, content


def working_tree(path: Path, revision: str | None = None) -> Tree:
    """The spec files in a folder on disk, at any depth.

    It needs no Git, and reads the files at once so that ids and contents agree. `revision` is the commit that is
    checked out there, if any.
    """
    contents: dict[str, _Reader | Unreadable] = {}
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
            if listed := _listed_as(folder[:-1]):
                contents[listed] = SUBMODULE
            continue
        for entry in entries:
            name = folder + entry.name
            if entry.is_dir(follow_symlinks=False):
                if not entry.name.startswith("."):
                    folders.append(f"{name}/")
            elif is_spec_path(name):
                contents[printable(name)] = partial(_content, path, name, entry)
            elif entry.is_symlink() and (listed := _listed_as(name)):
                contents[listed] = LINKED_SPECS if _leads_to_other_specs(path, name) else LINKED_FOLDER
    return _FolderTree(revision, contents, FolderListings(path, submodules))


def _are_apart(first: Path, second: Path) -> bool:
    """Whether neither folder lies within the other."""
    return not (first.is_relative_to(second) or second.is_relative_to(first))


def _leads_to_other_specs(root: Path, link: str) -> bool:
    """Whether a link leads to a folder outside the root that has spec files."""
    target = Path(os.path.realpath(root / link))
    if not _are_apart(target, root.resolve()):
        return False
    for _, folders, files in islice(os.walk(target), _MAX_SEARCHED):
        if any(map(is_spec_path, files)):
            return True
        folders[:] = (name for name in folders if not name.startswith("."))
    return False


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
        target = _resolve_links(
            name, lambda step: str((root / step).readlink()) if (root / step).is_symlink() else None
        )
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
        return _unless_lfs_pointer(file.readall())
