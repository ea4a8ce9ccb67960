"""A namespace that is deleted while a job waits in Git is created again, and the plan says so."""

from reconciler.model.objects import NAMESPACE, Ref
from reconciler.model.phases import Action, Phase
from tests.support.stored_world import world  # noqa: F401 (a fixture)

ML = Ref(NAMESPACE, "", "ml")


def test_the_plan_says_that_the_namespace_is_created_again(world):  # noqa: F811
    world.queue("a").finished("a", "first").waiting("a", "second", state="held").settle()
    world.api.delete(ML, "Background")
    assert world.settle().api.get(ML) is None
    world.edit("second", state="active")
    for plan in (world.plan(), world.offline().decision.plan):
        assert plan.jobs["ml/second"].message.endswith("Namespace ml is created for it")
        assert "namespace ml has been deleted, and is created again" in plan.diagnostics[0].message
    assert (world.settle().phase("second"), world.messages("warning")) == (Phase.RUNNING, [])


def test_a_job_waits_while_its_namespace_is_being_deleted(world):  # noqa: F811
    world.queue("a").running("a", "first").api.delete(ML, "Background")
    row = world.waiting("a", "second").plan().jobs["ml/second"]
    assert (row.action, row.message) == (Action.WAIT, "namespace ml is being deleted. It is then created again")
    assert world.advance(120).phase("second") is Phase.RUNNING
