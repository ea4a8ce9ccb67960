"""Each command as people type it, with good input and bad."""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from reconciler.cluster.simulated import default_objects
from reconciler.commands.status import Choice, read_status
from reconciler.model.errors import UsageError
from tests.support import ROOT
from tests.support.client import write_kubeconfig
from tests.support.repos import Remote, git
from tests.support.site import call, command, job, queue
from tests.support.world import write_state

EXAMPLE = ROOT / "examples" / "repo"


@pytest.fixture
def folder(tmp_path):
    """The example, with no Git."""
    return shutil.copytree(EXAMPLE, tmp_path / "specs")


@pytest.fixture
def remote(tmp_path):
    """A quota for one of two jobs, in a sub-folder."""
    remote = Remote(tmp_path)
    documents = (queue(gpus=4), job("first", 0, metadata={"labels": {"team": "x"}}), job("second", 0, state="held"))
    remote.commit({f"ml/{document['metadata']['name']}.yaml": document for document in documents})
    return remote


def test_the_example_in_the_readme_runs(tmp_path):
    (tmp_path / "jobs.yaml").write_text(re.search(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1])
    git(tmp_path, "init")
    git(tmp_path, "add", "jobs.yaml")
    git(tmp_path, "commit", "-m", "Say hello")
    assert [call(verb, tmp_path).status for verb in ("plan", "apply")] == [0, 0]
    assert call("status", tmp_path, "--format", "json").jobs["hello"]["phase"] in ("Starting", "Running")


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [("kind: ", "kind:\u00a0", 2, "no-break"), ("apiVersion", "```yaml\napiVersion", 1, "Markdown")],
)
def test_a_slip_from_pasting_is_named_at_its_line(folder, old, new, line, cause):
    path = folder / "teams" / "vision" / "resnet.yaml"
    path.write_text(path.read_text().replace(old, new), encoding="utf-8")
    (diagnostic,) = call("validate", folder, "--format", "json").json["diagnostics"]
    assert diagnostic["line"] == line
    assert cause in diagnostic["message"]


def test_a_folder_with_no_git_can_be_planned_but_not_applied(folder):
    plan = call("plan", folder, "--exit-code", "--format", "json")
    assert (plan.status, plan.json["simulated"], plan.jobs["resnet"]["action"]) == (4, True, "start")
    assert call("apply", folder).status == 2


def test_a_bare_repository_and_a_url_are_read_from_their_commits(remote):
    for place in (remote.path, remote.url):
        assert set(call("plan", place, "--format", "json").jobs) == {"first", "second"}


def test_a_state_applied_twice_starts_a_job_once_and_spares_the_real_records(remote, tmp_path):
    state, specs = write_state(tmp_path / "state.json", default_objects()), remote.work / "ml"
    actions = [call("apply", specs, "--state", state, "--format", "json").jobs["first"]["action"] for _ in range(2)]
    assert actions == ["start", "none"]
    assert remote.tip("status-simulated")
    assert remote.tip("status") is None
    assert git(remote.work, "status", "--porcelain") == ""
    assert set(call("status", specs, "-l", "team = x", "--format", "json").jobs) == {"first"}


def test_a_bad_spec_exits_with_1_and_the_rest_is_still_printed(folder):
    path = folder / "teams" / "vision" / "resnet.yaml"
    path.write_text(path.read_text().replace("priority:", "priorty:"))
    plan = call("plan", folder, "--format", "json")
    assert plan.status == 1
    assert [(each["file"], each["line"]) for each in plan.json["diagnostics"]] == [("teams/vision/resnet.yaml", 9)]
    assert (plan.jobs["resnet"]["reason"], plan.jobs["embed-catalog"]["action"]) == ("InvalidSpec", "start")


@pytest.mark.parametrize(
    "arguments",
    [
        ("validate", "missing"),
        ("validate", ""),
        ("plan", "--context", ""),
        ("plan", "--state", "README.md"),
        ("render", "--job", "vision/resnt"),
        ("run", "--interval", "soon"),
        ("demo", "."),
    ],
    ids=" ".join,
)
def test_a_usage_error_exits_with_2_and_prints_no_result(folder, arguments, monkeypatch):
    monkeypatch.chdir(folder)
    done = call(*arguments)
    assert (done.status, done.out) == (2, "")


def test_an_unreachable_repository_exits_with_3(tmp_path):
    assert call("validate", (tmp_path / "missing.git").as_uri()).status == 3


def test_an_unreachable_cluster_exits_with_3_and_is_not_simulated(folder, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        kubeconfig = write_kubeconfig(tmp_path / "config", f"https://127.0.0.1:{deaf.getsockname()[1]}", {"token": "t"})
        done = call("plan", folder, "--kubeconfig", kubeconfig)
    assert (done.status, done.out) == (3, "")


@pytest.mark.parametrize("selector", ["!team", "team!=x", "team in (x)", "=x", "team=x,"])
def test_a_selector_that_is_not_supported_is_refused_rather_than_matching_nothing(folder, selector):
    with pytest.raises(UsageError):
        read_status(str(folder), None, simulated=False, choice=Choice(labels=[selector]))


def test_a_closed_pipe_leaves_the_exit_status_as_it_is(folder):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        done = subprocess.run(command("plan", folder, "--exit-code"), stdout=pipe, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr) == (4, b"")


def test_output_that_cannot_be_written_is_a_one_line_error():
    with Path(os.devnull).open() as read_only:
        done = subprocess.run(command("--version"), stdout=read_only, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
