"""The API server expires watches, goes silent, refuses a token or fails writes, under a running reconciler."""

from contextlib import contextmanager

import pytest

from reconciler.cluster.execute import retries
from reconciler.cluster.kubernetes import Limits, connect, pauses
from reconciler.model.errors import Unreachable
from reconciler.service.specs.source import Source
from reconciler.service.target import Target
from reconciler.service.wiring import open_reconciler, wall_clock
from tests.support import eventually
from tests.support.client import write_kubeconfig
from tests.support.site import job, queue

FOREVER = float("inf")


class _Target(Target):
    def __init__(self, kubeconfig, limits):
        super().__init__(connect(kubeconfig, None, limits), wall_clock, kubeconfig)
        self._limits = limits

    def open(self, key, spec):
        return connect(self._kubeconfig, None, self._limits)


@contextmanager
def watching(site, kubeconfig, limits=None):
    """A reconciler that watches as `run` does, and whose passes the test makes."""
    source, target = Source(site.remote.url), _Target(kubeconfig, limits)
    with open_reconciler(source, target, writes=True, on_change=lambda: None, lease_duration=None) as reconciler:
        yield reconciler


def settle(reconciler, **phases):
    def reached():
        try:
            reconciler.reconcile()
            reconciler.publish()
        except Unreachable:
            return False
        records = {name: reconciler.store.pushed().records.find(f"ml/{name}") for name in phases}
        assert {name: record and record.phase for name, record in records.items()} == phases
        return True

    eventually(reached)


def refusal(reconciler):
    """Why a pass would not decide, if it would not."""
    try:
        reconciler.reconcile()
    except Unreachable as error:
        return str(error)
    return None


def outcomes(reconciler, name):
    return [attempt.outcome for attempt in reconciler.store.pushed().records.find(f"ml/{name}").attempts]


@pytest.fixture
def line(site):
    """`first` has the only GPU of the queue, and `second` waits for it."""
    site.kube.add_node("n1")
    site.push(queue(gpus=1), job("first", priority="high"), job("second"))


@pytest.mark.parametrize("as_event", [False, True], ids=["status", "event"])
def test_a_job_that_ends_while_its_watch_is_expired_is_recorded_once(site, proxy, line, as_event):
    with watching(site, proxy.kubeconfig, Limits(watch_seconds=2)) as reconciler:
        settle(reconciler, first="Running", second="Queued")
        # The list that follows the 410 fails for a while, which keeps the gap open.
        lists = proxy.fail(503, "GET", r"/jobs\?(?!.*watch=)", times=FOREVER)
        expiry = proxy.expire_watch("/jobs", as_event=as_event)
        eventually(lambda: expiry.times == 0 and refusal(reconciler))
        site.finish("first")
        lists.times = 0
        settle(reconciler, first="Succeeded", second="Running")
        assert outcomes(reconciler, "first") == ["Succeeded"]
    assert site.starts() == ["first", "second"]


def test_nothing_is_decided_from_a_watch_that_has_timed_out_in_silence(site, proxy, line):
    with watching(site, proxy.kubeconfig, Limits(silence_seconds=2)) as reconciler:
        settle(reconciler, first="Running", second="Queued")
        lists = proxy.hang("GET", "/(jobs|pods)", times=FOREVER)
        proxy.silence_watches()
        site.finish("first")
        assert "is behind" in eventually(lambda: refusal(reconciler))
        assert site.uids().keys() == {"first"}
        lists.times = 0
        proxy.cut()
        settle(reconciler, first="Succeeded", second="Running")
    assert site.starts() == ["first", "second"]


def test_a_refused_token_loses_no_job_and_its_successor_is_read(site, proxy, line, tmp_path):
    token = tmp_path / "token"
    token.write_text(site.kube.token)
    with watching(site, write_kubeconfig(tmp_path / "config", proxy.url, {"tokenFile": "token"})) as reconciler:
        settle(reconciler, first="Running", second="Queued")
        token.write_text("expired")
        # One 401 makes it read the file. From then on, the API server itself refuses it.
        proxy.fail(401)
        proxy.cut()
        eventually(lambda: "refused the credentials" in (refusal(reconciler) or ""))
        assert reconciler.store.records().find("ml/first").phase == "Running"
        token.write_text("")
        eventually(lambda: "now gives no token" in (refusal(reconciler) or ""))

        token.write_text(site.kube.token)
        site.finish("first")
        settle(reconciler, first="Succeeded", second="Running")
        assert outcomes(reconciler, "first") == ["Succeeded"]
    assert site.starts() == ["first", "second"]


class _Time:
    now = 0.0

    def monotonic(self):
        return self.now


@pytest.fixture
def backoff_time(monkeypatch):
    monkeypatch.setattr(retries, "time", clock := _Time())
    monkeypatch.setattr(pauses, "time", clock)
    return clock


@pytest.fixture
def two_teams(site):
    site.kube.add_node("n1")
    site.push(queue(), queue("b", namespace="other"), job("good"), job("bad", queue="b"))


def creates(proxy):
    return sum(each.method == "POST" and "/namespaces/other/jobs" in each.path for each in proxy.writes)


def test_a_failing_write_backs_off_fifteen_times_is_reported_and_is_tried_again_at_the_resync(
    site, proxy, two_teams, backoff_time
):
    failing = proxy.fail(500, "POST", "/namespaces/other/jobs", times=FOREVER)
    with watching(site, proxy.kubeconfig) as reconciler:
        settle(reconciler, good="Running")
        waits = []
        for sent in range(1, 16):
            reconciler.reconcile()
            assert creates(proxy) == sent
            waits.append(reconciler.fleet.next_retry())
            backoff_time.now += waits[-1] + 1e-9
            reconciler.reconcile()
        assert waits == pytest.approx([0.005 * 2**number for number in range(15)])
        assert "given up after 15 retries" in str(reconciler.reconcile().applied.failures["other/bad"])

        failing.times = 0
        backoff_time.now += retries.RESYNC - 1
        reconciler.reconcile()
        assert creates(proxy) == 16
        backoff_time.now += 2
        assert reconciler.reconcile().applied.failures == {}
        assert reconciler.fleet.next_retry() is None
    assert site.workload("bad", "other")


def test_retry_after_outranks_a_shorter_backoff(site, proxy, two_teams, backoff_time):
    proxy.fail(429, "POST", "/namespaces/other/jobs", retry_after=7)
    with watching(site, proxy.kubeconfig) as reconciler:
        settle(reconciler, good="Running")
        backoff_time.now = 6.9
        reconciler.reconcile()
        assert creates(proxy) == 1
        backoff_time.now = 7
        reconciler.reconcile()
    assert site.workload("bad", "other")


def test_run_retries_by_itself_while_other_jobs_go_on(site, proxy, two_teams):
    failing = proxy.fail(503, "POST", "/namespaces/other/jobs", times=FOREVER)
    site.kubeconfig = proxy.kubeconfig
    with site.running():
        eventually(lambda: site.starts() == ["good"] and creates(proxy) > 5)
        failing.times = 0
        eventually(lambda: site.starts() == ["bad", "good"])
