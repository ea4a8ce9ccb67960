"""Git is idle, raced, damaged, rewound or down, and no outcome is lost or job repeated."""

import gc
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from reconciler.model.objects import FINALIZER
from reconciler.service.specs.source import Source
from reconciler.service.wiring import choose_target, open_reconciler
from tests.support import eventually
from tests.support.repos import git
from tests.support.site import SHORT_LEASE, call, cli, job, queue


@pytest.fixture
def earlier(site):
    """Runs `done` to its end, after which only Git knows of it. Gives a status commit from before it was declared."""
    site.kube.add_node("n1")
    site.push(queue(keepFinished={"succeeded": "0s"}))
    site.apply()
    commit = site.remote.tip("status")
    site.push(job("done"))
    site.apply()
    site.finish("done")
    site.apply()
    assert site.uids() == {}
    return commit


def footprint():
    gc.collect()
    children = sum(len(path.read_text().split()) for path in Path("/proc/self/task").glob("*/children"))
    return children, len(list(Path("/dev/fd").iterdir())), sys.getallocatedblocks()


@pytest.mark.long
def test_a_thousand_idle_passes_write_nothing_and_leak_nothing(site, proxy):
    site.kube.add_node("n1")
    site.push(queue(gpus=1), job("runs", priority="high"), job("waits"))
    site.settle(runs="Running", waits="Queued")
    tip, now = site.remote.tip("status"), int(site.remote.git("log", "-1", "--format=%ct", "status"))
    target = choose_target(None, proxy.kubeconfig, None, lambda: now)

    with open_reconciler(Source(site.remote.url), target, writes=True, on_change=lambda: None) as reconciler:
        eventually(reconciler.leads)
        footprints = []
        for number in range(1000):
            now += 30
            if number % 100 == 0:
                reconciler.source.fetch()
                reconciler.source.refresh()
                reconciler.sync()
            reconciler.reconcile()
            reconciler.publish()
            if number in (99, 999):
                assert proxy.writes == []
                proxy.requests.clear()
                footprints.append(footprint())

    children, descriptors, blocks = (late - early for early, late in zip(*footprints, strict=True))
    assert children <= 0
    assert descriptors <= 2
    assert blocks < 900, "one block or more is kept for each pass"
    assert site.remote.tip("status") == tip
    assert all(subject.endswith("[skip ci]") for subject in site.remote.subjects("status"))


def test_racing_applies_start_each_job_once_and_lose_no_outcome(site):
    site.kube.add_node("n1")
    site.remote.git("config", "receive.denyNonFastForwards", "true")
    site.push(queue(gpus=2), *(job(name) for name in "wxyz"))

    def race():
        arguments = ("apply", site.remote.url, "--kubeconfig", site.kubeconfig)
        caches = [str(site.folder / name) for name in ("one", "two")]
        with ThreadPoolExecutor() as pool:
            racers = [pool.submit(cli, *arguments, env=os.environ | {"RECONCILER_CACHE": cache}) for cache in caches]
        assert [racer.result().status for racer in racers] == [0, 0], [racer.result().err for racer in racers]

    race()
    assert site.uids().keys() == {"w", "x"}
    site.finish("w")
    site.finish("x", exit_code=1)
    race()

    site.settle(w="Succeeded", x="Failed", y="Running", z="Running")
    assert site.starts() == list("wxyz")


def test_apply_repairs_a_corrupt_clone(site, earlier):
    for path in site.cache.glob("*.git/objects/*/*"):
        path.unlink()
        path.write_bytes(b"damaged")
    site.push(job("next"))

    site.apply()

    assert site.uids().keys() == {"next"}
    assert site.phases()["done"] == "Succeeded"


def test_a_deleted_or_rewound_status_branch_is_restored_with_or_without_a_clone(site, earlier):
    tip = site.remote.tip("status")
    for wiped in (False, True):
        for damage in (("-d", "refs/heads/status"), ("refs/heads/status", earlier)):
            site.remote.git("update-ref", *damage)
            if wiped:
                site.wipe()
            assert f"Restored it to status commit {tip[:12]}" in site.apply().err
            assert (site.remote.tip("status"), site.uids()) == (tip, {}), (wiped, damage)


def test_records_that_are_gone_for_good_stop_everything_until_the_loss_is_accepted(site, earlier):
    site.push(job("runs"))
    site.settle(runs="Running")
    before, running = site.records()["runs"], site.uids()
    site.push(job("next"))
    site.remote.git("update-ref", "-d", "refs/heads/status")
    site.remote.git("gc", "--prune=now")
    site.wipe()

    stopped = site.apply(status=None)
    assert stopped.status != 0
    assert "reconciler apply --accept-loss" in stopped.err
    assert (site.remote.tip("status"), site.uids()) == (None, running)

    site.apply("--accept-loss")
    site.settle(runs="Running", next="Running", done="Succeeded")
    assert site.records()["runs"] == before, "the record is rebuilt from the workload"
    assert site.starts() == ["done", "next", "runs"]


def test_with_git_down_a_missing_or_outdated_clone_admits_nothing(site, proxy):
    site.kube.add_node("n1")
    site.push(queue(gpus=1, keepFinished={"succeeded": "0s"}), job("one"), job("two"))
    site.apply()
    outdated = shutil.copytree(site.cache, site.folder / "outdated")
    for name in ("one", "two"):
        site.finish(name)
        site.apply()
    site.wipe()
    site.kubeconfig = proxy.kubeconfig

    with site.remote.down():
        site.apply(status=3)
        site.wipe()
        outdated.rename(site.cache)
        site.apply(status=3)

    assert proxy.writes == []


def test_while_git_is_down_admission_goes_on_and_outcomes_outlive_a_crash(site):
    site.kube.add_node("n1")
    site.push(queue(gpus=1, keepFinished={"succeeded": "0s"}), job("first"), job("second"))
    site.apply()

    with site.remote.down(), site.running(*SHORT_LEASE) as process:
        site.finish("first")
        site.finish("second", exit_code=1)
        process.kill()
    for name in ("first", "second"):
        assert site.workload(name)["metadata"]["finalizers"] == [FINALIZER]
    site.wipe()

    site.settle(first="Succeeded", second="Failed")
    assert site.starts() == ["first", "second"]


def test_run_on_a_folder_is_woken_by_a_commit(site):
    site.kube.add_node("n1")
    site.push(queue(), job("first"))
    folder = site.remote.work
    git(folder, "remote", "remove", "origin")

    with site.running("--interval", "1h", repo=folder):
        eventually(lambda: site.workload("first"))
        (folder / "second.yaml").write_text((folder / "first.yaml").read_text().replace("first", "second"))
        git(folder, "add", "second.yaml")
        git(folder, "commit", "--message", "Add a job")
        eventually(lambda: "second" in call("status", folder, "--format", "json").jobs)

    assert site.uids().keys() == {"first", "second"}
    assert git(folder, "status", "--porcelain") == ""
