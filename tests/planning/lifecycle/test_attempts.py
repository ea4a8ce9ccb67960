"""What ends an attempt early, and whether another follows: limits, retries and evictions."""

import pytest

from reconciler.cluster.api import Query
from reconciler.cluster.simulated import kubelet
from reconciler.commands.apply import apply
from reconciler.model.errors import Unreachable
from reconciler.model.objects import BATCH_JOB, JOB_LABEL, POD, STAMP_ANNOTATION, ref_of
from reconciler.model.phases import Cause, Phase
from reconciler.model.times import DAY, HOUR, MINUTE
from tests.support.trees import errors, load, native
from tests.support.world import START, World


def reasons(world, name):
    return [attempt.reason for attempt in world.record(name).attempts]


def lent(**job):
    return World().queue("a", min=8).queue("b").running("b", gpus=4, count=2, **job)


def test_a_time_limit_fails_a_job_without_a_retry():
    world = World().queue("a").running("a", "x", timeLimit="1h", retries=3).advance(HOUR - 1)
    assert world.phase("x") is Phase.RUNNING
    assert world.advance(DAY).phase("x") is Phase.FAILED
    assert reasons(world, "x") == [Cause.TIME_LIMIT]


def test_a_limit_raised_while_the_reconciler_was_down_saves_the_job():
    world = World().queue("a").running("a", "x", timeLimit="1h").edit("x", timeLimit="3h").sleep(2 * HOUR).settle()
    assert world.phase("x") is Phase.RUNNING
    assert world.advance(HOUR).phase("x") is Phase.FAILED


def test_a_queues_new_limits_end_no_running_job():
    world = World().queue("a").running("a", "x").running("a", "y", timeLimit="2d")
    world.queue("a", defaultTimeLimit="1h", maxTimeLimit="2h").edit("x", priority="high").waiting("a", "z").advance(DAY)
    assert [world.phase(name) for name in "xyz"] == [Phase.RUNNING, Phase.RUNNING, Phase.FAILED]
    assert world.messages("error") == []


def test_each_run_has_its_retries_across_restarts():
    world = World().queue("a").waiting("a", "x", runtime="1m", fails=True, retries=2).advance(MINUTE)
    assert world.restart().advance(HOUR).phase("x") is Phase.FAILED
    assert world.edit("x", run=2).advance(HOUR).started == [("x", 1)] * 3 + [("x", 2)] * 3


