"""Budgets, on the real reconciler in virtual time. The world starts on 15 January 2027 at 08:00."""

import random
from itertools import islice

import pytest

from reconciler.commands.simulate.virtual_time import instants
from reconciler.commands.usage import measure
from reconciler.model.phases import Phase, Reason
from reconciler.model.times import DAY, HOUR, MINUTE, bounds, parse_instant
from tests.support.site import GPU
from tests.support.world import START, World

FEBRUARY = parse_instant("2027-02-01")


def budget(hours, period="month"):
    return {"period": period, "hours": {GPU: hours}}


def why(world, name):
    row = world.settle().plan().jobs[f"ml/{name}"]
    return row.reason, row.message


def short(world, name):
    reason, message = why(world, name)
    assert reason == "BudgetExceeded"
    return message.rpartition(": ")[2]


def test_a_running_job_reserves_its_limit_and_gives_back_what_it_does_not_use():
    world = World().queue("a", budget=budget(10)).running("a", "first", gpus=2, timeLimit="4h", runtime="1h")
    assert why(world.waiting("a", "second", timeLimit="3h"), "second") == (
        "BudgetExceeded",
        f"it needs 3 {GPU} hours before 2027-02-01T00:00:00Z, and queue a has 2 of its 10 left: 1 short",
    )
    assert world.advance(HOUR).phase("second") is Phase.RUNNING


def test_jobs_admitted_in_one_pass_fill_the_budget_exactly():
    world = World().queue("a", budget=budget(6)).waiting("a", count=5, timeLimit="2h").settle()
    assert len(world.started) == 3


def test_failed_attempts_count_once_across_restarts():
    world = World().queue("a", budget=budget(5))
    world.running("a", "flaky", timeLimit="2h", runtime="2h", fails=True, retries=5)
    world.sleep(3 * HOUR).advance(DAY).restart().settle().restart()
    assert (len(world.started), short(world, "flaky")) == (2, "1 short")


def test_an_evicted_attempt_counts():
    world = World().queue("a", budget=budget(40)).queue("b", min=8).running("a", "victim", gpus=8, timeLimit="4h")
    world.advance(2 * HOUR).waiting("b", "owner", gpus=8, runtime="1h").advance(2 * HOUR)
    assert short(world, "victim") == "8 short"


def test_a_parent_covers_its_children_and_a_top_up_lets_a_job_in():
    world = World().queue("lab", budget=budget(10)).queue("a", parent="lab").queue("b", parent="lab")
    world.running("a", timeLimit="8h", runtime="8h").advance(DAY).waiting("b", "late", timeLimit="5h")
    assert short(world, "late") == "3 short"
    assert world.queue("lab", budget=budget(13)).settle().phase("late") is Phase.RUNNING


def test_a_budget_added_later_knows_the_past_and_stops_nothing():
    world = World().queue("a").running("a", "old", timeLimit="9h", runtime="2h").running("a", "long", timeLimit="9h")
    world.advance(3 * HOUR).queue("a", budget=budget(1)).waiting("a", "new", timeLimit="1h")
    assert (short(world, "new"), world.phase("long")) == ("11 short", Phase.RUNNING)
    assert world.queue("a", budget=budget(1 + 11)).settle().phase("new") is Phase.RUNNING


def test_a_job_starts_as_forecast_once_enough_of_it_falls_in_the_next_period():
    world = World().queue("a", budget=budget(10)).running("a", timeLimit="8h", runtime="8h")
    world.waiting("a", "split", timeLimit="5h", runtime="5h").settle()
    assert world.plan().estimates["ml/split"].start == FEBRUARY - 2 * HOUR
    assert world.advance(18 * DAY).record("split").attempts[0].start == FEBRUARY - 2 * HOUR
    assert short(world.waiting("a", "next", timeLimit="8h"), "next") == "1 short"


def test_a_job_with_no_time_limit_is_an_error_below_a_budget():
    world = World().queue("lab", budget=budget(10)).queue("a", parent="lab").waiting("a", "endless").settle()
    assert world.started == []
    assert "queue lab has a budget, so its jobs need a time limit" in world.messages("error")[0]
    assert world.queue("a", parent="lab", defaultTimeLimit="1h").settle().phase("endless") is Phase.RUNNING


