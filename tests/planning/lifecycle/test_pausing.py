"""A pause ends an attempt and nothing else: the run goes on at its release, once, and on the terms that it had."""

import pytest

from reconciler.analysis.diff import Side, compare
from reconciler.analysis.forecast import forecast
from reconciler.model.objects import MARK_ANNOTATION, POD, Ref, ref_of
from reconciler.model.phases import Action, Cause, Phase, Reason
from reconciler.model.times import DAY, HOUR, MINUTE, format_instant
from reconciler.reports.review.effects import headline
from reconciler.reports.review.markdown import review_markdown
from reconciler.service.notifications.events import happenings
from reconciler.service.records.store import RecordStore
from reconciler.workloads.registry import adapter_for
from tests.support import adoption, kinds
from tests.support.schedules import at, scheduled, started
from tests.support.site import scripted
from tests.support.statuses import exit_pod, pods, set_condition
from tests.support.world import START, World, node

SLOW_TO_STOP = [{"image": "train:1", "podTemplate": {"spec": {"terminationGracePeriodSeconds": 120}}}]


@pytest.fixture
def world():
    return World().queue("a", max=8)


def reasons(world, name="train"):
    return [each.reason or each.outcome for each in world.record(name).attempts]


def pause(world, name="train"):
    return world.edit(name, state="paused").settle()


def release(world, name="train"):
    return world.edit(name, state="active").settle()


def test_a_paused_job_frees_its_quota_and_goes_on_ahead_of_those_that_came_later(world):
    world.running("a", "train", gpus=8).advance(MINUTE).waiting("a", "second", gpus=8, runtime="1h").advance(MINUTE)
    pause(world.waiting("a", "third", gpus=8)).advance(MINUTE)
    assert (world.record("train").reason, world.phase("second")) == (Reason.JOB_PAUSED, Phase.RUNNING)
    release(world.restart()).advance(HOUR)
    assert world.started == [("train", 1), ("second", 1), ("train", 1)]
    assert reasons(world) == [Cause.PAUSED, None] and not world.plan().diagnostics


def test_pauses_use_no_retry_and_bring_no_backoff(world):
    world.running("a", "train", runtime="1h", fails=True, retries=1)
    for _ in range(4):
        assert release(pause(world)).phase("train") is Phase.RUNNING
    assert world.advance(DAY).phase("train") is Phase.FAILED
    assert [each.outcome for each in world.record("train").attempts][4:] == [Phase.FAILED] * 2


def test_the_time_of_a_pause_does_not_count_against_the_total(world):
    world.running("a", "train", timeLimit="2h", resume={"totalTime": "3h"}).advance(90 * MINUTE)
    release(pause(world).advance(DAY))
    assert world.record("train").attempts[-1].time_limit == 90 * MINUTE


def test_a_pause_that_no_pass_has_seen_changes_nothing(world):
    world.running("a", "train").edit("train", state="paused").plan()
    assert reasons(release(world.sleep(HOUR))) == [None]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_job_that_is_released_while_its_pods_stop_starts_when_they_are_gone(world, restarts):
    pause(world.running("a", "train", tasks=SLOW_TO_STOP))
    release(world.restart() if restarts else world).advance(119)
    assert (world.phase("train"), len(world.started)) == (Phase.STOPPING, 1)
    assert world.advance(1).record("train").attempts[1].start == START + 120


def test_a_job_that_is_stopped_while_it_is_paused_ends(world):
    pause(world.running("a", "train", tasks=SLOW_TO_STOP)).edit("train", state="stopped").advance(HOUR)
    assert (release(world).phase("train"), len(world.started)) == (Phase.TERMINATED, 1)


def test_a_job_that_has_not_begun_waits_and_one_that_has_ended_stays_so(world):
    world.finished("a", "done").waiting("a", "train", state="paused")
    assert pause(world, "done").record("train").reason == Reason.JOB_PAUSED
    assert release(release(world), "done").started == [("done", 1), ("train", 1)]


