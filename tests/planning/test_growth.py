"""The work for dependencies grows with the number of jobs, and not with its square. Calls and bytes are counted."""

import sys
import tracemalloc
from dataclasses import replace

import pytest

from reconciler.analysis.forecast import forecast
from reconciler.commands.explain import explain
from reconciler.commands.shared.offline import Offline
from reconciler.compiler.dependencies import in_order
from reconciler.model.times import HOUR
from tests.support.trees import job, load
from tests.support.world import START, World


def seeds(count):
    return {"seed": list(range(count))}


def matrix_after_a_matrix(count):
    world = World().queue("a").waiting("a", "first", gpus=8, matrix=seeds(count))
    return world.waiting("a", "second", matrix=seeds(count), after=["first"])


def jobs_after_a_matrix(count):
    world = World().queue("a").waiting("a", "first", gpus=8, matrix=seeds(count))
    for index in range(count):
        world.waiting("a", f"j{index}", after=["first", f"j{index - 1}"] if index else ["first"])
    return world


def unknown_names(count):
    world = World().queue("a")
    for index in range(count):
        world.waiting("a", f"job-{index}", after=[f"jab-{index}"])
    return world


def cost(work):
    """The calls that some work makes, and its peak of memory."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    tracemalloc.start()
    sys.setprofile(count)
    try:
        work()
        return calls, tracemalloc.get_traced_memory()[1]
    finally:
        sys.setprofile(None)
        tracemalloc.stop()


def cost_of_asking(world, asked):
    """The cost of a plan with its forecast, or of a job's explanation, once the specs are compiled."""
    decide = world.reconciler.decision
    decide()
    return cost(lambda: forecast(decide()) if asked == "plan" else explain(Offline(decide(), None), asked, list))


@pytest.mark.parametrize(
    ("world_of", "asked", "small"),
    [
        (matrix_after_a_matrix, "plan", 80),
        (matrix_after_a_matrix, "second", 40),
        (jobs_after_a_matrix, "plan", 30),
        (unknown_names, "plan", 25),
    ],
)
def test_four_times_the_jobs_cost_about_four_times_as_much(world_of, asked, small):
    _, few, many = (cost_of_asking(world_of(count), asked) for count in (2, small, 4 * small))
    assert many[0] / few[0] < 5 and many[1] / few[1] < 5.5, (few, many)


def test_many_circles_are_found_in_one_walk():
    sample = load({"j.yaml": job(after=["other"])}).jobs["a/train"]

    def calls(count):
        names = [f"j{index}" for index in range(count)]
        jobs = [replace(sample, id=f"a/{name}", after=(replace(sample.after[0], name=name),)) for name in names]
        assert len(in_order({each.id: each for each in jobs})[2]) == count
        return cost(lambda: in_order({each.id: each for each in jobs}))[0]

    assert calls(120) / calls(30) < 5


def test_a_matrix_is_expected_to_start_when_the_last_trial_before_it_ends():
    world = World().queue("a").waiting("a", "first", gpus=8, matrix=seeds(3), timeLimit="1h")
    world.waiting("a", "other", gpus=0, timeLimit="5h").waiting("a", "third", after=["first", "other"])
    plan = world.waiting("a", "second", matrix=seeds(2), after=["first"], timeLimit="1h").plan()
    hours = {key[3:8]: (each.start - START) // HOUR for key, each in plan.estimates.items() if "first" not in key}
    assert hours == {"secon": 3, "third": 5}


def test_the_error_for_a_long_circle_is_short():
    world = World().queue("a")
    for index in range(30):
        world.waiting("a", f"j{index}", after=[f"j{(index + 1) % 30}"])
    messages = world.messages("error")
    assert len(messages) == 30 and all(len(message) < 150 and "30 jobs" in message for message in messages)
