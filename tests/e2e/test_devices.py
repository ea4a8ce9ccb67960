"""DRA with the real kube-scheduler and claim controller. The ResourceSlices stand in for a driver's."""

import orjson

from reconciler.model.claims import CLAIM_TEMPLATE, RESOURCE_CLAIM
from reconciler.model.objects import JOB_LABEL, POD, STAMP_ANNOTATION, dig
from tests.support import eventually
from tests.support.control_plane import RESOURCE_QUOTA
from tests.support.devices import (
    DRIVER,
    KINDS,
    LARGE,
    claiming,
    companion,
    device_class,
    gpu,
    request,
    resource_slice,
    template,
)
from tests.support.site import GPU, job, queue


def install(kube, *objects):
    kube.add_namespace("ml")
    for each in objects:
        kube.create(KINDS[each["kind"]], each)


def landed(site, name):
    return sorted(pod["spec"]["nodeName"] for pod in site.kube.list(POD, "ml", f"{JOB_LABEL}={name}"))


def planned(site, name):
    stamp = orjson.loads(site.workload(name)["metadata"]["annotations"][STAMP_ANNOTATION])
    return sorted(stamp["placement"]["worker"])


def allocated(site):
    claims = site.kube.list(RESOURCE_CLAIM)
    return sorted(
        one["pool"] for each in claims for one in dig(each, "status", "allocation", "devices", "results") or ()
    )


def test_claims_are_charged_and_a_gang_is_bound_and_allocated_in_the_planned_rack(site):
    layout = [("r1", "16Gi"), ("r1", "80Gi"), ("r2", "80Gi"), ("r2", "80Gi")]
    for index, (rack, memory) in enumerate(layout):
        site.kube.add_node(f"n{index}", gpus=0, labels={"rack": rack})
        install(site.kube, resource_slice(f"n{index}", [gpu(n, memory) for n in range(2)]))
    install(site.kube, device_class(), template("one", request(1, LARGE)))
    gang = claiming("gang", "two", replicas=2, topology={"required": "rack"}, priority="high")
    brought = companion(template("two", request(2, LARGE)), "gang")
    site.push(queue(gpus=7), gang, brought, claiming("picky", "one"), job("plain", 2))
    site.settle(gang="Running", picky="Running", plain="Running")
    for name, nodes in {"gang": ["n2", "n3"], "picky": ["n1"], "plain": ["n0"]}.items():
        assert landed(site, name) == planned(site, name) == nodes
    assert allocated(site) == ["n0", "n0", "n1", "n2", "n2", "n3", "n3"]

    site.push(claiming("late", "one"))
    plan = site.plan()
    assert (plan.json["queues"][0]["used"][GPU], plan.jobs["late"]["reason"]) == ("7", "QuotaExceeded")
    site.finish("gang")
    site.settle(gang="Succeeded", late="Running")
    site.kube.delete(CLAIM_TEMPLATE, "ml", "one")
    assert site.plan().json["queues"][0]["used"][GPU] == "4"


def test_a_resource_quota_on_a_class_admits_whole_jobs_and_counts_each_claim_once(site):
    site.kube.add_node("n0", gpus=0)
    install(site.kube, resource_slice("n0", 8), device_class(), template("one"))
    limit = f"{DRIVER}.deviceclass.resource.k8s.io/devices"
    site.kube.create(RESOURCE_QUOTA, {"metadata": {"name": "q", "namespace": "ml"}, "spec": {"hard": {limit: "3"}}})
    eventually(lambda: dig(site.kube.get(RESOURCE_QUOTA, "ml", "q"), "status", "used"))
    site.push(queue(), claiming("pair", "one", replicas=2))
    site.settle(pair="Running")
    site.push(claiming("two", "one", replicas=2))
    assert limit in site.plan().jobs["two"]["message"]
    site.push(claiming("single", "one"), two=None)
    site.settle(single="Running")