@pytest.mark.parametrize("told_by", ["its pod", "its controller"])
def test_a_job_that_succeeds_between_the_decision_and_the_deletion_does_not_run_again(world, monkeypatch, told_by):
    world.running("a", "train").advance(MINUTE).edit("train", state="paused")
    delete = world.api.delete

    def delete_too_late(ref, *arguments, **options):
        monkeypatch.undo()
        if told_by == "its pod":
            exit_pod(world, pods(world)[0])
            world.clock.now += 1
        else:
            set_condition(world, "train", "Complete")
        return delete(ref, *arguments, **options)

    monkeypatch.setattr(world.api, "delete", delete_too_late)
    release(world.advance(MINUTE)).advance(HOUR)
    assert (world.phase("train"), len(world.started)) == (Phase.SUCCEEDED, 1)


def test_a_program_that_saves_and_exits_with_0_has_not_succeeded(world):
    pause(world.running("a", "train", tasks=SLOW_TO_STOP)).advance(5)
    exit_pod(world, pods(world)[0])
    assert reasons(release(world.advance(2 * MINUTE))) == [Cause.PAUSED, None]


@pytest.mark.long
@pytest.mark.parametrize("kind", kinds.SPECS)
def test_every_kind_saves_on_sigterm_and_goes_on_once(kind):
    roomy = node("n0", 8)
    roomy["status"]["allocatable"]["ephemeral-storage"] = "1Ti"
    manifest = kinds.manifest(kind, scripted("1h")["annotations"])
    adapter = adapter_for(manifest)
    with adapter.editing(manifest) as templates:
        for template in templates:
            template.pod["spec"]["terminationGracePeriodSeconds"] = 120
    world = World([roomy]).queue("a").write(kind, manifest).advance(MINUTE)
    manifest["metadata"]["annotations"]["reconciler.gitops/state"] = "paused"
    for pod in pods(world.settle().advance(5)):
        exit_pod(world, pod)
    assert world.restart().advance(HOUR).record(kind).reason == Reason.JOB_PAUSED
    del manifest["metadata"]["annotations"]["reconciler.gitops/state"]
    assert reasons(world.advance(2 * HOUR), kind) == [Cause.PAUSED, Phase.SUCCEEDED]


def test_an_exit_with_0_after_sigterm_is_no_success_to_a_process_that_did_not_see_the_signal(world):
    """The kubelet deletes a pod again once it has stopped, which moves the deletion to after the pod's end."""
    [pod] = pods(world.running("a", "train", tasks=SLOW_TO_STOP))
    ref = Ref(POD, "ml", pod["metadata"]["name"])
    world.api.patch(ref, {"metadata": {"finalizers": ["example.com/slow"]}})
    exit_pod(pause(world).advance(5), pod)
    again = {"deletionTimestamp": format_instant(world.clock.now + 1), "deletionGracePeriodSeconds": 0}
    world.api.patch(ref, {"metadata": again})
    world.restart().advance(5)
    world.api.patch(ref, {"metadata": {"finalizers": None}})
    assert reasons(release(world.advance(2 * MINUTE))) == [Cause.PAUSED, None]


@pytest.mark.parametrize("lost_a_pod_before", [False, True])
def test_a_work_queue_is_not_done_if_the_pause_cuts_its_last_pod_short(world, lost_a_pod_before):
    """A Job with no `completions` needs one success, and has to wait for its other pods as well."""
    manifest = kinds.manifest("batch", scripted("1d")["annotations"], parallelism=3, backoffLimit=6)
    del manifest["spec"]["completions"]
    world.write("batch", manifest).advance(MINUTE)
    if lost_a_pod_before:
        world.api.delete(ref_of(POD, pods(world)[2]), "Background")
    exit_pod(world.advance(MINUTE), pods(world)[0])
    world.advance(MINUTE)
    manifest["metadata"]["annotations"]["reconciler.gitops/state"] = "paused"
    assert reasons(world.advance(HOUR), "batch") == [Cause.PAUSED]


