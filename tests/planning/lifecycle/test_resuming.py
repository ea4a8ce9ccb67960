"""`resume`, `notBefore` and `RECONCILER_DEADLINE`."""

import random

import pytest

from reconciler.cluster.api import Query
from reconciler.model.objects import JOB_LABEL, POD, ref_of
from reconciler.model.phases import Phase
from reconciler.model.times import format_instant
from tests.support import site
from tests.support.results import finish
from tests.support.world import START, World

FOR_AN_HOUR = {"totalTime": "1h"}


def spans(world, name):
    return [(each.start - START, each.end and each.end - START) for each in world.record(name).attempts]


def at(seconds):
    return format_instant(START + seconds)


def variables(world, name):
    (container,) = world.workload(name)["spec"]["template"]["spec"]["containers"]
    return {each["name"]: each["value"] for each in container["env"]}


def with_grace(seconds):
    return {"podTemplate": {"spec": {"terminationGracePeriodSeconds": seconds}}}


def reserve(world, begins, ends, **spec):
    spec = {"from": at(begins), "until": at(ends), **(spec or {"nodes": ["n0"]})}
    return world.write("window", site.document("Reservation", "window", **spec))


def test_at_its_limit_it_goes_behind_those_that_waited_and_uses_no_retry():
    world = World().queue("a").running("a", "long", gpus=8, runtime="250s", timeLimit="100s", resume=FOR_AN_HOUR)
    world.advance(10).waiting("a", "other", gpus=8, runtime="100s").advance(100)
    world.waiting("a", "later", gpus=8, runtime="10s").advance(1000)
    assert spans(world, "long") == [(0, 100), (200, 300), (310, 360)]
    assert (spans(world, "other"), spans(world, "later")) == ([(100, 200)], [(300, 310)])
    assert [each.reason for each in world.record("long").attempts] == ["TimeLimit", "TimeLimit", ""]
    assert world.phase("long") is Phase.SUCCEEDED


def test_it_fails_once_its_attempts_add_up_to_its_total_time_and_the_time_to_save_is_free():
    spec = {"timeLimit": "100s", "resume": {"totalTime": "150s"}, "retries": 3, "task": with_grace(30)}
    world = World().queue("a").running("a", "x", **spec).advance(1000)
    record = world.record("x")
    assert spans(world, "x") == [(0, 130), (130, 210)]
    assert (record.phase, record.reason, record.message) == (
        Phase.FAILED,
        "TimeLimit",
        "it has used up its totalTime of 2m30s",
    )


@pytest.mark.parametrize(
    ("queue", "limits"), [({"defaultTimeLimit": "10m"}, [3600]), ({"maxTimeLimit": "25m"}, [1500, 1500, 600])]
)
def test_with_no_limit_of_its_own_an_attempt_has_what_is_left_up_to_the_queues_maximum(queue, limits):
    world = World().queue("a", **queue).running("a", "x", resume=FOR_AN_HOUR).advance(7200)
    assert [each.time_limit for each in world.record("x").attempts] == limits


def test_a_further_run_has_the_whole_time_again():
    world = World().queue("a").running("a", "x", resume={"totalTime": "100s"}).advance(200)
    world.edit("x", run=2).advance(200)
    assert spans(world, "x") == [(0, 100), (200, 300)]


def test_the_total_time_can_be_given_raised_and_lowered_with_no_restart():
    world = World().queue("a").running("a", "x", timeLimit="100s").advance(50)
    assert world.edit("x", resume={"totalTime": "150s"}).advance(60).messages("warning") == []
    world.edit("x", resume=FOR_AN_HOUR).advance(100).edit("x", state="held").advance(100)
    assert (world.phase("x"), spans(world, "x")) == (Phase.QUEUED, [(0, 100), (100, 150), (150, 250)])
    assert world.edit("x", resume={"totalTime": "200s"}).settle().record("x").reason == "TimeLimit"
    assert (world.phase("x"), len(world.started)) == (Phase.FAILED, 3)


def test_it_resumes_although_its_file_breaks_and_the_reconciler_restarts():
    world = World().queue("a").running("a", "x", timeLimit="100s", resume=FOR_AN_HOUR)
    whole = world.files["x.yaml"]
    assert world.write("x", "{").sleep(90).advance(60).phase("x") is Phase.QUEUED
    assert world.write("x", whole).settle().phase("x") is Phase.RUNNING


@pytest.mark.parametrize(
    ("resume", "code", "phase", "reason"),
    [
        (FOR_AN_HOUR, 75, Phase.RUNNING, "Yielded"),
        (FOR_AN_HOUR, 1, Phase.FAILED, "Error"),
        (None, 75, Phase.FAILED, "Error"),
    ],
)
def test_only_a_job_that_resumes_can_ask_to_be_queued_again(resume, code, phase, reason):
    world = World().queue("a").running("a", "x", resume=resume).advance(600)
    record = finish(world, "x", "", exit_code=code).record("x")
    assert (record.phase, record.attempts[0].reason) == (phase, reason)


def test_one_that_keeps_asking_at_once_backs_off():
    world = World().queue("a").running("a", "x", resume=FOR_AN_HOUR)
    for _ in range(3):
        finish(world, "x", "", exit_code=75)
    assert (world.phase("x"), world.record("x").reason) == (Phase.QUEUED, "Backoff")
    assert world.advance(60).phase("x") is Phase.RUNNING


