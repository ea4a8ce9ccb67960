"""Workloads that people create suspended, outside Git, on the simulated cluster."""

import copy

import pytest

from reconciler.cluster.api import Query
from reconciler.cluster.observe.submissions import submission_view
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model import stored
from reconciler.model.objects import BATCH_JOB, FINALIZER, KUBE_QUEUE_SUSPEND, NAMESPACE, POD, QUEUE_UNIT, Ref
from reconciler.model.phases import Phase
from reconciler.model.snapshot import Submission
from reconciler.model.times import HOUR
from reconciler.workloads.registry import adapter_for, kind_of
from tests.faults.injection import Crash
from tests.support import kinds
from tests.support.manifests import mangled
from tests.support.site import GPU
from tests.support.submissions import PYTORCH, annotated, batch
from tests.support.world import World


@pytest.fixture
def world():
    world = World().queue("a", max=8, preemptLowerPriority=True)
    world.api.create(NAMESPACE, {"metadata": {"name": "ml"}})
    return world.settle()


def submit(world, manifest):
    """Past the world's own list of what the reconciler has started."""
    created = SimulatedApi.create(world.api, kind_of(manifest), manifest)
    world.advance(1)
    return created


def by_hand(world, name, patch):
    world.api.patch(Ref(BATCH_JOB, "ml", name), patch)
    return world.advance(1)


def endings(world, name):
    return [(each.run, each.reason or each.outcome) for each in world.record(name).attempts]


def unit(world, name="bert"):
    return world.api.get(Ref(QUEUE_UNIT, "ml", f"{name}-pytorch-qu"))


def test_a_submission_takes_its_turn_among_jobs_from_git_and_is_never_deleted(world):
    world.running("a", "first", gpus=8, runtime="1h")
    created = submit(world, batch("mine"))
    world.waiting("a", "last", gpus=8).advance(HOUR)
    assert [world.phase(name) for name in ("first", "mine", "last")] == ["Succeeded", "Running", "Queued"]
    world.advance(400 * 24 * HOUR)
    assert endings(world, "mine") == [(1, "Succeeded")]
    assert world.workload("mine")["metadata"]["uid"] == created["metadata"]["uid"]
    assert not world.workload("mine")["metadata"].get("finalizers")


@pytest.mark.parametrize("finalizers", [[FINALIZER], []])
def test_a_victim_is_suspended_and_resumed_as_the_same_object(world, finalizers):
    created = submit(world, batch("mine"))
    by_hand(world, "mine", {"metadata": {"finalizers": finalizers}})
    world.running("a", "urgent", gpus=8, priority="high", runtime="1h")
    assert world.workload("mine")["spec"]["suspend"]
    world.advance(3 * HOUR)
    assert endings(world, "mine") == [(1, "Evicted"), (1, "Succeeded")]
    assert {each.uid for each in world.record("mine").attempts} == {created["metadata"]["uid"]}
    assert world.workload("mine")["spec"]["template"] == created["spec"]["template"]


def test_at_its_time_limit_a_submission_is_suspended_for_good(world):
    submit(world, batch("mine", time_limit="10m"))
    by_hand(world.advance(700), "mine", {"spec": {"suspend": False}}).advance(2 * HOUR)
    assert endings(world, "mine") == [(1, "TimeLimit")]
    assert world.workload("mine")["spec"]["suspend"]


@pytest.mark.parametrize("ahead", [0, 1])
def test_deleting_a_submission_ends_it_and_its_name_is_then_a_further_run(world, ahead):
    world.waiting("a", gpus=8, count=ahead, runtime="10m").settle()
    submit(world, batch("mine"))
    world.delete("mine").settle()
    assert (world.phase("mine"), world.record("mine").reason, world.workload("mine")) == ("Terminated", "Deleted", None)
    submit(world, batch("mine"))
    assert endings(world.advance(2 * HOUR), "mine")[-1] == (2, "Succeeded")


