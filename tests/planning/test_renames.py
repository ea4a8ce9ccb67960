"""A queue under a new name: what follows it there, and what is not a rename."""

from random import Random

import pytest

from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.objects import BATCH_JOB, ELASTIC_QUOTA, Ref
from reconciler.model.phases import Phase, Reason
from reconciler.model.times import DAY, HOUR
from tests.support import site
from tests.support.site import GPU
from tests.support.submissions import batch
from tests.support.world import World

BUDGET = {"period": "month", "hours": {GPU: 4}}
UNREADABLE = "apiVersion: reconciler.gitops/v1\nkind: Queue\nspec: ["


def renamed(world, old, new, **spec):
    return world.remove(old).queue(new, **spec)


@pytest.mark.parametrize("mishap", [lambda w: w.remove("x"), lambda w: w.write("x", "kind: Job\nspec: ["), lambda w: w])
def test_a_renamed_queue_is_charged_for_jobs_that_do_not_name_it(mishap):
    world = World().queue("a", max=2).running("a", "x", gpus=2, runtime="1h")
    mishap(renamed(world, "a", "b", max=2)).waiting("b", "late").advance(HOUR - 1).restart().settle()
    assert (world.phase("x"), world.phase("late")) == (Phase.RUNNING, Phase.QUEUED)
    assert world.advance(1).phase("late") is Phase.RUNNING


def test_a_queue_is_followed_through_several_names_and_back():
    world = World().queue("a", max=2).running("a", "x", gpus=2).remove("x")
    for old, new, formers in (("a", "b", ("a",)), ("b", "c", ("a", "b")), ("c", "a", ("b", "c"))):
        renamed(world, old, new, max=2).waiting(new, "late").settle()
        assert (tuple(world.store.records().queues[new].former), world.phase("late")) == (formers, Phase.QUEUED)


@pytest.mark.parametrize(
    ("queues", "renames"),
    [
        ({"b": {"max": 3}}, {}),
        ({"b": {"max": 2, "namespace": "other"}}, {}),
        ({"b": {"max": 2, "nodeSelector": {"gpu": "new"}}}, {}),
        ({"b": {"max": 2}, "c": {"max": 2}}, {}),
        ({"b": {"max": 2}, "c": {"max": 3}}, {"a": "b"}),
    ],
)
def test_a_new_queue_continues_an_old_one_only_if_it_alone_is_like_it(queues, renames):
    world = World().queue("a", max=2).settle().remove("a")
    for name, spec in queues.items():
        world.queue(name, **spec)
    assert world.settle().store.records().renames() == renames


def test_its_jobs_or_its_children_show_a_rename_that_also_changes_the_quota():
    world = World().queue("org", max=4).queue("a", parent="org", max=2).queue("b", parent="org").running("a", "x")
    renamed(renamed(world, "org", "firm", max=5), "a", "c", parent="firm", max=3).edit("b", parent="firm")
    assert world.edit("x", queue="c").settle().store.records().renames() == {"a": "c", "org": "firm"}


def spent_out():
    world = World().queue("a", budget=BUDGET).waiting("a", "done", runtime="4h", timeLimit="4h")
    return world.advance(DAY).remove("done").settle()


def may_start(world, queue):
    return world.waiting(queue, "next", timeLimit="4h").settle().record("next").reason != Reason.BUDGET_EXCEEDED


@pytest.mark.parametrize("mishap", [lambda w: w.write("a", UNREADABLE), lambda w: w.remove("a")])
def test_a_queue_that_comes_back_beside_its_like_has_its_own_spending(mishap):
    world = mishap(spent_out()).queue("b", budget=BUDGET).settle().queue("a", budget=BUDGET).settle()
    assert (may_start(world, "a"), may_start(world, "b")) == (False, True)


def test_a_rename_out_of_a_file_with_an_unrelated_slip_keeps_the_spending():
    world = spent_out().write("a", site.queue("other", wieght=2)).queue("b", budget=BUDGET)
    assert not may_start(world, "b")


@pytest.mark.parametrize("when", ["before", "after"])
def test_the_old_name_starts_nothing_beside_a_file_that_cannot_be_read(when):
    world = World().queue("a", max=2).running("a", "x", gpus=2).waiting("a", "behind", gpus=2).settle()
    if when == "before":
        world.write("theirs", UNREADABLE).settle()
    renamed(world, "a", "b", max=2).settle().write("theirs", UNREADABLE).advance(HOUR).restart().settle()
    assert world.started == [("x", 1)]


def test_another_teams_slip_keeps_no_removed_queue_open():
    world = World().queue("a", max=2).queue("theirs", wieght=2).settle().remove("a").settle()
    assert world.waiting("a", "new").settle().started == []


@pytest.mark.parametrize("suspended", [True, False])
def test_a_job_from_outside_git_follows_a_rename(suspended):
    world = World().queue("a", max=2).running("a", "x", gpus=2, runtime="1h")
    SimulatedApi.create(world.api, BATCH_JOB, batch("sub", gpus=2, suspend=suspended, simulate_runtime="1d"))
    renamed(world.advance(1), "a", "b", max=2).edit("x", queue="b").waiting("b", "late").advance(2 * HOUR)
    assert (world.workload("sub")["spec"]["suspend"], world.phase("late")) == (False, Phase.QUEUED)


