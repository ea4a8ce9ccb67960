"""Resources that only a scheduler extender knows, and that no node lists."""

from reconciler.model.phases import Phase, Reason
from reconciler.model.quantities import UNIT
from tests.support.site import GPU
from tests.support.world import World

MEMORY = "nvidia.com/gpumem"
SLICE = {"resources": {GPU: 1, MEMORY: 3000}}


def test_a_job_that_waits_for_such_a_resource_is_told_the_setting():
    row = World().queue("a").waiting("a", "train", task=SLICE).plan().jobs["ml/train"]
    assert row.reason == Reason.UNSCHEDULABLE
    assert f"No node offers {MEMORY}" in row.message
    assert "ignoredResources" in row.message


def test_placement_ignores_it_and_says_so_while_the_queue_still_counts_it():
    world = World().cluster("main", ignoredResources=[MEMORY]).queue("a", max={MEMORY: 7000})
    row = world.waiting("a", count=3, task=SLICE).plan().jobs["ml/a-0"]
    assert (row.message, row.requests[MEMORY]) == (f"on n0. Placement ignores {MEMORY}", 3000 * UNIT)
    world.settle()
    assert [world.phase(f"a-{index}") for index in range(3)] == [Phase.RUNNING, Phase.RUNNING, Phase.QUEUED]
    affinity = world.workload("a-0")["spec"]["template"]["spec"]["affinity"]["nodeAffinity"]
    assert "requiredDuringSchedulingIgnoredDuringExecution" not in affinity


def test_only_the_cluster_that_names_it_ignores_it():
    world = World().cluster("plain").cluster("hami", context="hami", ignoredResources=[MEMORY])
    world.context("hami")
    world.queue("a", cluster="plain").queue("b", cluster="hami")
    assert world.waiting(["a", "b"], "train", task=SLICE).plan().jobs["ml/train"].queue == "b"


def test_a_resource_that_every_node_has_cannot_be_ignored():
    [error] = World().cluster("main", ignoredResources=["cpu"]).queue("a").messages("error")
    assert "extended resource" in error
