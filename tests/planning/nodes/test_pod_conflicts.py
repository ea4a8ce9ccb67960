"""Host ports and required anti-affinity, through the real reconciler on the simulated cluster."""

import pytest

from reconciler.cluster.api import Query
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.objects import BATCH_JOB, JOB_LABEL, NODE, POD, QUEUE_LABEL, ROLE_LABEL, Ref, ref_of
from reconciler.model.phases import Action, Cause, Phase, Reason
from reconciler.model.times import HOUR, MINUTE
from reconciler.planning.nodes import pod_conflicts
from tests.support import adoption
from tests.support.pod_rules import HOST, REQUIRED, ZONE, away_from, outsider, port, ruled, task, zoned
from tests.support.site import job, native, scripted
from tests.support.world import START, World

WEB = {"app": "web"}


def site(*others, zones="aab"):
    return World([*(zoned(f"n{index}", zone) for index, zone in enumerate(zones)), *others]).queue("a")


def add(world, name, *arguments, **options):
    return world.write(name, ruled(name, *arguments, **options)).settle()


def row(world, name):
    return world.plan().jobs[f"ml/{name}"]


def stamp(world, name):
    return world.reconciler.fleet.snapshot().workloads[f"ml/{name}"].stamp


def starts(world, *names):
    return [[(each.start - START) // MINUTE for each in world.record(name).attempts] for name in names]


@pytest.mark.parametrize(
    "pod",
    [
        port(),
        {"hostNetwork": True, "containers": [{"name": "main", "ports": [{"containerPort": 8080}]}]},
        {"initContainers": [port()["containers"][0] | {"name": "proxy", "image": "p:1", "restartPolicy": "Always"}]},
        away_from(WEB),
        away_from({"job-name": "x"}),
        away_from({"batch.kubernetes.io/job-name": "x"}),
        away_from({JOB_LABEL: "x", ROLE_LABEL: "worker", QUEUE_LABEL: "a"}),
        away_from({}, matchLabelKeys=["batch.kubernetes.io/controller-uid"]),
    ],
)
def test_a_jobs_own_pods_go_one_to_a_node(pod):
    world = add(site().queue("a", permissions={"allow": ["hostNamespaces"]}), "x", pod, WEB, pods=3)
    assert world.nodes_of("x") == ["n0", "n1", "n2"]
    assert stamp(world, "x").pinned and stamp(world, "x").placement == {"worker": {"n0": 1, "n1": 1, "n2": 1}}


@pytest.mark.parametrize(
    "pod",
    [
        {"containers": [{"name": "main", "ports": [{"containerPort": 8080}]}]},
        {"initContainers": [port()["containers"][0] | {"name": "setup", "image": "p:1"}]},
        away_from({"app": "other"}),
        away_from(WEB, "example.com/on-no-node"),
        away_from(WEB, namespaces=["other"]),
        away_from(WEB, mismatchLabelKeys=["job-name"]),
        {"affinity": {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOST}]}}},
    ],
)
def test_a_rule_that_parts_no_pods_leaves_them_packed(pod):
    assert add(site(), "x", pod, WEB, pods=3).nodes_of("x") == ["n0"] * 3


def test_pods_go_one_to_a_zone_and_a_job_with_too_many_says_why():
    world = add(add(site(), "x", away_from({"job-name": "x"}, ZONE), pods=2), "y", away_from(WEB, ZONE), WEB, pods=3)
    assert world.nodes_of("x") == ["n0", "n2"]
    assert (row(world, "y").reason, row(world, "y").message) == (
        Reason.UNSCHEDULABLE,
        f"anti-affinity by label app on {ZONE} keeps its pods on different values of that label, "
        "so the nodes hold 2 of its 3 pods even if every job ended",
    )


@pytest.mark.parametrize(
    ("first", "second", "clash"),
    [
        (port(), port(), True),
        (port(), port(8081), False),
        (port(), port(protocol="UDP"), False),
        (port(protocol="TCP"), port(hostIP="0.0.0.0"), True),
        (port(), port(hostIP="10.0.0.1"), True),
        (port(hostIP="10.0.0.1"), port(), True),
        (port(hostIP="10.0.0.1"), port(hostIP="10.0.0.1"), True),
        (port(hostIP="10.0.0.1"), port(hostIP="10.0.0.2"), False),
        (away_from(WEB), {}, True),
        ({}, away_from(WEB), True),
    ],
)
@pytest.mark.parametrize("first_is", ["running", "admitted in the same pass", "no job"])
def test_two_pods_share_a_node_unless_they_clash(first, second, clash, first_is):
    world = site(*[outsider("agent", "n0", first, WEB)] if first_is == "no job" else [])
    if first_is != "no job":
        world.write("first", ruled("first", first, WEB))
    if first_is == "running":
        world.settle()
    add(world, "second", second, WEB)
    assert list(stamp(world, "second").placement["worker"]) == world.nodes_of("second") == ["n1" if clash else "n0"]


