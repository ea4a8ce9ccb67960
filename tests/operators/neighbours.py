"""Volcano as a queue's back end, and Kueue in the same cluster. `make test-operators` runs these."""

import pytest

from reconciler.model.objects import BATCH_JOB, KUEUE_QUEUE_LABEL, POD, SIMULATE_SUBMIT, VOLCANO_QUEUE, Kind
from tests.operators.trial import PATIENCE
from tests.support import eventually, submissions
from tests.support.repos import write_files
from tests.support.site import GPU, call, job, queue
from tests.support.statuses import tasks
from tests.support.volcano import TREES, tree_specs
from tests.support.world import node, write_state

FLAVOR, CLUSTER_QUEUE, LOCAL_QUEUE, COHORT, WORKLOAD = (
    Kind("kueue.x-k8s.io/v1beta2", name, f"{name.lower()}s", namespaced=name in ("LocalQueue", "Workload"))
    for name in ("ResourceFlavor", "ClusterQueue", "LocalQueue", "Cohort", "Workload")
)


def declare(site, tree):
    """Push one of TREES in place of any other."""
    others = {name: None for each in TREES.values() for name in each if site.kube.get(VOLCANO_QUEUE, "", name)}
    site.push(**others | {name: queue(name, **spec) for name, spec in tree_specs(tree).items()})


def add_local_queue(kube, name):
    """Give the namespace a LocalQueue that admits nothing yet, and wait until Kueue knows of it."""
    kube.create(LOCAL_QUEUE, {"metadata": {"name": name, "namespace": "ml"}, "spec": {"clusterQueue": "all"}})
    eventually(lambda: kube.get(LOCAL_QUEUE, "ml", name).get("status"))


def give_kueue_quota(kube):
    kube.create(FLAVOR, {"metadata": {"name": "any"}})
    group = {"coveredResources": [GPU], "flavors": [{"name": "any", "resources": [{"name": GPU, "nominalQuota": 8}]}]}
    kube.create(
        CLUSTER_QUEUE, {"metadata": {"name": "all"}, "spec": {"namespaceSelector": {}, "resourceGroups": [group]}}
    )


@pytest.mark.operator("volcano")
@pytest.mark.parametrize("tree", TREES)
def test_one_apply_starts_a_job_in_a_new_tree_of_volcano_queues(site, tree):
    declare(site, tree)
    site.push(job("train", framework="pytorch", tasks=tasks(worker=2)))
    site.apply()
    assert site.phases()["train"] in ("Starting", "Running")
    site.settle(train="Running")
    assert {each["spec"]["schedulerName"] for each in site.kube.list(POD, "ml")} == {"volcano"}


@pytest.mark.operator("volcano")
def test_volcano_takes_each_change_from_one_tree_to_another(site):
    for tree in (*TREES, *reversed(TREES)):
        declare(site, tree)
        site.apply()
        assert {each["metadata"]["name"] for each in site.kube.list(VOLCANO_QUEUE)} == {*TREES[tree], "root", "default"}


@pytest.mark.operator("volcano")
def test_a_job_says_why_volcano_refused_its_queue(site):
    site.push(queue("top", backend="volcano"), job("first", queue="top"))
    site.settle(first="Running")
    eventually(lambda: site.kube.get(VOLCANO_QUEUE, "", "top")["status"].get("allocated", {}).get("pods"))
    site.push(queue(parent="top"), job("train"))
    site.apply(status=1)
    assert "because it has allocated Pods" in site.records()["train"]["message"]


@pytest.mark.operator("kueue")
def test_a_job_that_kueues_default_queue_takes_says_so_and_runs_once_kueue_admits_it(site):
    add_local_queue(site.kube, "default")
    site.push(queue(), job("train"))
    site.settle(train="Starting")
    assert "Kueue has suspended it" in site.records()["train"]["message"]
    give_kueue_quota(site.kube)
    site.settle(train="Running")
    site.finish("train")
    site.settle(train="Succeeded")


