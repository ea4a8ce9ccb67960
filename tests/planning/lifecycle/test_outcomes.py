"""Every way in which a workload ends gives one true outcome, and no second start."""

import pytest

from reconciler.model.objects import BATCH_JOB, NAMESPACE, Ref, ref_of
from reconciler.model.phases import Cause, Phase
from reconciler.model.times import DAY, HOUR
from tests.support.site import GPU
from tests.support.trees import native
from tests.support.world import World


def outcome(world, name="train"):
    return world.phase(name), world.record(name).reason


@pytest.mark.parametrize(("fails", "kept"), [(False, HOUR), (True, 3 * DAY)])
def test_a_workload_is_kept_for_a_while_and_its_record_for_good(fails, kept):
    world = World().queue("a").finished("a", "train", fails=fails)
    record = world.record("train")
    assert world.advance(kept - 1).workload("train")
    assert world.advance(1).workload("train") is None
    assert (world.advance(DAY).record("train"), world.started) == (record, [("train", 1)])


def test_a_job_that_ends_while_the_reconciler_is_down_is_charged_until_its_end():
    world = World().queue("a").running("a", "train", gpus=4, runtime="2h").sleep(DAY).settle()
    assert world.phase("train") is Phase.SUCCEEDED
    assert world.record("train").attempts[0].resource_hours == {GPU: 8}


def test_a_job_that_ends_and_expires_while_the_reconciler_is_down_has_succeeded():
    manifest = native()
    manifest["spec"]["ttlSecondsAfterFinished"] = 0
    world = World().queue("a").write("train", manifest).settle().sleep(DAY).settle()
    assert (world.phase("train"), world.workload("train")) == (Phase.SUCCEEDED, None)
    assert world.started == [("train", 1)]


@pytest.mark.parametrize("change", [{"state": "stopped"}, {"run": 2}])
def test_a_change_that_comes_after_the_end_does_not_rewrite_it(change):
    world = World().queue("a").running("a", "train", runtime="1h").sleep(2 * HOUR)
    assert world.edit("train", **change).settle().record("train").attempts[0].outcome is Phase.SUCCEEDED


@pytest.mark.parametrize("propagation", ["Background", "Foreground"])
def test_a_job_deleted_by_hand_is_terminated_and_frees_its_room(propagation):
    world = World().queue("a", max=1).running("a", "train").waiting("a", "next")
    world.delete("train", propagation).settle()
    assert outcome(world) == (Phase.TERMINATED, Cause.DELETED)
    assert world.started == [("train", 1), ("next", 1)]


@pytest.mark.parametrize(("fails", "phase"), [(False, Phase.SUCCEEDED), (True, Phase.FAILED)])
def test_pods_that_ended_after_a_plain_delete_give_the_outcome(fails, phase):
    world = World().queue("a").running("a", "train", runtime="1h", fails=fails)
    assert world.delete("train").sleep(DAY).settle().phase("train") is phase


def test_a_job_in_a_deleted_namespace_is_terminated():
    world = World().queue("a").running("a", "train")
    world.api.delete(Ref(NAMESPACE, "", "ml"), "Background")
    assert outcome(world.advance(HOUR)) == (Phase.TERMINATED, Cause.DELETED)
    assert world.started == [("train", 1)]


def test_a_job_that_goes_unseen_is_lost_and_not_repeated():
    world = World().queue("a").running("a", "train")
    world.api.patch(ref_of(BATCH_JOB, world.workload("train")), {"metadata": {"finalizers": None}})
    world.delete("train").sleep(HOUR).advance(DAY)
    assert (outcome(world), world.started) == ((Phase.LOST, Cause.VANISHED), [("train", 1)])


def test_a_late_copy_of_an_attempt_that_has_ended_is_stopped_and_changes_no_record():
    world = World().queue("a").running("a", "train", runtime="1h")
    copy = world.workload("train")
    record = world.advance(DAY).record("train")
    world.api.create(BATCH_JOB, copy)
    assert world.advance(60).workload("train") is None
    assert world.record("train") == record


def test_a_job_that_started_just_before_a_crash_is_recorded_from_its_workload():
    world = World().queue("a").waiting("a", "train")
    world.reconciler.reconcile()
    assert world.restart().record("train") is None
    assert (world.settle().phase("train"), world.started) == (Phase.RUNNING, [("train", 1)])
