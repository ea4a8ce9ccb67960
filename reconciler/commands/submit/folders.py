"""Chooses the folder of a job that the user has given no place in the repository."""

import re
from collections.abc import Collection, Iterator

from reconciler.commands.changes.types import Base
from reconciler.git.specs.trees import is_spec_path
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.queues import Queue
from reconciler.model.specs import SETTINGS_FILE, Settings, Specs
from reconciler.specs.documents.settings import parse_settings
from reconciler.specs.folders import takes_from
from reconciler.specs.globs import matches
from reconciler.specs.problems import hint, quoted

_WILDCARD = re.compile(r"[*?\[\\]")
_MOST_NAMESAKES = 100


def queue_named(base: Base, name: str) -> Queue:
    """The queue of that name on the default branch. Raises UsageError if there is none."""
    return queue_in(base.specs, name)


def queue_in(specs: Specs, name: str) -> Queue:
    """The queue of that name in the default branch's specs. Raises UsageError if there is none."""
    if not specs.queues:
        raise UsageError("The default branch declares no queue. Go to your clone of the specs, or name it with --repo.")
    if name not in specs.queues:
        raise UsageError(f"There is no queue {quoted(name)}. {hint(name, sorted(specs.queues))}")
    return specs.queues[name]


def folder_for(base: Base, queue_name: str, job_name: str, file_names: Collection[str]) -> str:
    """A new folder for one job, in which the queue permits all of these files. The first of them is the spec."""
    queue = queue_named(base, queue_name)
    for parent in parent_folders(queue):
        for number in range(1, _MOST_NAMESAKES):
            folder = f"{parent}/{job_name}{f'-{number}' if number > 1 else ''}".removeprefix("/")
            paths = [f"{folder}/{name}" for name in file_names]
            if not (all(takes_from(queue, path) for path in paths) and is_read(base, paths[0])):
                break
            if not base.files_in(folder):
                return folder
    places = ", ".join(queue.permissions.paths or ()) or "no file"
    limit = f"`ignore` in {SETTINGS_FILE} has jobs/" if queue.permissions.paths is None else f"it takes only {places}"
    raise ReconcilerError(
        f'Queue "{queue.name}" permits no folder for this job and its files: {limit}. Write the spec where it is '
        'permitted and submit that file, or have permissions.paths take in a folder, like "teams/vision/**".'
    )


def is_read(base: Base, path: str) -> bool:
    """Whether a file of this path would be read for specs."""
    settings = parse_settings(base.read(SETTINGS_FILE) or b"")[0] or Settings()
    return is_spec_path(path) and not matches(settings.ignore, path)


def parent_folders(queue: Queue) -> Iterator[str]:
    """The folders that may hold the folders of a queue's jobs, the likeliest first."""
    for glob in queue.permissions.paths or ():
        names = [name for name in glob.strip().strip("/").split("/") if name != "**"]
        if glob.startswith("!") or not names:
            continue
        # A wildcard at the end stands for the job's own folder or its files. Any other takes the queue's name.
        filled = [name.replace("*", queue.name) for name in names]
        fixed = next((index for index in range(len(names), 0, -1) if not _WILDCARD.search(names[index - 1])), 0)
        if fixed and not is_spec_path(names[fixed - 1]):
            yield "/".join(filled[:fixed])
        if fixed < len(names) and not is_spec_path(filled[-1]):
            yield "/".join(filled)
    yield f"jobs/{queue.name}"
