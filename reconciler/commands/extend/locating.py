"""Tells whether the job that `extend` is given comes from Git, and if not, which object it is."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from reconciler.cluster.api import Api
from reconciler.cluster.kubernetes import connect
from reconciler.commands.changes.types import Base
from reconciler.commands.extend.declared import shared_limit
from reconciler.commands.extend.limits import too_late
from reconciler.commands.shared.cluster_identity import is_another_cluster
from reconciler.commands.shared.job_ids import resolve
from reconciler.commands.shared.offline import finished_records, stored_snapshot
from reconciler.git.status.snapshots import Dated
from reconciler.model.clusters import by_key
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.jobs import name_of, namespace_of
from reconciler.model.objects import BATCH_JOB, Ref
from reconciler.model.phases import FINAL
from reconciler.specs.names import is_dns_label


class Located(NamedTuple):
    """A job from outside Git."""

    ref: Ref
    cluster: str
    """The key of its cluster."""
    dated: Dated
    unknown: UsageError | None = None
    """The error to give if the cluster lacks it too. A session may be newer than the last push of the records."""


def locate(wanted: str, more: int, base: Base) -> Located | None:
    """The object of a job that was submitted outside Git, or None for one that Git declares. Raises ReconcilerError."""
    specs, records = base.specs, base.records
    present = [*specs.jobs, *records.live, *(each for each in specs.frozen if "/" in each)]
    try:
        job_id, members = resolve(wanted, present, specs, records, lambda: finished_records(base.store))
    except UsageError as unknown:
        namespace, _, name = wanted.partition("/")
        queue = next((each for each in specs.queues.values() if each.namespace == namespace), None)
        if not (queue and is_dns_label(name) and base.store.pushed().commit):
            raise
        return Located(Ref(BATCH_JOB, namespace, name), queue.cluster, stored_snapshot(base.store), unknown)
    record = records.find(job_id) or next(filter(None, map(records.find, members)), None)
    if record and record.time_of and record.phase not in FINAL and job_id != record.time_of:
        raise ReconcilerError(shared_limit(job_id, "times of the schedule", record.time_of, more))
    if not (record and record.submitted) or (record.phase in FINAL and job_id in specs.jobs):
        return None
    dated = stored_snapshot(base.store)
    known = dated.snapshot.workloads.get(job_id) or dated.snapshot.submissions.get(job_id)
    if known and known.ref.name != name_of(job_id):
        raise ReconcilerError(f"{job_id} skipped the line, so it has no time limit to extend.")
    if record.phase in FINAL and known is None:
        raise too_late(job_id, f"it is {record.phase}")
    ref = Ref(known.ref.kind if known else BATCH_JOB, namespace_of(job_id), name_of(job_id))
    queue = specs.queues.get(record.queue)
    return Located(ref, queue.cluster if queue else "", dated)


@contextmanager
def cluster_of(job: Located, base: Base, kubeconfig: Path | None, context: str | None) -> Iterator[Api]:
    """The job's cluster, by the user's own kubeconfig. Raises UsageError if that leads to another."""
    declared = by_key(base.specs.shared.clusters).get(job.cluster)
    try:
        api = _connect(kubeconfig, context, declared.context if declared else None)
        if api is None:
            raise UsageError(f"{job.ref} was submitted outside Git, so it is edited in its cluster. Give --kubeconfig.")
    except ReconcilerError as error:
        raise job.unknown or error from None
    with closing(api):
        if job.unknown and not _exists(api, job.ref):
            raise job.unknown
        if is_another_cluster(api, base.records.summary.clusters.get(job.cluster)):
            raise UsageError(f"{job.ref} is in another cluster. Name that with --context.")
        yield api


def _connect(kubeconfig: Path | None, context: str | None, declared: str | None) -> Api | None:
    """The cluster of `context`, or of the one that Git has declared. A kubeconfig may lack that name."""
    if declared and not context:
        with suppress(UsageError):
            return connect(kubeconfig, declared)
    return connect(kubeconfig, context)


def _exists(api: Api, ref: Ref) -> bool:
    try:
        return api.get(ref) is not None
    except ReconcilerError:
        return False
