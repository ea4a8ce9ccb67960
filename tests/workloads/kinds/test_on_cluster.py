"""Every kind on a real API server. The test stands in for the operators: it makes their pods and statuses."""

import json

import pytest

from reconciler.model.objects import POD, PREFIX, QUEUE_LABEL, RESOURCES_ANNOTATION, dig
from reconciler.workloads.registry import adapter_for
from tests.support import eventually
from tests.support.control_plane import SERVICE_ACCOUNT
from tests.support.crds import install_crds, remove_crd, upstream_manifests, write_status
from tests.support.kinds import SPECS, STATUSES, kind_named, manifest
from tests.support.manifests import total
from tests.support.site import GPU, job, queue

UPSTREAM = upstream_manifests()
UPSTREAM_COSTS = {
    "argo-dag": {"cpu": "2"},
    "batch-job": {"cpu": "3", "memory": "600Mi"},
    "jobset-parallel": {},
    # The launcher's init container adds the storage, and asks for less CPU and memory than the launcher.
    "mpi-mnist": {"cpu": "5", "memory": "10Gi", "ephemeral-storage": "5Gi"},
    "paddle-gpu": {GPU: "4"},
    "pytorch-elastic": {},
    # The worker's init container.
    "pytorch-simple": {"cpu": "50m", "memory": "10Mi"},
    # With no autoscaler: head 1, one worker 1 with an init container of 256Mi, and a submitter of 500m and 200Mi.
    "ray-job": {"cpu": "2500m", "memory": "456Mi"},
    # Two pods of 512Mi and the least overhead, 384Mi.
    "spark-pi": {"cpu": "2", "memory": "1792Mi"},
    "spark-pi-python": {"cpu": "2", "memory": "1792Mi"},
    "tensorflow-mnist": {},
    "volcano-job": {"cpu": "6"},
    "xgboost": {},
}
needs_upstream = pytest.mark.skipif(not UPSTREAM, reason="UPSTREAM_KUBERNETES is not set")


def as_job(name):
    document = json.loads(json.dumps(UPSTREAM[name]))
    metadata = document["metadata"]
    metadata["labels"] = metadata.get("labels", {}) | {QUEUE_LABEL: metadata.get("namespace", "a")}
    if document["kind"] == "Workflow":
        metadata["annotations"] = {RESOURCES_ANNOTATION: '{"cpu": 2}'}
    return document


@needs_upstream
@pytest.mark.parametrize("name", UPSTREAM_COSTS)
def test_an_operators_example_is_costed(name):
    document = as_job(name)
    document["metadata"].pop("namespace", None)
    document["metadata"]["labels"][QUEUE_LABEL] = "a"
    assert total(document) == UPSTREAM_COSTS[name]


@needs_upstream
@pytest.mark.long
def test_the_operators_examples_are_created(site):
    assert UPSTREAM.keys() == UPSTREAM_COSTS.keys()
    install_crds(site.kube)
    site.kube.add_node("n0", gpus=8)
    documents = {name: as_job(name) for name in UPSTREAM}
    namespaces = {"a": "ml", "default": "default", "kubeflow": "kubeflow"}
    for namespace in namespaces.values():
        site.kube.add_namespace(namespace)
    # The operators' installations create these.
    accounts = {dig(each, "spec", "driver", "serviceAccount") for each in documents.values()} - {None}
    for account in accounts:
        site.kube.create(SERVICE_ACCOUNT, {"metadata": {"name": account, "namespace": "default"}})
    site.push(*(queue(name, namespace=namespace) for name, namespace in namespaces.items()), **documents)
    site.apply()
    for document in documents.values():
        metadata = document["metadata"]
        name = metadata.get("name") or metadata["generateName"].rstrip("-")
        assert site.kube.get(adapter_for(document).kind, metadata.get("namespace", "ml"), name), site.records()[name]


