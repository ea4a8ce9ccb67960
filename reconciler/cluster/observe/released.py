"""What a client can tell of a job from outside Git, such as a session, by reading its object alone."""

from reconciler.cluster.observe.views import read_annotation
from reconciler.model.objects import MARK_ANNOTATION, STAMP_ANNOTATION, Manifest
from reconciler.model.stamps import Mark, Stamp
from reconciler.model.times import Instant


def stamp_of(manifest: Manifest) -> Stamp | None:
    """The stamp with which this very object was released, or None while it waits."""
    stamp = read_annotation(Stamp, manifest, STAMP_ANNOTATION)
    return stamp if stamp and stamp.admitted and stamp.uid == manifest["metadata"]["uid"] else None


def limit_ends(manifest: Manifest) -> Instant | None:
    """When its time limit ends, with each extension that the reconciler has granted. None if it waits, or has none."""
    stamp = stamp_of(manifest)
    return stamp.admitted + stamp.time_limit if stamp and stamp.admitted and stamp.time_limit else None


def mark_of(manifest: Manifest) -> Mark | None:
    """Why the reconciler stops it, if it does."""
    return read_annotation(Mark, manifest, MARK_ANNOTATION)
