"""Rules of order, backfill and eviction that random clusters do not pin down."""

import pytest

from reconciler.model.times import HOUR
from tests.support.site import GPU
from tests.support.world import START, World, node


def starts(world):
    return {row.id.removeprefix("ml/") for row in world.plan().jobs.values() if row.action == "start"}


def reason(world, name):
    return world.plan().jobs[f"ml/{name}"].reason


def test_shares_are_compared_level_by_level():
    world = World().queue("x").queue("y").queue("x1", parent="x").queue("x2", parent="x").queue("y1", parent="y")
    world.running("x1", gpus=4).running("y1", gpus=3).waiting("x2", "idle-team").waiting("y1", "idle-department")
    assert starts(world) == {"idle-department"}


def test_free_room_is_split_by_weight():
    world = World().queue("a", weight=3).queue("b").waiting("a", count=8).waiting("b", count=8)
    assert sorted(name[0] for name in starts(world)) == list("aaaaaabb")


def test_recent_use_counts_against_a_queue_after_a_restart():
    world = World().queue("a").queue("b").running("a", gpus=8, runtime="1d").advance(25 * HOUR).restart()
    assert starts(world.waiting("a", "again", gpus=8).waiting("b", "first-time", gpus=8)) == {"first-time"}


def test_a_guaranteed_job_goes_before_one_of_a_queue_with_a_higher_priority():
    world = World().queue("a", priority=9).queue("b", min=8).waiting("a", gpus=8).waiting("b", "owner", gpus=8)
    assert starts(world) == {"owner"}


@pytest.mark.parametrize(
    ("backfill", "limit", "start"),
    [("safe", "2h", 2), ("safe", None, 2), ("none", "2h", 2), ("any", "2h", 8)],
)
def test_only_backfill_any_lets_a_stream_of_small_jobs_pass_a_large_one(backfill, limit, start):
    small = {"gpus": 4, "runtime": "2h"} | ({"timeLimit": limit} if limit else {})
    world = World().queue("a", backfill=backfill).running("a", **small).waiting("a", "large", gpus=8).settle()
    for _ in range(6):
        world.advance(HOUR).waiting("a", **small).settle()
    assert world.advance(24 * HOUR).record("large").attempts[0].start == START + start * HOUR


@pytest.mark.parametrize(
    ("backfill", "expected"), [("safe", {"brief"}), ("none", set()), ("any", {"brief", "long", "unlimited"})]
)
def test_a_job_passes_a_blocked_one_as_the_backfill_mode_allows(backfill, expected):
    world = World().queue("a", backfill=backfill).running("a", gpus=4, timeLimit="2h")
    world.waiting("a", "large", gpus=8).settle().waiting("a", "unlimited", priority=1)
    world.waiting("a", "brief", timeLimit="2h", priority=1).waiting("a", "long", timeLimit="121m", priority=1)
    assert starts(world) == expected


@pytest.mark.parametrize(("backfill", "passes"), [("safe", False), ("none", True)])
def test_a_reservation_with_a_known_time_binds_every_queue(backfill, passes):
    world = World().queue("a", backfill=backfill).queue("b").running("b", gpus=4, timeLimit="1h")
    world.waiting("a", "large", gpus=8).waiting("a", "own", priority=1).waiting("b", "other")
    assert starts(world) == ({"other"} if passes else set())


@pytest.mark.parametrize(
    ("spec", "why"),
    [({"state": "held"}, "JobHeld"), ({"after": ["first"]}, "Dependency"), ({"gpus": 9}, "Unschedulable")],
)
def test_a_job_that_free_room_would_not_help_blocks_nobody(spec, why):
    world = World().queue("a", backfill="none").running("a", "first", gpus=4)
    world.waiting("a", "large", priority=1000, **{"gpus": 8, **spec}).waiting("a", "small")
    assert (starts(world), reason(world, "large")) == ({"small"}, why)


def test_holding_a_queue_holds_the_queues_below_it():
    world = World().queue("top", state="held").queue("a", parent="top").waiting("a", "job")
    assert reason(world, "job") == "QueueHeld"


def test_a_job_with_several_queues_jumps_the_line_of_none():
    world = World().queue("a", max=2, priority=1).queue("b").running("a", gpus=2, timeLimit="1h")
    world.waiting("b", "older", gpus=6).waiting(["a", "b"], "roamer", gpus=2, priority=1)
    assert starts(world) == {"older"}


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


def victims(world):
    return {row.id.removeprefix("ml/"): row for row in world.plan().jobs.values() if row.action == "evict"}


@pytest.mark.parametrize(
    ("small", "age", "expected"),
    [({}, 1, {"small"}), ({"priority": "high"}, 1, {"large"}), ({}, 100, {"large"})],
    ids=["smaller ones lose less", "they have a higher priority", "they lose more"],
)
def test_an_outsized_victim_is_spared_only_for_ones_that_matter_no_more(small, age, expected):
    world = World(nodes=[8, 8]).queue("a", min=2).queue("b").running("b", "small", count=8, **small).advance(age * HOUR)
    world.running("b", "large", gpus=8).advance(HOUR).waiting("a", "owner", gpus=2)
    assert {name.partition("-")[0] for name in victims(world)} == expected


def test_the_plan_says_when_a_victim_restarts():
    world = World().queue("a", min=8).queue("b").running("b", "borrower", gpus=8)
    plan = world.waiting("a", "owner", gpus=8, runtime="2h", timeLimit="2h").plan()
    assert plan.estimates["ml/borrower"].start == START + 2 * HOUR
    assert world.advance(3 * HOUR).record("borrower").attempts[1].start == START + 2 * HOUR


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


@pytest.mark.parametrize(
    ("old", "young", "new"),
    [({"cpu": 40}, {GPU: 4, "cpu": 20}, {GPU: 1, "cpu": 8}), ({GPU: 8, "cpu": 8}, {"cpu": 56}, {"cpu": 4})],
)
def test_work_in_one_resource_is_not_given_up_to_spare_work_in_another(old, young, new):
    world = World().queue("a", min={GPU: 8, "cpu": 64}).queue("b")
    world.running("b", "old", task={"resources": old}).advance(120 * HOUR)
    world.running("b", "young", task={"resources": young}).advance(HOUR).waiting("a", task={"resources": new})
    assert victims(world).keys() == {"young"}


def test_a_victim_in_a_held_queue_has_no_expected_restart():
    world = World().queue("a", min=8).queue("b").running("b", "x", gpus=8).edit("b", state="held")
    assert world.waiting("a", "owner", gpus=8, timeLimit="1h").plan().estimates.keys() == {"ml/owner"}
