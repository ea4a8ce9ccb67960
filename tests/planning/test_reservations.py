"""Reservations in the loop: who may start before and in one, who is evicted for it and when, and who is not."""

from dataclasses import replace

import pytest

from reconciler.model.objects import HOSTNAME_LABEL, NODE
from reconciler.model.phases import Action, Cause, Phase, Reason
from reconciler.model.times import DAY, HOUR, MINUTE, format_instant
from reconciler.planning.decide import decide
from tests.support import kinds
from tests.support.flavors import mixed_world
from tests.support.reservations import reserve, starts
from tests.support.site import GPU
from tests.support.world import START, World, node


def two_nodes(gpus=8):
    return {"replicas": 2, "resources": {GPU: gpus}}


def grace(seconds):
    return {"podTemplate": {"spec": {"terminationGracePeriodSeconds": seconds}}}


def labelled(name, gpus=8, **labels):
    manifest = node(name, gpus)
    manifest["metadata"]["labels"] = {HOSTNAME_LABEL: name, **labels}
    return manifest


def in_the_way(world):
    """When each job in a reservation's way is to be evicted, in seconds from the start, by name."""
    jobs = (job for row in world.plan().reservations for job in row.in_the_way)
    return {job.id.removeprefix("ml/"): job.evicted_at and job.evicted_at - START for job in jobs}


def evicted(world):
    """When each evicted attempt ended, by the name of its job."""
    jobs = (world.record(file.removesuffix(".yaml")) for file in world.files)
    ends = {job.id: [a.end - START for a in job.attempts if a.reason == Cause.EVICTED] for job in jobs if job}
    return {job_id.removeprefix("ml/"): times for job_id, times in ends.items() if times}


# Starting


@pytest.mark.parametrize(
    ("job", "start"),
    [
        ({"timeLimit": "1h"}, 0),
        ({"timeLimit": "1h1s"}, 2 * HOUR),
        ({"timeLimit": "50m", "task": grace(601)}, 2 * HOUR),
        ({}, 2 * HOUR),
    ],
)
@pytest.mark.parametrize("takes", [{"nodes": ["n0"]}, {"gpus": 5}])
def test_an_outsider_starts_only_if_its_pods_are_gone_in_time(job, start, takes):
    world = reserve(World().queue("a"), "work", HOUR, 2 * HOUR, **takes).waiting("a", "j", gpus=4, runtime="1m", **job)
    plan = world.plan()
    if start:
        assert (plan.jobs["ml/j"].reason, plan.estimates["ml/j"].start) == (Reason.RESERVED, START + start)
        assert "reservation work" in plan.jobs["ml/j"].message
    assert starts(world.advance(3 * HOUR), "j") == [start]


def test_a_job_with_no_limit_starts_more_than_a_week_ahead_and_is_evicted_then():
    world = reserve(World().queue("a"), "work", 7 * DAY + 1, 8 * DAY, nodes=["n0"]).running("a", "early")
    world.advance(1).waiting("a", "late").advance(9 * DAY)
    assert (starts(world, "early"), starts(world, "late")) == ([0, 8 * DAY], [8 * DAY])
    assert evicted(world) == {"early": [7 * DAY + 1]}


@pytest.mark.parametrize("job", [{}, {"topology": {"required": HOSTNAME_LABEL}}])
def test_a_job_with_no_limit_takes_the_nodes_of_a_distant_window_only_if_it_fits_nowhere_else(job):
    world = reserve(World([labelled("n0"), labelled("n1")]).queue("a"), "work", 10 * DAY, 11 * DAY, nodes=["n0"])
    world.running("a", "first", gpus=6, **job).running("a", "second", gpus=6, **job)
    assert (world.nodes_of("first"), world.nodes_of("second")) == (["n1"], ["n0"])


@pytest.mark.parametrize("backfill", ["safe", "none"])
def test_a_job_that_waits_for_a_window_lets_short_jobs_pass_and_keeps_its_place(backfill):
    world = reserve(World([8, 8]).queue("a", backfill=backfill), "work", HOUR, 2 * HOUR, nodes=["n0"])
    world.waiting("a", "big", task=two_nodes(), timeLimit="3h").advance(1)
    world.waiting("a", "short", gpus=4, timeLimit="90m").advance(1).waiting("a", "tall", timeLimit="3h")
    world.advance(6 * HOUR)
    assert [starts(world, name) for name in ("short", "big", "tall")] == [[1], [2 * HOUR], [5 * HOUR]]


