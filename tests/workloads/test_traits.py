"""The labels, ports and claims that are read from each kind of workload."""

import pytest

from reconciler.model.pod_traits import VARIES, HostPort, hashed
from reconciler.workloads.registry import adapter_for
from reconciler.workloads.traits import traits_of, volume_nodes
from tests.support import kinds
from tests.support.pod_rules import REQUIRED, in_zone


def traits(kind, **spec):
    manifest = kinds.manifest(kind)
    manifest["metadata"]["name"] = "train"
    adapter = adapter_for(manifest)
    with adapter.editing(manifest) as templates:
        for template in templates:
            template.pod["spec"] |= spec
    return {each.role: each for each in traits_of(adapter, manifest)}


@pytest.mark.parametrize(
    ("kind", "role", "labels"),
    [
        ("pytorch", "master", {"training.kubeflow.org/job-name": "train", "training.kubeflow.org/job-role": "master"}),
        ("pytorch", "worker", {"training.kubeflow.org/replica-type": "worker"}),
        ("ray", "head", {"ray.io/node-type": "head", "ray.io/cluster": "train"}),
        ("spark", "executor", {"spark-role": "executor", "sparkoperator.k8s.io/app-name": "train"}),
    ],
)
def test_a_role_has_the_labels_that_its_operator_adds(kind, role, labels):
    assert {(key, hashed(value)) for key, value in labels.items()} <= set(traits(kind)[role].labels)


def test_a_label_that_numbers_the_jobs_of_a_jobset_has_no_one_value():
    manifest = kinds.manifest("jobset")
    job = manifest["spec"]["replicatedJobs"][0]
    for replicas, name in ((1, hashed(f"{manifest['metadata']['name']}-{job['name']}-0")), (2, VARIES)):
        job["replicas"] = replicas
        assert dict(traits_of(adapter_for(manifest), manifest)[0].labels)["job-name"] == name


def test_the_port_that_an_operator_adds_is_a_host_port_only_on_the_hosts_network():
    assert traits("pytorch")["worker"].ports == ()
    assert traits("pytorch", hostNetwork=True)["worker"].ports == (HostPort(23456),)
    own = [{"name": "pytorch", "ports": [{"name": "pytorchjob-port", "containerPort": 4000}]}]
    assert traits("pytorch", hostNetwork=True, containers=own)["worker"].ports == (HostPort(4000),)


@pytest.mark.parametrize("junk", [None, 7, "text", [None, 7, {"hostPort": "x", "labelSelector": 3}], {"a": []}])
def test_fields_of_a_live_object_that_make_no_sense_are_left_out(junk):
    affinity = {"podAntiAffinity": {REQUIRED: junk}}
    found = traits("pytorch", containers=[{"ports": junk}], initContainers=junk, volumes=junk, affinity=affinity)
    assert (found["worker"].ports, found["worker"].anti_affinity, found["worker"].claims) == ((), (), ())


def test_a_volumes_term_on_a_field_of_the_node_suits_every_node():
    spec = in_zone("a")
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n0"]}]}
    spec["nodeAffinity"]["required"]["nodeSelectorTerms"].append(by_name)
    assert volume_nodes({"spec": spec}) is None
