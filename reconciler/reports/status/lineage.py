"""The way from a recorded queue to the root of its tree."""

from reconciler.model.records import Records


def lineage(records: Records, name: str) -> list[str]:
    """The names of the queue and of those above it, nearest first, as far as they are recorded."""
    names: list[str] = []
    while name in records.queues and name not in names:
        names.append(name)
        name = records.queues[name].spec.parent or ""
    return names
