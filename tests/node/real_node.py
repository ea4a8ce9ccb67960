"""One real Kubernetes node with the reconciler deployed on it, driven from outside as a user would drive it.

The node comes from the tool that NODE_TOOL names. docs/contributing.md says what that tool has to do.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from reconciler.model.objects import JOB_LABEL, SYSTEM_NAMESPACE
from tests.support import ROOT
from tests.support.repos import git, write_files
from tests.support.site import Done, call, command

IN_SYSTEM = ("--namespace", SYSTEM_NAMESPACE)
_PATIENCE = 300
"""How many seconds anything may take on the node. It only keeps a test from hanging."""
# This is read before the tests hide the machine's settings, which the tool needs in order to download.
_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "RECONCILER_"))}


class ToolError(Exception):
    """The tool, or a command that it ran, has failed."""


class RealNode:
    """The node, its Git repository, and the `reconciler` that runs there."""

    def __init__(self, tool, folder):
        self._tool, self._folder = tool, folder
        self.work, self._mirror = folder / "work", folder / "mirror.git"
        git(folder, "init", "--initial-branch", "main", self.work)
        git(folder, "init", "--bare", "--initial-branch", "main", self._mirror)

    def tool(self, *arguments):
        """Run the tool, and return what it printed."""
        command = [self._tool, *map(str, arguments)]
        options = {"cwd": self._folder, "env": _ENVIRONMENT, "stdin": subprocess.DEVNULL}
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        if done.returncode:
            raise ToolError(done.stderr.strip() or done.stdout.strip() or f"exit status {done.returncode}")
        return done.stdout

    @contextmanager
    def registry(self):
        """Run registry.py inside the node for the length of the block, and give its address."""
        command = [self._tool, "exec", sys.executable, Path(__file__).with_name("registry.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=self._folder, env=_ENVIRONMENT, **pipes) as process:
            yield f"127.0.0.1:{int(process.stdout.readline())}"

    def kubectl(self, *arguments):
        return self.tool("exec", "kubectl", *arguments)

    def install(self):
        """Install deploy/ by the steps of docs/operations.md, with an overlay for the image and a short interval."""
        interval = {"name": "RECONCILER_INTERVAL", "value": "2s"}
        patch = [{"op": "add", "path": "/spec/template/spec/containers/0/env/-", "value": interval}]
        overlay = {
            "resources": [os.path.relpath(ROOT / "deploy/base", self._folder / "overlay")],
            "images": [{"name": "gitops-reconciler", "newTag": "test"}],
            "patches": [{"target": {"kind": "Deployment"}, "patch": json.dumps(patch)}],
        }
        write_files(self._folder, {"overlay/kustomization.yaml": overlay})
        self.kubectl("apply", "--kustomize", "overlay")
        keys = Path(self._variable("KUBECONFIG")).parent
        secret = (f"--from-literal=repo={self._variable('NODE_GIT_URL')}", f"--from-file={keys / 'ssh-key'}")
        self.kubectl(
            *IN_SYSTEM, "create", "secret", "generic", "reconciler", *secret, f"--from-file={keys}/known-hosts"
        )
        self.await_rollout()

    def await_rollout(self):
        self.kubectl(*IN_SYSTEM, "rollout", "status", "deployment/reconciler", f"--timeout={_PATIENCE}s")

    def in_deployment(self, *command):
        """Run a command in one of the reconciler's pods, with `kubectl exec`."""
        return self.kubectl(*IN_SYSTEM, "exec", "deployment/reconciler", "--", *command)

    def push(self, *documents, **files):
        """Commit and push each document as NAME.yaml, and return the commit. A keyword of None removes that file."""
        named = {each["metadata"]["name"]: each for each in documents} | files
        write_files(self.work, {f"{name}.yaml": content for name, content in named.items()})
        git(self.work, "add", "--all")
        git(self.work, "commit", "--message", "Change the jobs")
        self.tool("exec", "git", "-C", self.work, "push", self._variable("NODE_GIT_URL"), "main")
        return git(self.work, "rev-parse", "HEAD")

    def as_user(self, *arguments):
        """Run the checkout's `reconciler` in the clone `work`, whose remote is the node's repository."""
        git(self.work, "config", "remote.origin.url", self._variable("NODE_GIT_URL"))
        git(self.work, "config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")
        git(self.work, "config", "user.name", "first")
        git(self.work, "config", "user.email", "first@example.com")
        options = {"cwd": self.work, "env": _ENVIRONMENT, "stdin": subprocess.DEVNULL, "timeout": _PATIENCE}
        line = [self._tool, "exec", *command(*arguments)]
        done = subprocess.run(line, capture_output=True, text=True, check=False, **options)
        return Done(done.returncode, done.stdout, done.stderr)

    def start(self, *line, streams):
        """Start a command line in the clone `work`, with one file descriptor for its three streams."""
        options = {"cwd": self.work, "env": _ENVIRONMENT, "stdin": streams, "stdout": streams, "stderr": streams}
        return subprocess.Popen([self._tool, "exec", *line], **options)

    def git(self, *arguments):
        """Run git in an up-to-date copy of the node's repository."""
        self._fetch()
        return git(self._mirror, *arguments)

    def ask(self, verb, *arguments):
        """Run a command of the checkout that needs only Git, on an up-to-date copy of the node's repository."""
        self._fetch()
        repo = self._mirror.as_uri()
        done = call(verb, *arguments, *(("--repo", repo) if verb in ("explain", "usage") else (repo,)))
        assert done.status == 0, done.err
        return done

    def record(self, name, holds):
        """Wait until a job's record on the status branch meets a condition, and return it."""
        deadline = time.monotonic() + _PATIENCE
        while True:
            record = self.ask("status", "--format", "json").jobs.get(name)
            if record and holds(record):
                return record
            assert time.monotonic() < deadline, record
            time.sleep(1)

    def running(self, name):
        return self.record(name, lambda record: record["phase"] == "Running")

    def ended(self, name):
        return self.record(name, lambda record: record["phase"] in ("Succeeded", "Failed", "Terminated", "Lost"))

    def pods(self, name):
        """The names of a job's pods."""
        return self.kubectl("get", "pods", "--namespace=ml", f"--selector={JOB_LABEL}={name}", "--output=name").split()

    def release(self, name):
        """Create /tmp/go in each of a job's pods, for which their programs wait."""
        for pod in self.pods(name):
            self.kubectl("exec", "--namespace=ml", pod, "--", "touch", "/tmp/go")

    def _fetch(self):
        self.tool("exec", "sh", "-c", 'git -C mirror.git fetch --quiet "$NODE_GIT_URL" "+refs/heads/*:refs/heads/*"')

    def _variable(self, name):
        return self.tool("exec", "printenv", name).strip()
