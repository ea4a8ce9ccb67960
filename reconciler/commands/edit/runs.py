"""`rerun`: raises the `run` of a job or a matrix, or that of single trials, and takes back a stop."""

from collections import Counter
from collections.abc import Iterable, Sequence

from reconciler.commands.changes.types import Base, Change
from reconciler.commands.edit.targets import Selection, Target
from reconciler.model.errors import ReconcilerError
from reconciler.model.jobs import Job
from reconciler.model.phases import Cause, Phase
from reconciler.model.records import Records


def rerun(ids: Sequence[str], base: Base, *, failed: bool = False) -> Change:
    """The change that runs these jobs again, or with `failed` only those of them that have failed."""
    selection = Selection(base, ids)
    _refuse_what_cannot_be_repeated(selection)
    repeated: list[str] = []
    for target in selection.targets:
        jobs = _failed(selection, target) if failed else target.jobs
        if not jobs or target.controls.run:
            continue
        if target.is_trial or (failed and jobs[0].parent):
            _repeat_trials(selection, target, jobs)
            repeated += [job.id for job in jobs]
        else:
            _repeat_all(selection, target)
            repeated.append(target.id)
        for state in sorted({target.controls.state_of(job.name) for job in jobs} & {"held", "paused"}):
            selection.notes.append(f"What is {state} of {target.id} waits for: reconciler release {target.id}")
    return selection.change("Rerun", list(dict.fromkeys(repeated)))


def next_run(jobs: Iterable[Job], records: Records) -> int:
    """The lowest `run` that repeats all these jobs: above what each one asks for, and above what it has had."""
    return 1 + max(max(job.run, _recorded_run(job, records)) for job in jobs)


def _refuse_what_cannot_be_repeated(selection: Selection) -> None:
    by_itself = "each of whose times runs once. To run it now, submit a copy with another name and no schedule."
    for job_id, record in selection.undeclared.items():
        if record.time_of:
            raise ReconcilerError(f"{job_id} belongs to the schedule {record.time_of}, {by_itself}")
        raise ReconcilerError(
            f"{job_id} is no longer declared. It was in {record.file}: move that file back, which runs nothing, "
            "and then try again."
        )
    for target in selection.targets:
        if target.is_schedule:
            resume = f" To let its times come again: reconciler release {target.id}"
            is_active = all(job.state == "active" for job in target.jobs)
            raise ReconcilerError(f"{target.id} has a schedule, {by_itself}{'' if is_active else resume}")


def _recorded_run(job: Job, records: Records) -> int:
    """The job's last recorded run, also if that was in the namespace which its queue had before."""
    own = records.find(job.id)
    if own:
        return own.run
    return max((each.run for each in records.finished.named(job.name).values() if each.file == job.file), default=0)


def _failed(selection: Selection, target: Target) -> list[Job]:
    """The target's jobs whose latest run has failed. One that is `Lost` may have succeeded, so it is not among them."""
    ended = (selection.record_of(job.id) for job in target.jobs if selection.has_ended(job))
    phases = {record.id: record.phase for record in ended if record}
    jobs = [job for job in target.jobs if phases.get(job.id) is Phase.FAILED]
    if not jobs:
        selection.notes.append(f"{target.id} has no failed run that is yet to be repeated.")
    others = Counter(phase for phase in phases.values() if phase not in (Phase.FAILED, Phase.SUCCEEDED))
    if others:
        counts = ", ".join(f"{number:,} {phase}" for phase, number in sorted(others.items()))
        selection.notes.append(f"--failed passes over what has ended otherwise in {target.id}: {counts}.")
    return jobs


def _repeat_all(selection: Selection, target: Target) -> None:
    controls = target.controls
    controls.run = next_run(target.jobs, selection.base.records)
    controls.drop_entries("stopped")
    if controls.state == "stopped":
        controls.state = "active"
    selection.notes.append(f"{target.id} gets run {controls.run}.")


def _repeat_trials(selection: Selection, target: Target, trials: list[Job]) -> None:
    controls, specs = target.controls, selection.base.specs
    if controls.state == "stopped":
        # The matrix's stop passes to the trials that it concerns, so that only those that are named run.
        controls.state = "active"
        others = (specs.jobs[each] for each in specs.matrices[trials[0].parent] if each in specs.jobs)
        controls.trial_states |= {job.name: "stopped" for job in others if _is_kept_by_a_stop(selection, job)}
    for trial in trials:
        controls.trial_runs[trial.name] = next_run([trial], selection.base.records)
        if controls.state_of(trial.name) == "stopped":
            controls.set_state_of(trial.name, controls.state)


def _is_kept_by_a_stop(selection: Selection, job: Job) -> bool:
    """False for a job that has come to an end of its own, to which a stop makes no difference."""
    record = selection.record_of(job.id)
    if record is None or not selection.has_ended(job):
        return True
    return record.phase is Phase.SKIPPED or record.reason == Cause.STOPPED
