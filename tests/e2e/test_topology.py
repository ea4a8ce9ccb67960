"""Gangs land in the racks that the plan names, under the real Job controller and the real kube-scheduler."""

import pytest

from reconciler.model.objects import BATCH_JOB, HOSTNAME_LABEL, JOB_LABEL, POD
from tests.support import eventually, kinds, submissions
from tests.support.flavors import flavor
from tests.support.racks import PREFERRED, REQUIRED, asking, gang, labels_of
from tests.support.site import native, queue

RACKS = ("b1/r1", "b2/r1", "b1/r2", "b2/r2", "b3/r1", "b3/r2")


@pytest.mark.long
def test_pinned_unpinned_and_submitted_gangs_land_in_the_racks_that_the_plan_names(site, kube):
    racks = {f"n{index:02}": RACKS[index % len(RACKS)] for index in range(2 * len(RACKS))}
    for name, path in racks.items():
        kube.add_node(name, labels={HOSTNAME_LABEL: name, **labels_of(path)})

    def pods(name):
        selector = f"batch.kubernetes.io/job-name={name}" if "submitted" in name else f"{JOB_LABEL}={name}"
        return [pod for pod in kube.list(POD, "ml", selector) if pod["status"]["phase"] == "Running"]

    def landed(name):
        running = eventually(lambda: len(found := pods(name)) == 2 and found)
        return sorted({racks[pod["spec"]["nodeName"]] for pod in running})

    def start(name):
        (domain,) = site.plan().jobs[name]["domains"]
        site.apply()
        assert landed(name) == [f"{domain['block']}/{domain['rack']}"]

    def batch_spec(key):
        return {"parallelism": 2, "completions": 4, "template": asking(kinds.pod(gpus=8), {key: "rack"})}

    site.push(flavor("h100", topologyLevels=["rack", "block"]), queue(flavors=["h100"]))
    for name, manifest in {
        "pinned": gang("pinned", 2, topology={"preferred": ["rack"]}),
        "required": native("required", **batch_spec(REQUIRED)),
        "preferred": native("preferred", **batch_spec(PREFERRED)),
    }.items():
        site.push(manifest)
        start(name)
    for name, key in (("submitted", REQUIRED), ("submitted-too", PREFERRED)):
        submitted = submissions.batch(name)
        submitted["spec"] |= batch_spec(key)
        kube.create(BATCH_JOB, submitted)
        start(name)

    for name in ("required", "preferred", "submitted"):
        before, first = landed(name), pods(name)[0]
        kube.kubelet.end(first)
        eventually(
            lambda name=name, first=first: first["metadata"]["name"] not in [p["metadata"]["name"] for p in pods(name)]
        )
        assert landed(name) == before
