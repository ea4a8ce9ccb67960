"""The sort policy `user-share`."""

from fractions import Fraction
from random import Random

import pytest

from reconciler.model.pods import Demand, amounts
from reconciler.model.queues import PerUser, PolicyChoice, Queue
from reconciler.model.records import PastUse
from reconciler.model.snapshot import Node
from reconciler.model.stored import dump, load
from reconciler.model.times import DAY, HOUR
from reconciler.scheduling.ordering.fair_share import MAX_USERS, with_attempt
from reconciler.scheduling.scheduler import schedule
from reconciler.scheduling.types import Allocation, Gang, NodeAssignment, Option, PendingJob
from tests.scheduling import oracle
from tests.scheduling.plans import starts
from tests.scheduling.scenarios import Scenario, seeds, units
from tests.support.flavors import mixed_world
from tests.support.site import GPU
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("reuse_checked")


def shared(nodes=(8,), policies=("priority", "user-share", "fifo"), **spec):
    return World(nodes).queue("a", sortPolicies=list(policies), **spec)


def order(world):
    return [name for name, _ in world.started]


def test_users_take_turns_within_one_pass_by_what_they_hold():
    world = shared().waiting("a", "x", count=4, gpus=2, user="first").waiting("a", "y", count=8, user="second")
    assert starts(world) == {"x-0", "x-1", "y-0", "y-1", "y-2", "y-3"}


def test_a_job_that_cannot_start_costs_its_user_no_turn():
    world = shared([4], backfill="any").waiting("a", "x-big", gpus=4, count=1, user="first")
    world.running("a", "other", gpus=1, user="third", priority="high")
    world.waiting("a", "x-small", gpus=1, count=3, user="first").waiting("a", "y", count=3, user="second")
    assert starts(world) == {"x-small-0", "x-small-1", "y-0"}


def test_running_jobs_count_whatever_the_letter_case():
    world = shared().running("a", "x0", gpus=4, user="FIRST")
    assert starts(world.waiting("a", "x1", gpus=4, user="first").waiting("a", "y", gpus=4, user="second")) == {"y"}


@pytest.mark.parametrize(("idle", "winner"), [(0, "y"), (30 * DAY, "x")])
def test_past_use_counts_after_a_restart_and_fades(idle, winner):
    world = shared().waiting("a", "old", gpus=8, user="first", runtime="1h").advance(HOUR).sleep(idle)
    world.waiting("a", "new", gpus=8, user="second", runtime="10m").advance(HOUR).restart()
    assert starts(world.waiting("a", "x", gpus=8, user="first").waiting("a", "y", gpus=8, user="second")) == {winner}


@pytest.mark.parametrize(("policies", "winner"), [(["priority", "user-share"], "x"), (["user-share", "priority"], "y")])
def test_it_ranks_at_its_place_among_the_policies(policies, winner):
    world = shared(policies=policies).running("a", "held", gpus=4, user="first")
    world.waiting("a", "x", gpus=4, user="first", priority="high").waiting("a", "y", gpus=4, user="second")
    assert starts(world) == {winner}


def test_the_jobs_with_no_known_user_have_one_share():
    assert starts(shared([4]).waiting("a", "anon", count=4).waiting("a", "y", count=2, user="second")) == {
        *("anon-0", "anon-1", "y-0", "y-1")
    }


def test_the_turns_go_on_behind_a_blocked_job():
    world = shared([8, 4], policies=["priority", "user-share", "shortest"]).running("a", gpus=7, timeLimit="9h")
    world.waiting("a", "big", gpus=8, priority="high").waiting("a", "x", count=5, user="first", timeLimit="1h")
    world.waiting("a", "y-long", user="second", timeLimit="3h", count=2).waiting(
        "a", "y", user="second", timeLimit="2h"
    )
    assert starts(world) == {"x-0", "x-1", "x-2", "y", "y-long-0"}


def test_the_turns_go_across_flavors():
    world = mixed_world().queue("a", sortPolicies=["user-share"], flavors=["h100", "a100"], max=6)
    world.waiting("a", "x", count=4, user="first", flavors=["h100"])
    world.waiting("a", "y", count=4, user="second", flavors=["a100"])
    assert starts(world) == {"x-0", "x-1", "x-2", "y-0", "y-1", "y-2"}


