"""`apply --accept-loss`: go on although records, or the cluster that they are of, are gone for good.

Lost records are replaced from what the status anchors remember, so that no job that may have run starts again.
"""

import logging
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace

from reconciler.cluster.leader.status_anchor import StatusAnchor
from reconciler.commands.apply.lost_times import latest_times, settled_after_loss, times_in_doubt
from reconciler.model.clusters import by_key
from reconciler.model.errors import BadRecords, Unreachable
from reconciler.model.phases import FINAL, Cause, Phase
from reconciler.model.records import Changes, LastRun, Record, Records
from reconciler.model.snapshot import Snapshot, Workload
from reconciler.model.specs import Specs
from reconciler.planning.lifecycle.attempts.observe import observe_job, without_workload
from reconciler.planning.lifecycle.attempts.outcomes import is_over
from reconciler.planning.policy import policy_of
from reconciler.reports.text import count
from reconciler.service.reconciler import BRANCH_KEEPS_CHANGING, Reconciler

log = logging.getLogger(__name__)

_OUTCOME_KNOWN = "its record was lost, and the cluster remembered only this outcome"
_STARTED = "its record was lost after it had started. To run it again, use `reconciler rerun`"
_UNKNOWN = "records were lost, and nothing tells whether it has run. To run it, use `reconciler rerun`"


def accept_loss(reconciler: Reconciler) -> None:
    """Make the reconciler go on from the records as they are, and with the clusters that the specs now lead to."""
    reconciler.check_lease()
    store, source = reconciler.store, reconciler.source
    specs = source.specs(store.records(), store.generation)
    snapshot, anchor_commits = reconciler.fleet.observe(by_key(specs.shared.clusters), {})
    try:
        store.sync(anchor_commits)
    except BadRecords:
        if store.contains(*anchor_commits):
            # The records are damaged and not lost, and nothing here could fix that.
            raise
        _replace_lost_records(reconciler, specs, snapshot)
    summary = store.records().summary
    if snapshot.outages or set(summary.clusters.values()) - set(snapshot.identities.values()):
        reconciler.journal.drop_unreachable(snapshot, source.identity(summary).installation, summary.clusters)
    # A cluster that is declared and merely unreachable is not given up. One under a new name could be any of them.
    unknown = snapshot.outages.keys() - summary.clusters.keys()
    kept = {key: identity for key, identity in summary.clusters.items() if key in snapshot.outages or unknown}
    gone = {*summary.gone, *summary.clusters.values()} - {*kept.values(), *snapshot.identities.values()}
    store.record(Changes(summary=replace(summary, clusters=kept, gone=tuple(sorted(gone)))))


def _replace_lost_records(reconciler: Reconciler, specs: Specs, snapshot: Snapshot) -> None:
    """Push the replacements, and only then move the status anchors, which stop every pass until they are moved."""
    store, now = reconciler.store, reconciler.clock()
    anchors = {cluster: cluster.anchor() for cluster in reconciler.fleet.clusters().values()}
    lost = [anchor for anchor in anchors.values() if not store.contains(anchor.commit)]
    jobs = _replacements(lost, specs, snapshot, store.records(), now)
    summary = reconciler.source.identity(store.records().summary)
    latest = latest_times(job_id for anchor in lost for job_id in anchor.remembered().runs)
    schedules = settled_after_loss(summary.schedules, latest, now, is_complete=all(map(_remembers_all, lost)))
    store.record(Changes(jobs, summary=replace(summary, schedules=schedules)))
    with store.outbox.replacing_lost_records(specs.queues.values()) if store.outbox else nullcontext():
        if not store.push(now):
            raise Unreachable(BRANCH_KEEPS_CHANGING)
    commit = store.pushed().commit
    for cluster, anchor in anchors.items():
        cluster.move_anchor(store.noted_in(anchor, commit), commit)


def _remembers_all(anchor: StatusAnchor) -> bool:
    remembered = anchor.remembered()
    return remembered.commit == anchor.commit and remembered.complete


