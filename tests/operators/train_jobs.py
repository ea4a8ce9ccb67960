"""TrainJobs under Kubeflow Trainer's own operator, with JobSet's. `make test-operators` runs these."""

import time

import pytest

from reconciler.model.objects import NODE, POD, PREFIX, ROLE_LABEL
from reconciler.model.pods import pod_cost
from reconciler.model.quantities import format_resources, total
from reconciler.model.runtimes import CLUSTER_TRAINING_RUNTIME, TRAIN_JOB
from reconciler.workloads.kinds.jobset import JobSet
from reconciler.workloads.shapes import shape_of
from tests.operators.trial import PATIENCE
from tests.support import eventually
from tests.support.client import path_of
from tests.support.flavors import flavor
from tests.support.site import GPU, job, queue
from tests.support.train_jobs import (
    fragile_runtime,
    gpus,
    install,
    mpi_runtime,
    patch,
    replicated,
    runtime,
    submitted,
    train_job,
    with_initializer,
)

pytestmark = pytest.mark.operator("trainer")


@pytest.fixture
def served(site):
    site.push(queue(gpus=8, preemptLowerPriority=True))
    with site.running():
        yield site
    # Trainer's webhook refuses every change to a TrainJob whose runtime is gone, so these have to go first.
    for each in site.kube.list(TRAIN_JOB, "ml"):
        site.kube.patch(TRAIN_JOB, "ml", each["metadata"]["name"], {"metadata": {"finalizers": None}})
        site.kube.delete(TRAIN_JOB, "ml", each["metadata"]["name"])


def reaches(site, phase, attempts=1, name="train"):
    def reached():
        time.sleep(0.7)
        row = site.records().get(name)
        assert row and (row["phase"], len(row["attempts"])) == (phase, attempts), row
        return row

    return eventually(reached, PATIENCE)


def live_pods(site):
    own = (each for each in site.kube.list(POD, "ml") if each["metadata"]["name"].startswith("train-"))
    return [each for each in own if each["status"]["phase"] in ("Pending", "Running")]


def running_pods(site, count):
    def running():
        pods = live_pods(site)
        assert [(p["status"]["phase"], p["metadata"].get("deletionTimestamp")) for p in pods] == [
            ("Running", None)
        ] * count
        return pods

    return eventually(running, PATIENCE)


def end(site, count, exit_code=0, role=""):
    for each in running_pods(site, count):
        if role in each["metadata"]["name"]:
            site.kube.kubelet.end(each, exit_code)


def cost_of(pods):
    return format_resources(total(dict(pod_cost(shape_of(each["spec"]))) for each in pods))


def starts(site):
    """How many pods of the job have ever run."""
    return site.starts().count("train")


def with_a_flavor(site, **settings):
    site.kube.patch(NODE, "", "n1", {"metadata": {"labels": {"gpu": "h100"}}})
    own = flavor("h100", tolerations=[{"key": GPU, "operator": "Exists"}])
    site.push(own, queue(gpus=8, flavors=["h100"], preemptLowerPriority=True, **settings))


@pytest.mark.parametrize(
    ("own", "count", "deciding"),
    [
        (runtime(replicated(resources={"limits": {GPU: 1, "cpu": "1"}})), 3, ""),
        (mpi_runtime(launcher_is_a_node=True), 3, "launcher"),
        (mpi_runtime(launcher_is_a_node=False), 4, "launcher"),
    ],
    ids=["torch", "mpi-launcher-as-node", "mpi"],
)
def test_a_job_is_charged_what_its_pods_ask_for_and_leaves_none_behind(served, own, count, deciding):
    install(served.kube, own)
    served.push(train_job(nodes=3, trainer={"resourcesPerNode": gpus(2)}))
    row, pods = reaches(served, "Running"), running_pods(served, count)
    assert row["attempts"][0]["requests"] == cost_of(pods)
    assert all(each["metadata"]["labels"][ROLE_LABEL] in each["metadata"]["name"] for each in pods)
    end(served, count, role=deciding)
    assert reaches(served, "Succeeded")["reason"] is None
    assert (live_pods(served), list(served.records())) == ([], ["train"])


