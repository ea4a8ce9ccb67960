"""A third party's sort policies, written against release 0.1.0.

FROZEN: leave this file out of every rename and move. It stands for packages that users have installed and that we
cannot edit. If it stops working, fix the product.

It uses every name, method and field that the release's docs/scheduling.md gives for a policy.
"""

from reconciler.scheduling.policies import Candidate, SortPolicy, register, unregister


class Smallest(SortPolicy):
    """The least of a resource goes first, but a job that has waited for `patience` seconds goes before all others."""

    def __init__(self, resource: str = "nvidia.com/gpu", patience: int = 86400) -> None:
        if patience <= 0:
            raise ValueError("the sample needs some patience")
        self._resource, self._patience = resource, patience

    def key(self, job: Candidate, now: int):
        size = 0 if now >= self.changes_at(job) else job.requests.get(self._resource, 0)
        return size, -job.priority, job.id

    def backfill_key(self, job: Candidate, now: int):
        return job.time_limit is None, job.time_limit, super().backfill_key(job, now)

    def changes_at(self, job: Candidate):
        return job.first_seen + self._patience


register("sample-in-python", Smallest)
register("sample-withdrawn", Smallest)
unregister("sample-withdrawn")
