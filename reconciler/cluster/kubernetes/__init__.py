"""A real cluster behind `Api`. The `kubernetes` package is slow to import, so that waits until there is a cluster."""

from pathlib import Path

from reconciler.cluster.kubernetes.settings import Limits, find_config
from reconciler.cluster.logs import LogApi
from reconciler.model.errors import UsageError

__all__ = ["Limits", "connect", "fingerprint"]


def connect(kubeconfig: Path | None, context: str | None, limits: Limits | None = None) -> LogApi | None:
    """The cluster that kubectl would use, or None if nothing names one. No request is sent."""
    source = find_config(kubeconfig, context)
    if source is None:
        return None
    from reconciler.cluster.kubernetes.client import KubernetesApi
    from reconciler.cluster.kubernetes.transport import Transport

    return KubernetesApi(Transport(source, limits or Limits()))


def fingerprint(kubeconfig: Path | None) -> object:
    """Differs once a kubeconfig file has been rewritten."""
    try:
        source = find_config(kubeconfig, None)
        return [
            (status.st_mtime_ns, status.st_size, status.st_ino)
            for status in map(Path.stat, source.files if source else ())
        ]
    except (OSError, UsageError):
        return None
