"""A longer time limit is held to the budget as it is with all else that the same commit does."""

import pytest

from reconciler.model.phases import Cause, Phase
from reconciler.model.times import HOUR, MINUTE
from tests.support.site import GPU
from tests.support.world import World

SLOW_TO_STOP = {"podTemplate": {"spec": {"terminationGracePeriodSeconds": 120}}}


@pytest.mark.parametrize(("shortened", "extended"), [("x", "y"), ("y", "x")])
def test_hours_that_one_job_gives_up_can_go_to_another_at_once(shortened, extended):
    world = World().queue("a", budget={"period": "day", "hours": {GPU: 20}})
    world.running("a", shortened, timeLimit="15h", task=SLOW_TO_STOP).running("a", extended, timeLimit="2h")
    world.advance(2 * HOUR - MINUTE).edit(shortened, timeLimit="1h").edit(extended, timeLimit="10h")
    assert world.messages("error") == []
    assert (world.advance(HOUR).phase(extended), world.record(shortened).reason) == (Phase.RUNNING, Cause.TIME_LIMIT)


def test_of_two_extensions_that_fit_only_alone_the_first_is_granted():
    world = World().queue("a", budget={"period": "day", "hours": {GPU: 15}})
    world.running("a", "x", timeLimit="2h").running("a", "y", timeLimit="2h")
    [error] = world.edit("x", timeLimit="10h").edit("y", timeLimit="10h").messages("error")
    assert error.startswith("ml/y: it keeps its old timeLimit")
    assert [world.advance(3 * HOUR).phase(name) for name in "xy"] == [Phase.RUNNING, Phase.FAILED]