def test_the_third_start_timeout_in_a_row_fails_the_job(monkeypatch):
    def never_starts(pod, node, _):
        return pod | {"spec": pod["spec"] | {"nodeName": node}, "status": {"phase": "Pending"}}

    monkeypatch.setattr(kubelet, "started", never_starts)
    world = World().queue("a", startTimeout="10m").waiting("a", "x", retries=5).advance(DAY)
    assert (world.phase("x"), reasons(world, "x")) == (Phase.FAILED, [Cause.START_TIMEOUT] * 3)
    assert [(attempt.start - START) // MINUTE for attempt in world.record("x").attempts] == [0, 11, 23]


def test_a_job_that_is_not_preemptible_needs_a_guarantee_and_is_never_evicted():
    world = World().queue("a", min=8, preemptLowerPriority=True).queue("b").waiting("b", "never", preemptible=False)
    world.running("a", "safe", gpus=8, preemptible=False).waiting("a", "urgent", priority="high").advance(HOUR)
    assert world.started == [("safe", 1)]
    assert "guarantee" in world.messages("error")[0]


def test_an_eviction_uses_no_retry():
    world = lent(runtime="1h", fails=True, retries=1).waiting("a", "owner", gpus=8, runtime="1m").advance(DAY)
    assert reasons(world, "b-0") == [Cause.EVICTED, "Error", "Error"]
    assert world.record("b-0").attempts[0].evicted_by == "ml/owner"


@pytest.mark.parametrize("writes", range(4))
def test_an_eviction_cut_short_after_any_write_is_completed(writes, monkeypatch):
    world = lent().waiting("a", "owner", gpus=8, runtime="1h")
    left = iter(range(writes))

    def cut(write):
        def limited(*arguments):
            if next(left, None) is None:
                raise Unreachable("the process has ended")
            return write(*arguments)

        return limited

    with monkeypatch.context() as patch:
        patch.setattr(world.api, "patch", cut(world.api.patch))
        patch.setattr(world.api, "delete", cut(world.api.delete))
        assert world.reconciler.reconcile().applied.failures
    assert world.sleep(MINUTE).settle().phase("owner") is Phase.RUNNING
    world.advance(2 * HOUR)
    assert reasons(world, "b-0") == reasons(world, "b-1") == [Cause.EVICTED, ""]


def annotated(**annotations):
    manifest = native()
    manifest["metadata"]["annotations"] = {
        f"reconciler.gitops/{k.replace('_', '-')}": v for k, v in annotations.items()
    }
    return load({"j.yaml": manifest})


def test_a_native_job_states_its_fields_as_annotations():
    specs = annotated(time_limit="2h", retries="2", preemptible="false", topology="x.io/rack", after="p, q")
    job = specs.jobs["a/train"]
    assert (job.time_limit, job.retries, job.preemptible, job.topology.required) == (2 * HOUR, 2, False, "x.io/rack")
    assert [each.name for each in job.after] == ["p", "q"]


@pytest.mark.parametrize(
    "bad", [{"time_limit": "0s"}, {"retries": "-1"}, {"preemptible": "maybe"}, {"topology": "a b"}, {"after": "A!"}]
)
def test_a_bad_annotation_freezes_the_job(bad):
    specs = annotated(**bad)
    assert [each.partition(":")[0] for each in errors(specs)] == ["j.yaml"]
    assert "a/train" in specs.frozen


def test_a_job_that_lost_its_stamp_is_still_not_preemptible():
    world = World().queue("a", min=8, preemptLowerPriority=True).running("a", "safe", gpus=8, preemptible=False)
    world.api.patch(ref_of(BATCH_JOB, world.workload("safe")), {"metadata": {"annotations": {STAMP_ANNOTATION: None}}})
    assert world.waiting("a", "urgent", priority="high").advance(HOUR).started == [("safe", 1)]


def disrupt(world):
    (pod,) = world.api.list(Query(POD, labels=f"{JOB_LABEL}=x")).items
    conditions = [{"type": "DisruptionTarget", "status": "True"}]
    world.api.patch(ref_of(POD, pod), {"status": {"conditions": conditions}})
    return world.settle()


def test_a_job_that_is_disrupted_again_and_again_backs_off_unless_it_ran_for_long():
    world = World().queue("a").running("a", "x")
    assert [disrupt(world).phase("x") for _ in range(3)] == [Phase.RUNNING, Phase.RUNNING, Phase.QUEUED]
    assert disrupt(world.advance(MINUTE)).advance(2 * MINUTE - 1).phase("x") is Phase.QUEUED
    assert disrupt(world.advance(1 + HOUR)).phase("x") is Phase.RUNNING
    assert reasons(world, "x") == [Cause.DISRUPTED] * 5 + [""]


def test_a_job_that_loses_a_pod_keeps_its_room_from_a_queue_with_a_lower_share():
    world = World().queue("a").queue("b").running("a", "x", gpus=8).waiting("b", "other", gpus=8)
    disrupt(world.advance(HOUR))
    assert (world.phase("x"), world.phase("other")) == (Phase.RUNNING, Phase.QUEUED)
    assert "on n0" in world.record("x").attempts[0].message


@pytest.mark.parametrize(
    ("spec", "labels", "notes", "hours"),
    [
        ({}, {}, {}, 1),
        ({"activeDeadlineSeconds": 5 * HOUR}, {}, {}, 5),
        ({}, {"kueue.x-k8s.io/max-exec-time-seconds": str(4 * HOUR)}, {}, 4),
        ({"activeDeadlineSeconds": 5 * HOUR}, {}, {"reconciler.gitops/time-limit": "3h"}, 3),
    ],
)
def test_a_manifests_own_deadline_outranks_its_queues_default(spec, labels, notes, hours):
    manifest = native()
    manifest["spec"] |= spec
    manifest["metadata"]["labels"] |= labels
    manifest["metadata"]["annotations"] = notes | {"reconciler.gitops/simulate-runtime": "1d"}
    (attempt,) = World().queue("a", defaultTimeLimit="1h").write("j", manifest).advance(DAY).record("train").attempts
    assert (attempt.reason, attempt.end - attempt.start) == (Cause.TIME_LIMIT, hours * HOUR)


@pytest.mark.parametrize(("retry_after", "waited"), [(0, 1), (3, 3)])
def test_apply_waits_out_a_cluster_that_fails_for_a_moment(retry_after, waited):
    world, pauses = World().queue("a").settle().waiting("a", "x"), []
    create = world.api.create

    def failing(*arguments, **options):
        if sum(pauses) < 1:
            error = Unreachable("not yet")
            error.retry_after = retry_after
            raise error
        return create(*arguments, **options)

    world.api.create = failing
    assert apply(world.reconciler, pauses.append).failures == []
    assert (world.started, sum(pauses)) == ([("x", 1)], waited)


def with_deadline(hours):
    manifest = native()
    manifest["spec"] |= {"activeDeadlineSeconds": hours * HOUR} if hours else {}
    manifest["metadata"]["annotations"] = {"reconciler.gitops/simulate-runtime": "30d"}
    return manifest


def test_a_queues_longest_limit_cuts_a_deadline_and_says_so():
    world = World().queue("a", maxTimeLimit="2h").write("j", with_deadline(5))
    assert ["before its own deadline" in each for each in world.messages("warning")] == [True]
    assert world.advance(DAY).record("train").attempts[0].end == START + 2 * HOUR


def test_a_deadline_that_is_added_later_does_not_end_a_running_job():
    world = World().queue("a").write("j", with_deadline(None)).advance(DAY).write("j", with_deadline(5))
    assert (world.plan().steps, world.advance(DAY).phase("train")) == ([], Phase.RUNNING)


def test_a_disrupted_job_does_not_pass_one_that_is_ahead_in_its_queue_or_guaranteed():
    for other in ({"queue": "a", "priority": "high"}, {"queue": "b"}):
        world = World().queue("a", minRuntime="12h").queue("b", min=8).running("a", "x", gpus=8)
        disrupt(world.waiting(name="other", gpus=8, **other).advance(HOUR))
        assert (world.phase("x"), world.phase("other")) == (Phase.QUEUED, Phase.RUNNING)


def test_a_disrupted_job_keeps_its_room_from_behind_a_blocked_one():
    world = World().queue("a", max=8, backfill="any").queue("b").running("a", gpus=4).waiting("a", "big", gpus=8)
    world.advance(1).running("a", "x", gpus=4).advance(HOUR).waiting("b", gpus=4).advance(1)
    assert disrupt(world).phase("x") is Phase.RUNNING
