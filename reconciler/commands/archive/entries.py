"""What `archive` has to know of each declared job: whether it has ended, and which files and jobs it needs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from posixpath import dirname, join

from reconciler.commands.changes.types import Base
from reconciler.compiler.file import declarations_of
from reconciler.model.jobs import Job
from reconciler.model.phases import FINAL, Phase
from reconciler.model.records import Record, Records
from reconciler.model.schedules import job_name_at, parse_time_name
from reconciler.planning.lifecycle.attempts.runs import attempts_of_run
from reconciler.planning.lifecycle.matrix_runs import is_passed_over


@dataclass
class Entry:
    """One document that declares a job, a matrix or a schedule."""

    id: str
    file: str
    queues: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    """The ids by which `after` can name it or one of its trials."""
    after: set[str] = field(default_factory=set)
    """The ids that it runs after."""
    companion_files: set[str] = field(default_factory=set)
    listed_files: set[str] = field(default_factory=set)
    """What its `files` stand for."""
    is_group: bool = False
    """It stands for several jobs, and so has no record of its own that could answer for it in `after`."""
    is_skipped: bool = False
    """It was skipped, or one of its trials was. That is undone if the job that it was to run after runs again."""
    ended: int | None = 0
    """When the last of its jobs ended, or None if one has yet to."""

    @property
    def spec_files(self) -> list[str]:
        """Its own file, and those of its companions."""
        return sorted({self.file, *self.companion_files})

    def add(self, record: Record | None, has_ended: bool) -> None:
        """Count one of its jobs."""
        if record is None or not has_ended or self.ended is None:
            self.ended = None
            return
        self.is_skipped |= record.phase is Phase.SKIPPED
        self.ended = max(self.ended, record.first_seen, *(each.end or 0 for each in attempts_of_run(record)))


def entries_of(base: Base) -> list[Entry]:
    """An entry for each document whose jobs are free of errors."""
    entries: dict[str, Entry] = {}
    for job in base.specs.jobs.values():
        key = job.parent or job.id
        entry = entries.setdefault(key, Entry(key, job.file, is_group=bool(job.parent or job.schedule)))
        entry.queues.update(each.queue for each in job.renderings)
        entry.names.update((key, job.id))
        entry.after.update(name for each in job.after for name in _with_its_schedule(f"{job.namespace}/{each.name}"))
        entry.companion_files.update(job.companion_files)
        entry.listed_files.update(join(dirname(job.file), path) for path in job.files)
        if job.schedule:
            _add_template(entry, job, base.records)
        else:
            record = base.records.find(job.id)
            entry.add(record, record is not None and _has_ended(job, record, base.records))
    for record in _outlived(base):
        key = record.parent or record.id
        entry = entries.setdefault(key, Entry(key, record.file, is_group=bool(record.parent)))
        entry.names.update((key, record.id))
        entry.companion_files.update(record.companion_files)
        entry.add(record, has_ended=True)
    # A time, or a trial that is no longer in its matrix, would count as removed with the file.
    for record in base.records.live.values():
        if unfinished := entries.get(record.time_of or record.parent or record.id):
            unfinished.ended = None
    return list(entries.values())


def _with_its_schedule(job_id: str) -> list[str]:
    """The id, and that of its schedule if it has the form of a time's."""
    time = parse_time_name(job_id)
    return [job_id, time[0]] if time else [job_id]


def _add_template(entry: Entry, template: Job, records: Records) -> None:
    """Count a job of a schedule. That has ended only once its stop is recorded, after which no time can come."""
    record = records.summary.schedules.get(entry.id)
    if entry.ended is None or template.state != "stopped" or record is None or record.state != "stopped":
        entry.ended = None
        return
    entry.ended = max(entry.ended, record.settled)
    trial = template.id if template.trial else ""
    last = records.find(job_name_at(entry.id, record.last, trial)) if record.last else None
    if last:
        entry.add(last, last.phase in FINAL)


def _has_ended(job: Job, record: Record, records: Records) -> bool:
    """True if the run that the spec asks for has ended, and nothing is under way that would queue the job again."""
    if record.phase not in FINAL or record.run < job.run or record.submitted or is_passed_over(job, record):
        return False
    cause = records.find(record.skipped_for) if record.phase is Phase.SKIPPED and record.skipped_for else None
    return cause is None or cause.phase in FINAL - {Phase.SUCCEEDED}


def _outlived(base: Base) -> Iterator[Record]:
    """The records of the jobs that have ended, and whose queue is no longer declared. Their files have a warning."""
    specs = base.specs
    warned = {each.file for each in specs.diagnostics} & base.tree.files.keys()
    for file, data in base.tree.read(sorted(warned - specs.bad_files - set(specs.frozen.values()))):
        for job in declarations_of(file, base.tree.files[file], data).jobs:
            if job.job_template and not all(name in specs.queues for name in job.queues):
                records = base.records.finished.named(job.name).values()
                run = job.job_template.run_options.run
                yield from (record for record in records if record.file == file and record.run >= run)
