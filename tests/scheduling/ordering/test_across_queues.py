"""Which queue goes first: guarantees, priorities, shares, and jobs with several queues."""

from reconciler.model.times import HOUR
from tests.scheduling.plans import reason, starts
from tests.support.world import World


def test_shares_are_compared_level_by_level():
    world = World().queue("x").queue("y").queue("x1", parent="x").queue("x2", parent="x").queue("y1", parent="y")
    world.running("x1", gpus=4).running("y1", gpus=3).waiting("x2", "idle-team").waiting("y1", "idle-department")
    assert starts(world) == {"idle-department"}


def test_free_resources_are_split_by_weight():
    world = World().queue("a", weight=3).queue("b").waiting("a", count=8).waiting("b", count=8)
    assert sorted(name[0] for name in starts(world)) == list("aaaaaabb")


def test_recent_use_counts_against_a_queue_after_a_restart():
    world = World().queue("a").queue("b").running("a", gpus=8, runtime="1d").advance(25 * HOUR).restart()
    assert starts(world.waiting("a", "again", gpus=8).waiting("b", "first-time", gpus=8)) == {"first-time"}


def test_a_guaranteed_job_goes_before_one_of_a_queue_with_a_higher_priority():
    world = World().queue("a", priority=9).queue("b", min=8).waiting("a", gpus=8).waiting("b", "owner", gpus=8)
    assert starts(world) == {"owner"}


def test_a_job_with_several_queues_passes_nobody_in_any_of_them():
    world = World().queue("a", max=2, priority=1).queue("b").running("a", gpus=2, timeLimit="1h")
    world.waiting("b", "older", gpus=6).waiting(["a", "b"], "roamer", gpus=2, priority=1)
    assert starts(world) == {"older"}


def test_holding_a_queue_holds_the_queues_below_it():
    world = World().queue("top", state="held").queue("a", parent="top").waiting("a", "job")
    assert reason(world, "job") == "QueueHeld"
