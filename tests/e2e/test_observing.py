"""On a real API server: `run --observe` changes nothing, and records that cannot be read run nothing again."""

import pytest

from tests.support import eventually
from tests.support.repos import git
from tests.support.site import call, job, queue


@pytest.mark.long
def test_observing_writes_nothing_to_the_cluster_and_a_later_run_takes_over(site, proxy):
    site.kube.add_node("n0", gpus=8)
    site.push(queue(gpus=1), job("first"), job("second"))
    site.kubeconfig = proxy.kubeconfig
    with site.running("--observe"):
        eventually(lambda: site.remote.tip("status"))
    assert site.phases() == {"first": "Queued", "second": "Queued"}
    assert "Observing only" in site.remote.git("show", "status:README.md")
    assert {request.method for request in proxy.requests} == {"GET"}
    with site.running():
        eventually(lambda: site.phases() == {"first": "Running", "second": "Queued"})
    assert "Observing only" not in site.remote.git("show", "status:README.md")

    site.finish("first")
    proxy.requests.clear()
    with site.running("--observe"):
        eventually(lambda: site.phases()["first"] == "Succeeded")
    assert {request.method for request in proxy.requests} == {"GET"}
    site.settle(first="Succeeded", second="Running")
    assert site.starts() == ["first", "second"]


def test_a_damaged_record_or_a_newer_format_is_an_error_and_starts_nothing(site, proxy):
    site.kube.add_node("n0", gpus=8)
    site.push(queue(keepFinished={"succeeded": "0s"}), job("once"))
    site.settle(once="Running")
    site.finish("once")
    site.settle(once="Succeeded")
    eventually(lambda: site.apply() and not site.uids())
    work = site.remote.work
    git(work, "fetch", "origin", "status")
    git(work, "switch", "--detach", "FETCH_HEAD")
    record = next(work.glob("finished/*/*/*.yaml"))
    for file, text, error in (
        (record, "phase: [", f"{record.relative_to(work)} is damaged"),
        (work / "reconciler.yaml", "format: 99\n", "Upgrade reconciler"),
    ):
        file.write_text(text)
        git(work, "commit", "--all", "--message", "Edit")
        git(work, "push", "origin", "HEAD:status")
        for command in (
            ("apply", site.remote.url, "--kubeconfig", proxy.kubeconfig),
            ("usage", "--repo", site.remote.url),
        ):
            done = call(*command)
            assert (done.status, error in done.err) == (1, True), done.err
    assert (proxy.writes, site.starts()) == ([], ["once"])
