"""What `--accept-loss` puts in the place of lost records, so that no job that may have run starts again."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from reconciler.cluster.leader.checkpoint import Checkpoint
from reconciler.model.errors import BadRecords
from reconciler.model.phases import FINAL, Cause, Phase
from reconciler.model.records import Record, Records
from reconciler.model.runs import LastRun
from reconciler.model.snapshot import Snapshot
from reconciler.model.specs import Specs
from reconciler.planning.recording import observe
from reconciler.reports.text import count

log = logging.getLogger(__name__)

_OUTCOME_KNOWN = "its record was lost, and the cluster remembered only this outcome"
_STARTED = "its record was lost after it had started. To run it again, raise its run"
_UNKNOWN = "records were lost, and nothing tells whether it has run. To run it, raise its run"


def replacements(
    checkpoints: Iterable[Checkpoint], specs: Specs, snapshot: Snapshot, records: Records, now: int
) -> dict[str, Record | None]:
    """A final record for each run that the `checkpoints` know and the records do not. They are those that were lost.

    A job that still has a workload needs none, since its record is derived from that.
    """
    known: dict[str, LastRun] = {}
    unknown: dict[str, LastRun] = {}
    for checkpoint in checkpoints:
        remembered = checkpoint.remembered()
        is_current = remembered.commit == checkpoint.commit
        for job_id, last in remembered.runs.items():
            known[job_id] = max(last, known.get(job_id, last), key=lambda each: (each.run, each.phase != Phase.LOST))
        if not (is_current and remembered.complete):
            unknown |= _as_if_started(specs, but=remembered.runs if is_current else ())
    unknown = {job_id: last for job_id, last in unknown.items() if job_id not in known or known[job_id].run < last.run}

    changes: dict[str, Record | None] = {}
    for job_id, last in (known | unknown).items():
        record = records.find(job_id)
        if job_id not in snapshot.workloads and _is_behind(record, last):
            message = _UNKNOWN if job_id in unknown else _STARTED if last.phase is Phase.LOST else _OUTCOME_KNOWN
            changes[job_id] = _replacement(job_id, last, message, record, specs, now)
    if changes:
        log.warning(
            "Lost the records of %s. None starts again until its `run` is raised: `reconciler status` lists them",
            count(len(changes), "job"),
        )
    return changes | _overtaken(snapshot, records)


def _overtaken(snapshot: Snapshot, records: Records) -> dict[str, Record | None]:
    """Records whose open attempt has been followed by another, with that attempt ended as Lost."""
    closed: dict[str, Record | None] = {}
    for job_id, workload in snapshot.workloads.items():
        record, stamp = records.live.get(job_id), workload.stamp
        last = record.attempts[-1] if record and record.attempts else None
        if last and last.end is None and (last.run, last.number) < (stamp.run, stamp.attempt):
            closed[job_id] = observe(record, None, workload.created, "")
    return closed


def _as_if_started(specs: Specs, but: Iterable[str]) -> dict[str, LastRun]:
    if specs.halted or specs.frozen or specs.unreadable:
        raise BadRecords(
            "The cluster does not remember which jobs have run, so each declared one has to be recorded as Lost. That "
            "needs specs with no errors: fix those that `reconciler validate` shows, and accept the loss again."
        )
    skipped = set(but)
    jobs = (job for job in specs.jobs.values() if job.id not in skipped)
    return {job.id: LastRun(job.run, job.renderings[0].queue, Phase.LOST) for job in jobs}


def _is_behind(record: Record | None, last: LastRun) -> bool:
    if record is None or record.run < last.run:
        return True
    if record.run > last.run or (record.phase in FINAL and record.phase is not Phase.SKIPPED):
        return False
    # An open attempt may be in a cluster that is out of reach. If it is not, the next pass finds it Lost.
    is_open = bool(record.attempts) and record.attempts[-1].end is None
    return not is_open or last.phase is not Phase.LOST


def _replacement(job_id: str, last: LastRun, message: str, record: Record | None, specs: Specs, now: int) -> Record:
    closed = observe(record, None, now, "")
    result = Record(
        job_id,
        last.phase,
        last.run,
        last.queue,
        first_seen=closed.first_seen if closed else now,
        reason=Cause.VANISHED if last.phase is Phase.LOST else "",
        message=message,
        attempts=closed.attempts if closed else (),
    )
    if job := specs.jobs.get(job_id):
        return replace(result, file=job.file, parent=job.parent, trial=job.trial, labels=job.labels)
    return result
