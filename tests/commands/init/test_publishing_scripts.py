"""The scripts of the workflows that publish the pages, run as CI runs them."""

import os
import subprocess
import sys
from base64 import b64decode

import pytest
import yaml

from tests.support import ROOT
from tests.support.repos import git, write_files
from tests.support.site import call

# This `python` installs nothing.
PRELUDE = f'python() {{ :; }}\nreconciler() {{ "{sys.executable}" -m reconciler "$@"; }}\n'


def run(script, folder, **variables):
    environ = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), "RECONCILER_INSTALL": "unused", **variables}
    environ |= dict.fromkeys(("HOME", "TMPDIR", "RUNNER_TEMP"), str(folder.parent))
    return subprocess.run(["sh", "-ec", PRELUDE + script], cwd=folder, env=environ, capture_output=True, text=True)


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    """A repository with the workflows of GitHub and GitLab, and records that have a history."""
    home = tmp_path_factory.mktemp("hosted")
    for ci in ("github", "gitlab"):
        assert call("init", home, "--ci", ci, "--pages").status == 0
    write_files(home, {"public/notes.txt": "Not for the site"})
    git(home, "init", "-b", "main")
    git(home, "add", ".")
    git(home, "commit", "-m", "Start")
    assert call("apply", home).status == 0
    git(home, "switch", "status-simulated")
    git(home, "commit", "--allow-empty", "-m", "Give the status branch a history")
    git(home, "switch", "main")
    return home


@pytest.mark.parametrize("ci", ["github", "gitlab"])
def test_the_script_exports_the_site_from_a_clone_of_one_commit(hosted, tmp_path, ci):
    clone = tmp_path / "clone"
    git(tmp_path, "init", "clone")
    git(clone, "remote", "add", "origin", hosted.as_uri())
    git(clone, "fetch", "--depth=1", "origin", "main")
    git(clone, "switch", "--detach", "FETCH_HEAD")
    if ci == "github":
        steps = yaml.safe_load((clone / ".github/workflows/pages.yml").read_text())["jobs"]["export"]["steps"]
        script = [step["run"] for step in steps if "run" in step]
        site = clone / steps[-1]["with"]["path"].replace("${{ runner.temp }}", str(tmp_path))
    else:
        job = yaml.safe_load((clone / ".gitlab/reconciler-pages.yml").read_text())["reconciler-pages"]
        script, site = job["script"], clone / job["artifacts"]["paths"][0]

    done = run("\n".join(script), clone)

    assert done.returncode == 0, done.stderr
    assert "research" in (site / "index.html").read_text()
    assert not (site / "notes.txt").exists()
    # GitHub's action leaves hidden files out, so no page may need one.
    assert [path.name for path in site.rglob(".*")] == [".reconciler-export"]
    assert git(clone, "rev-list", "--count", "--remotes=*/status-simulated") == "1"


@pytest.mark.long
def test_on_gitea_each_run_replaces_its_own_branch_and_no_other(gitea, tmp_path):
    home = tmp_path / "home"
    call("init", home, "--ci", "gitea", "--pages")
    repository = gitea.add_repository(home)
    assert call("apply", home).status == 0
    runner = repository.add_runner()

    def publish(name):
        repository.call("POST", "/actions/workflows/pages.yml/dispatches", ref="main")
        with runner.job() as task:
            context, work = task["context"], tmp_path / name
            work.mkdir()
            step = yaml.safe_load(b64decode(task["workflowPayload"]))["jobs"]["pages"]["steps"][-1]
            assert step["env"] == {"JOB_TOKEN": "${{ github.token }}"}
            where = {"GITHUB_SERVER_URL": context["server_url"], "GITHUB_REPOSITORY": context["repository"]}
            done = run(step["run"], work, JOB_TOKEN=context["token"], **where)
        assert context["token"] not in done.stdout + done.stderr + (work / ".git/config").read_text()
        git(home, "fetch", "origin", "+pages:pages")
        return done

    for name in ("first", "second"):
        done = publish(name)
        assert done.returncode == 0, done.stderr
        assert git(home, "rev-list", "--count", "pages") == "1"
        assert "research" in git(home, "show", "pages:index.html")
        assert "CODEOWNERS" not in git(home, "ls-tree", "--name-only", "pages")

    git(home, "push", "--force", "origin", "main:pages")
    done = publish("third")
    assert (done.returncode, "did not write refs/heads/pages" in done.stderr) == (1, True)
    assert git(home, "rev-parse", "pages") == git(home, "rev-parse", "main")
