"""The scheduler run forward in time, for the forecast and for traces.

It uses the real scheduler and the real requeue policy, and simulates only the cluster: pods start at once, and those
that are told to stop take the whole grace period that they state.
"""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from math import inf
from typing import NamedTuple

from reconciler.model.phases import Cause, Phase
from reconciler.model.plan import ForeseenAttempt
from reconciler.model.records import Attempt, PastUse
from reconciler.model.stamps import Mark
from reconciler.model.times import DAY
from reconciler.planning.lifecycle.attempts.causes import time_limit_mark
from reconciler.planning.lifecycle.attempts.requeue import Requeue, after_attempt, ended, gave_way
from reconciler.planning.lifecycle.attempts.resuming import at_time_limit, time_used
from reconciler.scheduling.ledger import Ledger
from reconciler.scheduling.ordering.fair_share import with_attempt
from reconciler.scheduling.ordering.within_queue import OrderCache
from reconciler.scheduling.placement.capacity import Capacity
from reconciler.scheduling.reservations.displacement import displacements, next_review, with_evictions
from reconciler.scheduling.scheduler import SchedulingCycle
from reconciler.scheduling.types import Allocation, Awaited, PendingJob, Preemption, Schedule, SchedulerInput, Upcoming

_SUCCEEDED = Mark(Phase.SUCCEEDED, "")
_LOOKS_AHEAD = 36_500 * DAY
"""A time limit that ends later than this is one that somebody wrote to have none."""


class Run(NamedTuple):
    """What the requeue policy needs to know of a job's present run."""

    attempts: tuple[Attempt, ...] = ()
    retries: int = 0
    mark: Mark | None = None
    """How its open attempt ends, if that is decided."""
    if_requeued: PendingJob | None = None
    """For a job that runs, what it would ask for next. None if it could not start again."""
    total_time: int | None = None
    """If it resumes, what its attempts may add up to."""
    awaits_release: bool = False
    """It is held or paused, so a further attempt does not start, and its run does not end either."""
    is_session: bool = False
    """It is never queued again once it has run."""


def _with_time_left(job: PendingJob, left: int) -> PendingJob:
    """A job that resumes, with no limit above what is left of its total time."""
    options = tuple(option._replace(time_limit=min(option.time_limit or left, left)) for option in job.options)
    return job._replace(options=options)


class _Dependents:
    """Counts down what each upcoming job waits for, so that a job's end touches only those that it concerns."""

    def __init__(self) -> None:
        self._groups_of: dict[str, list[Awaited]] = {}
        """The groups that each awaited job is in."""
        self._jobs_left: dict[Awaited, int] = {}
        self._waiting: dict[Awaited, list[tuple[int, str]]] = {}
        """The earliest time and the id of each job that waits for a group."""
        self._groups_left: dict[str, int] = {}

    def add(self, job_id: str, not_before: int, after: tuple[Awaited, ...]) -> None:
        self._groups_left[job_id] = len(after)
        for group in after:
            if group not in self._waiting:
                self._waiting[group], self._jobs_left[group] = [], len(group.ids)
                for member in group.ids:
                    self._groups_of.setdefault(member, []).append(group)
            self._waiting[group].append((not_before, job_id))

    def finish(self, job_id: str) -> list[tuple[int, str]]:
        """Note that a job's run is over. Returns the earliest time and the id of each job that this sets free."""
        free = []
        for group in self._groups_of.pop(job_id, ()):
            self._jobs_left[group] -= 1
            if not self._jobs_left[group]:
                for not_before, other in self._waiting[group]:
                    self._groups_left[other] -= 1
                    if not self._groups_left[other]:
                        free.append((not_before, other))
        return free


