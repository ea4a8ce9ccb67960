"""The queue tree, its inherited settings, and jobs that name several queues."""

import json

import pytest

from reconciler.model.objects import SIMULATE_RUNTIME
from reconciler.model.phases import Phase
from reconciler.model.times import HOUR
from tests.support import site
from tests.support.site import GPU
from tests.support.trees import errors, job, load, queue
from tests.support.world import World


def text(name, spec):
    return (
        f"apiVersion: reconciler.gitops/v1\nkind: Queue\nmetadata: {{name: {name}}}\nspec:\n  state: open\n  {spec}\n"
    )


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("parent: rot", '"root"'),
        ("parent: b", "circle"),
        ("min: {cpu: 9}\n  parent: root", "guaranteed 9 cpu"),
        ("min: {cpu: 2}\n  max: {cpu: 1}", "above max"),
        ("weight: 0", "weight"),
        ("sortPolicies: [fifoo]", "fifoo"),
        ("sortPolicies: [fifo, fifo]", "twice"),
        ("backfill: some", "safe"),
        ("startTimeout: soon", "not a duration"),
        ("defaultTimeLimit: 2h\n  parent: root", "above maxTimeLimit 1h"),
        ("maxTimeLimit: 10m\n  parent: root", "above maxTimeLimit 10m"),
    ],
)
def test_a_bad_queue_is_named_with_its_line(spec, words):
    root = queue("root", min={"cpu": 8}, defaultTimeLimit="30m", maxTimeLimit="1h")
    specs = load({"root.yaml": root, "b.yaml": text("b", spec)})
    assert [each for each in errors(specs) if each.startswith("b.yaml:6:") and words in each], errors(specs)
    assert "b" not in specs.queues


def test_the_nearest_ancestor_gives_a_setting():
    leaf = load(
        {
            "root.yaml": queue("root", backfill="none", minRuntime="1h", onRemove="stop", weight=3, max={"cpu": 1}),
            "mid.yaml": queue("mid", parent="root", minRuntime="2h"),
            "leaf.yaml": queue("leaf", parent="mid", onRemove="finish"),
        }
    ).queues["leaf"]
    assert (leaf.backfill, leaf.min_runtime, leaf.on_remove) == ("none", 2 * HOUR, "finish")
    assert (leaf.weight, leaf.max) == (1, {})


@pytest.mark.parametrize("broken", ["kind: Queue\nspec: [", text("root", "weight: heavy")])
def test_a_broken_parent_keeps_its_last_ceiling(broken):
    world = World().queue("root", max=2).queue("a", parent="root").running("a", "first")
    world.write("root", broken).waiting("a", count=2).settle().restart().settle()
    assert world.started == [("first", 1), ("a-0", 1)]


def test_only_leaves_take_jobs():
    world = World().queue("root").queue("a", parent="root").waiting("root", "x").settle()
    assert world.started == []
    assert "takes no jobs" in world.messages("error")[0]


def test_a_job_takes_the_first_of_its_queues_that_can_start_it():
    world = World().queue("a", max=1).queue("b", max=1).waiting(["a", "b"], "x", count=3).settle()
    assert [(world.record(f"x-{i}").queue, world.phase(f"x-{i}")) for i in range(3)] == [
        ("a", Phase.RUNNING),
        ("b", Phase.RUNNING),
        ("a", Phase.QUEUED),
    ]


def test_a_job_follows_the_rename_of_its_second_queue():
    world = World().queue("a", max=1).queue("b", max=1).waiting(["a", "b"], "x", count=2).settle()
    world.remove("b").queue("c", max=1).edit("x-0", queue=["a", "c"]).edit("x-1", queue=["a", "c"])
    world.waiting("c", "late").settle()
    assert (world.record("x-1").queue, world.phase("late")) == ("c", Phase.QUEUED)


def test_the_queue_that_used_less_goes_first_after_a_restart():
    world = World().queue("a").queue("b").running("a", "past", gpus=8, runtime="2d").advance(72 * HOUR).restart()
    world.waiting("a", "first", gpus=8).waiting("b", "second", gpus=8).settle()
    assert (world.phase("first"), world.phase("second")) == (Phase.QUEUED, Phase.RUNNING)
    assert list(world.store.records().queues["a"].past.amounts) == [GPU]


@pytest.mark.parametrize("setting", [{"namespace": "ml"}, {"priority": 5}])
def test_a_setting_that_does_not_pass_down_is_pointed_out(setting):
    def warned(**own):
        specs = load({"root.yaml": queue("root", **setting), "b.yaml": queue("b", parent="root", **own)})
        return [each.message for each in specs.diagnostics if each.file == "b.yaml"]

    assert warned() == [f'queue "b" does not inherit the {next(iter(setting))} of "root". Set it here']
    assert warned(**setting) == []


def test_finished_specs_outlive_their_queue_without_an_error_or_a_second_run():
    world = World().queue("a").queue("b", max=1).finished("a", "old").remove("a").settle()
    assert (world.messages("error"), world.store.records().queues["a"].state) == ([], "removed")
    assert "a" not in world.advance(2 * HOUR).restart().settle().store.records().queues
    assert 'unknown queue "a"' in world.edit("old", run=2).messages("error")[0]
    assert world.edit("old", run=1, queue="b").settle().started == [("old", 1)]


def test_a_running_job_whose_queue_is_gone_is_frozen_though_a_namesake_in_its_file_has_ended():
    world = World().queue("a", onRemove="stop").queue("b", namespace="other")
    twins = [site.job("x", queue="a"), site.job("x", queue=["b"], metadata={"annotations": {SIMULATE_RUNTIME: "1s"}})]
    world.write("x", "\n---\n".join(map(json.dumps, twins))).advance(60)
    twins[0]["spec"]["queue"] = ["a", "b"]
    world.write("x", json.dumps(twins[0])).remove("b").settle()
    assert (world.phase("x"), world.phase("x", "other")) == (Phase.RUNNING, Phase.SUCCEEDED)


def test_only_a_queue_that_the_file_may_use_is_suggested():
    queues = {name: queue(name, permissions={"paths": [f"{name}/**"]}) for name in ("research", "retrieval", "a")}
    files = {f"{name}.yaml": each for name, each in queues.items()} | {"q.yaml": ""}
    (error,) = errors(load(files | {"retrieval/j.yaml": job(queue="search")}))
    assert ("retrieval" in error.partition("unknown")[2], "research" in error) == (True, False)


def test_a_finished_matrix_is_still_a_dependency_when_its_queue_has_gone():
    world = World().queue("a").queue("b", state="held").waiting("a", "sweep", runtime="1m", matrix={"x": [1, 2]})
    world.waiting("b", "report", after=["sweep"]).advance(HOUR).remove("a").edit("b", state="open").settle()
    assert (world.phase("report"), world.messages("error")) == (Phase.RUNNING, [])


def test_a_finished_spec_outlives_a_queue_that_it_never_ran_in():
    world = World().queue("a").finished("a", "old").remove("a").queue("b").edit("old", queue="b").settle()
    assert world.remove("b").queue("c").settle().messages("error") == []


def test_a_job_counts_against_the_max_above_when_its_queue_and_parent_are_removed():
    world = World().queue("org", max=2).queue("dept", parent="org").queue("a", parent="dept").queue("b", parent="org")
    world.running("a", "x", gpus=2).waiting("b", "late").settle()
    assert world.remove("dept", "a", "x").advance(60).phase("late") is Phase.QUEUED
