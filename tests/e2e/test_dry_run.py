"""`plan` asks the API server about new jobs, and still writes nothing."""

from reconciler.model.objects import NAMESPACE, Kind
from tests.support import eventually
from tests.support.client import write_kubeconfig
from tests.support.repos import Remote
from tests.support.site import call, job, queue

RBAC = "rbac.authorization.k8s.io"
ROLE = Kind(f"{RBAC}/v1", "ClusterRole", "clusterroles", namespaced=False)
BINDING = Kind(f"{RBAC}/v1", "ClusterRoleBinding", "clusterrolebindings", namespaced=False)
BAD = {"podTemplate": {"spec": {"dnsPolicy": "hunter2"}}}


def test_a_refused_job_is_an_error_and_holds_no_quota(site, proxy):
    site.kube.add_node("n1")
    site.kube.add_namespace("ml")
    site.kubeconfig = proxy.kubeconfig
    no_account = {"podTemplate": {"spec": {"serviceAccountName": "nobody"}}}
    site.push(queue(gpus=4), job("bad", 4, BAD), job("good", 4), job("waits", 4, no_account))

    plan = site.plan(status=1)

    assert [plan.jobs[name]["reason"] for name in ("bad", "good", "waits")] == ["Refused", None, "Refused"]
    bad, waits = plan.json["diagnostics"]
    assert (bad["file"], bad["severity"]) == ("bad.yaml", "error")
    assert "dnsPolicy: Unsupported value" in bad["message"]
    assert '"nobody" not found' in waits["message"]
    assert "hunter2" not in plan.out + plan.err
    assert proxy.writes == []


def test_equal_trials_are_sent_once_and_share_the_verdict(site, proxy):
    site.kube.add_node("n1")
    site.kube.add_namespace("ml")
    site.kubeconfig = proxy.kubeconfig
    task = {"args": ["${{ matrix.lr }}"], "podTemplate": {"spec": {"dnsPolicy": "${{ matrix.dns }}"}}}
    site.push(queue(), job("sweep", 1, task, matrix={"lr": [1, 2, 3], "dns": ["Default", "Wrong"]}))

    assert sorted(row["action"] for row in site.plan(status=1).jobs.values()) == ["start"] * 3 + ["wait"] * 3
    assert len([each for each in proxy.requests if each.method == "POST" and "/jobs" in each.path]) == 2


def test_a_namespace_that_is_yet_to_be_made_is_no_error(site):
    site.kube.add_node("n1")
    site.push(queue(namespace="not-made-yet"), job("good"))
    plan = site.plan()
    assert plan.jobs["good"]["action"] == "start"
    assert "not-made-yet" in plan.err
    assert site.kube.get(NAMESPACE, "", "not-made-yet") is None


def test_credentials_that_only_read_can_plan(site, tmp_path):
    kube, name = site.kube, {"name": "guest-reads"}
    kube.add_node("n1")
    kube.add_namespace("ml")
    site.push(queue(), job("good"))
    site.kubeconfig = write_kubeconfig(tmp_path / "guest", kube.url, {"token": kube.guest_token}, kube.authority)
    kube.create(ROLE, {"metadata": name, "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]})
    grant = {"roleRef": {"apiGroup": RBAC, "kind": ROLE.kind, **name}, "subjects": [{"kind": "User", "name": "guest"}]}
    kube.create(BINDING, {"metadata": name, **grant})
    try:
        plan = eventually(site.plan)
    finally:
        kube.delete(BINDING, "", name["name"])
        kube.delete(ROLE, "", name["name"])
    assert plan.jobs["good"]["action"] == "start"
    assert "guest" in plan.err


def test_plan_and_apply_list_the_objects_that_they_change(tmp_path):
    remote = Remote(tmp_path)
    remote.commit({"q.yaml": queue(gpus=4, backend="volcano")})

    def changes(verb):
        return [(each["action"], each["kind"]) for each in call(verb, remote.url, "--format", "json").json["objects"]]

    assert "OBJECT" in call("plan", remote.url).out
    assert changes("plan") == changes("apply") == [("create", "Queue")]
    assert changes("plan") == []
