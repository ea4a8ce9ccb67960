"""Host ports, anti-affinity and volumes' zones, with the real kube-scheduler as the judge."""

from collections import Counter

import orjson
import pytest

from reconciler.model.objects import CLAIM, JOB_LABEL, PERSISTENT_VOLUME, POD, STAMP_ANNOTATION
from tests.support import eventually
from tests.support.pod_rules import ZONE, away_from, in_zone, mounting, outsider, port, ruled, storage
from tests.support.site import call, queue

ON_HOST = {"hostNetwork": True, "containers": [{"name": "main", "ports": [{"containerPort": 9100}]}]}


@pytest.mark.long
def test_each_job_is_bound_at_once_on_the_nodes_that_the_plan_named(site):
    kube = site.kube
    for index, zone in enumerate("aabc"):
        kube.add_node(f"n{index}", labels={ZONE: zone})
    kube.add_namespace("ml")
    kube.add_namespace("shop")
    kube.create(POD, outsider("exporter", "n0", ON_HOST, namespace="shop"))
    kube.create(POD, outsider("shy", "n1", away_from({"app": "noisy"}, ZONE, namespaces=["ml"]), namespace="shop"))
    kube.create(POD, outsider("database", "n0", labels={"app": "db"}, namespace="shop"))
    for volume, claim in (storage("new", in_zone("c")), storage("old", labels={ZONE: "b__d"})):
        kube.create(PERSISTENT_VOLUME, volume)
        kube.create(CLAIM, claim)
    eventually(lambda: [claim["status"]["phase"] for claim in kube.list(CLAIM, "ml")] == ["Bound", "Bound"])
    jobs = [
        ruled("ports", port(9100), pods=3),
        ruled("zones", away_from({}, ZONE, matchLabelKeys=["batch.kubernetes.io/controller-uid"]), pods=3),
        ruled("hosts", away_from({"job-name": "hosts"}), pods=4),
        ruled("noisy", labels={"app": "noisy"}),
        ruled("wary", away_from({"app": "db"}, ZONE, namespaceSelector={})),
        ruled("new-disk", mounting("new")),
        ruled("old-disk", mounting("old")),
    ]
    names = [each["metadata"]["name"] for each in jobs]
    site.push(queue(), *jobs, ruled("waits", port(9100)))
    planned = site.plan().jobs
    site.settle(**dict.fromkeys(names, "Running"), waits="Queued")
    for name in names:
        stamp = orjson.loads(site.workload(name)["metadata"]["annotations"][STAMP_ANNOTATION])
        landed = Counter(pod["spec"]["nodeName"] for pod in kube.list(POD, "ml", f"{JOB_LABEL}={name}"))
        assert (stamp["attempt"], stamp.get("pinned", True), stamp["placement"]["worker"]) == (1, True, landed)
        assert planned[name]["message"] == f"on {', '.join(sorted(landed))}"
    why = site.plan().jobs["waits"]["message"]
    assert "host port 9100/TCP conflicts with other jobs on 3 of the 3 nodes" in why
    assert call("plan", site.remote.url, "--offline", "--format", "json").jobs["waits"]["message"] == why
