"""`init --team`, in a new repository and in those that exist."""

import os
from pathlib import Path

import pytest
import yaml

from tests.support.repos import git, write_files
from tests.support.site import GPU, call, cluster, job, queue, scripted

SETTINGS = {".reconciler.yaml": "platformPaths: [platform/**]\n"}
LISTED, REVIEWED = ("--team", "vision=first,second"), ("--team", "speech=@lab/speech")


def old(name="old", **spec):
    return queue(name, **{"namespace": name, "permissions": {"paths": [f"teams/{name}/**"]}, **spec})


def flavor(name):
    spec = {"nodeSelector": {"model": name}}
    return {"apiVersion": "reconciler.gitops/v1", "kind": "Flavor", "metadata": {"name": name}, "spec": spec}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts}


def init(folder, *flags, owner="@lab/platform"):
    done = call("init", folder, *flags, *(["--owner", owner] if owner else []), "--format", "json")
    assert done.status == 0, done.err
    return done


def spec_in(path):
    return list(yaml.safe_load_all(path.read_text()))[-1]["spec"]


def access(folder, team):
    documents = yaml.safe_load_all((folder / f".reconciler/teams/{team}.yaml").read_text())
    return {each["kind"]: each for each in documents if each["metadata"]["name"] in (team, "reconciler-team")}


def diagnostics(folder):
    return call("validate", folder, "--format", "json").json["diagnostics"]


def test_a_new_repository_has_its_teams_and_no_other_queue(tmp_path):
    assert init(tmp_path, *LISTED, *REVIEWED).json["warnings"] == []
    assert diagnostics(tmp_path) == []
    plan = call("plan", tmp_path, "--format", "json").json
    assert {(row["id"], row["action"]) for row in plan["jobs"]} == {
        ("vision/hello", "start"),
        ("speech/hello", "start"),
    }
    assert spec_in(tmp_path / "platform/queues/vision.yaml")["permissions"]["users"] == ["first", "second"]
    assert "users" not in spec_in(tmp_path / "platform/queues/speech.yaml")["permissions"]
    guarded = ("/platform/", "/.reconciler.yaml", "/.reconciler/", "/.github/", "/CODEOWNERS")
    lines = ["/teams/speech/ @lab/speech", *(f"{path} @lab/platform" for path in guarded)]
    assert (tmp_path / "CODEOWNERS").read_text().splitlines() == lines
    for team, people in {"vision": ["User first", "User second"], "speech": ["Group lab/speech"]}.items():
        assert [
            f"{each['kind']} {each['name']}" for each in access(tmp_path, team)["RoleBinding"]["subjects"]
        ] == people


@pytest.mark.parametrize("ci", ["github", "gitlab", "gitea", "forgejo"])
def test_a_second_run_finds_the_host_and_changes_nothing(tmp_path, ci):
    init(tmp_path, *LISTED, *REVIEWED, "--ci", ci)
    before = contents(tmp_path)
    again = init(tmp_path, "--team", "vision=Second,first", *REVIEWED, owner=None).json
    assert (again["written"], again["changed"], again["warnings"], contents(tmp_path)) == ([], [], [], before)


def test_a_new_team_follows_the_layout_the_parent_and_the_flavors_of_the_others(tmp_path):
    grants = {"allow": ["hostPath"], "users": ["someone"]}
    team = old(parent="lab", flavors=["l4"], permissions={"paths": ["groups/old/jobs/**"]})
    files = {
        ".reconciler.yaml": "platformPaths: [admin/, 'groups/*/queue.yaml']\n",
        "admin/lab.yaml": queue("lab", max={"amd.com/gpu": 2}, maxTimeLimit="2h", permissions=grants, namespace=None),
        "admin/l4.yaml": flavor("l4"),
        "groups/old/queue.yaml": team,
        "groups/old/jobs/train.yaml": job("train", queue="old"),
    }
    write_files(tmp_path, files)
    before, rendered = contents(tmp_path), call("render", tmp_path).out
    init(tmp_path, *REVIEWED)
    assert spec_in(tmp_path / "groups/speech/queue.yaml") == {
        "parent": "lab",
        "max": {"cpu": 32, "memory": "128Gi", "amd.com/gpu": 4},
        "flavors": ["l4"],
        "permissions": {"paths": ["groups/speech/jobs/**"], "users": None, "allow": []},
    }
    assert access(tmp_path, "speech")["ResourceQuota"]["spec"]["hard"] == {"requests.amd.com/gpu": "2", "pods": "1000"}
    assert (diagnostics(tmp_path), call("render", tmp_path).out) == ([], rendered)
    assert before.items() <= contents(tmp_path).items()
    assert "/**/admin/ @lab/platform\n/groups/*/queue.yaml @lab/platform\n" in (tmp_path / "CODEOWNERS").read_text()


