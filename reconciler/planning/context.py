"""The frozen inputs of one pass, with the snapshot prepared so that no later stage needs a special case for it."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

from reconciler.model.clusters import by_key, unqualified
from reconciler.model.containment import Causes
from reconciler.model.records import Records
from reconciler.model.snapshot import OFFLINE, Outage, Snapshot, Workload
from reconciler.model.specs import Specs
from reconciler.model.times import Instant
from reconciler.planning.adoption.attempts import with_adopted
from reconciler.planning.adoption.matching import adoptions_of
from reconciler.planning.lifecycle.attempts.observe import attempt_of, is_duplicate
from reconciler.planning.lifecycle.lost_nodes import with_pods_written_off
from reconciler.planning.lifecycle.types import Adoption
from reconciler.planning.policy import Policy, policy_of
from reconciler.planning.unqueued import with_unqueued


class Context(NamedTuple):
    """What a pass is decided from. Every stage reads it, and none changes it."""

    specs: Specs
    snapshot: Snapshot
    records: Records
    now: Instant
    policy: Policy
    adoptions: Mapping[str, Adoption]
    """What becomes of each live object that a job takes over, by job id."""
    given: Snapshot
    """The snapshot as it was given. To decide with other specs, start from this one."""
    set_aside: Causes = MappingProxyType({})
    """The jobs that the pass leaves as they are, by id."""


def context_of(specs: Specs, snapshot: Snapshot, records: Records, now: int, policy: Policy) -> Context:
    """The inputs, with a snapshot that has exactly one workload for each attempt that counts."""
    given = snapshot
    snapshot = policy.costs.with_devices(snapshot)
    snapshot = _with_pods_written_off(with_lost_nodes(_without_stale(snapshot, records), records), now)
    adoptions = adoptions_of(snapshot, specs, records, policy)
    snapshot = with_adopted(snapshot, adoptions, specs, records, policy, now)
    return Context(specs, with_unqueued(snapshot, specs, records, policy, now), records, now, policy, adoptions, given)


def context_without_clusters(specs: Specs, records: Records, now: int) -> Context:
    """The inputs with an empty snapshot, for questions that the specs and the records alone can answer."""
    return Context(specs, Snapshot(), records, now, policy_of(specs, Snapshot(), records), {}, Snapshot())


def as_declared(snapshot: Snapshot, specs: Specs) -> Snapshot:
    """A snapshot that was taken for other specs, in which the clusters that it cannot speak for are unreachable."""
    outages = dict(snapshot.outages)
    for key, spec in by_key(specs.shared.clusters).items():
        if spec and spec.state == "offline":
            outages[key] = Outage(OFFLINE, seen=True)
        elif key not in outages and key not in snapshot.identities and (key or snapshot.identities):
            outages[key] = Outage("the snapshot does not show it", seen=False)
    identities = {key: identity for key, identity in snapshot.identities.items() if key not in outages}
    return replace(snapshot, identities=identities, outages=outages)


def with_lost_nodes(snapshot: Snapshot, records: Records) -> Snapshot:
    """The snapshot with `lost_node` set on each unpinned workload that had a pod on a node which is no longer usable.

    A pinned workload's stamp names its nodes. For any other, only its record says where its pods were running.
    """
    unpinned = {job_id: workload for job_id, workload in snapshot.workloads.items() if not workload.stamp.pinned}
    if not unpinned:
        return snapshot
    usable = {unqualified(node.name) for node in snapshot.nodes if node.usable}
    lost = {}
    for job_id, workload in unpinned.items():
        attempt = attempt_of(records.live.get(job_id), workload)
        if attempt and any(p.phase == "Running" and unqualified(p.node) not in usable for p in attempt.pods):
            lost[job_id] = replace(workload, lost_node=True)
    return replace(snapshot, workloads={**snapshot.workloads, **lost}) if lost else snapshot


def _with_pods_written_off(snapshot: Snapshot, now: int) -> Snapshot:
    """The snapshot in which the pods that have long been stranded on lost nodes hold nothing."""
    affected = {job_id for job_id, workload in snapshot.workloads.items() for pod in workload.pods if pod.node_loss}
    changed = {job_id: with_pods_written_off(snapshot.workloads[job_id], now) for job_id in affected}
    return replace(snapshot, workloads={**snapshot.workloads, **changed}) if changed else snapshot


def _without_stale(snapshot: Snapshot, records: Records) -> Snapshot:
    """The snapshot without what was last seen of unreachable clusters, since nothing may be done on that evidence.

    A workload there that no record knows of stays, as a create that has had no answer, so that it is still charged.
    """
    if not snapshot.outages:
        return snapshot
    workloads = {key: each for key, each in snapshot.workloads.items() if each.cluster not in snapshot.outages}
    for key in snapshot.workloads.keys() - workloads.keys():
        last, record = snapshot.workloads[key], records.find(key)
        if attempt_of(record, last) is None and not is_duplicate(record, last):
            workloads[key] = Workload(last.stamp, replace(last.ref, uid=""), last.created, last.pod_sets, last.cluster)
    fixtures = tuple(each for each in snapshot.fixtures if each.cluster not in snapshot.outages)
    return replace(snapshot, workloads=workloads, fixtures=fixtures)
