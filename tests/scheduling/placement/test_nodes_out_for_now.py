"""A job that needs nodes which are out for a while waits for them, and its pull request can be merged."""

import pytest

from tests.support.repos import Remote
from tests.support.site import GPU, call, job, queue
from tests.support.world import node, write_state

CORDON = {"unschedulable": True, "taints": [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]}


def cordoned(name, gpus=8):
    return node(name, gpus) | {"spec": CORDON}


def restarting(name):
    """A node that is not ready, and whose kubelet has forgotten its GPUs."""
    manifest = node(name, 0)
    manifest["status"]["conditions"][0]["status"] = "False"
    return manifest


def before_its_device_plugin(name):
    manifest = node(name, 8)
    manifest["status"]["allocatable"] = manifest["status"]["capacity"] | {GPU: "0"}
    return manifest


def review(tmp_path, nodes, document):
    remote = Remote(tmp_path)
    base = remote.commit({"a.yaml": queue()})
    remote.commit({"train.yaml": document})
    state = write_state(tmp_path / "state.json", nodes)
    return call("plan", remote.url, "--base", base, "--state", state, "--format", "json")


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([cordoned("a"), cordoned("b"), cordoned("small", 1)], "cordoned: a, b. "),
        ([node("a", 8), restarting("b")], "not ready: b. "),
        ([node("a", 8), before_its_device_plugin("b")], f"short of {GPU}: b. "),
    ],
)
def test_the_plan_of_a_pull_request_names_the_nodes_and_passes(tmp_path, nodes, words):
    plan = review(tmp_path, nodes, job("train", 8, task={"replicas": 2}))
    row = plan.jobs["train"]
    assert (plan.status, row["action"], row["neverRuns"], plan.json["diagnostics"]) == (0, "wait", False, [])
    assert (row["reason"], words in row["message"]) == ("Unschedulable", True)


def test_a_job_that_would_not_fit_once_the_nodes_are_back_is_still_an_error(tmp_path):
    plan = review(tmp_path, [cordoned("a"), cordoned("b")], job("train", 16))
    assert plan.status == 1
    assert "the largest node it may use has 8" in plan.jobs["train"]["message"]
