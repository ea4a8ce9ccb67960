"""Once its pods have run, a run keeps its spec through every further attempt."""

import pytest

from reconciler.model.objects import CONFIG_MAP, Ref
from reconciler.model.phases import Cause, Phase, Reason
from reconciler.model.times import HOUR, MINUTE
from tests.support import site
from tests.support.objects import companion
from tests.support.world import World


def task(image, gpus=8, **fields):
    return [{"image": image, "resources": {site.GPU: gpus}, **fields}]


def image(world, name="train"):
    return world.workload(name)["spec"]["template"]["spec"]["containers"][0]["image"]


def attempts(world):
    return [(attempt.run, attempt.number) for attempt in world.record("train").attempts]


@pytest.fixture
def world():
    """`train` fills the node, fails after ten minutes, and has one retry."""
    world = World().queue("a", preemptLowerPriority=True)
    return world.running("a", "train", runtime="10m", fails=True, retries=1, tasks=task("old"))


def fail(world):
    world.advance(11 * MINUTE)


def evict(world):
    world.waiting("a", "urgent", runtime="1m", priority="high").advance(5 * MINUTE)


def fail_while_the_reconciler_is_down(world):
    world.sleep(11 * MINUTE).advance(MINUTE)


@pytest.mark.parametrize("interruption", [fail, evict, fail_while_the_reconciler_is_down])
def test_a_further_attempt_has_the_spec_that_its_run_started_with(world, interruption):
    started_from = world.record("train").revision
    interruption(world.edit("train", tasks=task("new", gpus=4)))
    assert (attempts(world), image(world)) == ([(1, 1), (1, 2)], "old")
    record = world.record("train")
    assert (record.revision, record.attempts[-1].requests[site.GPU]) == (started_from, 8000)
    assert any("set run to 2" in each for each in world.messages("warning"))


def test_a_higher_run_takes_up_the_edit(world):
    world.edit("train", tasks=task("new")).settle().edit("train", run=2).advance(MINUTE)
    assert (attempts(world), image(world), world.messages("warning")) == ([(1, 1), (2, 1)], "new", [])


def test_the_fields_that_update_in_place_follow_git_in_the_next_attempt(world):
    world.edit("train", tasks=task("new"), priority=7, timeLimit="3h")
    world.files["train.yaml"]["metadata"]["labels"] = {"project": "atlas"}
    fail(world)
    stamp = world.reconciler.fleet.snapshot().workloads["ml/train"].stamp
    assert (image(world), stamp.attempt, stamp.priority, stamp.time_limit) == ("old", 2, 7, 3 * HOUR)
    assert world.workload("train")["metadata"]["labels"]["project"] == "atlas"


def test_retries_are_those_that_the_run_started_with(world):
    world.edit("train", retries=5).advance(2 * HOUR)
    assert (world.phase("train"), len(attempts(world))) == (Phase.FAILED, 2)


def test_a_job_that_moved_to_another_file_and_queue_keeps_its_spec(world):
    fail(world.queue("b").move("train", "moved").edit("moved", queue="b", tasks=task("new")))
    assert (image(world), world.record("train").attempts[-1].queue) == ("old", "b")


@pytest.mark.parametrize("change", [lambda w: w.write("conf", companion(lr="2")), lambda w: w.remove("conf")])
def test_a_retry_has_the_companions_that_its_run_started_with(change):
    world = World().queue("a").write("conf", companion()).waiting("a", "train", runtime="10m", fails=True, retries=1)
    fail(change(world.settle()))
    assert attempts(world) == [(1, 1), (1, 2)]
    assert world.api.get(Ref(CONFIG_MAP, "ml", "conf"))["data"] == {"lr": "1"}


def test_the_retry_of_a_trial_keeps_its_spec_and_a_trial_that_has_not_begun_takes_the_edit():
    world = World().queue("a")
    world.waiting("a", "sweep", runtime="10m", fails=True, retries=1, matrix={"x": [1, 2]}, tasks=task("old")).settle()
    [(first, _)] = world.started
    world.edit("sweep", tasks=task("new"))
    images = set()
    for _ in range(45):
        name = world.advance(MINUTE).started[-1][0]
        images.add((name == first, image(world, name)))
    assert (len(world.started), images) == (4, {(True, "old"), (False, "new")})


def test_an_edit_counts_while_no_pod_has_run():
    world = World(nodes=()).cluster("cloud", placement="quota").queue("a", startTimeout="5m")
    world.waiting("a", "train", tasks=task("misspelt")).settle().edit("train", tasks=task("right"))
    assert "its next attempt takes up the edit" in world.messages("warning")[0]
    world.advance(8 * MINUTE)
    assert (world.record("train").attempts[0].reason, image(world)) == (Cause.START_TIMEOUT, "right")


def test_an_edit_counts_for_an_evicted_job_whose_image_could_not_be_pulled():
    world = World().queue("a", preemptLowerPriority=True)
    world.nodes.stall("n0")
    world.waiting("a", "train", tasks=task("misspelt")).advance(MINUTE).edit("train", tasks=task("right"))
    world.waiting("a", "urgent", runtime="1m", priority="high").settle()
    world.nodes.repair("n0")
    world.advance(10 * MINUTE)
    assert (world.record("train").attempts[0].reason, image(world)) == (Cause.EVICTED, "right")


def test_a_job_whose_first_spec_is_gone_waits_until_the_edit_is_undone(world):
    world.edit("train", tasks=task("new")).commits.clear()
    world.restart().advance(HOUR)
    row = world.plan().jobs["ml/train"]
    assert (row.reason, attempts(world)) == (Reason.SPEC_CHANGED, [(1, 1)])
    assert "Undo the edit to go on, or use `reconciler rerun` to set run to 2" in row.message
    world.edit("train", tasks=task("old")).advance(MINUTE)
    assert (attempts(world), image(world)) == ([(1, 1), (1, 2)], "old")


def test_a_retry_gets_no_right_that_its_queue_has_withdrawn_since():
    world = World().queue("a", permissions={"allow": ["hostNamespaces"]})
    on_the_host = task("old", podTemplate={"spec": {"hostNetwork": True}})
    world.running("a", "train", runtime="10m", fails=True, retries=1, tasks=on_the_host)
    world.edit("train", tasks=task("new")).edit("a", permissions={}).advance(HOUR)
    assert (world.record("train").reason, attempts(world)) == (Reason.SPEC_CHANGED, [(1, 1)])
