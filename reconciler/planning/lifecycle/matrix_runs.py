"""A matrix's `run`, compared with the runs that single trials have had through `trialRuns`.

A higher `run` promises that every trial runs again. A trial that has had that run already would be passed over, and
would keep the result of the old code among the new ones. So such a number is an error, and no trial starts for it.
"""

from collections.abc import Callable
from functools import cached_property

from reconciler.model.diagnostics import first_few
from reconciler.model.jobs import Job, name_of
from reconciler.model.phases import FINAL, Phase
from reconciler.model.records import Record
from reconciler.model.specs import Specs
from reconciler.planning.lifecycle.attempts.runs import has_started, withdrawn


class MatrixRuns:
    """What the records of a matrix's trials say about its `run`.

    Finished records are slow to look up and few decisions need these answers, so they are worked out on first use.
    """

    def __init__(self, trial: Job, specs: Specs, record_of: Callable[[str], Record | None]) -> None:
        """`trial` is any trial of the matrix."""
        self._trial, self._specs, self._record_of = trial, specs, record_of

    @cached_property
    def run_for_all(self) -> int:
        """The lowest `run` that repeats every trial."""
        return 1 + max((record.run for _, record in self._trials), default=self._trial.run)

    @cached_property
    def error(self) -> str | None:
        """Why the matrix's present `run` is an error, if it would pass over a trial."""
        behind = [record for trial, record in self._trials if record.run < trial.matrix_run]
        # When the first of the trials that have yet to be repeated had ended, the matrix still had a lower `run`.
        ends = [record.attempts[-1].end for record in behind if record.phase in FINAL and record.attempts]
        earliest_end = min(filter(None, ends), default=None)
        passed_over = [
            name_of(record.id)
            for trial, record in self._trials
            if is_passed_over(trial, record) or (behind and _is_ahead(trial, record, earliest_end))
        ]
        if not passed_over:
            return None
        return (
            f"run {self._trial.matrix_run} would not repeat {first_few(sorted(passed_over), 3)}, which had that run "
            f"already. To run every trial again, use `reconciler rerun` to set run to {self.run_for_all}"
        )

    @cached_property
    def _trials(self) -> list[tuple[Job, Record]]:
        """The declared trials that have a record. A run that is withdrawn in this pass does not count."""
        specs = (self._specs.jobs.get(job_id) for job_id in self._specs.matrices.get(self._trial.parent, ()))
        found = ((spec, self._record_of(spec.id)) for spec in specs if spec)
        return [(spec, withdrawn(spec, record) or record) for spec, record in found if record]


def matrix_run_for(spec: Job, run: int) -> int:
    """What a trial's record keeps as `matrix_run` for that run: the matrix's own `run` if that is lower, or else 0."""
    return spec.matrix_run if spec.parent and spec.matrix_run < run else 0


def is_passed_over(spec: Job, record: Record) -> bool:
    """True if the matrix's `run` was raised since the trial began its run, and not far enough to repeat it."""
    return 0 < record.matrix_run < spec.matrix_run and spec.run <= record.run and _has_begun(record)


def how_to_run_again(record: Record, matrix: MatrixRuns | None) -> str:
    """The advice that ends a message about a job, or a trial, that will not run again as it is declared."""
    if record.time_of:
        return "end this time with `reconciler stop` and `release` on its schedule, and leave that to the next"
    if matrix is None:
        return f"use `reconciler rerun` to set run to {record.run + 1}"
    return f"use `reconciler rerun` on single trials, or on the matrix to set run to {matrix.run_for_all}"


def _is_ahead(trial: Job, record: Record, earliest_end: int | None) -> bool:
    """True if a trial has had the matrix's run already, going by a record that does not say which `run` the matrix had.

    Records are like that after a lowered `run`, and if release 0.1.0 wrote them.
    """
    if trial.run > record.run or not _has_begun(record):
        return False
    asked_for_later = earliest_end is not None and earliest_end < record.first_seen and not record.revision
    is_named_or_outdated = trial.trial_run == record.run or trial.digest != record.digest
    return record.run > trial.run or (asked_for_later and is_named_or_outdated)


def _has_begun(record: Record) -> bool:
    return record.phase is not Phase.QUEUED or has_started(record)