@pytest.mark.parametrize(("hours", "gpus", "limit"), [(1, 8, "1h"), (0, 1, "1h"), (2, 7, "2057s")])
def test_time_stops_mattering_for_a_job_that_no_period_can_pay_for(hours, gpus, limit):
    world = World().queue("a", budget=budget(hours, "day")).waiting("a", "dear", gpus=gpus, timeLimit=limit)
    results = list(islice(instants(world.reconciler, world._target, world.clock, None), 20))
    assert len(results) < 20
    assert not any(result.failures for result in results)
    assert world.plan().estimates["ml/dear"].unknown == "it needs more than the budget allows"


@pytest.mark.parametrize("seed", range(4))
def test_every_job_runs_and_no_day_is_overspent(seed):
    dice, world = random.Random(seed), World().queue("a", budget=budget(30, "day"))
    for number in range(12):
        hours = dice.randint(1, 7)
        job = {"timeLimit": f"{hours}h", "runtime": f"{dice.randint(30, hours * 60)}m", "fails": dice.random() < 0.3}
        world.waiting("a", f"j{number}", gpus=dice.randint(1, 4), retries=1, **job)
        world.advance(dice.randint(0, 200) * MINUTE).restart()
    world.advance(20 * DAY)
    records = [world.record(f"j{number}") for number in range(12)]
    assert {record.phase for record in records} <= {Phase.SUCCEEDED, Phase.FAILED}
    days = (measure(records, "queue", *bounds("day", START + day * DAY), 0) for day in range(22))
    assert max(each.amounts[GPU] for day in days for each in day.subtotals) <= 30_000 * HOUR


@pytest.mark.parametrize(
    ("period", "start", "end"),
    [
        ("day", "2028-02-29", "2028-03-01"),
        ("week", "2026-12-28", "2027-01-04"),
        ("month", "2026-12-01", "2027-01-01"),
        ("quarter", "2027-04-01", "2027-07-01"),
        ("year", "2028-01-01", "2029-01-01"),
    ],
)
def test_a_period_holds_its_first_and_last_second(period, start, end):
    window = parse_instant(start), parse_instant(end)
    assert bounds(period, window[0]) == bounds(period, window[1] - 1) == window


def test_a_longer_time_limit_has_to_fit_the_budget():
    world = World().queue("a", budget=budget(3.5, "year")).running("a", "train", timeLimit="2h")
    assert "0.5 short" in world.edit("train", timeLimit="4h").messages("error")[0]
    assert "need a time limit" in world.edit("train", timeLimit=None).messages("error")[0]

    world.edit("train", timeLimit="3h").advance(2 * HOUR + 60)
    assert world.phase("train") is Phase.RUNNING
    assert world.edit("train", timeLimit="9h").advance(HOUR).phase("train") is Phase.FAILED


def test_what_a_removed_queue_spent_still_counts_against_its_parent():
    world = World().queue("org", budget=budget(3, "year")).queue("a", parent="org").queue("b", parent="org")
    world.waiting("a", "first", runtime="2h", timeLimit="2h").advance(4 * HOUR).remove("a", "first").settle()
    assert "a" not in world.store.records().queues

    assert world.waiting("b", "second", timeLimit="2h").settle().record("second").reason == Reason.BUDGET_EXCEEDED


def test_a_rename_neither_refills_a_budget_nor_counts_anything_twice():
    world = World().queue("org", budget=budget(5, "year")).queue("a", parent="org", budget=budget(4, "year"))
    world.waiting("a", "done", runtime="1h", timeLimit="1h").waiting("a", "left", runtime="2h", timeLimit="2h")
    world.advance(HOUR).remove("a", "done", "left").queue("b", parent="org", budget=budget(4, "year")).advance(4 * HOUR)
    assert world.waiting("b", "next", timeLimit="2h").settle().record("next").reason == Reason.BUDGET_EXCEEDED
    assert world.edit("b", budget=budget(5, "year")).settle().started[-1] == ("next", 1)
