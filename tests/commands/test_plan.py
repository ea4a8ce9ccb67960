"""`plan --base`, `--offline` and `--watch` on real repositories, with the simulated cluster."""

import json
import signal
import subprocess
import threading
from functools import partial

import pytest

from tests.support.repos import Remote, git, write_files
from tests.support.site import GPU, call, command, job, queue
from tests.support.world import node

SETTINGS = ".reconciler.yaml"


def commit(folder, files):
    write_files(folder, files)
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "Change the specs")


def plan(folder, *flags, status=0):
    done = call("plan", folder, "--base", "main", "--offline", "--format", "json", *flags)
    assert done.status == status, (done.out, done.err)
    return done


def changes(done):
    return {name: row["change"] for name, row in done.jobs.items()}


@pytest.fixture
def remote(tmp_path):
    remote, state = Remote(tmp_path), tmp_path / "state.json"
    write_files(tmp_path, {state.name: node("n1", 8)})
    remote.commit(
        {
            SETTINGS: "platformPaths: ['platform/**']\n",
            "platform/a.yaml": queue(gpus=8, onRemove="stop", permissions={"maxPriority": "normal"}),
            "old.yaml": job("old"),
        }
    )
    assert call("apply", remote.work, "--state", state).status == 0
    return remote


@pytest.fixture
def branch(remote, tmp_path):
    git(tmp_path, "clone", remote.url, "branch")
    git(tmp_path / "branch", "switch", "--create", "topic")
    return tmp_path / "branch"


def test_a_branch_that_is_behind_removes_nothing_and_its_uncommitted_edits_count(remote, branch):
    commit(branch, {"mine.yaml": job("mine")})
    write_files(branch, {"unsaved.yaml": job("unsaved")})
    remote.commit({"theirs.yaml": job("theirs"), "old.yaml": None})
    assert changes(plan(branch)) == {"mine": "added", "unsaved": "added"}
    assert changes(plan(branch, "--ref", "topic")) == {"mine": "added"}


def test_a_file_that_both_sides_edit_is_merged_by_line_or_is_a_conflict(remote, branch):
    file = "platform/a.yaml"
    original = (branch / file).read_text()
    remote.commit({file: original.replace('"normal"', '"high"')})
    write_files(branch, {file: original.replace(": 8", ": 6")})
    assert plan(branch).json["queues"][0]["fields"] == [{"field": f"max.{GPU}", "before": "8", "after": "6"}]
    write_files(branch, {file: original.replace('"normal"', '"low"')})
    assert file in [each["file"] for each in plan(branch, status=1).json["diagnostics"]]


def test_an_error_of_the_base_does_not_fail_the_change(remote, branch):
    remote.commit({"broken.yaml": job("broken", queue="nowhere")})
    write_files(branch, {"mine.yaml": job("mine")})
    assert [each["file"] for each in plan(branch).json["inherited"]] == ["broken.yaml"]


@pytest.mark.parametrize(
    ("grant", "use"),
    [
        ({SETTINGS: "platformPaths: ['**']\n"}, queue("mine")),
        ({"platform/a.yaml": queue(gpus=8)}, job("mine", priority="high")),
        ({SETTINGS: "platformPaths: ['platform/**']\nignore: [mine.yaml]\n"}, job("mine", priority="high")),
    ],
)
def test_a_change_cannot_grant_itself_a_right(remote, branch, grant, use):
    write_files(branch, grant)
    plan(branch)
    write_files(branch, {"mine.yaml": use})
    assert [each["file"] for each in plan(branch, status=1).json["diagnostics"]] == ["mine.yaml"]


def test_ignoring_the_file_of_a_running_job_shows_that_it_stops(branch):
    write_files(branch, {SETTINGS: "platformPaths: ['platform/**']\nignore: [old.yaml]\nstatusBranch: other\n"})
    assert plan(branch).jobs["old"]["action"] == "stop"


def test_a_shallow_detached_clone_of_a_fork_fetches_from_its_upstream(remote, branch, tmp_path):
    commit(branch, {"one.yaml": job("one")})
    commit(branch, {"two.yaml": job("two")})
    remote.commit({"theirs.yaml": job("theirs")})
    git(tmp_path, "init", "--bare", "fork.git")
    git(branch, "push", tmp_path / "fork.git", "topic:main")
    git(tmp_path, "clone", "--depth=1", "--branch=main", (tmp_path / "fork.git").as_uri(), "ci")
    git(tmp_path / "ci", "switch", "--detach")
    assert "--upstream" in plan(tmp_path / "ci", status=1).err
    assert changes(plan(tmp_path / "ci", "--upstream", remote.url)) == {"one": "added", "two": "added"}


def test_a_shallow_clone_fetches_the_history_that_it_lacks(remote, branch, tmp_path):
    commit(branch, {"mine.yaml": job("mine")})
    git(branch, "push", "origin", "topic")
    remote.commit({"theirs.yaml": job("theirs")})
    git(tmp_path, "clone", "--depth=1", "--branch=topic", remote.url, "ci")
    with remote.down():
        advice = plan(tmp_path / "ci", status=3).err
    assert "git fetch origin" in advice
    assert changes(plan(tmp_path / "ci")) == {"mine": "added"}
    with remote.down():
        assert changes(plan(tmp_path / "ci")) == {"mine": "added"}


def test_offline_reads_no_kubeconfig_and_states_the_age_of_the_snapshot(branch, tmp_path, monkeypatch):
    (tmp_path / "kubeconfig").write_text("[not a kubeconfig")
    for variable in ("KUBECONFIG", "RECONCILER_KUBECONFIG"):
        monkeypatch.setenv(variable, str(tmp_path / "kubeconfig"))
    assert plan(branch, "--exit-code").json["snapshot"]["ageSeconds"] >= 0
    for flags in (["--context", "east"], ["--base", "nowhere"], ["--upstream", "nobody"], ["--watch", "--ref", "main"]):
        plan(branch, *flags, status=2)


def test_watch_plans_again_on_each_save_and_outlives_a_mistake(branch):
    arguments = command("plan", branch, "--base", "main", "--offline", "--watch", "--format", "json")
    # A test run in the background inherits an ignored SIGINT.
    interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, preexec_fn=interruptible) as process:
        deadline = threading.Timer(60, process.kill)
        deadline.start()

        def after_saving(content):
            if content:
                write_files(branch, {".draft": content})
                (branch / ".draft").replace(branch / "mine.yaml")
            lines = [process.stdout.readline()]
            while lines[-1] not in ("}\n", ""):
                lines.append(process.stdout.readline())
            return json.loads("".join(lines))

        try:
            assert after_saving(None)["jobs"] == []
            assert after_saving(job("mine", queue="nowhere"))["diagnostics"][0]["file"] == "mine.yaml"
            assert [row["action"] for row in after_saving(job("mine"))["jobs"]] == ["start"]
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
        finally:
            deadline.cancel()
            process.kill()
