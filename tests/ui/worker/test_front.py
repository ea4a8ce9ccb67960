"""Whatever becomes of the pages' worker, probes and webhooks are answered, and the pages come back."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from reconciler.service.daemon.endpoints import MAX_CONNECTIONS, Endpoints, listening
from reconciler.service.daemon.pages import CloneState
from reconciler.ui import addresses
from reconciler.ui.site import Response
from reconciler.ui.worker import cache, front, launch, supervisor
from reconciler.ui.worker.front import WorkerPages
from tests.service.daemon.probing import ask
from tests.support import eventually
from tests.support.page_worker import has_ended, worker_of
from tests.support.site import call

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The worker is found in /proc.")
SIGNED = {"X-Gitlab-Token": "secret"}


@contextmanager
def serving(repo):
    pages = WorkerPages(str(repo), None, "127.0.0.1:0", (), show_values=False)
    with listening("127.0.0.1:0", Endpoints(str, str, bytes, str, b"secret", pages)) as port:
        with pages.following(lambda: CloneState(simulated=False, fetched_at=1, outage=False)):
            yield port, pages
        assert worker_of(os.getpid()) is None


def page(port, path="/"):
    return eventually(lambda: (answer := ask(port, path)).status == 200 and answer.text)


@pytest.mark.long
def test_a_worker_that_hangs_leaves_connections_for_probes_and_is_replaced(sound_repo, monkeypatch, caplog):
    monkeypatch.setattr(front, "WAIT_SECONDS", 600)
    monkeypatch.setattr("reconciler.service.daemon.endpoints.REQUEST_SECONDS", 600)
    monkeypatch.setattr(supervisor, "FIRST_RESTART", 0)
    with ThreadPoolExecutor(MAX_CONNECTIONS) as readers, serving(sound_repo) as (port, pages):
        overview, worker = page(port), worker_of(os.getpid())
        assert "GPUs free" in overview
        assert os.getpriority(os.PRIO_PROCESS, worker) > os.getpriority(os.PRIO_PROCESS, 0)
        os.kill(worker, signal.SIGSTOP)
        waiting = [readers.submit(ask, port, f"/{addresses.STATE}") for _ in range(front.MAX_WAITING)]
        eventually(lambda: pages._waiting == front.MAX_WAITING)
        assert {ask(port, f"/other-{number}.html").status for number in range(MAX_CONNECTIONS)} == {503}
        assert [ask(port, path).status for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
        assert ask(port, "/webhook", b"{}", SIGNED).status == 202
        assert ask(port, "/").text == overview

        with monkeypatch.context() as patch:
            patch.setattr(supervisor, "HUNG_AFTER", 0)
            eventually(lambda: "did not answer" in caplog.text)
        assert has_ended(worker) and "GPUs free" in page(port)
        assert {each.result().status for each in waiting} == {200}


def test_only_pages_mind_the_host_and_a_proxy_may_pass_on_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(front, "WAIT_SECONDS", 0.01)
    pages = WorkerPages(str(tmp_path), None, "127.0.0.1:0", ["Jobs.example"], show_values=False)
    other = {"Host": "other.example", "X-Forwarded-Host": "jobs.example"}
    with listening("127.0.0.1:0", Endpoints(str, str, bytes, str, b"secret", pages)) as port:
        assert [ask(port, path, None, other).status for path in ("/", "/healthz", "/metrics")] == [403, 200, 200]
        assert ask(port, "/webhook", b"{}", other | SIGNED).status == 202
        assert ask(port, "/webhook").status == 405
        status, text = ask(port, "/", None, {"Host": "jobs.example:443"})
        assert status == 503 and "not ready" in text
    with listening("127.0.0.1:0", Endpoints(str, str, bytes, str, b"", pages)) as port:
        assert ask(port, "/webhook", b"{}").status == 404


def test_the_worker_is_ended_before_the_container_reaches_its_memory_limit(sound_repo, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(launch, "CGROUP", tmp_path)
    assert not launch.is_memory_short()
    for limit, used, is_short in (("max", 900, False), (1000, 500, False), (1000, 900, True)):
        (tmp_path / "memory.max").write_text(f"{limit}\n")
        (tmp_path / "memory.stat").write_text(f"anon {used}\nfile 490\nshmem 0\n")
        assert launch.is_memory_short() == is_short
    with serving(sound_repo) as (port, _):
        eventually(lambda: "near its memory limit" in caplog.text)
        assert ask(port, "/healthz").status == 200


def test_the_cache_drops_the_pages_that_were_asked_for_longest_ago():
    pages, third = cache.PageCache("one"), Response(200, "text/html", bytes(cache.MAX_BYTES // 3))
    pages.add("first", third)
    pages.add("second", third)
    pages.get("first")
    pages.add("third", third)
    assert [address for address in ("first", "second", "third") if pages.get(address)] == ["first", "third"]


@pytest.mark.parametrize(
    ("flags", "says"),
    [(["--show-values"], "Add --ui"), (["--ui", "--allow-host", "https://jobs.example/"], "not the name of a host")],
)
def test_a_flag_that_would_do_nothing_is_refused(tmp_path, flags, says):
    done = call("run", tmp_path, *flags)
    assert done.status == 2 and says in done.err
