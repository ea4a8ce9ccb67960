"""What each adapter charges, refuses and prepares."""

import pytest

from reconciler.model.objects import PREFIX, QUEUE_LABEL, dig
from reconciler.model.phases import Phase
from reconciler.workloads import registry
from reconciler.workloads.kinds.batch import BatchJob
from reconciler.workloads.registry import adapter_for
from tests.support.kinds import SPECS, STATUSES, manifest, pod
from tests.support.manifests import mangled, objects, rendered, total
from tests.support.site import GPU
from tests.support.trees import API, errors, load

every_kind = pytest.mark.parametrize("name", SPECS)
JUNK = (None, "x", -1, True, [], [1], {}, {"x": 1})
TORCH = {"template": pod("pytorch")}


def child(name, replicas=1, **spec):
    return {"name": name, "replicas": replicas, "template": {"spec": {"template": pod(), **spec}}}


def task(name, replicas, **more):
    return {"name": name, "replicas": replicas, "template": pod(), **more}


@every_kind
def test_every_sample_costs_two_gpus(name):
    assert total(manifest(name))[GPU] == "2"


@every_kind
def test_a_malformed_spec_is_an_error_or_a_job(name):
    for spec in mangled(manifest(name)["spec"], JUNK):
        specs = load({"job.yaml": manifest(name) | {"spec": spec}})
        assert bool(errors(specs)) != bool(specs.jobs), spec


@pytest.mark.parametrize("name", STATUSES)
def test_a_live_object_that_was_broken_is_still_read(name):
    whole = manifest(name)
    adapter = adapter_for(whole)
    for spec in mangled(whole["spec"], JUNK):
        live = whole | {"spec": spec}
        assert all(each.count >= 0 for each in adapter.pod_sets(live))
        assert adapter.pods_to_start(live) >= 0
        assert adapter.why_gpus_are_uncounted(live) == ""
        assert {adapter.is_fragile(live), adapter.is_suspended(live), adapter.expires(live)} <= {True, False}
    for status in mangled(STATUSES[name][1], JUNK):
        assert adapter.progress(whole | {"status": status}).phase in (Phase.STARTING, Phase.RUNNING)


@pytest.mark.parametrize(
    ("name", "spec", "gpus", "to_start"),
    [
        ("pytorch", {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 7}}, 8, 2),
        ("pytorch", {"elasticPolicy": {"minReplicas": 3}}, 4, 2),
        ("pytorch", {"runPolicy": {"schedulingPolicy": {"minAvailable": 1}}}, 2, 1),
        ("mpi", {"mpiReplicaSpecs": {"Launcher": {"template": pod()}, "Worker": {"template": pod()}}}, 1, 1),
        ("mpi2", {"launcherCreationPolicy": "WaitForWorkersReady"}, 2, 0),
        ("paddle2", {"worker": {"replicas": 2, "requests": 1, "limits": 5, "template": pod()}}, 5, 1),
        ("jobset", {"replicatedJobs": [child("w", 3, parallelism=4, completions=2)]}, 6, 6),
        ("jobset", {"startupPolicy": {"startupPolicyOrder": "InOrder"}}, 2, 0),
        ("volcano", {"minAvailable": 1}, 2, 1),
        ("volcano", {"tasks": [task("a", 2), task("b", 3, dependsOn={"name": ["a"]}), task("c", None)]}, 5, 2),
    ],
)
def test_a_job_is_charged_its_most_and_starts_with_its_fewest(name, spec, gpus, to_start):
    document = manifest(name, **spec)
    assert (total(document)[GPU], adapter_for(document).pods_to_start(document)) == (str(gpus), to_start)


@pytest.mark.parametrize(
    ("name", "spec", "advice"),
    [
        ("pod", {"restartPolicy": None}, "Set restartPolicy"),
        ("pod", {"nodeName": "n0"}, "bypass the scheduler"),
        ("pytorch", {"pytorchReplicaSpecs": {"worker": TORCH}}, 'Did you mean "Worker"'),
        ("pytorch", {"pytorchReplicaSpecs": {"Worker": {"template": pod()}}}, 'named "pytorch"'),
        ("pytorch", {"pytorchReplicaSpecs": {"Master": TORCH | {"replicas": 2}}}, "only one Master"),
        ("pytorch", {"pytorchReplicaSpecs": {"Worker": TORCH | {"replicas": 0}}}, "no pods"),
        ("pytorch", {"elasticPolicy": {"minReplicas": 3, "maxReplicas": 2}}, "above maxReplicas"),
        ("tf", {"tfReplicaSpecs": {"PS": {"template": pod("tensorflow")}}}, "can end the job"),
        ("mpi2", {"mpiReplicaSpecs": {"Worker": {"replicas": 1, "template": pod()}}}, "needs a Launcher"),
        ("paddle2", {"workers": {"replicas": 1, "template": pod()}}, 'Did you mean "worker"'),
        ("paddle2", {"schedulingPolicy": "gang"}, "must be a map"),
        ("paddle2", {"intranet": "Host"}, "hostNamespaces"),
        ("paddle2", {"schedulingPolicy": {"priorityClass": "top"}}, "priorityClassName"),
        ("mpi2", {"runPolicy": {"schedulingPolicy": {"priorityClass": "top"}}}, "priorityClassName"),
        ("volcano", {"priorityClassName": "top"}, "priorityClassName"),
        ("argo", {"annotations": {PREFIX + "topology": "example.com/rack"}}, "not known ahead"),
        ("jobset", {"replicatedJobs": [child("w"), child("w")]}, "two roles"),
        ("jobset", {"replicatedJobs": [child("w" * 50)]}, "at most 2 characters"),
        ("volcano", {"minAvailable": 3}, "above the job's 2 pods"),
        ("volcano", {"tasks": [task("w", 1, template=pod(nodeName="n0"))]}, "bypass the scheduler"),
    ],
)
def test_a_mistake_is_an_error_with_its_file_and_advice(name, spec, advice):
    (error,) = errors(load({"job.yaml": manifest(name, **spec)}))
    assert error.startswith("job.yaml:")
    assert advice in error


