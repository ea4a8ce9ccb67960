"""`run` and `uninstall` as an operator meets them, on a real control plane."""

import json
import os
import signal
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from reconciler.model.objects import BATCH_JOB, CONFIG_MAP, EVENT, FINALIZER, LEASE, OWNER_LABEL, SYSTEM_NAMESPACE
from reconciler.service.specs.source import Source
from tests.service.daemon.probing import ask, samples
from tests.support import eventually
from tests.support.control_plane import free_ports
from tests.support.site import call, job, queue


def uninstall(site, *flags):
    return call("uninstall", site.remote.url, "--kubeconfig", site.kubeconfig, "--format", "json", *flags)


def finalizers(site, name):
    return site.workload(name)["metadata"].get("finalizers", [])


def logged(site):
    """The entries that have been written whole."""
    return [json.loads(line) for line in (site.folder / "run.log").read_text().split("\n")[:-1]]


def leases(site):
    return site.kube.list(LEASE, SYSTEM_NAMESPACE)


def test_run_waits_for_git_then_is_woken_by_the_webhook_and_tells_what_it_does(site, monkeypatch):
    def events():
        ours = [each for each in site.kube.list(EVENT, "ml") if each["source"].get("component") == "reconciler"]
        return [(each["reason"], each["involvedObject"]["uid"]) for each in ours]

    site.kube.add_node("n1")
    site.push(queue(gpus=1), job("runs", priority="high"), job("waits", state="held"))
    (port,) = free_ports(1)
    monkeypatch.setenv("RECONCILER_LISTEN", f"127.0.0.1:{port}")
    monkeypatch.setenv("RECONCILER_WEBHOOK_SECRET", "hunter2\n")
    outage = ExitStack()
    outage.enter_context(site.remote.down())
    with site.running("--interval", "1h", "--format", "json"):
        eventually(lambda: ask(port, "/healthz").status == 200)
        eventually(lambda: any(entry["level"] == "error" for entry in logged(site)))
        assert ask(port, "/readyz").status == 503
        outage.close()
        eventually(lambda: ask(port, "/readyz").status == 200)
        uid = eventually(lambda: site.uids().get("runs"))

        site.push(job("runs", priority="high", state="stopped"))
        assert ask(port, "/webhook", b"{}", {"X-Gitlab-Token": "hunter2"}).status == 202
        eventually(lambda: sorted(events()) == sorted([("Admitted", uid), ("Stopped", uid)]))
        found = samples(ask(port, "/metrics").text)
        assert found["leader",] == found["cluster_reachable", "default"] == found["wait_seconds_count", "a"] == 1

        refused = uninstall(site)
        assert (refused.status, len(leases(site))) == (3, 1)
    assert ("ml/runs", "start") in {(entry.get("job"), entry.get("action")) for entry in logged(site)}


def test_run_is_healthy_but_not_ready_until_the_cluster_answers_and_observing_writes_no_event(site, proxy):
    site.kube.add_node("n1")
    site.push(queue(), job("train"))
    (port,), site.kubeconfig, outage = free_ports(1), proxy.kubeconfig, ExitStack()
    outage.enter_context(proxy.down())
    with site.running("--observe", "--listen", f"127.0.0.1:{port}"):
        eventually(lambda: samples(ask(port, "/metrics").text).get(("cluster_reachable", "default")) == 0)
        assert (ask(port, "/healthz").status, ask(port, "/readyz").status) == (200, 503)
        outage.close()
        eventually(lambda: ask(port, "/readyz").status == 200 and site.remote.tip("status"))
    assert proxy.writes == []


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="only Linux sends a signal to a thread by its id")
def test_sigterm_ends_an_idle_run_whichever_thread_gets_it(site):
    site.push(queue())
    with site.running("--interval", "1h") as process:
        eventually(lambda: site.kube.list(CONFIG_MAP, SYSTEM_NAMESPACE))
        tasks = Path(f"/proc/{process.pid}/task")
        os.kill(min(int(task.name) for task in tasks.iterdir() if int(task.name) != process.pid), signal.SIGTERM)
        assert process.wait(30) == 0
    assert [lease["spec"].get("holderIdentity") for lease in leases(site)] == [None]


def test_a_thread_that_dies_ends_the_process_and_frees_the_lease(site, monkeypatch):
    def fetch(source, real=Source.fetch):
        if threading.current_thread() is not threading.main_thread() and site.remote.tip("status"):
            raise ZeroDivisionError
        real(source)

    site.push(queue())
    monkeypatch.setattr(Source, "fetch", fetch)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with pytest.raises(ZeroDivisionError):
        call("run", site.remote.url, "--kubeconfig", site.kubeconfig, "--interval", "1s")
    assert [lease["spec"].get("holderIdentity") for lease in leases(site)] == [None]


def test_uninstall_records_outcomes_and_lets_go_of_its_own_jobs_without_starting_or_stopping_any(site):
    site.kube.add_node("n1")
    site.push(queue(gpus=3), *(job(name, priority="high") for name in ("ends", "runs", "theirs")), job("waits"))
    site.settle(ends="Running", runs="Running", theirs="Running", waits="Queued")
    site.finish("ends")
    site.kube.patch(BATCH_JOB, "ml", "runs", {"metadata": {"finalizers": [FINALIZER, "example.com/other"]}})
    site.kube.patch(BATCH_JOB, "ml", "theirs", {"metadata": {"labels": {OWNER_LABEL: "another"}}})
    uids = site.uids()

    with site.remote.down():
        assert uninstall(site).status == 3
    assert finalizers(site, "ends") == [FINALIZER]

    done = uninstall(site)
    assert (done.status, done.json["released"]) == (0, 1), done
    assert [finalizers(site, name) for name in ("ends", "runs", "theirs")] == [[], ["example.com/other"], [FINALIZER]]
    assert site.uids() == uids
    assert [site.phases()[name] for name in ("ends", "runs", "waits")] == ["Succeeded", "Running", "Queued"]
    assert leases(site) == []
    remembered = [each["data"].get("statusCommit") for each in site.kube.list(CONFIG_MAP, SYSTEM_NAMESPACE)]
    assert site.remote.tip("status") in remembered

    site.settle(runs="Running", waits="Running")
    assert site.starts() == ["ends", "runs", "theirs", "waits"]
    with site.remote.down():
        assert uninstall(site, "--force").status == 0
    assert finalizers(site, "waits") == []
