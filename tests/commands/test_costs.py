"""Money in `usage` and in plans: each attempt pays the prices of its start, and no price is not a price of 0."""

import csv
from fractions import Fraction

import pytest

from reconciler.analysis.diff import Side, compare, whole
from reconciler.analysis.forecast import forecast
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.commands.usage import measure
from reconciler.model.objects import BATCH_JOB
from reconciler.model.times import HOUR
from reconciler.reports.money import money_text
from reconciler.reports.review.json_format import review_json
from reconciler.reports.review.markdown import review_markdown
from reconciler.reports.review.terminal import review_text
from reconciler.service.records.store import RecordStore
from tests.support import adoption
from tests.support.flavors import flavor, mixed_world, typed_node
from tests.support.site import GPU, call
from tests.support.submissions import batch

BOTH = ["h100", "a100"]


def priced_world(**queue):
    world = mixed_world().edit("h100", prices={GPU: 2.5}).edit("a100", prices={GPU: 1.1})
    return world.queue("a", **queue)


def used(world, *names, by="job"):
    return measure(map(world.record, names), by, None, world.clock.now, world.clock.now)


def side(world):
    decision = world.reconciler.decision()
    return Side.of(decision, forecast(decision))


def test_each_attempt_pays_the_price_of_its_start():
    world = priced_world(flavors=["h100"]).running("a", "train", gpus=2, runtime="1h", fails=True, retries=1)
    world.edit("h100", prices={GPU: 10}).advance(HOUR // 2)
    assert world.started == [("train", 1)]
    world.advance(3 * HOUR).edit("h100", prices={}).settle()
    assert used(world, "train").total.cost == 2 * 2.5 + 2 * 10


def test_a_record_that_is_rebuilt_from_its_stamp_has_the_old_price():
    world = priced_world(flavors=BOTH).running("a", "train").edit("h100", prices={GPU: 10}).advance(HOUR)
    world.store = RecordStore(None)
    assert used(world.restart().advance(HOUR), "train").total.cost == 5


def test_a_cluster_prices_what_no_flavor_does_and_sums_are_exact():
    world = priced_world(flavors=["a100"]).cluster("east", prices={GPU: 99, "cpu": 0.1, "memory": 0.01})
    task = {"resources": {GPU: 1, "cpu": "500m", "memory": "3Gi"}}
    world.waiting("a", "train", runtime="20m", count=3, task=task).advance(HOUR)
    usage = used(world, "train-0", "train-1", "train-2")
    assert usage.total.cost == sum(each.cost for each in usage.subtotals) == Fraction("1.18")


def test_a_slip_in_a_price_leaves_the_last_good_one_in_force():
    world = priced_world(flavors=["h100"]).cluster("east", prices={"cpu": 1}).settle()
    world.edit("east", prices={"cpu": "1,5"}).edit("h100", prices={GPU: "$3"}).settle().restart()
    world.running("a", "train", task={"resources": {GPU: 1, "cpu": 1}}).advance(HOUR)
    assert used(world, "train").total.cost == 3.5


def test_accelerators_with_no_price_are_not_hidden_by_a_price_for_cpus():
    world = mixed_world().cluster("east", prices={"cpu": 1}).queue("a")
    total = used(world.running("a", "train", task={"resources": {GPU: 1, "cpu": 2}}).advance(HOUR), "train").total
    assert (total.cost, total.unpriced_attempts, total.unpriced) == (2, 1, {GPU: 1000 * HOUR})


def test_a_job_in_no_flavor_pays_for_that_of_its_nodes_also_once_that_is_renamed():
    world = priced_world().running("a", "train", task={"podTemplate": {"spec": {"nodeSelector": {"gpu": "a100"}}}})
    world.advance(HOUR).remove("a100").write("old", flavor("old", nodeSelector={"gpu": "a100"}, prices={GPU: 7}))
    [row] = used(world.advance(HOUR), "train", by="flavor").subtotals
    assert (row.key, row.cost) == ("old", Fraction("2.2"))


@pytest.mark.parametrize("suspend", [True, False])
def test_a_job_from_outside_git_keeps_the_price_of_its_start(suspend):
    world = priced_world(flavors=BOTH).edit("a100", prices={GPU: 2.5}).finished("a")
    SimulatedApi.create(world.api, BATCH_JOB, batch("probe", gpus=2, suspend=suspend))
    world.advance(60).edit("h100", prices={GPU: 9}).edit("a100", prices={GPU: 9}).advance(2 * HOUR)
    assert used(world, "probe").total.cost == 5


def test_an_adopted_job_keeps_the_price_at_its_adoption_also_without_its_record():
    world = priced_world(flavors=BOTH).edit("a100", prices={GPU: 2.5}).settle()
    world.write("train", adoption.exported(adoption.create(world.api, adoption.plain(gpus=2)))).settle()
    world.edit("h100", prices={GPU: 9}).edit("a100", prices={GPU: 9}).advance(HOUR)
    world.store = RecordStore(None)
    assert used(world.restart().advance(HOUR), "train").total.cost == 10


def test_an_attempt_in_two_rows_counts_once_in_the_total():
    world = priced_world(flavors=BOTH).running("a", "train", user="first").advance(HOUR)
    usage = used(world.edit("train", user="second").advance(HOUR), "train", by="user,flavor")
    assert [(each.keys, each.cost) for each in usage.subtotals] == [(("first", "h100"), 2.5), (("second", "h100"), 2.5)]
    assert (usage.total.attempts, usage.total.cost) == (1, 5)


def test_every_format_has_several_keys_and_tells_no_price_from_free(world, tmp_path, monkeypatch):
    monkeypatch.setenv("RECONCILER_CACHE", str(tmp_path / "reader"))
    world.queue("a").cluster("east").waiting("a", "early", runtime="1h", user="=1+1").settle()
    world.edit("east", prices={GPU: 0}).waiting("a", "free", runtime="1h", user="second").settle()
    world.edit("east", prices={GPU: 1.5}).waiting("a", "paid", runtime="1h", user="third").advance(2 * HOUR)
    command = ("usage", "--repo", world.remote.url, "--until", "2030-01")
    data = call(*command, "--by", "queue", "--by", "user, flavor", "--format", "json").json
    assert data["rows"][0]["keys"] == {"queue": "a", "user": "=1+1", "flavor": None}
    assert [(row["cost"], row["unpricedAttempts"]) for row in data["rows"]] == [(None, 1), (0, 0), (1.5, 0)]
    assert (data["total"]["cost"], data["total"]["unpricedHours"]) == (1.5, {GPU: 1})
    rows = list(csv.reader(call(*command, "--by", "queue,user", "--format", "csv").out.splitlines()))
    assert rows[0] == ["queue", "user", "attempts", f"{GPU} hours", "cost", "unpriced attempts"]
    assert rows[1:3] == [["a", "'=1+1", "1", "1.0", "", "1"], ["a", "second", "1", "1.0", "0.0", "0"]]
    lines = call(*command, "--by", "queue,user").out.splitlines()
    assert ("no price" in lines[1], lines[4].split()) == (True, ["(total)", "3", "3.00", "1.50", "1"])


@pytest.mark.parametrize(("amount", "text"), [("0", "0.00"), ("0.004", "<0.01"), ("1234.565", "1,234.57")])
def test_money_is_rounded_once_and_never_to_nothing(amount, text):
    assert money_text(Fraction(amount)) == text


def test_a_plan_prices_a_start_in_its_flavor_and_a_wait_in_the_dearest():
    world = priced_world(flavors=["a100", "h100"]).running("a", "old", gpus=8, flavors=["h100"])
    base = side(world)
    world.waiting("a", "first", gpus=8, timeLimit="2h").waiting("a", "second", gpus=8, timeLimit="1h")
    review = compare(side(world.waiting("a", "third")), base, ())
    data = review_json(review)
    assert [job["maxCost"] and job["maxCost"]["amount"] for job in data["jobs"]] == [17.6, 20, None]
    assert data["maxCost"] == {"amount": 37.6, "complete": False}
    assert "16 GPU-hours (priced at 17.60) an attempt" in review_text(review)
    for text in (review_text(review), review_markdown(review)):
        assert "at most 37.60 for 2 jobs, at one attempt each; 1 job with no time limit" in text.replace("\\", "")


def test_a_plan_prices_lost_work_as_it_started_and_a_schedules_time_as_of_today():
    world = priced_world(flavors=["h100"]).running("a", "train", gpus=2).advance(HOUR)
    world.edit("h100", prices={GPU: 4}).edit("train", state="stopped")
    review = whole(
        side(world.waiting("a", "tick", timeLimit="3h", schedule={"cron": "0 3 * * *"}, matrix={"x": [1, 2]}))
    )
    data = review_json(review)
    assert (data["jobs"][0]["lostCost"]["amount"], data["schedules"][0]["maxCost"]["amount"]) == (5, 24)
    assert "2 GPU-hours of work (priced at 5.00)" in review_text(review)


def test_a_plan_prices_a_job_in_no_flavor_by_its_nodes_and_says_what_has_no_price():
    world = priced_world().waiting("a", "cpu", timeLimit="1h", task={"resources": {"cpu": 1}})
    world.waiting("a", "gpu", timeLimit="1h", task={"podTemplate": {"spec": {"nodeSelector": {"gpu": "a100"}}}})
    review = whole(side(world))
    assert [job["maxCost"]["amount"] for job in review_json(review)["jobs"]] == [None, 1.1]
    assert "1 CPU-hours (no price)" in review_text(review)


@pytest.mark.parametrize(
    ("prices", "selector", "cost"),
    [({GPU: 5}, {}, (5, True)), ({}, {}, (1, False)), ({GPU: 5}, {"gpu": "a100"}, (1, True))],
    ids=["the cluster's price is higher", "it has no price", "the job cannot go there"],
)
def test_the_most_that_a_waiting_job_costs_covers_a_node_of_no_flavor(prices, selector, cost):
    world = mixed_world([typed_node("a", "a100"), typed_node("x", "new")]).remove("h100")
    world.edit("a100", prices={GPU: 1}).cluster("east", prices=prices).queue("a")
    world.waiting(
        "a", "train", timeLimit="1h", state="held", task={"podTemplate": {"spec": {"nodeSelector": selector}}}
    )
    assert whole(side(world)).jobs[0].price == cost


def test_a_plan_with_no_prices_speaks_of_none():
    review = whole(side(mixed_world().queue("a").waiting("a", timeLimit="1h")))
    assert "price" not in review_text(review) and review_json(review)["maxCost"] is None
