"""A host keeps refs for every pull request, and a poll does not receive them."""

import pytest

from reconciler.git.status.branch import StatusBranch
from tests.git.steps import latest, put, script

PULLS = 300


@pytest.fixture
def received(remote, tmp_path, monkeypatch):
    """Returns all that the remote has sent since the last call. It is reached through a stand-in for ssh."""
    tip = remote.tip("main")
    refs = sorted(f"refs/{kind}/{number}/head" for kind in ("pull", "tags") for number in range(PULLS))
    (remote.path / "packed-refs").write_text("".join(f"{tip} {ref}\n" for ref in refs))
    script(tmp_path / "ssh", f'for last; do :; done; sh -c "$last" | tee -a {tmp_path}/sent')
    monkeypatch.setenv("GIT_SSH_COMMAND", str(tmp_path / "ssh"))
    monkeypatch.setenv("GIT_SSH_VARIANT", "ssh")

    def received():
        sent = (tmp_path / "sent").read_bytes()
        (tmp_path / "sent").unlink()
        return sent

    return received


@pytest.mark.parametrize("ref", [None, "main"])
def test_a_poll_receives_only_branches(remote, opened, received, ref):
    repository = opened(f"git@git.invalid:{remote.path}")
    branch = StatusBranch(repository, "status")
    latest(repository, ref)
    put(branch, "ml/a")
    received()
    remote.git("update-ref", "refs/heads/feature", remote.tip("main"))
    latest(repository, ref)
    branch.fetch()
    repository.obtain("1" * 40)
    sent = received()
    assert (b"refs/heads/main" in sent, sent.count(b"refs/pull/"), sent.count(b"refs/tags/")) == (True, 0, 0)


def test_fetches_receive_no_pull_requests(remote, opened, received):
    put(StatusBranch(opened(remote.url, "other"), "status"), "ml/a")
    repository = opened(f"git@git.invalid:{remote.path}")
    assert latest(repository, "main") == latest(repository, "7/head") == remote.tip("main")
    StatusBranch(repository, "status").fetch()
    assert received().count(b"refs/pull/") == 0


@pytest.mark.parametrize("then", ["the old one moves", "time passes"])
def test_a_new_default_branch_is_noticed_before_a_commit_of_the_old_one_is_read(
    remote, opened, received, monkeypatch, then
):
    repository = opened(f"git@git.invalid:{remote.path}")
    first = latest(repository)
    trunk = remote.commit({"b.yaml": "b: 1"})
    remote.git("update-ref", "refs/heads/trunk", trunk)
    remote.git("symbolic-ref", "HEAD", "refs/heads/trunk")
    if then == "time passes":
        remote.git("update-ref", "refs/heads/main", first)
        monkeypatch.setattr("reconciler.git.specs.default_branch.RECHECK_AFTER", 0)
    else:
        remote.commit({"c.yaml": "c: 1"})
    assert latest(repository) == trunk
