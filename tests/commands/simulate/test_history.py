"""`simulate --history`, on the demo's records and on those of release 0.1.0."""

import shutil
from pathlib import Path

import pytest

from reconciler.git.status.layout import finished_path
from reconciler.model.times import HOUR, format_instant, parse_instant
from tests.support.repos import git
from tests.support.site import call
from tests.support.world import node, write_state

FORMAT_1 = Path(__file__).parents[2] / "fixtures/status-format-1"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo's repository, and the rows of its status by job name."""
    done = call("demo", folder := tmp_path_factory.mktemp("demo"), "--format", "json")
    return folder, done.jobs


@pytest.fixture
def old(tmp_path):
    """A repository with the specs and the records of release 0.1.0. Returns a function that changes the records."""
    git(tmp_path, "init", "--initial-branch=unborn")
    for branch, folder in (("status", "branch"), ("main", "specs")):
        git(tmp_path, "switch", "--orphan", branch)
        shutil.copytree(FORMAT_1 / folder, tmp_path, dirs_exist_ok=True)
        git(tmp_path, "add", "--all")
        git(tmp_path, "commit", "--message", branch)

    def change(files):
        git(tmp_path, "switch", "status")
        for path, text in files.items():
            (tmp_path / path).write_text(text)
        git(tmp_path, "commit", "--all", "--message", "Edit by hand")
        git(tmp_path, "switch", "main")

    return change


def replay(folder, *flags):
    done = call("simulate", folder, "--history", "--format", "json", *flags)
    assert done.status == 0, done
    return done


def test_a_replay_of_the_demo_gives_back_every_wait(demo):
    folder, records = demo
    done = replay(folder)
    real = {
        name: parse_instant(row["attempts"][0]["start"]) - parse_instant(row["firstSeen"])
        for name, row in records.items()
    }
    assert max(real.values()) > HOUR
    assert {name: job["attempts"][0]["start"] - job["submit"] for name, job in done.jobs.items()} == real
    assert (done.json["simulated"], done.json["assumptions"]) == (True, [])
    assert done.json["fidelity"]["withinAMinute"] == len(real)


def test_a_period_with_no_job_says_so_and_names_no_flag_that_a_replay_refuses(demo):
    out = call("simulate", demo[0], "--history", "--since", "1m").out
    assert ("No recorded job came in this period" in out, "--start" in out) == (True, False)


def test_the_queues_are_those_of_the_working_tree(old, tmp_path):
    before = replay(tmp_path).jobs
    (tmp_path / "queues.yaml").write_text((tmp_path / "queues.yaml").read_text().replace("speech", "audio"))
    (tmp_path / "second.yaml").unlink()
    assert (before["borrower"]["queue"], replay(tmp_path, "--ref", "main").jobs["borrower"]["queue"]) == ("speech",) * 2
    assert replay(tmp_path).jobs["borrower"]["attempts"] != before["borrower"]["attempts"]


def test_records_of_the_first_release_are_replayed_with_what_was_assumed(old, tmp_path):
    done = replay(tmp_path, "--chart", tmp_path / "replay.svg")
    starts = {name: [each["start"] for each in job["attempts"]] for name, job in done.jobs.items()}
    assert (starts["flaky"], starts["borrower"], starts["owner"], starts["costly"]) == (
        [0, 900],
        [HOUR],
        [2 * HOUR],
        [],
    )
    assumed = {each["code"]: each["jobs"] for each in done.json["assumptions"]}
    assert assumed == {"fromSpec": 6, "unfinished": 3, "noEnd": 1}
    assert "flaky" in (tmp_path / "replay.svg").read_text()

    text = call("simulate", tmp_path, "--history").out
    assert "6 jobs recorded by an earlier release" in text
    assert "within a minute for 5 of 5 jobs" in text


def test_a_period_lists_only_the_jobs_that_came_in_it(old, tmp_path):
    done = replay(tmp_path, "--since", "2027-01-05T06:20Z", "--until", "1h")
    assert (list(done.jobs), done.jobs["borrower"]["submit"]) == (["borrower"], 2400)
    assert (done.json["start"], done.json["earlierJobs"]) == ("2027-01-05T06:20:00Z", 3)
    assert replay(tmp_path, "--until", "2026-01").jobs == {}


def test_a_state_replaces_the_nodes_and_the_pods_of_recorded_jobs_are_left_out(old, tmp_path):
    labels = {"reconciler.gitops/job": "flaky"}
    spec = {"nodeName": "only", "containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": "2"}}}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": spec, "status": {"phase": "Running"}}
    pod["metadata"] = {"name": "flaky-0", "namespace": "vision", "labels": labels}
    done = replay(tmp_path, "--state", write_state(tmp_path / ".git/state.json", [node("only", 2), pod]))
    assert {name for job in done.jobs.values() for each in job["attempts"] for name in each["nodes"]} == {"only"}
    assert done.jobs["borrower"]["attempts"] == []


def test_a_damaged_record_spoils_only_itself(old, tmp_path):
    whole = replay(tmp_path).jobs
    paths = [finished_path("vision/flaky"), "jobs/vision/costly.yaml"]
    old({paths[0]: "<<<<<<< HEAD\n: [", paths[1]: "id: vision/costly\nphase: Sleeping\n", "queues/speech.yaml": ""})
    done = replay(tmp_path)
    assert done.jobs.keys() == whole.keys() - {"flaky", "costly"}
    assert {"code": "damaged", "jobs": 2, "examples": paths}.items() <= done.json["assumptions"][-1].items()


def test_a_time_that_cannot_be_true_is_damage_too(old, tmp_path):
    path = finished_path("vision/flaky")
    old({path: (FORMAT_1 / "branch" / path).read_text().replace('end: "2027', 'end: "9027')})
    done = replay(tmp_path)
    assert ("flaky" in done.jobs, done.json["assumptions"][-1]["examples"]) == (False, ["vision/flaky"])


def test_without_a_snapshot_it_asks_for_a_state(old, tmp_path):
    old({"snapshot/header.json": "{"})
    done = call("simulate", tmp_path, "--history")
    assert (done.status, "Give --state" in done.err) == (2, True)
    assert replay(tmp_path, "--state", write_state(tmp_path / ".git/state.json", [node("only", 16)])).jobs


def test_real_records_go_before_simulated_ones(old, tmp_path, demo):
    git(tmp_path, "fetch", str(demo[0]), "status-simulated:status-simulated")
    done = replay(tmp_path)
    assert (done.json["simulated"], "flaky" in done.jobs) == (False, True)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--history"], "no records to replay"),
        (["--since", "7d"], "--since goes with --history"),
        (["--history", "--start", "now"], "either it or --start"),
        (["--history", "--sort-policy", "fifo"], "either it or --sort-policy"),
        (["--history", "--since", "last week"], '--since "last week" is not'),
        (["--history", "--since", format_instant(HOUR), "--until", "1970-01"], "is not after the start"),
    ],
)
def test_what_cannot_be_replayed_is_refused_with_the_cause(remote, flags, words):
    done = call("simulate", remote.work, *flags)
    assert (done.status, words in done.err) == (2, True), done