@pytest.mark.parametrize("end", [90 * DAY, None])
def test_a_job_that_waits_for_a_distant_end_keeps_no_node_idle(end):
    world = reserve(World([8, 8]).queue("a"), "work", 0, end, nodes=["n0"])
    world.waiting("a", "big", task=two_nodes()).advance(1).running("a", "small", runtime="1h", timeLimit="100d")
    estimate = world.advance(HOUR).running("a", "next", runtime="1h").advance(HOUR).plan().estimates["ml/big"]
    assert (estimate.start, estimate.unknown) == ((START + end, "") if end else (None, "reservation work has no end"))


def test_a_blocked_job_holds_the_nodes_that_it_may_use_beside_a_long_window():
    world = reserve(World([8, 8]).queue("a"), "work", 0, 90 * DAY, nodes=["n0"]).running("a", "old", runtime="1h")
    world.waiting("a", "big", gpus=8).advance(1).waiting("a", "small").advance(2 * HOUR)
    assert (starts(world, "big"), starts(world, "small")) == ([HOUR], [])


def test_nobody_is_evicted_for_a_job_that_a_window_would_keep_out_afterwards():
    world = World().queue("a", min=8).queue("b").running("b", "borrower", gpus=8, timeLimit="59m", task=grace(600))
    reserve(world, "work", HOUR, 2 * HOUR, nodes=["n0"]).waiting("a", "owner", timeLimit="55m").advance(30 * MINUTE)
    assert evicted(world) == {}


def test_a_job_gives_up_the_place_that_it_freed_if_that_is_then_reserved():
    world = World().queue("a", min=8).queue("b").running("b", "borrower", gpus=8, task=grace(600))
    reserve(world.waiting("a", "owner", timeLimit="2h").advance(1), "work", HOUR, 2 * HOUR, nodes=["n0"])
    assert starts(world.advance(3 * HOUR), "owner") == [2 * HOUR]


def test_pods_that_are_not_pinned_are_kept_off_the_nodes_of_a_window_that_they_would_overlap():
    world = World([labelled("n0"), labelled("n1"), labelled("n2")]).cluster("main", placement="quota").queue("a", max=8)
    reserve(world, "soon", HOUR, 2 * HOUR, nodes=["n0"])
    reserve(world, "later", DAY, 2 * DAY, nodes=["n1"]).running("a", "j", timeLimit="3h")
    affinity = world.workload("j")["spec"]["template"]["spec"]["affinity"]["nodeAffinity"]
    (term,) = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert term["matchExpressions"] == [{"key": HOSTNAME_LABEL, "operator": "NotIn", "values": ["n0"]}]
    assert evicted(world.advance(4 * HOUR)) == {}


@pytest.mark.parametrize(
    ("takes", "action"),
    [({"nodes": ["n0"]}, Action.WAIT), ({"gpus": 7}, Action.WAIT), ({"gpus": 6}, Action.START)],
)
def test_a_workflow_waits_if_its_total_does_not_fit_beside_a_window(takes, action):
    world = reserve(World([8, 0]).queue("a"), "work", 0, HOUR, **takes).write("argo", kinds.manifest("argo"))
    row = world.plan().jobs["ml/argo"]
    assert (row.action, "reservation work" in row.message) == (action, action is Action.WAIT)


# The listed queues


def test_a_job_below_a_listed_queue_takes_the_reserved_nodes_first_and_outlasts_the_window():
    world = World([4, 8]).queue("team").queue("b", parent="team").queue("a")
    reserve(world, "paper", 0, HOUR, nodes=["n1"], queues=["team"]).running("b", "j", gpus=4)
    assert world.nodes_of("j") == ["n1"]
    assert starts(world.advance(2 * HOUR), "j") == [0]


@pytest.mark.parametrize("takes", [{"nodes": ["n0"]}, {"gpus": 8}])
def test_a_job_is_guaranteed_in_its_reservation_and_only_there_and_then(takes):
    world = World([8, 8]).queue("a", min=16).queue("b")
    reserve(world, "paper", HOUR, 3 * HOUR, queues=["b"], **takes)
    world.waiting("b", "firm", gpus=4, preemptible=False).advance(2 * HOUR).running("b", "inside", gpus=4)
    world.advance(1).running("b", "outside", gpus=4).waiting("b", "over", preemptible=False)
    world.waiting("a", "owner", gpus=8).waiting("a", "second", gpus=4, timeLimit="1m").advance(MINUTE * 30)
    assert (starts(world, "firm"), starts(world, "over")) == ([HOUR], [])
    assert list(evicted(world)) == ["outside"]


