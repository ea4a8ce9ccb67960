"""How the pods of a job that is not pinned are kept in its domains, and the errors for levels that no node has."""

import pytest

from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.objects import BATCH_JOB, NODE, ref_of
from reconciler.model.phases import Action, Phase
from reconciler.model.times import HOUR
from tests.support import kinds, site, submissions
from tests.support.flavors import flavor
from tests.support.places import allowed, pod_specs, started
from tests.support.racks import KUEUE, PREFERRED, REQUIRED, asking, gang, racks
from tests.support.world import World

REPEATING = ("b1/r1", "b2/r1", "b2/r1", "b2/r2", "b2/r1")


def fleet(*paths, levels=("rack", "block")):
    world = World(racks(*paths)).write("h100", flavor("h100", topologyLevels=list(levels)))
    return world.queue("a", flavors=["h100"], preemptLowerPriority=True)


def unpinned(annotations, pods=2):
    return site.native("x", site.scripted("1h"), parallelism=pods, template=asking(kinds.pod(gpus=8), annotations))


def submit(world, annotations, **settings):
    manifest = submissions.batch("x", **settings)
    manifest["spec"] |= {"parallelism": 2, "template": asking(kinds.pod(gpus=8), annotations)}
    SimulatedApi.create(world.finished("a", "first").api, BATCH_JOB, manifest)
    return world.settle()


