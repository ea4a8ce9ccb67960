"""A job that the cluster keeps off the nodes chosen for it, by a rule that placement does not see."""

import pytest

from reconciler.cluster.api import Query
from reconciler.model.objects import BATCH_JOB, NODE, POD, Ref, ref_of
from reconciler.model.phases import Cause, Phase
from reconciler.model.records import Attempt, PodRecord, Record, Records
from reconciler.model.snapshot import Snapshot, Workload
from reconciler.model.stamps import Stamp
from reconciler.model.times import HOUR
from reconciler.planning.context import with_lost_nodes
from tests.support.world import World, node


@pytest.fixture
def world():
    """As with a volume in one zone, pods can run only on the larger node, where packing does not put them."""
    nodes = [node("small", 1), node("large", 8)]
    for each in nodes:
        each["metadata"]["labels"] = {"zone": each["metadata"]["name"]}
    world = World(nodes).queue("a")
    create = world.api.create

    def confined(kind, manifest, **options):
        if kind == BATCH_JOB:
            manifest["spec"]["template"]["spec"]["nodeSelector"] = {"zone": "large"}
        return create(kind, manifest, **options)

    world.api.create = confined
    return world


def test_after_two_misplaced_attempts_the_clusters_scheduler_chooses(world):
    record = world.waiting("a", "x").advance(HOUR).record("x")
    assert [attempt.reason for attempt in record.attempts] == [Cause.UNSCHEDULABLE, Cause.UNSCHEDULABLE, ""]
    assert (record.phase, record.attempts[-1].pods[0].node) == (Phase.RUNNING, "large")


def test_a_job_with_a_topology_stays_pinned_since_nothing_else_keeps_it_together(world):
    record = world.waiting("a", "x", topology={"required": "zone"}).advance(HOUR).record("x")
    assert {attempt.reason for attempt in record.attempts} == {Cause.UNSCHEDULABLE}
    assert len(record.attempts) > 3


def test_a_drain_that_went_unseen_is_no_failure_of_a_job_that_is_not_pinned(world):
    world.waiting("a", "x").advance(HOUR)
    world.api.patch(Ref(NODE, "", "large"), {"spec": {"unschedulable": True}})
    for pod in world.api.list(Query(POD)).items:
        world.api.delete(ref_of(POD, pod), "Background")
    assert world.sleep(600).settle().record("x").attempts[2].reason == Cause.DISRUPTED


def test_a_node_on_which_a_pod_had_already_ended_is_not_taken_for_lost():
    def is_lost(phase):
        stamp = Stamp("ml/x", 1, 1, "a", 0, 0, pinned=False)
        attempt = Attempt(1, 1, "a", 0, pods=(PodRecord("p", phase, node="gone"),))
        snapshot = Snapshot(workloads={"ml/x": Workload(stamp, Ref(BATCH_JOB, "ml", "x"), 0)})
        records = Records({"ml/x": Record("ml/x", Phase.RUNNING, 1, "a", 0, attempts=(attempt,))})
        return with_lost_nodes(snapshot, records).workloads["ml/x"].lost_node

    assert [is_lost(phase) for phase in ("Running", "Failed", "Deleted")] == [True, False, False]
