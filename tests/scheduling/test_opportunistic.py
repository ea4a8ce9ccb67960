"""`backfill: opportunistic`: who starts so, who evicts such an attempt, and what its owner is told."""

from random import Random

import pytest

from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.objects import BATCH_JOB, STAMP_ANNOTATION, Ref
from reconciler.model.times import HOUR, MINUTE
from reconciler.planning.lifecycle import decide_job
from reconciler.service.records.store import RecordStore
from tests.scheduling.plans import evicted, reason, starts
from tests.scheduling.scenarios import seeds
from tests.support.backfill import blocked
from tests.support.sessions import open_session
from tests.support.submissions import batch
from tests.support.world import START, World, node

RESUMES = {"resume": {"totalTime": "100h"}}


def with_long(world, queue="a", **job):
    return world.running(queue, "long", **{"gpus": 4, "timeLimit": "9h", "runtime": "9h", **job})


def started_at(world, name):
    return [(attempt.start - START) // MINUTE for attempt in world.record(name).attempts]


def with_pods(gpus, **spec):
    return {"tasks": [{"image": "train", "resources": {"nvidia.com/gpu": gpus}, "podTemplate": {"spec": spec}}]}


def test_an_attempt_gives_way_when_the_reservation_is_due_as_the_forecast_says():
    world = with_long(blocked())
    assert world.plan().estimates["ml/big"].start == START + 2 * HOUR
    world.advance(4 * HOUR)
    assert (started_at(world, "big"), started_at(world, "long")) == ([120], [1, 180])
    first, second = world.record("long").attempts
    assert (first.opportunistic, first.evicted_by, second.opportunistic) == (True, "ml/big", False)
    assert first.message == "ml/big needs its place, and the attempt was opportunistic"


def test_one_that_ends_in_time_is_not_evicted():
    world = with_long(blocked(), runtime="1h").advance(3 * HOUR)
    assert (world.phase("long"), started_at(world, "long"), started_at(world, "big")) == ("Succeeded", [1], [120])


def test_a_job_that_delays_nobody_starts_with_its_protection():
    assert not with_long(blocked(), timeLimit="1h").record("long").attempts[0].opportunistic


@pytest.mark.parametrize("reserving", ["safe", "opportunistic"])
@pytest.mark.parametrize("own", ["safe", "opportunistic", "any"])
def test_both_queues_must_be_opportunistic(reserving, own):
    world = blocked(backfill=reserving, priority=1).queue("b", backfill=own).waiting("b", "long", gpus=4)
    assert starts(world) == ({"long"} if reserving == own == "opportunistic" else set())


def test_a_job_that_is_not_preemptible_never_starts_so():
    world = blocked(min=8).waiting("a", "long", gpus=4, timeLimit="9h", preemptible=False)
    assert reason(world, "long") == "Reserved"


def test_a_session_never_starts_so():
    world = blocked()
    open_session(world.api, "s", gpus=4, keep=True)
    assert reason(world.settle(), "s") == "Reserved"


def test_a_job_from_outside_git_starts_so_and_gives_way_once():
    world = blocked()
    SimulatedApi.create(world.api, BATCH_JOB, batch("outside", 4, time_limit="9h", simulate_runtime="9h"))
    assert world.settle().record("outside").is_opportunistic
    world.waiting("a", "brief", gpus=4, timeLimit="10m", runtime="10m").advance(4 * HOUR)
    assert (started_at(world, "outside"), started_at(world, "big")) == ([1, 180], [120])


def test_neither_min_runtime_nor_a_guarantee_protects_the_attempt_from_a_borrower():
    world = with_long(blocked(min=8, minRuntime="5h")).queue("b")
    assert evicted(world.waiting("b", "brief", gpus=2, timeLimit="1h")) == {"long"}


def test_the_attempt_takes_nothing_of_its_queues_guarantee():
    world = with_long(blocked(min=8)).waiting("a", "brief", gpus=4, timeLimit="1h", preemptible=False)
    assert evicted(world) == {"long"}


def test_an_attempt_that_is_set_aside_costs_no_other_job_its_guarantee(monkeypatch, contained):
    def fail_for_long(decision, _policy, _now):
        assert decision.record is None or decision.record.id != "ml/long"
        return decision

    world = with_long(blocked(min=4)).queue("b", min=4).settle()
    monkeypatch.setattr(decide_job, "reconcile_session", fail_for_long)
    assert evicted(world.restart().waiting("b", "brief", gpus=4, timeLimit="1h")) == set()
    assert contained


def test_only_a_job_that_safe_would_start_evicts():
    world = with_long(blocked()).waiting("a", "other", gpus=4, timeLimit="3h")
    assert (starts(world), evicted(world)) == (set(), set())


def test_nobody_is_evicted_for_a_job_that_fits_beside_them_and_then_only_the_latest():
    world = blocked().running("a", "older", gpus=1).advance(MINUTE).running("a", "newer", gpus=1)
    assert evicted(world.waiting("a", "brief", gpus=2, timeLimit="1h")) == set()
    assert evicted(world.waiting("a", "brief", gpus=3, timeLimit="1h")) == {"newer"}


def test_an_attempt_is_evicted_for_its_quota_too():
    world = with_long(blocked(World([8, 8]), max=8)).advance(2 * HOUR)
    assert started_at(world, "big") == [120]


def test_a_job_that_was_itself_evicted_evicts_such_an_attempt():
    small = node("n1", 2)
    small["metadata"]["labels"] = {"size": "small"}
    world = blocked(World([8, small]), preemptLowerPriority=True)
    with_long(world.running("a", "brief", gpus=2, timeLimit="30m", priority="low"))
    world.waiting("a", "urgent", **with_pods(2, nodeSelector={"size": "small"}), priority="high")
    assert world.settle().record("brief").attempts[0].evicted_by == "ml/urgent"
    assert (world.record("long").attempts[0].evicted_by, world.phase("brief")) == ("ml/brief", "Running")


@pytest.mark.parametrize(("job", "again"), [({}, []), (RESUMES, [11])])
def test_only_a_run_that_resumes_starts_so_again_even_after_a_restart(job, again):
    world = with_long(blocked(), **job).waiting("a", "brief", gpus=4, timeLimit="10m", runtime="10m")
    expected = world.plan().estimates["ml/long"].start
    world.settle().restart().advance(HOUR)
    assert started_at(world, "long") == [1, *again]
    assert expected == START + (11 * MINUTE if again else 3 * HOUR)


def test_a_higher_run_may_start_so_again():
    world = with_long(blocked()).waiting("a", "brief", gpus=4, timeLimit="10m", runtime="10m").advance(HOUR)
    assert (reason(world, "long"), starts(world.edit("long", run=2))) == ("Reserved", {"long"})


def without_records(world):
    world.store = RecordStore(None)
    return world.restart().settle()


def test_a_record_that_is_rebuilt_from_its_stamp_knows_both_facts():
    world = without_records(with_long(blocked()))
    assert world.record("long").is_opportunistic
    assert started_at(world.advance(3 * HOUR), "big") == [120]
    (attempt,) = without_records(world).record("long").attempts
    assert (attempt.number, attempt.opportunistic, attempt.gave_way) == (2, False, True)


def test_an_attempt_whose_stamp_is_removed_still_gives_way():
    world = with_long(blocked())
    world.api.patch(Ref(BATCH_JOB, "ml", "long"), {"metadata": {"annotations": {STAMP_ANNOTATION: None}}})
    assert started_at(world.settle().advance(2 * HOUR), "big") == [120]


@pytest.mark.parametrize("grace", [0, 1])
def test_the_shortest_grace_periods_give_the_start_of_the_forecast(grace):
    world = with_long(blocked(), **with_pods(4, terminationGracePeriodSeconds=grace))
    expected = world.plan().estimates["ml/big"].start
    assert world.advance(3 * HOUR).record("big").attempts[0].start == expected == START + 2 * HOUR + grace


def test_the_reserving_job_waits_only_for_the_grace_period():
    world = with_long(blocked(), **with_pods(2, terminationGracePeriodSeconds=300)).advance(2 * HOUR)
    assert world.plan().estimates["ml/big"].start == START + 125 * MINUTE
    assert starts(world.waiting("a", "late", gpus=2)) == set()
    assert started_at(world.advance(HOUR), "big") == [125]


def test_no_job_evicts_if_waiting_for_the_victim_would_make_it_delay_the_reservation():
    world = (
        blocked()
        .running("a", "quick", gpus=2)
        .advance(MINUTE)
        .running("a", "slow", **with_pods(2, terminationGracePeriodSeconds=3000))
    )
    assert evicted(world.waiting("a", "brief", gpus=2, timeLimit="100m")) == {"quick"}
    assert evicted(world.waiting("a", "brief", gpus=4, timeLimit="100m")) == set()


def test_no_start_takes_the_budget_that_the_reserving_job_needs():
    budget = {"period": "month", "hours": {"nvidia.com/gpu": 50}}
    world = blocked(budget=budget, defaultTimeLimit="1h")
    assert starts(world.waiting("a", "long", gpus=4, timeLimit="9h")) == set()
    assert starts(world.waiting("a", "long", gpus=4, timeLimit="8h")) == {"long"}


def test_queues_take_turns_at_such_starts():
    world = blocked(priority=1).queue("b", backfill="opportunistic").queue("c", backfill="opportunistic")
    assert starts(world.waiting("b", count=4).waiting("c", count=4)) == {"b-0", "b-1", "c-0", "c-1"}


def crowded_world(seed):
    """Two waves of jobs that run to their limits, and through any grace period. The second has just been committed."""
    random = Random(seed)
    world = blocked(World([8, 4]), min=4).queue("b", backfill=random.choice(["opportunistic", "opportunistic", "safe"]))
    for wave in range(2):
        world.advance(600 * wave)
        for index in range(4):
            limit, gpus = f"{random.choice([20, 47, 150, 300])}m", random.choice([2, 3, 4, 4, 8])
            slow = with_pods(gpus, terminationGracePeriodSeconds=130) | {"runtime": "1d"}
            quick = {"gpus": gpus, "runtime": limit}
            spec = random.choice([quick, quick, slow, slow | {"resume": {"totalTime": "6h"}}])
            world.waiting(random.choice("aab"), f"j{wave}{index}", timeLimit=limit, **spec)
    return world


@pytest.mark.parametrize("seed", seeds(2))
def test_the_forecast_gives_the_starts_of_the_loop(seed):
    world = crowded_world(seed)
    expected = {job_id.removeprefix("ml/"): estimate.start for job_id, estimate in world.plan().estimates.items()}
    before = {name: len(world.record(name).attempts) if world.record(name) else 0 for name in expected}
    world.advance(60 * HOUR)
    assert {name: world.record(name).attempts[before[name]].start for name in expected} == expected
