"""`--queue`: the queues named, under any name that they have had, and those below them."""

from collections.abc import Collection

from reconciler.model.errors import UsageError
from reconciler.model.records import Records
from reconciler.reports.status.lineage import lineage
from reconciler.specs.problems import hint


class QueueChoice:
    """Tells which jobs `--queue` selects. With no names, every queue is chosen."""

    def __init__(self, records: Records, names: Collection[str]) -> None:
        self._renames, self._known = records.renames(), set(records.queues)
        self._named = {self._renames.get(name, name) for name in names}
        below = (name for name in records.queues if self._named.intersection(lineage(records, name)))
        self._chosen = self._named.union(below)

    def select(self, name: str) -> str | None:
        """Note that a job names this queue. Returns the queue's present name, or None if it is not chosen."""
        name = self._renames.get(name, name)
        self._known.add(name)
        return name if not self._named or name in self._chosen else None

    def check(self) -> None:
        """Raise UsageError for a name that no queue has had, so that a misspelt one does not read as a team that ran
        nothing.

        Call it once every job has been through `select`, since a removed queue is known only from its jobs.
        """
        if unknown := sorted(self._named - self._known):
            advice = hint(unknown[0], sorted(self._known))
            raise UsageError(f'--queue: no queue "{unknown[0]}" is recorded. {advice}')
