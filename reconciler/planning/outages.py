"""Jobs in a cluster that does not answer: they stay charged, and are neither touched nor taken for lost."""

from dataclasses import replace

from reconciler.model.clusters import by_key, called
from reconciler.model.diagnostics import warning
from reconciler.model.jobs import Job
from reconciler.model.phases import Reason
from reconciler.model.records import Record, Records
from reconciler.model.snapshot import OFFLINE, Outage, Snapshot, Workload
from reconciler.model.specs import Specs
from reconciler.planning.draft import Draft
from reconciler.planning.recording import attempt_of, is_duplicate
from reconciler.scheduling.gangs import Wait
from reconciler.scheduling.state import Running

_UNDECLARED = Outage("it is not declared", seen=False)


def as_declared(snapshot: Snapshot, specs: Specs) -> Snapshot:
    """A snapshot that was taken for other specs, with the clusters that it cannot speak for as out of reach."""
    outages = dict(snapshot.outages)
    for key, spec in by_key(specs.library.clusters).items():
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
    running = Running(
        id=record.id,
        queue=draft.charged_queue(record.id, attempt.queue),
        requests=attempt.requests,
        seats=(),
        priority=0,
        start=attempt.start,
        end=None if attempt.time_limit is None else attempt.start + attempt.time_limit,
        grace=0,
        preemptible=False,
        leaving=False,
        parent=record.parent,
    )
    draft.running.append(running)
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


def may_be_elsewhere(draft: Draft, job: Job) -> Wait | None:
    """A start that was sent just before a crash is in no record. Only a look at that cluster can rule it out."""
    # With one queue there is no other place to start.
    for variant in job.variants if len(job.variants) > 1 else ():
        if (outage := outage_of(draft, variant.queue)) and not outage.seen:
            return unavailable(draft, variant.queue)
    return None
