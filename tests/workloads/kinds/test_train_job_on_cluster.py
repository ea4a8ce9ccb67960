"""A TrainJob on a real API server, with the rights of deploy/base. The test stands in for Trainer's operator."""

import pytest

from reconciler.model.objects import POD, dig
from reconciler.model.runtimes import RUNTIME_KINDS, TRAIN_JOB
from tests.support import eventually
from tests.support.control_plane import CRD
from tests.support.crds import install_crds, remove_crd, write_status
from tests.support.kinds import TIME
from tests.support.site import GPU, queue
from tests.support.train_jobs import FIELDS, crd_of, fragile_runtime, install, train_job


@pytest.fixture
def trainer(kube, release):
    kube.create(CRD, crd_of(release))
    install_crds(kube, *RUNTIME_KINDS.values())
    eventually(lambda: kube.open("GET", f"/apis/{TRAIN_JOB.api_version}/trainjobs").status == 200)
    yield
    kube.clean()
    for kind in (TRAIN_JOB, *RUNTIME_KINDS.values()):
        remove_crd(kube, kind)


def make_pods(kube, own, train):
    """The pods of a TrainJob whose runtime has one job, with what its patches say of their labels and nodes."""
    pod = own["spec"]["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]
    if entries := train["spec"].get("runtimePatches"):
        patch = entries[-1]["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"][0]["template"]["spec"][
            "template"
        ]
    else:
        patch = {"spec": {"nodeSelector": train["spec"]["podSpecOverrides"][-1]["nodeSelector"]}}
    labels = {"jobset.sigs.k8s.io/jobset-name": "train", "jobset.sigs.k8s.io/replicatedjob-name": "node"}
    metadata = {"namespace": "ml", "labels": labels | (dig(patch, "metadata", "labels") or {})}
    names = [f"train-node-0-{index}" for index in range(train["spec"]["trainer"]["numNodes"])]
    return [
        kube.create(POD, {"metadata": metadata | {"name": name}, "spec": pod["spec"] | patch["spec"]}) for name in names
    ]


@pytest.mark.parametrize("release", ["2.0", "2.3"])
@pytest.mark.usefixtures("trainer")
def test_a_job_gets_its_runtime_and_its_form_of_patches_from_the_cluster(site, kube, release):
    own = fragile_runtime(2)
    kube.add_namespace("ml")
    kube.add_node("n0")
    kube.add_node("n1", labels={"pool": "x"})
    install(kube, own)
    site.push(queue(nodeSelector={"pool": "x"}), train_job())
    assert site.apply().json["diagnostics"] == []
    train = kube.get(TRAIN_JOB, "ml", "train")
    assert FIELDS[release] in train["spec"]

    pods = make_pods(kube, own, train)
    site.settle(train="Running")
    assert site.records()["train"]["attempts"][0]["requests"] == {GPU: "4"}
    for each in pods:
        running = kube.get(POD, "ml", each["metadata"]["name"])
        assert running["spec"]["nodeName"] == "n1"
        kube.kubelet.end(running, 0)
    complete = {"type": "Complete", "status": "True", "lastTransitionTime": TIME}
    write_status(kube, TRAIN_JOB, "ml", "train", {"conditions": [complete]})
    site.settle(train="Succeeded")
