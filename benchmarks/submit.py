"""The time from `reconciler submit` to the creation of its Job, with a webhook, against a real API server."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import QUEUES, Figure, job_files
from benchmarks.live import SECRET, environment, recorded, running
from benchmarks.server import api_server, until
from reconciler.model.objects import BATCH_JOB
from tests.support.control_plane import ControlPlane
from tests.support.repos import git
from tests.support.site import command

_SAMPLES = 5
_OWN_QUEUE = "apiVersion: reconciler.gitops/v1\nkind: Queue\nmetadata: {name: own}\nspec: {namespace: q0}\n"
_WEBHOOK = """#!{python} -IS
import sys, urllib.request
if "refs/heads/main" in sys.stdin.read():
    headers = {{"X-Gitlab-Token": "{secret}", "X-Gitlab-Event": "Push Hook"}}
    urllib.request.urlopen(urllib.request.Request("http://{address}/webhook", b"{{}}", headers)).close()
"""


def latency() -> Iterator[Figure]:
    """For each size of repository, the median over some submits. One job runs in each queue, and the others wait."""
    for specs in (50, 5000):
        with api_server() as kube, running(kube, 1) as (remote, process, push):
            push(job_files(specs) | {"platform/own.yaml": _OWN_QUEUE})
            until(lambda: recorded(remote) == specs, pause=0.25)  # noqa: B023
            assert isinstance(process.args, list)
            hook = remote.path / "hooks" / "post-receive"
            hook.parent.mkdir()
            hook.write_text(_WEBHOOK.format(python=sys.executable, secret=SECRET, address=process.args[-1]))
            hook.chmod(0o755)
            git(kube.folder, "clone", remote.url, "clone")
            samples = [_submit(kube, kube.folder / "clone", f"sample-{number}") for number in range(_SAMPLES)]
        yield Figure(f"{specs:,} specs in {QUEUES} queues: `submit` to the Job", statistics.median(samples), "s")
        yield Figure(f"the slowest of {_SAMPLES}", max(samples), "s")


def _submit(kube: ControlPlane, clone: Path, name: str) -> float:
    """The seconds from the start of the command until its Job is there."""
    (clone / "train.sh").write_text(f"echo {name}\n")
    identity = {f"GIT_{role}_{part}": "someone" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    flags = ("--queue", "own", "--image", "train:1", "--name", name, "--cpu", "1", "--file", "train.sh")
    line, began = command("submit", *flags, "--", "sh", "train.sh"), time.monotonic()
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        line, cwd=clone, env=environment(kube.folder) | identity, stdout=quiet, stderr=quiet
    ) as process:
        until(lambda: process.poll() or kube.get(BATCH_JOB, "q0", name), pause=0.02)
        seconds = time.monotonic() - began
    assert process.returncode == 0
    # The status push that follows a start would otherwise run beside the next sample.
    time.sleep(3)
    return seconds
