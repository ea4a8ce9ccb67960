"""Finds the root of the specs that a folder is part of, so that a command works the same from a team's folder.

A monorepo may hold several roots, and taking the wrong one could run another installation's jobs. So a folder stays its
own root unless the records, a settings file or its own jobs' queues point to one above it.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from reconciler.compiler.file import declarations_of
from reconciler.compiler.limits.teams import survey
from reconciler.git.repository import Repository
from reconciler.git.specs.trees import is_spec_path, working_tree
from reconciler.git.status.branch import StatusBranch
from reconciler.model.errors import ReconcilerError
from reconciler.model.specs import SETTINGS_FILE, Settings, Tree
from reconciler.specs.documents.settings import parse_settings
from reconciler.specs.globs import matches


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
    """The folder that has the settings, unless this one declares queues and is kept apart from it."""
    queue_files = [file for file, _ in _queues_in(working_tree(folder))]
    if not queue_files:
        return root
    settings = parse_settings((root / SETTINGS_FILE).read_bytes())[0] or Settings()
    paths = ((folder / file).relative_to(root).as_posix() for file in queue_files)
    if not any(is_spec_path(path) and not matches(settings.ignore, path) for path in paths):
        return folder
    # It may have been applied as a root, which a fresh clone has to ask the remote to learn.
    was_applied = repository and _recorded_root(folder, above, repository, fetch=True) == folder
    return folder if was_applied else root


def _root_by_queues(folder: Path, above: Sequence[Path]) -> Path | None:
    """For a folder with no queue, the nearest one above it that declares a queue which its jobs name."""
    tree = working_tree(folder)
    if any(_queues_in(tree)):
        return None
    named = {survey(data).queue for _, data in tree.read(tree.files)} - {""}
    if not named:
        return None
    for candidate in above:
        tree = working_tree(candidate)
        if any(Path(file).name == SETTINGS_FILE for file in tree.files):
            # It takes in another root.
            return None
        if any(named.intersection(names) for _, names in _queues_in(tree)):
            return candidate
    return None


def _queues_in(tree: Tree) -> Iterator[tuple[str, Collection[str]]]:
    """Each file that declares queues, with their names. Only the files that look like it are parsed."""
    for file, data in tree.read(tree.files):
        if survey(data).has_queues:
            declared = declarations_of(file, tree.files[file], data, False)
            if declared.queues or declared.hides_queue:
                yield file, [each.name for each in declared.queues]
