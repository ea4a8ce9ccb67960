"""Runs a kubeconfig's credential plug-in, such as `aws eks get-token` or `kubelogin`.

The `kubernetes` client's own runner cannot end a plug-in that hangs, logs what one prints, and goes on with no
credentials if one fails. Here a failure is an error, and holds none of the plug-in's output, which may quote a secret.
"""

import base64
import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from reconciler.cluster.kubernetes.kubeconfig import Entry
from reconciler.model.errors import Unreachable
from reconciler.model.times import parse_instant

_SEE_WHY = "Run `kubectl version` with the same kubeconfig to see why."
_CLUSTER_FIELDS = ("server", "tls-server-name", "insecure-skip-tls-verify", "certificate-authority-data", "proxy-url")
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"


class Credential(NamedTuple):
    """What proves who we are to an API server: a bearer token, a client certificate, or both."""

    token: str = ""
    certificate: str = ""
    """The certificate, followed by its key, as PEM."""
    expires: float | None = None
    """On the wall clock. None if that is not known."""


_latest: dict[str, Credential] = {}
"""What each plug-in last gave for each cluster. A command opens several connections, and should prompt only once."""


def is_attended() -> bool:
    """True if someone is at a terminal, and so can follow a plug-in's prompts."""
    return os.isatty(0) and os.isatty(2)


class PluginRunner:
    """Runs plug-ins, and can end the one that is running from another thread."""

    def __init__(self, seconds: float) -> None:
        """A plug-in is ended after `seconds`, unless it is on a terminal, where a login takes as long as it takes."""
        self._seconds = seconds
        self._running: subprocess.Popen[bytes] | None = None

    def credential(self, plugin: Entry, cluster: Entry, stale: Credential | None) -> Credential:
        """Returns the plug-in's last credential, or a new one if that is `stale` or has ended. Raises Unreachable."""
        key = repr((plugin, cluster))
        found = _latest.get(key)
        if found is None or found == stale or (found.expires is not None and found.expires <= time.time()):
            _latest.pop(key, None)
            found = _latest[key] = self._run(plugin, cluster)
        return found

    def close(self) -> None:
        """Ends the plug-in that is running, if any."""
        if process := self._running:
            _kill(process)

    def _run(self, plugin: Entry, cluster: Entry) -> Credential:
        name = f"the credential plug-in {Path(plugin['command']).name}"
        attended = is_attended()
        try:
            process = self._running = _start(plugin, cluster, attended=attended)
        except OSError as error:
            hint = " ".join(str(plugin.get("installHint") or "Install it, or correct the kubeconfig.").split())
            raise Unreachable(f"{name} cannot be started: {error.strerror}. {hint}") from None
        with process:
            try:
                output, _ = process.communicate(timeout=None if attended else self._seconds)
            except subprocess.TimeoutExpired:
                _kill(process)
                raise Unreachable(f"{name} did not answer in {self._seconds:g} s. {_SEE_WHY}") from None
            finally:
                self._running = None
        if process.returncode:
            raise Unreachable(f"{name} failed with exit status {process.returncode}. {_SEE_WHY}")
        try:
            return _credential_in(json.loads(output), plugin["apiVersion"])
        except (AttributeError, KeyError, TypeError, ValueError):
            raise Unreachable(f"{name} printed no ExecCredential of {plugin['apiVersion']}. {_SEE_WHY}") from None


def _start(plugin: Entry, cluster: Entry, *, attended: bool) -> "subprocess.Popen[bytes]":
    """Starts a plug-in. Unless it may use the terminal, it gets a process group, so that its children end with it."""
    interactive = attended and plugin.get("interactiveMode") != "Never"
    spec: Entry = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    stated = {str(each["name"]): str(each.get("value") or "") for each in plugin.get("env") or ()}
    return subprocess.Popen(
        [plugin["command"], *map(str, plugin.get("args") or ())],
        env={**os.environ, **stated, "KUBERNETES_EXEC_INFO": json.dumps(request, default=str)},
        stdin=None if interactive else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=None if attended else subprocess.DEVNULL,
        start_new_session=not attended,
    )


def _cluster_info(cluster: Entry) -> Entry:
    """Returns what a plug-in with `provideClusterInfo` is told of the cluster."""
    info = {key: cluster[key] for key in _CLUSTER_FIELDS if cluster.get(key)}
    if path := cluster.get("certificate-authority"):
        info.setdefault("certificate-authority-data", base64.b64encode(Path(path).read_bytes()).decode())
    for extension in cluster.get("extensions") or ():
        if extension.get("name") == _CLUSTER_EXTENSION:
            info["config"] = extension.get("extension")
    return info


def _credential_in(answer: Any, api_version: str) -> Credential:
    """Returns the credential in a plug-in's answer. Raises one of the built-in errors if it has another shape."""
    status = answer["status"]
    token, certificate = (status.get("token") or "").strip(), ""
    if status.get("clientCertificateData"):
        certificate = "\n".join([status["clientCertificateData"], status["clientKeyData"]])
    if answer["apiVersion"] != api_version or not (token or certificate):
        raise ValueError("no credential")
    expires = status.get("expirationTimestamp")
    return Credential(token, certificate, parse_instant(expires) if expires else None)


def _kill(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
