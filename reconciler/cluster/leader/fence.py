"""An `Api` that sends writes only while this process holds the lease.

It guards against a leader that has been replaced and does not know it yet. Such a process would start jobs on quota
that its successor has given out, or start a job that has run and been cleaned up since.

A process can also be paused between the check and the send. So each workload names the holder that made it, and the
admission policy in `deploy/` has the API server refuse a workload that names anyone but the current holder.
"""

from collections.abc import Generator, Sequence
from contextlib import nullcontext
from typing import cast

from reconciler.cluster.api import Api, EventHandler, Listing, LogApi, Propagation, Query, Rejected, Watch
from reconciler.cluster.leader.lease import Lease, NotLeader
from reconciler.model.objects import HOLDER_ANNOTATION, STAMP_ANNOTATION, Kind, Manifest, Ref, dig

POLICY = "reconciler-fence"
"""The name of that admission policy, by which its refusals are recognised."""


class Fenced:
    """Wraps an `Api`: reads pass through, and a write raises `NotLeader` unless this process leads.

    It serves one term only. What was decided before another process led may have been done by that process.
    """

    def __init__(self, api: Api, leases: Sequence[Lease], own: Lease | None = None) -> None:
        """All `leases` must be held: the leader's comes first, and this cluster's last. `own` is closed with this."""
        self._api, self._leases, self._own, self._term = api, leases, own, leases[0].term

    def list(self, query: Query) -> Listing:
        return self._api.list(query)

    def watch(self, query: Query, since: str, handler: EventHandler, /) -> Watch:
        return self._api.watch(query, since, handler)

    def get(self, ref: Ref) -> Manifest | None:
        return self._api.get(ref)

    def log(
        self, pod: Ref, container: str, *, follow: bool, tail: int | None, since: str
    ) -> Generator[bytes, None, None]:
        """Reads a log. Only the `Api` of a real cluster is asked for one."""
        return cast(LogApi, self._api).log(pod, container, follow=follow, tail=tail, since=since)

    def create(self, kind: Kind, manifest: Manifest, *, dry_run: bool = False) -> Manifest:
        """Creates an object. A workload also gets the holder's name, and the lease is told while it is in flight."""
        lease = self._leases[-1]
        holder = lease.identity
        self._check()
        if is_workload := dig(manifest, "metadata", "annotations", STAMP_ANNOTATION):
            annotations = manifest["metadata"]["annotations"] | {HOLDER_ANNOTATION: holder}
            manifest = manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}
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

    def delete(
        self, ref: Ref, propagation: Propagation, *, force: bool = False, if_unchanged: bool = False
    ) -> Manifest | None:
        self._check()
        return self._api.delete(ref, propagation, force=force, if_unchanged=if_unchanged)

    def close(self) -> None:
        if self._own:
            self._own.close()
        self._api.close()

    def _check(self) -> None:
        """Raises NotLeader unless every lease is held, and has had no other holder since this was made."""
        for lease in self._leases:
            lease.check()
        if self._leases[0].term != self._term:
            raise NotLeader("another process has held the lease since this was decided")
