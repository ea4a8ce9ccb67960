"""What a record keeps of each run for a replay, and what keeping it may not cost."""

from dataclasses import replace

from reconciler.git.status.layout import to_yaml
from reconciler.model.recorded_runs import Hold, asked_in
from reconciler.model.records import Changes
from reconciler.model.stored import dump
from reconciler.model.times import HOUR, MINUTE
from tests.support import site
from tests.support.flavors import mixed_world
from tests.support.replays import on_gpus, records_of
from tests.support.world import START, World


def test_a_record_holds_what_its_run_asked_for_before_it_starts():
    world = mixed_world().queue("a").queue("b").running("a", "base")
    options = {"priority": "high", "timeLimit": "2h", "resume": {"totalTime": "1d"}, "flavors": ["h100"]}
    world.waiting(["a", "b"], "x", gpus=4, task=on_gpus("h100"), after=["base"], **options).advance(MINUTE)
    (run,) = world.record("x").runs
    asked, (pods,) = run.asked, run.asked.pods
    assert (run.submit, run.after, asked.queues, asked.flavors) == (START, ("base",), ("a", "b"), ("h100",))
    assert (asked.priority, asked.time_limit, asked.total_time) == (1000, 2 * HOUR, 24 * HOUR)
    assert (dict(pods.requests), pods.rules.selector) == ({site.GPU: 4000}, (("gpu", "h100"),))


def test_each_run_has_its_own_arrival_and_repeats_nothing():
    world = World().queue("a").finished("a", "x").advance(HOUR).edit("x", run=2).advance(HOUR)
    world.edit("x", run=3, priority="low").advance(HOUR)
    runs = world.record("x").runs
    assert [each.submit - START for each in runs] == [0, HOUR + MINUTE, 2 * HOUR + MINUTE]
    assert runs[1].asked is None
    assert [asked_in(runs, number).priority for number in (1, 2, 3)] == [100, 100, 50]


def test_a_hold_is_noted_from_its_start_to_its_end_across_a_restart():
    world = World().queue("a").waiting("a", "x", state="held").advance(HOUR).restart()
    assert world.edit("x", state="active").settle().record("x").runs[0].holds == (Hold(START, START + HOUR),)


def test_no_env_value_argument_image_or_matrix_value_is_kept():
    task = {"image": "hidden-image", "args": ["hidden-argument"], "env": {"TOKEN": "hidden-value"}}
    task["podTemplate"] = {"spec": {"tolerations": [{"key": "team", "value": "${{ matrix.word }}"}]}}
    world = World().queue("a").waiting("a", "sweep", task=task, matrix={"word": ["hidden-word"]}).settle()
    (record,) = records_of(world)
    assert record.runs[0].asked.pods[0].rules.tolerations
    assert b"hidden" not in to_yaml(dump(record))


def test_the_note_is_small():
    record = World().queue("a").finished("a", "x", timeLimit="1h").record("x")
    assert len(to_yaml(dump(record))) - len(to_yaml(dump(replace(record, runs=())))) < 250


def test_neither_an_upgrade_nor_a_change_of_the_queue_rewrites_a_record():
    world = World().queue("a").finished("a", "done").running("a", "runs", gpus=8).waiting("a", "waits").settle()
    noted = records_of(world)
    world.queue("a", defaultTimeLimit="90d").advance(HOUR)
    assert [each.runs for each in records_of(world)] == [each.runs for each in noted]

    world.store.record(Changes(jobs={each.id: replace(each, runs=()) for each in records_of(world)}))
    old = records_of(world)
    assert records_of(world.advance(HOUR)) == old and not any(each.runs for each in old)


def test_a_dependency_that_is_added_after_the_start_is_not_noted():
    world = World().queue("a").finished("a", "early").running("a", "x")
    before = world.record("x").runs
    assert world.edit("x", after=["early"]).settle().record("x").runs == before
