"""`submit --queue Q --image I -- COMMAND` writes a spec, in a folder of that job alone."""

import re
from pathlib import Path

import pytest

from tests.commands.submit.clones import cases, run, spec, submit
from tests.support.repos import git, write_files
from tests.support.site import call, job, native, queue

JOB = "teams/a/train/job.yaml"


def expanded(word, env):
    """A word of a container's command, as the kubelet hands it to the program."""
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda found: "$" if found[1] is None else env.get(found[1], found[0]), word)


def test_the_flags_become_the_spec(lab):
    run("--gpus", "2", "--time", "2h", "--memory", "4Gi", "--", "python", "--version")
    task = {"image": "train:1", "command": ["python", "--version"], "resources": {"nvidia.com/gpu": 2, "memory": "4Gi"}}
    assert lab.spec() == {"queue": "a", "user": "first", "timeLimit": "2h", "tasks": [task]}


def test_arguments_reach_the_program_as_they_were_typed_also_in_an_edit(lab):
    words = [
        "yes",
        "010",
        "3.10",
        "",
        "~",
        "a: b # c",
        "$(HOME)",
        "$$",
        "$$(HOME)",
        "$(echo $$)",
        "${{ x }}",
        "é\n\t\x85'",
    ]
    for command in (["echo", *words], ["printf", *reversed(words)]):
        run("--", *command)
        (manifest,) = call("render", "--format", "json").json["items"]
        reaches = manifest["spec"]["template"]["spec"]["containers"][0]["command"]
        assert [expanded(word, {"HOME": "/root"}) for word in reaches] == command


def test_with_no_name_each_command_is_a_new_job_with_the_text_of_its_time(lab):
    for text in ("echo 1\n", "echo 2\n"):
        Path("Train_v2.sh").write_text(text)
        (job_id,) = run("--file", "Train_v2.sh", "--format", "json", "--", "sh", "./Train_v2.sh", name=None).json[
            "jobs"
        ]
        assert re.fullmatch(r"ml/train-v2-\w{5}", job_id)
        assert lab.text(f"teams/a/{job_id[3:]}/Train_v2.sh") == text
    assert len(lab.paths()) == 6


def test_files_are_copied_but_for_hidden_and_ignored_ones_and_replaced_by_the_next(lab):
    files = {"src/run.sh": "echo\n", "src/.env": "", "src/a.pyc": "", "job.yaml": "lr: 1\n", ".gitignore": "*.pyc\n"}
    write_files(Path(), {**files, "../data/words.txt": "", "../data/.token": ""})
    Path("src/run.sh").chmod(0o755)
    run("--file", "src", "--file", "./job.yaml", "--file", "../data")
    copies = {path.removeprefix("teams/a/train/") for path in lab.paths() - {"queue.yaml", "notes.txt"}}
    assert copies == {"_job.yaml", "job.yaml", "src/run.sh", "data/words.txt"}
    assert lab.remote.git("ls-tree", "main", "teams/a/train/src/run.sh").startswith("100755")
    run("--file", "notes.txt")
    assert {path for path in lab.paths() if "/" in path} == {"teams/a/train/_job.yaml", "teams/a/train/notes.txt"}


def test_an_existing_name_runs_again_and_keeps_what_was_added_by_hand(lab):
    lab.push({JOB: spec().replace("  retries: 0", "  user: First\n  run: 3\n  state: stopped\n  retries: 2")})
    run("--", "python", "new.py")
    task = {"image": "train:1", "command": ["python", "new.py"]}
    assert lab.spec() == {"queue": "a", "priority": "normal", "user": "first", "run": 4, "retries": 2, "tasks": [task]}
    assert "# the team's own" in lab.text(JOB)


def test_a_job_loses_all_of_its_files_only_with_a_yes(lab):
    run("--file", "notes.txt")
    tip = lab.remote.tip("main")
    assert "notes.txt" in run(status=1).err and lab.remote.tip("main") == tip
    run("--yes")
    assert "files" not in lab.spec() and "teams/a/train/notes.txt" not in lab.paths()


