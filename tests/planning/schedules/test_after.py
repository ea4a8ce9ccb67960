"""What `after` means where one of the two jobs has a schedule."""

import pytest

from reconciler.model.phases import Phase, Reason
from reconciler.model.times import HOUR, MINUTE
from tests.support.schedules import HOURLY, at, scheduled, started
from tests.support.world import START


def followed(world, cron=HOURLY, after="tick", overlap="skip"):
    return world.waiting("a", "then", runtime="1m", after=[after], schedule={"cron": cron, "overlap": overlap}).settle()


def start_of(world, name):
    return (world.record(name).attempts[0].start - START) // MINUTE


@pytest.mark.parametrize("spec", [{}, {"matrix": {"seed": [1, 2]}}])
def test_the_same_times_are_paired(spec):
    world = followed(scheduled(**spec)).advance(150 * MINUTE)
    assert [start_of(world, at(clock, "then")) for clock in ("0900", "1000")] == [70, 130]
    assert world.messages("warning") == world.messages("error") == []


@pytest.mark.parametrize("spec", [{}, {"matrix": {"seed": [1, 2]}}])
def test_a_failure_skips_only_its_own_time(spec):
    world = followed(scheduled(fails=True, **spec)).advance(90 * MINUTE)
    world.waiting("a", "tick", runtime="10m", schedule={"cron": HOURLY}).advance(HOUR)
    assert [world.phase(at(clock, "then")) for clock in ("0900", "1000")] == [Phase.SKIPPED, Phase.SUCCEEDED]


def test_the_times_after_skipped_ones_are_skipped_as_one():
    world = followed(scheduled(state="stopped")).advance(3 * HOUR)
    skipped = world.record(at("0900", "then"))
    assert (skipped.reason, skipped.skipped_until) == (Reason.DEPENDENCY, START + 3 * HOUR)
    assert world.record(at("1000", "then")) is None


def test_a_time_whose_pair_is_skipped_replaces_no_earlier_one():
    world = followed(scheduled(runtime="90m"), overlap="replace").advance(160 * MINUTE)
    assert started(world) == ["tick-0900", "then-0900"]


def test_a_time_that_only_has_to_finish_may_be_skipped():
    world = followed(scheduled(state="stopped"), after={"job": "tick", "when": "finished"}).advance(HOUR)
    assert started(world) == ["then-0900"]


def test_a_time_waits_while_the_file_of_the_other_is_damaged():
    world = followed(scheduled())
    spec = world.files["tick.yaml"]
    world.write("tick", "404: Not Found").advance(70 * MINUTE)
    assert world.record(at("0900", "then")).reason == Reason.DEPENDENCY
    world.write("tick", spec).advance(20 * MINUTE)
    assert started(world) == ["tick-0900", "then-0900"]


def test_a_time_keeps_its_pair_when_both_lines_are_edited():
    world = followed(scheduled()).advance(65 * MINUTE)
    world.edit("tick", schedule={"cron": "30 2 * * *"}).edit("then", schedule={"cron": "30 2 * * *"}).advance(HOUR)
    assert start_of(world, at("0900", "then")) == 70


def test_with_another_cron_line_a_time_runs_after_the_latest_time_of_that():
    world = followed(scheduled(runtime="20m"), "10,40 * * * *").advance(105 * MINUTE)
    assert [start_of(world, at(clock, "then")) for clock in ("0910", "0940")] == [80, 100]
    assert world.phase(at("0810", "then")) is Phase.SKIPPED


def test_every_time_runs_after_a_plain_job():
    world = followed(scheduled(state="held").waiting("a", "once", runtime="70m"), after="once").advance(2 * HOUR)
    assert [start_of(world, at(clock, "then")) for clock in ("0900", "1000")] == [70, 120]


def test_a_plain_job_may_run_after_one_time_but_not_after_a_schedule():
    world = scheduled().waiting("a", "one", after=[at("1000")]).waiting("a", "all", after=["tick"]).advance(3 * HOUR)
    assert start_of(world, "one") == 130
    (message,) = world.messages("error")
    assert message.startswith('ml/all: it is to run after "tick", which has a schedule')


def test_an_unknown_name_is_an_error_before_the_first_time():
    (message,) = followed(scheduled(), after="tock").messages("error")
    assert message.endswith('Did you mean "tick"?')
