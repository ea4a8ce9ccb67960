"""A drained node is empty at the time that `drain` gave, and short jobs use it until then."""

import json
import random
from types import SimpleNamespace

import pytest

from reconciler.cluster.api import Query
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.commands.drain import edits
from reconciler.git.status.snapshots import Dated
from reconciler.model.objects import BATCH_JOB, NAMESPACE, NODE, POD, PREFIX, Ref
from reconciler.model.phases import Cause, Phase, Reason
from reconciler.model.sessions import SESSION_LABEL
from reconciler.model.times import HOUR, MINUTE
from tests.support import kinds
from tests.support.places import labelled
from tests.support.reservations import reserve
from tests.support.site import GPU, native, scripted
from tests.support.submissions import batch
from tests.support.world import World


@pytest.fixture
def drain(monkeypatch):
    """Makes the change of `drain` in a World, with no Git between them. Returns it with what is said of the nodes."""

    def drain(world, *nodes, by=None):
        now, records = world.clock.now, world.store.records()
        monkeypatch.setattr(edits, "stored_snapshot", lambda _: Dated(world.reconciler.fleet.snapshot(), now))
        specs = world.reconciler.source.specs(records)
        base = SimpleNamespace(specs=specs, records=records, now=now, store=None, simulated=True, read=lambda _: None)
        base.absence = None
        change, occupancy = edits.drain(nodes, by and edits.Deadline.parse(by), base)
        world.files.update({path: content.decode() for path, content in change.files.items()})
        return change, occupancy.nodes

    return drain


