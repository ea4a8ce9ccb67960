"""Benchmarks with no API server: ten times the jobs and nodes, one change among many, and a long history.

Times are CPU seconds, child processes included. Nothing here waits for a server, and other load disturbs CPU time
least. `release_worker.py` calls `_site`, `_reconciler`, `_settle`, `_timed` and `_command` by the names that they had
in release 0.1.0, so those must stay.
"""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.figures import QUEUES, Figure, job_files, queue_files
from reconciler.model.phases import Phase
from reconciler.model.records import Attempt, Changes, PodRecord, Record
from reconciler.planning.decide import decide
from reconciler.service.reconciler import Reconciler
from reconciler.service.records.store import RecordStore
from reconciler.service.specs.source import Source
from reconciler.service.wiring import choose_target, open_reconciler, wall_clock
from tests.support.repos import Remote, git
from tests.support.world import node, write_state


class _Setup(NamedTuple):
    """A temporary folder with a repository of specs, and the file of a simulated cluster."""

    folder: Path
    remote: Remote
    state: Path


class _Cost(NamedTuple):
    """CPU time, and peak memory where that is measured."""

    seconds: float
    mebibytes: float


def growth(jobs: int = 50_000) -> Iterator[Figure]:
    """How each cost grows from a tenth of the jobs to all of them."""
    small, large = _costs(jobs // 10), _costs(jobs)
    for what in ("`validate`", "`plan`", "a pass with nothing to reuse", "a later pass"):
        for field, unit in (("seconds", "s"), ("mebibytes", "MiB")):
            if value := getattr(large[what], field):
                yield Figure(f"{what}, {jobs:,} jobs", value, unit, getattr(small[what], field), "a tenth", 12)
    cold = large["load"].seconds
    for what in ("loading a commit of one file", "the status commit for it"):
        yield Figure(f"{what} among {jobs:,}", large[what].seconds, "s", cold, "a cold load", 1 / 20)


def history(records: int = 200_000, jobs: int = 1000) -> Iterator[Figure]:
    """How much a long history of finished records adds to each cost."""
    without, with_history = _with_history(jobs, 0), _with_history(jobs, records)
    for what, seconds in with_history.items():
        yield Figure(f"{what}, with {records:,} finished records", seconds, "s", without[what], "with none", 2)


def _costs(jobs: int) -> dict[str, _Cost]:
    """The cost of each operation, with a hundred jobs for each node, of which 6% fit their quota."""
    with _site(jobs) as site:
        costs = {
            "`validate`": _command("validate", site.remote.work),
            "`plan`": _command("plan", site.remote.work, "--state", site.state),
            "load": _cold_load(site),
        }
        with _reconciler(site) as (reconciler, source):
            _settle(reconciler)
            costs["a later pass"] = min(_timed(reconciler.reconcile) for _ in range(5))
            costs["a pass with nothing to reuse"] = min(_timed(_pass_without_reuse(reconciler)) for _ in range(3))
            site.remote.commit({"teams/q0/one-more.yaml": job_files(1)["teams/q0/job-0.yaml"].replace("job-0", "more")})
            costs["loading a commit of one file"] = _timed(lambda: _load(source, reconciler.store))
            reconciler.reconcile()
            costs["the status commit for it"] = _timed(lambda: reconciler.publish(snapshot_delay=300))
            assert reconciler.store.pushed().records.find("q0/more")
        return costs


def _cold_load(site: _Setup) -> _Cost:
    with closing(Source(site.remote.url, commits_only=True)) as source:
        return _timed(lambda: _load(source, RecordStore(None)))


def _load(source: Source, store: RecordStore) -> None:
    source.fetch()
    source.refresh()
    source.specs(store.records(), store.generation)


def _with_history(jobs: int, records: int) -> dict[str, float]:
    with _site(jobs) as site:
        with _reconciler(site) as (reconciler, _):
            _settle(reconciler)
            for first in range(0, records, 20_000):
                old = (_finished(number) for number in range(first, min(first + 20_000, records)))
                reconciler.store.record(Changes({record.id: record for record in old}))
                reconciler.publish()
        site.remote.git("gc", "--quiet")
        apply = ("apply", site.remote.url, "--state", site.state)
        costs = {"start-up and one `apply`": min(_command(*apply).seconds for _ in range(2))}
        with _reconciler(site) as (reconciler, _):
            _settle(reconciler)
            costs["a pass with nothing to reuse"] = min(
                _timed(_pass_without_reuse(reconciler)).seconds for _ in range(5)
            )
        git(site.folder, "clone", "--depth=1", site.remote.url, "clone")
        offline = ("plan", site.folder / "clone", "--offline")
        costs["`plan --offline` in a new shallow clone"] = _command(*offline).seconds
        costs["`plan --offline` again"] = _command(*offline).seconds
        os.environ["RECONCILER_CACHE"] = str(site.folder / "empty")
        costs["start-up and one `apply` with an empty cache"] = _command(*apply).seconds
        return costs


def _finished(number: int) -> Record:
    """The record of a job that succeeded. Its ids are random, so that Git cannot compress them away."""
    queue, start = f"q{number % QUEUES}", 1_700_000_000 + 150 * number
    random = Random(number)
    uid, commit, digest = (random.randbytes(size).hex() for size in (16, 20, 16))
    pods = (PodRecord(f"old-{number}-{number * 7919 % 100_000}", "Succeeded", "worker", f"n{number % 500}"),)
    attempt = Attempt(1, 1, queue, start, uid, end=start + 3600, outcome=Phase.SUCCEEDED, pods=pods)
    declared = {"file": f"teams/{queue}/old-{number}.yaml", "commit": commit, "digest": digest}
    return Record(f"{queue}/old-{number}", Phase.SUCCEEDED, 1, queue, start, attempts=(attempt,), **declared)


@contextmanager
def _site(jobs: int) -> Iterator[_Setup]:
    with tempfile.TemporaryDirectory() as name:
        site = _Setup(Path(name), Remote(name), Path(name, "state.json"))
        os.environ["RECONCILER_CACHE"] = str(site.folder / "cache")
        site.remote.commit(queue_files(jobs * 6 // 100 // QUEUES) | job_files(jobs))
        nodes = [node(f"n{number}", 0) for number in range(jobs // 100)]
        write_state(site.state, nodes)
        yield site


@contextmanager
def _reconciler(site: _Setup) -> Iterator[tuple[Reconciler, Source]]:
    source, target = Source(site.remote.url, commits_only=True), choose_target(site.state, None, None, wall_clock)
    with open_reconciler(source, target, writes=True, on_change=lambda: None) as reconciler:
        yield reconciler, source


def _settle(reconciler: Reconciler) -> None:
    for _ in range(3):
        reconciler.reconcile()
    reconciler.publish(snapshot_delay=300)


def _pass_without_reuse(reconciler: Reconciler) -> Callable[[], object]:
    """A function that decides the present pass again, with nothing kept from earlier passes."""
    context = reconciler.decision().context
    return lambda: decide(context.specs, context.snapshot, context.records, context.now)


def _cpu() -> float:
    usages = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def _timed(work: Callable[[], object]) -> _Cost:
    began = _cpu()
    work()
    return _Cost(_cpu() - began, 0)


def _command(*arguments: object, output: Path = Path(os.devnull)) -> _Cost:
    """The cost of one command, in a process of its own.

    The peak memory is read from the process itself, since a child's `rusage` starts from its parent's.
    """
    script = (
        "import atexit, re, sys; from reconciler.cli.main import main;"
        "atexit.register(lambda: print(re.findall(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[0], "
        "file=sys.stderr)); main()"
    )
    began, command = _cpu(), [sys.executable, "-c", script, *map(str, arguments), "--format", "json"]
    with output.open("w") as file:
        done = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return _Cost(_cpu() - began, int(done.stderr.split()[-1]) / 1024)
