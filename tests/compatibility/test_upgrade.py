"""This version takes over a site that the first release is running, on a real API server, with that release's rights.

Every later version must pass this. If it fails, fix the code: the site is what users have.
"""

from itertools import count

import pytest

from reconciler.model.objects import BATCH_JOB, JOB_LABEL, NODE, POD, QUEUE_LABEL
from tests.compatibility.release import FORMAT_1, Release
from tests.support import eventually, submissions
from tests.support.objects import companion
from tests.support.site import GPU, call, daemon, execute, job, native, queue

ROLES = [{"role": role, "image": "train:1", "resources": {GPU: 1}} for role in ("master", "worker")]
GONE_AT_ONCE = {"succeeded": "0s", "failed": "0s"}
MAIN_QUEUE = {"gpus": 32, "min": {GPU: 32}, "keepFinished": GONE_AT_ONCE, "onRemove": "stop"}
BEFORE = {
    "done": "Succeeded",
    "archived": "Succeeded",
    "failed": "Failed",
    "skipped": "Skipped",
    "stopped": "Terminated",
    "train": "Running",
    "gang": "Running",
    "plain": "Running",
    "edited": "Running",
    "privileged": "Running",
    "slow-to-stop": "Running",
    "submitted": "Running",
    "waiting": "Queued",
}


def pod_with(**spec):
    return {"podTemplate": {"spec": spec}}


@pytest.fixture(scope="session")
def release():
    return Release(FORMAT_1)


class OldSite:
    """The site as the release's own commands see it."""

    def __init__(self, site, release):
        self._site, self._release = site, release

    def running(self):
        site = self._site
        flags = ("--kubeconfig", site.kubeconfig, "--interval", "1s")
        arguments = [self._release.program, "run", site.remote.url, *flags]
        return daemon(arguments, site.folder / "release.log", env=self._release.environment())

    def ask(self, verb):
        arguments = [self._release.program, verb, self._site.remote.url, "--format", "json"]
        return execute(arguments, env=self._release.environment())

    def reach(self, **phases):
        def reached():
            found = self._site.phases()
            assert {name: found.get(name) for name in phases} == phases
            return True

        eventually(reached)


