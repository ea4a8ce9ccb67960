"""DRA devices as capacity, and claims as cost, on the simulated cluster, whose scheduler allocates real devices."""

import json

import pytest

from reconciler.cluster.api import Query, Rejected
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model import stored
from reconciler.model.claims import CLAIM_TEMPLATE, RESOURCE_API, RESOURCE_CLAIM
from reconciler.model.devices import DEVICE_CLASS, FOR_EXTENDED_RESOURCES, RESOURCE_SLICE
from reconciler.model.objects import BATCH_JOB, QUEUE_LABEL, RESOURCES_ANNOTATION, Ref
from reconciler.model.quantities import UNIT
from reconciler.model.snapshot import Snapshot
from reconciler.planning.decide import decide
from reconciler.service.publishing.redaction import redact
from tests.support import site, train_jobs
from tests.support.devices import (
    DRIVER,
    LARGE,
    claim,
    claiming,
    companion,
    device_class,
    dra_node,
    gpu,
    pod_claims,
    request,
    resource_slice,
    template,
)
from tests.support.site import GPU
from tests.support.trees import document
from tests.support.world import World

MIXED = [gpu(0, "16Gi"), gpu(1, "16Gi"), gpu(2), gpu(3)]


def world_of(*objects, classes=None, **queue):
    """A world with the queue `a` and these objects, or lists of them. By default one class names all GPUs."""
    flat = [one for each in objects for one in (each if isinstance(each, list) else [each])]
    return World([*flat, *([device_class()] if classes is None else classes)]).queue("a", **queue)


def declare(world, name, source, runtime="1h", **options):
    return world.write(name, claiming(name, source, runtime=runtime, **options))


def row(world, name):
    return world.plan().jobs[f"ml/{name}"]


def charged(world, name):
    return world.record(name).attempts[-1].requests.get(GPU, 0) / UNIT


def capacity(world, resource=GPU):
    return [node.allocatable.get(resource, 0) // UNIT for node in world.reconciler.decision().context.snapshot.nodes]


def held_devices(world):
    claims = world.api.list(Query(RESOURCE_CLAIM)).items
    results = (each.get("status", {}).get("allocation", {}).get("devices", {}).get("results", ()) for each in claims)
    return sorted(f"{one['pool']}/{one['device']}" for each in results for one in each)


def foreign_pod(name, node, **spec):
    spec = {"nodeName": node, "containers": [{"name": "main"}], **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "other"}, "spec": spec}


def native(name, source, **spec):
    manifest = site.native(name, **spec)
    manifest["spec"]["template"]["spec"] |= pod_claims(source) | {"containers": [{"name": "main", "image": "train:1"}]}
    return manifest


def partitioned(node):
    """One GPU that can be had whole, or as two halves."""

    def using(memory):
        return {"consumesCounters": [{"counterSet": "card", "counters": {"memory": {"value": memory}}}]}

    devices = [gpu(0, "40Gi", **using("40Gi")), gpu(1, "40Gi", **using("40Gi")), gpu(2, **using("80Gi"))]
    return resource_slice(node, devices, sharedCounters=[{"name": "card", "counters": {"memory": {"value": "80Gi"}}}])


@pytest.mark.parametrize(
    ("slices", "gpus"),
    [
        ([resource_slice("n0", 4, "old"), resource_slice("n0", 2, "new", generation=2)], 2),
        ([resource_slice("n0", 4, "old"), resource_slice("n0", 2, "new", generation=2, slices=2)], 0),
        ([resource_slice("n0", [gpu(index)], f"part-{index}", slices=2) for index in range(2)], 2),
        ([resource_slice("n0", [gpu(0), gpu(1, taints=[{"key": "bad", "effect": "NoSchedule"}])])], 1),
        ([resource_slice("n0", [gpu(0, taints=[{"key": "note", "effect": "None"}])])], 1),
        ([resource_slice("n0", 4, driver="nic.example.com")], 0),
        ([resource_slice("", 4)], 0),
        ([partitioned("n0")], 1),
    ],
    ids=["generation", "partial pool", "whole pool", "taint", "idle taint", "other driver", "no node", "partitions"],
)
def test_a_node_has_only_the_devices_that_claims_can_surely_get(slices, gpus):
    assert capacity(world_of(dra_node("n0", 0), slices)) == [gpus]


