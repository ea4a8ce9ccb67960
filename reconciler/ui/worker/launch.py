"""Starts a worker that gives way to the loop, for the processor and for memory."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

NICENESS = 10
"""It leaves the worker a tenth of a core that the loop wants too. At 19, pages would time out on a busy machine."""
CGROUP = Path("/sys/fs/cgroup")
_FULL = 0.85
"""The share of the container's memory limit from which the worker is ended."""


def launch() -> tuple[subprocess.Popen[bytes], Connection]:
    """A new worker, and the socket to it. On Linux it is killed when the calling thread ends."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        # With -P, no file of the working folder, which may be the specs' repository, can stand in for a module.
        command = [sys.executable, "-P", "-m", "reconciler.ui.worker.process"]
        process = subprocess.Popen(command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, env=_environment())
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, process.pid, os.getpriority(os.PRIO_PROCESS, 0) + NICENESS)
        with suppress(OSError):
            Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")
        return process, Connection(ours.detach())


def is_memory_short() -> bool:
    """Whether the container is near its memory limit. With cgroup v2, reaching that kills the loop too."""
    try:
        limit = int((CGROUP / "memory.max").read_text())
        used = dict(line.split() for line in (CGROUP / "memory.stat").read_text().splitlines())
        # The kernel takes cached files back before it kills anything.
        return int(used["anon"]) + int(used["shmem"]) > _FULL * limit
    except (OSError, ValueError, KeyError):
        return False


def _environment() -> dict[str, str]:
    """Ours, with the same modules, and without the settings of `run`, among which are secrets."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("RECONCILER_")}
    if cache := os.environ.get("RECONCILER_CACHE"):
        kept["RECONCILER_CACHE"] = cache
    return kept | {"PYTHONPATH": os.pathsep.join(sys.path)}
