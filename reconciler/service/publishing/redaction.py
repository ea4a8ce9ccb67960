"""Cuts a snapshot down to what may be stored on the status branch and is worth a commit.

Env values, arguments and the names of others' pods never enter a snapshot. This also removes the names of others'
workloads, and all that changes while nothing happens. `commands/shared/offline.py` puts back what a plan needs.
"""

from dataclasses import replace
from typing import TypeVar

from reconciler.model.clusters import qualified
from reconciler.model.containment import SetAside
from reconciler.model.objects import ELASTIC_QUOTA, VOLCANO_QUEUE
from reconciler.model.phases import Phase, Reason
from reconciler.model.records import Records
from reconciler.model.runtimes import RUNTIME_KINDS, RuntimeRef
from reconciler.model.snapshot import (
    OFFLINE,
    Adoptable,
    ManagedObject,
    Refusal,
    Snapshot,
    Submission,
    Workload,
    by_job_id,
)
from reconciler.model.specs import Specs
from reconciler.planning.accounts.devices.claims import in_namespaces
from reconciler.planning.adoption.stored import handed_over
from reconciler.planning.lifecycle.attempts.observe import is_recorded
from reconciler.planning.lifecycle.attempts.outcomes import is_over
from reconciler.planning.misdirected import misdirected
from reconciler.planning.policy import policy_of
from reconciler.planning.set_aside import is_in_our_namespace
from reconciler.planning.unqueued import own_submissions
from reconciler.service.publishing.relevant_traits import with_relevant_traits
from reconciler.workloads.kinds.trainer.outlines import for_storing

T = TypeVar("T", Workload, Submission)


def redact(snapshot: Snapshot, specs: Specs, records: Records) -> Snapshot:
    """The snapshot as it is stored. `records` are as the pass over this snapshot left them."""
    workloads = {
        job_id: _without_heartbeat(_stable(workload), job_id, records)
        for job_id, workload in snapshot.workloads.items()
        if not (is_over(workload) and is_recorded(records.find(job_id), workload))
    }
    our_names = (
        name
        for job in specs.jobs.values()
        for rendered in job.renderings
        for name in rendered.needed_names(specs.queues[rendered.queue].cluster, job.namespace)
    )
    taken = snapshot.taken and snapshot.taken.intersection(our_names)
    # A cluster that is only slow is stored as it was last seen, or each pass that it misses would make a commit.
    late = {key for key, outage in snapshot.outages.items() if outage.busy and outage.seen}
    slow = {key: identity for key, identity in records.summary.clusters.items() if key in late}
    outages = {
        key: replace(each, why=OFFLINE if each.why == OFFLINE else "it did not answer", busy=False)
        for key, each in snapshot.outages.items()
        if key not in slow
    }
    policy = policy_of(specs, snapshot, records)
    ours = (*own_submissions(snapshot, records, policy), *(each.submission for each in misdirected(snapshot, policy)))
    own = by_job_id({(each.cluster, each.ref.uid): each for each in ours}.values())
    adoptable = handed_over(snapshot, specs, records, policy)
    submissions = {key: replace(own[key], ref=replace(own[key].ref, version="")) for key in sorted(own)}
    submissions = {key: _without_heartbeat(each, each.job_id, records) for key, each in submissions.items()}
    namespaces = {(queue.cluster, queue.namespace) for queue in policy.queues.values()}
    snapshot = with_relevant_traits(replace(snapshot, workloads=workloads, submissions=submissions), specs, namespaces)
    return replace(
        snapshot,
        resource_quotas=tuple(q for q in snapshot.resource_quotas if (q.cluster, q.namespace) in namespaces),
        devices={
            key: in_namespaces(each, (queue for queue in policy.queues.values() if queue.cluster == key))
            for key, each in snapshot.devices.items()
        },
        taken=taken,
        runtimes=_runtimes(snapshot, namespaces),
        adoptable={name: each and _stable_adoptable(each) for name, each in adoptable.items()},
        identities=dict(sorted({**snapshot.identities, **slow}.items())),
        outages=outages,
        fixtures=_managed_objects(snapshot, specs),
        refusals=_refusals(specs, records),
        set_aside=tuple(_without_others_names(each, specs) for each in snapshot.set_aside),
    )


def _without_others_names(unread: SetAside, specs: Specs) -> SetAside:
    if is_in_our_namespace(unread, specs):
        return unread
    # No namespace has this name, so no job is taken to depend on the object.
    return replace(unread, namespace="-", name="", uid="")


def _runtimes(snapshot: Snapshot, namespaces: set[tuple[str, str]]) -> dict[str, str]:
    """The Trainer runtimes that jobs in these namespaces can name, each given with its cluster's key."""
    prefixes = tuple(
        qualified(cluster, RuntimeRef(kind, "").key(name)) for cluster, name in namespaces for kind in RUNTIME_KINDS
    )
    return {key: for_storing(outline) for key, outline in snapshot.runtimes.items() if key.startswith(prefixes)}


def _managed_objects(snapshot: Snapshot, specs: Specs) -> tuple[ManagedObject, ...]:
    """Our own managed objects, and those of others that stand in the way of a queue's back end."""
    queues = specs.queues.values()
    names = {(VOLCANO_QUEUE, queue.name) for queue in queues if queue.backend == "volcano"}
    namespaces = {(ELASTIC_QUOTA, q.cluster, q.namespace) for q in queues if q.backend == "elastic-quota"}
    return tuple(
        each
        for each in snapshot.fixtures
        if each.ours
        or (each.ref.kind, each.ref.name) in names
        or (each.ref.kind, each.cluster, each.ref.namespace) in namespaces
    )


def _stable(workload: Workload) -> Workload:
    """The workload without the details that change while its job does not, such as resource versions."""
    # The creation time of an unanswered create is the time of the snapshot.
    created = workload.created if workload.ref.uid else 0
    ref, *unfinished = (replace(each, version="") for each in (workload.ref, *workload.unfinished))
    # Where pods decide whether it has started, its controller's word for that only follows them, a moment later.
    if workload.pods_to_start and workload.progress.phase is Phase.RUNNING:
        workload = replace(workload, progress=replace(workload.progress, phase=Phase.STARTING))
    return replace(
        workload,
        ref=ref,
        unfinished=tuple(unfinished),
        unfinished_servers=tuple(replace(each, version="") for each in workload.unfinished_servers),
        created=created,
        held=True,
        lacks_finalizer=False,
    )


def _without_heartbeat(session: T, job_id: str, records: Records) -> T:
    """A workload or a submission with no heartbeat, unless that has stopped. Each beat would make a commit."""
    if session.heartbeat is None:
        return session
    record = records.live.get(job_id)
    return session if record and record.silent_since else replace(session, heartbeat=None)


def _stable_adoptable(found: Adoptable) -> Adoptable:
    return replace(found, ref=replace(found.ref, version=""), workload=found.workload and _stable(found.workload))


def _refusals(specs: Specs, records: Records) -> dict[str, Refusal]:
    """The refused creates as the records have them, since the snapshot's own lapse and come back with every try."""
    return {
        job_id: Refusal(Reason(record.reason), record.message, specs.jobs[job_id].renderings[0].fingerprint(), 0)
        for job_id, record in records.live.items()
        if record.reason in (Reason.REFUSED, Reason.NAME_CONFLICT) and job_id in specs.jobs
    }
