"""`submit --queue Q --image I -- COMMAND`: writes a job's spec, and copies its files beside it."""

import os
import posixpath
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reconciler.commands.changes.types import Base, Change
from reconciler.commands.submit.documents import JobText, file_of, jobs_in
from reconciler.commands.submit.folders import folder_for, queue_named
from reconciler.commands.submit.local import Bundle, LocalFile
from reconciler.commands.submit.merging import Merge
from reconciler.model.diagnostics import first_few
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.queues import Queue
from reconciler.model.users import user_key, user_of
from reconciler.reports.manifests import manifests_yaml
from reconciler.specs.fields import API_VERSION
from reconciler.specs.folders import takes_from
from reconciler.specs.names import job_name
from reconciler.specs.yaml.editing import EditError, patched
from reconciler.specs.yaml.reading import scan

_USUAL_GPU = "nvidia.com/gpu"
_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")
_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"


@dataclass(frozen=True, kw_only=True)
class Request:
    """The job that a command line asks for."""

    queue: str
    image: str
    command: Sequence[str]
    name: str
    is_named: bool
    """The user chose the name. If not, it was made up, and must not be that of any other job."""
    gpus: int | None
    cpu: str | None
    memory: str | None
    flavors: Sequence[str]
    time_limit: str | None
    entries: Sequence[str]
    """The job's `files`."""
    files: Mapping[str, LocalFile]
    """What those stand for, by the path that the job sees."""


def gather(paths: Sequence[str]) -> tuple[list[str], dict[str, LocalFile]]:
    """The entries and the files for `--file`. One below the working folder keeps its path, and any other its name."""
    bundle, entries = Bundle(), []
    for path in map(Path, paths):
        relative = os.path.relpath(path)
        name = path.resolve().name if relative.split("/")[0] == ".." else relative
        bundle.add(name, path)
        if name == ".":
            entries += [each.partition("/")[0] + each.partition("/")[1] for each in sorted(bundle.files)]
        else:
            entries.append(f"{name}/" if path.is_dir() else name)
        if not any(name in (".", each) or each.startswith(f"{name}/") for each in bundle.files):
            raise UsageError(f"--file: {path} holds no file that is neither hidden nor ignored by Git. Name the files.")
    entries = list(dict.fromkeys(entries))
    folders = [each for each in entries if each.endswith("/")]
    return [each for each in entries if not any(each != top and each.startswith(top) for top in folders)], bundle.files


def checked_name(name: str | None, command: Sequence[str], entries: Sequence[str]) -> str:
    """The name that was given, or else a new one after the script, so that no earlier job is ended or replaced."""
    if name is not None:
        try:
            return job_name(name)
        except ValueError as error:
            raise UsageError(f"--name: {error}.") from None
    # An argument may be a secret, so only the name of a file or of the program is used.
    scripts = (word for word in map(posixpath.normpath, command) if word in entries)
    stem = re.sub("[^a-z0-9]+", "-", Path(next(scripts, command[0].partition(" ")[0])).stem.lower())
    stem = re.sub("^[^a-z]+", "", stem)[:24].strip("-") or "job"
    return f"{stem}-{''.join(secrets.choice(_NAME_LETTERS) for _ in range(5))}"


def command_change(request: Request, base: Base) -> Change:
    """The change that adds the job, or that runs the job of its name again with this content."""
    queue = queue_named(base, request.queue)
    job_id = f"{queue.namespace}/{request.name}"
    old_file, record, declared = file_of(base, job_id), base.records.find(job_id), base.specs.jobs.get(job_id)
    if (old_file or record) and not request.is_named:
        raise ReconcilerError(f"The name that was made up, {request.name}, is taken. Run the command again.")
    old = _editable(base, old_file, request.name) if old_file else None
    run = 1 + max(old.run if old else 0, record.run if record else 0)
    spec, task = _fields(request, queue, base.user, run)
    file = _place(base, request, queue, old)
    folder = posixpath.dirname(file)
    copies = {posixpath.join(folder, name): each for name, each in request.files.items()}
    contents, merge = _contents(base, copies)
    left_behind = _left_behind(base, old, file)
    removed = [base.full_path(path) for path in left_behind if path not in contents]
    text = _edited(base, old, spec, task) if old else _written(request.name, spec, task)
    owner = (old and old.user) or (record and user_of(record)) or (declared and base.specs.default_user(declared))
    is_anothers = bool(owner) and user_key(str(owner)) != user_key(base.user)
    questions = [f"{job_id} is a job of {owner}, and would be replaced by yours."] if is_anothers else []
    if old and old.files and not request.files:
        # Leaving out --file is more often a slip than a wish, and these may be the only copies that the user has.
        listed = first_few(list(old.files), 5)
        questions.append(f"With no --file, {job_id} would lose its files: {listed}. Name them again to keep them.")
    return Change(
        f"Submit {job_id}" + (f" as run {run}" if run > 1 else ""),
        {**dict.fromkeys(left_behind), **contents, file: text},
        jobs=[job_id],
        notes=[
            f"The spec is {base.full_path(file)}.",
            *([f"These files of its last run are removed: {first_few(removed, 5)}."] if removed else []),
        ],
        questions=questions,
        executable=[path for path, each in copies.items() if each.is_executable],
        submitted=merge.submitted,
        on_pushed=merge.take_note,
    )


