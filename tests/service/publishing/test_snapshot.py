"""The snapshot on the status branch: what it gives offline, when it makes a commit, and what it leaves out."""

import random

import pytest

from reconciler.analysis.forecast import forecast
from reconciler.cluster.api import Rejected
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.git.status.snapshots import BadSnapshot
from reconciler.model.objects import BATCH_JOB, NODE, POD, Ref
from reconciler.model.times import DAY, HOUR, MINUTE
from tests.support.repos import git
from tests.support.site import GPU, job, queue

MARKER = "marker-7f3a"


def foreign_pod(name, gpus=1):
    container = {"name": "c", "image": name, "args": [name], "env": [{"name": "A", "value": name}]}
    spec = {"nodeName": "n1", "containers": [{**container, "resources": {"limits": {GPU: str(gpus)}}}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"}, "spec": spec}


def foreign_job(name, namespace):
    pod = {"restartPolicy": "Never", "containers": [{"name": "c", "image": "x"}]}
    metadata, spec = {"name": name, "namespace": namespace}, {"suspend": True, "template": {"spec": pod}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def assert_offline_is_live(world):
    offline, live = forecast(world.offline().decision), world.plan()
    assert (offline.jobs, offline.estimates, offline.queues) == (live.jobs, live.estimates, live.queues)


@pytest.mark.parametrize("seed", range(2))
def test_the_stored_snapshot_gives_the_plan_that_the_cluster_would(world, seed):
    dice = random.Random(seed)
    world.api.create(POD, foreign_pod("other"))
    world.queue("a", min=8).queue("b", max=12).settle()
    for _ in range(5):
        runtime, limit = f"{dice.randint(5, 90)}m", dice.choice(["1h", "2h"])
        shape = {"gpus": dice.choice([1, 4, 8]), "count": 2, "fails": dice.random() < 0.3}
        world.waiting(dice.choice("ab"), runtime=runtime, timeLimit=limit, retries=1, **shape)
        assert_offline_is_live(world)
        assert_offline_is_live(world.advance(dice.randint(1, 30) * MINUTE))


def test_a_taken_name_counts_offline(world):
    SimulatedApi.create(world.queue("a").running("a").api, BATCH_JOB, foreign_job("train", "ml"))
    assert_offline_is_live(world.waiting("a", "train").settle())
    assert world.offline().decision.plan.jobs["ml/train"].reason == "NameConflict"


def test_a_refusal_counts_offline_and_trying_again_makes_no_commit(world, monkeypatch):
    def refuse(*_, **__):
        raise Rejected(403, "not allowed")

    world.queue("a").running("a").waiting("a", "train")
    monkeypatch.setattr(world.api, "create", refuse)
    world.reconciler.reconcile()
    tip = world.settle().tip()
    world.clock.now += HOUR
    assert world.reconciler.reconcile().applied.failures
    world.reconciler.publish()
    assert world.tip() == tip
    assert world.offline().decision.plan.jobs["ml/train"].reason == "Refused"


def test_an_unanswered_create_is_charged_offline_and_its_age_makes_no_commit(world):
    world.queue("a", max=8).waiting("a", gpus=8, count=2).api.silent = True
    tips = []
    for _ in range(3):
        world.clock.now += MINUTE
        world.reconciler.reconcile()
        world.reconciler.publish()
        tips.append(world.tip())
    assert tips[1] == tips[2]
    assert_offline_is_live(world)


def test_time_a_restart_and_cleaning_up_make_no_commit(world):
    world.queue("a", max=8).finished("a", "done").running("a", gpus=8).waiting("a").settle()
    tip = world.tip()
    world.advance(DAY).restart().settle()
    assert (world.workload("done"), world.tip()) == (None, tip)


def test_foreign_pods_wait_for_the_snapshot_delay_and_a_lost_node_does_not(world):
    def published():
        before = world.tip()
        world.reconciler.reconcile()
        world.reconciler.publish(snapshot_delay=5 * MINUTE)
        return world.tip() != before

    world.queue("a").settle().api.create(POD, foreign_pod("other"))
    assert not published()
    world.clock.now += 5 * MINUTE
    assert published()
    world.api.patch(Ref(NODE, "", "n0"), {"spec": {"unschedulable": True}})
    assert published()
    assert [node.usable for node in world.offline().decision.context.snapshot.nodes] == [False, True]


def test_one_more_job_rewrites_one_file_of_workloads(world):
    world.queue("a").running("a", count=15)
    before = world.tip()
    changed = world.running("a").remote.git("diff", "--name-only", before, "status", "--", "snapshot").split()
    assert [path.split("/")[1] for path in changed] == ["header.json", "workloads"]


def test_an_old_snapshot_does_not_say_that_a_start_timed_out(world):
    world.queue("a").waiting("a", "train", timeLimit="2d")
    for _ in range(2):
        world.reconciler.reconcile()
    world.reconciler.publish()
    world.clock.now += DAY
    decision, age = world.offline()
    row = decision.plan.jobs["ml/train"]
    assert (row.phase, row.action, age.seconds) == ("Starting", "none", DAY)


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: next(folder.glob("workloads/*")).unlink(),
        lambda folder: next(folder.glob("nodes/*")).write_text("{"),
        lambda folder: (folder / "header.json").write_text("[]"),
        lambda folder: (folder / "header.json").unlink(),
        lambda folder: (folder / "stray").write_text("?"),
    ],
    ids=["lost file", "bad file", "bad header", "lost header", "stray file"],
)
def test_a_damaged_snapshot_is_an_error_for_readers_and_is_written_anew(world, damage):
    world.queue("a").running("a", "train")
    work = world.remote.work
    git(work, "fetch", "origin", "status")
    git(work, "switch", "status")
    damage(work / "snapshot")
    git(work, "add", "--all")
    git(work, "commit", "--message", "Damage")
    git(work, "push", "origin", "status")
    with pytest.raises(BadSnapshot, match="status:snapshot"):
        world.offline()
    assert_offline_is_live(world.restart().settle())
    assert world.started == [("train", 1)]


def test_no_secret_and_no_foreign_name_reaches_a_status_commit(site):
    site.kube.add_node("n1")
    site.kube.patch(NODE, "", "n1", {"metadata": {"annotations": {"note": MARKER}}})
    site.kube.add_namespace("ml")
    foreign = foreign_pod(MARKER, gpus=3)
    foreign["metadata"] |= {"namespace": "ml", "labels": {"app": MARKER}}
    site.kube.create(POD, foreign)
    site.kube.create(BATCH_JOB, foreign_job(MARKER, "ml"))
    secrets = {"task": {"env": {"TOKEN": MARKER}, "args": [MARKER]}, "metadata": {"annotations": {"note": MARKER}}}
    site.push(queue(), job("first", 4, timeLimit="1h", **secrets), job("second", 4, **secrets))
    site.settle(first="Running", second="Queued")

    waiting = site.records()["second"]
    assert (waiting["reason"], waiting["position"]) == ("NoCapacity", 1)
    assert waiting["expectedStart"]
    history = site.remote.git("log", "--patch", "--text", "status")
    assert "snapshot/foreign/" in history
    assert "snapshot/workloads/" in history
    assert MARKER not in history
