"""The workflow templates and the action, as files."""

import os
import subprocess

import pytest
import yaml

from tests.support import ROOT
from tests.support.binaries import find_actionlint
from tests.support.doc_pages import PAGES, blocks
from tests.support.site import call

ACTION = ROOT / "action.yml"
STEPS = yaml.safe_load(ACTION.read_text())["runs"]["steps"]


@pytest.fixture(scope="session")
def actionlint():
    try:
        return find_actionlint()
    except Exception as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(f"WORKFLOWS NOT LINTED: actionlint could not be installed from conda-forge ({error}).")


def findings(actionlint, path):
    done = subprocess.run([actionlint, path], capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("flags", [[], ["--install-from", "git+https://git.example/r.git@v1"]])
@pytest.mark.parametrize("ci", ["github", "gitea"])
def test_the_workflow_passes_actionlint(tmp_path, actionlint, ci, flags):
    call("init", tmp_path, "--ci", ci, "--pages", *flags)
    assert findings(actionlint, tmp_path / f".{ci}/workflows/plan.yml") == (0, "")
    assert findings(actionlint, tmp_path / f".{ci}/workflows/pages.yml") == (0, "")


def test_the_steps_of_the_action_pass_actionlint_and_interpolate_nothing(tmp_path, actionlint):
    """actionlint reads workflows only, so the steps are put in one with the same inputs."""
    inputs = {name: {"type": "string"} for name in yaml.safe_load(ACTION.read_text())["inputs"]}
    jobs = {"plan": {"runs-on": "ubuntu-latest", "steps": STEPS}}
    (tmp_path / "steps.yml").write_text(yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": jobs}))
    assert findings(actionlint, tmp_path / "steps.yml") == (0, "")
    assert not any("${{" in step.get("run", "") for step in STEPS)


def test_the_action_tells_python_where_its_library_is(tmp_path):
    python = tmp_path / "tools/bin/python"
    for program in (python, tmp_path / "reconciler/bin/python"):
        program.parent.mkdir(parents=True)
        program.write_text('#!/bin/sh\necho "$LD_LIBRARY_PATH"\n')
        program.chmod(0o755)
    environ = {"PYTHON": python, "RUNNER_TEMP": tmp_path, "GITHUB_OUTPUT": tmp_path / "out", "LD_LIBRARY_PATH": "/own"}
    said = subprocess.check_output(["bash", "-ec", STEPS[1]["run"]], env=environ, text=True)
    assert set(said.split()) == {f"{tmp_path}/tools/lib:/own"}
    assert (tmp_path / "out").read_text() == f"libraries={tmp_path}/tools/lib:/own\n"


@pytest.mark.parametrize(("ci", "step"), [("github", 2), ("gitea", 0), ("gitlab", 0)])
def test_ci_says_what_to_set_when_it_has_nowhere_to_install_from(tmp_path, ci, step):
    workflow = yaml.safe_load((ROOT / f"reconciler/templates/{ci}.yml").read_text())
    script = (
        workflow["reconciler-plan"]["script"][step]
        if ci == "gitlab"
        else workflow["jobs"]["plan"]["steps"][step]["run"]
    )
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode != 0
    assert "RECONCILER_INSTALL: Set this" in done.stderr


def test_the_docs_way_to_include_gitlabs_job_starts_merge_request_pipelines_and_gives_it_a_stage():
    """Rules in an included file start none, and a pipeline whose only job is in `.pre` is not run."""
    (example,) = (yaml.safe_load(text) for _, text in blocks(PAGES["docs/ci.md"]) if "include:" in text)
    job = yaml.safe_load((ROOT / "reconciler/templates/gitlab.yml").read_text())["reconciler-plan"]
    assert job["rules"][0] in example["workflow"]["rules"]
    assert (job["stage"], job["needs"]) == ("test", [])
    assert (job | example["reconciler-plan"])["stage"] in example["stages"]
