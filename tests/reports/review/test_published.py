"""What the real commands print for other programs: JSON that fits the published schema, and annotations."""

import json
import shutil

import jsonschema

from tests.support import ROOT
from tests.support.repos import git
from tests.support.site import call


def committed_example(root):
    specs = shutil.copytree(ROOT / "examples/repo", root / "ml")
    git(root, "init", "--initial-branch=main")
    git(root, "add", ".")
    git(root, "commit", "-m", "Declare the jobs")
    return specs


def test_what_plan_and_apply_print_fits_the_published_schema(tmp_path):
    specs, schema = committed_example(tmp_path), json.loads((ROOT / "schemas/plan.json").read_text())
    for verb in ("plan", "apply"):
        result = call(verb, specs, "--format", "json").json
        jsonschema.validate(result, schema)
        assert any(job["action"] == "start" and job["maxCostHours"] and job["file"] for job in result["jobs"])


def test_annotations_lead_from_the_root_of_the_repository_to_specs_in_a_sub_folder(tmp_path, monkeypatch):
    specs, summary = committed_example(tmp_path), tmp_path / "summary.md"
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    (specs / "bad.yaml").write_text("apiVersion: reconciler.gitops/v1\nkind: Job\n")
    for verb in ("validate", "plan"):
        result = call(verb, specs, "--format", "github")
        assert result.status == 1
        assert "::error file=ml/bad.yaml,line=" in result.out
    assert summary.read_text(encoding="utf-8").count("### Errors and warnings") == 2
