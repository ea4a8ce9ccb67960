"""A `--state` dump of a cluster in which the repository's own jobs run."""

import json

from reconciler.model.objects import JOB_LABEL, OWNER_LABEL
from tests.support.adoption import exported, plain
from tests.support.repos import write_files
from tests.support.site import GPU, call, job, queue
from tests.support.world import node, write_state

DOCUMENTED = "nodes,pods,limitranges,resourcequotas,runtimeclasses,namespaces,pvc,pv"


def test_a_job_is_not_blocked_by_its_own_pods_and_other_pods_keep_their_room(site, tmp_path):
    for name in ("n0", "n1"):
        site.kube.add_node(name)
    site.kube.add_namespace("ml")
    site.push(queue(), job("train", 8), job("removed", 8))
    site.settle(train="Running", removed="Running")
    site.push(job("waits", 8, priority="low"), removed=None)

    def dump(kinds):
        return json.loads(site.kube.kubectl("get", kinds, "-A", "-o", "json"))["items"]

    def run(verb, objects, repo=site.remote.work):
        done = call(verb, repo, "--state", write_state(tmp_path / "state.json", objects), "--format", "json")
        assert done.status == 0, done
        return done.jobs

    def actions(*arguments):
        return {name: row["action"] for name, row in run(*arguments).items() if name != "removed"}

    objects, with_jobs = dump(DOCUMENTED), dump(f"{DOCUMENTED},jobs")
    full = {"hard": {f"requests.{GPU}": "16"}, "used": {f"requests.{GPU}": "16"}}
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "gpus", "namespace": "ml"}}
    objects.append(quota | {"spec": {"hard": full["hard"]}, "status": full})
    write_files(tmp_path / "copy", {"a.yaml": queue(), "train.yaml": job("train", 8)})

    assert actions("plan", objects) == {"train": "start", "waits": "wait"}
    assert actions("plan", objects, tmp_path / "copy") == {"train": "start"}
    assert actions("plan", with_jobs) == {"train": "none", "waits": "wait"}
    for state in (objects, with_jobs):
        assert {row["phase"] for row in run("simulate", state).values()} == {"Succeeded"}
    assert actions("apply", objects) == {"train": "start", "waits": "wait"}
    assert run("apply", objects)["train"]["phase"] == "Running"

    for each in objects:
        if each["kind"] == "Pod":
            each["metadata"]["labels"][OWNER_LABEL] = "another-installation"
    assert {row["phase"] for row in run("simulate", objects).values()} == {"Queued"}


def test_nor_is_a_job_that_was_adopted_whose_pods_lack_the_owners_label(tmp_path):
    live = plain() | {"metadata": plain()["metadata"] | {"uid": "uid-of-train"}}
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "uid-of-train", "controller": True}
    metadata = {"name": "train-x7k2p", "namespace": "ml", "labels": {JOB_LABEL: "train"}, "ownerReferences": [owner]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
    pod["spec"] = live["spec"]["template"]["spec"] | {"nodeName": "n0"}
    write_files(tmp_path / "specs", {"a.yaml": queue(), "train.yaml": exported(live)})
    state = write_state(tmp_path / "state.json", [node("n0", 4), pod])
    assert call("plan", tmp_path / "specs", "--state", state, "--format", "json").jobs["train"]["action"] == "start"
