"""The forecast against the real reconciler, which reads real documents and acts on the simulated cluster."""

from random import Random

import pytest

from reconciler.model.objects import POD, ref_of
from reconciler.model.times import HOUR, MINUTE
from tests.scheduling.scenarios import seeds
from tests.support.site import GPU
from tests.support.statuses import exit_pod, pods, report, set_condition
from tests.support.world import START, World, node


def busy_world(seed, *, with_grace=False):
    """Two waves of jobs that run exactly to their limits. The second has just been committed.

    Those that state a grace period run on until they are stopped.
    """
    random = Random(seed)
    nodes = [node(f"n{i}", random.choice([4, 8])) for i in range(random.randint(1, 3))]
    for each in nodes:
        each["metadata"]["labels"] = {"rack": f"r{random.randrange(2)}"}
    world, least = World(nodes).queue("top", min=8, max=16), {name: random.choice([0, 2, 4]) for name in "abc"}
    for name in least:
        spec = {"min": least[name]} if least[name] else {}
        spec |= {"parent": "top"} if name != "c" and random.random() < 0.6 else {}
        spec |= {"max": 8} if random.random() < 0.3 else {}
        spec |= {"sortPolicies": [{"name": "shortest", "arguments": {"aging": "1h"}}]} if random.random() < 0.3 else {}
        spec |= {"minRuntime": "25m"} if random.random() < 0.3 else {}
        backfill = random.choice(["safe", "safe", "none", "any"])
        world.queue(name, backfill=backfill, preemptLowerPriority=random.random() < 0.3, **spec)
    for wave in range(2):
        world.advance(600 * wave)
        for index in range(random.randint(3, 7)):
            queues, limit = random.sample("abc", random.choice([1, 1, 2])), f"{random.choice([20, 30, 47, 90])}m"
            gpus, replicas = random.choice([1, 2, 4]), random.choice([1, 1, 2])
            task = {"replicas": replicas, "resources": {GPU: gpus, "cpu": random.choice([1, 8, 30])}}
            spec = {"priority": random.choice([50, 100, 1000]), "timeLimit": limit, "task": task}
            if (draw := random.random()) < 0.4:
                spec["topology"] = {"required": "rack"} if draw < 0.2 else {"preferred": ["rack"]}
            if all(gpus * replicas <= least[name] for name in queues) and random.random() < 0.3:
                spec["preemptible"] = False
            grace = random.choice([0, 130, 910]) if with_grace else 0
            if grace:
                task["podTemplate"] = {"spec": {"terminationGracePeriodSeconds": grace}}
            world.waiting(queues, f"j{wave}{index}", runtime="1d" if grace else limit, **spec)
    assert world.messages("error") == []
    return world


CASCADES = (98, 311, 940)
"""Worlds with several evictions in one instant."""


@pytest.mark.parametrize(
    ("seed", "with_grace"),
    [*((seed, False) for seed in sorted({*seeds(25), *CASCADES})), *((seed, True) for seed in seeds(12))],
)
def test_the_forecast_is_exact_where_every_job_runs_to_its_limit(seed, with_grace):
    world = busy_world(seed, with_grace=with_grace)
    expected = {job_id.removeprefix("ml/"): estimate.start for job_id, estimate in world.plan().estimates.items()}
    before = {name: len(world.record(name).attempts) if world.record(name) else 0 for name in expected}
    world.advance(100 * HOUR)
    attempts = {name: world.record(name).attempts[before[name] :] for name in expected}
    assert {name: each[0].start if each else None for name, each in attempts.items()} == expected


@pytest.mark.parametrize("seed", sorted({*seeds(1), *CASCADES}))
def test_a_job_that_evicts_starts_as_its_victims_leave(seed):
    world = busy_world(seed).advance(100 * HOUR)
    attempts = {f"ml/{name}": world.record(name).attempts for name, _ in world.started}
    preemptions = [(each.evicted_by, each.end) for own in attempts.values() for each in own if each.evicted_by]
    assert preemptions or seed not in CASCADES
    assert [(by, end) for by, end in preemptions if end not in (each.start for each in attempts.get(by, ()))] == []