def test_an_initializer_runs_first_and_then_holds_nothing(served):
    install(served.kube, with_initializer())
    served.push(train_job())
    assert reaches(served, "Running")["attempts"][0]["requests"] == {GPU: "2", "cpu": "2"}
    end(served, 1)
    assert cost_of(running_pods(served, 2)) == {GPU: "2"}
    eventually(lambda: served.plan().jobs["train"]["requests"] == {GPU: "2"}, PATIENCE)
    end(served, 2)
    reaches(served, "Succeeded")


def test_the_pods_get_the_queues_defaults_the_flavor_and_the_pin_beside_the_jobs_own_patch(served):
    main = {"name": "main", "env": [{"name": "A", "value": "default"}, {"name": "B", "value": "default"}]}
    main["volumeMounts"] = [{"name": "shm", "mountPath": "/dev/shm"}]
    with_a_flavor(served, podDefaults={"spec": {"containers": [main], "volumes": [{"name": "shm", "emptyDir": {}}]}})
    own = {"env": [{"name": "A", "value": "runtime"}]}
    install(served.kube, runtime(replicated(resources=gpus(1), container=own, job={"backoffLimit": 0})))
    served.push(train_job(**patch("2.3", tolerations=[{"key": "own", "operator": "Exists"}])))
    reaches(served, "Running")
    spec = running_pods(served, 2)[0]["spec"]
    env = {each["name"]: each.get("value") for each in spec["containers"][0]["env"]}
    assert (env["A"], env["B"], env["RECONCILER_JOB"]) == ("runtime", "default", "ml/train")
    assert "/dev/shm" in [each["mountPath"] for each in spec["containers"][0]["volumeMounts"]]
    assert (spec["nodeSelector"], [each["key"] for each in spec["tolerations"][:2]]) == ({"gpu": "h100"}, ["own", GPU])
    assert "'values': ['n1']" in str(spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"])


def test_retries_further_runs_and_a_stop_start_no_pod_but_their_own(served):
    install(served.kube, fragile_runtime())
    served.push(train_job(settings={"retries": 1}))
    for attempt in (1, 2):
        reaches(served, "Running", attempt)
        end(served, 2, exit_code=3)
    reaches(served, "Failed", 2)
    for run in (2, 3):
        served.push(train_job(settings={"run": run}))
        reaches(served, "Running", run + 1)
        assert {each["metadata"]["labels"][PREFIX + "run"] for each in running_pods(served, 2)} == {str(run)}
    served.push(train_job(settings={"run": 3, "state": "stopped"}))
    assert reaches(served, "Terminated", 4)["reason"] == "Stopped"
    eventually(lambda: not served.kube.list(JobSet.kind, "ml") and not served.kube.list(TRAIN_JOB, "ml"), PATIENCE)
    assert (live_pods(served), starts(served)) == ([], 8)


def test_a_drain_costs_a_job_no_retry(served):
    install(served.kube, fragile_runtime())
    served.push(train_job())
    reaches(served, "Running")
    victim = running_pods(served, 2)[0]
    served.kube.patch(NODE, "", victim["spec"]["nodeName"], {"spec": {"unschedulable": True}})
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": victim["metadata"]["name"]}}
    served.kube.request("POST", path_of(POD, "ml", victim["metadata"]["name"]) + "/eviction", eviction)
    assert reaches(served, "Running", 2)["attempts"][0]["reason"] == "Disrupted"


def test_a_job_ends_at_its_own_deadline(served):
    install(served.kube, fragile_runtime())
    served.push(train_job(activeDeadlineSeconds=10))
    reaches(served, "Failed")
    assert (live_pods(served), starts(served)) == ([], 2)


def test_a_runtime_that_is_only_in_git_is_refused_and_one_that_is_edited_changes_no_attempt(served):
    served.push(fragile_runtime(), train_job())
    eventually(lambda: "its runtime is not in the cluster" in (reaches(served, "Queued", 0)["message"] or ""), PATIENCE)
    install(served.kube, fragile_runtime(2))
    before = reaches(served, "Running")
    served.kube.patch(CLUSTER_TRAINING_RUNTIME, "", "torch", {"spec": fragile_runtime(4)["spec"]})
    end(served, 2)
    assert reaches(served, "Succeeded")["attempts"][0]["requests"] == before["attempts"][0]["requests"] == {GPU: "4"}


def test_a_submitted_job_is_bound_evicted_and_resumed_with_the_runtime_that_it_was_created_under(served):
    with_a_flavor(served, state="held")
    install(served.kube, fragile_runtime(2))
    served.kube.create(TRAIN_JOB, submitted())
    reaches(served, "Queued", 0)
    eventually(lambda: served.kube.get(JobSet.kind, "ml", "train"))
    served.kube.patch(CLUSTER_TRAINING_RUNTIME, "", "torch", {"spec": fragile_runtime(1)["spec"]})
    with_a_flavor(served)
    row, pods = reaches(served, "Running"), running_pods(served, 2)
    assert row["attempts"][0]["requests"] == cost_of(pods) == {GPU: "4"}
    assert [each["spec"]["nodeSelector"] for each in pods] == [{"gpu": "h100"}] * 2
    served.push(job("urgent", gpus=8, priority="high"))
    reaches(served, "Running", name="urgent")
    assert live_pods(served) == []
    served.finish("urgent")
    reaches(served, "Running", 2)
    end(served, 2)
    reaches(served, "Succeeded", 2)


def test_a_running_job_is_adopted(served):
    install(served.kube, fragile_runtime(2))
    running = submitted(suspend=False)
    running["metadata"] |= {"labels": {}, "annotations": {}}
    served.kube.create(TRAIN_JOB, running)
    uids = [each["metadata"]["uid"] for each in running_pods(served, 2)]
    served.push(train_job(settings={"adopt": "true"}))
    assert reaches(served, "Running")["attempts"][0]["requests"] == {GPU: "4"}
    assert [each["metadata"]["uid"] for each in live_pods(served)] == uids
    end(served, 2)
    reaches(served, "Succeeded")


def test_a_job_whose_runtime_is_deleted_runs_on_and_can_be_stopped_once_that_is_back(served):
    install(served.kube, fragile_runtime())
    served.push(train_job())
    before = reaches(served, "Running")
    served.kube.delete(CLUSTER_TRAINING_RUNTIME, "", "torch")
    served.push(job("other"))
    reaches(served, "Running", name="other")
    assert served.records()["train"]["attempts"][0]["requests"] == before["attempts"][0]["requests"]
    install(served.kube, fragile_runtime())
    served.push(train_job(settings={"state": "stopped"}))
    reaches(served, "Terminated")


def test_a_job_that_ends_while_its_runtime_is_gone_is_recorded_and_holds_up_nobody(served):
    install(served.kube, fragile_runtime(4))
    served.push(train_job())
    reaches(served, "Running")
    served.kube.delete(CLUSTER_TRAINING_RUNTIME, "", "torch")
    end(served, 2)
    reaches(served, "Succeeded")
    served.push(job("other", gpus=8))
    reaches(served, "Running", name="other")
    served.finish("other")
    reaches(served, "Succeeded", name="other")
    eventually(lambda: not served.workload("other")["metadata"].get("finalizers"), PATIENCE)
    install(served.kube, fragile_runtime(4))
    eventually(lambda: not served.kube.get(TRAIN_JOB, "ml", "train")["metadata"].get("finalizers"), 2 * PATIENCE)
