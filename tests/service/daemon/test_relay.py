"""A webhook's delivery that reaches the replica which stands by, on a real control plane."""

from contextlib import closing

import pytest

from reconciler.cluster.kubernetes import connect
from reconciler.cluster.leader.lease import Lease
from reconciler.model.errors import Unreachable
from reconciler.model.objects import CONFIG_MAP, LEASE, SYSTEM_NAMESPACE
from reconciler.service.daemon.relay import Relay
from tests.service.daemon.probing import ask, samples
from tests.support import eventually
from tests.support.control_plane import free_ports
from tests.support.site import job, queue


@pytest.mark.long
def test_each_delivery_to_the_standby_wakes_the_leader_and_none_touches_the_lease(site, proxy, monkeypatch):
    def replica(port):
        return site.running("--interval", "1h", "--listen", f"127.0.0.1:{port}")

    site.kube.add_node("n1")
    site.push(queue())
    monkeypatch.setenv("RECONCILER_WEBHOOK_SECRET", "hunter2")
    leader, standby = free_ports(2)
    with replica(leader):
        eventually(lambda: ask(leader, "/readyz").status == 200 and site.remote.tip("status"))
        site.kubeconfig = proxy.kubeconfig
        monkeypatch.setenv("RECONCILER_CACHE", str(site.folder / "other-cache"))
        with replica(standby):
            eventually(lambda: ask(standby, "/readyz").status == 200)
            for name in ("first", "second"):
                site.push(job(name))
                assert ask(standby, "/webhook", b"{}", {"X-Gitlab-Token": "hunter2"}).status == 202
                eventually(lambda name=name: name in site.uids())
            assert [samples(ask(port, "/metrics").text)["leader",] for port in (leader, standby)] == [1, 0]
    assert [each for each in proxy.requests if each.method != "GET" and "/configmaps" not in each.path] == []


@pytest.fixture
def pair(proxy):
    """A leader's relay, a standby's, and a list that grows each time the leader is woken."""
    woken = []
    with closing(connect(proxy.kubeconfig, None)) as api:
        Lease(api, "owner", "leader", 15, lambda: None).try_acquire()
        leader = Relay(api, "owner", lambda: True, lambda: woken.append("leader"))
        yield leader, Relay(api, "owner", lambda: False, lambda: woken.append("standby")), woken


def test_a_burst_is_one_write_and_wakes_the_leader_once_and_its_own_delivery_is_no_write(pair, proxy):
    leader, standby, woken = pair
    for _ in range(100):
        leader.on_delivery()
        standby.on_delivery()
    for relay in (leader, standby, leader, standby, leader):
        relay.exchange()
    assert (woken, len(proxy.writes)) == (["leader"], 1)


def test_an_announcement_that_fails_is_made_later(pair, proxy):
    leader, standby, woken = pair
    standby.on_delivery()
    with proxy.down(), pytest.raises(Unreachable):
        standby.exchange()
    standby.exchange()
    leader.exchange()
    assert woken == ["leader"]


def test_a_refusal_is_one_warning_that_names_the_rule_and_slows_the_rounds(pair, proxy, caplog):
    _, standby, _ = pair
    usual = standby.exchange()
    standby.on_delivery()
    proxy.fail(403, "POST", "/configmaps", times=2)
    assert min(standby.exchange(), standby.exchange()) > usual
    assert ["resources: [configmaps]" in each.getMessage() for each in caplog.records] == [True]
    assert standby.exchange() == usual


def test_the_announcement_belongs_to_the_lease_so_that_it_goes_with_it(pair, kube):
    _, standby, _ = pair
    standby.on_delivery()
    standby.exchange()
    (owner,) = kube.get(CONFIG_MAP, SYSTEM_NAMESPACE, "reconciler-owner.webhook")["metadata"]["ownerReferences"]
    (lease,) = kube.list(LEASE, SYSTEM_NAMESPACE)
    assert owner == {
        "apiVersion": LEASE.api_version,
        "kind": "Lease",
        "name": "reconciler-owner",
        "uid": lease["metadata"]["uid"],
    }
