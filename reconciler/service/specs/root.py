"""Finds the root of the specs that a folder is part of, so that a command works the same from a team's folder.

A monorepo may hold several roots, and taking the wrong one could run another installation's jobs. So a folder stays its
own root unless the records, a settings file or its own jobs' queues point to one above it.
"""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from reconciler.compiler.declarations import QueueDeclaration
from reconciler.compiler.file import declarations_of
from reconciler.compiler.limits.teams import survey
from reconciler.git.repository import Repository
from reconciler.git.specs.trees import is_spec_path, working_tree
from reconciler.git.status.branch import StatusBranch
from reconciler.model.errors import ReconcilerError
from reconciler.model.specs import SETTINGS_FILE, Settings, Tree
from reconciler.specs.documents.settings import parse_settings
from reconciler.specs.globs import matches

log = logging.getLogger(__name__)


def root_above(path: Path, repository: Repository | None) -> Path | None:
    """The root that `path` lies below, or None if it is a root itself. A repository bounds the search."""
    if not path.is_dir() or os.path.lexists(path / SETTINGS_FILE):
        return None
    folder = path.resolve()
    above = folder.parents[: len(Path(repository.folder).parts)] if repository else tuple(folder.parents)
    if not above:
        return None
    with_settings = next((each for each in above if os.path.isfile(each / SETTINGS_FILE)), None)  # noqa: PTH113
    root = _recorded_root(folder, above, repository, fetch=False) if repository else None
    if root is None and with_settings:
        root = _root_by_settings(folder, with_settings, above, repository)
    elif root is None and repository:
        root = _root_by_queues(folder, above)
    if root is None or root == folder:
        return None
    if with_settings and with_settings.is_relative_to(root):
        root = with_settings
    return root if path.is_absolute() else Path(os.path.relpath(root))


def _recorded_root(folder: Path, above: Sequence[Path], repository: Repository, *, fetch: bool) -> Path | None:
    """The folder that the default status branch has the records of, if that is this one or lies above it.

    A folder that has no settings can have no other branch. If the recorded queues' files have left the folder above,
    the specs were moved, and the records are to follow them.
    """
    default = Settings().status_branch
    for name in (default, f"{default}-simulated"):
        with suppress(ReconcilerError):
            branch = StatusBranch(repository, name)
            if fetch and name == default:
                branch.fetch(history=False)
            if commit := branch.tip():
                root = above[-1] / branch.summary(commit).folder
                if root == folder:
                    return root
                queues = branch.read(commit).records.queues.values() if root in above else ()
                return root if any((root / each.spec.file).is_file() for each in queues) else None
    return None


def _root_by_settings(folder: Path, root: Path, above: Sequence[Path], repository: Repository | None) -> Path:
    """The folder that has the settings, unless this one has queues, and is ignored or stands alone."""
    tree = working_tree(folder)
    queues = list(_queues_in(tree))
    if not queues:
        return root
    settings = parse_settings((root / SETTINGS_FILE).read_bytes())[0] or Settings()
    paths = ((folder / each.file).relative_to(root).as_posix() for each in queues)
    if not any(is_spec_path(path) and not matches(settings.ignore, path) for path in paths):
        return folder
    # Either may have been applied as a root, which a fresh clone has to ask the remote to learn.
    if recorded := repository and _recorded_root(folder, above, repository, fetch=True):
        return recorded
    named = _queues_named(tree)
    needed = named | {each.queue.parent for each in queues if each.queue and each.queue.parent}
    needed -= {each.name for each in queues}
    if not named or (needed and any(each.name in needed for each in _queues_in(working_tree(root)))):
        return root
    log.warning("%s has its own queues, and is read as a root without the settings in %s", folder, root)
    return folder


def _root_by_queues(folder: Path, above: Sequence[Path]) -> Path | None:
    """For a folder with no queue, the nearest one above it that declares a queue which its jobs name."""
    tree = working_tree(folder)
    named = set() if any(_queues_in(tree)) else _queues_named(tree)
    if not named:
        return None
    for candidate in above:
        tree = working_tree(candidate)
        if any(Path(file).name == SETTINGS_FILE for file in tree.files):
            # It takes in another root.
            return None
        if any(each.name in named for each in _queues_in(tree)):
            return candidate
    return None


def _queues_in(tree: Tree) -> Iterator[QueueDeclaration]:
    """The queues that a tree declares. Only the files that look like it are parsed."""
    for file, data in tree.read(tree.files):
        if survey(data).has_queues:
            yield from declarations_of(file, tree.files[file], data, False).queues


def _queues_named(tree: Tree) -> set[str]:
    """The first queue that each file names for a job."""
    return {survey(data).queue for _, data in tree.read(tree.files)} - {""}
