"""Posts the plan as a comment on a pull or merge request, and updates that comment on later runs.

There is one comment for each key. A hidden first line finds it again, so nothing has to be stored. The request and the
API's address come from the CI job's own variables, and no address is assumed.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote

from reconciler.forges.client import Client, Forbidden
from reconciler.model.errors import UsageError


def post_comment(markdown: str, key: str, environ: Mapping[str, str]) -> str:
    """Posts or updates the comment, and returns a line that says what was done.

    A token that is absent or read-only is not a failure, because a fork's pipeline has no better one.
    """
    request = _find_request(environ)
    if request is None:
        return "No comment posted: this job does not run for a pull or merge request."
    variable = request.client.token_variable
    if not request.client.token:
        return f"No comment posted on {request.name}: {variable} is not set."
    marker = f"<!-- reconciler:{sha256(key.encode(errors='replace')).hexdigest()[:16]} -->"
    try:
        return _post(request, marker, f"{marker}\n\n{request.escaped(markdown)}".strip())
    except Forbidden:
        return (
            f"No comment posted on {request.name}: {variable} is read-only here, or the conversation is locked. "
            f"Outside a fork, check that it has {request.permission}."
        )
    except (KeyError, TypeError, AttributeError, ValueError):
        raise request.client.malformed() from None


def _post(request: "GitHub | GitLab", marker: str, body: str) -> str:
    """Creates or updates our comment. Anyone can copy the marker, so the author has to match too."""
    marked = [each for each in request.comments() if (each.get("body") or "").startswith(marker)]
    own = request.own(marked) if marked else []
    if not own:
        request.create(body)
        return f"Posted a comment on {request.name}."
    if own[0]["body"].replace("\r\n", "\n").strip() == body:
        return f"The comment on {request.name} is up to date."
    request.update(int(own[0]["id"]), body)
    return f"Updated the comment on {request.name}."


@dataclass(frozen=True)
class GitHub:
    """The comments of one pull request.

    `GitLab` has the same methods, so the code that posts does not tell them apart.
    """

    permission: ClassVar[str] = "`pull-requests: write`"
    """What a token needs in order to comment, as a message names it."""
    client: Client
    repository: str
    number: int

    @property
    def name(self) -> str:
        return f"pull request #{self.number}"

    @property
    def _comments(self) -> str:
        return f"/repos/{self.repository}/issues/{self.number}/comments"

    def comments(self) -> list[Any]:
        return list(self.client.pages(self._comments))

    def own(self, comments: list[Any]) -> list[Any]:
        """Returns those of the comments that the token's user wrote."""
        try:
            user = self.client.call("GET", "/user")["id"]
        except Forbidden:
            # The token of a workflow or an app has no user to ask about, and writes as a bot.
            return [each for each in comments if (each["user"] or {}).get("type") == "Bot"]
        return [each for each in comments if (each["user"] or {}).get("id") == user]

    def create(self, body: str) -> None:
        self.client.call("POST", self._comments, {"body": body})

    def update(self, comment: int, body: str) -> None:
        self.client.call("PATCH", f"/repos/{self.repository}/issues/comments/{comment}", {"body": body})

    def escaped(self, markdown: str) -> str:
        """Returns the text unchanged, since GitHub takes no commands from a comment."""
        return markdown


@dataclass(frozen=True)
class GitLab:
    """The comments of one merge request, which GitLab calls notes."""

    permission: ClassVar[str] = "the `api` scope"
    client: Client
    project: str
    number: int

    @property
    def name(self) -> str:
        return f"merge request !{self.number}"

    @property
    def _notes(self) -> str:
        return f"/projects/{self.project}/merge_requests/{self.number}/notes"

    def comments(self) -> list[Any]:
        return list(self.client.pages(self._notes, "&order_by=created_at&sort=asc"))

    def own(self, comments: list[Any]) -> list[Any]:
        """Returns those of the comments that the token's user wrote."""
        user = self.client.call("GET", "/user")["id"]
        return [each for each in comments if each["author"]["id"] == user and not each.get("system")]

    def create(self, body: str) -> None:
        self.client.call("POST", self._notes, {"body": body})

    def update(self, comment: int, body: str) -> None:
        self.client.call("PUT", f"{self._notes}/{comment}", {"body": body})

    def escaped(self, markdown: str) -> str:
        """Returns the text with each leading slash escaped.

        GitLab would run a line such as `/merge` with the token's rights.
        """
        return re.sub(r"(?m)^/", r"\\/", markdown.replace("\r", ""))


def _find_request(environ: Mapping[str, str]) -> GitHub | GitLab | None:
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
