"""A session on a real control plane: it is extended on its object, and ends at its limit with no reconciler."""

from reconciler.cluster.kubernetes.client import KubernetesApi
from reconciler.commands.extend import submitted
from reconciler.model.objects import BATCH_JOB, PREFIX
from tests.support import eventually
from tests.support.sessions import session
from tests.support.site import GPU, call, queue


def test_a_session_is_extended_within_its_queue_and_is_no_failure_at_its_deadline(site, monkeypatch):
    def extend(duration, status=0):
        done = call("extend", "ml/s", duration, "--repo", site.remote.url, "--kubeconfig", site.kube.kubeconfig)
        assert done.status == status, done.err
        return done.err

    def limits():
        found = site.workload("s")
        return found["metadata"]["annotations"][PREFIX + "time-limit"], found["spec"]["activeDeadlineSeconds"] / 3600

    def after_a_rival(api, ref, patch, send=KubernetesApi.patch):
        """Another extension lands between the read and the write."""
        race.undo()
        rival = {"metadata": {"annotations": {PREFIX + "time-limit": "3h"}}, "spec": {"activeDeadlineSeconds": 10800}}
        site.kube.patch(BATCH_JOB, "ml", "s", rival)
        return send(api, ref, patch)

    monkeypatch.setattr(submitted, "_PATIENCE", 0)
    site.kube.add_node("n0", gpus=8)
    site.kube.add_namespace("ml")
    site.push(queue(maxTimeLimit="8h", budget={"period": "year", "hours": {GPU: 6}}))
    site.apply()
    site.kube.create(BATCH_JOB, session("s", gpus=1, limit="1h", keep=True))
    extend("1h")
    site.settle(s="Running")
    with monkeypatch.context() as race:
        race.setattr(KubernetesApi, "patch", after_a_rival)
        assert "from 3h to 4h" in extend("1h")
    assert "the maxTimeLimit of queue a is 8h. At most 4h" in extend("5h", status=1)
    assert "over the budget" in extend("3h", status=1)
    assert limits() == ("4h", 4)
    assert site.apply().jobs["s"]["session"] and site.records()["s"]["attempts"][0]["timeLimit"] == "4h"

    site.kube.patch(BATCH_JOB, "ml", "s", {"spec": {"activeDeadlineSeconds": 1}})
    eventually(lambda: "Failed" in {each["type"] for each in site.workload("s")["status"].get("conditions", ())})
    assert "too late" in extend("1h", status=1)
    site.settle(s="Succeeded")
    eventually(lambda: site.apply() and site.workload("s") is None)
