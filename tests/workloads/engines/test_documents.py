"""What the engines refuse, and what `workloadTemplate` can and cannot change."""

import json

import pytest

from tests.support.manifests import objects, rendered
from tests.support.site import GPU
from tests.support.trees import job, load
from tests.workloads.engines.pods import distributed

OPERATOR = {"engine": "operator"}
WORKER = {"image": "x"}


def named(name, document):
    return document | {"metadata": {"name": name}}


def templated(template, **spec):
    return distributed("tensorflow", OPERATOR | {"workloadTemplate": template} | spec, worker=2)


def worker_patch(**fields):
    return templated({"spec": {"tfReplicaSpecs": {"Worker": fields}}})


def main(**fields):
    return {"spec": {"containers": [{"name": "main", **fields}]}}


PRIVILEGED = main(securityContext={"privileged": True})


@pytest.mark.parametrize(
    ("document", "at", "cause"),
    [
        (job({"role": "master"}), '"role"', "no role"),
        (distributed("pytorch", ps=1), '"role"', "master, worker"),
        (distributed("paddle", OPERATOR, master=1), '"role"', "worker, pserver"),
        (distributed("pytorch", master=2), '"replicas"', "one master"),
        (distributed("tensorflow", ps=2), '"tasks"', "never end"),
        (distributed("tensorflow", worker=9000), '"tasks"', "TF_CONFIG"),
        (job(framework="paddle", tasks=[WORKER, WORKER | {"role": "worker"}]), '"role"', "two tasks"),
        (job(engine="operator"), '"engine"', "framework"),
        (distributed("pytorch", {"workloadTemplate": {}}, worker=1), '"workloadTemplate"', "engine: operator"),
        (distributed("pytorch", task={"command": []}, master=1, worker=2), "{", "Add command"),
        (distributed("pytorch", task={"args": ["$(RANK)"]}, master=1, worker=2), "{", "environment"),
        (distributed("paddle", task={"podTemplate": {"spec": {"subdomain": "x"}}}, worker=2), '"subdomain"', "hide"),
        (distributed("paddle", task={"podTemplate": {"spec": None}}, worker=2), '"podTemplate"', "main"),
        (distributed("paddle", task={"podTemplate": PRIVILEGED}, worker=1), '"privileged"', "privileged"),
        (distributed("paddle", OPERATOR, {"podTemplate": PRIVILEGED}, worker=1), '"privileged"', "privileged"),
        (named("3d", distributed("pytorch", worker=2)), '"name"', "starts with a letter"),
        (named("v1.2", distributed("pytorch", OPERATOR, worker=2)), '"name"', "no dots"),
        (named("n" * 49, distributed("paddle", pserver=1, worker=2)), '"name"', "at most 48"),
        (templated({"kind": "Pod"}), '"kind": "Pod"', "unknown field"),
        (templated({"metadata": {"name": "other"}}), '"other"', "unknown field"),
        (templated({"metadata": {"namespace": "other"}}), '"other"', "unknown field"),
        (templated({"metadata": {"labels": {"reconciler.gitops/queue": "b"}}}), "gitops/queue", "reconciler.gitops/"),
        (worker_patch(template=PRIVILEGED), '"privileged"', "privileged"),
        (worker_patch(template={"spec": {"nodeName": "n"}}), '"nodeName"', "scheduler"),
        (worker_patch(template={"spec": {"containers": 3}}), '"containers"', "list"),
        (
            templated({"spec": {"tfReplicaSpecs": {"Worker": {"replicas": 1}}}}, minAvailable=2),
            "minAvailable",
            "1 pods",
        ),
        (
            templated({"spec": {"runPolicy": {"schedulingPolicy": {"priorityClass": "top"}}}}),
            "top",
            "priorityClassName",
        ),
        (worker_patch(replicas="many"), '"many"', "replicas"),
    ],
)
def test_a_mistake_is_named_at_its_line(document, at, cause):
    specs = load({"j.yaml": document})
    (error,) = [each for each in specs.diagnostics if each.severity == "error"]
    assert cause in error.message
    assert at in json.dumps(document, indent=1).splitlines()[error.line - 1]
    assert not specs.jobs


def test_what_a_workload_template_adds_is_charged():
    patched = worker_patch(replicas=5, template=main(resources={"limits": {GPU: 2}}))
    plain = distributed("tensorflow", OPERATOR, {"resources": {GPU: 2}}, worker=5)
    assert rendered(patched).pod_sets == rendered(plain).pod_sets
    assert [pod_set.count for pod_set in rendered(patched).pod_sets] == [5]


def test_the_operator_gets_a_master_to_meet_at_and_its_own_name_for_the_container():
    reference = {"resourceFieldRef": {"containerName": "main", "resource": "limits.memory"}}
    task = {"resources": {GPU: 4}, "env": {"MEMORY": reference}, "podTemplate": main(workingDir="/w")}
    (manifest,) = objects(distributed("pytorch", OPERATOR, task, worker=3))
    specs = manifest["spec"]["pytorchReplicaSpecs"]
    assert {name: spec["replicas"] for name, spec in specs.items()} == {"Master": 1, "Worker": 2}
    assert manifest["spec"]["nprocPerNode"] == "4"
    (container,) = specs["Worker"]["template"]["spec"]["containers"]
    assert (container["name"], container["workingDir"]) == ("pytorch", "/w")
    assert container["env"][0]["valueFrom"]["resourceFieldRef"]["containerName"] == "pytorch"


def test_the_operator_waits_for_all_tensorflow_workers_unless_there_is_a_chief():
    assert objects(distributed("tensorflow", OPERATOR, worker=2))[0]["spec"]["successPolicy"] == "AllWorkers"
    assert "successPolicy" not in objects(distributed("tensorflow", OPERATOR, chief=1, worker=2))[0]["spec"]