def test_no_device_counts_twice():
    narrow = device_class("large", "example.com/gpu", LARGE)
    world = world_of(dra_node("n0", MIXED), dra_node("n1", 4, gpus=4), classes=[device_class(), narrow])
    assert (capacity(world), capacity(world, "example.com/gpu")) == ([4, 4], [0, 0])
    assert any('"large" count as nvidia.com/gpu' in each for each in world.messages("warning"))


def test_the_newer_of_two_classes_has_their_name():
    old = device_class("a-old", creationTimestamp="2026-01-01T00:00:00Z")
    new = device_class("b-new", selector=LARGE, creationTimestamp="2026-02-01T00:00:00Z")
    assert capacity(world_of(dra_node("n0", MIXED), classes=[old, new])) == [2]


def test_a_job_waits_for_a_pool_that_is_not_whole_and_is_not_told_that_it_never_fits():
    world = world_of(dra_node("n0", 0), resource_slice("n0", 2, slices=2)).waiting("a", "train", gpus=2)
    assert "short of nvidia.com/gpu: n0" in row(world, "train").message
    assert not world.messages("warning")


def test_claims_and_extended_resources_share_a_node_and_a_quota_and_each_is_charged_once():
    world = world_of(dra_node("n0", 8), template("two", request(2)), max=6).running("a", "plain", gpus=2)
    declare(world, "gang", "two", replicas=2).settle()
    declare(world, "late", "two").settle()
    assert (charged(world, "plain"), charged(world, "gang"), len(held_devices(world))) == (2, 4, 6)
    assert row(world, "late").reason == "QuotaExceeded"
    world.advance(3600)
    assert (world.phase("gang"), world.phase("late"), len(held_devices(world))) == ("Succeeded", "Running", 4)


@pytest.mark.parametrize(
    "others",
    [
        [claim("held", namespace="other", holds=[("n0", 0), ("n0", 1)])],
        [claim(name, namespace="other", holds=[("n0", 0), ("n0", 1)]) for name in ("held", "shared")],
        [template("two", request(2), namespace="other"), foreign_pod("notebook", "n0", **pod_claims("two"))],
        [
            claim(
                "held", namespace="other", holds=[("n0", 0), ("n0", 1)], annotations={FOR_EXTENDED_RESOURCES: "true"}
            ),
            foreign_pod("notebook", "n0", containers=[{"name": "main", "resources": {"limits": {GPU: 2}}}]),
        ],
    ],
    ids=["claim", "shared devices", "claim not seen", "extended resource"],
)
def test_what_others_hold_is_not_free_and_counts_once(others):
    world = world_of(dra_node("n0", 4), others).waiting("a", "three", gpus=3).waiting("a", "two", gpus=2)
    assert (row(world, "three").reason, row(world, "two").action) == ("NoCapacity", "start")


def test_a_selector_narrows_the_nodes_and_the_forecast_knows_it():
    small = [gpu(index, "16Gi") for index in range(2)]
    world = world_of(dra_node("n0", small), dra_node("n1", 3), template("large", request(2, LARGE)))
    declare(world, "first", "large", timeLimit="1h").settle()
    declare(world, "second", "large").settle()
    assert (world.nodes_of("first"), row(world, "second").reason) == (["n1"], "NoCapacity")
    assert "2 nvidia.com/gpu that its claim selects, and the nodes it may use have 1" in row(world, "second").message
    assert dict(row(world, "second").requests).keys() == {"cpu", GPU}
    expected = world.plan().estimates["ml/second"].start
    assert world.advance(3700).record("second").attempts[0].start == expected