def test_a_wait_names_the_port_and_the_forecast_knows_when_it_is_free():
    world = add(add(site(), "x", port(), pods=2, timeLimit="1h"), "y", port(), pods=2)
    assert row(world, "y").message == (
        "host port 8080/TCP conflicts with other jobs on 2 of the 3 nodes with room for a pod, and host port 8080/TCP "
        "allows one of its pods on each node, so the nodes hold 1 of its 2 pods"
    )
    assert world.plan().estimates["ml/y"].start == START + HOUR
    assert starts(world.advance(2 * HOUR), "y") == [[60]]


@pytest.mark.parametrize(
    ("owner", "reason", "whose"),
    [
        ("DaemonSet", Reason.UNSCHEDULABLE, "the pods of a DaemonSet"),
        ("ReplicaSet", Reason.NO_CAPACITY, "pods from outside Git"),
    ],
)
def test_a_port_that_others_have_on_every_node_is_named_and_blocks_nobody(owner, reason, whose):
    agents = [outsider(f"agent-{n}", f"n{n}", port(9100), namespace="monitoring") for n in range(3)]
    for each in agents:
        each["metadata"]["ownerReferences"] = [{"apiVersion": "apps/v1", "kind": owner, "name": "agent", "uid": "1"}]
    world = add(add(site(*agents), "x", port(9100)), "y", gpus=8, pods=3)
    why = f"host port 9100/TCP conflicts with {whose}, which rules out 3 of the 3 nodes that could hold a pod"
    assert (row(world, "x").reason, row(world, "x").message) == (reason, why)
    assert world.phase("y") is Phase.RUNNING


@pytest.mark.parametrize(
    ("fields", "node"),
    [
        ({}, "n0"),
        ({"namespaces": ["shop"]}, "n2"),
        ({"namespaceSelector": {}}, "n2"),
        ({"namespaceSelector": {"matchLabels": {"tier": "front"}}}, "n2"),
        ({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "shop"}}}, "n2"),
        ({"namespaceSelector": {"matchLabels": {"tier": "back"}}}, "n0"),
    ],
)
def test_a_term_reaches_the_namespaces_that_it_names_or_selects(fields, node):
    shop = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": {"tier": "front"}}}
    world = site(shop, outsider("web", "n0", labels=WEB, namespace="shop"))
    assert list(stamp(add(world, "x", away_from(WEB, ZONE, **fields)), "x").placement["worker"]) == [node]


def test_a_pod_on_a_cordoned_node_still_closes_its_zone():
    world = add(site(), "x", labels=WEB)
    world.api.patch(Ref(NODE, "", "n0"), {"spec": {"unschedulable": True}})
    assert add(world, "y", away_from(WEB, ZONE)).nodes_of("y") == ["n2"]


def test_jobs_that_each_keep_other_jobs_away_get_a_node_each():
    world = site()
    for name in "wxyz":
        world.write(name, ruled(name, away_from({}, mismatchLabelKeys=[JOB_LABEL]), pods=2))
    world.settle()
    assert [world.nodes_of(name) for name in "wxyz"] == [["n0", "n0"], ["n1", "n1"], ["n2", "n2"], []]
    assert starts(world.advance(2 * HOUR), "z") == [[60]]


@pytest.mark.parametrize("rule", [{"matchLabelKeys": ["job-name"]}, {"mismatchLabelKeys": ["job-name"]}])
def test_jobs_whose_terms_differ_only_in_their_own_names_share_a_gang(rule):
    world = site()
    for name in "xyz":
        world.write(name, ruled(name, away_from({}, **rule), pods=2))
    assert len({id(each.options) for each in world.reconciler.decision().scheduler.pending}) == 1


def test_a_job_that_no_rule_concerns_keeps_its_gang_and_its_decision():
    world = add(add(site(), "x", away_from(WEB) | port(), WEB, pods=3, gpus=8), "y").settle()
    job_of_y = world.reconciler.decision().jobs["ml/y"]
    assert job_of_y.reusable and not job_of_y.pending.options[0].gang.demands[0].rules.conflicts


