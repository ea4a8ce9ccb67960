"""A job keeps the grace period that it states, and everything that looks ahead counts on it."""

import pytest

from reconciler.model.objects import QUEUE_LABEL
from reconciler.model.times import HOUR, MINUTE
from tests.scheduling.plans import starts
from tests.support.site import GPU, scripted
from tests.support.world import START, World


def slow(seconds=900):
    return {"podTemplate": {"spec": {"terminationGracePeriodSeconds": seconds}}}


def grace_of(world, name):
    return world.workload(name)["spec"]["template"]["spec"].get("terminationGracePeriodSeconds")


def expected_after(world, name):
    return world.plan().estimates[f"ml/{name}"].start - START


@pytest.mark.parametrize("seconds", [900, 3600])
def test_a_stated_grace_period_is_kept(seconds):
    assert grace_of(World().queue("a").running("a", "x", task=slow(seconds)), "x") == seconds


@pytest.mark.parametrize(("queue", "seconds"), [({}, 3601), ({"maxGracePeriod": "5m"}, 900)])
def test_a_grace_period_above_the_maximum_is_an_error(queue, seconds):
    world = World().queue("a", **queue).waiting("a", "x", task=slow(seconds)).settle()
    (error,) = world.messages("error")
    assert f"terminationGracePeriodSeconds is {seconds}" in error
    assert "maxGracePeriod" in error
    assert world.started == []


def test_a_job_that_is_never_evicted_may_state_any_grace_period():
    world = World().queue("a", min=8).running("a", "x", task=slow(7200), preemptible=False)
    assert grace_of(world, "x") == 7200


def test_a_running_job_whose_grace_period_is_above_the_maximum_keeps_running():
    world = World().queue("a").running("a", "x", runtime="2h", task=slow())
    world.queue("a", maxGracePeriod="1m").restart().advance(HOUR)
    assert (world.phase("x"), world.messages("error")) == ("Running", [])
    assert (world.advance(2 * HOUR).phase("x"), world.started) == ("Succeeded", [("x", 1)])


def test_a_job_that_evicts_is_expected_and_starts_when_the_victims_grace_period_ends():
    world = World().queue("a", min=8).queue("b").running("b", "victim", gpus=8, task=slow())
    assert expected_after(world.waiting("a", "owner", gpus=8), "owner") == 900
    assert expected_after(world.advance(10 * MINUTE).restart(), "owner") == 900
    assert world.advance(HOUR).record("owner").attempts[0].start == START + 900


def test_the_next_job_is_expected_and_starts_a_grace_period_after_the_time_limit():
    world = World().queue("a").running("a", "first", gpus=8, timeLimit="1h", task=slow()).waiting("a", "next")
    assert expected_after(world, "next") == HOUR + 900
    assert expected_after(world.advance(HOUR + MINUTE), "next") == HOUR + 900
    assert world.advance(HOUR).record("next").attempts[0].start == START + HOUR + 900
    assert (world.phase("first"), len(world.record("first").attempts)) == ("Failed", 1)


def test_a_bare_pod_takes_its_grace_period_too():
    container = {"name": "main", "image": "train", "resources": {"limits": {GPU: 8}}}
    spec = {"restartPolicy": "Never", "containers": [container], "terminationGracePeriodSeconds": 900}
    metadata = {"name": "pod", "labels": {QUEUE_LABEL: "b"}, **scripted("1d")}
    world = World().queue("a", min=8).queue("b")
    world.write("pod", {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}).settle()
    assert expected_after(world.waiting("a", "owner", gpus=8).advance(MINUTE), "owner") == 900
    assert world.advance(HOUR).record("owner").attempts[0].start == START + 900
    assert (world.phase("pod"), world.record("pod").attempts[0].reason) == ("Queued", "Evicted")


@pytest.mark.parametrize(
    ("first", "limit", "own", "passes"),
    [(0, "1h", 900, False), (0, "45m", 900, True), (900, "75m", 0, True), (900, "76m", 0, False)],
)
def test_backfill_counts_the_grace_periods_of_both_jobs(first, limit, own, passes):
    world = World().queue("a").running("a", gpus=4, timeLimit="1h", task=slow(first)).waiting("a", "large", gpus=8)
    world.waiting("a", "small", priority=1, timeLimit=limit, task=slow(own))
    assert starts(world) == ({"small"} if passes else set())


def test_a_reservation_does_not_move_to_a_node_whose_job_is_slow_to_stop():
    world = World([8, 8]).queue("a").running("a", gpus=8, timeLimit="10m", task=slow(3600))
    world.running("a", gpus=4, timeLimit="30m").waiting("a", "large", gpus=8).advance(1).waiting("a", "long", gpus=4)
    assert world.advance(2 * HOUR).record("large").attempts[0].start == START + 30 * MINUTE


def test_a_job_evicts_nobody_in_another_of_its_queues_while_its_victim_is_still_stopping():
    world = World([8, 8]).queue("a", max=8, preemptLowerPriority=True, minRuntime="5m")
    world.queue("b", max=8, preemptLowerPriority=True).running("a", "spared", gpus=8, priority=1)
    world.running("b", "victim", gpus=8, priority=1, task=slow()).waiting(["a", "b"], "urgent", gpus=8).advance(HOUR)
    assert [attempt.outcome for attempt in world.record("spared").attempts] == [None]
    assert (world.record("urgent").queue, world.record("urgent").attempts[0].start) == ("b", START + 900)
