"""An operator tries `uninstall --dry-run`, stops `run` and uninstalls, and users are told at each step."""

import shlex

import pytest

from reconciler.model.objects import BATCH_JOB, FINALIZER
from reconciler.model.sessions import SESSION_LABEL
from tests.support import eventually
from tests.support.site import call, job, native, queue
from tests.support.submissions import batch

LISTS = ("released", "workloads", "losesTimeLimit", "neverStarts", "schedules", "suspended", "disruptionBudgets")


def ids(rows):
    return [row["id"].removeprefix("ml/") for row in rows]


def held(site):
    jobs = (each["metadata"] for each in site.kube.list(BATCH_JOB))
    return sorted(each["name"] for each in jobs if FINALIZER in each.get("finalizers", ()))


@pytest.mark.long
def test_the_dry_run_foretells_the_uninstall_and_status_follows_each_step(site, proxy):
    def uninstall(*flags):
        done = call("uninstall", site.remote.url, "--kubeconfig", proxy.kubeconfig, *flags)
        assert done.status == 0, done
        return done

    def status():
        return call("status", site.remote.url, "--format", "json")

    site.kube.add_node("n1")
    running = [job("ends"), job("limited", timeLimit="2h"), native("own", activeDeadlineSeconds=7200)]
    site.push(queue(gpus=3), *running, job("tick", schedule={"cron": "0 0 1 7 *"}))
    with site.running():
        eventually(lambda: len(site.starts()) == 3 and site.remote.tip("status"))
        site.push(job("waits", gpus=3))
        session = batch("session", gpus=3)
        session["metadata"]["labels"][SESSION_LABEL] = "true"
        for manifest in (batch("outside", gpus=3), session):
            site.kube.create(BATCH_JOB, manifest)
        eventually(lambda: {"waits", "outside", "session"} <= site.records().keys())
        early = uninstall("--dry-run", "--format", "json").json
        assert early["leader"].startswith("run/") and early["released"] == 3
    assert status().json["notReconciling"]["state"] == "stopped"

    site.finish("ends")
    tip = site.remote.tip("status")
    foretold, text = uninstall("--dry-run", "--format", "json").json, uninstall("--dry-run").out
    assert (proxy.writes, site.remote.tip("status"), foretold["leader"]) == ([], tip, None)
    assert [each["name"] for each in foretold["workloads"]] == held(site) == ["ends", "limited", "own"]
    assert [each["ended"] for each in foretold["workloads"]] == [True, False, False]
    assert [ids(foretold[key]) for key in LISTS[2:6]] == [["limited"], ["waits"], ["tick"], ["outside", "session"]]
    outside, session = foretold["suspended"]
    assert (outside["session"], session["session"], session["start"]) == (False, True, None)
    assert all(each in text for each in ("ml/limited", "ml/waits", "ml/tick", outside["start"], session["remove"]))

    done = uninstall("--format", "json").json
    assert {key: done[key] for key in LISTS} == {key: foretold[key] for key in LISTS}
    assert (held(site), site.starts()) == ([], ["ends", "limited", "own"])
    after = status()
    assert after.json["notReconciling"]["state"] == "uninstalled" and after.jobs["ends"]["phase"] == "Succeeded"
    assert [each["expectedStart"] for each in after.json["jobs"]] == [None] * 6
    tip = site.remote.tip("status")
    assert uninstall("--format", "json").json["workloads"] == [] and site.remote.tip("status") == tip

    for command in (outside["start"], session["remove"]):
        site.kube.kubectl(*shlex.split(command)[3:])
    eventually(lambda: len(site.starts()) == 4)
    assert site.workload("session") is None

    site.apply()
    assert status().json["notReconciling"] is None
