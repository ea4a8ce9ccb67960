"""The gate for a matrix's `maxParallel`: how many of its trials may hold resources at once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import ClassVar

from reconciler.model.phases import Reason
from reconciler.model.reasons import AT_MAX_PARALLEL
from reconciler.model.records import PastUse
from reconciler.scheduling.quota import QuotaTree
from reconciler.scheduling.types import Allocation, Option, PendingJob, Refusal, Wait


class MaxParallel:
    """Counts the trials of each matrix. A terminating trial counts until its pods are gone."""

    job_fields: ClassVar[tuple[str, ...]] = ("parent",)
    """The trials of one matrix all have the same `max_parallel`."""

    def __init__(self, tree: QuotaTree, allocations: Sequence[Allocation], past: Mapping[str, PastUse], now: int):
        self._trials: defaultdict[str, list[Allocation]] = defaultdict(list)
        for allocation in allocations:
            self._trials[allocation.parent].append(allocation)

    def refusal(self, job: PendingJob, option: Option) -> Refusal | None:
        if self._is_full(job):
            return lambda: Wait(
                Reason.QUOTA_EXCEEDED,
                f"{AT_MAX_PARALLEL} of {job.max_parallel}, so it waits for a trial of {job.parent} to end",
            )
        return None

    def add(self, allocation: Allocation) -> None:
        self._trials[allocation.parent].append(allocation)

    def opens_at(self) -> None:
        """Never: only the end of a trial opens this gate."""

    def holders(self, job: PendingJob, reason: str) -> list[Allocation] | None:
        return self._trials[job.parent] if self._is_full(job) else None

    def _is_full(self, job: PendingJob) -> bool:
        return job.max_parallel is not None and len(self._trials[job.parent]) >= job.max_parallel
