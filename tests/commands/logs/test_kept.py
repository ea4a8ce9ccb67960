"""Logs outlive their pods, through the real API server."""

import subprocess
import time

import pytest

from reconciler.cluster.execute.replacing import delete_workload
from reconciler.cluster.logs.kept import KEPT_LOG
from reconciler.model.objects import BATCH_JOB, POD, QUEUE_LABEL, Kind
from tests.commands.logs.test_logs import logs, running, start
from tests.support import eventually
from tests.support.client import write_kubeconfig
from tests.support.site import call, command, job, native, queue

AT_ONCE = {"succeeded": "0s", "failed": "0s"}
ROLE = Kind("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", namespaced=False)


def texts(done):
    return [line.partition("] ")[2] for line in done.out.splitlines()]


def until_gone(site, *pods):
    eventually(lambda: not set(pods) & {pod["metadata"]["name"] for pod in site.kube.list(POD, "ml")})


def explained(site, name):
    return call("explain", name, "--repo", site.remote.url)


def test_each_attempt_of_each_run_is_read_after_its_pods_are_gone(site, prints):
    start(site, job("train", retries=1), keepFinished=AT_ONCE)

    def attempt(text, exit_code, phase):
        (pod,) = running(site, 1)
        prints(pod, "begins", text)
        site.finish("train", exit_code)
        site.settle(train=phase)
        until_gone(site, pod)

    attempt("one", 1, "Running")
    attempt("two", 0, "Succeeded")
    assert texts(logs(site, "train")) == ["begins", "two"]
    assert "`reconciler logs ml/train --run 1 --attempt 2`" in explained(site, "train").out
    site.push(job("train", retries=1, run=2))
    site.settle(train="Running")
    prints(*running(site, 1), "three")

    assert texts(logs(site, "train")) == texts(logs(site, "train", "--attempt", 1)) == ["three"]
    assert texts(logs(site, "train", "--run", 1, "--tail", 1)) == ["two"]
    first = logs(site, "ml/train", "--run", 1, "--attempt", 1, "--page", 2, "--page-size", 1, "--format", "json")
    assert [(line["run"], line["attempt"], line["text"]) for line in first.json["lines"]] == [(1, 1, "one")]
    assert [(each["cut"], each["mayEndEarly"]) for each in first.json["kept"]] == [(False, False)]
    assert texts(logs(site, "train", "--run", 1, "--attempt", 1, "--follow")) == ["begins", "one"]
    missing = logs(site, "train", "--run", 1, "--attempt", 3)
    assert missing.status == 1
    assert "--run 1 --attempt 2" in missing.err
    assert {each["metadata"]["namespace"] for each in site.kube.list(KEPT_LOG)} == {"ml"}

    site.push(queue(keepLogs="0s"))
    site.apply()
    assert not site.kube.list(KEPT_LOG)
    assert "keepLogs: 0s" in explained(site, "train").out


@pytest.mark.long
def test_what_is_printed_after_sigterm_is_kept_and_followed_into_the_next_attempt(site, prints):
    prints.streams, kubelet = True, site.kube.kubelet
    site.kube.add_namespace("ml")
    site.push(queue(gpus=1, preemptLowerPriority=True, keepFinished=AT_ONCE), job("low", state="held"))
    flags = ("--follow", "--repo", site.remote.url, "--kubeconfig", site.kubeconfig)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with site.running(), subprocess.Popen(command("logs", "low", *flags), **pipes) as follower:
        try:
            assert any("JobHeld" in line for line in follower.stderr)
            site.push(job("low"))
            (first,) = running(site, 1)
            prints(first, "working")
            assert follower.stdout.readline().endswith("working\n")
            with kubelet.linger():
                site.push(job("high", priority="high"))
                eventually(lambda: "deletionTimestamp" in site.kube.get(POD, "ml", first)["metadata"])
                eventually(lambda: prints.followed.count(first) == 2)
                prints.exits(first, "saving", "saved")
            until_gone(site, first)
            eventually(lambda: site.kube.list(KEPT_LOG))
            kept = logs(site, "low", "--attempt", 1)
            assert texts(kept) == ["working", "saving", "saved"]
            assert "may lack" not in kept.err

            kubelet.finish("ml", "high")
            eventually(lambda: site.starts().count("low") == 2)
            (second,) = running(site, 1)
            prints(second, "resumed")
            prints.release()
            kubelet.finish("ml", "low")
            rest = follower.stdout.read()
            assert [line.partition("] ")[2] for line in rest.splitlines()] == ["saving", "saved", "resumed"]
            assert follower.wait(30) == 0
        finally:
            follower.kill()
    assert "saved" not in (site.folder / "run.log").read_text()


def test_a_log_is_opened_before_its_job_is_deleted(site, prints, monkeypatch):
    monkeypatch.setattr("reconciler.service.kept_logs.PATIENCE", 60)
    monkeypatch.setattr("reconciler.service.kept_logs._LAST_READS", 60)
    prints.streams = True
    start(site, job("train"))
    (pod,) = running(site, 1)

    def delete_and_exit(api, workload, propagation):
        prints.exits(pod, "last words")
        return delete_workload(api, workload, propagation)

    monkeypatch.setattr("reconciler.cluster.execute.executor.delete_workload", delete_and_exit)
    site.push(job("train", state="stopped"))
    site.apply()
    until_gone(site, pod)
    assert texts(logs(site, "train")) == ["last words"]


