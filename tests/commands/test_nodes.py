"""`nodes` counts every pod, sums the usable nodes, and finds the largest pod on one node."""

import pytest

from tests.support.site import GPU, call
from tests.support.world import node, write_state


def pod(on, gpus):
    container = {"name": "c", "image": "x", "resources": {"requests": {GPU: str(gpus), "cpu": "4"}}}
    metadata, spec = {"name": on, "namespace": "default"}, {"nodeName": on, "containers": [container]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": "Running"}}


@pytest.fixture
def report(tmp_path):
    def report(*objects):
        state = write_state(tmp_path / "state.json", objects)
        found, text = call("nodes", "--state", state, "--format", "json").json, call("nodes", "--state", state).out
        assert all(each["name"] in text for each in found["nodes"])
        return found

    return report


def test_a_cordoned_node_is_listed_but_adds_no_capacity(report):
    found = report(
        node("a", 8), node("b", 8), node("c", 8) | {"spec": {"unschedulable": True}}, pod("a", 6), pod("b", 3)
    )
    assert [(each["usable"], each["idle"][GPU]) for each in found["nodes"]] == [(True, "2"), (True, "5"), (False, "8")]
    assert (found["total"][GPU], found["idle"][GPU]) == ("16", "7")
    assert found["largestPod"][GPU] == {"node": "b", "requests": {"cpu": "60", "memory": "512Gi", GPU: "5"}}


def test_no_pod_fits_on_a_node_with_no_pod_slot(report):
    full = node("a", 8)
    full["status"]["allocatable"]["pods"] = "1"
    assert report(full, pod("a", 1))["largestPod"] == {}


def test_a_cluster_with_no_nodes_has_no_capacity(report):
    found = report()
    assert (found["nodes"], found["idle"], found["largestPod"]) == ([], {}, {})


def test_nodes_are_summed_by_the_labels_that_tell_them_apart(tmp_path):
    nodes = [node(name, 8) for name in "abc"]
    for each, gpu in zip(nodes, ("h100", "h100", "a100"), strict=True):
        host = each["metadata"]["name"]
        each["metadata"]["labels"] = {"gpu": gpu, "example.com/gpu": gpu, "os": "linux", "kubernetes.io/hostname": host}
    text = call("nodes", "--state", write_state(tmp_path / "state.json", [*nodes, pod("a", 6)])).out
    sums = [line.split()[:3] for line in text.splitlines() if "=" in line]
    assert sums == [["gpu=a100", "1", "8/8"], ["gpu=h100", "2", "10/16"]]
