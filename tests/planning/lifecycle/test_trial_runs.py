"""A higher `run` of a matrix repeats every trial, or is an error that names the number which would."""

from dataclasses import replace

import pytest

from reconciler.model.phases import Phase, Reason
from reconciler.model.records import Changes
from reconciler.model.times import HOUR
from tests.support.world import World


@pytest.fixture
def world():
    """Three trials have run, and `world.repeated` has run a second time."""
    world = World().queue("a").waiting("a", "sweep", runtime="1m", matrix={"x": [1, 2, 3]}).advance(HOUR)
    world.repeated = world.started[1][0]
    return world.edit("sweep", trialRuns={world.repeated: 2}).advance(HOUR)


def as_the_first_release_recorded_them(world):
    records = (world.record(name) for name, _ in world.started)
    world.store.record(Changes({each.id: replace(each, matrix_run=0, revision="") for each in records}))
    world.reconciler.publish()
    return world.restart()


@pytest.mark.parametrize("upgraded", [False, True])
@pytest.mark.parametrize("keeps_entry", [False, True])
def test_a_run_that_would_pass_over_a_trial_is_an_error_and_the_one_it_names_repeats_all(world, keeps_entry, upgraded):
    if upgraded:
        as_the_first_release_recorded_them(world).settle()
    world.edit("sweep", run=2, trialRuns={world.repeated: 2} if keeps_entry else {}).advance(HOUR)
    [error] = world.messages("error")
    assert world.repeated in error
    assert error.endswith("set run to 3")
    assert len(world.started) == 4
    world.edit("sweep", run=3).advance(HOUR)
    assert ([run for _, run in world.started[4:]], world.messages("error")) == ([3, 3, 3], [])


def test_the_advice_after_an_edit_names_the_run_that_repeats_every_trial(world):
    world.edit("sweep", retries=1)
    [warning] = world.messages("warning")
    assert "set run to 3" in warning


def test_an_upgrade_repeats_no_trial(world):
    as_the_first_release_recorded_them(world).advance(HOUR)
    assert (len(world.started), world.plan().diagnostics) == (4, [])


def test_run_and_trial_runs_may_be_raised_in_one_commit(world):
    other = world.started[0][0]
    world.edit("sweep", run=3, trialRuns={other: 4}).advance(HOUR)
    assert (sorted(run for _, run in world.started[4:]), world.messages("error")) == ([3, 3, 4], [])


def test_a_trial_that_is_running_again_is_not_stopped_by_the_error():
    world = World().queue("a").waiting("a", "sweep", runtime="1h", matrix={"x": [1, 2]}).advance(2 * HOUR)
    repeated = world.started[0][0]
    world.edit("sweep", trialRuns={repeated: 2}).settle().edit("sweep", run=2).advance(HOUR // 2)
    assert (world.phase(repeated), len(world.started), len(world.messages("error"))) == (Phase.RUNNING, 3, 1)


def test_a_trial_that_the_first_release_repeated_is_not_passed_over_once_its_entry_is_gone(world):
    as_the_first_release_recorded_them(world.edit("sweep", trialRuns={}))
    world.edit("sweep", run=2, retries=1).advance(HOUR)
    assert len(world.started) == 4
    assert world.messages("error")[0].endswith("set run to 3")


def test_a_job_that_runs_after_the_matrix_does_not_take_the_results_that_were_passed_over(world):
    world.edit("sweep", trialRuns={name: 2 for name, _ in world.started}).advance(HOUR)
    world.edit("sweep", run=2).waiting("a", "report", after=["sweep"]).advance(HOUR)
    assert world.record("report").reason == Reason.DEPENDENCY
    assert world.edit("sweep", run=3).advance(HOUR).phase("report") is Phase.RUNNING
