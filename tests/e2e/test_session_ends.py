"""How sessions end on a real control plane, whose controllers have their own words for a deleted or suspended Job."""

from contextlib import closing
from dataclasses import replace

import pytest

from reconciler.cluster.api import Rejected
from reconciler.cluster.kubernetes import connect
from reconciler.model.objects import BATCH_JOB, POD, ref_of
from reconciler.model.sessions import END_PROPAGATION, heartbeat
from tests.support import eventually
from tests.support.sessions import session
from tests.support.site import job, queue


@pytest.mark.long
def test_a_session_that_is_left_evicted_or_drained_is_no_failure_and_runs_no_second_time(site):
    site.kube.add_node("n0", gpus=8)
    site.kube.add_namespace("ml")
    site.push(queue(gpus=8, preemptLowerPriority=True))
    for name, gpus in (("left", 1), ("drained", 1), ("evicted", 6)):
        site.kube.create(BATCH_JOB, session(name, gpus, keep=True))
    site.settle(left="Running", drained="Running", evicted="Running")

    site.kube.delete(BATCH_JOB, "ml", "left", END_PROPAGATION)
    # No pass is made meanwhile.
    eventually(lambda: not site.kube.list(POD, "ml", "job-name=left"))
    (pod,) = site.kube.list(POD, "ml", "job-name=drained")
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["metadata"]["name"]}}
    site.kube.request("POST", f"/api/v1/namespaces/ml/pods/{pod['metadata']['name']}/eviction", eviction)
    site.settle(left="Succeeded", drained="Terminated")

    site.push(job("urgent", 8, priority="high"))
    site.settle(evicted="Terminated", urgent="Running")
    eventually(lambda: site.apply() and site.uids().keys() == {"urgent"})
    assert [len(record["attempts"]) for record in site.records().values()] == [1] * 4


@pytest.mark.long
def test_a_session_that_has_changed_since_it_was_read_is_not_deleted(kube):
    kube.add_namespace("ml")
    with closing(connect(kube.product_kubeconfig, None)) as api:
        stale = ref_of(BATCH_JOB, api.create(BATCH_JOB, session("s")))
        api.patch(replace(stale, version=""), {"metadata": {"annotations": heartbeat(60)}})
        with pytest.raises(Rejected) as rejected:
            api.delete(stale, "Background", if_unchanged=True)
        assert rejected.value.status == 409 and api.get(stale)
