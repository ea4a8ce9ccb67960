"""Keeps every record of a moving status branch in memory, for those who show them all and decide nothing.

A new commit costs only the files that it has changed. A damaged file is named and passed over.
"""

from collections.abc import Mapping
from typing import NamedTuple

from reconciler.git.plumbing.clone import Clone
from reconciler.git.status.readable import record_in
from reconciler.model.money import MAX_PRICE
from reconciler.model.records import Attempt, QueueRecord, Record
from reconciler.model.times import parse_instant

_BEFORE_KUBERNETES = parse_instant("2014-01-01")

Files = Mapping[str, Record | QueueRecord | None]
"""The record in each file of a folder, by path. None stands for a damaged file."""


class _Folder(NamedTuple):
    """The id of a folder's tree, and the records in it."""

    tree: str
    files: Files


class Mirror:
    """The records of the status commit that was last asked for."""

    def __init__(self, clone: Clone) -> None:
        self._clone = clone
        self._folders: dict[str, _Folder] = {}
        self._empty_tree = clone.empty_tree()

    def files(self, commit: str, folder: str) -> Files:
        """The records in `jobs`, `finished` or `queues`, as the same object for as long as that folder is the same."""
        entry = self._clone.objects.find(commit, folder)
        tree = entry.id if entry and entry.is_folder else self._empty_tree
        # It is taken out first, so that a read that fails, as when Git has pruned the old tree, starts afresh.
        old = self._folders.pop(folder, None) or _Folder(self._empty_tree, {})
        self._folders[folder] = old if old.tree == tree else _Folder(tree, self._updated(old, tree, folder))
        return self._folders[folder].files

    def _updated(self, old: _Folder, tree: str, folder: str) -> Files:
        files, changed = dict(old.files), {}
        for name, entry in self._clone.diff(old.tree, tree):
            path = f"{folder}/{name}"
            files.pop(path, None)
            if entry.is_file and path.endswith(".yaml"):
                changed[path] = entry.id
        for path, content in zip(changed, self._clone.objects.read(list(changed.values())), strict=True):
            record = record_in(path, content)
            files[path] = None if isinstance(record, Record) and any(map(_is_absurd, record.attempts)) else record
        return files


def _is_absurd(attempt: Attempt) -> bool:
    """Whether no reconciler can have written an attempt. Its hours or its cost would swamp those of all others."""
    lists = (attempt.prices.general, *attempt.prices.flavors.values()) if attempt.prices else ()
    is_mispriced = any(not 0 <= price <= MAX_PRICE for prices in lists for price in prices.values())
    return is_mispriced or attempt.start < _BEFORE_KUBERNETES


def job_at(path: str) -> str:
    """The id of the job whose record belongs at a path. It is empty for the path of a queue's record."""
    folder, _, rest = path.removesuffix(".yaml").partition("/")
    if folder == "finished":
        return rest.rpartition("/")[2].replace(".", "/", 1)
    return rest if folder == "jobs" else ""
