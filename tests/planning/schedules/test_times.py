"""Each time of a schedule runs once, whatever happens to the clock, the spec and the reconciler."""

from dataclasses import replace

import pytest

from reconciler.model.phases import Cause, Phase
from reconciler.model.records import Changes
from reconciler.model.times import DAY, HOUR, MINUTE, parse_instant
from tests.support.schedules import HOURLY, at, cron_job, scheduled, started
from tests.support.world import START, World


def image_of(world, name):
    return world.workload(name)["spec"]["template"]["spec"]["containers"][0]["image"]


def set_image(world, image):
    world.files["tick.yaml"]["spec"]["tasks"][0]["image"] = image
    return world


def test_the_first_time_is_the_first_after_the_job_was_seen():
    world = scheduled()
    assert (world.plan().schedules[0].next, world.started) == (START + HOUR, [])
    world.advance(2 * HOUR)
    assert started(world) == ["tick-0900", "tick-1000"]
    assert world.phase(at("0900")) is Phase.SUCCEEDED
    assert world.record("tick") is None


def test_after_an_outage_only_the_latest_time_runs_and_the_others_are_one_record():
    world = scheduled().sleep(4 * HOUR + MINUTE).settle()
    assert started(world) == ["tick-1200"]
    missed = world.record(at("0900"))
    assert (missed.phase, missed.reason, missed.skipped_until) == (Phase.SKIPPED, Cause.MISSED, START + 3 * HOUR)
    assert world.record(at("1000")) is None


def test_a_year_of_missed_minutes_is_one_record():
    world = scheduled("* * * * *").sleep(365 * DAY)
    assert sorted(world.plan().changes.jobs) == ["ml/tick-20270115-0801", "ml/tick-20280115-0800"]


def test_a_time_is_skipped_while_an_earlier_one_runs():
    world = scheduled(runtime="150m").advance(4 * HOUR)
    assert started(world) == ["tick-0900", "tick-1200"]
    skipped = world.record(at("1000"))
    assert (skipped.reason, skipped.skipped_until) == (Cause.OVERLAP, START + 3 * HOUR)
    assert world.record(at("1100")) is None


def test_a_time_that_comes_just_as_the_last_ends_runs():
    assert started(scheduled(runtime="1h").advance(2 * HOUR)) == ["tick-0900", "tick-1000"]


def test_times_that_wait_run_one_after_another():
    world = scheduled(runtime="150m", overlap="wait", timeLimit="150m").advance(3 * HOUR)
    expected = [world.plan().estimates[f"ml/{at(clock)}"].start for clock in ("1000", "1100")]
    world.advance(3 * HOUR)
    assert [world.record(at(clock)).attempts[0].start for clock in ("1000", "1100")] == expected
    assert expected == [START + 210 * MINUTE, START + 360 * MINUTE]


def test_only_so_many_times_wait():
    world = scheduled("* * * * *", "30d", "wait").advance(25 * MINUTE)
    assert len(world.store.records().live) == 20
    assert world.record(at("0821")).skipped_until == START + 25 * MINUTE


def test_a_time_replaces_the_one_that_runs():
    world = scheduled(runtime="30d", overlap="replace").advance(2 * HOUR + MINUTE)
    assert (world.phase(at("0900")), world.record(at("0900")).reason) == (Phase.TERMINATED, Cause.REPLACED)
    assert world.phase(at("1000")) is Phase.RUNNING


def test_a_time_that_could_never_start_replaces_nothing():
    world = scheduled(runtime="30d", overlap="replace").advance(HOUR).queue("a", state="closed").advance(2 * HOUR)
    assert (started(world), world.phase(at("0900"))) == (["tick-0900"], Phase.RUNNING)


EDITS = {
    "the spec": lambda world: set_image(world, "train:2"),
    "run": lambda world: world.edit("tick", run=2),
    "the cron line": lambda world: world.edit("tick", schedule={"cron": "0,2 9 * * *"}),
    "the zone": lambda world: world.edit("tick", schedule={"cron": "0 10 * * *", "timeZone": "Europe/Berlin"}),
    "a matrix": lambda world: world.edit("tick", matrix={"seed": [1, 2]}),
    "held": lambda world: world.edit("tick", state="held"),
    "damage": lambda world: world.write("tick", "404: Not Found"),
    "a wrong line": lambda world: world.edit("tick", schedule={"cron": "often"}),
    "an unknown queue": lambda world: world.edit("tick", queue="b"),
    "a move": lambda world: world.move("tick", "elsewhere"),
    "another namespace": lambda world: world.queue("b", namespace="other").edit("tick", queue="b"),
}


