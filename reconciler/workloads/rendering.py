"""The second stage of rendering: a JobTemplate becomes the objects that the job has in one queue."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

import orjson

from reconciler.model.files import FilesConfigMap
from reconciler.model.jobs import RenderedJob
from reconciler.model.objects import ON_REMOVE_ANNOTATION, VOLUME_LABEL, Manifest
from reconciler.model.pods import DEFAULT_GRACE, PodSet
from reconciler.model.queues import Queue
from reconciler.model.specs import SharedSpecs, Volume
from reconciler.model.topology import BrokenRule
from reconciler.specs.names import MAX_NAME, shortened
from reconciler.specs.problems import Invalid, Problem, refuse
from reconciler.workloads import backends
from reconciler.workloads.adapter import Adapter, Template
from reconciler.workloads.claims import with_own_claims
from reconciler.workloads.files import mount
from reconciler.workloads.job_template import JobTemplate, manifests_of, to_json
from reconciler.workloads.merging import with_defaults
from reconciler.workloads.permissions.pod_defaults import misuse_errors
from reconciler.workloads.pod_metadata import labels_for_pods
from reconciler.workloads.references import references_of
from reconciler.workloads.registry import workloads_in
from reconciler.workloads.samples import pod_key
from reconciler.workloads.topology import broken_rules, by_task, may_state_rules, pod_sets_of
from reconciler.workloads.traits import traits_of

_GANG = "-gang"
"""The suffix of a PodGroup's name. An operator gives the job's own name to any group that it makes."""


def render_for_queue(
    job_template: JobTemplate,
    queue: Queue,
    shared_specs: SharedSpecs,
    volumes: Sequence[Volume] = (),
    companions: Sequence[bytes] = (),
    files: FilesConfigMap | None = None,
) -> RenderedJob:
    """A job's objects and pod sets in one queue.

    `volumes` are the Volumes that it mounts, and `companions` are the other objects that are created with it, as JSON.
    Raises Invalid where the job and the queue's settings, each sound alone, do not go together.
    """
    manifests = manifests_of(job_template, shared_specs)
    workloads = workloads_in(manifests)
    if files:
        manifests.append(mount(workloads, files, queue.pod_defaults))
    for adapter, manifest in workloads:
        _apply_queue(job_template, adapter, manifest, queue, volumes)
    pod_sets, broken = _pods_and_broken_rules(job_template, queue, workloads)
    labels = labels_for_pods(job_template.labels)
    key = pod_key(queue.name, workloads, labels)
    adapter, workload = workloads[0]
    needs = [adapter.kind for adapter, _ in workloads]
    if queue.backend != "none":
        needs.append(backends.QUEUE_KINDS[queue.backend])
        manifests += _join_backend(job_template, queue, workloads)
    manifests += map(orjson.loads, companions)
    if companions:
        pod_sets = _interned(with_own_claims(pod_sets, manifests))
    for manifest in manifests:
        manifest["metadata"]["namespace"] = queue.namespace
    storage = [each for volume in volumes for each in _storage_objects(volume, queue.namespace)]
    objects = to_json(manifests)
    if references := references_of(objects, workloads):
        own = {(each["kind"], each["metadata"]["name"]) for each in (*manifests, *storage)}
        references = tuple(each for each in references if each not in own)
    return RenderedJob(
        queue=queue.name,
        kind=adapter.kind,
        name=workload["metadata"]["name"],
        pod_sets=pod_sets,
        needs=tuple(dict.fromkeys(needs)),
        parts=len(workloads) - 1,
        makes_pods_later=any(adapter.makes_pods_later(manifest) for adapter, manifest in workloads),
        grace=max(adapter.grace_period(manifest) for adapter, manifest in workloads),
        volumes=tuple(volume.name for volume in volumes),
        objects=objects,
        files=files,
        storage=to_json(storage) if storage else b"[]",
        references=references,
        pod_key=key,
        traits=tuple(each for adapter, manifest in workloads for each in traits_of(adapter, manifest, labels)),
        broken_rules=broken,
    )


def _pods_and_broken_rules(
    job_template: JobTemplate, queue: Queue, workloads: Sequence[tuple[Adapter, Manifest]]
) -> tuple[tuple[PodSet, ...], tuple[BrokenRule, ...]]:
    """The job's pod sets, and its rules of topology that cannot be kept. The queue's defaults may add to both."""
    broken = job_template.broken_rules
    if not (may_state_rules(job_template.text) or may_state_rules(queue.pod_defaults)):
        return _interned(tuple(each for adapter, manifest in workloads for each in adapter.pod_sets(manifest))), broken
    pod_sets = tuple(each for adapter, manifest in workloads for each in pod_sets_of(adapter, manifest))
    if queue.pod_defaults:
        found = (rule for adapter, manifest in workloads for _, rule in broken_rules(adapter, manifest))
        broken += tuple(rule for rule in found if rule not in job_template.broken_rules)
    return _interned(by_task(pod_sets) if job_template.distributed else pod_sets), broken


def _apply_queue(
    job_template: JobTemplate, adapter: Adapter, manifest: Manifest, queue: Queue, volumes: Sequence[Volume]
) -> None:
    """Give a workload's pods the queue's defaults, node selector and grace period, and make read-only claims so."""
    read_only = {volume.claim for volume in volumes if volume.read_only}
    if read_only and (written := read_only.intersection(adapter.added_claims(manifest))):
        message = (
            f'claim "{min(written)}" is read-only, and its operator mounts it for writing. Mount it in the template'
        )
        raise Invalid([Problem(("spec",), message)])
    patches = [{}, *adapter.pod_patches(manifest)]
    with adapter.editing(manifest) as templates:
        for template in templates:
            if queue.pod_defaults:
                defaults = orjson.loads(queue.pod_defaults)
                for patch in patches:
                    refuse(Problem(template.path, why) for why in misuse_errors(defaults, template.pod, patch, queue))
                template.pod.update(with_defaults(defaults, template.pod))
            _add_node_selector(template, queue)
            if job_template.distributed:
                _keep_cluster_dns(template.pod["spec"])
            if job_template.run_options.preemptible:
                _shorten_default_grace(template.pod["spec"], queue.max_grace_period)
            for claim in (each.get("persistentVolumeClaim") for each in template.pod["spec"].get("volumes") or ()):
                if isinstance(claim, dict) and claim.get("claimName") in read_only:
                    claim["readOnly"] = True
    if queue.pod_defaults:
        refuse(adapter.problems(manifest))


def _join_backend(
    job_template: JobTemplate, queue: Queue, workloads: Sequence[tuple[Adapter, Manifest]]
) -> list[Manifest]:
    """Put a job's workloads in the queue's back end, and return the PodGroup to create, if one is needed."""
    first, workload = workloads[0]
    if first.join_backend(workload, queue):
        return []
    name = shortened(workload["metadata"]["name"], MAX_NAME - len(_GANG)) + _GANG
    pods = sum(adapter.pods_to_start(manifest) for adapter, manifest in workloads)
    for adapter, manifest in workloads:
        with adapter.editing(manifest) as templates:
            for template in templates:
                backends.join_pod_group(template.pod, queue, name, template.role)
    return [backends.pod_group(queue, name, job_template.run_options.min_available or max(pods, 1))]


def _add_node_selector(template: Template, queue: Queue) -> None:
    """Confine a role's pods to the queue's nodes. Raises Invalid if they ask for others."""
    spec = template.pod["spec"]
    for key, value in queue.node_selector.items():
        if spec.setdefault("nodeSelector", {}).setdefault(key, value) != value:
            message = f"its jobs are confined to nodes with {key}={value}. Remove {key} from the nodeSelector"
            raise Invalid([Problem(template.path, message)])


def _keep_cluster_dns(spec: Manifest) -> None:
    """Let a pod on the host's network resolve other pods. The default policy would ask the node's own servers."""
    if spec.get("hostNetwork") and spec.get("dnsPolicy", "ClusterFirst") == "ClusterFirst":
        spec["dnsPolicy"] = "ClusterFirstWithHostNet"


def _shorten_default_grace(spec: Manifest, most: int) -> None:
    """Give a pod that states no grace period the queue's longest, where that is shorter than Kubernetes' default."""
    if spec.get("terminationGracePeriodSeconds") is None and most < DEFAULT_GRACE:
        spec["terminationGracePeriodSeconds"] = most


def _storage_objects(volume: Volume, namespace: str) -> list[Manifest]:
    """The PersistentVolume and the claim of a Volume in one namespace, or nothing if it has no source.

    The two name each other, so nothing else binds to either. Deleting them never deletes the data.
    """
    if volume.source is None:
        return []
    # Both names may hold dashes, so the hash is what keeps `a-b` in `c` apart from `a` in `b-c`.
    name = f"{volume.name}-{namespace}-{hashlib.sha256(f'{namespace}/{volume.name}'.encode()).hexdigest()[:8]}"
    marks = {"labels": {VOLUME_LABEL: volume.name}, "annotations": {ON_REMOVE_ANNOTATION: volume.on_remove}}
    both = {"storageClassName": "", "accessModes": ["ReadWriteMany"]}
    both |= {key: volume.source[key] for key in ("accessModes", "volumeMode") if key in volume.source}
    size = {"storage": volume.capacity}
    reserved = {"persistentVolumeReclaimPolicy": "Retain", "claimRef": {"namespace": namespace, "name": volume.claim}}
    return [
        {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": name, **marks},
            "spec": {**volume.source, **both, **reserved, "capacity": size},
        },
        {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": volume.claim, "namespace": namespace, **marks},
            "spec": {**both, "volumeName": name, "resources": {"requests": size}},
        },
    ]


@lru_cache(maxsize=8192)
def _interned(pod_sets: tuple[PodSet, ...]) -> tuple[PodSet, ...]:
    """The one copy of all pod sets that are equal to these. A backlog has many jobs and few different pod sets."""
    return pod_sets
