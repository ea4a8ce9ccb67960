"""Tells a Git host how a job stands: as a commit status, and in one comment on the request that merged the job.

The comment has a line for each of the request's jobs, and is itself the only store of those lines. As with the plan's
comment, anyone can copy its marker, so only one that the token's own account wrote is read or changed.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from reconciler.forges.client import Client, Forbidden
from reconciler.forges.hosts import Comment, Gitea, GitHub, GitLab, Request
from reconciler.model.errors import ReconcilerError

MAX_DESCRIPTION = 140
MAX_COMMENT = 60_000
"""GitHub takes no longer description, and a comment of 65,536 characters."""
_HEADING = "**Jobs of this request**"
_GITLAB_STATES = {"pending": "running", "success": "success", "failure": "failed", "error": "canceled"}


class NeverTaken(ReconcilerError):
    """The host will not take this status, however often it is sent."""


@dataclass(frozen=True)
class Commits(ABC):
    """The commits of one repository on a Git host. `repository` is escaped for the path of a URL."""

    client: Client
    repository: str

    def set_status(self, commit: str, context: str, state: str, description: str) -> None:
        """`state` is in GitHub's words."""
        body = {"state": state, "context": context, "description": _shortened(description)}
        try:
            self.client.call("POST", f"/repos/{self.repository}/statuses/{commit}", body)
        except ReconcilerError:
            if self.client.status != 422:
                raise
            raise NeverTaken(f"{self.client.host} lacks the commit, or has 1,000 statuses of this job on it") from None

    @abstractmethod
    def request_that_merged(self, commit: str, later: Sequence[str]) -> Request | None:
        """The request that put a commit on its branch, if any. `later` has the commits that follow it there."""


class GitHubCommits(Commits):
    def request_that_merged(self, commit: str, later: Sequence[str]) -> Request | None:
        pulls = self.client.call("GET", f"/repos/{self.repository}/commits/{commit}/pulls")
        numbers = [int(each["number"]) for each in pulls if each["merged_at"]]
        graphql = f"{self.client.url.removesuffix('/v3')}/graphql"
        return GitHub(self.client, self.repository, min(numbers), graphql) if numbers else None


class GiteaCommits(Commits):
    """Gitea and Forgejo find a request only by the last commit that it put on the branch, and a rebase puts several."""

    def request_that_merged(self, commit: str, later: Sequence[str]) -> Request | None:
        for candidate in (commit, *later):
            if (number := self._merged_as(candidate)) is not None:
                is_own = candidate == commit or self._has_a_copy(number, commit)
                return Gitea(self.client, self.repository, number) if is_own else None
        return None

    def _merged_as(self, commit: str) -> int | None:
        try:
            return int(self.client.call("GET", f"/repos/{self.repository}/commits/{commit}/pull")["number"])
        except ReconcilerError:
            if self.client.status != 404:
                raise
            return None

    def _has_a_copy(self, number: int, commit: str) -> bool:
        """Whether one of the request's commits has the author, the date and the subject of this one."""
        brief = "?stat=false&files=false&verification=false"
        wanted = _authorship(self.client.call("GET", f"/repos/{self.repository}/git/commits/{commit}{brief}"))
        commits = self.client.call("GET", f"/repos/{self.repository}/pulls/{number}/commits{brief}&limit=50")
        return wanted in map(_authorship, commits)


class GitLabCommits(Commits):
    def set_status(self, commit: str, context: str, state: str, description: str) -> None:
        body = {"state": _GITLAB_STATES[state], "name": context, "description": _shortened(description)}
        try:
            self.client.call("POST", f"/projects/{self.repository}/statuses/{commit}", body)
        except ReconcilerError:
            # GitLab refuses to go from running to running.
            if (self.client.status, state) != (400, "pending"):
                raise

    def request_that_merged(self, commit: str, later: Sequence[str]) -> Request | None:
        requests = self.client.call("GET", f"/projects/{self.repository}/repository/commits/{commit}/merge_requests")
        numbers = [int(each["iid"]) for each in requests if each["state"] == "merged"]
        return GitLab(self.client, self.repository, min(numbers)) if numbers else None


def put_line(request: Request, marker: str, start: str, line: str) -> None:
    """Write a line in our comment on the request, in place of the one that begins with `start`."""
    marked = [each for each in request.comments() if each.body.startswith(marker)]
    author = request.author(marked) if marked else None
    own = next((each for each in marked if author is not None and each.author == author), None)
    if own:
        _update(request, own, _body(marker, own.body, start, line))
        return
    posted = request.create(_body(marker, "", start, line))
    # A token that may not ask whose it is learns that from a new comment.
    if own := next((each for each in marked if posted.author is not None and each.author == posted.author), None):
        _update(request, own, _body(marker, own.body, start, line))
        with suppress(Forbidden):
            request.delete(posted)


def _update(request: Request, comment: Comment, body: str) -> None:
    if comment.body.replace("\r\n", "\n").strip() != body:
        request.update(comment, body)


def _body(marker: str, before: str, start: str, line: str) -> str:
    """The comment with the new line last. If it grows too long, the lines that have been unchanged the longest go."""
    lines = [*(each for each in before.splitlines() if each.startswith("- ") and not each.startswith(start)), line]
    size = sum(len(each) + 1 for each in lines)
    while size > MAX_COMMENT and len(lines) > 1:
        size -= len(lines.pop(0)) + 1
    return "\n".join([marker, "", _HEADING, "", *lines])


def _authorship(commit: Any) -> tuple[object, str]:
    return commit["commit"]["author"], commit["commit"]["message"].partition("\n")[0]


def _shortened(description: str) -> str:
    return description if len(description) <= MAX_DESCRIPTION else f"{description[: MAX_DESCRIPTION - 1]}…"
