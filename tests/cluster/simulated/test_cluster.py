"""What only the simulated cluster has: virtual time, scripted runs and reloading."""

import json

import pytest

from reconciler.cluster.api import Query, Rejected
from reconciler.cluster.simulated import default_objects
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model import objects as o
from reconciler.model.phases import Phase
from reconciler.workloads.kinds.batch import BatchJob


def pod_spec(gpus):
    container = {"name": "main", "resources": {"limits": {"nvidia.com/gpu": gpus}}}
    return {"restartPolicy": "Never", "containers": [container], "tolerations": [{"operator": "Exists"}]}


FOUR_NODES = default_objects()[:4]


class Cluster:
    def __init__(self, objects=None, now=0):
        self.now = now
        self.api = SimulatedApi(objects or FOUR_NODES, lambda: self.now)

    def submit(self, name, annotations=None, pods=1, gpus=8):
        template = {"metadata": {"labels": {o.ROLE_LABEL: "worker"}}, "spec": pod_spec(gpus)}
        metadata = {"name": name, "namespace": "default", "annotations": annotations or {}}
        job = {"metadata": metadata, "spec": {"parallelism": pods, "template": template}}
        return o.ref_of(o.BATCH_JOB, self.api.create(o.BATCH_JOB, job))

    def at(self, now):
        self.now = now
        self.api.step()

    def run(self):
        while (due := self.api.next_event()) is not None:
            self.at(max(due, self.now))

    def outcome(self, ref):
        progress = BatchJob().progress(self.api.get(ref))
        return progress.phase, progress.ended

    def pods(self):
        return self.api.list(Query(o.POD)).items


@pytest.mark.parametrize(
    ("annotations", "outcome"),
    [
        ({}, (Phase.SUCCEEDED, 600)),
        ({o.STAMP_ANNOTATION: '{"timeLimit": "1h"}'}, (Phase.SUCCEEDED, 3600)),
        ({o.SIMULATE_RUNTIME: "0s"}, (Phase.SUCCEEDED, 0)),
        ({o.SIMULATE_RUNTIME: "90s", o.SIMULATE_RESULT: "failed"}, (Phase.FAILED, 90)),
    ],
)
def test_a_job_ends_as_scripted_however_late_the_step(annotations, outcome):
    cluster = Cluster()
    job = cluster.submit("a", annotations)
    cluster.at(0)
    cluster.at(10**6)
    assert cluster.outcome(job) == outcome
    assert cluster.api.next_event() is None


def test_a_run_time_that_is_no_duration_is_refused():
    with pytest.raises(Rejected, match="simulate-runtime"):
        Cluster().submit("a", {o.SIMULATE_RUNTIME: "long"})


def test_nothing_but_the_write_happens_between_steps():
    cluster = Cluster()
    cluster.submit("a")
    assert (cluster.pods(), cluster.api.next_event()) == ([], 0)
    cluster.at(0)
    assert (len(cluster.pods()), cluster.api.next_event()) == (1, 600)


def test_run_time_counts_from_when_all_pods_run():
    cluster = Cluster()
    cluster.submit("first")
    gang = cluster.submit("gang", pods=4)
    cluster.run()
    assert cluster.outcome(gang) == (Phase.SUCCEEDED, 1200)


def test_pods_follow_the_placement_of_the_stamp():
    cluster = Cluster()
    cluster.submit("a", {o.STAMP_ANNOTATION: json.dumps({"placement": {"worker": {"gpu-3": 2, "gpu-1": 1}}})}, 3, 1)
    cluster.at(0)
    assert sorted(pod["spec"]["nodeName"] for pod in cluster.pods()) == ["gpu-1", "gpu-3", "gpu-3"]


def test_a_given_pod_holds_its_node_for_ever_though_its_owner_was_not_given():
    metadata = {"name": "notebook", "namespace": "other", "ownerReferences": [{"uid": "elsewhere"}]}
    given = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(1) | {"nodeName": "gpu-0"}}
    cluster = Cluster([*FOUR_NODES, given])
    gang = cluster.submit("gang", pods=4)
    cluster.run()
    assert cluster.outcome(gang) == (Phase.STARTING, None)


@pytest.mark.parametrize("stepped", [False, True])
def test_a_reloaded_cluster_carries_on_exactly(stepped):
    old = Cluster()
    first, _, _ = (old.submit(name, pods=3) for name in "abc")
    old.at(0)
    old.now = 100
    old.api.delete(first, "Background")
    if stepped:
        old.at(100)
    new = Cluster(old.api.objects(), old.now)
    for cluster in (old, new):
        assert cluster.submit("a").uid != first.uid
        cluster.run()
    assert (new.now, new.api.objects()) == (old.now, old.api.objects())


def test_a_manifest_that_was_handed_out_never_changes():
    cluster = Cluster()
    job = cluster.submit("a")
    cluster.at(0)
    handed_out = cluster.api.objects()
    before = json.dumps(handed_out)
    cluster.run()
    cluster.api.delete(job, "Foreground")
    cluster.run()
    assert json.dumps(handed_out) == before