def test_a_name_that_only_the_records_know_runs_again(lab):
    lab.push({"teams/a/old.yaml": job("train", user="first", state="stopped", run=2)})
    assert call("apply", lab.remote.url).status == 0
    lab.push({"teams/a/old.yaml": None})
    run()
    assert lab.spec()["run"] == 3


def test_another_users_job_is_replaced_only_with_a_yes(lab):
    tip = lab.push({"teams/a/theirs.yaml": spec()})
    assert "is a job of Tester" in run(status=1).err and lab.remote.tip("main") == tip
    run("--yes", "--file", "notes.txt")
    assert "teams/a/theirs.yaml" not in lab.paths() and (lab.spec()["user"], lab.spec()["run"]) == ("first", 2)


@pytest.mark.parametrize("document", [native("train"), job("train", matrix={"lr": [1, 2]})])
def test_a_job_that_no_command_line_stands_for_is_not_replaced(lab, document):
    lab.push({"teams/a/theirs.yaml": document})
    assert "teams/a/theirs.yaml" in run("--yes", status=1).err


@pytest.mark.parametrize(
    ("paths", "folder"),
    cases(
        [
            (None, "jobs/a/train"),
        ],
        (["/teams/a/"], "teams/a/train"),
        (["shared/*.yaml", "teams/*/jobs/**"], "teams/a/jobs/train"),
        (["teams/a/**/*.yaml"], "teams/a/train"),
        (["teams/a/*.yaml"], None),
    ),
)
def test_the_folder_is_one_that_the_queue_permits(lab, paths, folder):
    lab.push({"queue.yaml": queue(permissions={"paths": paths}) if paths else queue()})
    done = run(status=0 if folder else 1)
    assert f"{folder}/job.yaml" in lab.paths() if folder else "permits no folder" in done.err


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--file", "missing.py"], "missing.py: No such file"),
        (["--file", "large.bin"], "larger than 1 MiB"),
        (["--file", "link"], "symbolic link"),
        (["--file", "notes.txt", "queue.yaml"], "a --file of its own"),
        (["--name", "My Job"], "--name"),
        (["--time", "soon"], "--time"),
        (["--queue", "aa"], 'no queue "aa"'),
        (["--", "echo", "\udcff"], "UTF-8"),
    ],
)
def test_a_wrong_flag_is_named(lab, flags, said):
    Path("large.bin").write_bytes(bytes(2**20 + 1))
    Path("link").symlink_to("notes.txt")
    assert said in run(*flags, status=2).err


def test_a_flag_of_the_command_form_is_refused_beside_a_file(lab):
    assert "--gpus goes with a command" in submit("--gpus", "2", "queue.yaml", status=2).err


def test_a_script_in_the_jobs_own_folder_is_merged_with_a_colleagues_edit(lab, monkeypatch):
    script, text = "teams/a/train/run.sh", spec().replace("  tasks:", "  files: [run.sh, old.txt]\n  tasks:")
    lab.push({JOB: text, script: "one\n\n\ntwo\n", "teams/a/train/old.txt": ""})
    git(".", "pull")
    lab.push({script: "theirs\n\n\ntwo\n"})
    monkeypatch.chdir("teams/a/train")
    Path("run.sh").write_text("one\n\n\nmine\n")
    assert "are removed: teams/a/train/old.txt" in run("--file", "run.sh", "--yes").err
    assert lab.text(script) == "theirs\n\n\nmine\n" == Path("run.sh").read_text()


def test_a_folder_that_is_in_no_repository_has_its_gitignore_too(lab):
    files = {".gitignore": "keys.json\nout/\n", "keys.json": "", "out/log.txt": "", "lib/keys.json": "", "lib/a.py": ""}
    write_files(lab.folder / "project", files)
    run("--file", "../project")
    assert {path for path in lab.paths() if "project" in path} == {"teams/a/train/project/lib/a.py"}