def test_a_site_that_runs_notices_nothing_of_new_teams(remote):
    remote.commit({"queue.yaml": queue(gpus=8), "train.yaml": job("train", 0, metadata=scripted("9h"))})
    assert call("apply", remote.url).status == 0
    before = call("plan", remote.url, "--format", "json").jobs
    assert before["train"]["phase"] in ("Starting", "Running")
    init(remote.work, *LISTED, *REVIEWED)
    remote.commit({})
    after = call("plan", remote.url, "--format", "json")
    assert (after.jobs, after.json["diagnostics"]) == (before, [])


def test_where_one_file_holds_all_queues_it_gains_a_document_with_its_own_line_ends(tmp_path):
    text = b"\xef\xbb\xbf# ours\r\n" + yaml.dump(old()).strip().replace("\n", "\r\n").encode()
    write_files(tmp_path, {".reconciler.yaml": "platformPaths: [/queues.yaml]\n", "queues.yaml": text})
    assert init(tmp_path, *LISTED, *REVIEWED).json["changed"] == ["queues.yaml"]
    now = (tmp_path / "queues.yaml").read_bytes()
    assert now.startswith(text + b"\r\n---\r\n") and now.count(b"\n") == now.count(b"\r\n")
    assert call("validate", tmp_path).out.startswith("3 queues, 0 jobs: 0 errors, 0 warnings")


def test_specs_with_no_settings_get_some_that_keep_every_queue_in_force(tmp_path):
    write_files(tmp_path, {"q.yaml": queue("old"), "conf/l4.yaml": flavor("l4"), "j.yaml": job("train", queue="old")})
    assert "can also use these queues: old" in init(tmp_path, *LISTED).err
    assert call("validate", tmp_path).out.startswith("2 queues, 1 flavor, 1 job: 0 errors, 0 warnings")
    assert all(f"/{path} @lab" in (tmp_path / "CODEOWNERS").read_text() for path in ("vision.yaml", "conf/l4.yaml"))


@pytest.mark.parametrize("where", [".", "ml jobs/teams/old"])
def test_specs_in_a_sub_folder_get_their_owners_and_their_check_at_the_top(tmp_path, monkeypatch, where):
    write_files(tmp_path / "ml jobs", {**SETTINGS, "platform/old.yaml": old(), "teams/old/notes.txt": ""})
    write_files(tmp_path, {".github/workflows/plan.yml": "name: terraform\n"})
    git(tmp_path, "init", "--template=")
    monkeypatch.chdir(tmp_path / where)
    assert call("init", *LISTED, *REVIEWED, "--owner", "@lab").status == 0
    assert (tmp_path / "ml jobs/platform/vision.yaml").exists()
    assert "/ml\\ jobs/teams/speech/ @lab/speech\n/ml\\ jobs/platform/ @lab\n" in (tmp_path / "CODEOWNERS").read_text()
    assert "reconciler plan './ml jobs' --base" in (tmp_path / ".github/workflows/reconciler-plan.yml").read_text()
    assert call("init", *LISTED, *REVIEWED, "--format", "json").json["changed"] == []


