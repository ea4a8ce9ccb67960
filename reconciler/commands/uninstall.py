"""`uninstall`: as the leader, record what has ended, then release every workload. No job is started or stopped."""

import logging
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from reconciler.cluster.execute.uninstall import release_all, remove_kept_logs, remove_lease
from reconciler.cluster.leader.lease import RELEASE_DELAY, NotLeader
from reconciler.cluster.namespaces import own_ref
from reconciler.model.clusters import by_key, called
from reconciler.model.errors import ReconcilerError, Unreachable, UsageError
from reconciler.model.objects import CONFIG_MAP, LEASE
from reconciler.model.records import Changes
from reconciler.service.reconciler import Reconciler
from reconciler.service.specs.source import Source
from reconciler.service.target import Target
from reconciler.service.wiring import choose_target, open_reconciler

log = logging.getLogger(__name__)

_MAX_PASSES = 10


class Uninstalled(NamedTuple):
    """What `uninstall` did. The names of the fields are keys of its JSON."""

    released: int
    """How many finalizers were taken off after the outcomes were recorded."""
    left: list[str]
    """What stays on purpose, and why."""
    failures: list[str]


def uninstall_from(
    repo: str, ref: str | None, kubeconfig: Path | None, context: str | None, lease_duration: int, *, force: bool
) -> Uninstalled:
    """Uninstall a repository from its clusters. Without `force`, no finalizer goes before outcomes are recorded."""
    target, source = choose_target(None, kubeconfig, context), Source(repo, ref, commits_only=True)
    if target.simulated:
        raise UsageError("uninstall needs a cluster. Give --kubeconfig, or set KUBECONFIG.")
    try:
        with open_reconciler(source, target, writes=True, lease_duration=lease_duration) as reconciler:
            try:
                _record_outcomes(reconciler)
            except ReconcilerError as error:
                if not force:
                    log.warning("Outcomes cannot be recorded, so their workloads stay held. --force releases them.")
                    raise
                log.warning("Outcomes may be unrecorded: %s", error)
            return _release(reconciler, source, target, force)
    except NotLeader as error:
        raise NotLeader(f"{error}\nStop every `reconciler run` of this repository, then uninstall again.") from None


def _record_outcomes(reconciler: Reconciler) -> None:
    """Make passes that only observe, and push their records, until nothing more changes."""
    store = reconciler.store
    for _ in range(_MAX_PASSES):
        reconciler.observing = True
        reconciler.reconcile()
        reconciler.observing = False
        # The dashboard must not say that a reconciler goes on observing.
        store.record(Changes(summary=replace(store.records().summary, observing=False)))
        if not reconciler.publish():
            return
    raise Unreachable("The cluster or the status branch keeps changing.")


def _release(reconciler: Reconciler, source: Source, target: Target, force: bool) -> Uninstalled:
    """Take the finalizers off in each cluster. The leases are removed only if that worked in all of them."""
    fleet, leadership, store = reconciler.fleet, reconciler.leadership, reconciler.store
    assert leadership is not None
    owner = source.identity(store.records().summary).installation
    specs = by_key(source.specs(store.records(), store.generation).shared.clusters)
    released, cleared = 0, []
    troubles = {key: "it gave no answer" for key in specs if key not in fleet.clusters()}
    troubles |= {key: outage.why for key, outage in fleet.snapshot().outages.items()}
    for key, cluster in fleet.clusters().items():
        if not (force or leadership.may_release(key)):
            seconds = RELEASE_DELAY * leadership.lease.duration
            troubles[key] = f"its last leader went silent, and may yet write. Wait {seconds} s, or give --force"
            continue
        try:
            released += release_all(cluster.api, owner)
            cleared.append(key)
        except ReconcilerError as error:
            troubles[key] = str(error)
    failures = [f"finalizers remain in {called(key)}: {why}" for key, why in sorted(troubles.items())]
    for key in cleared:
        try:
            remove_kept_logs(fleet.clusters()[key].api, owner)
        except ReconcilerError as error:
            failures.append(f"kept logs remain in {called(key)}: {error}")
    fleet.close()
    leadership.close()
    if not failures:
        try:
            for key in cleared:
                if spec := specs.get(key):
                    with closing(target.open(key, spec)) as api:
                        remove_lease(api, owner)
            remove_lease(target.home(), owner)
        except ReconcilerError as error:
            failures.append(f"the {own_ref(LEASE, owner)} remains: {error}")
    left = [
        "Jobs go on running, with no quota or time limit enforced by reconciler. Suspended ones stay suspended.",
        "The status branch stays: it is what keeps a later installation from running finished jobs again.",
        f"The status anchor stays ({own_ref(CONFIG_MAP, owner)}): it shows if that branch is rewound.",
        "Namespaces, storage and back-end queues stay, since jobs use them.",
    ]
    return Uninstalled(released, left, failures)
