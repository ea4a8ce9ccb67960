"""Finds the jobs that a command's IDs name, and the documents that declare them."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from reconciler.commands.changes.types import Base, Change
from reconciler.commands.edit.controls import Controls, queues_of, with_controls
from reconciler.commands.shared.job_ids import resolve
from reconciler.commands.shared.offline import finished_records
from reconciler.model.adoption import ADOPT_ANNOTATION
from reconciler.model.diagnostics import first_few
from reconciler.model.errors import ReconcilerError
from reconciler.model.jobs import Job, name_of, namespace_of
from reconciler.model.phases import FINAL
from reconciler.model.records import Record
from reconciler.specs.documents.native import declared_name
from reconciler.specs.yaml.reading import read


class Target(NamedTuple):
    """A job, a matrix or a single trial that Git declares."""

    id: str
    jobs: list[Job]
    """The job itself, or the trials of the matrix."""
    controls: Controls

    @property
    def is_trial(self) -> bool:
        return self.jobs[0].id == self.id and bool(self.jobs[0].parent)

    @property
    def is_schedule(self) -> bool:
        return self.jobs[0].schedule is not None


class Selection:
    """The targets of one command on one commit. Those of one document share their `Controls`."""

    def __init__(self, base: Base, ids: Iterable[str]) -> None:
        """Raises ReconcilerError for an ID that is unknown, or whose job cannot be steered through Git."""
        self.base = base
        self.targets: list[Target] = []
        """A matrix comes before its single trials, so that what is said of a trial has the last word."""
        self.undeclared: dict[str, Record] = {}
        """The jobs and matrices that have ended and are no longer in force, each with one of its records."""
        self.notes: list[str] = []
        self.record_of = cache(base.records.find)
        self._contents: dict[str, bytes] = {}
        self._controls: dict[str, dict[str, Controls]] = {}
        """By file, and then by the id of the job or the matrix."""
        specs, records = base.specs, base.records
        present = [*specs.jobs, *records.live, *(each for each in specs.frozen if "/" in each)]
        found = (resolve(each, present, specs, records, lambda: finished_records(base.store)) for each in ids)
        for job_id, members in dict(found).items():
            self._add(job_id, members)
        self.targets.sort(key=lambda target: target.is_trial)

    def has_ended(self, job: Job) -> bool:
        """True if the run that the job's spec asks for is recorded as ended. A schedule has no end."""
        record = None if job.schedule else self.record_of(job.id)
        return record is not None and record.phase in FINAL and record.run >= job.run

    def change(self, verb: str, ids: Sequence[str]) -> Change:
        """The commit that writes what was set in the targets' controls, with a message that names these ids."""
        documents = {id(target.controls): target.controls for target in self.targets}
        files = with_controls(self._contents, documents.values())
        body = "\n\n" + "\n".join(ids) if len(ids) > 2 else ""
        return Change(f"{verb} {first_few(ids, 2)}{body}", files, jobs=ids, notes=self.notes)

    def _add(self, job_id: str, members: list[str]) -> None:
        specs = self.base.specs
        jobs = [specs.jobs[each] for each in members if each in specs.jobs]
        if jobs:
            self.targets.append(Target(job_id, jobs, self._controls_of(jobs[0])))
            return
        records = [record for each in members if (record := self.record_of(each))]
        frozen = (specs.frozen.get(key) for each in (job_id, *members) for key in (each, name_of(each)))
        damaged = (record.file for record in records if record.file in specs.bad_files or record.frozen_by)
        if records and records[0].submitted:
            raise ReconcilerError(_submitted(records[0]))
        if records and records[0].time_of and any(record.phase not in FINAL for record in records):
            raise ReconcilerError(_one_time(job_id, records[0].time_of))
        if file := next(filter(None, frozen), None) or next(damaged, None):
            raise ReconcilerError(self._frozen(job_id, file))
        if live := next((record for record in records if record.phase not in FINAL), None):
            raise ReconcilerError(
                f"{job_id} is {live.phase}, and its spec is no longer in Git, so there is nothing to edit. "
                f"Put it back in {live.file} first."
            )
        self.undeclared[job_id] = records[0]

    def _frozen(self, job_id: str, file: str) -> str:
        """The refusal for a job that an error freezes, on which no edit would have an effect."""
        errors = [each for each in self.base.specs.diagnostics if each.severity == "error"]
        own = [str(each) for each in errors if each.file == file] or [str(each) for each in errors]
        return f"{job_id} is declared in {file}, and is frozen until this is fixed: {first_few(own, 3)}"

    def _controls_of(self, job: Job) -> Controls:
        """The controls of a job's document. It is found by name, since a started job may have its line of then."""
        if job.file not in self._controls:
            data = dict(self.base.tree.read([job.file]))[job.file]
            assert isinstance(data, bytes)
            self._contents[job.file], self._controls[job.file] = data, {}
            for index, document in enumerate(read(job.file, data).documents):
                known = (self.base.specs.queues.get(name) for name in queues_of(document.value))
                if queue := next(filter(None, known), None):
                    key = f"{queue.namespace}/{declared_name(document.value)}"
                    self._controls[job.file][key] = Controls(job.file, index, document.value)
        return self._controls[job.file][job.parent or job.id]


def _submitted(record: Record) -> str:
    if record.session:
        return f"{record.id} is a session, so it has no spec to edit. `reconciler shell --end {record.id}` ends it."
    return (
        f"{record.id} was submitted outside Git, so it has no spec to edit. With kubectl, delete its workload in "
        f"namespace {namespace_of(record.id)} to stop it, and create it again to run it again. To pause and "
        f'release it, first declare it in Git, as a native manifest with the annotation {ADOPT_ANNOTATION}: "true".'
    )


def _one_time(job_id: str, schedule: str) -> str:
    return (
        f"{job_id} belongs to the schedule {schedule}, and has no spec of its own. To end it, run "
        f"`reconciler stop {schedule}`. Once it has ended, `reconciler release {schedule}` lets the later times come. "
        f"To have it go on later instead, run `reconciler pause {schedule}`."
    )
