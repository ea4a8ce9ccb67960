"""A repository, a real cluster and the `reconciler` command between them, used as people use them."""

import io
import json
import logging
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import NamedTuple

import pytest

from reconciler.cli.main import main
from reconciler.model.objects import BATCH_JOB, JOB_LABEL, OWNER_LABEL, QUEUE_LABEL, SIMULATE_RESULT, SIMULATE_RUNTIME
from tests.support import eventually
from tests.support.repos import Remote
from tests.support.trees import document

GPU = "nvidia.com/gpu"
CONTAINED = "Contained an internal error"
SHORT_LEASE = ("--lease-duration", "3s")
"""For a process that a test kills or pauses, since its successor has to wait the lease out."""


def queue(name="a", gpus=None, **spec):
    """A Queue in namespace `ml`, with a max of `gpus`."""
    spec = {"namespace": "ml", **({"max": {GPU: gpus}} if gpus is not None else {}), **spec}
    return document("Queue", name, **spec)


def cluster(name, **spec):
    return document("Cluster", name, **spec)


def job(name, gpus=1, task=None, metadata=None, **spec):
    """A Job of one task in queue `a`. `task` adds fields to the task, and other keywords to the spec."""
    spec = {"queue": "a", "tasks": [{"image": "train:1", "resources": {GPU: gpus}, **(task or {})}], **spec}
    return document("Job", name, **spec) | {"metadata": {"name": name, **(metadata or {})}}


def native(name, metadata=None, **spec):
    """A batch Job of one GPU."""
    container = {"name": "main", "image": "train:1", "resources": {"limits": {GPU: 1}}}
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    metadata = {"name": name, "labels": {QUEUE_LABEL: "a"}, **(metadata or {})}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template, **spec}}


def scripted(runtime, fails=False):
    """The metadata that tells the simulated cluster how a job ends."""
    return {"annotations": {SIMULATE_RUNTIME: runtime} | ({SIMULATE_RESULT: "failed"} if fails else {})}


class Done(NamedTuple):
    """The exit status and the output of a command."""

    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def jobs(self):
        """The rows of the JSON output's `jobs`, by job name."""
        return {row["id"].partition("/")[2]: row for row in self.json["jobs"]}


def command(*arguments):
    """The command line that runs the checkout's `reconciler`."""
    return [sys.executable, "-m", "reconciler", *map(str, arguments)]


def execute(arguments, **options):
    """Run a command line to its end. It must print no traceback, not even of an error that it contains."""
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=120, check=False, **options)
    assert "Traceback" not in done.stderr and CONTAINED not in done.stderr, done.stderr
    return Done(done.returncode, done.stdout, done.stderr)


def cli(*arguments, **options):
    """Run `reconciler` in a process of its own. `call` is quicker."""
    return execute(command(*arguments), **options)


@contextmanager
def daemon(arguments, log, **options):
    """Run a process for the length of the block, and add its standard error to `log`.

    The process must then end cleanly on SIGTERM, unless the test has killed it.
    """
    with log.open("a") as file, subprocess.Popen(arguments, stderr=file, **options) as process:
        try:
            yield process
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) in (0, -signal.SIGKILL)
            assert CONTAINED not in log.read_text()
        finally:
            process.kill()
            print(f"{log.name} ends:\n{log.read_text()[-10_000:]}")


def call(*arguments):
    """Run `reconciler` in this process, which saves starting Python.

    It takes over the standard streams, so only one call may run at a time.
    """
    out, err, logger = io.StringIO(), io.StringIO(), logging.getLogger("reconciler")
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
        patch.setattr(sys, "argv", ["reconciler", *map(str, arguments)])
        # The command replaces these, and they are put back after it.
        patch.setattr(sys, "excepthook", sys.excepthook)
        patch.setattr(logger, "handlers", [])
        patch.setattr(logger, "propagate", False)
        with pytest.raises(SystemExit) as ended:
            main()
    return Done(int(ended.value.code or 0), out.getvalue(), err.getvalue())


class Site:
    """One installation: a new repository, the real control plane, and a cache folder of its own."""

    def __init__(self, folder, kube, monkeypatch):
        self.kube, self.kubeconfig = kube, kube.product_kubeconfig
        self.folder, self.remote, self.cache = folder, Remote(folder), folder / "cache"
        monkeypatch.setenv("RECONCILER_CACHE", str(self.cache))

    def push(self, *documents, **files):
        """Commit and push each document as NAME.yaml. A keyword names a file without `.yaml`; None removes it."""
        named = {each["metadata"]["name"]: each for each in documents} | files
        return self.remote.commit({f"{name}.yaml": content for name, content in named.items()})

    def plan(self, *flags, status=0):
        return self._json("plan", "--kubeconfig", self.kubeconfig, *flags, status=status)

    def apply(self, *flags, status=0):
        return self._json("apply", "--kubeconfig", self.kubeconfig, *flags, status=status)

    def records(self):
        """The rows that `status` prints, by job name."""
        return self._json("status", status=0).jobs

    def phases(self):
        return {name: record["phase"] for name, record in self.records().items()}

    def workload(self, name, namespace="ml"):
        return self.kube.get(BATCH_JOB, namespace, name)

    def uids(self):
        """The UID of every batch Job, by name."""
        return {each["metadata"]["name"]: each["metadata"]["uid"] for each in self.kube.list(BATCH_JOB)}

    def starts(self):
        """The job name of every pod that has run, sorted. It is "" unless the reconciler made the pod's workload."""
        return sorted(labels[JOB_LABEL] if OWNER_LABEL in labels else "" for _, labels, _ in self.kube.kubelet.started)

    def settle(self, **phases):
        """Apply until these jobs are recorded in these phases."""

        def reached():
            self.apply()
            recorded = self.phases()
            assert {name: recorded.get(name) for name in phases} == phases
            return True

        eventually(reached)

    def finish(self, name, exit_code=0, reason=None):
        """End a job's pods, and wait until its controller has noticed."""
        self.kube.kubelet.finish("ml", name, exit_code, reason)
        ended = {"Complete", "Failed"}
        eventually(lambda: ended & {c["type"] for c in self.workload(name)["status"].get("conditions", [])})

    def wipe(self):
        """Delete the cache, as a restart on a new disk would."""
        shutil.rmtree(self.cache, ignore_errors=True)

    def running(self, *flags, repo=None):
        """A context manager in which `reconciler run` serves this site."""
        arguments = command("run", repo or self.remote.url, "--kubeconfig", self.kubeconfig, "--interval", "1s", *flags)
        return daemon(arguments, self.folder / "run.log")

    def _json(self, verb, *flags, status):
        done = call(verb, self.remote.url, "--format", "json", *flags)
        assert status is None or done.status == status, (done.out[-2000:], done.err)
        return done
