"""`--follow` ends with the outcome of the run that was submitted, also with no access to a cluster."""

import subprocess
from pathlib import Path

import pytest

from tests.commands.submit.clones import sign_in, submit
from tests.support import eventually
from tests.support.repos import git, write_files
from tests.support.site import command, job, queue


@pytest.mark.long
def test_it_waits_through_the_merge_and_exits_with_the_new_runs_outcome(site):
    site.kube.add_node("node-0")
    site.push(queue(), job("train", user="first"))
    site.settle(train="Running")
    site.finish("train")
    site.settle(train="Succeeded")
    flags = ("--queue", "a", "--image", "train:2", "--name", "train", "--pr", "--follow")
    clone = sign_in(site.remote.work, "first")
    with subprocess.Popen(command("submit", *flags, "--", "false"), cwd=clone, stderr=subprocess.PIPE) as process:
        try:
            branch = eventually(lambda: site.remote.git("branch", "--list", "reconciler-*"))
            git(site.remote.path, "update-ref", "refs/heads/main", branch)
            site.settle(train="Running")
            site.finish("train", exit_code=1)
            site.settle(train="Failed")
            _, said = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 1 and b"Failed" in said and b"Traceback" not in said


def test_a_schedule_is_not_waited_for(lab):
    write_files(Path(), {"teams/a/nightly.yaml": job("nightly", schedule={"cron": "0 2 * * *"})})
    assert "has a schedule" in submit("teams/a/nightly.yaml", "--follow").err
