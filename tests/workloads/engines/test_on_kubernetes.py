"""Both engines against a real control plane."""

import json

import pytest

from reconciler.model.objects import BATCH_JOB, POD, SERVICE, Kind
from tests.support import eventually
from tests.support.crds import install_crds
from tests.support.site import GPU, call, queue
from tests.workloads.engines.pods import distributed

SHAPES = [
    ("pytorch", {"worker": 3}),
    ("pytorch", {"master": 1, "worker": 3}),
    ("tensorflow", {"worker": 2}),
    ("tensorflow", {"chief": 1, "worker": 2, "ps": 2, "evaluator": 1}),
    ("paddle", {"worker": 3}),
    ("paddle", {"pserver": 2, "worker": 3}),
]


def test_all_that_both_engines_render_passes_strict_validation(kube, tmp_path):
    kinds = ("PyTorchJob", "TFJob", "PaddleJob")
    install_crds(kube, *(Kind("kubeflow.org/v1", kind, f"{kind.lower()}s") for kind in kinds))
    kube.add_namespace("ml")
    task = {"resources": {GPU: 2, "cpu": 1}, "sharedMemory": "1Gi", "env": {"A": "b"}}
    (tmp_path / "queue.json").write_text(json.dumps(queue()))
    for engine in ("builtin", "operator"):
        for number, (framework, replicas) in enumerate(SHAPES):
            name = f"{engine}-{number}".ljust(48, "n")
            document = distributed(framework, {"engine": engine}, task, **replicas) | {"metadata": {"name": name}}
            (tmp_path / f"{name}.json").write_text(json.dumps(document))

    done = call("render", tmp_path, "--format", "json")
    assert (done.status, done.err) == (0, "")
    assert {each["kind"] for each in done.json["items"]} == {"Job", "Service", *kinds}
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": done.json["items"]})
    created = kube.kubectl("create", "--dry-run=server", "--validate=strict", "-oname", "-f-", stdin=text)
    assert len(created.split()) == len(done.json["items"])


def live_pods(site):
    return [pod for pod in site.kube.list(POD, "ml") if pod["status"]["phase"] not in ("Succeeded", "Failed")]


@pytest.mark.parametrize(("role", "exit_code", "outcome"), [("worker", 0, "Succeeded"), ("pserver", 1, "Failed")])
def test_a_parameter_server_job_ends_whole(site, role, exit_code, outcome):
    site.kube.add_node("n1")
    site.push(queue(gpus=4), distributed("paddle", task={"resources": {GPU: 1}}, pserver=2, worker=2))
    site.settle(train="Running")

    (service,) = site.kube.list(SERVICE, "ml")
    pods = live_pods(site)
    assert all(service["spec"]["selector"].items() <= pod["metadata"]["labels"].items() for pod in pods)
    assert {f"{pod['spec']['hostname']}.{pod['spec']['subdomain']}" for pod in pods} == {
        f"train-{host}.{service['metadata']['name']}"
        for host in ("pserver-head-0", "pserver-0", "worker-0", "worker-1")
    }

    site.finish(f"train-{role}", exit_code)
    site.settle(train=outcome)
    eventually(lambda: site.apply() and not live_pods(site))
    assert site.phases() == {"train": outcome}
    assert len(site.kube.kubelet.started) == 4
    assert site.kube.get(BATCH_JOB, "ml", "train-pserver-head")["spec"]["suspend"]
