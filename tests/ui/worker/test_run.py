"""`run --ui` on a real cluster: a leader and a standby serve pages, which no job depends on."""

import os
import signal
import sys
from pathlib import Path

import pytest

from reconciler.ui import addresses
from tests.service.daemon.probing import ask
from tests.support import eventually
from tests.support.control_plane import free_ports
from tests.support.page_worker import has_ended, worker_of
from tests.support.site import job, queue

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The worker is found in /proc.")


def shows(port, text, address=""):
    return eventually(lambda: text in (answer := ask(port, f"/{address}").text) and answer)


def test_the_pages_follow_the_loop_and_it_goes_on_without_them(site, monkeypatch):
    monkeypatch.setenv("RECONCILER_WEBHOOK_SECRET", "not-for-pages")
    site.kube.add_node("node-1", gpus=8)
    site.push(queue("a", 1), job("first"), job("second"))
    (port,) = free_ports(1)
    with site.running("--ui", "--listen", f"127.0.0.1:{port}") as leader:
        shows(port, "ml/second")
        worker = worker_of(leader.pid)
        assert b"not-for-pages" not in Path(f"/proc/{worker}/environ").read_bytes()
        with site.remote.down():
            assert "ml/second" in shows(port, "Git has not answered since")
        eventually(lambda: "Git has not answered" not in ask(port, "/").text)

        os.kill(worker, signal.SIGSTOP)
        eventually(lambda: site.starts() == ["first"])
        site.finish("first")
        eventually(lambda: site.phases() == {"first": "Succeeded", "second": "Running"})
        assert [ask(port, path).status for path in ("/healthz", "/readyz")] == [200, 200]

        os.kill(worker, signal.SIGKILL)
        site.push(job("third"))
        shows(port, "ml/third")
        worker = worker_of(leader.pid)
        os.kill(worker, signal.SIGSTOP)
        leader.kill()
        eventually(lambda: has_ended(worker))


@pytest.mark.long
def test_a_standby_serves_the_pages_and_only_a_flag_shows_matrix_values(site, monkeypatch):
    site.kube.add_node("node-1", gpus=8)
    site.push(queue("a", 1), job("grid", matrix={"data": ["private-one", "private-two"]}))
    ports, matrix = free_ports(2), addresses.matrix("ml/grid")
    with site.running("--ui", "--listen", f"127.0.0.1:{ports[0]}"):
        assert "private-one" not in shows(ports[0], "ml/grid", matrix)
        monkeypatch.setenv("RECONCILER_CACHE", str(site.folder / "standby"))
        with site.running("--ui", "--show-values", "--listen", f"127.0.0.1:{ports[1]}"):
            shows(ports[1], "private-one", matrix)
            site.push(job("later"))
            shows(ports[1], "ml/later")
            assert "Standing by" in (site.folder / "run.log").read_text()
