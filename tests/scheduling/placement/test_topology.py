"""Which racks and blocks a job gets, what it waits for, and whom it evicts."""

import pytest

from reconciler.model.objects import NODE, ref_of
from reconciler.model.phases import Action, Phase
from reconciler.model.times import HOUR
from tests.support import site
from tests.support.flavors import flavor
from tests.support.racks import gang, racks
from tests.support.world import World

IN_ONE_RACK = {"required": "rack"}
BOTH = {"preferred": ["rack", "block"]}


def in_flavor(world):
    return world.write("h100", flavor("h100", topologyLevels=["rack", "block"])).queue("a", flavors=["h100"])


def on(world, node, name, gpus=8, **spec):
    """Run a job on one node."""
    task = {"podTemplate": {"spec": {"nodeSelector": {"kubernetes.io/hostname": f"ip-{node}"}}}}
    assert world.write(name, site.job(name, gpus, task, site.scripted("30d"), **spec)).settle().nodes_of(name) == [node]


@pytest.mark.parametrize(
    ("paths", "topology", "nodes", "words"),
    [
        (["r1", "r1", "r1", "r2", "r3", "r3"], {"preferred": "rack"}, "n4 n5", "rack r3"),
        (["b1/r1", "b2/r1", "b2/r2", "b3/r1"], BOTH, "n1 n2", "rack b2/r1, b2/r2"),
        (["b1/r1", "b2/r1"], BOTH, "n0 n1", "rack b1/r1, b2/r1"),
        (["", "", "r1", "r2"], {"preferred": ["rack"]}, "n2 n3", "rack r1, r2"),
        (["", "r1"], {"preferred": ["rack"]}, "n0 n1", "rack r1"),
        (
            ["b1/r1", "b1/r2", "b2/r1", "b2/r2", "b2/r2"],
            {"required": "block", "preferred": ["rack"]},
            "n3 n4",
            "rack b2/r2",
        ),
        (["b1/r1", "b2/r1", "b2/r2", "b2/r2"], IN_ONE_RACK, "n0 n1", "rack r1"),
        (["b1/r1", "b2/r1", "b2/r2", "b2/r2"], IN_ONE_RACK | BOTH, "n2 n3", "rack b2/r2"),
    ],
)
def test_a_job_starts_at_once_in_the_domains_that_the_plan_names(paths, topology, nodes, words):
    world = World(racks(*paths)).queue("a").write("x", gang("x", 2, topology=topology))
    assert world.plan().jobs["ml/x"].message == f"on {nodes.replace(' ', ', ')}, in {words}"
    assert world.settle().nodes_of("x") == nodes.split()


def test_a_flavor_tells_racks_of_one_name_apart():
    world = in_flavor(World(racks("b1/r1", "b2/r1", "b2/r2", "b2/r2"))).write("x", gang("x", 2, topology=IN_ONE_RACK))
    assert world.plan().jobs["ml/x"].domains == ({"block": "b2", "rack": "r2"},)


@pytest.mark.parametrize(
    "topology", [{"required": "block"}, {"preferred": ["block"]}, {"preferred": ["block", "rack"]}]
)
def test_within_a_block_a_job_takes_few_of_its_flavors_racks(topology):
    world = in_flavor(World(racks("b1/r1", "b1/r2", "b1/r3", "b1/r3"))).write("x", gang("x", 2, topology=topology))
    assert world.settle().nodes_of("x") == ["n2", "n3"]


def test_a_launcher_that_fits_in_no_rack_does_not_scatter_the_workers():
    nodes = racks("r1", "r2", "r3", "r3", "")
    nodes[4]["metadata"]["labels"]["pool"] = "cpu"
    master = {"role": "master", "image": "i", "podTemplate": {"spec": {"nodeSelector": {"pool": "cpu"}}}}
    tasks = [master, {"image": "i", "command": ["train"], "replicas": 2, "resources": {site.GPU: 8}}]
    world = World(nodes).queue("a").write("x", gang("x", 1, framework="pytorch", tasks=tasks, topology=BOTH))
    assert world.settle().nodes_of("x") == ["n2", "n3", "n4"]


