"""What every command that edits does with the user's clone and the remote, shown with `submit`."""

import io
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.commands.submit.clones import IN_FULL, QUEUE, Lab, cases, hook, run, spec, state_of, submit
from tests.support.repos import git, write_files
from tests.support.site import call, cli, job, queue, scripted

JOB = "teams/a/train/job.yaml"
ONE_CPU = {"resources": {"cpu": 1}}


def work_in_progress():
    """Leave a stash, a staged file, an edited one and an untracked one in the working folder."""
    write_files(Path(), {"notes.txt": "stashed\n"})
    git(".", "stash")
    write_files(Path(), {"staged.txt": "staged\n", "notes.txt": "edited\n", "untracked.txt": "new\n"})
    git(".", "add", "staged.txt")


def test_only_the_change_is_committed_by_its_user_and_the_clone_follows_around_other_work(lab):
    work_in_progress()
    before = git(".", "status", "--short"), git(".", "stash", "list")
    lab.push({"teams/a/broken.yaml": spec("broken").replace("retries", "retrys")})
    done = run()
    assert lab.remote.git("show", "--name-only", "--format=%an %cn %s", "main").split("\n\n") == [
        "first first Submit ml/train",
        JOB,
    ]
    assert git(".", "rev-parse", "HEAD") == lab.remote.tip("main") and Path(JOB).exists()
    assert (git(".", "status", "--short"), git(".", "stash", "list")) == before
    assert "retrys" not in done.err and "pull" not in done.err


@pytest.mark.parametrize("obstacle", cases(["edit", "ignored", "unpushed"], "branch", "detached", "locked"))
def test_a_clone_that_cannot_follow_stays_as_it_is_and_is_told_to_pull(lab, obstacle):
    lab.push({"notes.txt": "two\n", "data.bin": "theirs"})
    write_files(Path(), {"teams/a/mine.yaml": spec("mine")})
    {
        "edit": lambda: write_files(Path(), {"notes.txt": "mine\n"}),
        "ignored": lambda: write_files(Path(), {".git/info/exclude": "*.bin\n", "data.bin": "mine"}),
        "unpushed": lambda: git(".", "commit", "--allow-empty", "--message", "Not for others"),
        "branch": lambda: git(".", "switch", "--create", "other"),
        "detached": lambda: git(".", "switch", "--detach"),
        "locked": Path(".git/index.lock").touch,
    }[obstacle]()
    before = state_of()
    assert "git pull" in submit("teams/a/mine.yaml").err
    assert state_of() == before
    assert lab.remote.subjects("main") == ["Submit ml/mine", "Change the specs", "Change the specs"]


@pytest.mark.parametrize(
    "failure", cases(["invalid", "interrupted", "dry run"], "pre-push", "commit-msg", "refused", "down")
)
def test_a_command_that_pushes_nothing_changes_nothing(lab, failure, monkeypatch):
    work_in_progress()
    write_files(Path(), {JOB: spec().replace("retries", "retrys") if failure == "invalid" else spec()})
    before, tip = state_of(), lab.remote.tip("main")
    if failure in ("pre-push", "commit-msg"):
        hook(Path(".git"), failure, "echo not today >&2; exit 1")
    elif failure == "refused":
        hook(lab.remote.path, "pre-receive", "echo not today >&2; exit 1")
    elif failure == "down":
        git(".", "remote", "set-url", "origin", lab.folder / "nowhere")
    elif failure == "interrupted":

        def interrupt(*_):
            raise KeyboardInterrupt

        monkeypatch.setattr("reconciler.git.editing.branch.DefaultBranch._send", interrupt)
    done = call("submit", JOB, *(["--dry-run"] if failure == "dry run" else []))
    assert (done.status == 0) == (failure == "dry run")
    assert state_of() == before and lab.remote.git("for-each-ref", "--format=%(objectname)") == tip
    said = {"invalid": f"{JOB}:9: error", "down": "nowhere", "interrupted": "may have arrived", "dry run": "+kind: Job"}
    assert said.get(failure, "not today") in done.out + done.err


@pytest.mark.parametrize("evidence", cases([{}], {"ml/.reconciler.yaml": "statusBranch: records\n"}))
def test_specs_in_a_sub_folder_are_found_from_any_folder(tmp_path, monkeypatch, evidence):
    lab = Lab(tmp_path)
    lab.remote.commit({"ml/queues/a.yaml": QUEUE, "src/model.py": "", **evidence})
    clone = lab.clone("first")
    for number, folder in enumerate(cases(["src"], "", "ml/queues")):
        monkeypatch.chdir(clone / folder)
        run(name=f"j{number}")
        assert f"ml/teams/a/j{number}/job.yaml" in lab.paths()


def test_a_shallow_clone_a_worktree_and_a_url_all_do(lab, monkeypatch):
    lab.push({"notes.txt": "two\n"})
    git(".", "worktree", "add", "../side")
    for name, folder in (("shallow", lab.clone("shallow", "--depth=1")), ("side", lab.folder / "side")):
        monkeypatch.chdir(folder)
        run(name=name)
    write_files(Path.home(), {".gitconfig": "[user]\nname = someone\nemail = someone@example.com\n"})
    run("--repo", lab.remote.url, name="far")
    assert {f"teams/a/{name}/job.yaml" for name in ("shallow", "side", "far")} <= lab.paths()


