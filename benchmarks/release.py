"""The CPU time of the checkout beside that of release 0.1.0, so that a slowdown of the core cannot go unnoticed.

Each version is measured by a process of its own, with this interpreter and its libraries. The two take turns, so other
load on the machine disturbs both alike, and the least time of each counts.
"""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.figures import Figure
from tests.support import ROOT
from tests.support.repos import git

_COMMIT = "99c04cfd35b6c99bb2a8281987809aa147718284"
_TARGET = 1.15
_WORKER = Path(__file__).with_name("release_worker.py")


def compare(planned: int = 10_000, declared: int = 50_000) -> Iterator[Figure]:
    """`plan` of `planned` jobs, and a later pass over `declared` jobs."""
    with tempfile.TemporaryDirectory() as folder:
        archive, release = Path(folder, "release.tar"), Path(folder, "release")
        git(ROOT, "archive", "--output", archive, _COMMIT)
        shutil.unpack_archive(archive, release)
        trees = [ROOT, release]
        # Otherwise only one of them might pay for compiling its modules.
        for tree in trees:
            compileall.compile_dir(tree / "reconciler", quiet=1)
        ours, theirs = _least_seconds(trees, "plan", planned, rounds=5)
        yield Figure(f"`plan`, {planned:,} jobs", ours, "s", theirs, "release 0.1.0", _TARGET)
        ours, theirs = _least_seconds(trees, "pass", declared, rounds=40)
        yield Figure(f"a later pass, {declared:,} jobs", ours, "s", theirs, "release 0.1.0", _TARGET)


def _least_seconds(trees: list[Path], what: str, jobs: int, rounds: int) -> list[float]:
    """For each source tree, the least CPU time that one of its measurements took."""
    with ExitStack() as stack:
        workers = [stack.enter_context(_start_worker(tree, what, jobs)) for tree in trees]
        # No measurement starts while a worker still prepares. Each then says which package it has imported.
        for tree, worker in zip(trees, workers, strict=True):
            package = _answer(worker)
            assert (tree / "reconciler").samefile(package), package
        seconds = [[_measure(worker) for worker in workers] for _ in range(rounds)]
    return [min(of_one_tree) for of_one_tree in zip(*seconds, strict=True)]


def _start_worker(tree: Path, what: str, jobs: int) -> subprocess.Popen[str]:
    command = [sys.executable, "-P", _WORKER, what, str(jobs)]
    environment = os.environ | {"PYTHONPATH": str(tree)}
    return subprocess.Popen(
        command, cwd=tree, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def _measure(worker: subprocess.Popen[str]) -> float:
    print(file=worker.stdin, flush=True)
    return float(_answer(worker))


def _answer(worker: subprocess.Popen[str]) -> str:
    line = worker.stdout.readline()
    if not line:
        raise RuntimeError(f"a measuring process ended with status {worker.wait()}")
    return line.strip()
