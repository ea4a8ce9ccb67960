"""`init --from-cluster` on a real API server."""

import pytest
import yaml

from reconciler.model.objects import ELASTIC_QUOTA, VOLCANO_QUEUE, Kind
from tests.support.control_plane import CRD
from tests.support.crds import install_crds
from tests.support.site import GPU, call


def named(name, namespace=None, **spec):
    return {"metadata": {"name": name, **({"namespace": namespace} if namespace else {})}, "spec": spec}


def quota(**flavors):
    rows = [{"name": name, "resources": [{"name": GPU, **row}]} for name, row in flavors.items()]
    return [{"coveredResources": [GPU], "flavors": rows}]


@pytest.fixture(scope="session")
def kueue(control_plane):
    kinds = [
        Kind("kueue.x-k8s.io/v1beta1", name, f"{name.lower()}s", name == "LocalQueue")
        for name in ("ClusterQueue", "ResourceFlavor", "LocalQueue")
    ]
    kinds.append(Kind("kueue.x-k8s.io/v1beta1", "WorkloadPriorityClass", "workloadpriorityclasses", False))
    kinds.append(Kind("kueue.x-k8s.io/v1alpha1", "Topology", "topologies", False))
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind in kinds:
        version = kind.api_version.partition("/")[2]
        spec = {
            "group": "kueue.x-k8s.io",
            "names": {"kind": kind.kind, "plural": kind.plural},
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        }
        control_plane.create(CRD, named(f"{kind.plural}.kueue.x-k8s.io", **spec))
    control_plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    return kinds


@pytest.fixture
def imported(kube, tmp_path):
    def run():
        done = call("init", tmp_path, "--from-cluster", "--kubeconfig", kube.kubeconfig, "--format", "json")
        assert done.status == 0, done.err
        assert call("validate", tmp_path, "--format", "json").json["diagnostics"] == []
        specs = {path.stem: yaml.safe_load(path.read_text())["spec"] for path in tmp_path.glob("platform/queues/*")}
        return specs, "\n".join(done.json["notCarriedOver"])

    return run


def test_kueue_becomes_flavors_and_a_tree_by_cohort_and_namespace(kube, kueue, imported, tmp_path):
    cluster_queue, flavor, local_queue, _, topology = kueue
    tolerations = [{"key": "gpu", "operator": "Exists"}]
    kube.create(topology, named("racks", levels=[{"nodeLabel": "block"}, {"nodeLabel": "rack"}]))
    kube.create(flavor, named("h100", nodeLabels={"gpu": "h100"}, tolerations=tolerations))
    kube.create(flavor, named("t4", nodeLabels={"gpu": "t4"}, topologyName="racks"))
    groups = quota(t4={"nominalQuota": 2, "lendingLimit": 0}, h100={"nominalQuota": 8, "borrowingLimit": 4})
    rules = {"queueingStrategy": "StrictFIFO", "preemption": {"withinClusterQueue": "LowerPriority"}}
    kube.create(cluster_queue, named("vision", cohort="lab", resourceGroups=groups, **rules))
    kube.create(cluster_queue, named("speech", cohort="lab", resourceGroups=quota(h100={"nominalQuota": "16"})))
    kube.create(cluster_queue, named("solo.v2", stopPolicy="Hold", resourceGroups=quota(t4={"nominalQuota": 1})))
    for namespace, queue in (("ml", "vision"), ("ml", "speech"), ("default", "speech")):
        kube.add_namespace(namespace)
        kube.create(local_queue, named(queue, namespace, clusterQueue=queue))
    specs, left = imported()
    assert {path.stem: yaml.safe_load(path.read_text())["spec"] for path in tmp_path.glob("platform/flavors/*")} == {
        "h100": {"nodeSelector": {"gpu": "h100"}, "tolerations": tolerations},
        "t4": {"nodeSelector": {"gpu": "t4"}, "topologyLevels": ["rack", "block"]},
    }
    assert specs["vision"] == {
        "parent": "lab",
        "namespace": "ml",
        "flavors": [{"name": "t4", "min": {GPU: "2"}}, {"name": "h100", "min": {GPU: "8"}, "max": {GPU: "12"}}],
        "backfill": "none",
        "preemptLowerPriority": True,
    }
    assert {each["name"]: each["max"] for each in specs["lab"]["flavors"]} == {"h100": {GPU: "24"}, "t4": {GPU: "2"}}
    assert specs["speech-ml"] == {"parent": "speech", "namespace": "ml"}
    assert (specs["solo-v2"]["flavors"][0]["max"], specs["solo-v2"]["state"]) == ({GPU: "1"}, "held")
    assert [word for word in ("lendingLimit", "reclaimWithinCohort") if word not in left] == []


