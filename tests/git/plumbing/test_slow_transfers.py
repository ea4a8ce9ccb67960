"""A transfer is given up after silence, however long it has taken, and leaves nothing behind."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from reconciler.git.status.branch import StatusBranch
from reconciler.model.errors import Unreachable
from tests.git.steps import latest, put, script
from tests.support import eventually
from tests.support.repos import git
from tests.support.site import command, daemon

SILENCE = 2
LINK = """
import os, subprocess, sys, threading, time

rate, stall_after, marker = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
server = subprocess.Popen(sys.argv[-1], shell=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

def carry(source, target):
    carried = 0
    while data := os.read(source, 4096):
        os.write(target, data)
        carried += len(data)
        if carried > 100_000:
            open(marker, "a").close()
        time.sleep(600 if carried > stall_after else len(data) / rate)
    os.close(target)

threading.Thread(target=carry, args=(0, server.stdin.fileno()), daemon=True).start()
carry(server.stdout.fileno(), 1)
os._exit(server.wait())
"""


@pytest.fixture
def link(remote, tmp_path, monkeypatch):
    """Stands in for ssh, with a rate in bytes a second. Gives the remote's URL. The file `moving` marks a transfer."""

    def connect(rate=250_000, stall_after=10**9):
        (tmp_path / "link.py").write_text(LINK)
        monkeypatch.setenv(
            "GIT_SSH_COMMAND", f"{sys.executable} {tmp_path}/link.py {rate} {stall_after} {tmp_path}/moving"
        )
        monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
        return f"git@git.invalid:{remote.path}"

    return connect


def many_files():
    """Enough for Git to keep them as a pack."""
    return {f"data/{number}.bin": os.urandom(5_000) for number in range(200)}


def test_a_slow_fetch_is_waited_for_also_by_another_process_with_the_same_cache(remote, opened, link, tmp_path):
    commit, url = remote.commit({"weights.bin": os.urandom(1_200_000)}), link()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(latest, opened(url, timeout=SILENCE))
        eventually((tmp_path / "moving").exists)
        assert latest(opened(url, timeout=SILENCE)) == first.result() == commit


def test_a_slow_push_is_waited_for(remote, opened, link):
    branch = StatusBranch(opened(link(), timeout=SILENCE), "status")
    assert put(branch, "a/x", files={"large.bin": os.urandom(1_200_000)}).commit == remote.tip("status")


@pytest.mark.parametrize("own_clone", [False, True])
def test_a_fetch_that_falls_silent_is_given_up_and_leaves_no_partial_pack(remote, opened, link, tmp_path, own_clone):
    git(tmp_path, "clone", remote.url, "own")
    remote.commit(many_files())
    url = link(rate=10**7, stall_after=500_000)
    git(tmp_path / "own", "remote", "set-url", "origin", url)
    repository = opened(tmp_path / "own" if own_clone else url, timeout=SILENCE)
    with pytest.raises(Unreachable, match="git fetch gave no answer"):
        repository.fetch(None)
    assert list(tmp_path.rglob("tmp_pack_*")) == []


def test_a_partial_pack_that_a_killed_process_left_in_the_cache_is_removed(remote, opened):
    repository = opened(remote.url)
    repository.fetch(None)
    (left := repository.git_dir / "objects/pack/tmp_pack_abcdef").write_bytes(b"PACK")
    opened(remote.url).fetch(None)
    assert not left.exists()


def test_the_reason_for_a_refused_push_is_not_buried_in_progress(remote, opened):
    script(remote.path / "hooks/pre-receive", "echo 'the branch is protected' >&2; exit 1")
    with pytest.raises(Unreachable, match="git push failed: remote: the branch is protected"):
        put(StatusBranch(opened(remote.url), "status"), "a/x", files=many_files())


def test_sigterm_ends_run_in_the_middle_of_its_first_clone(remote, link, tmp_path, monkeypatch):
    monkeypatch.setenv("RECONCILER_CACHE", str(tmp_path / "cache"))
    remote.commit(many_files())
    with daemon(command("run", link(stall_after=200_000)), tmp_path / "run.log"):
        eventually(lambda: list(tmp_path.rglob("tmp_pack_*")))
    assert list(tmp_path.rglob("tmp_pack_*")) == []


def test_sigterm_ends_run_while_the_host_does_not_answer_at_all(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_SSH_COMMAND", f"touch {tmp_path}/asked; sleep 600; true")
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
    with daemon(command("run", "git@git.invalid:specs.git"), tmp_path / "run.log"):
        eventually((tmp_path / "asked").exists)
    assert "error" not in (tmp_path / "run.log").read_text()
