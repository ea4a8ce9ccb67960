"""The timeline with the true ends of jobs, and with what their owners did to them. It notes what becomes of each."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from math import inf

from reconciler.analysis.replay.terms import Site
from reconciler.analysis.replay.work import Stretch, stretches
from reconciler.analysis.timeline import Run, Timeline
from reconciler.model.phases import Cause, Phase, Reason
from reconciler.model.replays import ReplayJob, Scenario
from reconciler.model.stamps import Mark
from reconciler.model.views import Span
from reconciler.planning.lifecycle.attempts.requeue import Requeue
from reconciler.planning.lifecycle.attempts.resuming import used_up
from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.scheduler import schedule
from reconciler.scheduling.types import (
    Allocation,
    Awaited,
    NodeAssignment,
    Option,
    PendingJob,
    Upcoming,
    Wait,
)

_WITHDRAWN = Mark(Phase.TERMINATED, Cause.STOPPED)
_STILL_RUNS = Mark(Phase.RUNNING, "")


class _Event(IntEnum):
    """What happens to a job whatever the scheduler does. Events of one instant come in this order."""

    BEGIN = 0
    RELEASE = 1
    HOLD = 2
    WITHDRAW = 3


@dataclass(slots=True)
class Played:
    """How far one job has come."""

    job: ReplayJob
    work: list[Stretch]
    """What it has yet to do."""
    refusal: Wait | None
    """Why it will start no further attempt."""
    spans: list[Span] = field(default_factory=list)
    ending: Mark | None = None
    """How its run has ended."""
    last_mark: Mark | None = None
    """How its latest attempt has ended."""


class Playback(Timeline):
    """Iterate over it to play a scenario. The scheduler sees sizes and time limits, and never a true run time."""

    def __init__(self, scenario: Scenario, site: Site) -> None:
        self._scenario, self._site = scenario, site
        self.played: dict[str, Played] = {}
        self._requeued_as: dict[str, PendingJob] = {}
        """Each job that may start an attempt, as the scheduler first sees it."""
        self._agenda: list[tuple[int, _Event, str]] = []
        self._held: set[str] = set()
        self._parked: set[str] = set()
        """The held jobs that would otherwise be pending."""
        for job in scenario.jobs:
            options, refusal = site.terms[job.request]
            self.played[job.id] = Played(job, stretches(job), refusal)
            if options:
                self._requeued_as[job.id] = _as_pending(job, options)
            if options or job.underway:
                self._agenda += _events(job)
        heapq.heapify(self._agenda)
        self.left = sum(bool(each.job.underway) or not each.refusal for each in self.played.values())
        """How many jobs have yet to end, of those that can start."""
        super().__init__(site.empty, scenario.start, self._upcoming(), self._next_end, self._first_run)
        if scenario.until is not None:
            self._horizon = scenario.until - 1

    def __iter__(self) -> Iterator[list[Allocation]]:
        """The jobs that each pass starts. Once nothing more can happen, those that wait are given up."""
        while True:
            yield from super().__iter__()
            if self._scenario.until is not None or not (self.pending or self._parked):
                return
            for job_id, wait in self.waits().items():
                self.played[job_id].refusal = wait
                self._drop(job_id, None)

    def waits(self) -> dict[str, Wait]:
        """Why each job that is in line waits now."""
        running, pending = list(self.running.values()), list(self.pending.values())
        found = schedule(replace(self._state, allocations=running, pending=pending, past=self._past), self.now).waits
        waits = {job.id: found.get(job.id, Wait(Reason.NO_CAPACITY, "it has not had its turn")) for job in pending}
        return waits | dict.fromkeys(sorted(self._parked), Wait(Reason.JOB_HELD, "it was held, and never released"))

    def span_of(self, job: Allocation, end: int, *, evicted: bool = False) -> Span:
        """An attempt in seconds from the start of the replay."""
        zero, nodes = self._scenario.start, tuple(sorted({each.node for each in job.assignments}))
        return Span(job.queue, job.start - zero, end - zero, job.requests, evicted, job.flavor, nodes)

    def is_over(self, job_id: str) -> bool:
        """Whether the job has ended, or will never start."""
        played = self.played[job_id]
        return bool(played.ending or played.refusal) and job_id not in self.running

    def first_start(self, job_id: str) -> int | None:
        """The instant at which the job's first attempt started, if one has."""
        if spans := self.played[job_id].spans:
            return spans[0].start + self._scenario.start
        return self.running[job_id].start if job_id in self.running else None

    def next_time(self) -> float:
        """The next time at which anything happens."""
        return min((*self._next_times(), *self._departures().values()), default=inf)

    def outlook(self, known: Iterable[str], ends: Callable[[Allocation], int | None], max_preemptions: int) -> Timeline:
        """A forecast's timeline from now on, of the `known` jobs: those that have been submitted, and are not over."""
        ids = frozenset(known)
        later = sorted(ids - self.running.keys() - self.pending.keys() - self._held)
        arrivals = {job_id: time for time, job_id in self._arrivals} if later else {}
        groups = {group: group & ids for job_id in later for group in self.played[job_id].job.after}
        awaited = {group: Awaited(min(left), left) for group, left in groups.items() if left}
        upcoming = [
            Upcoming(job, arrivals.get(job.id, job.first_seen), tuple(filter(None, map(awaited.get, after))))
            for job, after in ((self._jobs[key], self.played[key].job.after) for key in later if key in self._jobs)
        ]
        running, pending = list(self.running.values()), list(self.pending.values())
        state = replace(self._state, allocations=running, pending=pending, past=self._past)
        return Timeline(state, self.now, upcoming, ends, self._run, max_preemptions)

    # What the timeline starts from

    def _upcoming(self) -> Iterator[Upcoming]:
        """The jobs that arrive. None waits for one that can never start."""
        takes_part = {key for key, each in self.played.items() if each.job.underway or not each.refusal}
        groups: dict[frozenset[str], Awaited] = {}
        for job_id, pending in self._requeued_as.items():
            job = self.played[job_id].job
            if job.underway:
                continue
            for ids in job.after:
                if ids not in groups:
                    known = ids & takes_part
                    groups[ids] = Awaited(min(known, default=""), known)
            yield Upcoming(pending, pending.first_seen, tuple(groups[ids] for ids in job.after if groups[ids].ids))

    def _first_run(self, job_id: str) -> Run:
        total_time = self.played[job_id].job.request.total_time
        return Run(if_requeued=self._requeued_as.get(job_id), total_time=total_time)

    # How attempts end

    def _own_end(self, job: Allocation) -> int | None:
        """When an attempt would end if nothing stopped it. None if that is beyond what is known."""
        played = self.played[job.id]
        seconds, mark = played.work[0]
        is_bounded = job.end is not None or played.job.withdrawn is not None or self._scenario.until is not None
        return None if mark is None and is_bounded else job.start + seconds

    def _next_end(self, job: Allocation) -> int | None:
        return min((end for end in (self._own_end(job), job.end) if end is not None), default=None)

    def _departures(self) -> dict[str, int]:
        """A job that has been told to stop takes its grace period, unless its work ends sooner."""
        return {key: min(time, self._own_end(self.running[key]) or time) for key, time in super()._departures().items()}

    def _run_out(self, job: Allocation) -> None:
        """Work that is done at the very time limit is done in time."""
        end = self._own_end(job)
        if end is not None and end <= self.now:
            mark = self.played[job.id].work[0].mark or _STILL_RUNS
            self._mark(job.id, mark)
            if mark.reason == Cause.TIME_LIMIT and job.end == self.now:
                # It was really stopped at this limit, by a pass that still saw its pods.
                self.running[job.id] = job.stopped(self.now)
            else:
                self._end(job)
        elif job.end is not None and job.end <= self.now:
            super()._run_out(job)

    def _end(self, job: Allocation) -> None:
        played, mark = self.played[job.id], self._run(job.id).mark
        assert mark is not None
        played.spans.append(self.span_of(job, self.now, evicted=mark.reason == Cause.EVICTED))
        played.last_mark, stretch = mark, played.work[0]
        if mark is stretch.mark:
            del played.work[0]
        elif job.resumes:
            played.work[0] = stretch._replace(seconds=max(1, stretch.seconds - (self.now - job.start)))
        super()._end(job)

    def _finish(self, job_id: str) -> None:
        played = self.played[job_id]
        mark, total_time = played.last_mark, played.job.request.total_time
        if mark and mark.phase is not Phase.QUEUED:
            played.ending = mark
        elif total_time and not played.refusal:
            played.ending = used_up(total_time)
        self.left -= 1
        super()._finish(job_id)

    # What owners did

    def _next_times(self) -> list[int]:
        times = super()._next_times()
        return [*times, self._agenda[0][0]] if self._agenda else times

    def _catch_up(self) -> None:
        super()._catch_up()
        if any(window.end <= self.now for window in self._state.windows):
            self._state = replace(self._state, windows=[each for each in self._state.windows if self.now < each.end])
        beginning = []
        while self._agenda and self._agenda[0][0] <= self.now:
            _, event, job_id = heapq.heappop(self._agenda)
            if event is _Event.BEGIN:
                beginning.append(self.played[job_id].job)
            elif event is _Event.HOLD:
                self._held.add(job_id)
                self._park(job_id)
            elif event is _Event.RELEASE:
                self._release(job_id)
            elif not self._has_ended(job_id):
                self._withdraw(job_id)
        if beginning:
            self._begin_unasked([job for job in beginning if not self._has_ended(job.id)])

    def _has_ended(self, job_id: str) -> bool:
        """Unlike `is_over`, it is false for a refused job whose attempt from before the start has yet to be played."""
        played = self.played[job_id]
        return bool(played.ending or (played.refusal and played.spans))

    def _arrive(self, job_id: str) -> None:
        if not self.played[job_id].ending:
            super()._arrive(job_id)
            self._park(job_id)

    def _requeue(self, job: PendingJob, terms: Requeue) -> None:
        super()._requeue(job, terms)
        self._park(job.id)

    def _park(self, job_id: str) -> None:
        """Take a job out of line if it is held."""
        if job_id in self._held and job_id in self.pending:
            del self.pending[job_id]
            self._parked.add(job_id)

    def _release(self, job_id: str) -> None:
        self._held.discard(job_id)
        if job_id in self._parked:
            self._parked.remove(job_id)
            self._arrive(job_id)

    def _withdraw(self, job_id: str) -> None:
        if job := self.running.get(job_id):
            self._mark(job_id, _WITHDRAWN)
            self._end(job)
        else:
            self._drop(job_id, _WITHDRAWN)

    def _drop(self, job_id: str, ending: Mark | None) -> None:
        """End the run of a job that waits, so that those which were to run after it go on."""
        self.pending.pop(job_id, None)
        self._parked.discard(job_id)
        self.played[job_id].last_mark = ending
        self._finish(job_id)

    def _begin_unasked(self, jobs: Sequence[ReplayJob]) -> None:
        """Start attempts that the scheduler has no say in. One that finds no nodes still counts for its queue."""
        index = self._state.capacity.node_index
        free = FreeResources(
            index, index.available, (each for job in self.running.values() for each in job.assignments)
        )
        # Those whose nodes are known come first, so that no other takes them.
        for job in sorted(jobs, key=lambda job: not (job.underway and job.underway.placement)):
            assert job.underway is not None
            option = self._site.running_option(job.id)
            # Its limit was set when it started, so a shorter one of today does not apply.
            if job.attempts and option.time_limit and job.attempts[0].seconds > option.time_limit + option.grace:
                option = option._replace(time_limit=None)
            assignments = _places(option, job.underway.placement or {}, free)
            free.take(assignments)
            allocation = Allocation.of_pending(_as_pending(job, (option,)), option, assignments, job.underway.since)
            self._begin(allocation._replace(opportunistic=job.underway.opportunistic))


