"""A workload gets one Event for its start and one for its stop, however fast they come and whoever leads."""

from reconciler.cluster.api import Query
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.objects import BATCH_JOB, EVENT
from reconciler.service.subscribers import events
from tests.service.subscribers.process import Process, contended
from tests.support.submissions import batch
from tests.support.world import World, pass_time

ADMITTED = ("train", "Normal", "Admitted", "Admitted by queue a: run 1, attempt 1")


def test_a_job_that_has_ended_by_the_next_pass_is_still_admitted():
    world = World().queue("a").waiting("a", "train", runtime="1s")
    process = Process(world).passes()
    pass_time(world.api, world.clock, 60)
    assert process.passes().events() == [ADMITTED]
    assert world.phase("train") == "Succeeded"


def test_a_job_that_is_stopped_at_once_gets_both_events():
    world = World().queue("a").waiting("a", "train")
    process = Process(world).passes()
    world.edit("train", state="stopped")
    assert process.passes(4).events() == [ADMITTED, ("train", "Normal", "Stopped", "its spec says state: stopped")]


def test_a_victim_gets_one_warning_even_if_it_is_gone_by_the_next_pass():
    world = contended()
    process = Process(world).passes()
    pass_time(world.api, world.clock, 600)
    assert process.passes(3).events() == [
        ("owner", "Normal", "Admitted", "Admitted by queue a: run 1, attempt 1"),
        ("victim", "Warning", "Evicted", "ml/owner reclaims the guarantee of queue a"),
    ]
    assert process.scrape()["evictions_total", "b"] == 1


def test_a_stop_that_changes_no_record_gets_its_event_too():
    world = World().queue("a").running("a", "train")
    late_create = world.workload("train")
    world.edit("train", state="stopped").advance(600)
    world.api.create(BATCH_JOB, {**late_create, "status": {}})
    assert Process(world).passes(4).reasons() == [("train", "Duplicate")]


def test_what_no_step_of_ours_caused_gets_no_event():
    world = World().queue("a").running("a", "fails", runtime="1m", fails=True)
    SimulatedApi.create(world.api, BATCH_JOB, batch("never-suspended", suspend=False))
    pass_time(world.api, world.clock, 120)
    assert Process(world).passes(3).events() == []
    assert (world.phase("fails"), world.phase("never-suspended")) == ("Failed", "Running")


def test_records_that_are_rebuilt_repeat_no_event_and_no_count():
    world = contended()
    first = Process(world).passes()
    pass_time(world.api, world.clock, 600)
    expected = first.passes(3).events()

    world.store.drop_unpushed()
    assert world.phase("victim") == "Running"
    assert first.passes(2).events() == expected
    assert first.scrape()["evictions_total", "b"] == first.scrape()["wait_seconds_count", "a"] == 1

    successor = Process(world.restart()).passes(2)
    assert (world.phase("owner"), successor.events()) == ("Running", expected)
    assert successor.scrape()["evictions_total", "b"] == 0
    assert ("wait_seconds_count", "a") not in successor.scrape()


def test_a_start_is_reported_although_the_records_are_replaced_before_they_show_it():
    world = World().queue("a").waiting("a", "train")
    process = Process(world).passes()
    world.store.drop_unpushed()
    assert process.passes().events() == [ADMITTED]


def test_a_step_that_is_reported_in_the_pass_that_sees_its_effect_gets_one_event():
    """That is how a slow cluster of several answers."""
    world = contended()
    process, stopping = Process(world), world.reconciler.reconcile()
    process.subscribers.notify(world.reconciler.reconcile()._replace(applied=stopping.applied), 0)
    assert process.passes(2).reasons().count(("victim", "Evicted")) == 1


def test_a_burst_of_starts_defers_its_events_and_drops_those_beyond_the_backlog(monkeypatch):
    monkeypatch.setattr(events, "BACKLOG", 5)
    world = World().queue("a").waiting("a", count=20)
    found = Process(world).passes(2).scrape()
    assert (len(world.started), found["events_deferred",], found["events_total", "dropped"]) == (8, 5, 3)
    assert world.api.list(Query(EVENT)).items == []


def test_a_simulated_run_writes_no_event():
    assert Process(World().queue("a").waiting("a"), simulated=True).passes(3).events() == []
