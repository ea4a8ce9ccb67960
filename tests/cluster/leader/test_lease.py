"""The Lease and the fence, on a real API server and in virtual time."""

import time
from contextlib import closing, nullcontext

import pytest
from urllib3 import PoolManager
from urllib3.exceptions import ReadTimeoutError

from reconciler.cluster.kubernetes import connect
from reconciler.cluster.leader.fence import Fenced
from reconciler.cluster.leader.lease import DURATION, Lease, NotLeader
from reconciler.model.errors import Unreachable
from reconciler.model.objects import CONFIG_MAP, LEASE, STAMP_ANNOTATION, SYSTEM_NAMESPACE
from tests.support import eventually

NOTE = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "default", "name": "note"}}


@pytest.fixture
def api(proxy):
    with closing(connect(proxy.kubeconfig, None)) as api:
        yield api


class Clock:
    """The wall clock stands still, so that only a lease that a test has dated back is overdue."""

    def __init__(self):
        self.now, self.wall = 0.0, time.time()

    def monotonic(self):
        return self.now

    def time(self):
        return self.wall


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr("reconciler.cluster.leader.lease.time", clock := Clock())
    return clock


@pytest.fixture
def take(clock):
    def take(lease):
        for _ in range(2 * DURATION):
            lease.try_acquire()
            if lease.is_held():
                return
            clock.now += 1
        pytest.fail(f"{lease.holder} still holds the lease")

    return take


def rivals(api, on_change=lambda: None):
    return (Lease(api, "owner", name, DURATION, on_change) for name in ("first", "second"))


def test_a_standby_is_woken_as_the_leader_within_16_seconds_of_the_last_renewal(api, clock, take, monkeypatch):
    def wait(seconds):
        clock.now += seconds
        return bool(woken)

    woken = []
    first, second = rivals(api, lambda: woken.append((clock.now, first.is_held(), second.is_held())))
    take(first)
    monkeypatch.setattr(second._closed, "wait", wait)
    second.keep()
    ((after, *holds),) = eventually(lambda: woken)
    assert 15 <= after <= 16
    assert holds == [False, True]


@pytest.mark.parametrize("method", ["GET", "PATCH"])
def test_a_renewal_that_hangs_is_sent_again_before_the_lease_runs_out(api, proxy, clock, take, monkeypatch, method):
    """The request's time limit is charged to the virtual clock, and the real wait is cut short."""

    def urlopen(pool, *arguments, real=PoolManager.urlopen, **options):
        if arguments[0] == method and proxy.url in arguments[1] and not hung:
            hung.append(options["timeout"].clone())
            hung[0].start_connect()
            clock.now += hung[0].read_timeout
            raise ReadTimeoutError(pool, "", "")
        return real(pool, *arguments, **options)

    def wait(seconds):
        clock.now += seconds
        held.append(first.is_held())
        return clock.now > 2 * DURATION

    hung, held, (first, _) = [], [], rivals(api)
    take(first)
    monkeypatch.setattr(PoolManager, "urlopen", urlopen)
    monkeypatch.setattr(first._closed, "wait", wait)
    first._keep()
    assert hung
    assert set(held) == {True}


@pytest.mark.parametrize(("holds", "pause"), [(True, 2), (False, 30)])
def test_a_standby_keeps_to_retry_after_and_a_holder_to_its_usual_pace(api, proxy, take, monkeypatch, holds, pause):
    pauses, (first, second) = [], rivals(api)
    take(first)
    lease = first if holds else second
    proxy.fail(429, path="/leases", retry_after=30)
    monkeypatch.setattr(lease._closed, "wait", lambda seconds: pauses.append(seconds) or len(pauses) == 3)
    lease._keep()
    assert pauses[1:] == [pause, pauses[0]]


def test_a_takeover_whose_reply_is_lost_still_begins_a_term(api, proxy, take):
    first, second = rivals(api)
    take(first)
    proxy.drop_reply("PATCH", "/leases")
    with pytest.raises(Unreachable):
        take(second)
    take(second)
    assert (second.term, second.deposed_another, second.delays_releases()) == (1, True, True)


@pytest.mark.parametrize("lost", [False, True])
def test_a_holder_that_leaves_with_a_create_unanswered_warns_the_next(api, proxy, take, lost):
    first, second = rivals(api)
    take(first)
    stamped = NOTE | {
        "metadata": {"namespace": "default", "generateName": "x", "annotations": {STAMP_ANNOTATION: "{}"}}
    }
    if lost:
        proxy.drop_reply("POST", "/configmaps")
    with pytest.raises(Unreachable) if lost else nullcontext():
        Fenced(api, [first]).create(CONFIG_MAP, stamped)
    first.close()
    take(second)
    assert (second.delays_releases(), second.deposed_another) == (lost, False)


def test_an_old_lost_create_does_not_cut_a_later_release_delay_short(api, clock, take):
    first, second = rivals(api)
    take(first)
    with pytest.raises(Unreachable), first.creating():
        raise Unreachable("timed out")
    take(second)
    clock.wall += 3600
    take(first)
    first.close()
    take(second)
    assert second.delays_releases()


def test_what_was_decided_in_an_earlier_term_is_not_written(api, take):
    first, second = rivals(api)
    take(first)
    fenced, name = Fenced(api, [first]), first.identity
    take(second)
    second.close()
    take(first)
    with pytest.raises(NotLeader):
        fenced.create(CONFIG_MAP, NOTE)
    assert first.identity != name


@pytest.mark.parametrize("mishap", ["deleted", "slow clock"])
def test_two_never_hold_it_at_once(api, kube, take, mishap):
    first, second = rivals(api)
    take(first)
    second.try_acquire()
    if mishap == "deleted":
        kube.delete(LEASE, SYSTEM_NAMESPACE, "reconciler-owner")
    else:
        kube.patch(LEASE, SYSTEM_NAMESPACE, "reconciler-owner", {"spec": {"renewTime": "2001-01-01T00:00:00.000000Z"}})
    take(second)
    assert not first.is_held()
    assert second.delays_releases()
