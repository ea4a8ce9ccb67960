"""The spec that a run started with, for a job that was edited since.

A retry or a restart after an eviction often carries on from what the last attempt saved, so it must run the same
spec. Only a higher `run` takes up an edit. The fields that are updated in place follow Git all the same.
"""

from reconciler.model.jobs import Job
from reconciler.model.phases import FINAL
from reconciler.model.records import Record


def has_run(record: Record) -> bool:
    """Whether a pod of the record's present run may have run. An attempt that is still open counts."""
    return any(attempt.run == record.run and not attempt.unstarted for attempt in record.attempts)


def is_edited(job: Job, record: Record | None) -> bool:
    """Whether the job has another spec than its unfinished run started with, and asks for no further run."""
    if record is None or record.phase in FINAL or record.submitted or job.run > record.run:
        return False
    return record.digest not in ("", job.digest) and has_run(record)
