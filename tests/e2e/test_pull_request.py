"""A researcher with a clone and no kubeconfig plans a change, and the real cluster then does what the plan said."""

import os
from pathlib import Path

import pytest

from reconciler.model.objects import POD
from tests.support.repos import git, write_files
from tests.support.site import GPU, call, job, queue

MARKER = "s3cr3t-marker"


def propose(site, *documents):
    git(site.folder, "clone", "--depth=1", site.remote.url, "clone")
    clone = site.folder / "clone"
    git(clone, "switch", "--create", "topic")
    write_files(clone, {f"{each['metadata']['name']}.yaml": each for each in documents})
    git(clone, "add", "--all")
    git(clone, "commit", "--message", "Add jobs")
    return clone


def plan(clone, output, *flags):
    done = call("plan", clone, "--base", "main", "--format", output, *flags)
    assert done.status == 0, (done.out[-2000:], done.err)
    return done


def fates(done):
    keys = ("change", "action", "reason", "message", "position", "requests", "evicts", "maxCostHours")
    return {name: [row[key] for key in keys] for name, row in done.jobs.items()}, done.json["queues"]


@pytest.mark.long
def test_a_guaranteed_job_and_a_sweep_give_one_comment_that_comes_true(site):
    site.kube.add_node("n1")
    site.push(queue("a", min={GPU: 4}), queue("b"), job("elder", 4, queue="b", priority="high"))
    site.push(job("borrower", 4, queue="b"))
    site.settle(elder="Running", borrower="Running")
    matrix, task = {"seed": list(range(2000))}, {"args": ["${{ matrix.seed }}"]}
    sweep = job("sweep", 4, task, queue="b", priority="low", timeLimit="1h", matrix=matrix)
    clone = propose(site, job("owner", 4, timeLimit="2h"), sweep)

    comment, offline = plan(clone, "markdown", "--offline").out, plan(clone, "json", "--offline")
    assert len(comment) < 65_536
    assert comment.index("borrower") < min(comment.index("sweep"), 1000)
    assert (len(offline.jobs), offline.jobs["owner"]["evicts"]) == (2002, ["ml/borrower"])
    assert fates(offline) == fates(plan(clone, "json", "--kubeconfig", site.kubeconfig))

    git(clone, "push", "origin", "topic:main")
    site.apply()
    site.settle(owner="Running", elder="Running", borrower="Queued")
    records = site.records()
    assert site.starts() == ["borrower", "elder", "owner"]
    assert records["borrower"]["attempts"][0]["evictedBy"] == "ml/owner"
    trials = {name: row for name, row in offline.jobs.items() if name.startswith("sweep-")}
    assert {(row["action"], records[name]["phase"]) for name, row in trials.items()} == {("wait", "Queued")}


def test_no_marker_reaches_a_plan_a_log_or_a_status_commit(site):
    site.kube.add_node("n1")
    site.kube.add_namespace("other")
    secrets = {"args": [MARKER], "env": [{"name": "TOKEN", "value": MARKER}]}
    container = {"name": MARKER, "image": MARKER, "resources": {"limits": {GPU: "2"}}, **secrets}
    metadata = {"name": MARKER, "namespace": "other", "labels": {"app": MARKER}}
    site.kube.create(POD, {"metadata": metadata, "spec": {"nodeName": "n1", "containers": [container]}})
    # Git itself leads the URL to the test's repository, once the password has been split off.
    url = f"https://user:{MARKER}@127.0.0.1/specs.git"
    rewrite = f'[url "{site.remote.url}"]\ninsteadOf = https://127.0.0.1/specs.git\n'
    Path(os.environ["GIT_CONFIG_GLOBAL"]).write_text(rewrite)
    site.push(queue("a"), job("first", 4, secrets))
    said = [call("apply", url, "--kubeconfig", site.kubeconfig)]
    site.settle(first="Running")
    defaults = {"spec": {"containers": [{"name": "main", "env": [{"name": "KEY", "value": MARKER}]}]}}
    clone = propose(site, queue("a", podDefaults=defaults), job("second", 4, secrets))

    for flags in (["--offline"], ["--kubeconfig", site.kubeconfig]):
        said += [plan(clone, output, "--upstream", url, *flags) for output in ("text", "markdown", "github", "json")]
        assert said[-1].jobs["second"]["action"] == "wait", "the unmanaged pod takes the free GPUs"
    git(clone, "push", "origin", "topic:main")
    said.append(call("apply", url, "--kubeconfig", site.kubeconfig))
    assert {done.status for done in said} == {0}
    with site.remote.down():
        said += [plan(clone, "text", "--offline", "--upstream", url), call("plan", url, "--offline")]
    history = site.remote.git("log", "--patch", "--text", "--format=fuller", "status", "--")
    assert "ml/second" in history
    assert MARKER not in "".join([history, *(done.out + done.err for done in said)])
