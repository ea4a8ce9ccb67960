"""What a job has to get done in a replay, as told by its real attempts."""

from typing import NamedTuple

from reconciler.model.phases import Cause, Phase
from reconciler.model.replays import RealAttempt, ReplayJob
from reconciler.model.stamps import Mark


class Stretch(NamedTuple):
    """Work that ends by itself, in a success, a failure or a disruption, however the job is scheduled."""

    seconds: int
    mark: Mark | None
    """How it ends. With None that is not known, and `seconds` is only what it takes at least."""


def stretches(job: ReplayJob) -> list[Stretch]:
    """The job's work in order. Every stretch but the last sends the job back to its queue."""
    resumes = job.request.total_time is not None
    found: list[Stretch] = []
    saved = 0
    for number, attempt in enumerate(job.attempts, 1):
        if _was_cut_off(attempt):
            saved += attempt.seconds if resumes else 0
            continue
        seconds, saved = saved + attempt.seconds, 0
        if attempt.outcome is None:
            return [*found, Stretch(seconds, None)]
        if number == len(job.attempts) and job.withdrawn is None:
            return [*found, Stretch(seconds, Mark(attempt.outcome, attempt.reason))]
        found.append(Stretch(seconds, Mark(Phase.QUEUED, attempt.reason)))
    return [*found, Stretch(saved, None)]


def _was_cut_off(attempt: RealAttempt) -> bool:
    """Whether the scheduler ended the attempt, and the job went back to its queue."""
    return attempt.reason == Cause.EVICTED or (attempt.reason, attempt.outcome) == (Cause.TIME_LIMIT, Phase.TERMINATED)
