"""What `init --pages` writes, in a new repository and in one that exists."""

import pytest
import yaml

from reconciler.commands.init.teams.code_owners import CodeOwners
from tests.support.repos import git, write_files
from tests.support.site import call, queue

PATHS = {
    "github": ".github/workflows/pages.yml",
    "gitlab": ".gitlab/reconciler-pages.yml",
    "gitea": ".gitea/workflows/pages.yml",
    "forgejo": ".forgejo/workflows/pages.yml",
}
SOURCE = "git+https://git.example/r.git@v1"


def init(*arguments):
    done = call("init", *arguments, "--format", "json")
    assert done.status == 0, done.err
    return done.json


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def owners(folder, ci, path):
    return CodeOwners(ci, (folder / "CODEOWNERS").read_bytes()).owners_of(path)


@pytest.mark.parametrize("ci", PATHS)
def test_the_workflow_is_written_only_when_asked_for_and_brings_back_no_example(tmp_path, ci):
    init(tmp_path, "--ci", ci, "--owner", "@lab/platform")
    assert not any(b"reconciler ui" in data for path, data in contents(tmp_path).items() if path.suffix == ".yml")
    (tmp_path / "teams/research/hello.yaml").unlink()

    added = init(tmp_path, "--pages", "--install-from", SOURCE)
    assert added["written"] == [PATHS[ci]]
    assert added["changed"] == ([".gitlab-ci.yml", "CODEOWNERS"] if ci == "gitlab" else [])
    assert owners(tmp_path, ci, PATHS[ci]) == ["@lab/platform"]
    (warning,) = added["warnings"]
    assert "shows what the status branch shows" in warning and "public even if" in warning
    text = (tmp_path / PATHS[ci]).read_text()
    assert SOURCE in text and "--show-values" not in text

    before = contents(tmp_path)
    assert init(tmp_path, "--pages")["kept"] == [PATHS[ci]]
    assert contents(tmp_path) == before


@pytest.mark.parametrize("flags", [[], ["--team", "vision=@lab/vision"]], ids=["starter", "team"])
def test_a_new_repository_on_gitlab_gets_one_pipeline_with_both_jobs(tmp_path, flags):
    done = init(tmp_path, "--ci", "gitlab", "--pages", "--owner", "@lab/platform", *flags)
    assert ({".gitlab-ci.yml", PATHS["gitlab"]} <= set(done["written"]), done["changed"]) == (True, [])
    pipeline = yaml.safe_load((tmp_path / ".gitlab-ci.yml").read_text())
    assert (pipeline["include"], "reconciler-plan" in pipeline) == (PATHS["gitlab"], True)
    assert owners(tmp_path, "gitlab", PATHS["gitlab"]) == ["@lab/platform"]
    assert call("validate", tmp_path, "--format", "json").json["diagnostics"] == []


def test_a_pipeline_of_the_users_own_is_left_as_it_is(tmp_path):
    own = "stages: [build]\nbuild: {stage: build, script: make}\n"
    write_files(tmp_path, {"queue.yaml": queue(), ".gitlab-ci.yml": own})
    said = call("init", tmp_path, "--pages").out
    assert f"In .gitlab-ci.yml, include {PATHS['gitlab']}" in said
    assert f"Name in CODEOWNERS who reviews {PATHS['gitlab']}" in said
    assert (tmp_path / ".gitlab-ci.yml").read_text() == own


def test_including_the_pages_does_not_pass_for_including_the_plan(tmp_path):
    write_files(tmp_path, {"queue.yaml": queue()})
    init(tmp_path, "--ci", "gitlab", "--pages")
    warnings = init(tmp_path, "--team", "vision=first", "--owner", "@lab/platform")["warnings"]
    assert any("does not include .gitlab/reconciler-plan.yml" in each for each in warnings)


def test_specs_in_a_sub_folder_get_a_workflow_at_the_top_beside_the_repositorys_own(tmp_path, monkeypatch):
    files = {"my jobs/.reconciler.yaml": "{}", "my jobs/queue.yaml": queue(), PATHS["github"]: "name: docs\n"}
    write_files(tmp_path, files | {"CODEOWNERS": "/docs/ @lab/writers\n"})
    git(tmp_path, "init")
    monkeypatch.chdir(tmp_path / "my jobs")
    path = ".github/workflows/reconciler-pages.yml"
    assert init("--pages", "--owner", "@lab/platform")["written"] == [path]
    assert "reconciler ui './my jobs' --out" in (tmp_path / path).read_text()
    assert (tmp_path / "CODEOWNERS").read_text() == f"/docs/ @lab/writers\n/{path} @lab/platform\n"
    assert init("--pages")["kept"] == [path]


def test_with_no_specs_and_no_folder_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = call("init", "--pages")
    assert (done.status, "There are no specs here" in done.err, contents(tmp_path)) == (2, True, {})


def test_on_github_no_change_starts_it_and_only_a_job_that_runs_no_script_may_publish(tmp_path):
    init(tmp_path, "--pages")
    workflow = yaml.safe_load((tmp_path / PATHS["github"]).read_text())
    export, deploy = workflow["jobs"].values()
    # YAML 1.1 reads the key `on` as true.
    assert (set(workflow[True]), workflow["permissions"]) == ({"schedule", "workflow_dispatch"}, {})
    assert export["permissions"] == {"contents": "read"}
    assert deploy["permissions"] == {"pages": "write", "id-token": "write"}
    assert not any("run" in step for step in deploy["steps"])
