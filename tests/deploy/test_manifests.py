"""What `deploy/base` grants and refuses, on the control plane that it is installed in."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import urllib3

from reconciler.cluster.kubernetes import connect
from reconciler.cluster.observe.cache import ClusterCache
from reconciler.model.objects import BATCH_JOB, NAMESPACE, NODE, POD, SYSTEM_NAMESPACE, Kind
from reconciler.workloads.registry import PLAIN_KINDS, adapters
from tests.support import eventually
from tests.support.client import ApiError, path_of, write_kubeconfig
from tests.support.control_plane import BASE, SECRET, free_ports
from tests.support.deployment import pod_environment
from tests.support.repos import write_files
from tests.support.site import job, queue

DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
ISOLATED = ("unshare", "--map-root-user", "--mount")


@pytest.fixture
def template(kube):
    return kube.get(DEPLOYMENT, SYSTEM_NAMESPACE, "reconciler")["spec"]["template"]


def may(kube, account, verb, kind, namespace="ml", subresource=""):
    group = kind.api_version.rpartition("/")[0]
    asked = {"verb": verb, "group": group, "resource": kind.plural, "subresource": subresource, "namespace": namespace}
    spec = {"user": f"system:serviceaccount:{SYSTEM_NAMESPACE}:{account}", "resourceAttributes": asked}
    review = kube.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
    return review["status"]["allowed"]


def test_the_pod_passes_the_restricted_level_that_its_namespace_enforces(kube, template):
    kube.kubectl("apply", "--filename", BASE / "namespace.yaml")
    labels = kube.get(NAMESPACE, "", SYSTEM_NAMESPACE)["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"
    path, pod = path_of(POD, SYSTEM_NAMESPACE) + "?dryRun=All", template | {"metadata": {"name": "replica"}}

    def refuses_less():
        try:
            kube.request("POST", path, pod | {"spec": pod["spec"] | {"securityContext": {}}})
        except ApiError as error:
            return "violates PodSecurity" in error.body["message"]

    eventually(refuses_less)
    assert kube.request("POST", path, pod)["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]


def test_the_service_account_may_steer_every_kind_and_create_what_jobs_bring_along(kube):
    verbs = ("get", "list", "watch", "create", "patch", "delete")
    needed = [(verb, adapter.kind, "ml", "") for adapter in adapters() for verb in verbs]
    needed += [("update", adapter.kind, "ml", "finalizers") for adapter in adapters()]
    needed += [(verb, kind, "ml", "") for kind in PLAIN_KINDS.values() for verb in ("get", "create", "delete")]
    assert [each for each in needed if not may(kube, "reconciler", *each)] == []


def test_every_cached_kind_may_be_watched_and_ci_may_list_it_and_no_more(kube):
    api = connect(kube.product_kubeconfig, None)
    kinds = {informer.query.kind for informer in ClusterCache(api, "owner", lambda: 0, None)._informers}
    api.close()
    assert kinds > {adapter.kind for adapter in adapters()}
    for kind in kinds:
        assert all(may(kube, "reconciler", verb, kind, "") for verb in ("list", "watch")), kind
        allowed = [verb for verb in ("list", "create", "patch", "delete") if may(kube, "reconciler-plan", verb, kind)]
        assert allowed == ["list"], kind


@pytest.mark.parametrize("account", ["reconciler", "reconciler-plan"])
def test_no_account_reads_secrets_enters_pods_or_changes_nodes_or_roles(kube, account):
    role = Kind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings")
    asked = [("get", SECRET), ("list", SECRET), ("create", role), ("patch", NODE)]
    asked += [("delete", NAMESPACE), ("create", POD, "ml", "exec")]
    assert [each for each in asked if may(kube, account, *each)] == []


def test_plan_works_with_the_read_only_role_and_apply_does_not(site, kube):
    kube.add_node("n1")
    site.push(queue(), job("first"))
    site.settle(first="Running")
    site.push(job("second"))
    user = {"token": kube.token_of("reconciler-plan")}
    site.kubeconfig = write_kubeconfig(site.folder / "plan", kube.url, user, kube.authority)

    assert {name: row["action"] for name, row in site.plan().jobs.items()} == {"first": "none", "second": "start"}
    site.apply(status=3)
    assert list(site.uids()) == ["first"]


def test_the_policy_lets_others_copy_a_workload_but_not_the_reconciler_without_its_lease(site, kube):
    kube.add_node("n1")
    site.push(queue(), job("train"))
    site.apply()
    metadata = {key: site.workload("train")["metadata"][key] for key in ("labels", "annotations")}
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "x"}]}

    def create(name, manager, **changed):
        copy = {"metadata": metadata | {"name": name} | changed, "spec": {"suspend": True, "template": {"spec": pod}}}
        return kube.open("POST", f"{path_of(BATCH_JOB, 'ml')}?fieldManager={manager}", copy).status

    eventually(lambda: create("late", "gitops-reconciler") == 403)
    assert create("copy", "an-operator") == 201
    assert create("theirs", "gitops-reconciler", labels={"reconciler.gitops/owner": "another"}) == 201


@pytest.mark.long
def test_the_deployments_command_and_environment_run_a_job_with_in_cluster_credentials(site, kube, template):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], check=False).returncode:
        pytest.skip("the pod's folders need a mount namespace")
    kube.add_node("n1")
    site.push(queue(), job("train"))
    [container] = template["spec"]["containers"]
    secret = {"repo": site.remote.url, "webhook-secret": "shared", "git-credentials": "https://bot:token@git.example\n"}
    files = {f"git/{key}": value for key, value in secret.items()}
    account = {"token": kube.token_of(template["spec"]["serviceAccountName"]), "ca.crt": kube.authority.read_text()}
    files |= {f"kubernetes.io/serviceaccount/{key}": value for key, value in account.items()}
    write_files(site.folder / "secrets", files)
    address = f"127.0.0.1:{free_ports(1)[0]}"
    env = pod_environment(container, secret)
    assert env["RECONCILER_LISTEN"] == f"0.0.0.0:{container['ports'][0]['containerPort']}"
    env |= {"RECONCILER_LISTEN": address, "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "HOME": "/nowhere"}
    env |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": kube.url.rpartition(":")[2]}
    mounts = (
        'mount -n -t tmpfs none /var/cache && mount -n -t tmpfs none /var/run && cp -r "$0" /var/run/secrets '
        '&& mount -n -o remount,ro,bind /var/run && exec "$@"'
    )
    pod = [*ISOLATED, "sh", "-c", mounts, site.folder / "secrets", "sh", BASE.parent / "entrypoint.sh"]

    with subprocess.Popen([*pod, *container["args"]], env=env) as process:
        try:
            eventually(lambda: process.poll() is not None or site.phases() == {"train": "Running"})
            for probe in ("livenessProbe", "readinessProbe"):
                assert urllib3.request("GET", f"http://{address}{container[probe]['httpGet']['path']}").status == 200
            process.terminate()
            assert process.wait(30) == 0
        finally:
            process.kill()

    def password_for(host):
        asked = f"protocol=https\nhost={host}\n"
        options = {"env": env | {"GIT_TERMINAL_PROMPT": "0"}, "capture_output": True, "text": True}
        return subprocess.run([*pod, "git", "credential", "fill"], input=asked, check=False, **options).stdout

    assert "password=token" in password_for("git.example")
    assert password_for("elsewhere.example") == ""
