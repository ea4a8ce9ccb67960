"""Interactive sessions: what `shell` and the reconciler agree on.

A session is a batch Job that is submitted outside Git with `SESSION_LABEL`. Its client ends it by deleting it in the
foreground, which stops its pod even while the reconciler is down. Its `activeDeadlineSeconds` is its time limit, for
the same reason.
"""

from typing import Final

from reconciler.model.objects import BATCH_JOB, PREFIX, Kind, Manifest, dig
from reconciler.model.times import DAY, MINUTE, Instant, parse_instant

SESSION_LABEL = PREFIX + "session"
"""Marks a batch Job as a session, with the value `true`."""
HEARTBEAT_ANNOTATION = PREFIX + "heartbeat"
"""When a session's client was last there. A session that is kept has none, and so lasts until its time limit."""
END_PROPAGATION: Final = "Foreground"
"""How a client deletes its session. With any other policy, the reconciler's finalizer would keep the pod running."""

HEARTBEAT_EVERY = MINUTE
"""How often a client renews the heartbeat, from when it creates the session until it ends it."""
SILENT_AFTER = 3 * MINUTE
"""After how long without a heartbeat a waiting session is passed over. It keeps its place in line."""
ABANDONED_AFTER = 15 * MINUTE
"""After how long without a heartbeat a session is ended. A laptop that changes networks is back well within this."""
LONGEST_SESSION = 365 * DAY
"""The longest time limit of a session. Kubernetes takes a deadline of centuries for one that has passed."""
NO_IMAGE = ("ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
"""The reasons of a waiting container for which a client gives its session up."""


def is_session(kind: Kind, manifest: Manifest) -> bool:
    """True if an object is marked as a session."""
    return kind == BATCH_JOB and dig(manifest, "metadata", "labels", SESSION_LABEL) == "true"


def heartbeat(seconds_since_creation: float) -> dict[str, str]:
    """The annotation that says that the client is there now. A new session that is not kept has it with 0.

    It counts from the Job's creation, so a client whose clock is wrong is not taken for dead.
    """
    return {HEARTBEAT_ANNOTATION: str(max(0, int(seconds_since_creation)))}


def last_heartbeat(manifest: Manifest) -> Instant | None:
    """When a session's client was last there. None if it is kept, or if the annotation cannot be read."""
    seconds = str(dig(manifest, "metadata", "annotations", HEARTBEAT_ANNOTATION))
    if not (seconds.isascii() and seconds.isdecimal() and len(seconds) < 10):
        return None
    return parse_instant(manifest["metadata"]["creationTimestamp"]) + int(seconds)