def test_an_elastic_quota_counts_a_renamed_queue_once():
    spec = {"backend": "elastic-quota", "min": 2, "max": 4}
    world = renamed(World().queue("a", **spec).finished("a", "x"), "a", "b", **spec).settle()
    assert world.api.get(Ref(ELASTIC_QUOTA, "ml", "reconciler"))["spec"]["max"][GPU] == "4"


@pytest.mark.parametrize(("file", "text"), [(".reconciler", "nonsense: ["), ("other", UNREADABLE)])
def test_a_rename_survives_a_file_that_cannot_be_read(file, text):
    world = World().queue("a", max=2).running("a", "x", gpus=2).remove("x")
    renamed(world, "a", "b", max=2).waiting("b", "late").settle().write(file, text).settle().remove(file).settle()
    assert (world.phase("late"), world.store.records().renames()) == (Phase.QUEUED, {"a": "b"})


def test_a_queue_that_is_added_after_another_was_removed_does_not_take_its_jobs():
    world = World().queue("a", max=8).queue("other").running("a", "x", gpus=8).remove("a", "x").advance(DAY)
    world.queue("b", max=8, preemptLowerPriority=True).waiting("b", "urgent", priority="high").advance(HOUR)
    assert world.phase("x") is Phase.RUNNING


def test_a_renamed_parent_still_bounds_the_job_of_a_removed_child():
    world = World().queue("org", max=2).queue("a", parent="org").queue("b", parent="org").running("a", "x", gpus=2)
    world.remove("a", "x").waiting("b", "late").settle()
    assert renamed(world, "org", "firm", max=2).edit("b", parent="firm").settle().phase("late") is Phase.QUEUED


@pytest.mark.parametrize("seed", range(8))
def test_no_series_of_renames_exceeds_the_max_or_miscounts_the_spending(seed):
    dice, name, spec = Random(seed), "a", {"max": 4, "budget": BUDGET | {"hours": {GPU: 900}}}
    world = World().queue(name, **spec).settle()
    for step in range(25):
        jobs = [file.removesuffix(".yaml") for file in world.files if file.startswith("j")]
        match dice.choice(["job", "job", "rename", "remove", "wait", "restart"]):
            case "job":
                world.waiting(name, f"j{step}", dice.randint(1, 3), runtime=f"{dice.randint(1, 3)}h", timeLimit="4h")
            case "rename":
                renamed(world, name, name := dice.choice(sorted(set("abc") - {name})), **spec)
                for job in dice.sample(jobs, len(jobs) * 2 // 3):
                    world.edit(job, queue=name)
            case "remove":
                world.remove(*jobs[:1])
            case "wait":
                world.advance(HOUR)
            case "restart":
                world.restart()
        queues = world.settle().store.records().queues.values()
        attempts = [each for number in range(25) if (job := world.record(f"j{number}")) for each in job.attempts]
        uses = [use for queue in queues for use in (queue.past, *queue.former.values()) if use.spent]
        assert sum(each.requests[GPU] for each in attempts if each.end is None) <= 4000
        assert sum(use.spent["month"].amounts[GPU] for use in uses) == sum(
            each.requests[GPU] * (each.end - each.start) for each in attempts if each.end
        )
    assert len(set(world.started)) == len(world.started) > 0


@pytest.mark.parametrize("file", ["a", "b"])
@pytest.mark.parametrize("slip", [{"wieght": 2}, {"budget": "4h"}, {"parent": "nowhere"}, {"namespace": "No Good"}])
def test_a_rename_with_an_error_keeps_the_spending_until_it_is_fixed(file, slip):
    world = spent_out().remove("a").write(file, site.queue("b", **{"budget": BUDGET, **slip}))
    world.advance(DAY).restart().settle().write(file, site.queue("b", budget=BUDGET))
    assert (may_start(world, "b"), world.store.records().renames()) == (False, {"a": "b"})


def test_a_parent_that_is_renamed_with_an_error_still_bounds_its_children():
    world = World().queue("org", max=2).queue("a", parent="org").settle()
    renamed(world, "org", "firm", max=2, wieght=2).edit("a", parent="firm").advance(HOUR)
    assert len(world.waiting("a", count=3).settle().started) == 2


def test_a_removed_queue_goes_once_the_queue_that_it_was_frozen_for_proves_to_be_another():
    world = World().queue("a", max=2).settle().remove("a").queue("b", namespace="other", wieght=2).settle()
    assert world.store.records().queues.keys() == {"a"}
    assert world.queue("b", namespace="other").settle().store.records().queues.keys() == {"b"}


def test_a_job_from_outside_git_keeps_waiting_through_a_rename_with_an_error():
    world = World().queue("a", max=2).running("a", "x", gpus=2, runtime="1h")
    SimulatedApi.create(world.api, BATCH_JOB, batch("sub", gpus=2, suspend=True, simulate_runtime="1d"))
    renamed(world.advance(1), "a", "b", max=2, wieght=2).advance(2 * HOUR)
    assert world.phase("sub") is Phase.QUEUED
    assert world.queue("b", max=2).advance(60).workload("sub")["spec"]["suspend"] is False