@pytest.mark.parametrize("minutes", [5, 20], ids=["running", "ended"])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_neither_stops_a_time_nor_repeats_it(edit, minutes):
    world = EDITS[edit](scheduled().advance(HOUR + minutes * MINUTE)).advance(MINUTE).restart().advance(30 * MINUTE)
    assert (started(world), world.phase(at("0900"))) == (["tick-0900"], Phase.SUCCEEDED)
    assert not [each for each in world.messages("warning") if "run to" in each]


@pytest.mark.parametrize("edit", [{}, {"schedule": None}, {"matrix": {"seed": [1]}}])
def test_a_retry_keeps_the_spec_that_its_time_started_with(edit):
    world = set_image(scheduled(fails=True, retries=1), "train:1").advance(HOUR + MINUTE)
    set_image(world, "train:2").edit("tick", **edit).advance(12 * MINUTE)
    assert len(world.record(at("0900")).attempts) == 2
    assert image_of(world, at("0900")) == "train:1"


def test_the_next_time_takes_up_an_edit():
    world = set_image(scheduled().advance(HOUR + MINUTE), "train:2").advance(HOUR)
    assert image_of(world, at("1000")) == "train:2"


@pytest.mark.parametrize("spec", [{}, {"matrix": {"seed": [1, 2]}}])
def test_a_job_that_loses_its_schedule_starts_only_when_the_time_that_runs_has_ended(spec):
    world = scheduled(**spec).advance(HOUR + MINUTE)
    times = len(world.started)
    world.edit("tick", schedule=None).advance(MINUTE).restart().advance(7 * MINUTE)
    assert (len(world.started), world.plan().diagnostics) == (times, [])
    assert len(world.advance(MINUTE).started) == 2 * times
    assert (len(world.advance(DAY).started), world.plan().diagnostics) == (2 * times, [])


def test_a_time_goes_on_waiting_for_a_run_from_before_the_schedule_when_that_is_removed():
    world = World().queue("a").running("a", "tick", runtime="90m")
    world.edit("tick", schedule={"cron": HOURLY, "overlap": "wait"}).advance(70 * MINUTE)
    # A World has no history that would tell which commit the waiting time came with.
    time = replace(world.record(at("0900")), commit=world.plan().revision)
    world.store.record(Changes({time.id: time}))
    assert started(world.edit("tick", schedule=None).advance(10 * MINUTE)) == ["tick"]
    assert started(world.advance(10 * MINUTE)) == ["tick", "tick-0900"]


def test_a_time_whose_spec_is_lost_runs_to_its_end():
    world = scheduled().advance(HOUR + MINUTE).edit("tick", schedule=None, retries=1)
    world.commits.clear()
    world.restart().advance(HOUR)
    assert (started(world), world.phase(at("0900"))) == (["tick-0900", "tick"], Phase.SUCCEEDED)


@pytest.mark.parametrize("returns", [False, True])
def test_a_clock_that_steps_back_repeats_nothing(returns):
    world = scheduled().advance(2 * HOUR + 30 * MINUTE)
    if returns:
        spec = world.files["tick.yaml"]
        world.remove("tick").settle().write("tick", spec).edit("tick", matrix={"seed": [1]})
    world.clock.now -= 2 * HOUR
    world.restart().advance(2 * HOUR + 31 * MINUTE)
    assert [name[:9] for name in started(world)] == ["tick-0900", "tick-1000", "tick-1100"]


def test_a_schedule_goes_on_after_a_clock_was_years_ahead():
    world = scheduled().sleep(900 * DAY).advance(20 * MINUTE)
    world.clock.now = START + 90 * MINUTE
    assert started(world.restart().advance(HOUR))[1:] == ["tick-1000"]


def test_a_file_that_returns_does_not_catch_up():
    world = scheduled().advance(90 * MINUTE)
    spec = world.files["tick.yaml"]
    world.remove("tick").advance(2 * HOUR).write("tick", spec).advance(HOUR)
    assert started(world) == ["tick-0900", "tick-1200"]


def test_a_removed_schedule_is_stopped_as_its_queue_says_and_then_forgotten():
    world = scheduled(runtime="30d").advance(HOUR).remove("tick").advance(2 * DAY)
    assert world.record(at("0900")).reason == Cause.REMOVED
    assert not world.store.records().summary.schedules


@pytest.mark.parametrize("text", ["", "404: Not Found", "kind: [Job"])
def test_a_damaged_file_is_an_outage(text):
    world = scheduled()
    spec = world.files["tick.yaml"]
    world.write("tick", text).advance(150 * MINUTE).write("tick", spec).settle()
    assert (started(world), world.phase(at("0900"))) == (["tick-1000"], Phase.SKIPPED)


