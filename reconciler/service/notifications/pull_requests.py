"""The receiver `pull-request`: finds the repository's Git host and a token for it, and reports a job there."""

import hashlib
import logging
import os
from dataclasses import replace
from functools import cached_property, partial
from urllib.parse import urlsplit

from reconciler.forges.client import Client, Forbidden
from reconciler.forges.discovery import NoApi, find_pulls
from reconciler.forges.github_app import InstallationTokens, api_url, tokens_for
from reconciler.forges.outcomes import Commits, GiteaCommits, GitHubCommits, GitLabCommits, NeverTaken, put_line
from reconciler.forges.pulls import GiteaPulls, GitHubPulls, GitLabPulls
from reconciler.git.editing.login import login_for
from reconciler.git.specs.landing import landing_and_later
from reconciler.git.specs.revisions import COMMIT_ID
from reconciler.model.errors import ReconcilerError
from reconciler.model.notifications import PULL_REQUEST, Message
from reconciler.reports.notifications import as_comment_line, as_description
from reconciler.service.specs.source import Source

log = logging.getLogger(__name__)

_KEY = f"notify-{PULL_REQUEST}"
_COMMITS: dict[type, type[Commits]] = {GiteaPulls: GiteaCommits, GitHubPulls: GitHubCommits, GitLabPulls: GitLabCommits}
_TOKEN_VARIABLES = ("GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITEA_TOKEN", "GITLAB_TOKEN")
_APP_PERMISSIONS = {"statuses": "write", "pull_requests": "write"}
_LATER_COMMITS = 10
"""How far past a job's commit the end of its request is looked for."""
_LAST_PENDING_ATTEMPT = 100
"""A later attempt sets no status, since GitHub takes 1,000 of one job on a commit, and the outcome must be one."""


class PullRequests:
    """It is for one thread at a time."""

    def __init__(self, source: Source, name: str) -> None:
        """`name` tells this installation's comment from another's on the same request."""
        assert source.repository is not None
        self._source, self._repository = source, source.repository
        self._marker = f"<!-- reconciler-jobs:{hashlib.sha256(name.encode()).hexdigest()[:16]} -->"
        self._found: tuple[str, Commits] | None = None
        """The host, with the token that it was found for."""
        self._status_set_for: Message | None = None

    def send(self, message: Message, token: str) -> None:
        """Set the status and write the comment. `token` is the Secret's, or empty. Raises ReconcilerError."""
        if not COMMIT_ID.fullmatch(message.commit):
            return
        commits = self._commits(token)
        try:
            self._report(commits, message)
        except (KeyError, TypeError, AttributeError, ValueError):
            raise commits.client.malformed() from None
        except ReconcilerError as error:
            # Git's login may have been replaced. The client's advice is for a CI job.
            self._found = None
            raise ReconcilerError(str(error).replace(" Run the job again later.", "")) from None

    def _report(self, commits: Commits, message: Message) -> None:
        """If the host refuses one of the two for good, the other has told the news, and the message counts as taken."""
        tip = self._source.tree().revision or message.commit
        commit, *later = landing_and_later(self._repository.clone, message.commit, tip, _LATER_COMMITS)
        parts = {"commit status": partial(self._set_status, commits, commit, message)}
        parts["comment"] = partial(self._comment, commits, commit, later, message)
        was_told, refusals = False, {}
        for name, part in parts.items():
            try:
                was_told |= part()
            except (Forbidden, NeverTaken) as refusal:
                refusals[name] = refusal
        forbidden = next((each for each in refusals.values() if isinstance(each, Forbidden)), None)
        if forbidden and not was_told:
            raise forbidden
        for name, why in refusals.items():
            log.warning("%s gets no %s: %s", message.subject, name, why)

    def _set_status(self, commits: Commits, commit: str, message: Message) -> bool:
        """Set the status, unless that was done before the comment failed. Returns whether the commit has it."""
        if message.attempt > _LAST_PENDING_ATTEMPT:
            return False
        if message is not self._status_set_for:
            commits.set_status(commit, f"reconciler/{message.topic}", message.state, as_description(message))
            self._status_set_for = message
        return True

    def _comment(self, commits: Commits, commit: str, later: list[str], message: Message) -> bool:
        """Write the job's line in the comment. Returns whether there is a request to write on."""
        request = commits.request_that_merged(commit, later)
        if request:
            put_line(request, self._marker, *as_comment_line(message))
        return request is not None

    def _commits(self, stated: str) -> Commits:
        """The host's API with the Secret's token, or else the GitHub App's, or else what `submit` would use."""
        if not stated and self._app:
            url = urlsplit(self._url())
            api = api_url(url.netloc.lower().removesuffix(":443"))
            client = Client("GitHub", api, self._app.token(), "the GitHub App")
            return GitHubCommits(client, url.path.strip("/").removesuffix(".git"))
        if not (stated.isascii() and stated.isprintable()) or " " in stated or "://" in stated:
            raise ReconcilerError(f"the key {_KEY} must hold a token of the Git host, and nothing else")
        if self._found is None or self._found[0] != stated:
            self._found = stated, self._find(stated)
        commits = self._found[1]
        # A client's patience with rate limits is for one message.
        return replace(commits, client=replace(commits.client, waited=0))

    def _find(self, token: str) -> Commits:
        url = self._url()
        environ = {**os.environ, **dict.fromkeys(_TOKEN_VARIABLES, token)} if token else os.environ
        try:
            pulls = find_pulls(url, lambda: None if token else login_for(self._repository.clone, url), environ)
        except NoApi as error:
            if str(error).startswith("there is no token"):
                raise ReconcilerError(f"the Secret has no key {_KEY}. Add it, with a token of the Git host") from None
            raise
        client = replace(pulls.client, token_variable=f"the key {_KEY}") if token else pulls.client
        return _COMMITS[type(pulls)](client, pulls.repository)

    def _url(self) -> str:
        return self._repository.remote.url() if self._repository.remote else ""

    @cached_property
    def _app(self) -> InstallationTokens | None:
        tokens = tokens_for(self._url())
        if tokens:
            tokens.permissions = _APP_PERMISSIONS
        return tokens