def test_a_submission_that_is_resumed_by_hand_while_it_waits_is_charged(world):
    world.running("a", "first", gpus=4)
    submit(world, batch("mine"))
    by_hand(world, "mine", {"spec": {"suspend": False}}).waiting("a", "next").settle()
    assert (world.phase("mine"), world.record("next").reason) == ("Starting", "QuotaExceeded")


def test_a_submission_that_is_suspended_and_resumed_by_hand_is_charged_and_never_a_victim(world):
    submit(world, batch("mine"))
    assert by_hand(world, "mine", {"spec": {"suspend": True}}).phase("mine") is Phase.TERMINATED
    world.api.patch(Ref(BATCH_JOB, "ml", "mine"), {"spec": {"suspend": False}})
    world.waiting("a", "urgent", priority="high").settle()
    assert world.phase("urgent") is Phase.QUEUED
    assert "skipped the line" in world.messages("warning")[0]


@pytest.mark.parametrize("name", ["mine", "other"])
def test_an_export_that_is_submitted_again_is_another_job(world, name):
    submit(world, batch("mine"))
    export = copy.deepcopy(world.workload("mine"))
    export["metadata"]["name"], export["spec"]["suspend"] = name, True
    submit(world.delete("mine").settle(), export)
    assert world.advance(2 * HOUR).phase(name) is Phase.SUCCEEDED


def test_a_job_from_git_neither_inherits_a_submissions_outcome_nor_deletes_it(world):
    created = submit(world, batch("mine"))
    world.advance(2 * HOUR).waiting("a", "mine").settle()
    assert "set run to 2" in world.messages("error")[0]
    assert world.edit("mine", run=2).settle().record("mine").reason == "NameConflict"
    assert world.workload("mine")["metadata"]["uid"] == created["metadata"]["uid"]
    assert world.delete("mine").settle().started == [("mine", 2)]


def test_a_job_from_git_takes_the_name_of_a_submission_that_never_ran(world):
    world.running("a", "first", gpus=8, runtime="1h")
    submit(world, annotated("bert"))
    assert world.waiting("a", "bert").advance(2 * HOUR).started == [("first", 1), ("bert", 1)]
    assert KUBE_QUEUE_SUSPEND in world.api.get(Ref(PYTORCH, "ml", "bert"))["metadata"]["annotations"]


def test_a_submission_keeps_its_place_while_its_queue_is_renamed_with_an_error(world):
    world.running("a", "first", gpus=8, runtime="1h")
    submit(world, batch("mine"))
    world.remove("a").queue("b", max=8, weight="heavy").edit("first", queue="b").settle()
    assert world.phase("mine") is Phase.QUEUED
    assert endings(world.queue("b", max=8).advance(3 * HOUR), "mine") == [(1, "Succeeded")]


def test_two_kinds_with_one_name_run_in_turn(world):
    submit(world, batch("bert", gpus=1))
    submit(world, annotated("bert"))
    assert endings(world.advance(3 * HOUR), "bert") == [(1, "Succeeded"), (2, "Succeeded")]


def test_the_drained_pod_of_a_copy_does_not_stop_the_job_it_was_copied_from(world):
    world.running("a", "train")
    clone = batch("clone")
    clone["spec"]["template"] = world.workload("train")["spec"]["template"]
    submit(world, clone)
    (pod,) = world.api.list(Query(POD, labels="job-name=clone")).items
    drained = {"status": {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}}
    world.api.patch(Ref(POD, "ml", pod["metadata"]["name"]), drained)
    assert endings(world.advance(60), "train") == [(1, None)]


@pytest.mark.parametrize("queue", ["a", "unknown"])
def test_a_submission_outside_our_namespaces_is_left_alone_without_a_word(world, queue):
    submit(world, batch("mine", namespace="default", queue=queue))
    assert world.workload("mine", "default")["spec"]["suspend"]
    assert (world.plan().jobs, world.plan().diagnostics) == ({}, [])


