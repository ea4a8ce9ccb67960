"""Where `resume` meets a manifest's own deadline, helpers, gangs, adoption, reservations and lost records."""

import pytest

from reconciler.model.phases import Phase
from reconciler.model.times import HOUR, format_instant
from reconciler.service.records.store import RecordStore
from tests.support import site
from tests.support.adoption import create, exported, plain
from tests.support.statuses import exit_pod, pods, report
from tests.support.world import START, World

FOR_AN_HOUR = {"totalTime": "1h"}


def reasons(world):
    return [each.reason for each in world.record("train").attempts]


def exited(world, code):
    return {"terminated": {"exitCode": code, "reason": "Error", "finishedAt": format_instant(world.clock.now)}}


def reach_its_own_deadline(world):
    """Fail the Job as its controller does, which the simulated one does not."""
    now = format_instant(world.clock.now)
    condition = {"type": "Failed", "status": "True", "reason": "DeadlineExceeded", "lastTransitionTime": now}
    job = world.workload("train")
    world.api._store.put(job | {"status": job["status"] | {"conditions": [condition]}})
    return world


def test_it_resumes_when_kubernetes_is_the_first_to_enforce_its_deadline():
    manifest = site.native("train", {"annotations": {"reconciler.gitops/resume": "1h"}}, activeDeadlineSeconds=100)
    world = reach_its_own_deadline(World().queue("a").write("train", manifest).advance(99)).advance(70)
    assert (world.phase("train"), reasons(world)) == (Phase.RUNNING, ["TimeLimit", ""])


def test_one_that_had_ended_before_its_adoption_is_not_started_again():
    world = World().queue("a").settle()
    live = create(world.api, plain())
    exit_pod(world, pods(world.advance(60))[0], 75)
    world.advance(HOUR).write("train", exported(live, resume="7d")).advance(HOUR)
    assert (world.phase("train"), world.started) == (Phase.FAILED, [])


def test_it_resumes_if_it_has_asked_to_and_a_helper_keeps_its_pod_until_the_limit():
    task = {"podTemplate": {"spec": {"containers": [{"name": "main"}, {"name": "helper", "image": "x"}]}}}
    world = World().queue("a").running("a", "train", task=task, timeLimit="100s", resume=FOR_AN_HOUR).advance(90)
    statuses = [{"name": "helper", "state": {"running": {}}}, {"name": "main", "state": exited(world, 75)}]
    report(world, pods(world)[0], containerStatuses=statuses)
    assert (world.advance(60).phase("train"), reasons(world)) == (Phase.RUNNING, ["TimeLimit", ""])


@pytest.mark.parametrize(("later", "reason"), [(2, "PodDeleted"), (0, "BackoffLimitExceeded")])
def test_a_gang_resumes_if_its_pods_fail_only_after_one_was_deleted_by_hand(later, reason):
    world = World().queue("a").running("a", "train", task={"replicas": 2}, resume=FOR_AN_HOUR).advance(60)
    deleted, peer = pods(world)
    metadata = deleted["metadata"] | {"deletionTimestamp": format_instant(world.clock.now + 30), "finalizers": ["test"]}
    status = {"phase": "Failed", "containerStatuses": [{"name": "main", "state": exited(world, 143)}]}
    world.api._store.put(deleted | {"metadata": metadata | {"deletionGracePeriodSeconds": 30}, "status": status})
    world.clock.now += later
    exit_pod(world, peer, 1)
    record = world.settle().record("train")
    assert (record.attempts[0].reason, record.phase is Phase.FAILED) == (reason, not later)


@pytest.mark.parametrize(("before", "after"), [("30m", "20m"), ("30m", "40m"), (None, "20m")])
def test_a_new_time_limit_does_not_take_it_into_the_reservation_that_has_cut_it_short(before, after):
    window = {"from": format_instant(START + 300), "until": format_instant(START + 600), "nodes": ["n0"]}
    world = World().queue("a").write("window", site.document("Reservation", "window", evict=False, **window))
    world.running("a", "train", gpus=8, timeLimit=before, resume=FOR_AN_HOUR).edit("train", timeLimit=after)
    assert [each.end for each in world.advance(400).record("train").attempts] == [START + 300]


def test_the_time_that_it_has_used_outlasts_the_loss_of_its_record():
    world = World().queue("a").running("a", "train", timeLimit="100s", resume={"totalTime": "350s"}).advance(250)
    world.store = RecordStore(None)
    record = world.restart().advance(1000).record("train")
    assert (record.reason, record.attempts[-1].end) == ("TimeLimit", START + 350)
