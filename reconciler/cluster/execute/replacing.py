"""Deletes a workload so that none of its pods comes back, and a further attempt can take its name."""

from dataclasses import replace

from reconciler.cluster.api import Api, Outdated, Propagation, ignoring
from reconciler.cluster.observe.cache import ClusterCache
from reconciler.cluster.observe.submissions import suspension_patch
from reconciler.model.objects import BATCH_JOB, POD, Manifest, Ref
from reconciler.workloads.registry import adapter_of


class NameInUse(Outdated):
    """The last attempt's workload has been deleted, and is not gone yet. A later pass starts the next attempt."""


def propagation_for(workload: Ref) -> Propagation:
    """Returns how to delete a finished workload. An operator's keeps its name until all that it made is gone.

    Operators name pods and Services after the workload, and some know a workload by its name alone. Volcano can then
    take the last attempt's pods for those of the next, and make none.
    """
    return "Background" if workload.kind in (BATCH_JOB, POD) else "Foreground"


def delete_workload(api: Api, workload: Ref, propagation: Propagation) -> Manifest | None:
    """Deletes a workload at any version, and returns what is left of it.

    One whose controller would make its pods again meanwhile is suspended first. A refusal of that stops no deletion.
    """
    ref, adapter = replace(workload, version=""), adapter_of(workload.kind)
    if adapter.is_remade_until_gone:
        with ignoring(400, 403, 404, 409, 422):
            api.patch(ref, suspension_patch(adapter))
    return api.delete(ref, propagation)


def free_name(api: Api, cache: ClusterCache, workload: Ref) -> None:
    """Deletes a finished workload. Raises NameInUse if a finalizer keeps it for now, as KubeRay's does."""
    left = None
    # A 409 says that the name has another UID, so the finished workload is gone already.
    with ignoring(409):
        left = delete_workload(api, workload, propagation_for(workload))
    cache.note(workload, left)
    if left is not None:
        raise NameInUse(409, f"{workload} of the last attempt is not gone yet")
