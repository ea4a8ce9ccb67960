"""A reservation evicts nobody because of a broken Queue, a silent cluster, or nodes that go while it is open."""

import pytest

from reconciler.model.devices import RESOURCE_SLICE
from reconciler.model.objects import NODE, Ref, ref_of
from reconciler.model.phases import Phase
from reconciler.model.times import HOUR, MINUTE
from reconciler.service.records.store import RecordStore
from tests.support.devices import DRIVER, device_class, dra_node
from tests.support.reservations import reserve, starts
from tests.support.world import World


def is_untouched(world, name="j"):
    return (world.phase(name), len(starts(world, name))) == (Phase.RUNNING, 1)


def without_records(world):
    world.store = RecordStore(None)
    return world.restart()


@pytest.mark.parametrize("takes", [{"nodes": ["n0"]}, {"gpus": 8}])
@pytest.mark.parametrize(
    "mistake",
    [
        lambda world: without_records(world.edit("b", backfill="oops")),
        lambda world: without_records(world.write("b", "kind: Queue\nspec: {")),
        lambda world: world.remove("b").queue("c", backfill="oops").edit("j", queue="c").edit("paper", queues=["c"]),
        lambda world: world.edit("b", parent="other", backfill="oops").edit("paper", queues=["other"]),
        lambda world: world.queue("new", backfill="oops").edit("paper", queues=["new"]),
    ],
)
def test_a_queue_with_an_error_loses_no_job_and_wins_no_eviction(takes, mistake):
    world = World().queue("team").queue("other").queue("b", parent="team")
    reserve(world, "paper", 0, HOUR, queues=["team"], **takes).running("b", "j").advance(MINUTE)
    assert is_untouched(mistake(world).advance(MINUTE))


def test_the_eviction_follows_once_the_queue_is_fixed():
    world = World().queue("a").running("a", "j").advance(1).queue("b", backfill="oops")
    reserve(world, "paper", 0, HOUR, nodes=["n0"], queues=["b"]).advance(MINUTE)
    assert any("since queue b has an error" in message for message in world.messages("warning"))
    assert world.queue("b").advance(MINUTE).phase("j") is Phase.QUEUED


@pytest.mark.parametrize("queues", [[], ["b"]])
def test_an_error_in_a_queue_that_has_no_part_in_it_stops_no_eviction(queues):
    world = World().queue("a").queue("b").queue("c").running("a", "j").edit("c", backfill="oops")
    assert reserve(world, "work", MINUTE, HOUR, nodes=["n0"], queues=queues).advance(MINUTE).phase("j") is Phase.QUEUED


@pytest.mark.parametrize("takes", [{"nodes": ["n0"]}, {"gpus": 8, "queues": ["team"]}])
def test_a_cluster_whose_nodes_are_not_known_evicts_nobody_in_another(takes):
    world = World().cluster("east").cluster("west", context="west").queue("a", cluster="east").queue("team")
    world.context("west")
    world.queue("b", cluster="west", parent="team").queue("c", cluster="east", parent="team").running("a", "j", gpus=8)
    reserve(world, "work", HOUR, **takes).edit("west", context="gone").restart().advance(2 * HOUR)
    assert is_untouched(world)
    assert "cluster west is out of reach" in world.plan().reservations[0].window.doubt


@pytest.mark.parametrize("gone", [Ref(NODE, "", "n1"), Ref(RESOURCE_SLICE, "", f"n1-{DRIVER}")])
def test_gpus_that_vanish_while_a_window_is_open_evict_nobody_elsewhere(gone):
    world = World([*dra_node("n0", 8), *dra_node("n1", 8), device_class()]).queue("a").queue("b")
    reserve(world.running("a", "j", gpus=8), "paper", HOUR, gpus=8, queues=["b"]).advance(HOUR)
    world.api.delete(ref_of(gone.kind, world.api.get(gone)), "Background")
    assert is_untouched(world.advance(HOUR).restart().advance(HOUR))


@pytest.mark.parametrize(
    "change",
    [
        lambda world: reserve(world, "paper", HOUR, gpus=9, queues=["b"]),
        lambda world: reserve(world, "work", 3 * HOUR, nodes=["n1"]).settle().sleep(2 * HOUR),
    ],
)
def test_an_open_window_still_evicts_after_an_edit_or_when_another_takes_its_nodes(change):
    world = World([8, 8]).queue("a").queue("b").running("a", "j", gpus=8)
    reserve(world, "paper", HOUR, gpus=8, queues=["b"]).advance(2 * HOUR)
    assert change(world).settle().phase("j") is Phase.QUEUED
