"""The decision that Git alone gives: from the specs, the records and the snapshot that was committed with them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from reconciler.cluster.execute.creates import RETRY_REFUSED_AFTER
from reconciler.git.status.snapshots import Dated
from reconciler.model.errors import ReconcilerError
from reconciler.model.phases import Phase
from reconciler.model.records import Record, Records
from reconciler.model.snapshot import Snapshot, Workload
from reconciler.model.specs import Specs
from reconciler.planning.adoption.stored import with_presumed
from reconciler.planning.context import as_declared
from reconciler.planning.decide import Decision, decide
from reconciler.reports.parts import Age
from reconciler.service.records.store import RecordStore
from reconciler.service.specs.source import Source


class Offline(NamedTuple):
    """A decision from Git alone, and the age of the snapshot that it rests on."""

    decision: Decision
    age: Age


class NoSnapshot(ReconcilerError):
    """The status branch has no snapshot, since nothing has been applied yet."""


def decide_offline(source: Source, store: RecordStore, now: int, generation: int = 0) -> Offline:
    """Decide from the source's specs and the pushed records and snapshot. Raises NoSnapshot or BadSnapshot.

    A source that is used with one store after another is given a new `generation` for each.
    """
    dated, records = stored_snapshot(store), store.pushed().records
    records = replace(records, summary=source.identity(records.summary))
    return decide_from(source.specs(records, generation), dated, records, now)


def stored_snapshot(store: RecordStore) -> Dated:
    """The snapshot in the last pushed status commit. Raises NoSnapshot or BadSnapshot."""
    branch, commit = store.branch, store.pushed().commit
    if branch and commit and (dated := branch.snapshots.read(commit)):
        return dated
    raise NoSnapshot("The status branch has no snapshot of the cluster yet. `reconciler apply` or `run` writes one.")


def decide_from(specs: Specs, dated: Dated, records: Records, now: int) -> Offline:
    """Decide from a stored snapshot, as of `now`.

    Time limits run on while a snapshot ages. But it cannot tell that a pod has still not started, so a job that was
    starting is presumed to run and is shown as it was recorded.
    """
    now = max(now, dated.taken_at)
    snapshot = with_presumed(as_declared(_revived(dated.snapshot, now), specs), specs, records)
    unseen = {
        job_id: record
        for job_id, workload in snapshot.workloads.items()
        if (record := records.live.get(job_id)) and _start_is_overdue(record, workload, records, now)
    }
    presumed = {job_id: replace(record, phase=Phase.RUNNING) for job_id, record in unseen.items()}
    decision = decide(specs, snapshot, replace(records, live={**records.live, **presumed}), now)
    rows = dict(decision.plan.jobs)
    for job_id, record in unseen.items():
        if (row := rows.get(job_id)) and row.phase is Phase.RUNNING:
            rows[job_id] = row._replace(phase=record.phase, message=row.message or record.message)
    decision = decision._replace(plan=replace(decision.plan, jobs=rows))
    return Offline(decision, Age(dated.taken_at, now - dated.taken_at))


def _revived(snapshot: Snapshot, now: int) -> Snapshot:
    """The snapshot with its short timers started anew: unanswered creates, unschedulable pods and refusals."""
    workloads = {
        job_id: replace(
            workload,
            created=workload.created if workload.ref.uid else now,
            pods=tuple(pod if pod.unschedulable is None else replace(pod, unschedulable=now) for pod in workload.pods),
        )
        for job_id, workload in snapshot.workloads.items()
    }
    refusals = {job_id: replace(each, until=now + RETRY_REFUSED_AFTER) for job_id, each in snapshot.refusals.items()}
    return replace(snapshot, workloads=workloads, refusals=refusals)


def _start_is_overdue(record: Record, workload: Workload, records: Records, now: int) -> bool:
    """Whether a job that was starting would have passed its queue's `startTimeout` by now."""
    queue = records.queues.get(workload.stamp.queue)
    return record.phase is Phase.STARTING and (queue is None or workload.created + queue.spec.start_timeout <= now)


def finished_records(store: RecordStore) -> Iterable[Record]:
    """The records in a final phase, streamed from the last pushed status commit."""
    branch, commit = store.branch, store.pushed().commit
    return branch.finished(commit) if branch and commit else ()