def test_a_held_schedule_runs_its_latest_time_when_it_is_released():
    world = scheduled(state="held").advance(150 * MINUTE)
    assert world.started == []
    assert started(world.edit("tick", state="active").settle()) == ["tick-1000"]


def test_a_stopped_schedule_ends_its_time_and_skips_the_next_ones_without_writing():
    world = scheduled(runtime="30d").advance(HOUR).edit("tick", state="stopped").advance(HOUR)
    assert (world.phase(at("0900")), world.phase(at("1000"))) == (Phase.TERMINATED, Phase.SKIPPED)
    assert not world.sleep(150 * MINUTE).plan().changes
    world.edit("tick", state="active").advance(HOUR)
    assert started(world) == ["tick-0900", "tick-1300"]
    assert world.record(at("1000")).skipped_until == START + 4 * HOUR


def test_times_that_were_never_pushed_are_found_again_in_the_cluster():
    world = scheduled(runtime="1m", matrix={"seed": [1, 2]}, maxParallel=1)
    world.clock.now += HOUR
    world.reconciler.reconcile()
    world.sleep(5 * MINUTE).advance(5 * MINUTE)
    assert len(set(started(world))) == len(world.started) == 2


def test_a_job_that_gets_a_schedule_runs_to_its_end_first():
    world = World().queue("a", onRemove="stop").running("a", "tick", runtime="90m")
    world.edit("tick", schedule={"cron": HOURLY, "overlap": "replace"}, run=2).advance(100 * MINUTE)
    assert (started(world), world.phase("tick")) == (["tick", "tick-0900"], Phase.SUCCEEDED)
    assert world.record(at("0900")).attempts[0].start == START + 90 * MINUTE
    assert world.edit("tick", schedule=None, run=1).advance(2 * HOUR).started[2:] == []


def test_a_wrong_queue_is_no_removal_of_a_schedule_whose_job_once_ran_without_it():
    world = World().queue("a", onRemove="stop").finished("a", "tick")
    world.waiting("a", "tick", schedule={"cron": HOURLY}).advance(HOUR).edit("tick", queue="b").advance(MINUTE)
    assert world.phase(at("0900")) is Phase.RUNNING


def test_a_new_job_may_not_take_the_name_of_a_time():
    world = scheduled(runtime="30d").advance(HOUR).waiting("a", at("0900"), state="stopped").waiting("a", at("1000"))
    assert world.advance(MINUTE).phase(at("0900")) is Phase.RUNNING
    assert [each.endswith("Rename this job") for each in world.messages("error")] == [True, True]
    assert started(world) == ["tick-0900"]


def test_a_job_that_had_the_name_of_a_time_first_keeps_it():
    world = World().queue("a").running("a", at("0900")).waiting("a", "tick", schedule={"cron": HOURLY})
    assert started(world.advance(2 * HOUR)) == ["tick-0900", "tick-1000"]
    assert (world.phase(at("0900")), world.messages("error")) == (Phase.RUNNING, [])


def test_schedules_of_one_name_in_two_namespaces_are_apart():
    world = scheduled().queue("b", namespace="other")
    world.write("twin", {**world.files["tick.yaml"]} | {"spec": world.files["tick.yaml"]["spec"] | {"queue": "b"}})
    world.edit("twin", state="held").advance(90 * MINUTE).edit("twin", state="active").settle()
    assert world.phase(at("0900"), "other") is Phase.RUNNING


def test_each_time_of_a_matrix_is_a_matrix_that_keeps_its_trials():
    world = scheduled(runtime="10m", matrix={"seed": [1, 2]}, maxParallel=1).advance(HOUR + MINUTE)
    world.edit("tick", matrix={"seed": [1, 2, 3]}).advance(2 * HOUR - 2 * MINUTE)
    assert [name[:9] for name in started(world)] == 2 * ["tick-0900"] + 3 * ["tick-1000"]
    assert world.record(world.started[0][0]).parent == f"ml/{at('0900')}"


def test_a_mistake_that_needs_the_queue_is_an_error_before_the_first_time():
    world = World().queue("a", max=1).waiting("a", "tick", gpus=2, schedule={"cron": HOURLY})
    assert [each.partition(":")[0] for each in world.messages("error")] == ["ml/tick"]
    assert started(world.advance(150 * MINUTE).queue("a", max=2).settle()) == ["tick-1000"]


