"""A command that is given a team's folder reads the specs that the folder is part of."""

import pytest

from tests.support.repos import Remote, git, write_files
from tests.support.site import call, job, queue

SETTINGS = {".reconciler.yaml": "ignore: [/archive/]\n"}
SPECS = {"platform/a.yaml": queue(), "teams/x/train.yaml": job("train"), "teams/y/other.yaml": job("other", 0)}
OWN_QUEUE = {"teams/x/queue.yaml": queue("x"), "teams/x/own.yaml": job("own", queue="x")}


def planned(folder):
    return sorted(call("plan", folder, "--format", "json").jobs)


@pytest.mark.parametrize("files", [SETTINGS | SPECS, SPECS], ids=["settings", "no settings"])
def test_every_command_gives_what_it_gives_at_the_root(tmp_path, monkeypatch, files):
    remote = Remote(tmp_path)
    remote.commit({f"ml/{path}": content for path, content in files.items()})
    root = remote.work / "ml"

    def in_both(*arguments):
        monkeypatch.chdir(root)
        there = call(*arguments, "--format", "json")
        monkeypatch.chdir(root / "teams" / "x")
        here = call(*arguments, "--format", "json")
        assert (here.status, there.status) == (0, 0), here
        return here, there

    for verb in ("validate", "render", "simulate"):
        here, there = in_both(verb)
        assert here.out == there.out
    assert call("apply", "--format", "json").jobs["other"]["action"] == "start"
    for arguments in (["apply"], ["status"], ["explain", "other"]):
        here, there = in_both(*arguments)
        assert here.jobs.keys() == there.jobs.keys()
        assert here.jobs["other"]["phase"] in ("Starting", "Running")
    write_files(root, {"teams/x/new.yaml": job("new", 0)})
    here, _ = in_both("plan", "--base", "main", "--offline")
    assert [each["file"] for each in here.jobs.values()] == ["teams/x/new.yaml"]
    assert "../.." in here.err


def test_with_no_settings_the_records_tell_the_root_of_a_folder_that_has_a_queue(tmp_path):
    remote = Remote(tmp_path)
    remote.commit(SPECS | OWN_QUEUE)
    call("apply", remote.work)
    for folder in ("teams/x", "platform"):
        assert call("explain", "other", "--repo", remote.work / folder).status == 0


def test_settings_are_found_with_no_git_and_from_an_ignored_or_empty_folder(tmp_path):
    write_files(tmp_path, SETTINGS | SPECS | {"archive/old.yaml": job("old"), "teams/z/README.md": ""})
    assert [planned(tmp_path / each) for each in ("teams/x", "archive", "teams/z")] == [["other", "train"]] * 3


@pytest.mark.parametrize("own", [{"archive/.reconciler.yaml": ""}, {}], ids=["settings", "ignored above"])
def test_a_folder_with_queues_that_the_specs_above_do_not_read_is_its_own_root(tmp_path, own):
    write_files(tmp_path, SETTINGS | SPECS | own | {"archive/q.yaml": queue(), "archive/old.yaml": job("old")})
    assert planned(tmp_path / "archive") == ["old"]


def test_a_folder_whose_jobs_need_only_its_own_queues_is_a_root_also_after_a_move(tmp_path):
    remote = Remote(tmp_path)
    remote.commit(
        SETTINGS | {"platform/a.yaml": queue(), "jobs/q.yaml": queue("x"), "jobs/j.yaml": job("j", 0, queue="x")}
    )
    assert (planned(remote.work / "platform"), "read as a root" in call("apply", remote.work / "jobs").err) == (
        ["j"],
        True,
    )
    git(remote.work, "mv", "jobs", "ml")
    remote.commit({})
    moved = call("apply", remote.work / "ml", "--format", "json")
    assert (moved.jobs["j"]["action"], [each["name"] for each in moved.json["queues"]]) == ("none", ["x"])


def test_a_teams_own_queue_does_not_make_a_root_of_a_folder_that_uses_another_too(tmp_path):
    write_files(tmp_path, SETTINGS | SPECS | OWN_QUEUE)
    assert planned(tmp_path / "teams/x") == ["other", "own", "train"]


def test_a_teams_queue_below_a_parent_elsewhere_leads_to_the_root(tmp_path):
    below = {
        "teams/x/queue.yaml": queue("x", parent="org"),
        "org.yaml": queue("org"),
        "other.yaml": job("other", queue="x"),
    }
    write_files(tmp_path, SETTINGS | OWN_QUEUE | below)
    assert planned(tmp_path / "teams/x") == ["other", "own"]


def test_a_folder_that_was_applied_as_a_root_stays_one_when_settings_appear_above_it(tmp_path):
    remote = Remote(tmp_path)
    remote.commit(OWN_QUEUE)
    call("apply", remote.work / "teams/x")
    remote.git("branch", "--move", "status-simulated", "status")
    remote.commit(SETTINGS | SPECS | {"teams/x/train.yaml": job("train", queue="x")})
    git(tmp_path, "clone", "--single-branch", "--branch", "main", remote.url, "fresh")
    assert planned(tmp_path / "fresh/teams/x") == ["own", "train"]


def test_a_folder_of_a_monorepo_does_not_take_in_its_neighbours(tmp_path):
    remote = Remote(tmp_path)
    east = {"east/q.yaml": queue(), "east/j.yaml": job("j", queue="b")}
    west = {
        "west/.reconciler.yaml": "statusBranch: west",
        "west/q.yaml": queue("b"),
        "west/w.yaml": job("w", queue="b"),
    }
    remote.commit(east | west | {"stray/s.yaml": job("s"), "docs/README.md": ""})
    for folder, file in (("east", "j.yaml"), ("stray", "s.yaml"), ("docs", ".")):
        assert file in [
            each["file"] for each in call("validate", remote.work / folder, "--format", "json").json["diagnostics"]
        ]
