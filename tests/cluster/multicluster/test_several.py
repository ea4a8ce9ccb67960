"""Several clusters from one repository, on simulated ones: no job runs twice, and none is taken for lost."""

import json
from dataclasses import replace

import pytest

from reconciler.commands.apply.accept_loss import accept_loss
from reconciler.commands.shared.offline import decide_from
from reconciler.git.status.snapshots import Dated
from reconciler.model.clusters import CLUSTER_LABEL
from reconciler.model.objects import BATCH_JOB, Ref
from reconciler.model.phases import Action, Phase, Reason
from reconciler.model.snapshot import Outage
from reconciler.model.times import HOUR
from reconciler.planning.decide import decide
from reconciler.service.publishing.redaction import redact
from reconciler.service.records.store import RecordStore
from tests.support import site
from tests.support.world import World, node, write_state

ONCE = [("train", 1)]


@pytest.fixture
def world():
    """Queue `e` is in east, the default context, and `w` in west."""
    world = World()
    world.west = world.context("far")
    return world.cluster("east").cluster("west", context="far").queue("e", cluster="east").queue("w", cluster="west")


def row(world, name):
    return world.plan().jobs[f"ml/{name}"]


def offline_plan(world, **edits):
    context = world.reconciler.decision().context
    stored = redact(context.snapshot, context.specs, context.records)
    for name, spec in edits.items():
        world.cluster(name, **spec)
    specs = world.reconciler.source.specs(context.records)
    return decide_from(specs, Dated(stored, context.now), context.records, context.now).decision.plan


def test_a_job_takes_the_first_of_its_queues_whose_cluster_has_capacity(world):
    world.waiting(["e", "w"], "job", gpus=8, count=3).settle()
    assert (world.started, world.west.started) == ([("job-0", 1)], [("job-1", 1)])
    assert world.phase("job-2") is Phase.QUEUED


def test_a_pod_is_pinned_by_the_name_that_its_own_cluster_knows(world):
    world.running("w", "train")
    assert "west/" not in json.dumps(world.west.get(Ref(BATCH_JOB, "ml", "train")))


def test_a_queue_inherits_its_cluster(world):
    world.queue("team", parent="w").running("team", "train")
    assert (world.started, world.west.started) == ([], ONCE)


def test_a_parents_max_spans_clusters_and_counts_the_one_that_is_cut_off(world):
    world.queue("all", max=8).edit("e", parent="all").edit("w", parent="all").running("w", "train", gpus=8)
    world.west.down = True
    world.restart().waiting("e", "next").advance(HOUR)
    assert (world.phase("next"), world.started) == (Phase.QUEUED, [])


@pytest.mark.parametrize("down", [False, True])
def test_nobody_is_evicted_for_a_job_in_another_cluster(world, down):
    world.queue("all", max=8).edit("e", parent="all", min={site.GPU: 8}).edit("w", parent="all")
    world.running("w", "train", gpus=8)
    world.west.down = down
    world.waiting("e", "owner", gpus=8).advance(HOUR)
    assert (world.phase("train"), world.phase("owner")) == (Phase.RUNNING, Phase.QUEUED)


@pytest.mark.parametrize(
    ("spec", "message"), [({}, "Add cluster, with one of: east, west"), ({"cluster": "wets"}, 'unknown cluster "wets"')]
)
def test_a_queue_must_name_one_of_the_clusters(world, spec, message):
    world.queue("q", **spec).waiting("q", "train").settle()
    assert any(message in each for each in world.messages("error"))
    assert world.started + world.west.started == []


def cut_off(world):
    world.west.down = True


def offline(world):
    world.edit("west", state="offline")


def invalid(world):
    world.edit("west", placement="anywhere")


def unparsable(world):
    world.write("west", "apiVersion: reconciler.gitops/v1\nkind: Cluster\nspec: [")


def removed(world):
    world.remove("west")


def unknown_context(world):
    world.edit("west", context="typo")


def repointed(world):
    world.context("other")
    world.edit("west", context="other")


FAULTS = (cut_off, offline, invalid, unparsable, removed, unknown_context, repointed)


