"""A maintenance window on the real control plane, where kube-scheduler places the pods that are not pinned."""

import time

import pytest

from reconciler.model.objects import BATCH_JOB, POD
from tests.support.reservations import reservation
from tests.support.site import job, queue
from tests.support.submissions import batch
from tests.support.world import START


def nodes_in_use(site):
    return {pod["spec"].get("nodeName") for pod in site.kube.list(POD) if pod["status"]["phase"] == "Running"}


@pytest.mark.long
def test_jobs_from_git_and_from_outside_leave_a_reserved_node_and_stay_off_it(site):
    site.kube.add_namespace("ml")
    site.kube.add_node("large", gpus=8, cpu=128, labels={"rack": "r7"})
    site.push(queue(), job("ours", 2))
    submitted = site.kube.create(BATCH_JOB, batch("theirs", gpus=2))
    site.settle(ours="Running", theirs="Running")
    # Left to itself, kube-scheduler would prefer the larger node.
    site.kube.add_node("small", gpus=4, cpu=8)
    site.push(reservation("firmware", int(time.time()) - START - 60, nodeSelector={"rack": "r7"}))
    assert {row["action"] for row in site.plan().jobs.values()} == {"evict"}
    site.apply()
    site.settle(ours="Running", theirs="Running")
    assert nodes_in_use(site) == {"small"}
    assert site.starts().count("ours") == 2

    site.push(firmware=reservation("firmware", int(time.time()) - START - 60, nodes=["large", "small"]))
    site.apply()
    site.settle(ours="Queued", theirs="Queued")
    site.push(firmware=None, ours=None)
    site.settle(theirs="Running")
    terms = site.workload("theirs")["spec"]["template"]["spec"].get("affinity", {}).get("nodeAffinity")
    assert not terms and site.workload("theirs")["metadata"]["uid"] == submitted["metadata"]["uid"]
