"""What a client can tell of a job, such as a session, by reading its object alone."""

from reconciler.cluster.observe.views import read_annotation
from reconciler.model.objects import MARK_ANNOTATION, STAMP_ANNOTATION, Manifest
from reconciler.model.stamps import Mark, Stamp
from reconciler.model.times import Instant, parse_instant


def limit_ends(workload: Manifest) -> Instant | None:
    """When the time limit of a workload ends, by its stamp. It may be from Git, adopted or submitted."""
    stamp = read_annotation(Stamp, workload, STAMP_ANNOTATION)
    if stamp is None or stamp.time_limit is None:
        return None
    began = stamp.adopted or stamp.admitted or parse_instant(workload["metadata"]["creationTimestamp"])
    return began + stamp.time_limit


def mark_of(manifest: Manifest) -> Mark | None:
    """Why the reconciler stops it, if it does."""
    return read_annotation(Mark, manifest, MARK_ANNOTATION)
