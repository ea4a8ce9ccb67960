"""`submit FILE...`: merges the user's spec files, and the files that their jobs list, into the default branch."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from reconciler.commands.changes.types import Base, Change
from reconciler.commands.submit.ancestors import Ancestors
from reconciler.commands.submit.documents import JobText, file_of, jobs_in
from reconciler.commands.submit.folders import folder_for, is_read
from reconciler.commands.submit.local import Bundle, LocalFile, read_file, visible_files
from reconciler.compiler.file import declarations_of
from reconciler.git.editing.local_files import merged_text
from reconciler.git.specs.trees import is_spec_path
from reconciler.model.diagnostics import first_few
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.objects import QUEUE_LABEL
from reconciler.model.phases import FINAL
from reconciler.model.specs import MAX_FILE_BYTES, SETTINGS_FILE
from reconciler.specs.yaml.editing import EditError, nested, patched


def read_specs(paths: Sequence[str]) -> list[LocalFile]:
    """The files that are named, and the spec files in the folders that are. Raises UsageError."""
    found: dict[Path, LocalFile] = {}
    for given in map(Path, paths):
        if not given.exists():
            raise UsageError(f"{given}: there is no such file. To run a command, give --queue and --image.")
        for path in _specs_in(given) if given.is_dir() else [given]:
            if not is_spec_path(path.name):
                raise UsageError(f"{path} is no YAML or JSON file. To bring it along, list it in a job's `files`.")
            file = read_file(path.resolve(), MAX_FILE_BYTES)
            if file is None:
                raise UsageError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB. Split it.")
            if _holds_specs(file):
                found[file.path] = file
            elif path == given:
                raise UsageError(f"{path} declares no job. A Kubernetes workload needs the label {QUEUE_LABEL}.")
    if not found:
        raise UsageError(f"There is no spec in {first_few(paths, 3)}.")
    return list(found.values())


def folder_to_open(specs: Sequence[LocalFile]) -> str:
    """Where to look for the clone: at the first spec, unless the working folder is in another repository."""
    folder = specs[0].path.parent
    ours, theirs = _top_of(Path.cwd()), _top_of(folder)
    return str(folder) if theirs and ours in (None, theirs) else "."


def files_change(specs: Sequence[LocalFile], base: Base) -> Change:
    """The change that brings the user's edits of these specs, and of their jobs' files, to the default branch."""
    merge = _Merge(base)
    ids: list[str] = []
    notes: list[str] = []
    for spec in specs:
        jobs = jobs_in(spec.path.name, spec.content)
        listed = _listed(spec, jobs)
        path = _place(base, spec, jobs, list(listed))
        merge.add(path, spec, is_spec=True)
        folder = posixpath.dirname(path)
        for name, file in listed.items():
            merge.add(posixpath.join(folder, name), file)
        for entry in (entry for job in jobs for entry in job.files):
            merge.drop_deleted(spec.path.parent / entry, posixpath.join(folder, entry))
        ids += [job.id_in(base) for job in jobs]
        notes += _ended(base, jobs)
    subject = first_few(ids or [spec.path.name for spec in specs], 3)
    return Change(
        f"{'Update' if all(file_of(base, each) for each in ids) else 'Submit'} {subject}",
        merge.files,
        jobs=ids,
        notes=notes,
        executable=merge.executable,
        submitted=merge.submitted,
        on_pushed=merge.take_note,
    )


class _Merge:
    """The user's files, each merged with the default branch's version of it."""

    def __init__(self, base: Base) -> None:
        self._base, self._ancestors = base, Ancestors(base)
        self._has_modes = base.repository.clone.git.ask("config", "--type=bool", "core.fileMode") != "false"
        """False on a disk where every file looks executable."""
        self.files: dict[str, bytes | None] = {}
        self.executable: list[str] = []
        self.submitted: dict[str, bytes] = {}
        self._taken: dict[str, tuple[Path, bytes, bytes]] = {}

    def add(self, path: str, file: LocalFile, *, is_spec: bool = False) -> None:
        base = self._base
        if path in self._taken:
            if self._taken[path][0] != file.path:
                raise UsageError(f"{self._taken[path][0]} and {file.path} would both be {path}. Submit one of them.")
            return
        on_disk, theirs = base.as_committed(path, file.content), base.read(path)
        ours, ancestor = on_disk, self._ancestors.content(file.path, path)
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


def _listed(spec: LocalFile, jobs: Sequence[JobText]) -> dict[str, LocalFile]:
    """The files on disk that the jobs list, by their path from the spec. The plan reports any that is nowhere."""
    found: dict[str, LocalFile] = {}
    for job in jobs:
        bundle = Bundle()
        for entry in job.files:
            path = spec.path.parent / entry
            try:
                if path.parent.resolve() != path.parent:
                    raise UsageError(f"{entry} lies behind a symbolic link. Put the file itself here.")
                if os.path.lexists(path):
                    bundle.add(entry, path)
            except UsageError as error:
                raise ReconcilerError(f"{os.path.relpath(spec.path)}:{job.files_line}: {error}") from None
        found |= bundle.files
    return {name: file for name, file in found.items() if file.path != spec.path}


def _place(base: Base, spec: LocalFile, jobs: Sequence[JobText], listed: Sequence[str]) -> str:
    """The path of a spec among the specs. One that lies elsewhere is copied to its job's file, or to a new folder."""
    if base.top and spec.path.is_relative_to(base.root):
        path = spec.path.relative_to(base.root).as_posix()
        if path != SETTINGS_FILE and not is_read(base, path):
            raise UsageError(f"{path} would not be read: it is in a hidden folder, or under `ignore`. Move it.")
        return path
    if not jobs:
        raise UsageError(f"{spec.path} is not in the folder of the specs, {base.root}. Move it there.")
    if existing := file_of(base, jobs[0].id_in(base)):
        return existing
    return f"{folder_for(base, jobs[0].queue, jobs[0].name, [spec.path.name, *listed])}/{spec.path.name}"


def _ended(base: Base, jobs: Sequence[JobText]) -> Iterator[str]:
    """A note for each job that has had the run which it asks for, since its user may expect another."""
    for job in jobs:
        record = base.records.find(job_id := job.id_in(base))
        if record and record.phase in FINAL and job.run <= record.run:
            declared = base.specs.jobs.get(job_id)
            if declared and declared.run <= record.run:
                yield f"{job_id} has ended as {record.phase}. To run it again: reconciler rerun {job_id}"


def _specs_in(folder: Path) -> list[Path]:
    return [folder / path for path in sorted(visible_files(folder)) if is_spec_path(path)]


def _holds_specs(file: LocalFile) -> bool:
    """Whether a file declares anything of ours, or has a mistake that may hide it."""
    found = declarations_of(file.path.name, "", file.content, False)
    return (
        bool(found.holds_specs or found.runtimes or (found.bad and not found.foreign))
        or file.path.name == SETTINGS_FILE
    )


def _top_of(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)
