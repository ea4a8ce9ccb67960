"""The stage of a pass that compares the managed objects of each cluster with what Git and the jobs call for."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.plan import SyncStep
from reconciler.model.times import Instant
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.managed.backend_queues import sync_backend_queues
from reconciler.planning.managed.disruption_budgets import sync_disruption_budgets
from reconciler.planning.managed.kube_queue import sync_queue_units
from reconciler.planning.managed.types import LookAgain
from reconciler.planning.managed.volumes import sync_volumes

_KINDS = (sync_backend_queues, sync_volumes, sync_queue_units, sync_disruption_budgets)


class Synced(NamedTuple):
    """What is to be done about the managed objects."""

    steps: list[SyncStep]
    diagnostics: list[Diagnostic]
    wake_at: Instant | None


def sync_managed_objects(jobs: Mapping[str, JobDecision], context: Context) -> Synced:
    """The steps for every cluster that has answered. While the specs are halted there are none."""
    clusters = () if context.specs.halted else context.snapshot.identities
    found = [(cluster, each) for cluster in clusters for sync in _KINDS for each in sync(cluster, jobs, context)]
    return Synced(
        steps=[replace(each, cluster=cluster) for cluster, each in found if isinstance(each, SyncStep)],
        diagnostics=[each for _, each in found if isinstance(each, Diagnostic)],
        wake_at=min((each.at for _, each in found if isinstance(each, LookAgain)), default=None),
    )
