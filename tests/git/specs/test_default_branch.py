"""When the branch of the specs is absent for a moment, no older one is read in its place."""

import re
import shlex

import pytest

from reconciler.model.errors import Unreachable
from tests.git.steps import latest
from tests.support.repos import git
from tests.support.site import call, job, queue, scripted


@pytest.fixture
def applied(remote, tmp_path, monkeypatch):
    """A job runs on the simulated cluster. The old branch `master` lacks it. Gives the tip of `main`."""
    monkeypatch.setenv("RECONCILER_CACHE", str(tmp_path / "cache"))
    remote.git("branch", "master", remote.commit({"a.yaml": queue(onRemove="stop")}))
    tip = remote.commit({"train.yaml": job("train", 0, metadata=scripted("10h"))})
    assert call("apply", remote.url).status == 0
    return tip


@pytest.mark.parametrize("host_moves_head", [False, True])
def test_an_old_master_never_stands_in_for_a_main_that_is_absent(remote, applied, host_moves_head):
    records = remote.tip("status-simulated")
    remote.git("update-ref", "-d", "refs/heads/main")
    if host_moves_head:
        remote.git("symbolic-ref", "HEAD", "refs/heads/master")

    for _ in range(2):
        failed = call("apply", remote.url, "--format", "json")
        assert (failed.status, failed.jobs["train"]["action"]) == (3, "none")
        assert "default branch main" in failed.err
        if host_moves_head:
            remote.git("update-ref", "refs/heads/main", applied)

    remote.git("update-ref", "refs/heads/main", applied)
    remote.git("symbolic-ref", "HEAD", "refs/heads/main")
    assert call("apply", remote.url, "--format", "json").jobs["train"]["phase"] == "Running"
    assert "Terminated" not in remote.git("log", "-p", f"{records}..status-simulated", "--", "jobs", "finished")


def test_a_new_clone_does_not_take_an_old_master_for_the_branch_of_the_records(remote, applied, tmp_path, monkeypatch):
    records = remote.tip("status-simulated")
    remote.git("update-ref", "-d", "refs/heads/main")
    monkeypatch.setenv("RECONCILER_CACHE", str(tmp_path / "empty"))

    failed = call("apply", remote.url)
    assert (failed.status, remote.tip("status-simulated")) == (3, records)
    assert "--ref" in failed.err

    remote.git("update-ref", "refs/heads/main", applied)
    assert call("apply", remote.url).status == 0


def test_a_default_branch_that_is_renamed_or_chosen_anew_is_followed(remote, opened):
    repository, first = opened(remote.url), remote.tip("main")
    second = remote.commit({"b.yaml": "b"})
    assert latest(repository) == second
    remote.git("branch", "--move", "main", "trunk")
    assert latest(repository) == second
    remote.git("branch", "stable", first)
    remote.git("symbolic-ref", "HEAD", "refs/heads/stable")
    assert latest(repository) == first


def test_master_is_followed_where_the_remote_never_had_the_main_that_its_head_names(remote, opened):
    remote.git("update-ref", "refs/heads/master", "main")
    remote.git("update-ref", "-d", "refs/heads/main")
    repository = opened(remote.url)
    assert latest(repository) == latest(repository) == remote.tip("master")


@pytest.mark.parametrize("place", ["url", "work"])
def test_neither_a_tag_nor_a_stale_local_branch_stands_in_for_a_named_branch(remote, opened, place):
    old, new = remote.tip("main"), remote.commit({"b.yaml": "b"})
    git(remote.work, "reset", "--hard", old)
    repository = opened(getattr(remote, place))
    assert latest(repository, "main") == new
    remote.git("update-ref", "-d", "refs/heads/main")
    if place == "url":
        remote.git("tag", "main", old)
    with pytest.raises(Unreachable):
        repository.fetch("main")
    assert repository.resolve("main") == new


def test_with_no_remote_an_old_master_does_not_stand_in_for_main_either(remote, opened):
    git(remote.work, "branch", "master")
    commit = remote.commit({"b.yaml": "b"})
    git(remote.work, "remote", "remove", "origin")
    repository = opened(remote.work)
    assert latest(repository) == commit
    git(remote.work, "branch", "--move", "main", "aside")
    with pytest.raises(Unreachable):
        latest(repository)


@pytest.mark.parametrize("place", ["bare", "no remote", "pruned", "new clone"])
def test_no_command_takes_an_old_master_for_main_until_it_is_told_to(remote, applied, tmp_path, monkeypatch, place):
    """Nothing but the records is left to say that `main` was there, or what it had."""
    git(tmp_path, "clone", remote.url, clone := tmp_path / "clone")
    location = {"bare": remote.path, "new clone": remote.url}.get(place, clone)
    remote.git("update-ref", "-d", "refs/heads/main")
    if place == "no remote":
        git(clone, "branch", "status-simulated", "origin/status-simulated")
        git(clone, "switch", "master")
        git(clone, "remote", "remove", "origin")
        git(clone, "branch", "--move", "main", "aside")
    elif place == "pruned":
        git(clone, "fetch", "--prune")
    elif place == "new clone":
        remote.git("symbolic-ref", "HEAD", "refs/heads/master")
        monkeypatch.setenv("RECONCILER_CACHE", str(tmp_path / "empty"))

    for _ in range(2):
        failed = call("apply", location)
        assert (failed.status, failed.out) == (3, "")

    if switch := re.search("run `git (.*?)`", failed.err):
        git(tmp_path, *shlex.split(switch[1]))
    assert "once with `--ref master`" in failed.err
    assert [call("apply", location, *flags).status for flags in (["--ref", "master"], [])] == [0, 0]


def test_a_master_that_was_the_branch_all_along_may_be_rewritten(remote):
    """The remote's HEAD still names a `main`, as a host may set it in a new repository."""
    remote.commit({"a.yaml": queue()})
    remote.git("update-ref", "refs/heads/master", "main")
    remote.git("update-ref", "-d", "refs/heads/main")
    assert call("apply", remote.url).status == 0
    git(remote.work, "commit", "--amend", "--message", "Declare a queue")
    git(remote.work, "push", "--force", "origin", "main:master")
    assert call("apply", remote.url).status == 0


def test_a_clone_that_was_made_while_head_named_the_status_branch_reads_main(remote, applied, tmp_path):
    remote.git("symbolic-ref", "HEAD", "refs/heads/status-simulated")
    git(tmp_path, "clone", remote.url, "clone")
    assert call("apply", tmp_path / "clone").status == 0


def test_a_new_clone_takes_no_old_main_for_an_absent_trunk(remote, tmp_path, monkeypatch):
    remote.commit({"a.yaml": queue(onRemove="stop")})
    remote.git("update-ref", "refs/heads/trunk", remote.commit({"train.yaml": job("train", 0)}))
    remote.git("symbolic-ref", "HEAD", "refs/heads/trunk")
    assert call("apply", remote.url).status == 0
    remote.git("update-ref", "refs/heads/main", "trunk~")
    remote.git("update-ref", "-d", "refs/heads/trunk")
    monkeypatch.setenv("RECONCILER_CACHE", str(tmp_path / "empty"))
    for _ in range(2):
        failed = call("apply", remote.url)
        assert (failed.status, "in place of trunk" in failed.err) == (3, True)
    assert [call("apply", remote.url, *flags).status for flags in (["--ref", "main"], [])] == [0, 0]
