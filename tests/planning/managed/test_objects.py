"""Sizes, Volumes, companions, and jobs of several objects."""

from contextlib import contextmanager, suppress

import pytest

from reconciler.cluster.api import Query
from reconciler.model.errors import Unreachable
from reconciler.model.objects import BATCH_JOB, CLAIM, CONFIG_MAP, MARK_ANNOTATION, PERSISTENT_VOLUME, POD, Ref
from reconciler.model.phases import Cause, Phase, Reason
from reconciler.model.stamps import Mark
from reconciler.model.times import DAY, HOUR
from reconciler.workloads.launch import annotation
from tests.support.objects import MOUNTS, companion, naming, volume
from tests.support.site import GPU, job
from tests.support.trees import document
from tests.support.world import World

ROLES = [{"role": role, "image": "x", "resources": {GPU: 1}} for role in ("worker", "ps")]


def names(world, kind):
    return [each["metadata"]["name"] for each in world.api.list(Query(kind, "ml" * kind.namespaced)).items]


def conf(world):
    return world.api.get(Ref(CONFIG_MAP, "ml", "conf"))


@contextmanager
def crashing(world, verb, nth=1):
    """The process dies at the nth real create or patch in the jobs' namespace."""
    real, calls = getattr(world.api, verb), []

    def write(target, body, **options):
        namespace = target.namespace if verb == "patch" else body["metadata"].get("namespace")
        calls.extend([target] * (namespace == "ml" and not options.get("dry_run")))
        if len(calls) >= nth:
            raise Unreachable("crashed")
        return real(target, body, **options)

    setattr(world.api, verb, write)
    yield
    with suppress(Unreachable):
        world.reconciler.reconcile()
    setattr(world.api, verb, real)
    world.restart()


@pytest.fixture
def world():
    return World().queue("a")


def test_a_size_is_charged_and_changing_it_restarts_nothing(world):
    world.write("big", document("Size", "big", resources={GPU: 4}))
    world.running("a", "train", tasks=[{"image": "x", "size": "big"}])
    world.write("big", document("Size", "big", resources={GPU: 2})).settle()
    assert world.plan().queues[0].used[GPU] == 4000
    assert world.started == [("train", 1)]


def test_a_companion_is_made_anew_for_each_run_and_goes_with_the_workload(world):
    world.write("conf", companion()).finished("a", "train")
    world.write("conf", companion(lr="2")).edit("train", run=2).settle()
    assert conf(world)["data"] == {"lr": "2"}
    assert conf(world.advance(2 * HOUR)) is None


@pytest.mark.parametrize(
    "broken",
    [
        companion() | {"dta": {}},
        companion() | {"kind": "Configmap"},
        "kind: ConfigMap\nmetadata:\n  labels: {reconciler.gitops/job: train}\ndata: {",
    ],
)
def test_a_job_does_not_start_without_its_broken_companion(world, broken):
    world.write("conf", broken).waiting("a", "train").waiting("a", "other").settle()
    assert world.started == [("other", 1)]
    assert world.write("conf", companion()).settle().phase("train") is Phase.RUNNING


def test_a_waiting_job_remembers_the_file_of_a_companion_that_can_no_longer_be_made_out(world):
    world.write("conf", companion()).waiting("a", "train", state="held").settle()
    assert world.write("conf", "{").edit("train", state="active").settle().started == []


def test_two_companions_of_one_name_are_an_error(world):
    world.write("one", companion()).write("two", companion(lr="2")).waiting("a", "train").settle()
    assert world.messages("error") == ['its job already has a ConfigMap "conf". Rename this one']


def test_another_team_can_neither_attach_to_a_job_nor_freeze_it():
    world = World().queue("a", permissions={"paths": ["train.yaml"]})
    world.write("theirs", companion()).write("worse", "reconciler.gitops/job: train\n{").running("a", "train")
    assert conf(world) is None


def test_nobody_is_evicted_for_a_job_whose_companion_has_a_taken_name():
    world = World().queue("a", preemptLowerPriority=True).running("a", "low", gpus=8)
    theirs = world.api.create(CONFIG_MAP, {"metadata": {"name": "conf", "namespace": "ml"}})
    world.write("conf", companion()).waiting("a", "train", priority="high").reconciler.reconcile()
    world.settle()
    assert (world.phase("low"), world.record("train").reason) == (Phase.RUNNING, Reason.NAME_CONFLICT)
    assert conf(world) == theirs


@pytest.mark.parametrize("nth", [2, 3, 4])
def test_a_crash_between_two_objects_is_healed(world, nth):
    with crashing(world, "create", nth):
        world.write("conf", companion()).waiting("a", "train", framework="tensorflow", tasks=ROLES)
    assert world.settle().phase("train") is Phase.RUNNING
    assert (len(world.started), len(names(world, BATCH_JOB)), conf(world)["data"]) == (2, 2, {"lr": "1"})


def test_a_job_whose_spec_changed_during_the_crash_is_completed_as_it_started(world):
    with crashing(world, "create", 2):
        world.write("conf", companion()).waiting("a", "train")
    world.write("conf", companion(lr="2")).advance(120)
    assert (world.phase("train"), world.started) == (Phase.RUNNING, [("train", 1)])
    assert conf(world)["data"] == {"lr": "1"}