def test_each_of_kueues_priority_classes_is_listed_with_the_priority_that_stands_for_it(kube, kueue, imported):
    cluster_queue, _, _, priority_class, _ = kueue
    kube.create(cluster_queue, named("a", resourceGroups=quota(h100={"nominalQuota": 8})))
    for name, value in (("urgent", 10_000), ("filler", -5)):
        kube.create(priority_class, {"metadata": {"name": name}, "value": value})
    _, left = imported()
    for name, value in (("urgent", 10_000), ("filler", -5)):
        (line,) = [line for line in left.splitlines() if line.startswith(f"WorkloadPriorityClass {name}: ")]
        assert f"`priority: {value}`" in line


def in_hierarchy(name, path, weights, **spec):
    annotations = {"volcano.sh/hierarchy": path, "volcano.sh/hierarchy-weights": weights}
    return {"metadata": {"name": name, "annotations": annotations}, "spec": spec}


def test_volcanos_hierarchy_annotations_become_parents_and_weights(kube, imported):
    install_crds(kube, VOLCANO_QUEUE)
    kube.create(VOLCANO_QUEUE, in_hierarchy("root-eng-prod", "root/eng/prod", "1/2/8", deserved={GPU: 4}))
    kube.create(VOLCANO_QUEUE, in_hierarchy("root-eng-dev", "eng/dev", "2/0.5"))
    kube.create(VOLCANO_QUEUE, in_hierarchy("sci", "root/sci", "1/5"))
    kube.create(VOLCANO_QUEUE, in_hierarchy("default", "root", "1"))
    specs, left = imported()
    assert {name: (spec.get("parent"), spec["weight"]) for name, spec in specs.items()} == {
        "eng": (None, 2),
        "root-eng-prod": ("eng", 8),
        "root-eng-dev": ("eng", 1),
        "sci": (None, 5),
        "default": (None, 1),
    }
    assert "hierarchy" not in left


def test_what_the_annotations_say_and_no_queue_can_is_listed(kube, imported):
    install_crds(kube, VOLCANO_QUEUE)
    for each in (
        in_hierarchy("a", "root/lab/both", "1/2/3"),
        in_hierarchy("b", "root/lab/both", "1/7/3", weight=4),
        in_hierarchy("short", "root/x/y", "1/2"),
        in_hierarchy("words", "root/x", "1/many"),
        in_hierarchy("twice", "root/x/twice", "1/1/1", parent="org"),
        named("lab"),
        named("org"),
        named("root", capability={GPU: 64}),
        {"metadata": {"name": "timed", "annotations": {"volcano.sh/sla-waiting-time": "1h"}}, "spec": {}},
    ):
        kube.create(VOLCANO_QUEUE, each)
    specs, left = imported()
    parents = {name: spec["parent"] for name, spec in specs.items() if "parent" in spec}
    # The Queue named lab takes jobs, so it cannot stand for the level of that name.
    assert parents == {"a": "both", "b": "both", "both": "lab-2", "twice": "org"}
    assert (specs["lab-2"]["weight"], specs["both"]["weight"], specs["b"]["weight"]) == (2, 3, 4)
    expected = ("Queue short: ", "Queue words: ", "Queue twice: ", "weight 7", "sla-waiting-time", "Queue root: cap")
    assert [words for words in expected if words not in left] == []


def test_volcano_queues_keep_their_tree_and_lose_guarantees_that_cannot_be_kept(kube, imported):
    install_crds(kube, VOLCANO_QUEUE)
    kube.create(VOLCANO_QUEUE, named("lab", parent="root", capability={GPU: 8, "pods": 50}))
    kube.create(VOLCANO_QUEUE, named("a", parent="lab", weight=3, deserved={GPU: 6, "cpu": 4}))
    kube.create(VOLCANO_QUEUE, named("b", parent="lab", deserved={GPU: 6}, reclaimable=False))
    specs, left = imported()
    assert specs["a"] == {"parent": "lab", "weight": 3, "min": {"cpu": "4"}}
    assert specs["lab"]["max"] == {GPU: "8"}
    assert [word for word in ("50 pods", "reclaimable", f"guarantee of {GPU}") if word not in left] == []


def test_a_volcano_queue_gets_the_larger_of_its_guarantee_and_what_it_deserves(kube, imported):
    install_crds(kube, VOLCANO_QUEUE)
    kube.create(VOLCANO_QUEUE, named("a", deserved={GPU: 2, "cpu": 8}, guarantee={"resource": {GPU: 4, "cpu": 1}}))
    assert imported()[0]["a"]["min"] == {GPU: "4", "cpu": "8"}


def test_an_elastic_quota_becomes_the_queue_of_its_namespace(kube, imported):
    install_crds(kube, ELASTIC_QUOTA)
    kube.add_namespace("ml")
    kube.create(ELASTIC_QUOTA, named("quota", "ml", min={GPU: 2}, max={GPU: 4, "cpu": 0}))
    assert imported()[0] == {"ml": {"namespace": "ml", "min": {GPU: "2"}, "max": {GPU: "4", "cpu": "0"}}}


def test_a_cluster_with_no_quota_writes_nothing(kube, tmp_path):
    done = call("init", tmp_path, "--from-cluster", "--kubeconfig", kube.kubeconfig)
    assert (done.status, list(tmp_path.iterdir())) == (1, [])
    assert "no quota" in done.err