def reconnect(world):
    world.west.down = False
    return world.cluster("west", context="far")


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
def test_jobs_in_an_unreachable_cluster_are_kept_while_the_other_cluster_carries_on(world, fault, restart):
    world.running(["w", "e"], "train", runtime="1h")
    fault(world)
    (world.restart() if restart else world).waiting("w", "late").running("e", "near").advance(2 * HOUR)
    assert (world.phase("train"), row(world, "late").reason) == (Phase.RUNNING, Reason.CLUSTER_UNAVAILABLE)
    reconnect(world).settle()
    assert world.phase("train") is Phase.SUCCEEDED
    assert (world.started, world.west.started) == ([("near", 1)], [("train", 1), ("late", 1)])


@pytest.mark.parametrize("fault", FAULTS)
def test_a_start_that_no_record_has_yet_is_not_repeated_elsewhere(world, fault):
    world.queue("w", cluster="west").settle().waiting(["w", "e"], "train", timeLimit="3h").reconciler.reconcile()
    fault(world)
    world.advance(HOUR).edit("train", priority="high").advance(HOUR)
    reconnect(world).settle()
    assert (world.phase("train"), world.started, world.west.started) == (Phase.RUNNING, [], ONCE)


@pytest.mark.parametrize("change", [{"state": "stopped"}, {"run": 2}, {"timeLimit": "1m"}])
def test_an_unrecorded_start_that_is_cut_off_is_left_alone_whatever_git_says(world, change):
    world.waiting(["w", "e"], "train").reconciler.reconcile()
    cut_off(world)
    world.edit("train", **change).advance(HOUR)
    assert (world.plan().steps, world.started) == ([], [])


def test_an_unrecorded_start_that_is_cut_off_is_not_repeated_after_a_crash(world):
    world.waiting(["w", "e"], "train").reconciler.reconcile()
    cut_off(world)
    world.restart().advance(HOUR)
    assert (row(world, "train").reason, world.started) == (Reason.CLUSTER_UNAVAILABLE, [])


def test_a_start_that_is_cut_off_is_not_repeated_when_its_record_was_dropped_before_a_push(world):
    world.settle().waiting(["w", "e"], "train")
    world.reconciler.reconcile()
    world.reconciler.reconcile()
    world.store = world.reconciler.store = RecordStore(None, world.store.pushed())
    cut_off(world)
    assert world.advance(HOUR).started == []


@pytest.mark.parametrize("fault", [cut_off, offline])
def test_a_new_job_passes_over_a_cluster_that_is_known_not_to_have_it(world, fault):
    fault(world.settle())
    assert world.running(["w", "e"], "train").started == ONCE


@pytest.mark.parametrize(("busy", "action"), [(True, Action.WAIT), (False, Action.START)])
def test_a_job_falls_back_on_its_second_queue_only_once_the_first_cluster_is_more_than_slow(world, busy, action):
    context = world.settle().waiting(["w", "e"], "train").reconciler.decision().context
    snapshot = replace(context.snapshot, outages={"west": Outage("it has not answered yet", seen=True, busy=busy)})
    assert decide(context.specs, snapshot, context.records, context.now).plan.jobs["ml/train"].action is action


def test_a_plan_warns_of_a_cluster_that_is_out_of_reach_and_not_of_one_that_is_offline(world):
    before = world.settle().messages("warning")
    cut_off(world)
    (added,) = set(world.messages("warning")) - set(before)
    assert "cluster west is out of reach" in added
    offline(world)
    assert world.messages("warning") == before


def test_jobs_run_on_while_clusters_are_declared_added_renamed_and_taken_away():
    world = World().queue("a")
    west = world.context("far")
    world.running("a", "train", runtime="5h").cluster("east").advance(HOUR)
    world.cluster("west", context="far").edit("a", cluster="east").advance(HOUR)
    world.remove("east").cluster("orient").edit("a", cluster="orient").advance(HOUR)
    world.remove("west").advance(HOUR)
    assert (world.phase("train"), world.plan().diagnostics) == (Phase.RUNNING, [])
    world.advance(HOUR)
    assert (world.phase("train"), world.started, west.started) == (Phase.SUCCEEDED, ONCE, [])


def test_a_running_job_stays_where_it_is_when_its_queue_moves_to_another_cluster(world):
    world.running("w", "train").edit("w", cluster="east").running("w", "next")
    assert (world.phase("train"), world.started, world.west.started) == (Phase.RUNNING, [("next", 1)], ONCE)


