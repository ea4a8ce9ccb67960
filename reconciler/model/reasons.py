"""How the reason that a job waits for is put into words."""

from reconciler.model.diagnostics import with_detail

AT_MAX_PARALLEL = "its matrix is at its maxParallel"
"""The words that open the message of a trial which waits for other trials to end."""
AWAITS_NODES = "it waits for nodes"
"""The words that open the message of an `Unschedulable` job which fits once some nodes are back."""


def reason_text(reason: str, message: str) -> str:
    """A reason with its message, for people.

    A trial at its `maxParallel` gets the message alone. Its reason is `QuotaExceeded`, which programs rely on, but
    which would send a reader to look at the queue's quota.
    """
    return message if AT_MAX_PARALLEL in message else with_detail(reason, message)
