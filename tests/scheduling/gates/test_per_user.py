"""A queue's `perUser`, and what a change of a job's user does."""

from dataclasses import replace

import pytest

from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.commands.usage import measure
from reconciler.model.objects import BATCH_JOB, PREFIX, ref_of
from reconciler.model.phases import Phase
from reconciler.model.records import Changes
from reconciler.model.times import HOUR
from tests.scheduling.plans import evicted, starts
from tests.support import submissions
from tests.support.site import GPU, native
from tests.support.world import START, World

pytestmark = pytest.mark.usefixtures("reuse_checked")
FOUR = {"max": {GPU: 4}}


def message(world, name):
    return world.plan().jobs[f"ml/{name}"].message


def test_a_user_at_the_limit_waits_with_the_numbers_and_holds_up_nobody():
    world = (
        World([16]).queue("a", perUser=FOUR, backfill="none").running("a", "x1", gpus=3, user="First", timeLimit="1h")
    )
    world.waiting("a", "x2", gpus=2, user="first").waiting("a", "y1", gpus=2, user="second")
    assert starts(world) == {"y1"}
    assert message(world, "x2") == f"it needs 2 {GPU}, and user first uses 3 of the perUser max 4 in queue a"
    assert world.plan().estimates["ml/x2"].start == START + HOUR


def test_the_limit_counts_over_all_queues_below_and_each_on_the_way_binds():
    world = World([16]).queue("team", perUser={"maxJobs": 3}).queue("other")
    world.queue("a", parent="team", perUser={"maxJobs": 1}).queue("b", parent="team")
    for queue, count in (("a", 2), ("other", 2), ("b", 3)):
        world.waiting(queue, count=count, user="first").settle()
    assert [name for name, _ in world.started] == ["a-0", "other-0", "other-1", "b-0", "b-1"]
    assert message(world, "b-2") == "user first runs 3 of the perUser maxJobs 3 in queue team"


def test_a_job_goes_on_to_a_queue_in_which_its_user_has_room():
    world = World().queue("a", perUser=FOUR).queue("b").running("a", "x1", gpus=4, user="first")
    assert world.running(["a", "b"], "x2", user="first").record("x2").queue == "b"


def test_equal_jobs_of_two_users_do_not_share_a_wait_or_a_forecast():
    world = World().queue("a", perUser={"maxJobs": 1})
    world.running("a", "x1", gpus=4, user="first").running("a", "z1", gpus=4, user="third")
    plan = world.waiting("a", "x2", user="first").waiting("a", "y1", user="second").plan()
    assert [plan.jobs[f"ml/{name}"].reason for name in ("x2", "y1")] == ["QuotaExceeded", "NoCapacity"]
    assert plan.estimates["ml/x2"].unknown == "user first is at a perUser limit, and ml/x1 has no time limit"
    assert "perUser" not in plan.estimates["ml/y1"].unknown


def test_jobs_with_no_known_user_share_no_limit():
    assert len(starts(World().queue("a", perUser={"maxJobs": 1, **FOUR}).waiting("a", count=2, gpus=4))) == 2


def test_nobody_is_evicted_for_the_limit_nor_by_a_lower_one():
    world = World().queue("a", perUser={"maxJobs": 2}, preemptLowerPriority=True)
    world.running("a", count=2, gpus=4, user="first").waiting("a", "urgent", user="first", priority="high")
    assert evicted(world) == set()
    assert evicted(world.edit("a", perUser={"max": {GPU: 1}})) == set()


def test_a_later_job_does_not_take_the_part_of_the_limit_that_its_users_reservation_needs():
    world = World([8, 4]).queue("a", perUser={"max": {GPU: 8}}).running("a", "other", gpus=8, timeLimit="2h")
    world.waiting("a", "big", gpus=8, user="first", timeLimit="1h").advance(60)
    world.waiting("a", "long", user="First", timeLimit="3h").waiting("a", "theirs", user="second", timeLimit="3h")
    assert starts(world) == {"theirs"}
    assert message(world, "long") == "it would delay ml/big, by leaving user First too little of the perUser of queue a"
    assert starts(world.edit("long", timeLimit="1h")) == {"long", "theirs"}
    assert world.edit("long", timeLimit="3h").advance(2 * HOUR).record("big").attempts[0].start == START + 2 * HOUR