@pytest.mark.parametrize("start", [HOUR, 30 * DAY])
def test_a_job_that_only_a_coming_window_guarantees_does_not_block_its_queue(start):
    world = reserve(World().queue("b", backfill="none"), "paper", start, 31 * DAY, gpus=8, queues=["b"])
    world.waiting("b", "firm", preemptible=False).advance(1).waiting("b", "next", runtime="1m", timeLimit="5m")
    assert "reservation paper" in world.plan().jobs["ml/firm"].message
    assert [starts(world.advance(30 * DAY), name) for name in ("next", "firm")] == [[1], [start]]


def test_a_reservation_in_another_flavor_is_no_guarantee():
    world = reserve(mixed_world().queue("b", flavors=["h100", "a100"]), "paper", 0, gpus=8, flavor="h100", queues=["b"])
    (message,) = world.waiting("b", "firm", preemptible=False, flavors="a100").messages("error")
    assert "fits no min of queue b or above in flavor a100" in message


def test_a_reservation_is_used_before_the_min_and_within_the_max():
    world = World([8, 8, 8]).queue("b", min=8, max=16)
    reserve(world, "paper", 0, HOUR, gpus=8, queues=["b"]).running("b", gpus=8, count=2, preemptible=False)
    assert world.waiting("b", "third", gpus=8).plan().jobs["ml/third"].reason == Reason.QUOTA_EXCEEDED


def test_an_outsider_that_waits_for_the_end_does_not_keep_a_listed_queue_out():
    world = reserve(World().queue("a", min=8, priority=9).queue("b"), "paper", 0, HOUR, gpus=8, queues=["b"])
    world.waiting("a", "other", gpus=8).advance(MINUTE).running("b", "j", gpus=8, timeLimit="5h")


def test_a_job_evicts_a_borrower_if_its_reserved_gpus_are_scattered():
    world = World([8, 8]).queue("a").queue("b").running("a", "older", gpus=5).advance(1).running("a", "newer", gpus=4)
    reserve(world, "paper", 0, HOUR, gpus=6, queues=["b"]).advance(1)
    assert evicted(world) == {}
    assert list(evicted(world.running("b", "j", gpus=6, preemptible=False))) == ["newer"]


def test_a_job_evicts_nobody_for_the_part_of_its_reservation_that_an_earlier_job_waits_for():
    world = World([8, 8]).queue("a").queue("b").running("a", "other", gpus=6)
    reserve(world, "paper", 0, DAY, gpus=10, queues=["b"]).running("b", "first", gpus=3, timeLimit="1h")
    world.waiting("b", "big", gpus=8).advance(1).waiting("b", "small", gpus=4).advance(2 * HOUR)
    assert (evicted(world), starts(world, "big")) == ({}, [HOUR])


def test_two_queues_each_get_their_own_part():
    world = World([8, 8]).queue("a").queue("b").queue("c")
    reserve(reserve(world, "of-b", 0, HOUR, gpus=6, queues=["b"]), "of-c", 0, HOUR, gpus=6, queues=["c"])
    world.running("b", gpus=2, count=5).waiting("b", "more").waiting("a", "other").running("c", gpus=2, count=3)
    assert (world.phase("more"), world.phase("other")) == (Phase.QUEUED, Phase.QUEUED)


def test_reserved_gpus_of_a_flavor_leave_the_others_free_and_are_used_first():
    world = mixed_world().queue("a", flavors=["a100", "h100"]).queue("b", flavors=["h100", "a100"])
    reserve(world, "paper", 0, HOUR, gpus=8, flavor="a100", queues=["b"])
    world.running("a", "other").running("b", "own")
    assert [world.record(name).attempts[0].flavor for name in ("other", "own")] == ["h100", "a100"]


def test_reserved_gpus_are_kept_on_the_nodes_that_the_queue_may_use():
    world = World([labelled("n0", kind="new"), labelled("n1", kind="old")]).queue("a")
    reserve(world.queue("b", nodeSelector={"kind": "new"}), "paper", 0, HOUR, gpus=8, queues=["b"])
    assert world.running("a", "other").nodes_of("other") == ["n1"]


# Evicting


def test_a_job_in_the_way_is_told_to_stop_one_grace_period_before_and_uses_no_retry():
    world = World().queue("a").running("a", "j", gpus=2, task=grace(600))
    reserve(world, "work", HOUR, 2 * HOUR, nodes=["n0"])
    (job,) = world.plan().reservations[0].in_the_way
    assert (job.evicted_at, job.lost[GPU]) == (START + 3000, 2000 * 3000)
    assert world.advance(2999).phase("j") is Phase.RUNNING
    assert world.advance(1).phase("j") is Phase.STOPPING
    assert world.restart().advance(600).nodes_of("j") == []
    assert world.plan().estimates["ml/j"].start == START + 2 * HOUR
    assert (starts(world.advance(2 * HOUR), "j"), evicted(world)) == ([0, 2 * HOUR], {"j": [HOUR]})
    assert "reservation work" in world.record("j").attempts[0].message


