"""Likely starts against the real reconciler on the simulated cluster, and that nothing is decided from them."""

from dataclasses import replace
from pathlib import Path

import pytest

import reconciler
from reconciler.model.run_times import RunTime, RunTimes, Traits
from reconciler.model.times import DAY, HOUR, MINUTE
from reconciler.planning.decide import decide
from tests.analysis.test_forecast import busy_world
from tests.support.sessions import open_session
from tests.support.world import World


def taught(jobs=3, **spec):
    """A queue of 8 GPUs, in which some jobs have taken an hour each."""
    return World().queue("a").waiting("a", "old", count=jobs, runtime="1h", **spec).advance(2 * HOUR)


def waits(world, name):
    """The seconds until a job's expected start, and until its likely one."""
    estimate = world.plan().estimates[f"ml/{name}"]
    return tuple(time and time - world.clock.now for time in (estimate.start, estimate.likely))


def test_jobs_start_at_their_likely_times_if_they_take_as_long_as_those_before():
    job = {"gpus": 8, "runtime": "1h", "timeLimit": "10h"}
    world = taught(timeLimit="10h").running("a", "first", **job).advance(10 * MINUTE).restart()
    world.waiting("a", "second", **job).waiting("a", "third", **job).settle()
    assert waits(world, "second") == (9 * HOUR + 50 * MINUTE, 50 * MINUTE)
    assert waits(world, "third") == (19 * HOUR + 50 * MINUTE, HOUR + 50 * MINUTE)
    likely = {job_id: each.likely for job_id, each in world.plan().estimates.items()}
    world.advance(DAY)
    assert {f"ml/{name}": world.record(name).attempts[0].start for name in ("second", "third")} == likely


def test_with_too_little_history_there_is_none():
    world = taught(2, timeLimit="10h").running("a", "first", gpus=8, timeLimit="10h").waiting("a", "second")
    assert waits(world, "second") == (10 * HOUR, None)


def test_there_is_one_behind_a_job_with_no_time_limit_until_that_outlasts_those_before():
    world = taught().running("a", "first", gpus=8).waiting("a", "second").settle()
    assert waits(world, "second") == (None, HOUR)
    assert waits(world.advance(HOUR), "second") == (None, None)


def test_a_job_whose_like_have_reached_their_limit_gives_a_likely_start_at_the_expected_one():
    world = taught(timeLimit="30m").running("a", "first", gpus=8, timeLimit="30m").waiting("a", "second")
    assert waits(world, "second") == (30 * MINUTE, 30 * MINUTE)


def test_what_is_known_of_jobs_that_are_not_in_the_way_gives_none():
    world = taught(timeLimit="10h", user="first").running("a", "known", timeLimit="10h", user="first")
    world.queue("b", max=1).running("b", "new", timeLimit="5h", user="second").waiting("b", "next", user="second")
    assert waits(world, "next") == (5 * HOUR, None)


def test_a_dependency_is_taken_to_end_at_its_likely_time():
    world = taught(timeLimit="10h").waiting("a", "first", timeLimit="10h").waiting("a", "second", after=["first"])
    assert waits(world, "second") == (10 * HOUR, HOUR)


def test_a_session_is_taken_to_last_until_its_limit():
    world = taught(timeLimit="4h")
    open_session(world.api, "shell", limit="4h")
    assert waits(world.settle().waiting("a", "second"), "second") == (4 * HOUR, None)


@pytest.mark.parametrize("seed", range(3))
def test_no_decision_reads_the_run_times_and_no_other_estimate_depends_on_them(seed, monkeypatch):
    def forbidden():
        raise AssertionError("a decision has read the run times")

    world = busy_world(seed)
    decision, plain = world.reconciler.decision(), world.plan()
    context = decision.context
    blind = decide(context.specs, context.snapshot, replace(context.records, run_times=forbidden), context.now)
    assert blind.plan == decision.plan

    limits = [minutes * MINUTE for minutes in (20, 30, 47, 90)]
    users = {row.user.casefold() for row in plain.jobs.values()}
    kinds = [Traits(queue, user, "", limit, 0) for queue in "abc" for user in users for limit in limits]
    known = RunTimes(tuple(RunTime(11 * MINUTE, each) for each in kinds * 3))
    monkeypatch.setattr(world.store, "_records", replace(context.records, run_times=lambda: known))
    informed = world.plan()
    assert any(each.likely for each in informed.estimates.values())
    assert replace(informed, estimates={k: v._replace(likely=None) for k, v in informed.estimates.items()}) == plain


def test_the_packages_that_decide_and_act_never_name_the_run_times():
    root = Path(reconciler.__file__).parent
    deciding = [
        file for name in ("planning", "scheduling", "compiler", "cluster") for file in root.glob(f"{name}/**/*.py")
    ]
    assert deciding
    assert [file for file in deciding if "run_times" in file.read_text()] == []
