"""Each workflow's own script, run in a clone like that of a CI job."""

import os
import subprocess
import sys

import pytest
import yaml

from tests.support import ROOT
from tests.support.repos import git
from tests.support.site import call

MERGE = "refs/pull/7/merge"


def load(path):
    return yaml.safe_load((ROOT / path).read_text())


GITLAB = load("reconciler/templates/gitlab.yml")["reconciler-plan"]["script"][-1]
WORKFLOW = load("reconciler/templates/github.yml")["jobs"]["plan"]["steps"]
ACTION = load("action.yml")["runs"]["steps"]
CONTEXTS = {
    "pull_request": {"github.base_ref": "main"},
    "pull_request_target": {"github.base_ref": "main"},
    "merge_group": {"github.event.merge_group.base_ref": "refs/heads/main"},
}


def commit_job(home, name):
    hello = home / "teams/research/hello.yaml"
    hello.with_name(f"{name}.yaml").write_text(hello.read_text().replace("name: hello", f"name: {name}"))
    git(home, "add", ".")
    git(home, "commit", "-m", "Add a job")


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    """An applied repository whose branch `change` adds a job, and a fork with that branch alone.

    The base has moved on since the host made its trial merge.
    """
    folder = tmp_path_factory.mktemp("hosted")
    home = folder / "jobs.git"
    call("init", home)
    git(home, "init", "-b", "main")
    git(home, "add", ".")
    git(home, "commit", "-m", "Start")
    assert call("apply", home).status == 0
    git(home, "switch", "status-simulated")
    git(home, "commit", "--allow-empty", "-m", "Give the status branch a history")
    git(home, "switch", "-c", "change", "main")
    commit_job(home, "second")
    git(folder, "clone", "--bare", "--single-branch", home.as_uri(), "fork.git")
    git(home, "switch", "--detach", "main")
    git(home, "merge", "--no-ff", "-m", "Merge", "change")
    git(home, "update-ref", MERGE, "HEAD")
    git(home, "switch", "main")
    commit_job(home, "later")
    return folder


def run(script, clone, **variables):
    program = clone.parent / "reconciler/bin/reconciler"
    program.parent.mkdir(parents=True)
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m reconciler "$@"\n')
    program.chmod(0o755)
    environ = {
        "PATH": f"{program.parent}:{os.environ['PATH']}",
        "HOME": os.environ["HOME"],
        "PYTHONPATH": str(ROOT),
        "RUNNER_TEMP": str(clone.parent),
        # With no number of a merge request, nothing is sent to this address.
        "CI_API_V4_URL": "http://127.0.0.1",
    }
    return subprocess.run(["bash", "-ec", script], cwd=clone, env=environ | variables, capture_output=True, text=True)


def run_on_github(steps, event, ref, hosted, clone):
    """Checks out as actions/checkout does, then runs the last step with its expressions filled in."""
    git(clone.parent, "init", clone.name)
    # In place of the credentials, the included file holds the way to the host.
    (clone.parent / "access").write_text(f'[url "{hosted.as_uri()}"]\ninsteadOf = file:///private\n')
    git(clone, "config", f"includeIf.gitdir:{clone}/.git.path", str(clone.parent / "access"))
    git(clone, "remote", "add", "origin", "file:///private/jobs.git")
    whole = steps[0].get("with", {}).get("fetch-depth") == 0
    git(clone, "fetch", "origin", ref, "+refs/heads/*:refs/remotes/origin/*" if whole else "--depth=1")
    git(clone, "switch", "--detach", "FETCH_HEAD")
    context = CONTEXTS[event] | {"inputs.path": ".", "inputs.comment": "true"}
    variables = {
        name: next(filter(None, map(context.get, expression.strip("${ }").split(" || "))), "")
        for name, expression in steps[-1]["env"].items()
    }
    return run(
        steps[-1]["run"], clone, GITHUB_EVENT_NAME=event, GITHUB_SHA=git(clone, "rev-parse", "HEAD"), **variables
    )


def assert_plans_the_change_alone(done):
    assert done.returncode == 0, done.stderr
    assert [name for name in ("hello", "second", "later") if f"research/{name}" in done.stdout] == ["second"]
    assert "No comment posted" in done.stderr


@pytest.mark.parametrize("event", ["pull_request", "merge_group"])
@pytest.mark.parametrize("steps", [WORKFLOW, ACTION], ids=["workflow", "action"])
def test_github_plans_what_the_change_adds_without_the_history_of_the_status_branch(hosted, tmp_path, steps, event):
    assert_plans_the_change_alone(run_on_github(steps, event, MERGE, hosted, tmp_path / "clone"))
    assert git(tmp_path / "clone", "rev-list", "--count", "origin/status-simulated") == "1"


def test_the_action_does_not_pass_off_the_base_as_the_change(hosted, tmp_path):
    done = run_on_github(ACTION, "pull_request_target", "main", hosted, tmp_path / "clone")
    assert done.returncode == 2
    assert done.stdout.startswith("::error::On pull_request_target")


@pytest.mark.parametrize(("project", "number"), [("jobs.git", "1"), ("fork.git", "2")])
def test_gitlab_plans_what_the_change_adds(hosted, tmp_path, project, number):
    git(tmp_path, "clone", "--branch=change", (hosted / project).as_uri(), "clone")
    git(tmp_path / "clone", "switch", "--detach")
    done = run(
        GITLAB,
        tmp_path / "clone",
        CI_PROJECT_ID=number,
        CI_MERGE_REQUEST_PROJECT_ID="1",
        CI_MERGE_REQUEST_PROJECT_URL=(hosted / "jobs").as_uri(),
        CI_MERGE_REQUEST_TARGET_BRANCH_NAME="main",
        CI_JOB_TOKEN="s3cret",
    )
    assert_plans_the_change_alone(done)
    assert "s3cret" not in done.stdout + done.stderr
