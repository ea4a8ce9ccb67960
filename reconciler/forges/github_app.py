"""Gets a GitHub App's installation tokens, with which Git reads and pushes where deploy keys are turned off.

The App's key signs a JWT, and GitHub trades that for a token that lasts an hour. Whoever receives the JWT can do the
same, so it goes only to the host that the App was configured for, and never to one that a repository's URL names. Each
token is for one repository's contents, or for reporting its jobs, whatever else the App may do. It is kept only in
memory.
"""

import logging
import os
import re
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError, SSLError

from reconciler.forges.client import pool_for, rate_limit_wait
from reconciler.model.errors import Unreachable, UsageError
from reconciler.model.objects import dig
from reconciler.model.times import MINUTE, parse_instant

log = logging.getLogger(__name__)

_ID, _KEY_FILE, _HOST = (f"RECONCILER_GITHUB_APP_{name}" for name in ("ID", "KEY_FILE", "HOST"))
_TIMEOUT = 30
_RENEW_BEFORE = 15 * MINUTE
"""How long before its end a token is renewed. That is the time for a slow transfer, or for an outage of the API."""
_RETRY_AFTER = MINUTE
"""The least time between two requests for a token, while the last one still serves."""
_REPOSITORY_URL = re.compile(
    r"https://(?P<host>[^/@]+?)(:443)?/(?P<owner>[\w.-]+)/(?P<name>[\w.-]+?)(\.git)?/?", re.ASCII | re.IGNORECASE
)


def tokens_for(url: str) -> "InstallationTokens | None":
    """Returns the tokens for a repository, or None if the environment names no App for it. No request is sent."""
    app_id = os.environ.get(_ID, "").strip()
    if not app_id:
        return None
    stated = os.environ.get(_HOST, "").strip().lower()
    host = stated.removeprefix("https://").rstrip("/").removesuffix(":443") or "github.com"
    repository = _REPOSITORY_URL.fullmatch(url)
    if repository is None or repository["host"].lower() != host:
        _warn_unused(host)
        return None
    key_file = Path(os.environ.get(_KEY_FILE, ""))
    try:
        _signed_jwt(app_id, key_file)
    except Unreachable as error:
        raise UsageError(str(error)) from None
    return InstallationTokens(app_id, key_file, api_url(host), repository["owner"], repository["name"])


def api_url(host: str) -> str:
    """Returns the address of a host's REST API. Only Enterprise Server has it on the host itself."""
    return f"https://api.{host}" if host == "github.com" or host.endswith(".ghe.com") else f"https://{host}/api/v3"


