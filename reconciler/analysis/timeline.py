"""The scheduler run forward in time, for the forecast and for traces.

Pods start at once. Those that are told to stop take the whole grace period that they state.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping

from reconciler.model.records import PastUse
from reconciler.scheduling.ordering.fair_share import with_attempt
from reconciler.scheduling.ordering.within_queue import OrderCache
from reconciler.scheduling.scheduler import SchedulingCycle
from reconciler.scheduling.types import Allocation, PendingJob, Schedule, SchedulerInput, Upcoming


class Timeline:
    def __init__(
        self,
        state: SchedulerInput,
        now: int,
        upcoming: Iterable[Upcoming],
        requeues: Mapping[str, PendingJob],
        ends: Callable[[Allocation], int | None],
    ) -> None:
        """`requeues` has the running jobs as they would wait after an eviction. `ends` says when one really ends."""
        self.now, self._state, self._ends = now, state, ends
        self.running: dict[str, Allocation] = {}
        self.waiting = {job.id: job for job in state.pending}
        self._jobs, self._past = {**requeues, **self.waiting}, dict(state.past)
        self._endings: list[tuple[int, str, int]] = []
        self._arrivals: list[tuple[int, str]] = []
        self._dependent: dict[str, tuple[int, set[str]]] = {}
        self._restrained = {job.id for job in state.pending if not job.may_preempt}
        self._unpushed: set[str] = set()
        """Victims that have just left. They keep their turn, and start only once the passes have settled."""
        self._expired: set[str] = set()
        """Jobs that are leaving because they have reached their time limits."""
        self._just_started: set[str] = set()
        self._orders = OrderCache()
        self._wake_at: int | None = None
        for job, not_before, after in upcoming:
            self._jobs[job.id] = job
            if after:
                self._dependent[job.id] = not_before, set(after)
            else:
                heapq.heappush(self._arrivals, (not_before, job.id))
        for running in state.allocations:
            self._begin(running)

    def __iter__(self) -> Iterator[list[Allocation]]:
        """The jobs that each pass starts, until nothing more can happen."""
        while True:
            self._catch_up()
            started, changed = self._pass()
            yield started
            if changed or self._push() or self._see_off():
                continue
            times = [events[0][0] for events in (self._endings, self._arrivals) if events]
            times += self._departures().values()
            if not (times := times if self._wake_at is None else [*times, self._wake_at]):
                return
            self.now = max(self.now, min(times))
            self._just_started.clear()
            self._see_off()

    def _push(self) -> bool:
        pushed, self._unpushed = self._unpushed, set()
        return bool(pushed)

    def _see_off(self) -> bool:
        """Jobs leave only once the passes have settled: on a cluster, too, passes go on while pods stop."""
        gone = [job_id for job_id, time in self._departures().items() if time <= self.now]
        for job_id in gone:
            self._leave(job_id)
        return bool(gone)

    def _departures(self) -> dict[str, int]:
        """When each job that is leaving will be gone."""
        return {job.id: job.gone_by(self.now) or self.now for job in self.running.values() if job.terminating}

    def _leave(self, job_id: str) -> None:
        self._end(self.running[job_id], requeue=job_id in self._jobs and job_id not in self._expired)
        self._expired.discard(job_id)

    def _catch_up(self) -> None:
        while self._endings and self._endings[0][0] <= self.now:
            _, job_id, start = heapq.heappop(self._endings)
            job = self.running.get(job_id)
            if job is None or job.start != start or job.terminating:
                continue
            if job.grace and job.end is not None and job.end <= self.now:
                self.running[job_id] = job._replace(terminating=True)
                self._expired.add(job_id)
            else:
                self._end(job, requeue=False)
        while self._arrivals and self._arrivals[0][0] <= self.now:
            job_id = heapq.heappop(self._arrivals)[1]
            self.waiting[job_id] = self._jobs[job_id]

    def _pass(self) -> tuple[list[Allocation], bool]:
        running, waiting = list(self.running.values()), list(self.waiting.values())
        state = SchedulerInput(self._state.tree, self._state.capacity, running, waiting, self._past)
        result = SchedulingCycle(state, self.now, self._orders).run() if waiting else Schedule()
        self._wake_at = result.wake_at
        started = [
            admission.allocation(self.now) for admission in result.admissions if admission.job.id not in self._unpushed
        ]
        for job in started:
            del self.waiting[job.id]
            self._just_started.add(job.id)
            self._begin(job)
        for admission, victims in result.preemptions:
            self.waiting[admission.job.id] = admission.job._replace(has_preempted=True)
            for victim in victims:
                # One that was created in this very instant has no running pod to wait for.
                grace = 0 if victim.id in self._just_started else victim.grace
                self.running[victim.id] = victim.stopped(self.now)._replace(grace=grace)
        return started, bool(started or result.preemptions)

    def _begin(self, job: Allocation) -> None:
        if job.terminating:
            self.running[job.id] = job.stopped(self.now) if job.end is None else job
            return
        self.running[job.id] = job
        if (end := self._ends(job)) is not None:
            heapq.heappush(self._endings, (end, job.id, job.start))

    def _end(self, job: Allocation, *, requeue: bool) -> None:
        del self.running[job.id]
        self._past[job.queue] = with_attempt(self._past.get(job.queue, PastUse()), job.requests, job.start, self.now)
        if requeue:
            self.waiting[job.id] = self._jobs[job.id]._replace(may_preempt=False, has_preempted=False)
            self._restrained.add(job.id)
            self._unpushed.add(job.id)
            return
        for job_id in self._restrained & self.waiting.keys():
            self.waiting[job_id] = self.waiting[job_id]._replace(may_preempt=True)
        self._restrained.clear()
        for job_id, (not_before, after) in list(self._dependent.items()):
            after.discard(job.id)
            if not after:
                del self._dependent[job_id]
                heapq.heappush(self._arrivals, (not_before, job_id))
