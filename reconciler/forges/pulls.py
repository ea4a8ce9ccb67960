"""Opens a pull or merge request for a branch, and asks the host to merge it once its checks have passed."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from reconciler.forges.client import Client
from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import dig

State = Literal["open", "merged", "closed"]

_POLLS = 10
_POLL_SECONDS = 1.0
"""A host works out in the background whether a new request can be merged. It is asked so often, so far apart."""
_AUTO_MERGE = """mutation($id: ID!, $method: PullRequestMergeMethod!) {
  enablePullRequestAutoMerge(input: {pullRequestId: $id, mergeMethod: $method}) { clientMutationId }
}"""
_GITHUB_METHODS = {"merge": "allow_merge_commit", "squash": "allow_squash_merge", "rebase": "allow_rebase_merge"}
_GITLAB_UNDECIDED = ("preparing", "unchecked", "checking", "approvals_syncing")


class NotScheduled(ReconcilerError):
    """The host has answered that it will not merge the request by itself. The message says why."""


class Pull(NamedTuple):
    """A request that was opened."""

    number: int
    url: str
    commit: str
    node: str = ""
    """Its id in GitHub's GraphQL API."""
    author: str = ""
    """The account that opened it, if the host has said."""


@dataclass(frozen=True)
class Pulls(ABC):
    """The pull or merge requests of one repository. `repository` is escaped for the path of a URL."""

    client: Client
    repository: str

    def open(self, title: str, branch: str, base: str, commit: str) -> Pull:
        answer = self.client.call("POST", self._path, {"title": title, "head": branch, "base": base})
        author = str(dig(answer, "user", "login") or "")
        return Pull(int(answer["number"]), str(answer["html_url"]), commit, answer.get("node_id", ""), author)

    def state(self, pull: Pull) -> State:
        answer = self.client.call("GET", f"{self._path}/{pull.number}")
        return "merged" if answer["merged"] else "open" if answer["state"] == "open" else "closed"

    @abstractmethod
    def merge_when_ready(self, pull: Pull) -> None:
        """Have the host merge the request as soon as its rules allow. No rule is ever overridden."""

    @property
    def _path(self) -> str:
        return f"/repos/{self.repository}/pulls"


class GiteaPulls(Pulls):
    """The pull requests of Gitea or Forgejo."""

    def merge_when_ready(self, pull: Pull) -> None:
        style = self.client.call("GET", f"/repos/{self.repository}").get("default_merge_style") or "merge"
        # A merge that is scheduled while Gitea still looks for conflicts can be passed over.
        for _ in range(_POLLS):
            if self.client.call("GET", f"{self._path}/{pull.number}")["mergeable"]:
                break
            time.sleep(_POLL_SECONDS)
        body = {
            "Do": style,
            "head_commit_id": pull.commit,
            "merge_when_checks_succeed": True,
            "delete_branch_after_merge": True,
        }
        self.client.call("POST", f"{self._path}/{pull.number}/merge", body)


class GitHubPulls(Pulls):
    """The pull requests of GitHub, whose auto-merge is in its GraphQL API alone."""

    def merge_when_ready(self, pull: Pull) -> None:
        settings = self.client.call("GET", f"/repos/{self.repository}")
        method = next((name for name, key in _GITHUB_METHODS.items() if settings.get(key)), "merge")
        graphql = replace(self.client, url=f"{self.client.url.removesuffix('/v3')}/graphql")
        query = {"query": _AUTO_MERGE, "variables": {"id": pull.node, "method": method.upper()}}
        errors = " ".join(each["message"] for each in graphql.call("POST", "", query).get("errors") or ())
        # GitHub refuses to schedule a merge that has nothing to wait for.
        if "clean status" in errors:
            self.client.call("PUT", f"{self._path}/{pull.number}/merge", {"merge_method": method, "sha": pull.commit})
        elif "unstable status" in errors:
            raise NotScheduled("its checks have not passed, and GitHub waits only for those that the branch requires")
        elif errors:
            raise NotScheduled('GitHub refuses auto-merge. It needs "Allow auto-merge" in the repository\'s settings')


class GitLabPulls(Pulls):
    """The merge requests of GitLab."""

    def open(self, title: str, branch: str, base: str, commit: str) -> Pull:
        body = {"title": title, "source_branch": branch, "target_branch": base, "remove_source_branch": True}
        answer = self.client.call("POST", self._path, body)
        author = str(dig(answer, "author", "username") or "")
        return Pull(int(answer["iid"]), str(answer["web_url"]), commit, author=author)

    def state(self, pull: Pull) -> State:
        state = self.client.call("GET", f"{self._path}/{pull.number}")["state"]
        return "merged" if state == "merged" else "closed" if state == "closed" else "open"

    def merge_when_ready(self, pull: Pull) -> None:
        # Until the pipeline exists, GitLab would refuse, or else merge without waiting for it.
        for _ in range(_POLLS):
            answer = self.client.call("GET", f"{self._path}/{pull.number}")
            if answer.get("head_pipeline") and answer.get("detailed_merge_status") not in _GITLAB_UNDECIDED:
                break
            time.sleep(_POLL_SECONDS)
        # The second is the name of the first before GitLab 17.11.
        body = {"auto_merge": True, "merge_when_pipeline_succeeds": True, "sha": pull.commit}
        self.client.call("PUT", f"{self._path}/{pull.number}/merge", body)

    @property
    def _path(self) -> str:
        return f"/projects/{self.repository}/merge_requests"
