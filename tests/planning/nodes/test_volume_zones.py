"""The nodes that a job's volumes leave to it, through the real reconciler on the simulated cluster."""

import pytest

from reconciler.cluster.api import Query, Rejected
from reconciler.model.objects import CLAIM, PERSISTENT_VOLUME, Ref
from reconciler.model.phases import Phase, Reason
from reconciler.model.times import HOUR
from tests.support.pod_rules import HOST, ZONE, in_zone, mounting, ruled, storage, task, zoned
from tests.support.site import job
from tests.support.trees import document
from tests.support.world import START, World

OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"


def site(*objects, zones=("a", "b", "c")):
    return World([*(zoned(f"n{index}", zone) for index, zone in enumerate(zones)), *objects]).queue("a")


def add(world, name, *claims, **options):
    return world.write(name, ruled(name, mounting(*claims), **options)).settle()


def stamp(world, name):
    return world.reconciler.fleet.snapshot().workloads[f"ml/{name}"].stamp


@pytest.mark.parametrize(
    ("objects", "node"),
    [
        (storage("data", in_zone("b")), "n1"),
        (storage("data", in_zone("c", "d")), "n2"),
        (storage("data", labels={ZONE: "b"}), "n1"),
        (storage("data", labels={OLD_ZONE: "d__c"}), "n2"),
        (storage("data", in_zone("b", "c"), {ZONE: "a__c"}), "n2"),
        (storage("data"), "n0"),
        (storage("data", in_zone("b"), namespace="other"), "n0"),
        (storage("unused", in_zone("b")), "n0"),
    ],
)
def test_a_job_starts_at_once_where_its_volume_is(objects, node):
    world = add(site(*objects), "x", "data")
    assert list(stamp(world, "x").placement["worker"]) == world.nodes_of("x") == [node]
    assert stamp(world, "x").pinned


def test_a_node_in_no_zone_suits_a_zone_label_but_not_an_affinity():
    world = site(*storage("old", labels={ZONE: "b"}), *storage("new", in_zone("b")), zones=("a", ""))
    add(add(world, "x", "old"), "y", "new")
    assert (world.nodes_of("x"), world.phase("y")) == (["n1"], Phase.QUEUED)


def test_a_wait_names_the_volume_and_its_zone():
    world = add(add(site(*storage("data", in_zone("b"))), "first", "data", gpus=8, timeLimit="1h"), "x", "data")
    assert world.plan().jobs["ml/x"].message == (
        "it needs 1 nvidia.com/gpu, and the nodes it may use have 0 free; the volume of claim data is only on "
        f"nodes with {ZONE}=b, which rules out 2 of the 3 nodes that could hold a pod"
    )
    assert world.plan().estimates["ml/x"].start == START + HOUR


def test_a_job_whose_volumes_are_in_two_zones_says_why_it_never_fits():
    row = add(site(*storage("one", in_zone("a")), *storage("two", in_zone("b"))), "x", "one", "two").plan().jobs["ml/x"]
    assert row.reason == Reason.UNSCHEDULABLE
    assert f"claim one is only on nodes with {ZONE}=a" in row.message
    assert f"claim two is only on nodes with {ZONE}=b" in row.message


def test_a_victim_is_taken_in_the_volumes_zone():
    world = site(*storage("data", in_zone("a")), zones="ab").queue("a", min=8).queue("b")
    add(add(world, "there", gpus=8, queue="b").advance(60), "elsewhere", gpus=4, queue="b")
    add(world, "owner", "data", gpus=6)
    assert [world.phase(name) for name in ("there", "elsewhere", "owner")] == ["Queued", "Running", "Running"]


def test_a_claim_with_no_volume_yet_restricts_nothing_and_leaves_the_job_unpinned():
    volume, claim = storage("data", in_zone("b"))
    del claim["spec"]["volumeName"]
    world = add(site(claim), "x", "data", gpus=8)
    assert (world.nodes_of("x"), stamp(world, "x").pinned) == (["n0"], False)
    world.api.create(PERSISTENT_VOLUME, volume | {"spec": volume["spec"] | in_zone("c")})
    world.api.patch(Ref(CLAIM, "ml", "data"), {"spec": {"volumeName": "pv-data"}})
    assert (add(world, "y", "data").nodes_of("y"), stamp(world, "y").pinned) == (["n2"], True)


@pytest.mark.parametrize(("phase", "node"), [("Available", "n1"), ("Released", "n0")])
def test_a_volume_that_is_kept_for_a_claim_counts_until_it_is_released(phase, node):
    volume, claim = storage("data", in_zone("b") | {"claimRef": {"namespace": "ml", "name": "data"}})
    del claim["spec"]["volumeName"]
    world = add(site(volume | {"status": {"phase": phase}}, claim), "x", "data")
    assert list(stamp(world, "x").placement["worker"]) == [node]


def test_the_first_job_of_a_local_volume_goes_to_its_node():
    on_node = {"nodeSelectorTerms": [{"matchExpressions": [{"key": HOST, "operator": "In", "values": ["n2"]}]}]}
    source = {"local": {"path": "/scratch"}, "nodeAffinity": {"required": on_node}}
    world = site().write("scratch", document("Volume", "scratch", source=source, capacity="1Ti"))
    for name in "xy":
        world.write(name, job(name, tasks=[task(mounts=[{"volume": "scratch", "path": "/scratch"}])])).settle()
        assert list(stamp(world, name).placement["worker"]) == world.nodes_of(name) == ["n2"]


def test_each_cluster_has_its_own_claims():
    world = site(*storage("data", in_zone("b"))).cluster("east").cluster("west", context="west")
    world.context("west", [zoned("n0", "b"), zoned("n1", "c"), *storage("data", in_zone("c"))])
    add(world.queue("a", cluster="east").queue("b", cluster="west"), "x", "data", queue="b")
    assert (list(stamp(world, "x").placement["worker"]), world.phase("x")) == (["west/n1"], Phase.RUNNING)


def test_without_the_right_to_list_volumes_jobs_start_and_the_plan_names_the_rule():
    world = site(*storage("data", in_zone("a")))
    listing = world.api.list

    def refusing(query):
        if query == Query(PERSISTENT_VOLUME):
            raise Rejected(403, "forbidden")
        return listing(query)

    world.api.list = refusing
    assert add(world.restart(), "x", "data").phase("x") is Phase.RUNNING
    (warning,) = world.messages("warning")
    assert "placement does not see where volumes are" in warning and "resources: [persistentvolumes]" in warning
