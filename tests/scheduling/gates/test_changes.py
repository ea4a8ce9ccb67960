"""Edits that must not get round a budget."""

from reconciler.model.phases import Phase, Reason
from reconciler.model.times import HOUR
from tests.support.site import GPU
from tests.support.world import World


def budget(hours):
    return {"period": "year", "hours": {GPU: hours}}


def test_a_longer_time_limit_has_to_fit_the_budget():
    world = World().queue("a", budget=budget(3.5)).running("a", "train", timeLimit="2h")
    assert "0.5 short" in world.edit("train", timeLimit="4h").messages("error")[0]
    assert "need a time limit" in world.edit("train", timeLimit=None).messages("error")[0]

    world.edit("train", timeLimit="3h").advance(2 * HOUR + 60)
    assert world.phase("train") is Phase.RUNNING
    assert world.edit("train", timeLimit="9h").advance(HOUR).phase("train") is Phase.FAILED


def test_what_a_removed_queue_spent_still_counts_against_its_parent():
    world = World().queue("org", budget=budget(3)).queue("a", parent="org").queue("b", parent="org")
    world.waiting("a", "first", runtime="2h", timeLimit="2h").advance(4 * HOUR).remove("a", "first").settle()
    assert "a" not in world.store.records().queues

    assert world.waiting("b", "second", timeLimit="2h").settle().record("second").reason == Reason.BUDGET_EXCEEDED


def test_a_rename_neither_refills_a_budget_nor_counts_anything_twice():
    world = World().queue("org", budget=budget(5)).queue("a", parent="org", budget=budget(4))
    world.waiting("a", "done", runtime="1h", timeLimit="1h").waiting("a", "left", runtime="2h", timeLimit="2h")
    world.advance(HOUR).remove("a", "done", "left").queue("b", parent="org", budget=budget(4)).advance(4 * HOUR)
    assert world.waiting("b", "next", timeLimit="2h").settle().record("next").reason == Reason.BUDGET_EXCEEDED
    assert world.edit("b", budget=budget(5)).settle().started[-1] == ("next", 1)
