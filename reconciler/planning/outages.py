"""Jobs in a cluster that does not answer: they stay charged, and are neither touched nor taken for lost."""

from dataclasses import replace

from reconciler.model.clusters import by_key, called
from reconciler.model.diagnostics import warning
from reconciler.model.jobs import Job
from reconciler.model.phases import Reason
from reconciler.model.records import Record, Records
from reconciler.model.snapshot import OFFLINE, Outage, SentStart, Snapshot, Workload
from reconciler.model.specs import Specs
from reconciler.planning.draft import Draft
from reconciler.planning.options import time_limit
from reconciler.planning.outcomes import is_over
from reconciler.planning.recording import attempt_of, is_duplicate
from reconciler.scheduling.gangs import Wait
from reconciler.scheduling.types import Allocation

_UNDECLARED = Outage("it is not declared", seen=False)


def as_declared(snapshot: Snapshot, specs: Specs) -> Snapshot:
    """A snapshot that was taken for other specs, with the clusters that it cannot speak for as out of reach."""
    outages = dict(snapshot.outages)
    for key, spec in by_key(specs.shared.clusters).items():
        if spec and spec.state == "offline":
            outages[key] = Outage(OFFLINE, seen=True)
        elif key not in outages and key not in snapshot.identities and (key or snapshot.identities):
            outages[key] = Outage("the snapshot does not show it", seen=False)
    identities = {key: identity for key, identity in snapshot.identities.items() if key not in outages}
    return replace(snapshot, identities=identities, outages=outages)


def without_stale(snapshot: Snapshot, records: Records) -> Snapshot:
    """Of a cluster that does not answer, only the starts that no record has count, as if they had just been sent."""
    if not snapshot.outages:
        return snapshot
    workloads = {key: each for key, each in snapshot.workloads.items() if each.cluster not in snapshot.outages}
    for key in snapshot.workloads.keys() - workloads.keys():
        last, record = snapshot.workloads[key], records.find(key)
        if attempt_of(record, last) is None and not is_duplicate(record, last):
            workloads[key] = Workload(last.stamp, replace(last.ref, uid=""), last.created, last.pod_sets, last.cluster)
    fixtures = tuple(fixture for fixture in snapshot.fixtures if fixture.cluster not in snapshot.outages)
    return replace(snapshot, workloads=workloads, fixtures=fixtures)


def is_out_of_sight(draft: Draft, record: Record) -> bool:
    """Whether its open attempt is in a cluster that the snapshot does not show."""
    attempt = record.attempts[-1] if record.attempts else None
    if attempt is None or attempt.end is not None or not attempt.cluster:
        return False
    return (
        attempt.cluster not in draft.snapshot.identities.values() and attempt.cluster not in draft.records.summary.gone
    )


def keep_as_recorded(draft: Draft, record: Record) -> None:
    attempt = record.attempts[-1]
    sent = SentStart(
        id=record.id,
        run=attempt.run,
        attempt=attempt.number,
        queue=attempt.queue,
        cluster=attempt.cluster,
        at=attempt.start,
        requests=attempt.requests,
        time_limit=_time_limit(draft, record),
        parent=record.parent,
    )
    draft.running.append(_held_out_of_sight(draft, sent))
    draft.show(record, message="its cluster is out of reach, so this is what was last seen")
    if not draft.snapshot.outages:
        advice = "Declare it again. If it is gone for good, `reconciler apply --accept-loss` records them as Lost"
        draft.diagnostics.add(warning(".", 1, f"jobs were last seen in a cluster that is not declared. {advice}"))


def warn_of_outages(draft: Draft) -> None:
    """Without the cause, which can change with every try, and is in each waiting job's row."""
    for key, outage in draft.snapshot.outages.items():
        if not outage.busy and outage.why != OFFLINE:
            message = f"{called(key)} is out of reach. Its jobs are as last seen, and none starts there"
            draft.diagnostics.add(warning(".", 1, message))


def outage_of(draft: Draft, queue: str) -> Outage | None:
    cluster, snapshot = draft.queues[queue].cluster, draft.snapshot
    return snapshot.outages.get(cluster) or (None if cluster in draft.clusters else _UNDECLARED)


