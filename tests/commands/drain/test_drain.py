"""`drain`, `undrain` and `nodes --jobs` say what a drain costs, and commit no more than they say."""

import pytest

from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.objects import BATCH_JOB
from reconciler.model.phases import Phase
from reconciler.model.times import HOUR, MINUTE, format_instant, parse_instant
from tests.support.reservations import reserve
from tests.support.site import GPU, call
from tests.support.submissions import batch
from tests.support.world import START, node, write_state

JSON = ("--format", "json")
SLOW_TO_STOP = {"podTemplate": {"spec": {"terminationGracePeriodSeconds": 600}}}


def drains(world):
    """The nodes, the start and the `evict` of each Reservation, as the reconciler reads them."""
    found = (row.reservation for row in world.plan().reservations)
    return {(each.cluster, *each.nodes): (each.start - START, each.evict) for each in found}


def at(seconds):
    return format_instant(START + seconds)


def test_a_deadline_shows_the_whole_gangs_work_and_is_asked_about(world):
    world.running("a", "gang", gpus=5, task={"replicas": 2, **SLOW_TO_STOP})
    world.running("a", "short", gpus=3, timeLimit="3h").running(
        "a", "saves", gpus=3, timeLimit="9h", resume={"totalTime": "2d"}
    )
    world.advance(HOUR)
    refused = world.command("drain", "n0", "n1", "--by", at(5 * HOUR), status=1)
    assert "ml/gang is running, and would be evicted" in refused.err and "ml/short is running" not in refused.err
    assert "48.33 GPU-hours" in refused.out and drains(world) == {}

    found = world.command("drain", "n0", "n1", "--by", at(5 * HOUR), "--yes", *JSON).json
    jobs = {job["id"]: job for each in found["nodes"] for job in each["jobs"]}
    assert (jobs["ml/gang"]["evictedAt"], jobs["ml/gang"]["holds"][GPU]) == (at(5 * HOUR - 600), "5")
    assert jobs["ml/gang"]["atStakeHours"][GPU] == pytest.approx(10 * (5 - 1 / 6), abs=0.001)
    assert (jobs["ml/saves"]["atStakeHours"], jobs["ml/short"]["evictedAt"]) == ({}, None)
    assert [each["freeAt"] for each in found["nodes"]] == [at(5 * HOUR + 30)] * 2
    assert [each["drain"] for each in world.command("nodes", "--jobs", *JSON).json["nodes"]] == ["scheduled"] * 2

    world.advance(4 * HOUR)
    assert world.command("nodes", "--jobs", "--offline").out.count("`kubectl drain` is safe") == 2


def test_with_no_deadline_nothing_is_ended_or_asked_and_nothing_more_starts(world):
    world.running("a", "first", gpus=7, timeLimit="2h").running("a", "endless", gpus=8)
    (timed,), (endless,) = world.nodes_of("first"), world.nodes_of("endless")
    # A mistake in a job's file is no obstacle.
    world.edit("first", priority="no such priority").advance(MINUTE)
    done = world.command("drain", "n0,node/n1")
    assert f"{timed} is free by {at(2 * HOUR + 30)}" in done.out
    assert f"{endless} will not be free at any known time: ml/endless has no time limit" in done.out
    world.waiting("a", "tiny", timeLimit="1m").advance(HOUR)
    assert (world.started, world.phase("endless")) == ([("first", 1), ("endless", 1)], Phase.RUNNING)


def test_a_job_that_is_not_preemptible_is_said_to_keep_the_node(world):
    world.queue("a", min=8).finished("a", "earlier")
    SimulatedApi.create(world.api, BATCH_JOB, batch("theirs", preemptible="false", time_limit="9h", user="someone"))
    world.settle()
    done = world.command("drain", "n0", "--by", at(HOUR), "--dry-run")
    assert f"NOT be free at {at(HOUR)}: ml/theirs is left running, since it is not preemptible" in done.out
    assert f"n0 is free by {at(9 * HOUR + 90)}" in done.out and "submitted  someone" in done.out
    assert "+kind: Reservation" in done.out and drains(world) == {}


def test_a_job_from_git_that_keeps_the_node_is_offered_a_pause_before_a_stop(world):
    world.queue("a", min=8).running("a", "train", preemptible=False)
    done = world.command("drain", *world.nodes_of("train"), "--by", "1h", "--dry-run")
    assert "`reconciler pause ml/train`, or `stop` to end it for good" in done.out


