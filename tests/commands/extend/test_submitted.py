"""`extend` gives a job from outside Git more time on its object, whatever its kind or its cluster."""

import pytest

from reconciler.cluster.api import Rejected
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.commands.changes.types import Base
from reconciler.commands.extend.submitted import extend_object
from reconciler.git.status.snapshots import Dated
from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import BATCH_JOB, NAMESPACE, PREFIX, Ref
from reconciler.model.times import DAY, HOUR
from tests.support.reservations import reserve
from tests.support.sessions import open_session
from tests.support.submissions import PYTORCH, annotated, batch
from tests.support.world import World

SESSION = Ref(BATCH_JOB, "ml", "s")


def extend(world, ref=SESSION, api=None, more=HOUR):
    """Add time, with no pass of the reconciler before or after."""
    source, records, now = world.reconciler.source, world.store.records(), world.clock.now
    base = Base(None, "", None, source.specs(records), records, world.store, False, "", now, None)
    dated = Dated(world.reconciler.fleet.snapshot(), now)
    return extend_object(api or world.api, ref, more, base, dated, dry_run=False)


def test_in_a_second_cluster_extensions_add_up_until_a_drain_is_in_the_way():
    world = World()
    api = world.context("west")
    world.cluster("east").cluster("west", context="west").queue("a", cluster="west")
    open_session(api, "s", limit="1h", keep=True)
    reserve(world.settle(), "work", 3 * HOUR, nodes=["n0"], cluster="west", evict=False).settle()
    assert [extend(world, api=api).limit for _ in range(2)] == [2 * HOUR, 3 * HOUR]
    with pytest.raises(ReconcilerError, match="4h for ml/s would keep it in the way of reservation work"):
        extend(world, api=api)
    assert world.settle().record("s").attempts[0].time_limit == 3 * HOUR


def test_the_deadline_in_a_run_policy_moves_with_the_limit():
    world, manifest = World().queue("a", defaultTimeLimit="9h"), annotated("mine")
    manifest["spec"]["runPolicy"] = {"activeDeadlineSeconds": HOUR}
    world.api.create(NAMESPACE, {"metadata": {"name": "ml"}})
    SimulatedApi.create(world.api, PYTORCH, manifest)
    extend(world.settle(), ref := Ref(PYTORCH, "ml", "mine"))
    assert world.api.get(ref)["spec"]["runPolicy"]["activeDeadlineSeconds"] == 2 * HOUR
    assert world.settle().record("mine").attempts[0].time_limit == 2 * HOUR


def test_the_user_is_told_whom_it_delays_and_which_right_is_missing(monkeypatch):
    def forbidden(*_):
        raise Rejected(403, "forbidden")

    world = World().queue("a")
    open_session(world.api, "s", limit="1h", keep=True)
    world.settle().waiting("a", "next", timeLimit="1h").settle()
    assert "delays ml/next" in extend(world).warnings[0]
    monkeypatch.setattr(world.api, "patch", forbidden)
    with pytest.raises(ReconcilerError, match=r"may not get and patch jobs in namespace ml.*Role reconciler-team"):
        extend(world)


def test_a_deadline_is_never_raised_to_what_kubernetes_takes_for_one_that_has_passed():
    world = World((8, 8)).queue("a")
    open_session(world.api, "s", keep=True)
    manifest = batch("plain")
    manifest["spec"]["activeDeadlineSeconds"] = HOUR
    SimulatedApi.create(world.api, BATCH_JOB, manifest)
    with pytest.raises(ReconcilerError, match=r"would need 365d4h, and a session may last 365d"):
        extend(world.settle(), more=365 * DAY)
    with pytest.raises(ReconcilerError, match=r"would need 200000d1h, and .*activeDeadlineSeconds"):
        extend(world, Ref(BATCH_JOB, "ml", "plain"), more=200_000 * DAY)


def test_an_extension_that_was_not_granted_does_not_carry_the_deadline_past_the_limit():
    world = World().queue("a", maxTimeLimit="3h")
    open_session(world.api, "s", limit="1h", keep=True)
    refused = {"metadata": {"annotations": {PREFIX + "time-limit": "4h"}}, "spec": {"activeDeadlineSeconds": 4 * HOUR}}
    world.settle().api.patch(SESSION, refused)
    assert extend(world.settle()).limit == 2 * HOUR
    assert world.workload("s")["spec"]["activeDeadlineSeconds"] == 2 * HOUR
