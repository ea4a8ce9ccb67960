"""What happened to a job, read from two versions of its record.

A record is derived from the job's workload, so after a crash it can go from nothing to Succeeded in one step, or skip
attempts. That is why records are compared, and nothing is announced at the moment when it is decided. Events, metrics,
the log, commit messages and the dashboard all take their news from here.
"""

from enum import Enum, auto
from typing import NamedTuple

from reconciler.model.phases import FINAL, Phase
from reconciler.model.records import Attempt, Record


class Change(Enum):
    """The kinds of transition."""

    ATTEMPT_STARTED = auto()
    """The record has an attempt that it did not have."""
    ATTEMPT_ENDING = auto()
    """It is known how an attempt ends. That is said once: when it begins to stop, or else when it is found ended."""
    PHASE_CHANGED = auto()
    """The job is in another phase, or in the same phase of another run or attempt. A new record counts too."""
    REASON_CHANGED = auto()
    """The job stays in its phase for another reason."""
    FINISHED = auto()
    """A run has a new outcome. An earlier outcome that comes back, as the run after it was dropped, does not count."""
    DROPPED = auto()
    """The record was deleted, because the job was removed before it ever started."""


class Transition(NamedTuple):
    """One thing that happened to a job."""

    change: Change
    record: Record
    """The job's record after the change. For DROPPED, it is the one that was deleted."""
    attempt: Attempt | None = None
    """The attempt that started or is ending."""
    reason: str = ""
    """Why the attempt is ending. The record may already give another reason, such as that it waits for a retry."""
    message: str = ""


def transitions(before: Record | None, after: Record | None) -> tuple[Transition, ...]:
    """What happened between two records of one job: to each attempt, oldest first, and then to the job as a whole.

    A change of details alone, such as of a pod or a label, is no transition.
    """
    if after is None:
        return (Transition(Change.DROPPED, before),) if before else ()
    found = []
    endings_before = {(each.run, each.number): _ending(before, each) for each in before.attempts} if before else {}
    for attempt in after.attempts:
        key, ending = (attempt.run, attempt.number), _ending(after, attempt)
        if key not in endings_before:
            found.append(Transition(Change.ATTEMPT_STARTED, after, attempt))
        if ending and not endings_before.get(key):
            found.append(Transition(Change.ATTEMPT_ENDING, after, attempt, *ending))
    is_same_run_and_phase = before is not None and (before.run, before.phase) == (after.run, after.phase)
    if before is None or not is_same_run_and_phase or len(before.attempts) != len(after.attempts):
        found.append(Transition(Change.PHASE_CHANGED, after))
    elif before.reason != after.reason:
        found.append(Transition(Change.REASON_CHANGED, after))
    if after.phase in FINAL and not is_same_run_and_phase and (before is None or before.run <= after.run):
        found.append(Transition(Change.FINISHED, after))
    return tuple(found)


def _ending(record: Record, attempt: Attempt) -> tuple[str, str] | None:
    """The reason and the message of the attempt's end, or None while it goes on. Until it ends, the record has them."""
    if attempt.end is not None:
        return attempt.reason, attempt.message
    is_stopping = record.phase is Phase.STOPPING and attempt is record.attempts[-1]
    return (record.reason, record.message) if is_stopping else None
