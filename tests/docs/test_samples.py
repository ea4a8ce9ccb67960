"""The samples in the README are what the real commands print."""

import re
import runpy
import shutil

from tests.support import ROOT


def without_commits(path):
    return re.sub(r"\b[0-9a-f]{12}\b", "", path.read_text(encoding="utf-8"))


def test_the_readme_shows_the_current_plan_comment_and_its_dashboard_still_generates(tmp_path):
    shutil.copy(ROOT / "README.md", tmp_path)
    runpy.run_path(str(ROOT / "docs/samples.py"))["generate"](tmp_path)
    assert without_commits(tmp_path / "README.md") == without_commits(ROOT / "README.md"), "run: python docs/samples.py"
    assert "finetune" in (tmp_path / "docs/images/dashboard/README.md").read_text(encoding="utf-8")
    assert "<svg" in (tmp_path / "docs/images/dashboard/dashboard/use.svg").read_text(encoding="utf-8")
