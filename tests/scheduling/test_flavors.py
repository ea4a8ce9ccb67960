"""How flavors are chosen, and how lines, quota, eviction, fair share and budgets go by them."""

import pytest

from reconciler.model.phases import Phase
from reconciler.model.times import DAY, HOUR
from tests.scheduling.plans import evicted, reason, starts
from tests.support.flavors import flavor, mixed_world, quota, typed_node
from tests.support.site import GPU
from tests.support.world import START

BOTH = ["h100", "a100"]
H100, A100 = {"flavors": ["h100"]}, {"flavors": ["a100"]}


def row(world, name):
    return world.plan().jobs[f"ml/{name}"]


def start_of(world, name):
    attempts = world.record(name).attempts
    return attempts[-1].start - START if attempts else None


def task(gpus, replicas=1, role="worker", **pod):
    resources = {GPU: gpus} if gpus else {"cpu": 1}
    return {"role": role, "image": "i", "replicas": replicas, "resources": resources, "podTemplate": {"spec": pod}}


# Options


def test_a_job_falls_back_in_its_own_order_of_flavors_or_else_in_that_of_the_nearest_queue_that_has_any():
    world = mixed_world().queue("top", flavors=BOTH).queue("mid", parent="top", flavors=BOTH[::-1])
    world.queue("q", parent="mid").running("q", "own", gpus=4, flavors=BOTH).running("q", "first", gpus=8)
    world.running("q", "second", gpus=4)
    assert [row(world, name).flavor for name in ("own", "first", "second")] == ["h100", "a100", "h100"]
    assert [world.nodes_of(name) for name in ("own", "first", "second")] == [["h"], ["a"], ["h"]]


def test_a_flavor_binds_only_the_pods_with_an_accelerator_or_all_of_a_job_that_has_none():
    taint = {"key": "gpu", "effect": "NoSchedule"}
    world = mixed_world([typed_node("h", "h100", taints=[taint]), typed_node("c", "none", gpus=0)])
    world.write("h100", flavor("h100", tolerations=[{"key": "gpu", "operator": "Exists"}])).queue("q", **H100)
    world.waiting("q", "mixed").edit("mixed", framework="pytorch", tasks=[task(1), task(0, role="master")])
    world.waiting("q", "plain", gpus=0).waiting("q", "named", gpus=0, **H100)
    places = {step.stamp.id: step.stamp.placement for step in world.plan().steps if hasattr(step, "rendered")}
    assert places["ml/mixed"] == {"worker": {"h": 1}, "master": {"c": 1}}
    world.settle()
    assert (world.nodes_of("plain"), row(world, "plain").flavor, world.nodes_of("named")) == (["c"], "", ["h"])


NOT_H100 = {"key": "gpu", "operator": "NotIn", "values": ["h100"]}
AFFINITY = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [NOT_H100]}]}}


@pytest.mark.parametrize(
    ("first", "job", "cause"),
    [
        (quota("h100", max=4), {}, "the max of flavor h100 of queue q is 4"),
        ("h100", {"tasks": [task(8, nodeSelector={"gpu": "a100"})]}, "rules out the nodes of flavor h100"),
        ("h100", {"tasks": [task(8, affinity={"nodeAffinity": AFFINITY})]}, "rules out the nodes of flavor h100"),
        ("h100", {"preemptible": False}, "fits no min of queue q or above in flavor h100"),
        (quota("h100", budget={"period": "day", "hours": {GPU: 99}}), {}, "flavor h100 of queue q has a budget"),
    ],
)
def test_a_flavor_that_could_never_hold_a_job_is_skipped_and_is_an_error_only_if_none_is_left(first, job, cause):
    world = mixed_world().queue("q", flavors=[first, quota("a100", min=8)]).waiting("q", "j", gpus=8).edit("j", **job)
    assert (starts(world), row(world, "j").flavor, world.messages("error")) == ({"j"}, "a100", [])
    (message,) = world.edit("j", **H100).messages("error")
    assert cause in message


def test_in_a_queue_with_no_flavors_a_job_may_use_any_node_or_name_a_flavor():
    world = mixed_world().queue("q").running("q", "named", gpus=8, **H100).running("q", "any", gpus=8)
    assert (world.nodes_of("named"), world.nodes_of("any"), row(world, "any").flavor) == (["h"], ["a"], "a100")


def test_a_job_never_starts_unbound_because_its_flavor_is_broken():
    world = mixed_world().write("new", flavor("new", nodeSelector=7)).queue("q", flavors=["new"]).waiting("q", "j")
    assert world.settle().started == []


# Lines


