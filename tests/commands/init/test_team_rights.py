"""What `init --team` writes, on the real API server and on a real Gitea."""

import json
import shutil

import pytest
import yaml

from reconciler.model.objects import BATCH_JOB, POD
from tests.commands.submit.clones import sign_in
from tests.support import ROOT, eventually
from tests.support.client import Client, path_of, write_kubeconfig
from tests.support.gitea import Refused
from tests.support.repos import git
from tests.support.site import GPU, call, native


def as_member(kube, method, path, body=None):
    """The status with which the API server answers the user `guest`."""
    return Client(kube.url, kube.authority, kube.guest_token).open(method, path, body).status


def pod_of(kube, namespace, name):
    pods = eventually(lambda: kube.list(POD, namespace, f"job-name={name}"))
    return path_of(POD, namespace, pods[0]["metadata"]["name"])


def refusal_of(kube, name, **pod):
    """Why the pod of a Job that a member makes past the queue is refused."""
    manifest = native(name, {"labels": {}})
    manifest["spec"]["template"]["spec"] |= pod
    assert as_member(kube, "POST", path_of(BATCH_JOB, "first-team"), manifest) == 201
    events = f"/api/v1/namespaces/first-team/events?fieldSelector=involvedObject.name={name}"
    return eventually(lambda: kube.request("GET", events)["items"])[0]["message"]


@pytest.fixture
def teams(site):
    """Two teams whose files are applied. `guest` is a member of the first."""
    kube, work = site.kube, site.remote.work
    assert call("init", work, "--team", "first-team=guest", "--team", "other-team=@lab/other").status == 0
    kube.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f", work / ".reconciler/teams")
    yield
    kube.kubectl("delete", "--namespace", "first-team", "rolebinding", "reconciler-team")


def test_a_member_works_in_the_teams_namespace_and_nowhere_else(site, teams, tmp_path):
    kube, work = site.kube, site.remote.work
    kube.add_node("n0")
    for name in ("first-team", "other-team"):
        kube.add_namespace(name)
    site.remote.commit({})
    flags = ("--repo", sign_in(work, "guest"), "--queue", "first-team", "--image", "train:1", "--name", "train")
    assert call("submit", *flags, "--gpus", "4", "--", "true").status == 0
    quota = "/api/v1/namespaces/first-team/resourcequotas/reconciler-team"
    eventually(lambda: kube.request("GET", quota).get("status", {}).get("used"))
    assert site.apply().json["diagnostics"] == []
    own, others = pod_of(kube, "first-team", "train"), pod_of(kube, "other-team", "hello")

    kubeconfig = write_kubeconfig(tmp_path / "member", kube.url, {"token": kube.guest_token}, kube.authority)
    # The pod is found and its log may be read, but no kubelet serves it.
    assert "failed (500)" in call("logs", "first-team/train", "--kubeconfig", kubeconfig).err
    jobs, kept = path_of(BATCH_JOB, "first-team"), "/apis/apps/v1/namespaces/first-team/controllerrevisions"
    ways_in = [(method, part) for method in ("GET", "POST") for part in ("/exec", "/portforward")]
    # With no command and no port the server says 400, once it has found that the user may enter.
    assert {as_member(kube, method, own + part) for method, part in ways_in} <= {400, 500}
    assert [as_member(kube, "GET", path) for path in (own, kept, f"{jobs}/train")] == [200] * 3
    assert as_member(kube, "PATCH", f"{jobs}/train?dryRun=All", {"spec": {"suspend": True}}) == 200
    refused = [
        *((method, others + part) for method, part in (*ways_in, ("GET", "/log"), ("GET", ""), ("DELETE", ""))),
        *((method, path_of(BATCH_JOB, "other-team")) for method in ("GET", "POST")),
        ("GET", kept.replace("first-team", "other-team")),
        ("GET", "/api/v1/namespaces/reconciler-system/configmaps"),
        ("GET", "/apis/coordination.k8s.io/v1/namespaces/reconciler-system/leases"),
        ("GET", "/api/v1/namespaces/first-team/secrets"),
        ("GET", "/api/v1/nodes"),
        ("POST", path_of(POD, "first-team")),
        ("POST", f"{own}/attach"),
        ("POST", kept),
        *(("DELETE", path) for path in (own, kept, quota)),
        *(("PATCH", path) for path in (own, f"{own}/ephemeralcontainers", "/api/v1/namespaces/first-team", quota)),
    ]
    assert [each for each in refused if as_member(kube, *each, None if each[0] == "GET" else {}) != 403] == []

    assert "violates PodSecurity" in refusal_of(kube, "on-host", hostPID=True)
    assert f"requests.{GPU}=4" in refusal_of(kube, "past-quota")
    no_gpu = [{"name": "main", "image": "train:1"}]
    urgent = refusal_of(kube, "urgent", priorityClassName="system-node-critical", containers=no_gpu)
    assert "reconciler-team-priority" in urgent


@pytest.mark.long
def test_the_example_jobs_pass_the_pod_security_level_of_their_teams(kube, tmp_path):
    folder, names = shutil.copytree(ROOT / "examples/repo", tmp_path / "repo"), ("language", "speech", "vision")
    assert call("init", folder, *(f"--team={name}=@lab/{name}" for name in (*names, "research"))).status == 0
    kube.kubectl("apply", "-f", folder / ".reconciler/teams")
    jobs = [each for each in yaml.safe_load_all(call("render", folder).out) if each and each["kind"] == "Job"]
    assert len(jobs) > 5
    # The namespaces warn of a Job whose pods they would refuse.
    kube.kubectl(
        "create", "--dry-run=server", "--warnings-as-errors", "-f", "-", stdin="\n".join(map(json.dumps, jobs))
    )


@pytest.mark.long
def test_gitea_asks_each_paths_owner_and_nobody_for_a_listed_teams_folder(gitea, tmp_path):
    folder = tmp_path / "work"
    repository = gitea.add_repository(folder, {"CODEOWNERS": "# ours\r\n"})
    admin, reviewer, member = (repository.add_collaborator(name) for name in ("admin", "reviewer", "member"))
    teams = ("--team", f"vision={member.name}", "--team", f"speech=@{reviewer.name}")
    assert call("init", folder / "ml jobs", *teams, "--ci", "gitea", "--owner", f"@{admin.name}").status == 0
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "Add two teams")
    git(folder, "push", "origin", "main")
    repository.protect("main", block_on_official_review_requests=True)
    guarded = ["CODEOWNERS", ".gitea/workflows/other.yml", "ml jobs/.reconciler.yaml", "ml jobs/platform/new.yaml"]
    owners = {**dict.fromkeys([*guarded, "ml jobs/.reconciler/teams/vision.yaml"], admin)}
    for path, owner in {**owners, "ml jobs/teams/speech/a/job.yaml": reviewer}.items():
        pull = repository.open_pull({path: "# changed\n"}, member)
        assert [each["login"] for each in pull.details()["requested_reviewers"]] == [owner.name], path
        with pytest.raises(Refused):
            pull.merge(member)
    repository.open_pull({"ml jobs/teams/vision/a/job.yaml": "# changed\n"}, member).merge(member)
