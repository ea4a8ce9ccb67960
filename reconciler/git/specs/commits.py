"""The spec files of a commit. Each listing starts from the one before, so a small commit is quick to read."""

import os
from collections.abc import Iterable, Iterator
from functools import cache

from reconciler.git.plumbing.clone import Clone
from reconciler.git.plumbing.objects import Entry
from reconciler.git.plumbing.process import GitFailed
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
from reconciler.model.specs import MAX_FILE_BYTES, Unreadable, is_spec_path


class CommitTree:
    """The `Tree` of the spec files that a commit has under `prefix`.

    Given a `previous` one, it lists only what differs.
    """

    def __init__(self, clone: Clone, prefix: str, commit: str, previous: "CommitTree | None") -> None:
        self.revision = commit
        self._clone, self._prefix = clone, prefix
        self.files: dict[str, str] = dict(previous.files) if previous else {}
        self._links: set[str] = set(previous._links) if previous else set()
        self._refused: dict[str, Unreadable] = dict(previous._refused) if previous else {}
        entries = clone.diff(previous.revision, commit, prefix) if previous else clone.files(commit, prefix)
        try:
            for full_path, entry in entries:
                path = full_path.removeprefix(prefix)
                if is_spec_path(path):
                    self._enter(path, entry)
                elif folder := listed_as(path):
                    self._enter_folder(folder, entry)
        except GitFailed:
            clone.note_failed_read()
            raise
        self._follow_links()

    def read(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes | Unreadable]]:
        """Each path with its content, or with the reason why it is not read."""
        wanted = list(paths)
        objects = self._clone.objects
        blobs = [self.files[path] for path in wanted if path not in self._refused]
        large = {blob for blob, size in zip(blobs, objects.sizes(blobs), strict=True) if size > MAX_FILE_BYTES}
        contents = map(unless_lfs_pointer, objects.read([blob for blob in blobs if blob not in large]))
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
        objects = self._clone.objects
        find = cache(lambda path: objects.find(self.revision, self._prefix + path))

        def target_of(path: str) -> str | None:
            entry = find(path)
            return os.fsdecode(next(objects.read([entry.id]))) if entry and entry.is_link else None

        for link in sorted(self._links):
            target = resolve_links(link, target_of)
            if isinstance(target, Unreadable):
                self._refuse(link, target)
            elif (entry := find(target)) and entry.is_file:
                self.files[link] = entry.id
                self._refused.pop(link, None)
            else:
                self._refuse(link, BROKEN_LINK)