def declare(site):
    """A job in each phase, and running jobs that later versions judge otherwise."""
    sys_admin = {"name": "main", "securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}}
    site.push(
        queue(**MAIN_QUEUE),
        queue("small", gpus=1),
        *map(job, ("done", "archived", "failed", "stopped", "train")),
        job("skipped", after=["failed"]),
        job("gang", framework="pytorch", tasks=ROLES, preemptible=False, metadata={"labels": {"project": "speech"}}),
        native("plain"),
        job("edited", retries=1),
        job("privileged", task=pod_with(containers=[sys_admin])),
        job("slow-to-stop", task=pod_with(terminationGracePeriodSeconds=7200)),
        job("waiting", queue="small", after=["train"]),
        job("sweep", matrix={"x": [1, 2]}),
        companion(),
    )


def play_the_first_week(site, old):
    """Returns the names of the matrix's trials, one of which has run twice."""
    declare(site)
    old.reach(done="Running", archived="Running", failed="Running", stopped="Running")
    site.kube.create(BATCH_JOB, submissions.batch("submitted", gpus=1))
    trials = sorted(name for name in site.phases() if name.startswith("sweep-"))
    for name in ("done", "archived", *trials):
        site.kube.kubelet.finish("ml", name)
    site.kube.kubelet.finish("ml", "failed", 1)
    old.reach(archived="Succeeded", **dict.fromkeys(trials, "Succeeded"))
    site.push(
        job("sweep", matrix={"x": [1, 2]}, trialRuns={trials[0]: 2}),
        job("stopped", state="stopped"),
        job("edited", retries=1, task={"image": "train:2"}),
        archived=None,
    )
    old.reach(**{trials[0]: "Running"})
    site.kube.kubelet.finish("ml", trials[0])
    old.reach(**BEFORE, **dict.fromkeys(trials, "Succeeded"))
    return trials


def end(leader, kube):
    """That release may handle SIGTERM only when it next wakes, which a change of a node brings about."""
    changes = count()

    def has_ended():
        kube.patch(NODE, "", "n1", {"metadata": {"labels": {"change": str(next(changes))}}})
        return leader.poll() is not None

    leader.terminate()
    eventually(has_ended)


def live_pods(kube):
    pods = (pod for pod in kube.list(POD, "ml") if pod["status"]["phase"] == "Running")
    return {pod["metadata"]["uid"] for pod in pods if "deletionTimestamp" not in pod["metadata"]}


def holds_all_of(new, old):
    """Whether every value of an earlier JSON document is in a later one, which may have further keys."""
    if isinstance(old, dict):
        return all(key in new and holds_all_of(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds_all_of, new, old))
    return new == old


@pytest.mark.timeout(600)
def test_an_upgrade_restarts_nothing_keeps_every_record_and_goes_on(site, kube, release):
    kube.add_node("n1", gpus=32)
    site.kubeconfig, old = release.kubeconfig(kube, site.folder / "kubeconfig"), OldSite(site, release)
    site.push(queue())
    with old.running() as leader:
        trials = play_the_first_week(site, old)
        pods, starts, recorded = live_pods(kube), site.starts(), old.ask("status").jobs
        assert {row["action"] for row in site.plan(status=None).jobs.values()} == {"none", "wait"}

        # As in a rolling update, the new process stands by with an empty cache until the old one has gone.
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("RECONCILER_CACHE", str(site.folder / "new-cache"))
            with site.running():
                end(leader, kube)
                commit = site.push(
                    job("fresh", preemptible=False), job("archived"), queue(**MAIN_QUEUE, blockDrains=True)
                )
                eventually(lambda: site.phases().get("fresh") == "Running")
                check_the_takeover(site, commit, recorded)
                assert (site.starts(), len(live_pods(kube) - pods)) == (sorted([*starts, "fresh"]), 1)
                assert pods < live_pods(kube)
                check_the_plan(site)
                check_that_old_jobs_go_on(site)
    assert site.starts() == sorted([*starts, "fresh", "edited", "waiting"])
    assert [site.records()[name]["run"] for name in trials] == [2, 1]


def check_the_takeover(site, commit, recorded):
    records = site.records()
    assert site.workload("fresh")["metadata"]["labels"][QUEUE_LABEL] == "a"
    assert records["fresh"]["commit"] == commit
    assert any("fresh" in subject for subject in site.remote.git("log", "--format=%B", "status").splitlines())
    assert {name: records[name]["phase"] for name in recorded} == {n: row["phase"] for n, row in recorded.items()}
    for name, row in recorded.items():
        assert holds_all_of(records[name]["attempts"], row["attempts"]), name
        assert call("explain", f"ml/{name}", "--repo", site.remote.url).status == 0, name
    attempts = sum(len(row["attempts"]) for row in records.values())
    usage = call("usage", "--repo", site.remote.url, "--format", "json").json
    assert sum(row["attempts"] for row in usage["rows"]) == attempts


def check_the_plan(site):
    """What new pods carry is no edit of an old job, and `blockDrains` alone is off for want of its rule."""
    plan = site.plan(status=None)
    assert (plan.jobs["gang"]["action"], plan.json["objects"]) == ("none", [])
    assert [each for each in plan.json["diagnostics"] if each["file"] == "gang.yaml"] == []
    assert any("resources: [poddisruptionbudgets]" in each["message"] for each in plan.json["diagnostics"])


def check_that_old_jobs_go_on(site):
    """They end with their own outcomes, release what waits for them, and are retried as they started."""
    for name in ("train", "gang", "plain", "privileged", "slow-to-stop", "submitted"):
        site.kube.kubelet.finish("ml", name)
        eventually(lambda name=name: site.phases()[name] == "Succeeded")
    site.kube.kubelet.finish("ml", "edited", 1)
    eventually(lambda: site.starts().count("edited") == 2 and "waiting" in site.starts())
    [retry] = (pod for pod in site.kube.list(POD, "ml", f"{JOB_LABEL}=edited") if pod["status"]["phase"] == "Running")
    assert retry["spec"]["containers"][0]["image"] == "train:1"