def test_the_jobs_of_a_removed_cluster_are_lost_only_once_that_is_accepted(world):
    world.running("w", "train").running("e", "near").remove("west", "w", "train").advance(HOUR)
    assert world.phase("train") is Phase.RUNNING
    assert any("--accept-loss" in each for each in world.messages("warning"))
    accept_loss(world.reconciler)
    assert (world.settle().phase("train"), world.phase("near")) == (Phase.LOST, Phase.RUNNING)


def test_a_replaced_cluster_takes_jobs_once_the_loss_is_accepted(world):
    repointed(world.running(["w", "e"], "train"))
    accept_loss(world.reconciler)
    assert (world.running("w", "next").phase("train"), world.started) == (Phase.LOST, [])


@pytest.mark.parametrize("fault", [cut_off, offline, invalid])
def test_accepting_a_loss_spares_a_cluster_that_is_still_declared(world, fault):
    fault(world.running("w", "train"))
    accept_loss(world.reconciler)
    assert world.settle().phase("train") is Phase.RUNNING


def test_a_cluster_that_was_given_up_and_came_back_is_protected_again(world):
    accept_loss(world.settle().remove("west").reconciler)
    reconnect(world).running("w", "train")
    cut_off(world)
    assert world.settle().phase("train") is Phase.RUNNING


def test_a_second_name_for_one_cluster_gets_no_jobs(world):
    world.running("w", "train").cluster("alias", context="far").queue("q", cluster="alias").waiting("q", "x").settle()
    assert "the same cluster as west" in row(world, "x").message
    assert (world.phase("train"), world.west.started) == (Phase.RUNNING, ONCE)


@pytest.mark.parametrize("several", [False, True])
def test_placement_by_quota_starts_jobs_unpinned_on_no_nodes_and_lets_their_pods_wait(several):
    world = World(nodes=()).cluster("cloud", placement="quota").queue("a", cluster="cloud", max=16)
    if several:
        world.context("far")
        world.cluster("west", context="far")
    world.waiting("a", gpus=8, count=3).advance(20 * 60)
    assert world.started == [("a-0", 1), ("a-1", 1)]
    assert not {"affinity", "nodeSelector"} & world.workload("a-0")["spec"]["template"]["spec"].keys()
    assert [world.phase(f"a-{i}") for i in range(3)] == [Phase.STARTING, Phase.STARTING, Phase.QUEUED]


def test_placement_by_quota_admits_a_resource_that_no_max_names():
    assert World(nodes=()).cluster("cloud", placement="quota").queue("a").waiting("a", "train").settle().started == ONCE


def test_the_offline_plan_agrees_with_the_live_one_during_an_outage(world):
    world.running("w", "train")
    cut_off(world)
    plan = offline_plan(world.waiting("e", "near").waiting("w", "late"))
    assert (plan.jobs["ml/train"].phase, plan.jobs["ml/near"].action) == (Phase.RUNNING, Action.START)
    assert plan.jobs["ml/late"].reason == Reason.CLUSTER_UNAVAILABLE


def test_the_offline_plan_starts_nothing_in_a_cluster_that_the_specs_take_offline(world):
    plan = offline_plan(world.running("w", "train").waiting("w", "late"), west={"state": "offline"})
    assert (plan.jobs["ml/train"].phase, plan.jobs["ml/late"].reason) == (Phase.RUNNING, Reason.CLUSTER_UNAVAILABLE)


def test_a_state_file_gives_each_cluster_the_nodes_with_its_label(tmp_path):
    nodes = [node("small", 1), node("large", 8)]
    for each, name in zip(nodes, ("east", "west"), strict=True):
        each["metadata"]["labels"] = {CLUSTER_LABEL: name}
    state = write_state(tmp_path / "state.json", nodes)
    (specs := tmp_path / "specs").mkdir()
    queues = [site.queue("e", cluster="east"), site.queue("w", cluster="west")]
    for each in (site.cluster("east"), site.cluster("west"), *queues, site.job("train", 8, queue=["e", "w"])):
        (specs / f"{each['metadata']['name']}.json").write_text(json.dumps(each))
    planned = site.call("plan", specs, "--state", state, "--format", "json").jobs["train"]
    assert (planned["action"], planned["queue"]) == ("start", "w")
