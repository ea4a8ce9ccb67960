"""Runs the CI jobs that a real Gitea hands out: the workflow's own script, with the job's real token and event."""

import json
import os
import subprocess
import sys
from base64 import b64decode
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.support import ROOT


class Ran(NamedTuple):
    """The exit status of a job, its log and its working folder."""

    status: int
    log: str
    folder: Path


def variables(gitea, repository, event, folder):
    """The variables that tell a job of Gitea's runner what it runs for."""
    (folder / "event.json").write_text(json.dumps(event))
    return {
        "GITEA_ACTIONS": "true",
        "GITHUB_SERVER_URL": f"{gitea.url}/",
        "GITHUB_API_URL": gitea.api_url,
        "GITHUB_REPOSITORY": repository,
        "GITHUB_EVENT_PATH": str(folder / "event.json"),
    }


def run_next_job(runner, folder, meanwhile=lambda: None):
    """Runs the last step of the next job, and reports its result to Gitea. `meanwhile` is called once it is taken."""
    with suppress(subprocess.CalledProcessError), runner.job() as task:
        meanwhile()
        context, work = task["context"], folder / f"job-{task['id']}"
        work.mkdir()
        step = yaml.safe_load(b64decode(task["workflowPayload"]))["jobs"]["plan"]["steps"][-1]
        environ = variables(runner.gitea, context["repository"], context["event"], folder)
        for name, expression in step["env"].items():
            environ[name] = reduce(getitem, expression.strip("${ }").split("."), {"github": context})
        environ |= {"GITHUB_REF": context["ref"], "GITHUB_EVENT_NAME": context["event_name"]}
        environ |= {"PYTHONPATH": str(ROOT), "PATH": os.environ["PATH"], "HOME": folder}
        script = f'reconciler() {{ "{sys.executable}" -m reconciler "$@"; }}\n{step["run"]}'
        done = subprocess.run(["sh", "-ec", script], cwd=work, env=environ, capture_output=True, text=True, check=False)
        ran = Ran(done.returncode, done.stdout + done.stderr, work)
        assert context["token"] not in ran.log + (work / ".git/config").read_text()
        done.check_returncode()
    return ran
