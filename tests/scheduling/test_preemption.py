"""Who is preempted, and when. These are the rules that random clusters do not pin down."""

import pytest

from reconciler.model.times import HOUR
from tests.scheduling.plans import evicted
from tests.support.site import GPU
from tests.support.world import START, World


def test_a_job_takes_a_later_queue_rather_than_evict_in_an_earlier_one():
    world = World().queue("a", max=4, preemptLowerPriority=True).queue("b").running("a", "low", gpus=4, priority=1)
    world.waiting(["a", "b"], "roamer", gpus=4).settle()
    assert (world.record("roamer").queue, world.phase("low")) == ("b", "Running")


def test_a_job_starts_in_the_queue_that_it_evicted_for():
    world = World().queue("a").queue("b", min=8).queue("c").running("c", "borrower", gpus=8)
    world.waiting(["a", "b"], "roamer", gpus=8).advance(60)
    assert (world.phase("roamer"), world.record("roamer").queue) == ("Running", "b")


def test_victims_are_the_lowest_priority_then_the_latest_started():
    world = World().queue("a", min=4).queue("b").running("b", "low", gpus=2, priority=1)
    for name in ("early", "middle", "late"):
        world.advance(60).running("b", name, gpus=2)
    rows = world.waiting("a", gpus=4).plan().jobs.values()
    assert {row.id for row in rows if row.action == "evict"} == {"ml/low", "ml/late"}


def test_the_end_of_a_min_runtime_starts_a_pass():
    world = World().queue("a", min=8).queue("b", minRuntime="1h").running("b", gpus=8).waiting("a", "owner", gpus=8)
    assert world.advance(2 * HOUR).record("owner").attempts[0].start == START + HOUR


def test_a_lowered_quota_evicts_nobody():
    world = World().queue("a", max=8).running("a", "first", gpus=4).running("a", "second", gpus=4)
    world.queue("a", max=4).advance(HOUR)
    assert world.phase("first") == world.phase("second") == "Running"


@pytest.mark.parametrize(
    ("small", "age", "expected"),
    [({}, 1, {"small"}), ({"priority": "high"}, 1, {"large"}), ({}, 100, {"large"})],
    ids=["smaller ones lose less", "they have a higher priority", "they lose more"],
)
def test_an_outsized_victim_is_spared_only_for_ones_that_matter_no_more(small, age, expected):
    world = World(nodes=[8, 8]).queue("a", min=2).queue("b").running("b", "small", count=8, **small).advance(age * HOUR)
    world.running("b", "large", gpus=8).advance(HOUR).waiting("a", "owner", gpus=2)
    assert {name.partition("-")[0] for name in evicted(world)} == expected


def test_the_plan_says_when_a_victim_restarts():
    world = World().queue("a", min=8).queue("b").running("b", "borrower", gpus=8)
    plan = world.waiting("a", "owner", gpus=8, runtime="2h", timeLimit="2h").plan()
    assert plan.estimates["ml/borrower"].start == START + 2 * HOUR
    assert world.advance(3 * HOUR).record("borrower").attempts[1].start == START + 2 * HOUR


@pytest.mark.parametrize(
    ("old", "young", "new"),
    [({"cpu": 40}, {GPU: 4, "cpu": 20}, {GPU: 1, "cpu": 8}), ({GPU: 8, "cpu": 8}, {"cpu": 56}, {"cpu": 4})],
)
def test_work_in_one_resource_is_not_given_up_to_spare_work_in_another(old, young, new):
    world = World().queue("a", min={GPU: 8, "cpu": 64}).queue("b")
    world.running("b", "old", task={"resources": old}).advance(120 * HOUR)
    world.running("b", "young", task={"resources": young}).advance(HOUR).waiting("a", task={"resources": new})
    assert evicted(world) == {"young"}


def test_a_victim_in_a_held_queue_has_no_expected_restart():
    world = World().queue("a", min=8).queue("b").running("b", "x", gpus=8).edit("b", state="held")
    assert world.waiting("a", "owner", gpus=8, timeLimit="1h").plan().estimates.keys() == {"ml/owner"}
