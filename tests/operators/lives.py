"""The life of a job of each kind under the kind's own operator. `make test-operators` runs these."""

import pytest

from reconciler.model.objects import EVENT, NODE, PREFIX
from reconciler.model.phases import Phase
from reconciler.model.pods import pod_cost
from reconciler.model.quantities import format_resources, total
from reconciler.workloads.merging import within
from reconciler.workloads.registry import adapter_for
from reconciler.workloads.shapes import shape_of
from tests.operators.trial import PATIENCE, kinds, sample
from tests.support import eventually
from tests.support.drains import outcomes_after_a_drain
from tests.support.flavors import flavor
from tests.support.kinds import TIME, kind_named, manifest
from tests.support.site import job, queue
from tests.support.statuses import tasks

SUSPENDABLE = ("pytorch", "tf", "paddle", "xgboost", "mpi", "mpi2", "jobset", "ray", "spark")


def outcomes(row):
    return [attempt.get("outcome") for attempt in row["attempts"]]


def agrees_with_the_simulation(trial, phase):
    """Require that the operator's status comes to read as the one that the simulated cluster writes."""

    def read(manifest):
        progress = trial.adapter.progress(manifest)
        return progress.phase, progress.word, progress.ended is None

    def agrees():
        workload = trial.workload()
        assert read(workload) == read(workload | {"status": trial.adapter.simulated_status(phase, TIME)})
        return True

    eventually(agrees, PATIENCE)


def drain_as_in_the_simulation(trial, document):
    """Require that a job runs on after a drain, in the same attempt or a further one as on the simulated cluster."""
    expected = outcomes_after_a_drain(document)
    trial.site.push(document)
    trial.reaches("Running")
    trial.running_pods(off=trial.drain(trial.running_pods()[0]))
    assert outcomes(trial.reaches("Running", len(expected))) == expected
    assert "Failed" not in expected


def submit(trial):
    """Create the job suspended, as its owner would with kubectl."""
    document = sample(trial.name)
    document["metadata"]["namespace"] = "ml"
    within(document, *trial.adapter.suspension[:-1])[trial.adapter.suspension[-1]] = True
    if trial.name in ("pytorch", "xgboost"):
        # The operator's webhook wants this stated. For a job from Git, the product does that.
        document["spec"][trial.adapter.field]["Master"]["replicas"] = 1
    if trial.name == "ray":
        document["spec"] |= {"shutdownAfterJobFinishes": True, "ttlSecondsAfterFinished": 3600}
    trial.kube.create(trial.kind, document)


@kinds()
def test_a_job_is_charged_what_its_pods_ask_for_and_leaves_none_behind(trial):
    trial.declare()
    row, pods = trial.reaches("Running"), trial.running_pods()
    agrees_with_the_simulation(trial, Phase.RUNNING)
    # Spark's one executor, which is not made here, is as large as its driver.
    asked = total(dict(pod_cost(shape_of(each["spec"]))) for each in pods * (2 if trial.name == "spark" else 1))
    assert row["attempts"][0]["requests"] == format_resources(asked)
    assert all(each["metadata"]["labels"][PREFIX + "job"] == trial.name for each in pods)
    trial.end()
    for worker in trial.live_pods() if trial.name in ("pytorch", "paddle", "xgboost") else ():
        trial.kube.kubelet.end(worker, 0)
    assert trial.reaches("Succeeded")["reason"] is None
    agrees_with_the_simulation(trial, Phase.SUCCEEDED)
    assert trial.live_pods() == []


@kinds()
def test_each_retry_and_each_further_run_gets_its_pods_at_once(trial):
    trial.declare(retries=2)
    for attempt in (1, 2, 3):
        trial.reaches("Running", attempt)
        trial.end(exit_code=3)
    assert outcomes(trial.reaches("Failed", 3)) == ["Failed"] * 3
    agrees_with_the_simulation(trial, Phase.FAILED)
    assert trial.live_pods() == []
    for run in (2, 3):
        trial.declare(run=run)
        trial.reaches("Running", run + 2)
        assert {each["metadata"]["labels"][PREFIX + "run"] for each in trial.running_pods()} == {str(run)}