def _as_pending(job: ReplayJob, options: tuple[Option, ...]) -> PendingJob:
    return PendingJob(
        id=job.id,
        options=options,
        priority=job.request.priority,
        first_seen=max(job.submit, job.not_before),
        preemptible=job.request.preemptible,
        parent=job.parent,
        max_parallel=job.max_parallel,
        user=job.user,
        safe_only=job.safe_only,
    )


def _events(job: ReplayJob) -> Iterator[tuple[int, _Event, str]]:
    if job.underway:
        yield job.underway.since, _Event.BEGIN, job.id
    for since, until in job.holds:
        if until is None or since < until:
            yield since, _Event.HOLD, job.id
        if until is not None and since < until:
            yield until, _Event.RELEASE, job.id
    if job.withdrawn is not None:
        yield job.withdrawn, _Event.WITHDRAW, job.id


def _places(
    option: Option, placement: Mapping[str, Mapping[str, int]], free: FreeResources
) -> tuple[NodeAssignment, ...]:
    """The nodes that the pods really had, if all of those still have room. Otherwise any that have, or none."""
    gang = option.gang
    real = tuple(
        NodeAssignment(node, demand.cost, pods, demand.role, demand.rules)
        for demand in gang.demands
        for node, pods in placement.get(demand.role, {}).items()
    )
    is_whole = sum(each.pods for each in real) == sum(demand.count for demand in gang.demands)
    return real if is_whole and free.holds(gang, real) else free.place(gang) or ()
