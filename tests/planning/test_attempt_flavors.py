"""Which flavor an attempt is charged to, and that changes to the flavors leave running jobs alone."""

import pytest

from reconciler.model.objects import NODE
from reconciler.model.phases import Phase
from reconciler.model.quantities import UNIT
from tests.scheduling.plans import evicted, reason, starts
from tests.support import adoption
from tests.support.flavors import flavor, mixed_world, quota, typed_node
from tests.support.site import GPU
from tests.support.submissions import batch
from tests.support.world import World


def charged(world, name):
    return world.record(name).attempts[-1].flavor


def with_flavors(world, *names):
    for name in names:
        world.write(name, flavor(name))
    return world


def two_h100s():
    return [typed_node("h1", "h100"), typed_node("h2", "h100")]


def test_a_job_that_ran_before_there_were_flavors_counts_in_that_of_its_nodes():
    world = World(two_h100s()).queue("q").running("q", "old", gpus=8, runtime="1h")
    with_flavors(world, "h100").queue("q", flavors=[quota("h100", max=8)]).waiting("q", "new", gpus=8).settle()
    assert (charged(world, "old"), world.plan().jobs["ml/old"].flavor) == ("h100", "h100")
    assert reason(world, "new") == "QuotaExceeded"
    world.restart().advance(3600)
    assert world.started == [("old", 1), ("new", 1)]
    past = world.store.records().queues["q"].past
    assert past.of("h100").spent == past.spent


def test_moving_a_guarantee_to_a_flavor_keeps_the_jobs_that_it_protects():
    world = World([typed_node("h", "h100")]).queue("q", min=8).queue("r", min=8).running("q", "old", gpus=8)
    with_flavors(world.waiting("r", "rival", gpus=8), "h100")
    for name in "qr":
        world.queue(name, flavors=[quota("h100", min=8)])
    assert not evicted(world)


def test_a_job_on_nodes_of_two_flavors_counts_where_it_has_most():
    world = World([typed_node("h", "h100"), typed_node("a1", "a100"), typed_node("a2", "a100")]).queue("q")
    world.waiting("q", "old").edit("old", tasks=[{"image": "i", "replicas": 3, "resources": {"nvidia.com/gpu": 8}}])
    with_flavors(world.settle(), "h100", "a100").queue("q", flavors=["h100", "a100"]).settle()
    assert charged(world, "old") == "a100"


@pytest.mark.parametrize(("listed", "expected"), [(["fast", "h100"], "fast"), (["h100"], "h100"), ([], "both")])
def test_where_flavors_overlap_the_queues_order_decides_and_then_the_most_specific(listed, expected):
    world = World([typed_node("h", "h100", net="fast")]).queue("q").running("q", "old")
    with_flavors(world, "h100").write("fast", flavor("fast", nodeSelector={"net": "fast"}))
    world.write("both", flavor("both", nodeSelector={"net": "fast", "gpu": "h100"}))
    world.queue("q", **({"flavors": listed} if listed else {})).settle()
    assert charged(world, "old") == expected


def test_a_job_with_no_accelerator_is_not_charged_to_the_flavor_of_its_node():
    world = mixed_world().queue("q", flavors=["h100", "a100"]).running("q", "prepare", gpus=0)
    assert charged(world, "prepare") == ""


def test_a_renamed_flavor_takes_over_its_running_jobs():
    world = mixed_world(two_h100s()).queue("q", flavors=[quota("h100", max=8)]).running("q", "old", gpus=8)
    world.remove("h100").write("hopper", flavor("hopper", nodeSelector={"gpu": "h100"}))
    world.queue("q", flavors=[quota("hopper", max=8)]).waiting("q", "new", gpus=8)
    assert not starts(world)
    assert (charged(world.settle(), "old"), world.started) == ("hopper", [("old", 1)])


