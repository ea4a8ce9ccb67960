"""Jobs of several objects, on a real API server with its garbage collector and volume binder."""

import pytest

from reconciler.model.objects import CLAIM, CONFIG_MAP, PERSISTENT_VOLUME, POD
from tests.support import eventually
from tests.support.objects import MOUNTS, companion, volume
from tests.support.site import GPU, call, cli, job, queue


@pytest.mark.long
def test_storage_and_companions_from_the_first_run_to_removal(site, kube):
    kube.add_node("n0", gpus=8)
    site.push(queue(), volume(onRemove="delete"), companion(), job("train", task=MOUNTS), job("idle", state="held"))
    site.settle(train="Running")
    assert kube.get(CLAIM, "ml", "data")["status"]["phase"] == "Bound"

    site.push(companion(lr="2"), job("train", task=MOUNTS, run=2))
    eventually(lambda: site.apply() and site.starts() == ["train", "train"])
    site.settle(train="Running")
    assert kube.get(CONFIG_MAP, "ml", "conf")["data"] == {"lr": "2"}

    # A new process orders its sets differently.
    eventually(lambda: site.workload("train")["status"].get("ready"))
    site.apply()
    before = site.remote.tip("status")
    assert cli("apply", site.remote.url, "--kubeconfig", site.kubeconfig).status == 0
    assert site.remote.git("log", "--patch", f"{before}..{site.remote.tip('status')}") == ""
    assert call("explain", "ml/idle", "--repo", site.remote.url).status == 0

    site.push(job("train", state="stopped"), data=None)
    eventually(lambda: site.apply() and not kube.list(PERSISTENT_VOLUME))
    assert kube.get(CONFIG_MAP, "ml", "conf") is kube.get(CLAIM, "ml", "data") is None


def test_a_5xx_between_objects_is_healed_and_the_ended_job_leaves_no_pod_running(site, kube, proxy):
    kube.add_node("n0", gpus=8)
    tasks = [{"role": role, "image": "x", "resources": {GPU: 1}} for role in ("worker", "ps")]
    site.push(queue(), companion(), job("train", framework="tensorflow", tasks=tasks))
    proxy.fail(503, "POST", "/ml/configmaps(?!.*dryRun)", times=1)
    site.kubeconfig = proxy.kubeconfig
    site.settle(train="Running")
    assert kube.get(CONFIG_MAP, "ml", "conf")
    site.finish("train-worker")
    site.settle(train="Succeeded")
    assert {pod["status"]["phase"] for pod in kube.list(POD, "ml")} == {"Succeeded"}
    assert site.starts() == ["train", "train"]


def test_a_job_with_a_refused_companion_names_the_field_and_holds_no_quota(site, kube):
    kube.add_node("n0", gpus=8)
    service = {"apiVersion": "v1", "kind": "Service", "metadata": companion()["metadata"]}
    site.push(queue(gpus=1), service | {"spec": {"ports": [{"port": 70000}]}}, job("train", priority="high"), job("b"))
    site.apply(status=1)
    assert "spec.ports[0].port: Invalid value" in site.records()["train"]["message"]
    assert list(site.uids()) == ["b"]
