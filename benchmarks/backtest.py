"""A backtest of a month of records beside the replay of a trace, both as whole commands and in CPU seconds."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random

from benchmarks.figures import Figure
from benchmarks.scale import _command, _reconciler, _settle, _Setup
from reconciler.analysis.replay.engine import replay
from reconciler.model.phases import Cause, Phase
from reconciler.model.pods import PodSet, PodShape, amounts
from reconciler.model.quantities import UNIT
from reconciler.model.recorded_runs import Asked, RecordedPods, RecordedRun
from reconciler.model.records import Attempt, Changes, PodRecord, Record
from reconciler.model.replays import RealAttempt, ReplayJob, Request, Scenario
from reconciler.model.times import DAY, HOUR, MINUTE
from reconciler.model.views import SimulatedJob, Span
from reconciler.service.wiring import wall_clock
from tests.support.repos import Remote, git, write_files
from tests.support.site import GPU, queue
from tests.support.world import node, write_state

_QUEUES, _NODES = 8, 32
_SHARE = _NODES * 8 // _QUEUES
_LOAD = 0.8
"""The part of the GPUs' time that the jobs ask for."""
_SIZES = {(1, 1): 55, (1, 2): 15, (1, 4): 15, (1, 8): 12, (2, 8): 2, (4, 8): 1}
"""How many of a hundred jobs have this many pods, of this many GPUs each."""
_LIMITS = (HOUR, 4 * HOUR, 12 * HOUR, DAY, 3 * DAY)


def backtest(trace: Path, count: int = 30_000) -> Iterator[Figure]:
    """The cost of a plan that gives one queue half of the guarantee of another, in a fresh shallow clone."""
    with tempfile.TemporaryDirectory() as name:
        clone = _recorded_month(Path(name), count)
        write_files(clone, {"q0.yaml": _queue(0, _SHARE * 3 // 2), "q1.yaml": _queue(1, _SHARE // 2)})
        seconds = _command("plan", clone, "--base", "main", "--offline", "--backtest", "31d").seconds
    reference = _command("simulate", "--trace", trace).seconds
    yield Figure(f"`plan --backtest` of {count:,} recorded jobs", seconds, "s", reference, "replaying the trace", 3)


def _queue(number: int, guarantee: int) -> object:
    return queue(f"q{number}", 3 * _SHARE, min={GPU: guarantee})


def _recorded_month(folder: Path, count: int) -> Path:
    """A clone of a repository whose status branch has the jobs as the scheduler would have run them."""
    site = _Setup(folder, Remote(folder), folder / "state.json")
    os.environ["RECONCILER_CACHE"] = str(folder / "cache")
    site.remote.commit({f"q{number}.yaml": _queue(number, _SHARE) for number in range(_QUEUES)})
    write_state(site.state, [node(f"n{number}", 8) for number in range(_NODES)])
    with _reconciler(site) as (reconciler, _):
        _settle(reconciler)
        context, start = reconciler.decision().context, wall_clock() - 30 * DAY
        jobs = _jobs(count, start)
        history = replay(Scenario(jobs, start), context.specs, context.snapshot)
        records = (_record(job, result, start) for job, result in zip(jobs, history.jobs, strict=True))
        reconciler.store.record(Changes({record.id: record for record in records}))
        reconciler.publish()
    site.remote.git("gc", "--quiet")
    git(folder, "clone", "--depth=1", site.remote.url, "clone")
    return folder / "clone"


def _jobs(count: int, start: int) -> list[ReplayJob]:
    """Jobs that come at random over 30 days, twice as often to some queues as to others. Most are small and short."""
    random = Random(1)
    sizes = random.choices(list(_SIZES), list(_SIZES.values()), k=count)
    lengths = [min(random.lognormvariate(0, 1.3), 30) for _ in sizes]
    asked = sum(pods * gpus * length for (pods, gpus), length in zip(sizes, lengths, strict=True))
    scale = _LOAD * _NODES * 8 * 30 * DAY * (count / 30_000) / asked
    submits = sorted(random.randrange(30 * DAY * count // 30_000) for _ in sizes)
    jobs = []
    for number, ((pods, gpus), length, submit) in enumerate(zip(sizes, lengths, submits, strict=True)):
        seconds, name = max(MINUTE, round(length * scale)), f"q{random.randrange(_QUEUES * 3 // 2) % _QUEUES}"
        shape = PodShape(pod_requests=amounts({GPU: gpus * UNIT, "cpu": 4 * gpus * UNIT}))
        limit = next((each for each in _LIMITS if each >= 1.5 * seconds), _LIMITS[-1])
        request = Request((name,), (PodSet("worker", pods, shape),), time_limit=limit)
        jobs.append(ReplayJob(f"ml/job-{number}", start + submit, request, (RealAttempt(seconds),)))
    return jobs


def _record(job: ReplayJob, result: SimulatedJob, start: int) -> Record:
    random, (pods,) = Random(job.id), job.request.pod_sets

    def attempt(number: int, span: Span) -> Attempt:
        return Attempt(
            1,
            number,
            span.queue,
            start + span.start,
            random.randbytes(16).hex(),
            end=start + span.end,
            outcome=Phase.QUEUED if span.evicted else Phase.SUCCEEDED,
            reason=Cause.EVICTED if span.evicted else "",
            requests=span.requests,
            pods=tuple(PodRecord(f"pod-{name}", "Succeeded", "worker", name) for name in span.nodes),
        )

    recorded = RecordedPods(pods.shape.pod_requests, pods.count, role=pods.role)
    run = RecordedRun(1, job.submit, Asked(job.request.queues, (recorded,), time_limit=job.request.time_limit))
    return Record(
        job.id,
        Phase.SUCCEEDED,
        1,
        result.queue,
        job.submit,
        file=f"teams/{job.id}.yaml",
        commit=random.randbytes(20).hex(),
        digest=random.randbytes(16).hex(),
        attempts=tuple(attempt(*each) for each in enumerate(result.attempts, 1)),
        runs=(run,),
    )