@pytest.mark.parametrize("takes", [{"nodes": ["n0"]}, {"gpus": 8}])
@pytest.mark.parametrize(
    ("job", "window"),
    [
        ({"timeLimit": "2h"}, {}),
        ({"timeLimit": "2h", "task": grace(600)}, {}),
        ({"runtime": "119m"}, {}),
        ({}, {"queues": ["a"]}),
        ({}, {"evict": False}),
        ({"preemptible": False}, {}),
        ({}, {"start": 0, "end": HOUR}),
        ({"task": grace(600)}, {"start": 0, "end": HOUR + 600}),
    ],
)
def test_a_job_is_not_evicted_without_need_or_right(takes, job, window):
    world = World().queue("a", min=8).running("a", "j", **job).advance(HOUR)
    reserve(world, "work", **{"start": 2 * HOUR, "end": 3 * HOUR, **takes, **window})
    warnings = [message for message in world.messages("warning") if "ml/j is left running" in message]
    assert len(warnings) == ("preemptible" in job or window.get("end") == HOUR + 600)
    assert evicted(world.advance(3 * HOUR)) == {}


@pytest.mark.parametrize("takes", [{"nodes": ["n0"]}, {"gpus": 8}])
def test_a_window_that_has_begun_evicts_at_once_and_only_once(takes):
    world = World().queue("a").advance(MINUTE).running("a", "j").advance(HOUR - MINUTE)
    assert reserve(world, "work", 0, 2 * HOUR, **takes).plan().jobs["ml/j"].action is Action.EVICT
    assert starts(world.advance(2 * HOUR), "j") == [MINUTE, 2 * HOUR]


@pytest.mark.parametrize("takes", [{"nodes": ["n0"]}, {"gpus": 8}])
@pytest.mark.parametrize(("back", "expected"), [(90 * MINUTE, {"j": [90 * MINUTE]}), (2 * HOUR, {})])
def test_a_reconciler_that_was_down_evicts_only_while_the_window_lasts(takes, back, expected):
    world = reserve(World().queue("a").running("a", "j"), "work", HOUR, 2 * HOUR, **takes).settle()
    assert evicted(world.sleep(back).settle()) == expected


@pytest.mark.parametrize(
    "mistake",
    [
        lambda world: world.edit("work", **{"from": "2030-01-01"}),
        lambda world: world.write(".reconciler", "statusBranch: [oops"),
        lambda world: world.write("work", "kind: Reservation\nspec: {"),
    ],
)
def test_a_reservation_in_doubt_keeps_jobs_off_and_evicts_nobody(mistake):
    world = reserve(World().queue("a").running("a", "j"), "work", HOUR, 3 * HOUR, nodes=["n0"]).settle()
    mistake(world).waiting("a", "new").advance(2 * HOUR)
    assert (evicted(world), starts(world, "new")) == ({}, [])
    assert any("ml/j is left running" in message for message in world.messages("warning"))


def test_a_late_window_evicts_once_its_doubt_is_lifted_though_it_is_no_longer_new():
    world = World([8, 8]).queue("a").advance(MINUTE).running("a", gpus=8, count=2)
    reserve(world, "work", 0, 2 * HOUR, gpus=24).advance(MINUTE)
    assert evicted(world) == {}
    world.api.create(NODE, node("n2", 8))
    assert len(evicted(world.advance(MINUTE))) == 2


def test_stale_specs_evict_nobody():
    world = reserve(World().queue("a").running("a", "j").advance(1), "work", 0, HOUR, nodes=["n0"])
    specs, snapshot, records, now, *_ = world.reconciler.decision().context
    assert decide(specs, snapshot, records, now).plan.steps
    assert not decide(replace(specs, stale=True), snapshot, records, now).plan.steps


def test_a_renamed_queue_keeps_its_jobs_and_its_reservation():
    world = reserve(World().queue("a").queue("b", max=8), "paper", 0, HOUR, nodes=["n0"], queues=["b"])
    world.running("b", "j").remove("b").queue("c", max=8).edit("j", queue="c").advance(1)
    assert 'unknown queue "b"' in world.messages("error")[0]
    world.running("c", "next").edit("paper", queues=["c"]).advance(1)
    assert (evicted(world), world.messages("error")) == ({}, [])