class Timeline:
    """Iterate over it to get the jobs that each pass starts, until nothing more can happen."""

    def __init__(
        self,
        state: SchedulerInput,
        now: int,
        upcoming: Iterable[Upcoming],
        ends: Callable[[Allocation], int | None],
        run_of: Callable[[str], Run] = lambda _: Run(),
        max_preemptions: float = inf,
    ) -> None:
        """`ends` says when a job really ends, which the scheduler does not know. `run_of` gives a job's past.

        Once one pass has `max_preemptions`, it `is_cut`. It then follows only the jobs that have evicted others, since
        those go before all the rest.
        """
        self._max_preemptions, self.is_cut = max_preemptions, False
        self.now, self._state, self._ends, self._run_of = now, state, ends, run_of
        self._horizon = now + _LOOKS_AHEAD
        self.last_work = 0
        """What the latest pass has cost, in the unit of `SchedulingCycle.work`."""
        self.running: dict[str, Allocation] = {}
        self.pending = {job.id: job for job in state.pending}
        self._jobs, self._past = dict(self.pending), dict(state.past)
        self._runs: dict[str, Run] = {}
        """The runs that the simulation has changed."""
        self._endings: list[tuple[int, str, int]] = []
        """A heap of the time, the id and the start of each attempt whose end is known."""
        self._arrivals: list[tuple[int, str]] = []
        """A heap of the time at which each upcoming job becomes pending, and its id."""
        self._dependents = _Dependents()
        self._unpushed: set[str] = set()
        """The jobs that have just been requeued. They keep their turn, and start only once the passes have settled."""
        self._just_started: set[str] = set()
        self._orders, self._ledger = OrderCache(), Ledger(state.capacity.node_index, state.tree)
        self._wake_at: int | None = None
        self._review_at: int | None = None
        """When a reservation may next evict a job."""
        for job, not_before, after in upcoming:
            self._jobs[job.id] = job
            if after:
                self._dependents.add(job.id, not_before, after)
            else:
                heapq.heappush(self._arrivals, (not_before, job.id))
        self._insisting = {job.id: until for job in self._jobs.values() if (until := job.insists_until)}
        self._restrained = {job.id for job in self._jobs.values() if not job.may_preempt}
        for allocation in state.allocations:
            self._begin(allocation)

    def __iter__(self) -> Iterator[list[Allocation]]:
        return self.before(inf)

    def before(self, end: float) -> Iterator[list[Allocation]]:
        """The jobs that each pass starts. No pass is made at `end` or later."""
        while self.now < end:
            self._catch_up()
            started, has_acted = self._pass()
            yield started
            if has_acted:
                continue
            # On a cluster, too, passes go on while outcomes are pushed and while pods stop.
            if self._unpushed:
                self._unpushed.clear()
                continue
            departures = self._departures().values()
            times = [*self._next_times(), *departures]
            if not times or min(times) > self._horizon:
                return
            if all(time > self.now for time in departures):
                self.now = max(self.now, min(times))
                self._just_started.clear()
            for job_id, time in self._departures().items():
                if time <= self.now:
                    self._end(self.running[job_id])

    def evicted_for(self, ids: Collection[str]) -> tuple[str, ...]:
        """The ids of the jobs that have been evicted for any of these since the timeline began, sorted."""
        found = []
        for job_id, run in self._runs.items():
            ended_before = sum(attempt.end is not None for attempt in self._run_of(job_id).attempts)
            evictors = [run.mark.by if run.mark else "", *(each.evicted_by for each in run.attempts[ended_before:])]
            if any(each in ids for each in evictors):
                found.append(job_id)
        return tuple(sorted(found))

    def attempts(self) -> dict[str, list[ForeseenAttempt]]:
        """The attempts of each job that have ended since the timeline began, and then the one that it still runs."""
        found: dict[str, list[ForeseenAttempt]] = {}
        for job_id, run in self._runs.items():
            ended_before = sum(attempt.end is not None for attempt in self._run_of(job_id).attempts)
            found[job_id] = [
                ForeseenAttempt(each.queue, each.start, each.end, each.reason == Cause.EVICTED, each.evicted_by)
                for each in run.attempts[ended_before:]
                if each.end is not None
            ]
        for job in self.running.values():
            attempt = ForeseenAttempt(job.queue, job.start, job.end)
            if job.terminating and (mark := self._run(job.id).mark):
                attempt = attempt._replace(evicted=mark.reason == Cause.EVICTED, evicted_by=mark.by)
            found.setdefault(job.id, []).append(attempt)
        return found

    def _next_times(self) -> list[int]:
        """The next time of each kind at which something happens, other than that a terminating job is gone."""
        times = [events[0][0] for events in (self._endings, self._arrivals) if events]
        times += self._node_changes()
        times += (time for time in (self._wake_at, self._review_at) if time is not None)
        return times

    def _departures(self) -> dict[str, int]:
        """When each terminating job will be gone."""
        return {job.id: job.gone_by(self.now) or self.now for job in self.running.values() if job.terminating}

    def _node_changes(self) -> list[int]:
        """When a node leaves quarantine, or a job stops insisting on other nodes, for as long as any job waits."""
        if not self.pending:
            return []
        return [*self._state.capacity.node_index.quarantined.values(), *self._insisting.values()]

    def _open_nodes(self) -> None:
        """End the quarantines, and the jobs' insistence on other nodes, whose time has come."""
        index = self._state.capacity.node_index
        if any(until <= self.now for until in index.quarantined.values()):
            self._state = replace(self._state, capacity=Capacity(index.at(self.now)))
            self._ledger = Ledger(self._state.capacity.node_index, self._state.tree)
        for job_id in [job_id for job_id, until in self._insisting.items() if until <= self.now]:
            del self._insisting[job_id]
            for jobs in (self._jobs, self.pending):
                if job_id in jobs:
                    jobs[job_id] = jobs[job_id].no_longer_insisting()

    def _catch_up(self) -> None:
        """Let the attempts end, and the upcoming jobs arrive, whose time has come."""
        self._open_nodes()
        while self._endings and self._endings[0][0] <= self.now:
            _, job_id, start = heapq.heappop(self._endings)
            job = self.running.get(job_id)
            if job and job.start == start and not job.terminating:
                self._run_out(job)
        while self._arrivals and self._arrivals[0][0] <= self.now:
            self._arrive(heapq.heappop(self._arrivals)[1])

    def _run_out(self, job: Allocation) -> None:
        """The time has come that `ends` gave for an attempt. If that is its limit, its pods are told to stop."""
        if job.end is not None and job.end <= self.now:
            run, limit = self._run(job.id), job.end - job.start
            self._mark(job.id, at_time_limit(time_limit_mark(limit), limit, run.attempts, run.total_time))
            # The pass that stops a job still sees its pods, so others may start before it is back in line.
            if job.grace or job.resumes:
                self.running[job.id] = job.stopped(job.end)
                return
        self._end(job)

    def _arrive(self, job_id: str) -> None:
        self.pending[job_id] = self._jobs[job_id]

    def _pass(self) -> tuple[list[Allocation], bool]:
        """One scheduling cycle. Returns the jobs that it starts, and whether it starts or preempts any."""
        if self.is_cut:
            self.pending = {job.id: job for job in self.pending.values() if job.has_preempted}
        running, pending = list(self.running.values()), list(self.pending.values())
        state = SchedulerInput(
            self._state.tree, self._state.capacity, running, pending, self._past, self._state.windows
        )
        if state.windows:
            state = self._clear_the_way(state)
        result, self.last_work = Schedule(), 1 + len(pending) + len(running)
        if pending:
            cycle = SchedulingCycle(state, self.now, self._orders, self._ledger)
            result = cycle.run(self._has_preempted_enough)
            self.last_work += cycle.work
        self.is_cut |= self._has_preempted_enough(result.preemptions)
        self._wake_at = result.wake_at
        started = [each.allocation(self.now) for each in result.admissions if each.job.id not in self._unpushed]
        for job in started:
            del self.pending[job.id]
            self._just_started.add(job.id)
            self._begin(job)
        self.pending |= {job.id: job for job in result.nominated}
        for admission, victims in result.preemptions:
            for victim in victims:
                # A job that was created in this very instant has no running pod to wait for.
                grace = 0 if victim.id in self._just_started else victim.grace
                self.running[victim.id] = victim.stopped(self.now)._replace(grace=grace)
                self._mark(victim.id, Mark(Phase.QUEUED, Cause.EVICTED, by=admission.job.id))
        return started, bool(started or result.preemptions)

    def _has_preempted_enough(self, preemptions: Sequence[Preemption]) -> bool:
        return len(preemptions) >= self._max_preemptions

    def _clear_the_way(self, state: SchedulerInput) -> SchedulerInput:
        """Evict the jobs whose time has come because of a reservation, and note when the next is due."""
        found = displacements(state, self.now)
        for job, _, at in found:
            if at == self.now:
                self.running[job.id] = job.stopped(at)
                self._mark(job.id, Mark(Phase.QUEUED, Cause.EVICTED))
        self._review_at = next_review(state.windows, found, self.now)
        return with_evictions(state, found, self.now)

    def _run(self, job_id: str) -> Run:
        return self._runs.get(job_id) or self._run_of(job_id)

    def _mark(self, job_id: str, mark: Mark) -> None:
        self._runs[job_id] = self._run(job_id)._replace(mark=mark)

    def _begin(self, job: Allocation) -> None:
        self.running[job.id] = job
        end = None if job.terminating else self._ends(job)
        if end is not None:
            heapq.heappush(self._endings, (end, job.id, job.start))

    def _end(self, job: Allocation) -> None:
        """The job's pods are gone. An attempt that nothing has marked has succeeded."""
        del self.running[job.id]
        past = self._past.get(job.queue, PastUse())
        self._past[job.queue] = with_attempt(past, job.requests, job.start, self.now, job.flavor, job.user)
        run = self._run(job.id)
        mark, again = run.mark or _SUCCEEDED, self._jobs.get(job.id) or run.if_requeued
        earlier = tuple(attempt for attempt in run.attempts if attempt.end is not None)
        simulated = Attempt(1, earlier[-1].number + 1 if earlier else 1, job.queue, job.start)
        simulated = replace(
            simulated, time_limit=job.end - job.start if job.end else None, opportunistic=job.opportunistic
        )
        attempt = next((each for each in run.attempts if each.end is None), simulated)
        attempts = (*earlier, ended(attempt, mark, self.now))
        self._runs[job.id] = run._replace(attempts=attempts, mark=None)
        terms = after_attempt(attempts, mark, run.retries)
        if run.total_time and time_used(attempts) >= run.total_time:
            terms = None
        elif again and run.total_time:
            again = _with_time_left(again, run.total_time - time_used(attempts))
        elif again and gave_way(attempts):
            again = again._replace(safe_only=True)
        if terms and again and not run.is_session:
            self._requeue(again, terms)
        elif not (terms and run.awaits_release):
            self._finish(job.id)

    def _requeue(self, job: PendingJob, terms: Requeue) -> None:
        job = job._replace(may_preempt=not terms.restrained, has_preempted=False, recovers_until=terms.recovers_until)
        job = self._jobs[job.id] = job._replace(first_seen=max(job.first_seen, terms.in_line_since))
        if terms.restrained:
            self._restrained.add(job.id)
        if self.now < terms.not_before:
            heapq.heappush(self._arrivals, (terms.not_before, job.id))
        else:
            self.pending[job.id] = job
            self._unpushed.add(job.id)

    def _finish(self, job_id: str) -> None:
        """A run is over. That lets victims preempt again, and the jobs that were to run after it arrive."""
        for jobs in (self._jobs, self.pending):
            for other in self._restrained & jobs.keys():
                jobs[other] = jobs[other]._replace(may_preempt=True)
        self._restrained.clear()
        for arrival in self._dependents.finish(job_id):
            heapq.heappush(self._arrivals, arrival)
