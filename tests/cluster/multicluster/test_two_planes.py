"""Two real control planes. East is the default context, and west is behind the proxy."""

import json

import pytest

from reconciler.model.objects import BATCH_JOB, JOB_LABEL
from tests.support import eventually
from tests.support.control_plane import ControlPlane
from tests.support.proxy import Proxy
from tests.support.site import SHORT_LEASE, call, cluster, job, queue

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def second_plane(kube_binaries, tmp_path_factory):
    with ControlPlane(kube_binaries, tmp_path_factory.mktemp("west")) as plane:
        yield plane


@pytest.fixture
def west(second_plane, site, tmp_path_factory):
    second_plane.clean()
    for plane, name in ((site.kube, "e0"), (second_plane, "w0")):
        plane.add_node(name)
        plane.add_namespace("ml")
    with Proxy(second_plane, tmp_path_factory.mktemp("proxy")) as second_plane.proxy:
        configure(site, second_plane.proxy.kubeconfig)
        clusters = [cluster(name, context=name) for name in ("east", "west")]
        site.push(*clusters, queue("e", cluster="east"), queue("w", cluster="west"))
        yield second_plane


def configure(site, west, current="east"):
    config = {"current-context": current, "clusters": [], "users": [], "contexts": []}
    for name, path in (("east", site.kube.kubeconfig), ("west", west)):
        own = json.loads(path.read_text())
        config["clusters"].append(own["clusters"][0] | {"name": name})
        config["users"].append(own["users"][0] | {"name": name})
        config["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
    site.kubeconfig = site.folder / "both"
    (draft := site.folder / "draft").write_text(json.dumps(config))
    draft.replace(site.kubeconfig)


def reach(site, **phases):
    eventually(lambda: phases.items() <= site.phases().items())


def starts(plane):
    return sorted(labels[JOB_LABEL] for _, labels, _ in plane.kubelet.started)


def test_with_one_cluster_cut_off_the_other_carries_on_and_the_first_catches_up(site, west):
    site.push(job("far", queue=["w", "e"]))
    with site.running(*SHORT_LEASE) as first:
        reach(site, far="Running")
        hanging = west.proxy.hang(times=float("inf"))
        west.proxy.cut()
        site.push(job("near", queue="e"), job("late", queue="w"))
        reach(site, near="Running")
        first.kill()
    west.kubelet.finish("ml", "far")
    site.kube.kubelet.finish("ml", "near")
    site.push(job("next", queue="e"))
    with site.running(*SHORT_LEASE):
        reach(site, near="Succeeded", next="Running", far="Running", late="Queued")
        hanging.times = 0
        with west.proxy.down():
            site.push(job("last", queue="e"))
            reach(site, last="Running", far="Running", late="Queued")
        reach(site, far="Succeeded", late="Running")
        with west.proxy.down():
            configure(site, west.kubeconfig)
            site.push(job("moved", queue="w"))
            reach(site, late="Running", moved="Running")
    assert (starts(site.kube), starts(west)) == (["last", "near", "next"], ["far", "late", "moved"])


def test_a_plan_tries_each_job_in_its_own_cluster_and_needs_no_current_context(site, west):
    configure(site, west.proxy.kubeconfig, current="")
    west.restrict_jobs(expression="false")
    site.push(job("near", queue="e"), job("far", queue="w"))
    eventually(lambda: site.plan(status=None).jobs["far"]["reason"] == "Refused")
    assert site.plan(status=1).jobs["near"]["action"] == "start"
    assert west.list(BATCH_JOB) == []
    with west.proxy.down():
        done = site.plan()
    assert (done.jobs["near"]["action"], done.jobs["far"]["reason"]) == ("start", "ClusterUnavailable")
    assert "cluster west is out of reach" in done.out


def test_other_commands_take_a_context_and_ask_for_one_if_none_is_current(site, west):
    configure(site, west.proxy.kubeconfig, current="")
    for verb in (["nodes"], ["logs", "far"], ["apply", site.remote.url]):
        done = call(*verb, "--kubeconfig", site.kubeconfig)
        assert (done.status, "--context one of: east, west" in done.err) == (2, True)
    assert "w0" in call("nodes", "--kubeconfig", site.kubeconfig, "--context", "west").out
    site.push(job("far", queue="w"))
    site.apply("--context", "east")
    assert (site.uids(), len(west.list(BATCH_JOB))) == ({}, 1)
    site.push(job("near", queue="e"))
    with west.proxy.down():
        site.apply("--context", "east", status=3)
    assert list(site.uids()) == ["near"]
