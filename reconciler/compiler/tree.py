"""From what each file declares to the specs of a revision: the rules that need several files or the records.

Whatever is in doubt is frozen. A job is left out of both `jobs` and `frozen` only when no file names it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from reconciler.compiler.check_library import check_library
from reconciler.compiler.confinement import Confinement
from reconciler.compiler.dependencies import in_order, matrices_of
from reconciler.compiler.duplicates import settle
from reconciler.compiler.file import Declarations, JobClaim
from reconciler.compiler.jobs import Bind, Scope, bind, takes_from
from reconciler.compiler.queues import Queues, as_recorded, check_queues
from reconciler.compiler.record_facts import JobFacts, RecordFacts
from reconciler.compiler.shared import Companion, owner_of
from reconciler.compiler.trial_names import TrialNames
from reconciler.model.diagnostics import Diagnostic, error, warning
from reconciler.model.ids import name_of, namespace_of
from reconciler.model.jobs import Job
from reconciler.model.queues import Permissions
from reconciler.model.specs import SETTINGS_FILE, Settings, Specs
from reconciler.scheduling.quota import QuotaTree
from reconciler.specs.problems import hint


def check(
    files: Mapping[str, Declarations],
    settings: Settings,
    records: RecordFacts,
    trial_names: TrialNames,
    bind: Bind = bind,
    permissions: Mapping[str, Permissions] = {},
) -> Specs:
    """`bind` is a parameter so that a caller can put a cache in front of it. `permissions` outrank the queues' own."""
    confinement = Confinement(files, settings, records, permissions)
    shared, library_errors = check_library(files, confinement, records)
    queues = check_queues(files, settings, confinement, records, list(shared.clusters))
    for name in permissions.keys() & queues.in_force.keys():
        queues.in_force[name] = replace(queues.in_force[name], permissions=permissions[name])
    tree = QuotaTree(queues.in_force)
    scope = Scope(shared, {name: tuple(queue.name for queue in tree.chain(name)) for name in queues.in_force})
    jobs = _Jobs(files, queues, records, trial_names, bind, scope)
    jobs.check()
    diagnostics = {*_file_diagnostics(files, records), *queues.diagnostics, *library_errors, *jobs.diagnostics}
    halted = None
    if not any(declared.jobs or declared.queues for declared in files.values()):
        halted = "no file declares a queue or a job"
        diagnostics.add(warning(".", 1, f"{halted}, so nothing is started or removed. Check the path and the branch"))
    return Specs(
        queues=queues.in_force,
        vanished=frozenset(queues.in_force.keys() - queues.claimed),
        frozen_queues=frozenset(queues.frozen),
        jobs=jobs.sound,
        matrices=matrices_of((*jobs.sound.values(), *jobs.outlived)),
        shared=shared,
        frozen=jobs.frozen,
        frozen_trials=jobs.frozen_trials,
        bad_files=frozenset(file for file, declared in files.items() if declared.bad),
        unreadable={file: declared.blob for file, declared in files.items() if declared.unreadable},
        halted=halted,
        diagnostics=tuple(sorted(diagnostics)),
    )


def check_without_settings(
    files: Mapping[str, Declarations], errors: list[Diagnostic], records: RecordFacts, trial_names: TrialNames
) -> Specs:
    """With bad settings it is unknown which files count, so the records stand and every job is frozen."""
    specs = check(files, Settings(), records, trial_names)
    others = (diagnostic for diagnostic in specs.diagnostics if diagnostic.file != SETTINGS_FILE)
    return replace(
        specs,
        queues={name: as_recorded(name, records) for name in records.queues()},
        vanished=frozenset(),
        jobs={},
        matrices={},
        frozen={**specs.frozen, **{job.id: job.file for job in specs.jobs.values()}},
        bad_files=specs.bad_files | {SETTINGS_FILE},
        halted=f"{SETTINGS_FILE} has errors",
        diagnostics=tuple(sorted((*errors, *others))),
    )


