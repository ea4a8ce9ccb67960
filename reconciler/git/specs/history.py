"""What the history says of a spec file: who changed it last, and what it held before."""

import os
from collections.abc import Collection, Iterator, Mapping

from reconciler.git.plumbing.clone import Clone
from reconciler.git.specs.files import printable
from reconciler.model.specs import MAX_FILE_BYTES, Origin

_MAX_VERSIONS = 50
# `git log` heeds a user's settings for display, and fails if `diff.orderFile` names a file that is not there.
_LOG = ("-c", "log.follow=false", "log", "--no-show-signature", f"-O{os.devnull}")


class History:
    def __init__(self, clone: Clone, prefix: str) -> None:
        self._clone, self._prefix = clone, prefix
        self._origins: tuple[str | None, dict[str, Origin]] = (None, {})

    def origins(self, commit: str, paths: Collection[str]) -> Mapping[str, Origin]:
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

    def _last_changes(self, span: str) -> dict[str, Origin]:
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
