"""What Git's history says of the specs: who last changed a file, what it held before, and where its folder was."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from reconciler.git.plumbing.clone import Clone
from reconciler.git.plumbing.objects import Entry
from reconciler.git.plumbing.process import GitFailed
from reconciler.git.specs.trees import is_spec_path, printable
from reconciler.model.specs import MAX_FILE_BYTES, Origin

_MAX_VERSIONS = 50
# `git log` heeds a user's settings for display, and fails if `diff.orderFile` names a file that is not there.
_LOG = ("-c", "log.follow=false", "log", "--no-show-signature", f"-O{os.devnull}")


class Change(NamedTuple):
    """What one commit did to the spec files."""

    author: str
    blobs: dict[str, tuple[str, ...]]
    """For each path, the file's blob id in each parent and then in the commit. It is "" where it is no regular file."""


class History:
    """The history of the spec files under `prefix`."""

    def __init__(self, clone: Clone, prefix: str) -> None:
        self._clone, self._prefix = clone, prefix
        self._origins: tuple[str | None, dict[str, Origin]] = (None, {})

    def origins(self, commit: str, paths: Collection[str]) -> Mapping[str, Origin]:
        """For each path, the last commit that changed it, and that commit's author.

        The answers are cached, so a later commit costs only the commits in between.
        """
        known, origins = self._origins
        if known != commit:
            if known and self._clone.contains(commit, known):
                origins = origins | self._last_changes(f"{known}..{commit}")
            else:
                origins = self._last_changes(commit)
            self._origins = (commit, origins)
        return {path: origins[path] for path in paths if path in origins}

    def versions(self, commit: str, path: str) -> Iterator[bytes | None]:
        """A file's contents through history, newest first. None where it did not exist, empty where it is not read."""
        objects, file = self._clone.objects, self._prefix + path
        history = self._clone.git.lines(
            "rev-list", "--first-parent", f"--max-count={_MAX_VERSIONS}", commit, "--", file
        )
        for version in history:
            entry = objects.find(version, file)
            if entry and entry.is_file and next(objects.sizes([entry.id])) <= MAX_FILE_BYTES:
                yield next(objects.read([entry.id]))
            else:
                yield b"" if entry else None

    def changes(self, commits: Sequence[str], limit: int | None) -> list[Change]:
        """The changes that lead up to these commits, each before those of its parents, and at most `limit` of them.

        A merge has only the files that differ from every parent, so what it brings in stays its authors'.
        """
        if not commits:
            return []
        options = ("-z", "-c", "--root", "--raw", "--no-abbrev", "--no-renames", "--topo-order", "--encoding=UTF-8")
        selection = (f"--max-count={limit or -1}", *commits, "--", *filter(None, [self._prefix]))
        rows = iter(self._clone.git.run(*_LOG, *options, "--format=/%an", *selection).split(b"\0"))
        changes: list[Change] = []
        for row in (each.removeprefix(b"\n") for each in rows):
            if row.startswith(b"/"):
                changes.append(Change(row[1:].decode(errors="replace"), {}))
            elif row:
                # The row has a mode for each parent and the commit, then their ids, then a status. The path follows.
                words, path = row.decode().split(), os.fsdecode(next(rows)).removeprefix(self._prefix)
                if is_spec_path(path):
                    count = len(words) // 2
                    entries = map(Entry, (mode.lstrip(":") for mode in words[:count]), words[count:-1])
                    changes[-1].blobs[printable(path)] = tuple(each.id if each.is_file else "" for each in entries)
        return changes

    def content(self, blob: str) -> bytes:
        """The content of a blob. It is empty for one that is too large to be read for specs."""
        objects = self._clone.objects
        return next(objects.read([blob])) if next(objects.sizes([blob])) <= MAX_FILE_BYTES else b""

    def next_author(self) -> str:
        """The name of the author that a commit in this clone would get, or "" if Git knows of none."""
        try:
            return self._clone.git.text("var", "GIT_AUTHOR_IDENT").partition(" <")[0]
        except GitFailed:
            return ""

    def _last_changes(self, span: str) -> dict[str, Origin]:
        """The newest change to each file within a range of commits."""
        # -c names a merge only for the files that it changed itself, so authors are credited and not who merged.
        options = ("-z", "-c", "--root", "--name-only", "--no-renames", "--topo-order", "--encoding=UTF-8")
        output = self._clone.git.run(*_LOG, *options, "--format=/%H %an", span, "--", *filter(None, [self._prefix]))
        origins: dict[str, Origin] = {}
        origin = Origin()
        for row in output.split(b"\0"):
            # No path starts with a slash.
            if row.startswith(b"/"):
                commit, _, author = row[1:].decode(errors="replace").partition(" ")
                origin = Origin(commit, author)
            elif row:
                origins.setdefault(printable(os.fsdecode(row.removeprefix(b"\n")).removeprefix(self._prefix)), origin)
        return origins


def spec_paths(clone: Clone, commit: str) -> set[str]:
    """The path of every file in the whole repository that could hold specs."""
    return {printable(path) for path, _ in clone.files(commit) if is_spec_path(path.rpartition("/")[2])}


def folders_holding(files: Collection[str], paths: Iterable[str]) -> Counter[str]:
    """For each folder, how many of the `files` are among the `paths` when they are taken to lie in that folder."""
    found: Counter[str] = Counter()
    for path in paths:
        names = path.split("/")
        found.update("/".join(names[:depth]) for depth in range(len(names)) if "/".join(names[depth:]) in files)
    return found


def earlier_folder(clone: Clone, folder: str, files: Collection[str], then: str, now: str) -> str:
    """The folder that held, at the commit `then`, the `files` that are in `folder` at the commit `now`.

    Git records no moves, so this goes by the paths of the files.
    """
    before = spec_paths(clone, then)
    stayed = folders_holding(files, before)[folder]
    left = folders_holding(files, sorted(before - spec_paths(clone, now)))
    return next((other for other, count in left.most_common(1) if count > stayed), folder)
