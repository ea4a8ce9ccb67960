"""The jobs that have ended lately."""

from reconciler.model.records import Record
from reconciler.model.times import DAY, Instant
from reconciler.ui.reading import Reading


def ended_at(job: Record) -> Instant:
    """When a finished job's run ended. For one that never started, it is when the run was first seen."""
    last = job.attempts[-1] if job.attempts and job.attempts[-1].run == job.run else None
    return job.first_seen if last is None else last.end or last.start


def last_day(reading: Reading) -> list[Record]:
    """The index of the jobs that ended in the last 24 hours and have not been run again, the latest first."""
    since, live = reading.now - DAY, reading.records.live
    jobs = [job for job in reading.history.jobs.values() if ended_at(job) > since and job.id not in live]
    return sorted(jobs, key=lambda job: (-ended_at(job), job.id))
