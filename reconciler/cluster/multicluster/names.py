"""Merges several clusters' snapshots into one, and puts a plan's steps back in each cluster's own terms.

With several clusters, the names of nodes, namespaces and kinds carry their cluster's name, and each node gets it as a
label. The scheduler then needs to know of no clusters at all. With one cluster, nothing is renamed.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from reconciler.cluster.observe.views import newest
from reconciler.model.clusters import CLUSTER_LABEL, qualified
from reconciler.model.plan import Complete, Evict, Start, Step, SyncStep, Update
from reconciler.model.snapshot import Adoptable, Snapshot, Workload
from reconciler.model.stamps import Stamp


def merged(snapshots: Mapping[str, Snapshot]) -> Snapshot:
    """Returns one snapshot for all clusters, given each one's by its key."""
    if list(snapshots) == [""]:
        return snapshots[""]
    each = sorted(snapshots.items())
    workloads: dict[str, Workload] = {}
    for cluster, snapshot in each:
        for job_id, workload in snapshot.workloads.items():
            workloads[job_id] = newest(workloads.get(job_id), _workload_in(cluster, workload))
    return Snapshot(
        owner=next((snapshot.owner for _, snapshot in each if snapshot.owner), ""),
        identities={cluster: s.identities[""] for cluster, s in each if s.identities},
        nodes=tuple(
            replace(node, name=qualified(cluster, node.name), labels={**node.labels, CLUSTER_LABEL: cluster})
            for cluster, snapshot in each
            for node in snapshot.nodes
        ),
        foreign={qualified(c, key): value for c, s in each for key, value in s.foreign.items()},
        foreign_pods={qualified(c, key): value for c, s in each for key, value in s.foreign_pods.items()},
        namespace_labels={qualified(c, key): value for c, s in each for key, value in s.namespace_labels.items()},
        volume_nodes={qualified(c, key): value for c, s in each for key, value in s.volume_nodes.items()},
        workloads=workloads,
        submissions={qualified(c, key): replace(one, cluster=c) for c, s in each for key, one in s.submissions.items()},
        default_requests={qualified(c, key): value for c, s in each for key, value in s.default_requests.items()},
        limit_ranges={qualified(c, key): value for c, s in each for key, value in s.limit_ranges.items()},
        runtime_classes={qualified(c, key): value for c, s in each for key, value in s.runtime_classes.items()},
        devices={c: s.devices[""] for c, s in each if s.devices},
        resource_quotas=tuple(replace(quota, cluster=c) for c, s in each for quota in s.resource_quotas),
        added_tolerations={qualified(c, key): value for c, s in each for key, value in s.added_tolerations.items()},
        disabled=tuple(replace(feature, cluster=c) for c, s in each for feature in s.disabled),
        taken=frozenset(qualified(c, name) for c, s in each for name in s.taken),
        adoptable={qualified(c, name): _adoptable_in(c, one) for c, s in each for name, one in s.adoptable.items()},
        unserved=frozenset(qualified(c, name) for c, s in each for name in s.unserved),
        unlisted=frozenset(qualified(c, name) for c, s in each for name in s.unlisted),
        runtimes={qualified(c, key): value for c, s in each for key, value in s.runtimes.items()},
        trainer_releases={c: release for c, s in each for release in s.trainer_releases.values()},
        fixtures=tuple(replace(managed, cluster=c) for c, s in each for managed in s.fixtures),
        refusals={key: value for _, s in each for key, value in s.refusals.items()},
        set_aside=tuple(
            replace(one, cluster=c, node=one.node and qualified(c, one.node)) for c, s in each for one in s.set_aside
        ),
    )


def cluster_of(step: Step) -> str:
    """Returns the key of the cluster that a step is for."""
    if isinstance(step, Evict):
        return step.start.cluster
    return step.cluster if isinstance(step, Start | SyncStep) else step.workload.cluster


def localised(step: Step) -> Step:
    """Returns the step with the node names that its cluster uses, since its stamp is stored there and pins its pods."""
    cluster = cluster_of(step)
    if not cluster:
        return step

    def bare(name: str) -> str:
        return name.removeprefix(qualified(cluster, ""))

    if isinstance(step, Evict):
        return replace(step, start=replace(step.start, stamp=_renamed(step.start.stamp, bare)))
    if isinstance(step, Complete):
        return replace(step, workload=replace(step.workload, stamp=_renamed(step.workload.stamp, bare)))
    return replace(step, stamp=_renamed(step.stamp, bare)) if isinstance(step, Start | Update) else step


def _adoptable_in(cluster: str, found: Adoptable | None) -> Adoptable | None:
    return found and replace(found, cluster=cluster, workload=found.workload and _workload_in(cluster, found.workload))


def _workload_in(cluster: str, workload: Workload) -> Workload:
    """Returns the workload with its cluster's key, and with that key in the names of its nodes."""
    pods, past_pods = (
        tuple(replace(pod, node=pod.node and qualified(cluster, pod.node)) for pod in each)
        for each in (workload.pods, workload.past_pods)
    )
    stamp = _renamed(workload.stamp, lambda name: qualified(cluster, name))
    return replace(workload, cluster=cluster, stamp=stamp, pods=pods, past_pods=past_pods)


def _renamed(stamp: Stamp, rename: Callable[[str], str]) -> Stamp:
    """Returns the stamp with each node's name passed through `rename`."""
    placement = {role: {rename(node): n for node, n in nodes.items()} for role, nodes in stamp.placement.items()}
    return replace(stamp, placement=placement, fills=tuple(map(rename, stamp.fills)))
