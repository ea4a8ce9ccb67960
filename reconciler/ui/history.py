"""The finished jobs of a status commit. They are most of the records, and most commits leave them as they are."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from reconciler.git.status.mirror import Files, job_at
from reconciler.model.jobs import name_of
from reconciler.model.phases import Phase
from reconciler.model.plan import Plan, row_of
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


def without_stand_ins(plan: Plan, history: History, live: Mapping[str, Record]) -> Plan:
    """The plan with no row for a damaged record. A job that it skips for one stays as its own record has it."""
    unknown = {each.job for each in history.damaged if each.job not in history.jobs and each.job not in live}
    if not unknown:
        return plan
    causes = {key: job.skipped_for for key, job in plan.changes.jobs.items() if job and job.phase is Phase.SKIPPED}
    while further := {key for key, cause in causes.items() if cause in unknown} - unknown:
        unknown |= further
    rows = {key: row for key, row in plan.jobs.items() if key not in unknown}
    return replace(plan, jobs=rows | {key: row_of(live[key]) for key in sorted(unknown) if key in live})
