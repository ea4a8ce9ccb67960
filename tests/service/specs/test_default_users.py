"""Whose job a job is, if its spec does not say: by real Git histories, and through the commands."""

import pytest
import yaml

from reconciler.git.specs.history import History
from reconciler.model.errors import ReconcilerError
from reconciler.service.specs import default_users
from tests.support.repos import git, write_files
from tests.support.site import GPU, call, job, native, queue
from tests.support.world import node, write_state

QUEUE = {"queue.yaml": queue(perUser={"max": {GPU: 4}})}


def text(*documents):
    return yaml.safe_dump_all(documents)


class Team:
    """A repository that several people commit to."""

    def __init__(self, folder):
        self.path, self.state = folder / "repo", write_state(folder / "state.json", [node("n0", 8)])
        self.path.mkdir()
        self.git("init", "--initial-branch=main", "--template=")
        self.commit("admin", QUEUE)

    def git(self, *arguments, by="admin"):
        return git(self.path, "-c", f"user.name={by}", *arguments)

    def commit(self, author, files):
        write_files(self.path, files)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", "Change", by=author)
        return self

    def run(self, verb, *flags):
        return call(verb, self.path, "--state", self.state, "--format", "json", *flags)

    def users(self, *flags, verb="plan"):
        return {name: row["user"] for name, row in self.run(verb, *flags).jobs.items()}

    def recorded(self):
        self.run("apply")
        return {name: row["user"] for name, row in call("status", self.path, "--format", "json").jobs.items()}


