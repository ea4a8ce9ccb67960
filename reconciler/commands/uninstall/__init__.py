"""`uninstall`: as the leader, record what has ended, then release every workload. No job is started or stopped."""

import logging
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from reconciler.cluster.api import Api
from reconciler.cluster.execute.uninstall import release_all, remove_disruption_budgets, remove_kept_logs, remove_lease
from reconciler.cluster.leader.lease import RELEASE_DELAY, NotLeader
from reconciler.cluster.namespaces import own_ref
from reconciler.commands.uninstall.consequences import consequences_of
from reconciler.commands.uninstall.kubectl import Kubectl
from reconciler.model.absence import Shutdown
from reconciler.model.clusters import Clusters, by_key, called
from reconciler.model.errors import ReconcilerError, Unreachable, UsageError
from reconciler.model.objects import CONFIG_MAP, LEASE
from reconciler.model.records import Changes
from reconciler.reports.uninstall import Consequences, Uninstalled
from reconciler.service.reconciler import Reconciler
from reconciler.service.specs.source import Source
from reconciler.service.target import Target
from reconciler.service.wiring import choose_target, open_reconciler

log = logging.getLogger(__name__)

_MAX_PASSES = 10


def uninstall_from(
    repo: str, ref: str | None, kubeconfig: Path | None, context: str | None, lease_duration: int, *, force: bool
) -> Uninstalled:
    """Uninstall a repository from its clusters. Without `force`, no finalizer goes before outcomes are recorded."""
    target, source = _real_target(kubeconfig, context), Source(repo, ref, commits_only=True)
    try:
        with open_reconciler(source, target, writes=True, lease_duration=lease_duration) as reconciler:
            consequences, marked = None, reconciler.store.records().summary.shutdown
            # A second uninstall keeps the time of the first, and so has nothing to commit.
            mark = marked if marked and marked.how == "uninstalled" else Shutdown("uninstalled", reconciler.clock())
            try:
                # This restores a status branch that has lost commits, which a mere decision cannot.
                _observe(reconciler, mark)
                consequences = _consequences(reconciler, source, kubeconfig, context)
                _record_outcomes(reconciler, mark)
            except ReconcilerError as error:
                if not force:
                    log.warning("Outcomes cannot be recorded, so their workloads stay held. --force releases them.")
                    raise
                log.warning("Outcomes may be unrecorded, and `status` may not tell of the uninstall: %s", error)
            released, failures = _release(reconciler, source, target, force)
            return Uninstalled(consequences, released, _left(_owner(reconciler)), failures)
    except NotLeader as error:
        raise NotLeader(f"{error}\nStop every `reconciler run` of this repository, then uninstall again.") from None


def uninstall_dry_run(repo: str, ref: str | None, kubeconfig: Path | None, context: str | None) -> Uninstalled:
    """What an uninstall would do now. It takes no lease and sends the clusters nothing but reads."""
    target, source = _real_target(kubeconfig, context), Source(repo, ref, commits_only=True)
    with open_reconciler(source, target, writes=False) as reconciler:
        reconciler.observing = True
        consequences, owner = _consequences(reconciler, source, kubeconfig, context), _owner(reconciler)
        troubles = sorted(_unanswered(reconciler, source).items())
        return Uninstalled(
            consequences,
            released=sum(not each.has_ended for each in consequences.held),
            left=_left(owner),
            failures=[f"finalizers would remain in {called(key)}: {why}" for key, why in troubles],
            dry_run=True,
            leader=target.lease_holder(owner),
        )


def _real_target(kubeconfig: Path | None, context: str | None) -> Target:
    target = choose_target(None, kubeconfig, context)
    if target.simulated:
        raise UsageError("uninstall needs a cluster. Give --kubeconfig, or set KUBECONFIG.")
    return target


def _owner(reconciler: Reconciler) -> str:
    return reconciler.source.identity(reconciler.store.records().summary).installation


def _declared_clusters(reconciler: Reconciler, source: Source) -> Clusters:
    return by_key(source.specs(reconciler.store.records(), reconciler.store.generation).shared.clusters)


def _consequences(reconciler: Reconciler, source: Source, kubeconfig: Path | None, context: str | None) -> Consequences:
    kubectl = Kubectl(kubeconfig, context, _declared_clusters(reconciler, source))
    return consequences_of(reconciler, _owner(reconciler), kubectl)


def _observe(reconciler: Reconciler, mark: Shutdown) -> None:
    """Make a pass that only observes, and put the mark in its records in place of the word that it observes."""
    reconciler.observing = True
    reconciler.reconcile()
    store = reconciler.store
    store.record(Changes(summary=replace(store.records().summary, observing=False, shutdown=mark)))


def _record_outcomes(reconciler: Reconciler, mark: Shutdown) -> None:
    """Make such passes and push their records, until nothing more changes."""
    for _ in range(_MAX_PASSES):
        _observe(reconciler, mark)
        # An observer would release no finalizer.
        reconciler.observing = False
        if not reconciler.publish():
            return
    raise Unreachable("The cluster or the status branch keeps changing.")


def _unanswered(reconciler: Reconciler, source: Source) -> dict[str, str]:
    """Why each declared cluster could not be observed, by key."""
    fleet = reconciler.fleet
    silent = {key: "it gave no answer" for key in _declared_clusters(reconciler, source) if key not in fleet.clusters()}
    return silent | {key: outage.why for key, outage in fleet.snapshot().outages.items()}


def _release(reconciler: Reconciler, source: Source, target: Target, force: bool) -> tuple[int, list[str]]:
    """Take the finalizers off in each cluster, and return their number and what failed.

    The leases are removed only if that worked in all clusters.
    """
    fleet, leadership = reconciler.fleet, reconciler.leadership
    assert leadership is not None
    owner, specs = _owner(reconciler), _declared_clusters(reconciler, source)
    released, cleared, troubles = 0, [], _unanswered(reconciler, source)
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
        failures += _remove_leftovers(fleet.clusters()[key].api, owner, key)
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
    return released, failures


def _remove_leftovers(api: Api, owner: str, cluster: str) -> list[str]:
    """Delete what nothing would clean up afterwards, and return what failed."""
    failures = []
    for what, remove in (("PodDisruptionBudgets", remove_disruption_budgets), ("kept logs", remove_kept_logs)):
        try:
            remove(api, owner)
        except ReconcilerError as error:
            failures.append(f"{what} remain in {called(cluster)}: {error}")
    return failures


def _left(owner: str) -> list[str]:
    return [
        "Jobs go on running, with no quota or time limit enforced by reconciler. Suspended ones stay suspended.",
        "The status branch stays: it is what keeps a later installation from running finished jobs again.",
        f"The status anchor stays ({own_ref(CONFIG_MAP, owner)}): it shows if that branch is rewound.",
        "Namespaces, storage and back-end queues stay, since jobs use them.",
    ]
