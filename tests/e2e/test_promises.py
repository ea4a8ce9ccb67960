"""Quota, ownership, stated reasons and secrets, when the API server fails or others use it too."""

import pytest

from reconciler.model.objects import BATCH_JOB, FINALIZER, MARK_ANNOTATION, QUEUE_LABEL
from tests.support import eventually
from tests.support.site import GPU, SHORT_LEASE, call, job, queue

SECRET = "correct-horse-battery"
TEMPLATE = {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "other:1"}]}}


def test_a_job_is_admitted_whole_and_holds_its_quota_until_its_pods_are_gone(site):
    site.kube.add_node("n1")
    site.push(queue(gpus=4), job("old", 2, priority="high"), job("wide", 1, {"replicas": 3}))
    site.settle(old="Running", wide="Queued")

    with site.kube.kubelet.linger():
        site.push(job("old", 2, state="stopped"))
        site.settle(old="Stopping", wide="Queued")
        assert site.starts() == ["old"]

    site.settle(old="Terminated", wide="Running")
    assert site.starts() == ["old", "wide", "wide", "wide"]


@pytest.mark.parametrize("second_answer", [None, 403, 503])
def test_a_create_whose_reply_is_lost_stays_charged_and_is_not_repeated(site, proxy, second_answer):
    """Admission runs before the name is looked up, so a create that is sent again may be refused although it exists."""
    site.kube.add_node("n1")
    site.push(queue(gpus=1), job("first"), job("second"))
    site.kubeconfig = proxy.kubeconfig
    lost = proxy.drop_reply("POST", "/jobs")
    if second_answer:
        proxy.fail(second_answer, "POST", "/jobs")

    site.apply()

    assert lost.times == 0
    assert site.uids().keys() == {"first"}
    assert site.records()["first"]["attempts"][0]["uid"] == site.uids()["first"]


def test_a_stop_that_was_marked_before_a_crash_is_carried_out_and_outranks_exit_code_0(site, proxy):
    site.kube.add_node("n1")
    site.push(queue(), job("train"))
    site.settle(train="Running")
    uid = site.uids()["train"]
    site.kubeconfig, site.kube.kubelet.terminated_exit_code = proxy.kubeconfig, 0
    proxy.hang("DELETE", "/jobs")
    stop = site.push(job("train", state="stopped"))

    with site.running(*SHORT_LEASE) as process:
        eventually(lambda: any(write.method == "DELETE" for write in proxy.writes))
        process.kill()
    assert MARK_ANNOTATION in site.workload("train")["metadata"]["annotations"]
    site.wipe()
    site.remote.revert(stop)

    site.settle(train="Terminated")
    assert site.records()["train"]["reason"] == "Stopped"
    assert site.starts() == ["train"]
    for write in (write for write in proxy.writes if "/jobs/" in write.path):
        if write.method == "DELETE":
            assert (write.body["preconditions"]["uid"], write.body["propagationPolicy"]) == (uid, "Foreground")
        else:
            assert write.body["metadata"]["uid"] == uid


def test_a_finalizer_stays_until_the_cluster_remembers_the_commit(site, proxy):
    site.kube.add_node("n1")
    site.push(queue(), job("train"))
    site.apply()
    site.finish("train")
    site.kubeconfig = proxy.kubeconfig

    forbidden = proxy.fail(403, "PATCH", "/configmaps", times=100)
    site.apply(status=3)
    assert site.phases() == {"train": "Succeeded"}
    assert site.workload("train")["metadata"]["finalizers"] == [FINALIZER]

    forbidden.times = 0
    proxy.fail(409, "PATCH", "/configmaps")
    site.apply()
    assert "finalizers" not in site.workload("train")["metadata"]


def test_a_foreign_job_and_a_copy_of_ours_keep_their_names_and_are_never_touched(site, proxy):
    kube = site.kube
    kube.add_node("n1")
    site.push(queue(gpus=1, onRemove="stop"), job("ours"))
    site.apply()
    ours = site.workload("ours")["metadata"]
    copied = {"name": "copy", "labels": {key: ours["labels"][key] for key in ours["labels"] if "gitops" in key}}
    for metadata in (copied | {"annotations": ours["annotations"]}, {"name": "theirs", "labels": {QUEUE_LABEL: "a"}}):
        kube.create(BATCH_JOB, {"metadata": {"namespace": "ml", **metadata}, "spec": {"template": TEMPLATE}})
    others = {name: uid for name, uid in site.uids().items() if name != "ours"}
    site.kubeconfig = proxy.kubeconfig

    site.push(job("copy"), job("theirs"), job("unique"), ours=None)
    site.settle(ours="Terminated", unique="Running")
    assert {site.records()[name]["reason"] for name in others} == {"NameConflict"}
    site.push(copy=None, theirs=None)
    site.apply()

    assert others.items() <= site.uids().items()
    assert [write for write in proxy.writes if write.path.partition("?")[0].endswith(tuple(others))] == []


def test_a_refused_job_holds_no_quota_and_no_secret_gets_out(site):
    kube = site.kube
    kube.add_node("n1")
    echo = "'not allowed: ' + object.spec.template.spec.containers[0].env.filter(e, e.name == 'TOKEN')[0].value"
    kube.restrict_jobs(expression="object.metadata.name != 'refused'", messageExpression=echo)
    container = {"name": "main", "image": "other:1", "env": [{"name": "TOKEN", "value": SECRET}]}
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    probe = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "refused"}, "spec": {"template": template}}
    path = "/apis/batch/v1/namespaces/default/jobs?dryRun=All"
    eventually(lambda: f"not allowed: {SECRET}" in kube.open("POST", path, probe).data.decode())
    task = {"env": {"TOKEN": SECRET}, "args": [f"--key={SECRET}"]}
    site.push(queue(gpus=1), job("refused", task=task, priority="high"), job("taken", task=task))

    outputs = [site.plan(status=None), applied := site.apply(status=1)]
    assert (applied.jobs["refused"]["reason"], applied.jobs["taken"]["action"]) == ("Refused", "start")
    assert applied.json["queues"][0]["usedAfter"][GPU] == "1"
    site.finish("taken", exit_code=1)
    with site.running():
        eventually(lambda: site.phases()["taken"] == "Failed")

    outputs += [call("apply", site.remote.url, "--kubeconfig", site.kubeconfig), call("status", site.remote.url)]
    history, log = site.remote.git("log", "--patch", "status"), (site.folder / "run.log").read_text()
    assert SECRET not in f"{outputs} {history} {log}"