def make_pods(kube, name, job_name):
    """As many as the job needs in order to count as started."""
    kind = kind_named(name)
    workload = kube.get(kind, "ml", job_name)
    adapter = adapter_for(workload)
    owner = {"apiVersion": kind.api_version, "kind": kind.kind, "name": job_name, "uid": workload["metadata"]["uid"]}
    templates = [each for each in adapter.templates(workload) for _ in range(each.count)]
    for index, template in enumerate(templates[: adapter.pods_to_start(workload)]):
        metadata = {"name": f"{job_name}-{index}", "namespace": "ml", "ownerReferences": [owner]}
        spec = {"containers": [{"name": "main", "image": "started"}], "nodeName": "n0", "restartPolicy": "Never"}
        kube.create(POD, {"metadata": metadata | {"labels": template.pod["metadata"]["labels"]}, "spec": spec})
    return adapter.pods_to_start(workload)


@pytest.mark.parametrize("names", [[name for name in SPECS if name != "mpi2"], ["mpi2"]], ids=["most", "mpi2"])
def test_every_kind_goes_through_every_phase(site, names):
    kube = site.kube
    jobs = {f"{name}-{end}": (name, code) for name in names for code, end in enumerate(("good", "bad"))}
    operated = {job_name: each for job_name, each in jobs.items() if each[0] in STATUSES}
    install_crds(kube, *{kind_named(name) for name, _ in operated.values()})
    kube.add_namespace("ml")
    kube.add_node("n0", gpus=64)
    documents = {job_name: manifest(name) for job_name, (name, _) in jobs.items()}
    for job_name, document in documents.items():
        document["metadata"]["name"] = job_name

    def report(step):
        for job_name, (name, code) in operated.items():
            write_status(kube, kind_named(name), "ml", job_name, STATUSES[name][step + code * (step == 2)])

    site.push(queue(state="held"), **documents)
    site.apply()
    assert site.phases() == dict.fromkeys(jobs, "Queued")

    site.push(queue(gpus=64))
    site.apply()
    assert "Queued" not in site.phases().values(), site.records()
    report(0)
    site.settle(**dict.fromkeys(operated, "Starting"))

    with_pods = [each for each, (name, _) in jobs.items() if each not in operated or make_pods(kube, name, each)]
    report(1)
    site.settle(**dict.fromkeys(jobs, "Running"))

    report(2)
    site.settle(**{each: "Stopping" for each in with_pods if each in operated})
    for job_name in with_pods:
        kube.kubelet.finish("ml", job_name, jobs[job_name][1])
    site.settle(**{job_name: "Failed" if code else "Succeeded" for job_name, (_, code) in jobs.items()})


@pytest.mark.long
def test_a_missing_crd_holds_up_that_job_only_until_it_appears(site):
    kind = kind_named("volcano")
    remove_crd(site.kube, kind)
    site.kube.add_namespace("ml")
    site.kube.add_node("n0")
    site.push(queue(), job("plain"), manifest("volcano"))
    site.settle(plain="Running", volcano="Queued")
    assert site.records()["volcano"]["reason"] == "KindNotServed"
    with site.running():
        site.push(job("later"))
        eventually(lambda: site.workload("later"))
        install_crds(site.kube, kind)
        eventually(lambda: site.kube.get(kind, "ml", "volcano"), timeout=60)


def test_a_pod_that_is_stopped_or_deleted_has_not_succeeded_although_it_exits_cleanly(site):
    def named(name, **annotations):
        document = manifest("pod", annotations)
        document["metadata"]["name"] = name
        return document

    site.kube.add_namespace("ml")
    site.kube.add_node("n0")
    site.kube.kubelet.terminated_exit_code = 0
    site.push(queue(), named("stopped"), named("deleted"))
    site.settle(stopped="Running", deleted="Running")
    site.kube.delete(POD, "ml", "deleted")
    site.push(named("stopped", **{PREFIX + "state": "stopped"}))
    site.settle(stopped="Terminated", deleted="Terminated")
