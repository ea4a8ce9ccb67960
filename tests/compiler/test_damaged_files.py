"""A file that stays and loses its specs by accident removes nothing. Every queue here stops removed jobs."""

import re

import pytest
import yaml

from reconciler.model.objects import CLAIM, JOB_LABEL, Ref
from reconciler.model.phases import Cause, Phase
from reconciler.model.times import HOUR
from tests.support import site
from tests.support.site import GPU
from tests.support.trees import document
from tests.support.world import World


def text(*documents):
    return "---\n".join(yaml.safe_dump(each, sort_keys=False) for each in documents)


def job(name, **spec):
    return site.job(name, metadata=site.scripted("30d"), **spec)


def running(*documents):
    return World().queue("a", onRemove="stop").write("jobs", text(*documents)).settle()


def files_in_error(world):
    return {each.file for each in world.plan().diagnostics if each.severity == "error"}


DAMAGE = {
    "empty": lambda _: "",
    "blank": lambda _: "\n\n",
    "only comments": lambda whole: "".join(f"# {line}" for line in whole.splitlines(keepends=True)),
    "only a separator": lambda _: "---\n",
    "a failed download": lambda _: "404: Not Found",
    "an API's error": lambda _: '{"message": "Not Found", "status": "404"}',
    "an HTML page": lambda _: "<!DOCTYPE html>\n<html><body>Sign in</body></html>\n",
    "an LFS pointer": lambda _: "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
    "a diff": lambda whole: "".join(f"+{line}" for line in whole.splitlines(keepends=True)),
    "conflict markers": lambda whole: f"<<<<<<< HEAD\n{whole}=======\n>>>>>>> topic\n",
    "zeros": lambda whole: "\0" * len(whole),
    "its first bytes": lambda whole: whole[:14],
}
each_damage = pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
with_and_without_history = pytest.mark.parametrize("has_history", [True, False])


def damaged(world, name, damage, has_history=True):
    world.write(name, damage(world.files[f"{name}.yaml"]))
    if not has_history:
        world.commits.clear()
        world.restart()
    return world.settle().restart().advance(HOUR)


@each_damage
@with_and_without_history
def test_the_jobs_of_a_damaged_file_are_frozen_until_it_is_restored(damage, has_history):
    world = running(job("train"), job("waits", gpus=8))
    whole = world.files["jobs.yaml"]
    damaged(world, "jobs", damage, has_history)
    assert (world.phase("train"), world.phase("waits")) == (Phase.RUNNING, Phase.QUEUED)
    assert files_in_error(world) == {"jobs.yaml"}
    assert (files_in_error(world.write("jobs", whole).settle()), world.started) == (set(), [("train", 1)])


@pytest.mark.parametrize("last", [job("second"), site.native("second", site.scripted("30d"))], ids=["own", "native"])
@pytest.mark.long
def test_a_cut_at_any_byte_stops_nothing_unless_it_is_the_removal_of_the_last_document(last):
    first = text(job("first"))
    world = running(job("first"), last)
    whole = world.files["jobs.yaml"]
    for length in set(range(len(whole))) - {len(first) - 1, len(first)}:
        plan = world.write("jobs", whole[:length]).plan()
        assert not [row for row in plan.jobs.values() if row.action == "stop"], whole[:length]
        could_be_an_edit = length > len(first) + 4 and (whole[length - 1] == "\n" or not whole[length:].strip())
        is_indentation = length > len(first) + 4 and not whole[:length].rpartition("\n")[2].strip()
        assert could_be_an_edit or is_indentation or files_in_error(world) == {"jobs.yaml"}, whole[:length]


def test_a_cut_within_a_list_of_values_removes_no_trial():
    sweep = job("sweep")
    sweep["spec"]["matrix"] = {"seed": [10, 20, 30]}
    world = damaged(running(sweep), "jobs", lambda whole: whole[: whole.index("20") + 1])
    assert [record.phase for record in world.store.records().live.values()] == [Phase.RUNNING] * 3
    assert "cut short" in world.messages("error")[0]