@pytest.mark.parametrize("change", ["selector", "unlisted", "removed"])
def test_a_change_to_its_flavor_does_not_restart_a_job(change):
    world = mixed_world().queue("q", flavors=["h100", "a100"]).running("q", "old", gpus=8)
    if change == "selector":
        world.edit("h100", nodeSelector={"gpu": "a100"})
    else:
        world.queue("q", flavors=["a100"])
    if change == "removed":
        world.remove("h100")
    world.advance(600).restart().advance(600)
    assert (world.phase("old"), charged(world, "old"), world.started) == (Phase.RUNNING, "h100", [("old", 1)])


def test_a_selector_that_matches_no_node_any_more_leaves_the_charge_as_it_was():
    world = World(two_h100s()).queue("q").running("q", "old")
    with_flavors(world, "h100").queue("q", flavors=["h100"]).settle()
    assert charged(world.edit("h100", nodeSelector={"gpu": "h10"}).settle(), "old") == "h100"


def test_an_adopted_job_counts_in_the_pass_that_adopts_it():
    world = mixed_world(two_h100s()).queue("a", flavors=[quota("h100", max=8)]).settle()
    world.write("train", adoption.exported(adoption.create(world.api, adoption.plain(gpus=8))))
    world.waiting("a", "new", gpus=8)
    assert not starts(world)
    assert charged(world.settle(), "train") == "h100"


def test_a_job_that_skips_the_line_counts_by_its_nodes_or_until_it_has_any_by_its_selector():
    world = mixed_world().queue("a", flavors=["a100", "h100"]).running("a", "full", gpus=8, flavors=["h100"])
    unbound = batch("unbound", suspend=False)
    unbound["spec"]["template"]["spec"]["nodeSelector"] = {"gpu": "h100"}
    for manifest in (unbound, batch("bound", suspend=False)):
        adoption.create(world.api, manifest)
    world.settle()
    assert (charged(world, "unbound"), charged(world, "bound")) == ("h100", "a100")


def test_a_job_in_a_cluster_that_is_out_of_reach_still_counts_in_its_flavor():
    world = mixed_world(two_h100s())
    east = world.context("east", [typed_node("e", "h100")])
    world.cluster("home").cluster("east", context="east").queue("all", flavors=[quota("h100", max=8)])
    world.queue("far", parent="all", cluster="east").queue("near", parent="all", cluster="home")
    world.running("far", "old", gpus=8)
    east.down = True
    world.edit("east", state="offline").waiting("near", "new", gpus=8).settle()
    assert reason(world, "new") == "QuotaExceeded"


def test_a_job_on_nodes_of_two_flavors_has_the_guarantee_and_the_max_of_each():
    nodes = [typed_node("h1", "h100"), typed_node("a1", "a100")]
    world = World(nodes).queue("q", min=16).queue("r").running("q", "old", gpus=8, task={"replicas": 2})
    world.api.create(NODE, typed_node("a2", "a100"))
    with_flavors(world, "h100", "a100").queue("q", flavors=[quota("h100", min=8), quota("a100", min=8, max=8)])
    world.queue("r", flavors=[quota("h100", min=8)]).waiting("r", "rival", gpus=8).waiting("q", "new", flavors="a100")
    assert not evicted(world)
    assert reason(world, "new") == "QuotaExceeded"
    assert [each.used[GPU] for each in world.plan().flavors] == [8 * UNIT, 8 * UNIT]
    assert evicted(world.queue("q", flavors=["h100", quota("a100", min=16)]))


def test_a_slip_in_the_selector_of_a_new_flavor_costs_no_job_its_guarantee():
    world = World([typed_node("h", "h100")]).queue("q", min=8).queue("r", min=8).running("q", "old", gpus=8)
    world.waiting("r", "rival", gpus=8).write("h100", flavor("h100", nodeSelector={"gpu": "H100"}))
    assert not evicted(world.queue("q", flavors=[quota("h100", min=8)]))
    assert evicted(world.queue("q", flavors=["h100"]))
