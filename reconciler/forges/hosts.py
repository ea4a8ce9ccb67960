"""The comments of one pull or merge request, through GitHub's or GitLab's own routes and fields.

The two classes have the same methods, so the code that posts a comment does not tell them apart.
"""

import re
from dataclasses import dataclass
from typing import Any, ClassVar

from reconciler.forges.client import Client, Forbidden


@dataclass(frozen=True)
class GitHub:
    """The comments of one pull request."""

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
