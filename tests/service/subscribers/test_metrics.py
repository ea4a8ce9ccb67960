"""What passes show in the metrics, and that the example alerts can fire."""

import re

import pytest
import yaml

from tests.service.subscribers.process import Process, contended
from tests.support import ROOT
from tests.support.site import GPU
from tests.support.world import World, pass_time

RULES = yaml.safe_load((ROOT / "deploy/alerts.yaml").read_text())["groups"][0]["rules"]


def test_use_limits_and_waits_are_given_by_queue():
    world = World().queue("a", min=2, max=4).running("a", gpus=4).waiting("a", count=3).settle().advance(600)
    found = Process(world).passes().scrape()
    assert [found[f"queue_{each}", "a", GPU] for each in ("min", "used", "max")] == [2, 4, 4]
    assert found["queue_waiting_jobs", "a", "QuotaExceeded"] == 3
    assert found["queue_longest_wait_seconds", "a"] == 600


def test_an_eviction_counts_once_against_the_victims_queue():
    found = Process(contended()).passes(3).scrape()
    assert (found["evictions_total", "a"], found["evictions_total", "b"]) == (0, 1)


def test_a_wait_is_counted_for_the_first_attempt_alone():
    world = World().queue("a").waiting("a", "train", state="held", runtime="1m", fails=True, retries=1).advance(300)
    process = Process(world.edit("train", state="active")).passes()
    pass_time(world.api, world.clock, 60)
    found = process.passes(5, publish=True).scrape()
    assert len(world.started) == 2
    assert (found["wait_seconds_count", "a"], found["wait_seconds_sum", "a"]) == (1, 300)


def test_a_wait_is_that_of_its_own_run_when_the_next_is_already_queued():
    world = World().queue("a").waiting("a", "train", state="held", runtime="1m").advance(300)
    process = Process(world.edit("train", state="active")).passes()
    pass_time(world.api, world.clock, 60)
    world.edit("train", run=2)
    assert process.passes().scrape()["wait_seconds_sum", "a"] == 300


def test_no_label_comes_from_a_job():
    world = World().queue("a", max=1).waiting("a", "private", count=3).waiting("mistyped", "private-too")
    assert not re.search(b"private|mistyped", Process(world).passes(2).metrics.text())


def test_a_process_that_loses_the_lead_says_no_more_of_queues():
    process = Process(contended()).passes()
    process.metrics.set_leading(False)
    found = process.scrape()
    assert found["leader",] == 0
    assert not [key for key in found if key[0].startswith(("queue_", "cluster_", "push_", "snapshot_"))]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_each_alert_names_metrics_that_exist_and_is_documented(rule):
    served = {key[0] for key in Process(contended().edit("a", notify={"to": "chat"})).passes().scrape()}
    named = set(re.findall(r"reconciler_(\w+)", rule["expr"]))
    assert named
    assert named <= served
    assert rule["alert"] in (ROOT / "docs/operations.md").read_text()
