"""Decides for each declared job whether it is in force or frozen.

A job's id is `NAMESPACE/NAME`, and its namespace is its queue's. So a job whose queue is unknown has no id, and is
frozen by its name alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from reconciler.compiler.confinement import takes_from
from reconciler.compiler.declarations import Companion, Files, JobDeclaration
from reconciler.compiler.dependencies import in_order, matrices_of
from reconciler.compiler.duplicates import choose, unreadable_owner_errors
from reconciler.compiler.file import not_compiled
from reconciler.compiler.jobs.companions import JobsById, assign_companions
from reconciler.compiler.jobs.matrix import TrialNames
from reconciler.compiler.jobs.rendering import Render, Scope, scope_of
from reconciler.compiler.queues import Queues
from reconciler.compiler.record_facts import JobFacts, RecordFacts
from reconciler.model.containment import contain
from reconciler.model.diagnostics import Diagnostic, error, warning
from reconciler.model.jobs import Job, name_of, namespace_of
from reconciler.model.specs import SharedSpecs
from reconciler.specs.problems import hint


@dataclass(slots=True, kw_only=True)
class Jobs:
    """The result of compiling the jobs. `Specs` describes the fields."""

    in_force: dict[str, Job] = field(default_factory=dict)
    matrices: dict[str, tuple[str, ...]] = field(default_factory=dict)
    frozen: dict[str, str] = field(default_factory=dict)
    frozen_trials: dict[str, str] = field(default_factory=dict)
    diagnostics: list[Diagnostic] = field(default_factory=list)


def compile_jobs(
    files: Files, queues: Queues, shared: SharedSpecs, records: RecordFacts, trial_names: TrialNames, render: Render
) -> Jobs:
    """The jobs of all files: rendered and in the order of their dependencies, or else frozen."""
    compiler = _JobCompiler(files, queues, records, trial_names, scope_of(queues.in_force, shared), render)
    ids = compiler.assign_ids()
    names_without_id = {*ids.without_id, *(name_of(record.id) for record in ids.outlived)}
    companions, companion_errors = assign_companions(files, ids.by_id, names_without_id, queues.in_force)
    rendered = compiler.render_all(ids.by_id, companions)
    in_force, cyclic, cycle_errors = in_order(rendered.in_force)
    frozen = rendered.frozen | {key: job.file for job in cyclic for key in (job.id, job.parent) if key}
    return Jobs(
        in_force=in_force,
        matrices=matrices_of((*in_force.values(), *ids.outlived)),
        frozen=_with_frozen_names(frozen, ids.without_id, in_force, records),
        frozen_trials=rendered.frozen_trials | {job.id: job.parent for job in cyclic if job.parent},
        diagnostics=[*ids.diagnostics, *companion_errors, *rendered.diagnostics, *cycle_errors],
    )


@dataclass(slots=True)
class _Ids:
    """The declared jobs, sorted by whether they have an id."""

    by_id: dict[str, list[JobDeclaration]] = field(default_factory=dict)
    without_id: dict[str, str] = field(default_factory=dict)
    """The file of each job or matrix whose namespace is unknown, by name."""
    outlived: list[JobFacts] = field(default_factory=list)
    """The records of jobs that have ended, and whose queue is no longer declared."""
    diagnostics: list[Diagnostic] = field(default_factory=list)


@dataclass
class _JobCompiler:
    """The two stages that need the records: `assign_ids` and `render_all`. Its fields are their inputs."""

    files: Files
    queues: Queues
    records: RecordFacts
    trial_names: TrialNames
    scope: Scope
    render: Render

    def assign_ids(self) -> _Ids:
        """Give each declaration its id, from the namespace of its queues."""
        ids = _Ids()
        for file, declared in self.files.items():
            for name in declared.unlabelled:
                ids.without_id[name] = file
            for job in declared.jobs:
                self._assign_id(ids, job)
        return ids

    def _assign_id(self, ids: _Ids, job: JobDeclaration) -> None:
        if unknown := self._unknown_queues(job):
            # Removing or renaming a queue must not make errors of the specs of all the jobs that ever ran in it.
            if record := self._finished_record(job):
                message = f'queue "{unknown[0]}" is not declared. The job has ended, so that is harmless. Archive it'
                ids.diagnostics.append(warning(job.file, job.queue_line, message))
                ids.outlived.append(record)
                return
            ids.diagnostics += self._unknown_queue_errors(job, unknown)
        namespace = self._namespace(job)
        if not namespace:
            ids.without_id[job.name] = ids.without_id[job.parent or job.name] = job.file
            return
        if job.trial:
            job, errors = self.trial_names.named(job, namespace, self.records)
            ids.diagnostics += errors
        ids.by_id.setdefault(f"{namespace}/{job.name}", []).append(job)

    def _unknown_queues(self, job: JobDeclaration) -> list[str]:
        """The job's queues that surely no file declares. There are none while an unreadable file may hide one."""
        if self.queues.hidden:
            return []
        return [name for name in job.queues if name not in self.queues.in_force and name not in self.queues.declared]

    def _unknown_queue_errors(self, job: JobDeclaration, unknown: list[str]) -> Iterator[Diagnostic]:
        """An error for each unknown queue, which suggests only queues that the job's file may use."""
        in_force = self.queues.in_force
        usable = sorted(n for n in self.queues.declared if n not in in_force or takes_from(in_force[n], job.file))
        for name in unknown:
            advice = hint(name, usable) if usable else "Declare it as a Queue"
            yield error(job.file, job.queue_line, f'unknown queue "{name}". {advice}')

    def _finished_record(self, job: JobDeclaration) -> JobFacts | None:
        """The record which shows that the run this declaration asks for has ended, if there is one."""
        if job.job_template is None or (job.name, job.file) in self._live_without_queue:
            return None
        run = job.job_template.run_options.run
        return next((r for r in self.records.finished(job.name) if r.file == job.file and r.run >= run), None)

    @cached_property
    def _live_without_queue(self) -> set[tuple[str, str]]:
        """The name and file of each live job whose file names a queue that is not in force."""
        jobs = (job for declared in self.files.values() for job in declared.jobs)
        files = frozenset(job.file for job in jobs if not self.queues.in_force.keys() >= set(job.queues))
        return {(name_of(job_id), file) for job_id, file in self.records.live_files_among(files).items()}

    def _namespace(self, job: JobDeclaration) -> str | None:
        """The namespace of the job's first queue that is in force or recorded."""
        for name in job.queues:
            if queue := self.queues.in_force.get(name):
                return queue.namespace
            if record := self.records.queues().get(name):
                return record.spec.namespace
        return None

    def render_all(self, by_id: JobsById, companions: Mapping[str, tuple[Companion, ...]]) -> Jobs:
        """Render each job that has an id, and freeze those that have an error or may have lost a part."""
        jobs = Jobs()
        for job_id, declarations in by_id.items():
            self._render_or_freeze(jobs, job_id, declarations, companions.get(job_id, ()))
        return jobs

    def _render_or_freeze(
        self, jobs: Jobs, job_id: str, declarations: Sequence[JobDeclaration], companions: tuple[Companion, ...]
    ) -> None:
        valid = {}
        for declaration in declarations:
            result = self._rendered(declaration, companions)
            if not isinstance(result, Job):
                jobs.diagnostics += result
            elif not self.files[declaration.file].bad:
                valid[declaration] = result
        subject = f"job {job_id}"
        # Finished records are slow to look up, and are needed only to choose between duplicates.
        owning_file = self.records.file_of(job_id) if len(declarations) > 1 else self._unreadable_owners.get(job_id, "")
        if errors := unreadable_owner_errors(subject, declarations, owning_file, self.files):
            jobs.diagnostics += errors
            jobs.frozen[job_id] = owning_file
            return
        if job_id in self._unreadable_companions:
            jobs.frozen[job_id] = self._unreadable_companions[job_id]
            return
        chosen, errors = choose(subject, declarations, owning_file)
        jobs.diagnostics += errors
        if chosen in valid:
            jobs.in_force[valid[chosen].id] = valid[chosen]
            return
        declaration = chosen or declarations[0]
        jobs.frozen[job_id] = declaration.file
        if declaration.parent:
            matrix = jobs.frozen_trials[job_id] = f"{namespace_of(job_id)}/{declaration.parent}"
            jobs.frozen[matrix] = declaration.file

    def _rendered(self, job: JobDeclaration, companions: tuple[Companion, ...]) -> Job | tuple[Diagnostic, ...]:
        """The job or its errors. A queue that is not in force gives neither, since it was reported before."""
        queues = [self.queues.in_force[name] for name in job.queues if name in self.queues.in_force]
        try:
            return self.render(job, queues, self.scope, companions) if len(queues) == len(job.queues) else ()
        except Exception as failure:
            return (error(job.file, job.line, not_compiled(contain(failure, job.file))),)

    @cached_property
    def _unreadable_files(self) -> frozenset[str]:
        return frozenset(file for file, declared in self.files.items() if declared.unreadable)

    @cached_property
    def _unreadable_owners(self) -> Mapping[str, str]:
        """The file of each live job whose file cannot be read, by id."""
        return self.records.live_files_among(self._unreadable_files)

    @cached_property
    def _unreadable_companions(self) -> Mapping[str, str]:
        """The first unreadable file that held a companion of a live job, by the job's id."""
        recorded = self.records.companion_files() if self._unreadable_files else {}
        unreadable = {key: [file for file in recorded[key] if file in self._unreadable_files] for key in recorded}
        return {job_id: files[0] for job_id, files in unreadable.items() if files}


def _with_frozen_names(
    frozen: dict[str, str], without_id: Mapping[str, str], in_force: Mapping[str, Job], records: RecordFacts
) -> dict[str, str]:
    """The frozen jobs, with those that have no id, and with the earlier ids that frozen jobs are recorded under.

    A bare name must not freeze a valid job of that name. The other recorded ids with it are frozen instead.
    """
    if not (without_id or frozen):
        return frozen
    taken = {job.name for job in in_force.values()} & without_id.keys()
    # A frozen job may have been pointed at a queue in another namespace, which leaves its old id undeclared.
    places = {(name_of(job_id), file) for job_id, file in frozen.items()}
    recorded = {}
    for job_id, file in records.live_files_named(frozenset(taken | {name for name, _ in places})).items():
        name = name_of(job_id)
        if job_id not in in_force and job_id not in frozen and (name in taken or (name, file) in places):
            recorded[job_id] = without_id.get(name, file)
    return frozen | recorded | {name: file for name, file in without_id.items() if name not in taken}
