"""The comments of one pull or merge request, as each Git host's API has them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

from reconciler.forges.client import Client, Forbidden
from reconciler.model.errors import ReconcilerError, Unreachable

_GITEA_ACTIONS_USER = -2
"""The id of the user that a CI job's own token acts as, on Gitea and on Forgejo."""
# A note does not say whether its author is a bot. Some time after its token has ended, a bot's notes go to `ghost`.
_GITLAB_BOT = re.compile(r"(project|group)_\d+_bot\w*|service_account_\w+|ghost")


class Comment(NamedTuple):
    id: int
    body: str
    author: int | None
    """The id of the account that wrote it, unless that was deleted."""
    by_bot: bool


@dataclass(frozen=True)
class Request(ABC):
    """A pull or merge request. `repository` is escaped for the path of a URL."""

    permission: ClassVar[str]
    """What a token needs in order to comment, as a message names it."""
    client: Client
    repository: str
    number: int

    @property
    def name(self) -> str:
        return f"pull request #{self.number}"

    def comments(self) -> list[Comment]:
        """Returns every comment, the oldest first."""
        return [self._parsed(each) for each in self.client.pages(self._list_path)]

    def author(self, marked: Sequence[Comment]) -> int | None:
        """Returns the id that the token writes under, or None if it may not ask. `marked` are the possible plans."""
        try:
            return int(self.client.call("GET", "/user")["id"])
        except Forbidden:
            return None

    def create(self, body: str) -> Comment:
        return self._parsed(self.client.call("POST", self._list_path, {"body": body}))

    def update(self, comment: Comment, body: str) -> None:
        self.client.call("PATCH", self._path_of(comment), {"body": body})

    def delete(self, comment: Comment) -> None:
        self.client.call("DELETE", self._path_of(comment))

    def escaped(self, markdown: str) -> str:
        """Returns the text so that the host takes no command from it. Only GitLab has such commands."""
        return markdown

    @property
    def _list_path(self) -> str:
        return f"/repos/{self.repository}/issues/{self.number}/comments"

    def _path_of(self, comment: Comment) -> str:
        return f"/repos/{self.repository}/issues/comments/{comment.id}"

    @abstractmethod
    def _parsed(self, answer: Any) -> Comment:
        """Returns the comment that the API describes so."""


@dataclass(frozen=True)
class GitHub(Request):
    permission = "`pull-requests: write`"
    graphql_url: str = ""

    def author(self, marked: Sequence[Comment]) -> int | None:
        """Returns the id that the token writes under.

        The token of a workflow or an app writes as a bot, which only the GraphQL API names. Where that cannot be asked
        and just one bot has posted a plan, it is taken to be that one.
        """
        if known := super().author(marked) or self._viewer():
            return known
        bots = {each.author for each in marked if each.by_bot}
        return bots.pop() if len(bots) == 1 else None

    def _viewer(self) -> int | None:
        if not self.graphql_url:
            return None
        try:
            answer = replace(self.client, url=self.graphql_url).call("POST", "", {"query": "{ viewer { databaseId } }"})
            return int(answer["data"]["viewer"]["databaseId"])
        except Unreachable:
            raise
        except (ReconcilerError, KeyError, TypeError):
            return None

    def _parsed(self, answer: Any) -> Comment:
        user = answer["user"] or {}
        return Comment(int(answer["id"]), answer.get("body") or "", user.get("id"), user.get("type") == "Bot")


class Gitea(Request):
    """A pull request on Gitea or Forgejo. They have GitHub's paths, and list all comments on one page."""

    permission = "the scope `write:issue`"

    def _parsed(self, answer: Any) -> Comment:
        author = (answer["user"] or {}).get("id")
        return Comment(int(answer["id"]), answer.get("body") or "", author, author == _GITEA_ACTIONS_USER)


class GitLab(Request):
    """A merge request, whose comments GitLab calls notes."""

    permission = "the `api` scope"

    @property
    def name(self) -> str:
        return f"merge request !{self.number}"

    def comments(self) -> list[Comment]:
        notes = self.client.pages(self._list_path, "&order_by=created_at&sort=asc")
        return [self._parsed(each) for each in notes if not each.get("system")]

    def update(self, comment: Comment, body: str) -> None:
        self.client.call("PUT", self._path_of(comment), {"body": body})

    def escaped(self, markdown: str) -> str:
        """Returns the text with each leading slash escaped.

        GitLab would run a line such as `/merge` with the token's rights.
        """
        return re.sub(r"(?m)^/", r"\\/", markdown.replace("\r", ""))

    @property
    def _list_path(self) -> str:
        return f"/projects/{self.repository}/merge_requests/{self.number}/notes"

    def _path_of(self, comment: Comment) -> str:
        return f"{self._list_path}/{comment.id}"

    def _parsed(self, answer: Any) -> Comment:
        user = answer["author"] or {}
        by_bot = bool(_GITLAB_BOT.fullmatch(user.get("username", "")))
        return Comment(int(answer["id"]), answer.get("body") or "", user.get("id"), by_bot)
