"""`drain` on the real control plane, from the question to the empty node and back."""

import time

import pytest

from reconciler.model.objects import BATCH_JOB, POD
from reconciler.model.times import parse_instant
from tests.support import eventually
from tests.support.repos import git
from tests.support.site import call, job, queue
from tests.support.submissions import batch

QUICK_TO_STOP = {"podTemplate": {"spec": {"terminationGracePeriodSeconds": 1}}}


@pytest.mark.long
def test_a_short_job_uses_a_drained_node_which_is_empty_at_the_time_given(site):
    def command(*arguments):
        done = call(*arguments, "--repo", site.remote.work, "--format", "json")
        assert done.status == 0, done.err
        return done.json

    def live():
        (node,) = command("nodes", "--jobs", "--kubeconfig", site.kubeconfig)["nodes"]
        return node["drain"], {each["id"]: each["origin"] for each in node["jobs"]}

    def is_empty():
        return all(pod["status"]["phase"] in ("Succeeded", "Failed") for pod in site.kube.list(POD))

    for key, value in (("user.name", "someone"), ("user.email", "someone@example.com")):
        git(site.remote.work, "config", key, value)
    site.kube.add_namespace("ml")
    site.kube.add_node("large", gpus=8)
    site.push(queue(), job("ours", 2, task=QUICK_TO_STOP))
    site.kube.create(BATCH_JOB, batch("theirs", gpus=2))
    site.settle(ours="Running", theirs="Running")

    assert command("drain", "large", "--by", "1h", "--yes")["jobs"] == ["ml/ours", "ml/theirs"]
    site.push(job("short", timeLimit="10m"), job("long", timeLimit="2h"))
    site.settle(short="Running", long="Queued")
    assert live() == ("scheduled", {"ml/ours": "git", "ml/short": "git", "ml/theirs": "submitted"})
    site.finish("short")
    site.settle(short="Succeeded")

    (node,) = command("drain", "large", "--by", "1s", "--yes")["nodes"]
    eventually(lambda: time.time() >= parse_instant(node["reservedFrom"]))
    # The pass at the deadline has to be enough. What is left until `freeAt` is the pods' grace period.
    site.apply()
    eventually(is_empty)
    site.settle(ours="Queued", theirs="Queued")
    assert live() == ("drained", {})

    command("undrain", "large")
    site.settle(ours="Running", theirs="Running", long="Running")
