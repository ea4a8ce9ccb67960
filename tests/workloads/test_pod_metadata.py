"""The labels and annotations that a job's pods carry, for metrics and for autoscalers."""

import re

import pytest

from reconciler.cluster.api import Query, Rejected
from reconciler.model.errors import Unreachable
from reconciler.model.objects import JOB_LABEL, POD, QUEUE_LABEL, USER_LABEL
from reconciler.model.phases import Action, Phase
from reconciler.model.stamps import Stamp
from reconciler.workloads.launch import launch
from reconciler.workloads.pod_metadata import user_label
from reconciler.workloads.registry import adapter_for
from tests.support import adoption, kinds, submissions
from tests.support.manifests import rendered
from tests.support.site import job, scripted
from tests.support.world import World, node

KARPENTER, AUTOSCALER = "karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict"
KEEP = {KARPENTER: "true", AUTOSCALER: "false"}


def metadata_of_pods(manifest, labels=None, user="", **settings):
    """The metadata of each pod template, as the workload is created."""
    stamp = Stamp("ml/train", 1, 1, "a", 0, 0, labels=labels or {}, user=user)
    workload = launch(rendered(manifest, **settings), stamp, "test")[0]
    return [each.pod["metadata"] for each in adapter_for(workload).templates(workload)]


def live_metadata(world):
    return [pod["metadata"] for pod in world.api.list(Query(POD)).items]


@pytest.mark.parametrize("kind", kinds.SPECS)
def test_the_pods_of_every_kind_keep_their_nodes_and_carry_their_labels_queue_and_user(kind):
    found = metadata_of_pods(kinds.manifest(kind), {"project": "speech"}, "first@example.com")
    assert found
    for each in found:
        assert each["annotations"].items() >= (KEEP | {USER_LABEL: "first@example.com"}).items()
        assert (
            each["labels"].items() >= {"project": "speech", QUEUE_LABEL: "a", USER_LABEL: "first-example.com"}.items()
        )


def test_a_users_own_value_wins_wherever_it_is_stated():
    own = {"annotations": {KARPENTER: "false"}}
    for found in (
        metadata_of_pods(job("train", task={"podTemplate": {"metadata": own}})),
        metadata_of_pods(job("train", metadata=own)),
        metadata_of_pods(job("train"), podDefaults={"metadata": own}),
    ):
        assert [each["annotations"] for each in found] == [{KARPENTER: "false", AUTOSCALER: "false"}]
    conf = {f"spark.kubernetes.executor.annotation.{AUTOSCALER}": "true", "spark.kubernetes.driver.label.team": "own"}
    driver, executor = metadata_of_pods(kinds.manifest("spark", sparkConf=conf), {"team": "job"})
    assert (driver["annotations"], executor["annotations"]) == (KEEP, {KARPENTER: "true"})
    assert (driver["labels"].get("team"), executor["labels"]["team"]) == (None, "job")


def test_a_jobs_label_replaces_none_of_the_pods_and_steers_no_controller():
    steering = (
        *("job-name", "batch.kubernetes.io/job-name", "training.kubeflow.org/replica-type", "spark-role"),
        *("kueue.x-k8s.io/queue-name", "scheduling.x-k8s.io/pod-group", "ray.io/cluster", "sharedgpu/gpu_request"),
    )
    labels = dict.fromkeys((*steering, "app", QUEUE_LABEL, "app.kubernetes.io/name", "example.com/team"), "job")
    [found] = metadata_of_pods(job("train", task={"podTemplate": {"metadata": {"labels": {"app": "own"}}}}), labels)
    assert {key for key, value in found["labels"].items() if value == "job"} == set(list(labels)[-2:])
    assert (found["labels"]["app"], found["labels"][QUEUE_LABEL]) == ("own", "a")
    assert USER_LABEL not in found["labels"] | found["annotations"]
    assert not any(
        "app.kubernetes.io/name" in each["labels"] for each in metadata_of_pods(kinds.manifest("ray"), labels)
    )


def test_argo_gets_no_users_name_that_it_would_take_for_a_variable():
    for each in metadata_of_pods(kinds.manifest("argo"), user="{{ name }}"):
        assert (each["labels"][USER_LABEL], each["annotations"]) == ("name", KEEP)