def _replacements(
    anchors: Sequence[StatusAnchor], specs: Specs, snapshot: Snapshot, records: Records, now: int
) -> dict[str, Record | None]:
    """A final record for each run that the records lack, from the status anchors whose commits were lost.

    A job needs none if its record can be derived from its workload, and no later attempt can have followed that.
    """
    known: dict[str, LastRun] = {}
    unknown: dict[str, LastRun] = {}
    for anchor in anchors:
        remembered = anchor.remembered()
        is_current = remembered.commit == anchor.commit
        for job_id, last in remembered.runs.items():
            known[job_id] = max(last, known.get(job_id, last), key=lambda each: (each.run, each.phase != Phase.LOST))
        if not (is_current and remembered.complete):
            unknown |= _as_if_started(specs, records, but=remembered.runs if is_current else ())
    unknown |= times_in_doubt(records, latest_times(known), is_complete=all(map(_remembers_all, anchors)))
    unknown = {job_id: last for job_id, last in unknown.items() if job_id not in known or known[job_id].run < last.run}

    changes: dict[str, Record | None] = {}
    policy = policy_of(specs, snapshot, records)
    for job_id, last in (known | unknown).items():
        record = records.find(job_id)
        if workload := snapshot.workloads.get(job_id):
            if _is_the_latest(workload, last):
                continue
            record = observe_job(record, workload, policy, now).record
        if _is_behind(record, last):
            message = _UNKNOWN if job_id in unknown else _STARTED if last.phase is Phase.LOST else _OUTCOME_KNOWN
            changes[job_id] = _replacement(job_id, last, message, record, specs, now)
    if changes:
        log.warning(
            "Lost the records of %s. None starts again until its `run` is raised: `reconciler status` lists them",
            count(len(changes), "job"),
        )
    return changes | _overtaken(snapshot, records)


def _is_the_latest(workload: Workload, last: LastRun) -> bool:
    """Whether nothing can have happened to the job after this workload's attempt.

    A further attempt waits until the workload is over and released, and then deletes it. But one that starts in another
    cluster leaves it, and so does a run that is given up while it waits.
    """
    if workload.held or not is_over(workload):
        return True
    return not workload.cluster and last.phase is Phase.LOST


def _overtaken(snapshot: Snapshot, records: Records) -> dict[str, Record | None]:
    """Records whose open attempt has been followed by another, with that attempt ended as Lost."""
    closed: dict[str, Record | None] = {}
    for job_id, workload in snapshot.workloads.items():
        record, stamp = records.live.get(job_id), workload.stamp
        last = record.attempts[-1] if record and record.attempts else None
        if last and last.end is None and (last.run, last.number) < (stamp.run, stamp.attempt):
            closed[job_id] = without_workload(record, workload.created)
    return closed


def _as_if_started(specs: Specs, records: Records, but: Iterable[str]) -> dict[str, LastRun]:
    """A Lost run for each declared job that is not in `but`, for when an anchor does not remember every run."""
    if specs.halted or specs.frozen or specs.unreadable:
        raise BadRecords(
            "The cluster does not remember which jobs have run, so each declared one has to be recorded as Lost. That "
            "needs specs with no errors: fix those that `reconciler validate` shows, and accept the loss again."
        )
    skipped = set(but)
    jobs = (
        job for job in specs.jobs.values() if job.id not in skipped and (not job.schedule or job.id in records.live)
    )
    return {job.id: LastRun(job.run, job.renderings[0].queue, Phase.LOST) for job in jobs}


def _is_behind(record: Record | None, last: LastRun) -> bool:
    """Whether the record says less about the job than the last run that an anchor remembers."""
    if record is None or record.run < last.run:
        return True
    if record.run > last.run or (record.phase in FINAL and record.phase is not Phase.SKIPPED):
        return False
    # An open attempt may be in a cluster that is unreachable. If it is not, the next pass finds it Lost.
    is_open = bool(record.attempts) and record.attempts[-1].end is None
    return not is_open or last.phase is not Phase.LOST


def _replacement(job_id: str, last: LastRun, message: str, record: Record | None, specs: Specs, now: int) -> Record:
    """The final record of a run whose own record was lost. It keeps the attempts of the older `record`."""
    closed = without_workload(record, now)
    result = Record(
        job_id,
        last.phase,
        last.run,
        last.queue,
        first_seen=closed.first_seen if closed else now,
        reason=Cause.VANISHED if last.phase is Phase.LOST else "",
        message=message,
        attempts=closed.attempts if closed else (),
        runs=closed.runs if closed else (),
        user=closed.user if closed else "",
    )
    if closed and closed.time_of:
        return replace(result, file=closed.file, parent=closed.parent, trial=closed.trial, time_of=closed.time_of)
    if job := specs.jobs.get(job_id):
        return replace(result, file=job.file, parent=job.parent, trial=job.trial, labels=job.labels)
    return result
