"""`blockDrains` against the real eviction API, disruption controller and `kubectl drain`."""

import subprocess

from reconciler.model.objects import BATCH_JOB, DISRUPTION_BUDGET, JOB_LABEL, POD, USER_LABEL
from tests.support import eventually
from tests.support.client import path_of
from tests.support.site import GPU, call, job, queue
from tests.support.submissions import batch

GUARANTEED = {"min": {GPU: 8}}
THREE = {"replicas": 3}


def pods_of(kube, name):
    return kube.list(POD, "ml", f"{JOB_LABEL}={name}")


def undisturbed(kube):
    return {pod["metadata"]["uid"] for pod in pods_of(kube, "kept") if "deletionTimestamp" not in pod["metadata"]}


def try_to_evict(kube, pod):
    """The HTTP status of an eviction, in a dry run."""
    name = pod["metadata"]["name"]
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "namespace": "ml"}}
    return kube.open("POST", path_of(POD, "ml", name) + "/eviction?dryRun=All", body).status


def counted(kube, healthy):
    """Wait until the disruption controller has counted the pods. Until it has, any budget blocks."""
    eventually(lambda: kube.get(DISRUPTION_BUDGET, "ml", "kept-blocks-drains")["status"]["currentHealthy"] == healthy)


def test_a_job_survives_a_drain_that_evicts_another_and_is_stopped_through_git(site):
    kube = site.kube
    kube.add_node("n1")
    base = site.push(queue(**GUARANTEED), job("kept", task=THREE, preemptible=False), job("loose"))
    site.settle(kept="Running", loose="Running")
    before = undisturbed(kube)
    assert try_to_evict(kube, pods_of(kube, "kept")[0]) == 201

    site.push(queue(blockDrains=True, **GUARANTEED))
    assert "ml/kept-blocks-drains" in call("plan", site.remote.url, "--offline", "--base", base).out
    site.apply()
    counted(kube, 3)
    unready, ended, _ = pods_of(kube, "kept")
    not_ready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    kube.patch(POD, "ml", unready["metadata"]["name"], not_ready, "status")
    counted(kube, 2)
    drain = subprocess.run(kube.kubectl_command("drain", "n1", "--timeout=2s"), capture_output=True, text=True)
    assert (drain.returncode, "disruption budget" in drain.stderr) == (1, True), drain.stderr
    site.settle(kept="Running", loose="Queued")
    assert undisturbed(kube) == before
    assert "It blocks drains" in call("explain", "ml/kept", "--repo", site.remote.url).out

    kube.kubelet.end(ended)
    assert try_to_evict(kube, ended) == 201
    theirs = {"metadata": {"name": "theirs", "namespace": "ml"}, "spec": {"minAvailable": 0, "selector": {}}}
    kube.create(DISRUPTION_BUDGET, theirs)
    assert try_to_evict(kube, unready) == 500

    site.push(job("kept", task=THREE, preemptible=False, state="stopped"))
    site.settle(kept="Terminated")
    eventually(lambda: [each["metadata"]["name"] for each in kube.list(DISRUPTION_BUDGET, "ml")] == ["theirs"])
    assert not pods_of(kube, "kept")


def test_a_submitted_job_is_labelled_and_covered_until_the_uninstall(site):
    kube = site.kube
    kube.add_node("n1")
    kube.add_namespace("ml")
    site.push(queue(blockDrains=True, **GUARANTEED))
    kube.create(BATCH_JOB, batch("kept", preemptible="false", user="Zoë <研究者>"))
    site.settle(kept="Running")
    counted(kube, 1)
    [pod] = eventually(lambda: site.apply() and pods_of(kube, "kept"))
    assert (pod["metadata"]["labels"][USER_LABEL], pod["metadata"]["annotations"][USER_LABEL]) == ("Zo", "Zoë <研究者>")
    assert try_to_evict(kube, pod) == 429

    labels = kube.get(DISRUPTION_BUDGET, "ml", "kept-blocks-drains")["metadata"]["labels"]
    kube.create(DISRUPTION_BUDGET, {"metadata": {"name": "theirs", "namespace": "ml", "labels": labels}})
    done = call("uninstall", site.remote.url, "--kubeconfig", site.kubeconfig, "--format", "json")
    assert [each["name"] for each in done.json["disruptionBudgets"]] == ["kept-blocks-drains"]
    assert [each["metadata"]["name"] for each in kube.list(DISRUPTION_BUDGET, "ml")] == ["theirs"]
    assert try_to_evict(kube, pod) == 201
