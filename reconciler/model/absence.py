"""That nothing is reconciling: the mark that a reconciler leaves when it ends, and what readers are told."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from reconciler.model.times import MINUTE, Instant, format_instant

RESTART_TAKES = 2 * MINUTE
"""For how long a stop may well be part of a restart."""


@dataclass(frozen=True, slots=True)
class Shutdown:
    """The mark of a clean stop, or of `uninstall`. It is stored in the summary, and the next pass removes it."""

    how: Literal["stopped", "uninstalled"]
    at: Instant


class Absence(NamedTuple):
    """What Git shows of there being no reconciler that starts and stops jobs."""

    state: Literal["stopped", "uninstalled", "observing", "overdue"]
    """`overdue` is only inferred, from something that a reconciler would have recorded by now."""
    since: Instant | None
    """When the reconciler ended, or when the overdue thing was due."""
    message: str
    """Whole sentences for the user."""


OBSERVING = Absence(
    "observing",
    None,
    "The reconciler runs with `--observe`: it starts and stops nothing. Expected starts say what it would do.",
)


def after_shutdown(shutdown: Shutdown, now: Instant | None = None) -> Absence:
    """The absence that a mark stands for. `now` is None for a page, which may be read at any later time."""
    message = (
        f"The reconciler was {shutdown.how} at {format_instant(shutdown.at)}. Until `reconciler run` or `apply` runs "
        "again, no job starts, no time limit is enforced and no outcome is recorded."
    )
    if shutdown.how == "stopped" and now is not None and now - shutdown.at < RESTART_TAKES:
        message += " If this is a restart, it is back in a moment."
    return Absence(shutdown.how, shutdown.at, message)


def overdue(since: Instant, sign: str) -> Absence:
    """The absence that a sign suggests. The sign is a clause that says what was due at `since`."""
    message = (
        f"It may be that nothing is reconciling: {sign}. The reconciler may be down or unable to reach Git or the "
        "cluster, or `apply` may not have run since. Expected starts hold only if it is at work."
    )
    return Absence("overdue", since, message)


def why_no_start(absence: Absence | None) -> str:
    """Why no start may be promised, as a clause. It is empty unless the reconciler is known to have ended."""
    if absence and absence.state in ("stopped", "uninstalled"):
        return f"the reconciler was {absence.state}"
    return ""
