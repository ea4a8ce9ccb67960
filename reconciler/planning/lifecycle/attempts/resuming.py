"""A run with `resume`: how much of its total time its attempts have used, and which of their ends let it go on.

The loop and the forecast both ask here. Every function takes the attempts of one run, oldest first.
"""

from collections.abc import Sequence

from reconciler.model.phases import Cause, Phase
from reconciler.model.records import Attempt
from reconciler.model.stamps import Mark, Stamp
from reconciler.model.times import Instant, format_duration

_GIVES_UP_ITS_TURN = (Cause.TIME_LIMIT, Cause.YIELDED)


def time_used(attempts: Sequence[Attempt]) -> int:
    """The seconds that the ended attempts count for, with those whose records were lost.

    One that never ran counts for nothing, unless it used up its limit so. Any other counts for at least a second, so
    that every run comes to an end, and for no more than its limit, so that the time to save is free.
    """
    return sum(attempt.unrecorded_time for attempt in attempts) + sum(
        max(1, min(attempt.end - attempt.start, attempt.time_limit or attempt.end))
        for attempt in attempts
        if attempt.end is not None and (not attempt.unstarted or attempt.reason == Cause.TIME_LIMIT)
    )


def unrecorded_time(stamp: Stamp, recorded: Sequence[Attempt]) -> int:
    """What a new attempt's stamp says its run had used, beyond what the recorded attempts of any run account for."""
    if not stamp.time_used:
        return 0
    return max(0, stamp.time_used - time_used([each for each in recorded if each.run == stamp.run]))


def at_time_limit(mark: Mark, limit: int, attempts: Sequence[Attempt], total_time: int | None) -> Mark:
    """How the open attempt ends at its limit, given the mark that a job with no `resume` would get."""
    if total_time is None or mark.reason != Cause.TIME_LIMIT:
        return mark
    left = total_time - time_used(attempts) - limit
    if left <= 0:
        return used_up(total_time)
    return Mark(Phase.QUEUED, Cause.TIME_LIMIT, f"{mark.message}, and resumes with {format_duration(left)} left")


def used_up(total_time: int) -> Mark:
    """How a run ends whose attempts add up to its total time."""
    return Mark(Phase.FAILED, Cause.TIME_LIMIT, f"it has used up its totalTime of {format_duration(total_time)}")


def back_in_line_at(attempts: Sequence[Attempt]) -> Instant:
    """When the run last went to the back of its line, or 0 if it never has. An eviction costs it no place."""
    return max((attempt.end or 0 for attempt in attempts if attempt.reason in _GIVES_UP_ITS_TURN), default=0)
