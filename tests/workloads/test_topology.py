"""Kueue's annotations for topology, in every kind, and the rules that cannot be kept."""

from unittest.mock import patch

import pytest
import yaml

from reconciler.model.objects import PREFIX
from reconciler.model.phases import Action, Phase
from reconciler.model.times import HOUR
from reconciler.workloads.registry import adapter_for
from tests.support import kinds, site
from tests.support.flavors import flavor
from tests.support.places import allowed, pod_specs, started
from tests.support.racks import KUEUE, PREFERRED, REQUIRED, asking, gang, racks
from tests.support.world import World

SLICES = {KUEUE + "slice-required-topology": "rack", KUEUE + "slice-size": "1"}


def annotated(name, annotations):
    manifest = kinds.manifest(name)
    with adapter_for(manifest).editing(manifest) as templates:
        for template in templates:
            metadata = template.pod.setdefault("metadata", {})
            metadata["annotations"] = metadata.get("annotations", {}) | annotations
    return manifest


def job_set(**roles):
    """A JobSet whose roles each have so many pods of 8 GPUs, with these annotations."""
    jobs = []
    for name, (pods, annotations) in roles.items():
        child = {"backoffLimit": 0, "template": asking(kinds.pod(gpus=8), annotations)}
        jobs.append({"name": name, "replicas": pods, "template": {"spec": child}})
    return kinds.manifest("jobset", replicatedJobs=jobs)


def places(paths, manifest):
    nodes = racks(*paths)
    for each in nodes:
        each["status"]["allocatable"]["ephemeral-storage"] = "1Ti"
    specs = pod_specs(started(World(nodes).queue("a").write("x", manifest)))
    return {role: " ".join(sorted(allowed(spec, nodes))) for role, spec in specs.items()}


@pytest.mark.parametrize("name", sorted(kinds.SPECS.keys() - {"argo"}))
def test_every_kind_keeps_its_pods_in_the_required_domain(name):
    assert set(places(["", "r1"], annotated(name, {REQUIRED: "rack"})).values()) == {"n1"}


def test_roles_that_do_not_fit_in_one_rack_together_get_one_each():
    manifest = job_set(a=(2, {REQUIRED: "rack"}), b=(2, {REQUIRED: "rack"}))
    assert places(["r1", "r2", "r1", "r2"], manifest) == {"a": "n0 n2", "b": "n1 n3"}


def test_a_role_with_no_rule_goes_where_the_others_leave_room():
    manifest = job_set(free=(2, {KUEUE + "unconstrained-topology": "true"}), close=(2, {REQUIRED: "rack"}))
    assert places(["r1", "r1", "r2", ""], manifest) == {"free": "n2 n3", "close": "n0 n1"}


def test_the_jobs_own_level_holds_around_those_of_its_roles():
    manifest = job_set(a=(2, {REQUIRED: "rack"}), b=(1, {}))
    manifest["metadata"]["annotations"][PREFIX + "topology"] = "block"
    paths = ["b1/r1", "b1/r2", "b1/r3", "b2/r1", "b2/r2", "b2/r2"]
    assert places(paths, manifest) == {"a": "n4 n5", "b": "n3"}


def test_roles_that_share_a_node_do_not_get_each_others_nodes_outside_their_domains():
    manifest = job_set(close=(3, {REQUIRED: "rack"}), free=(3, {}))
    for job in manifest["spec"]["replicatedJobs"]:
        job["template"]["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"][site.GPU] = 4
    assert places(["r1", "r1", "r2"], manifest)["close"] == "n0 n1"


@pytest.mark.parametrize(("key", "action"), [(REQUIRED, Action.WAIT), (PREFERRED, Action.START)])
def test_too_many_roles_with_a_topology_are_not_searched_for(key, action):
    manifest = job_set(**{f"w{number}": (1, {key: "rack"}) for number in range(33)})
    plan = World(racks("r1", gpus=8 * 33)).queue("a").write("x", manifest).plan()
    assert ["more than 32 roles" in each.message for each in plan.diagnostics] == [True]
    assert (plan.jobs["ml/jobset"].action, plan.jobs["ml/jobset"].domains) == (action, ())


def test_a_wait_names_the_role_that_no_domain_holds():
    world = World(racks("r1", "r2", "r3")).queue("a").write("x", job_set(a=(2, {REQUIRED: "rack"}), b=(1, {})))
    assert world.plan().jobs["ml/jobset"].message.startswith("its a pods must be in one rack, and the best (r1)")


def test_a_preferred_level_climbs_the_flavors():
    world = World(racks("b1/r1", "b2/r1", "b3/r1", "b3/r2")).queue("a", flavors=["h100"])
    world.write("h100", flavor("h100", topologyLevels=["rack", "block"])).write(
        "x", job_set(a=(2, {PREFERRED: "rack"}))
    )
    assert [domain["block"] for domain in world.plan().jobs["ml/jobset"].domains] == ["b3", "b3"]


def test_the_roles_that_a_framework_makes_of_one_task_share_a_domain():
    task = {"replicas": 3, "podTemplate": {"metadata": {"annotations": {REQUIRED: "rack"}}}}
    world = World(racks("r1", "r1", "r2")).queue("a").write("x", site.job("x", 8, task, framework="paddle"))
    assert "would hold 2 of the 3" in world.plan().jobs["ml/x"].message


