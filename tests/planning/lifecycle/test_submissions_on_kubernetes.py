"""Workloads that people create suspended, outside Git, on a real control plane."""

import pytest

from reconciler.model.objects import BATCH_JOB, KUBE_QUEUE_SUSPEND, POD, QUEUE_UNIT
from tests.support import eventually, kinds
from tests.support.crds import install_crds, write_status
from tests.support.site import GPU, call, job, queue
from tests.support.submissions import PYTORCH, annotated, batch


@pytest.fixture(autouse=True)
def _room(site):
    site.kube.add_node("n0", gpus=8)
    site.kube.add_namespace("ml")


def test_a_suspended_job_is_released_evicted_resumed_and_recorded(site):
    site.push(queue(gpus=8, preemptLowerPriority=True))
    created = site.kube.create(BATCH_JOB, batch("mine"))
    site.settle(mine="Running")
    assert "mine" in site.remote.git("grep", "-h", "mine", "status", "--", "*.md")
    site.push(job("urgent", 8, priority="high"))
    site.settle(mine="Queued", urgent="Running")
    assert site.workload("mine")["spec"]["suspend"]
    assert "urgent" in call("explain", "mine", "--repo", site.remote.url).out
    site.finish("urgent")
    site.settle(mine="Running", urgent="Succeeded")
    site.finish("mine")
    site.settle(mine="Succeeded")
    left = site.workload("mine")
    assert left["metadata"]["uid"] == created["metadata"]["uid"]
    assert left["spec"]["template"] == created["spec"]["template"]
    assert not left["metadata"].get("finalizers")
    assert "ml/mine" in call("usage", "--by", "job", "--repo", site.remote.url).out


def test_a_submission_that_is_not_suspended_is_charged_and_one_that_is_deleted_ends(site):
    site.push(queue(gpus=4))
    site.kube.create(BATCH_JOB, batch("rude", gpus=4, suspend=False))
    site.kube.create(BATCH_JOB, batch("mine", gpus=4))
    assert "skipped the line" in site.apply().out
    assert site.records()["mine"]["reason"] == "QuotaExceeded"
    site.kube.delete(BATCH_JOB, "ml", "rude")
    site.settle(mine="Running")
    site.kube.delete(BATCH_JOB, "ml", "mine")
    site.settle(mine="Terminated")
    eventually(lambda: site.workload("mine") is None)


def test_an_annotated_pytorch_job_gets_a_unit_and_the_queuing_condition(site):
    kube = site.kube
    install_crds(kube, PYTORCH, QUEUE_UNIT)
    site.push(queue(gpus=8, state="held"))
    kube.create(PYTORCH, annotated("bert"))
    site.settle(bert="Queued")
    unit = kube.get(QUEUE_UNIT, "ml", "bert-pytorch-qu")
    consumer = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "namespace": "ml", "name": "bert"}
    assert unit["spec"]["consumerRef"] == consumer
    assert (unit["status"]["phase"], unit["spec"]["resource"][GPU]) == ("Enqueued", "2")
    assert [each["type"] for each in kube.get(PYTORCH, "ml", "bert")["status"]["conditions"]] == ["Queuing"]
    site.push(queue(gpus=8))
    site.settle(bert="Starting")
    assert KUBE_QUEUE_SUSPEND not in kube.get(PYTORCH, "ml", "bert")["metadata"]["annotations"]
    assert kube.get(QUEUE_UNIT, "ml", "bert-pytorch-qu")["status"]["phase"] == "Dequeued"
    write_status(kube, PYTORCH, "ml", "bert", {"conditions": [{"type": "Succeeded", "status": "True"}]})
    site.settle(bert="Succeeded")
    assert kube.list(QUEUE_UNIT) == []


def test_a_bare_pod_with_the_label_is_charged_recorded_and_let_go(site):
    site.push(queue(gpus=4))
    site.apply()
    pod = kinds.manifest("pod")
    pod["metadata"]["namespace"] = "ml"
    eventually(lambda: site.kube.create(POD, pod))
    site.settle(pod="Running")
    assert call("status", site.remote.url, "--format", "json").json["queues"][0]["used"] == {GPU: "2"}
    site.kube.kubelet.finish("ml", "pod", exit_code=3)
    site.settle(pod="Failed")
    assert site.records()["pod"]["message"] == "pod pod failed with exit code 3"
    assert not site.kube.get(POD, "ml", "pod")["metadata"].get("finalizers")


@pytest.mark.parametrize("from_git", [False, True])
def test_a_bare_pod_that_is_deleted_by_force_goes_without_word_from_its_node(site, from_git):
    pod = kinds.manifest("pod")
    pod["metadata"]["namespace"] = "ml"
    site.push(queue(gpus=4), *([pod] if from_git else []))
    if not from_git:
        eventually(lambda: site.kube.create(POD, pod))
    site.settle(pod="Running")
    with site.kube.kubelet.linger():
        site.kube.delete(POD, "ml", "pod", grace=0)
        site.settle(pod="Terminated")
        assert site.kube.get(POD, "ml", "pod") is None