def test_a_job_whose_part_is_refused_after_the_crash_holds_no_quota(world):
    with crashing(world, "create", 2):
        world.write("conf", companion()).waiting("a", "train")
    world.api.create(CONFIG_MAP, {"metadata": {"name": "conf", "namespace": "ml"}})
    world.reconciler.reconcile()
    assert world.settle().record("train").attempts[0].reason == Cause.INCOMPLETE
    assert not world.plan().queues[0].used


@pytest.mark.parametrize("lr", ["1", "2"])
def test_a_job_that_ran_through_a_long_outage_is_not_taken_for_one_that_never_started(world, lr):
    with crashing(world, "patch"):
        world.write("conf", companion()).waiting("a", "train")
    world.sleep(DAY).write("conf", companion(lr=lr)).advance(HOUR)
    assert (world.phase("train"), world.started) == (Phase.RUNNING, [("train", 1)])


def test_deleting_a_part_by_hand_ends_the_whole_job(world):
    world.running("a", "train", framework="tensorflow", tasks=ROLES, retries=1)
    world.delete(world.started[1][0]).advance(120)
    assert (world.record("train").reason, names(world, POD)) == (Cause.DELETED, [])


@pytest.mark.parametrize("deleted", [False, True])
def test_a_victim_that_succeeded_before_it_was_deleted_does_not_run_again(world, deleted):
    world.running("a", "train", runtime="1m")
    mark = annotation(Mark(Phase.QUEUED, Cause.EVICTED, by="ml/other"))
    world.api.patch(Ref(BATCH_JOB, "ml", "train"), {"metadata": {"annotations": {MARK_ANNOTATION: mark}}})
    world.sleep(120)
    if deleted:
        world.delete("train", "Foreground")
    assert (world.advance(HOUR).phase("train"), world.started) == (Phase.SUCCEEDED, [("train", 1)])


@pytest.mark.parametrize("task", [MOUNTS, naming("data")])
def test_a_volume_binds_a_pod_however_it_is_mounted(world, task):
    world.queue("b").write("data", volume(queues=["a"], readOnly=True))
    world.write("train", job("train", task=task)).write("other", job("other", task=task, queue="b")).settle()
    assert world.started == [("train", 1)]
    assert world.workload("train")["spec"]["template"]["spec"]["volumes"][0]["persistentVolumeClaim"]["readOnly"]


@pytest.mark.parametrize("broken", [volume(queues="b"), "apiVersion: reconciler.gitops/v1\nkind: Volume\nspec: {"])
def test_a_broken_volume_does_not_open_its_claim_to_all(world, broken):
    assert world.write("data", broken).write("train", job("train", task=naming("data"))).settle().started == []


@pytest.mark.parametrize(("policy", "left"), [("keep", 1), ("delete", 0)])
def test_storage_goes_only_if_its_volume_says_so_and_after_its_jobs(world, policy, left):
    world.write("data", volume(onRemove=policy)).running("a", "train", task=MOUNTS, runtime="1m")
    assert names(world.remove("data", "train").settle(), CLAIM) == ["data"]
    world.advance(120)
    assert len(names(world, CLAIM)) == len(names(world, PERSISTENT_VOLUME)) == left


@pytest.mark.parametrize("then", ["{", volume(capacity="much"), document("Volume", "renamed", claimName="data")])
def test_storage_outlives_a_broken_file_and_a_takeover(world, then):
    world.write("data", volume(onRemove="delete")).finished("a", "train", task=MOUNTS)
    world.remove("train").write("data", then).advance(DAY)
    assert len(names(world, CLAIM)) == len(names(world, PERSISTENT_VOLUME)) == 1


def test_no_volume_is_made_for_a_claim_that_is_anothers(world):
    world.running("a", "first")
    world.api.create(CLAIM, {"metadata": {"name": "data", "namespace": "ml"}})
    world.write("data", volume()).waiting("a", "train", task=MOUNTS).reconciler.reconcile()
    assert (world.settle().record("train").reason, names(world, PERSISTENT_VOLUME)) == (Reason.NAME_CONFLICT, [])


def test_a_job_does_not_mount_the_old_source_of_a_volume(world):
    world.write("data", volume()).running("a", "first", task=MOUNTS)
    world.write("data", volume(source={"nfs": {"server": "files", "path": "/new"}}))
    world.waiting("a", "train", task=MOUNTS).reconciler.reconcile()
    assert "another source" in world.settle().record("train").message


def test_a_stuck_claim_is_released_only_once_no_pod_uses_it(world):
    world.write("data", volume()).running("a", "train", task=MOUNTS, runtime="1h")
    world.api.patch(claim := Ref(CLAIM, "ml", "data"), {"metadata": {"finalizers": ["kubernetes.io/pvc-protection"]}})
    world.api.delete(claim, "Background")
    assert world.advance(120).messages("warning") == ["claim ml/data is being deleted, and a pod still uses it"]
    assert names(world.advance(HOUR), CLAIM) == []
