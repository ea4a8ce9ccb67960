"""`simulate` for a repository: the real reconciler on a simulated cluster, with records in memory, to the end.

A real reconciler tries a refused or unplaceable job for ever. Here such a job is held after a few tries, so that every
simulation ends and the others run to their end.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from pathlib import Path

from reconciler.cluster.simulated import default_objects
from reconciler.commands.simulate.endless import cut_short, last_time
from reconciler.commands.simulate.period import HORIZON, Period, period_of
from reconciler.commands.simulate.virtual_time import VirtualClock, instants
from reconciler.model.clusters import by_key
from reconciler.model.diagnostics import Diagnostic, warning
from reconciler.model.errors import Unreachable
from reconciler.model.objects import SIMULATE_SUBMIT, Manifest
from reconciler.model.phases import FINAL, Cause, Phase, Reason
from reconciler.model.plan import Plan
from reconciler.model.quantities import total
from reconciler.model.recorded_runs import asked_in
from reconciler.model.records import Attempt, Records, Summary
from reconciler.model.schedules import parse_time_name
from reconciler.model.specs import Specs
from reconciler.model.times import parse_duration
from reconciler.model.views import History, SimulatedJob, Span
from reconciler.planning.accounts.devices.claims import with_counted_devices
from reconciler.planning.lifecycle.attempts.observe import MAX_PODS
from reconciler.service.dry_runs.stored import Learnt, learnt_from_real_clusters
from reconciler.service.own_objects import own_objects
from reconciler.service.reconciler import Reconciler
from reconciler.service.records.store import RecordStore
from reconciler.service.specs.source import Source
from reconciler.service.state_file import load_state
from reconciler.service.target import Simulation

MAX_TRIES = 5

_NEVER_RAN = (Cause.UNSCHEDULABLE, Cause.START_TIMEOUT)
_OWNER = "simulation"


def simulate_repository(
    repo: str,
    ref: str | None,
    state: Path | None,
    progress_bar: Callable[[], AbstractContextManager[Callable[[int, int], None]]],
    *,
    start: str | None = None,
    until: str | None = None,
) -> History:
    """Run a repository's jobs to their end, on the cluster in the `state` file or else on the default one.

    The progress bar is opened once Git has been read, and is told how many jobs have ended, of how many. `start` and
    `until` are the flags of those names.
    """
    with closing(Source(repo, ref)) as source:
        source.fetch()
        specs, learnt = source.specs(Records()), learnt_from_real_clusters(source)
        objects = load_state(state) if state else default_objects()
        left_out = own_objects(objects, source, lambda: specs, _OWNER)
    period = period_of(start, until, objects)
    with progress_bar() as progress:
        run = _Run(specs, objects, left_out, learnt, period)
        for plan in run.plans():
            run.note(plan)
            ended = sum(row.phase in FINAL and row.id in specs.jobs for row in plan.jobs.values())
            progress(ended, len(specs.jobs))
            if ended == len(specs.jobs):
                break
        return run.history()


class _Arrivals:
    """A source that gives the specs as they would be in Git at each time.

    A job yet to come is frozen, so that others wait for it. `times` has the seconds after which each job is submitted.
    """

    outage = None

    def __init__(self, specs: Specs) -> None:
        # Finished workloads hold no resources. Keeping them would add timers to wait for, and work to every pass.
        queues = {name: replace(queue, keep_succeeded=0, keep_failed=0) for name, queue in specs.queues.items()}
        self._all = self._present = replace(specs, queues=queues)
        self._elapsed = 0
        self.times = {key: parse_duration(j.annotations.get(SIMULATE_SUBMIT, "0s")) for key, j in specs.jobs.items()}
        self.suspensions: dict[str, int] = {}
        """The seconds after which each template's schedule gets no further time."""

    def advance(self, elapsed: int) -> None:
        """Make present the jobs that are submitted within `elapsed` seconds of the start."""
        jobs, self._elapsed = self._all.jobs, elapsed
        coming = {key: job.file for key, job in jobs.items() if self.times[key] > elapsed}
        present = {key: job for key, job in jobs.items() if key not in coming}
        for key in (key for key, time in self.suspensions.items() if time <= elapsed and key in present):
            schedule = present[key].schedule
            present[key] = replace(present[key], schedule=schedule and replace(schedule, suspended=True))
        self._present = replace(self._all, jobs=present, frozen={**self._all.frozen, **coming})

    def hold(self, job_id: str) -> None:
        """Keep a job from being tried again."""
        jobs = self._all.jobs
        self._all = replace(self._all, jobs={**jobs, job_id: replace(jobs[job_id], state="held")})
        self.advance(self._elapsed)

    def specs(self, records: Records, generation: int = 0) -> Specs:
        return self._present

    def identity(self, recorded: Summary) -> Summary:
        return replace(recorded, installation=_OWNER)


