"""Where the cluster's configuration is, by kubectl's rules, and how long to wait for the cluster."""

import os
from dataclasses import dataclass
from pathlib import Path

from reconciler.model.errors import UsageError


@dataclass(frozen=True, slots=True)
class Limits:
    connect_seconds: float = 10
    reply_seconds: float = 30
    watch_seconds: int = 45
    """The server ends each watch after this long, so a healthy one is never quiet for longer."""
    silence_seconds: float = 55
    page_size: int = 500


@dataclass(frozen=True, slots=True)
class ConfigFiles:
    files: tuple[Path, ...]
    """Empty for the pod's own service account."""
    context: str | None = None

    def __str__(self) -> str:
        return ", ".join(map(str, self.files)) or "the pod's service account"


def find_config(kubeconfig: Path | None, context: str | None) -> ConfigFiles | None:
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
