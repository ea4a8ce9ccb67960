"""A blueprint, finished for one queue."""

from collections.abc import Sequence
from functools import lru_cache

import orjson

from reconciler.model.jobs import RenderedJob
from reconciler.model.objects import Manifest
from reconciler.model.pods import PodSet
from reconciler.model.queues import Queue
from reconciler.model.shared_specs import SharedSpecs, Volume
from reconciler.specs.names import MAX_NAME, shortened
from reconciler.specs.problems import Invalid, Problem, refuse
from reconciler.workloads import backends
from reconciler.workloads.adapter import Adapter, Template
from reconciler.workloads.blueprints import Blueprint, manifests_of, to_json
from reconciler.workloads.merging import with_defaults
from reconciler.workloads.pod_defaults import overreach
from reconciler.workloads.registry import workloads_in
from reconciler.workloads.volumes import storage_objects

_DEFAULT_GRACE = 30
_GANG = "-gang"
"""A PodGroup cannot have the job's own name, which an operator gives to any group that it makes."""


def render_for_queue(
    blueprint: Blueprint,
    queue: Queue,
    shared: SharedSpecs,
    volumes: Sequence[Volume] = (),
    companions: Sequence[bytes] = (),
) -> RenderedJob:
    """Raises Invalid where the job and the queue's settings, each sound alone, do not go together."""
    manifests = manifests_of(blueprint, shared)
    workloads = workloads_in(manifests)
    for adapter, manifest in workloads:
        _fit_to_queue(blueprint, adapter, manifest, queue, volumes)
    pod_sets = _shared(tuple(pod_set for adapter, manifest in workloads for pod_set in adapter.pod_sets(manifest)))
    (adapter, workload), needs = workloads[0], [adapter.kind for adapter, _ in workloads]
    if queue.backend != "none":
        needs.append(backends.QUEUE_KINDS[queue.backend])
        manifests += _gang(blueprint, queue, workloads)
    manifests += map(orjson.loads, companions)
    for manifest in manifests:
        manifest["metadata"]["namespace"] = queue.namespace
    storage = [each for volume in volumes for each in storage_objects(volume, queue.namespace)]
    return RenderedJob(
        queue=queue.name,
        kind=adapter.kind,
        name=workload["metadata"]["name"],
        pod_sets=pod_sets,
        needs=tuple(dict.fromkeys(needs)),
        parts=len(workloads) - 1,
        grace=max(adapter.grace_period(manifest) for adapter, manifest in workloads),
        volumes=tuple(volume.name for volume in volumes),
        objects=to_json(manifests),
        storage=to_json(storage) if storage else b"[]",
    )


def _fit_to_queue(
    blueprint: Blueprint, adapter: Adapter, manifest: Manifest, queue: Queue, volumes: Sequence[Volume]
) -> None:
    read_only = {volume.claim for volume in volumes if volume.read_only}
    if written := read_only and sorted(read_only.intersection(adapter.added_claims(manifest))):
        message = f'claim "{written[0]}" is read-only, and its operator mounts it for writing. Mount it in the template'
        raise Invalid([Problem(("spec",), message)])
    patches = [{}, *adapter.pod_patches(manifest)]
    with adapter.editing(manifest) as templates:
        for template in templates:
            if queue.pod_defaults:
                defaults = orjson.loads(queue.pod_defaults)
                for patch in patches:
                    refuse(Problem(template.path, why) for why in overreach(defaults, template.pod, patch, queue))
                template.pod.update(with_defaults(defaults, template.pod))
            _confine(template, queue)
            if blueprint.distributed:
                _keep_cluster_dns(template.pod["spec"])
            if blueprint.controls.preemptible:
                _shorten_default_grace(template.pod["spec"], queue.max_grace_period)
            for claim in (each.get("persistentVolumeClaim") for each in template.pod["spec"].get("volumes") or ()):
                if isinstance(claim, dict) and claim.get("claimName") in read_only:
                    claim["readOnly"] = True
    if queue.pod_defaults:
        refuse(adapter.problems(manifest))


def _gang(blueprint: Blueprint, queue: Queue, workloads: Sequence[tuple[Adapter, Manifest]]) -> list[Manifest]:
    first, workload = workloads[0]
    if first.join_backend(workload, queue):
        return []
    name, members = shortened(workload["metadata"]["name"], MAX_NAME - len(_GANG)) + _GANG, 0
    for adapter, manifest in workloads:
        members += adapter.pods_to_start(manifest)
        with adapter.editing(manifest) as templates:
            for template in templates:
                backends.join(template.pod, queue, name, template.role)
    return [backends.pod_group(queue, name, blueprint.controls.min_available or max(members, 1))]


def _confine(template: Template, queue: Queue) -> None:
    spec = template.pod["spec"]
    for key, value in queue.node_selector.items():
        if spec.setdefault("nodeSelector", {}).setdefault(key, value) != value:
            message = f"its jobs are confined to nodes with {key}={value}. Remove {key} from the nodeSelector"
            raise Invalid([Problem(template.path, message)])


def _keep_cluster_dns(spec: Manifest) -> None:
    """On the host's network, the default policy asks the node's own servers, which know no pod's name."""
    if spec.get("hostNetwork") and spec.get("dnsPolicy", "ClusterFirst") == "ClusterFirst":
        spec["dnsPolicy"] = "ClusterFirstWithHostNet"


def _shorten_default_grace(spec: Manifest, most: int) -> None:
    """Give a pod that states no grace period the queue's longest, where that is shorter than Kubernetes' default."""
    if spec.get("terminationGracePeriodSeconds") is None and most < _DEFAULT_GRACE:
        spec["terminationGracePeriodSeconds"] = most


@lru_cache(maxsize=8192)
def _shared(pod_sets: tuple[PodSet, ...]) -> tuple[PodSet, ...]:
    """One object for all that are equal, as with shapes."""
    return pod_sets
