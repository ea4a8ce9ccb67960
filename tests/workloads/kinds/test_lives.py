"""Every kind is admitted, updated, evicted, stopped and cleaned up, on the simulated cluster."""

import json

import pytest

from reconciler.cluster.api import Query
from reconciler.model.objects import POD, PREFIX, SIMULATE_RESULT, SIMULATE_RUNTIME, Ref
from reconciler.model.phases import Cause, Phase
from reconciler.model.runtimes import TRAIN_JOB
from reconciler.workloads.registry import adapters
from tests.support.kinds import SPECS, kind_named, manifest
from tests.support.world import World, node

every_kind = pytest.mark.parametrize("name", SPECS)


def two_gpus():
    machine = node("n0", 2)
    # The launcher of an MPIJob v1 needs some.
    machine["status"]["allocatable"]["ephemeral-storage"] = "1Ti"
    return World(nodes=[machine])


def running(name, **annotations):
    world = two_gpus().queue("a", max=2).write(name, manifest(name, {SIMULATE_RUNTIME: "1h", **annotations}))
    assert world.settle().phase(name) is Phase.RUNNING, world.plan()
    return world


def live_pods(world):
    return [pod for pod in world.api.list(Query(POD)).items if pod["status"]["phase"] in ("Pending", "Running")]


def workload(world, name):
    return world.api.get(Ref(kind_named(name), "ml", name))


def test_the_table_has_every_kind_that_holds_its_own_pod_templates():
    assert {TRAIN_JOB, *map(kind_named, SPECS)} == {adapter.kind for adapter in adapters()}


@every_kind
@pytest.mark.parametrize("result", ["succeeded", "failed"])
def test_a_job_holds_its_quota_until_it_ends(name, result):
    world = running(name, **{SIMULATE_RESULT: result}).waiting("a", "next").settle()
    assert world.phase("next") is Phase.QUEUED
    world.advance(3600)
    assert (world.phase(name), world.phase("next")) == (result.title(), Phase.RUNNING)


@every_kind
def test_a_new_run_replaces_the_workload(name):
    world = running(name)
    edited = json.loads(json.dumps(manifest(name, {PREFIX + "run": "2"})).replace("train:1", "train:2"))
    world.write(name, edited).settle()
    assert [(each.run, each.outcome) for each in world.record(name).attempts] == [(1, Phase.TERMINATED), (2, None)]
    assert "train:2" in json.dumps(workload(world, name))


@every_kind
def test_an_evicted_job_runs_again_afterwards(name):
    world = two_gpus().queue("a", max=2).queue("b", min=2)
    if name == "argo":
        # Its cost is on no node, so only a quota can make it a victim.
        world.queue("a", max=2, preemptLowerPriority=True)
    world.write(name, manifest(name, {SIMULATE_RUNTIME: "30d"})).advance(7200)
    world.waiting("a" if name == "argo" else "b", "urgent", gpus=2, runtime="1h", priority="high").advance(600)
    assert (world.phase(name), world.phase("urgent")) == (Phase.QUEUED, Phase.RUNNING)
    assert world.record(name).attempts[0].reason == Cause.EVICTED
    assert world.advance(7200).phase(name) is Phase.RUNNING


@every_kind
def test_a_stopped_job_leaves_no_pod(name):
    world = running(name).write(name, manifest(name, {PREFIX + "state": "stopped"})).settle()
    assert (world.phase(name), live_pods(world)) == (Phase.TERMINATED, [])


@every_kind
def test_a_finished_job_whose_file_is_removed_is_cleaned_up(name):
    world = running(name).waiting("a", "other").advance(3600).remove(name, "other").advance(2 * 86400)
    assert (world.phase(name), workload(world, name)) == (Phase.SUCCEEDED, None)
