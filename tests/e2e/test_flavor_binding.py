"""Pods are bound to their flavor on the real control plane, whose scheduler decides where they go."""

from reconciler.model.objects import BATCH_JOB, POD
from tests.support import eventually
from tests.support.flavors import flavor
from tests.support.site import job, queue
from tests.support.submissions import batch
from tests.support.webhook import webhook_for

TOLERATION = {"key": "scarce", "operator": "Exists"}


def declare(site):
    site.kube.add_node("h", labels={"gpu": "h100"}, taints=[{"key": "scarce", "effect": "NoSchedule"}])
    site.kube.add_node("a", labels={"gpu": "a100"})
    offered = queue(flavors=["h100", "a100"], preemptLowerPriority=True)
    site.push(offered, flavor("h100", tolerations=[TOLERATION]), flavor("a100"))


def nodes_of(site, name):
    pods = (pod for pod in site.kube.list(POD, "ml") if pod["metadata"]["name"].startswith(name))
    return [pod["spec"].get("nodeName") for pod in pods if pod["status"]["phase"] == "Running"]


def test_a_submitted_job_that_is_evicted_goes_on_in_the_next_flavor(site):
    declare(site)
    site.kube.add_namespace("ml")
    site.kube.create(BATCH_JOB, batch("probe"))
    site.settle(probe="Running")
    assert nodes_of(site, "probe") == ["h"]

    site.push(job("urgent", gpus=8, priority="high", flavors="h100"))

    eventually(lambda: site.apply() and (nodes_of(site, "urgent"), nodes_of(site, "probe")) == (["h"], ["a"]))
    site.settle(urgent="Running", probe="Running")
    assert [attempt["flavor"] for attempt in site.records()["probe"]["attempts"]] == ["h100", "a100"]


def test_a_webhooks_default_gpu_type_rules_out_no_flavor(site, tmp_path):
    default = [{"op": "add", "path": "/spec/nodeSelector", "value": {"gpu": "l4"}}]
    with webhook_for(site.kube, tmp_path, "ml") as webhook:
        webhook.answer = lambda request: [] if "nodeSelector" in request["object"]["spec"] else default
        declare(site)
        site.push(job("first", gpus=8), job("second", gpus=8))
        site.settle(first="Running", second="Running")
    assert (nodes_of(site, "first"), nodes_of(site, "second")) == (["h"], ["a"])