@pytest.mark.parametrize("notes", [{"priority": "soon"}, {"time_limit": "-1"}, {"gpus": 9}])
def test_a_submission_that_cannot_run_is_reported_and_holds_up_nobody(world, notes):
    submit(world, batch("mine", **notes))
    world.running("a", "next", gpus=8)
    assert "left suspended" in world.messages("warning")[0]


def test_a_submission_that_asks_for_gpus_by_annotation_is_left_suspended(world):
    halves = batch("halves", gpus=0)
    halves["spec"]["template"]["metadata"] = {"annotations": {"gpu-fraction": "0.5"}}
    submit(world, halves)
    assert world.settle().workload("halves")["spec"]["suspend"] is True
    assert "the annotation gpu-fraction" in world.messages("warning")[0]


@pytest.mark.parametrize(
    "spec",
    [
        {"nodeSelector": {"zone": 1}},
        {"tolerations": [{"key": 7}]},
        {"runtimeClassName": 7},
        {"containers": "main"},
        {"containers": [{"resources": {"limits": {GPU: "-8"}}}]},
    ],
)
def test_a_malformed_submission_is_reported_and_holds_up_nobody(spec):
    broken = annotated("bert")
    broken["spec"]["pytorchReplicaSpecs"]["Worker"]["template"] = kinds.pod(**spec)
    world = World(nodes=[8, broken]).queue("a", max=8).running("a", "next", gpus=8)
    assert "cannot be read" in world.messages("warning")[0]


@pytest.mark.parametrize("name", sorted(kinds.SPECS.keys() - {"batch", "pod"}))
def test_whatever_a_lax_crd_lets_through_can_be_read_and_stored(name):
    manifest = kinds.manifest(name)
    manifest["metadata"] |= {"namespace": "ml", "uid": "1", "creationTimestamp": kinds.TIME}
    for spec in mangled(manifest["spec"]):
        view = submission_view(adapter_for(manifest), manifest | {"spec": spec})
        assert stored.load(Submission, stored.dump(view)) == view


def test_a_queue_unit_follows_its_job(world):
    world.running("a", "first", gpus=8, runtime="10m")
    submit(world, annotated("bert"))
    assert (unit(world)["status"]["phase"], unit(world)["spec"]["resource"][GPU]) == ("Enqueued", "2")
    assert unit(world.advance(600))["status"]["phase"] == "Dequeued"
    world.running("a", "urgent", gpus=8, priority="high", runtime="10m")
    assert unit(world)["status"]["phase"] == "Enqueued"
    assert unit(world.advance(2 * HOUR)) is None
    assert endings(world, "bert") == [(1, "Evicted"), (1, "Succeeded")]


@pytest.mark.parametrize("committed", [False, True])
def test_a_crash_at_any_patch_neither_repeats_nor_strands_a_submission(committed):
    def story(crash_at):
        world, patches = World().queue("a", max=8, preemptLowerPriority=True).finished("a", "first"), []
        patch = world.api.patch

        def crashing(ref, body):
            patches.append(ref)
            if len(patches) != crash_at:
                return patch(ref, body)
            if committed:
                patch(ref, body)
            raise Crash

        world.api.patch = crashing
        for act in (
            lambda: submit(world, annotated("bert")),
            lambda: world.waiting("a", "urgent", gpus=8, priority="high", runtime="10m").advance(60),
            lambda: world.advance(HOUR // 2),
            lambda: world.advance(3 * HOUR),
            lambda: world.advance(3 * HOUR),
        ):
            try:
                act()
            except Crash:
                world.restart().settle()
        assert endings(world, "bert") == [(1, "Evicted"), (1, "Succeeded")], crash_at
        assert (world.started, unit(world)) == ([("first", 1), ("urgent", 1)], None)
        return len(patches)

    for crash_at in range(story(0)):
        story(crash_at + 1)
