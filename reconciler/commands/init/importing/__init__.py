"""Queues for a new repository, from the quotas of the system that a cluster has now.

Only one system is taken, because two would hand out the same nodes twice.
"""

from contextlib import closing
from functools import cache
from pathlib import Path

from reconciler.cluster.api import Api, Query, Rejected
from reconciler.cluster.kubernetes import connect
from reconciler.commands.init.importing.backends import import_elastic_quotas, import_volcano
from reconciler.commands.init.importing.kueue import CLUSTER_QUEUES, import_kueue
from reconciler.commands.init.importing.queues import Imported
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.objects import ELASTIC_QUOTA, VOLCANO_QUEUE, Kind, Manifest

_SYSTEMS = (
    (CLUSTER_QUEUES, import_kueue),
    ((VOLCANO_QUEUE,), import_volcano),
    ((ELASTIC_QUOTA,), import_elastic_quotas),
)
"""The versions of each system's kind of quota and its importer, in order of preference."""


def import_queues(kubeconfig: Path | None, context: str | None) -> Imported:
    """The queues that stand for the cluster's quotas. Raises ReconcilerError if it has none."""
    api = connect(kubeconfig, context)
    if api is None:
        raise UsageError("--from-cluster needs a cluster. Give --kubeconfig, or set KUBECONFIG.")
    with closing(api):
        return _import_from(api)


def _import_from(api: Api) -> Imported:
    @cache
    def read(kind: Kind) -> list[Manifest]:
        try:
            return api.list(Query(kind)).items
        except Rejected as error:
            if error.status == 404:
                return []
            raise ReconcilerError(f"Cannot list {kind}: {error}. Use a context that may.") from None

    imported = Imported()
    for versions, importer in _SYSTEMS:
        kind = next(filter(read, versions), None)
        if kind and imported.specs:
            imported.leave(str(kind), f"{len(read(kind))} left out, because only one system's quotas are taken")
        elif kind:
            try:
                importer(kind, read, imported)
            except (KeyError, TypeError, AttributeError, ValueError):
                raise ReconcilerError(f"A {kind} has an unknown shape. Leave out --from-cluster.") from None
    if not imported.specs:
        raise ReconcilerError(
            "The cluster has no quota in Kueue ClusterQueues, Volcano Queues or ElasticQuotas. "
            "Check the context, or leave out --from-cluster."
        )
    imported.fit_guarantees()
    return imported
