"""What passes show in the metrics and in Events, and that the example alerts can fire."""

import re
from collections import Counter

import pytest
import yaml

from reconciler.cluster.api import Query
from reconciler.cluster.execute import events
from reconciler.model.objects import EVENT
from reconciler.service.daemon.metrics import Metrics
from reconciler.service.daemon.workers import Workers
from tests.service.daemon.probing import samples
from tests.support import ROOT
from tests.support.site import GPU
from tests.support.world import World

RULES = yaml.safe_load((ROOT / "deploy/alerts.yaml").read_text())["groups"][0]["rules"]


def scraped(world, passes=1):
    metrics, reconciler = Metrics(Workers(), world.clock), world.reconciler
    metrics.lead(True)
    for _ in range(passes):
        metrics.passed(reconciler.reconcile(), world.store.records(), reconciler.fleet.snapshot(), 0.5)
    return metrics


def contended():
    return World().queue("a", min=8, max=8).queue("b").running("b", "victim", gpus=8).waiting("a", "owner", gpus=8)


def test_use_limits_and_waits_are_given_by_queue():
    world = World().queue("a", min=2, max=4).running("a", gpus=4).waiting("a", count=3).settle().advance(600)
    found = samples(scraped(world).text().decode())
    assert [found[f"queue_{each}", "a", GPU] for each in ("min", "used", "max")] == [2, 4, 4]
    assert found["queue_waiting_jobs", "a", "QuotaExceeded"] == 3
    assert found["queue_longest_wait_seconds", "a"] == 600


def test_an_eviction_counts_once_against_the_victims_queue():
    found = samples(scraped(contended(), passes=3).text().decode())
    assert (found["evictions_total", "a"], found["evictions_total", "b"]) == (0, 1)


def test_no_label_comes_from_a_job():
    world = World().queue("a", max=1).waiting("a", "private", count=3).waiting("mistyped", "private-too")
    assert not re.search(b"private|mistyped", scraped(world, passes=2).text())


def test_a_process_that_loses_the_lead_says_no_more_of_queues():
    metrics = scraped(contended())
    metrics.lead(False)
    found = samples(metrics.text().decode())
    assert found["leader",] == 0
    assert not [key for key in found if key[0].startswith(("queue_", "cluster_", "push_", "snapshot_"))]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_each_alert_names_metrics_that_exist_and_is_documented(rule):
    served = {key[0] for key in samples(scraped(contended()).text().decode())}
    named = set(re.findall(r"reconciler_(\w+)", rule["expr"]))
    assert named
    assert named <= served
    assert rule["alert"] in (ROOT / "docs/operations.md").read_text()


def noted(world, passes):
    fates, fleet = Counter(), world.reconciler.fleet
    backlog = events.Events(lambda fate: fates.update([fate]))
    for _ in range(passes):
        done = world.reconciler.reconcile().applied.done
        backlog.note(done, fleet.snapshot().workloads, fleet.clusters(), world.clock())
    return backlog, fates


def test_a_burst_of_starts_defers_its_events_and_drops_those_beyond_the_backlog(monkeypatch):
    monkeypatch.setattr(events, "BACKLOG", 5)
    world = World().queue("a").waiting("a", count=20)
    backlog, fates = noted(world, passes=2)
    assert (len(world.started), len(backlog), fates) == (8, 5, {"dropped": 3})
    assert world.api.list(Query(EVENT)).items == []


def test_a_victim_gets_one_event():
    backlog, _ = noted(contended(), passes=2)
    assert len(backlog) == 1
