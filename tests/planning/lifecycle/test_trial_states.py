"""`trialStates` stops, holds or releases one trial, and leaves the others of its matrix as they are."""

import pytest

from reconciler.model.phases import Phase, Reason
from reconciler.model.times import MINUTE
from reconciler.specs.documents.matrix import short_name, trial_hash
from tests.support.trees import errors, job, load
from tests.support.world import World

FIRST, SECOND = (short_name("sweep", trial_hash({"x": value})) for value in "12")


def sweep(**spec):
    return World().queue("a").waiting("a", "sweep", matrix={"x": [1, 2]}, **spec).advance(MINUTE)


def test_one_trial_is_stopped_and_the_other_is_neither_restarted_nor_counted_as_edited():
    world = sweep().edit("sweep", trialStates={FIRST: "stopped"}).advance(MINUTE)
    assert (world.phase(FIRST), world.phase(SECOND)) == (Phase.TERMINATED, Phase.RUNNING)
    assert len(world.started) == 2 and not world.messages("warning")
    assert len(world.edit("sweep", trialStates={}).restart().advance(MINUTE).started) == 2


def test_a_held_trial_waits_until_its_entry_is_removed():
    world = sweep(trialStates={FIRST: "held"})
    assert world.started == [(SECOND, 1)] and world.record(FIRST).reason == Reason.JOB_HELD
    assert world.edit("sweep", trialStates={}).advance(MINUTE).phase(FIRST) is Phase.RUNNING


def test_an_active_trial_starts_in_a_held_matrix_and_ends_with_a_stopped_one():
    world = sweep(state="held", trialStates={FIRST: "active"})
    assert world.started == [(FIRST, 1)]
    assert world.edit("sweep", state="stopped").advance(MINUTE).phase(FIRST) is Phase.TERMINATED


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"matrix": {"x": [1]}, "trialStates": {"train-00000000": "stopped"}}, '"train-00000000" is no trial'),
        ({"matrix": {"x": [1]}, "trialStates": {FIRST.replace("sweep", "train"): "stoped"}}, "stopped"),
        ({"matrix": {"x": [1]}, "trialStates": ["stopped"]}, "trialStates"),
        ({"trialStates": {"train": "stopped"}}, "is for the trials of a matrix"),
    ],
)
def test_an_entry_that_would_stop_nothing_is_an_error(spec, words):
    (error,) = errors(load({"j.yaml": job(**spec)}))
    assert words in error
