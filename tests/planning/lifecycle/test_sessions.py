"""How a session ends and is recorded, and what becomes of one whose client is gone."""

from reconciler.cluster.observe.views import workload_view
from reconciler.model import stored
from reconciler.model.attention import concerns
from reconciler.model.objects import BATCH_JOB, OWNER_LABEL
from reconciler.model.phases import Action, Cause, Phase, Reason
from reconciler.model.times import HOUR, MINUTE, format_instant
from reconciler.planning.lifecycle.attempts.outcomes import ending
from reconciler.service.notifications.events import outcome_of
from reconciler.service.publishing.redaction import redact
from reconciler.workloads.registry import adapter_of
from tests.support import site
from tests.support.reservations import reserve
from tests.support.sessions import beat, leave, open_session
from tests.support.world import START, World


def with_session(world=None, name="s", **settings):
    world = world or World().queue("a", max=8, preemptLowerPriority=True)
    open_session(world.api, name, **settings)
    return world.settle()


def attended(world, minutes):
    for _ in range(minutes):
        beat(world.advance(MINUTE).api, "s", world.clock.now)
    return world.settle()


def assert_ended(world, phase, reason):
    """It ran once, nobody is told of a failure, and nothing is left of it."""
    record = world.record("s")
    assert (record.phase, record.reason, len(record.attempts), record.session) == (phase, reason, 1, True)
    assert outcome_of(record) != "failed" and not concerns(world.store.records())
    assert world.workload("s") is None


def stored_snapshot(world):
    context = world.reconciler.decision().context
    return stored.dump(redact(context.snapshot, context.specs, world.store.records()))


def test_a_session_that_is_left_has_succeeded_and_its_gpus_go_to_the_next_job():
    world = attended(with_session().waiting("a", "next", gpus=8), 30)
    assert (world.phase("s"), world.phase("next")) == (Phase.RUNNING, Phase.QUEUED)
    assert world.plan().jobs["ml/s"].session
    leave(world.api, "s")
    world.settle()
    assert_ended(world, Phase.SUCCEEDED, Cause.SESSION_ENDED)
    assert world.record("s").attempts[0].resource_hours[site.GPU] == 4
    assert world.phase("next") is Phase.RUNNING


def test_a_kept_session_ends_at_its_limit_and_has_succeeded():
    world = with_session(keep=True, limit="1h").advance(3 * HOUR)
    assert_ended(world, Phase.SUCCEEDED, Cause.SESSION_ENDED)
    assert world.record("s").attempts[0].end == START + HOUR


def test_the_exit_code_of_a_sessions_container_is_no_failure_and_blames_no_node():
    world = with_session(keep=True, simulate_runtime="5m", simulate_result="failed").advance(HOUR)
    assert_ended(world, Phase.TERMINATED, Cause.SESSION_ENDED)
    assert world.record("s").attempts[0].blame is None


def test_a_session_that_is_given_up_while_it_waits_leaves_no_record():
    world = with_session(World().queue("a", max=8).running("a", "first", gpus=8))
    assert world.record("s").session and world.plan().jobs["ml/s"].session
    leave(world.api, "s")
    assert world.settle().record("s") is None


def test_a_silent_client_has_a_quarter_of_an_hour_to_come_back():
    world = with_session().advance(14 * MINUTE)
    assert f"It is ended at {format_instant(START + 15 * MINUTE)}" in world.record("s").message
    beat(world.api, "s", world.clock.now)
    assert (world.settle().record("s").message, world.record("s").silent_since) == ("", None)
    assert world.advance(15 * MINUTE - 1).phase("s") is Phase.RUNNING
    assert_ended(world.advance(MINUTE), Phase.TERMINATED, Cause.ABANDONED)


def test_a_client_gets_time_to_answer_after_an_outage_that_nobody_saw():
    world = with_session().sleep(HOUR).settle()
    assert attended(world, 5).phase("s") is Phase.RUNNING


def test_a_waiting_session_with_a_silent_client_is_passed_over_and_keeps_its_place():
    world = with_session(World().queue("a", max=8).running("a", "first", gpus=8, runtime="5m"))
    world.advance(1).waiting("a", "later", gpus=8, count=2, runtime="5m").advance(6 * MINUTE)
    assert (world.record("s").reason, world.phase("later-0")) == (Reason.UNATTENDED, Phase.RUNNING)
    assert (attended(world, 5).phase("s"), world.phase("later-1")) == (Phase.RUNNING, Phase.QUEUED)


