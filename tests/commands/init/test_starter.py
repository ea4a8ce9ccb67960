"""The repository that `init` writes."""

import json
import re

import jsonschema
import pytest
import yaml

from reconciler.commands.init.starter import recorded_source
from tests.support.repos import write_files
from tests.support.site import call


@pytest.mark.parametrize("ci", ["github", "gitlab", "gitea", "forgejo"])
def test_a_new_repository_validates_and_starts_its_job(tmp_path, ci):
    assert call("init", tmp_path, "--ci", ci).status == 0
    assert call("validate", tmp_path, "--format", "json").json["diagnostics"] == []
    assert call("plan", tmp_path, "--format", "json").jobs["hello"]["action"] == "start"


def test_each_spec_names_a_schema_that_accepts_it(tmp_path):
    call("init", tmp_path)
    for name in (".reconciler.yaml", "platform/queues/research.yaml", "teams/research/hello.yaml"):
        text = (tmp_path / name).read_text()
        schema = (tmp_path / name).parent / re.search(r"\$schema=(.*)", text)[1]
        jsonschema.validate(yaml.safe_load(text), json.loads(schema.read_text()))


def test_nothing_is_overwritten_or_written_through_a_link(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    (tmp_path / "CODEOWNERS").symlink_to(tmp_path / "absent")
    assert call("init", tmp_path, "--format", "json").json["kept"] == ["README.md", "CODEOWNERS"]
    assert (tmp_path / "README.md").read_text() == "mine"
    assert not (tmp_path / "absent").exists()


def test_the_owner_reviews_quota(tmp_path):
    call("init", tmp_path, "--owner", "@lab/platform")
    assert "\n/platform/ @lab/platform\n" in (tmp_path / "CODEOWNERS").read_text()


@pytest.mark.parametrize(
    "flags",
    [
        ["--install-from", "git+https://me:s3cret@git.example/r"],
        ["--install-from", "https://git.example/r.whl?token=s3cret"],
        ["--install-from", "https://git.example/${{ secrets.X }}"],
        ["--install-from", "gitops-reconciler"],
        ["--owner", "@a\n* @b"],
        ["--owner", "platform@example.com", "--ci", "gitea"],
        ["--from-cluster"],
    ],
)
def test_a_bad_option_writes_nothing(tmp_path, flags):
    done = call("init", tmp_path, *flags)
    assert (done.status, list(tmp_path.iterdir())) == (2, [])
    assert flags[0] in done.err
    assert "s3cret" not in done.err


@pytest.mark.parametrize(
    ("url", "source"),
    [
        ("https://me:s3cret@git.example/r.git", "git+https://git.example/r.git@abc"),
        ("ssh://git@git.example/r.git", "git+ssh://git@git.example/r.git@abc"),
        ("file:///home/me/r", None),
    ],
)
def test_ci_installs_the_commit_that_is_installed_here(url, source):
    assert recorded_source(json.dumps({"url": url, "vcs_info": {"vcs": "git", "commit_id": "abc"}})) == source


@pytest.mark.parametrize("place", [".github", "docs"])
def test_code_owners_that_exist_get_no_rival(tmp_path, place):
    (tmp_path / place).mkdir()
    (tmp_path / place / "CODEOWNERS").write_text("* @org/platform")
    assert f"Name in {place}/CODEOWNERS" in call("init", tmp_path, "--owner", "@org/other").out
    assert [path.read_text() for path in tmp_path.rglob("CODEOWNERS")] == ["* @org/platform"]


@pytest.mark.parametrize(
    ("ci", "present", "folder"),
    [
        ("gitea", [], ".gitea"),
        ("gitea", [".github", ".forgejo"], ".github"),
        ("gitea", [".github", ".gitea"], ".gitea"),
        ("forgejo", [], ".forgejo"),
        ("forgejo", [".github", ".gitea"], ".gitea"),
    ],
)
def test_the_workflow_goes_in_the_one_folder_that_the_host_reads_and_so_hides_no_other(tmp_path, ci, present, folder):
    write_files(tmp_path, {f"{each}/workflows/lint.yml": "on: push" for each in present})
    written = call("init", tmp_path, "--ci", ci, "--format", "json").json["written"]
    assert [path for path in written if "workflows" in path] == [f"{folder}/workflows/plan.yml"]


@pytest.mark.parametrize(("ci", "place", "written"), [("gitea", ".github", True), ("forgejo", ".forgejo", False)])
def test_only_code_owners_that_the_host_reads_count(tmp_path, ci, place, written):
    write_files(tmp_path, {f"{place}/CODEOWNERS": ".* @org/platform"})
    call("init", tmp_path, "--ci", ci)
    assert (tmp_path / "CODEOWNERS").exists() == written


def test_gitlabs_token_must_not_be_protected(tmp_path):
    assert "Protect variable" in call("init", tmp_path, "--ci", "gitlab").out


def test_a_pipeline_that_exists_gets_the_job_to_include_and_is_told_what_else_it_needs(tmp_path):
    (tmp_path / ".gitlab-ci.yml").write_text("stages: [lint]")
    said = call("init", tmp_path, "--ci", "gitlab", "--owner", "@lab").out
    job = yaml.safe_load((tmp_path / ".gitlab/reconciler-plan.yml").read_text())["reconciler-plan"]
    assert all(word in said for word in ("include .gitlab/reconciler-plan.yml", "workflow", f"stage {job['stage']}"))
    assert "\n/.gitlab/ @lab\n" in (tmp_path / "CODEOWNERS").read_text()


@pytest.mark.parametrize("ci", ["github", "gitlab", "gitea", "forgejo"])
def test_a_second_init_writes_nothing(tmp_path, ci):
    call("init", tmp_path, "--ci", ci)
    assert call("init", tmp_path, "--ci", ci, "--format", "json").json["written"] == []