def test_the_times_of_an_unreachable_cluster_wait_as_in_an_outage():
    world = World().cluster("east").cluster("west", context="west").queue("a", cluster="west")
    west = world.context("west")
    world.waiting("a", "tick", schedule={"cron": HOURLY}).settle()
    world.cluster("west", context="west", state="offline").advance(150 * MINUTE).cluster("west", context="west")
    world.advance(MINUTE)
    assert west.started == [(at("1000"), 1)]


@pytest.mark.parametrize(
    ("spec", "clocks"),
    [
        ({}, ["0900", "1000", "1100"]),
        ({"concurrencyPolicy": "Forbid"}, ["0900", "1100"]),
        ({"concurrencyPolicy": "Replace"}, ["0900", "1000", "1100"]),
        ({"suspend": True}, []),
        ({"schedule": "0 11 ? * *", "timeZone": "Europe/Berlin"}, ["1000"]),
    ],
)
def test_a_cron_job_keeps_its_own_fields(spec, clocks):
    world = World().queue("a").write("tick", cron_job(runtime="90m", **spec)).advance(3 * HOUR + MINUTE)
    assert started(world) == [f"tick-{clock}" for clock in clocks]
    if clocks[1:]:
        assert (world.phase(at("0900")) is Phase.TERMINATED) == ("Replace" in spec.values())


def test_a_suspended_cron_job_leaves_its_job_alone_and_keeps_to_its_deadline():
    world = World().queue("a").write("tick", cron_job(runtime="30m", startingDeadlineSeconds=60)).advance(HOUR)
    world.edit("tick", suspend=True).advance(70 * MINUTE).edit("tick", suspend=False).advance(HOUR)
    assert started(world) == ["tick-0900", "tick-1100"]
    assert (world.phase(at("0900")), world.phase(at("1000"))) == (Phase.SUCCEEDED, Phase.SKIPPED)


def test_a_time_that_the_clocks_repeat_runs_once():
    world = World().queue("a")
    world.clock.now = parse_instant("2027-10-30T12:00")
    world.waiting("a", "tick", runtime="1m", schedule={"cron": "30 2 * * *", "timeZone": "Europe/Berlin"})
    assert started(world.advance(2 * DAY)) == ["tick-20271031-0030", "tick-20271101-0130"]


def test_only_the_workloads_of_the_latest_times_are_kept(monkeypatch):
    monkeypatch.setattr("reconciler.planning.schedules.history.KEPT_TIMES", 2)
    world = scheduled("* * * * *", "10s", fails=True).advance(4 * MINUTE + 30)
    assert sorted(world.reconciler.fleet.snapshot().workloads) == [f"ml/{at('0803')}", f"ml/{at('0804')}"]


def test_no_time_comes_before_not_before_and_lowering_it_brings_none_back():
    world = scheduled(notBefore="2027-01-15T11:00:00Z").advance(90 * MINUTE)
    assert (world.plan().schedules[0].next, bool(world.plan().changes)) == (START + 3 * HOUR, False)
    assert started(world.edit("tick", notBefore=None).advance(HOUR)) == ["tick-1000"]
    assert world.record(at("0900")) is None
    assert started(world.edit("tick", notBefore="2027-01-15T12:00:00Z").advance(90 * MINUTE))[1:] == ["tick-1200"]


def test_each_time_has_its_own_files():
    world = World().queue("a").waiting("a", "tick", schedule={"cron": HOURLY, "overlap": "wait"}, runtime="1m")
    world.edit("tick", files=["train.sh"]).files["train.sh"] = "echo 1"
    world.advance(2 * HOUR)
    volumes = (world.workload(at(clock))["spec"]["template"]["spec"]["volumes"] for clock in ("0900", "1000"))
    assert len({each[0]["configMap"]["name"] for each in volumes}) == 2


def test_a_schedule_that_raises_an_exception_is_left_as_it_is_and_others_go_on(monkeypatch, contained):
    world = scheduled(runtime="30d", overlap="replace").advance(HOUR).waiting("a", "other")
    monkeypatch.setattr("reconciler.compiler.jobs.rendering.at_time", lambda *_: 1 / 0)
    world.sleep(HOUR).settle()
    assert (world.phase(at("0900")), world.phase("other")) == (Phase.RUNNING, Phase.RUNNING)
    assert any("its schedule is left as it is" in each for each in world.messages("error"))


def test_the_times_of_a_schedule_are_one_job_as_evidence_against_a_node():
    world = scheduled("*/5 * * * *", "1m", nodes=(8, 8))
    world.nodes.refuse("n0")
    node = world.advance(16 * MINUTE).store.records().summary.nodes["n0"]
    assert (len(node.failures), {each.owner for each in node.failures}, node.quarantine) == (3, {"ml/tick"}, None)
