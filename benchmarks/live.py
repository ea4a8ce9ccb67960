"""Benchmarks against a real API server: starting jobs, a backlog, a plan, and idling."""

import json
import os
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from benchmarks import peer as kueue
from benchmarks.figures import QUEUES, Figure, job_files, queue_files
from benchmarks.server import api_server, calm, count, cpu_seconds, create_all, handovers, peak_mebibytes, until, writes
from reconciler.model.objects import BATCH_JOB, Manifest
from tests.support.control_plane import ControlPlane, free_ports
from tests.support.repos import Remote, git
from tests.support.site import command

SECRET = "benchmark"
_SAMPLES, _IDLE_SECONDS = 30, 60


def starts(peer: kueue.Peer | None, jobs: int = 2000) -> Iterator[Figure]:
    """How long it takes to start jobs that all fit, beside bare creates of the same Jobs."""
    manifests = _rendered(jobs)
    with api_server() as kube:
        floor = _timed(lambda: create_all(kube, BATCH_JOB, manifests))
    with api_server() as kube, running(kube, jobs) as (remote, _, push):
        began = push(job_files(jobs))
        until(lambda: count(kube, BATCH_JOB) == jobs)
        seconds, written = time.monotonic() - began, writes(kube, "jobs")
    yield Figure(f"`run`: {jobs:,} jobs, from the push to the last Job", seconds, "s", floor, "bare creates", 2)
    yield Figure("writes to Jobs for each job started", written / jobs, "", target=1)
    with api_server() as kube:
        remote = Remote(kube.folder / "git")
        remote.commit(queue_files(jobs) | job_files(jobs))
        cold = _timed(lambda: _reconciler(kube.folder, "apply", remote.url, "--kubeconfig", kube.kubeconfig))
        assert count(kube, BATCH_JOB) == jobs
    yield Figure("a cold `apply` of them, with its status commit", cold, "s", floor, "bare creates", 3)
    if peer:
        theirs = kueue.measure(peer, manifests, jobs, samples=0)
        yield Figure(f"`run` beside Kueue, which made {theirs.writes:,} writes", seconds, "s", theirs.seconds, "Kueue")


