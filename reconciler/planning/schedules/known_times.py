"""The times that have jobs already, by the records and by the clusters, which may be ahead of the records."""

from collections.abc import Iterator, Mapping

from reconciler.model.containment import Causes
from reconciler.model.phases import FINAL
from reconciler.model.records import Record, Records
from reconciler.model.schedules import parse_time_name
from reconciler.model.snapshot import Snapshot
from reconciler.model.times import Instant
from reconciler.planning.lifecycle.attempts.observe import attempt_of, observe_job
from reconciler.planning.lifecycle.attempts.outcomes import is_over
from reconciler.planning.policy import Policy

Jobs = Mapping[str, Record | None]
"""Jobs by id, each with its record as this pass will find it. One whose create has had no answer may have none."""


class KnownTimes:
    """The jobs of every schedule whose end has yet to be recorded."""

    def __init__(self, snapshot: Snapshot, records: Records, policy: Policy, now: int, set_aside: Causes) -> None:
        self._snapshot, self._records, self._policy, self._now = snapshot, records, policy, now
        self._set_aside = set_aside
        self.by_schedule: dict[str, dict[Instant, dict[str, Record | None]]] = {}
        for job_id in sorted(set(self._ids())):
            if parsed := parse_time_name(job_id):
                schedule, time = parsed
                self.by_schedule.setdefault(schedule, {}).setdefault(time, {})[job_id] = self.observed(job_id)

    def has(self, job_id: str) -> bool:
        """Whether a job of this id has a workload, or a record that is not final."""
        return job_id in self._records.live or (job_id in self._snapshot.workloads and self._is_unrecorded(job_id))

    def observed(self, job_id: str) -> Record | None:
        """A job's record. An end that this pass is the first to see is in it, so that the next time is not skipped."""
        record, workload = self._records.find(job_id), self._snapshot.workloads.get(job_id)
        if workload is None or workload.cluster in self._snapshot.outages or job_id in self._set_aside:
            return record
        if record and attempt_of(record, workload) and not is_over(workload):
            return record
        return observe_job(record, workload, self._policy, self._now).record

    def _ids(self) -> Iterator[str]:
        yield from (job_id for job_id, record in self._records.live.items() if record.time_of)
        yield from (key for key, each in self._snapshot.workloads.items() if each.stamp.time_of and self.has(key))
        yield from (each.id for each in self._snapshot.unrecorded_starts if self._is_unrecorded(each.id))

    def _is_unrecorded(self, job_id: str) -> bool:
        """A time may have been recorded as skipped while the cluster that ran it did not answer."""
        record = self._records.find(job_id)
        return record is None or record.skipped_until is not None


def is_open(jobs: Jobs) -> bool:
    """Whether one of the jobs has yet to end."""
    return any(record is None or record.phase not in FINAL or record.skipped_until for record in jobs.values())
