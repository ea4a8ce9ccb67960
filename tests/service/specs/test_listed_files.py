"""A change of a listed file alone is an edit of its job, wherever specs are cached, merged or read from the past."""

import pytest

from reconciler.commands.plan.proposal import Proposal
from reconciler.git.plumbing.objects import Objects
from reconciler.model.objects import CONFIG_MAP, Ref
from reconciler.model.phases import Phase
from reconciler.model.records import Records
from reconciler.model.times import HOUR, MINUTE
from reconciler.service.specs.source import Source
from tests.support.repos import git, write_files
from tests.support.site import call, job, queue
from tests.support.world import World

SCRIPT = "one\n2\n3\n4\nfive\n"
FILES = {"q.yaml": queue(), "t/job.yaml": job("train", files=["a.py", "conf"]), "t/a.py": SCRIPT, "t/conf/b": "b"}


def content(source):
    source.refresh()
    specs = source.specs(Records())
    return specs.jobs["ml/train"].renderings[0].files.files.content.decode() if specs.jobs else str(specs.diagnostics)


@pytest.mark.parametrize("commits_only", [False, True])
@pytest.mark.parametrize("folder", ["", "specs/"])
def test_a_source_notices_each_change_of_a_listed_file(remote, folder, commits_only):
    remote.commit({folder + path: each for path, each in FILES.items()})
    source = Source(str(remote.work / folder), commits_only=commits_only)
    assert "five" in content(source) and not source.refresh()
    steps = [("a.py", "edited", "edited"), ("conf/c", "new", "new"), ("a.py", None, "not exist"), ("a.py", "x1", "x1")]
    for path, text, expected in steps:
        files = {f"{folder}t/{path}": text}
        remote.commit(files) if commits_only else write_files(remote.work, files)
        assert expected in content(source)
    source.close()


def test_a_commit_costs_no_read_of_files_that_it_leaves_alone_or_that_no_job_lists(remote, monkeypatch):
    remote.commit(FILES | {"t/unlisted.py": "unlisted"})
    source, read, original = Source(str(remote.work), commits_only=True), [], Objects.read

    def noting(self, ids):
        contents = list(original(self, ids))
        read.extend(contents)
        return iter(contents)

    monkeypatch.setattr(Objects, "read", noting)
    content(source)
    rendered = source.specs(Records()).jobs["ml/train"]
    remote.commit({"t/unlisted.py": "unlisted too"})
    content(source)
    assert source.specs(Records()).jobs["ml/train"] is rendered
    assert read.count(SCRIPT.encode()) == 1 and not any(each.startswith(b"unlisted") for each in read)
    source.close()


def test_a_proposal_has_the_files_as_the_merge_would_leave_them(remote):
    remote.commit(FILES)
    git(remote.work, "branch", "change")
    remote.commit({"t/a.py": SCRIPT.replace("one", "theirs"), "t/conf/c": "added"})
    git(remote.work, "checkout", "change")
    write_files(remote.work, {"t/a.py": SCRIPT.replace("five", "ours"), "t/conf/b": None, "t/conf/d": "new"})
    source = Proposal(str(remote.work), None, "origin/main")
    merged = content(source)
    assert all(word in merged for word in ("theirs", "ours", "added", "new")) and "conf_b" not in merged
    write_files(remote.work, {"t/a.py": SCRIPT.replace("one", "ours")})
    assert "changed by the base too" in content(source)
    source.close()


def test_a_plan_shows_the_job_as_changed_and_nothing_of_its_files(remote, tmp_path):
    remote.commit(FILES)
    write_files(remote.work, {"t/a.py": "hunter2"})
    (tmp_path / "state.json").write_text('{"apiVersion": "v1", "kind": "List", "items": []}')
    for form in ("text", "markdown", "json"):
        done = call("plan", remote.work, "--base", "main", "--state", tmp_path / "state.json", "--format", form)
        assert "ml/train" in done.out and "hunter2" not in done.out + done.err
    assert done.jobs["train"]["change"] == "changed"


def script_of(world, name="train"):
    (volume,) = world.workload(name)["spec"]["template"]["spec"]["volumes"]
    return world.api.get(Ref(CONFIG_MAP, "ml", volume["configMap"]["name"]))["data"]["a.py"]


@pytest.mark.parametrize("spec", [{"fails": True, "retries": 1}, {"timeLimit": "6m", "resume": {"totalTime": "1d"}}])
def test_a_run_keeps_its_files_for_a_further_attempt_and_the_next_run_takes_the_edit(spec):
    world = World().queue("a")
    world.files["a.py"] = "old"
    world.running("a", "train", runtime="10m", files=["a.py"], **spec)
    world.files["a.py"] = "new"
    world.restart().advance(11 * MINUTE if "retries" in spec else 8 * MINUTE)
    assert (len(world.record("train").attempts), script_of(world)) == (2, "old")
    assert script_of(world.edit("train", run=2).advance(2 * MINUTE)) == "new"
    assert "new" not in repr(world.record("train"))


def test_a_missing_file_stops_no_running_job():
    world = World().queue("a")
    world.files["a.py"] = "old"
    world.running("a", "train", runtime="10m", files=["a.py"])
    del world.files["a.py"]
    assert world.advance(MINUTE).phase("train") is Phase.RUNNING and len(world.messages("error")) == 1
    assert world.advance(HOUR).phase("train") is Phase.SUCCEEDED


@pytest.mark.parametrize("damage", ["", "404: Not Found", "kind: ["])
def test_listing_a_damaged_spec_does_not_remove_its_job(damage):
    world = World().queue("a", onRemove="stop").running("a", "train")
    world.write("train", damage).waiting("a", "other", files=["train.yaml"]).advance(10 * MINUTE)
    assert (world.phase("train"), world.started) == (Phase.RUNNING, [("train", 1)])


def test_each_time_of_a_schedule_gets_the_files_of_its_day():
    world = World().queue("a")
    world.files["a.py"] = "old"
    world.waiting("a", "tick", runtime="20m", files=["a.py"], schedule={"cron": "0 * * * *"}).advance(HOUR)
    assert script_of(world, world.started[-1][0]) == "old"
    world.files["a.py"] = "new"
    assert script_of(world.advance(HOUR), world.started[-1][0]) == "new"
