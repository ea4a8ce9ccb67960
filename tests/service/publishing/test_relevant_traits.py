"""What the stored snapshot keeps of others' pods and claims, and the offline plan that rests on it."""

import pytest

from reconciler.commands.shared.offline import stored_snapshot
from reconciler.model import stored
from tests.support.pod_rules import ZONE, away_from, in_zone, mounting, outsider, port, ruled, storage, zoned
from tests.support.stored_world import StoredWorld


@pytest.fixture
def world(tmp_path):
    objects = [
        *(zoned(f"n{index}", zone) for index, zone in enumerate("abcd")),
        outsider("exporter", "n0", port(9100), {"app": "private-name"}, "monitoring"),
        outsider("notebook", "n0", labels={"app": "private-notebook"}),
        outsider("shy", "n0", away_from({"app": "noisy"}, namespaceSelector={}), {"app": "private-name"}, "shop"),
        outsider("database", "n0", labels={"app": "private-db"}, namespace="shop"),
        outsider("unrelated", "n1", away_from({"app": "private-name"}), {"app": "private-name"}, "private-team"),
        *storage("data", in_zone("d")),
        *storage("private-claim", in_zone("d"), namespace="shop"),
    ]
    world = StoredWorld(tmp_path, objects).queue("a")
    world.write("first", ruled("first", away_from({"app": "private-db"}, ZONE, namespaces=["shop"]) | port()))
    yield world.settle()
    world.close()


@pytest.mark.parametrize(
    ("pod", "labels", "message"),
    [
        (port(9100), {}, "on n1"),
        (port(), {}, "on n0"),
        (port() | {"nodeSelector": {ZONE: "b"}}, {}, "host port 8080/TCP conflicts with other jobs on the 1 node"),
        (away_from({"app": "private-notebook"}) | port(), {}, "on n2"),
        (port(), {"app": "noisy"}, "on n2"),
        (away_from({"app": "private-db"}, namespaces=["shop"]) | port(), {}, "on n2"),
        (away_from({"job-name": "first"}), {}, "on n0"),
        (mounting("data"), {}, "on n3"),
    ],
)
def test_the_offline_plan_of_a_new_job_is_the_live_one(world, pod, labels, message):
    world.write("new", ruled("new", pod, labels))
    assert world.offline().decision.plan.jobs["ml/new"] == world.plan().jobs["ml/new"]
    assert world.plan().jobs["ml/new"].message.startswith(message)


def test_no_value_of_a_label_and_nothing_that_concerns_no_job_is_stored(world):
    snapshot = stored_snapshot(world.reader()).snapshot
    assert "private" not in str(stored.dump(snapshot))
    assert {node: len(pods) for node, pods in snapshot.foreign_pods.items()} == {"n0": 4}
