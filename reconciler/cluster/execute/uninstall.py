"""Finds what an installation has in one cluster, and removes its finalizers, budgets, kept logs and Lease.

It lists the workloads afresh, because a snapshot leaves out copies of them, and a copy has the finalizer too.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from reconciler.cluster.api import Api, Query, Rejected, list_or_empty
from reconciler.cluster.logs.kept import KEPT_LOG, LOG_LABEL
from reconciler.cluster.namespaces import own_ref
from reconciler.cluster.observe.disruption_budgets import is_our_budget
from reconciler.model.objects import DISRUPTION_BUDGET, FINALIZER, LEASE, OWNER_LABEL, Kind, Manifest, Ref, dig, ref_of
from reconciler.workloads.registry import adapters

_TRIES = 5
_WRITERS = 4


class Owned(NamedTuple):
    """A workload that carries the installation's name."""

    kind: Kind
    manifest: Manifest


def owned_workloads(api: Api, owner: str) -> list[Owned]:
    """Returns every workload of the installation, of all kinds."""
    owned = []
    for adapter in adapters():
        absent = (403, 404) if adapter.if_refused else (404,)
        found = list_or_empty(api, Query(adapter.kind, labels=f"{OWNER_LABEL}={owner}"), *absent)
        owned += [Owned(adapter.kind, manifest) for manifest in found]
    return owned


def kept_logs(api: Api, owner: str) -> list[Ref]:
    """Returns the installation's kept logs. Without the right to list, it has none."""
    found = list_or_empty(api, Query(KEPT_LOG, labels=f"{OWNER_LABEL}={owner},{LOG_LABEL}", metadata_only=True), 403)
    return [ref_of(KEPT_LOG, each) for each in found]


def disruption_budgets(api: Api, owner: str) -> list[Ref]:
    """Returns the PodDisruptionBudgets of the installation's jobs. Without the right to list, it has none."""
    found = list_or_empty(api, Query(DISRUPTION_BUDGET, labels=f"{OWNER_LABEL}={owner}", metadata_only=True), 403, 404)
    return [ref_of(DISRUPTION_BUDGET, each) for each in found if is_our_budget(owner, each)]


def release_all(api: Api, owner: str) -> int:
    """Takes our finalizer off every workload of the installation, and returns how many had it."""
    return sum(_release(api, kind, manifest) for kind, manifest in owned_workloads(api, owner))


def remove_kept_logs(api: Api, owner: str) -> None:
    """Deletes the installation's kept logs, as nothing would end their time."""
    with ThreadPoolExecutor(_WRITERS) as pool:
        list(pool.map(lambda ref: api.delete(ref, "Background"), kept_logs(api, owner)))


def remove_disruption_budgets(api: Api, owner: str) -> None:
    """Deletes the installation's PodDisruptionBudgets, as no time limit would end the jobs that they protect."""
    with ThreadPoolExecutor(_WRITERS) as pool:
        list(pool.map(lambda ref: api.delete(ref, "Background"), disruption_budgets(api, owner)))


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
