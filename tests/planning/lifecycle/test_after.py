"""`after`: who waits, who is Skipped, and who comes back."""

from reconciler.model.phases import Phase
from reconciler.model.times import DAY, HOUR
from tests.support.world import World


def chain():
    world = World().queue("a").waiting("a", "z", runtime="1m", fails=True)
    return world.waiting("a", "y", runtime="1m", after=["z"]).waiting("a", "x", runtime="1m", after=["y"])


def test_a_failure_skips_the_chain_and_a_new_run_revives_it():
    world = chain().waiting("a", "tidy", runtime="1m", after=[{"job": "x", "when": "finished"}]).advance(HOUR)
    assert [world.phase(name) for name in "zyx"] == [Phase.FAILED, Phase.SKIPPED, Phase.SKIPPED]
    world.restart().waiting("a", "z", runtime="1m", run=2).advance(HOUR)
    assert world.started == [("z", 1), ("tidy", 1), ("z", 2), ("y", 1), ("x", 1)]


def test_a_skipped_job_whose_spec_changes_is_told_to_raise_run():
    world = chain().advance(HOUR).edit("y", after=[]).advance(HOUR)
    assert world.phase("y") is Phase.SKIPPED
    assert "set run to 2" in world.messages("warning")[0]


def test_a_skipped_run_that_was_reverted_is_not_revived():
    world = World().queue("a").finished("a", "z").finished("a", "y", after=["z"])
    world.waiting("a", "z", runtime="1m", fails=True, run=2).edit("y", run=2).advance(HOUR)
    world.waiting("a", "z", runtime="1m", run=3).edit("y", run=1, after=[]).advance(HOUR)
    assert [run for name, run in world.started if name == "y"] == [1]


def test_raising_both_runs_keeps_the_order():
    world = World().queue("a").finished("a", "z").finished("a", "y", after=["z"])
    world.edit("y", run=2).edit("z", run=2).settle()
    assert (world.phase("z"), world.record("y").reason) == (Phase.RUNNING, "Dependency")


def test_a_retry_skips_nobody():
    world = chain().edit("z", retries=1).advance(90)
    assert (world.phase("z"), world.phase("y")) == (Phase.RUNNING, Phase.QUEUED)


def test_a_circle_is_an_error_that_stops_nobody_else():
    world = chain().edit("z", after=["x"]).waiting("a", "self", after=["self"]).waiting("a", "free").advance(HOUR)
    assert world.started == [("free", 1)]
    assert ["circle" in message for message in world.messages("error")] == [True] * 4


def test_an_unknown_dependency_is_an_error_with_a_hint():
    world = World().queue("a").finished("a", "prepare").waiting("a", "x", after=["prepar"]).settle()
    assert world.phase("x") is None
    assert 'Did you mean "prepare"' in world.messages("error")[0]


def test_a_dependency_counts_after_its_file_and_workload_are_gone():
    world = World().queue("a").finished("a", "z").remove("z").advance(DAY).restart()
    assert world.waiting("a", "y", after=["z"]).settle().phase("y") is Phase.RUNNING


def test_a_job_waits_for_a_matrix_by_its_name():
    world = World().queue("a", max=1).waiting("a", "sweep", runtime="1m", matrix={"x": [1, 2, 3]})
    world.waiting("a", "report", after=["sweep"]).advance(60)
    assert world.plan().jobs["ml/report"].message == "it runs after ml/sweep (2 of 3 left)"


def test_a_job_starts_after_one_whose_queue_was_removed_while_it_ran():
    world = World().queue("a").queue("b").running("a", "prep", runtime="1h").waiting("b", "train", after=["prep"])
    assert world.remove("a").advance(3600).phase("train") is Phase.RUNNING
