"""The tutorial, typed in as it is written, with no kubeconfig and so on the simulated cluster."""

import re
import shlex
from pathlib import Path

from tests.support.doc_pages import PAGES, blocks
from tests.support.repos import git
from tests.support.site import call

REMOTE = "git@git.example:ml/jobs.git"


def test_the_tutorial_leads_to_two_running_trials_and_one_that_waits(tmp_path, monkeypatch):
    git(tmp_path, "init", "--bare", "--initial-branch=main", "remote.git")
    monkeypatch.chdir(tmp_path)
    printed = {}
    for language, content in blocks(PAGES["docs/tutorial.md"].replace(REMOTE, (tmp_path / "remote.git").as_uri())):
        if language == "yaml":
            path = Path(re.match(r"# (\S+)", content)[1])
            path.parent.mkdir(exist_ok=True)
            path.write_text(content)
            continue
        for program, *arguments in map(shlex.split, content.splitlines()):
            if program == "cd":
                monkeypatch.chdir(*arguments)
            elif program == "git":
                git(Path.cwd(), *arguments)
            elif arguments[0] != "run":  # It ends only on a signal.
                done = call(*arguments)
                assert done.status == 0, done
                printed[arguments[0]] = done.out

    jobs = call("status", "--format", "json").jobs
    assert jobs.pop("hello")["attempts"]
    assert sorted(job["reason"] or "" for job in jobs.values()) == ["", "", "QuotaExceeded"]
    assert "QuotaExceeded" in printed["plan"]
    assert "QuotaExceeded" in printed["explain"]
