"""An API that takes writes only from the holder of the lease.

A process can be paused between the check and the send. So each workload also names the holder that made it, and the
admission policy in `deploy/` has the API server refuse one that names anyone else.
"""

from collections.abc import Sequence
from contextlib import nullcontext

from reconciler.cluster.api import Api, EventHandler, Listing, Propagation, Query, Rejected, Watch
from reconciler.cluster.leader.lease import Lease, NotLeader
from reconciler.model.objects import HOLDER_ANNOTATION, STAMP_ANNOTATION, Kind, Manifest, Ref, dig

POLICY = "reconciler-fence"


class Fenced:
    def __init__(self, api: Api, leases: Sequence[Lease], own: Lease | None = None) -> None:
        """Every lease must be held: the leader's comes first, and this cluster's last. `own` ends with this connection.

        It serves one term, since what was decided before another process led may have been done by that one.
        """
        self._api, self._leases, self._own, self._term = api, leases, own, leases[0].term

    def list(self, query: Query) -> Listing:
        return self._api.list(query)

    def watch(self, query: Query, since: str, sink: EventHandler, /) -> Watch:
        return self._api.watch(query, since, sink)

    def get(self, ref: Ref) -> Manifest | None:
        return self._api.get(ref)

    def create(self, kind: Kind, manifest: Manifest, *, dry_run: bool = False) -> Manifest:
        lease = self._leases[-1]
        holder = lease.identity
        self._check()
        if is_workload := dig(manifest, "metadata", "annotations", STAMP_ANNOTATION):
            notes = manifest["metadata"]["annotations"] | {HOLDER_ANNOTATION: holder}
            manifest = manifest | {"metadata": manifest["metadata"] | {"annotations": notes}}
        try:
            with lease.creating() if is_workload and not dry_run else nullcontext():
                return self._api.create(kind, manifest, dry_run=dry_run)
        except Rejected as rejection:
            # The policy sees a new holder a moment late. That is no fault of the job.
            if POLICY in str(rejection):
                raise NotLeader("the cluster takes another process for the holder of the lease") from None
            raise

    def patch(self, ref: Ref, patch: Manifest) -> Manifest:
        self._check()
        return self._api.patch(ref, patch)

    def delete(self, ref: Ref, propagation: Propagation) -> Manifest | None:
        self._check()
        return self._api.delete(ref, propagation)

    def close(self) -> None:
        if self._own:
            self._own.close()
        self._api.close()

    def _check(self) -> None:
        for lease in self._leases:
            lease.check()
        if self._leases[0].term != self._term:
            raise NotLeader("another process has held the lease since this was decided")
