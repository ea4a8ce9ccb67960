"""Threads and processes that share a cached clone write to it one at a time, and wait only for a holder that lives."""

import errno
import fcntl
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from reconciler.model.errors import Unreachable
from tests.git.steps import latest

HOLDER = """
import fcntl, sys
file = open(sys.argv[1], "a")
fcntl.flock(file, fcntl.LOCK_EX)
print("locked", flush=True)
sys.stdin.read()
"""


@contextmanager
def another_process_locking(repository):
    """It locks the clone as release 0.1.0 does, which may share a cache with this one."""
    command = [sys.executable, "-c", HOLDER, repository.git_dir.with_suffix(".turn")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"locked\n"
        yield process


def test_a_silent_holder_is_given_up_on_and_a_killed_one_leaves_no_lock(remote, opened):
    commit, impatient = latest(opened(remote.url)), opened(remote.url, timeout=0.2)
    with another_process_locking(impatient) as holder:
        with pytest.raises(Unreachable, match=r"another process kept .* for over 0\.2 s"):
            impatient.fetch(None)
        assert impatient.resolve(None) == commit
        holder.kill()
        holder.wait()
        assert impatient.clone.change(lambda: "written") == "written"


def test_threads_write_one_at_a_time_whether_or_not_they_share_a_repository(remote, opened):
    clones, writers = [opened(remote.url).clone, opened(remote.url).clone], []

    def write():
        writers.append(None)
        time.sleep(0.01)
        at_once = len(writers)
        writers.pop()
        return at_once

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda clone: clone.change(write), clones * 6)) == [1] * 12


def test_a_file_system_without_flock_is_an_error_since_any_other_lock_could_go_stale(remote, opened, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", unsupported)
    with pytest.raises(Unreachable, match="cannot use the cache"):
        opened(remote.url).fetch(None)


def test_a_cache_that_cannot_be_entered_is_an_error_that_names_it(remote, opened, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Unreachable, match=f"cannot read {tmp_path}/file/cache"):
        opened(remote.url, cache="file/cache")
