"""Finds the strays: declarations that get no say over the id which they would have.

A file that may not use its job's queue must not freeze the job of that name which may. And where teams share a
namespace, a name stays with the team whose job has it, until that job has ended or its file is moved to the other team.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from reconciler.compiler.declarations import Files, JobDeclaration
from reconciler.compiler.record_facts import RecordFacts
from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.jobs import name_of, namespace_of
from reconciler.model.queues import Queue
from reconciler.model.records import Record, Records
from reconciler.model.specs import Stray
from reconciler.specs.folders import takes_from

ById = dict[str, list[JobDeclaration]]


def is_misplaced(job: JobDeclaration, namespace: str, queues: Mapping[str, Queue]) -> bool:
    """Whether the job names queues of that namespace, and its file may use none of them."""
    named = [queues[name] for name in job.queues if name in queues and queues[name].namespace == namespace]
    return bool(named) and not any(takes_from(queue, job.file) for queue in named)


def without_taken_names(
    by_id: ById, queues: Mapping[str, Queue], records: RecordFacts
) -> tuple[ById, ById, list[Diagnostic]]:
    """The declarations that count, those whose name another team's job has, and the errors of those."""
    folders: dict[str, set[object]] = {}
    for queue in queues.values():
        folders.setdefault(queue.namespace, set()).add(queue.permissions.paths)
    shared = {namespace for namespace, paths in folders.items() if len(paths) > 1}
    holders = records.ask(_Holders.of(by_id, shared, queues).find) if shared else {}
    if not holders:
        return by_id, {}, []
    kept: ById = {}
    taken: ById = {}
    errors = set()
    for job_id, declarations in by_id.items():
        for job in declarations:
            key = _key(job_id, job)
            holder = holders.get((job_id, job.file)) or holders.get((key, job.file))
            (taken if holder else kept).setdefault(job_id, []).append(job)
            if holder:
                message = f'{key} is the name of a job in queue "{holder}", which this file may not use. Rename it here'
                errors.add(error(job.file, job.line, message))
    return kept, taken, sorted(errors)


def _key(job_id: str, job: JobDeclaration) -> str:
    """The id of the job's matrix, or else its own."""
    return f"{namespace_of(job_id)}/{job.parent}" if job.parent else job_id


@dataclass(frozen=True, eq=False)
class _Holders:
    """A question about the records whose answer is nearly always empty, so that it seldom calls for a new compile."""

    files: Mapping[str, set[str]]
    """The files that declare each job and each matrix of the shared namespaces, by id."""
    queues: Mapping[str, Queue]

    @classmethod
    def of(cls, by_id: ById, shared: set[str], queues: Mapping[str, Queue]) -> "_Holders":
        files: dict[str, set[str]] = {}
        for job_id, declarations in by_id.items():
            for job in declarations if namespace_of(job_id) in shared else ():
                for key in (job_id, _key(job_id, job)):
                    files.setdefault(key, set()).add(job.file)
        return cls(files, queues)

    def find(self, records: Records) -> dict[tuple[str, str], str]:
        """The queue of the live job that has an id, by that id and each other team's file that declares it."""
        holders: dict[tuple[str, str], str] = {}
        for record in records.live.values():
            for key in (record.id, record.parent, record.time_of):
                files = self.files.get(key)
                if files and (len(files) > 1 or record.file not in files):
                    holders |= {(key, file): record.queue for file in self._others(key, files, record, records)}
        return holders

    def _others(self, key: str, files: set[str], record: Record, records: Records) -> Iterator[str]:
        """The files that are another team's, but for one that the job has moved into since the last pass."""
        queue = self.queues.get(record.queue)
        others = {file for file in files - {record.file} if queue and not takes_from(queue, file)}
        may_have_moved = others == files and not (record.submitted or record.removed)
        for file in others:
            if not may_have_moved or name_of(key) in records.summary.strays.get(file, ()):
                yield file


def strays_of(
    with_id: ById, without_id: Sequence[JobDeclaration], files: Files, records: RecordFacts
) -> dict[str, tuple[Stray, ...]]:
    """The strays by name. A trial is there under its own name and its matrix's."""
    live = records.live_files_named(frozenset(job.name for job in without_id)) if without_id else {}
    recorded = {(name_of(job_id), file): namespace_of(job_id) for job_id, file in live.items()}
    placed = [(job, namespace_of(job_id)) for job_id, declarations in with_id.items() for job in declarations]
    for job in without_id:
        finished = (namespace_of(each.id) for each in records.finished(job.name) if each.file == job.file)
        placed.append((job, recorded.get((job.name, job.file)) or next(finished, "")))
    strays: dict[str, dict[Stray, None]] = {}
    for job, namespace in placed:
        run = job.job_template.run_options.run if job.job_template else None
        # A template gets a name back whenever the job of that name goes, which must not pass for a move.
        queues = () if files[job.file].is_template else job.queues
        for name in filter(None, (job.name, job.parent)):
            strays.setdefault(name, {})[Stray(job.file, job.parent or job.name, namespace, queues, run)] = None
    return {name: tuple(each) for name, each in strays.items()}
