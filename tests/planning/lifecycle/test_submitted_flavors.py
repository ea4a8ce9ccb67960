"""Jobs from outside Git in a queue with flavors, from their submission to their release after an eviction."""

import pytest

from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.objects import BATCH_JOB, NAMESPACE
from reconciler.model.phases import Phase
from tests.support.flavors import flavor, mixed_world, typed_node
from tests.support.submissions import batch


def pod_spec(world, name="probe"):
    return world.workload(name)["spec"]["template"]["spec"]


def submit(world, selector=None, **settings):
    manifest = batch("probe", **settings)
    if selector:
        manifest["spec"]["template"]["spec"]["nodeSelector"] = selector
    world.api.create(NAMESPACE, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml"}})
    SimulatedApi.create(world.settle().api, BATCH_JOB, manifest)
    return world.settle()


def test_it_is_bound_to_its_flavor_and_to_its_queues_nodes():
    taint = {"key": "scarce", "effect": "NoSchedule"}
    world = mixed_world([typed_node(zone, "a100", taints=[taint], zone=zone) for zone in ("east", "west")])
    world.write("a100", flavor("a100", tolerations=[{"key": "scarce", "operator": "Exists"}]))
    submit(world.queue("a", flavors=["h100", "a100"], nodeSelector={"zone": "west"}))
    assert pod_spec(world)["nodeSelector"] == {"gpu": "a100", "zone": "west"}
    (attempt,) = world.record("probe").attempts
    assert (world.phase("probe"), attempt.flavor, attempt.pods[0].node) == (Phase.RUNNING, "a100", "west")


def test_in_a_queue_with_no_flavors_its_template_is_not_changed():
    world = submit(mixed_world().queue("a", nodeSelector={"gpu": "a100"}))
    assert world.phase("probe") is Phase.RUNNING
    assert "nodeSelector" not in pod_spec(world)


def test_after_an_eviction_it_is_released_in_another_flavor():
    world = submit(mixed_world().queue("a", flavors=["h100", "a100"], preemptLowerPriority=True))
    world.waiting("a", "urgent", gpus=8, priority="high", flavors="h100").advance(120)
    assert [each.flavor for each in world.record("probe").attempts] == ["h100", "a100"]
    assert (pod_spec(world)["nodeSelector"], world.phase("probe")) == ({"gpu": "a100"}, Phase.RUNNING)


@pytest.mark.parametrize(
    ("queue", "stated", "words"),
    [
        ({"flavors": ["h100"]}, {"flavors": "h10"}, 'unknown flavor "h10". Did you mean "h100"?'),
        ({"flavors": ["h100"]}, {"flavors": "a100"}, 'no flavor "a100". Use one of: h100'),
        ({"flavors": ["h100"]}, {"flavors": "h100 a100"}, "joined by commas"),
        ({}, {"flavors": "h100"}, "has none to bind it to"),
        ({"flavors": ["h100"], "nodeSelector": {"zone": "west"}}, {"selector": {"zone": "east"}}, "zone=west"),
        ({"flavors": ["h100"]}, {"selector": {"gpu": "a100"}}, "rules out the nodes of flavor h100"),
    ],
)
def test_one_that_cannot_be_bound_is_left_suspended_with_the_cause(queue, stated, words):
    world = submit(mixed_world().queue("a", **queue), **stated)
    assert world.workload("probe")["spec"]["suspend"]
    assert words in world.plan().jobs["ml/probe"].message
