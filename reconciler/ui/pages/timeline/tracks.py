"""Each job's life as stretches of time: the past from its record, and the future from the forecast."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from math import inf
from typing import Literal, NamedTuple

from reconciler.model.absence import why_no_start
from reconciler.model.phases import FINAL, Action, Cause, Phase
from reconciler.model.plan import Estimate, ForeseenAttempt, JobPlan, row_of
from reconciler.model.quantities import Resources
from reconciler.model.records import Attempt, Record, spans
from reconciler.model.reservations import FOREVER
from reconciler.scheduling.types import Allocation
from reconciler.ui.history import History
from reconciler.ui.reading import Reading

Kind = Literal["waited", "ran", "runs", "may-run", "waits", "expected"]
State = Literal["ended", "running", "waiting"]
WAITS = ("waited", "waits")
"""The kinds of stretch in which a job holds nothing."""


class Stretch(NamedTuple):
    """A time in which a job waits, or holds the same resources in the same queue."""

    kind: Kind
    start: int
    end: int
    """`FOREVER` if it is not known."""
    queue: str
    requests: Resources
    ending: str = ""
    """How the attempt ends with it: succeeded, failed, evicted, stopped, or nothing if it goes on or nobody knows."""
    evicted_by: str = ""


class Track(NamedTuple):
    """One job on the timeline."""

    row: JobPlan
    family: str
    """The id of its schedule, or else of its matrix, if it has either."""
    is_scheduled: bool
    stretches: Sequence[Stretch]
    estimate: Estimate | None = None
    limit: int | None = None
    """If it runs, when its time limit ends it."""

    @property
    def id(self) -> str:
        return self.row.id

    @property
    def state(self) -> State:
        if self.row.phase in FINAL:
            return "ended"
        return "waiting" if self.row.phase is Phase.QUEUED else "running"

    @property
    def order(self) -> tuple[int, float, int, str]:
        """Its place in a lane, which reads downwards as time goes on: by end, by time limit, and by expected start."""
        if self.state == "ended":
            return 0, self.stretches[-1].end, 0, self.id
        if self.state == "running":
            return 1, self.limit or inf, 0, self.id
        start = next((each.start for each in self.stretches if each.kind == "expected"), inf)
        return 2, start, self.estimate.position if self.estimate else 0, self.id

    @property
    def started(self) -> int | None:
        """When its latest attempt started, which may have several stretches if it changed in size."""
        held = [each for each in self.stretches if each.kind in ("ran", "runs")]
        while len(held) > 1 and not held[-2].ending:
            held.pop()
        return held[-1].start if held else None

    @property
    def eviction(self) -> Stretch | None:
        """The stretch with which the forecast has it evicted."""
        coming = (each for each in self.stretches if each.kind in ("may-run", "expected"))
        return next((each for each in coming if each.ending == "evicted"), None)


class EndedTracks:
    """The index of the finished jobs that ever ran. A track is made when it is first asked for, as most never are."""

    def __init__(self, history: History) -> None:
        ran = (record for record in history.jobs.values() if record.attempts)
        self._by_end = sorted(ran, key=_end_of)
        self._in_queue: dict[str, list[Record]] = {}
        for record in self._by_end:
            self._in_queue.setdefault(record.queue, []).append(record)
        self._made: dict[str, Track] = {}

    @property
    def queues(self) -> list[str]:
        return list(self._in_queue)

    def since(self, queue: str, start: int) -> list[Track]:
        """The jobs of a queue that ended at this time or later."""
        records = self._in_queue.get(queue, [])
        return [self._track(each) for each in records[bisect_left(records, start, key=_end_of) :]]

    def latest(self, most: int, queue: str | None = None) -> list[Track]:
        records = self._by_end if queue is None else self._in_queue.get(queue, [])
        return [self._track(each) for each in records[-most:]]

    def _track(self, record: Record) -> Track:
        if record.id not in self._made:
            past = list(_past(record, _end_of(record)))
            self._made[record.id] = Track(row_of(record), record.time_of or record.parent, bool(record.time_of), past)
        return self._made[record.id]


def _end_of(record: Record) -> int:
    return record.attempts[-1].end or record.attempts[-1].start


def live_tracks(reading: Reading) -> dict[str, Track]:
    """The index of the jobs that run or wait, by id. Those that are declared and have no record yet are among them."""
    plan, live, future = reading.plan, reading.records.live, _Future(reading)
    specs = reading.decision.context.specs.jobs if reading.decision else {}
    waiting = {row.id for row in plan.jobs.values() if row.phase is Phase.QUEUED}
    tracks = {}
    for job_id in sorted({*live, *waiting} - {each.job for each in reading.damaged}):
        record = live.get(job_id) or reading.history.jobs.get(job_id)
        row = plan.jobs.get(job_id)
        if record and (row is None or row.phase in FINAL):
            row = row_of(record)
        assert row is not None
        past = list(_past(record, reading.now)) if record else []
        source = record or specs.get(job_id)
        time_of, parent = (source.time_of, source.parent) if source else ("", "")
        stretches, limit = [*past, *future.of(row, past)], future.limit_of(job_id)
        tracks[job_id] = Track(row, time_of or parent, bool(time_of), stretches, plan.estimates.get(job_id), limit)
    return tracks


def _past(record: Record, now: int) -> Iterator[Stretch]:
    """The attempts of all its runs, each after the time for which the job had waited."""
    waits_since = {each.run: each.submit for each in record.runs}
    waits_since.setdefault(record.run, record.first_seen)
    for attempt in record.attempts:
        since = waits_since.get(attempt.run, attempt.start)
        if since < attempt.start:
            yield Stretch("waited", since, attempt.start, attempt.queue, {})
        kind: Kind = "runs" if attempt.end is None and record.phase not in FINAL else "ran"
        *earlier, last = spans(attempt, now)
        for span in earlier:
            yield Stretch(kind, span.start, span.end, span.queue, span.requests)
        yield Stretch(kind, last.start, last.end, last.queue, last.requests, _ending(attempt), attempt.evicted_by)
        waits_since[attempt.run] = last.end
    if record.phase is Phase.QUEUED:
        yield Stretch("waited", min(waits_since[record.run], now), now, record.queue, {})


def _ending(attempt: Attempt) -> str:
    if attempt.end is None:
        return ""
    if attempt.reason == Cause.EVICTED:
        return "evicted"
    if attempt.outcome is Phase.SUCCEEDED:
        return "succeeded"
    return "failed" if attempt.outcome in (Phase.FAILED, Phase.LOST) else "stopped"


class _Future:
    """Reads each job's future off the plan. The forecast ends with the last start, so time limits tell the rest."""

    def __init__(self, reading: Reading) -> None:
        self._plan, self._decision, self._now = reading.plan, reading.decision, reading.now
        allocations = reading.decision.scheduler.allocations if reading.decision else ()
        # With no reconciler, nothing enforces a time limit or evicts a job.
        self._allocations = {} if why_no_start(reading.forecast.absence) else {each.id: each for each in allocations}
        self._displaced_at: dict[str, int] = {}
        for job in (job for row in self._plan.reservations for job in row.in_the_way):
            if job.evicted_at is not None:
                self._displaced_at[job.id] = min(job.evicted_at, self._displaced_at.get(job.id, FOREVER))

    def limit_of(self, job_id: str) -> int | None:
        allocation = self._allocations.get(job_id)
        return allocation.end if allocation and not allocation.terminating else None

    def of(self, row: JobPlan, past: Sequence[Stretch]) -> Iterator[Stretch]:
        coming, at = list(self._plan.attempts.get(row.id, ())), self._now
        if allocation := self._allocations.get(row.id):
            present = coming.pop(0) if coming else None
            if present is None or not present.evicted:
                present = self._present(allocation)
            rest = self._stretch("may-run", at, present, allocation.requests)
            at = rest.end
            yield rest
        elif row.phase is not Phase.QUEUED:
            yield Stretch("may-run", at, FOREVER, row.queue, past[-1].requests if past else row.requests)
            return
        elif row.action is Action.START and not coming:
            coming = [self._starting(row)]
        elif not coming:
            yield Stretch("waits", at, FOREVER, row.queue, {})
        for attempt in coming:
            if at < attempt.start:
                yield Stretch("waits", at, attempt.start, row.queue, {})
            expected = self._stretch("expected", attempt.start, attempt, row.requests)
            at = expected.end
            yield expected

    def _present(self, job: Allocation) -> ForeseenAttempt:
        """The attempt that a job runs, if no other job evicts it."""
        if job.id in self._displaced_at:
            return ForeseenAttempt(job.queue, job.start, self._displaced_at[job.id], evicted=True)
        return ForeseenAttempt(job.queue, job.start, job.gone_by(self._now) if job.terminating else job.end)

    def _starting(self, row: JobPlan) -> ForeseenAttempt:
        """The attempt that the next pass starts. No forecast is made of it unless some other job waits."""
        pending = self._decision.jobs[row.id].pending if self._decision else None
        options = pending.options if pending else ()
        limit = next((each.time_limit for each in options if each.line == (row.queue, row.flavor)), None)
        return ForeseenAttempt(row.queue, self._now, self._now + limit if limit else None)

    @staticmethod
    def _stretch(kind: Kind, start: int, attempt: ForeseenAttempt, requests: Resources) -> Stretch:
        end = FOREVER if attempt.end is None else max(start, attempt.end)
        ending = "evicted" if attempt.evicted else ""
        return Stretch(kind, start, end, attempt.queue, requests, ending, attempt.evicted_by)
