"""A pod's cause reaches all that people read, from a real API server and its Job controller."""

from itertools import pairwise

from reconciler.model.objects import EVENT, POD
from tests.support import eventually
from tests.support.site import call, job, queue


def shown(site, name):
    """What `status`, `explain` and the dashboard say."""
    status, explanation = call("status", site.remote.url), call("explain", name, "--repo", site.remote.url)
    return status.out, explanation.out, site.remote.git("show", "status:README.md")


def test_status_explain_and_the_dashboard_name_the_cause_of_a_wait_and_of_a_failure(site, kube):
    kube.add_node("n1")
    kube.kubelet.hold_pending("mounts:1", "ContainerCreating")
    site.push(queue(), job("waits", task={"image": "mounts:1"}), job("fails"))
    site.settle(fails="Running")
    [pod] = eventually(lambda: kube.list(POD, "ml", "reconciler.gitops/job=waits"))
    about = {"kind": "Pod"} | {key: pod["metadata"][key] for key in ("namespace", "name", "uid")}
    event = {"type": "Warning", "reason": "FailedMount", "message": 'SetUp failed : secret "hunter2" not found'}
    kube.create(EVENT, {"metadata": {"namespace": "ml", "name": "mount"}, "involvedObject": about} | event)
    site.finish("fails", 137, "OOMKilled")
    site.settle(fails="Failed")

    assert all("a Secret that it mounts does not exist" in text for text in shown(site, "waits"))
    assert all("it ran out of memory" in text for text in shown(site, "fails"))
    explained = shown(site, "fails")[1].splitlines()
    pod = next(line for heading, line in pairwise(explained) if heading.startswith("POD "))
    assert pod.endswith("OOMKilled: it ran out of memory. Raise its memory, or use less")
    assert "hunter2" not in site.remote.git("log", "--patch", "status")


def test_a_pod_that_is_deleted_between_two_passes_is_the_cause(site, kube):
    kube.add_node("n1")
    site.push(queue(), job("train"))
    site.settle(train="Running")
    kube.kubectl("delete", "pods", "--all", "--namespace", "ml")
    site.settle(train="Failed")
    assert site.records()["train"]["reason"] == "PodDeleted"
    assert all("was deleted in the cluster" in text for text in shown(site, "train"))
