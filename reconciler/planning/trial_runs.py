"""A matrix's `run` against the runs that single trials have had through `trialRuns`.

A higher `run` promises that every trial runs again. A trial that has had that run already would be passed over, and
would keep the result of the old code among the new ones. So such a number is an error, and no trial starts for it.
"""

from reconciler.model.ids import name_of
from reconciler.model.jobs import Job
from reconciler.model.phases import FINAL, Phase
from reconciler.model.records import Record
from reconciler.model.words import first_few
from reconciler.planning.draft import Draft


def matrix_run_for(job: Job, run: int) -> int:
    """What a trial's record keeps as `matrix_run` for that run: the matrix's own `run` if that is lower, or else 0."""
    return job.matrix_run if job.parent and job.matrix_run < run else 0


def is_passed_over(job: Job, record: Record) -> bool:
    """Whether the matrix's `run` was raised since the trial began its run, and not far enough to repeat it."""
    return 0 < record.matrix_run < job.matrix_run and job.run <= record.run and _has_begun(record)


def run_for_all(draft: Draft, job: Job) -> int:
    """The lowest `run` that repeats every trial of the job's matrix."""
    if job.parent not in draft.next_runs:
        runs = (record.run for _, record in _trials(draft, job.parent))
        draft.next_runs[job.parent] = 1 + max(runs, default=job.run)
    return draft.next_runs[job.parent]


def how_to_run_again(draft: Draft, job: Job, record: Record) -> str:
    """The advice that ends a message about a job, or a trial, that will not run again as it is declared."""
    if not job.parent:
        return f"set run to {record.run + 1}"
    return f"set run to {run_for_all(draft, job)}, which repeats every trial, or name some in trialRuns"


def objection_to_run(draft: Draft, job: Job, record: Record | None) -> str | None:
    """Why the matrix's `run` is an error, for a trial that it would repeat or that it would pass over."""
    if not job.parent or record is None:
        return None
    is_repeated = record.run < job.matrix_run
    if not (is_repeated or is_passed_over(job, record)):
        return None
    if job.parent not in draft.run_objections:
        draft.run_objections[job.parent] = _objection(draft, job)
    return draft.run_objections[job.parent]


def _objection(draft: Draft, job: Job) -> str | None:
    trials = _trials(draft, job.parent)
    behind = [record for trial, record in trials if record.run < trial.matrix_run]
    # When the first of the trials that have yet to be repeated had ended, the matrix still had a lower `run`.
    ends = [record.attempts[-1].end for record in behind if record.phase in FINAL and record.attempts]
    earliest_end = min(filter(None, ends), default=None)

    def is_ahead(trial: Job, record: Record) -> bool:
        """For a record that does not say which `run` the matrix had, as after a lowered `run` or an upgrade."""
        if not behind or trial.run > record.run or not _has_begun(record):
            return False
        asked_for_later = earliest_end is not None and earliest_end < record.first_seen and not record.revision
        is_named_or_outdated = trial.trial_run == record.run or trial.digest != record.digest
        return record.run > trial.run or (asked_for_later and is_named_or_outdated)

    passed_over = [record for trial, record in trials if is_passed_over(trial, record) or is_ahead(trial, record)]
    if not passed_over:
        return None
    names = first_few(sorted(name_of(record.id) for record in passed_over), 3)
    return (
        f"run {job.matrix_run} would not repeat {names}, which had that run already. "
        f"To run every trial again, set run to {run_for_all(draft, job)}"
    )


def _has_begun(record: Record) -> bool:
    return record.phase is not Phase.QUEUED or any(attempt.run == record.run for attempt in record.attempts)


def _trials(draft: Draft, matrix: str) -> list[tuple[Job, Record]]:
    """The declared trials that have a record."""
    jobs = (draft.specs.jobs.get(job_id) for job_id in draft.specs.matrices.get(matrix, ()))
    found = ((job, draft.record(job.id)) for job in jobs if job)
    return [(job, record) for job, record in found if record]
