"""When a back end's queue is changed, and when it is left alone."""

import json
from dataclasses import replace

import pytest

from reconciler.cluster.api import Query, Rejected
from reconciler.model import stored
from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import ELASTIC_QUOTA, VOLCANO_COMMAND, VOLCANO_QUEUE, Ref, ref_of
from reconciler.model.snapshot import Snapshot
from reconciler.model.times import DAY
from tests.support.flavors import mixed_world, quota
from tests.support.objects import MOUNTS, volume
from tests.support.site import GPU
from tests.support.world import World

A = Ref(VOLCANO_QUEUE, "", "a")
QUOTA = Ref(ELASTIC_QUOTA, "ml", "reconciler")


def take_commands(world):
    """As Volcano does, before it acts on them."""
    commands = world.api.list(Query(VOLCANO_COMMAND)).items
    for command in commands:
        world.api.delete(ref_of(VOLCANO_COMMAND, command), "Background")
    return [command["action"] for command in commands]


def test_a_queue_closes_after_its_last_job_and_a_command_is_not_repeated_at_once():
    world = World().queue("a", backend="volcano").running("a", "train", runtime="1m")
    world.api.patch(A, {"status": {"state": "Open"}})
    assert take_commands(world.edit("a", state="closed").waiting("a", "late").settle()) == []
    assert take_commands(world.advance(60)) == ["CloseQueue"]
    assert take_commands(world.settle()) == []
    assert take_commands(world.advance(15)) == ["CloseQueue"]
    world.api.patch(A, {"status": {"state": "Closed"}})
    assert take_commands(world.edit("a", state="open").settle()) == ["OpenQueue"]


def test_a_renamed_queue_stays_in_volcano_while_a_pod_group_needs_it():
    world = World().queue("a", backend="volcano").running("a", "train", runtime="1h")
    world.remove("a").queue("b", backend="volcano").edit("train", queue="b").advance(60)
    assert world.api.get(A)
    assert world.advance(DAY).api.get(A) is None


def test_a_back_end_is_given_the_sum_of_the_flavors_guarantees_and_none_of_their_limits():
    flavors = [quota("h100", min=2, max=4), quota("a100", min=3, max=4)]
    world = mixed_world().queue("a", backend="volcano", flavors=flavors)
    spec = world.queue("b", backend="elastic-quota", flavors=flavors).settle().api.get(A)["spec"]
    assert (spec["deserved"], spec["capability"]) == ({GPU: "5"}, {})
    assert world.api.get(QUOTA)["spec"]["min"][GPU] == "5"
    spec = world.edit("b", flavors=[flavors[0], "a100"]).settle().api.get(QUOTA)["spec"]
    assert spec["min"][GPU] == spec["max"][GPU]


def test_anothers_queue_is_neither_changed_nor_given_children():
    world = World()
    theirs = world.api.create(VOLCANO_QUEUE, {"metadata": {"name": "a"}, "spec": {"weight": 7}})
    world.queue("a", backend="volcano").queue("b", parent="a").settle()
    assert world.api.get(A) == theirs
    assert world.api.get(Ref(VOLCANO_QUEUE, "", "b"))["spec"]["parent"] == "root"


def test_a_change_that_the_cluster_undoes_fails_and_does_not_spin(monkeypatch):
    world = World().queue("a", backend="volcano").settle()
    monkeypatch.setattr(world.api, "patch", lambda ref, _: world.api.get(ref))
    with pytest.raises(ReconcilerError, match=r"does not keep spec\.priority"):
        world.edit("a", priority=3).settle()


@pytest.mark.parametrize(("backend", "ref", "field"), [("volcano", A, "capability"), ("elastic-quota", QUOTA, "max")])
def test_drift_is_reported_and_put_right(backend, ref, field):
    world = World().queue("a", backend=backend, max=4).settle()
    world.api.patch(ref, {"spec": {field: {GPU: "1"}}})
    assert world.messages("warning") == [f"queue a: the {field} of its {ref.kind.kind} had drifted, and is put right"]
    assert world.settle().api.get(ref)["spec"][field][GPU] == "4"
    assert world.plan().steps == []


def test_a_snapshot_with_fixtures_is_stored_whole():
    world = World().queue("a", backend="volcano", max=4).write("data", volume()).running("a", "train", task=MOUNTS)
    snapshot = replace(world.reconciler.fleet.snapshot(), unserved=frozenset({str(ELASTIC_QUOTA)}))
    assert len(snapshot.fixtures) == 3
    assert stored.load(Snapshot, json.loads(json.dumps(stored.dump(snapshot)))) == snapshot


def test_an_elastic_quota_does_not_forbid_what_its_queue_leaves_unbounded():
    world = World().queue("a", backend="elastic-quota").settle()
    assert world.api.get(QUOTA)["spec"]["min"][GPU] == "1000000"


def test_a_job_waits_for_a_missing_crd_alone_and_starts_when_it_appears(monkeypatch):
    world = World().queue("a", backend="volcano").queue("b")
    served = world.api.list

    def without_volcano(query):
        if query.kind == VOLCANO_QUEUE:
            raise Rejected(404, "not found")
        return served(query)

    monkeypatch.setattr(world.api, "list", without_volcano)
    assert world.waiting("a", "train").running("b", "other").record("train").reason == "KindNotServed"
    monkeypatch.setattr(world.api, "list", served)
    assert world.advance(15).phase("train") == "Running"
