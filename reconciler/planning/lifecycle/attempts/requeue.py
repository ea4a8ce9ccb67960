"""The requeue policy: whether a run gets another attempt, how soon, and on what terms.

The loop applies it to the attempts that it observes, and the forecast to those that it simulates, so the two agree.
Every function takes the attempts of one run, oldest first.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from reconciler.model.phases import Cause, Phase
from reconciler.model.records import Attempt
from reconciler.model.stamps import Mark, Stamp
from reconciler.model.times import HOUR, MINUTE, Instant
from reconciler.planning.lifecycle.attempts.resuming import back_in_line_at

START_TIMEOUTS = 3
"""How many attempts in a row may fail to start before the job has failed."""
RECOVERS_FOR = MINUTE
"""For how long after a disruption a job outranks lower shares, so that one lost node does not cost it the others."""
_FIRST_BACKOFF, _LAST_BACKOFF = MINUTE, 32 * MINUTE
_FREE_DISRUPTIONS = 2
_EARLY: dict[str, int] = {Cause.DISRUPTED: HOUR, Cause.YIELDED: MINUTE}
_NOT_RETRIED = (Cause.TIME_LIMIT, Cause.START_TIMEOUT)
_FAILED_STARTS = (Cause.START_TIMEOUT, Cause.UNSCHEDULABLE, Cause.INCOMPLETE, Cause.PODS_REFUSED)


class Requeue(NamedTuple):
    """The terms on which a job waits for its next attempt."""

    not_before: Instant = 0
    """When its backoff ends."""
    recovers_until: Instant = 0
    """Until when it goes before queues with lower shares."""
    restrained: bool = False
    """True if it was preempted. It may then preempt nobody until a job has finished or a queue has changed."""
    in_line_since: Instant = 0
    """When it went to the back of its line, if it resumes and has had its turn."""


def ended(attempt: Attempt, mark: Mark, end: Instant) -> Attempt:
    """The attempt as it is recorded once it has ended in the way that the mark says."""
    return replace(
        attempt,
        end=end,
        outcome=Phase.TERMINATED if mark.phase is Phase.QUEUED else mark.phase,
        reason=str(mark.reason),
        message=mark.message,
        evicted_by=mark.by,
        unstarted=mark.unstarted,
        blame=mark.blame,
    )


def after_attempt(attempts: Sequence[Attempt], mark: Mark, retries: int) -> Requeue | None:
    """The terms of the next attempt, or None if the run is over. The last of the attempts has ended with the mark."""
    # An attempt that neither a record nor a later stamp tells of may have been a failure, so it counts as one.
    failures = attempts[-1].number - free_attempts(attempts)
    is_retried = mark.phase is Phase.FAILED and mark.reason not in _NOT_RETRIED and failures <= retries
    return terms_after(attempts) if is_retried or mark.phase is Phase.QUEUED else None


def free_attempts(attempts: Sequence[Attempt]) -> int:
    """How many attempts are known to have used no retry, with those whose records were lost."""
    return sum(each.unrecorded_free + (each.outcome not in (Phase.FAILED, Phase.LOST)) for each in attempts)


def unrecorded_free(stamp: Stamp, recorded: Sequence[Attempt]) -> int:
    """How many of the free attempts that a new attempt's stamp counts are missing from those recorded of any run."""
    return max(0, stamp.free_attempts - free_attempts([each for each in recorded if each.run == stamp.run]))


def terms_after(attempts: Sequence[Attempt]) -> Requeue:
    """The terms for a job that waits. They follow from its attempts alone, so they need not be stored.

    A job backs off if it could not start, keeps losing its pods, or keeps asking at once to be queued again. The pause
    doubles each time.
    """
    if not attempts or attempts[-1].end is None:
        return Requeue()
    last, end = attempts[-1], attempts[-1].end
    failed_starts = _in_a_row(attempts, lambda attempt: attempt.reason in _FAILED_STARTS)
    count = failed_starts or _in_a_row(attempts, _ended_early) - _FREE_DISRUPTIONS
    return Requeue(
        not_before=end + min(_FIRST_BACKOFF << (count - 1), _LAST_BACKOFF) if count > 0 else 0,
        recovers_until=(last.noticed or end) + RECOVERS_FOR if last.reason == Cause.DISRUPTED else 0,
        restrained=bool(last.evicted_by),
        in_line_since=back_in_line_at(attempts),
    )


def gave_way(attempts: Sequence[Attempt]) -> bool:
    """True if an opportunistic attempt of the run was evicted for another job, even one whose record was lost.

    Unless the run resumes, it then starts only under `safe`, so that it loses its work in that way only once.
    """
    return any(each.gave_way or (each.opportunistic and each.evicted_by) for each in attempts)


def after_start_timeout(attempts: Sequence[Attempt]) -> Phase:
    """The phase that follows if the open attempt's pods do not start in time: Queued, or Failed the last time."""
    before = _in_a_row(attempts, lambda attempt: attempt.reason == Cause.START_TIMEOUT)
    return Phase.FAILED if before + 1 >= START_TIMEOUTS else Phase.QUEUED


def was_misplaced(attempts: Sequence[Attempt]) -> bool:
    """True if the nodes chosen for this run keep failing it. Once may be a race for the resources.

    The job then has a rule that placement does not see, such as one that a webhook adds, and the same choice would
    fail for ever.
    """
    return sum(each.reason == Cause.UNSCHEDULABLE for each in attempts) >= 2


def _ended_early(attempt: Attempt) -> bool:
    """A job may itself drive its node into evicting it, or exit with 75 for ever. One that ran for long did neither."""
    return (attempt.end or 0) - attempt.start < _EARLY.get(attempt.reason, 0)


def _in_a_row(attempts: Sequence[Attempt], counts: Callable[[Attempt], bool]) -> int:
    """How many of the latest ended attempts count, up to the first that does not."""
    return len(list(takewhile(counts, (each for each in reversed(attempts) if each.end is not None))))
