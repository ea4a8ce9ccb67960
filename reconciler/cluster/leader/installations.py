"""Finds the installations that have left anchors and workloads in a cluster.

It guards against a repository that has lost its records being taken for a new one, which would run all of its jobs
again. So a repository with no records first checks whether one of these installations is its own.
"""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from reconciler.cluster.api import Api, Query, Rejected, list_or_empty
from reconciler.cluster.leader.status_anchor import INDEX, StatusAnchor, read_anchor
from reconciler.cluster.namespaces import own_ref
from reconciler.cluster.observe.views import read_annotation
from reconciler.model.errors import Unreachable
from reconciler.model.node_health import Quarantine
from reconciler.model.objects import (
    CONFIG_MAP,
    LEASE,
    NAMESPACE,
    OWNER_LABEL,
    STAMP_ANNOTATION,
    SYSTEM_NAMESPACE,
    Manifest,
    dig,
)
from reconciler.model.stamps import Stamp
from reconciler.model.times import parse_instant
from reconciler.workloads.registry import adapters


@dataclass(frozen=True, slots=True)
class Installation:
    """What a cluster shows of one installation, which is one repository's reconciler under one name."""

    name: str
    anchor: StatusAnchor
    workloads: Mapping[str, str]
    """The digest of each job that still has a workload, by id."""
    is_led: bool
    """Whether a process holds its lease right now."""

    @property
    def is_anonymous(self) -> bool:
        """True if nothing shows whose it is: the first release wrote its anchor, and it has no job or leader."""
        return not (self.anchor.place or self.workloads or self.is_led)


def listed_names(api: Api) -> set[str] | None:
    """Returns the name of every installation with an anchor, or None if this account may not list ConfigMaps."""
    try:
        found = api.list(Query(CONFIG_MAP, SYSTEM_NAMESPACE, labels=OWNER_LABEL)).items
    except Rejected:
        return None
    return {each["metadata"]["labels"][OWNER_LABEL] for each in found}


def installations(api: Api, names: Iterable[str]) -> list[Installation]:
    """Returns the installations that have an anchor, among the given names, the index and the owners of workloads."""
    workloads = _workloads_by_owner(api)
    anchors = _anchors(api, {*names, *workloads})
    return [
        Installation(name, anchor, workloads.get(name, {}), _is_led(api, name))
        for name, anchor in anchors.items()
        if anchor.commit or anchor.place
    ]


def anchors_at(api: Api, place: str) -> dict[str, StatusAnchor]:
    """Returns the anchors of the installations that have kept their records at this place, by name."""
    return {name: each for name, each in _anchors(api, listed_names(api) or ()).items() if each.place == place}


def _anchors(api: Api, names: Iterable[str]) -> dict[str, StatusAnchor]:
    """Returns the anchors of the given names and of those in the index, by name."""
    try:
        indexed = dig(api.get(INDEX), "data") or {}
    except Rejected:
        indexed = {}
    return {name: read_anchor(api, name) for name in sorted({*names, *indexed})}


def quarantined_nodes(api: Api, identity: str) -> dict[str, Quarantine] | None:
    """Returns the nodes that any installation has in quarantine, or None if this account may not read the anchors."""
    try:
        names = sorted(dig(api.get(INDEX), "data") or ())
        anchors = [read_anchor(api, name) for name in names]
    except (Rejected, Unreachable):
        return None
    return {node: quarantine for anchor in anchors for node, quarantine in anchor.quarantines_in(identity).items()}


def namespaces(api: Api) -> set[str]:
    """Returns the names of the cluster's namespaces."""
    return {each["metadata"]["name"] for each in _listed(api, Query(NAMESPACE))}


def _workloads_by_owner(api: Api) -> dict[str, dict[str, str]]:
    """Returns the digest of each stamped workload, by installation and then by job id."""
    found: dict[str, dict[str, str]] = {}
    for adapter in adapters():
        labels = ",".join(filter(None, [OWNER_LABEL, adapter.selector]))
        for manifest in _listed(api, Query(adapter.kind, labels=labels), may_be_refused=bool(adapter.if_refused)):
            if stamp := read_annotation(Stamp, manifest, STAMP_ANNOTATION):
                found.setdefault(manifest["metadata"]["labels"][OWNER_LABEL], {})[stamp.id] = stamp.digest
    return found


def _listed(api: Api, query: Query, *, may_be_refused: bool = False) -> list[Manifest]:
    """Returns the objects that match, or none for a kind that is not served. Any other refusal raises Unreachable."""
    try:
        return list_or_empty(api, query, *((403, 404) if may_be_refused else (404,)))
    except Rejected as rejection:
        raise Unreachable(f"cannot list {query.kind.plural}: {rejection}") from None


def _is_led(api: Api, owner: str) -> bool:
    """True if the installation's Lease has a holder and has not run out by this machine's clock."""
    try:
        spec = dig(api.get(own_ref(LEASE, owner)), "spec") or {}
    except Rejected:
        return False
    if not (spec.get("holderIdentity") and spec.get("renewTime")):
        return False
    return time.time() < parse_instant(spec["renewTime"]) + int(spec.get("leaseDurationSeconds", 0))