def test_with_no_remote_the_branch_moves_only_together_with_its_files(lab):
    git(".", "remote", "remove", "origin")
    write_files(Path(), {JOB: spec()})
    submit(JOB)
    assert (git(".", "log", "-1", "--format=%s"), git(".", "status", "--short")) == ("Submit ml/train", "")
    write_files(Path(), {JOB: spec() + "# half done\n"})
    before = state_of()
    assert f"you have changes in {JOB}" in run(status=1).err
    assert state_of() == before


def test_the_commit_is_signed_and_passes_through_the_message_hook(lab):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", lab.folder / "key"], check=True)
    for setting in (("gpg.format", "ssh"), ("user.signingKey", lab.folder / "key"), ("commit.gpgSign", "true")):
        git(".", "config", *setting)
    hook(Path(".git"), "commit-msg", 'printf "\\nTicket: 7\\n" >> "$1"')
    run()
    commit = lab.remote.git("cat-file", "commit", "main")
    assert "BEGIN SSH SIGNATURE" in commit and commit.endswith("Ticket: 7")


def test_a_user_whom_git_does_not_know_is_told_what_to_set(lab):
    git(".", "config", "--remove-section", "user")
    git(".", "config", "user.useConfigOnly", "true")
    assert "user.name" in run(status=2).err


def test_a_lost_race_makes_the_change_again_on_the_new_tip(lab):
    run()
    lab.push({})
    write_files(lab.remote.work, {JOB: lab.text(JOB).replace("user: first", "user: first\n  run: 5")})
    git(lab.remote.work, "commit", "--all", "--message", "Come first")
    hook(Path(".git"), "pre-push", f'rm "$0"; env -u GIT_DIR git -C {lab.remote.work} push --quiet origin main')
    run()
    assert lab.remote.subjects("main")[:2] == ["Submit ml/train as run 6", "Come first"]


@pytest.mark.parametrize("arrives", cases([True], False))
def test_a_push_whose_connection_breaks_raises_the_run_once(lab, arrives):
    run()
    hook(lab.remote.path, "post-receive" if arrives else "pre-receive", 'rm "$0"; kill -9 $PPID')
    run()
    assert lab.spec()["run"] == 2 and len(lab.remote.subjects("main")) == 3


class _Keyboard(io.StringIO):
    def isatty(self):
        return True


def test_a_running_job_is_ended_only_with_a_yes(lab, monkeypatch):
    lab.push({JOB: spec().replace("  retries", "  user: first\n  retries")})
    assert call("apply", lab.remote.url).status == 0
    tip = lab.remote.tip("main")
    done = run(status=1)
    assert "ml/train is running" in done.err and "--yes" in done.err
    monkeypatch.setattr("sys.stdin", _Keyboard("\ny\n"))
    run(status=1)
    assert lab.remote.tip("main") == tip
    run()
    assert lab.spec()["run"] == 2


def test_evicting_another_job_needs_a_yes_too(lab):
    lab.push(
        {
            "queue.yaml": queue(max={"cpu": 1}, preemptLowerPriority=True),
            "low.yaml": job("low", task=ONE_CPU, metadata=scripted("1h"), priority="low"),
        }
    )
    assert call("apply", lab.remote.url).status == 0
    write_files(Path(), {"high.yaml": job("high", task=ONE_CPU, priority="high")})
    assert "ml/low is running, and would be evicted" in submit("high.yaml", status=1).err
    submit("high.yaml", "--yes")


def test_users_who_submit_at_once_all_get_in(lab):
    def submit_as(user):
        flags = ("--queue", "a", "--image", "train:1", "--name", user, "--file", "run.sh")
        return cli("submit", *flags, "--", "sh", "run.sh", cwd=lab.folder / user)

    users = [f"user{number}" for number in range(20 if IN_FULL else 2)]
    for user in users:
        write_files(lab.clone(user), {"run.sh": f"echo {user}\n"})
    with ThreadPoolExecutor(len(users)) as pool:
        assert [done for done in pool.map(submit_as, users) if done.status] == []
    assert [lab.text(f"teams/a/{user}/run.sh") for user in users] == [f"echo {user}\n" for user in users]
    history = lab.remote.git("log", "--format=%an %s", "main").splitlines()[:-1]
    assert sorted(history) == sorted(f"{user} Submit ml/{user}" for user in users)


@pytest.mark.parametrize("ignored", ["teams/a/train", f"{JOB}/kept.txt"])
def test_an_ignored_file_does_not_give_way_to_a_folder_nor_the_reverse(lab, ignored):
    write_files(Path(), {".git/info/exclude": "train\n", ignored: "mine"})
    before = state_of()
    err = run().err
    assert state_of() == before and "is in the way" in err
