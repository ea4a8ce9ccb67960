"""Gives the ID token of a kubeconfig's legacy `oidc` auth-provider, and renews it with the refresh token.

Many issuers accept each refresh token once, and answer with the next. To lose that one, or to send one twice, ends the
user's login. So renewals take turns under a lock, each starts from what is on disk, and the answer is saved before it
is used: in the kubeconfig, or in a spare file if that cannot be written.

The `kubernetes` client saves nothing here, and does not check the certificate of an issuer that states no authority.
"""

import atexit
import base64
import hashlib
import json
import logging
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus, urlencode

import jwt
from filelock import FileLock
from urllib3 import BaseHTTPResponse, make_headers
from urllib3.exceptions import HTTPError, SSLError

from reconciler.cluster.kubernetes import kubeconfig
from reconciler.cluster.kubernetes.exec_plugin import Credential
from reconciler.cluster.kubernetes.kubeconfig import Context, Entry
from reconciler.cluster.kubernetes.pools import open_pool, proxy_for, tls_context
from reconciler.model.errors import Unreachable, UsageError

log = logging.getLogger(__name__)

_LEEWAY = 10
"""How many seconds before its end a token counts as expired, since clocks differ."""
_LOG_IN = "Log in again, as you did for this kubeconfig."


def credential(context: Context, stale: str, seconds: float) -> Credential:
    """Returns an ID token that is valid and, if it can be renewed, is not the `stale` one.

    `seconds` limits each request and each wait. Raises Unreachable if there is no such token to be had.
    """
    config = context.user["auth-provider"].get("config") or {}
    if found := _usable(config, stale):
        return found
    if not all(config.get(key) for key in ("refresh-token", "idp-issuer-url", "client-id")):
        raise Unreachable(f"the OIDC id-token has expired, and there is nothing to renew it with. {_LOG_IN}")
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "reconciler" / "oidc"
    finished = threading.Event()
    # A process that ended between the issuer's answer and the save would lose the refresh token.
    wait_at_exit = atexit.register(lambda: finished.wait(seconds))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder / f"{_digest(config['idp-issuer-url'])}.lock", timeout=seconds):
            return _renew(context, stale, folder, seconds)
    except TimeoutError:
        raise Unreachable("another process is still renewing the OIDC id-token.") from None
    except OSError as error:
        raise Unreachable(
            f"the OIDC id-token cannot be renewed without the folder {folder}: {error.strerror}. "
            "Set XDG_STATE_HOME to one that can be written."
        ) from None
    finally:
        finished.set()
        atexit.unregister(wait_at_exit)


def _renew(context: Context, stale: str, folder: Path, seconds: float) -> Credential:
    """Renews the token, unless the last holder of the lock has. Call it with the lock held."""
    in_kubeconfig = kubeconfig.provider_config(context)
    # A new login puts another refresh token in the kubeconfig, and so leaves the spare file behind.
    spare = folder / f"{_digest(in_kubeconfig['refresh-token'])}.json"
    config = in_kubeconfig | (json.loads(spare.read_bytes()) if spare.exists() else {})
    if found := _usable(config, stale):
        return found
    answer = _refresh(config, seconds)
    tokens = {
        "id-token": answer.get("id_token") or config.get("id-token", ""),
        "refresh-token": answer.get("refresh_token") or config["refresh-token"],
    }
    try:
        kubeconfig.save_tokens(context, in_kubeconfig["refresh-token"], tokens)
    except (OSError, UsageError):
        is_news = not spare.exists() and tokens["refresh-token"] != config["refresh-token"]
        kubeconfig.replace_file(spare, json.dumps(tokens))
        if is_news:
            log.warning("%s cannot be written, so its new OIDC refresh token is kept in %s", context.user_file, spare)
    else:
        spare.unlink(missing_ok=True)
    if not answer.get("id_token"):
        raise Unreachable("the OIDC issuer gave no id_token. Log in again, with the scope `openid`.")
    return Credential(tokens["id-token"], expires=_expiry_of(tokens["id-token"]))


def _usable(config: Entry, stale: str) -> Credential | None:
    """Returns the stored ID token, unless it has expired or a better one can be had."""
    token = str(config.get("id-token") or "")
    expires = _expiry_of(token)
    if not token or (token == stale and config.get("refresh-token")):
        return None
    return Credential(token, expires=expires) if expires is None or expires > time.time() + _LEEWAY else None


def _expiry_of(token: str) -> float | None:
    """Returns when a token says that it ends. Whether it is genuine is for the API server to check."""
    with suppress(jwt.InvalidTokenError, KeyError, TypeError, ValueError):
        return float(jwt.decode(token, options={"verify_signature": False})["exp"])
    return None


def _refresh(config: Entry, seconds: float) -> Entry:
    """Spends the refresh token, and returns the issuer's answer."""
    discovery = f"{config['idp-issuer-url'].rstrip('/')}/.well-known/openid-configuration"
    endpoint = str(_body_of(_send(config, discovery, seconds)).get("token_endpoint"))
    form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    client = {"client_id": str(config["client-id"])}
    response = None
    if secret := config.get("client-secret"):
        client["client_secret"] = str(secret)
        response = _send(config, endpoint, seconds, form, login=":".join(map(quote_plus, client.values())))
    # Some issuers take the client's secret only in the form.
    if response is None or response.status in (400, 401):
        response = _send(config, endpoint, seconds, form | client)
    if response.status in (400, 401):
        raise Unreachable(f"the OIDC issuer refused the refresh token ({response.status}). {_LOG_IN}")
    return _body_of(response)


def _send(
    config: Entry, url: str, seconds: float, form: dict[str, str] | None = None, login: str | None = None
) -> BaseHTTPResponse:
    """Sends a GET, or a POST of the form, to the issuer. It is always over TLS, and the certificate always checked."""
    if not url.startswith("https://"):
        raise Unreachable("the OIDC issuer or its token endpoint is not an https:// URL, so no token is sent there.")
    headers = make_headers(basic_auth=login, user_agent="gitops-reconciler")
    if form:
        headers["Content-Type"] = "application/x-www-form-urlencoded"
    try:
        data = config.get("idp-certificate-authority-data")
        context = tls_context(base64.b64decode(data) if data else config.get("idp-certificate-authority"))
    except (OSError, ValueError):
        raise Unreachable("the OIDC issuer's idp-certificate-authority cannot be read. Correct it.") from None
    try:
        with open_pool(context, proxy_for(url)) as pool:
            method, body = ("POST", urlencode(form)) if form else ("GET", None)
            return pool.request(method, url, body=body, headers=headers, timeout=seconds, retries=False, redirect=False)
    except SSLError:
        raise Unreachable(
            "the OIDC issuer's certificate is not trusted. Name its authority in idp-certificate-authority."
        ) from None
    except (HTTPError, OSError, ValueError) as error:
        raise Unreachable(f"the OIDC issuer did not answer ({type(error).__name__}).") from None


def _body_of(response: BaseHTTPResponse) -> Entry:
    body: Any = None
    with suppress(ValueError):
        body = response.json()
    if response.status != 200 or not isinstance(body, dict):
        raise Unreachable(f"the OIDC issuer gave no usable answer ({response.status}). Check idp-issuer-url.")
    return body


def _digest(text: object) -> str:
    return hashlib.sha256(str(text).encode()).hexdigest()[:32]