def test_on_a_mixed_node_a_selector_has_the_matching_devices_that_nobody_holds():
    world = world_of(dra_node("n0", MIXED), template("large", request(1, LARGE)), template("any"))
    declare(world, "small", "any").settle()
    for name in ("large-1", "large-2", "large-3"):
        declare(world, name, "large")
    world.settle()
    assert [world.phase(f"large-{n}") for n in (1, 2, 3)] == ["Running", "Running", "Queued"]
    assert held_devices(world) == ["n0/gpu-0", "n0/gpu-2", "n0/gpu-3"]


def test_the_job_that_holds_the_selected_devices_is_the_one_that_is_evicted():
    world = world_of(dra_node("n0", MIXED), template("large", request(2, LARGE)), template("any", request(2)))
    world.edit("a", preemptLowerPriority=True)
    declare(world, "on-small", "any").settle()
    world.advance(10).running("a", "on-large", gpus=2).advance(3000)
    declare(world, "urgent", "large", priority="high").settle()
    assert [world.phase(each) for each in ("on-small", "on-large", "urgent")] == ["Running", "Queued", "Running"]


def test_a_claim_keeps_off_a_device_plug_in_and_a_plain_request_off_a_class_that_only_git_names():
    world = world_of(dra_node("n0", 0, gpus=2), dra_node("n1", 4), template("one"), classes=[device_class(resource="")])
    world.cluster("main", deviceClasses={DRIVER: GPU})
    declare(world, "claimed", "one").settle()
    world.waiting("a", "plain", gpus=1, count=3).settle()
    assert (world.nodes_of("claimed"), charged(world, "claimed")) == (["n1"], 1)
    assert [world.nodes_of(f"plain-{n}") for n in range(3)] == [["n0"], ["n0"], []]


def test_a_plain_request_that_only_the_clusters_name_serves_gets_a_warning():
    world = world_of(dra_node("n0", 2), classes=[device_class(resource="")]).waiting("a", "plain")
    world.cluster("main", deviceClasses={DRIVER: GPU, "gpu.exampel.com": GPU})
    assert row(world, "plain").action == "start"
    warnings = " ".join(world.messages("warning"))
    assert "Use a claim" in warnings and f'Did you mean "{DRIVER}"' in warnings


def test_a_shared_claim_is_charged_once_and_keeps_its_pods_on_one_node():
    world = world_of(dra_node("n0", 1), dra_node("n1", 1), dra_node("n2", 2), claim("both", request(2)), max=2)
    declare(world, "three", "both", replicas=3, shared=True).settle()
    assert (world.nodes_of("three"), charged(world, "three")) == (["n2"] * 3, 2)
    assert (world.advance(3600).phase("three"), held_devices(world)) == ("Succeeded", [])


def test_a_job_goes_to_the_node_on_which_its_claim_is_allocated():
    world = world_of(dra_node("n0", 1), dra_node("n1", 1), claim("kept", holds=[("n1", 0)]))
    declare(world, "train", "kept", shared=True).settle()
    assert (world.nodes_of("train"), charged(world, "train")) == (["n1"], 1)


def test_jobs_that_name_one_claim_run_on_its_node_and_each_is_charged():
    world = world_of(dra_node("n0", 2), dra_node("n1", 2), claim("both", request(2)))
    declare(world, "first", "both", shared=True)
    declare(world, "second", "both", shared=True, runtime="2h").advance(600)
    assert world.nodes_of("first") == world.nodes_of("second") != []
    assert [charged(world, name) for name in ("first", "second")] == [2, 2]
    assert world.started == [("first", 1), ("second", 1)]


