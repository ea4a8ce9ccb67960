"""What a change does, apart from what would happen anyway."""

import copy

from reconciler.analysis.diff import Side, compare, whole
from reconciler.analysis.forecast import forecast
from reconciler.model.phases import Action
from reconciler.model.views import FieldChange
from reconciler.reports.review.terminal import review_text
from tests.support.site import GPU
from tests.support.world import START, World

GPU_HOUR = 1000 * 3600


def side(world):
    decision = world.reconciler.decision()
    return Side.of(decision, forecast(decision))


def review(world, change):
    base, before = side(world), copy.deepcopy(world.files)
    change(world)
    touched = {file for file in before.keys() | world.files.keys() if before.get(file) != world.files.get(file)}
    return compare(side(world), base, touched)


def fates(result):
    return [(job.row.id.removeprefix("ml/"), job.change, job.row.action) for job in result.jobs]


def test_what_would_happen_anyway_is_left_out():
    world = World().queue("a").running("a", "old").waiting("a", "pending")
    assert fates(review(world, lambda w: w.waiting("a", "new"))) == [("new", "added", Action.START)]
    assert not review(world, lambda w: w).pending
    assert len(whole(side(world)).jobs) == 3


def test_an_eviction_comes_first_with_the_hours_lost_and_the_new_job_with_its_cost():
    world = World().queue("a", min=8).queue("b").running("b", "victim", gpus=8).advance(3 * 3600)
    victim, owner = review(world, lambda w: w.waiting("a", "owner", gpus=4, timeLimit="2h")).jobs
    assert (victim.change, victim.row.action, victim.row.other) == ("affected", Action.EVICT, "ml/owner")
    assert (victim.lost[GPU], owner.cost[GPU]) == (24 * GPU_HOUR, 8 * GPU_HOUR)


def test_removing_a_job_tells_running_work_that_stops_from_a_job_that_never_started():
    world = World().queue("a", onRemove="stop").running("a", "busy").advance(3600).waiting("a", "unseen")
    result = review(world, lambda w: w.remove("busy", "unseen"))
    assert fates(result) == [("busy", "removed", Action.STOP), ("unseen", "removed", Action.NONE)]
    assert [job.lost.get(GPU) for job in result.jobs] == [GPU_HOUR, None]


def test_a_job_that_fits_no_node_or_no_quota_can_never_run():
    world = World(nodes=[4, 4]).queue("a", max=8).running("a", "first", gpus=4)
    result = review(world, lambda w: w.waiting("a", "wide", 8).waiting("a", "huge", 9).waiting("a", "x", 4, count=2))
    assert {job.row.id for job in result.jobs if job.never} == {"ml/wide", "ml/huge"}


def test_a_quota_change_shows_its_field_and_whose_start_moves():
    world = World().queue("a", max=8).running("a", "first", gpus=4, timeLimit="2h").waiting("a", "next", gpus=4)
    result = review(world, lambda w: w.queue("a", max=4))
    assert result.queues[0].fields == [FieldChange(f"max.{GPU}", "8", "4")]
    (job,) = result.jobs
    assert (job.change, job.before.action, job.estimate.start) == ("affected", Action.START, START + 7200)


def test_fields_are_spelt_as_in_the_spec_and_pod_defaults_show_no_values():
    def defaults(value):
        return {"metadata": {"annotations": {"token": value}}}

    world = World().queue("a", podDefaults=defaults("old")).settle()
    spec = {"podDefaults": defaults("new"), "keepFinished": {"failed": "1d"}, "permissions": {"allow": ["hostPath"]}}
    assert review(world, lambda w: w.queue("a", **spec)).queues[0].fields == [
        FieldChange("keepFinished.failed", "3d", "1d"),
        FieldChange("permissions.allow", "[]", "[hostPath]"),
        FieldChange("podDefaults", "set", "changed"),
    ]


def test_only_errors_that_the_change_causes_or_touches_count():
    world = World().queue("a").waiting("nowhere", "old").waiting("nowhere", "edited").waiting("a", "big", gpus=8)
    result = review(world, lambda w: w.queue("a", max=4).edit("edited", retries=1))
    assert [each.file for each in result.diagnostics] == ["big.yaml", "edited.yaml"]
    assert [each.file for each in result.inherited] == ["old.yaml"]


def test_a_new_file_may_not_reuse_the_id_of_a_finished_job_with_another_spec():
    def severities(**job):
        world = World().queue("a").finished("a", "done").remove("done").settle()
        return [each.severity for each in review(world, lambda w: w.waiting("a", "done", **job)).diagnostics]

    assert severities(gpus=2) == ["error"]
    assert severities(gpus=2, run=2) == severities(gpus=1) == []


def test_a_renamed_queue_is_one_change_with_only_the_fields_that_differ():
    world = World().queue("a", max=4, weight=2).running("a", "x")
    compared = review(world, lambda w: w.remove("a").queue("b", max=6, weight=2).edit("x", queue="b"))
    for (change,) in (compared.queues, whole(side(world)).queues):
        assert (change.row.queue.name, change.row.action) == ("b", "rename")
        assert change.fields == [FieldChange("name", "a", "b"), FieldChange(f"max.{GPU}", "4", "6")]


def test_a_job_that_can_never_run_fails_the_change_that_adds_it_and_no_other():
    world = World().queue("a")
    (found,) = review(world, lambda w: w.waiting("a", "huge", gpus=9)).diagnostics
    assert (found.file, found.severity) == ("huge.yaml", "error")
    assert review(world.settle(), lambda w: w.waiting("a", "small")).diagnostics == []
    assert review(world, lambda w: w.waiting("a", "later", gpus=9, state="held")).diagnostics == []


def test_a_higher_run_says_how_many_successes_it_repeats():
    world = World().queue("a").waiting("a", "sweep", runtime="1m", matrix={"x": [1, 2, 3]}).advance(60)
    assert "Repeats 3 trials that succeeded" in review_text(review(world, lambda w: w.edit("sweep", run=2)))


def test_archiving_many_finished_jobs_is_one_entry():
    world = World(nodes=[20]).queue("a").finished("a", count=20)
    text = review_text(review(world, lambda w: w.remove(*(f"a-{index}" for index in range(20)))))
    (line,) = [line for line in text.splitlines() if line.startswith("finished")]
    assert "and 18 more" in line