class _Run:
    """One simulation: the cluster, the clock and the records, and the jobs that were given up."""

    def __init__(
        self, specs: Specs, objects: list[Manifest], left_out: list[Manifest], learnt: Learnt, period: Period
    ) -> None:
        self._specs, self._start, self._length = specs, period.start, period.length
        self._clock, self._store, self._source = VirtualClock(self._start), RecordStore(None), _Arrivals(specs)
        self._target = Simulation(objects, self._clock)
        self._target.left_out = left_out
        self._target.tolerating, self._pod_verdicts = learnt
        self._fleet = self._target.fleet(_OWNER, lambda: None)
        self._diagnostics: set[Diagnostic] = set(specs.diagnostics)
        self._refusals: dict[str, set[int]] = defaultdict(set)
        self._given_up: dict[str, str] = {}
        self._nodes: dict[str, set[str]] = defaultdict(set)
        """The nodes of each attempt that has more pods than its record lists, by the UID of its workload."""
        self._times_of_schedules: set[str] = set()
        """The ids of the jobs that were not declared as such."""
        if self._length == HORIZON:
            self._end_the_schedules()

    def _end_the_schedules(self) -> None:
        for key, job in self._specs.jobs.items():
            if job.schedule:
                last = last_time(job, self._start + self._source.times[key])
                self._source.suspensions[key] = last - self._start + 1
                self._diagnostics.add(cut_short(job, last))

    def plans(self) -> Iterator[Plan]:
        """The plan of each instant, from each submission on to the next."""
        reconciler = Reconciler(self._source, self._store, self._fleet, self._clock)
        reconciler.pod_verdicts = self._pod_verdicts
        changes = {0, *self._source.times.values(), *self._source.suspensions.values()}
        times = sorted(time for time in changes if time < self._length)
        for elapsed, following in zip(times, [*times[1:], self._length], strict=True):
            self._clock.now = self._start + elapsed
            self._source.advance(elapsed)
            for plan, failures in instants(reconciler, self._target, self._clock, self._start + following - 1):
                # A refusal concerns one job, and shows as its reason.
                if fatal := next((failure for failure in failures if isinstance(failure, Unreachable)), None):
                    raise fatal
                yield plan

    def note(self, plan: Plan) -> None:
        """Keep a plan's diagnostics, and give up the jobs that were refused or found no node too often."""
        self._diagnostics.update(plan.diagnostics)
        if plan.schedules:
            self._times_of_schedules |= plan.jobs.keys() - self._specs.jobs.keys()
        if any(row.reason in (Reason.REFUSED, Reason.NAME_CONFLICT) for row in plan.jobs.values()):
            for job_id, refusal in self._fleet.snapshot().refusals.items():
                self._refusals[job_id].add(refusal.until)
                if len(self._refusals[job_id]) >= MAX_TRIES:
                    self._give_up(job_id, refusal.reason, refusal.message)
        for job_id, record in self._store.records().live.items():
            unplaced = [attempt for attempt in record.attempts if attempt.reason == Cause.UNSCHEDULABLE]
            if len(unplaced) >= MAX_TRIES:
                self._give_up(job_id, Reason.UNSCHEDULABLE, unplaced[-1].message)
            if record.attempts and len(record.attempts[-1].pods) >= MAX_PODS:
                self._note_nodes(job_id)

    def history(self) -> History:
        nodes = with_counted_devices(self._fleet.snapshot(), by_key(self._specs.shared.clusters)).nodes
        capacity = total(node.allocatable for node in nodes if node.usable)
        times = filter(self._store.records().find, self._times_of_schedules)
        plain = (key for key, job in self._specs.jobs.items() if not job.schedule)
        jobs = [self._result(key) for key in sorted({*plain, *times})]
        until = self._length if self._length < HORIZON else None
        reservations = sorted(filter(None, self._specs.shared.reservations.values()), key=lambda each: each.start)
        diagnostics = sorted(self._diagnostics)
        return History(jobs, capacity, diagnostics, start=self._start, until=until, reservations=reservations)

    def _note_nodes(self, job_id: str) -> None:
        if workload := self._fleet.snapshot().workloads.get(job_id):
            self._nodes[workload.ref.uid].update(pod.node for pod in workload.pods)

    def _give_up(self, job_id: str, reason: str, why: str) -> None:
        record = self._store.records().find(job_id)
        key = record.time_of if record and record.time_of else job_id
        ids = self._specs.matrices.get(key, (key,))
        if job_id not in self._given_up and (job := self._specs.jobs.get(ids[0])):
            self._given_up[job_id] = reason
            for each in ids:
                self._source.hold(each)
            message = f"{job.parent or job_id}: the simulation gave it up after {MAX_TRIES} tries: {why}"
            self._diagnostics.add(warning(job.file, job.line, message))

    def _result(self, job_id: str) -> SimulatedJob:
        """What became of a job. Attempts whose pods never ran are left out."""
        record = self._store.records().find(job_id)
        time = parse_time_name(job_id) if record and record.time_of else None
        submit = time[1] - self._start if time else self._source.times[job_id]
        if record is None:
            reason = Reason.INVALID_SPEC if submit < self._length else ""
            spec = self._specs.jobs[job_id]
            user = spec.user or self._specs.default_user(spec)
            return SimulatedJob(job_id, spec.renderings[0].queue, Phase.QUEUED, submit, reason=reason, user=user)
        spans = [self._span(attempt) for attempt in record.attempts if attempt.reason not in _NEVER_RAN]
        asked, reason = asked_in(record.runs, record.run), self._given_up.get(job_id, record.reason)
        resumes = bool(asked and asked.total_time)
        return SimulatedJob(job_id, record.queue, record.phase, submit, spans, reason, record.user, resumes)

    def _span(self, attempt: Attempt) -> Span:
        """An attempt in seconds from the start. One that still runs ends with the simulation."""
        nodes = {pod.node for pod in attempt.pods} | self._nodes.get(attempt.uid, set())
        return Span(
            attempt.queue,
            attempt.start - self._start,
            self._length if attempt.end is None else attempt.end - self._start,
            attempt.requests,
            evicted=attempt.reason == Cause.EVICTED,
            flavor=attempt.flavor,
            nodes=tuple(sorted(nodes - {""})),
        )
