"""What release 0.1.0 left in Git and in the cluster. If one of these fails, fix the code and never the fixture."""

import json
import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from reconciler.cluster.observe.views import attempt_key, workload_view
from reconciler.git.repository import Repository
from reconciler.git.status.branch import StatusBranch
from reconciler.git.status.writer import changed_files
from reconciler.model.objects import BATCH_JOB
from reconciler.model.phases import Phase
from reconciler.model.records import Changes
from reconciler.model.stamps import Mark
from reconciler.model.stored import dump, load
from reconciler.model.times import HOUR, parse_instant
from reconciler.model.views import DashboardState
from reconciler.workloads.registry import adapter_of
from tests.support.repos import git
from tests.support.site import GPU, call

FIXTURE = Path(__file__).parents[1] / "fixtures/status-format-1"
BRANCH = FIXTURE / "branch"
NOW = parse_instant("2027-01-05T09:00")
PHASES = {
    "borrower": "Queued",
    "costly": "Queued",
    "flaky": "Failed",
    "owner": "Running",
    "report": "Skipped",
    "sweep-1bbc3a34": "Succeeded",
    "sweep-ef798c64": "Succeeded",
}


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    repo = tmp_path_factory.mktemp("format-1")
    git(repo, "init", "--initial-branch=unborn")
    for branch, folder in (("status", BRANCH), ("main", FIXTURE / "specs")):
        git(repo, "switch", "--orphan", branch)
        shutil.copytree(folder, repo, dirs_exist_ok=True)
        git(repo, "add", "--all")
        git(repo, "commit", "--message", branch)
    return repo


@pytest.fixture
def ask(repo, monkeypatch):
    monkeypatch.chdir(repo)
    monkeypatch.setattr("reconciler.service.wiring.time", SimpleNamespace(time=lambda: NOW))

    def ask(*arguments):
        done = call(*arguments, "--format", "json")
        assert done.status == 0, done
        return done

    return ask


@pytest.fixture
def branch(repo, tmp_path):
    with closing(Repository.open(str(repo), tmp_path)) as repository:
        yield StatusBranch(repository, "status")


def workload(name):
    manifest = json.loads((FIXTURE / f"workloads/{name}.json").read_text())
    return manifest, workload_view("fixture", adapter_of(BATCH_JOB), manifest).workload


def test_status_shows_every_job_with_its_attempts(ask):
    jobs = ask("status").jobs
    assert {name: job["phase"] for name, job in jobs.items()} == PHASES
    assert [each["outcome"] for each in jobs["flaky"]["attempts"]] == ["Failed", "Failed"]
    assert [each["evictedBy"] for each in jobs["borrower"]["attempts"]] == ["vision/owner"]
    assert jobs["borrower"]["expectedStart"] == "2027-01-05T12:00:00Z"


def test_explain_counts_what_was_spent_against_the_budget(ask):
    job = ask("explain", "vision/costly").jobs["costly"]
    assert job["reason"] == "BudgetExceeded"
    assert "65.5" in job["message"]  # 100 GPU-hours, less 2.5 spent and 32 that the running job holds.


def test_explain_finds_the_finished_trials_of_a_matrix(ask):
    assert ask("explain", "vision/sweep").jobs.keys() == {"sweep-1bbc3a34", "sweep-ef798c64"}


def test_usage_counts_failed_evicted_and_running_attempts(ask):
    rows = ask("usage", "--by", "label:project").json["rows"]
    assert {row["key"]: (row["attempts"], row["resourceHours"][GPU]) for row in rows} == {
        "atlas": (5, 10.5),
        "echo": (1, 16),
    }


def test_an_upgrade_starts_stops_and_changes_nothing(ask):
    """With no warning either: one would mean that an unchanged spec now reads as edited."""
    plan = ask("plan", "--offline")
    actions = {name: job["action"] for name, job in plan.jobs.items()}
    assert actions == {name: "wait" if phase == "Queued" else "none" for name, phase in PHASES.items()}
    assert {each["action"] for each in plan.json["queues"]} == {"none"}
    assert plan.json["diagnostics"] == []


def test_every_record_is_written_back_unchanged(branch):
    records = branch.read(branch.tip()).records
    jobs = {**records.live, **{record.id: record for record in branch.finished(branch.tip())}}
    written = changed_files(Changes(jobs, records.queues, records.summary))
    stored = {str(path.relative_to(BRANCH)): path.read_bytes() for path in BRANCH.rglob("*.yaml")}
    assert {path: content for path, content in written.items() if content} == stored


def test_the_snapshot_is_written_back_unchanged(branch):
    dated = branch.snapshots.read(branch.tip())
    assert [node.name for node in dated.snapshot.nodes] == ["gpu-0", "gpu-1"]
    assert dated.snapshot.foreign["gpu-0"]["cpu"] == 1000
    assert not branch.snapshots.difference(branch.tip(), dated).changed


def test_the_dashboard_remembers_its_outcomes_and_samples():
    stored = json.loads((BRANCH / "dashboard/memory.json").read_text())
    memory = load(DashboardState, stored)
    assert sum(each.count for each in memory.endings) == 4
    assert memory.samples[-1].accelerators == {"vision": 8000}
    assert dump(memory) == stored


def test_a_running_workload_is_known_by_its_labels_and_stamp(branch):
    manifest, running = workload("running")
    stamp = running.stamp
    pod = {"metadata": {**manifest["spec"]["template"]["metadata"], "namespace": "vision"}}
    assert attempt_key(manifest) == attempt_key(pod) == ("vision/owner", "1", "1")
    assert (stamp.queue, stamp.priority, stamp.time_limit) == ("vision", 1000, 4 * HOUR)
    assert (stamp.requests[GPU], stamp.placement) == (8000, {"worker": {"gpu-0": 1}})
    assert stamp == branch.snapshots.read(branch.tip()).snapshot.workloads["vision/owner"].stamp
    assert running.held
    assert running.mark is None


def test_an_eviction_that_was_under_way_is_known_by_its_mark():
    message = "vision/owner reclaims the guarantee of queue vision"
    assert workload("evicted")[1].mark == Mark(Phase.QUEUED, "Evicted", message, by="vision/owner")


@pytest.mark.parametrize("name", ["running", "evicted"])
def test_a_stamp_is_written_back_unchanged(name):
    manifest, read = workload(name)
    assert dump(read.stamp) == json.loads(manifest["metadata"]["annotations"]["reconciler.gitops/stamp"])
