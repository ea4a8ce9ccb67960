"""Jobs are admitted as the real API server will make their pods, with a real webhook."""

import threading

import pytest

from reconciler.model.objects import LIMIT_RANGE, POD
from tests.support import eventually
from tests.support.client import write_kubeconfig
from tests.support.site import GPU, call, job, queue
from tests.support.webhook import webhook_for

SECRET = "hunter2"
SIDECAR = {
    "name": SECRET,
    "image": SECRET,
    "args": [SECRET],
    "env": [{"name": "TOKEN", "value": SECRET}],
    "restartPolicy": "Always",
    "resources": {"requests": {"cpu": "2"}},
}
INJECTION = [
    {"op": "add", "path": "/spec/initContainers", "value": [SIDECAR]},
    {"op": "add", "path": "/spec/nodeSelector", "value": {"pool": "mesh"}},
    {"op": "add", "path": "/metadata/annotations", "value": {"token": SECRET}},
]


@pytest.fixture
def webhook(site, tmp_path):
    with webhook_for(site.kube, tmp_path, "ml") as webhook:
        yield webhook


def small(name, cpu=1, **spec):
    return job(name, task={"resources": {"cpu": cpu, GPU: 1}, "args": [name], "env": {"NAME": name}}, **spec)


def read_only_plan(site, status=0):
    user = {"token": site.kube.token_of("reconciler-plan")}
    config = write_kubeconfig(site.folder / "plan", site.kube.url, user, site.kube.authority)
    done = call("plan", site.remote.url, "--kubeconfig", config, "--format", "json")
    assert done.status == status, done
    return done


def test_an_injected_sidecar_and_selector_count_in_every_plan_and_leave_no_secret(site, webhook):
    site.kube.add_node("a-plain")
    site.kube.add_node("b-mesh", labels={"pool": "mesh"})
    webhook.answer = lambda _: INJECTION
    site.push(queue(max={"cpu": 7}), *(small(f"j{i}") for i in range(30)))

    site.apply()

    assert len(site.uids()) == 2
    assert sum(request["dryRun"] for request in webhook.requests) == 1
    eventually(lambda: [pod["spec"].get("nodeName") for pod in site.kube.list(POD, "ml")] == ["b-mesh"] * 2)
    site.push(small("unseen", cpu=2))
    for plan in (read_only_plan(site), call("plan", site.remote.url, "--offline", "--format", "json")):
        assert {row["action"] for row in plan.jobs.values()} == {"none", "wait"}
        assert (plan.jobs["j9"]["requests"]["cpu"], plan.jobs["unseen"]["requests"]["cpu"]) == ("3", "4")
        assert plan.json["diagnostics"] == []
    history = site.remote.git("log", "--patch", "status")
    assert "mesh" in history
    assert SECRET not in history


def test_a_default_limit_below_the_request_is_an_error_and_the_job_holds_nothing(site):
    site.kube.add_node("n1", gpus=1)
    site.kube.add_namespace("ml")
    limits = [{"type": "Container", "default": {"cpu": "2"}}]
    site.kube.create(LIMIT_RANGE, {"metadata": {"name": "defaults", "namespace": "ml"}, "spec": {"limits": limits}})
    site.push(queue(), small("large", cpu=8, priority="high"), small("modest"))

    for plan in (site.plan(status=1), read_only_plan(site, status=1), site.apply(status=1)):
        [error] = plan.json["diagnostics"]
        assert (error["file"], plan.jobs["large"]["reason"]) == ("large.yaml", "Refused")
        assert "default limit of the namespace's LimitRange, which is 2" in error["message"]
    assert site.uids().keys() == {"modest"}


@pytest.mark.long
def test_a_webhook_that_hangs_and_then_fails_holds_up_only_its_own_namespace(site, webhook):
    site.kube.add_node("n1")
    site.kube.add_namespace("other")
    gives_up = threading.Event()
    webhook.answer = lambda _: gives_up.wait(25) and None
    site.push(queue(), queue("b", namespace="other"), small("meshed"), small("plain", queue="b"))
    try:
        with site.running():
            eventually(lambda: site.workload("plain", "other"))
            gives_up.set()
            eventually(lambda: 'webhook "pods.example.com"' in str(site.records().get("meshed")))
            assert site.uids().keys() == {"plain"}
            webhook.answer = lambda _: []
            eventually(lambda: site.workload("meshed"))
    finally:
        gives_up.set()


def test_under_a_webhook_that_refuses_dry_runs_one_job_shows_the_cost_of_the_others(site, webhook):
    site.kube.add_node("n1", labels={"pool": "mesh"})
    webhook.answer = lambda request: f"dry runs are not supported, {SECRET}" if request["dryRun"] else INJECTION
    site.push(queue(max={"cpu": 7}), *(small(f"j{i}") for i in range(4)))

    plan = site.plan()
    assert [row["reason"] for row in plan.jobs.values()] == [None, *["AwaitingDryRun"] * 3]
    assert SECRET not in plan.out + plan.err
    site.apply()
    eventually(lambda: site.kube.list(POD, "ml"))
    site.apply()

    assert len(site.uids()) == 2
    assert site.records()["j3"]["reason"] == "QuotaExceeded"
