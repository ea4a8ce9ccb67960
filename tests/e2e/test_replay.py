"""A replay of what a real control plane has left in the records."""

import time

import pytest

from reconciler.model.times import parse_instant
from tests.support.site import call, job, queue


@pytest.mark.long
def test_a_replay_gives_back_the_waits_and_the_order(site):
    site.kube.add_node("n0", 8)
    site.push(queue(gpus=4), job("first", 4, priority="high"), job("second", 4), job("last", after=["second"]))
    for name in ("first", "second", "last"):
        site.settle(**{name: "Running"})
        # Records have whole seconds, and a job of no length would show no order.
        time.sleep(1)
        site.finish(name)
    site.settle(last="Succeeded")

    done = call("simulate", site.remote.url, "--history", "--format", "json")
    for name, record in site.records().items():
        (real,), (played,) = record["attempts"], done.jobs[name]["attempts"]
        wait = parse_instant(real["start"]) - parse_instant(record["firstSeen"])
        assert abs(played["start"] - done.jobs[name]["submit"] - wait) <= 60
        assert played["end"] - played["start"] == parse_instant(real["end"]) - parse_instant(real["start"]) > 0
    first, second, last = (done.jobs[name]["attempts"][0] for name in ("first", "second", "last"))
    assert (second["start"], last["start"]) == (first["end"], second["end"])
    assert (done.json["simulated"], done.json["assumptions"], done.json["fidelity"]["withinAMinute"]) == (False, [], 3)
