"""An earlier release, taken from this repository's history and installed with its own dependencies."""

import fcntl
import os
import subprocess
import sys

import pytest
import yaml

from tests.support import ROOT
from tests.support.binaries import CACHE
from tests.support.client import write_kubeconfig

FORMAT_1 = "99c04cfd35b6c99bb2a8281987809aa147718284"

# Read on import, before the tests move HOME, which holds the configuration of pip and of Git.
_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "PYTHONPATH"))}


class Release:
    def __init__(self, commit):
        self.folder = CACHE / f"release-{commit[:12]}-python{sys.version_info.minor}"
        self.source, self.program = self.folder / "source", self.folder / "venv/bin/reconciler"
        CACHE.mkdir(parents=True, exist_ok=True)
        with self.folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (self.folder / "complete").exists():
                self._install(commit)

    def environment(self):
        """This process's, without the path that would make the release import the checkout."""
        return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def kubeconfig(self, kube, path):
        """Credentials with only the rights that the release's `deploy/base` grants."""
        account = "released"
        documents = list(yaml.safe_load_all((self.source / "deploy/base/rbac.yaml").read_text()))
        for document in documents:
            for named in (document["metadata"], document.get("roleRef", {}), *document.get("subjects", ())):
                if named.get("name") == "reconciler":
                    named["name"] = account
        kube.kubectl("apply", "--filename", "-", stdin=yaml.safe_dump_all(documents))
        return write_kubeconfig(path, kube.url, {"token": kube.token_of(account)}, kube.authority)

    def _install(self, commit):
        if _git("rev-parse", "--is-shallow-repository").stdout.strip() != b"false":
            pytest.skip(f"THE UPGRADE IS NOT TESTED: it needs a clone with the history back to commit {commit[:7]}.")
        archive = _git("archive", commit)
        assert archive.returncode == 0, archive.stderr
        self.source.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "--extract", "--directory", self.source], input=archive.stdout, check=True)
        subprocess.run([sys.executable, "-m", "venv", "--clear", self.folder / "venv"], check=True)
        pip = [self.folder / "venv/bin/python", "-m", "pip", "install", "--quiet", "--constraint", "constraints.txt"]
        subprocess.run([*pip, "."], cwd=self.source, env=_ENVIRONMENT, check=True)
        (self.folder / "complete").touch()


def _git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, env=_ENVIRONMENT, capture_output=True, check=False)
