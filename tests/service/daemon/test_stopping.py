"""The mark that `run` leaves when it stops: who leaves one, who removes it, and that Git cannot hold up the stop."""

import json
import threading
from contextlib import ExitStack, contextmanager

from reconciler.git.status.branch import StatusBranch
from reconciler.service.daemon.daemon import Daemon
from reconciler.service.wiring import choose_target
from tests.support import eventually
from tests.support.repos import Remote
from tests.support.site import queue
from tests.support.world import node, write_state

STOPPED, BACK = "The reconciler was stopped [skip ci]", "The reconciler is back [skip ci]"


@contextmanager
def running(remote, state=None, kubeconfig=None):
    """`run` in a thread of this process, until the block ends."""
    daemon = Daemon(
        remote.url,
        None,
        lambda: choose_target(state, kubeconfig, None),
        interval=3600,
        lease_duration=15,
        observe=False,
    )
    thread = threading.Thread(target=daemon.run, daemon=True)
    thread.start()
    try:
        eventually(lambda: not daemon._unready())
        yield
    finally:
        daemon.stop()
        thread.join(60)
    assert not thread.is_alive()


def test_a_standby_leaves_no_mark_and_a_successor_removes_the_leaders(site):
    site.push(queue())
    with ExitStack() as leader, ExitStack() as successor:
        leader.enter_context(running(site.remote, kubeconfig=site.kubeconfig))
        tip = eventually(lambda: site.remote.tip("status"))
        with running(site.remote, kubeconfig=site.kubeconfig):
            pass
        assert site.remote.tip("status") == tip

        successor.enter_context(running(site.remote, kubeconfig=site.kubeconfig))
        leader.close()
        eventually(lambda: site.remote.subjects("status")[:2] == [BACK, STOPPED])
    assert site.remote.subjects("status")[:3] == [STOPPED, BACK, STOPPED]


def test_a_push_that_hangs_does_not_hold_up_the_stop(tmp_path, monkeypatch):
    remote, state = Remote(tmp_path), write_state(tmp_path / "state.json", [node("n", 8)])
    remote.commit({"a.yaml": json.dumps(queue())})
    monkeypatch.setattr("reconciler.service.daemon.loop.LAST_MARK", 0.1)
    asked, over = threading.Event(), threading.Event()

    def hang(_branch, base, *_):
        asked.set()
        over.wait()
        return base

    with running(remote, state):
        tip = eventually(lambda: remote.tip("status-simulated"))
        monkeypatch.setattr(StatusBranch, "write", hang)
    assert asked.wait(60) and remote.tip("status-simulated") == tip
    over.set()
