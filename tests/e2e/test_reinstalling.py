"""Jobs that ran on through `uninstall` are taken up again as they are."""

from tests.support.site import call, job, queue


def test_a_job_that_passes_its_time_limit_after_uninstall_fails_for_that(site):
    site.kube.add_node("n1")
    site.push(queue(), job("train"))
    site.settle(train="Running")
    assert call("uninstall", site.remote.url, "--kubeconfig", site.kubeconfig).status == 0
    assert not site.workload("train")["metadata"].get("finalizers")

    site.push(job("train", timeLimit="1s"))
    site.settle(train="Failed")
    assert site.records()["train"]["reason"] == "TimeLimit"