@pytest.mark.parametrize("backfill", ["safe", "none"])
def test_a_job_that_waits_for_one_flavor_blocks_no_job_of_another_or_of_none(backfill):
    world = mixed_world().queue("q", flavors=BOTH, backfill=backfill).running("q", "old", gpus=4, **H100)
    world.waiting("q", "big", gpus=8, **H100).advance(1)
    world.waiting("q", "same", **H100).waiting("q", "other", **A100).waiting("q", "either").waiting("q", "cpu", gpus=0)
    assert (starts(world), row(world, "either").flavor) == ({"other", "either", "cpu"}, "a100")


def test_a_job_that_accepts_two_flavors_reserves_only_the_one_that_is_free_first():
    world = mixed_world().queue("q", flavors=BOTH)
    world.running("q", "long", gpus=4, timeLimit="5h", **H100).running("q", "short", gpus=4, timeLimit="1h", **A100)
    world.waiting("q", "big", gpus=8).advance(1)
    world.waiting("q", "on-h", timeLimit="9h", **H100).waiting("q", "on-a", timeLimit="9h", **A100)
    assert (starts(world), row(world, "on-a").other) == ({"on-h"}, "ml/big")
    assert world.plan().estimates["ml/big"].start == START + HOUR


def test_a_job_gives_up_on_a_flavor_that_an_endless_job_holds():
    world = mixed_world().queue("q", flavors=BOTH).running("q", "endless", gpus=8, **H100).advance(1)
    world.running("q", "first", gpus=4, runtime="1h", **A100).waiting("q", "big", gpus=8)
    for _ in range(10):
        world.advance(HOUR // 2).waiting("q", gpus=4, runtime="1h", **A100)
    assert world.phase("big") is Phase.RUNNING


def test_the_queues_order_decides_between_flavors_that_share_its_max():
    world = mixed_world().queue("q", max=8, flavors=BOTH).queue("r", flavors=BOTH).waiting("r", "rival", gpus=0)
    world.waiting("q", "low", gpus=8, **A100).waiting("q", "urgent", gpus=8, priority="high", **H100)
    assert starts(world) == {"urgent", "rival"}


def test_a_guaranteed_job_is_not_passed_in_its_second_flavor_while_it_is_tried_in_its_first():
    world = mixed_world().queue("z", flavors=["h100", quota("a100", min=8)]).queue("b", flavors=BOTH[::-1])
    world.running("z", "old", gpus=8, **H100).waiting("z", "owner", gpus=8).waiting("b", "borrower", gpus=8)
    assert starts(world) == {"owner"}


# Quota and eviction


def test_the_max_of_a_flavor_binds_all_the_queues_below():
    world = mixed_world().queue("top", flavors=[quota("h100", max=4), "a100"])
    world.queue("q", parent="top").queue("r", parent="top", flavors=[quota("h100", max=8)])
    world.running("q", "old", gpus=4).waiting("r", "new", gpus=2)
    assert row(world, "new").message == "it needs 2 nvidia.com/gpu, and flavor h100 of queue top uses 4 of its max 4"


def test_a_job_takes_a_free_flavor_before_it_evicts_and_evicts_in_the_first_where_it_may():
    world = mixed_world().queue("owner", flavors=[quota("h100", min=8), quota("a100", min=8)]).queue("b", flavors=BOTH)
    world.running("b", "on-h", gpus=8).waiting("owner", "j", gpus=8)
    assert (starts(world), evicted(world)) == ({"j"}, set())
    world.remove("j").running("b", "on-a", gpus=8).waiting("owner", "j", gpus=8)
    assert evicted(world) == {"on-h"}
    world.queue("owner", flavors=["h100", quota("a100", min=8)])
    assert (evicted(world), row(world, "j").flavor) == ({"on-a"}, "a100")
    assert row(world, "on-a").message == "ml/j reclaims the guarantee of queue owner in flavor a100"


def test_a_min_of_cpus_does_not_protect_the_borrowing_of_a_flavor():
    world = mixed_world().queue("q", min={"cpu": 64}, flavors=[quota("h100", min=8), "a100"])
    world.queue("owner", flavors=[quota("a100", min=8)]).waiting("q", "borrower", **A100)
    world.edit("borrower", tasks=[{"image": "i", "resources": {GPU: 8, "cpu": 1}}]).settle()
    assert evicted(world.waiting("owner", "j", gpus=8)) == {"borrower"}


def test_an_evictor_keeps_its_place_in_its_flavor_over_a_restart():
    world = mixed_world().queue("owner", flavors=["h100", quota("a100", min=8)]).queue("b", flavors=BOTH)
    world.running("b", "on-h", gpus=8).waiting("b", "on-a")
    world.edit("on-a", tasks=[task(8, terminationGracePeriodSeconds=600)]).settle()
    world.waiting("owner", "j", gpus=8).advance(60)
    assert world.record("j").nomination.flavor == "a100"
    world.restart().advance(540)
    assert (world.nodes_of("j"), len(world.record("on-h").attempts)) == (["a"], 1)


# Fair share and budgets


def test_past_use_of_one_flavor_does_not_count_against_a_queue_in_another():
    world = mixed_world().queue("q", flavors=BOTH).queue("r", flavors=BOTH)
    world.waiting("q", "much", gpus=8, runtime="1d", **H100).waiting("r", "little", runtime="1h", **A100).advance(DAY)
    for queue in "qr":
        world.waiting(queue, f"{queue}-h", gpus=8, **H100).waiting(queue, f"{queue}-a", gpus=8, **A100)
    assert starts(world.restart()) == {"r-h", "q-a"}


def test_use_from_before_there_were_flavors_still_counts():
    world = mixed_world().remove("h100", "a100").queue("q").queue("r").finished("q", gpus=8)
    world.write("h100", flavor("h100")).queue("q", **H100).queue("r", **H100)
    assert starts(world.waiting("q", "busy", gpus=8).waiting("r", "idle", gpus=8)) == {"idle"}


def budgeted_world():
    budget = {"period": "month", "hours": {GPU: 10}}
    return mixed_world().queue("q", flavors=[quota("h100", budget=budget), "a100"], defaultTimeLimit="1h")


def test_a_job_falls_back_once_the_budget_of_a_flavor_is_spent_as_the_forecast_said():
    world = budgeted_world().waiting("q", "first", gpus=8).advance(1).waiting("q", "second", gpus=8).advance(1)
    world.waiting("q", "third", gpus=8).waiting("q", "picky", gpus=8, **H100)
    assert "flavor h100 of queue q has 2 of its 10 left" in row(world, "picky").message
    assert world.plan().estimates["ml/third"].start == START + HOUR + 1
    world.advance(2 * HOUR).restart()
    assert (start_of(world, "third"), row(world, "third").flavor) == (HOUR + 1, "a100")
    assert reason(world, "picky") == "BudgetExceeded"


def test_a_longer_time_limit_is_held_to_the_budget_of_the_jobs_own_flavor():
    world = budgeted_world().running("q", "on-h", gpus=8, timeLimit="1h").running("q", "on-a", gpus=8, timeLimit="1h")
    (message,) = world.edit("on-h", timeLimit="2h").edit("on-a", timeLimit="2h").messages("error")
    assert message.startswith("ml/on-h") and "flavor h100" in message


# Waits


def test_a_wait_says_what_is_in_the_way_in_each_flavor_that_could_hold_the_job():
    world = mixed_world([typed_node("h", "h100"), typed_node("a", "a100"), typed_node("l", "l4", gpus=1)])
    world.write("l4", flavor("l4")).queue("q", flavors=["l4", quota("h100", max=4), "a100"])
    world.running("q", "on-h", gpus=4).running("q", "on-a", gpus=6).waiting("q", "j", gpus=4)
    assert (row(world, "j").flavor, reason(world, "j")) == ("h100", "QuotaExceeded")
    assert row(world, "j").message == (
        "it needs 4 nvidia.com/gpu, and flavor h100 of queue q uses 4 of its max 4; "
        "in flavor a100, it needs 4 nvidia.com/gpu, and the nodes it may use have 2 free"
    )


def test_a_job_that_no_flavors_nodes_could_hold_gets_a_warning_that_names_them():
    (message,) = mixed_world().queue("q", flavors=BOTH).waiting("q", "j", gpus=9).messages("warning")
    assert "in flavors h100, a100, each pod needs 9 nvidia.com/gpu" in message


def test_in_a_cluster_that_adds_nodes_the_max_of_a_flavor_is_what_makes_a_job_fall_back():
    world = mixed_world([typed_node("c", "none", gpus=0)]).cluster("cloud", placement="quota")
    world.queue("q", flavors=[quota("h100", max=8), quota("a100", max=8)]).waiting("q", count=3, gpus=8)
    rows = [(each.action, each.flavor) for _, each in sorted(world.plan().jobs.items())]
    assert rows == [("start", "h100"), ("start", "a100"), ("wait", "h100")]


# Several queues, each ahead in another flavor


def test_a_job_that_is_ahead_only_in_one_flavor_cannot_reserve_another_against_its_owner():
    world = mixed_world().queue("z", flavors=[quota("h100", min=8), quota("a100", min=8)])
    world.queue("b", flavors=["h100", quota("a100", min=8)]).running("b", "borrower", gpus=8, timeLimit="1h", **H100)
    world.running("z", "kept", gpus=8, timeLimit="9h", **A100).waiting("b", "older", gpus=8).advance(1)
    assert evicted(world.waiting("z", "j", gpus=8)) == {"borrower"}
