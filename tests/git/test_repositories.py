"""The kinds of repository, clone and ref that users have."""

import shutil

import pytest

from reconciler.git.plumbing.location import parse_url
from reconciler.git.specs.merging import merge
from reconciler.git.specs.trees import working_tree
from reconciler.git.status.branch import StatusBranch
from reconciler.model.errors import Unreachable, UsageError
from reconciler.model.records import Changes
from reconciler.model.specs import Unreadable
from tests.git.steps import contents, current, latest, put, record, script
from tests.support.repos import Remote, git
from tests.support.site import call, job, queue


@pytest.fixture
def sha256(tmp_path):
    remote = Remote(tmp_path)
    shutil.rmtree(remote.path)
    shutil.rmtree(remote.work / ".git")
    git(tmp_path, "init", "--object-format=sha256", "--bare", remote.path)
    remote.git("symbolic-ref", "HEAD", "refs/heads/main")
    git(remote.work, "init", "--object-format=sha256", "--initial-branch=main")
    git(remote.work, "remote", "add", "origin", remote.url)
    return remote


def test_a_sha_256_repository_works_by_its_url(sha256, opened):
    commit = sha256.commit({"a.yaml": "a"})
    repository = opened(sha256.url)
    assert latest(repository) == commit
    assert put(StatusBranch(repository, "status"), "a/x").commit == sha256.tip("status")


def test_a_merge_goes_by_content_whatever_the_hash_and_the_line_ends(sha256, opened):
    old = sha256.commit({"same.yaml": "a\n", "gone.yaml": "a\n", "both.yaml": "a\nb\nc\n"})
    new = sha256.commit({"gone.yaml": None, "both.yaml": "A\nb\nc\n"})
    git(sha256.work, "-c", "core.autocrlf=true", "switch", "--detach", old)
    (sha256.work / "both.yaml").write_bytes(b"a\r\nb\r\nC\r\n")
    repository = opened(sha256.work)
    merged = merge(repository.tree(old), repository.tree(new), working_tree(sha256.work))
    assert contents(merged) == {"same.yaml": b"a\n", "both.yaml": b"A\nb\nC\n"}
    assert merged.touched == {"both.yaml"}


@pytest.mark.parametrize("left_out", ["blob:none", "tree:0"])
def test_what_a_partial_clone_lacks_comes_with_the_fetch(remote, opened, tmp_path, left_out):
    remote.git("config", "uploadpack.allowFilter", "true")
    writer = StatusBranch(opened(remote.url), "status")
    writer.write(current(writer), Changes({f"a/{n}": record(f"a/{n}") for n in range(3)}), "Three", 100)
    git(tmp_path, "clone", f"--filter={left_out}", remote.url, "ci")
    remote.commit({"b.yaml": "b", "weights.bin": "large"})
    repository = opened(tmp_path / "ci")
    commit, branch = latest(repository), StatusBranch(repository, "status")
    branch.fetch()
    with remote.down():
        assert len(branch.read(branch.tip()).records.live) == 3
        assert contents(repository.tree(commit)) == {"a.yaml": b"a: 1", "b.yaml": b"b"}
        with pytest.raises(Unreachable):
            branch.file(commit, "weights.bin")


def test_a_damaged_reftable_never_reads_as_no_records(opened, tmp_path):
    if "--ref-format" not in git(tmp_path, "init", "--git-completion-helper"):
        pytest.skip("needs Git 2.45")
    git(tmp_path, "init", "--ref-format=reftable", "own")
    branch = StatusBranch(opened(tmp_path / "own"), "status")
    assert put(branch, "a/x").commit == branch.tip()
    for table in tmp_path.glob("own/.git/reftable/*.ref"):
        table.unlink()
    with pytest.raises(Unreachable):
        branch.tip()


def test_a_linked_work_tree_has_its_own_head_and_shares_the_rest(remote, opened, tmp_path):
    old, new = remote.commit({"s/a.yaml": "1"}), remote.commit({"s/a.yaml": "2"})
    git(remote.work, "worktree", "add", "--detach", tmp_path / "linked", old)
    repository = opened(tmp_path / "linked/s")
    assert (repository.head(), latest(repository), repository.folder) == (old, new, "s")


