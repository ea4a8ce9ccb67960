"""Finds a real Kubernetes control plane, Gitea and actionlint, installing them once from conda-forge if need be."""

import asyncio
import fcntl
import os
import shutil
from pathlib import Path

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")
VERSION = "1.34"
GITEA_VERSION = "1.25"

# Read on import, before the tests move HOME.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gitops-reconciler-tests"


def find_binaries():
    """The folder that holds PROGRAMS."""
    packages = [f"kubernetes-server {VERSION}.*", f"kubernetes-client {VERSION}.*", "etcd"]
    return _find(PROGRAMS, f"kubernetes-{VERSION}", packages)


def find_actionlint():
    """The path of actionlint."""
    return shutil.which("actionlint") or _find(["actionlint"], "actionlint", ["actionlint"]) / "actionlint"


def find_gitea():
    """The path of Gitea, or of the program that TEST_GITEA names in its place."""
    if program := os.environ.get("TEST_GITEA"):
        return Path(program).resolve()
    return _find(["gitea"], f"gitea-{GITEA_VERSION}", [f"gitea {GITEA_VERSION}.*"]) / "gitea"


def _find(programs, folder, packages):
    """The folder with the programs: KUBEBUILDER_ASSETS, or else the cache, where one process installs them."""
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if assets and all(os.access(Path(assets, program), os.X_OK) for program in programs):
        return Path(assets).resolve()
    prefix = CACHE / folder
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        complete = prefix / "complete"
        if not complete.exists():
            asyncio.run(_install(prefix, packages))
            complete.touch()
    return prefix / "bin"


async def _install(prefix, packages):
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=CACHE / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=CACHE / "packages", show_progress=False)
