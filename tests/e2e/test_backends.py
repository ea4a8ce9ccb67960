"""Both back ends' objects on a real API server. Their schedulers and controllers do not run."""

import pytest

from reconciler.model.objects import ELASTIC_QUOTA, PLUGINS_POD_GROUP, VOLCANO_COMMAND, VOLCANO_POD_GROUP, VOLCANO_QUEUE
from tests.support.crds import install_crds
from tests.support.site import GPU, job, queue


@pytest.fixture(autouse=True)
def _crds(kube):
    install_crds(kube, VOLCANO_QUEUE, VOLCANO_POD_GROUP, VOLCANO_COMMAND, ELASTIC_QUOTA, PLUGINS_POD_GROUP)
    kube.add_node("n0", gpus=8)


@pytest.mark.long
def test_a_volcano_queue_follows_git_from_creation_to_deletion(site, kube):
    site.push(queue("a", 8, backend="volcano"), queue("b"), job("train", task={"replicas": 3}, minAvailable=2))
    site.apply()
    group = kube.get(VOLCANO_POD_GROUP, "ml", "train-gang")["spec"]
    assert (group["minMember"], group["queue"]) == (2, "a")
    site.plan("--exit-code")

    kube.patch(VOLCANO_QUEUE, "", "a", {"spec": {"capability": {GPU: "1", "cpu": "1"}}})
    assert "had drifted" in site.plan().out
    site.push(queue("a", 6, backend="volcano"))
    site.apply()
    assert kube.get(VOLCANO_QUEUE, "", "a")["spec"]["capability"] == {GPU: "6"}

    site.push(queue("a", 6))
    site.apply()
    assert kube.get(VOLCANO_QUEUE, "", "a")
    site.push(job("train", state="stopped"))
    site.settle(train="Terminated")
    assert kube.get(VOLCANO_QUEUE, "", "a") is None


def test_a_closed_queue_gets_one_command(site, kube):
    site.push(queue("a", backend="volcano", state="closed"))
    site.apply()
    for subresource in ("", "status"):
        kube.patch(VOLCANO_QUEUE, "", "a", {"status": {"state": "Open"}}, subresource)
    site.apply()
    site.plan("--exit-code")
    assert [(each["action"], each["target"]["name"]) for each in kube.list(VOLCANO_COMMAND)] == [("CloseQueue", "a")]


def test_queues_of_one_namespace_share_an_elastic_quota(site, kube):
    queues = (queue(name, 4, backend="elastic-quota", min={GPU: 2}) for name in "ab")
    site.push(*queues, job("train", task={"replicas": 2}))
    site.settle(train="Running")
    quota = kube.get(ELASTIC_QUOTA, "ml", "reconciler")["spec"]
    assert (quota["min"][GPU], quota["max"][GPU]) == ("4", "8")
    assert kube.get(PLUGINS_POD_GROUP, "ml", "train-gang")["spec"]["minMember"] == 2
    site.plan("--exit-code")
