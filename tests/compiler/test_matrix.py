"""A matrix: one job for each combination, each of which runs once."""

import hashlib
from dataclasses import replace
from itertools import count

import pytest

from reconciler.model.phases import Phase
from reconciler.model.records import Changes
from reconciler.model.times import DAY, HOUR, MINUTE
from tests.support.trees import errors, job, load, queue
from tests.support.world import World

X = "${{ matrix.x }}"


def trial(value):
    return "sweep-" + hashlib.sha256(f'{{"x":"{value}"}}'.encode()).hexdigest()[:8]


def sweep(values=(1, 2), **spec):
    return World().queue("a", onRemove="stop").waiting("a", "sweep", runtime="1m", matrix={"x": list(values)}, **spec)


def test_a_trials_name_is_fixed_whatever_the_order_of_keys():
    name = "a/train-" + hashlib.sha256(b'{"lr":"0.1","seed":"1"}').hexdigest()[:8]
    assert list(load({"j.yaml": job(matrix={"seed": [1], "lr": [0.1]})}).jobs) == [name]


def test_adding_a_value_runs_only_the_new_trial():
    world = sweep().advance(HOUR).edit("sweep", matrix={"x": [3, 2, 1]}, maxParallel=1).advance(HOUR)
    assert sorted(world.started) == sorted((trial(value), 1) for value in (1, 2, 3))
    assert world.messages("warning") == []


def test_max_parallel_caps_the_set_and_blocks_nobody_else():
    world = sweep(range(5), maxParallel=2).waiting("a", "z").settle()
    assert [len(world.advance(seconds).started) for seconds in (0, MINUTE, MINUTE)] == [3, 5, 6]


def test_a_job_after_a_matrix_waits_for_every_trial():
    world = sweep(maxParallel=1).waiting("a", "evaluate", after=["sweep"]).advance(MINUTE)
    assert world.phase("evaluate") is Phase.QUEUED
    assert world.advance(MINUTE).phase("evaluate") is Phase.RUNNING


@pytest.mark.parametrize(
    "damage",
    [
        lambda world: world.edit("sweep", matrix={"x": 1}),
        lambda world: world.edit("sweep", queue="nowhere"),
        lambda world: world.edit("sweep", after=["sweep"]),
        lambda world: world.write("sweep", "apiVersion: reconciler.gitops/v1\nspec: ["),
        lambda world: world.move("sweep", "moved").edit("moved", retries=-1),
    ],
)
def test_a_broken_matrix_is_frozen(damage):
    world = sweep(maxParallel=1).waiting("a", "evaluate", after=["sweep"]).settle()
    damage(world).advance(HOUR)
    assert {world.phase(trial(1)), world.phase(trial(2))} == {Phase.SUCCEEDED, Phase.QUEUED}
    assert world.phase("evaluate") is Phase.QUEUED


def test_placeholders_fill_numbers_and_leave_text_as_text():
    document = job({"replicas": X, "resources": {"cpu": X}, "env": {"retries": X}}, matrix={"x": [3]}, retries=X)
    document["spec"]["priority"] = X
    document["metadata"]["labels"] = {"replicas": X}
    (only,) = load({"j.yaml": document}).jobs.values()
    assert (only.retries, only.priority, only.renderings[0].pod_sets[0].count) == (3, 3, 3)
    assert only.labels == {"replicas": "3"}


def test_a_placeholder_for_the_queue_is_an_error():
    specs = load({"j.yaml": job(queue=X, matrix={"x": ["a", "b"]}), "b.yaml": queue("b")})
    assert ["queue" in each for each in errors(specs)] == [True]


@pytest.mark.parametrize(
    "document",
    [
        job({"args": [X]}, matrix={"x": ["hunter2", "hunter2"]}),
        job({"args": [X]}, matrix={"x": [{"hunter2": "hunter2"}]}),
        job({"args": ["${{ matrix.y }} hunter2"]}, matrix={"x": ["hunter2"]}),
        job({"args": [X]}, matrix="hunter2"),
        job({"args": [X], "replicas": X}, matrix={"x": ["hunter2"]}),
        job({"args": [X], "resources": {"cpu": X}}, matrix={"x": ["hunter2"]}),
        job({"args": [X]}, timeLimit=X, matrix={"x": ["hunter2"]}),
    ],
)
def test_a_matrix_value_reaches_no_diagnostic(document):
    found = errors(load({"j.yaml": document}))
    assert found
    assert "hunter2" not in str(found)


