"""Questions about a record's present run: whether it has started, and whether it is bound to the spec it had then.

A retry or a restart after a preemption often carries on from what the last attempt saved, so it must run the same
spec. Only a higher `run` takes up an edit.
"""

from dataclasses import replace

from reconciler.model.jobs import Job
from reconciler.model.phases import FINAL, Phase
from reconciler.model.records import Attempt, Record


def attempts_of_run(record: Record) -> tuple[Attempt, ...]:
    """The attempts of the record's present run, oldest first."""
    return tuple(attempt for attempt in record.attempts if attempt.run == record.run)


def next_attempt_number(record: Record) -> int:
    """The number that a further attempt of the record's present run gets."""
    return 1 + max((attempt.number for attempt in attempts_of_run(record)), default=0)


def has_started(record: Record) -> bool:
    """True if the record's present run has had an attempt."""
    return any(attempt.run == record.run for attempt in record.attempts)


def has_run(record: Record) -> bool:
    """True if a pod of the record's present run may have run. An attempt that is open, or was lost, counts."""
    attempts = attempts_of_run(record)
    return any(not attempt.unstarted or attempt.number > len(attempts) for attempt in attempts)


def is_edited(spec: Job, record: Record | None) -> bool:
    """True if the job has another spec than its unfinished run started with, and asks for no further run."""
    if record is None or record.phase in FINAL or record.submitted or spec.run > record.run:
        return False
    return record.digest not in ("", spec.digest) and has_run(record)


def run_before(record: Record) -> Record | None:
    """The record as it goes back to the run before, if its present run is a further one that has yet to start."""
    last = record.previous
    if last is None or record.phase is not Phase.QUEUED or has_started(record):
        return None
    return replace(
        record,
        run=last.run,
        phase=last.phase,
        reason=last.reason,
        digest=last.digest,
        commit=last.commit,
        author=last.author,
        user=record.attempts[-1].user if record.attempts else record.user,
        message="",
        previous=None,
        frozen_by=(),
    )


def withdrawn(spec: Job, record: Record) -> Record | None:
    """The record of the run before, if the spec's `run` was lowered again before the further run had started."""
    earlier = run_before(record)
    return earlier if earlier and spec.run <= earlier.run else None
