"""The comments of one pull or merge request, in each host's own routes and fields."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar

from reconciler.forges.client import Client, Forbidden


@dataclass(frozen=True)
class GitHub:
    permission: ClassVar[str] = "`pull-requests: write`"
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

    def inert(self, markdown: str) -> str:
        return markdown


@dataclass(frozen=True)
class GitLab:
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
        user = self.client.call("GET", "/user")["id"]
        return [each for each in comments if each["author"]["id"] == user and not each.get("system")]

    def create(self, body: str) -> None:
        self.client.call("POST", self._notes, {"body": body})

    def update(self, comment: int, body: str) -> None:
        self.client.call("PUT", f"{self._notes}/{comment}", {"body": body})

    def inert(self, markdown: str) -> str:
        """GitLab carries out a line such as `/merge` with the token's rights."""
        return re.sub(r"(?m)^/", r"\\/", markdown.replace("\r", ""))