def test_dependants_wait_and_are_promised_no_start(world):
    world.running("a", "train", runtime="1h", timeLimit="2h")
    world.waiting("a", "report", after=[{"job": "train", "when": "finished"}]).waiting("a", "big", gpus=8).settle()
    estimates = world.edit("train", state="paused").plan().estimates
    assert (estimates["ml/report"].start, estimates["ml/big"].start) == (None, START)
    assert world.remove("big").advance(DAY).record("report").reason == Reason.DEPENDENCY
    assert release(world).advance(HOUR).phase("report") is Phase.RUNNING


@pytest.mark.parametrize(("spec", "loses_work"), [({}, True), ({"resume": {"totalTime": "7d"}}, False)])
def test_a_review_names_the_pause_and_the_work_at_stake(world, spec, loses_work):
    before = world.running("a", "train", **spec).advance(HOUR).reconciler.decision()
    after = world.edit("train", state="paused").reconciler.decision()
    review = compare(*(Side.of(each, forecast(each)) for each in (after, before)), ["train.yaml"])
    text = review_markdown(review)
    assert headline(review).startswith("Jobs: 1 paused.") and "This pauses 1 running job" in text
    assert ("of work at stake" in text) == loses_work


def test_a_job_that_could_not_go_on_is_paused_with_a_warning(world):
    plan = world.running("a", "train", gpus=8).queue("a", max=4).edit("train", state="paused").plan()
    assert plan.jobs["ml/train"].action is Action.STOP
    assert ["once paused, it cannot go on" in each.message for each in plan.diagnostics] == [True]


def test_a_pause_is_no_eviction_and_no_end_to_notify_of(world):
    running = world.running("a", "train").record("train")
    waiting = pause(world).record("train")
    assert happenings(running, waiting) == []
    assert [each.event for each in happenings(waiting, release(world).record("train"))] == ["started"]


def test_an_adopted_job_goes_on_from_its_manifest(world):
    manifest = adoption.exported(adoption.create(world.api, adoption.plain()), state="paused")
    assert world.write("train", manifest).messages("warning")[0].endswith("as its spec says state: paused")
    assert (reasons(world.advance(HOUR)), adoption.live_pods(world.api)) == ([Cause.PAUSED], set())
    del manifest["metadata"]["annotations"]["reconciler.gitops/state"]
    assert (world.advance(MINUTE).phase("train"), world.started) == (Phase.RUNNING, [("train", 1)])


def test_a_paused_schedule_ends_its_time_which_goes_on_before_the_next():
    world = pause(scheduled(overlap="wait").advance(HOUR + MINUTE), "tick").advance(2 * HOUR)
    assert world.record(at("0900")).message.endswith("reconciler release ml/tick")
    assert world.store.records().summary.schedules["ml/tick"].state == "paused"
    assert started(release(world, "tick").advance(30 * MINUTE)) == ["tick-0900", "tick-0900", "tick-1100"]


def lose_the_records(world):
    """Restart with no records, as after an accepted loss. The workloads are all that is left."""
    world.store = RecordStore(None)
    return world.restart().settle()


def test_a_pause_that_is_under_way_outlasts_the_records(world):
    pause(world.running("a", "train", tasks=SLOW_TO_STOP))
    assert MARK_ANNOTATION in world.workload("train")["metadata"]["annotations"]
    assert lose_the_records(world).advance(HOUR).record("train").reason == Reason.JOB_PAUSED
    assert reasons(release(world)) == [Cause.PAUSED, None]


@pytest.mark.parametrize("failed_before", [0, 1])
def test_after_records_are_lost_only_failures_count_against_the_retries(world, failed_before):
    world.running("a", "train", retries=2, timeLimit="1h", resume={"totalTime": "7d"})

    def fail():
        exit_pod(world, pods(world)[0], 1)
        set_condition(world, "train", "Failed")
        return world.advance(MINUTE).phase("train")

    for _ in range(failed_before):
        fail()
    lose_the_records(release(pause(world.advance(2 * HOUR + MINUTE))))
    lose_the_records(release(pause(world)))
    assert [each.number for each in world.record("train").attempts] == [5 + failed_before]
    assert [fail() for _ in range(3 - failed_before)] == [*[Phase.RUNNING] * (2 - failed_before), Phase.FAILED]
