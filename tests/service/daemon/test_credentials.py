"""`run` under a credential plug-in that fails, and under an API server that asks for a pause."""

import pytest

from reconciler.service.daemon.daemon import Daemon
from reconciler.service.wiring import choose_target
from tests.service.daemon.probing import ask
from tests.support import eventually
from tests.support.client import write_kubeconfig
from tests.support.control_plane import free_ports
from tests.support.plugin import SECRET, Plugin
from tests.support.site import SHORT_LEASE, job, queue


@pytest.mark.long
def test_the_probes_and_the_log_follow_a_plugin_that_fails_at_the_start_and_at_a_renewal(site, proxy, tmp_path):
    def probes():
        return ask(port, "/healthz").status, ask(port, "/readyz").status

    (port,), plugin, log = free_ports(1), Plugin(tmp_path), site.folder / "run.log"
    site.kube.add_node("n1")
    site.push(queue(), job("first"))
    site.kubeconfig = write_kubeconfig(tmp_path / "config", proxy.url, plugin.user)
    plugin.does("exit 7")
    with site.running("--listen", f"127.0.0.1:{port}", *SHORT_LEASE):
        eventually(lambda: "exit status 7" in log.read_text())
        assert probes() == (200, 503)
        plugin.gives(site.kube.product_token)
        eventually(lambda: site.starts() == ["first"] and probes() == (200, 200))

        plugin.does("exit 8")
        expired = proxy.fail(401, times=float("inf"))
        eventually(lambda: probes() == (200, 503) and "exit status 8" in log.read_text())
        site.push(job("second"))
        plugin.gives(site.kube.product_token)
        expired.times = 0
        eventually(lambda: site.starts() == ["first", "second"] and probes() == (200, 200))
    assert SECRET not in log.read_text()
    assert site.kube.product_token not in log.read_text()


def test_run_keeps_to_a_pause_that_is_asked_for_before_its_first_pass(site, proxy, monkeypatch):
    def wait(seconds):
        pauses.append(seconds)
        daemon.stop()

    site.push(queue())
    proxy.fail(429, retry_after=60)
    flags, pauses = {"interval": 1, "lease_duration": 15, "observe": False}, []
    daemon = Daemon(site.remote.url, None, lambda: choose_target(None, proxy.kubeconfig, None), **flags)
    monkeypatch.setattr(daemon._workers.stopping, "wait", wait)
    daemon.run()
    assert pauses == [60]


def test_apply_waits_for_a_server_that_sheds_load_for_a_moment(site, proxy):
    site.kube.add_node("n1")
    site.push(queue(), job("train"))
    site.kubeconfig = proxy.kubeconfig
    rules = [proxy.fail(429, "GET", "/nodes"), proxy.fail(429, "POST", "/leases")]
    site.apply()
    assert ([rule.times for rule in rules], list(site.uids())) == ([0, 0], ["train"])