def test_draining_again_moves_only_the_named_nodes_and_undrain_leaves_the_rest(world):
    world.settle().command("drain", "n0", "n1", "--by", at(HOUR))
    assert world.command("drain", "n1", "--by", at(HOUR), *JSON).json["commit"] is None
    assert "calls off the evictions" in world.command("drain", "n0", status=1).err
    world.command("drain", "n0", "--by", at(2 * HOUR))
    assert drains(world) == {("", "n0"): (2 * HOUR, True), ("", "n1"): (HOUR, True)}
    world.command("undrain", "n1")
    assert drains(world) == {("", "n0"): (2 * HOUR, True)}
    world.advance(2 * HOUR)
    for again in ((), ("--by", at(2 * HOUR))):
        assert "n0 is drained" in world.command("drain", "n0", *again).out
    world.command("undrain", "n0", "n1")
    assert (list(world.files), len(world.remote.subjects("main"))) == (["a.yaml"], 6)
    world.running("a", count=2, gpus=8)


def test_a_reservation_that_was_written_by_hand_is_never_removed(world):
    reserve(world, "drain-n0", 0, nodes=["n0"]).settle()
    assert "drain-n0.yaml:5: Reservation drain-n0 takes n0" in world.command("undrain", "n0", status=1).err
    world.command("drain", "n0")
    assert "`drain` did not write it" in world.command("undrain", "n0").err
    assert sorted(world.files) == ["a.yaml", "drain-n0.yaml"]


@pytest.mark.parametrize(("paths", "file"), [("a.yaml, ops/*.yaml", "ops/drain-n0.yaml"), ("a.yaml", None)])
def test_the_file_goes_under_the_platform_paths(world, paths, file):
    world.write(".reconciler", f"platformPaths: [{paths}]\n").settle()
    done = world.command("drain", "n0", status=0 if file else 1)
    assert file in world.files if file else "platformPaths are a.yaml" in done.err


def test_bad_input_is_refused_with_its_cause(world):
    world.settle()
    for arguments, words in (
        (["n00"], 'no node "n00". Did you mean "n0"? The status branch knows 2 nodes: n0, n1'),
        (["east/n0"], 'no cluster "east"'),
        (["n0", "--by", "2027-02-01T09:00"], "has no time zone"),
        (["n0", "--by", "2026-02-01T09:00+01:00"], "To evict at once, write --by now"),
    ):
        assert words in world.command("drain", *arguments, status=2).err
    assert 'Did you mean "n1"?' in world.command("undrain", "n11", status=2).err


def test_with_no_snapshot_it_goes_on_only_with_consent(world):
    assert "neither the nodes nor their jobs are known" in world.command("drain", "n0", "--by", "1h", status=1).err


@pytest.mark.long
def test_a_name_that_two_clusters_have_needs_its_cluster_and_a_silent_cluster_promises_nothing(world):
    for name in ("east", "west"):
        world.context(name)
        world.cluster(name, context=name)
    world.queue("a", cluster="east").queue("b", cluster="west").running("a", "ours").running("b", "theirs")
    assert "east/n0, west/n0" in world.command("drain", "n0", status=2).err
    world.command("drain", "east/n0", "--by", "now", "--yes")
    assert (world.phase("ours"), world.phase("theirs")) == (Phase.QUEUED, Phase.RUNNING)
    world.cluster("west", context="west", state="offline").advance(MINUTE)
    done = world.command("drain", "west/n0", "--by", "1h", status=1)
    assert "cluster west is out of reach" in done.err and "is free" not in done.out
    world.command("undrain", "east/n0")
    assert world.phase("ours") is Phase.RUNNING


def test_nodes_jobs_asks_a_cluster_and_counts_other_pods(world, tmp_path):
    container = {"name": "c", "image": "x", "resources": {"requests": {GPU: "2"}}}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "default"}}
    pod |= {"spec": {"nodeName": "n0", "containers": [container]}, "status": {"phase": "Running"}}
    state = write_state(tmp_path / "state.json", [node("n0", 8), pod])
    world.waiting("a", "train", gpus=4, timeLimit="2h").remote.commit(world.files)
    assert call("apply", world.remote.work, "--state", state).status == 0
    (found,) = call("nodes", "--jobs", "--repo", world.remote.work, "--state", state, *JSON).json["nodes"]
    (job,) = found["jobs"]
    assert (job["id"], found["otherPods"][GPU], found["drain"]) == ("ml/train", "2", "none")
    assert parse_instant(found["freeAt"]) == parse_instant(job["timeLimitEndsAt"]) + 30
