"""No job waits for ever behind later jobs of its own priority, and little stands idle for one that waits."""

from itertools import count
from random import Random

import pytest

from reconciler.model.pods import Demand, NodeRules, amounts
from reconciler.model.queues import Queue
from reconciler.model.snapshot import Node
from reconciler.model.times import DAY, HOUR, MINUTE
from reconciler.scheduling.scheduler import schedule
from reconciler.scheduling.types import Gang, Option, PendingJob
from tests.scheduling import oracle
from tests.scheduling.plans import starts
from tests.scheduling.scenarios import Scenario, seeds, units
from tests.support.site import GPU
from tests.support.world import START, World, node

TWO_NODES = {"task": {"replicas": 2, "resources": {GPU: 8}}}


def started_after(world, name):
    attempts = world.record(name).attempts
    return attempts[0].start - START if attempts else None


def behind_an_endless_job(own=None, other=None, nodes=(8, 8)):
    """`large` needs two whole nodes, and one GPU of the first is taken by a job with no time limit."""
    world = World(nodes).queue("a", **own or {}).queue("b", **other or {}).queue("c")
    return world.running("c", "endless", runtime="1000d").waiting("a", "large", **TWO_NODES).settle()


@pytest.mark.parametrize(
    ("own", "other", "waited", "passes"),
    [
        ({}, {}, 2 * HOUR - 1, True),
        ({}, {}, 2 * HOUR, False),
        ({"reserveAfter": "10m"}, {"reserveAfter": "never"}, 10 * MINUTE, False),
        ({"reserveAfter": "0s"}, {}, 1, False),
        ({"reserveAfter": "never"}, {}, 30 * DAY, True),
        ({"reserveAfter": "never", "priority": 1}, {}, 1, False),
        ({}, {"priority": 1}, DAY, True),
        ({}, {"min": 8}, DAY, True),
        ({"priority": 1}, {"min": 8}, DAY, True),
        ({"min": 16, "reserveAfter": "never"}, {}, 1, False),
        ({"backfill": "none"}, {}, HOUR, True),
        ({"backfill": "none"}, {}, 2 * HOUR, False),
        ({"backfill": "any"}, {}, DAY, True),
    ],
)
def test_whom_a_reservation_with_no_known_time_binds(own, other, waited, passes):
    world = World([8, 8]).queue("a", **own).queue("b", **other).queue("c", minRuntime="1000d")
    world.running("c", "endless", runtime="1000d").waiting("a", "large", **TWO_NODES).advance(waited)
    assert starts(world.waiting("b", "later", gpus=8)) == ({"later"} if passes else set())


def test_a_reservation_binds_its_own_queue_at_once():
    world = behind_an_endless_job({"reserveAfter": "never"}).advance(1).waiting("a", "later")
    row = world.plan().jobs["ml/later"]
    assert (row.reason, row.other) == ("Reserved", "ml/large")
    assert "ml/endless" in row.message


def test_reserve_after_is_inherited():
    world = World([8, 8]).queue("top", reserveAfter="5m").queue("a", parent="top").queue("b").running("b")
    assert starts(world.waiting("a", "large", **TWO_NODES).advance(5 * MINUTE).waiting("b")) == set()


def test_reaching_reserve_after_starts_a_pass():
    assert behind_an_endless_job({"reserveAfter": "45m"}).plan().wake_at == START + 45 * MINUTE


def test_a_job_with_a_time_limit_may_use_the_nodes_that_are_reserved():
    assert starts(behind_an_endless_job().advance(DAY).waiting("b", "brief", timeLimit="1h")) == {"brief"}


def test_only_the_nodes_that_the_job_needs_are_reserved():
    world = World([8] * 4).queue("a").queue("b").running("b", gpus=8, count=3)
    world.waiting("a", "large", **TWO_NODES).advance(3 * HOUR).waiting("b", "small", gpus=0, task=cpus(1))
    assert starts(world.waiting("b", "later", gpus=8)) == {"small"}


def cpus(number):
    return {"resources": {"cpu": number}}


def test_a_job_that_waits_for_its_own_max_holds_no_nodes_against_other_queues():
    world = World([8, 8]).queue("a", max=8).queue("b").running("a").waiting("a", "large", gpus=8).advance(DAY)
    assert len(starts(world.waiting("b", count=15))) == 15


def test_a_node_that_empties_is_reserved_in_place_of_one_that_an_older_job_has():
    world = World([8] * 4).queue("a").queue("b").running("b", "endless", **TWO_NODES).advance(1)
    world.running("b", gpus=8, runtime="3m").running("b", gpus=8, runtime="5m").queue("a", reserveAfter="1m")
    world.waiting("a", "large", **TWO_NODES).advance(1).waiting("b", gpus=8, count=4).advance(HOUR)
    assert started_after(world, "large") == 1 + 5 * MINUTE


def test_a_node_that_begins_to_empty_is_reserved_in_place_of_one_that_an_older_job_fills():
    world = World([8] * 3).queue("a", reserveAfter="1m").queue("b")
    world.running("b", "endless", gpus=8).advance(1)
    for minutes in (2, 3, 4, 5):
        world.running("b", gpus=4, runtime=f"{minutes}m")
    world.waiting("a", "large", **TWO_NODES).advance(1).waiting("b", "stream", gpus=4, runtime="2m", count=20)
    assert started_after(world.advance(10 * MINUTE), "large") == 1 + 5 * MINUTE


