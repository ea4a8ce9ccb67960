"""`--queue`: the queues named, under any name that they have had, and those below them."""

from collections.abc import Collection

from reconciler.model.errors import UsageError
from reconciler.model.records import Records
from reconciler.reports.status.records import lineage
from reconciler.specs.problems import hint


class QueueChoice:
    def __init__(self, records: Records, names: Collection[str]) -> None:
        """With no names, every queue is chosen."""
        self._renames, self._known = records.renames(), set(records.queues)
        self._named = set(map(self.present, names))
        below = (name for name in records.queues if self._named.intersection(lineage(records, name)))
        self._chosen = self._named.union(below)

    def present(self, name: str) -> str:
        return self._renames.get(name, name)

    def has(self, name: str) -> bool:
        self._known.add(name := self.present(name))
        return not self._named or name in self._chosen

    def check(self) -> None:
        """Once every job has been asked about, since a removed queue is known only from its jobs.

        A misspelt name must not read as a team that ran nothing.
        """
        if unknown := sorted(self._named - self._known):
            advice = hint(unknown[0], sorted(self._known))
            raise UsageError(f'--queue: no queue "{unknown[0]}" is recorded. {advice}')
