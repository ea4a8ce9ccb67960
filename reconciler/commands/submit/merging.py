"""Merges the files on a user's disk with the default branch's versions, so that no colleague's change is undone."""

import os
import posixpath
from contextlib import suppress
from pathlib import Path

from reconciler.commands.changes.types import Base
from reconciler.commands.submit.ancestors import Ancestors
from reconciler.commands.submit.documents import file_of, jobs_in
from reconciler.commands.submit.local import LocalFile
from reconciler.git.editing.local_files import merged_text
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.specs.yaml.editing import EditError, nested, patched


class Merge:
    """The user's files, each merged with the default branch's version of it."""

    def __init__(self, base: Base) -> None:
        self._base, self._ancestors = base, Ancestors(base)
        self._has_modes = base.repository.clone.git.ask("config", "--type=bool", "core.fileMode") != "false"
        """False on a disk where every file looks executable."""
        self.files: dict[str, bytes | None] = {}
        self.executable: list[str] = []
        self.submitted: dict[str, bytes] = {}
        self._taken: dict[str, tuple[Path, bytes, bytes]] = {}

    def add(self, path: str, file: LocalFile, *, is_spec: bool = False, is_new: bool = False) -> bytes:
        """Take in a file as `path`, and return its merged content. With `is_new`, no earlier submit of it counts."""
        base = self._base
        if path in self._taken:
            if self._taken[path][0] != file.path:
                raise UsageError(f"{self._taken[path][0]} and {file.path} would both be {path}. Submit one of them.")
            return self._taken[path][2]
        on_disk, theirs = base.as_committed(path, file.content), base.read(path)
        ours, ancestor = on_disk, None if is_new else self._ancestors.content(file.path, path)
        if is_spec:
            own = {job.name for job in jobs_in(path, theirs or b"") if job.user == base.user}
            new = {job.name for job in jobs_in(path, ours) if not file_of(base, job.id_in(base))}
            ours = _with_user(path, ours, own | new, base.user)
            ancestor = ancestor and _with_user(path, ancestor, own, base.user)
        result = _merged(path, ours, ancestor, theirs)
        self._taken[path] = file.path, on_disk, result
        becomes_executable = file.is_executable and not is_spec and self._has_modes and not base.is_executable(path)
        if becomes_executable:
            self.executable.append(path)
        if becomes_executable or result != theirs:
            self.files[path] = result
        if file.path == base.root / path:
            self.submitted[path] = on_disk
        return result

    def drop_deleted(self, on_disk: Path, folder: str) -> None:
        """Delete the files that the user has deleted from a listed folder."""
        if not on_disk.is_dir():
            return
        for path in self._base.files_in(folder):
            file = on_disk / posixpath.relpath(path, folder)
            if not os.path.lexists(file) and (ancestor := self._ancestors.content(file, path)) is not None:
                if ancestor != self._base.read(path):
                    raise _conflict(path, "has changed, and you have deleted it")
                self.files[path] = None

    def take_note(self) -> None:
        for path, (file, submitted, result) in self._taken.items():
            self._ancestors.note(file, path, submitted, result)


def _merged(path: str, ours: bytes, ancestor: bytes | None, theirs: bytes | None) -> bytes:
    """The remote's version with the user's edits. Raises ReconcilerError if that would lose someone's change."""
    if theirs in (ours, ancestor):
        return ours
    if theirs is None:
        raise _conflict(path, "has been removed or moved")
    if ancestor is None:
        raise _conflict(path, "exists already, with other content")
    # An editor that has changed every line's end has edited none of them.
    if b"\r" not in ancestor and b"\0" not in ours:
        ours = ours.replace(b"\r\n", b"\n")
    merged = theirs if ours == ancestor else merged_text(ours, ancestor, theirs)
    if merged is None:
        raise _conflict(path, "has changed in the lines that you have edited")
    return merged


def _conflict(path: str, what: str) -> ReconcilerError:
    return ReconcilerError(f"On the default branch, {path} {what}. Run `git pull`, merge by hand, and submit it again.")


def _with_user(path: str, text: bytes, names: set[str], user: str) -> bytes:
    """The file with a user for those of these jobs that state none."""
    jobs = [job for job in jobs_in(path, text) if job.name in names and job.user is None]
    # A file that cannot be edited stays as it is: its jobs then get the commit's author, who is the same.
    with suppress(EditError):
        if jobs and user:
            return patched(path, text, {job.index_in_file: nested(job.user_path, user) for job in jobs})
    return text
