"""The gate for a queue's `perUser`: how much one user may hold at once, in that queue and all below it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from reconciler.model.phases import Reason
from reconciler.model.quantities import Resources, add_into, describe, format_quantity
from reconciler.model.queues import PerUser
from reconciler.model.records import PastUse
from reconciler.model.users import user_key
from reconciler.scheduling.quota import QuotaTree, excess
from reconciler.scheduling.types import Allocation, Option, PendingJob, Refusal, Wait


@dataclass(slots=True)
class _Held:
    """The jobs of one user under one queue, and the sum of their requests."""

    jobs: list[Allocation] = field(default_factory=list)
    amounts: dict[str, int] = field(default_factory=dict)


class _Overrun(NamedTuple):
    """One queue's `perUser` that a job would go over."""

    queue: str
    limit: PerUser
    user: str
    requests: Resources
    held: _Held

    def wait(self) -> Wait:
        if resource := excess(self.limit.max, self.held.amounts, self.requests):
            used, most = (
                format_quantity(resource, each.get(resource, 0)) for each in (self.held.amounts, self.limit.max)
            )
            message = (
                f"it needs {describe(resource, self.requests[resource])}, and user {self.user} uses {used} "
                f"of the perUser max {most} in queue {self.queue}"
            )
        else:
            message = (
                f"user {self.user} runs {len(self.held.jobs)} of the perUser maxJobs {self.limit.max_jobs} "
                f"in queue {self.queue}"
            )
        return Wait(Reason.QUOTA_EXCEEDED, message)


class UserLimits:
    """Counts the jobs of each known user. A terminating job counts until its pods are gone."""

    job_fields: ClassVar[tuple[str, ...]] = ("user",)

    def __init__(self, tree: QuotaTree, allocations: Sequence[Allocation], past: Mapping[str, PastUse], now: int):
        self._limits: dict[str, list[tuple[str, PerUser]]] = {}
        """For each queue that has any, the `perUser` of it and of those above it, each with that queue's name."""
        self._held: dict[tuple[str, str], _Held] = {}
        """By the name of a queue that states a `perUser`, and by the user's key."""
        if any(queue.per_user for queue in tree.queues.values()):
            for name in tree.queues:
                if limits := [(queue.name, queue.per_user) for queue in tree.chain(name) if queue.per_user]:
                    self._limits[name] = limits
            for allocation in allocations:
                self.add(allocation)

    def refusal(self, job: PendingJob, option: Option) -> Refusal | None:
        overrun = self._overrun(job, option) if option.queue in self._limits else None
        return overrun.wait if overrun else None

    def add(self, allocation: Allocation) -> None:
        if allocation.user:
            for queue, _ in self._limits.get(allocation.queue, ()):
                held = self._held.setdefault((queue, user_key(allocation.user)), _Held())
                held.jobs.append(allocation)
                add_into(held.amounts, allocation.requests)

    def opens_at(self) -> None:
        """Never: only the end of one of the user's jobs opens this gate."""

    def holders(self, job: PendingJob, reason: str) -> list[Allocation] | None:
        """The user's own jobs under the limits that keep this one out, if that is what it waits for."""
        overruns = [self._overrun(job, option) for option in job.options]
        if reason != Reason.QUOTA_EXCEEDED or not overruns[0]:
            return None
        return [allocation for overrun in overruns if overrun for allocation in overrun.held.jobs]

    def _overrun(self, job: PendingJob, option: Option) -> _Overrun | None:
        """The nearest limit that the job would go over. One that is too large by itself never gets this far."""
        key, requests = user_key(job.user), option.gang.requests
        for queue, limit in self._limits.get(option.queue, ()):
            held = self._held.get((queue, key))
            if held and is_over(limit, len(held.jobs), held.amounts, requests):
                return _Overrun(queue, limit, job.user, requests, held)
        return None


def is_over(limit: PerUser, jobs: int, used: Resources, requests: Resources) -> bool:
    """Whether a further job with these requests takes a user over the limit, who has this many jobs and this use."""
    return (limit.max_jobs is not None and jobs >= limit.max_jobs) or excess(limit.max, used, requests) is not None
