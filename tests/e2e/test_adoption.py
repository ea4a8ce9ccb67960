"""Workloads that were made with kubectl are adopted on the real control plane, from what `kubectl get` prints."""

import json

import pytest
import yaml

from reconciler.model.objects import BATCH_JOB, CONFIG_MAP, JOB_LABEL, POD, PREFIX, QUEUE_LABEL, SERVICE
from tests.compatibility.release import FORMAT_1, Release
from tests.support import eventually, kinds
from tests.support.adoption import plain
from tests.support.site import call, queue


@pytest.fixture(autouse=True)
def _room(site):
    site.kube.add_node("n0", gpus=8)
    site.kube.add_namespace("ml")
    site.push(queue(gpus=8))


def kubectl_apply(site, *manifests):
    listed = {"apiVersion": "v1", "kind": "List", "items": manifests}
    site.kube.kubectl("apply", "--namespace", "ml", "--filename", "-", stdin=json.dumps(listed))


def export(site, *names, **annotations):
    """The List that a user saves: the objects with all their fields, and with the queue's label added."""
    text = site.kube.kubectl("get", *names, "--namespace", "ml", "--output", "yaml", "--show-managed-fields")
    listed = yaml.safe_load(text)
    for metadata in (each["metadata"] for each in listed["items"]):
        metadata["labels"] = metadata.get("labels", {}) | {QUEUE_LABEL: "a"}
        metadata["annotations"] |= {PREFIX + key: value for key, value in annotations.items()}
    return yaml.safe_dump(listed)


def running_pods(site, number):
    def found():
        pods = [pod for pod in site.kube.list(POD, "ml") if pod["status"]["phase"] == "Running"]
        return len(pods) == number and pods

    return eventually(found)


def test_exports_are_adopted_with_the_first_releases_rights_and_no_pod_starts_again(site, tmp_path):
    bare = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bare"}, **kinds.pod()}
    indexed = plain(gpus=2, parallelism=2, completions=2, completionMode="Indexed", ttlSecondsAfterFinished=0)
    kubectl_apply(site, indexed, bare, plain("paused", gpus=2, suspend=True))
    pods = running_pods(site, 3)
    site.kubeconfig = Release(FORMAT_1).kubeconfig(site.kube, tmp_path / "released")
    site.push(moved=export(site, "job/train", "job/paused", "pod/bare"))
    actions = {name: row["action"] for name, row in site.plan().jobs.items()}
    assert actions == {"train": "adopt", "bare": "adopt", "paused": "start"}
    site.settle(train="Running", bare="Running", paused="Running")
    now = {pod["metadata"]["name"]: pod for pod in running_pods(site, 4)}
    for before in pods[1:]:
        after = now[before["metadata"]["name"]]
        assert after["metadata"]["uid"] == before["metadata"]["uid"]
        assert (after["spec"], after["status"]) == (before["spec"], before["status"])
        assert after["metadata"]["labels"].items() > before["metadata"]["labels"].items()
    site.kube.kubelet.finish("ml", "train")
    site.kube.kubelet.finish("ml", "bare", exit_code=3)
    eventually(lambda: site.workload("train")["metadata"].get("deletionTimestamp"))
    site.settle(train="Succeeded", bare="Failed")
    eventually(lambda: site.workload("train") is None)
    site.apply()
    assert len(site.starts()) == 4
    assert call("uninstall", site.remote.url, "--kubeconfig", site.kubeconfig).status == 0
    assert not site.workload("paused")["metadata"].get("finalizers")
    assert len(running_pods(site, 1)) == 1


def test_the_api_server_takes_a_retry_of_an_export_and_companions_that_exist_are_left_as_they_are(site):
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"lr": "1"}}
    peers = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "peers"}, "spec": {"ports": [{"port": 80}]}}
    bare = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bare"}, **kinds.pod()}
    kubectl_apply(site, plain(), bare, settings, peers)
    running_pods(site, 2)
    before = site.kube.get(CONFIG_MAP, "ml", "settings"), site.kube.get(SERVICE, "ml", "peers")
    companions = (
        each | {"metadata": {"name": each["metadata"]["name"], "labels": {JOB_LABEL: "train"}}}
        for each in (settings, peers)
    )
    site.push(*companions, moved=export(site, "job/train", "pod/bare", retries="1"))
    site.settle(train="Running", bare="Running")
    site.finish("train", exit_code=1)
    site.kube.kubelet.finish("ml", "bare", exit_code=1)
    eventually(lambda: site.apply() and sorted(site.starts()) == ["", "", "bare", "train"])
    site.settle(train="Running", bare="Running")
    assert (site.kube.get(CONFIG_MAP, "ml", "settings"), site.kube.get(SERVICE, "ml", "peers")) == before
    assert site.kube.get(BATCH_JOB, "ml", "train")["metadata"]["labels"][PREFIX + "attempt"] == "2"