def test_a_node_that_hangs_keeps_no_job_from_being_stopped(site, prints, monkeypatch):
    for name in ("PATIENCE", "_LAST_READS"):
        monkeypatch.setattr(f"reconciler.service.kept_logs.{name}", 0.2)
    start(site, job("train"))
    (pod,) = running(site, 1)
    prints.hangs = True
    site.push(job("train", state="stopped"))
    site.apply()
    until_gone(site, pod)


def test_a_process_that_ends_first_keeps_what_it_has_and_the_next_one_the_rest(site, prints, monkeypatch):
    monkeypatch.setattr("reconciler.service.kept_logs._LAST_READS", 0.2)
    start(site, job("train"))
    (pod,) = running(site, 1)
    prints(pod, *(f"step {number} {'.' * 100}" for number in range(2000)))
    site.push(job("train", state="stopped"))
    with site.kube.kubelet.linger():
        site.apply()
        (interim,) = site.kube.list(KEPT_LOG)
        prints(pod, "saved")
        site.kube.kubelet.end(site.kube.get(POD, "ml", pod), 143)
        monkeypatch.setattr("reconciler.service.kept_logs._LAST_READS", 30)
        site.apply()
    until_gone(site, pod)
    (final,) = site.kube.list(KEPT_LOG)
    assert final["metadata"]["name"] != interim["metadata"]["name"]
    done = logs(site, "train")
    assert texts(done)[-1] == "saved"
    assert 500 < len(texts(done)) < 2000
    assert "is cut" in done.err


def test_trials_and_jobs_from_outside_git_are_kept_until_uninstall(site, prints):
    start(site, job("sweep", matrix={"lr": [1, 2]}), keepFinished=AT_ONCE)
    site.kube.create(BATCH_JOB, native("own", {"namespace": "ml", "labels": {QUEUE_LABEL: "a"}}, suspend=True))
    site.settle(own="Running")
    pods = running(site, 3)
    for pod in pods:
        prints(pod, pod)
        site.kube.kubelet.end(site.kube.get(POD, "ml", pod))
    site.settle(**dict.fromkeys(site.phases(), "Succeeded"))
    site.kube.delete(POD, "ml", pods[0], grace=0)
    until_gone(site, *pods)
    assert texts(logs(site, "own")) == pods[:1]
    assert texts(logs(site, "sweep", "--follow", "--repo", site.remote.url)) == pods[1:]

    assert call("uninstall", site.remote.url, "--kubeconfig", site.kubeconfig).status == 0
    assert not site.kube.list(KEPT_LOG)


def test_the_logs_of_a_removed_queue_go_when_their_time_is_over(site, prints, monkeypatch):
    start(site, job("train"), keepFinished=AT_ONCE, keepLogs="1h")
    site.finish("train")
    site.settle(train="Succeeded")
    site.push(queue("b", namespace="other"), a=None, train=None)
    site.apply()
    assert site.kube.list(KEPT_LOG)
    later = time.time() + 3601
    monkeypatch.setattr("reconciler.service.wiring.time", type("Later", (), {"time": staticmethod(lambda: later)}))
    site.apply()
    assert not site.kube.list(KEPT_LOG)


@pytest.fixture
def without_the_rule(kube):
    rules = kube.get(ROLE, "", "reconciler")["rules"]
    kube.patch(ROLE, "", "reconciler", {"rules": [rule for rule in rules if KEPT_LOG.plural not in rule["resources"]]})
    yield
    kube.patch(ROLE, "", "reconciler", {"rules": rules})


@pytest.mark.usefixtures("without_the_rule")
def test_without_the_right_only_the_keeping_is_off_and_the_rule_is_named(site, prints):
    start(site, job("train"))
    prints(*running(site, 1), "hello")
    site.finish("train")
    (warning,) = site.apply().json["diagnostics"]
    assert "{apiGroups: [apps], resources: [controllerrevisions], verbs: [list, create, delete]}" in warning["message"]
    assert site.phases() == {"train": "Succeeded"}
    assert texts(logs(site, "train")) == ["hello"]
    assert "lacks a right" in explained(site, "train").out


def test_the_built_in_roles_that_read_logs_read_kept_ones_and_cannot_forge_them(kube, site):
    def verbs(role, resource):
        rules = kube.get(ROLE, "", f"system:aggregate-to-{role}")["rules"]
        return {verb for rule in rules if resource in rule["resources"] for verb in rule["verbs"]}

    assert verbs("view", KEPT_LOG.plural) == verbs("view", "pods/log") == {"get", "list", "watch"}
    assert not verbs("edit", KEPT_LOG.plural) | verbs("admin", KEPT_LOG.plural)
    site.kubeconfig = write_kubeconfig(
        site.folder / "ci", kube.url, {"token": kube.token_of("reconciler-plan")}, kube.authority
    )
    assert "controllerrevisions.apps" in logs(site, "train").err


def test_following_a_name_that_will_never_run_is_an_error(site):
    site.push(queue(), job("train"), job("nightly", schedule={"cron": "0 2 * * *"}))
    assert "nightly-YYYYMMDD-HHMM" in logs(site, "nightly", "--follow", "--repo", site.remote.url).err
    done = logs(site, "trian", "--follow", "--repo", site.remote.url)
    assert (done.status, "Did you mean ml/train?" in done.err) == (2, True)
