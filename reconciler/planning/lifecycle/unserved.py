"""Jobs whose workload cannot be seen, because the cluster does not serve its kind.

A 404 can be brief, as while an API server starts, and a process that has just started cannot tell that from a CRD that
is gone. So the record notes when it was first seen, and the job is given up only once it has lasted.

A kind that may not be listed is another matter. Its workloads run on unseen, so their jobs are never given up.
"""

from dataclasses import replace

from reconciler.model.clusters import qualified
from reconciler.model.jobs import Job
from reconciler.model.objects import ASK_AGAIN_AFTER, Kind
from reconciler.model.records import Record
from reconciler.planning.policy import Policy


def custom_kind(kind: Kind) -> str:
    """The kind as a record names it: empty unless it comes from a CRD."""
    return str(kind) if "." in kind.api_version else ""


def awaiting_its_kind(record: Record, spec: Job | None, policy: Policy, now: int) -> Record | None:
    """The record to keep for a job whose workload is not seen, or None if that means that the workload is gone."""
    queue = policy.queues.get(record.queue)
    # Earlier releases recorded no kind.
    kind = record.kind or (custom_kind(spec.renderings[0].kind) if spec else "")
    kind = qualified(queue.cluster if queue else "", kind)
    if kind in policy.unlisted:
        return record if record.unserved_since is None else replace(record, unserved_since=None)
    if kind not in policy.unserved:
        return None
    if record.unserved_since is None:
        return replace(record, unserved_since=now)
    return record if now < given_up_at(record, now) else None


def given_up_at(record: Record, now: int) -> int:
    """When a job that awaits its kind no longer does. For a kind that may not be listed, it is when to ask again."""
    return (now if record.unserved_since is None else record.unserved_since) + ASK_AGAIN_AFTER
