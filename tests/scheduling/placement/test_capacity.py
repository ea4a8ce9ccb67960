"""What a job is told when no node can take it."""

import pytest

from reconciler.model.objects import NODE, ref_of
from tests.support.site import job
from tests.support.world import World, node

PRESSURE = "node.kubernetes.io/memory-pressure"


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({}, "does not tolerate, most often dedicated"),
        ({"nodeSelector": {"gpu": "none"}}, "matches its selector"),
        ({"podDefaults": {"spec": {"tolerations": [{"operator": "Exists"}]}}}, "no usable node has the label rack"),
    ],
)
def test_a_job_that_no_node_takes_is_told_what_bars_it(spec, words):
    tainted = node("n", 8) | {"spec": {"taints": [{"key": "dedicated", "effect": "NoSchedule"}]}}
    world = World([tainted]).queue("a", **spec).waiting("a", "x", topology={"required": "rack"})
    assert words in world.plan().jobs["ml/x"].message


def tainted_with(name, *keys, gpus=8, **spec):
    return node(name, gpus) | {"spec": {"taints": [{"key": key, "effect": "NoSchedule"} for key in keys], **spec}}


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("node.kubernetes.io/memory-pressure", "under memory pressure"),
        ("node.kubernetes.io/disk-pressure", "under disk pressure"),
        ("node.kubernetes.io/pid-pressure", "short of process ids"),
        ("node.kubernetes.io/network-unavailable", "without a network"),
        ("node.kubernetes.io/not-ready", "not ready"),
        ("node.kubernetes.io/unreachable", "unreachable"),
        ("node.kubernetes.io/unschedulable", "cordoned"),
        ("node.kubernetes.io/out-of-service", "out of service"),
        ("node.cloudprovider.kubernetes.io/uninitialized", "still being set up"),
        ("node.cilium.io/agent-not-ready", "still being set up"),
        ("ToBeDeletedByClusterAutoscaler", "being removed"),
    ],
)
def test_a_taint_that_tells_a_nodes_condition_is_to_be_waited_out_and_not_tolerated(key, words):
    world = World([tainted_with("n", key)]).queue("a").waiting("a", "x").settle()
    message = world.plan().jobs["ml/x"].message
    assert words in message
    assert "tolerat" not in message
    world.api.patch(ref_of(NODE, node("n", 8)), {"spec": {"taints": None}})
    assert world.settle().phase("x") == "Running"


def test_a_node_under_pressure_is_named_before_other_teams_taints():
    nodes = [tainted_with("n", PRESSURE), tainted_with("m", "dedicated"), tainted_with("o", "dedicated")]
    message = World(nodes).queue("a").waiting("a", "x").plan().jobs["ml/x"].message
    assert message == "it waits for nodes that are under memory pressure: n. It can start once that is over"


def test_the_toleration_that_is_advised_is_never_one_for_pressure():
    nodes = [tainted_with("n", PRESSURE, "dedicated"), tainted_with("m", PRESSURE, "spot")]
    nodes.append(tainted_with("o", PRESSURE, "dedicated"))
    assert "most often dedicated" in World(nodes).queue("a").waiting("a", "x").plan().jobs["ml/x"].message


def test_a_gang_that_lacks_one_node_is_told_of_the_pressure_on_it():
    world = World([8, tainted_with("m", PRESSURE), tainted_with("small", PRESSURE, gpus=1)]).queue("a")
    message = world.write("x", job("x", 8, task={"replicas": 2})).plan().jobs["ml/x"].message
    assert message.startswith("it waits for nodes that are under memory pressure: m. ")