def test_it_resumes_after_its_pod_is_deleted_by_hand():
    world = World().queue("a").running("a", "x", resume=FOR_AN_HOUR)
    (pod,) = world.api.list(Query(POD, "ml", f"{JOB_LABEL}=x")).items
    world.api.delete(ref_of(POD, pod), "Background")
    record = world.advance(5).record("x")
    assert (record.phase, record.attempts[0].reason) == (Phase.RUNNING, "PodDeleted")


def test_among_victims_of_one_priority_it_goes_first():
    world = World().queue("a", preemptLowerPriority=True).running("a", "saves", gpus=4, resume={"totalTime": "7d"})
    world.advance(600).running("a", "newer", gpus=4).advance(60).running("a", "urgent", gpus=4, priority="high")
    assert (world.phase("saves"), world.phase("newer")) == (Phase.QUEUED, Phase.RUNNING)


@pytest.mark.parametrize("takes", [{"nodes": ["n0"], "evict": False}, {"resources": {site.GPU: 8}, "queues": ["b"]}])
def test_it_uses_the_time_before_a_reservation_and_is_gone_when_that_begins(takes):
    world = reserve(World().queue("a", min=8).queue("b"), 300, 600, **takes)
    world.running("a", "x", gpus=8, runtime="400s", resume=FOR_AN_HOUR, preemptible=False, task=with_grace(30))
    assert variables(world, "x")["RECONCILER_DEADLINE"] == str(START + 270)
    assert spans(world.advance(1000), "x") == [(0, 300), (600, 730)]


@pytest.mark.parametrize(("begins", "phase"), [(1000, Phase.RUNNING), (4000, Phase.QUEUED)])
def test_it_evicts_nobody_for_a_turn_of_less_than_an_hour(begins, phase):
    world = reserve(World().queue("a", preemptLowerPriority=True), begins, 9000).running(
        "a", "low", gpus=8, timeLimit="15m"
    )
    assert world.waiting("a", "x", gpus=8, priority="high", resume={"totalTime": "7d"}).advance(5).phase("low") is phase


def test_a_reservation_of_other_nodes_does_not_cut_it_short():
    world = reserve(World((8, 8)).queue("a"), 300, 600, nodes=["n1"]).running("a", "x", gpus=8, resume=FOR_AN_HOUR)
    assert (world.nodes_of("x"), world.record("x").attempts[0].time_limit) == (["n0"], 3600)


def test_it_takes_nodes_on_which_it_has_its_whole_limit_if_those_are_free():
    world = reserve(World((8, 8)).queue("a"), 300, 600).running("a", "x", gpus=8, resume=FOR_AN_HOUR)
    assert (world.nodes_of("x"), world.record("x").attempts[0].time_limit) == (["n1"], 3600)


def test_pods_are_told_their_deadline_only_if_there_is_one():
    world = World().queue("a").advance(5).running("a", "limited", timeLimit="1h").running("a", "endless")
    assert variables(world, "limited")["RECONCILER_DEADLINE"] == str(START + 3605)
    assert "RECONCILER_DEADLINE" not in variables(world, "endless")


def test_a_manifest_says_both_with_annotations():
    notes = {
        "reconciler.gitops/resume": "150s",
        "reconciler.gitops/time-limit": "100s",
        "reconciler.gitops/not-before": at(60),
    }
    world = World().queue("a").write("x", site.native("x", {"annotations": notes})).advance(1000)
    assert spans(world, "x") == [(60, 160), (160, 210)]


def test_a_job_waits_for_its_time_and_is_in_line_only_from_then():
    world = World().queue("a").running("a", "first", gpus=8, timeLimit="200s")
    world.waiting("a", "timed", gpus=8, notBefore=at(100), timeLimit="50s").advance(10)
    world.waiting("a", "plain", gpus=8, timeLimit="50s").settle()
    plan = world.plan()
    assert (plan.jobs["ml/timed"].reason, plan.estimates["ml/timed"].start) == ("NotBefore", START + 250)
    assert spans(world.advance(1000), "timed") == [(250, 300)]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"notBefore": "2027-01-12T18:00:00"}, "has no time zone"),
        ({"resume": {}}, "totalTime"),
        ({"resume": {"totalTime": "long"}}, "not a duration"),
    ],
)
def test_a_mistake_in_either_is_an_error(spec, cause):
    (message,) = World().queue("a").waiting("a", "x", **spec).messages("error")
    assert cause in message


@pytest.mark.parametrize("seed", range(8))
def test_the_forecast_gives_the_starts_that_follow(seed):
    dice, world = random.Random(seed), World((8, 8)).queue("a")
    if seed % 2:
        reserve(world, dice.randrange(100, 500), 700)
    for index in range(6):
        resume = dice.choice((None, {"totalTime": f"{dice.randrange(100, 700)}s"}))
        later = {"notBefore": at(dice.randrange(400))} if dice.random() < 0.3 else {}
        after = [{"job": f"j{index - 1}", "when": "finished"}] if index and dice.random() < 0.3 else []
        spec = {"timeLimit": f"{dice.randrange(70, 250)}s", "task": with_grace(dice.choice((1, 20))), **later}
        world.waiting("a", f"j{index}", gpus=dice.choice((4, 8)), resume=resume, after=after, **spec)
    expected = {job_id: each.start - START for job_id, each in world.settle().plan().estimates.items()}
    world.advance(10_000)
    assert expected
    assert expected == {job_id: spans(world, job_id.removeprefix("ml/"))[0][0] for job_id in expected}