def test_a_user_with_an_endless_job_is_not_passed_over_for_ever():
    world = shared().running("a", "endless", gpus=6, user="first", runtime="300d")
    world.running("a", "y", gpus=2, user="second", runtime="2d").waiting("a", "x", gpus=2, user="first")
    for day in range(4):
        world.waiting("a", f"y{day}", gpus=2, user="second", runtime="2d").advance(2 * DAY)
    assert order(world) == ["endless", "y", "y0", "y1", "y2", "x"]


def test_the_forecast_gives_the_starts_that_follow():
    world = shared(perUser={"max": {GPU: 6}})
    for user, gpus, hours in (("first", 2, 3), ("second", 3, 1), ("third", 1, 2)):
        world.waiting("a", user, count=5, gpus=gpus, user=user, timeLimit=f"{hours}h")
    expected = {job_id: each.start for job_id, each in world.settle().plan().estimates.items()}
    world.advance(DAY)
    assert len(expected) > 8
    assert {job_id: world.record(job_id.removeprefix("ml/")).attempts[0].start for job_id in expected} == expected


def test_a_queue_keeps_the_past_use_of_a_bounded_number_of_recent_users():
    past = load(PastUse, {"amounts": {GPU: 1.0}, "at": "2027-01-01T00:00:00Z"})
    start = past.at
    for number in range(MAX_USERS + 5):
        past = with_attempt(past, {GPU: 1000}, start + number, start + number + 1, user=f"User {number}")
    assert past.users.keys() == {f"user {number}" for number in range(5, MAX_USERS + 5)}
    assert load(PastUse, dump(past)) == past
    assert list(with_attempt(past, {GPU: 1000}, start, start + 100 * DAY, user="late").users) == ["late"]


def expected_order(case, priority_first):
    """The jobs that start, by choosing anew after each the best one that fits and is within its user's limit."""
    (size,), held, left = [node.allocatable for node in case.nodes], [], list(case.jobs)

    def rank(job):
        own = [each.requests for each in held if each.user.lower() == job.user.lower()]
        share = max(Fraction(sum(each.get(name, 0) for each in own), size[name]) for name in (GPU, "cpu"))
        keys = (-job.priority, share) if priority_first else (share, -job.priority)
        return *keys, job.first_seen, job.id

    def can_start(job):
        (option,) = job.options
        return oracle.fits(case, job, option, held) and not oracle.over_per_user(case, job.user, option, held)

    while job := min(filter(can_start, left), key=rank, default=None):
        left.remove(job)
        (demand,) = job.options[0].gang.demands
        held.append(Allocation.of_pending(job, job.options[0], (NodeAssignment("n", demand.cost, 1),), 100))
    return held


def test_each_start_is_that_of_the_best_job_by_the_shares_of_that_moment():
    for seed in seeds(60):
        random = Random(seed)
        names = random.sample(["priority", "user-share"], 2)
        limit = random.choice([None, PerUser(units(12)), PerUser(max_jobs=3)])
        queue = Queue("a", "ml", backfill="any", per_user=limit, sort_policies=tuple(map(PolicyChoice, names)))
        gangs = [Gang((Demand("", 1, amounts(units(gpus, cpu=cpus))),)) for gpus in (0, 1, 2, 8) for cpus in (1, 8)]
        options = [(Option("a", gang),) for gang in gangs]
        jobs = [
            PendingJob(
                f"j{number:02}", random.choice(options), random.choice([1, 1, 2]), random.randrange(9), user=user
            )
            for number, user in enumerate(random.choices(["first", "FIRST", "second", "third", ""], k=30))
        ]
        case = Scenario([Node("n", units(32, cpu=64, pods=110))], {}, {"a": queue}, jobs)
        found = [each.job.id for each in schedule(case.state([], jobs), 100).admissions]
        assert found == [each.id for each in expected_order(case, names[0] == "priority")], seed
