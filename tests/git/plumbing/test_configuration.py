"""What a user has in ~/.gitconfig changes nothing."""

import pytest

from reconciler.git.status.branch import StatusBranch
from reconciler.model.specs import Origin
from tests.git.steps import configure, contents, latest, put
from tests.support.repos import git

OPINIONS = """
[color]
ui = always
[commit]
gpgSign = true
[core]
abbrev = 5
autocrlf = true
quotePath = true
[diff]
orderFile = .absent
relative = true
renames = copies
[fetch]
all = true
fsckObjects = true
prune = true
pruneTags = true
[i18n]
commitEncoding = latin1
logOutputEncoding = utf-16
[init]
defaultBranch = trunk
defaultObjectFormat = sha256
defaultRefFormat = reftable
[log]
decorate = full
follow = true
mailmap = true
showRoot = false
showSignature = true
[push]
default = nothing
followTags = true
gpgSign = true
pushOption = merge_request.create
useForceIfIncludes = true
[safe]
bareRepository = explicit
[user]
useConfigOnly = true
[hook "note"]
event = reference-transaction
event = pre-push
command = false
"""


@pytest.mark.parametrize("place", ["url", "work"])
def test_a_users_configuration_changes_nothing(remote, opened, monkeypatch, place):
    commit = remote.commit({"s/é.yaml": "b: 1\n", ".mailmap": "Other <tester@example.com>\n"})
    remote.git("tag", "moved", commit)
    git(remote.work, "tag", "-m", "Mine", "moved", "HEAD~")
    remote.git("config", "hook.note.enabled", "false")
    configure(OPINIONS)
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    repository = opened(getattr(remote, place))
    assert latest(repository) == commit
    assert contents(repository.tree(commit)) == {"a.yaml": b"a: 1", "s/é.yaml": b"b: 1\n"}
    assert repository.history.origins(commit, ["s/é.yaml"]) == {"s/é.yaml": Origin(commit, "Tester")}
    assert put(StatusBranch(repository, "status"), "a/x").commit == remote.tip("status")
    assert git(repository.git_dir, "tag", "--points-at", commit) == ""


def test_settings_for_every_origin_do_not_make_a_remote(remote, opened):
    git(remote.work, "remote", "remove", "origin")
    configure('[remote "origin"]\nprune = true\n')
    assert put(StatusBranch(opened(remote.work), "status"), "a/x").commit == git(remote.work, "rev-parse", "status")


def test_the_remote_that_was_cloned_holds_the_records_under_any_name(remote, opened, tmp_path):
    git(remote.work, "remote", "rename", "origin", "team")
    git(remote.work, "remote", "add", "fork", tmp_path / "absent")
    configure("[clone]\ndefaultRemoteName = team\n")
    assert put(StatusBranch(opened(remote.work), "status"), "a/x").commit == remote.tip("status")


def test_eager_pruning_does_not_take_the_last_copy_of_lost_records(remote, opened):
    repository = opened(remote.url)
    branch = StatusBranch(repository, "status")
    for job_id in ("a/x", "a/y"):
        lost = put(branch, job_id).commit
        git(repository.git_dir, "repack")
    remote.git("update-ref", "refs/heads/status", "status~")
    remote.git("prune")
    configure("[gc]\npruneExpire = now\nautoPackLimit = 1\n")
    assert StatusBranch(opened(remote.url), "status").restore(lost)


def test_a_rewritten_url_is_followed(remote, opened):
    configure(f'[url "{remote.url}"]\ninsteadOf = team:specs\n')
    assert put(StatusBranch(opened("team:specs"), "status"), "a/x").commit == remote.tip("status")


def test_an_old_host_deepens_a_shallow_clone(remote, opened, tmp_path):
    root, commit = remote.tip("main"), remote.commit({"b.yaml": "b"})
    git(tmp_path, "clone", "--depth=1", remote.url, "ci")
    remote.commit({"c.yaml": "c"})
    configure("[protocol]\nversion = 0\n")
    assert opened(tmp_path / "ci").root(commit) == root
