"""The mark that `run` leaves when it stops: who leaves one, who removes it, and that Git cannot hold up the stop."""

import json
import re
import threading
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

from reconciler.cluster.multicluster.fleet import Fleet
from reconciler.git.status.branch import StatusBranch
from reconciler.model.plan import Start
from reconciler.service.daemon.daemon import Daemon
from reconciler.service.wiring import choose_target
from tests.support import eventually
from tests.support.repos import Remote
from tests.support.site import call, job, queue
from tests.support.world import node, write_state


def news(remote, branch="status"):
    """The last word of what each status commit says of the reconciler itself, oldest first."""
    return re.findall(r"The reconciler (?:was|is) (\w+)", "\n".join(reversed(remote.subjects(branch))))


def new_daemon(remote, state=None, kubeconfig=None):
    target = partial(choose_target, state, kubeconfig, None)
    return Daemon(remote.url, None, target, interval=3600, lease_duration=15, observe=False)


@contextmanager
def running(remote, state=None, kubeconfig=None):
    """`run` in a thread of this process, until the block ends."""
    daemon = new_daemon(remote, state, kubeconfig)
    thread = threading.Thread(target=daemon.run, daemon=True)
    thread.start()
    try:
        eventually(lambda: not daemon._unready())
        yield
    finally:
        daemon.stop()
        thread.join(60)
    assert not thread.is_alive()


@pytest.mark.long
def test_only_the_last_replica_to_stop_leaves_a_mark(site):
    site.push(queue())
    with ExitStack() as leader, ExitStack() as successor:
        leader.enter_context(running(site.remote, kubeconfig=site.kubeconfig))
        eventually(lambda: site.remote.tip("status"))
        with running(site.remote, kubeconfig=site.kubeconfig):
            pass
        assert news(site.remote) == []

        successor.enter_context(running(site.remote, kubeconfig=site.kubeconfig))
        site.push(job("x"))
        leader.close()
        eventually(lambda: "x" in site.records())
        assert news(site.remote) == []
    assert news(site.remote) == ["stopped"]

    with running(site.remote, kubeconfig=site.kubeconfig):
        eventually(lambda: news(site.remote) == ["stopped", "back"])


@pytest.mark.long
def test_a_push_that_hangs_does_not_hold_up_the_stop(tmp_path, monkeypatch):
    remote, state = Remote(tmp_path), write_state(tmp_path / "state.json", [node("n", 8)])
    remote.commit({"a.yaml": json.dumps(queue())})
    monkeypatch.setattr("reconciler.service.daemon.stop_mark.PUSH_SECONDS", 0.1)
    asked, over = threading.Event(), threading.Event()

    def hang(branch, base, changes, *more, real=StatusBranch.write):
        if not (changes.summary and changes.summary.shutdown):
            return real(branch, base, changes, *more)
        asked.set()
        over.wait()
        return base

    with running(remote, state):
        eventually(lambda: remote.tip("status-simulated"))
        monkeypatch.setattr(StatusBranch, "write", hang)
    assert asked.wait(60) and news(remote, "status-simulated") == []
    over.set()


def test_a_job_that_the_last_pass_has_started_is_not_left_recorded_as_waiting(tmp_path, monkeypatch):
    def apply_and_stop(fleet, steps, real=Fleet.apply):
        applied = real(fleet, steps)
        if any(isinstance(step, Start) for step in applied.done):
            daemon.stop()
        return applied

    remote, state = Remote(tmp_path), write_state(tmp_path / "state.json", [node("n", 8)])
    remote.commit({"a.yaml": json.dumps(queue()), "x.yaml": json.dumps(job("x"))})
    monkeypatch.setattr(Fleet, "apply", apply_and_stop)
    daemon = new_daemon(remote, state)
    daemon.run()
    status = call("status", remote.url, "--format", "json")
    assert status.json["notReconciling"]["state"] == "stopped" and status.jobs["x"]["phase"] != "Queued"
