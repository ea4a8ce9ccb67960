"""The status branch keeps records exactly, loses no write to a race, and never takes damage for an absent record."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reconciler.git.status.branch import Raced, StatusBranch
from reconciler.git.status.layout import from_yaml, record_path, to_yaml
from reconciler.model.errors import BadRecords, Unreachable
from reconciler.model.phases import Phase
from reconciler.model.records import Changes
from tests.git.steps import current, put, record, script
from tests.support.repos import git


@pytest.fixture
def branch(remote, opened):
    return StatusBranch(opened(remote.url), "status")


@pytest.fixture
def other(remote, opened):
    return StatusBranch(opened(remote.url, "other"), "status")


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
keys = st.text() | st.sampled_from(["no", "null", "1", "k" * 2000])
values = st.recursive(scalars | keys, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=8)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.dictionaries(keys, values, max_size=4))
def test_any_data_comes_back_exactly(data):
    assert from_yaml(to_yaml(data)) == data


def test_no_yaml_version_decides_what_a_stored_scalar_means():
    texts = ["yes", "No", "on", "~", "1e3", "12:30", "0x1f", "1_000", ".inf", "2027-01-01", "2027-01-01T00:00:00Z"]
    assert from_yaml("".join(f"- {text}\n" for text in texts).encode()) == texts
    data = {"texts": [*texts, "0644", "1"], "numbers": [644, 1e16, 0.5]}
    assert from_yaml(to_yaml(data)) == data


def test_a_record_moves_with_its_phase(remote, branch, other):
    for phase in (Phase.RUNNING, Phase.FAILED, Phase.QUEUED, Phase.SUCCEEDED):
        written, expected = put(branch, "a/x.y", phase), record("a/x.y", phase)
        assert written.records.find("a/x.y") == current(other).records.find("a/x.y") == expected
        assert remote.git("ls-tree", "-r", "--name-only", "status").split() == [
            record_path(expected),
            "reconciler.yaml",
        ]
    assert list(other.finished(other.tip())) == [expected]


def test_writing_the_same_again_makes_no_commit(remote, branch):
    for _ in range(3):
        put(branch, "a/x")
    assert remote.subjects("status") == ["Record a/x [skip ci]"]


def test_racing_pushes_lose_neither_side(branch, other):
    for ours, theirs in ("ab", "cd"):
        base = current(branch)
        put(other, f"n/{theirs}")
        with pytest.raises(Raced):
            put(branch, f"n/{ours}", base=base)
        put(branch, f"n/{ours}")
    assert sorted(current(other).records.live) == ["n/a", "n/b", "n/c", "n/d"]


def test_writers_can_share_a_cache(remote, opened, other):
    def work(name):
        branch = StatusBranch(opened(remote.url), "status")
        for number in range(3):
            while f"{name}/{number}" not in current(branch).records.live:
                with suppress(Raced):
                    put(branch, f"{name}/{number}")

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, "ab"))
    assert len(current(other).records.live) == 6


def test_no_branch_is_told_from_no_answer(remote, branch):
    with remote.down():
        for step in (branch.fetch, branch.tip):
            with pytest.raises(Unreachable):
                step()
    assert current(branch).commit is None


@pytest.mark.parametrize("loss", [("-d", "refs/heads/status"), ("refs/heads/status", "status~")])
def test_a_deleted_or_rewound_branch_is_noticed_and_restored(remote, branch, loss):
    put(branch, "a/x")
    last = put(branch, "a/y")
    remote.git("update-ref", *loss)
    with pytest.raises(Raced):
        put(branch, "a/z", base=last)
    assert not branch.contains(current(branch).commit, last.commit)
    assert branch.restore(last.commit)
    assert remote.tip("status") == last.commit


def test_a_diverged_branch_is_not_restored(remote, branch):
    lost = put(branch, "a/x").commit
    remote.git("update-ref", "-d", "refs/heads/status")
    new = put(branch, "a/y").commit
    assert not branch.restore(lost)
    assert not branch.restore("1" * 40)
    assert remote.tip("status") == new


def test_a_refused_push_gives_the_hosts_reason(remote, branch):
    script(remote.path / "hooks/pre-receive", "echo protected branch >&2; exit 1")
    with pytest.raises(Unreachable, match="protected branch"):
        put(branch, "a/x")


@pytest.mark.parametrize(
    ("path", "text"), [("jobs/a/y.yaml", b"["), ("jobs/a/y.yaml", b"id: a/y"), ("jobs/a/y.yaml", b"")]
)
def test_a_damaged_record_is_named(branch, other, path, text):
    put(branch, "a/x", files={path: text})
    with pytest.raises(BadRecords, match=path):
        current(other)


def test_a_newer_format_and_a_branch_of_specs_are_refused(remote, opened, branch, other):
    branch.write(put(branch, "a/x"), Changes(), "Upgrade", 100, {"reconciler.yaml": b"format: 2\n"})
    for refused in (other, StatusBranch(opened(remote.url), "main")):
        with pytest.raises(BadRecords):
            current(refused)


@pytest.mark.parametrize("local", [False, True])
def test_a_users_folder_is_left_alone_and_its_hooks_are_not_run(remote, opened, tmp_path, local):
    if local:
        git(remote.work, "remote", "remove", "origin")
    for hook in ("pre-push", "reference-transaction"):
        script(remote.work / ".git/hooks" / hook, f"touch {tmp_path}/ran")
    (remote.work / ".git/index.lock").touch()
    put(StatusBranch(opened(remote.work), "status"), "a/x")
    assert not (tmp_path / "ran").exists()
    assert (remote.work / ".git/index.lock").exists()
    assert git(remote.work, "status", "--porcelain", "--branch") == "## main"
    assert (remote.tip("status") is None) == local


@pytest.mark.parametrize("branches", ["--single-branch", "--no-single-branch"])
def test_a_shallow_ci_clone_sees_the_whole_branch(remote, opened, branch, tmp_path, branches):
    first = put(branch, "a/x").commit
    put(branch, "a/y")
    remote.commit({"b.yaml": "b"})
    git(tmp_path, "clone", "--depth=1", branches, remote.url, "ci")
    ci = StatusBranch(opened(tmp_path / "ci"), "status")
    assert ci.contains(put(ci, "a/z").commit, first)


def test_a_reader_in_a_shallow_clone_leaves_the_history_for_a_writer_to_fetch(remote, opened, branch, tmp_path):
    first = put(branch, "a/x", Phase.SUCCEEDED).commit
    put(branch, "a/y")
    remote.commit({"b.yaml": "b"})
    git(tmp_path, "clone", "--depth=1", remote.url, "ci")
    ci = StatusBranch(opened(tmp_path / "ci"), "status")
    ci.fetch(history=False)
    assert ci.read(ci.tip()).records.find("a/x")
    assert not ci.contains(ci.tip(), first)
    ci.fetch()
    assert ci.contains(ci.tip(), first)
    last = put(branch, "a/z").commit
    ci.fetch(history=False)
    assert ci.tip() == last
    assert ci.contains(last, first)


def test_a_reader_never_makes_a_full_clone_shallow(remote, opened, branch):
    first = put(branch, "a/x").commit
    put(branch, "a/y")
    own = StatusBranch(opened(remote.work), "status")
    own.fetch(history=False)
    assert git(remote.work, "rev-parse", "--is-shallow-repository") == "false"
    assert own.contains(own.tip(), first)


def overwrite(files):
    for file in files:
        file.unlink()
        file.write_text("noise")


DAMAGE = {
    "lock": lambda clone: (clone / "refs/remotes/origin/status.lock").touch(),
    "objects": lambda clone: overwrite(list(clone.glob("objects/??/*"))),
    "head": lambda clone: overwrite([clone / "HEAD"]),
    "config": lambda clone: (clone / "config").write_text("[["),
    "ref": lambda clone: overwrite([clone / "refs/remotes/origin/status"]),
    "wiped": lambda clone: shutil.rmtree(clone.parent),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_private_clone_recovers_unaided(remote, opened, branch, other, damage):
    put(branch, "a/x", Phase.SUCCEEDED)
    put(other, "a/y")
    DAMAGE[damage](opened(remote.url).git_dir)
    records = put(branch, "a/z").records
    assert all(records.find(f"a/{name}") for name in "xyz")


def test_a_lost_object_never_reads_as_no_record(branch, tmp_path):
    stored = put(branch, "a/x", Phase.SUCCEEDED)
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(Unreachable):
        stored.records.find("a/x")
    assert put(branch, "a/y", base=stored).records.find("a/x")


def test_a_private_clone_is_packed_now_and_then(remote, opened, branch):
    put(branch, "a/x")
    repository = opened(remote.url)
    git(repository.git_dir, "config", "gc.autoPackLimit", "1")
    git(repository.git_dir, "repack")
    branch.write(current(branch), Changes({f"a/{n}": record(f"a/{n}") for n in range(200)}), "Many", 100)
    repository.fetch(None)
    assert len(list(repository.git_dir.glob("objects/pack/*.pack"))) == 1


@pytest.mark.skipif(not Path("/proc/thread-self/children").exists(), reason="needs Linux's /proc")
def test_children_and_descriptors_stay_flat(branch):
    def held():
        return len(Path("/proc/thread-self/children").read_text().split()), len(list(Path("/proc/self/fd").iterdir()))

    counts = []
    for number in range(15):
        put(branch, f"a/{number}", Phase.FAILED).records.find("a/0")
        counts.append(held())
    assert counts[-1] <= counts[1]
