"""A job runs once, whatever happens to its workload, its file or the reconciler."""

import json

from reconciler.model.objects import BATCH_JOB, POD, RUN_LABEL
from tests.support import eventually
from tests.support.site import GPU, job, native, queue


def test_a_job_whose_ttl_passed_while_the_reconciler_was_down_keeps_its_outcome(site):
    site.kube.add_node("n1")
    site.push(queue(), *(native(name, backoffLimit=0, ttlSecondsAfterFinished=0) for name in ("good", "bad")))
    site.apply()
    site.finish("good")
    site.finish("bad", exit_code=1)
    eventually(lambda: all(site.workload(name)["metadata"].get("deletionTimestamp") for name in ("good", "bad")))
    site.wipe()

    site.settle(good="Succeeded", bad="Failed")
    eventually(lambda: site.apply() and not site.uids())

    site.apply()
    assert site.uids() == {}
    assert site.starts() == ["bad", "good"]


def test_no_change_in_git_but_a_higher_run_starts_a_job_again(site):
    site.kube.add_node("n1")
    keep = {"succeeded": "0s"}
    site.push(queue(keepFinished=keep), job("long"), job("done"))
    site.apply()
    site.finish("done")
    site.settle(long="Running", done="Succeeded")
    only_long = {"long": site.uids()["long"]}
    both = "\n---\n".join(json.dumps(job(name)) for name in ("long", "done"))
    renamed = [queue("b", keepFinished=keep), job("long", queue="b"), job("done", queue="b")]
    changes = {
        "an unrelated file": lambda: site.remote.commit({"README.md": "Jobs\n"}),
        "a comment": lambda: site.push(long=f"# The baseline.\n{json.dumps(job('long'))}"),
        "a move": lambda: site.push(long=None, done=None, moved=both),
        "a renamed queue": lambda: site.push(*renamed, a=None, moved=None),
        "a removal": lambda: site.push(long=None, done=None),
        "its revert": lambda: site.remote.revert(site.remote.tip("main")),
    }

    for what, change in changes.items():
        change()
        site.apply()
        assert site.uids() == only_long, what
        assert "deletionTimestamp" not in site.workload("long")["metadata"], what
    assert site.starts() == ["done", "long"]

    site.push(job("done", queue="b", run=2))
    site.apply()
    assert site.workload("done")["metadata"]["labels"][RUN_LABEL] == "2"


def test_an_object_that_others_edit_or_respell_is_not_written_to(site, proxy):
    site.kube.add_node("n1")
    site.push(queue(max={"cpu": "12000m"}), job("train", task={"resources": {"cpu": "12000m", "memory": "1024Mi"}}))
    site.settle(train="Running")
    edit = {"metadata": {"labels": {"cost-centre": "7"}, "annotations": {"mesh": "on"}}}
    edited = site.kube.patch(BATCH_JOB, "ml", "train", edit | {"spec": {"activeDeadlineSeconds": 9000}})
    assert edited["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "12"
    site.kubeconfig, tip = proxy.kubeconfig, site.remote.tip("status")

    site.plan("--exit-code", status=0)
    site.apply()

    assert proxy.writes == []
    assert site.remote.tip("status") == tip


def test_a_git_outage_or_an_empty_tree_deletes_nothing(site, proxy):
    site.kube.add_node("n1")
    site.push(queue(gpus=1, onRemove="stop"), job("runs", priority="high"), job("waits"))
    site.settle(runs="Running", waits="Queued")
    site.kubeconfig = proxy.kubeconfig

    with site.remote.down():
        assert site.apply(status=3).jobs["runs"]["phase"] == "Running"
    site.push(a=None, runs=None, waits=None)
    site.apply()

    assert [write for write in proxy.writes if "/jobs" in write.path] == []
    assert site.phases() == {"runs": "Running", "waits": "Queued"}


def test_a_job_deleted_by_hand_ends_and_does_not_come_back(site):
    kube, ways = site.kube, ("background", "foreground", "orphan")
    kube.add_node("n1")
    site.push(queue(), *map(job, (*ways, "ended", "forced")))
    site.settle(**dict.fromkeys((*ways, "ended", "forced"), "Running"))

    for way in ways:
        kube.delete(BATCH_JOB, "ml", way, way.title())
    kube.delete(BATCH_JOB, "ml", "ended")
    kube.kubelet.finish("ml", "ended")
    kube.patch(BATCH_JOB, "ml", "forced", {"metadata": {"finalizers": None}})
    kube.delete(BATCH_JOB, "ml", "forced")
    site.settle(background="Terminated", foreground="Terminated", orphan="Stopping", ended="Succeeded", forced="Lost")

    assert site.plan().json["queues"][0]["used"][GPU] == "1"
    (orphan,) = kube.list(POD, "ml", "batch.kubernetes.io/job-name=orphan")
    kube.delete(POD, "ml", orphan["metadata"]["name"])
    site.settle(orphan="Terminated")
    eventually(lambda: site.apply() and not site.uids())
    site.apply()
    assert site.uids() == {}
    assert site.starts() == sorted((*ways, "ended", "forced"))


def test_a_terminating_namespace_terminates_what_ran_and_keeps_what_had_ended(site):
    site.kube.add_node("n1")
    site.push(queue(namespace="doomed"), job("runs"), job("ended"))
    site.settle(runs="Running", ended="Running")
    site.kube.kubelet.finish("doomed", "ended")
    eventually(lambda: site.workload("ended", "doomed")["status"].get("completionTime"))

    site.kube.kubectl("delete", "namespace", "doomed", "--wait=false")
    site.settle(runs="Terminated", ended="Succeeded")

    eventually(lambda: site.apply() and not site.uids())
    assert site.starts() == ["ended", "runs"]
