"""What may pass a job that cannot start."""

import pytest

from reconciler.model.times import HOUR
from tests.scheduling.plans import reason, starts
from tests.support.world import START, World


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
def test_a_job_that_free_resources_would_not_help_blocks_nobody(spec, why):
    world = World().queue("a", backfill="none").running("a", "first", gpus=4)
    world.waiting("a", "large", priority=1000, **{"gpus": 8, **spec}).waiting("a", "small")
    assert (starts(world), reason(world, "large")) == ({"small"}, why)