def cluster(count=3):
    world = World([labelled(f"n{index}") for index in range(count)]).queue("a", min=8)
    world.api.create(NAMESPACE, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml"}})
    return world


def pods_on(world, node):
    pods = world.api.list(Query(POD)).items
    live = (pod for pod in pods if pod["status"]["phase"] in ("Pending", "Running"))
    return [pod["metadata"]["name"] for pod in live if pod["spec"].get("nodeName") == node]


def cordon(world, node):
    world.api.patch(Ref(NODE, "", node), {"spec": {"unschedulable": True}})


def submit(world, kind, **annotations):
    manifest = kinds.manifest(kind, {PREFIX + "simulate-runtime": "9h", **annotations})
    manifest["metadata"]["namespace"] = "ml"
    (manifest["spec"].setdefault("runPolicy", {}) if kind == "mpi2" else manifest["spec"])["suspend"] = True
    SimulatedApi.create(world.api, kinds.kind_named(kind), manifest)


def add_random_job(world, rng, name):
    minutes, limit = rng.choice([5, 20, 50, 170, 900]), rng.choice([None, 10, 30, 60, 200, 400])
    gpus, how = rng.choice([1, 2, 4, 8]), rng.random()
    if how < 0.2:
        stated = {"time_limit": f"{limit}m"} if limit else {}
        SimulatedApi.create(world.api, BATCH_JOB, batch(name, gpus, simulate_runtime=f"{minutes}m", **stated))
        return
    spec = {"timeLimit": f"{limit}m"} if limit else {}
    if how < 0.3:
        spec["preemptible"] = False
    elif how < 0.45 and limit:
        spec["resume"] = {"totalTime": "1d"}
    task = {"replicas": rng.choice([1, 1, 2]) if how >= 0.3 else 1}
    if grace := rng.choice([0, 120, 900]):
        task["podTemplate"] = {"spec": {"terminationGracePeriodSeconds": grace}}
    world.waiting("a", name, gpus=gpus, runtime=f"{minutes}m", task=task, **spec)


def play(seed, drain):
    """Drain n0 amid random jobs, and check the promise. Returns whether a time was given."""
    rng, world = random.Random(seed), cluster()
    for index in range(6):
        add_random_job(world, rng, f"early-{index}")
    world.advance(rng.randrange(1, 40 * MINUTE))
    by = rng.choice([None, "now", "7m", "1h", "3h", "3h"])
    _, (use,) = drain(world, "n0", by=by)
    if use.free_at is None:
        assert any(job.limit_ends is None and (by is None or not job.preemptible) for job in use.jobs)
        return False
    start, named = world.clock.now, {job.id for job in use.jobs if job.evicted_at is not None}
    if by and all(job.preemptible for job in use.jobs):
        assert use.free_at <= max(start, use.maintenance.start) + 900
    for index in range(4):
        add_random_job(world, rng, f"late-{index}")
        world.advance((use.free_at - start) // 5)
    world.advance(use.free_at - world.clock.now)
    for _ in range(3):
        assert pods_on(world, "n0") == []
        world.advance(25 * MINUTE)
    records = filter(None, (world.record(f"{when}-{index}") for when in ("early", "late") for index in range(6)))
    attempts = [(record.id, attempt) for record in records for attempt in record.attempts]
    assert {job_id for job_id, each in attempts if each.reason == Cause.EVICTED and not each.evicted_by} <= named
    return True


def test_the_node_is_empty_at_the_time_given_and_only_the_jobs_named_are_evicted(drain):
    assert sum(play(seed, drain) for seed in range(3)) >= 2


@pytest.mark.long
def test_the_promise_holds_for_many_workloads(drain):
    assert sum(play(seed, drain) for seed in range(3, 210)) >= 120


def test_short_jobs_use_the_node_while_they_can_end_in_time(drain):
    world = cluster(1).settle()
    drain(world, "n0", by="150m")
    world.waiting("a", "endless").waiting("a", "short", gpus=8, count=3, runtime="1h", timeLimit="1h").advance(5 * HOUR)
    assert [name for name, _ in world.started] == ["short-0", "short-1"]


def test_a_session_is_shown_as_one_and_is_gone_in_time(drain):
    world, session = cluster(1), batch("notebook", gpus=1, time_limit="4h", simulate_runtime="9h")
    session["metadata"]["labels"][SESSION_LABEL] = "true"
    SimulatedApi.create(world.api, BATCH_JOB, session)
    _, (use,) = drain(world.settle(), "n0", by="1h")
    assert [(job.origin, job.evicted_at) for job in use.jobs] == [("session", world.clock.now + HOUR)]
    assert pods_on(world.advance(use.free_at - world.clock.now), "n0") == []


@pytest.mark.parametrize("kind", ["jobset", "mpi2"])
def test_a_submitted_job_that_cannot_be_kept_off_waits_for_the_cordon(drain, kind):
    world = cluster(2).settle()
    drain(world, "n0", by="1h")
    submit(world, kind)
    row = world.advance(2 * HOUR).plan().jobs[f"ml/{kind}"]
    assert (row.reason, "cannot be kept off n0 " in row.message) == (Reason.RESERVED, True)
    cordon(world, "n0")
    assert (world.advance(MINUTE).phase(kind), pods_on(world, "n0")) == (Phase.RUNNING, [])
    assert len(world.record(kind).attempts) == 1


def test_such_a_job_starts_if_it_ends_in_time_or_the_reservation_is_no_drain(drain):
    world = cluster(2).settle()
    drain(world, "n0", by="2h")
    submit(world, "jobset", **{PREFIX + "time-limit": "1h"})
    assert world.settle().phase("jobset") is Phase.RUNNING
    world = reserve(cluster(2), "work", HOUR, nodes=["n0"]).settle()
    submit(world, "jobset")
    assert (world.settle().phase("jobset"), bool(pods_on(world, "n0"))) == (Phase.RUNNING, True)


@pytest.mark.parametrize(("by", "cordons"), [(None, True), (None, False), ("30m", True), ("30m", False)])
def test_a_job_whose_later_pods_may_come_is_named_and_only_a_cordon_keeps_them_off(drain, by, cordons):
    world = cluster(2).running("a", "first", gpus=8, runtime="10m", timeLimit="10m")
    waves = native("waves", scripted("1h"), completions=3, parallelism=1, backoffLimit=5)
    world.write("waves", json.dumps(waves)).settle().running("a", "other", gpus=7)
    assert (world.nodes_of("first"), world.nodes_of("waves")) == (["n0"], ["n1"])
    change, (use,) = drain(world, "n0", by=by)
    assert [job.id for job in use.may_come] == ["ml/waves"]
    assert ["ml/waves" in each for each in change.questions] == ([True] if by else [])
    world.advance(max(0, use.maintenance.start - world.clock.now))
    if cordons:
        cordon(world, "n0")
    # The job gets its next pod when its own node is too full for it.
    (running,) = (name for name in pods_on(world, "n1") if name.startswith("waves"))
    container = {"name": "c", "image": "x", "resources": {"requests": {GPU: "1"}}}
    metadata = {"name": "stranger", "namespace": "ml"}
    spec = {"nodeName": "n1", "containers": [container]}
    world.api.create(POD, {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    world.api.delete(Ref(POD, "ml", running), "Background")
    attempt = world.advance(15 * MINUTE).record("waves").attempts[0]
    assert (attempt.reason == Cause.EVICTED) == (bool(by) and not cordons)
    assert bool(pods_on(world, "n0")) == (not by and not cordons)
