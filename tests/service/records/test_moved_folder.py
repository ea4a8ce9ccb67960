"""The records follow the specs to another folder, and no other folder takes them."""

import pytest

from reconciler.service.specs.source import Source
from tests.git.steps import contents
from tests.support.repos import Remote, git
from tests.support.site import call, job, queue, scripted

SPECS = {
    ".reconciler.yaml": "ignore: [/archive/]\n",
    "queue.yaml": queue(onRemove="stop"),
    "train.yaml": job("train", 0, metadata=scripted("10h")),
    "done.yaml": job("done", 0, metadata=scripted("0s")),
}


def at(folder, files):
    return {f"{folder}/{name}".removeprefix("/"): content for name, content in files.items()}


def moved(old, new, files=SPECS):
    return at(old, dict.fromkeys(SPECS)) | at(new, files)


def apply(remote, folder):
    return call("apply", remote.work / folder, "--format", "json")


def assert_followed(done):
    assert done.status == 0, done.err
    assert (done.jobs["train"]["phase"], done.jobs["done"]["phase"]) == ("Running", "Succeeded")
    assert {row["action"] for row in done.jobs.values()} == {"none"}


def applied(tmp_path, folder):
    remote = Remote(tmp_path)
    remote.commit(at(folder, SPECS))
    assert [apply(remote, folder).status for _ in range(2)] == [0, 0]
    return remote


@pytest.mark.parametrize(("old", "new"), [("jobs", "ml/jobs"), ("", "jobs"), ("jobs", ""), ("ml", "ml/jobs")])
def test_the_records_follow_a_folder_that_is_moved(tmp_path, old, new):
    remote = applied(tmp_path, old)
    remote.commit(moved(old, new))

    assert_followed(call("plan", remote.work / new, "--format", "json"))
    assert_followed(apply(remote, new))
    assert "have been moved" not in apply(remote, new).err
    if new:
        assert apply(remote, old).status != 0
    else:
        # What is left of the old folder is now a part of the root.
        assert_followed(apply(remote, old))


def test_they_follow_when_the_files_are_renamed_and_the_history_is_squashed_too(tmp_path):
    remote = applied(tmp_path, "jobs")
    remote.commit(moved("jobs", "ml", {f"new-{name}": SPECS[name] for name in SPECS if name[0] != "."}))
    squashed = git(remote.work, "commit-tree", "-m", "Start afresh", "HEAD^{tree}")
    git(remote.work, "reset", "--hard", squashed)
    git(remote.work, "push", "--force", "origin", "main")
    assert_followed(apply(remote, "ml"))


@pytest.mark.parametrize("name", ["other", "train"])
def test_a_second_folder_does_not_take_the_records_even_with_the_same_names(tmp_path, name):
    remote = applied(tmp_path, "jobs")
    remote.commit(at("second", {"queue.yaml": queue(), "train.yaml": job(name, 0)}) | moved("jobs", "ml"))
    records = remote.tip("status-simulated")

    refused = apply(remote, "second")
    assert (refused.status, remote.tip("status-simulated")) == (1, records)
    assert ("statusBranch" in refused.err) == (name == "other"), "it is advised only where it repeats no job"
    assert "moved to /ml" in apply(remote, "").err
    assert_followed(apply(remote, "ml"))


def test_a_copy_or_a_part_of_the_folder_does_not_take_the_records(tmp_path):
    remote = applied(tmp_path, "jobs")
    remote.commit(at("copy", SPECS) | {"jobs/done.yaml": None, "jobs/team/done.yaml": SPECS["done.yaml"]})
    for folder in ("copy", ""):
        refused = apply(remote, folder)
        assert refused.status == 1
        assert "That folder still has" in refused.err
        assert "statusBranch" not in refused.err
    assert_followed(apply(remote, "jobs/team"))
    assert_followed(apply(remote, "jobs"))


def test_the_plan_of_the_change_that_moves_the_folder_shows_no_job_as_changed(tmp_path):
    remote = applied(tmp_path, "jobs")
    git(remote.work, "switch", "--create", "move")
    git(remote.work, "mv", "jobs", "ml")
    git(remote.work, "commit", "--message", "Move the specs")
    plan = call("plan", remote.work / "ml", "--base", "main", "--offline", "--exit-code", "--format", "json")
    assert (plan.status, plan.jobs) == (0, {}), plan


@pytest.mark.parametrize(("old", "new"), [("jobs", "ml/jobs"), ("", "jobs"), ("jobs", "")])
def test_an_earlier_commit_is_read_where_the_folder_lay_then(tmp_path, old, new):
    remote = Remote(tmp_path)
    first = remote.commit(at(old, {"a.yaml": "1", "b.yaml": "1"}))
    remote.commit(at(old, {"a.yaml": None, "b.yaml": None}) | at(new, {"a.yaml": "2", "b.yaml": "2"}))
    source = Source(str(remote.work / new), commits_only=True)
    assert contents(source.tree_at(first)) == {"a.yaml": b"1", "b.yaml": b"1"}
    source.close()


def test_a_link_that_is_left_in_the_old_place_does_not_keep_the_records_there(tmp_path):
    remote = applied(tmp_path, "jobs")
    git(remote.work, "mv", "jobs", "ml")
    (remote.work / "jobs").symlink_to("ml")
    remote.commit({})
    assert_followed(call("plan", remote.work / "ml", "--format", "json"))
