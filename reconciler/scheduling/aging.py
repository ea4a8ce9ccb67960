"""Aging: what a job gains by waiting, so that later jobs cannot pass it for ever."""

from bisect import bisect_right
from collections.abc import Sequence

from reconciler.model.queues import Queue
from reconciler.model.times import DAY, HOUR
from reconciler.scheduling.types import PendingJob

_WEEK = 7 * DAY
_MOST_WEEKS = 52
_FIRST_REVIEW = 2 * HOUR


def overdue_at(job: PendingJob, queue: Queue) -> int | None:
    """When the job will have waited for the queue's `reserveAfter`. None if that is `never`."""
    return None if queue.reserve_after is None else job.first_seen + queue.reserve_after


def is_overdue(job: PendingJob, queue: Queue, now: int) -> bool:
    """Whether the job has waited for the queue's `reserveAfter`."""
    due = overdue_at(job, queue)
    return due is not None and due <= now


def outranks_shares_at(job: PendingJob, first_seen: Sequence[int]) -> int:
    """When the first job of a queue goes before queues with lower shares. `first_seen` is of all its jobs, sorted.

    Later jobs of its own queue can keep that queue's share high for ever. One week is enough for a job that waits
    alone. Each job that came with it adds a week, or a long backlog would put an end to fair share.
    """
    came_with_it = bisect_right(first_seen, job.first_seen + _WEEK)
    return job.first_seen + _WEEK * min(came_with_it, _MOST_WEEKS)


def _last_review(job: PendingJob, now: int) -> int:
    """How long the job had waited at its latest review, or 0. Reviews come after 2 hours, 4 hours, 8 hours and so on.

    At each, the jobs with no limit that have run through half of the wait are taken for endless. Its reservation then
    avoids their nodes if it can. The intervals double, so that one of them is long enough for other nodes to empty.
    """
    periods = (now - job.first_seen) // _FIRST_REVIEW
    return _FIRST_REVIEW << (periods.bit_length() - 1) if periods > 0 else 0


def next_review_at(job: PendingJob, now: int) -> int:
    """When the job's next review is. `_last_review` says what a review is."""
    return job.first_seen + (2 * _last_review(job, now) or _FIRST_REVIEW)


def seems_endless(start: int, job: PendingJob, now: int) -> bool:
    """Whether a waiting job gives up on the end of one that started at `start` and has no time limit."""
    waited = _last_review(job, now)
    return waited > 0 and start <= job.first_seen + waited // 2
