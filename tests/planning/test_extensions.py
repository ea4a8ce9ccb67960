"""A running job's longer time limit keeps what a Reservation has promised, and the plan says whom it delays."""

import pytest

from reconciler.model.objects import BATCH_JOB, PREFIX, Ref
from reconciler.model.phases import Phase
from reconciler.model.times import HOUR, format_instant
from tests.support.reservations import reserve, starts
from tests.support.sessions import open_session
from tests.support.world import START, World


def running(**job):
    return World().queue("a", min=8).running("a", "train", gpus=4, timeLimit="2h", **job)


def at(hours):
    return format_instant(START + hours * HOUR)


@pytest.mark.parametrize(
    ("start", "evict", "preemptible", "asked"),
    [(0, False, True, "5h"), (3, False, True, "5h"), (3, True, False, "5h"), (3, False, True, None)],
)
def test_a_job_is_not_extended_to_where_it_would_stay_in_a_windows_way(start, evict, preemptible, asked):
    world = reserve(running(preemptible=preemptible), "work", start * HOUR, nodes=["n0"], evict=evict).settle()
    world.edit("train", timeLimit=asked)
    (error,) = world.messages("error")
    assert "in the way of reservation work" in error and f"It has to end by {at(max(2, start))}" in error
    assert world.advance(6 * HOUR).record("train").attempts[0].end == START + 2 * HOUR


def test_a_job_is_extended_up_to_a_window_and_beyond_once_that_is_removed():
    world = reserve(running(), "work", 3 * HOUR, nodes=["n0"], evict=False).edit("train", timeLimit="3h").settle()
    assert world.record("train").attempts[0].time_limit == 3 * HOUR
    world.edit("train", timeLimit="5h").settle().remove("work").settle()
    assert world.record("train").attempts[0].time_limit == 5 * HOUR


def test_a_window_on_other_nodes_refuses_nothing():
    world = World((8, 8)).queue("a").running("a", "train", timeLimit="2h")
    (other,) = {"n0", "n1"} - set(world.nodes_of("train"))
    assert not reserve(world, "work", 0, nodes=[other], evict=False).edit("train", timeLimit="9h").messages("error")


def test_an_extension_into_a_window_that_evicts_is_granted_with_a_warning():
    world = reserve(running(), "work", 3 * HOUR, nodes=["n0"]).settle().edit("train", timeLimit="5h")
    assert f"ml/train: its longer time limit runs into reservation work, which evicts it at {at(3)}" in world.messages(
        "warning"
    )
    assert world.advance(4 * HOUR).record("train").attempts[0].end == START + 3 * HOUR


def test_an_extension_pushes_no_other_job_out_of_reserved_resources():
    world = running(priority="high").queue("b").running("a", "other", gpus=4, timeLimit="9h")
    reserve(world, "work", 3 * HOUR, 9 * HOUR, gpus=4, queues=["b"]).settle().edit("train", timeLimit="5h")
    assert "would put ml/other in the way of reservation work" in world.messages("error")[0]
    assert world.advance(4 * HOUR).phase("other") is Phase.RUNNING


def test_a_session_that_is_extended_by_hand_leaves_a_drained_node_in_time():
    world = World().queue("a")
    open_session(world.api, "s", limit="2h", keep=True)
    reserve(world.settle(), "work", 0, nodes=["n0"], evict=False).settle()
    world.api.patch(Ref(BATCH_JOB, "ml", "s"), {"metadata": {"annotations": {PREFIX + "time-limit": "5h"}}})
    assert any("keeps its old time limit: the new one would keep it in the way" in w for w in world.messages("warning"))
    assert world.advance(6 * HOUR).record("s").attempts[0].end == START + 2 * HOUR


def test_the_plan_names_the_job_that_an_extension_delays():
    world = running().waiting("a", "large", gpus=8, timeLimit="1h").settle()
    assert not world.messages("warning")
    world.edit("train", timeLimit="5h")
    assert world.messages("warning") == [f"ml/train: its longer time limit delays ml/large from {at(2)} to {at(5)}"]
    assert starts(world.advance(6 * HOUR), "large") == [5 * HOUR]