def test_a_window_takes_the_nodes_of_its_own_cluster_alone():
    world = World().cluster("east").cluster("west", context="west")
    world.context("west")
    world.queue("a", cluster="east").queue("b", cluster="west").running("a", "here").running("b", "there")
    assert in_the_way(reserve(world, "work", HOUR, nodes=["n0"], cluster="west")) == {"there": HOUR}
    assert in_the_way(reserve(world, "work", HOUR, nodes=["n0"])) == {"here": None, "there": None}
    assert any("evicts nobody until it names a cluster" in message for message in world.messages("warning"))
    assert in_the_way(reserve(world, "work", HOUR, gpus=8, queues=["a"])) == {}


@pytest.mark.parametrize(
    ("jobs", "gpus", "victims"),
    [
        ([{"gpus": 2}, {"gpus": 2}, {"gpus": 2}], 2, []),
        ([{"gpus": 2}, {"gpus": 2}, {"gpus": 2}], 3, ["j2"]),
        ([{"gpus": 1}, {"gpus": 7}], 1, ["j0"]),
        ([{"gpus": 1}, {"gpus": 7}], 2, ["j1"]),
        ([{"gpus": 4, "priority": "low"}, {"gpus": 4}], 1, ["j0"]),
        ([{"gpus": 4}, {"gpus": 4, "queue": "owner"}], 1, ["j0"]),
        ([{"gpus": 4}, {"gpus": 4, "preemptible": False, "queue": "owner"}], 8, ["j0"]),
        ([{"gpus": 4}, {"gpus": 4, "timeLimit": "30m"}], 4, []),
        ([{"gpus": 4}, {"gpus": 4}], 80, []),
    ],
)
def test_reserved_resources_evict_as_few_and_as_cheap_as_will_do(jobs, gpus, victims):
    world = World().queue("a").queue("owner", min=4)
    for index, job in enumerate(jobs):
        world.running(**{"queue": "a", "name": f"j{index}", **job}).advance(MINUTE)
    named = [name for name, at in in_the_way(reserve(world, "work", HOUR, 2 * HOUR, gpus=gpus)).items() if at]
    assert sorted(evicted(world.advance(3 * HOUR))) == named == victims


def test_a_node_that_fails_during_a_window_evicts_nobody_elsewhere():
    world = reserve(World([8, 8]).queue("a").queue("b").running("a", "j", gpus=8), "paper", 60, gpus=8, queues=["b"])
    world.advance(HOUR).nodes.silence("n1")
    assert evicted(world.advance(HOUR)) == {}


def test_a_job_that_cannot_be_kept_off_the_nodes_is_evicted_once_and_not_for_ever():
    # The nodes have no hostname label to be excluded by, and kube-scheduler chooses among them.
    world = World([8]).cluster("main", placement="quota").queue("a", max=8).running("a", "j")
    reserve(world, "work", HOUR, 3 * HOUR, nodes=["n0"]).advance(2 * HOUR)
    assert evicted(world) == {"j": [HOUR]}
    assert "came back" in world.messages("warning")[0]


def test_the_forecast_counts_on_the_room_that_an_eviction_frees():
    world = World([8, 8]).queue("a").queue("b").running("a", "endless", task=two_nodes()).waiting("b", "next", gpus=8)
    reserve(world, "work", HOUR, 2 * HOUR, nodes=["n0"])
    assert world.plan().estimates["ml/next"].start == START + HOUR
    assert starts(world.advance(2 * HOUR), "next") == [HOUR]
    assert format_instant(START + HOUR) in world.record("endless").attempts[0].message


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ({"nodes": ["n0", "n9"]}, None, "does not have: n9"),
        ({"nodeSelector": {"rack": "r7"}}, None, "no node has the labels rack=r7"),
        ({"gpus": 17}, None, "have only 16"),
        ({"nodes": ["n0"], "queues": ["a"]}, {"nodes": ["n0", "n1"]}, "overlaps first on n0"),
        ({"gpus": 12}, {"nodes": ["n0"]}, f"overlaps second, and together they need 4 {GPU} more"),
        ({"nodes": ["n0"]}, {"nodes": ["n0"]}, None),
        ({"gpus": 8}, {"gpus": 8}, None),
    ],
)
def test_what_the_cluster_cannot_give_is_a_warning(first, second, words):
    world = reserve(World([8, 8]).queue("a"), "first", HOUR, 3 * HOUR, **first)
    if second:
        reserve(world, "second", 2 * HOUR, 4 * HOUR, **second)
    assert [words in message for message in world.messages("warning")] == ([True] if words else [])
    assert world.advance(4 * HOUR).messages("warning") == []
