"""`archive` moves what has ended, and changes nothing for any job that stays or that is moved back."""

import json

import pytest

from reconciler.model.objects import JOB_LABEL
from reconciler.model.phases import Phase
from reconciler.model.times import DAY, MINUTE
from tests.support.site import job, queue, scripted
from tests.support.trees import document

IGNORED = "ignore: [/archive/]\n"


def short(name, fails=False, **spec):
    return job(name, metadata=scripted("1s", fails), **spec)


def companion(name, of):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {JOB_LABEL: of}}}


def together(*documents):
    return "\n---\n".join(map(json.dumps, documents)) + "\n"


def archived(world):
    return sorted(path.removeprefix("archive/").removesuffix(".yaml") for path in world.files if "archive/" in path)


def test_old_jobs_go_with_their_companions_and_nothing_runs_when_they_come_back(world):
    world.write(".reconciler", IGNORED).write("t/old", short("old")).write("t/conf", companion("conf", of="old"))
    world.write("sweep", short("sweep", matrix={"x": [1, 2]})).running("a", "long").advance(2 * DAY)
    world.finished("a", "recent")
    started = list(world.started)

    world.command("archive", "--older-than", "1d")
    assert archived(world) == ["sweep", "t/conf", "t/old"]
    assert world.command("archive", "--older-than", "1d", "--format", "json").json["commit"] is None

    for name in archived(world):
        world.move(f"archive/{name}", name)
    assert world.advance(MINUTE).started == started and world.phase("long") is Phase.RUNNING
    assert not world.plan().diagnostics


def test_what_a_job_that_stays_still_needs_stays(world):
    files = {
        "free": short("free"),
        "again": short("again"),
        "needed": short("needed"),
        "held": job("held", state="held", after=["needed"]),
        "shared": together(short("done"), job("long", metadata=scripted("30d"), after=["prepare"])),
        "prepare": short("prepare"),
        "sized": together(short("sized"), document("Size", "small", resources={"cpu": 1})),
        "first": short("first"),
        "confs": together(companion("one", of="first"), companion("two", of="held")),
        "sweep": short("sweep", matrix={"x": [1]}),
        "report": together(short("report", after=["sweep"]), queue("b")),
        "failed": together(short("failed", fails=True), job("later", state="held")),
        "skipped": short("skipped", after=["failed"]),
        "source": short("source"),
        "broken": job("broken", after=["source"], retries="many"),
    }
    for name, content in files.items():
        world.write(name, content)
    world.write(".reconciler", IGNORED).advance(MINUTE).edit("again", run=2)
    done = world.command("archive")
    assert archived(world) == ["free"]
    assert "ml/needed stays: ml/held names it in after" in done.err
    assert world.started[-1] == ("again", 2)


@pytest.mark.parametrize(
    ("settings", "place"),
    [("", "teams/a/.archive"), ("ignore: [archive/]\n", "teams/a/archive")],
    ids=["none ignored", "any ignored"],
)
def test_a_team_archives_within_its_own_paths_and_overwrites_nothing(world, settings, place):
    world.write(".reconciler", f"platformPaths: [/a.yaml, /b.yaml]\n{settings}").queue("b")
    world.queue("a", permissions={"paths": ["teams/a/**"]}).write("teams/a/x/job", short("ours"))
    world.write("theirs", short("theirs", queue="b")).advance(MINUTE)
    world.remote.commit({f"{place}/x/job.yaml": "# An earlier job.\n"})
    world.command("archive", "--queue", "a")
    changed = world.remote.git("show", "--no-renames", "--name-status", "--format=", "main").splitlines()
    assert changed == [f"A\t{place}/2/x/job.yaml", "D\tteams/a/x/job.yaml"]


def test_a_jobs_files_go_with_it_unless_another_job_may_still_list_them(world):
    files = {"t/own.py": "1", "t/lib/a/b.py": "2", "t/shared.py": "3", "t/conf/a/c.yaml": "lr: 1\n"}
    world.files |= files
    world.write(".reconciler", IGNORED).write("t/old", short("old", files=["own.py", "lib/", "shared.py", "conf/"]))
    world.write("t/long", job("long", metadata=scripted("30d"), files=["shared.py"]))
    world.write("t/broken", job("broken", files=["conf/"], retries="many")).advance(MINUTE)
    world.command("archive")
    assert archived(world) == ["t/lib/a/b.py", "t/old", "t/own.py"]
    assert world.phase("long") is Phase.RUNNING and len(world.started) == 2


def test_a_job_whose_queue_is_gone_is_archived_as_its_warning_asks(world):
    world.write(".reconciler", IGNORED).queue("b").finished("b", "old").remove("b").settle()
    assert "Archive it" in world.messages("warning")[0]
    world.command("archive")
    assert archived(world) == ["old"] and not world.plan().diagnostics
