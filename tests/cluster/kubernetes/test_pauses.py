"""An API server sheds load, or lets a watch expire, on a real control plane."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from email.utils import formatdate

import pytest

from reconciler.cluster.api import Query
from reconciler.cluster.kubernetes import Limits, connect
from reconciler.cluster.observe.informer import Informer
from reconciler.model.errors import Unreachable
from reconciler.model.objects import CONFIG_MAP, EVENT, NODE, POD, Ref
from tests.cluster.handler import EventHandler
from tests.support import eventually
from tests.support.client import write_kubeconfig

FOREVER = float("inf")
MAPS, NOTE = Query(CONFIG_MAP, "default"), Ref(CONFIG_MAP, "default", "note")


def config_map(name, namespace="default"):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}}


@pytest.fixture
def api(kube, proxy, tmp_path):
    kubeconfig = write_kubeconfig(tmp_path / "admin", proxy.url, {"token": kube.token})
    with closing(connect(kubeconfig, None, Limits(page_size=2))) as api:
        yield api


@pytest.fixture
def waits(monkeypatch):
    """The pauses of watches and requests. Each takes no real time, and moves the clock that pauses are kept by."""

    class Waits(list):
        def monotonic(self):
            return sum(self)

    def skip(event, seconds=None, real=threading.Event.wait):
        if not any(event is getattr(each, "_closed", None) for each in waits.owners):
            return real(event, seconds)
        waits.append(seconds)
        return event.is_set()

    waits = Waits()
    waits.owners = []
    monkeypatch.setattr(threading.Event, "wait", skip)
    monkeypatch.setattr("reconciler.cluster.kubernetes.transport.time", waits, raising=False)
    monkeypatch.setattr("reconciler.cluster.kubernetes.pauses.time", waits)
    return waits


REQUESTS = {
    "list": lambda api: api.list(MAPS),
    "get": lambda api: api.get(NOTE),
    "create": lambda api: api.create(CONFIG_MAP, config_map("note")),
    "dry run": lambda api: api.create(CONFIG_MAP, config_map("note"), dry_run=True),
    "patch": lambda api: api.patch(NOTE, {"data": {}}),
    "delete": lambda api: api.delete(NOTE, "Background"),
    "log": lambda api: list(api.log(Ref(POD, "default", "a"), "main", follow=True, tail=None, since="")),
}


def test_no_kind_of_request_is_sent_again_during_the_pause(proxy):
    proxy.fail(429, times=FOREVER, retry_after=100)
    for name, send in REQUESTS.items():
        proxy.requests.clear()
        with closing(connect(proxy.kubeconfig, None)) as api:
            for _ in range(3):
                with pytest.raises(Unreachable, match="overloaded") as error:
                    send(api)
        assert (name, len(proxy.requests), 0 < error.value.retry_after <= 100) == (name, 1, True)


def test_a_pause_holds_up_no_other_kind_or_namespace_and_ends(api, proxy, waits):
    proxy.fail(429, retry_after=100, times=2)
    for name in ("list", "create"):
        with pytest.raises(Unreachable):
            REQUESTS[name](api)
    api.list(Query(NODE))
    api.create(CONFIG_MAP, config_map("note", "kube-public"), dry_run=True)
    waits.append(100)
    api.create(CONFIG_MAP, config_map("note"))
    assert api.get(NOTE)


def test_retry_after_is_read_in_each_of_its_forms(proxy):
    date = formatdate(time.time() + 1000, usegmt=True)
    for status, header, pause in [(503, 7, 7), (429, None, 1), (429, "soon", 1), (429, date, 300), (500, None, 0)]:
        proxy.fail(status, retry_after=header)
        with closing(connect(proxy.kubeconfig, None)) as api, pytest.raises(Unreachable) as error:
            REQUESTS["create"](api)
        assert (header, error.value.retry_after) == (header, pause)


def test_a_list_waits_out_a_short_pause_and_keeps_its_pages_but_not_for_ever(api, proxy, waits):
    for name in "abc":
        api.create(CONFIG_MAP, config_map(name))
    waits.owners.append(api._transport)
    proxy.requests.clear()
    proxy.fail(429, path="continue=", times=2, retry_after=3)
    assert [item["metadata"]["name"] for item in api.list(MAPS).items] == list("abc")
    assert (waits, ["continue=" in each.path for each in proxy.requests]) == ([3, 3], [False, True, True, True])
    proxy.fail(429, times=FOREVER, retry_after=3)
    with pytest.raises(Unreachable):
        api.list(MAPS)
    assert waits == [3] * 5


@pytest.mark.parametrize("form", ["status", "event"])
def test_a_watch_keeps_to_the_pause_and_lists_again_only_once(api, proxy, kube, waits, form):
    status = {"kind": "Status", "code": 429, "details": {"retryAfterSeconds": 30}}
    seen, version = EventHandler(), api.list(MAPS).version
    with proxy.delay("GET", "watch=") as first:
        watch = api.watch(MAPS, version, seen)
        assert first.arrived.wait(30)
        waits.owners.append(watch)
        proxy.requests.clear()
        if form == "status":
            rule = proxy.fail(429, path="watch=", times=3, retry_after=30)
        else:
            event = {"type": "ERROR", "object": status}
            rule = proxy._add("GET", "watch=", 1, lambda handler: handler.answer(200, event, {}))
        proxy.cut()
        eventually(lambda: rule.times == 0)
        kube.create(CONFIG_MAP, config_map("a"))
        eventually(lambda: "a" in seen and watch.trouble() is None)
    # The first wait and the first list follow the cut.
    assert [each >= 30 for each in waits[1:]] == [True] * (3 if form == "status" else 1)
    assert sum("watch=" not in each.path for each in proxy.requests) == 2


def test_a_watch_of_events_that_a_compaction_has_overtaken_fails_no_pass_and_misses_nothing(kube, proxy):
    def read():
        if informer.is_due(0):
            informer.refresh(0)
        return list(informer.values())

    about = {"kind": "Job", "namespace": "default", "name": "a"}
    with closing(connect(proxy.kubeconfig, None)) as api, ThreadPoolExecutor() as pool:
        informer = Informer(api, Query(EVENT, "default", fields="reason=FailedCreate"), lambda _: True, lambda: None)
        with proxy.delay("GET", "watch=") as watch:
            read()
            assert watch.arrived.wait(30)
            kube.create(EVENT, {"metadata": {"name": "a"}, "involvedObject": about, "reason": "FailedCreate"})
            kube.compact(kube.create(CONFIG_MAP, config_map("later"))["metadata"]["resourceVersion"])
            with proxy.delay("GET", "/events") as listing:
                watch.deliver()
                assert listing.arrived.wait(30)
                during = pool.submit(read)
                wait([during], timeout=0.05)
        assert during.result() == [("default", "a")]
