"""A pause and its release, against the real Job controller and garbage collector."""

import pytest

from reconciler.model.objects import POD
from tests.support import eventually
from tests.support.site import job, queue


@pytest.mark.long
def test_a_job_that_is_released_while_it_saves_goes_on_once_its_pod_has_exited_with_0(site):
    site.kube.add_node("n1")
    site.push(queue(), job("train"))
    site.settle(train="Running")

    with site.kube.kubelet.linger():
        site.push(job("train", state="paused"))
        site.settle(train="Stopping")
        (pod,) = eventually(lambda: [p for p in site.kube.list(POD, "ml") if "deletionTimestamp" in p["metadata"]])
        site.push(job("train"))
        site.apply()
        assert (site.phases()["train"], site.starts()) == ("Stopping", ["train"])
        site.kube.kubelet.end(pod, 0)

    site.settle(train="Running")
    attempts = site.records()["train"]["attempts"]
    assert [(each["run"], each.get("reason")) for each in attempts] == [(1, "Paused"), (1, None)]
