"""Whose a file is, going by the queues' `permissions.paths`."""

from collections.abc import Collection

from reconciler.model.queues import Queue
from reconciler.model.specs import SETTINGS_FILE
from reconciler.specs.globs import matches


def takes_from(queue: Queue, file: str) -> bool:
    """Whether a queue's `permissions.paths` let this file declare jobs in it."""
    return queue.permissions.paths is None or matches(queue.permissions.paths, file)


def is_another_teams(file: str, queue: Queue, queues: Collection[Queue]) -> bool:
    """Whether the file may not use the queue, and lies within the paths of another that takes jobs."""
    if takes_from(queue, file):
        return False
    parents = {each.parent for each in queues}
    folders = (each.permissions.paths for each in queues if each.name not in parents)
    # Paths that take in the settings, as ** does, are nobody's own.
    return any(paths and matches(paths, file) and not matches(paths, SETTINGS_FILE) for paths in folders)
