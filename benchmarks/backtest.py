"""Backtests of 30,000 recorded jobs beside the replay of a trace, all as whole commands.

The target is for the time that a user waits, so it needs two free cores. The CPU time of both processes is given too.

There are two sets of records. The trace's own jobs show what a backtest adds to a replay. A month on a GPU cluster,
with queues that borrow and evict, shows what a site can expect.
"""

import json
import os
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from benchmarks.figures import Figure
from benchmarks.scale import _command, _reconciler, _settle, _Setup
from reconciler.commands.simulate.swf import read_trace
from reconciler.model.phases import Phase
from reconciler.model.pods import amounts
from reconciler.model.quantities import UNIT, Resources, times
from reconciler.model.recorded_runs import Asked, RecordedPods, RecordedRun
from reconciler.model.records import Attempt, Changes, PodRecord, Record
from reconciler.model.times import DAY, HOUR, MINUTE
from reconciler.service.wiring import wall_clock
from tests.support.repos import Remote, git, write_files
from tests.support.site import GPU, queue
from tests.support.world import node, write_state

JOBS = 30_000
_QUEUES, _NODES = 8, 32
_SHARE = _NODES * 8 // _QUEUES
_LOAD = 0.8
"""The part of the GPUs' time that the jobs ask for."""
_SIZES = {(1, 1): 55, (1, 2): 15, (1, 4): 15, (1, 8): 12, (2, 8): 2, (4, 8): 1}
"""How many of a hundred jobs have this many pods, of this many GPUs each."""
_LIMITS = (HOUR, 4 * HOUR, 12 * HOUR, DAY, 3 * DAY)


class _Job(NamedTuple):
    queue: str
    submit: int
    seconds: int
    time_limit: int
    pods: int
    requests: Resources
    """Those of each pod."""


class _Case(NamedTuple):
    """A cluster, its past, and the files that a pull request changes."""

    name: str
    nodes: list[Any]
    base: Mapping[str, object]
    change: Mapping[str, object]
    jobs: Sequence[_Job]


class _Times(NamedTuple):
    """The seconds that a command took."""

    wall: float
    cpu: float


def backtest(trace: Path) -> Iterator[Figure]:
    reference, against = _times_of("simulate", "--trace", trace), "replaying the trace"
    for case in (_month_of_gpus(), _of_trace(trace)):
        taken = _cost(case)
        yield Figure(f"a backtest of {JOBS:,} {case.name}", taken.wall, "s", reference.wall, against, 3)
        yield Figure("its CPU time", taken.cpu, "s", reference.cpu, against)


def _times_of(*arguments: object, output: Path = Path(os.devnull)) -> _Times:
    began = time.monotonic()
    cpu = _command(*arguments, output=output).seconds
    return _Times(time.monotonic() - began, cpu)


def _of_trace(path: Path) -> _Case:
    """The trace's jobs, begun anew as often as it takes, on one node. The change puts short jobs first."""
    trace, machine = read_trace(path), node("pool", 0)
    machine["status"]["allocatable"] |= {"cpu": str(trace.processors), "pods": str(JOBS)}
    length, jobs = max(row.submit for row in trace.rows), []
    for number in range(JOBS):
        turn, index = divmod(number, len(trace.rows))
        row = trace.rows[index]
        jobs.append(
            _Job("a", turn * length + row.submit, row.run_time, row.time_limit, 1, {"cpu": row.processors * UNIT})
        )
    change = {"a.yaml": queue(sortPolicies=["shortest"])}
    return _Case("jobs of the trace", [machine], {"a.yaml": queue(sortPolicies=["fifo"])}, change, jobs)


def _month_of_gpus() -> _Case:
    """Jobs that come at random, twice as often to half of the queues. The change moves half of one's guarantee."""
    random = Random(1)
    sizes = random.choices(list(_SIZES), list(_SIZES.values()), k=JOBS)
    lengths = [min(random.lognormvariate(0, 1.3), 30) for _ in sizes]
    asked = sum(pods * gpus * length for (pods, gpus), length in zip(sizes, lengths, strict=True))
    scale, jobs = _LOAD * _NODES * 8 * 30 * DAY / asked, []
    for (pods, gpus), length in zip(sizes, lengths, strict=True):
        seconds, name = max(MINUTE, round(length * scale)), f"q{random.randrange(_QUEUES * 3 // 2) % _QUEUES}"
        limit = next((each for each in _LIMITS if each >= 1.5 * seconds), _LIMITS[-1])
        requests = {GPU: gpus * UNIT, "cpu": 4 * gpus * UNIT}
        jobs.append(_Job(name, random.randrange(30 * DAY), seconds, limit, pods, requests))

    def files(guarantees: Sequence[int]) -> dict[str, object]:
        return {f"q{n}.yaml": queue(f"q{n}", 3 * _SHARE, min={GPU: each}) for n, each in enumerate(guarantees)}

    nodes = [node(f"n{number}", 8) for number in range(_NODES)]
    name = f"jobs of {_QUEUES} queues on {_NODES * 8} GPUs"
    return _Case(name, nodes, files([_SHARE] * _QUEUES), files([_SHARE * 3 // 2, _SHARE // 2]), jobs)


def _cost(case: _Case) -> _Times:
    """The times of the plan in a new shallow clone, as CI would run it."""
    length = max(job.submit + job.seconds for job in case.jobs)
    with tempfile.TemporaryDirectory() as name:
        site = _Setup(Path(name), Remote(name), write_state(Path(name, "state.json"), case.nodes))
        os.environ["RECONCILER_CACHE"] = str(site.folder / "cache")
        site.remote.commit(case.base)
        with _reconciler(site) as (reconciler, _):
            _settle(reconciler)
            start = wall_clock() - length
            records = (_record(number, job, start) for number, job in enumerate(case.jobs))
            reconciler.store.record(Changes({record.id: record for record in records}))
            reconciler.publish()
        site.remote.git("gc", "--quiet")
        git(site.folder, "clone", "--depth=1", site.remote.url, "clone")
        write_files(site.folder / "clone", case.change)
        flags = ("--base", "main", "--offline", "--backtest", f"{length + DAY}s")
        taken = _times_of("plan", site.folder / "clone", *flags, output=site.folder / "plan.json")
        result = json.loads((site.folder / "plan.json").read_text())["backtest"]
    # A backtest that fails is quick, and leaves the exit status alone.
    assert result["outcome"] == "compared" and result["total"]["compared"] == JOBS, result["message"]
    return taken


def _record(number: int, job: _Job, start: int) -> Record:
    """The record of a job that started at once. What really happened has no bearing on the cost of a replay."""
    random, submit = Random(number), start + job.submit
    uid, commit, digest = (random.randbytes(size).hex() for size in (16, 20, 16))
    pods = tuple(PodRecord(f"job-{number}-{index}", "Succeeded", "worker") for index in range(job.pods))
    held = times(job.requests, job.pods)
    attempt = Attempt(
        1, 1, job.queue, submit, uid, end=submit + job.seconds, outcome=Phase.SUCCEEDED, requests=held, pods=pods
    )
    asked = Asked(
        (job.queue,), (RecordedPods(amounts(job.requests), job.pods, role="worker"),), time_limit=job.time_limit
    )
    declared = {"file": f"teams/job-{number}.yaml", "commit": commit, "digest": digest}
    return Record(
        f"ml/job-{number}",
        Phase.SUCCEEDED,
        1,
        job.queue,
        submit,
        attempts=(attempt,),
        runs=(RecordedRun(1, submit, asked),),
        **declared,
    )
