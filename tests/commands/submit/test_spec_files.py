"""`submit FILE...` merges the user's files with the remote's, and never overwrites a colleague's change."""

from pathlib import Path

import pytest
import yaml

from tests.commands.submit.clones import cases, spec, state_of, submit
from tests.support.repos import git, write_files
from tests.support.site import native

FILE = "teams/a/train.yaml"


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


def test_a_new_job_gets_its_user_and_no_other_change(lab):
    write_files(Path(), {FILE: spec(), "teams/a/native.yaml": yaml.safe_dump(native("plain"))})
    assert submit("teams/a", "--format", "json").json["jobs"] == ["ml/plain", "ml/train"]
    assert lab.text(FILE).replace("  user: first\n", "") == spec() != lab.text(FILE)
    assert "reconciler.gitops/user: first" in lab.text("teams/a/native.yaml")
    assert git(".", "status", "--short") == ""
    assert "Nothing to change" in submit(FILE).out


def test_an_edit_is_merged_with_a_colleagues_and_the_job_stays_theirs(lab):
    lab.push({FILE: spec()})
    git(".", "pull")
    lab.push({FILE: spec().replace("priority: normal", "priority: low")})
    edit(FILE, "train:1", "train:2")
    submit(FILE)
    assert lab.text(FILE) == spec().replace("normal", "low").replace("train:1", "train:2") == Path(FILE).read_text()


@pytest.mark.parametrize(
    ("pulled", "theirs", "cause"),
    [
        (True, spec().replace("train:1", "train:3"), "has changed"),
        (True, None, "has been removed"),
        (False, spec().replace("2h", "3h"), "exists already"),
    ],
)
def test_a_conflict_is_left_to_the_user(lab, pulled, theirs, cause):
    if pulled:
        lab.push({FILE: spec()})
        git(".", "pull")
    tip = lab.push({FILE: theirs})
    write_files(Path(), {FILE: spec().replace("train:1", "train:2")})
    before = state_of()
    assert f"{FILE} {cause}" in submit(FILE, status=1).err
    assert (state_of(), lab.remote.tip("main")) == (before, tip)


def test_a_file_is_submitted_again_and_again_from_a_branch_that_never_pulls(lab):
    git(".", "switch", "--create", "experiment")
    write_files(Path(), {FILE: spec()})
    submit(FILE)
    lab.push({FILE: lab.text(FILE).replace("priority: normal", "priority: low")})
    for old, new in (("train:1", "train:2"), ("train:2", "train:1")):
        edit(FILE, old, new)
        submit(FILE)
        assert lab.spec(FILE)["tasks"][0]["image"] == new
    assert (lab.spec(FILE)["priority"], lab.spec(FILE)["user"]) == ("low", "first")


def test_a_staged_version_that_was_not_submitted_is_kept(lab):
    write_files(Path(), {FILE: spec()})
    git(".", "add", FILE)
    edit(FILE, "train:1", "train:2")
    before = state_of()
    assert "git pull" in submit(FILE).err
    assert state_of() == before


def test_line_ends_that_git_converts_are_converted(lab):
    git(".", "config", "core.autocrlf", "true")
    write_files(Path(), {FILE: spec().replace("\n", "\r\n")})
    submit(FILE)
    assert "i/lf" in git(".", "ls-files", "--eol", FILE) and git(".", "status", "--short") == ""


def test_a_file_from_elsewhere_is_copied_to_a_folder_that_its_queue_permits(lab):
    outside = lab.folder / "train.yaml"
    outside.write_text(spec())
    submit(outside)
    edit(outside, "train:1", "train:2")
    submit(outside)
    assert lab.spec("teams/a/train/train.yaml")["tasks"][0]["image"] == "train:2"


@pytest.mark.parametrize(
    ("path", "text", "status", "said"),
    cases(
        [
            ("teams/b/train.yaml", spec(), 1, "only from teams/a/**"),
        ],
        ("teams/a/.old/train.yaml", spec(), 2, "would not be read"),
        ("teams/a/conf.yaml", "lr: 0.1\n", 2, "declares no job"),
        ("teams/a/train.py", "", 2, "`files`"),
        (FILE, spec().replace("  tasks:", "tasks: ["), 1, f"{FILE}:"),
    ),
)
def test_a_file_that_would_not_run_is_refused(lab, path, text, status, said):
    write_files(Path(), {path: text})
    assert said in submit(path, status=status).err
    assert len(lab.remote.subjects("main")) == 1


def test_listed_files_go_along_with_their_edits_and_deletions(lab):
    files = {"run.sh": "echo 1\n", "conf/a.yaml": "a: 1\n", "conf/b.txt": "b\n"}
    left_out = {"conf/.env": "KEY=1\n", "conf/cache.pyc": "", "other.txt": ""}
    text = spec().replace("  tasks:", "  files: [run.sh, conf/]\n  tasks:")
    write_files(Path("teams/a"), {"train.yaml": text, **files, **left_out, "../../.git/info/exclude": "*.pyc\n"})
    submit(FILE)
    assert lab.paths() == {"queue.yaml", "notes.txt", FILE, *(f"teams/a/{name}" for name in files)}
    lab.push({"teams/a/conf/theirs.txt": "c\n"})
    write_files(Path("teams/a"), {"run.sh": "echo 2\n", "conf/b.txt": None})
    Path("teams/a/conf/a.yaml").chmod(0o755)
    submit(FILE)
    assert lab.text("teams/a/run.sh") == "echo 2\n"
    assert lab.remote.git("ls-tree", "main", "teams/a/conf/a.yaml").startswith("100755")
    assert {path for path in lab.paths() if "conf/" in path} == {"teams/a/conf/a.yaml", "teams/a/conf/theirs.txt"}
    assert git(".", "rev-parse", "HEAD") == lab.remote.tip("main")


def test_a_file_whose_entry_has_a_placeholder_goes_along(lab):
    fields = '  matrix: {size: [small]}\n  files: ["conf/${{ matrix.size }}.txt"]\n  tasks:'
    lab.push({FILE: spec().replace("  tasks:", fields), "teams/a/conf/small.txt": "1\n"})
    git(".", "pull")
    edit("teams/a/conf/small.txt", "1", "2")
    submit(FILE)
    assert lab.text("teams/a/conf/small.txt") == "2\n"


def test_a_secret_beside_a_job_is_not_committed(lab):
    secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: token}\nstringData: {key: hunter2}\n"
    write_files(Path(), {FILE: f"{spec()}---\n{secret}"})
    done = submit(FILE, status=1)
    assert f"{FILE}:15: a Secret" in done.err and "hunter2" not in done.err
    assert FILE not in lab.paths()


@pytest.mark.parametrize("path", [FILE, "../train.yaml"])
def test_a_job_that_was_removed_can_be_submitted_anew(lab, path):
    write_files(Path(), {path: spec()})
    submit(path)
    (place,) = lab.paths() - {"queue.yaml", "notes.txt"}
    lab.push({place: None})
    git(".", "pull")
    write_files(Path(), {path: spec().replace("train:1", "train:2")})
    submit(path)
    assert lab.spec(place)["tasks"][0]["image"] == "train:2"


def test_an_edit_that_was_undone_can_be_submitted_again(lab):
    lab.push({FILE: spec()})
    for _ in range(2):
        git(".", "pull")
        edit(FILE, "train:1", "train:2")
        submit(FILE)
        assert lab.spec(FILE)["tasks"][0]["image"] == "train:2"
        lab.push({FILE: spec()})
