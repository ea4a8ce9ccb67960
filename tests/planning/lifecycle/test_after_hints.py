"""What a job is told when the jobs that it ran `after`, or was skipped for, have changed since."""

import pytest

from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.objects import BATCH_JOB, NAMESPACE
from reconciler.model.phases import Phase
from reconciler.model.times import DAY, HOUR
from tests.analysis.test_diff import review
from tests.support.site import scripted
from tests.support.submissions import batch
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("reuse_checked")


@pytest.fixture
def pipeline():
    return World().queue("a").finished("a", "prep").finished("a", "train", after=["prep"]).advance(DAY)


def test_a_job_is_out_of_date_from_when_its_dependency_is_asked_to_run_again_until_it_has_itself(pipeline):
    assert pipeline.messages("warning") == []
    (found,) = review(pipeline, lambda w: w.edit("prep", run=2)).diagnostics
    assert (found.file, found.severity) == ("train.yaml", "warning")
    assert [word for word in ("ml/train", "ml/prep", "out of date", "set run to 2") if word not in found.message] == []
    for later in (pipeline.settle, lambda: pipeline.advance(DAY), pipeline.restart):
        assert later().messages("warning") == [found.message]
    assert pipeline.edit("train", run=2).messages("warning") == []
    assert pipeline.advance(DAY).messages("warning") == []
    assert pipeline.started == [("prep", 1), ("train", 1), ("prep", 2), ("train", 2)]


def test_raising_both_runs_or_taking_the_new_run_back_leaves_no_warning(pipeline):
    assert pipeline.edit("prep", run=2, state="held").settle().messages("warning")
    assert pipeline.edit("prep", run=1).settle().messages("warning") == []
    pipeline.edit("prep", run=2, state="active").edit("train", run=2)
    assert [pipeline.advance(30).messages("warning") for _ in range(6)] == [[]] * 6


def test_a_running_job_is_told_and_goes_on():
    world = World().queue("a").finished("a", "prep").running("a", "train", after=["prep"]).advance(HOUR)
    (message,) = world.edit("prep", run=2).advance(HOUR).messages("warning")
    assert "out of date" in message
    assert world.phase("train") is Phase.RUNNING


def test_a_retry_of_the_dependency_before_the_job_started_is_no_rerun():
    world = World().queue("a").waiting("a", "prep", runtime="1m", fails=True, retries=2)
    world.waiting("a", "tidy", runtime="1m", after=[{"job": "prep", "when": "finished"}]).advance(DAY)
    assert (world.phase("tidy"), world.messages("warning")) == (Phase.SUCCEEDED, [])


@pytest.mark.parametrize("change", ["trialRuns", "matrix"])
def test_one_further_trial_outdates_a_matrix_that_ran_after_its_own_with_one_warning(change):
    world = World().queue("a").waiting("a", "sweep", runtime="1m", matrix={"x": [1, 2]})
    world.waiting("a", "score", runtime="1m", matrix={"y": [1, 2]}, after=["sweep"]).advance(DAY)
    world.edit("sweep", **{change: {"x": [1, 2, 3]} if change == "matrix" else {world.started[0][0]: 2}})
    for later in (world.settle, lambda: world.advance(DAY)):
        (message,) = later().messages("warning")
        assert message.startswith("ml/score: ")
        assert "ml/sweep" in message


def sweep_of(*results):
    """A matrix whose trials end as their values say, a job after it, and a job after that."""
    metadata = scripted("1m")
    metadata["annotations"]["reconciler.gitops/simulate-result"] = "${{ matrix.result }}"
    world = World().queue("a").waiting("a", "sweep", matrix={"result": list(results), "seed": [1]})
    world.files["sweep.yaml"]["metadata"] |= metadata
    return world.waiting("a", "report", runtime="1m", after=["sweep"]).waiting("a", "mail", after=["report"])


def test_a_job_skipped_for_a_value_that_is_removed_is_told_how_to_run_and_that_works():
    world = sweep_of("succeeded", "failed").advance(HOUR)
    assert (world.phase("report"), world.messages("warning")) == (Phase.SKIPPED, [])
    (found,) = review(world, lambda w: w.edit("sweep", matrix={"result": ["succeeded"], "seed": [1]})).diagnostics
    assert (found.file, found.message.endswith("To run it, use `reconciler rerun` to set run to 2")) == (
        "report.yaml",
        True,
    )
    assert world.advance(DAY).restart().messages("warning") == [found.message]
    world.edit("report", run=2).advance(HOUR)
    assert (world.phase("report"), world.phase("mail")) == (Phase.SUCCEEDED, Phase.RUNNING)
    assert world.messages("warning") == []


def test_it_is_told_of_another_failed_trial_that_would_skip_it_again():
    world = sweep_of("failed").advance(HOUR)
    world.edit("sweep", matrix={"result": ["failed"], "seed": [2]}).advance(HOUR)
    (message,) = world.messages("warning")
    assert f"ml/{world.started[1][0]} is Failed" in message


def test_a_job_skipped_for_one_whose_file_is_removed_is_told_to_take_it_out_of_after():
    world = World().queue("a").finished("a", "prep", fails=True).waiting("a", "train", after=["prep"]).settle()
    (message,) = world.remove("prep").settle().messages("warning")
    assert "out of after, and use `reconciler rerun` to set run to 2" in message
    assert world.edit("train", after=[], run=2).settle().phase("train") is Phase.RUNNING


def test_a_job_skipped_for_one_from_outside_git_is_not_told_that_it_is_gone():
    world = World().queue("a")
    world.api.create(NAMESPACE, {"metadata": {"name": "ml"}})
    SimulatedApi.create(world.api, BATCH_JOB, batch("prep", simulate_result="failed"))
    world.settle().waiting("a", "train", after=["prep"]).advance(DAY)
    assert (world.phase("train"), world.messages("warning")) == (Phase.SKIPPED, [])
