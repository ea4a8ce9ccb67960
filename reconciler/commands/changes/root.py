"""Finds the folder of the specs from any folder of a clone.

It goes by the remote's tip, since the branch that is checked out may have other files or none.
"""

import logging
import os
from collections.abc import Collection
from pathlib import PurePosixPath

from reconciler.compiler.file import declarations_of
from reconciler.compiler.limits.teams import survey
from reconciler.git.repository import Repository
from reconciler.git.specs.history import spec_paths
from reconciler.git.status.branch import StatusBranch
from reconciler.model.errors import UsageError
from reconciler.model.specs import SETTINGS_FILE, Settings
from reconciler.specs.globs import matches

log = logging.getLogger(__name__)

_PARTS_OF_A_ROOT = ("queues", "platform")
"""The usual names of folders that hold queues, and are no root."""


def specs_folder(repository: Repository, commit: str, status: StatusBranch) -> str:
    """The root of the specs, from the top of the repository. `repository` was opened in the folder that the user means.

    A root above that folder comes before any other. `status` is the fetched status branch of the default name.
    """
    paths = spec_paths(repository.clone, commit)
    roots = {path.rpartition("/")[0] for path in paths if path.rpartition("/")[2] == SETTINGS_FILE}
    roots = {root for root in roots if not any(name.startswith(".") for name in root.split("/"))}
    recorded = _recorded(status, paths)
    if recorded is not None:
        roots.add(recorded)
    if nearest := [folder for folder in _upwards(repository.folder) if folder in roots]:
        return nearest[0]
    if len(roots) > 1:
        names = ", ".join(sorted(roots))
        raise UsageError(f"This repository has specs in several folders: {names}. Go to one, or name it with --repo.")
    return roots.pop() if roots else _guessed(repository, commit)


def default_status_branch(repository: Repository) -> StatusBranch:
    """The status branch that specs with no settings have."""
    return StatusBranch(repository, Settings().status_branch)


def _recorded(status: StatusBranch, paths: Collection[str]) -> str | None:
    """The folder that the records are of, unless the queues' files have left it."""
    commit = status.tip()
    if commit is None:
        return None
    records = status.read(commit).records
    files = (str(PurePosixPath(records.summary.folder, each.spec.file)) for each in records.queues.values())
    return records.summary.folder if any(file in paths for file in files) else None


def _guessed(repository: Repository, commit: str) -> str:
    """The root where nothing states it: the lowest folder with every queue and job that suits the queues' paths."""
    tree = repository.tree_in("", commit)
    folders, globs = [], []
    for file, data in tree.read(tree.files):
        seen = survey(data)
        if seen.has_queues:
            queues = declarations_of(file, tree.files[file], data, False).queues
            globs += [each.queue.permissions.paths for each in queues if each.queue and each.queue.permissions.paths]
        if seen.has_queues or seen.queue:
            folders.append(file.rpartition("/")[0])
    candidates = _upwards(os.path.commonpath(folders)) if folders else [""]
    for folder in candidates:
        below = [os.path.relpath(path, folder or ".") for path, _ in repository.clone.files(commit, folder)]
        if any(matches(each, path) for each in globs for path in below):
            return folder
    root = next(folder for folder in candidates if set(folder.split("/")[-2:]).isdisjoint(_PARTS_OF_A_ROOT))
    if root and globs:
        log.warning("Taking %s for the root of the specs. If it is another folder, put a %s there", root, SETTINGS_FILE)
    return root


def _upwards(folder: str) -> list[str]:
    """A folder and those above it, up to the top of the repository, which is the empty path."""
    names = folder.split("/") if folder else []
    return ["/".join(names[:depth]) for depth in range(len(names), -1, -1)]