def test_a_session_that_is_abandoned_while_it_waits_never_starts_and_is_deleted():
    world = with_session(World().queue("a", max=8).running("a", "first", gpus=8, runtime="5m")).advance(15 * MINUTE)
    assert (world.workload("s"), world.record("s")) == (None, None)


def test_a_heartbeat_changes_nothing_that_is_stored():
    world = with_session(with_session(), "waits")
    before = stored_snapshot(world), world.record("s"), world.record("waits")
    beat(attended(world, 2).api, "waits", world.clock.now)
    assert (stored_snapshot(world.settle()), world.record("s"), world.record("waits")) == before


def test_an_evicted_session_is_not_started_again():
    world = with_session(keep=True).advance(HOUR).waiting("a", "urgent", gpus=8, priority="high", runtime="1m")
    assert world.plan().jobs["ml/s"].action is Action.EVICT
    assert_ended(world.advance(HOUR), Phase.TERMINATED, Cause.EVICTED)


def test_a_reservation_ends_a_session_for_good():
    world = with_session(keep=True)
    reserve(world, "work", HOUR, 2 * HOUR, nodes=["n0"])
    assert_ended(world.advance(3 * HOUR), Phase.TERMINATED, Cause.EVICTED)


def test_a_session_that_loses_its_node_is_not_started_on_another():
    world = with_session(World((8, 8)).queue("a", max=8).settle(), keep=True)
    world.nodes.reboot(world.record("s").attempts[0].pods[0].node)
    assert_ended(world.advance(HOUR), Phase.TERMINATED, Cause.DISRUPTED)


def test_the_forecast_does_not_start_an_evicted_session_again():
    world = World().queue("a", max=8, preemptLowerPriority=True).running("a", "first", gpus=8, timeLimit="1h")
    with_session(world, keep=True).advance(1)
    urgent = {"priority": "high", "timeLimit": "1h", "notBefore": format_instant(START + 2 * HOUR)}
    world.waiting("a", "urgent", gpus=8, **urgent).waiting("a", "last", gpus=8, timeLimit="1h")
    expected = world.plan().estimates["ml/last"].start
    assert world.advance(4 * HOUR).record("last").attempts[0].start == expected


def test_a_session_that_is_given_up_for_its_image_has_failed():
    world = World().queue("a", max=8).settle()
    world.nodes.stall("n0")
    leave(with_session(world).advance(10).api, "s")
    record = world.settle().record("s")
    assert (record.phase, record.reason, world.workload("s")) == (Phase.FAILED, "ImagePullBackOff", None)


def test_a_waiting_session_is_not_deleted_for_heartbeats_that_the_watch_has_yet_to_show():
    world = with_session(World().queue("a", max=8).running("a", "first", gpus=8)).advance(15 * MINUTE - 1)
    world.clock.now += 1
    steps = world.plan().steps
    beat(world.api, "s", world.clock.now)
    assert [step.verb for step in steps] == ["delete"]
    world.reconciler.fleet.apply(steps)
    assert world.workload("s") and world.settle().phase("s") is Phase.QUEUED


def test_a_client_gets_time_to_answer_after_an_outage_that_was_seen_late():
    world = World()
    west = world.context("west")
    world.cluster("east").cluster("west", context="west").queue("a", cluster="west")
    open_session(west, "s")
    assert world.advance(4 * MINUTE).record("s").silent_since
    west.down = True
    world.restart().advance(HOUR)
    west.down = False
    assert world.restart().advance(MINUTE).phase("s") is Phase.RUNNING
    assert world.advance(2 * MINUTE).record("s").reason == Cause.ABANDONED


def test_a_job_that_fails_in_the_second_in_which_its_session_is_left_is_no_failure():
    world = with_session()
    manifest, now = world.workload("s"), format_instant(world.clock.now)
    failed = {"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded", "lastTransitionTime": now}
    manifest |= {"metadata": manifest["metadata"] | {"deletionTimestamp": now}, "status": {"conditions": [failed]}}
    manifest["spec"] = manifest["spec"] | {"ttlSecondsAfterFinished": HOUR}
    owner = manifest["metadata"]["labels"][OWNER_LABEL]
    assert ending(workload_view(owner, adapter_of(BATCH_JOB), manifest).workload).phase is Phase.SUCCEEDED