def unavailable(draft: Draft, queue: str) -> Wait | None:
    if (outage := outage_of(draft, queue)) is None:
        return None
    return Wait(Reason.CLUSTER_UNAVAILABLE, f"{called(draft.queues[queue].cluster)} is out of reach: {outage.why}")


def charge_unrecorded_starts(draft: Draft) -> None:
    """Charge each job that was sent to a cluster that does not answer, since it may be running there."""
    for sent in draft.snapshot.unrecorded_starts:
        record = draft.record(sent.id)
        if sent.id in draft.unrecorded or (record and record.has_reached(sent.run, sent.attempt)):
            continue
        draft.unrecorded[sent.id] = sent
        workload = draft.snapshot.workloads.get(sent.id)
        if workload is None or is_over(workload):
            draft.running.append(_held_out_of_sight(draft, sent))


def may_be_elsewhere(draft: Draft, job: Job) -> Wait | None:
    """Why a job waits that may have been started already, in a cluster that does not answer.

    A start that was sent just before a crash is in no record, and only a look at that cluster can tell what came of it.
    """
    if sent := draft.unrecorded.get(job.id):
        keys = (key for key, identity in draft.records.summary.clusters.items() if identity == sent.cluster)
        return _until_seen(f"it was sent to {_name(next(keys, ''))}, which is out of reach, and may be running there")
    # With one queue there is no other place to start.
    if len(job.renderings) > 1:
        for rendered in job.renderings:
            outage = outage_of(draft, rendered.queue)
            if outage and not outage.seen:
                return unavailable(draft, rendered.queue)
    if (key := unaccounted_cluster(draft, job)) is not None:
        return _until_seen(f"it may have been started in {_name(key)}, which is out of reach")
    return None


def awaits_first_choice(draft: Draft, job: Job) -> Wait | None:
    """A job does not fall back on a later queue because the cluster of its first is a moment late with its answer."""
    first = job.renderings[0].queue
    outage = outage_of(draft, first)
    if len(job.renderings) == 1 or outage is None or not outage.busy:
        return None
    draft.is_due(draft.now + 1)
    return unavailable(draft, first)


def unaccounted_cluster(draft: Draft, job: Job) -> str | None:
    """The key of a cluster that the job could have started in, and of whose unrecorded starts nothing is known."""
    unaccounted = draft.snapshot.unaccounted_clusters
    if not unaccounted or all(outage_of(draft, rendered.queue) for rendered in job.renderings):
        return None
    keys = {"", *(draft.queues[rendered.queue].cluster for rendered in job.renderings)}
    record = draft.records.live.get(job.id)
    if record and record.queue in draft.records.queues:
        keys.add(draft.records.queues[record.queue].spec.cluster)
    return next((key for key in unaccounted if key in keys), None)


def _name(key: str) -> str:
    return called(key) if key else "another cluster"


def _until_seen(why: str) -> Wait:
    advice = "`reconciler apply --accept-loss` lets it start, at the risk that it runs twice"
    return Wait(Reason.CLUSTER_UNAVAILABLE, f"{why}. It waits until that cluster answers. If it never will, {advice}")


def _held_out_of_sight(draft: Draft, attempt: SentStart) -> Allocation:
    """What an attempt in a cluster that does not answer holds: quota, budget and its place in a matrix, but no node."""
    return Allocation(
        id=attempt.id,
        queue=draft.charged_queue(attempt.id, attempt.queue),
        requests=attempt.requests,
        assignments=(),
        priority=0,
        start=attempt.at,
        end=None if attempt.time_limit is None else attempt.at + attempt.time_limit,
        grace=0,
        preemptible=False,
        terminating=False,
        parent=attempt.parent,
    )


def _time_limit(draft: Draft, record: Record) -> int | None:
    """The time limit of the record's open attempt. Where the attempt does not say, it is the one that Git gives."""
    attempt, job = record.attempts[-1], draft.specs.jobs.get(record.id)
    queue = draft.queues.get(attempt.queue)
    if attempt.time_limit is not None or record.revision or queue is None:
        return attempt.time_limit
    return time_limit(job, queue) if job else queue.default_time_limit or queue.max_time_limit
