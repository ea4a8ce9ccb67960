"""A request for more GPUs on a real Gitea: the CI job that `init` writes, and the comment as Gitea renders it."""

import json
from html import unescape

import pytest

from tests.support.backtests import shared_h100s, team
from tests.support.gitea import request
from tests.support.gitea_jobs import run_next_job
from tests.support.repos import git
from tests.support.site import call


@pytest.mark.long
def test_a_pull_request_for_more_h100s_shows_what_that_would_have_done_and_to_whom(gitea, tmp_path):
    remote, _ = shared_h100s(tmp_path / "past")
    assert call("init", tmp_path / "starter", "--ci", "gitea").status == 0
    workflow = ".gitea/workflows/plan.yml"
    files = {path.name: path.read_text() for path in remote.work.glob("*.yaml")}
    files[workflow] = (tmp_path / "starter" / workflow).read_text()
    repository = gitea.add_repository(tmp_path / "jobs", files, private=False)
    git(tmp_path / "jobs", "fetch", remote.url, "status:status")
    git(tmp_path / "jobs", "push", "origin", "status")
    runner = repository.add_runner()

    pull = repository.open_pull({"vision.yaml": json.dumps(team("vision", 16))})
    ran = run_next_job(runner, tmp_path)
    assert (ran.status, "Backtest: replaying the change" in ran.log) == (0, True), ran.log
    (comment,) = pull.comments()
    page = unescape(request("GET", comment["html_url"]))
    assert (
        "<strong>Had this been in force for the last 30d, vision (mean wait 1h → 0s) would have gained, "
        "and speech (mean wait 0s → 1h50m) would have paid.</strong>"
    ) in page
    assert "<td>32 GPU-hours of h100</td>" in page
    # These are the classes that colour a line green and red.
    assert ('<span class="gi">+' in page, '<span class="gd">-' in page) == (True, True)