def test_terms_past_the_limit_of_a_namespace_are_left_to_kube_scheduler(monkeypatch):
    monkeypatch.setattr(pod_conflicts, "MAX_COMPARISONS", 1)
    world = site().write("x", ruled("x", away_from({"job-name": "x"}), pods=2))
    world.write("y", ruled("y", away_from({"job-name": "y"}), pods=2))
    assert [row(world, name).message for name in "xy"] == ["on n0, n1", "on n0"]


def test_roles_that_keep_apart_get_different_nodes():
    master = task(away_from({ROLE_LABEL: "worker"}), role="master")
    world = site().write("x", job("x", framework="pytorch", tasks=[master, task(pods=2, command=["train"])])).settle()
    assert stamp(world, "x").placement == {"master": {"n0": 1}, "worker": {"n1": 2}}
    assert world.phase("x") is Phase.RUNNING


def test_a_role_cannot_take_the_only_place_of_a_pod_that_goes_one_to_a_node():
    servers, workers = task(role="ps", pods=2, gpus=3), task(port(), pods=2, gpus=4)
    world = site(zones="aaaa").write("x", job("x", framework="tensorflow", tasks=[servers, workers])).settle()
    assert stamp(world, "x").placement == {"worker": {"n0": 1, "n1": 1}, "ps": {"n2": 2}}


def test_a_required_domain_is_one_with_enough_nodes():
    world = add(site(zones="abb"), "x", port(), pods=2, topology={"required": ZONE})
    assert world.nodes_of("x") == ["n1", "n2"]


@pytest.mark.parametrize("pod", [port(), away_from(WEB), away_from(WEB, ZONE)])
def test_backfill_leaves_a_reserved_job_its_port_and_its_domain(pod):
    world = add(site(zones="aa"), "first", gpus=6, pods=2, timeLimit="1h")
    add(world, "big", pod | {"nodeSelector": {HOST: "n0"}}, WEB, gpus=4, timeLimit="1h")
    where = {"nodeSelector": {HOST: "n1" if pod == away_from(WEB, ZONE) else "n0"}}
    add(world.advance(MINUTE), "long", pod | where, WEB, runtime="3h", timeLimit="3h")
    assert (row(world, "long").reason, row(world, "long").other) == (Reason.RESERVED, "ml/big")
    add(world, "short", pod | where, WEB, runtime="30m", timeLimit="30m")
    assert starts(world.advance(5 * HOUR), "big", "long", "short") == [[60], [120], [1]]


def test_a_reservation_is_for_the_end_of_a_job_on_a_node_that_it_cannot_use():
    world = add(site(zones="aa"), "first", {"nodeSelector": {HOST: "n1"}}, WEB, timeLimit="1h")
    add(world, "big", away_from(WEB, ZONE) | {"nodeSelector": {HOST: "n0"}}, gpus=8, timeLimit="1h")
    add(world.advance(MINUTE), "long", {"nodeSelector": {HOST: "n0"}}, runtime="3h", timeLimit="3h")
    assert starts(world.advance(5 * HOUR), "big", "long") == [[60], [120]]


@pytest.mark.parametrize("pod", [port(), away_from(WEB)])
def test_only_the_job_in_conflict_is_evicted(pod):
    world = site(zones="a").queue("a", min=8).queue("b")
    add(add(world, "holder", pod, WEB, queue="b").advance(MINUTE), "bystander", queue="b")
    add(world, "owner", pod, WEB)
    assert [world.phase(name) for name in ("holder", "bystander", "owner")] == ["Queued", "Running", "Running"]
    assert starts(world.advance(3 * HOUR), "holder", "bystander", "owner") == [[0, 61], [1], [1]]


def test_a_victim_may_be_on_a_node_that_the_job_cannot_use():
    world = site(zones="aa").queue("a", min=8).queue("b")
    add(world, "holder", {"nodeSelector": {HOST: "n1"}}, WEB, queue="b")
    add(world, "owner", away_from(WEB, ZONE) | {"nodeSelector": {HOST: "n0"}})
    assert (world.nodes_of("owner"), world.record("holder").attempts[0].reason) == (["n0"], Cause.EVICTED)


def test_nobody_is_evicted_while_a_port_stays_taken():
    world = site(zones="a").queue("a", min=8).queue("b")
    add(add(add(world, "holder", port()), "borrower", gpus=7, queue="b"), "owner", port())
    assert (world.phase("owner"), len(world.record("borrower").attempts)) == (Phase.QUEUED, 1)
    assert world.phase("borrower") is Phase.RUNNING