def _file_diagnostics(files: Mapping[str, Declarations], records: RecordFacts) -> Iterator[Diagnostic]:
    foreign = {file for file, declared in files.items() if declared.foreign}
    if foreign:
        foreign -= set(records.live_files_among(frozenset(foreign)).values())
        foreign -= {record.spec.file for record in records.queues().values()}
    for file, declared in files.items():
        if file not in foreign:
            yield from declared.diagnostics
        else:
            note = f"If this file holds no specs, list it under ignore in {SETTINGS_FILE}"
            yield from (warning(file, d.line, f"{d.message.rstrip('.')}. {note}") for d in declared.diagnostics[:1])
    if (misnamed := SETTINGS_FILE.replace(".yaml", ".yml")) in files:
        yield warning(misnamed, 1, f"settings are read only from {SETTINGS_FILE}. Rename this file")


@dataclass
class _Jobs:
    files: Mapping[str, Declarations]
    queues: Queues
    records: RecordFacts
    trial_names: TrialNames
    bind: Bind
    scope: Scope
    companions: dict[str, tuple[Companion, ...]] = field(default_factory=dict)
    sound: dict[str, Job] = field(default_factory=dict)
    frozen: dict[str, str] = field(default_factory=dict)
    outlived: list[JobFacts] = field(default_factory=list)
    frozen_trials: dict[str, str] = field(default_factory=dict)
    diagnostics: list[Diagnostic] = field(default_factory=list)

    def check(self) -> None:
        by_id: dict[str, list[JobClaim]] = {}
        by_name: dict[str, str] = {}
        for file, declared in self.files.items():
            for name in declared.unlabelled:
                by_name[name] = file
            for claim in declared.jobs:
                if self._outlived_its_queue(claim):
                    continue
                if namespace := self._namespace(claim):
                    named = self._under_its_name(claim, namespace)
                    by_id.setdefault(f"{namespace}/{named.name}", []).append(named)
                else:
                    by_name[claim.name] = by_name[claim.parent or claim.name] = file
        self._attach_companions(by_id, {*by_name, *(name_of(record.id) for record in self.outlived)})
        for job_id, claims in by_id.items():
            self._settle(job_id, claims)
        self.sound, circular, errors = in_order(self.sound)
        self.frozen |= {key: job.file for job in circular for key in (job.id, job.parent) if key}
        self.frozen_trials |= {job.id: job.parent for job in circular if job.parent}
        self.diagnostics += errors
        if by_name or self.frozen:
            self._freeze_names(by_name)

    def _under_its_name(self, claim: JobClaim, namespace: str) -> JobClaim:
        if claim.trial:
            claim, errors = self.trial_names.named(claim, namespace, self.records)
            self.diagnostics += errors
        return claim

    def _attach_companions(self, by_id: Mapping[str, list[JobClaim]], unplaced: set[str]) -> None:
        companions = [each for declared in self.files.values() for each in declared.companions]
        named: dict[str, dict[str, list[str]]] = {each.job: {} for each in companions}
        for job_id, claims in by_id.items() if companions else ():
            named.get(claims[0].name, {})[job_id] = [claim.file for claim in claims]
        matrices = {claims[0].parent for claims in by_id.values()} if companions else set()
        for companion in (each for each in companions if named[each.job] or each.job not in unplaced):
            owner = owner_of(companion, named[companion.job])
            if isinstance(owner, str):
                self._attach(companion, owner, by_id[owner][0])
            elif companion.job in matrices:
                self.diagnostics.append(replace(owner, message="the trials of a matrix cannot share a companion"))
            else:
                self.diagnostics.append(owner)

    def _attach(self, companion: Companion, job_id: str, claim: JobClaim) -> None:
        """A companion from a file that may not use the job's queue is refused alone, and so cannot freeze the job."""
        for queue in filter(None, map(self.queues.in_force.get, claim.queues)):
            if not takes_from(queue, companion.file):
                places = ", ".join(queue.permissions.paths or ()) or "no file"
                message = f'queue "{queue.name}" takes objects only from {places}. Move the file'
                self.diagnostics.append(error(companion.file, companion.line, message))
                return
        sound = replace(companion, manifest=None) if self.files[companion.file].bad else companion
        self.companions[job_id] = (*self.companions.get(job_id, ()), sound)

    def _outlived_its_queue(self, claim: JobClaim) -> bool:
        """Removing or renaming a queue must not make errors of the specs of all the jobs that ever ran in it."""
        known, blueprint = self.queues.in_force.keys(), claim.blueprint
        gone = next((name for name in claim.queues if name not in known and name not in self.queues.claimed), None)
        if gone is None or blueprint is None or self.queues.hidden or (claim.name, claim.file) in self._live_places:
            return False
        for record in self.records.finished(claim.name):
            if record.file == claim.file and record.run >= blueprint.controls.run:
                message = f'queue "{gone}" is not declared. The job has ended, so that is harmless. Archive it'
                self.diagnostics.append(warning(claim.file, claim.queue_line, message))
                self.outlived.append(record)
                return True
        return False

    @cached_property
    def _live_places(self) -> set[tuple[str, str]]:
        """The name and file of each live job whose file names a queue that is not in force."""
        known = self.queues.in_force.keys()
        claims = (claim for declared in self.files.values() for claim in declared.jobs)
        files = frozenset(claim.file for claim in claims if not known >= set(claim.queues))
        return {(name_of(job_id), file) for job_id, file in self.records.live_files_among(files).items()}

    @cached_property
    def _unreadable_files(self) -> frozenset[str]:
        return frozenset(file for file, declared in self.files.items() if declared.unreadable)

    @cached_property
    def _unreadable_homes(self) -> Mapping[str, str]:
        """The file of each live job whose file cannot be read, by id."""
        return self.records.live_files_among(self._unreadable_files)

    def _namespace(self, claim: JobClaim) -> str | None:
        namespaces = [self._namespace_of(name, claim) for name in claim.queues]
        return next(filter(None, namespaces), None)

    def _namespace_of(self, name: str, claim: JobClaim) -> str | None:
        if queue := self.queues.in_force.get(name):
            return queue.namespace
        if name not in self.queues.claimed and not self.queues.hidden:
            choices = [each for each in sorted(self.queues.claimed) if self._may_use(each, claim.file)]
            advice = hint(name, choices) if choices else "Declare it as a Queue"
            self.diagnostics.append(error(claim.file, claim.queue_line, f'unknown queue "{name}". {advice}'))
        record = self.records.queues().get(name)
        return record.spec.namespace if record else None

    def _may_use(self, name: str, file: str) -> bool:
        queue = self.queues.in_force.get(name)
        return queue is None or takes_from(queue, file)

    def _bound(self, claim: JobClaim, companions: tuple[Companion, ...]) -> Job | None:
        queues = [self.queues.in_force[name] for name in claim.queues if name in self.queues.in_force]
        bound = self.bind(claim, queues, self.scope, companions) if len(queues) == len(claim.queues) else ()
        if isinstance(bound, Job):
            return None if self.files[claim.file].bad else bound
        self.diagnostics += bound
        return None

    def _settle(self, job_id: str, claims: list[JobClaim]) -> None:
        jobs = {claim: self._bound(claim, self.companions.get(job_id, ())) for claim in claims}
        # Finished records are slow to look up, and are needed only to settle a dispute.
        home = self.records.file_of(job_id) if len(claims) > 1 else self._unreadable_homes.get(job_id, "")
        if home in self._unreadable_files and all(claim.file != home for claim in claims):
            message = f"job {job_id} belongs to {home}, which cannot be read. Mend that file first"
            self.diagnostics += [error(claim.file, claim.line, message) for claim in claims]
            self.frozen[job_id] = home
            return
        if self._unreadable_files:
            for file in self.records.companion_files().get(job_id, ()):
                if file in self._unreadable_files:
                    self.frozen[job_id] = file
                    return
        keeper, errors = settle(f"job {job_id}", claims, home)
        self.diagnostics += errors
        if keeper and (job := jobs[keeper]):
            self.sound[job.id] = job
        else:
            claim = keeper or claims[0]
            self.frozen[job_id] = claim.file
            if claim.parent:
                matrix = self.frozen_trials[job_id] = f"{namespace_of(job_id)}/{claim.parent}"
                self.frozen[matrix] = claim.file

    def _freeze_names(self, by_name: dict[str, str]) -> None:
        """A bare name must not freeze a sound job of that name, yet must still cover the others that are recorded."""
        taken = {job.name for job in self.sound.values()} & by_name.keys()
        # A frozen job may have been pointed at a queue in another namespace, which leaves its old id undeclared.
        places = {(name_of(job_id), file) for job_id, file in self.frozen.items()}
        for job_id, file in self.records.live_files_named(frozenset(taken | {name for name, _ in places})).items():
            name = name_of(job_id)
            if job_id not in self.sound and (name in taken or (name, file) in places):
                self.frozen.setdefault(job_id, by_name.get(name, file))
        self.frozen |= {name: file for name, file in by_name.items() if name not in taken}
