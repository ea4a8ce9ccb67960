"""Decides for each declared job whether it is in force or frozen.

A job's id is `NAMESPACE/NAME`, and its namespace is its queue's. So a job whose queue is unknown has no id, and is
a stray, as is one that its file may not declare: see `strays.py`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from reconciler.compiler.declarations import Companion, Files, JobDeclaration
from reconciler.compiler.dependencies import in_order, matrices_of
from reconciler.compiler.duplicates import choose, unreadable_owner_errors
from reconciler.compiler.file import not_compiled
from reconciler.compiler.flavors import job_flavor_errors
from reconciler.compiler.jobs.companions import JobsById, assign_companions
from reconciler.compiler.jobs.matrix import TrialNames
from reconciler.compiler.jobs.receivers import receiver_diagnostics
from reconciler.compiler.jobs.rendering import Render, Scope, scope_of
from reconciler.compiler.jobs.strays import is_misplaced, strays_of, without_taken_names
from reconciler.compiler.queues import Queues
from reconciler.compiler.record_facts import JobFacts, RecordFacts
from reconciler.model.containment import contain
from reconciler.model.diagnostics import Diagnostic, error, warning
from reconciler.model.jobs import Job, name_of, namespace_of
from reconciler.model.specs import SharedSpecs, Stray
from reconciler.scheduling.quota import QuotaTree
from reconciler.specs.folders import takes_from
from reconciler.specs.problems import hint


@dataclass(slots=True, kw_only=True)
class Jobs:
    """The result of compiling the jobs. `Specs` describes the fields."""

    in_force: dict[str, Job] = field(default_factory=dict)
    matrices: dict[str, tuple[str, ...]] = field(default_factory=dict)
    frozen: dict[str, str] = field(default_factory=dict)
    frozen_trials: dict[str, str] = field(default_factory=dict)
    strays: dict[str, tuple[Stray, ...]] = field(default_factory=dict)
    diagnostics: list[Diagnostic] = field(default_factory=list)


def compile_jobs(
    files: Files, queues: Queues, shared: SharedSpecs, records: RecordFacts, trial_names: TrialNames, render: Render
) -> Jobs:
    """The jobs of all files: rendered and in the order of their dependencies, or else frozen."""
    compiler = _JobCompiler(files, queues, records, trial_names, scope_of(queues.in_force, shared), render)
    ids = compiler.assign_ids()
    by_id, taken, taken_errors = without_taken_names(ids.by_id, queues.in_force, records)
    refused = {key: [*ids.misplaced.get(key, ()), *taken.get(key, ())] for key in (*ids.misplaced, *taken)}
    strays = strays_of(refused, ids.without_id, files, records)
    names_without_id = {*strays, *(name_of(record.id) for record in ids.outlived)}
    companions, companion_errors = assign_companions(files, by_id, names_without_id, queues.in_force)
    rendered, listed = compiler.render_all(by_id, companions), compiler.list_all(refused)
    in_force, cyclic, cycle_errors = in_order(rendered.in_force)
    frozen = rendered.frozen | {key: job.file for job in cyclic for key in (job.id, job.parent) if key}
    matrices = matrices_of((*in_force.values(), *ids.outlived))
    unclaimed = {key: file for key, file in listed.frozen.items() if key not in in_force and key not in matrices}
    trials = {key: matrix for key, matrix in listed.frozen_trials.items() if key in unclaimed}
    errors = ids.diagnostics, taken_errors, companion_errors, rendered.diagnostics, listed.diagnostics, cycle_errors
    return Jobs(
        in_force=in_force,
        matrices=matrices,
        frozen=unclaimed | _with_frozen_names(frozen, ids.without_id, in_force, records),
        frozen_trials=trials | rendered.frozen_trials | {job.id: job.parent for job in cyclic if job.parent},
        strays=strays,
        diagnostics=[each for some in errors for each in some],
    )


@dataclass(slots=True)
class _Ids:
    """The declared jobs, sorted by whether they have an id."""

    by_id: dict[str, list[JobDeclaration]] = field(default_factory=dict)
    misplaced: dict[str, list[JobDeclaration]] = field(default_factory=dict)
    """Those whose files may not use their queues, by the id that they would have."""
    without_id: list[JobDeclaration] = field(default_factory=list)
    """Those whose namespace is unknown."""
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
    _misplaced: dict[tuple[str, tuple[str, ...]], bool] = field(default_factory=dict)
    """The answers of `is_misplaced`, by file and queues."""

    def assign_ids(self) -> _Ids:
        """Give each declaration its id, from the namespace of its queues."""
        ids = _Ids()
        for file, declared in self.files.items():
            for name in declared.unlabelled:
                ids.without_id.append(JobDeclaration(kind="Job", name=name, file=file, line=1, queues=(), queue_line=1))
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
            ids.without_id.append(job)
            return
        if job.trial:
            job, errors = self.trial_names.named(job, namespace, self.records)
            ids.diagnostics += errors
        key = job.file, job.queues
        if key not in self._misplaced:
            self._misplaced[key] = is_misplaced(job, namespace, self.queues.in_force)
        (ids.misplaced if self._misplaced[key] else ids.by_id).setdefault(f"{namespace}/{job.name}", []).append(job)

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
        if job.job_template is None or job.scheduled or (job.name, job.file) in self._live_without_queue:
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

    def list_all(self, strays: JobsById) -> Jobs:
        """The errors of the strays that would have an id, and the ids under which a plan may list them."""
        jobs = Jobs()
        for job_id, declarations in strays.items():
            for declaration in declarations:
                result = self._rendered(declaration, ())
                jobs.diagnostics += () if isinstance(result, Job) else result
                _freeze(jobs, job_id, declaration)
        return jobs

    def _render_or_freeze(
        self, jobs: Jobs, job_id: str, declarations: Sequence[JobDeclaration], companions: tuple[Companion, ...]
    ) -> None:
        valid = {}
        for declaration in declarations:
            result = self._rendered(declaration, companions)
            if not isinstance(result, Job):
                jobs.diagnostics += result
                continue
            found = self._flavor_diagnostics(result, declaration) if result.flavors else []
            jobs.diagnostics += found
            if not (self.files[declaration.file].bad or any(each.severity == "error" for each in found)):
                valid[declaration] = result
            if result.notify and not self._has_usable_receivers(jobs, result, declaration):
                valid.pop(declaration, None)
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
        _freeze(jobs, job_id, chosen or declarations[0])

    def _flavor_diagnostics(self, job: Job, declaration: JobDeclaration) -> list[Diagnostic]:
        """What is wrong with the flavors that a job names. It is an error only for a run that has yet to start.

        Retiring a flavor must not freeze the jobs that run, or make errors of the specs of all that ever ran in it.
        """
        errors = list(job_flavor_errors(declaration, self._tree, self.scope.shared))
        match self.records.progress_of(job.id, job.run) if errors else "new":
            case "ended":
                return []
            case "started":
                return [warning(each.file, each.line, each.message) for each in errors]
        return errors

    def _has_usable_receivers(self, jobs: Jobs, job: Job, declaration: JobDeclaration) -> bool:
        """Report what is wrong with a job's receivers, and return whether it stays in force.

        A run that has started does, with its retries, and that receiver is not told. One that has ended gets no error.
        """
        found = list(receiver_diagnostics(declaration, [self.queues.in_force[name] for name in declaration.queues]))
        progress = self.records.progress_of(job.id, job.run) if found else "ended"
        if progress != "ended":
            jobs.diagnostics += found
        return progress != "new" or all(each.severity == "warning" for each in found)

    @cached_property
    def _tree(self) -> QuotaTree:
        return QuotaTree(self.queues.in_force)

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


def _freeze(jobs: Jobs, job_id: str, declaration: JobDeclaration) -> None:
    jobs.frozen[job_id] = declaration.file
    if declaration.parent:
        matrix = jobs.frozen_trials[job_id] = f"{namespace_of(job_id)}/{declaration.parent}"
        jobs.frozen[matrix] = declaration.file


def _with_frozen_names(
    frozen: dict[str, str], without_id: Sequence[JobDeclaration], in_force: Mapping[str, Job], records: RecordFacts
) -> dict[str, str]:
    """The frozen jobs, with the earlier ids that they are recorded under, and the names that no valid job has."""
    if not (without_id or frozen):
        return frozen
    taken = {job.name for job in in_force.values()} if without_id else set()
    # A frozen job may have been pointed at a queue in another namespace, which leaves its old id undeclared.
    places = {(name_of(job_id), file) for job_id, file in frozen.items()}
    places |= {(job.name, job.file) for job in without_id if job.name in taken}
    recorded = {
        job_id: file
        for job_id, file in records.live_files_named(frozenset(name for name, _ in places)).items()
        if job_id not in in_force and job_id not in frozen and (name_of(job_id), file) in places
    }
    names = {name: job.file for job in without_id for name in (job.name, job.parent) if name}
    return frozen | recorded | {name: file for name, file in names.items() if name not in taken}