@pytest.mark.operator("kueue")
def test_a_submitted_job_with_both_labels_waits_until_kueues_is_removed(site):
    def warned():
        assert any("Kueue manages it too" in each["message"] for each in site.apply().json["diagnostics"])
        return True

    add_local_queue(site.kube, "team")
    site.push(queue())
    document = submissions.batch("probe", gpus=1)
    document["metadata"]["labels"][KUEUE_QUEUE_LABEL] = "team"
    site.kube.create(BATCH_JOB, document)
    eventually(warned, PATIENCE)
    row = site.records()["probe"]
    assert (row["phase"], [each["message"] for each in row["attempts"]]) == ("Queued", ["Kueue has suspended it"])
    site.kube.patch(BATCH_JOB, "ml", "probe", {"metadata": {"labels": {KUEUE_QUEUE_LABEL: None}}})
    site.settle(probe="Running")


def in_flavors(**quotas):
    flavors = [{"name": name, "resources": [{"name": GPU, **row}]} for name, row in quotas.items()]
    return [{"coveredResources": [GPU], "flavors": flavors}]


def flavor_from_kueue(kube, name, local_queue, gpus):
    """Submit a job to Kueue, and return the flavor that it is admitted in, or None if it has to wait."""
    manifest = submissions.batch(name, gpus)
    manifest["metadata"]["labels"] = {KUEUE_QUEUE_LABEL: local_queue}
    kube.create(BATCH_JOB, manifest)

    def judged():
        own = (each for each in kube.list(WORKLOAD, "ml") if each["metadata"]["ownerReferences"][0]["name"] == name)
        status = next(own, {}).get("status", {})
        is_refused = any("insufficient" in each["message"] for each in status.get("conditions", ()))
        return (is_refused or "admission" in status) and status

    admission = eventually(judged, timeout=PATIENCE).get("admission")
    return admission and admission["podSetAssignments"][0]["flavors"][GPU]


@pytest.mark.operator("kueue")
def test_the_queues_that_init_makes_admit_what_kueue_admits_and_in_the_same_flavors(kube, tmp_path):
    quotas = {
        "a": in_flavors(h100={"nominalQuota": 4, "borrowingLimit": 2}, a100={"nominalQuota": 2}),
        "b": in_flavors(a100={"nominalQuota": 6, "lendingLimit": 2}, h100={"nominalQuota": 4}),
        "c": in_flavors(h100={"nominalQuota": 0}),
    }
    nodes = [node(name, 100) for name in ("h100", "a100")]
    for each in nodes:
        labels = each["metadata"]["labels"] = {"type": each["metadata"]["name"]}
        kube.create(FLAVOR, {"metadata": {"name": labels["type"]}, "spec": {"nodeLabels": labels}})
    kube.create(COHORT, {"metadata": {"name": "org"}, "spec": {"resourceGroups": in_flavors(h100={"nominalQuota": 3})}})
    kube.create(COHORT, {"metadata": {"name": "lab"}, "spec": {"parentName": "org"}})
    for name, groups in quotas.items():
        spec = {"cohortName": "org" if name == "c" else "lab", "namespaceSelector": {}, "resourceGroups": groups}
        kube.create(CLUSTER_QUEUE, {"metadata": {"name": name}, "spec": spec})
        kube.create(LOCAL_QUEUE, {"metadata": {"name": name, "namespace": "ml"}, "spec": {"clusterQueue": name}})
    folder = tmp_path / "imported"
    assert call("init", folder, "--from-cluster", "--kubeconfig", kube.kubeconfig).status == 0

    asked = [("a", 4), ("a", 2), ("a", 2), ("a", 2), ("a", 1), ("b", 4), ("b", 3), ("c", 3), ("c", 2), ("c", 1)]
    theirs = {}
    for number, (name, gpus) in enumerate(asked):
        theirs[f"j{number}"] = flavor_from_kueue(kube, f"j{number}", name, gpus)
        metadata = {"annotations": {SIMULATE_SUBMIT: f"{number}s"}}
        write_files(folder, {f"j{number}.yaml": job(f"j{number}", gpus, queue=name, metadata=metadata)})
    played = call("simulate", folder, "--state", write_state(tmp_path / "state.json", nodes), "--format", "json").jobs
    first = {name: played[name]["attempts"][0] for name in theirs}
    assert {name: each["flavor"] if each["start"] < len(asked) else None for name, each in first.items()} == theirs
    assert set(theirs.values()) == {"h100", "a100", None}
