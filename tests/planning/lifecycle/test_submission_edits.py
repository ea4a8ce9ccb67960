"""What an edit with kubectl does to a submitted job that has been released."""

import pytest

from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.objects import BATCH_JOB, NAMESPACE, PREFIX, Ref
from reconciler.model.phases import Action, Phase
from reconciler.model.times import DAY, HOUR
from tests.support.site import GPU, call, queue
from tests.support.submissions import batch
from tests.support.world import START, World


def released(deadline=None, rules=None, **settings):
    world = World().queue("a", **(rules or {}))
    world.api.create(NAMESPACE, {"metadata": {"name": "ml"}})
    manifest = batch("mine", gpus=1, simulate_runtime="30d", **settings)
    manifest["spec"] |= {"activeDeadlineSeconds": deadline} if deadline else {}
    SimulatedApi.create(world.api, BATCH_JOB, manifest)
    return world.advance(HOUR)


def patch(world, change):
    world.api.patch(Ref(BATCH_JOB, "ml", "mine"), change)
    return world


def annotate(world, name, value):
    return patch(world, {"metadata": {"annotations": {PREFIX + name: value}}})


def hours_run(world):
    (attempt,) = world.advance(40 * DAY).record("mine").attempts
    return (attempt.end - START) / HOUR


@pytest.mark.parametrize(("limit", "hours"), [("8h", 8), ("2h", 2), (None, 720)])
def test_a_new_time_limit_counts_from_the_start(limit, hours):
    world = annotate(released(time_limit="4h"), "time-limit", limit)
    assert world.plan().jobs["ml/mine"].action is Action.UPDATE
    assert (world.settle().restart().plan().steps, world.messages("warning")) == ([], [])
    assert hours_run(world) == hours


@pytest.mark.parametrize(("deadline", "hours"), [(8 * HOUR, 8), (None, 720)])
def test_so_does_a_new_deadline_of_its_own(deadline, hours):
    world = patch(released(deadline=4 * HOUR), {"spec": {"activeDeadlineSeconds": deadline}})
    assert hours_run(world) == hours


@pytest.mark.parametrize(
    ("rules", "limit", "cause"),
    [
        ({"maxTimeLimit": "6h"}, "8h", "above the 6h"),
        ({"budget": {"hours": {GPU: 6}}}, "8h", "budget"),
        ({}, "8", "not a duration"),
        ({}, "8m", "has run for longer"),
    ],
)
def test_a_limit_that_it_cannot_have_gets_a_warning_and_the_old_one_stays(rules, limit, cause):
    world = annotate(released(time_limit="4h", rules=rules), "time-limit", limit).settle()
    (message,) = world.messages("warning")
    assert (cause in message, world.messages("error")) == (True, [])
    assert hours_run(world) == 4


def test_a_removed_limit_or_a_queues_new_rules_end_it_no_sooner():
    world = released(time_limit="4h", rules={"defaultTimeLimit": "2h"})
    assert hours_run(annotate(world, "time-limit", None)) == 4
    world = released(deadline=4 * HOUR).queue("a", maxTimeLimit="2h")
    assert hours_run(annotate(world, "priority", "low")) == 4


def test_a_new_priority_counts_up_to_the_queues_maximum_and_its_labels_are_left_alone():
    world = released(rules={"preemptLowerPriority": True, "permissions": {"maxPriority": "high"}}, priority="low")
    patch(annotate(world, "priority", "very-high"), {"metadata": {"labels": {"project": "x"}}}).settle()
    assert (world.plan().steps, world.workload("mine")["metadata"]["labels"]["project"]) == ([], "x")
    world.waiting("a", "normal", gpus=8).settle()
    assert world.phase("mine") is Phase.RUNNING


def test_it_is_told_that_preemptible_does_not_change_while_it_runs():
    (message,) = annotate(released(), "preemptible", "false").settle().messages("warning")
    assert "preemptible" in message


def test_on_kubernetes_a_corrected_label_releases_it_and_a_new_limit_leaves_its_pod_alone(site):
    site.kube.add_node("n0")
    site.kube.add_namespace("ml")
    site.push(queue())
    site.kube.create(BATCH_JOB, batch("mine", queue="aa", time_limit="1h"))
    site.apply()
    assert "queue aa is not declared" in call("explain", "mine", "--repo", site.remote.url).out
    site.kube.kubectl("label", "job", "mine", "-n", "ml", "--overwrite", f"{PREFIX}queue=a")
    site.settle(mine="Running")
    site.kube.kubectl("annotate", "job", "mine", "-n", "ml", "--overwrite", f"{PREFIX}time-limit=8h")
    assert [site.apply().jobs["mine"]["action"] for _ in range(2)] == ["update", "none"]
    assert ([each["timeLimit"] for each in site.records()["mine"]["attempts"]], len(site.starts())) == (["8h"], 1)
