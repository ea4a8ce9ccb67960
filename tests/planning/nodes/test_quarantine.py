"""A node that keeps failing jobs gets no new ones for a while, and no team's own mistake brings that about."""

import pytest

from reconciler.cluster.api import Query
from reconciler.model.node_health import quarantines
from reconciler.model.objects import NODE
from reconciler.model.phases import Phase, Reason
from reconciler.model.times import DAY, HOUR, MINUTE
from tests.support.flavors import mixed_world, typed_node
from tests.support.site import GPU
from tests.support.world import World, node


def quarantined(world):
    """For how long each node is in quarantine."""
    return {name: each.until - each.since for name, each in quarantines(world.store.records().summary.nodes).items()}


def fleet(size=3, queues="a"):
    world = World(nodes=(8,) * size)
    for name in queues:
        world.queue(name, startTimeout="2m")
    return world


def refusing(world, *names, jobs=3):
    """The world after these nodes have refused some short jobs."""
    for name in names:
        world.nodes.refuse(name)
    return world.waiting("a", count=jobs, runtime="1m").advance(5 * MINUTE)


def test_a_node_that_refuses_pods_gets_no_job_until_its_time_is_over():
    world = fleet()
    before = world.api.list(Query(NODE)).items
    assert quarantined(refusing(world, "n0")) == {"n0": 30 * MINUTE}
    world.nodes.repair("n0")
    assert world.restart().running("a", "x", gpus=8).nodes_of("x") == ["n1"]
    assert world.advance(30 * MINUTE).running("a", "y", gpus=8).nodes_of("y") == ["n0"]
    assert quarantined(world) == {}
    assert [each["spec"] for each in world.api.list(Query(NODE)).items] == [each["spec"] for each in before]


def test_the_period_doubles_up_to_a_day_and_is_forgotten_after_a_clean_week():
    world, periods = fleet(), []
    for _ in range(8):
        periods.append(quarantined(refusing(world, "n0"))["n0"])
        world.advance(periods[-1])
    assert [period / HOUR for period in periods] == [0.5, 1, 2, 4, 8, 16, 24, 24]
    assert world.advance(7 * DAY).store.records().summary.nodes == {}
    assert quarantined(refusing(world, "n0")) == {"n0": 30 * MINUTE}


def test_running_jobs_stay_on_a_node_in_quarantine():
    world = fleet().running("a", "old")
    assert list(quarantined(refusing(world, "n0"))) == ["n0"]
    assert (world.nodes_of("old"), len(world.record("old").attempts)) == (["n0"], 1)


def test_failures_that_lie_far_apart_do_not_add_up():
    world = fleet()
    for _ in range(4):
        assert quarantined(refusing(world, "n0", jobs=1)) == {}
        world.advance(30 * MINUTE)


def test_the_trials_of_a_matrix_are_one_job():
    world = fleet()
    world.nodes.refuse("n0")
    world.waiting("a", "sweep", runtime="1m", matrix={"seed": [1, 2, 3, 4, 5]}).advance(5 * MINUTE)
    assert quarantined(world) == {}
    assert list(quarantined(refusing(world, "n0", jobs=1))) == ["n0"]


@pytest.mark.parametrize(("queues", "crash_in", "nodes"), [("a", "a", ["n0"]), ("ab", "ab", ["n0"]), ("ab", "a", [])])
def test_crashes_count_once_the_runs_get_further_elsewhere_and_need_two_queues(queues, crash_in, nodes):
    world = fleet(queues=queues).running(queues[-1], "other")
    world.nodes.crash("n0")
    for name in crash_in:
        world.waiting(name, count=3, retries=1)
    assert quarantined(world.advance(2 * MINUTE)) == {}
    assert list(quarantined(world.advance(MINUTE))) == nodes


@pytest.mark.parametrize("retries", [0, 2])
def test_programs_that_always_fail_quarantine_nothing(retries):
    world = fleet(queues="ab")
    for name in "ab":
        world.waiting(name, count=10, runtime="5m", fails=True, retries=retries)
    for _ in range(6):
        assert world.advance(5 * MINUTE).store.records().summary.nodes == {}
    assert world.phase("b-9") is Phase.FAILED


def test_a_node_that_cannot_start_pods_is_quarantined():
    world = fleet()
    world.nodes.stall("n0")
    assert list(quarantined(world.waiting("a", count=3).advance(10 * MINUTE))) == ["n0"]


def test_a_wrong_image_that_is_then_fixed_quarantines_nothing():
    world = fleet()
    world.nodes.stall("n0")
    world.waiting("a", count=3).advance(MINUTE)
    for index in range(3):
        world.edit(f"a-{index}", tasks=[{"image": "train:2", "resources": {GPU: 1}}])
    assert (world.advance(10 * MINUTE).phase("a-0"), quarantined(world)) == (Phase.RUNNING, {})