@pytest.fixture
def team(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_AUTHOR_NAME", "myself")
    monkeypatch.setenv("GIT_AUTHOR_EMAIL", "myself@example.com")
    return Team(tmp_path)


def test_each_job_of_a_shared_file_is_its_adders_however_many_commits_a_pass_misses(team, monkeypatch):
    monkeypatch.setattr(default_users, "_RECENT_COMMITS", 2)
    one, two = job("one", task={"env": {"NEXT": "two"}}), job("two", after=["one"])
    team.commit("first", {"all.yaml": text(one)}).commit("second", {"all.yaml": text(one, two)})
    team.commit("third", {"all.yaml": text(job("one", 2), two, job("three", user="someone"))})
    assert team.recorded() == {"one": "first", "two": "second", "three": "someone"}


@pytest.mark.parametrize(
    "broken",
    [
        text(job("one", gpus=8)),
        text(job("one", timeLimit="soon")),
        text(job("one")) + "spec: [",
        text(job("one", queue="b")),
    ],
    ids=["too large", "bad field", "bad syntax", "unknown queue"],
)
def test_a_colleague_who_fixes_a_job_that_never_had_a_record_is_not_its_user(team, broken):
    assert team.commit("first", {"one.yaml": broken}).recorded() == {}
    assert team.commit("second", {"one.yaml": text(job("one"))}).recorded() == {"one": "first"}


def test_a_job_that_is_moved_or_converted_stays_its_users_and_a_copy_does_not(team):
    team.commit("first", {"all.yaml": text(job("one"), job("two")).encode("utf-16")})
    team.commit("second", {"all.yaml": None, "é/one.json": native("one"), "two.yaml": text(job("two"), job("copy"))})
    assert team.users() == {"one": "first", "two": "first", "copy": "second"}


def test_a_job_that_comes_back_or_is_uncommented_is_of_whoever_did_that(team):
    commented = "".join(f"# {line}\n" for line in text(job("two")).splitlines())
    team.commit("first", {"one.yaml": job("one"), "two.yaml": commented}).commit("first", {"one.yaml": None})
    team.commit("second", {"one.yaml": job("one"), "two.yaml": text(job("two"))})
    assert team.users() == {"one": "second", "two": "second"}


def test_a_merge_credits_the_authors_of_its_branches_and_a_squash_its_own(team):
    kept = [job(f"kept-{number}") for number in range(2)]
    team.commit("admin", {"all.yaml": text(*kept)})
    for name, author, documents in (("x", "first", [job("one"), *kept]), ("y", "second", [*kept, job("two")])):
        team.git("checkout", "-b", name, "main")
        team.commit(author, {"all.yaml": text(*documents)})
    team.git("checkout", "-b", "z", "main")
    team.commit("third", {"three.yaml": job("three")}).git("checkout", "main")
    for name in "xy":
        team.git("merge", "--no-ff", "--no-edit", name, by="reviewer")
    team.git("merge", "--squash", "z")
    users = team.commit("squasher", {}).users("--ref", "main")
    assert users == {"kept-0": "admin", "kept-1": "admin", "one": "first", "two": "second", "three": "squasher"}


def test_a_trial_that_a_colleague_adds_is_the_matrixs_users_also_if_the_history_is_lost(team):
    def sweep(*values):
        return {"sweep.yaml": job("sweep", matrix={"x": list(values)}, task={"args": ["${{ matrix.x }}"]})}

    assert list(team.commit("first", sweep("a")).recorded().values()) == ["first"]
    assert set(team.commit("second", sweep("b", "c")).users().values()) == {"first"}
    team.commit("second", sweep("a", "b")).git("reset", "--soft", "HEAD~3")
    assert list(team.commit("third", {}).recorded().values()) == ["first", "first"]


def test_a_colleague_who_edits_or_repeats_a_recorded_job_is_not_its_user(team):
    team.commit("first", {"one.yaml": job("one", state="stopped"), "two.yaml": job("two", state="held")}).recorded()
    team.git("reset", "--soft", "HEAD~1")
    team.commit("second", {"one.yaml": job("one", 2, run=2), "two.yaml": job("two", 2)})
    assert team.recorded() == {"one": "first", "two": "first"}


@pytest.mark.parametrize("verb", ["plan", "simulate"])
def test_what_is_not_committed_is_of_whoever_runs_the_command(team, verb):
    team.commit("first", {"all.yaml": text(job("one")), "old.yaml": job("moved")})
    edited = text(job("one", 2), job("two")).replace("\n", "\r\n")
    write_files(team.path, {"all.yaml": edited, "old.yaml": None, "new.yaml": job("moved"), "x.yaml": job("three")})
    assert team.users(verb=verb) == {"one": "first", "moved": "first", "two": "myself", "three": "myself"}


def test_the_plan_of_a_change_counts_each_job_for_the_user_that_it_will_have(team):
    team.git("checkout", "-b", "change")
    team.commit("first", {"mine.yaml": job("mine", 4, priority="low")}).commit(
        "second", {"other.yaml": job("other", 4)}
    )
    team.git("checkout", "main")
    team.commit("first", {"earlier.yaml": job("earlier", 4)})
    rows = team.run("plan", "--ref", "change", "--base", "main").jobs
    assert {name: (row["user"], row["action"]) for name, row in rows.items()} == {
        "mine": ("first", "wait"),
        "other": ("second", "start"),
    }


def test_the_last_author_of_the_file_stands_in_if_the_history_cannot_be_read(team, monkeypatch):
    def fail(*_):
        raise ReconcilerError("an object is missing")

    monkeypatch.setattr(History, "content", fail)
    team.commit("first", {"one.yaml": job("one")}).commit("second", {"one.yaml": job("one", 2)})
    assert team.recorded() == {"one": "second"}


def test_a_submodule_that_had_a_files_name_is_not_read(team):
    team.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},one.yaml")
    team.git("commit", "--message", "Add a submodule")
    team.commit("first", {"one.yaml": job("one")}).commit("second", {"one.yaml": job("one", 2)})
    assert team.recorded() == {"one": "first"}


def test_an_authors_name_is_cut_to_size_and_loses_what_does_not_print(team):
    team.commit("Ann\u202e  \x1b[31mOther" + "x" * 500, {"one.yaml": job("one")})
    assert team.users()["one"] == ("Ann [31mOther" + "x" * 500)[:128]