def cut_within_the_first_of_two():
    return damaged(running(job("first"), job("second")), "jobs", lambda whole: whole[: whole.index("    resources")])


def test_a_cut_stays_an_error_through_further_damage_and_a_rewritten_history():
    world = cut_within_the_first_of_two()
    cut = world.files["jobs.yaml"]
    world.write("jobs", "{").settle().write("jobs", cut).waiting("a", "other").settle().commits.clear()
    assert (world.restart().advance(HOUR).phase("second"), files_in_error(world)) == (Phase.RUNNING, {"jobs.yaml"})


def test_an_edit_that_looks_like_a_cut_is_taken_once_a_comment_ends_the_file():
    world = cut_within_the_first_of_two()
    world.write("jobs", world.files["jobs.yaml"] + "# The end.\n").settle()
    assert (world.record("second").reason, files_in_error(world)) == (Cause.REMOVED, set())


def test_a_job_whose_record_was_lost_in_a_crash_is_frozen_too():
    world = World().queue("a", onRemove="stop").settle().write("jobs", text(job("train")))
    world.reconciler.reconcile()
    world.write("jobs", "").restart().advance(HOUR)
    assert (world.phase("train"), files_in_error(world)) == (Phase.RUNNING, {"jobs.yaml"})


@each_damage
def test_a_file_that_is_damaged_as_it_moves_to_another_folder_removes_nothing(damage):
    world = damaged(running(job("train")).move("jobs", "team/jobs"), "team/jobs", damage)
    assert (world.phase("train"), files_in_error(world)) == (Phase.RUNNING, {"team/jobs.yaml"})


@with_and_without_history
def test_a_damaged_file_that_is_moved_later_still_removes_nothing(has_history):
    world = damaged(running(job("train")), "jobs", DAMAGE["empty"]).move("jobs", "team/jobs")
    damaged(world, "team/jobs", lambda same: same, has_history)
    assert (world.phase("train"), files_in_error(world)) == (Phase.RUNNING, {"team/jobs.yaml"})


def test_a_data_file_of_the_same_name_does_not_keep_a_job_from_being_removed():
    world = running(job("train")).write("configs/jobs", "lr: 0.1\n").settle().remove("jobs").settle()
    assert (world.record("train").reason, files_in_error(world)) == (Cause.REMOVED, set())


def test_a_file_whose_values_are_committed_encrypted_removes_nothing():
    world = World().write("a", text(site.queue())).queue("b").running("a", "train")
    damaged(world, "a", lambda whole: re.sub(r": .+", ": ENC[AES256_GCM,data:AA==]", whole))
    assert (world.waiting("a", "next").settle().phase("next"), files_in_error(world)) == (Phase.RUNNING, {"a.yaml"})


def test_a_file_that_is_overwritten_with_another_removes_nothing():
    world = running(job("train")).running("a", "other")
    world.write("jobs", world.files["other.yaml"]).advance(HOUR)
    assert (world.phase("train"), world.phase("other")) == (Phase.RUNNING, Phase.RUNNING)


NAMESPACE = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml"}}


@with_and_without_history
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([job("x"), job("kept")], text(job("kept"))),
        ([job("kept"), job("x")], text(job("kept"))),
        ([job("kept"), job("x")], text(job("kept")).rstrip()),
        ([job("kept"), job("x")], text(job("kept", priority="high"))),
        ([job("kept"), job("x")], text(job("kept")) + "---\n" + DAMAGE["only comments"](text(job("x")))),
        ([NAMESPACE, job("x")], text(NAMESPACE)),
    ],
)
def test_a_document_that_is_deleted_on_purpose_removes_its_job(before, after, has_history):
    world = damaged(running(*before), "jobs", lambda _: after, has_history)
    assert (world.record("x").reason, files_in_error(world)) == (Cause.REMOVED, set())


