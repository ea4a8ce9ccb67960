"""Reads from a CI job's variables which host it runs on, for which request, and with which token.

No address is assumed. The runners of Gitea and Forgejo set GitHub's variables too.
"""

import json
import re
import ssl
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from reconciler.forges.client import Client, tls_context
from reconciler.forges.hosts import Gitea, GitHub, GitLab, Request
from reconciler.model.errors import UsageError

_NO_REQUEST = "this job does not run for a pull or merge request."
_PROTECTED = 'If you have set it, clear its "Protect variable": that keeps it from merge request pipelines.'


class NoComment(Exception):
    """This job posts no comment, and that is no failure. The message says why."""


def find_request(environ: Mapping[str, str]) -> Request:
    """Returns the job's pull or merge request.

    Raises NoComment if the job runs for a push, a schedule or a merge queue, or has no token, as in a fork.
    """
    if environ.get("GITHUB_API_URL"):
        return _pull_request(environ)
    if environ.get("CI_API_V4_URL"):
        return _merge_request(environ)
    raise UsageError(
        "--comment works in the Actions of GitHub, Gitea or Forgejo, or in GitLab CI: neither GITHUB_API_URL nor "
        "CI_API_V4_URL is set."
    )


def _pull_request(environ: Mapping[str, str]) -> Request:
    number = _number_in_event(_required(environ, "GITHUB_EVENT_PATH"))
    if number is None:
        raise NoComment(_NO_REQUEST)
    url, repository = api_address(environ, "GITHUB_API_URL"), quote(_required(environ, "GITHUB_REPOSITORY"))
    # GitHub's own API is at the root of its host, or on Enterprise Server at /api/v3.
    if url.endswith("/api/v1"):
        host = "Forgejo" if environ.get("FORGEJO_ACTIONS") else "Gitea"
        names = ("GITHUB_TOKEN", "GITEA_TOKEN", "FORGEJO_TOKEN")
        variable = next((name for name in names if environ.get(name)), names[0])
        return Gitea(Client(host, url, _token(environ, variable), variable), repository, number)
    client = Client("GitHub", url, _token(environ, "GITHUB_TOKEN"), "GITHUB_TOKEN")
    graphql_url = api_address(environ, "GITHUB_GRAPHQL_URL") if environ.get("GITHUB_GRAPHQL_URL") else ""
    return GitHub(client, repository, number, graphql_url)


def merge_request_reader(environ: Mapping[str, str]) -> Request:
    """Returns the job's merge request, to be read. With no GITLAB_TOKEN, the job's own token does for that."""
    variable = "GITLAB_TOKEN" if environ.get("GITLAB_TOKEN", "").strip() else "CI_JOB_TOKEN"
    _required(environ, "CI_API_V4_URL")
    try:
        return _merge_request(environ, variable)
    except NoComment as cause:
        raise UsageError(str(cause)) from None


def _merge_request(environ: Mapping[str, str], variable: str = "GITLAB_TOKEN") -> Request:
    iid = environ.get("CI_MERGE_REQUEST_IID")
    if not iid:
        raise NoComment(_NO_REQUEST)
    if not iid.isdecimal():
        raise UsageError("CI_MERGE_REQUEST_IID is not a number. Leave it as GitLab CI sets it.")
    if environ.get("CI_MERGE_REQUEST_EVENT_TYPE") == "merge_train":
        raise NoComment("the plan of a merge train includes the requests ahead, so the reviewed comment stays.")
    # In a fork's pipeline CI_PROJECT_ID is the fork, which does not hold the merge request.
    project = environ.get("CI_MERGE_REQUEST_PROJECT_ID") or _required(environ, "CI_PROJECT_ID")
    advice = _PROTECTED if environ.get("CI_PROJECT_ID", project) == project else "A fork's pipeline does not get it."
    url, token = api_address(environ, "CI_API_V4_URL"), _token(environ, variable, advice)
    client = Client("GitLab", url, token, variable, _runners_tls(environ))
    if variable == "CI_JOB_TOKEN":
        client = replace(client, header="JOB-TOKEN", scheme="")
    return GitLab(client, quote(project, safe=""), int(iid))


def _runners_tls(environ: Mapping[str, str]) -> ssl.SSLContext | None:
    """Returns TLS settings with the certificates that GitLab's runner passes to a job, or None if it passes none."""
    authority, own = environ.get("CI_SERVER_TLS_CA_FILE"), environ.get("CI_SERVER_TLS_CERT_FILE")
    if not (authority or own):
        return None
    context = tls_context()
    try:
        if authority:
            context.load_verify_locations(authority)
    except OSError:
        raise UsageError("CI_SERVER_TLS_CA_FILE names no file of certificates. Leave it as GitLab sets it.") from None
    try:
        if own:
            context.load_cert_chain(own, environ.get("CI_SERVER_TLS_KEY_FILE") or None, password="")
    except OSError:
        raise UsageError(
            "CI_SERVER_TLS_CERT_FILE and CI_SERVER_TLS_KEY_FILE name no certificate and its key. Leave them as GitLab "
            "sets them."
        ) from None
    return context


def _required(environ: Mapping[str, str], name: str) -> str:
    if not environ.get(name):
        raise UsageError(f"{name} is not set. Pass the CI job's variables on to this command.")
    return environ[name]


def api_address(environ: Mapping[str, str], name: str) -> str:
    """Returns the address of an API. The error does not quote it, since it may hold a password."""
    url = environ[name].rstrip("/")
    if not re.fullmatch(r"https?://[^@?#\s]+", url):
        raise UsageError(f"{name} must be an http or https address with no credentials or query.")
    return url


def _token(environ: Mapping[str, str], name: str, advice: str = "") -> str:
    """Returns the token in a variable. Raises NoComment, with the advice, if there is none."""
    token = environ.get(name, "").strip()
    if not token:
        raise NoComment(f"{name} is not set. {advice}".strip())
    if not re.fullmatch(r"[!-~]+", token):
        raise UsageError(f"{name} holds characters that no token has. Set it again.")
    return token


def _number_in_event(path: str) -> int | None:
    """Returns the number of the pull request in a job's event file, or None if the event is not about one."""
    try:
        event = json.loads(Path(path).read_bytes())
        # Gitea writes null where GitHub leaves a key out.
        if (event.get("issue") or {}).get("pull_request") is not None:
            return int(event["issue"]["number"])
        return None if event.get("pull_request") is None else int(event["pull_request"]["number"])
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise UsageError(f"GITHUB_EVENT_PATH ({path}) is not a readable event. Leave it as CI sets it.") from None
