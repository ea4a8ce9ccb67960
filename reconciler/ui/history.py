"""The finished jobs of a status commit. They are most of the records, and most commits leave them as they are."""

from collections.abc import Mapping
from typing import NamedTuple

from reconciler.git.status.mirror import Files, job_at
from reconciler.model.jobs import name_of
from reconciler.model.phases import Phase
from reconciler.model.records import Record
from reconciler.ui.indexes import Indexed

_LAST_RUN = 2**31 - 1


class Damaged(NamedTuple):
    """A file on the status branch that does not hold the record that it should."""

    path: str
    job: str
    """The id of the job whose record belongs there. It is empty for a queue's record."""


def damaged_in(files: Files) -> list[Damaged]:
    return sorted(Damaged(path, job_at(path)) for path, record in files.items() if record is None)


class History(Indexed):
    """The finished records. Readings share one, with its indexes, until a further job finishes."""

    def __init__(self, files: Files) -> None:
        super().__init__()
        self.files, self.damaged = files, damaged_in(files)
        self.jobs: Mapping[str, Record] = {each.id: each for each in files.values() if isinstance(each, Record)}
        """The sound records by id, in no order."""
        self._named: dict[str, dict[str, Record]] = {}
        # With no stand-in, a decision would take the job of a damaged record for new, and foresee its start.
        stand_ins = [Record(each.job, Phase.LOST, _LAST_RUN, "", 0) for each in self.damaged]
        for record in (*stand_ins, *self.jobs.values()):
            self._named.setdefault(name_of(record.id), {})[record.id] = record

    def named(self, name: str) -> Mapping[str, Record]:
        """The records of every namespace that have this job name, by id. This is how a decision looks them up."""
        return self._named.get(name, {})
