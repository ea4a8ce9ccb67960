"""One process writes at a time, and one that was deposed does no harm."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from reconciler.cluster.leader.lease import DURATION
from reconciler.model.objects import BATCH_JOB, FINALIZER, LEASE, OWNER_LABEL, SYSTEM_NAMESPACE
from tests.support import eventually
from tests.support.site import SHORT_LEASE, Site, cli, command, job, queue


def lease(kube):
    found = kube.list(LEASE, SYSTEM_NAMESPACE)
    return found[0]["spec"] if found else {}


def leads(kube, process):
    return f"/{process.pid}-" in lease(kube).get("holderIdentity", "")


@contextmanager
def paused(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


@pytest.fixture(autouse=True)
def _node(kube):
    kube.add_node("n1")


def test_a_standby_admits_after_the_leaders_death_and_keeps_the_finalizers(site, kube, proxy):
    site.push(queue(gpus=1), job("first"), job("second"))
    with site.running() as leader:
        eventually(lambda: site.phases() == {"first": "Running", "second": "Queued"})
        site.kubeconfig = proxy.kubeconfig
        with site.running() as standby:
            eventually(lambda: lease_requests(proxy, 0))
            assert leads(kube, leader)
            assert lease(kube)["leaseDurationSeconds"] == DURATION
            leader.kill()
            site.finish("first")
            eventually(lambda: site.workload("second"))
            assert leads(kube, standby)
            eventually(lambda: site.phases() == {"first": "Succeeded", "second": "Running"})

    site.apply()
    assert FINALIZER in site.workload("first")["metadata"]["finalizers"]
    assert site.starts() == ["first", "second"]


def test_a_deposed_leaders_late_create_is_refused_even_when_the_name_is_free_again(site, kube, proxy):
    site.push(queue(keepFinished={"succeeded": "0s"}), job("train"))
    site.kubeconfig = proxy.kubeconfig
    with proxy.delay("POST", "/ml/jobs(?!.*dryRun)") as create, site.running("--lease-duration", "2s") as old:
        eventually(create.arrived.is_set)
        site.kubeconfig = kube.product_kubeconfig
        with paused(old):
            site.apply(*SHORT_LEASE)
            site.finish("train")
            site.settle(train="Succeeded")
            # Stands for the end of the release delay.
            kube.patch(BATCH_JOB, "ml", "train", {"metadata": {"finalizers": None}})
            eventually(lambda: site.apply() and not site.workload("train"))

            assert create.deliver() == 403

        site.push(job("next"))
        eventually(lambda: site.phases() == {"train": "Succeeded", "next": "Running"})
    assert site.starts() == ["next", "train"]


def test_a_deposed_leaders_late_push_does_not_land(site, kube):
    site.push(queue(), job("train", state="held"))
    site.apply()
    hold, held = site.folder / "hold", site.folder / "held"
    hook = site.remote.path / "hooks/pre-receive"
    hook.parent.mkdir()
    hook.write_text(
        f"#!/bin/sh\nread old new ref\n[ $ref = refs/heads/status ] && rm {hold} 2>/dev/null || exit 0\n"
        f"echo $new $PPID > {held}\nwhile [ -s {held} ]; do sleep 0.05; done\n"
    )
    hook.chmod(0o755)
    hold.touch()
    site.push(job("withdrawn", state="held"))
    with site.running(*SHORT_LEASE) as old:
        try:
            late, receiver = eventually(lambda: held.exists() and held.read_text().split())
            with paused(old):
                site.push(withdrawn=None)
                with pytest.MonkeyPatch.context() as patch:
                    patch.setenv("RECONCILER_CACHE", str(site.folder / "successor"))
                    site.apply(*SHORT_LEASE)
                held.unlink()
                eventually(lambda: has_ended(receiver))
        finally:
            held.unlink(missing_ok=True)
    assert late not in site.remote.git("rev-list", "status")
    assert site.phases() == {"train": "Queued"}


def has_ended(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    return False


@pytest.mark.long
def test_apply_leaves_a_running_leader_alone_and_sigterm_pushes_and_releases_the_lease(site, kube):
    site.push(queue(), job("train"))
    with site.running() as leader:
        eventually(lambda: leads(kube, leader))
        refused = site.apply(status=3)
        assert lease(kube)["holderIdentity"] in refused.err
        assert lease(kube)["leaseTransitions"] == 1
        site.push(job("last"))
        eventually(lambda: site.workload("last"))

    assert site.phases()["last"] in ("Starting", "Running")
    assert "holderIdentity" not in lease(kube)
    site.finish("train")
    site.settle(train="Succeeded")
    assert not site.workload("train")["metadata"].get("finalizers")


@pytest.mark.long
def test_two_applies_take_turns(site, kube, proxy):
    site.push(queue(gpus=1), job("first"), job("second"))
    apply = ("apply", site.remote.url, "--kubeconfig", proxy.kubeconfig)
    with proxy.delay("POST", "/ml/jobs(?!.*dryRun)") as create, subprocess.Popen(command(*apply)) as first:
        eventually(create.arrived.is_set)
        with ThreadPoolExecutor() as pool:
            seen = len(proxy.requests)
            second = pool.submit(cli, *apply)
            # A holder reads and then writes. Only one who waits reads alone.
            eventually(lambda: sum({"GET": 1, "PATCH": -1}.get(r.method, 0) for r in lease_requests(proxy, seen)) > 2)
            assert leads(kube, first)
            assert create.deliver() == 201
            assert (first.wait(), second.result().status) == (0, 0)
    assert lease(kube)["leaseTransitions"] == 2
    assert list(site.uids()) == ["first"]


def lease_requests(proxy, since):
    return [each for each in proxy.requests[since:] if "/leases" in each.path]


@pytest.mark.long
def test_two_installations_share_a_cluster(site, kube, monkeypatch):
    other = Site(site.folder / "other", kube, monkeypatch)
    site.push(queue(), job("ours"))
    other.push(queue(), job("theirs"))
    with site.running():
        eventually(lambda: site.phases() == {"ours": "Running"})
        other.settle(theirs="Running")
        assert len({each["metadata"]["labels"][OWNER_LABEL] for each in kube.list(BATCH_JOB)}) == 2
        other.push(job("theirs", state="stopped"))
        other.settle(theirs="Terminated")
        site.push(job("more"))
        eventually(lambda: site.phases() == {"ours": "Running", "more": "Running"})
    assert other.phases() == {"theirs": "Terminated"}
    assert site.starts() == ["more", "ours", "theirs"]