def preferences(spec):
    return spec["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]


def test_later_pods_may_use_the_whole_rack_and_not_its_namesake():
    (spec,) = pod_specs(started(fleet(*REPEATING).write("x", unpinned({REQUIRED: "rack"})))).values()
    assert allowed(spec, racks(*REPEATING)) == {"n1", "n2", "n4"}


def test_later_pods_prefer_the_planned_rack_and_may_leave_it():
    (spec,) = pod_specs(started(fleet(*REPEATING).write("x", unpinned({PREFERRED: "rack"})))).values()
    assert len(allowed(spec, racks(*REPEATING))) == 5
    expressions = [
        {rule["key"]: rule["values"] for rule in each["preference"]["matchExpressions"]} for each in preferences(spec)
    ]
    assert {"rack": ["r1"], "block": ["b2"]} in expressions


def test_a_job_whose_rack_is_gone_starts_again_although_its_namesake_is_there():
    world = fleet("b1/r1", "b2/r1").write("x", unpinned({REQUIRED: "rack"}, pods=1)).settle()
    assert world.nodes_of("x") == ["n0"]
    world.nodes.delete("n0")
    assert world.advance(600).nodes_of("x") == ["n1"]


def test_each_exclusive_job_gets_a_whole_path_and_no_two_get_one_name():
    paths = ("b1/r1", "b1/r1", "b2/r1", "b2/r1", "b1/r2", "b2/r2", "b2/r2")
    child = {"parallelism": 2, "completions": 2, "template": kinds.pod(gpus=8)}
    jobs = [{"name": "w", "replicas": 2, "template": {"spec": child}}]
    manifest = kinds.manifest("jobset", {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}, replicatedJobs=jobs)
    specs = pod_specs(started(fleet(*paths).write("x", manifest)))
    assert allowed(specs["w"], racks(*paths)) == {"n0", "n1", "n5", "n6"}


@pytest.mark.parametrize(("annotations", "settings"), [({REQUIRED: "rack"}, {}), ({}, {"topology": "rack"})])
def test_a_submitted_job_is_bound_to_its_rack_and_gets_another_after_an_eviction(annotations, settings):
    world = submit(fleet("b1/r1", "b1/r1", "b2/r1", "b2/r1"), annotations, **settings)

    def selector():
        return world.workload("x")["spec"]["template"]["spec"]["nodeSelector"]

    assert selector() == {"gpu": "h100", "block": "b1", "rack": "r1"}
    task = {"podTemplate": {"spec": {"nodeSelector": {"block": "b1"}}}}
    world.write("urgent", site.job("urgent", 8, task, site.scripted("30d"), priority="high")).advance(120)
    assert (world.phase("x"), selector()["block"]) == (Phase.RUNNING, "b2")


def test_a_submitted_job_prefers_only_the_rack_of_its_present_attempt():
    world = submit(World(racks("r1", "r1", "r2", "r2")).queue("a", preemptLowerPriority=True), {PREFERRED: "rack"})

    def preferred():
        spec = world.workload("x")["spec"]["template"]["spec"]
        assert "nodeSelector" not in spec
        return [each["preference"]["matchExpressions"][0]["values"] for each in preferences(spec)]

    assert preferred() == [["r1"]]
    task = {"podTemplate": {"spec": {"nodeSelector": {"rack": "r1"}}}}
    world.write("urgent", site.job("urgent", 8, task, site.scripted("30d"), priority="high")).advance(120)
    assert preferred() == [["r2"]]


def test_a_submitted_job_with_a_rule_that_cannot_be_kept_stays_suspended():
    world = submit(fleet("b1/r1", "b1/r1"), {REQUIRED: "rack", KUEUE + "group-name": "all"})
    assert world.workload("x")["spec"]["suspend"]
    assert ["podset-group-name cannot be kept" in each for each in world.messages("warning")] == [True]


def test_a_submitted_job_set_is_given_no_affinity_since_its_webhook_would_refuse_that():
    job = {"name": "w", "template": {"spec": {"template": asking(kinds.pod(), {PREFERRED: "rack"})}}}
    manifest = kinds.manifest("jobset", site.scripted("1h")["annotations"], replicatedJobs=[job], suspend=True)
    manifest["metadata"]["namespace"] = "ml"
    world, kind = World(racks("r1")).queue("a").finished("a", "first"), kinds.kind_named("jobset")
    world.api.create(kind, manifest)
    assert ["its preferred topology is dropped" in each for each in world.messages("warning")] == [True]
    released = world.settle().api.get(ref_of(kind, manifest))["spec"]
    assert (released["suspend"], released["replicatedJobs"]) == (False, [job])


TYPO = """\
apiVersion: reconciler.gitops/v1
kind: Job
metadata: {name: x}
spec:
  queue: a
  topology:
    required: %s
    preferred:
      - kubernetes.io/hostname
      - %s
  tasks: [{image: train, resources: {nvidia.com/gpu: 8}}]
"""


def errors(world):
    return [str(each) for each in world.plan().diagnostics if each.severity == "error"]


def test_a_required_level_that_no_node_has_is_an_error_until_a_node_has_it():
    world = World(racks("b1/r1")).queue("a").write("x", TYPO % ("blok", "rack"))
    message = 'x.yaml:7: error: ml/x: no node has the label blok, which its topology names. Did you mean "block"?'
    assert errors(world) == [message]
    assert world.settle().phase("x") is Phase.QUEUED
    world.api.patch(ref_of(NODE, racks("")[0]), {"metadata": {"labels": {"blok": "1"}}})
    assert (errors(world), world.settle().phase("x")) == ([], Phase.RUNNING)


def test_a_preferred_level_that_no_node_has_is_an_error_that_holds_nothing_up():
    world = World(racks("b1/r1")).queue("a").write("x", TYPO % ("block", "example.com/rack"))
    (message,) = errors(world)
    assert message.startswith("x.yaml:10: error: ml/x: no node has the label example.com/rack")
    assert (world.settle().phase("x"), errors(world)) == (Phase.RUNNING, [])


@pytest.mark.parametrize(("key", "severity"), [(REQUIRED, "error"), (PREFERRED, "warning")])
def test_so_is_one_in_kueues_annotation_unless_it_is_only_preferred(key, severity):
    world = World(racks("r1", "r1")).queue("a").write("x", unpinned({key: "row"}))
    assert [each.severity for each in world.plan().diagnostics if "no node has the label row" in each.message] == [
        severity
    ]


def test_nodes_that_are_down_or_have_yet_to_come_make_no_level_unknown():
    down = racks("b1/r1", "")
    down[0]["status"]["conditions"][0]["status"] = "False"
    for world in (World(down), World([])):
        world.write("h100", flavor("h100", topologyLevels=["rack"])).queue("a").write("x", TYPO % ("block", "rack"))
        assert errors(world) == []


def test_a_cluster_that_adds_nodes_on_demand_starts_the_job_with_a_warning():
    world = World(racks("")).cluster("main", placement="quota").queue("a", max=8)
    world.write("h100", flavor("h100", topologyLevels=["rack"])).write("x", TYPO % ("block", "rack"))
    assert (errors(world), world.plan().jobs["ml/x"].action) == ([], Action.START)
    assert any("its topology is not kept" in each for each in world.messages("warning"))


def test_a_flavors_level_that_none_of_its_nodes_has_is_an_error_that_stops_no_job():
    world = fleet("b1/r1", "b2/r1", "b2/r1", levels=("rack", "row", "block"))
    world.write("x", gang("x", 2, topology={"required": "rack"})).settle()
    (message,) = errors(world)
    assert message.startswith("h100.yaml:") and 'no node of Flavor "h100" has the label row' in message
    assert world.nodes_of("x") == ["n1", "n2"]
    assert world.advance(HOUR).phase("x") is Phase.SUCCEEDED
