"""`submit FILE...`: merges the user's spec files, and the files that their jobs list, into the default branch."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path

from reconciler.commands.changes.types import Base, Change
from reconciler.commands.submit.documents import JobText, file_of, jobs_in
from reconciler.commands.submit.folders import folder_for, is_read
from reconciler.commands.submit.local import Bundle, LocalFile, read_file, visible_files
from reconciler.commands.submit.merging import Merge
from reconciler.compiler.file import declarations_of
from reconciler.git.specs.trees import is_spec_path
from reconciler.model.diagnostics import first_few
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.objects import QUEUE_LABEL
from reconciler.model.phases import FINAL
from reconciler.model.specs import MAX_FILE_BYTES, SETTINGS_FILE
from reconciler.specs.yaml.reading import scan

_Entries = dict[tuple[str, ...], int]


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
    merge = Merge(base)
    ids: list[str] = []
    notes: list[str] = []
    for spec in specs:
        jobs = jobs_in(spec.path.name, spec.content)
        entries = _entries(spec, jobs)
        listed = _listed(spec, entries)
        path = _place(base, spec, jobs, list(listed))
        _refuse_secrets(base, spec, path)
        # No pull reaches a file outside the clone, so the removal of an earlier copy must not stand in its way.
        is_new = spec.path != base.root / path and base.read(path) is None
        merge.add(path, spec, is_spec=True, is_new=is_new)
        folder = posixpath.dirname(path)
        for name, file in listed.items():
            merge.add(posixpath.join(folder, name), file, is_new=is_new)
        for entry in dict.fromkeys(entry for each in entries for entry in each):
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


def _refuse_secrets(base: Base, spec: LocalFile, path: str) -> None:
    """Raise ReconcilerError for a Secret in a spec file, unless the default branch has it there already."""
    for document in scan(path, spec.content).documents:
        if str(document.value.get("kind")).lower() == "secret":
            committed = scan(path, base.read(path) or b"").documents
            if all(document.value != each.value for each in committed):
                raise ReconcilerError(
                    f"{os.path.relpath(spec.path)}:{document.line()}: a Secret must never be committed. Take it out "
                    "of this file, and create it in the queue's namespace with kubectl."
                )


def _entries(spec: LocalFile, jobs: Sequence[JobText]) -> _Entries:
    """The entries of each job's `files`, with their line. A trial has its own, as they may hold placeholders."""
    entries = {tuple(job.files): job.files_line for job in jobs}
    if any("${{" in entry for each in entries for entry in each):
        for trial in declarations_of(spec.path.name, "", spec.content).jobs:
            if trial.job_template and (files := trial.job_template.files):
                entries.setdefault(tuple(each.path for each in files), files[0].line)
    return entries


def _listed(spec: LocalFile, entries: _Entries) -> dict[str, LocalFile]:
    """The files on disk that the jobs list, by their path from the spec. The plan reports any that is nowhere."""
    found: dict[str, LocalFile] = {}
    for of_one_job, line in entries.items():
        bundle = Bundle()
        for entry in of_one_job:
            path = spec.path.parent / entry
            try:
                if path.parent.resolve() != path.parent:
                    raise UsageError(f"{entry} lies behind a symbolic link. Put the file itself here.")
                if os.path.lexists(path):
                    bundle.add(entry, path)
            except UsageError as error:
                raise ReconcilerError(f"{os.path.relpath(spec.path)}:{line}: {error}") from None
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
            if declared is None or declared.run <= record.run:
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
