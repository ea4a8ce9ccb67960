"""What two records of a job say has happened, also when much lies between them."""

from dataclasses import replace

import pytest

from reconciler.model.phases import Phase
from reconciler.model.records import Attempt, PodRecord, Record
from reconciler.model.transitions import transitions


def attempt(number, ended=None, run=1):
    """`ended` is the reason of its end."""
    return Attempt(run, number, "a", 0, end=None if ended is None else 9, reason=ended or "")


def record(phase, *attempts, run=1, reason=""):
    return Record("ml/train", Phase(phase), run, "a", 0, reason, attempts=attempts)


def told(before, after):
    words = (
        (each.change.name, each.attempt and each.attempt.number, each.reason) for each in transitions(before, after)
    )
    return [" ".join(str(word) for word in line if word) for line in words]


QUEUED, RUNNING = record("Queued"), record("Running", attempt(1))
STOPPING = record("Stopping", attempt(1), reason="Evicted")
REQUEUED = record("Queued", attempt(1, "Evicted"), reason="Backoff")
SUCCEEDED = record("Succeeded", attempt(1, ""))
RUN_2 = record("Queued", attempt(1, ""), run=2)

CASES = {
    "declared": (None, QUEUED, ["PHASE_CHANGED"]),
    "removed": (QUEUED, None, ["DROPPED"]),
    "declared and removed": (None, None, []),
    "another wait": (QUEUED, record("Queued", reason="NoCapacity"), ["REASON_CHANGED"]),
    "started": (QUEUED, RUNNING, ["ATTEMPT_STARTED 1", "PHASE_CHANGED"]),
    "a pod changed": (RUNNING, record("Running", replace(attempt(1), pods=(PodRecord("p", "Running"),))), []),
    "stopping": (RUNNING, STOPPING, ["ATTEMPT_ENDING 1 Evicted", "PHASE_CHANGED"]),
    "stopped": (STOPPING, REQUEUED, ["PHASE_CHANGED"]),
    "stopped between two passes": (RUNNING, REQUEUED, ["ATTEMPT_ENDING 1 Evicted", "PHASE_CHANGED"]),
    "a whole run unseen": (None, SUCCEEDED, ["ATTEMPT_STARTED 1", "ATTEMPT_ENDING 1", "PHASE_CHANGED", "FINISHED"]),
    "an attempt skipped": (
        RUNNING,
        record("Running", attempt(1, "Vanished"), attempt(3)),
        ["ATTEMPT_ENDING 1 Vanished", "ATTEMPT_STARTED 3", "PHASE_CHANGED"],
    ),
    "a later attempt stopping": (
        REQUEUED,
        record("Stopping", attempt(1, "Evicted"), attempt(2), reason="TimeLimit"),
        ["ATTEMPT_STARTED 2", "ATTEMPT_ENDING 2 TimeLimit", "PHASE_CHANGED"],
    ),
    "finished without a start": (QUEUED, record("Skipped"), ["PHASE_CHANGED", "FINISHED"]),
    "a finished job's file moved": (SUCCEEDED, replace(SUCCEEDED, file="b.yaml"), []),
    "the same outcome in a further run": (
        SUCCEEDED,
        record("Succeeded", attempt(1, ""), attempt(1, "", run=2), run=2),
        ["ATTEMPT_STARTED 1", "ATTEMPT_ENDING 1", "PHASE_CHANGED", "FINISHED"],
    ),
    "a further run withdrawn": (RUN_2, SUCCEEDED, ["PHASE_CHANGED"]),
}


@pytest.mark.parametrize(("before", "after", "expected"), CASES.values(), ids=CASES)
def test_two_records_tell_what_happened_between_them(before, after, expected):
    assert told(before, after) == expected
    assert told(after, after) == []
