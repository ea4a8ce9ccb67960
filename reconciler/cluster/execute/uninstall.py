"""Removes an installation's finalizers, kept logs and Lease from one cluster.

It lists the workloads afresh, because a snapshot leaves out copies of them, and a copy has the finalizer too.
"""

from concurrent.futures import ThreadPoolExecutor

from reconciler.cluster.api import Api, Query, Rejected, list_or_empty
from reconciler.cluster.logs.kept import KEPT_LOG, LOG_LABEL
from reconciler.cluster.namespaces import own_ref
from reconciler.model.objects import FINALIZER, LEASE, OWNER_LABEL, Kind, Manifest, dig, ref_of
from reconciler.workloads.registry import adapters

_TRIES = 5
_WRITERS = 4


def release_all(api: Api, owner: str) -> int:
    """Takes our finalizer off every workload of the installation, and returns how many had it."""
    released = 0
    for adapter in adapters():
        absent = (403, 404) if adapter.if_refused else (404,)
        found = list_or_empty(api, Query(adapter.kind, labels=f"{OWNER_LABEL}={owner}"), *absent)
        released += sum(_release(api, adapter.kind, manifest) for manifest in found)
    return released


def remove_kept_logs(api: Api, owner: str) -> None:
    """Deletes the installation's kept logs, as nothing would end their time. Without the right to list, it has none."""
    found = list_or_empty(api, Query(KEPT_LOG, labels=f"{OWNER_LABEL}={owner},{LOG_LABEL}", metadata_only=True), 403)
    with ThreadPoolExecutor(_WRITERS) as pool:
        list(pool.map(lambda each: api.delete(ref_of(KEPT_LOG, each), "Background"), found))


def remove_lease(api: Api, owner: str) -> None:
    """Deletes the Lease, which must have been given up. Raises Rejected if another process has taken it since."""
    if found := api.get(own_ref(LEASE, owner)):
        if holder := dig(found, "spec", "holderIdentity"):
            raise Rejected(409, f"{holder} holds it")
        api.delete(ref_of(LEASE, found), "Background")


def _release(api: Api, kind: Kind, manifest: Manifest | None, tries: int = _TRIES) -> bool:
    """Takes our finalizer off one workload, and returns whether it had it. A conflict makes it read and try again."""
    finalizers = dig(manifest, "metadata", "finalizers") or ()
    if manifest is None or FINALIZER not in finalizers:
        return False
    ref = ref_of(kind, manifest)
    try:
        api.patch(ref, {"metadata": {"finalizers": [each for each in finalizers if each != FINALIZER]}})
    except Rejected as rejection:
        if rejection.status not in (404, 409) or tries == 1:
            raise
        again = api.get(ref)
        return _release(api, kind, again if dig(again, "metadata", "uid") == ref.uid else None, tries - 1)
    return True
