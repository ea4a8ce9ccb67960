"""What an owner sees of an opportunistic attempt, and what a simulation says of the work that evictions lose."""

from reconciler.reports.status.explanations import explanation_json, explanation_text
from tests.support.backfill import blocked


def test_explain_says_that_nothing_protects_the_attempt_and_later_why_it_was_evicted(world):
    blocked(world, min=8, max=8).waiting("a", "long", gpus=4, timeLimit="9h")
    assert "The start is opportunistic. It could delay ml/big" in world.plan().jobs["ml/long"].message
    (job,) = explanation_json(world.settle().explain("long"))["jobs"]
    assert (job["opportunistic"], job["guaranteedIn"], job["attempts"][0]["opportunistic"]) == (True, None, True)
    assert "neither a min nor minRuntime protects it" in explanation_text(world.explain("long"))
    explanation = world.waiting("a", "brief", gpus=4, timeLimit="1h").settle().explain("long")
    (job,) = explanation_json(explanation)["jobs"]
    assert (job["opportunistic"], job["gaveWay"]) == (False, True)
    assert "ml/brief needs its place, and the attempt was opportunistic" in explanation_text(explanation)
    assert "so it now waits until it delays nobody" in explanation_text(explanation)