def test_what_a_commit_only_points_at_is_not_read(remote, opened):
    git(remote.work, "clone", remote.url, "nested")
    commit = remote.commit({"b.json": f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"})
    read = contents(opened(remote.work).tree(commit))
    assert read == contents(working_tree(remote.work, commit))
    assert read.keys() == {"a.yaml", "b.json", "nested/"}
    assert isinstance(read["b.json"], Unreadable)


def test_a_commit_that_was_forced_off_the_remote_is_not_taken_for_an_unpushed_one(remote, opened):
    good = remote.tip("main")
    remote.commit({"bad.yaml": "b"})
    remote.git("update-ref", "refs/heads/main", good)
    assert latest(opened(remote.work)) == good


def test_a_branch_outranks_a_tag_and_a_full_name_means_what_it_says(remote, opened):
    old, new = remote.tip("main"), remote.commit({"b.yaml": "b"})
    remote.git("tag", "main", old)
    remote.git("tag", "v1", old)
    repository = opened(remote.url)
    assert [latest(repository, ref) for ref in ("refs/remotes/origin/main", "main", "refs/tags/main")] == [
        new,
        new,
        old,
    ]
    with pytest.raises(UsageError):
        latest(repository, "refs/heads/v1")


def test_an_odd_name_of_another_branch_does_no_harm(remote, opened):
    for name in ("a\u2028b", "-dash"):
        remote.git("update-ref", f"refs/heads/{name}", "main")
    repository = opened(remote.url)
    assert latest(repository) == latest(repository, "refs/heads/-dash") == remote.tip("main")


def test_a_branch_can_give_way_to_a_folder_of_its_name(remote, opened):
    repository = opened(remote.url)
    for old, new in (("main", "main/next"), ("main/next", "main")):
        commit = latest(repository, old)
        remote.git("branch", "--move", old, new)
        assert latest(repository, new) == commit


def test_an_old_tools_commit_does_not_cost_the_private_clone(remote, opened):
    who = "Old <old@example.com> 1 +051800"
    text = f"tree {remote.git('rev-parse', 'main^{tree}')}\nauthor {who}\ncommitter {who}\n\nImport\n"
    commit = git(remote.path, "hash-object", "-w", "--literally", "-t", "commit", "--stdin", stdin=text)
    remote.git("update-ref", "refs/heads/main", commit)
    script(remote.path / "hooks/pre-receive", "exit 1")
    repository = opened(remote.url)
    repository.fetch(None)
    with pytest.raises(Unreachable):
        put(StatusBranch(repository, "status"), "a/x")
    assert repository.resolve(None) == commit


def test_a_password_never_goes_to_a_host_named_in_the_path():
    with pytest.raises(UsageError) as refusal:
        parse_url("https://bot:hunter2@git.invalid/team@other.invalid/specs")
    assert "hunter2" not in str(refusal.value)


def test_apply_in_a_shallow_clone_credits_each_job_to_its_own_author(remote, tmp_path):
    remote.commit({".reconciler.yaml": "installation: named\n", "a.yaml": queue()})
    added = remote.commit({"train.yaml": job("train")})
    remote.commit({"README": "Later"})
    git(tmp_path, "clone", "--depth=1", remote.url, "ci")
    assert call("apply", tmp_path / "ci").status == 0
    assert added in remote.git("show", "status-simulated:jobs/ml/train.yaml")


@pytest.mark.parametrize(("threshold", "is_collected"), [("6700", True), ("0", False)])
def test_a_process_that_stays_collects_garbage_in_a_folder_as_git_would(remote, opened, threshold, is_collected):
    git(remote.work, "remote", "remove", "origin")
    for key, value in (("gc.auto", threshold), ("gc.autoPackLimit", "10"), ("fastimport.unpackLimit", "1")):
        git(remote.work, "config", key, value)
    branch = StatusBranch(opened(remote.work), "status")
    for number in range(50):
        put(branch, f"a/{number}")
    assert (len(list(remote.work.glob(".git/objects/pack/*.pack"))) < 10) == is_collected
    assert len(current(branch).records.live) == 50
