"""Values that are valid and far larger than anyone means. They work as they stand, and cost nobody else a pass."""

import pytest

from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.git.status.branch import Stored
from reconciler.git.status.layout import DASHBOARD_STATE_FILE
from reconciler.model.objects import BATCH_JOB, NAMESPACE, POD
from reconciler.model.phases import Action, Phase, Reason
from reconciler.model.quantities import format_quantity, parse_quantity
from reconciler.model.records import Changes
from reconciler.model.times import format_duration, format_instant, parse_duration, parse_instant
from reconciler.service.publishing.dashboard import Commit, dashboard_files
from tests.isolation.teams import declare, two_teams
from tests.support import site, submissions
from tests.support.stored_world import world  # noqa: F401
from tests.support.world import World

LONG = ["9999999d", "999999999d999999999h"]


@pytest.mark.parametrize("limit", LONG)
@pytest.mark.parametrize("period", ["day", "month", "year"])
@pytest.mark.parametrize(("hours", "action"), [(10**9, Action.START), (10, Action.WAIT)])
def test_a_huge_time_limit_is_held_to_a_budget(limit, period, hours, action):
    teams = two_teams(budget={"period": period, "hours": {site.GPU: hours}})
    declare(declare(teams, "b", "long", timeLimit=limit), "a", "short", timeLimit="1h")
    rows = teams.plan().jobs
    assert (rows["a/short"].action, rows["b/long"].action) == (Action.START, action)


def test_a_long_job_is_held_to_the_budget_of_a_leap_year():
    teams = two_teams(budget={"period": "year", "hours": {site.GPU: 365 * 24}})
    teams.clock.now = parse_instant("2097-01-01")
    row = declare(teams, "b", "long", timeLimit=LONG[0]).plan().jobs["b/long"]
    assert row.reason == Reason.BUDGET_EXCEEDED and "before 2105-01-01" in row.message


@pytest.mark.parametrize("limit", LONG)
def test_others_wait_behind_a_huge_time_limit_as_behind_none(limit):
    teams = declare(two_teams(World((8,))), "b", "long", 4, timeLimit=limit).settle()
    plan = declare(declare(teams, "a", "big", 8, priority="high"), "a", "small").plan()
    assert plan.jobs["a/small"].reason == Reason.RESERVED
    assert plan.estimates["a/big"].start is None and "b/long" in plan.estimates["a/big"].unknown


def test_a_job_with_a_huge_time_limit_and_grace_period_is_known_again_after_a_restart(world):  # noqa: F811
    manifest = site.native("long", activeDeadlineSeconds=2**62)
    manifest["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 2**62
    manifest["metadata"] |= site.scripted("30d")
    world.queue("a", maxGracePeriod=LONG[1]).running("a", "own", timeLimit=LONG[1]).write("long", manifest)
    world.edit("a", min={site.GPU: 8})
    manifest["metadata"]["annotations"]["reconciler.gitops/preemptible"] = "false"
    world.settle().restart().advance(60)
    assert sorted(world.started) == [("long", 1), ("own", 1)] and not world.plan().steps
    assert [row.phase for row in world.offline().decision.plan.jobs.values()] == [Phase.RUNNING] * 2


@pytest.mark.parametrize("amount", ["1e102", "9" * 400, "1e2147483647"])
def test_a_strangers_pod_with_a_huge_request_fills_only_its_own_node(world, amount):  # noqa: F811
    world.api.create(NAMESPACE, {"metadata": {"name": "other"}})
    spec = {"nodeName": "n0", "containers": [{"name": "c", "resources": {"requests": {"memory": amount}}}]}
    world.api.create(POD, {"metadata": {"name": "odd", "namespace": "other"}, "spec": spec})
    world.queue("a").write("j", site.job("j", task={"resources": {"memory": "1Gi"}})).settle()
    assert world.nodes_of("j") == ["n1"] and not world.offline().decision.plan.diagnostics


@pytest.mark.parametrize("number", [-(2**63), -1, 10**12, 2**63, 10**40])
def test_whatever_is_stored_can_be_read_again(number):
    assert format_duration(parse_duration(format_duration(number))) == format_duration(number)
    assert format_instant(parse_instant(format_instant(number))) == format_instant(number)
    assert parse_quantity(format_quantity("cpu", number)) == number


def test_a_job_that_was_started_outside_git_with_a_huge_request_is_published(world):  # noqa: F811
    manifest = submissions.batch("odd", gpus=1, suspend=False, time_limit="1h")
    manifest["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"] = {"cpu": "9e15"}
    manifest["spec"]["parallelism"] = 3
    world.queue("a", budget={"period": "month", "hours": {"cpu": 1000}}).running("a", "own", timeLimit="1h")
    SimulatedApi.create(world.api, BATCH_JOB, manifest)
    records = world.settle().advance(60).reader().records()
    assert records.live["ml/odd"].attempts[0].requests["cpu"] == parse_quantity("27e15")
    files = dashboard_files(None, Commit(Stored(None, records), Changes(), records, None, world.clock.now, False))
    assert b"Not shown" not in files["README.md"] and DASHBOARD_STATE_FILE in files
