"""The ends of jobs for the second forecast, which goes by learnt run times where the first goes by time limits.

The scheduler still sees only the limits, as it will in the real loop. Jobs merely end sooner than it has to assume.
"""

from collections.abc import Callable, Mapping

from reconciler.model.run_times import Predictor, Traits
from reconciler.model.users import user_key
from reconciler.scheduling.types import Allocation


def traits_of(job: Allocation, job_id: str, user: str) -> Traits:
    """The traits of an attempt. A replay knows a job's real id and user better than its scheduler does."""
    limit = None if job.end is None else job.end - job.start
    return Traits.of(job_id, job.parent, job.queue, user_key(user), limit, job.requests)


class LikelyEnds:
    """Tells a timeline when each attempt ends, and afterwards which of the starts owe anything to what was learnt."""

    def __init__(self, predictor: Predictor, now: int, traits: Callable[[Allocation], Traits | None]) -> None:
        """`traits` gives None for a job of which nothing is to be predicted."""
        self._predictor, self._now, self._traits = predictor, now, traits
        self._learnt_ends: set[int] = set()
        """The times at which attempts with a predicted run time free their resources."""

    def __call__(self, job: Allocation) -> int | None:
        traits = self._traits(job)
        seconds = self._predictor.seconds(traits, max(0, self._now - job.start)) if traits else None
        if seconds is None:
            return job.end
        if job.end is not None and job.end <= job.start + seconds:
            self._learnt_ends.add(job.end + job.grace)
            return job.end
        self._learnt_ends.add(job.start + seconds)
        return job.start + seconds

    def informed(self, likely: Mapping[str, int], expected: Mapping[str, int]) -> dict[str, int]:
        """The likely starts, without those that only repeat what the time limits say."""
        if not self._learnt_ends:
            return {}
        first = min(self._learnt_ends)
        return {
            job_id: start
            for job_id, start in likely.items()
            if start in self._learnt_ends or (start > first and start != expected.get(job_id))
        }