@pytest.mark.parametrize("seed", seeds(8))
def test_the_order_of_files_changes_nothing(seed):
    world, renamed = busy_world(seed), busy_world(seed)
    for index, file in enumerate(sorted(renamed.files, reverse=True)):
        renamed.move(file.removesuffix(".yaml"), f"{index:02}")
    assert renamed.plan().estimates == world.plan().estimates
    assert renamed.advance(2 * HOUR).started == world.advance(2 * HOUR).started


def test_a_start_is_unknown_behind_a_job_with_no_limit_and_that_job_is_named():
    world = World().queue("a").running("a", "endless", gpus=8).waiting("a", "next")
    estimate = world.plan().estimates["ml/next"]
    assert (estimate.position, estimate.start) == (1, None)
    assert "ml/endless" in estimate.unknown


def test_a_job_is_expected_when_its_dependency_reaches_its_limit():
    world = World().queue("a").running("a", "first", timeLimit="1h").waiting("a", "second", after=["first"])
    assert world.plan().estimates["ml/second"].start == START + HOUR


def fail(world):
    """One pod fails, and the Job's controller deletes the other."""
    failed, other = (pod for pod in pods(world) if pod["status"]["phase"] == "Running")
    exit_pod(world, failed, 1)
    set_condition(world, "x", "FailureTarget")
    world.api.delete(ref_of(POD, other), "Background")


def until_its_pods_are_gone(world, mishap):
    """A Job's controller gives its final condition only then."""
    world.sleep(120)
    if mishap is fail:
        set_condition(world, "x", "Failed")
    return world.settle()


def disrupt(world):
    report(world, pods(world)[0], conditions=[{"type": "DisruptionTarget", "status": "True"}])


@pytest.mark.parametrize(
    ("mishaps", "retries", "goes_on_first"),
    [([fail], 0, False), ([fail], 1, True), ([fail, fail], 1, False), ([disrupt], 0, True), ([disrupt] * 3, 0, False)],
    ids=["a failure", "a retry", "the last retry", "a disruption", "a backoff"],
)
def test_the_forecast_requeues_a_job_that_is_stopping_as_the_loop_does(mishaps, retries, goes_on_first):
    task = {"replicas": 2, "resources": {GPU: 4}, "podTemplate": {"spec": {"terminationGracePeriodSeconds": 120}}}
    world = World().queue("a").running("a", "x", task=task, timeLimit="1h", retries=retries)
    for mishap in mishaps[:-1]:
        mishap(world)
        until_its_pods_are_gone(world.settle(), mishap).advance(MINUTE)
    mishaps[-1](world)
    world.waiting("a", "y", gpus=8, timeLimit="1h").waiting("a", "z", gpus=8, timeLimit="1h").settle()
    assert world.phase("x") == "Stopping"
    expected, now = {name: world.plan().estimates[f"ml/{name}"].start for name in "yz"}, world.clock.now
    until_its_pods_are_gone(world, mishaps[-1]).advance(5 * HOUR)
    assert {name: world.record(name).attempts[0].start for name in "yz"} == expected
    assert (expected["y"] > now + HOUR) == goes_on_first


def test_after_many_evictions_at_once_only_the_evictors_so_far_get_a_time(monkeypatch):
    world = World().queue("a", min=8).queue("b").running("b", count=8, timeLimit="9h")
    world.waiting("a", count=5, timeLimit="1h")
    whole = {job_id: each.start for job_id, each in world.plan().estimates.items()}
    monkeypatch.setattr("reconciler.analysis.forecast.MAX_PREEMPTIONS", 3)
    cut = world.plan().estimates
    known = {job_id: each.start for job_id, each in cut.items() if each.start is not None}
    assert known == {job_id: whole[job_id] for job_id in ("ml/a-0", "ml/a-1", "ml/a-2")}
    assert whole["ml/a-4"] is not None
    assert "many evictions" in cut["ml/a-4"].unknown
