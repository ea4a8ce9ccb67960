"""`status` and its kin as commands: what they pick, and what they do when Git or the folder is not as expected."""

import json

import pytest

from tests.support.repos import Remote
from tests.support.site import call, job, queue
from tests.support.world import node, write_state


@pytest.fixture
def remote(tmp_path):
    remote = Remote(tmp_path)
    specs = {
        "org.yaml": queue("org"),
        "a.yaml": queue("a", gpus=1, parent="org"),
        "b.yaml": queue("b"),
        "teams/sweep.yaml": job("sweep", matrix={"x": list(range(30))}),
        "teams/other.yaml": job("other", queue="b"),
    }
    remote.commit({".reconciler.yaml": "", **{path: json.dumps(each) for path, each in specs.items()}})
    remote.applied = lambda: call("apply", remote.work, "--state", write_state(tmp_path / "state.json", [node("n", 8)]))
    assert remote.applied().status == 0
    return remote


def test_status_picks_jobs_by_queue_and_phase_and_gives_trials_that_fare_alike_one_line(remote):
    def picked(*flags):
        return len(call("status", remote.work, "--format", "json", *flags).json["jobs"])

    assert [picked(), picked("--queue", "org"), picked("--queue", "org", "--phase", "queued")] == [31, 30, 29]
    lines = [line for line in call("status", remote.work).out.splitlines() if line.startswith("ml/sweep")]
    assert sorted("(29 trials)" in line for line in lines) == [False, True]


@pytest.mark.parametrize("command", [("status",), ("explain", "other", "--repo"), ("usage", "--repo")])
def test_with_git_down_the_last_fetch_is_shown_and_the_exit_status_says_so(remote, command):
    with remote.down():
        done = call(*command, remote.work, "--simulated", "--format", "json")
    assert (done.status, done.json["version"]) == (3, 1)


def test_apply_says_when_an_edit_is_not_in_the_commit(remote):
    assert "differs from commit" not in remote.applied().err
    (remote.work / "b.yaml").write_text(json.dumps(queue("b", gpus=3)))
    assert "differs from commit" in remote.applied().err


def test_a_folder_below_the_settings_names_the_root(remote):
    assert f"Reading all of {remote.work}," in call("validate", remote.work / "teams").err
    assert call("validate", remote.work).err == ""
