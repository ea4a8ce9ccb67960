"""Reads a kubeconfig, with the `kubernetes` client for the certificates and tokens in it, and saves renewed tokens.

The files are merged here, because the client lets the last file's `current-context` win where kubectl takes the first,
and acting on another cluster than kubectl shows would be dangerous. The client's errors can quote credentials, so none
is passed on.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader

from reconciler.cluster.kubernetes import ConfigFiles
from reconciler.model.errors import NoContext, UsageError
from reconciler.model.objects import dig

_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile", "idp-certificate-authority")
_LOCK_TRIES, _LOCK_PAUSE = 20, 0.05
Entry = dict[str, Any]


class Context(NamedTuple):
    """The cluster and the user of the chosen context, and where that user is defined."""

    cluster: Entry
    user: Entry
    user_name: str
    user_file: Path

    @property
    def uses_oidc(self) -> bool:
        return bool(dig(self.user, "auth-provider", "name") == "oidc")


class Settings(NamedTuple):
    """All that is needed to connect, but for credentials that a plug-in or an OIDC issuer has yet to give."""

    configuration: Any
    """A `kubernetes.client.Configuration`."""
    context: Context | None = None
    """None for the pod's own service account."""

    @property
    def proxy_url(self) -> str:
        return str(self.context.cluster.get("proxy-url") or "") if self.context else ""

    @property
    def is_issued(self) -> bool:
        """True if the credentials come from an OIDC issuer or a plug-in. A token that is stated outranks a plug-in."""
        if self.context is None:
            return False
        return self.context.uses_oidc or bool(self.context.user.get("exec") and not self.configuration.api_key)

    @property
    def lacks_token(self) -> bool:
        """True if the user has a token file, and that is empty."""
        return bool(self.context and self.context.user.get("tokenFile") and not self.configuration.api_key)


def load(source: ConfigFiles) -> Settings:
    """Returns the settings of the chosen context. It runs no credential plug-in, and asks no OIDC issuer."""
    configuration = Configuration()
    if not source.files:
        try:
            load_incluster_config(configuration)  # type: ignore[no-untyped-call]
        except (ConfigException, OSError) as error:
            raise UsageError(f"Cannot use {source}: {error} Mount its token, or give --kubeconfig.") from None
        return Settings(configuration)
    context = _select(source)
    ours = ("exec", "auth-provider") if context.uses_oidc else ("exec",)
    config = {
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": context.cluster}],
        "users": [{"name": "chosen", "user": {key: value for key, value in context.user.items() if key not in ours}}],
    }
    try:
        KubeConfigLoader(config, "chosen").load_and_set(configuration)  # type: ignore[no-untyped-call]
    except Exception:
        raise unreadable(source) from None
    settings = Settings(configuration, context)
    if context.user.get("auth-provider") and not (
        settings.is_issued or configuration.api_key or configuration.cert_file
    ):
        raise UsageError(f'{source}: the auth-provider of "{context.user_name}" is not supported. Use an exec plug-in.')
    return settings


def unreadable(source: ConfigFiles) -> UsageError:
    """Returns the error for credentials that are missing or damaged."""
    return UsageError(f"{source}: a certificate, key or token cannot be read. Check it with `kubectl version`.")


def provider_config(context: Context) -> Entry:
    """Returns the config of the user's auth-provider as its file has it now."""
    users = (each["user"] for each in _read(context.user_file)["users"] if str(each["name"]) == context.user_name)
    user = _with_absolute_paths(next(users, {}), context.user_file.absolute().parent)
    return dict(user["auth-provider"]["config"])


def save_tokens(context: Context, spent: str, tokens: Entry) -> None:
    """Writes renewed OIDC tokens into the user's file, for each user there whose refresh token has been `spent`."""
    path = context.user_file
    if not os.access(path, os.W_OK):
        raise PermissionError(path)
    with _kubectl_lock(path):
        document = _read(path)
        for entry in document.get("users") or ():
            if dig(entry, "user", "auth-provider", "config", "refresh-token") == spent:
                entry["user"]["auth-provider"]["config"] |= tokens
        replace_file(path.resolve(), yaml.safe_dump(document, sort_keys=False))


def replace_file(path: Path, text: str) -> None:
    """Writes a file whole or not at all. It keeps its mode and owner, and a new one is private."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w") as file:
            with suppress(FileNotFoundError):
                before = path.stat()
                os.fchmod(descriptor, before.st_mode)
                os.fchown(descriptor, before.st_uid, before.st_gid)
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


@contextmanager
def _kubectl_lock(path: Path) -> Iterator[None]:
    """Holds the lock under which kubectl changes a kubeconfig, which is a file that exists only meanwhile."""
    lock = path.with_name(f"{path.name}.lock")
    for _ in range(_LOCK_TRIES):
        if lock.exists():
            time.sleep(_LOCK_PAUSE)
    lock.touch(exist_ok=False)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def _select(source: ConfigFiles) -> Context:
    """Returns the chosen context. Of several files, the first to define a name wins."""
    current = source.context
    found: dict[str, dict[str, Entry]] = {"context": {}, "cluster": {}, "user": {}}
    user_files: dict[str, Path] = {}
    for path in source.files:
        document = _read(path)
        try:
            current = current or document.get("current-context")
            for section, entries in found.items():
                for entry in document.get(section + "s") or []:
                    entries.setdefault(
                        str(entry["name"]), _with_absolute_paths(entry.get(section) or {}, path.absolute().parent)
                    )
            user_files = dict.fromkeys(found["user"], path) | user_files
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
    user_name = str(context.get("user"))
    user = found["user"].get(user_name, {})
    if user.get("as"):
        raise UsageError(f'{source}: impersonation (`as`) is not supported. Give "{current}" a user of its own.')
    return Context(cluster, user, user_name, user_files.get(user_name, source.files[0]))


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
    provider = entry.get("auth-provider")
    if provider and provider.get("config"):
        entry["auth-provider"] = provider | {"config": _with_absolute_paths(provider["config"], folder)}
    return entry
