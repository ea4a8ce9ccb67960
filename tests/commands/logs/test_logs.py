"""`logs`, through the real API server."""

import subprocess

from reconciler.model.objects import ATTEMPT_LABEL, JOB_LABEL, OWNER_LABEL, POD, ROLE_LABEL, RUN_LABEL
from tests.support import eventually
from tests.support.site import call, command, job, queue


def running(site, number):
    def names():
        pods = [pod for pod in site.kube.list(POD, "ml") if pod["status"]["phase"] == "Running"]
        return len(pods) == number and sorted(pod["metadata"]["name"] for pod in pods)

    return eventually(names)


def start(site, *jobs, **of_queue):
    site.kube.add_namespace("ml")
    site.push(queue(**of_queue), *jobs)
    site.apply()


def logs(site, *arguments):
    return call("logs", *arguments, "--kubeconfig", site.kubeconfig)


def test_every_container_is_read_whole_or_in_pages(site, prints):
    start(site, job("train", task={"podTemplate": {"spec": {"initContainers": [{"name": "fetch", "image": "x"}]}}}))
    (pod,) = running(site, 1)
    prints(pod, *"12345")

    def page(*flags):
        result = logs(site, "ml/train", "--format", "json", *flags).json
        return "".join(line["text"] for line in result["lines"]), result["hasNextPage"]

    assert f"{pod}/fetch has not started" in logs(site, "train").err
    assert page("--tail", 2) == ("45", False)
    assert page("--tail", 0) == ("", False)
    assert [page("--page", n, "--page-size", 2) for n in (1, 3, 4)] == [("12", True), ("5", False), ("", False)]
    backwards = [page("--page", n, "--page-size", 2, "--from", "end") for n in (1, 2, 3, 4)]
    assert backwards == [("45", True), ("23", True), ("1", False), ("", False)]
    assert page("--page-size", 5) == page("--page-size", 5, "--from", "end") == page("--role", "worker")
    assert logs(site, "train", "--role", "work").status == 2

    ended = {"name": "fetch", "image": "x", "state": {"terminated": {"exitCode": 0}}}
    site.kube.patch(POD, "ml", pod, {"status": {"initContainerStatuses": [ended]}}, "status")
    prints(pod, "\x1b[2Jgot it", container="fetch")
    prints(pod, "x" * 200_000)
    first, last = logs(site, "train", "--tail", 1).out.splitlines()
    assert first == f"[{pod}/fetch] \\x1b[2Jgot it"
    assert last.endswith("x [cut]")
    assert len(last) < 70_000


def test_the_name_of_a_matrix_stands_for_its_trials(site, prints):
    start(site, job("sweep", matrix={"lr": [1, 2]}), job("sweep-0123abcd"))
    for pod in running(site, 3):
        prints(pod, "hello")
    read = {line["job"] for line in logs(site, "sweep", "--format", "json").json["lines"]}
    assert len(read) == 2
    assert "ml/sweep-0123abcd" not in read


def test_following_takes_in_late_pods_repeats_nothing_and_ends_with_the_job(site, prints):
    site.kube.kubelet.hold_pending("train:1")
    start(site, job("train", task={"replicas": 2}))
    arguments = command("logs", "train", "--follow", "--kubeconfig", site.kubeconfig)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline()
            site.kube.kubelet.hold_pending("train:1", None)
            one, two = running(site, 2)
            prints(one, "a")
            prints(two, "b")
            assert {process.stdout.readline() for _ in "ab"} == {f"[{one}/main] a\n", f"[{two}/main] b\n"}
            prints(one, "last")
            site.finish("train")
            assert process.stdout.read() == f"[{one}/main] last\n"
            assert process.wait(30) == 0
        finally:
            process.kill()


def test_the_record_keeps_the_exit_code_and_reason_when_the_pods_are_gone(site, prints):
    start(site, job("train"), keepLogs="0s")
    (pod,) = running(site, 1)
    prints(pod, "not to be kept")
    site.finish("train", 137, "OOMKilled")
    site.settle(train="Failed")
    site.kube.delete(POD, "ml", pod, grace=0)
    eventually(lambda: not site.kube.list(POD, "ml"))
    site.apply()

    gone = logs(site, "train")
    assert (gone.status, gone.out) == (1, "")
    assert "reconciler explain train" in gone.err
    (kept,) = site.records()["train"]["attempts"][0]["pods"]
    assert (kept["exitCode"], kept["reason"]) == (137, "OOMKilled")


def test_a_role_takes_in_those_named_after_it_in_the_latest_attempt_only(site, prints):
    site.kube.add_namespace("ml")
    pods = {"old": ("worker", "9"), "head": ("worker-head", "10"), "rest": ("worker", "10"), "server": ("ps", "10")}
    for name, (role, attempt) in pods.items():
        labels = {OWNER_LABEL: "us", JOB_LABEL: "train", RUN_LABEL: "1", ATTEMPT_LABEL: attempt, ROLE_LABEL: role}
        metadata = {"name": name, "namespace": "ml", "labels": labels}
        site.kube.create(POD, {"metadata": metadata, "spec": {"containers": [{"name": "main", "image": "x"}]}})
        prints(name, "hello")
    running(site, 4)
    assert logs(site, "train", "--role", "worker").out.splitlines() == ["[head/main] hello", "[rest/main] hello"]
