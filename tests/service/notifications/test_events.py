"""Which events are told, to whom, and in what words."""

from dataclasses import replace

import pytest

from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.notifications import Notify
from reconciler.model.objects import BATCH_JOB
from reconciler.model.phases import Phase
from reconciler.model.records import Attempt, Record
from reconciler.reports.notifications import end_message, matrix_summary
from reconciler.service.notifications.events import happenings
from tests.support import site

ALL = ["failed", "succeeded", "started", "evicted"]
CHAT = {"to": ["chat"]}


def test_by_default_a_queues_receivers_hear_of_outcomes_with_the_cause_and_a_command(world):
    world.queue("a", notify=CHAT).finished("a", "good").finished("a", "bad", fails=True, user="first")
    assert world.told() == ["ml/good succeeded", "ml/bad failed"]
    message = world.messages["ml/bad failed"]
    assert "failed with exit code 1" in message.details[0]
    assert message.details[1] == "Queue a, run 1, user first, 1m in 1 attempt"
    assert message.command == "reconciler explain ml/bad"
    assert world.told() == world.restart().settle().told() == []


def test_each_field_comes_from_the_job_or_else_from_the_nearest_queue_that_states_it(world):
    world.queue("top", notify={"to": ["chat", "mail"]}).queue("a", parent="top", notify={"events": "started"})
    world.finished("a", "plain").finished("a", "own", notify={"to": "mail", "events": ["succeeded"]})
    world.finished("a", "quiet", notify={"to": []}).finished("a", "mute", notify={"events": []})
    assert world.told("chat") == ["ml/plain started"]
    assert world.told("mail") == ["ml/plain started", "ml/own succeeded"]


def test_a_queue_can_offer_a_receiver_and_tell_it_only_of_the_jobs_that_ask(world):
    world.queue("a", notify=CHAT | {"events": []}).finished("a", "plain").finished("a", "asks", notify=CHAT)
    assert world.told() == ["ml/asks succeeded"]


def test_turning_it_on_sends_no_history_and_restarts_or_rewrites_nothing(world):
    world.queue("a").finished("a", "old").running("a", "long", runtime="1h")
    old, workload = world.record("old"), world.workload("long")
    world.edit("a", notify=CHAT).edit("old", notify={"events": ALL}).edit("long", notify={"events": ALL}).settle()
    assert (world.told(), world.plan().diagnostics) == ([], [])
    assert (world.record("old"), world.workload("long")) == (old, workload)
    assert world.advance(3600).told() == ["ml/long succeeded"]


def test_a_retry_is_no_failure_and_a_stop_is_none_but_a_deletion_and_a_skip_are(world):
    world.queue("a", notify=CHAT).waiting("a", "flaky", runtime="1m", fails=True, retries=1)
    world.waiting("a", "next", after=["flaky"]).running("a", "stopped").running("a", "deleted")
    assert world.edit("stopped", state="stopped").advance(90).told() == []
    assert world.delete("deleted", "Foreground").settle().told() == ["ml/deleted was stopped"]
    assert world.advance(90).told() == ["ml/flaky failed", "ml/next was skipped"]


def test_an_attempt_that_resumes_is_no_failure_even_if_a_further_run_then_takes_its_place(world):
    world.queue("a", notify=CHAT | {"events": ["failed", "evicted"]})
    world.running("a", "x", timeLimit="1h", resume={"totalTime": "3h"}).advance(3700).edit("x", state="held")
    assert world.advance(3600).edit("x", run=2).settle().record("x").run == 2
    assert (len(world.started), world.told()) == (2, [])


def test_each_time_of_a_schedule_is_told_of_under_one_topic_and_a_skipped_one_is_not(world):
    world.queue("a", notify=CHAT).waiting("a", "x", runtime="90m", schedule={"cron": "30 * * * *"})
    told = world.advance(5 * 3600).told()
    assert told == [f"ml/{name} succeeded" for name, _ in world.started[:2]]
    assert {each.topic for each in world.messages.values()} == {"ml/x"}


def test_an_eviction_names_the_job_that_it_was_for(world):
    world.queue("a", max=1, preemptLowerPriority=True, notify=CHAT | {"events": ["evicted"]})
    world.running("a", "low", priority="low").waiting("a", "high", priority="high").advance(60)
    assert world.told() == ["ml/low was evicted"]
    assert "ml/high" in world.messages["ml/low was evicted"].details[0]


@pytest.mark.parametrize("mishap", [lambda world: world.write("x", "{"), lambda world: world.remove("x")])
def test_a_job_whose_file_is_broken_or_gone_is_told_of_as_it_last_asked(world, mishap):
    world.queue("a", notify={"to": ["chat", "mail"]}).running("a", "x", runtime="1h")
    world.edit("x", notify={"to": ["mail"]}).settle()
    mishap(world).sleep(3600).settle()
    assert (world.told("chat"), world.told("mail")) == ([], ["ml/x succeeded"])


def test_so_is_one_whose_record_was_never_pushed_and_whose_queue_is_unreadable_too(world):
    world.queue("a", notify=CHAT | {"events": ALL}).waiting("a", "x", runtime="1m").reconciler.reconcile()
    world.write("a", "{").write("x", "{").sleep(120).settle()
    assert world.told() == ["ml/x started", "ml/x succeeded"]


