"""Loads an address and credentials through the `kubernetes` client.

The files are merged here, because the client lets the last file's `current-context` win where kubectl takes the first,
and acting on another cluster than kubectl shows would be dangerous. The client's errors can quote credentials, so none
is passed on.
"""

from pathlib import Path
from typing import Any

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader

from reconciler.cluster.kubernetes import ConfigFiles
from reconciler.model.errors import NoContext, UsageError

_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
Entry = dict[str, Any]


def load(source: ConfigFiles) -> Any:
    """Returns a `kubernetes.client.Configuration`. This runs the user's credential plug-in, if there is one."""
    configuration = Configuration()
    if not source.files:
        try:
            load_incluster_config(configuration)  # type: ignore[no-untyped-call]
        except (ConfigException, OSError) as error:
            raise UsageError(f"Cannot use {source}: {error} Mount its token, or give --kubeconfig.") from None
        return configuration
    cluster, user = _select(source)
    config = {
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": cluster}],
        "users": [{"name": "chosen", "user": user}],
    }
    try:
        KubeConfigLoader(config, "chosen").load_and_set(configuration)  # type: ignore[no-untyped-call]
    except Exception:
        raise UsageError(
            f"{source}: a certificate, key or token cannot be read. Check it with `kubectl version`."
        ) from None
    return configuration


def _select(source: ConfigFiles) -> tuple[Entry, Entry]:
    """Returns the cluster and the user of the chosen context. Of several files, the first to define a name wins."""
    current = source.context
    found: dict[str, dict[str, Entry]] = {"context": {}, "cluster": {}, "user": {}}
    for path in source.files:
        document = _read(path)
        try:
            current = current or document.get("current-context")
            for section, entries in found.items():
                for entry in document.get(section + "s") or []:
                    entries.setdefault(
                        str(entry["name"]), _with_absolute_paths(entry.get(section) or {}, path.absolute().parent)
                    )
        except (AttributeError, KeyError, TypeError, ValueError):
            raise UsageError(f"{path}: this is not a kubeconfig. Check it with `kubectl config view`.") from None
    context = found["context"].get(str(current))
    if context is None:
        problem = f'there is no context "{current}"' if current else "no current context is set"
        failure = NoContext if found["context"] and not current else UsageError
        raise failure(f"{source}: {problem}. Give --context one of: {', '.join(found['context']) or '(none)'}.")
    cluster = found["cluster"].get(str(context.get("cluster")), {})
    if not cluster.get("server"):
        raise UsageError(f'{source}: the context "{current}" has no server. Set one with `kubectl config set-cluster`.')
    user = found["user"].get(str(context.get("user")), {})
    if user.get("as"):
        raise UsageError(f'{source}: impersonation (`as`) is not supported. Give "{current}" a user of its own.')
    return cluster, user


def _read(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Make the kubeconfig readable.") from None
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}:{mark.line + 1}" if mark else path
        raise UsageError(f"{place}: this is not valid YAML. Check it with `kubectl config view`.") from None


def _with_absolute_paths(entry: Entry, folder: Path) -> Entry:
    """Returns the entry with its paths made absolute. In a kubeconfig they are relative to the file that holds them."""
    entry = entry | {key: str(folder / entry[key]) for key in _PATH_KEYS if entry.get(key)}
    plugin = entry.get("exec")
    if plugin and "/" in plugin.get("command", ""):
        entry["exec"] = plugin | {"command": str(folder / plugin["command"])}
    return entry
