"""Reading specs from a folder or a commit: odd files, authors, and the commit that a ref stands for."""

import os

import pytest

from reconciler.git.repository import Repository
from reconciler.git.specs.trees import BAD_NAME, BROKEN_LINK, LINKED_FOLDER, OUTWARD_LINK, TOO_LARGE, working_tree
from reconciler.model.errors import Unreachable, UsageError
from reconciler.model.specs import MAX_FILE_BYTES, Unreadable
from tests.git.steps import contents, latest
from tests.support.repos import git


def test_a_folder_and_its_commit_read_alike(remote, opened):
    links = {"in.yaml": "a.yaml", "out.yaml": "../x.yaml", "loop.yaml": "loop.yaml", "up": "..", "via.yaml": "up/x"}
    for name, target in links.items():
        (remote.work / name).symlink_to(target)
    large = bytes(MAX_FILE_BYTES + 1)
    commit = remote.commit({"My Team/é.YML": "b", ".ci/c.yaml": "c", "big.json": large, "\udcff.yaml": "d"})
    repository = opened(remote.url)
    tree, folder = repository.tree(latest(repository)), working_tree(remote.work)
    assert tree.revision == commit
    assert contents(tree) == contents(folder)
    assert contents(tree) == {
        "a.yaml": b"a: 1",
        "in.yaml": b"a: 1",
        "My Team/é.YML": b"b",
        "out.yaml": OUTWARD_LINK,
        "via.yaml": OUTWARD_LINK,
        "up/": LINKED_FOLDER,
        "loop.yaml": BROKEN_LINK,
        "big.json": TOO_LARGE,
        "\\xff.yaml": BAD_NAME,
    }
    assert folder.files["a.yaml"] == tree.files["a.yaml"]


def test_a_plain_folder_needs_no_repository_and_a_pipe_does_not_block(tmp_path):
    os.mkfifo(tmp_path / "pipe.yaml")
    assert Repository.open(str(tmp_path), tmp_path / "cache") is None
    assert isinstance(contents(working_tree(tmp_path))["pipe.yaml"], Unreadable)
    with pytest.raises(UsageError):
        working_tree(tmp_path / "missing")


def test_later_commits_of_a_sub_folder_read_as_the_folder_does(remote, opened):
    first = remote.commit({"s/a.yaml": "1", "s/b.yaml": "1", "s/c.yaml": "1"})
    (remote.work / "s/link.yaml").symlink_to("a.yaml")
    repository = opened(remote.work / "s")
    for change in ({}, {"s/a.yaml": "2", "s/b.yaml": None}, {"s/d/e.yaml": "3", "other.yaml": "4"}):
        commit = remote.commit(change)
        assert contents(repository.tree(commit)) == contents(working_tree(remote.work / "s"))
        origins = repository.history.origins(commit, ["c.yaml", "d/e.yaml"])
    assert {path: origin.commit for path, origin in origins.items()} == {"c.yaml": first, "d/e.yaml": commit}
    assert list(repository.history.versions(commit, "b.yaml")) == [None, b"1"]


def test_the_author_is_credited_and_not_who_merged(remote, opened):
    git(remote.work, "switch", "-c", "topic")
    (remote.work / "b.yaml").write_text("b")
    git(remote.work, "add", "b.yaml")
    git(remote.work, "commit", "-m", "Add b", "--author", "Vision Team <vision@example.com>")
    git(remote.work, "switch", "main")
    remote.commit({"c.yaml": "c"})
    git(remote.work, "merge", "--no-edit", "topic")
    repository = opened(remote.work)
    origins = repository.history.origins(repository.head(), ["b.yaml", "c.yaml"])
    assert {path: origin.author for path, origin in origins.items()} == {"b.yaml": "Vision Team", "c.yaml": "Tester"}


def test_branches_tags_and_ids_resolve(remote, opened):
    old, new = remote.tip("main"), remote.commit({"b.yaml": "b"})
    remote.git("tag", "-m", "First", "v1", old)
    for number, (ref, commit) in enumerate([("main", new), ("v1", old), (old, old), (old[:10], old), ("HEAD", new)]):
        assert latest(opened(remote.url, f"cache{number}"), ref) == commit
    for ref in ("absent", "--all"):
        with pytest.raises(UsageError):
            latest(opened(remote.url), ref)


def test_a_stale_clone_on_a_feature_branch_reads_the_remotes_default(remote, opened, tmp_path):
    git(tmp_path, "clone", remote.url, "stale")
    git(tmp_path / "stale", "switch", "-c", "feature")
    git(tmp_path / "stale", "commit", "--allow-empty", "-m", "Try")
    commit = remote.commit({"b.yaml": "b"})
    assert latest(opened(tmp_path / "stale")) == commit


def test_an_unpushed_commit_on_top_of_the_remote_counts(remote, opened):
    git(remote.work, "commit", "--allow-empty", "-m", "More")
    assert latest(opened(remote.work)) == git(remote.work, "rev-parse", "HEAD")


def test_an_outage_leaves_the_last_fetch_readable(remote, opened):
    commit = latest(opened(remote.url))
    with remote.down():
        with pytest.raises(Unreachable):
            opened(remote.url).fetch(None)
        with pytest.raises(Unreachable):
            opened(remote.url, "empty").resolve(None)
        assert opened(remote.url).resolve(None) == commit


def test_a_shallow_clone_is_deepened_on_both_sides_of_a_merge(remote, opened, tmp_path):
    git(remote.work, "switch", "--create", "side")
    for name in ("one", "two", "three"):
        git(remote.work, "commit", "--allow-empty", "--message", name)
    git(remote.work, "switch", "main")
    remote.commit({"b.yaml": "b"})
    git(remote.work, "merge", "--no-edit", "side")
    tip = remote.commit({"c.yaml": "c"})
    git(tmp_path, "clone", "--depth=3", remote.url, "ci")
    opened(tmp_path / "ci").deepen(tip)
    assert git(tmp_path / "ci", "rev-list", tip) == remote.git("rev-list", tip)


def test_a_shallow_clone_finds_the_true_root(remote, opened, tmp_path):
    root, commit = remote.tip("main"), remote.commit({"b.yaml": "b"})
    git(tmp_path, "clone", "--depth=1", remote.url, "ci")
    assert opened(tmp_path / "ci").root(commit) == root


def test_the_environment_of_a_hook_does_not_mislead(remote, opened, monkeypatch, tmp_path):
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "other"))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(tmp_path / "other"))
    assert latest(opened(remote.work)) == latest(opened(remote.url)) == remote.tip("main")


@pytest.mark.parametrize("location", ["ext::true", "-option:path", "ssh://-option/path", "other://host/path"])
def test_what_is_not_a_git_url_is_refused(location, tmp_path):
    with pytest.raises(UsageError):
        Repository.open(location, tmp_path)
