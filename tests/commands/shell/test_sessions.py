"""`shell` and `exec` on a real control plane, as a user who has only a team's Role. tests/node has real containers."""

import os
import signal
import socket
from types import SimpleNamespace

import pytest

from reconciler.cluster.kubernetes.client import KubernetesApi
from reconciler.commands.shell import waiting
from reconciler.model.objects import BATCH_JOB, POD, QUEUE_LABEL
from reconciler.model.sessions import HEARTBEAT_ANNOTATION
from tests.support import eventually
from tests.support.client import write_kubeconfig
from tests.support.site import GPU, call, job, queue

KUBECTL = """#!/bin/sh
case "$*" in
  *"config current-context") echo test ;;
  *port-forward*) echo "$*" > {folder}/forwarded; echo Forwarding; exec sleep 600 ;;
  *" lose") echo "error: lost connection" >&2; exit 1 ;;
  *) while [ "$1" != -- ]; do shift; done; shift
     "$@" || {{ status=$?; echo "command terminated with exit code $status" >&2; exit $status; }} ;;
esac
"""
"""Stands in for kubectl, since no container runs. It runs the command on this machine."""
SHELL = ("shell", "--queue", "a", "--image", "train:1")


class User:
    """The user `guest`. While a command of theirs waits, the reconciler and then `meanwhile` take a turn."""

    def __init__(self, site, monkeypatch):
        self.site, self.meanwhile = site, lambda: None
        kube, folder = site.kube, site.folder
        self._kubeconfig = write_kubeconfig(folder / "guest", kube.url, {"token": kube.guest_token}, kube.authority)
        (folder / "bin").mkdir()
        (folder / "bin/kubectl").write_text(KUBECTL.format(folder=folder))
        (folder / "bin/kubectl").chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setattr(waiting, "time", SimpleNamespace(monotonic=waiting.time.monotonic, sleep=self._turn))

    def join_the_team(self):
        done = call("init", self.site.folder / "teams", "--team", "ml=guest", "--owner", "@platform")
        assert done.status == 0, done.err
        self.site.kube.kubectl("apply", "--filename", self.site.folder / "teams/.reconciler/teams")

    def run(self, verb, *arguments):
        return call(verb, "--repo", self.site.remote.url, "--kubeconfig", self._kubeconfig, *arguments)

    def sessions(self):
        """The sessions that exist, and are not being deleted."""
        found = (each for each in self.site.kube.list(BATCH_JOB) if each["metadata"]["name"].startswith("shell-"))
        return [each for each in found if "deletionTimestamp" not in each["metadata"]]

    def _turn(self, _):
        if any(each["spec"]["suspend"] for each in self.sessions()):
            self.site.apply()
        self.meanwhile()


@pytest.fixture
def user(site, monkeypatch):
    site.kube.add_node("n0", gpus=2, labels={"pool": "a"})
    site.kube.add_namespace("ml")
    return User(site, monkeypatch)