def test_a_port_is_kept_for_a_job_that_waits_for_its_victims():
    world = site(zones="a").queue("a", min=4).queue("b")
    add(world, "borrower", {"terminationGracePeriodSeconds": 600}, gpus=6, queue="b")
    add(add(world.advance(MINUTE), "owner", port(), gpus=4), "thief", port(), queue="b")
    assert starts(world.restart().advance(30 * MINUTE), "owner", "thief") == [[11], []]


def test_a_job_from_outside_git_waits_for_the_port_and_then_holds_it():
    world = add(site(zones="a"), "first", port())
    submitted = native("outside", {"namespace": "ml", **scripted("1h")}, suspend=True)
    submitted["spec"]["template"]["spec"]["containers"][0] |= port()["containers"][0]
    SimulatedApi.create(world.api, BATCH_JOB, submitted)
    assert "host port 8080/TCP" in row(world.settle(), "outside").message
    add(world.advance(90 * MINUTE), "last", port())
    assert starts(world.advance(2 * HOUR), "outside", "last") == [[60], [120]]


def test_the_port_of_a_pod_that_has_yet_to_get_its_node_is_held():
    waves = native("waves", scripted("1h"), parallelism=1, completions=3)
    waves["spec"]["template"]["spec"]["containers"][0] |= port()["containers"][0]
    world = site(zones="aa").write("waves", waves).settle()
    world.api.patch(Ref(NODE, "", "n0"), {"spec": {"unschedulable": True}})
    world.api.delete(ref_of(POD, world.api.list(Query(POD)).items[0]), "Background", force=True)
    world.write("y", ruled("y", port())).write("z", ruled("z"))
    assert [row(world, name).action for name in "yz"] == [Action.WAIT, Action.START]


def test_pods_of_different_clusters_never_conflict():
    world = World([zoned("n0", "a")]).cluster("east").cluster("west", context="west")
    world.context("west", [zoned("n0", "a"), zoned("n1", "b"), outsider("agent", "n1", port())])
    world.queue("a", cluster="east").queue("b", cluster="west")
    add(
        add(world, "x", away_from(WEB, ZONE), WEB),
        "y",
        away_from(WEB, ZONE) | {"nodeSelector": {ZONE: "a"}},
        WEB,
        queue="b",
    )
    add(world, "z", port(), WEB, queue="b")
    assert [world.phase(name) for name in "xyz"] == [Phase.RUNNING, Phase.RUNNING, Phase.QUEUED]
    assert f"anti-affinity by label app on {ZONE}" in row(world, "z").message
    assert "host port 8080/TCP" in row(world, "z").message


def test_a_cluster_that_adds_nodes_on_demand_admits_by_quota_alone():
    world = site(zones="a").cluster("main", placement="quota").queue("a", max=8).write("x", ruled("x", port(), pods=3))
    assert row(world, "x").action is Action.START


SPREAD = {"maxSkew": 1, "topologyKey": ZONE, "labelSelector": {"matchLabels": WEB}}


@pytest.mark.parametrize(
    ("pod", "is_pinned"),
    [
        ({"affinity": {"podAffinity": away_from(WEB)["affinity"]["podAntiAffinity"]}}, False),
        ({"topologySpreadConstraints": [SPREAD | {"whenUnsatisfiable": "DoNotSchedule"}]}, False),
        ({"topologySpreadConstraints": [SPREAD | {"whenUnsatisfiable": "ScheduleAnyway"}]}, True),
        (away_from(WEB, mismatchLabelKeys=["batch.kubernetes.io/job-completion-index"]), False),
    ],
)
def test_a_job_with_a_rule_that_placement_does_not_follow_is_not_pinned(pod, is_pinned):
    assert stamp(add(site(), "x", pod, WEB, pods=2), "x").pinned is is_pinned


@pytest.mark.parametrize("labels", [{JOB_LABEL: "first"}, {QUEUE_LABEL: "a"}, {"job-name": "first"}])
def test_a_term_selects_another_job_by_the_labels_that_its_pods_are_given(labels):
    world = site().write("first", ruled("first")).write("second", ruled("second", away_from(labels)))
    assert [row(world, name).message for name in ("first", "second")] == ["on n0", "on n1"]


def test_the_pods_of_a_job_that_is_being_adopted_count_as_that_jobs():
    world, manifest = site(zones="a"), adoption.plain(gpus=1)
    manifest["spec"]["template"]["spec"]["containers"][0]["ports"] = port()["containers"][0]["ports"]
    world.write("train", adoption.exported(adoption.create(world.api, manifest))).write("x", ruled("x", port()))
    assert row(world, "x").message == "host port 8080/TCP conflicts with other jobs on the 1 node with room for a pod"
