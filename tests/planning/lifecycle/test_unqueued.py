"""Whatever has a queue's label is charged and recorded, also if it never waited in that queue."""

import pytest

from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.commands.usage import measure
from reconciler.model.objects import BATCH_JOB, NAMESPACE, POD, QUEUE_LABEL, Ref
from reconciler.model.phases import Cause, Phase, Reason
from reconciler.model.records import Status
from reconciler.model.times import DAY, HOUR, MINUTE
from reconciler.reports.status.records import status_json
from reconciler.workloads.registry import kind_of
from tests.support import kinds
from tests.support.site import GPU, scripted
from tests.support.statuses import exit_pod, pods, set_condition
from tests.support.submissions import batch
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("reuse_checked")


@pytest.fixture
def world():
    world = World(nodes=(8, 8)).queue("a", max=8, preemptLowerPriority=True)
    world.api.create(NAMESPACE, {"metadata": {"name": "ml"}})
    return world.settle()


def create(world, manifest):
    manifest["metadata"]["namespace"] = "ml"
    return SimulatedApi.create(world.api, kind_of(manifest), manifest)


def suspend(world, name, value):
    world.api.patch(Ref(BATCH_JOB, "ml", name), {"spec": {"suspend": value}})
    return world


def gpus_in_use(world):
    """What admission and the metrics go by, which must be what `status` and the dashboard go by."""
    (planned,) = world.plan().queues
    (shown,) = status_json(Status(world.store.records(), []))["queues"]
    assert planned.used.get(GPU, 0) == int(shown["used"].get(GPU, 0)) * 1000
    return int(shown["used"].get(GPU, 0))


def hours(world, name, by="queue"):
    usage = measure([world.record(name)], by, None, world.clock.now, world.clock.now)
    return {each.key: each.amounts[GPU] / 1000 / HOUR for each in usage.subtotals}


def spent(world):
    return world.store.records().queues["a"].past.spent["year"].amounts[GPU] / 1000 / HOUR


@pytest.mark.parametrize("kind", ["batch", "pod", "pytorch", "jobset", "volcano"])
@pytest.mark.parametrize(("fails", "phase"), [(False, Phase.SUCCEEDED), (True, Phase.FAILED)])
def test_a_workload_that_was_not_suspended_is_charged_and_recorded(world, kind, fails, phase):
    manifest = kinds.manifest(kind, scripted("3h", fails)["annotations"])
    manifest["metadata"]["labels"]["project"] = "atlas"
    create(world, manifest)
    assert (world.advance(HOUR).phase(kind), gpus_in_use(world)) == (Phase.RUNNING, 2)
    assert world.waiting("a", "large", gpus=7).settle().record("large").reason == Reason.QUOTA_EXCEEDED
    world.remove("large").restart().advance(DAY)
    assert (world.phase(kind), gpus_in_use(world), spent(world)) == (phase, 0, 6)
    assert hours(world, kind, "label:project") == {"atlas": 6}
    assert not world.api.get(Ref(kind_of(manifest), "ml", kind))["metadata"].get("finalizers")


def test_it_is_never_stopped(world):
    world.queue("a", max=8, preemptLowerPriority=True, maxTimeLimit="1h")
    create(world, batch("mine", suspend=False, simulate_runtime="2d", time_limit="10m"))
    create(world, batch("unplaceable", gpus=9, suspend=False))
    world.waiting("a", "urgent", priority="high").advance(DAY)
    assert [world.phase(name) for name in ("mine", "unplaceable", "urgent")] == ["Running", "Starting", "Queued"]
    assert not world.workload("unplaceable")["spec"]["suspend"]


def test_one_that_ran_and_ended_between_two_passes_is_recorded_once(world):
    create(world, batch("mine", suspend=False, simulate_result="failed"))
    world.sleep(DAY).advance(DAY).restart().advance(DAY)
    assert (world.phase("mine"), hours(world, "mine"), spent(world)) == (Phase.FAILED, {"a": 8}, 8)
    assert "failed with exit code 1" in world.record("mine").message


def test_one_that_deletes_itself_when_it_ends_has_its_true_outcome(world):
    manifest = batch("mine", suspend=False)
    manifest["spec"]["ttlSecondsAfterFinished"] = 0
    create(world, manifest)
    world.advance(MINUTE).sleep(DAY).settle()
    assert (world.phase("mine"), world.workload("mine"), hours(world, "mine")) == (Phase.SUCCEEDED, None, {"a": 8})


