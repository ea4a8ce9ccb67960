"""An init container that runs is work. One that only waits for a pod that cannot start is not."""

import pytest

from reconciler.cluster.simulated import kubelet
from reconciler.model.phases import Cause, Phase
from reconciler.model.times import HOUR, MINUTE, format_instant
from tests.support import kinds
from tests.support.statuses import pods, report, tasks
from tests.support.world import World

RUNNING = {"running": {}}


@pytest.fixture(autouse=True)
def _pods_get_a_node_and_stay_pending(monkeypatch):
    monkeypatch.setattr(kubelet, "started", lambda pod, node, _: pod | {"spec": pod["spec"] | {"nodeName": node}})


def launched(restart_policy=None, **replicas):
    init = {"name": "fetch", "image": "x"} | ({"restartPolicy": restart_policy} if restart_policy else {})
    each = [task | {"podTemplate": {"spec": {"initContainers": [init]}}} for task in tasks(**replicas)]
    return World().queue("a", preemptLowerPriority=True).waiting("a", "train", framework="pytorch", tasks=each).settle()


def pending(world, role, init, waiting="PodInitializing"):
    for pod in pods(world, role):
        main = [{"name": "main", "state": {"waiting": {"reason": waiting}}}]
        statuses = {"initContainerStatuses": [{"name": "fetch", "state": init}], "containerStatuses": main}
        report(world, pod, phase="Pending", **statuses)
    return world


def done(world):
    return {"terminated": {"exitCode": 0, "finishedAt": format_instant(world.clock.now)}}


def reasons(world):
    return [attempt.reason for attempt in world.record("train").attempts]


def test_a_long_download_and_the_image_pull_after_it_do_not_time_out():
    world = pending(pending(launched(master=1, worker=2), "master", RUNNING), "worker", RUNNING).advance(3 * HOUR)
    assert "runs an init container" in world.record("train").message
    pending(world, "master", done(world)).advance(5 * MINUTE)
    for pod in pods(world):
        report(world, pod, phase="Running", startTime=format_instant(world.clock.now))
    assert (world.advance(HOUR).phase("train"), reasons(world)) == (Phase.RUNNING, [""])


def test_a_pod_that_gets_nowhere_after_its_download_times_out():
    world = pending(launched(worker=1), "worker", RUNNING).advance(HOUR)
    pending(world, "worker", done(world), "ImagePullBackOff").advance(MINUTE)
    assert reasons(world) == [""]
    assert reasons(world.advance(HOUR))[0] == Cause.START_TIMEOUT


@pytest.mark.parametrize("reason", ["ImagePullBackOff", "CrashLoopBackOff", "PodInitializing"])
def test_a_master_that_never_starts_times_out_while_its_workers_wait_in_an_init_container(reason):
    world = pending(launched(master=1, worker=2), "worker", RUNNING)
    pending(world, "master", {"waiting": {"reason": reason}})
    assert reasons(world.advance(HOUR))[0] == Cause.START_TIMEOUT


def test_a_sidecar_is_no_sign_that_a_pod_is_starting():
    world = pending(launched("Always", worker=1), "worker", RUNNING, "ImagePullBackOff").advance(HOUR)
    assert reasons(world)[0] == Cause.START_TIMEOUT


@pytest.mark.parametrize(("init", "unstarted"), [(RUNNING, False), ({"waiting": {"reason": "ErrImagePull"}}, True)])
def test_an_attempt_whose_init_container_ran_counts_as_having_run(init, unstarted):
    world = pending(launched(worker=1), "worker", init).advance(MINUTE)
    world.waiting("a", "urgent", gpus=8, priority="high").advance(MINUTE)
    assert (reasons(world), world.record("train").attempts[0].unstarted) == ([Cause.EVICTED], unstarted)


def test_workers_that_make_up_the_minimum_do_not_hide_a_master_that_never_starts():
    template = kinds.pod(initContainers=[{"name": "fetch", "image": "x"}])
    roles = [{"name": name, "replicas": count, "template": template} for name, count in (("master", 1), ("worker", 2))]
    manifest = kinds.manifest("volcano", tasks=roles, minAvailable=2)
    manifest["metadata"]["name"] = "train"
    world = pending(World().queue("a").write("train", manifest).settle(), "worker", RUNNING)
    pending(world, "master", {"waiting": {"reason": "ImagePullBackOff"}})
    assert reasons(world.advance(HOUR))[0] == Cause.START_TIMEOUT