@pytest.mark.parametrize(
    ("rules", "refusal"), [({}, None), ({"queues": []}, "is not for queue"), ({"readOnly": True}, "is read-only")]
)
def test_a_volumes_rules_bind_a_claim_that_volcano_mounts(rules, refusal):
    volume = {"apiVersion": API, "kind": "Volume", "metadata": {"name": "data"}, "spec": {"claimName": "c", **rules}}
    document = manifest("volcano", volumes=[{"mountPath": "/data", "volumeClaimName": "c"}])
    found = errors(load({"volume.yaml": volume, "job.yaml": document}))
    assert [refusal in error for error in found] == ([True] if refusal else [])


@pytest.mark.parametrize(("action", "fragile"), [("Ignore", False), ("FailJob", True)])
def test_a_job_whose_policy_ignores_a_drain_is_left_to_replace_its_pod(action, fragile):
    rule = {"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}
    spec = {"backoffLimit": 0, "podFailurePolicy": {"rules": [rule]}}
    for document in (manifest("batch", **spec), manifest("jobset", replicatedJobs=[child("w", **spec)])):
        assert adapter_for(document).is_fragile(document) is fragile


@pytest.mark.parametrize(
    ("name", "path", "groups"),
    [("volcano", (), 0), ("pytorch", ("runPolicy", "schedulingPolicy"), 1), ("paddle2", ("schedulingPolicy",), 1)],
)
def test_a_group_that_the_operator_makes_is_in_the_back_ends_queue(name, path, groups):
    workload, *others = objects(manifest(name), backend="volcano")
    assert (dig(workload["spec"], *path, "queue"), len(others)) == ("a", groups)
    assert dig(objects(manifest(name))[0]["spec"], *path, "queue") is None


def test_a_deployment_with_the_queue_label_is_an_error():
    metadata = {"name": "nightly", "labels": {QUEUE_LABEL: "a"}}
    (error,) = errors(
        load({"job.yaml": {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {}}})
    )
    assert error.startswith("job.yaml:3:")
    assert "cannot be a job" in error


@pytest.mark.parametrize("name", ["pytorch", "tf", "paddle", "xgboost", "mpi", "mpi2"])
def test_a_training_job_starts_at_once_and_keeps_its_clean_pod_policy(name):
    spec = objects(manifest(name, runPolicy={"suspend": True, "cleanPodPolicy": "None"}))[0]["spec"]
    assert spec["runPolicy"] == {"cleanPodPolicy": "None"}


def test_a_pod_that_exits_cleanly_on_its_deletion_has_not_succeeded():
    def phase(finished):
        live = manifest("pod")
        live["metadata"] |= {"deletionTimestamp": "2030-01-01T00:01:30Z", "deletionGracePeriodSeconds": 30}
        state = {"terminated": {"exitCode": 0, "finishedAt": f"2030-01-01T{finished}Z"}}
        return (
            adapter_for(live)
            .progress(live | {"status": {"phase": "Succeeded", "containerStatuses": [{"state": state}]}})
            .phase
        )

    assert (phase("00:00:59"), phase("00:01:05")) == (Phase.SUCCEEDED, Phase.RUNNING)


def test_a_registered_kind_can_be_a_job(monkeypatch):
    class Task(BatchJob):
        kind = BatchJob.kind._replace(api_version="example.com/v1", kind="Task")

    monkeypatch.setattr(registry, "_adapters", dict(registry._adapters))
    registry.register("task", Task)
    assert rendered(manifest("batch") | {"apiVersion": "example.com/v1", "kind": "Task"}).kind == Task.kind


@pytest.mark.parametrize(("factory", "cause"), [(BatchJob, "already"), (dict, "not an Adapter"), (len, "be made")])
def test_a_bad_adapter_is_refused(factory, cause):
    with pytest.raises(ValueError, match=cause):
        registry.register("bad", factory)
