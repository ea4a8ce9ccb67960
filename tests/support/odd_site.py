"""A repository with the cases that the rich one lacks: odd nodes, two clusters, and lists of several pages."""

import time
from dataclasses import replace
from random import Random

from reconciler.model.money import PriceList
from reconciler.model.objects import POD
from reconciler.model.phases import Phase
from reconciler.model.quantities import UNIT
from reconciler.model.records import Attempt, Record, Stage
from reconciler.model.reservations import DRAIN_ANNOTATION
from reconciler.model.times import DAY, HOUR, MINUTE, format_instant
from tests.support import site
from tests.support.flavors import flavor, typed_node
from tests.support.rich_site import RACK, VALUE
from tests.support.site import GPU
from tests.support.stories import Story

GRID = "ml/grid"
"""A matrix of 120 trials, of which 110 have ended with a result."""


def make_odd_site(path):
    now = int(time.time())
    story = Story(path, _east(), now - HOUR)
    try:
        story.context("west", nodes=(4,))
        story.api.create(POD, _foreign_pod())
        story.commit(_specs(now)).advance(MINUTE)
        story.nodes.silence("g1")
        story.advance(20 * MINUTE)
        _end_trials(story.store.jobs, now)
        story.publish(_history(now))
    finally:
        story.close()
    return path


def _east():
    nodes = [typed_node(f"g{number}", "h100", **{RACK: f"r{1 + number // 10}"}) for number in range(105)]
    nodes[2]["spec"]["unschedulable"] = True
    return [*nodes, typed_node("loose", "h100"), typed_node("plain.example.com", "none", gpus=0)]


def _foreign_pod():
    container = {"name": "c", "image": "x", "resources": {"requests": {GPU: "2"}}}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "theirs", "namespace": "default"}}
    return pod | {"spec": {"nodeName": "g0", "containers": [container]}, "status": {"phase": "Running"}}


def _specs(now):
    def on(node, name, gpus, **task):
        """A job, with a queue of its own that keeps it on the node."""
        queue = site.queue(f"for-{name}", cluster="east", nodeSelector={"kubernetes.io/hostname": node})
        return queue, site.job(name, gpus, task, site.scripted("9d"), queue=f"for-{name}", timeLimit="9h")

    drain = site.document("Reservation", "drain-g3", nodes=["g3"], cluster="east", evict=False)
    drain["spec"]["from"] = format_instant(now - DAY)
    drain["metadata"]["annotations"] = {DRAIN_ANNOTATION: "true"}
    matrix = {
        "lr": ["1e-4", "0.003", "0.1"],
        "layers": [4, 8, 12, 16],
        "optimizer": [VALUE, "sgd"],
        "seed": [*range(5)],
    }
    documents = (
        site.cluster("east"),
        site.cluster("west", context="west"),
        flavor("h100", topologyLevels=[RACK]),
        site.queue("a", cluster="east"),
        site.queue("b", cluster="west"),
        drain,
        *on("g0", "beside", 4),
        *on("g1", "stranded", 8),
        *on("plain.example.com", "prepare", 0, resources={"cpu": 6}),
        site.job("far", 3, None, site.scripted("9d"), queue="b"),
        site.job("grid", matrix=matrix, state="held"),
    )
    return {f"{each['metadata']['name']}.yaml": each for each in documents}


def _end_trials(jobs, now):
    dice = Random(0)
    for number, job_id in enumerate(sorted(each for each in jobs if jobs[each].parent == GRID)[5:-5]):
        start, result = now - 50 * MINUTE + number, {"loss": round(dice.random(), 2), "steps": dice.randrange(10**5)}
        attempt = Attempt(1, 1, "a", start, end=start + 600, requests={GPU: UNIT}, result=result)
        phase = Phase.FAILED if number == 7 else Phase.SUCCEEDED
        jobs[job_id] = replace(jobs[job_id], phase=phase, reason="", message="", attempts=(attempt,))


def _history(now):
    """Jobs over three months that cross midnights, change their queue, or have no price. One queue is gone."""
    dice, prices = Random(1), PriceList({GPU: 1.37})
    for number in range(60):
        start, queue = now - (number + 3) * 3 * DAY // 2 - dice.randrange(DAY), ("a", "b", "gone")[number % 3]
        attempt = Attempt(1, 1, queue, start, end=start + dice.randrange(HOUR, 3 * DAY), requests={GPU: 3 * UNIT})
        earlier = (Stage(start + 100, "a", {GPU: UNIT}),) if number % 6 == 1 else ()
        attempt = replace(attempt, prices=None if queue == "gone" or number == 3 else prices, earlier=earlier)
        yield Record(f"ml/old-{number}", Phase.SUCCEEDED, 1, queue, start - number * MINUTE, attempts=(attempt,))
