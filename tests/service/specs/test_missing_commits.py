"""The commit that a run started from is fetched by its id where the clone lacks it."""

from contextlib import closing

import pytest

from reconciler.service.specs.source import Source
from tests.git.steps import contents
from tests.support.repos import git


@pytest.fixture
def dropped(remote, tmp_path, monkeypatch):
    """A commit that a forced push has taken off the branch."""
    monkeypatch.setenv("RECONCILER_CACHE", str(tmp_path / "cache"))
    commit = remote.commit({"a.yaml": "a: 2"})
    remote.git("update-ref", "refs/heads/main", "main~")
    return commit


@pytest.mark.parametrize("clone", ["new", "shallow"])
def test_a_single_command_fetches_it_at_once(remote, dropped, tmp_path, clone):
    git(tmp_path, "clone", "--depth=1", remote.url, "shallow")
    with closing(Source(remote.url if clone == "new" else str(tmp_path / clone))) as source:
        source.fetch()
        assert contents(source.tree_at(dropped)) == {"a.yaml": b"a: 2"}


def test_run_leaves_the_fetch_to_another_thread_which_tries_until_the_remote_answers(remote, dropped):
    wakes = []
    with closing(Source(remote.url)) as source:
        source.fetch()
        source.missing_commits.on_wanted = lambda: wakes.append(1)
        assert [source.tree_at(dropped), source.tree_at(dropped), len(wakes)] == [None, None, 1]
        with remote.down():
            assert not source.missing_commits.fetch_wanted()
        assert source.missing_commits.fetch_wanted()
        assert contents(source.tree_at(dropped)) == {"a.yaml": b"a: 2"}


def test_a_host_that_no_longer_has_it_is_asked_once(remote, dropped):
    remote.git("gc", "--prune=now")
    with closing(Source(remote.url)) as source:
        source.fetch()
        assert source.tree_at(dropped) is None
        git(remote.work, "push", "origin", "main:kept")
        assert not source.missing_commits.fetch_wanted()
        assert source.tree_at(dropped) is None
