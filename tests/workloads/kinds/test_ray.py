"""A RayJob: the pods that KubeRay makes of it, and the cluster's end."""

import pytest

from reconciler.model.objects import JOB_LABEL
from reconciler.model.phases import Phase
from reconciler.workloads.kinds.ray import RayJob
from tests.support.crds import upstream_manifests
from tests.support.manifests import TOLERATION, accepted, costs, launched, named, read_all, refusal, total

UPSTREAM = upstream_manifests()


def pod(cpu="1", **spec):
    return {"spec": {"containers": [{"name": "ray", "image": "ray", "resources": {"requests": {"cpu": cpu}}}], **spec}}


def ray(group=None, cluster=None, **spec):
    workers = [{"groupName": "gpu", "replicas": 2, "template": pod(), **(group or {})}]
    cluster = {"headGroupSpec": {"template": pod()}, "workerGroupSpecs": workers, **(cluster or {})}
    return named({"apiVersion": "ray.io/v1", "kind": "RayJob", "spec": {"rayClusterSpec": cluster, **spec}})


@pytest.mark.parametrize(
    ("mode", "head", "submitter"),
    [
        ("K8sJobMode", {"cpu": "1"}, (1, {"cpu": "500m", "memory": "200Mi"})),
        ("SidecarMode", {"cpu": "1500m", "memory": "200Mi"}, None),
        ("HTTPMode", {"cpu": "1"}, None),
        ("InteractiveMode", {"cpu": "1"}, None),
    ],
)
def test_the_submitter_is_charged_where_it_runs(mode, head, submitter):
    found = costs(ray(submissionMode=mode))
    assert (found["head"], found.get("submitter")) == ((1, head), submitter)


@pytest.mark.parametrize(
    ("group", "pods"),
    [({"numOfHosts": 4}, 8), ({"minReplicas": 3}, 3), ({"maxReplicas": 1}, 1), ({"maxReplicas": 9}, 2)],
)
def test_a_group_has_its_clamped_replicas_times_its_hosts(group, pods):
    assert costs(ray(group))["gpu"] == (pods, {"cpu": "1", "memory": "256Mi"})


def test_an_autoscaled_cluster_is_charged_its_maximum_and_its_autoscaler():
    found = costs(ray({"maxReplicas": 5, "numOfHosts": 2}, {"enableInTreeAutoscaling": True}))
    assert (found["gpu"][0], found["head"][1]) == (10, {"cpu": "1500m", "memory": "512Mi"})


def test_a_job_for_an_existing_cluster_costs_its_submitter():
    spec = {"clusterSelector": {"ray.io/cluster": "c"}, "submitterPodTemplate": pod("2", restartPolicy="Never")}
    assert costs(ray() | {"spec": spec}) == {"submitter": (1, {"cpu": "2"})}


def test_a_group_named_head_has_a_role_of_its_own():
    assert len(costs(ray({"groupName": "head"}))) == 3


@pytest.mark.parametrize(
    ("manifest", "cause", "line"),
    [
        (ray(cluster={"enableInTreeAutoscaling": True}), "Set maxReplicas", "{"),
        (ray({"template": pod(nodeName="n")}), "bypass the scheduler", "nodeName"),
        (ray({"replicas": "2"}), "whole number", "replicas"),
        (ray(submitterPodTemplate=pod(restartPolicy="Always")), "must end", "restartPolicy"),
        (ray(clusterSelector={"ray.io/cluster": "c"}), "exclude each other", "clusterSelector"),
        (ray(cluster={"autoscalerOptions": {"securityContext": {"privileged": True}}}), "privileged", "privileged"),
    ],
)
def test_a_fault_is_reported_at_its_line(manifest, cause, line):
    error, text = refusal(manifest)
    assert cause in error
    assert line in text


def test_a_name_has_at_most_47_characters():
    assert [len(RayJob().problems(ray() | {"metadata": {"name": "x" * n}})) for n in (47, 48)] == [0, 1]


def test_a_label_cannot_give_its_group_a_priority():
    manifest = ray()
    manifest["metadata"]["labels"]["ray.io/priority-class-name"] = "top"
    assert "ray.io/priority-class-name" not in launched(manifest)["metadata"]["labels"]


def test_no_shape_raises():
    assert read_all(RayJob(), ray({"maxReplicas": 3}, {"enableInTreeAutoscaling": True}))


def test_a_job_that_was_stopped_has_failed_though_it_is_complete():
    progress = RayJob().progress({"status": {"jobDeploymentStatus": "Complete", "jobStatus": "STOPPED"}})
    assert (progress.phase, progress.word) == (Phase.FAILED, "STOPPED")


@pytest.mark.parametrize("name", ["ours", *UPSTREAM.keys() & {"ray-job"}])
def test_every_pod_is_labelled_confined_and_pinned_and_the_cluster_ends_with_the_job(kube, name):
    manifest = named(UPSTREAM.get(name) or ray(suspend=True, ttlSecondsAfterFinished=600))
    spec = accepted(kube, launched(manifest))["spec"]
    groups = (spec["rayClusterSpec"]["headGroupSpec"], *spec["rayClusterSpec"]["workerGroupSpecs"])
    for each in (spec["submitterPodTemplate"], *(group["template"] for group in groups)):
        assert each["metadata"]["labels"][JOB_LABEL] == "train"
        assert (each["spec"]["nodeSelector"], each["spec"]["tolerations"]) == ({"pool": "a"}, [TOLERATION])
        assert "node-1" in str(each["spec"]["affinity"])
    assert spec["shutdownAfterJobFinishes"]
    assert not spec.get("suspend")
    assert not spec.get("ttlSecondsAfterFinished")
    assert total(manifest)["cpu"] == {"ours": "3500m", "ray-job": "2500m"}[name]
