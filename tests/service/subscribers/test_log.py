"""The log names what was done and each change of a job's phase, once."""

import logging

import pytest

from tests.service.subscribers.process import Process
from tests.support.world import World, pass_time


@pytest.fixture(autouse=True)
def _info_is_logged(caplog):
    caplog.set_level(logging.INFO, "reconciler")


def test_each_phase_of_a_job_is_logged_once_and_a_job_that_only_waits_is_left_out(caplog):
    world = World().queue("a").waiting("a", "train", runtime="1m").waiting("a", "held", state="held")
    process = Process(world).passes(4)
    pass_time(world.api, world.clock, 60)
    process.passes(2)
    world.move("train", "moved")
    process.passes()
    assert [each.strip() for each in caplog.messages] == [
        "start ml/train: on n0",
        "ml/train is Running",
        "ml/train is Succeeded",
    ]
    assert (caplog.records[-1].job, caplog.records[-1].queue, caplog.records[-1].phase) == (
        "ml/train",
        "a",
        "Succeeded",
    )


def test_an_observer_logs_no_action_and_a_lasting_error_once(caplog):
    world = World().queue("a").waiting("a", "train").waiting("mistyped", "bad")
    world.reconciler.observing = True
    Process(world).passes(3)
    assert [(each.levelname, each.file) for each in caplog.records] == [("WARNING", "bad.yaml")]
