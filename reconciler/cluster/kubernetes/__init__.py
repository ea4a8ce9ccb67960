"""Finds a real cluster by kubectl's rules, and connects to it as an `Api`.

The `kubernetes` package is slow to import, so the modules that use it are imported only once there is a cluster.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from reconciler.cluster.api import LogApi
from reconciler.model.errors import UsageError

_OIDC_TOKEN = re.compile(rb"^ *(id|refresh)-token: .*\n", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Limits:
    """How long to wait for a cluster, and how many objects to ask for at a time."""

    connect_seconds: float = 10
    reply_seconds: float = 30
    watch_seconds: int = 45
    """The server ends each watch after this long, so a healthy one is never quiet for longer."""
    silence_seconds: float = 55
    """How long a watch or a log may send nothing before its connection counts as dead."""
    page_size: int = 500
    patience_seconds: float = 10
    """For how long in all a request that changes nothing waits out the server's `Retry-After`, before it fails."""
    sign_in_pause: float = 10
    """The longest pause between two tries to get credentials."""


@dataclass(frozen=True, slots=True)
class ConfigFiles:
    """Where a cluster's address and credentials are read from."""

    files: tuple[Path, ...]
    """The kubeconfig files, in order of precedence. With none, the pod's own service account is used."""
    context: str | None = None

    def __str__(self) -> str:
        return ", ".join(map(str, self.files)) or "the pod's service account"


def connect(kubeconfig: Path | None, context: str | None, limits: Limits | None = None) -> LogApi | None:
    """Returns the cluster that kubectl would use, or None if nothing names one. No request is sent."""
    source = _find_config(kubeconfig, context)
    if source is None:
        return None
    from reconciler.cluster.kubernetes.client import KubernetesApi
    from reconciler.cluster.kubernetes.transport import Transport

    return KubernetesApi(Transport(source, limits or Limits()))


def fingerprint(kubeconfig: Path | None) -> object:
    """Returns a value that changes when a kubeconfig file is rewritten."""
    try:
        source = _find_config(kubeconfig, None)
        return [_fingerprint_of(path) for path in source.files] if source else []
    except (OSError, UsageError):
        return None


def _fingerprint_of(path: Path) -> object:
    """Returns one file's part of `fingerprint`. Renewed OIDC tokens are left out, or each would cost every watch."""
    rest, tokens = _OIDC_TOKEN.subn(b"", path.read_bytes())
    status = path.stat()
    return hash(rest) if tokens else (status.st_mtime_ns, status.st_size, status.st_ino)


def _find_config(kubeconfig: Path | None, context: str | None) -> ConfigFiles | None:
    """Returns the first of `--kubeconfig`, `KUBECONFIG`, `~/.kube/config` and the pod's service account, if any."""
    if kubeconfig is not None:
        if not os.path.isfile(kubeconfig):  # noqa: PTH113 (Path.is_file raises for a folder that may not be read)
            raise UsageError(f"{kubeconfig}: no such file. Give --kubeconfig the path of a kubeconfig file.")
        return ConfigFiles((kubeconfig,), context)
    listed = os.environ.get("KUBECONFIG", "")
    paths = [Path(each) for each in listed.split(os.pathsep) if each] if listed else [Path.home() / ".kube/config"]
    if files := tuple(filter(os.path.isfile, paths)):
        return ConfigFiles(files, context)
    if listed:
        raise UsageError(f"KUBECONFIG names no file that exists ({listed}). Correct it or unset it.")
    if context:
        raise UsageError(f'There is no kubeconfig to hold the context "{context}". Name one with --kubeconfig.')
    if os.environ.get("KUBERNETES_SERVICE_HOST") and os.environ.get("KUBERNETES_SERVICE_PORT"):
        return ConfigFiles(())
    return None