def test_one_that_is_deleted_while_it_runs_is_terminated(world):
    create(world, batch("mine", suspend=False))
    world.advance(30 * MINUTE).delete("mine").advance(HOUR)
    assert (world.record("mine").reason, world.workload("mine"), pods(world)) == (Cause.DELETED, None, [])


def test_one_that_is_resumed_by_hand_is_charged_from_then_and_not_for_its_wait(world):
    create(world, batch("mine"))
    world.edit("a", state="held").advance(DAY)
    suspend(world, "mine", False).advance(DAY)
    assert (world.phase("mine"), world.record("mine").run, hours(world, "mine")) == (Phase.SUCCEEDED, 1, {"a": 8})


@pytest.mark.parametrize("watched", [True, False])
def test_one_that_is_suspended_and_resumed_by_hand_ends_with_its_true_outcome(world, watched):
    create(world, batch("mine"))
    suspend(world.advance(30 * MINUTE), "mine", True).advance(DAY)
    suspend(world, "mine", False)
    (world if watched else world.sleep(DAY)).advance(DAY)
    assert [each.outcome for each in world.record("mine").attempts] == [Phase.TERMINATED, Phase.SUCCEEDED]


def test_a_running_job_that_is_given_the_label_is_charged_from_its_start(world):
    manifest = batch("mine", suspend=False, simulate_runtime="3h")
    labels = manifest["metadata"].pop("labels")
    create(world, manifest)
    assert gpus_in_use(world.advance(HOUR)) == 0
    world.api.patch(Ref(BATCH_JOB, "ml", "mine"), {"metadata": {"labels": labels}})
    assert (gpus_in_use(world.settle()), hours(world.advance(DAY), "mine")) == (8, {"a": 24})


def test_one_with_the_name_of_a_job_from_git_has_a_record_of_its_own_and_is_not_touched(world):
    record = world.finished("a", "train").advance(DAY).record("train")
    created = create(world, batch("train", suspend=False))
    assert gpus_in_use(world.advance(MINUTE)) == 8
    (other,) = world.store.records().live
    world.advance(DAY)
    assert (world.record("train"), world.phase(other.removeprefix("ml/"))) == (record, Phase.SUCCEEDED)
    assert world.workload("train")["metadata"]["labels"] == created["metadata"]["labels"]


def test_a_reconciler_that_only_observes_records_it_too(world):
    world.reconciler.observing = True
    create(world, batch("mine", suspend=False))
    assert gpus_in_use(world.advance(MINUTE)) == 8
    assert (world.advance(DAY).phase("mine"), hours(world, "mine")) == (Phase.SUCCEEDED, {"a": 8})


def test_the_pods_of_a_labelled_job_are_not_charged_a_second_time(world):
    manifest = batch("mine", gpus=4, suspend=False)
    manifest["spec"]["template"]["metadata"] = {"labels": {QUEUE_LABEL: "a"}}
    create(world, manifest)
    assert (gpus_in_use(world.advance(MINUTE)), list(world.store.records().live)) == (4, ["ml/mine"])


def test_a_bare_pod_that_failed_before_any_pass_saw_it_is_recorded(world):
    create(world, kinds.manifest("pod"))
    exit_pod(world.sleep(HOUR), *pods(world), code=7)
    assert (world.advance(HOUR).record("pod").message, spent(world)) == ("pod pod failed with exit code 7", 2)
    assert world.api.get(Ref(POD, "ml", "pod"))


def test_one_that_is_suspended_after_all_waits_its_turn_and_is_released(world):
    create(world, batch("mine", suspend=False))
    world.advance(30 * MINUTE).edit("a", state="held")
    suspend(world, "mine", True).advance(HOUR)
    assert (world.record("mine").reason, gpus_in_use(world)) == (Reason.QUEUE_HELD, 0)
    world.edit("a", state="open").advance(DAY)
    assert [each.outcome for each in world.record("mine").attempts] == [Phase.TERMINATED, Phase.SUCCEEDED]
    assert (world.record("mine").run, spent(world)) == (1, 12)


def test_one_whose_pods_were_last_seen_stopping_is_charged_only_until_they_went(world):
    create(world, batch("mine", suspend=False, simulate_runtime="30d"))
    set_condition(world.advance(HOUR), "mine", "FailureTarget")
    assert world.settle().phase("mine") is Phase.STOPPING
    exit_pod(world, *pods(world), code=143)
    set_condition(world, "mine", "Failed")
    assert hours(world.sleep(DAY).settle(), "mine") == {"a": 8}
