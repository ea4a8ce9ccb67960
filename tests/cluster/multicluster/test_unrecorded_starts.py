"""A job that was sent to a cluster which then fell silent starts nowhere else, and limits still count it."""

import pytest

from reconciler.cluster.leader.journal import journal_ref
from reconciler.commands.apply.accept_loss import accept_loss
from reconciler.model.errors import Unreachable
from reconciler.model.objects import CONFIG_MAP
from reconciler.model.phases import Cause, Phase, Reason
from reconciler.model.times import HOUR
from tests.cluster.multicluster.test_several import ONCE, cut_off, offline, offline_plan, reconnect, row
from tests.support.site import GPU
from tests.support.world import World


@pytest.fixture
def world():
    """Queue `e` is in east, the default context, and `w` in west. Both are under `all`."""
    world = World()
    world.west = world.context("far")
    world.cluster("east").cluster("west", context="far").queue("all")
    return world.queue("e", cluster="east", parent="all").queue("w", cluster="west", parent="all").settle()


def crash_after_a_start_in_west(world, **job):
    world.waiting(["w", "e"], "train", **job).reconciler.reconcile()
    assert world.west.started == ONCE
    cut_off(world)
    return world.restart()


def off_that_queue(world):
    world.edit("train", queue="e")


def queue_moves_east(world):
    world.edit("w", cluster="east")


def cluster_is_removed(world):
    world.edit("train", queue="e").remove("w", "west")


CHANGES = (off_that_queue, offline, queue_moves_east, cluster_is_removed)


@pytest.mark.parametrize("change", CHANGES)
def test_it_waits_until_that_cluster_is_seen(world, change):
    change(crash_after_a_start_in_west(world))
    world.advance(HOUR).restart().advance(HOUR)
    assert (row(world, "train").reason, world.started) == (Reason.CLUSTER_UNAVAILABLE, [])
    assert "--accept-loss" in row(world, "train").message
    assert offline_plan(world).jobs["ml/train"].reason == Reason.CLUSTER_UNAVAILABLE
    reconnect(world).advance(HOUR)
    assert (world.phase("train"), world.started, world.west.started) == (Phase.RUNNING, [], ONCE)


@pytest.mark.parametrize("change", CHANGES)
def test_it_starts_elsewhere_once_the_operator_accepts_the_loss(world, change):
    change(crash_after_a_start_in_west(world))
    accept_loss(world.advance(HOUR).reconciler)
    assert world.advance(HOUR).started == ONCE


def test_other_jobs_start_meanwhile(world):
    offline(crash_after_a_start_in_west(world))
    assert world.running(["w", "e"], "other").started == [("other", 1)]


def test_it_is_charged_to_its_queues(world):
    world.edit("all", max={GPU: 8}).settle()
    crash_after_a_start_in_west(world, gpus=8).waiting("e", "next").advance(HOUR)
    assert (row(world, "next").reason, world.started) == (Reason.QUOTA_EXCEEDED, [])


def test_without_a_journal_every_job_that_may_be_there_waits(world):
    """As when the first release, which kept none, sent the start."""
    crash_after_a_start_in_west(world)
    world.api.delete(journal_ref("world"), "Background")
    offline(world)
    assert world.running("e", "near").advance(HOUR).started == [("near", 1)]
    assert row(world, "train").reason == Reason.CLUSTER_UNAVAILABLE


def test_no_start_is_sent_that_could_not_be_noted_first(world):
    patch = world.api.patch

    def failing(ref, body):
        if ref.kind == CONFIG_MAP and ref.name == journal_ref("world").name:
            raise Unreachable("the request timed out")
        return patch(ref, body)

    world.api.patch = failing
    failures = world.waiting("w", "train").reconciler.reconcile().applied.failures
    assert (list(failures), world.west.started) == (["ml/train"], [])
    world.api.patch = patch
    assert world.settle().west.started == ONCE


@pytest.mark.parametrize("restart", [False, True])
def test_a_parents_budget_counts_the_time_that_a_job_in_an_unreachable_cluster_may_still_run(world, restart):
    world.edit("all", budget={"period": "month", "hours": {GPU: 10}}).running("w", "train", timeLimit="8h")
    cut_off(world)
    (world.restart() if restart else world).waiting("e", "next", timeLimit="8h").advance(HOUR)
    assert (row(world, "next").reason, world.started) == (Reason.BUDGET_EXCEEDED, [])


def test_max_parallel_counts_the_trials_in_an_unreachable_cluster(world):
    world.waiting(["w", "e"], "sweep", matrix={"x": [1, 2]}, maxParallel=1).settle()
    cut_off(world)
    world.advance(HOUR)
    assert (len(world.west.started), world.started) == (1, [])


def test_a_longer_time_limit_has_to_fit_beside_the_jobs_in_an_unreachable_cluster(world):
    world.edit("all", budget={"period": "month", "hours": {GPU: 10}})
    cut_off(world.running("w", "far", timeLimit="8h").running("e", "near", timeLimit="1h"))
    [error] = world.edit("near", timeLimit="8h").settle().messages("error")
    assert "over the budget" in error
    assert world.advance(2 * HOUR).record("near").reason == Cause.TIME_LIMIT