def test_a_queue_can_give_all_its_jobs_a_level():
    world = World(racks("r1", "r2", "r2")).queue("a", podDefaults={"metadata": {"annotations": {PREFERRED: "rack"}}})
    assert world.write("x", gang("x", 2)).settle().nodes_of("x") == ["n1", "n2"]


def test_a_native_manifest_can_prefer_levels_for_all_its_pods():
    manifest = job_set(a=(1, {}), b=(1, {}))
    manifest["metadata"]["annotations"][PREFIX + "preferred-topology"] = "rack, block"
    assert set(places(["b1/r1", "b2/r1", "b2/r2"], manifest).values()) == {"n1", "n2"}


def volcano(mode):
    manifest = kinds.manifest("volcano", networkTopology={"mode": mode, "highestTierAllowed": 1})
    manifest["spec"]["tasks"][0]["template"]["spec"]["schedulerName"] = "default-scheduler"
    return manifest


def with_task_annotations(annotations):
    return site.job("x", task={"podTemplate": {"metadata": {"annotations": annotations}}})


@pytest.mark.parametrize(
    ("manifest", "key", "severity"),
    [
        (annotated("batch", SLICES), "slice-required-topology", "error"),
        (annotated("spark", SLICES), "slice-required-topology", "error"),
        (with_task_annotations(SLICES), "slice-required-topology", "error"),
        (annotated("ray", {KUEUE + "slice-required-topology-constraints": "[]"}), "-constraints", "error"),
        (annotated("jobset", {REQUIRED: "rack", KUEUE + "group-name": "g"}), "group-name", "error"),
        (annotated("jobset", {PREFERRED: "rack", KUEUE + "group-name": "g"}), "group-name", "warning"),
        (annotated("batch", {REQUIRED: "my rack"}), "required-topology", "error"),
        (annotated("batch", {PREFERRED: ""}), "preferred-topology", "warning"),
        (annotated("batch", {REQUIRED: "rack", KUEUE + "unconstrained-topology": "true"}), "unconstrained", "error"),
        (annotated("argo", {REQUIRED: "rack"}), "required-topology", "error"),
        (annotated("argo", {PREFERRED: "rack"}), "preferred-topology", "warning"),
        (kinds.manifest("argo", {PREFIX + "preferred-topology": "rack"}), "preferred-topology", "warning"),
        (kinds.manifest("batch", {REQUIRED: "rack"}), "required-topology", "warning"),
        (volcano("hard"), "networkTopology", "error"),
        (volcano("soft"), "networkTopology", "warning"),
    ],
)
def test_a_rule_that_cannot_be_kept_is_reported_at_its_line(manifest, key, severity):
    text = yaml.safe_dump(manifest)
    plan = World(racks("r1")).queue("a").write("x", text).plan()
    found = [each for each in plan.diagnostics if key in each.message]
    assert {(each.file, each.severity) for each in found} == {("x.yaml", severity)}
    assert all(key in text.splitlines()[each.line - 1] for each in found)
    assert [row.action for row in plan.jobs.values()] == [Action.WAIT if severity == "error" else Action.START]


def test_volcano_is_left_to_keep_its_own_network_topology():
    manifest = kinds.manifest("volcano", networkTopology={"mode": "hard", "highestTierAllowed": 1})
    assert set(places(["r1", "r2"], manifest).values()) == {"n0 n1"}


def test_jobs_that_began_before_such_a_rule_was_an_error_run_to_their_end_and_no_further():
    world = World(racks("r1", "r1")).queue("a", preemptLowerPriority=True)
    task = {"podTemplate": {"metadata": {"annotations": SLICES}}}
    with patch("reconciler.workloads.job_template.broken_rules", return_value=()):
        world.write("done", site.job("done", 8, task, site.scripted("1m"))).advance(60)
        world.write("x", site.job("x", 8, task, site.scripted("1h"))).advance(1)
    assert not world.restart().plan().diagnostics
    world.write("urgent", gang("urgent", 2, runtime="1m", priority="high")).advance(30)
    assert (world.phase("x"), world.messages("error")) == (Phase.QUEUED, [])
    assert ["its run has begun" in each for each in world.messages("warning")] == [True]
    assert (world.advance(2 * HOUR).phase("x"), world.phase("done")) == (Phase.SUCCEEDED, Phase.SUCCEEDED)
    assert len(world.edit("done", run=2).settle().messages("error")) == 1
    assert [name for name, _ in world.started] == ["done", "x", "urgent", "x"]


@pytest.mark.parametrize(
    ("topology", "words"),
    [
        ({}, "names no level"),
        ({"preferred": []}, "names no level"),
        ({"preferred": ["rack", "rack"]}, "twice"),
        ({"preferred": ["rack", "kubernetes.io/hostname"]}, "finest"),
        ({"preferred": "rack, block"}, "node label"),
        ({"preferred": [f"l{n}" for n in range(17)]}, "16"),
        ({"required": ["rack"]}, "node label"),
    ],
)
def test_a_topology_that_makes_no_sense_is_an_error(topology, words):
    (message,) = World().queue("a").write("x", gang("x", 1, topology=topology)).messages("error")
    assert words in message
