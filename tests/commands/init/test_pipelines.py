"""Each workflow's own script, run in a clone like that of a CI job."""

import os
import subprocess
import sys
import threading
from http.server import ThreadingHTTPServer

import pytest
import yaml

from tests.git.plumbing.test_transports import Host
from tests.support import ROOT
from tests.support.certificates import Authority
from tests.support.repos import git
from tests.support.site import call

MERGE = "refs/pull/7/merge"


def load(path):
    return yaml.safe_load((ROOT / path).read_text())


GITLAB = load("reconciler/templates/gitlab.yml")["reconciler-plan"]
WORKFLOW = load("reconciler/templates/github.yml")["jobs"]["plan"]["steps"]
ACTION = load("action.yml")["runs"]["steps"]
AUTHOR, SENDER = "github.event.pull_request.user.login", "github.event.sender.login"
CONTEXTS = {
    "pull_request": {"github.base_ref": "main", AUTHOR: "first", SENDER: "second"},
    "pull_request_target": {"github.base_ref": "main"},
    "merge_group": {"github.event.merge_group.base_ref": "refs/heads/main", SENDER: "someone"},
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
    with (home / "platform/queues/research.yaml").open("a") as file:
        file.write("    users: [first, second]\n")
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


def run_on_github(steps, event, ref, hosted, clone, others=None):
    """Checks out as actions/checkout does, then runs the last step with its expressions filled in."""
    git(clone.parent, "init", clone.name)
    # In place of the credentials, the included file holds the way to the host.
    (clone.parent / "access").write_text(f'[url "{hosted.as_uri()}"]\ninsteadOf = file:///private\n')
    git(clone, "config", f"includeIf.gitdir:{clone}/.git.path", str(clone.parent / "access"))
    git(clone, "remote", "add", "origin", "file:///private/jobs.git")
    whole = steps[0].get("with", {}).get("fetch-depth") == 0
    git(clone, "fetch", "origin", ref, "+refs/heads/*:refs/remotes/origin/*" if whole else "--depth=1")
    git(clone, "switch", "--detach", "FETCH_HEAD")
    context = (
        CONTEXTS[event] | {"inputs.path": ".", "inputs.comment": "true", "inputs.backtest": "30d"} | (others or {})
    )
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
    done = run_on_github(steps, event, MERGE, hosted, tmp_path / "clone")
    assert_plans_the_change_alone(done)
    assert ("No backtest. The change alters no quota" in done.stdout) == (event == "pull_request")
    assert git(tmp_path / "clone", "rev-list", "--count", "origin/status-simulated") == "1"


@pytest.mark.parametrize("who", [AUTHOR, pytest.param(SENDER, marks=pytest.mark.long)])
@pytest.mark.parametrize("steps", [WORKFLOW, pytest.param(ACTION, marks=pytest.mark.long)], ids=["workflow", "action"])
def test_github_passes_on_the_author_and_the_sender_as_text(hosted, tmp_path, steps, who):
    name = "--help $(echo first) *"
    done = run_on_github(steps, "pull_request", MERGE, hosted, tmp_path / "clone", {who: name})
    assert (done.returncode, f'"{name}" is not in permissions.users' in done.stdout) == (1, True)


def test_the_action_does_not_pass_off_the_base_as_the_change(hosted, tmp_path):
    done = run_on_github(ACTION, "pull_request_target", "main", hosted, tmp_path / "clone")
    assert done.returncode == 2
    assert done.stdout.startswith("::error::On pull_request_target")


def check_out_as_gitlab(url, clone):
    """Fetches as the runner does: at depth 0 every branch, and otherwise the pipeline's own commit alone."""
    depth = int(GITLAB["variables"]["GIT_DEPTH"])
    git(clone.parent, "init", clone.name)
    git(clone, "config", "remote.origin.url", url)
    git(clone, "fetch", "origin", "change", f"--depth={depth}" if depth else "+refs/heads/*:refs/remotes/origin/*")
    git(clone, "switch", "--detach", "FETCH_HEAD")


def run_on_gitlab(clone, project_url, number="1", **variables):
    """Runs the whole script for a merge request into project 1, with a `python` that installs nothing."""
    script = "\n".join(["python() { :; }", *GITLAB["script"]])
    return run(
        script,
        clone,
        RECONCILER_INSTALL="unused",
        CI_PROJECT_ID=number,
        CI_MERGE_REQUEST_PROJECT_ID="1",
        CI_MERGE_REQUEST_PROJECT_URL=project_url,
        CI_MERGE_REQUEST_TARGET_BRANCH_NAME="main",
        CI_JOB_TOKEN="s3cret",
        **{"GITLAB_USER_LOGIN": "first"} | variables,
    )


def status_commits(clone):
    return int(git(clone, "rev-list", "--count", "--remotes=*/status-simulated"))


@pytest.mark.parametrize(("project", "number"), [("jobs.git", "1"), ("fork.git", "2")])
def test_gitlab_plans_what_the_change_adds_without_the_history_of_the_status_branch(hosted, tmp_path, project, number):
    check_out_as_gitlab((hosted / project).as_uri(), tmp_path / "clone")
    done = run_on_gitlab(tmp_path / "clone", (hosted / "jobs").as_uri(), number)
    assert_plans_the_change_alone(done)
    assert "s3cret" not in done.stdout + done.stderr
    assert status_commits(tmp_path / "clone") == 1


@pytest.mark.long
@pytest.mark.parametrize(("event", "status"), [("detached", 1), ("merge_train", 0)])
def test_gitlab_checks_who_started_the_pipeline_unless_it_is_a_trains(hosted, tmp_path, event, status):
    check_out_as_gitlab((hosted / "jobs.git").as_uri(), tmp_path / "clone")
    variables = {"GITLAB_USER_LOGIN": "someone", "CI_MERGE_REQUEST_EVENT_TYPE": event}
    done = run_on_gitlab(tmp_path / "clone", (hosted / "jobs").as_uri(), **variables)
    assert (done.returncode, '"someone" is not in' in done.stdout + done.stderr) == (status, bool(status))


def test_a_runner_that_keeps_its_clone_does_not_get_that_history_with_the_next_job(hosted, tmp_path):
    clone, url = tmp_path / "clone", (hosted / "jobs.git").as_uri()
    for _ in range(2):
        check_out_as_gitlab(url, clone)
        done = call("plan", clone, "--base", "main", "--offline", "--format", "json")
        assert (list(done.jobs), status_commits(clone)) == (["second"], 1)


def test_git_trusts_the_authority_that_gitlabs_runner_passes_and_keeps_the_users_settings(hosted, tmp_path):
    """The runner tells only the Git of its own container, and the job's Git has to fetch the base and the records."""
    authority = Authority(tmp_path)
    check_out_as_gitlab((hosted / "jobs.git").as_uri(), tmp_path / "clone")
    with ThreadingHTTPServer(("127.0.0.1", 0), Host) as server:
        server.root, server.socket = hosted, authority.server_context().wrap_socket(server.socket, server_side=True)
        # The answers have no length, so Git takes one for whole only if TLS is ended properly.
        server.shutdown_request = lambda connection: connection.unwrap().close()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}"
        git(tmp_path / "clone", "config", "remote.origin.url", f"{url}/jobs.git")
        login = {
            "COUNT": "1",
            "KEY_0": "credential.helper",
            "VALUE_0": "!printf 'username=bot\\npassword=s3cr@t\\n'; :",
        }
        variables = {f"GIT_CONFIG_{name}": value for name, value in login.items()}
        variables |= {"CI_SERVER_URL": url, "CI_SERVER_TLS_CA_FILE": str(authority.path)}
        done = run_on_gitlab(tmp_path / "clone", f"{url}/jobs", **variables)
        server.shutdown()
    assert_plans_the_change_alone(done)
