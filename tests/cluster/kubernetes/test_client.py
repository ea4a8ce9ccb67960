"""The real client under faults, on a real API server."""

from contextlib import closing
from dataclasses import replace

import pytest

from reconciler.cluster.api import Query, Rejected
from reconciler.cluster.kubernetes import Limits, connect
from reconciler.model.errors import Unreachable
from reconciler.model.objects import CONFIG_MAP, Kind, Ref, ref_of
from tests.cluster.handler import EventHandler
from tests.support import eventually
from tests.support.client import write_kubeconfig

MAPS = Query(CONFIG_MAP, "default")


def config_map(name):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "default"}}


@pytest.fixture
def api(kube, proxy, tmp_path):
    """With an administrator's rights: these tests use kinds that the product itself may not."""
    kubeconfig = write_kubeconfig(tmp_path / "admin", proxy.url, {"token": kube.token})
    with closing(connect(kubeconfig, None, Limits(silence_seconds=2, page_size=2))) as api:
        yield api


def test_a_list_whose_next_page_expired_starts_over(api, proxy):
    for name in "abcde":
        api.create(CONFIG_MAP, config_map(name))
    expiry = proxy.fail(410, path="continue=")
    items = api.list(MAPS).items
    assert expiry.times == 0
    assert [item["metadata"]["name"] for item in items] == list("abcde")
    assert all(item["kind"] == "ConfigMap" and "managedFields" not in item["metadata"] for item in items)


@pytest.mark.parametrize("status", [401, 408, 429, 500, 503])
def test_a_failed_read_never_means_that_the_object_is_missing(api, proxy, status):
    proxy.fail(status, times=2, retry_after=60)
    with pytest.raises(Unreachable):
        api.get(Ref(CONFIG_MAP, "default", "a"))


def test_a_write_whose_reply_is_lost_is_unsettled_and_not_repeated(api, proxy, kube):
    proxy.drop_reply("POST")
    with pytest.raises(Unreachable):
        api.create(CONFIG_MAP, config_map("a"))
    assert kube.get(CONFIG_MAP, "default", "a")
    assert [write.method for write in proxy.writes] == ["POST"]


def test_a_call_with_no_answer_times_out(proxy):
    proxy.hang()
    impatient = connect(proxy.kubeconfig, None, Limits(reply_seconds=1))
    with closing(impatient) as api, pytest.raises(Unreachable, match="in time"):
        api.list(MAPS)


def test_a_kind_that_is_not_served_is_rejected(api):
    with pytest.raises(Rejected) as refusal:
        api.list(Query(Kind("example.com/v1", "Thing", "things")))
    assert refusal.value.status == 404


def test_a_write_to_a_kind_that_is_not_served_never_means_that_the_object_is_gone(api):
    thing = Ref(Kind("example.com/v1", "Thing", "things"), "default", "a")
    with pytest.raises(Unreachable):
        api.patch(thing, {"metadata": {"labels": {"a": "b"}}})
    with pytest.raises(Unreachable):
        api.delete(thing, "Foreground")
    assert api.delete(Ref(CONFIG_MAP, "default", "a"), "Foreground") is None


def test_a_write_aimed_at_another_uid_is_a_conflict(api):
    ref = replace(ref_of(CONFIG_MAP, api.create(CONFIG_MAP, config_map("a"))), version="")
    assert api.delete(ref, "Background") is None
    successor = api.create(CONFIG_MAP, config_map("a"))
    for write in (lambda: api.patch(ref, {"data": {"a": "b"}}), lambda: api.delete(ref, "Background")):
        with pytest.raises(Rejected) as refusal:
            write()
        assert refusal.value.status == 409
    assert api.get(ref) == successor


def test_a_delete_with_no_name_does_not_reach_the_collection(api, kube):
    api.create(CONFIG_MAP, config_map("a"))
    with pytest.raises(Rejected):
        api.delete(Ref(CONFIG_MAP, "default", ""), "Background")
    assert kube.get(CONFIG_MAP, "default", "a")


@pytest.mark.parametrize("as_event", [False, True])
def test_an_expired_watch_lists_again(api, proxy, as_event):
    api.create(CONFIG_MAP, config_map("a"))
    proxy.expire_watch(as_event=as_event)
    seen = EventHandler()
    watch = api.watch(MAPS, api.list(MAPS).version, seen)
    eventually(lambda: seen.keys() == {"a"} and watch.trouble() is None)


def test_a_silent_watch_is_replaced(api, proxy, kube):
    seen = EventHandler()
    api.watch(MAPS, api.list(MAPS).version, seen)
    kube.create(CONFIG_MAP, config_map("a"))
    eventually(lambda: seen.keys() == {"a"})
    proxy.silence_watches()
    kube.delete(CONFIG_MAP, "default", "a")
    eventually(lambda: not seen)


def test_a_watch_is_in_trouble_until_it_has_caught_up(api, proxy, kube):
    seen = EventHandler()
    watch = api.watch(MAPS, api.list(MAPS).version, seen)
    with proxy.down():
        eventually(watch.trouble)
        kube.create(CONFIG_MAP, config_map("a"))
    eventually(lambda: watch.trouble() is None)
    assert seen.keys() == {"a"}
    watch.close()
    assert watch.trouble()


def test_a_handler_that_raises_is_trouble(api):
    watch = api.watch(MAPS, api.list(MAPS).version, object())
    api.create(CONFIG_MAP, config_map("a"))
    assert "AttributeError" in eventually(watch.trouble)


@pytest.mark.parametrize("source", ["file", "plug-in"])
def test_a_rotated_token_is_read_again(kube, tmp_path, source):
    def issue(token):
        credential = f'{{"apiVersion": "{version}", "kind": "ExecCredential", "status": {{"token": "{token}"}}}}'
        (tmp_path / "token").write_text(token if source == "file" else credential)

    version = "client.authentication.k8s.io/v1"
    plugin = {"apiVersion": version, "command": "cat", "args": [str(tmp_path / "token")]}
    user = {"tokenFile": "token"} if source == "file" else {"exec": plugin}
    issue("expired")
    api = connect(write_kubeconfig(tmp_path / "config", kube.url, user, kube.authority), None)
    with pytest.raises(Unreachable, match="credentials"):
        api.list(MAPS)
    issue(kube.token)
    assert api.list(MAPS).items == []
