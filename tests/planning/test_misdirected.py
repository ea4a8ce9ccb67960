"""A submitted job in one of our namespaces whose label names no queue that could take it."""

import pytest

from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.objects import BATCH_JOB, NAMESPACE, QUEUE_LABEL, Ref
from reconciler.model.phases import Phase
from reconciler.reports.status.explanations import explanation_text
from tests.support.stored_world import world
from tests.support.submissions import batch
from tests.support.world import World

__all__ = ["world"]
pytestmark = pytest.mark.usefixtures("reuse_checked")


def submitted(world, **options):
    world.write(".reconciler", 'platformPaths: ["**"]')
    world.queue("vision").queue("speech", namespace="other").api.create(NAMESPACE, {"metadata": {"name": "ml"}})
    SimulatedApi.create(world.api, BATCH_JOB, batch("mine", **options))
    return world.settle()


@pytest.mark.parametrize(("queue", "cause"), [("vison", "is not declared"), ("speech", "is for namespace other")])
def test_explain_says_why_it_is_left_suspended_and_a_new_label_starts_it(world, queue, cause):
    (message,) = submitted(world, queue=queue).messages("warning")
    for text in (message, explanation_text(world.explain("mine"))):
        assert cause in text
        assert f"{QUEUE_LABEL} to vision" in text
    assert (world.workload("mine")["spec"]["suspend"], world.record("mine")) == (True, None)
    world.api.patch(Ref(BATCH_JOB, "ml", "mine"), {"metadata": {"labels": {QUEUE_LABEL: "vision"}}})
    assert (world.settle().phase("mine"), world.messages("warning")) == (Phase.RUNNING, [])


def test_the_offline_plan_of_the_change_that_adds_its_queue_starts_it(world):
    submitted(world, queue="new").queue("new")
    assert world.offline().decision.plan.jobs["ml/mine"].action == "start"


def test_one_that_runs_is_said_to_be_uncharged_until_it_ends():
    world = submitted(World(), queue="vison", suspend=False)
    assert "charged to no queue" in world.messages("warning")[0]
    assert world.advance(2 * 3600).messages("warning") == []


def test_one_that_waited_in_a_queue_which_is_removed_is_not_forgotten():
    world = submitted(World().queue("old", state="held"), queue="old").remove("old").advance(60)
    assert "queue old is not declared" in world.plan().jobs["ml/mine"].message


def test_it_does_not_take_the_row_of_a_job_from_git_with_its_name():
    world = submitted(World(), queue="vison").waiting("vision", "mine").settle()
    assert world.plan().jobs["ml/mine"].reason == "NameConflict"