def test_partitions_are_handed_out_without_overlap():
    halves = template("half", request(1, f"!({LARGE})"))
    world = world_of(dra_node("n0", 0), partitioned("n0"), halves, template("whole", request(1, LARGE)))
    for name, source in (("half-1", "half"), ("half-2", "half"), ("whole", "whole")):
        declare(world, name, source)
    assert [world.settle().phase(name) for name in ("half-1", "half-2", "whole")] == ["Running", "Running", "Queued"]
    assert not world.messages("warning")
    assert (world.advance(3600).phase("whole"), len(world.started)) == ("Running", 3)


@pytest.mark.parametrize(
    ("asked", "gpus", "node"),
    [
        (template("t", request(None)), 4, "n1"),
        (template("t", [request(2, LARGE), request(3)]), 3, "n1"),
        (template("t", request(1), request(2)), 3, "n1"),
        (template("t", request(1, capacity={"requests": {"memory": "20Gi"}})), 1, "n1"),
        (template("t", request(2), constraints=[{"matchAttribute": f"{DRIVER}/numa"}]), 2, "n1"),
    ],
    ids=["all", "first available", "two requests", "capacity", "constraint"],
)
def test_each_form_of_request_is_charged_the_most_that_it_can_get(asked, gpus, node):
    small = [gpu(index, "16Gi", {"numa": index}) for index in range(2)]
    large = [gpu(index, attributes={"numa": index // 2}) for index in range(4)]
    world = declare(world_of(dra_node("n0", small), dra_node("n1", large), asked), "train", "t").settle()
    assert (charged(world, "train"), world.nodes_of("train")) == (gpus, [node])


@pytest.mark.parametrize(
    ("asked", "severity", "cause"),
    [
        (template("other"), "warning", "namespace ml does not have it"),
        (template("t", request(of="missing")), "warning", 'no DeviceClass "missing"'),
        (template("t", request(of="nic")), "error", 'DeviceClass "nic" counts as no resource'),
        (template("t", request(of="fabric")), "error", "belong to no single node"),
        (template("t", request(adminAccess=True)), "error", "adminAccess"),
        (template("t", request(1, f"device.attributes['{DRIVER}'].modle == 'x'")), "error", '"modle"'),
        (template("t", request(1, "device.driver ==")), "error", "not valid CEL"),
        (template("t", [request(), request(of="fpga")]), "error", "example.com/fpga or nvidia.com/gpu"),
        (template("t", request(), request(), constraints=[{"matchAttribute": "a/b"}]), "error", "constraint"),
    ],
)
def test_a_claim_that_cannot_be_counted_keeps_only_its_own_job_from_starting(asked, severity, cause):
    names = {"nic": "", "fabric": "example.com/link", "fpga": "example.com/fpga"}
    classes = [device_class(), *(device_class(n, resource, f"device.driver == '{n}'") for n, resource in names.items())]
    slices = [resource_slice(node, 1, driver=name) for node, name in (("n0", "nic"), ("", "fabric"), ("n0", "fpga"))]
    world = declare(world_of(dra_node("n0", 2), slices, asked, classes=classes), "train", "t").running("a", "other")
    assert (row(world, "train").reason, world.started) == ("UncountedClaim", [("other", 1)])
    (found,) = world.plan().diagnostics
    assert (found.file, found.severity) == ("train.yaml", severity)
    assert 'ResourceClaimTemplate "t"' in found.message and cause in found.message


def test_a_job_starts_once_its_template_exists():
    world = declare(world_of(dra_node("n0", 2), template("other")), "train", "t").settle()
    world.api.create(CLAIM_TEMPLATE, template("t"))
    assert world.settle().phase("train") == "Running"


@pytest.mark.parametrize(
    ("name", "declared"),
    [("compute-domain-default-channel.nvidia.com", {}), ("nic", {"nic": "uncounted"}), ("nic", {"*": "uncounted"})],
)
def test_claims_for_other_things_than_accelerators_can_pass_uncounted(name, declared):
    classes = [device_class(), device_class(name, "", "device.driver == 'other'")]
    asked = template("t", request(2), request(of=name))
    world = world_of(dra_node("n0", 2), resource_slice("n0", 1, driver="other"), asked, classes=classes)
    declare(world.cluster("main", deviceClasses=declared), "train", "t").settle()
    assert world.record("train").attempts[0].requests == {"cpu": UNIT, GPU: 2 * UNIT}
    assert world.phase("train") == "Running"


@pytest.mark.parametrize("gone", [[CLAIM_TEMPLATE], [CLAIM_TEMPLATE, RESOURCE_CLAIM, RESOURCE_SLICE, DEVICE_CLASS]])
def test_a_running_job_keeps_its_charge_whatever_becomes_of_its_template_and_devices(gone):
    world = declare(world_of(dra_node("n0", 8), template("t", request(2)), max=4), "train", "t", replicas=2).settle()
    for kind in gone:
        for meta in (each["metadata"] for each in world.api.list(Query(kind)).items):
            world.api.delete(Ref(kind, meta.get("namespace", ""), meta["name"]), "Background")
    assert (charged(world.advance(60), "train"), world.phase("train")) == (4, "Running")
    world.api.create(CLAIM_TEMPLATE, template("t", request(4)))
    world.restart().advance(60)
    assert (charged(world, "train"), world.phase("train"), len(world.started)) == (4, "Running", 1)


def test_a_job_that_ran_uncounted_is_charged_what_it_holds_and_is_not_restarted():
    world = world_of(dra_node("n0", 4), template("t", request(3)), classes=[device_class(resource="")], max=2)
    declare(world.cluster("main", deviceClasses={"*": "uncounted"}), "train", "t").settle()
    assert charged(world, "train") == 0
    world.cluster("main").advance(60).cluster("main", deviceClasses={DRIVER: GPU}).advance(60)
    assert (charged(world, "train"), world.phase("train"), len(world.started)) == (3, "Running", 1)


@pytest.mark.parametrize(("made", "gpus"), [(template, 4), (claim, 2)])
def test_a_job_brings_its_template_or_its_claim_from_git(made, gpus):
    world = world_of(dra_node("n0", 4)).write("gpus", companion(made("t", request(2, LARGE)), "train"))
    declare(world, "train", "t", replicas=2, shared=made is claim).settle()
    assert (world.phase("train"), charged(world, "train"), len(held_devices(world))) == ("Running", gpus, gpus)
    world.advance(3600).edit("train", run=2).settle()
    assert (world.phase("train"), charged(world, "train"), len(world.started)) == ("Running", gpus, 2)


@pytest.mark.parametrize(
    ("asked", "word", "cause"),
    [
        (request(1, "device.driver = 'x'"), "expression", "not valid CEL"),
        (request(33), "count", "from 1 to 32"),
        (request("2"), "count", "whole number"),
        (request(cuont=2), "cuont", '"count"'),
        (request(allocationMode="all"), "allocationMode", "ExactCount or All"),
    ],
)
def test_a_mistake_in_a_committed_template_is_an_error_at_its_line(asked, word, cause):
    text = json.dumps(companion(template("t", asked), "train"), indent=1)
    world = declare(world_of(dra_node("n0", 4)).write("gpus", text), "train", "t").settle()
    (found,) = world.plan().diagnostics
    assert (found.file, world.started) == ("gpus.yaml", [])
    assert word in text.splitlines()[found.line - 1] and cause in found.message


def test_native_manifests_and_submissions_are_charged_for_their_claims():
    world = world_of(dra_node("n0", 8), template("t", request(2)), max=4).write("git", native("git", "t")).settle()
    for name in ("first", "second"):
        metadata = {"namespace": "ml", "labels": {QUEUE_LABEL: "a"}}
        SimulatedApi.create(world.api, BATCH_JOB, native(name, "t", metadata=metadata, suspend=True))
        world.advance(1)
    assert (charged(world, "git"), charged(world, "first"), row(world, "second").reason) == (2, 2, "QuotaExceeded")


@pytest.mark.parametrize("adopted", [True, False])
def test_a_job_that_runs_already_is_charged_for_its_claims(adopted):
    world = world_of(dra_node("n0", 4), template("t", request(2)))
    labels = {} if adopted else {QUEUE_LABEL: "a"}
    SimulatedApi.create(world.api, BATCH_JOB, native("old", "t", metadata={"namespace": "ml", "labels": labels}))
    world.advance(5)
    if adopted:
        world.write("old", native("old", "t", metadata={"annotations": {"reconciler.gitops/adopt": "true"}}))
    world.advance(5).running("a", "rest", gpus=2).waiting("a", "more").settle()
    assert (charged(world, "old"), row(world, "more").reason) == (2, "NoCapacity")


def test_a_workflow_must_declare_what_its_claims_take():
    step = {"name": "main", "container": {"image": "train:1"}, "podSpecPatch": json.dumps(pod_claims("t"))}
    metadata = {
        "name": "flow",
        "labels": {QUEUE_LABEL: "a"},
        "annotations": {RESOURCES_ANNOTATION: json.dumps({GPU: 1})},
    }
    workflow = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": metadata}
    world = world_of(dra_node("n0", 4), template("t", request(2)))
    world.write("flow", workflow | {"spec": {"entrypoint": "main", "templates": [step]}})
    assert "it takes 2 nvidia.com/gpu, more than" in world.messages("error")[0]
    metadata["annotations"][RESOURCES_ANNOTATION] = json.dumps({GPU: 3})
    assert (row(world, "flow").action, row(world, "flow").requests) == ("start", {GPU: 3 * UNIT})


def test_a_claim_takes_a_flavor_and_a_rack():
    places = [("a100", "r1"), ("h100", "r1"), ("h100", "r2"), ("h100", "r2")]
    nodes = [dra_node(f"n{index}", 4, gpu=kind, rack=rack) for index, (kind, rack) in enumerate(places)]
    world = world_of(*nodes, template("t", request(4)), flavors=["h100", "a100"])
    for name in ("h100", "a100"):
        world.write(name, document("Flavor", name, nodeSelector={"gpu": name}))
    declare(world, "gang", "t", replicas=2, topology={"required": "rack"}).settle()
    assert (world.nodes_of("gang"), world.record("gang").attempts[0].flavor) == (["n2", "n3"], "h100")


def test_each_cluster_has_its_own_devices_and_names():
    world = World([0])
    world.context("east", [*dra_node("n0", MIXED[:2]), device_class(), template("t", request(2, LARGE))])
    west = world.context("west", [*dra_node("n0", MIXED), device_class(resource=""), template("t", request(2, LARGE))])
    world.cluster("east", context="east").cluster("west", context="west", deviceClasses={DRIVER: "example.com/gpu"})
    world.queue("a", cluster="east").queue("b", cluster="west")
    declare(world, "train", "t", queue=["a", "b"]).settle()
    assert (west.started, world.record("train").attempts[0].requests["example.com/gpu"]) == ([("train", 1)], 2 * UNIT)


def test_an_autoscaled_cluster_charges_claims_before_it_has_a_node():
    world = world_of(template("t", request(2, LARGE))).cluster("main", placement="quota")
    world.queue("a", max={GPU: 3, "cpu": 8})
    declare(declare(world, "first", "t"), "second", "t")
    assert (row(world, "first").action, row(world, "second").reason) == ("start", "QuotaExceeded")


def test_a_resource_quota_counts_claims_by_class_and_not_as_requests():
    hard = {f"{DRIVER}.deviceclass.resource.k8s.io/devices": "5", f"requests.{GPU}": "1"}
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q", "namespace": "ml"}}
    world = world_of(dra_node("n0", 8), template("t", request(2)), quota | {"spec": {"hard": hard}})
    declare(world, "gang", "t", replicas=2).settle()
    declare(world, "late", "t").advance(60)
    assert (world.phase("gang"), world.phase("late")) == ("Running", "Queued")
    assert "deviceclass.resource.k8s.io/devices" in row(world, "late").message


def test_the_stored_snapshot_holds_no_uuids_nor_others_names_and_gives_the_same_plan():
    def devices(node):
        return [gpu(n, "80Gi" if node else "16Gi", {"uuid": f"GPU-{node}-{n}", "index": n}) for n in range(8)]

    nodes = [dra_node(f"n{node}", devices(node)) for node in range(20)]
    by_uuid = template("by-uuid", request(1, f"device.attributes['{DRIVER}'].uuid.startsWith('GPU')"))
    others = [template("secret-name", namespace="other"), claim("secret-name", namespace="other", holds=[("n1", 0)])]
    world = world_of(*nodes, template("t", request(8, LARGE)), by_uuid, others)
    declare(world, "running", "t").settle()
    live = declare(declare(world, "next", "t", replicas=17), "picky", "by-uuid").reconciler.decision()
    specs, records = live.context.specs, live.context.records
    data = stored.dump(redact(live.context.given, specs, records))
    assert "GPU-" not in json.dumps(data) and "secret-name" not in json.dumps(data)
    offline = decide(specs, stored.load(Snapshot, data), records, live.context.now).plan
    assert offline.jobs == live.plan.jobs and offline.jobs["ml/next"].action == "start"
    assert "uuid, which has too many values" in offline.jobs["ml/picky"].message


@pytest.mark.parametrize(
    ("status", "cause"),
    [(403, "resources: [deviceclasses, resourceslices, resourceclaimtemplates, resourceclaims]"), (404, "not serve")],
)
def test_where_claims_cannot_be_read_new_ones_wait_and_running_ones_stay_charged(monkeypatch, status, cause):
    world = world_of(dra_node("n0", 8, gpus=8), template("t", request(2)), max=4)
    declare(world, "old", "t").settle()
    listing = world.api.list

    def refusing(query):
        if query.kind.api_version == RESOURCE_API:
            raise Rejected(status, "no")
        return listing(query)

    monkeypatch.setattr(world.api, "list", refusing)
    declare(world.restart(), "new", "t").running("a", "plain", gpus=2).waiting("a", "more").advance(600)
    assert (world.phase("old"), charged(world, "old"), row(world, "more").reason) == ("Running", 2, "QuotaExceeded")
    assert row(world, "new").reason == "UncountedClaim" and cause in row(world, "new").message
    assert len(world.messages("warning")) == (2 if status == 403 else 1)
    assert row(world.cluster("main", deviceClasses={"*": "uncounted"}), "new").action == "start"


def test_a_queue_with_too_many_different_selections_takes_them_in_turns(monkeypatch):
    monkeypatch.setattr("reconciler.planning.nodes.selected_devices.MOST_SELECTIONS", 2)
    templates = [template(f"t{n}", request(1, f"device.attributes['{DRIVER}'].index == {n}")) for n in range(5)]
    world = world_of(dra_node("n0", [gpu(n, attributes={"index": n}) for n in range(4)]), templates)
    for n in range(5):
        declare(world, f"job-{n}", f"t{n}")
    assert [row(world, f"job-{n}").action for n in range(3)] == ["start", "start", "wait"]
    assert [world.settle().phase(f"job-{n}") for n in range(5)] == [*["Running"] * 4, "Queued"]
    assert row(world, "job-4").reason == "Unschedulable"


def test_a_train_job_is_charged_for_the_claims_of_its_runtime():
    trainer = train_jobs.replicated()
    trainer["template"]["spec"]["template"]["spec"] |= pod_claims("t")
    world = world_of(dra_node("n0", 8), template("t", request(3)), train_jobs.runtime(trainer))
    assert row(world.write("train", train_jobs.train_job(nodes=2)), "train").requests[GPU] == 6 * UNIT