def test_a_job_that_alone_is_over_the_limit_is_an_error():
    world = World().queue("team", perUser=FOUR).queue("a", parent="team").waiting("a", "big", gpus=6, user="first")
    (error,) = world.messages("error")
    assert f"the job needs 6 {GPU}, and the perUser max of queue team is 4" in error


@pytest.mark.parametrize("user", ["", " ", "x" * 129, ["first"]])
def test_a_user_that_is_no_name_is_an_error(user):
    (error,) = World().queue("a").waiting("a", user=user).messages("error")
    assert "user" in error and "1 to 128 characters" in error


def test_native_manifests_and_submitted_jobs_count_for_the_user_of_their_annotation():
    world = World().queue("a", perUser={"maxJobs": 2})
    world.write("native", native("native", {"annotations": {PREFIX + "user": "first"}})).settle()
    for name, suspend in (("skips", False), ("waits", True)):
        SimulatedApi.create(world.api, BATCH_JOB, submissions.batch(name, gpus=1, suspend=suspend, user="FIRST"))
    SimulatedApi.create(world.api, BATCH_JOB, submissions.batch("other", gpus=1, user="second"))
    world.settle()
    assert [world.phase(name) for name in ("waits", "other")] == [Phase.QUEUED, Phase.RUNNING]
    assert "user FIRST runs 2" in message(world, "waits")
    edit = {"metadata": {"annotations": {PREFIX + "user": "third"}}}
    for name in ("other", "waits"):
        world.api.patch(ref_of(BATCH_JOB, world.workload(name)), edit)
    world.settle()
    assert {(world.phase(name), world.record(name).user) for name in ("waits", "other")} == {(Phase.RUNNING, "third")}


def test_an_edit_of_the_user_restarts_nothing_and_moves_no_hours_that_are_spent():
    world = World().queue("a", perUser=FOUR).running("a", "x1", gpus=4, user="first")
    world.waiting("a", "x2", gpus=4, user="first").waiting("a", "x3", gpus=4, user="first").advance(HOUR)
    world.edit("x1", user="second").edit("x3", user="second")
    assert (message(world, "x1"), world.messages("warning")) == ("updated in place: user", [])
    world.advance(2 * HOUR)
    assert world.started == [("x1", 1), ("x2", 1)]
    assert (world.record("x3").user, world.record("x3").first_seen) == ("second", START)
    used = measure([world.record("x1")], "user", None, world.clock.now, world.clock.now).subtotals
    assert {each.key: each.amounts[GPU] // (4000 * HOUR) for each in used} == {"first": 1, "second": 2}


def test_the_user_outlasts_its_line_a_retry_a_further_run_and_the_loss_of_the_record():
    world = World().queue("a").waiting("a", "x", user="first", runtime="1m", fails=True, retries=1).settle()
    del world.files["x.yaml"]["spec"]["user"]
    world.advance(HOUR).edit("x", run=2).settle()
    assert [each.user for each in world.record("x").attempts] == ["first"] * 3
    world.store.record(Changes({"ml/x": None}))
    assert world.settle().record("x").user == "first"


def test_a_record_with_only_authors_counts_for_the_first_of_them_and_is_not_rewritten():
    world = World().queue("a", perUser=FOUR).finished("a", "old").edit("old", run=2).settle()
    record = world.record("old")
    attempts = tuple(
        replace(each, author=name) for each, name in zip(record.attempts, ("first", "second"), strict=True)
    )
    world.store.record(Changes({"ml/old": replace(record, author="second", attempts=attempts)}))
    assert "ml/old" not in world.plan().changes.jobs
    world.waiting("a", "x", gpus=4, user="first").waiting("a", "y", gpus=4, user="second")
    assert starts(world) == {"y"}
