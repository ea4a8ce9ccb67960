"""The sort policies, and their registry."""

import pytest

from reconciler.model.queues import PolicyChoice
from reconciler.model.times import HOUR
from reconciler.scheduling.policies import SortPolicy, build, register, unregister
from tests.support.site import GPU
from tests.support.world import World


class Nearest(SortPolicy):
    def __init__(self, gpus=0):
        self._gpus = gpus

    def key(self, job, now):
        return abs(job.requests[GPU] - self._gpus * 1000)


@pytest.fixture
def nearest():
    register("nearest", Nearest)
    yield
    unregister("nearest")


def order(name, **arguments):
    """Of three jobs that arrive an hour apart and run one at a time."""
    world = World().queue("a", sortPolicies=[{"name": name, "arguments": arguments}])
    world.running("a", "first", gpus=8, runtime="3h")
    for job, gpus, limit, priority in (("old", 5, "9h", 1), ("urgent", 6, "5h", 9), ("brief", 7, "2h", 5)):
        world.waiting("a", job, gpus=gpus, timeLimit=limit, priority=priority, runtime="1m").advance(HOUR)
    return [job for job, _ in world.advance(HOUR).started[1:]]


def test_each_shipped_policy_gives_its_order():
    assert order("fifo") == ["old", "urgent", "brief"]
    assert order("priority") == ["urgent", "brief", "old"]
    assert order("shortest") == ["brief", "urgent", "old"]


def test_shortest_puts_a_job_first_once_it_has_aged():
    assert order("shortest", aging="3h") == ["old", "brief", "urgent"]


def test_a_registered_policy_gets_its_arguments_and_its_ties_go_to_the_older_job(nearest):
    assert order("nearest", gpus=6) == ["urgent", "old", "brief"]


def test_a_name_cannot_be_registered_twice(nearest):
    with pytest.raises(ValueError, match="registered already"):
        register("nearest", Nearest)


def test_an_unregistered_name_is_unknown():
    register("nearest", Nearest)
    unregister("nearest")
    for use in (lambda: build(PolicyChoice("nearest")), lambda: unregister("nearest")):
        with pytest.raises(ValueError, match="Use one of: fifo, priority, shortest"):
            use()


@pytest.mark.parametrize("arguments", [{"age": "1d"}, {"aging": "soon"}, {"aging": [1]}, {"aging": None}])
def test_bad_arguments_are_an_error_in_the_spec(arguments):
    assert World().queue("a", sortPolicies=[{"name": "shortest", "arguments": arguments}]).messages("error")