def test_a_wait_names_the_level_and_its_best_domain():
    world = in_flavor(World(racks("b1/r1", "b1/r1", *["b2/r1"] * 4)))
    on(world, "n2", "other")
    world.write("x", gang("x", 4, topology=IN_ONE_RACK)).write("y", gang("y", 5, topology=IN_ONE_RACK))
    rows = world.plan().jobs
    assert (rows["ml/x"].reason, rows["ml/y"].reason) == ("Fragmented", "Unschedulable")
    assert "its pods must be in one rack, and the best (b2/r1) holds 3 of the 4 now" in rows["ml/x"].message
    assert "the best (b2/r1) would hold 4 of the 5 even if it were empty" in rows["ml/y"].message


def test_nobody_is_evicted_for_a_preference():
    world = World(racks("r1", "r1", "r2")).queue("a", preemptLowerPriority=True)
    on(world, "n0", "low")
    world.write("x", gang("x", 2, priority="high", topology={"preferred": ["rack"]})).settle()
    assert (world.nodes_of("low"), world.nodes_of("x")) == (["n0"], ["n1", "n2"])


def evicted(world):
    return sorted(row.id for row in world.plan().jobs.values() if row.action is Action.EVICT)


def test_an_eviction_frees_one_rack_and_the_job_starts_in_it():
    world = World(racks("b1/r1", "b2/r1", "b1/r1", "b2/r1"))
    in_flavor(world).edit("a", preemptLowerPriority=True)
    for index in range(4):
        on(world.advance(1), f"n{index}", f"low-{index}")
    world.write("x", gang("x", 2, priority="high", topology=IN_ONE_RACK))
    assert evicted(world) == ["ml/low-1", "ml/low-3"]
    assert world.advance(60).nodes_of("x") == ["n1", "n3"]


def test_the_little_that_a_queue_borrows_is_reclaimed_within_the_rack_that_lacks_least():
    paths = ["r1", "r2", "r3"] * 3
    world = World(racks(*paths)).queue("a", min=24).queue("b", min=48)
    for index in range(1, 9):
        on(world.advance(1), f"n{index}", f"b-{index}", queue="b")
    world.write("x", gang("x", 3, topology=IN_ONE_RACK))
    assert evicted(world) == ["ml/b-3", "ml/b-6"]


def test_a_blocked_job_reserves_one_rack_and_leaves_the_others_to_long_jobs():
    world = World(racks("r1", "r1", "r2", "r2")).queue("a")
    on(world, "n0", "soon", timeLimit="1h")
    on(world, "n2", "late", timeLimit="5h")
    world.write("x", gang("x", 2, topology=IN_ONE_RACK)).advance(1)
    world.waiting("a", "long", 8, count=2, timeLimit="9h").settle()
    assert (world.nodes_of("long-0"), world.phase("long-1")) == (["n3"], Phase.QUEUED)
    assert world.advance(HOUR + 60).nodes_of("x") == ["n0", "n1"]


def test_the_places_of_a_job_that_has_evicted_are_given_up_when_they_are_no_longer_one_rack():
    nodes = racks("b1/r1", "b1/r1")
    world = in_flavor(World(nodes)).edit("a", preemptLowerPriority=True)
    slow = {"podTemplate": {"spec": {"terminationGracePeriodSeconds": 30}}, "replicas": 2}
    world.write("low", site.job("low", 8, slow, site.scripted("30d"))).settle()
    world.write("x", gang("x", 2, priority="high", topology=IN_ONE_RACK)).reconciler.reconcile()
    assert world.record("x").nomination
    world.api.patch(ref_of(NODE, nodes[1]), {"metadata": {"labels": {"block": "b2"}}})
    assert world.advance(60).phase("x") is Phase.QUEUED