def test_with_several_clusters_the_team_needs_one(tmp_path):
    files = {f"platform/{name}.yaml": cluster(name, context=name) for name in ("east", "west")}
    files |= {f"platform/in-{name}.yaml": old(f"in-{name}", cluster=name) for name in ("east", "west")}
    write_files(tmp_path, SETTINGS | files)
    assert "Add --cluster, with one of: east, west" in call("init", tmp_path, *LISTED).err
    init(tmp_path, *LISTED, "--cluster", "west")
    assert (spec_in(tmp_path / "platform/vision.yaml")["cluster"], diagnostics(tmp_path)) == ("west", [])


def test_a_queue_that_exists_is_kept_and_gets_the_rest(tmp_path):
    flavors = [{"name": name, "max": {GPU: 300}} for name in ("l4", "h100")]
    files = {f"platform/{name}.yaml": flavor(name) for name in ("l4", "h100")}
    big = job("big", queue="speech", task={"replicas": 600})
    write_files(
        tmp_path, SETTINGS | files | {"platform/q.yaml": old("speech", flavors=flavors), "teams/speech/j.yaml": big}
    )
    assert init(tmp_path, *REVIEWED).json["written"] == [".reconciler/teams/speech.yaml", "CODEOWNERS"]
    assert access(tmp_path, "speech")["ResourceQuota"]["spec"]["hard"] == {f"requests.{GPU}": "600", "pods": "1200"}


def test_a_group_gets_only_its_own_part_of_the_paths_that_its_queue_inherits(tmp_path):
    lab = queue("lab", permissions={"paths": ["teams/**"]})
    write_files(tmp_path, SETTINGS | {"platform/lab.yaml": lab, "platform/q.yaml": queue("speech", parent="lab")})
    init(tmp_path, *REVIEWED)
    assert (tmp_path / "CODEOWNERS").read_text().startswith("/teams/speech/ @lab/speech\n")


LOCKS_MEMORY = {"spec": {"containers": [{"name": "main", "securityContext": {"capabilities": {"add": ["IPC_LOCK"]}}}]}}
HAS_PORT = {"spec": {"containers": [{"name": "main", "ports": [{"containerPort": 9000, "hostPort": 9000}]}]}}


@pytest.mark.parametrize(
    ("spec", "task", "cause"),
    [
        ({"permissions": {"allow": ["hostPath"]}}, {}, "hostPath"),
        ({"podDefaults": {"spec": {"hostIPC": True}}}, {}, "hostNamespaces"),
        ({}, {"podTemplate": LOCKS_MEMORY}, "teams/speech/j.yaml has IPC_LOCK"),
        ({}, {"podTemplate": HAS_PORT}, "hostPort"),
    ],
)
def test_jobs_that_pod_security_would_refuse_go_on_and_their_team_creates_no_pods(tmp_path, spec, task, cause):
    files = {"platform/q.yaml": old("speech", **spec), "teams/speech/j.yaml": job("j", queue="speech", task=task)}
    write_files(tmp_path, SETTINGS | files)
    assert cause in init(tmp_path, *REVIEWED).err
    objects = access(tmp_path, "speech")
    assert "pod-security.kubernetes.io/enforce" not in objects["Namespace"]["metadata"]["labels"]
    assert {verb for rule in objects["Role"]["rules"] if "jobs" in rule["resources"] for verb in rule["verbs"]} <= {
        "get",
        "list",
        "watch",
    }


@pytest.mark.parametrize(
    ("ci", "address", "owners"),
    [("github", True, "me@example.com"), ("gitea", True, "@first @second"), ("github", False, "@first @second")],
)
def test_with_no_owner_the_platform_goes_to_the_git_user_or_else_to_the_first_team(tmp_path, ci, address, owners):
    Path(os.environ["GIT_CONFIG_GLOBAL"]).write_text("[user]\nemail = me@example.com\n" if address else "")
    assert "With no --owner" in init(tmp_path / "new", *LISTED, "--ci", ci, owner=None).err
    assert {line.split(" ", 1)[1] for line in (tmp_path / "new/CODEOWNERS").read_text().splitlines()} == {owners}


