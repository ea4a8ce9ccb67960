"""Jobs that have no usable spec: which of them were removed from Git, and which only look as if they were.

A mistake in a file must never stop a job or run it again. So a job is frozen whenever a file with a mistake may still
declare it, or may declare it under another id.
"""

from functools import cached_property

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.jobs import Job, name_of
from reconciler.model.phases import FINAL, Phase
from reconciler.model.records import Record
from reconciler.model.specs import damage_error_for
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.types import MissingSpec
from reconciler.planning.namesakes import freezing_file, is_out_of_reach, moved_into, namesake_in
from reconciler.planning.observations import Observed


class MissingSpecs:
    """Answers for one pass. Ask `predecessor` about every declared job before asking `why` about any other."""

    def __init__(self, observed: Observed, context: Context) -> None:
        self._observed, self._specs, self._records = observed, context.specs, context.records
        self._set_aside = [job for job_id in context.set_aside if (job := context.specs.jobs.get(job_id))]
        self._declared_again: dict[str, str] = {}
        """For each recorded job that seems to be declared under another id, the file that declares it."""

    @cached_property
    def listed(self) -> set[str]:
        """The ids of the frozen jobs, which the plan lists even if they have no record. A matrix is no job."""
        specs = self._specs
        if not specs.frozen:
            return set()
        matrices = {*specs.frozen_trials.values(), *(record.parent for record in self._records.live.values())}
        return {key for key in specs.frozen if "/" in key} - matrices

    def predecessor(self, spec: Job, record: Record | None) -> Record | None:
        """The undeclared record that a new job would repeat: the same job, in the namespace that it had before."""
        if spec.time_of or (record and not _is_new(spec, record)):
            return None
        specs = self._specs
        for other in (*self._undeclared.get(spec.name, ()), *self._records.finished.named(spec.name).values()):
            # A frozen job is still declared somewhere, so it counts only if it had this job's file.
            is_frozen = other.file != spec.file and freezing_file(other.id, other, specs)
            is_gone = other.id not in specs.jobs and not is_frozen
            has_run = bool(other.attempts) or other.phase in FINAL
            if (
                is_gone
                and has_run
                and spec.run <= other.run
                and (other.file == spec.file or other.digest == spec.digest)
            ):
                self._declared_again[other.id] = spec.file
                return other
        return None

    def why(self, job_id: str, record: Record | None) -> MissingSpec:
        """What is known about a job that is not among the specs' jobs."""
        specs = self._specs
        result = MissingSpec(is_named=bool(freezing_file(job_id, record, specs)), is_listed=job_id in self.listed)
        if record is None and result.is_listed:
            return result._replace(frozen_because=specs.halted or self._mistake_in(specs.frozen[job_id]))
        if record is None or record.phase in FINAL or record.submitted:
            return result
        suspects, damage = self._suspects(record), self._damage(record)
        suspected = self._declared_again.get(job_id) or self._unasked(record) or (damage.file if damage else "")
        return result._replace(
            frozen_because=self._frozen_because(record, suspected, suspects), suspects=suspects, damage=damage
        )

    def _unasked(self, record: Record) -> str:
        """The file of a job that is set aside, and that may be this one under another id. No rule has looked at it."""
        namesakes = (job for job in self._set_aside if job.name == name_of(record.id))
        new = (job for job in namesakes if self._records.find(job.id) is None)
        return next((job.file for job in new if job.file == record.file or job.digest == record.digest), "")

    @cached_property
    def _undeclared(self) -> dict[str, list[Record]]:
        """The live records, and those that have just changed, of the jobs that are not declared, by name."""
        changed, live = self._observed.changed, self._records.live
        by_name: dict[str, list[Record]] = {}
        for job_id in sorted((live.keys() | changed.keys()) - self._specs.jobs.keys()):
            by_name.setdefault(name_of(job_id), []).append(changed.get(job_id) or live[job_id])
        return by_name

    def _suspects(self, record: Record) -> tuple[str, ...]:
        """The files that the job may have moved into: unreadable ones that changed when it vanished, or since.

        One stays suspect if it then becomes valid YAML that holds no whole spec, as when it is emptied. Another team's
        file is none, unless the job stands in it under its old queue.
        """
        before, files = self._records.summary.unreadable, self._specs.unreadable.items()
        unreadable = {file for file, blob in files if before.get(file) != blob or file in record.frozen_by}
        unreadable.update(file for file in record.frozen_by if file in self._specs.damage_errors)
        within_reach = {file for file in unreadable if not is_out_of_reach(file, record, self._specs)}
        return tuple(sorted(within_reach | moved_into(record, self._specs, self._records.summary)))

    def _damage(self, record: Record) -> Diagnostic | None:
        """The error for a file that is valid in itself, and looks as if it lost the job by accident.

        The compiler cannot tell this, as the record may have been rebuilt from its workload only in this pass.
        """
        specs = self._specs
        if self._freezing_file(record) or record.parent in specs.matrices or record.file in specs.bad_files:
            return None
        return damage_error_for(record.file, specs.damage_errors)

    def _frozen_because(self, record: Record, suspected: str, suspects: tuple[str, ...]) -> str:
        specs = self._specs
        if specs.halted:
            return specs.halted
        if specs.stale:
            return "Git is out of reach, and a newer commit may declare it"
        if record.time_of and record.attempts and namesake_in(record.file, record.time_of, self._schedules):
            return "its schedule has moved to another namespace"
        if suspected:
            return f"{suspected} has a mistake"
        readable = (each for each in suspects if each not in specs.unreadable and each not in specs.damage_errors)
        file = self._freezing_file(record) or next(readable, "")
        if file or record.file in specs.bad_files:
            return self._mistake_in(file or record.file)
        return f"it may have moved to {suspects[0]}, which cannot be read" if suspects else ""

    def _freezing_file(self, record: Record) -> str:
        specs = self._specs
        file = freezing_file(record.id, record, specs) or freezing_file(record.parent, record, specs)
        if file or not record.time_of:
            return file
        # A frozen schedule may have been pointed at a queue in another namespace.
        is_frozen = namesake_in(record.file, record.time_of, specs.frozen)
        return record.file if is_frozen else freezing_file(record.time_of, record, specs)

    def _mistake_in(self, file: str) -> str:
        if file in self._faulty_files:
            return f"{file} has a mistake"
        return f"a queue, Size or Volume that {file} names has a mistake"

    @cached_property
    def _schedules(self) -> dict[str, str]:
        """The file of each schedule that is in force, by id."""
        jobs = (self._specs.declared or self._specs).jobs.values()
        return {
            job.parent or job.id: job.file
            for job in jobs
            if job.schedule and not self._specs.is_frozen(job.parent or job.id)
        }

    @cached_property
    def _faulty_files(self) -> set[str]:
        return {*self._specs.bad_files, *(each.file for each in self._specs.diagnostics)}


def _is_new(spec: Job, record: Record) -> bool:
    """True if a job has to be checked like a new one, although there is a record under its id.

    That is so if the record is of an external job that never ran. It is also so if the job was let in with the
    recorded run, has yet to start, and now has a lower one.
    """
    if record.attempts:
        return False
    return record.run == 1 if record.submitted else record.phase is Phase.QUEUED and spec.run < record.run