@kinds()
def test_a_job_that_is_stopped_loses_all_its_pods(trial):
    trial.declare()
    trial.reaches("Running")
    trial.declare(state="stopped")
    assert trial.reaches("Terminated")["reason"] == "Stopped"
    assert trial.live_pods() == []


@kinds()
def test_a_drain_costs_a_job_no_retry(trial):
    drain_as_in_the_simulation(trial, sample(trial.name))


@kinds("pytorch", "mpi2", "jobset")
def test_a_drained_pod_is_replaced_where_the_manifest_allows_that(trial):
    drain_as_in_the_simulation(trial, manifest(trial.name))


@kinds(*SUSPENDABLE)
def test_a_submitted_job_is_evicted_and_resumed_and_holds_nothing_once_it_has_failed(trial):
    submit(trial)
    trial.reaches("Running")
    trial.site.push(job("urgent", gpus=8, priority="high"))
    trial.reaches("Running", name="urgent")
    assert trial.live_pods() == []
    trial.site.finish("urgent")
    trial.reaches("Running", 2)
    trial.end(exit_code=3)
    trial.reaches("Failed", 2)
    assert trial.live_pods() == []


@kinds("pytorch", "mpi2", "jobset", "ray", "spark")
def test_a_submitted_job_is_bound_to_a_flavor_at_each_release(trial):
    def nodes_with_gpus():
        pods = (each["spec"] for each in trial.running_pods())
        return {pod["nodeName"] for pod in pods if pod.get("nodeSelector")}

    # The two flavors have different keys, so a selector that is left behind would keep the pods from every node.
    trial.kube.patch(NODE, "", "n1", {"metadata": {"labels": {"gpu": "h100"}}})
    trial.kube.patch(NODE, "", "n2", {"metadata": {"labels": {"pool": "spare"}}})
    offered = queue(gpus=8, preemptLowerPriority=True, flavors=["h100", "spare"])
    trial.site.push(offered, flavor("h100"), flavor("spare", nodeSelector={"pool": "spare"}))
    eventually(
        lambda: len(trial.site.plan().json["flavors"]) == 2 and not trial.site.plan().json["queues"][0]["fields"]
    )
    submit(trial)
    trial.reaches("Running")
    assert nodes_with_gpus() == {"n1"}
    trial.site.push(job("urgent", gpus=8, priority="high", flavors="h100"))
    trial.reaches("Running", name="urgent")
    trial.site.push(offered | {"spec": offered["spec"] | {"max": {}}})
    if trial.adapter.keeps_node_rules:
        trial.site.finish("urgent")
    trial.reaches("Running", 2)
    assert nodes_with_gpus() == {"n1" if trial.adapter.keeps_node_rules else "n2"}


@kinds("tf", "mpi", "mpi2", "jobset", "ray", "spark")
def test_a_submitted_job_holds_nothing_once_it_has_succeeded(trial):
    submit(trial)
    trial.reaches("Running")
    trial.end()
    assert trial.reaches("Succeeded")["reason"] is None
    assert trial.live_pods() == []


@pytest.mark.operator("training_operator")
@pytest.mark.parametrize("framework", ["pytorch", "tensorflow", "paddle"])
def test_the_operator_runs_what_the_operator_engine_makes(site, framework):
    site.push(queue(), job("train", framework=framework, engine="operator", tasks=tasks(worker=2)))
    site.settle(train="Running")
    site.kube.kubelet.finish("ml", "train")
    site.settle(train="Succeeded")


@pytest.mark.operator("mpi_operator")
@pytest.mark.parametrize("worker", [{"replicas": 0}, {"restartPolicy": "ExitCode"}], ids=["none", "ExitCode"])
def test_the_mpi_operator_does_refuse_what_is_an_error_in_git(kube, worker):
    document = manifest("mpi2")
    document["metadata"]["namespace"] = "ml"
    document["spec"]["mpiReplicaSpecs"]["Worker"] |= worker
    assert adapter_for(document).problems(document)
    kube.create(kind_named("mpi2"), document)
    eventually(lambda: "ValidationError" in [each["reason"] for each in kube.list(EVENT, "ml")], PATIENCE)
