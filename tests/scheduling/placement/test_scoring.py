"""Where a pod goes: to the nodes that other jobs depend on least, and of those to the tightest."""

from random import Random

import pytest

from reconciler.model.pods import Demand, NodeRules, amounts
from reconciler.model.snapshot import Node
from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.placement.nodes import NodeIndex
from reconciler.scheduling.placement.scoring import Contention
from reconciler.scheduling.types import Gang
from tests.scheduling.scenarios import seeds, units
from tests.support.site import GPU
from tests.support.world import START, World, node

pytestmark = pytest.mark.usefixtures("reuse_checked")


def world_of(**types):
    """The nodes of a type are TYPE0, TYPE1 and so on."""
    nodes = []
    for name, sizes in types.items():
        for index, gpus in enumerate(sizes):
            nodes.append(each := node(f"{name}{index}", gpus))
            each["metadata"]["labels"] = {"type": name}
    world = World(nodes).queue("any", backfill="any")
    for name in types:
        world.queue(name, nodeSelector={"type": name})
    return world


def node_of(world, name):
    affinity = world.settle().workload(name)["spec"]["template"]["spec"]["affinity"]["nodeAffinity"]
    (term,) = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    return term["matchFields"][-1]["values"][0]


def test_the_tightest_node_is_taken_while_no_job_depends_on_it():
    assert node_of(world_of(rare=[2], usual=[8]).waiting("any", "easy"), "easy") == "rare0"


def test_a_job_that_could_run_anywhere_leaves_a_waiting_job_its_only_node():
    world = world_of(rare=[2], usual=[8]).waiting("any", "easy", priority=1000).waiting("rare", "picky", gpus=2)
    assert (node_of(world, "easy"), node_of(world, "picky")) == ("usual0", "rare0")


def test_a_running_job_shows_which_nodes_are_in_demand_even_after_a_restart():
    world = world_of(rare=[2, 2], usual=[8]).running("rare", "picky", gpus=1).restart()
    assert node_of(world.waiting("any", "easy"), "easy") == "usual0"


def test_a_job_does_not_depend_on_a_node_just_because_it_was_put_there():
    world = world_of(usual=[8, 8]).running("any", "first")
    assert node_of(world.waiting("any", "second"), "second") == node_of(world, "first")


def test_a_job_that_can_never_start_depends_on_no_node():
    world = world_of(rare=[2], usual=[8]).waiting("rare", "huge", task={"replicas": 9, "resources": {GPU: 1}})
    assert node_of(world.waiting("any", "easy"), "easy") == "rare0"


def test_a_contended_node_is_used_when_no_other_has_capacity():
    world = world_of(rare=[2], usual=[8]).running("rare", "picky").running("usual", "full", gpus=8)
    assert node_of(world.waiting("any", "easy"), "easy") == "rare0"


def test_the_last_whole_node_is_kept_where_jobs_need_whole_nodes():
    world = world_of(east=[8], west=[8, 8]).running("east", "picky").running("any", "whole", gpus=8)
    assert node_of(world.waiting("any", "easy"), "easy") == "east0"


def test_a_pod_with_no_gpu_goes_to_a_node_with_none_and_then_to_the_tightest():
    world = world_of(plain=[0], rare=[2], usual=[8]).running("rare", "picky")
    world.waiting("any", "cpus", count=2, task={"resources": {"cpu": 40}})
    assert (node_of(world, "cpus-0"), node_of(world, "cpus-1")) == ("plain0", "rare0")


def test_the_forecast_and_the_passes_both_leave_a_contended_node_free():
    world = world_of(rare=[2], usual=[8]).waiting("rare", "picky")
    for name, minutes in (("soon", "10m"), ("later", "20m")):
        world.waiting("usual", name, task={"resources": {"cpu": 1}}, runtime=minutes, timeLimit=minutes)
    world.waiting("any", "easy", after=["soon"]).waiting("rare", "next", after=["later"])
    expected = world.plan().estimates["ml/next"].start
    assert expected == world.advance(3600).record("next").attempts[0].start == START + 20 * 60


@pytest.mark.parametrize("seed", seeds(20))
def test_other_jobs_change_where_a_gang_goes_but_not_whether_it_fits_and_their_order_changes_nothing(seed):
    random = Random(seed)

    def demand(role):
        rules = random.choice([NodeRules(), NodeRules((("type", random.choice("ab")),))])
        return Demand(role, random.randint(1, 2), amounts(units(random.choice([1, 2, 4]))), rules)

    nodes = [Node(f"n{i}", units(random.choice([2, 4, 8]), pods=9), {"type": "ab"[i % 2]}) for i in range(6)]
    node_index, gangs = NodeIndex(nodes, {}, ()), [Gang((demand("head"), demand("worker"))) for _ in range(10)]
    resources = FreeResources(node_index, node_index.sizes, contention=Contention(node_index, (), gangs))
    for gang in gangs:
        assignments = resources.place(gang)
        assert bool(assignments) == bool(FreeResources(node_index, resources.by_node).place(gang))
        assert assignments == FreeResources(
            node_index, resources.by_node, contention=Contention(node_index, (), reversed(gangs))
        ).place(gang)
        resources.take(assignments or ())
