"""Keeps a job from using more of its queue's podDefaults than they give it.

The defaults need no grant, and a job's pod is merged over them by name. So a job could run its own command in their
privileged sidecar, or mount for writing a share that they give it to read.
"""

from collections.abc import Iterator

from reconciler.model.objects import Manifest, dig
from reconciler.model.queues import Queue
from reconciler.specs.documents.pods import CONTAINER_LISTS
from reconciler.workloads.live import maps
from reconciler.workloads.merging import MAIN, merge, with_defaults
from reconciler.workloads.permissions.privileges import container_privileges, pod_privileges, volume_privileges
from reconciler.workloads.permissions.restrictions import Restriction


def misuse_errors(defaults: Manifest, pod: Manifest, patch: Manifest, queue: Queue) -> Iterator[str]:
    """An error for each use of the defaults that goes beyond what they give and the queue grants.

    The job's controller applies `patch` last.
    """
    if not any(pod_privileges(defaults)):
        return
    own_names = {container.get("name") for container in (*_containers(pod), *_containers(patch))}
    merged = merge(with_defaults(defaults, pod), patch)
    own = [container for container in _containers(merged) if container.get("name") in own_names]
    for restriction, use in (*_taken_containers(defaults, own_names), *_widened_mounts(defaults, merged, own)):
        if not restriction.is_allowed_in(queue):
            yield f"{use}, or have {restriction.grant} added to the queue's permissions.allow"


def _containers(pod: Manifest) -> list[Manifest]:
    return [container for field in CONTAINER_LISTS for container in maps(dig(pod, "spec", field))]


def _main(defaults: Manifest) -> Manifest:
    """The container that stands for the job's first. What it has is meant for the job."""
    return next((each for each in maps(dig(defaults, "spec", "containers")) if each.get("name") == MAIN), {})


def _taken_containers(defaults: Manifest, own_names: set[object]) -> Iterator[tuple[Restriction, str]]:
    """Each privileged container of the defaults that the job would take over by using its name."""
    for container in _containers(defaults):
        name = container.get("name")
        if name in own_names and container is not _main(defaults):
            for restriction, _ in container_privileges(container):
                yield restriction, f'container "{name}" would take over a privileged one in podDefaults. Rename it'


def _widened_mounts(defaults: Manifest, merged: Manifest, own: list[Manifest]) -> Iterator[tuple[Restriction, str]]:
    """Each restricted volume that the job mounts with more access than the defaults give it.

    A volume that the defaults declare and never mount is there for jobs to mount as they like.
    """
    for volume in maps(merged["spec"].get("volumes")):
        name = volume.get("name")
        if not _mounts(_containers(defaults), name):
            continue
        given = _mounts([_main(defaults)], name)
        if all(any(_is_within(mount, each) for each in given) for mount in _mounts(own, name)):
            continue
        for restriction, _ in volume_privileges([volume]):
            yield restriction, f'volume "{name}" is mounted with more access than podDefaults give. Remove the mount'


def _mounts(containers: list[Manifest], volume: object) -> list[Manifest]:
    mounts = (mount for container in containers for mount in maps(container.get("volumeMounts")))
    return [mount for mount in mounts if mount.get("name") == volume]


def _is_within(mount: Manifest, given: Manifest) -> bool:
    """Whether a mount reaches no more of its volume than another does."""
    limits = (field for field in ("readOnly", "subPath", "subPathExpr") if given.get(field))
    return all(mount.get(field) == given[field] for field in limits)