@pytest.mark.parametrize(("size", "most"), [(3, 1), (19, 1), (20, 2)])
def test_at_most_a_tenth_of_the_nodes_or_one_is_in_quarantine(size, most):
    world = refusing(fleet(size), *(f"n{index}" for index in range(size)), jobs=32)
    assert len(quarantined(world)) == most


def labelled(name, gpus=8, taints=(), **labels):
    manifest = node(name, gpus)
    manifest["metadata"].setdefault("labels", {}).update(labels)
    return manifest | {"spec": {"taints": list(taints)}}


@pytest.mark.parametrize(
    ("other", "selector"),
    [
        (None, {}),
        (labelled("n1", pool="y"), {"pool": "x"}),
        (labelled("n1", gpus=0), {}),
        (labelled("n1", taints=[{"key": "control-plane", "effect": "NoSchedule"}]), {}),
        (labelled("n1") | {"spec": {"unschedulable": True}}, {}),
    ],
    ids=["alone", "of its pool", "with GPUs", "without a taint", "not cordoned"],
)
def test_the_last_usable_node_of_its_kind_is_never_quarantined(other, selector):
    world = World(nodes=filter(None, [labelled("n0", pool="x"), other])).queue("a", nodeSelector=selector)
    assert quarantined(refusing(world, "n0")) == {}
    assert len(world.store.records().summary.nodes["n0"].failures) >= 3


@pytest.mark.parametrize(("second", "expected"), [("a100", []), ("h100", ["n0"])])
def test_the_last_usable_node_of_a_flavor_is_never_quarantined(second, expected):
    world = mixed_world([typed_node("n0", "h100"), typed_node("n1", second)]).queue("a", flavors=["h100", "a100"])
    assert list(quarantined(refusing(world, "n0"))) == expected


def test_a_quarantine_is_suspended_while_the_other_nodes_are_down():
    world = refusing(fleet(2), "n0")
    world.nodes.silence("n1")
    assert quarantined(world.settle()) == {}
    world.nodes.recover("n1")
    assert list(quarantined(world.settle())) == ["n0"]


def test_a_job_that_needs_the_node_waits_with_the_reason_and_the_time():
    world = refusing(fleet(2), "n0")
    world.nodes.repair("n0")
    until = world.store.records().summary.nodes["n0"].quarantine.until
    plan = world.waiting("a", "big", tasks=[{"image": "x", "replicas": 2, "resources": {GPU: 8}}]).plan()
    row = plan.jobs["ml/big"]
    assert (row.reason, plan.estimates["ml/big"].start) == (Reason.NO_CAPACITY, until)
    assert "in quarantine: n0 until" in row.message
    assert world.advance(HOUR).record("big").attempts[0].start == until


def test_the_cluster_sets_the_rules_and_can_turn_it_off():
    world = fleet().cluster("c", quarantine={"failures": 2, "for": "10m"})
    assert quarantined(refusing(world, "n0", jobs=2)) == {"n0": 10 * MINUTE}
    assert quarantined(world.cluster("c", quarantine=False).settle()) == {}
    assert quarantined(refusing(world, "n0")) == {}


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"failures": 0}, "failures must be at least 1"),
        ({"failures": "3"}, "failures must be a whole number"),
        ({"within": "0s"}, "within must be longer than 0s"),
        ({"for": 30}, "for is not a duration"),
        ({"for": "2d"}, "for must be at most 24h"),
        ({"failure": 3}, 'Did you mean "failures"?'),
        ("sometimes", "quarantine must be false, or a map"),
        ([3], "quarantine must be false, or a map"),
    ],
)
def test_rules_that_make_no_sense_leave_the_last_good_ones_in_force(bad, cause):
    world = fleet().cluster("c", quarantine={"failures": 2, "for": "10m"}).settle().cluster("c", quarantine=bad)
    (error,) = [each for each in world.plan().diagnostics if each.severity == "error"]
    assert (error.file, error.line > 1, cause in error.message) == ("c.yaml", True, True)
    assert quarantined(refusing(world.restart(), "n0", jobs=2)) == {"n0": 10 * MINUTE}
    assert world.phase("a-0") is Phase.SUCCEEDED


def test_each_cluster_has_its_own_rules_and_nodes():
    world = World(nodes=()).cluster("east", context="east").cluster("west", context="west", quarantine=False)
    for name in ("east", "west"):
        world.context(name, nodes=(8, 8)).nodes.refuse("n0")
        world.queue(f"{name}-q", cluster=name).waiting(f"{name}-q", count=3, runtime="1m")
    assert list(quarantined(world.advance(5 * MINUTE))) == ["east/n0"]


def test_a_quarantine_outlasts_the_coming_and_going_of_another_cluster():
    world = World(nodes=()).cluster("east", context="east").queue("a", cluster="east")
    world.context("east", nodes=(8, 8)).nodes.refuse("n0")
    world.context("west")
    assert list(quarantined(refusing(world))) == ["n0"]
    assert list(quarantined(world.cluster("west", context="west").settle())) == ["east/n0"]
    assert list(quarantined(world.remove("west").settle())) == ["n0"]