def test_a_run_that_ends_and_is_followed_by_another_between_two_pushes_is_told_of(world):
    world.queue("a", notify=CHAT).running("a", "x", runtime="1m", fails=True)
    world.edit("x", run=2).sleep(120).settle()
    assert (world.record("x").run, world.told()) == (2, ["ml/x failed"])
    assert "run 1" in world.messages["ml/x failed"].details[1]


def test_so_is_one_whose_successor_has_even_started():
    first = Attempt(1, 1, "a", 0, end=5, outcome=Phase.FAILED, reason="Error")
    before = Record("ml/x", Phase.RUNNING, 1, "a", 0, attempts=(replace(first, end=None, outcome=None),))
    after = replace(before, run=2, attempts=(first, Attempt(2, 1, "b", 6)))
    assert [(each.event, each.record.run) for each in happenings(before, after)] == [("failed", 1), ("started", 2)]


def test_a_withdrawn_run_does_not_tell_the_old_outcome_again(world):
    assert world.queue("a", notify=CHAT).finished("a", "x").told() == ["ml/x succeeded"]
    assert world.edit("x", run=2, state="held").settle().edit("x", run=1).settle().told() == []


def test_a_pull_request_that_may_show_a_job_as_pending_hears_of_any_end(world):
    notify = {"events": ["started"], "to": ["chat", "pull-request"]}
    world.queue("a", notify=CHAT).running("a", "x", notify=notify).edit("x", state="stopped").advance(60)
    assert world.told() == ["ml/x started"]
    assert world.told("pull-request") == ["ml/x started", "ml/x was stopped"]


@pytest.mark.parametrize("suspend", [True, False])
def test_a_job_from_outside_git_reaches_only_the_receivers_of_its_queue(world, suspend):
    world.queue("a", notify={"to": ["chat", "mail"]}).finished("a", "first", notify={"to": []})
    annotations = site.scripted("1m")["annotations"] | {"reconciler.gitops/notify-to": "chat, other, pull-request"}
    SimulatedApi.create(
        world.api, BATCH_JOB, site.native("x", {"namespace": "ml", "annotations": annotations}, suspend=suspend)
    )
    world.settle().advance(120)
    assert [world.told(each) for each in ("chat", "mail", "other", "pull-request")] == [["ml/x succeeded"], [], [], []]


def sweep(world, **spec):
    task = {"args": ["${{ matrix.rate }}"]}
    return world.waiting("a", "sweep", runtime="1m", matrix={"rate": ["s3cret", "b", "c"]}, task=task, **spec)


def test_a_matrix_gives_one_summary_without_its_values_and_another_after_a_rerun(world):
    sweep(world.queue("a", notify=CHAT | {"events": ALL}), maxParallel=1).advance(150)
    assert world.told() == ["ml/sweep started"]
    assert world.advance(60).told() == ["ml/sweep ended: 3 succeeded"]
    trial = world.started[0][0]
    world.write("sweep", world.files["sweep.yaml"] | {"metadata": {"name": "sweep", **site.scripted("1m", True)}})
    world.edit("sweep", trialRuns={trial: 2}).advance(120)
    assert world.told() == ["ml/sweep started", "ml/sweep ended: 2 succeeded, 1 failed"]
    assert world.messages["ml/sweep ended: 2 succeeded, 1 failed"].details[0].startswith(f"{trial} failed")
    assert "s3cret" not in repr(world.host.files)


@pytest.mark.parametrize("mishap", [lambda world: world.write("sweep", "{"), lambda world: world.remove("sweep")])
def test_the_summary_counts_every_trial_although_the_file_is_broken_or_gone(world, mishap):
    sweep(world.queue("a", notify=CHAT), maxParallel=2).advance(90)
    assert mishap(world).sleep(60).settle().told() == ["ml/sweep ended: 3 succeeded"]


def test_a_matrix_whose_last_waiting_trials_are_dropped_still_gives_its_summary(world):
    sweep(world.queue("a", notify=CHAT), maxParallel=1).advance(30).edit("sweep", state="held").advance(60)
    assert world.remove("sweep").settle().told() == ["ml/sweep ended: 1 succeeded"]


def test_no_summary_is_sent_once_the_matrix_has_asked_for_none(world):
    sweep(world.queue("a", notify=CHAT), maxParallel=1).advance(150)
    assert world.edit("sweep", notify={"to": []}).advance(60).told() == []


def test_a_message_has_the_result_and_a_summary_those_of_the_first_trials():
    attempt = Attempt(1, 1, "a", 0, end=5, result={"val_loss": 0.25})
    record = Record("ml/x", Phase.SUCCEEDED, 1, "a", 0, attempts=(attempt,), notify=Notify())
    assert "Result: val_loss=0.25" in end_message("succeeded", record).details
    trials = [replace(record, id=f"ml/x-{number}") for number in range(12)]
    summary = matrix_summary("ml/x", trials, {each.id: "succeeded" for each in trials}, 0, record)
    assert (summary.details[0], summary.details[10]) == ("x-0 succeeded: val_loss=0.25", "and 2 more")