@pytest.mark.parametrize("names", [["x", "kept"], ["kept", "x"]])
def test_a_job_can_be_deleted_from_a_file_that_ends_every_document_with_a_separator(names):
    world = World().queue("a", onRemove="stop").write("jobs", text(*map(job, names)) + "---\n").settle()
    world.write("jobs", text(job("kept")) + "---\n").settle()
    assert (world.record("x").reason, files_in_error(world)) == (Cause.REMOVED, set())


def test_deleting_a_damaged_file_removes_its_jobs():
    world = damaged(running(job("train")), "jobs", DAMAGE["empty"]).remove("jobs").settle()
    assert (world.record("train").reason, files_in_error(world)) == (Cause.REMOVED, set())


def test_deleting_a_files_last_line_is_an_edit():
    held = job("train")
    held["spec"]["state"] = "held"
    assert running(held).write("jobs", text(job("train"))).settle().phase("train") is Phase.RUNNING


def test_a_file_that_is_emptied_after_its_job_has_moved_is_no_error():
    world = running(job("train")).write("moved", text(job("train"))).write("jobs", "").settle()
    assert (world.record("train").file, files_in_error(world)) == ("moved.yaml", set())


@each_damage
@with_and_without_history
def test_a_queue_outlasts_damage_to_its_file(damage, has_history):
    world = World().write("a", text(site.queue(gpus=2))).queue("b").running("a", "train")
    damaged(world, "a", damage, has_history).waiting("a", "next").settle()
    assert (world.phase("next"), files_in_error(world)) == (Phase.RUNNING, {"a.yaml"})
    assert world.store.records().queues["a"].spec.max == {GPU: 2000}


@each_damage
def test_a_volume_is_not_deleted_for_damage_to_its_file(damage):
    source = {"nfs": {"server": "files.example", "path": "/data"}}
    world = (
        World()
        .queue("a")
        .write("v", text(document("Volume", "data", source=source, capacity="1Ti", onRemove="delete")))
    )
    world.finished("a", "train", task={"mounts": [{"volume": "data", "path": "/data"}]}).remove("train").settle()
    damaged(world, "v", damage)
    assert (world.api.get(Ref(CLAIM, "ml", "data")) is not None, files_in_error(world)) == (True, {"v.yaml"})


@each_damage
def test_a_cluster_stays_offline_through_damage_to_its_file(damage):
    world = World().queue("a").write("c", text(site.cluster("only", state="offline"))).waiting("a", "train").settle()
    assert (damaged(world, "c", damage).started, files_in_error(world)) == ([], {"c.yaml"})


@each_damage
@with_and_without_history
def test_a_job_does_not_start_without_a_companion_whose_file_is_damaged(damage, has_history):
    metadata = {"name": "settings", "labels": {JOB_LABEL: "train"}}
    companion = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"lr": "1"}}
    world = World().queue("a", state="held").waiting("a", "train").write("map", text(companion)).settle()
    damaged(world, "map", damage, has_history).queue("a").settle()
    assert (world.started, files_in_error(world)) == ([], {"map.yaml"})


@pytest.mark.parametrize(
    "damage",
    [*DAMAGE.values(), lambda whole: whole[:-5], lambda _: "ignore:\n"],
    ids=[*DAMAGE, "in a line", "at a key"],
)
def test_damaged_settings_do_not_bring_archived_jobs_back(damage):
    world = World().queue("a").write(".reconciler", "ignore:\n- /archive/\n").write("archive/old", job("old")).settle()
    assert (damaged(world, ".reconciler", damage).started, files_in_error(world)) == ([], {".reconciler.yaml"})
    assert world.write(".reconciler", "{}\n").settle().started == [("old", 1)]


def test_settings_that_were_always_blank_are_the_defaults():
    world = World().write(".reconciler", "# Nothing is set yet.\n").queue("a").running("a", "train")
    assert world.plan().diagnostics == []
