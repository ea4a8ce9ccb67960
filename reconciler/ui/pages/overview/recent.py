"""The jobs that have ended lately."""

from reconciler.model.records import Record
from reconciler.model.times import DAY
from reconciler.reports.status.records import since_of
from reconciler.ui.reading import Reading


def last_day(reading: Reading) -> list[Record]:
    """The index of the jobs that ended in the last 24 hours and have not been run again, the latest first."""
    since, live = reading.now - DAY, reading.records.live
    jobs = [job for job in reading.history.jobs.values() if since_of(job) > since and job.id not in live]
    return sorted(jobs, key=lambda job: (-since_of(job), job.id))
