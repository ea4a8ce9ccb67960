"""Finds the pull or merge request that a CI job runs for, from the host's own variables. No address is assumed."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from reconciler.forges.client import Client
from reconciler.forges.hosts import GitHub, GitLab
from reconciler.model.errors import UsageError


def find_request(environ: Mapping[str, str]) -> GitHub | GitLab | None:
    """Returns the job's pull or merge request, or None if it runs for a push, a schedule or a merge queue."""
    if environ.get("GITHUB_API_URL"):
        number = _pull_request(_required(environ, "GITHUB_EVENT_PATH"))
        if number is None:
            return None
        client = _client("GitHub", environ, "GITHUB_API_URL", "GITHUB_TOKEN")
        return GitHub(client, quote(_required(environ, "GITHUB_REPOSITORY")), number)
    if environ.get("CI_API_V4_URL"):
        iid = environ.get("CI_MERGE_REQUEST_IID")
        if not iid:
            return None
        if not iid.isdecimal():
            raise UsageError("CI_MERGE_REQUEST_IID is not a number. Leave it as GitLab CI sets it.")
        # In a fork's pipeline CI_PROJECT_ID is the fork, which does not hold the merge request.
        project = environ.get("CI_MERGE_REQUEST_PROJECT_ID") or _required(environ, "CI_PROJECT_ID")
        return GitLab(_client("GitLab", environ, "CI_API_V4_URL", "GITLAB_TOKEN"), quote(project, safe=""), int(iid))
    raise UsageError("--comment works in GitHub Actions or GitLab CI: neither GITHUB_API_URL nor CI_API_V4_URL is set.")


def _required(environ: Mapping[str, str], name: str) -> str:
    if not environ.get(name):
        raise UsageError(f"{name} is not set. Pass the CI job's variables on to this command.")
    return environ[name]


def _client(host: str, environ: Mapping[str, str], url_variable: str, token_variable: str) -> Client:
    """Returns a client for the address and token in these variables. Its errors quote neither value."""
    url, token = environ[url_variable].rstrip("/"), environ.get(token_variable, "").strip()
    if not re.fullmatch(r"https?://[^@?#\s]+", url):
        raise UsageError(f"{url_variable} must be an http or https address with no credentials or query.")
    if not re.fullmatch(r"[!-~]*", token):
        raise UsageError(f"{token_variable} holds characters that no token has. Set it again.")
    return Client(host, url, token, token_variable)


def _pull_request(path: str) -> int | None:
    """Returns the number of the pull request in GitHub's event file, or None if the event is not about one."""
    try:
        event = json.loads(Path(path).read_bytes())
        if "pull_request" in event.get("issue", ()):
            return int(event["issue"]["number"])
        return int(event["pull_request"]["number"]) if "pull_request" in event else None
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise UsageError(f"GITHUB_EVENT_PATH ({path}) is not a readable event. Leave it as GitHub sets it.") from None
