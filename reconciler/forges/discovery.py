"""Finds the API and the user's token for the remote of a clone.

A token goes only to the host that it is for: Git's own password to the remote's host, and a variable to a host of its
kind. So GITHUB_TOKEN is never sent to another host than GitHub, or the one that GITHUB_API_URL names.
"""

import re
from base64 import b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from reconciler.forges.client import Client
from reconciler.forges.pulls import GiteaPulls, GitHubPulls, GitLabPulls, Pulls
from reconciler.forges.variables import api_address
from reconciler.model.errors import ReconcilerError

_WEB = re.compile(r"(https?://)(?:.*@)?([^/]+)/(.+)")
_SSH = re.compile(r"(?:(?:git\+)?ssh://(?:[^/]*@)?([^/:]+)(?::\d+)?/|(?:[^/:]*@)?([^/:]+):(?!//)/?)(.+)")
_GITHUB, _GITEA, _GITLAB = ("GH_TOKEN", "GITHUB_TOKEN"), ("GITEA_TOKEN", "FORGEJO_TOKEN"), ("GITLAB_TOKEN",)
_ENTERPRISE = ("GH_ENTERPRISE_TOKEN",)
_NO_TOKEN = "there is no token. Set GITHUB_TOKEN, GITLAB_TOKEN, GITEA_TOKEN or GH_ENTERPRISE_TOKEN to have one opened"

Login = Callable[[], tuple[str, str] | None]
"""Gives the user name and the password that Git has for the remote, if it has any."""


class NoApi(ReconcilerError):
    """No request can be opened for this remote. The message says why."""


class _Api(NamedTuple):
    host: str
    pulls: type[Pulls]
    url: str
    variables: tuple[str, ...]
    """The variables that may hold its token, the first one first."""
    probe: str = ""
    """A path that only this kind of host serves."""


def find_pulls(remote: str, login: Login, environ: Mapping[str, str]) -> Pulls:
    """The pull requests of the repository at a Git URL. Raises NoApi."""
    origin, path = split_remote(remote)
    api = _named(environ) or _public(origin)
    password = login() if remote.startswith("http") else None
    if api is None:
        if not (password or any(environ.get(name) for name in (*_GITEA, *_GITLAB, *_ENTERPRISE))):
            raise NoApi(_NO_TOKEN)
        api = _probed(origin, path)
    if api.pulls is GitLabPulls:
        prefix = api.url.removesuffix("/api/v4").removeprefix(origin).strip("/")
        repository = quote(path.removeprefix(f"{prefix}/") or environ.get("CI_PROJECT_PATH", ""), safe="")
    else:
        repository = quote("/".join(path.split("/")[-2:]) or environ.get("GITHUB_REPOSITORY", ""))
    if not repository:
        raise NoApi("the remote is on no Git host")
    is_own = bool(origin) and (api.url.startswith(f"{origin}/") or api == _public(origin))
    return api.pulls(_client(api, password if is_own else None, environ), repository)


def split_remote(remote: str) -> tuple[str, str]:
    """The web address of a remote's host, and the repository's path there. Both are empty for a folder."""
    remote = remote.rstrip("/").removesuffix(".git")
    if web := _WEB.fullmatch(remote):
        return web[1] + web[2].lower(), web[3]
    if ssh := _SSH.fullmatch(remote):
        return f"https://{(ssh[1] or ssh[2]).lower()}", ssh[3]
    return "", ""


def _named(environ: Mapping[str, str]) -> _Api | None:
    """The API that the environment names, as CI does."""
    if environ.get("GITHUB_API_URL"):
        url = api_address(environ, "GITHUB_API_URL")
        if url.endswith("/api/v1"):
            return _Api("Gitea", GiteaPulls, url, (*_GITEA, *_GITHUB))
        return _Api("GitHub", GitHubPulls, url, _GITHUB)
    if environ.get("CI_API_V4_URL"):
        return _Api("GitLab", GitLabPulls, api_address(environ, "CI_API_V4_URL"), _GITLAB)
    return None


def _public(origin: str) -> _Api | None:
    if origin in ("https://github.com", "https://ssh.github.com"):
        return _Api("GitHub", GitHubPulls, "https://api.github.com", _GITHUB)
    if origin == "https://gitlab.com":
        return _Api("GitLab", GitLabPulls, f"{origin}/api/v4", _GITLAB)
    return None


def _probed(origin: str, path: str) -> _Api:
    """The API that the remote's own host serves. It is asked with no token, so a demand for one counts as an answer."""
    if not origin:
        raise NoApi("the remote is on no Git host")
    # Gitea may be served below a path, and has no nested groups.
    gitea = "/".join((origin, *path.split("/")[:-2], "api/v1"))
    for api in (
        _Api("Gitea", GiteaPulls, gitea, _GITEA, "/version"),
        _Api("GitLab", GitLabPulls, f"{origin}/api/v4", _GITLAB, "/version"),
        _Api("GitHub", GitHubPulls, f"{origin}/api/v3", _ENTERPRISE, "/meta"),
    ):
        client, answer = Client(api.host, api.url, "", ""), None
        with suppress(ReconcilerError):
            answer = client.call("GET", api.probe)
        if isinstance(answer, dict) or client.status in (401, 403):
            return api
        if not client.status:
            break
    raise NoApi(f"no API of Gitea, GitLab or GitHub answers at {origin}. Name it in GITHUB_API_URL or CI_API_V4_URL")


def _client(api: _Api, login: tuple[str, str] | None, environ: Mapping[str, str]) -> Client:
    variable = next((name for name in api.variables if environ.get(name, "").strip()), None)
    if variable:
        return Client(api.host, api.url, environ[variable].strip(), variable)
    if login is None:
        raise NoApi(f"there is no token. Set {api.variables[0]} to have one opened")
    if api.pulls is GiteaPulls:
        # In this form Gitea takes a password as well as a token.
        return Client(api.host, api.url, b64encode(":".join(login).encode()).decode(), "Git's login", scheme="Basic")
    return Client(api.host, api.url, login[1] or login[0], "Git's login")