def test_a_session_waits_runs_ends_and_is_recorded_and_a_kept_one_stays(site, user):
    defaults = {"spec": {"containers": [{"name": "main", "env": [{"name": "TEAM", "value": "a"}]}]}}
    own = {"podDefaults": defaults, "nodeSelector": {"pool": "a"}, "permissions": {"paths": ["ahead.yaml"]}}
    site.push(queue(gpus=4, defaultTimeLimit="2h", **own), job("ahead", gpus=2))
    site.settle(ahead="Running")
    done = user.run(*SHELL, "--port", "8888")
    assert done.status == 1 and "create jobs.batch" in done.err and "create pods/portforward" in done.err
    assert "get pods, " in done.err and "Role reconciler-team" in done.err
    user.join_the_team()

    for flags, numbers in (("--gpus 3", "3 nvidia.com/gpu"), ("--gpus 5", "the max of queue a is 4")):
        done = user.run(*SHELL, *flags.split())
        assert done.status == 1 and "could never start" in done.err and numbers in done.err, done.err
        assert "submitted" not in done.err

    user.meanwhile = lambda: signal.raise_signal(signal.SIGHUP)
    done = user.run(*SHELL, "--gpus", "1", "--keep")
    assert done.status == 128 + signal.SIGHUP and "waits: NoCapacity" in done.err and "Expected start: " in done.err
    assert user.sessions() == []

    user.meanwhile = lambda: None
    site.finish("ahead")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = user.run(*SHELL, "--port", port)
        assert done.status == 2 and f"Port {port} of this machine cannot be used" in done.err
    done = user.run(*SHELL, "--gpus", "2", "--port", f"{port}:80", "--", "sh", "-c", "exit 1")
    assert (done.status, user.sessions()) == (1, []) and "has ended" in done.err, done.err
    assert "--address=127.0.0.1" in (site.folder / "forwarded").read_text()

    assert user.run(*SHELL, "--keep", "--", "true").status == 0
    (kept,) = user.sessions()
    name, pod = kept["metadata"]["name"], kept["spec"]["template"]
    assert HEARTBEAT_ANNOTATION not in kept["metadata"]["annotations"]
    assert kept["spec"]["activeDeadlineSeconds"] == 7200 and pod["metadata"]["labels"][QUEUE_LABEL] == "a"
    assert pod["spec"]["nodeSelector"] == {"pool": "a"} and pod["spec"]["containers"][0]["env"][0]["name"] == "TEAM"
    assert GPU not in str(pod)
    assert user.run("exec", name, "--", "sh", "-c", "exit 5").status == 5
    assert user.run("shell", "--end", "ahead").status == 2
    assert (user.run("shell", "--end", name).status, user.sessions()) == (0, [])
    site.settle(**{name: "Succeeded"})


@pytest.mark.long
def test_a_lost_connection_leaves_the_session_and_an_image_that_is_missing_does_not(site, user):
    site.push(queue())
    user.join_the_team()
    site.kube.kubelet.hold_pending("absent:1")
    done = user.run("shell", "--queue", "a", "--image", "absent:1")
    assert done.status == 1 and "No reconciler has run" in done.err and "The image cannot be pulled" in done.err
    assert user.sessions() == []
    done = user.run(*SHELL, "--", "lose")
    (left,) = user.sessions()
    assert done.status == 3 and f"reconciler exec ml/{left['metadata']['name']}" in done.err
    assert HEARTBEAT_ANNOTATION in left["metadata"]["annotations"]
    assert "is not kept" in user.run("exec", left["metadata"]["name"], "--", "true").err

    remove = '[{"op": "remove", "path": "/rules/0"}]'
    site.kube.kubectl("patch", "--namespace=ml", "role/reconciler-team", "--type=json", "--patch", remove)

    def enters_by_the_pod_alone():
        done = user.run("exec", left["metadata"]["name"], "--", "true")
        return done.status == 0 and "no warning comes" in done.err

    eventually(enters_by_the_pod_alone)


@pytest.mark.long
def test_what_the_queue_or_the_namespace_would_never_allow_is_refused(site, user):
    budget = {"period": "month", "hours": {GPU: 1}}
    privileged = {"spec": {"containers": [{"name": "main", "securityContext": {"privileged": True}}]}}
    unconfined = queue("b", podDefaults=privileged, permissions={"allow": ["privileged"]})
    site.push(queue(maxTimeLimit="8h", budget=budget), unconfined)
    user.join_the_team()
    site.apply()
    for flags, cause in (
        ("--time 9h", "above the 8h that queue a allows"),
        ("--gpus 1 --time 3h", "has 1 of its 1 left"),
        ("--flavor h100", "flavors"),
        ("--time 366d", "above the 365d"),
        ("--memory lots", "memory"),
        ("--queue b", 'violates PodSecurity "baseline'),
    ):
        done = user.run(*SHELL, *flags.split())
        assert done.status in (1, 2) and cause in done.err, done.err
        assert user.sessions() == []
    eventually(lambda: not site.kube.list(POD))


@pytest.mark.long
def test_a_kubeconfig_for_another_cluster_is_refused_before_anything_is_created(site, user, monkeypatch):
    site.push(queue())
    site.apply()
    get = KubernetesApi.get
    other = {"metadata": {"uid": "another"}}
    monkeypatch.setattr(KubernetesApi, "get", lambda api, ref: other if ref.name == "kube-system" else get(api, ref))
    done = user.run(*SHELL)
    assert done.status == 2 and 'Queue a is not in the cluster of context "test"' in done.err