def test_a_reservation_moves_away_from_a_job_that_does_not_end():
    world = World([8, 8]).queue("a").queue("b").running("b", "endless").advance(1)
    world.running("b", gpus=7, runtime="1h").running("b", gpus=4, runtime="2h").running("b", gpus=4, runtime="3h")
    world.waiting("a", "large", gpus=8).advance(1).waiting("b", "stream", gpus=4, runtime="2h", count=40)
    assert started_after(world.advance(12 * HOUR), "large") is not None
    assert world.phase("endless") == "Running"


@pytest.mark.parametrize("limit", [{}, {"timeLimit": "4h"}])
def test_a_guarantee_that_two_queues_share_lets_neither_pass_the_other_for_ever(limit):
    world = World([8, 8]).queue("top", min=16).queue("a", parent="top").queue("b", parent="top")
    small = {"gpus": 8, "runtime": "4h", **limit}
    world.running("b", **small).advance(2 * HOUR).running("b", **small).waiting("a", "large", **TWO_NODES)
    world.advance(1).waiting("b", count=6, **small)
    assert started_after(world.advance(8 * HOUR), "large") == 6 * HOUR


def two_pools():
    """Queue `a` has the larger pool to itself, so its share stays above that of `b`, which keeps the other full."""
    nodes = [node("large", 32), node("small", 4)]
    nodes[1]["metadata"]["labels"] = {"pool": "small"}
    world = World(nodes).queue("a").queue("b", nodeSelector={"pool": "small"})
    world.running("a", gpus=32, runtime="100d").waiting("b", gpus=4, runtime="2d", timeLimit="2d", count=12)
    return world.advance(1)


def test_a_job_that_has_waited_for_a_week_goes_before_lower_shares():
    assert started_after(two_pools().waiting("a", "x", gpus=4).advance(9 * DAY), "x") == 8 * DAY


def test_a_backlog_that_has_waited_for_a_week_does_not_end_fair_share():
    world = two_pools().waiting("a", "x", gpus=4, count=5).advance(15 * DAY)
    assert [name for name, _ in world.started if name.startswith("x")] == []


def test_the_forecast_counts_on_reserve_after():
    world = World([8, 8]).queue("a").queue("b").running("b", "endless").running("b", "first", gpus=8, timeLimit="3h")
    world.waiting("a", "large", **TWO_NODES).advance(1).waiting("b", "later", gpus=8)
    assert world.plan().estimates["ml/later"].start is None
    assert world.queue("a", reserveAfter="4h").plan().estimates["ml/later"].start == START + 3 * HOUR


def _gang(gpus, pods=1, cpu=1):
    return Gang((Demand("worker", pods, amounts(units(gpus, cpu=cpu)), NodeRules()),))


def _contested(random):
    """A cluster whose queues have the same priority and no guarantee of their own."""
    nodes = [Node(f"n{i}", units(8, cpu=64, pods=110)) for i in range(random.randint(2, 4))]
    parent = random.choice([None, None, "top"])
    queues = {"top": Queue("top", "ml", min=units(8 * len(nodes)))}
    for name in "abc"[: random.randint(2, 3)]:
        queues[name] = Queue(
            name,
            "ml",
            parent=parent,
            weight=random.choice([1, 1, 5]),
            backfill=random.choice(["safe", "safe", "safe", "none"]),
            reserve_after=random.choice([0, 2 * HOUR, DAY]),
        )
    return Scenario(nodes, {}, queues, [])


def _wait_of_a_large_job(seed, horizon):
    """Each queue always has a later job waiting, and one job may never end. None if the large job never starts."""
    random, numbers = Random(seed), count()
    case = _contested(random)
    leaves, with_limits = sorted(case.queues.keys() - {"top"}), random.choice([0, 0.5, 1])
    gangs = {name: _gang(random.choice([2, 4, 8]), cpu=random.choice([1, 16])) for name in leaves}
    has_endless = random.random() < 0.5
    large = Option("a", _gang(8, random.randint(1, len(case.nodes) - has_endless)), random.choice([None, DAY]))
    running, waiting, ends, now, arrival = {}, {}, {}, 0, 2 * DAY
    if has_endless:
        waiting["endless"] = PendingJob("endless", (Option("b", _gang(1)),), 100, -1)
    while now < arrival + horizon:
        if now >= arrival:
            waiting.setdefault("large", PendingJob("large", (large,), 100, arrival))
        for name in sorted(set(leaves) - {job.options[0].queue for job in waiting.values() if job.id != "large"}):
            limit = DAY if random.random() < with_limits else None
            job = PendingJob(f"small-{next(numbers):05}", (Option(name, gangs[name], limit),), 100, now)
            waiting[job.id] = job
        result = schedule(case.state(list(running.values()), list(waiting.values())), now)
        assert not result.preemptions
        for admission in result.admissions:
            name = waiting.pop(admission.job.id).id
            if name == "large":
                return now - arrival
            running[name] = admission.allocation(now)
            if name != "endless":
                ends[name] = now + random.randint(6 * HOUR, DAY)
        assert not oracle.overcommitted(case, running.values())
        if not result.admissions:
            times = (*ends.values(), result.wake_at, arrival, arrival + horizon)
            now = min(time for time in times if time is not None and time > now)
            for name in [name for name, end in ends.items() if end <= now]:
                del running[name], ends[name]
    return None


def test_no_job_starves_behind_an_endless_stream_of_later_jobs():
    assert [seed for seed in seeds(60) if _wait_of_a_large_job(seed, 30 * DAY) is None] == []