def test_any_name_becomes_a_valid_label():
    known = {"first": "first", "Zoë O'Neil": "Zo--O-Neil", "_bot[ci]": "bot-ci", "x" * 62 + " y": "x" * 62}
    assert {name: user_label(name) for name in known} == known
    nothing_left = [user_label(name) for name in ("研究者", "利用者", "Первый", "---")]
    assert len(set(nothing_left)) == 4
    assert all(re.fullmatch("user-[0-9a-f]{8}", each) for each in nothing_left)
    assert user_label("ПЕРВЫЙ") == user_label("Первый")


def test_placement_knows_that_a_jobs_label_is_on_its_pods():
    nodes = [node(name, 8) for name in ("n0", "n1")]
    for each in nodes:
        each["metadata"]["labels"] = {"kubernetes.io/hostname": each["metadata"]["name"]}
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"noisy": "yes"}}}
    apart = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
    world = World(nodes).queue("a").running("a", "quiet", task={"podTemplate": {"spec": apart}})
    world.write("loud", job("loud", metadata=scripted("1d") | {"labels": {"noisy": "yes"}})).settle()
    assert world.phase("loud") is Phase.RUNNING
    assert world.nodes_of("loud") != world.nodes_of("quiet")


def test_the_pods_of_submitted_and_adopted_jobs_are_labelled_and_their_templates_are_not():
    world = World().queue("a").settle()
    manifest = submissions.batch("mine", gpus=1, user="first last")
    manifest["metadata"]["labels"] |= {"project": "speech"}
    manifest["spec"]["template"]["metadata"] = {"annotations": {KARPENTER: "2h"}}
    submitted, live = adoption.create(world.api, manifest), adoption.create(world.api, adoption.plain())
    before = adoption.live_pods(world.api)
    world.write("train", adoption.exported(live)).advance(60)

    found = {each["labels"][JOB_LABEL]: each for each in live_metadata(world)}
    assert found["train"]["annotations"].items() >= KEEP.items()
    assert found["mine"]["annotations"].items() >= (KEEP | {KARPENTER: "2h", USER_LABEL: "first last"}).items()
    assert found["mine"]["labels"].items() >= {"project": "speech", QUEUE_LABEL: "a", USER_LABEL: "first-last"}.items()
    assert world.workload("mine")["spec"]["template"] == submitted["spec"]["template"]
    assert world.workload("train")["spec"] == live["spec"]
    assert before < adoption.live_pods(world.api)
    # A pod with the queue's label is no further job.
    assert {key: row.action for key, row in world.plan().jobs.items()} == dict.fromkeys(
        ("ml/mine", "ml/train"), Action.NONE
    )
    world.restart().advance(60)
    assert {each["labels"][JOB_LABEL]: each for each in live_metadata(world)} == found


def test_the_pods_of_a_job_that_skipped_the_line_are_left_alone():
    world = World().queue("a").settle()
    adoption.create(world.api, submissions.batch("mine", suspend=False))
    before = live_metadata(world)
    assert world.advance(60).phase("mine") is Phase.RUNNING
    assert live_metadata(world) == before


def test_a_job_runs_on_if_its_pods_may_not_be_patched(monkeypatch):
    world = World().queue("a").settle()
    patch = world.api.patch

    def refusing(ref, change):
        if ref.kind == POD:
            raise Rejected(403, "admission webhook denied the request")
        return patch(ref, change)

    monkeypatch.setattr(world.api, "patch", refusing)
    adoption.create(world.api, submissions.batch("mine"))
    assert world.advance(7200).phase("mine") is Phase.SUCCEEDED


def test_patches_that_get_no_answer_do_not_hold_up_every_pass(monkeypatch):
    world = World().queue("a").settle()
    patch, tries = world.api.patch, []

    def timing_out(ref, change):
        if ref.kind == POD:
            tries.append(ref.name)
            raise Unreachable("failed calling webhook: context deadline exceeded")
        return patch(ref, change)

    monkeypatch.setattr(world.api, "patch", timing_out)
    for name in ("first", "second"):
        adoption.create(world.api, submissions.batch(name, gpus=1))
    world.advance(10).settle().advance(10)
    assert len(tries) == 1
    monkeypatch.undo()
    world.advance(600).settle()
    assert {each["labels"].get(JOB_LABEL) for each in live_metadata(world)} == {"first", "second"}