def backlog(peer: kueue.Peer | None, jobs: int = 10_000, fit: int = 600) -> Iterator[Figure]:
    """The costs of a backlog of which only `fit` jobs can run: time, writes, memory, handover and idling."""
    with api_server() as kube, running(kube, fit // QUEUES) as (remote, process, push):
        before, began = writes(kube), push(job_files(jobs))
        until(lambda: count(kube, BATCH_JOB) == fit and recorded(remote) == jobs, pause=0.25)
        seconds, written, others = time.monotonic() - began, writes(kube, "jobs"), writes(kube) - before
        time.sleep(3)
        delays = handovers(kube, kube.list(BATCH_JOB)[:: fit // _SAMPLES], lambda kind, _: kind == "ADDED")
        calm(kube)
        cpu, before = cpu_seconds(process.pid), writes(kube)
        time.sleep(_IDLE_SECONDS)
        idle, idle_writes = cpu_seconds(process.pid) - cpu, writes(kube) - before
        memory = peak_mebibytes(process.pid)
    theirs = peer and kueue.measure(peer, _rendered(jobs), fit // QUEUES, _SAMPLES)

    def beside(what: str, value: float, unit: str, field: str, target: float | None) -> Figure:
        return (
            Figure(what, value, unit, getattr(theirs, field), "Kueue", target) if theirs else Figure(what, value, unit)
        )

    yield beside(f"{jobs:,} jobs of which {fit} fit, until all are recorded", seconds, "s", "seconds", 1 / 20)
    yield beside("writes until then", others, "", "writes", None)
    yield Figure("writes for the jobs that wait", written - fit, "", target=0)
    yield beside("peak memory", memory, "MiB", "mebibytes", 1 / 2)
    yield beside(
        f"a job's end to the next start, median of {len(delays)}", statistics.median(delays), "s", "handover", 1 / 5
    )
    yield Figure("the slowest of those", max(delays), "s")
    yield Figure("idle with that backlog", 100 * idle / _IDLE_SECONDS, "% of a core", target=1)
    yield Figure("writes when idle, other than the lease", idle_writes, "", target=0)


def plan(jobs: int = 1000, touched: int = 3) -> Iterator[Figure]:
    """How long a cold `plan` takes, beside `kubectl diff` of the same Jobs."""
    with api_server() as kube:
        remote = Remote(kube.folder / "git")
        remote.commit(queue_files(jobs) | job_files(jobs - touched))
        _reconciler(kube.folder, "apply", remote.url, "--kubeconfig", kube.kubeconfig)
        remote.commit(job_files(jobs))
        git(kube.folder, "clone", "--single-branch", remote.url, "clone")
        clone = kube.folder / "clone"
        ours = _timed(lambda: _reconciler(kube.folder, "plan", clone, "--kubeconfig", kube.kubeconfig))
    with api_server() as kube:
        file = kube.folder / "jobs.json"
        file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": _rendered(jobs)}))
        create_all(kube, BATCH_JOB, _rendered(jobs)[touched:])
        diff = kube.kubectl_command("diff", "--server-side", "--concurrency", "8", "-f", file)
        began = time.monotonic()
        done = subprocess.run(diff, capture_output=True, check=False)
        assert done.returncode == 1, done.stderr
        theirs = time.monotonic() - began
    yield Figure(f"a cold `plan` of {jobs:,} jobs, {touched} of them new", ours, "s", theirs, "`kubectl diff`", 1 / 2)


def _timed(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


def environment(folder: Path) -> dict[str, str]:
    own = {key: value for key, value in os.environ.items() if not key.startswith(("KUBECONFIG", "KUBERNETES_SERVICE_"))}
    return own | {"RECONCILER_CACHE": tempfile.mkdtemp(dir=folder), "RECONCILER_WEBHOOK_SECRET": SECRET}


def _reconciler(folder: Path, *arguments: object) -> str:
    line = command(*arguments, "--format", "json")
    return subprocess.run(line, env=environment(folder), capture_output=True, text=True, check=True).stdout


@cache
def _rendered(jobs: int) -> list[Manifest]:
    with tempfile.TemporaryDirectory() as folder:
        remote = Remote(folder)
        remote.commit(queue_files(jobs) | job_files(jobs))
        manifests: list[Manifest] = json.loads(_reconciler(Path(folder), "render", remote.work))["items"]
        return manifests


def recorded(remote: Remote) -> int:
    """The number of records of unfinished jobs on the status branch."""
    return len(remote.git("ls-tree", "-r", "--name-only", "status", "jobs").splitlines())


@contextmanager
def running(
    kube: ControlPlane, cpus: int
) -> Iterator[tuple[Remote, subprocess.Popen[bytes], Callable[[dict[str, str]], float]]]:
    """`run` on a repository of queues, and a function that pushes files, sends the webhook and says when."""
    remote, address = Remote(kube.folder / "git"), f"127.0.0.1:{free_ports(1)[0]}"
    remote.commit(queue_files(cpus))

    def push(files: dict[str, str]) -> float:
        remote.commit(files)
        began, headers = time.monotonic(), {"X-Gitlab-Token": SECRET, "X-Gitlab-Event": "Push Hook"}
        urllib.request.urlopen(urllib.request.Request(f"http://{address}/webhook", b"{}", headers)).close()
        return began

    line = command("run", remote.url, "--kubeconfig", kube.kubeconfig, "--listen", address)
    with started(line, environment(kube.folder)) as process:
        until(lambda: remote.tip("status"), timeout=60)
        time.sleep(1)
        yield remote, process, push


@contextmanager
def started(line: list[str], variables: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    """A process that is stopped at the end of the block."""
    with subprocess.Popen(line, env=variables, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()