@pytest.mark.parametrize(
    ("flags", "files", "said"),
    [
        (["--team", "My_Team=first"], {}, '"My_Team" is not valid'),
        (["--team", "../up=first"], {}, "is not valid"),
        (["--team", f"{'a' * 64}=first"], {}, "is not valid"),
        (["--team", "kube-system=first"], {}, "kube-system"),
        (["--team", "default=first"], {}, "default"),
        (["--team", "a"], {}, "names nobody"),
        (["--team", "a= ,"], {}, "names nobody"),
        (["--team", "a=@lab/a,first"], {}, 'mixes a group with the user "first"'),
        (["--team", "a=@first,@second"], {}, "may be a user or a group"),
        (["--team", "a=@lab/a\n* @b"], {}, "not the name of a group"),
        (["--team", "a=@system:authenticated"], {}, "not the name of a group"),
        (["--team", "a=first second"], {}, "not the name of an account"),
        (["--team", "a=lab/a"], {}, "not the name of an account"),
        (["--team", "vision=third"], {}, "given twice"),
        (["--owner", "lab"], {}, "--owner"),
        (["--parent", "olds"], {}, 'no queue "olds"'),
        (["--parent", "old"], {"teams/old/j.yaml": job("j", queue="old")}, "teams/old/j.yaml"),
        (["--team", "old=first"], {}, 'platform/old.yaml:5: queue "old" exists, and has no permissions.users'),
        (["--team", "old=@lab/a"], {"platform/old.yaml": old(permissions={"users": ["first"]})}, "has permissions"),
        (["--team", "old=@lab/a"], {"platform/old.yaml": old(weight="heavy")}, "exists, and has an error"),
        (
            ["--team", "old=@lab/a"],
            {"CODEOWNERS": "\n/teams/old/ @lab/b"},
            "CODEOWNERS:2: teams/old/ belongs to @lab/b",
        ),
        ([], {"platform/old.yaml": old(namespace="vision")}, "would reach its jobs"),
        ([], {".reconciler.yaml": "platformPaths: ['**']\n"}, "could grant quota"),
        ([], {".reconciler.yaml": "platformPaths: 3\n"}, ".reconciler.yaml:1"),
        ([], {"CODEOWNERS": "* @lab".encode("utf-16")}, "not UTF-8"),
        ([], {"teams/vision": ""}, "in the way"),
        (
            [],
            {"platform/old.yaml": queue("old"), "teams/a.txt": "", "j.yaml": job("j", queue="old", files=["teams/"])},
            "would edit that job",
        ),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(tmp_path, flags, files, said):
    write_files(tmp_path, SETTINGS | {"platform/old.yaml": old()} | files)
    before = contents(tmp_path)
    done = call("init", tmp_path, *LISTED, *flags)
    assert (done.status, contents(tmp_path)) == (2, before)
    assert said in done.err


def test_a_role_binding_that_has_fallen_behind_the_list_is_reported(tmp_path):
    init(tmp_path, *LISTED)
    file = tmp_path / "platform/queues/vision.yaml"
    file.write_text(file.read_text().replace("    - second\n", ""))
    assert "seems to name other people" in init(tmp_path, "--team", "vision=first").err


def test_names_that_yaml_would_take_for_other_things_stay_text(tmp_path):
    init(tmp_path, "--team", "123=no,007,1e3,app[bot]")
    assert spec_in(tmp_path / "platform/queues/123.yaml")["permissions"]["users"] == ["no", "007", "1e3", "app[bot]"]
    assert diagnostics(tmp_path) == []


def test_nothing_is_written_through_a_link(tmp_path):
    write_files(tmp_path, {"elsewhere": "* @lab\n", "repo/README.md": ""})
    (tmp_path / "repo/CODEOWNERS").symlink_to("../elsewhere")
    before = contents(tmp_path)
    assert "is a link" in call("init", tmp_path / "repo", *REVIEWED).err
    assert contents(tmp_path) == before