class InstallationTokens:
    """The token for one repository, which is renewed as it is asked for. It is for one thread at a time."""

    user = "x-access-token"

    def __init__(self, app_id: str, key_file: Path, api: str, owner: str, name: str) -> None:
        self._app_id, self._key_file, self._api, self._owner, self._name = app_id, key_file, api, owner, name
        self.permissions: dict[str, str] | None = None
        """What the tokens may do, if they are not for Git. Those of the App that are not named here are left out."""
        self._token = ""
        self._issued = self._expires = self._renew_at = 0.0
        self._limited_until, self._failure = 0.0, ""
        """Until when GitHub has asked to be left alone, and why the last renewal failed."""

    def token(self) -> str:
        """Returns a token that is valid. Raises Unreachable if the last has ended and GitHub gives no other."""
        now = time.time()
        if now < min(self._renew_at, self._expires):
            return self._token
        try:
            self._renew(now)
        except Unreachable as error:
            is_news, self._failure = str(error) != self._failure, str(error)
            self._limited_until, self._renew_at = now + error.retry_after, now + _RETRY_AFTER
            if time.time() >= self._expires:
                raise
            if is_news:
                log.warning("The GitHub App's token cannot be renewed yet, and is used until it ends: %s", error)
        return self._token

    def note_failure(self) -> None:
        """Notes that Git failed with the token. It may have been revoked, so it is renewed soon."""
        if not self._failure:
            self._renew_at = min(self._renew_at, self._issued + _RETRY_AFTER)

    def _renew(self, now: float) -> None:
        if now < self._limited_until:
            raise _rate_limited(self._limited_until - now)
        # The key and the installation are read each time, since either can be replaced while `run` is up.
        signed = _signed_jwt(self._app_id, self._key_file)
        installation, scope = self._find_installation(signed)
        access = dig(installation, "permissions", "contents")
        if access not in ("read", "write"):
            raise Unreachable("The GitHub App may not read the repository. Give it the permission Contents: write.")
        url = f"{self._api}/app/installations/{installation.get('id')}/access_tokens"
        permissions = self.permissions or {"contents": access}
        if self.permissions and any(dig(installation, "permissions", name) != "write" for name in permissions):
            raise Unreachable(f"The GitHub App needs the permissions {' and '.join(permissions)}, to write. Add them.")
        answer = self._body_of(_send(url, signed, scope | {"permissions": permissions}))
        try:
            token, expires = answer["token"].strip(), parse_instant(answer["expires_at"])
        except (AttributeError, KeyError, ValueError):
            raise Unreachable(f"{self._api} gave no token. Check {_HOST} and any proxy.") from None
        self._token, self._issued, self._expires, self._failure = token, now, expires, ""
        self._renew_at = max(expires - _RENEW_BEFORE, (now + expires) / 2)

    def _find_installation(self, signed: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns the App's installation on the repository, and the fields that narrow a token to that repository."""
        response = _send(f"{self._api}/repos/{self._owner}/{self._name}/installation", signed)
        # GitHub answers so for a repository that was renamed or transferred.
        location = response.headers.get("Location", "")
        if moved := re.fullmatch(rf"{re.escape(self._api)}/repositories/([0-9]+)/installation", location):
            return self._body_of(_send(location, signed)), {"repository_ids": [int(moved[1])]}
        return self._body_of(response), {"repositories": [self._name]}

    def _body_of(self, response: BaseHTTPResponse) -> dict[str, Any]:
        """Returns the body of a successful answer. No error quotes an answer, which could echo the JWT."""
        if (wait := rate_limit_wait(response, 1)) is not None:
            raise _rate_limited(wait)
        with suppress(ValueError):
            if response.status in (200, 201) and isinstance(body := response.json(), dict):
                return body
        advice = {
            401: f"Check that {_ID} is the App's ID, that the key is one of its own, and that this clock is right.",
            403: "Check that the App's installation is not suspended, and that any IP allow list has this address.",
            404: f"Install the App on {self._owner}/{self._name}.",
            422: f"Give the App's installation access to {self._owner}/{self._name}.",
        }
        otherwise = "" if response.status >= 500 else f"Check {_HOST} and any proxy."
        raise Unreachable(
            f"{self._api} gave the GitHub App no token ({response.status}). {advice.get(response.status, otherwise)}"
        )


def _signed_jwt(app_id: str, key_file: Path) -> str:
    """Returns a JWT of the App. GitHub allows ten minutes, and a minute at each end is for clocks that differ."""
    import jwt

    now = int(time.time())
    try:
        return jwt.encode({"iss": app_id, "iat": now - MINUTE, "exp": now + 9 * MINUTE}, key_file.read_bytes(), "RS256")
    except OSError as error:
        # The path is not shown, in case the variable holds the key itself.
        raise Unreachable(f"{_KEY_FILE} must be the path of the GitHub App's private key: {error.strerror}.") from None
    except (jwt.PyJWTError, AttributeError, TypeError, ValueError):
        raise Unreachable(
            f"{key_file} is not a GitHub App's private key. Use the .pem file that GitHub made."
        ) from None


def _send(url: str, signed: str, body: object = None) -> BaseHTTPResponse:
    """Sends a GET, or a POST of the body, as the App. No redirect is followed."""
    headers = {
        "Authorization": f"Bearer {signed}",
        "Accept": "application/vnd.github+json",
        "User-Agent": "gitops-reconciler",
    }
    try:
        with pool_for(url) as pool:
            method = "POST" if body else "GET"
            return pool.request(
                method, url, json=body, headers=headers, timeout=_TIMEOUT, retries=False, redirect=False
            )
    except SSLError:
        raise Unreachable(f"The certificate of {url} is not trusted. Name its authority in SSL_CERT_FILE.") from None
    except (HTTPError, OSError, ValueError) as error:
        raise Unreachable(f"{url} gave no answer ({type(error).__name__}).") from None


def _rate_limited(seconds: float) -> Unreachable:
    error = Unreachable("The GitHub App has reached a rate limit, and gets no token until that lifts.")
    error.retry_after = seconds
    return error


@cache
def _warn_unused(host: str) -> None:
    """Warns once, although `run` opens its repository again and again while it cannot start."""
    log.warning(
        "The GitHub App is not used, as the repository's URL is not of the form https://%s/OWNER/NAME. "
        "For another GitHub host, set %s",
        host,
        _HOST,
    )