def test_one_trial_runs_again_and_what_was_skipped_for_it_follows():
    world = sweep((1, 2, 3)).waiting("a", "report", after=["sweep"], runtime="1m").settle().delete(trial(2))
    assert world.advance(HOUR).phase("report") is Phase.SKIPPED
    world.edit("sweep", trialRuns={trial(2): 2}).advance(HOUR)
    assert (world.started[3:], world.plan().diagnostics) == ([(trial(2), 2), ("report", 1)], [])
    assert len(world.edit("sweep", trialRuns={}).advance(HOUR).started) == 5


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"matrix": {"x": [1]}, "trialRuns": {"train-00000000": 2}}, "is no trial"),
        ({"matrix": {"x": [1]}, "trialRuns": {trial(1).replace("sweep", "train"): 0}}, "whole number"),
        ({"matrix": {"x": [1]}, "trialRuns": [2]}, "trialRuns"),
        ({"trialRuns": {"train": 2}}, "is for the trials of a matrix"),
        ({"matrix": {"x": [1]}, "task": {"args": ["{{ matrix.x }}"]}}, "would not be filled"),
        ({"matrix": {"x": [1]}, "task": {"args": ["${matrix.x}"]}}, "would not be filled"),
    ],
)
def test_a_slip_that_would_run_the_wrong_trials_is_an_error(spec, words):
    (error,) = errors(load({"j.yaml": job(**spec)}))
    assert words in error


@pytest.mark.parametrize("recorded", [False, True])
def test_a_frozen_matrix_has_a_row_for_each_trial_and_none_for_itself(recorded):
    world = sweep(state="held")
    (world.settle() if recorded else world).edit("a", permissions={"paths": ["elsewhere/**"]})
    assert world.plan().jobs.keys() == {f"ml/{trial(1)}", f"ml/{trial(2)}"}


def twins():
    """Two values that give one trial name."""
    seen = {}
    return next((seen[trial(value)], value) for value in count() if seen.setdefault(trial(value), value) != value)


FIRST, SECOND = twins()
USES_IT = {"args": [X]}


def without_hashes(world):
    """The records as a release wrote them that kept no hash, and which found the commit of each."""
    record = replace(world.record(trial(FIRST)), trial="", commit=world.store.records().summary.revision)
    world.store.record(Changes({record.id: record}))
    return world.settle().restart()


@pytest.mark.parametrize("values", [[SECOND], [SECOND, FIRST]])
@pytest.mark.parametrize("records", [lambda world: world, without_hashes])
def test_a_trial_whose_name_is_taken_runs_once_under_a_longer_one(values, records):
    world = records(sweep([FIRST], task=USES_IT).advance(DAY)).edit("sweep", matrix={"x": values}).advance(HOUR)
    (_, (longer, _)) = world.started
    assert longer.startswith(trial(SECOND)) and longer != trial(SECOND)
    for later in ([FIRST], [FIRST, SECOND], [SECOND]):
        world.edit("sweep", matrix={"x": later}).restart().advance(HOUR)
    assert (len(world.started), world.plan().diagnostics) == (2, [])
    assert world.edit("sweep", trialRuns={longer: 2}).settle().started[2:] == [(longer, 2)]


def test_two_new_trials_of_one_name_both_run_once_whatever_the_length_of_their_matrixs_name():
    name = "s" * 54
    world = World().queue("a").waiting("a", name, runtime="1m", matrix={"x": [FIRST, SECOND]}).advance(HOUR)
    world.edit(name, matrix={"x": [FIRST]}).restart().advance(HOUR)
    assert len(set(world.started)) == len(world.started) == 2


@pytest.mark.parametrize("has_history", [True, False])
def test_an_edited_trial_whose_record_has_no_hash_does_not_run_again(has_history):
    world = without_hashes(sweep([FIRST], task=USES_IT).advance(DAY))
    if not has_history:
        world.commits.clear()
    assert len(world.edit("sweep", retries=1).restart().advance(HOUR).started) == 1


def test_nothing_starts_when_it_cannot_be_told_which_of_two_trials_has_run():
    world = without_hashes(sweep([FIRST]).advance(DAY))
    world.commits.clear()
    world.edit("sweep", matrix={"x": [FIRST, SECOND]}).restart().advance(HOUR)
    assert len(world.started) == 1
    assert any("does not say which" in message for message in world.messages("error"))


def test_a_trial_with_a_longer_name_keeps_its_spec_for_a_retry():
    world = sweep([FIRST], task=USES_IT).advance(DAY)
    world.waiting("a", "sweep", runtime="1h", fails=True, retries=1, task=USES_IT, matrix={"x": [SECOND]}).settle()
    world.edit("sweep", tasks=[{"image": "edited"}]).advance(HOUR + 5 * MINUTE)
    assert len(world.started) == 3
    assert "edited" not in str(world.workload(world.started[-1][0])["spec"])


def test_a_matrix_that_comes_after_a_job_of_its_own_name_is_an_error():
    specs = load({"job.yaml": job(), "matrix.yaml": job(matrix={"x": [1]}, after=["train"])})
    (message,) = errors(specs)
    assert message.startswith("matrix.yaml:") and "after forms a circle: train" in message
    assert list(specs.jobs) == ["a/train"]
    assert list(specs.frozen_trials.values()) == ["a/train"]