def _contents(base: Base, copies: Mapping[str, LocalFile]) -> tuple[dict[str, bytes], Merge]:
    """What to commit for each file. One that lies in the job's folder already is merged, as others may edit it too."""
    contents, merge = {}, Merge(base)
    for path, file in copies.items():
        if file.path.resolve() == base.root / path:
            contents[path] = merge.add(path, file._replace(path=base.root / path))
        else:
            contents[path] = base.as_committed(path, file.content)
    return contents, merge


def _fields(request: Request, queue: Queue, user: str, run: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields of the spec and of its task that a command line decides. None stands for one that is left out."""
    spec = {
        "queue": queue.name,
        "user": user or None,
        "run": run if run > 1 else None,
        "flavors": list(request.flavors) or None,
        "timeLimit": request.time_limit,
        "files": list(request.entries) or None,
    }
    resources = {gpu_of(queue): request.gpus or None, "cpu": request.cpu, "memory": request.memory}
    return spec, {"image": request.image, "command": list(map(_literal, request.command)), "resources": resources}


def gpu_of(queue: Queue) -> str:
    """The resource that `--gpus` means: the one kind of GPU that the queue has limits on, or else NVIDIA's."""
    limited = [*queue.min, *queue.max, *(name for each in queue.flavors for name in (*each.min, *each.max))]
    kinds = {name for name in limited if name.endswith("/gpu")}
    return kinds.pop() if len(kinds) == 1 else _USUAL_GPU


def _literal(word: str) -> str:
    """The text that Kubernetes turns into this word. It would read `$$` as `$`, and fill in `$(NAME)`.

    A shell's `$(date)` names no variable, so it is let through as it is.
    """

    def escaped(found: re.Match[str]) -> str:
        if found[1] is None:
            return "$$$$"
        return f"${found[0]}" if re.fullmatch("[A-Z_][A-Z0-9_]*", found[1]) else found[0]

    return _REFERENCE.sub(escaped, word)


def _written(name: str, spec: Mapping[str, Any], task: Mapping[str, Any]) -> bytes:
    tasks = [_stated({**task, "resources": _stated(task["resources"]) or None})]
    job = {
        "apiVersion": API_VERSION,
        "kind": "Job",
        "metadata": {"name": name},
        "spec": _stated(spec) | {"tasks": tasks},
    }
    return f"{manifests_yaml([job])}\n".encode()


def _stated(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _editable(base: Base, file: str, name: str) -> JobText:
    """The document of an existing job. Raises ReconcilerError unless a command line can stand for it."""
    job = next((each for each in jobs_in(file, base.read(file) or b"") if each.name == name), None)
    spec = job.document.value["spec"] if job and not job.is_native else {}
    tasks = spec.get("tasks")
    is_plain = isinstance(tasks, list) and len(tasks) == 1 and not (spec.get("matrix") or spec.get("schedule"))
    if job is None or not is_plain:
        raise ReconcilerError(
            f"{name} is declared in {file}, and not as a Job of one task that runs once. Edit that file and submit it, "
            "or choose another --name."
        )
    return job


def _edited(base: Base, job: JobText, spec: Mapping[str, Any], task: Mapping[str, Any]) -> bytes:
    """The job's file with the command line's fields. Whatever else was added by hand stays."""
    file, old = job.document.file, job.document.value["spec"]
    size = {"size": None} if _stated(task["resources"]) else {}
    state = {"state": None} if old.get("state") == "stopped" else {}
    patch = {**spec, **state, "tasks": {0: {**task, "args": None, **size}}}
    try:
        return patched(file, base.read(file) or b"", {job.index_in_file: {"spec": patch}})
    except EditError as error:
        raise ReconcilerError(f"{error}.") from None


def _place(base: Base, request: Request, queue: Queue, old: JobText | None) -> str:
    """The path of the spec. An existing one stays where it is, unless it needs a folder that it does not have."""
    if old:
        file = old.document.file
        suits = not request.files or (_has_own_folder(base, old) and posixpath.basename(file) not in request.files)
        if suits and takes_from(queue, file):
            return file
        if len(scan(file, base.read(file) or b"").documents) > 1:
            raise ReconcilerError(
                f"{old.name} needs a folder of its own, and {file} holds other documents too. Edit that file and "
                "submit it, or choose another --name."
            )
    name = "job.yaml"
    while any(each.partition("/")[0].lower() == name for each in request.files):
        name = f"_{name}"
    return f"{folder_for(base, queue.name, request.name, [name, *request.files])}/{name}"


def _has_own_folder(base: Base, job: JobText) -> bool:
    """Whether the job's folder is named after it, and holds no other job."""
    folder, job_id = posixpath.dirname(job.document.file), job.id_in(base)
    others = (each.file for each in base.specs.jobs.values() if each.id != job_id)
    is_named = re.fullmatch(rf"{re.escape(job.name)}(-\d+)?", posixpath.basename(folder))
    return bool(is_named) and not any(file.startswith(f"{folder}/") for file in others)


def _left_behind(base: Base, old: JobText | None, file: str) -> list[str]:
    """The files of the job's earlier content: its spec if that moves, and the copies in its own folder."""
    if old is None:
        return []
    folder = posixpath.dirname(old.document.file)
    own = [posixpath.join(folder, each) for each in old.files] if _has_own_folder(base, old) else []
    return [*(path for each in own for path in base.files_in(each)), *({old.document.file} - {file})]
